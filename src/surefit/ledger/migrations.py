"""The ledger's format. A released migration never changes: add another. The version is how many were applied."""

APPLICATION_ID = 0x53524654  # "SRFT"

_FIRST = (
    """CREATE TABLE jobs (
        id INTEGER PRIMARY KEY,
        fingerprint TEXT NOT NULL UNIQUE,
        schema TEXT NOT NULL,         -- JSON, like prompt and models
        prompt TEXT NOT NULL,
        models TEXT NOT NULL
    )""",
    """CREATE TABLE runs (            -- one start of a batch, or one UTC day of a job's single calls
        id INTEGER PRIMARY KEY,
        job INTEGER NOT NULL REFERENCES jobs,
        kind TEXT NOT NULL,           -- batch or calls
        settings TEXT NOT NULL,       -- JSON
        code TEXT NOT NULL,           -- JSON: the names of the contract's Python type and checks
        source TEXT NOT NULL,         -- the input's name, for display only
        columns TEXT NOT NULL,        -- JSON: the names of the input's columns
        total INTEGER NOT NULL,
        started TEXT NOT NULL,        -- ISO 8601 in UTC, like every time here
        updated TEXT NOT NULL
    )""",
    """CREATE TABLE calls (           -- what is paid for once, however many runs it is part of
        id INTEGER PRIMARY KEY,
        job INTEGER NOT NULL REFERENCES jobs,
        row_id TEXT NOT NULL,         -- the user's id as text
        digest BLOB NOT NULL,         -- SHA-256 of input
        input TEXT NOT NULL,          -- JSON: a string, or a list of chat messages
        cells TEXT NOT NULL,          -- JSON: the input's columns when first seen
        UNIQUE (row_id, job, digest)
    )""",
    """CREATE TABLE rows (            -- a run's rows; id rises in input order
        id INTEGER PRIMARY KEY,
        run INTEGER NOT NULL REFERENCES runs,
        call INTEGER NOT NULL REFERENCES calls,
        given_id TEXT NOT NULL,       -- JSON: the user's id with its type
        cells TEXT                    -- JSON; null where they equal the call's
    )""",
    "CREATE INDEX rows_by_run ON rows (run)",
    "CREATE INDEX rows_by_call ON rows (call)",
    """CREATE TABLE attempts (
        call INTEGER NOT NULL REFERENCES calls,
        number INTEGER NOT NULL,      -- from 0
        at TEXT NOT NULL,
        model TEXT NOT NULL,
        rank INTEGER NOT NULL,
        mode TEXT NOT NULL,
        max_tokens INTEGER NOT NULL,
        stop TEXT NOT NULL,
        input_tokens INTEGER NOT NULL,
        output_tokens INTEGER NOT NULL,
        cost REAL,                    -- US dollars
        seconds REAL NOT NULL,
        repairs TEXT,                 -- JSON: [{kind, position}]; null for none
        problems TEXT,                -- JSON: [{reason, path, field, message, description}] by the latest checks
        data TEXT,                    -- JSON: what could be read, valid or not
        uses TEXT,                    -- JSON: an agent's [{call, result, ran, failed}]
        reply TEXT NOT NULL,          -- JSON: {text, tool_calls, native, detail, wait}, less what is empty
        PRIMARY KEY (call, number)
    )""",
    """CREATE TABLE reviews (         -- only ever added to; a call's highest version stands
        id INTEGER PRIMARY KEY,
        call INTEGER NOT NULL REFERENCES calls,
        version INTEGER NOT NULL,     -- from 1: a reviewer writes one more than they saw, so a stale write fails
        action TEXT NOT NULL,         -- resolved, dismissed or reopened
        value TEXT,                   -- JSON, where resolved
        note TEXT NOT NULL,           -- the reason for a dismissal
        reviewer TEXT NOT NULL,
        at TEXT NOT NULL,
        UNIQUE (call, version)
    )""",
    """CREATE TABLE outcomes (        -- a row with none is pending
        row INTEGER PRIMARY KEY REFERENCES rows,
        status TEXT NOT NULL,
        reason TEXT,
        attempts INTEGER NOT NULL,    -- it rests on the call's attempts numbered below this
        review INTEGER REFERENCES reviews,  -- the correction that was merged, or that no longer passed
        problems TEXT,                -- JSON, as in attempts
        value TEXT,                   -- JSON, as it goes to the output; null where there is none
        data TEXT,                    -- JSON that the value was built from; null where it equals value
        spans TEXT                    -- JSON: {path: [start, end]}
    )""",
    "CREATE INDEX fallbacks ON outcomes (row) WHERE status = 'fallback'",
    """CREATE VIEW entries AS         -- every row of every run, with its outcome if it has one
        SELECT rows.id AS row, run, job, call, row_id, given_id, input, coalesce(rows.cells, calls.cells) AS cells,
               status, reason, attempts, review, problems, value, data, spans
        FROM rows JOIN calls ON calls.id = call LEFT JOIN outcomes ON outcomes.row = rows.id""",
    """CREATE VIEW run_attempts AS    -- the attempts behind each row, a pending row's included
        SELECT run, rows.id AS row, status, attempts.*
        FROM rows LEFT JOIN outcomes ON outcomes.row = rows.id
        JOIN attempts ON attempts.call = rows.call AND (status IS NULL OR number < outcomes.attempts)""",
    """CREATE VIEW decisions AS       -- the review that stands for each call
        SELECT * FROM reviews
        WHERE version = (SELECT max(version) FROM reviews AS other WHERE other.call = reviews.call)""",
    """CREATE VIEW queue AS           -- calls whose latest outcome is a fallback that no decision settles
        SELECT entries.*, coalesce(decisions.version, 0) AS version
        FROM entries LEFT JOIN decisions ON decisions.call = entries.call
        WHERE status = 'fallback' AND (action IS NULL OR action = 'reopened' OR decisions.id = review)
        AND NOT EXISTS (
            SELECT 1 FROM rows AS later JOIN outcomes ON outcomes.row = later.id
            WHERE later.call = entries.call AND later.id > entries.row
        )""",
)

MIGRATIONS = (_FIRST,)
