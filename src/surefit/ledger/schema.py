"""The ledger's tables and views. To change them, raise `VERSION` and add a step to `migrations`."""

APPLICATION_ID = 0x53524654  # "SRFT"
VERSION = 3

# With AUTOINCREMENT, the number of what was forgotten is never given to something else.
TABLES = (
    """CREATE TABLE tasks (           -- what corrections belong to, whatever the prompt and the model
        id INTEGER PRIMARY KEY,
        name TEXT NOT NULL,           -- made from its schema, until a job gives it one; "name (2)" for a namesake
        is_named INTEGER,             -- null for a task of format 1, which kept no names, until it next runs
        fields TEXT,                  -- JSON: what an unnamed task is known by, where its schema has no title
        origin TEXT,                  -- where the contract that named it is defined, relative to the ledger's folder
        revision INTEGER NOT NULL DEFAULT 0,  -- rises with each decision and each forgetting
        erasures INTEGER NOT NULL DEFAULT 0   -- rises with each forgetting
    )""",
    "CREATE UNIQUE INDEX tasks_by_name ON tasks (name) WHERE is_named",
    """CREATE TABLE jobs (            -- what replies are reused within
        id INTEGER PRIMARY KEY,
        fingerprint TEXT NOT NULL,
        traits TEXT NOT NULL,         -- JSON: digests of tools and models; [] until a job of this fingerprint says
        schema TEXT NOT NULL,         -- JSON, like prompt and models
        prompt TEXT NOT NULL,
        models TEXT NOT NULL,
        family TEXT NOT NULL          -- a digest of all that but the schema and the tools, which may vary by call
    )""",
    "CREATE INDEX jobs_by_fingerprint ON jobs (fingerprint)",
    """CREATE TABLE runs (            -- one start of a batch, or one UTC day of a task's single calls by one family
        id INTEGER PRIMARY KEY,
        job INTEGER NOT NULL REFERENCES jobs,  -- of single calls, the first one's
        task INTEGER NOT NULL REFERENCES tasks,
        kind TEXT NOT NULL,           -- batch, calls, or trial: a batch that leaves the queue and corrections alone
        settings TEXT NOT NULL,       -- JSON
        code TEXT NOT NULL,           -- JSON: the names of the contract's Python type and checks
        source TEXT NOT NULL,         -- the input's name, for display only
        columns TEXT NOT NULL,        -- JSON: the names of the input's columns
        total INTEGER NOT NULL,
        started TEXT NOT NULL,        -- ISO 8601 in UTC, like every time here
        updated TEXT NOT NULL,
        judge TEXT NOT NULL DEFAULT '',  -- where two runs of a job share one, they give a reply the same verdict
        ending TEXT,                  -- JSON: {stopped, is_transient}; null while it runs, and after a kill
        score TEXT,                   -- JSON: {checked, wrong}, where its rows had expected values
        has_ids INTEGER NOT NULL DEFAULT 1,  -- 0 where its rows are known only by their numbers
        is_scored INTEGER NOT NULL DEFAULT 0  -- whether the model is asked even for the rows that are corrected
    )""",
    "CREATE INDEX runs_by_task ON runs (task)",
    """CREATE TABLE items (           -- one caller's input under one task: what is queued, audited and corrected
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        task INTEGER NOT NULL REFERENCES tasks,
        digest BLOB NOT NULL,         -- as in calls
        row_id TEXT NOT NULL,         -- the user's id; empty where none was given, or corrections are shared
        context BLOB NOT NULL,        -- a digest of the context, or of the cells where code takes them; or empty
        row INTEGER REFERENCES rows,  -- its latest row that has an outcome
        review INTEGER REFERENCES reviews,  -- the decision that stands
        sampled INTEGER REFERENCES runs,  -- the run from which it was drawn at random, for an audit
        suggested INTEGER REFERENCES reviews,  -- another item's correction that may apply, until a person decides
        UNIQUE (task, row_id, digest, context)
    )""",
    "CREATE INDEX decided_items ON items (task, digest) WHERE review NOTNULL",
    "CREATE INDEX items_in_hand ON items (id) WHERE coalesce(review, sampled, suggested) NOTNULL",
    "CREATE INDEX items_by_row ON items (row) WHERE row IS NOT NULL",
    """CREATE TABLE instructions (    -- a call's own, where they are made from its context
        digest BLOB PRIMARY KEY,
        text TEXT NOT NULL            -- JSON
    )""",
    """CREATE TABLE calls (           -- what is paid for once, however many runs it is part of
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        job INTEGER NOT NULL REFERENCES jobs,
        row_id TEXT NOT NULL,         -- the user's id as text
        digest BLOB NOT NULL,         -- SHA-256 of input; of a file, its own
        instructions BLOB NOT NULL,   -- their digest, and that of the cells where tools take them; or empty
        single INTEGER NOT NULL,      -- a single call's own id, as none is ever reused; 0 in a batch; for an agent's
                                      -- row with no id, -(its table's first run << 32) - (which repeat of its text)
        kind TEXT NOT NULL,           -- text, chat, file, or counted: a single call of which no text is kept
        input TEXT NOT NULL,          -- JSON: a string, a list of chat messages, or {file, sha256}
        cells TEXT NOT NULL,          -- JSON: the input's columns when first seen, or a single call's context
        UNIQUE (row_id, job, digest, instructions, single)
    )""",
    """CREATE TABLE rows (            -- a run's rows; id rises in input order
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        run INTEGER NOT NULL REFERENCES runs,
        call INTEGER NOT NULL REFERENCES calls,
        item INTEGER REFERENCES items,  -- null for a call that is only counted
        given_id TEXT NOT NULL,       -- JSON: the user's id with its type
        input TEXT,                   -- JSON; null but for a file that has another name than in the call
        cells TEXT                    -- JSON; null where they equal the call's
    )""",
    "CREATE INDEX rows_by_run ON rows (run)",
    "CREATE INDEX rows_by_call ON rows (call)",
    """CREATE TABLE examples (        -- those that were picked for some input, each once
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        digest BLOB NOT NULL UNIQUE,  -- of text and expected together
        text TEXT NOT NULL,           -- JSON, like expected
        expected TEXT NOT NULL
    )""",
    """CREATE TABLE attempts (        -- only ever added to
        call INTEGER NOT NULL REFERENCES calls,
        number INTEGER NOT NULL,      -- from 0
        run INTEGER REFERENCES runs,  -- the one that paid; null for a copy of another call's attempt
        at TEXT NOT NULL,
        kind TEXT NOT NULL,           -- what was asked for: answer, part, rivals, sample, patch and so on
        key TEXT NOT NULL,            -- which question of that kind, where a row has several
        reading TEXT NOT NULL,        -- for a file, a digest of the text that the model was shown
        model TEXT NOT NULL,
        rank INTEGER NOT NULL,
        mode TEXT NOT NULL,
        max_tokens INTEGER NOT NULL,
        stop TEXT NOT NULL,
        input_tokens INTEGER NOT NULL,
        output_tokens INTEGER NOT NULL,
        cached_tokens INTEGER NOT NULL,
        cost REAL,                    -- US dollars, unless the user gave prices
        saved REAL NOT NULL,          -- through caching or a batch API
        seconds REAL NOT NULL,
        repairs TEXT,                 -- JSON: [{kind, position}]; null for none
        problems TEXT,                -- JSON: [{reason, code, path, field, message, ...}], as first judged
        data TEXT,                    -- JSON: what could be read, valid or not
        uses TEXT,                    -- JSON: an agent's [{call, result, ran, failed}]
        examples TEXT,                -- JSON: ids in examples
        reply TEXT NOT NULL,          -- JSON: its text, tool calls and other fields, less what is empty
        tokens BLOB,                  -- zlib; each token is its size, logprob and rival's as struct's <Idd
        PRIMARY KEY (call, number)
    )""",
    """CREATE TABLE verdicts (        -- a row's verdict on an attempt, where it differs from the first
        row INTEGER NOT NULL REFERENCES rows,
        number INTEGER NOT NULL,
        repairs TEXT,
        problems TEXT,
        data TEXT,
        PRIMARY KEY (row, number)
    )""",
    """CREATE TABLE reviews (         -- only ever added to; an item's highest version stands
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        item INTEGER NOT NULL REFERENCES items,
        version INTEGER NOT NULL,     -- from 1: a reviewer writes one more than they saw, so a stale write fails
        job INTEGER NOT NULL REFERENCES jobs,  -- that of the row which the reviewer saw, like call
        call INTEGER REFERENCES calls,
        latest INTEGER REFERENCES rows,  -- the item's latest row at the time
        action TEXT NOT NULL,         -- resolved, dismissed or reopened
        value TEXT,                   -- JSON, where resolved
        confirms INTEGER,             -- whether value is the call's accepted value; null where it has none
        note TEXT NOT NULL,           -- the reason for a dismissal
        reviewer TEXT NOT NULL,
        at TEXT NOT NULL,
        row_id TEXT NOT NULL DEFAULT '',  -- the id of the row that the reviewer saw; empty for a row's number
        UNIQUE (item, version)
    )""",
    "CREATE INDEX reviews_by_id ON reviews (row_id)",
    """CREATE TABLE outcomes (        -- a row with none is pending
        row INTEGER PRIMARY KEY REFERENCES rows,
        status TEXT NOT NULL,
        reason TEXT,
        attempts INTEGER NOT NULL,    -- how many of the call's attempts it rests on
        numbers TEXT,                 -- which, each between spaces; null for the first ones in order
        review INTEGER REFERENCES reviews,  -- the correction that was merged, or that needs another look
        least_confidence REAL,
        problems TEXT,                -- JSON, as in attempts
        value TEXT,                   -- JSON, as it goes to the output; null where there is none
        data TEXT,                    -- JSON that the value was built from, or a draft; null where it equals value
        spans TEXT,                   -- JSON: {path: [start, end]}, or [start, end, source, page]
        confidence TEXT,              -- JSON: {path: number}
        unread TEXT,                  -- JSON: what of a file was not read
        own_status TEXT,              -- with a review: how the model's own answer ended; null if it was not asked
        own_reason TEXT,
        own_data TEXT
    )""",
    "CREATE INDEX fallbacks ON outcomes (row) WHERE status = 'fallback'",
    """CREATE TABLE marks (           -- the model's own answer beside a row's expected value
        row INTEGER PRIMARY KEY REFERENCES rows,
        is_right INTEGER NOT NULL,
        items INTEGER NOT NULL,       -- list items that were expected or given, a matched pair counting once
        wrong_items INTEGER NOT NULL
    )""",
    """CREATE TABLE samples (         -- one random draw, for an audit
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        run INTEGER NOT NULL REFERENCES runs,
        last_row INTEGER NOT NULL     -- rows that came later could not be drawn
    )""",
    """CREATE TABLE draws (           -- its rows, each named so that it is found in another run of the same table
        sample INTEGER NOT NULL REFERENCES samples,
        item INTEGER NOT NULL REFERENCES items,
        nth INTEGER NOT NULL,         -- which of the item's rows in that run, from 1
        PRIMARY KEY (sample, item, nth)
    ) WITHOUT ROWID""",
    """CREATE TABLE readings (        -- a file's text, so that none is read twice in the same way
        id INTEGER PRIMARY KEY,
        sha256 TEXT NOT NULL,
        way TEXT NOT NULL,
        text TEXT NOT NULL,           -- JSON, like pages and detail
        pages TEXT NOT NULL,          -- the offset at which each starts
        detail TEXT NOT NULL,
        UNIQUE (sha256, way)
    )""",
    """CREATE TABLE submissions (     -- a batch for a provider, written before it is sent and kept until collected
        key TEXT PRIMARY KEY,         -- our own, by which the batch is found at the provider after a crash
        job INTEGER NOT NULL REFERENCES jobs,
        at TEXT NOT NULL,
        state TEXT NOT NULL           -- JSON: how far it got, with the provider's batch and file ids
    )""",
    """CREATE TABLE submitted (       -- its lines
        submission TEXT NOT NULL REFERENCES submissions,
        line TEXT NOT NULL,
        call INTEGER NOT NULL REFERENCES calls,
        request TEXT NOT NULL,        -- JSON: which attempt it is to become, such as its question and number
        PRIMARY KEY (submission, line)
    )""",
)

TRIGGERS = (
    """CREATE TRIGGER latest_row AFTER INSERT ON outcomes
    WHEN (SELECT kind FROM rows JOIN runs ON runs.id = run WHERE rows.id = new.row) != 'trial' BEGIN
        -- Of one batch's rows of one item, the first that fell back stands for all, or else the first.
        UPDATE items SET row = new.row WHERE id = (SELECT item FROM rows WHERE id = new.row) AND NOT EXISTS (
            SELECT 1 FROM rows JOIN outcomes ON outcomes.row = rows.id JOIN runs ON runs.id = run
            WHERE rows.id = items.row AND run = (SELECT run FROM rows WHERE id = new.row) AND kind = 'batch'
            AND (status = 'fallback', -rows.id) > (new.status = 'fallback', -new.row)
        );
    END""",
    """CREATE TRIGGER latest_review AFTER INSERT ON reviews BEGIN
        UPDATE items SET review = new.id, suggested = NULL WHERE id = new.item;
        UPDATE tasks SET revision = revision + 1 WHERE id = (SELECT task FROM items WHERE id = new.item);
    END""",
)

VIEWS = (
    """CREATE VIEW entries AS         -- every row of every run, with its outcome if it has one
        SELECT rows.id AS row, run, job, call, row_id, given_id, coalesce(rows.input, calls.input) AS input,
               coalesce(rows.cells, calls.cells) AS cells, status, reason, attempts, review, problems, value, data,
               spans, numbers, confidence, least_confidence, item, (SELECT task FROM runs WHERE id = run) AS task,
               (SELECT text FROM instructions WHERE digest = calls.instructions) AS instructions, kind, unread,
               iif(review ISNULL, status, own_status) AS own_status,
               iif(review ISNULL, reason, own_reason) AS own_reason,
               iif(review ISNULL, coalesce(data, value), own_data) AS own_data
        FROM rows JOIN calls ON calls.id = call LEFT JOIN outcomes ON outcomes.row = rows.id""",
    """CREATE VIEW run_attempts AS    -- the attempts that each row rests on or paid for, with its run's verdicts
        SELECT rows.run, rows.id AS row, status, attempts.run IS rows.run AS is_paid, rows.call, attempts.number, at,
               kind, key, reading, model, rank, mode, max_tokens, stop, input_tokens, output_tokens, cached_tokens,
               cost, saved, seconds, iif(verdicts.row, verdicts.repairs, attempts.repairs) AS repairs,
               iif(verdicts.row, verdicts.problems, attempts.problems) AS problems,
               iif(verdicts.row, verdicts.data, attempts.data) AS data, uses, examples, reply, tokens
        FROM rows LEFT JOIN outcomes ON outcomes.row = rows.id
        JOIN attempts ON attempts.call = rows.call AND CASE
            WHEN attempts.run = rows.run THEN 1
            WHEN status IS NULL THEN coalesce(attempts.run, 0) < rows.run
            WHEN numbers IS NULL THEN attempts.number < outcomes.attempts
            ELSE instr(numbers, ' ' || attempts.number || ' ') END
        LEFT JOIN verdicts ON verdicts.row = rows.id AND verdicts.number = attempts.number""",
    """CREATE VIEW decisions AS       -- the review that stands for each item
        SELECT reviews.* FROM reviews JOIN items ON items.id = item AND review = reviews.id""",
    """CREATE VIEW standings AS       -- each item that has an outcome: where it stands, and why it came to a person
        SELECT items.id AS item, task, digest, items.row, coalesce(version, 0) AS version, problems, least_confidence,
            CASE WHEN action = 'resolved'
                    THEN iif(status = 'fallback' AND outcomes.review = reviews.id, 'waiting', 'resolved')
                WHEN action = 'dismissed' THEN 'dismissed'
                WHEN status IN ('fallback', 'reviewed') OR coalesce(sampled, suggested) NOTNULL OR latest = items.row
                    THEN 'waiting'
                ELSE 'accepted' END AS state,
            CASE WHEN suggested NOTNULL THEN 'changed'
                WHEN status = 'fallback' THEN reason
                WHEN sampled NOTNULL THEN 'audit'
                WHEN action = 'reopened' AND (status = 'reviewed' OR latest = items.row) THEN 'reopened' END AS reason
        FROM items JOIN outcomes ON outcomes.row = items.row LEFT JOIN reviews ON reviews.id = items.review""",
    """CREATE VIEW queue AS           -- the latest row of each item that waits for a person
        SELECT row, run, job, call, row_id, given_id, input, cells, status, standings.reason, attempts, review,
               entries.problems, value, data, spans, version, confidence, entries.item, entries.task
        FROM standings JOIN entries USING (row) WHERE state = 'waiting'""",
)
