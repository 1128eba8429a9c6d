"""Bringing a file of an earlier format up to today's. Format 1 is that of surefit 0.1.0, and 2 that of 0.2.0.

The file's tables are set aside as `old_NAME`, with no constraints. Each step takes those from one format to the next,
and names only the columns of its own two formats, so it never changes. Last, they are copied into today's tables.
"""

import hashlib
import sqlite3
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from surefit.base.jsontext import Json, dumps
from surefit.base.problems import Code, Problem, Reason
from surefit.ledger import codec, schema, tasks


def upgrade(db: sqlite3.Connection, version: int) -> None:
    """From `version`, which is 0 for an empty file. The caller holds the transaction."""
    if version == schema.VERSION:
        return
    sequences = _set_aside(db) if version else []
    for step in _STEPS[version - 1 :] if version else ():
        step(db)
    _run(db, schema.TABLES)
    for old in _names(db, "table"):
        if (table := old.removeprefix("old_")) != old and table in _TABLES:
            columns = ", ".join(name for (name,) in db.execute("SELECT name FROM pragma_table_info(?)", (old,)))
            _run(db, [f"INSERT INTO {table} ({columns}) SELECT {columns} FROM {old}", f"DROP TABLE {old}"])
    for name, last in sequences:  # the number of what was forgotten stays taken
        if not db.execute("UPDATE sqlite_sequence SET seq = max(seq, ?) WHERE name = ?", (last, name)).rowcount:
            db.execute("INSERT INTO sqlite_sequence VALUES (?, ?)", (name, last))
    _run(db, (*schema.TRIGGERS, *schema.VIEWS))
    db.execute(f"PRAGMA application_id = {schema.APPLICATION_ID}")
    db.execute(f"PRAGMA user_version = {schema.VERSION}")


def _defined(kind: str, statements: Iterable[str]) -> list[str]:
    return [each.split()[2] for each in statements if each.startswith(f"CREATE {kind} ")]


_TABLES = _defined("TABLE", schema.TABLES)


def _set_aside(db: sqlite3.Connection) -> list[sqlite3.Row]:
    """Copy the tables, since renaming them would break users' own views. Gives the last number of each."""
    present = _names(db, "table")
    sequences = db.execute("SELECT name, seq FROM sqlite_sequence").fetchall() if "sqlite_sequence" in present else []
    _run(db, [f"DROP VIEW IF EXISTS {view}" for view in _defined("VIEW", schema.VIEWS)])
    for table in filter(present.__contains__, _TABLES):
        _run(db, [f"CREATE TABLE old_{table} AS SELECT * FROM {table}", f"DROP TABLE {table}"])
    return sequences


def _names(db: sqlite3.Connection, kind: str) -> list[str]:
    return [name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = ?", (kind,))]


def _run(db: sqlite3.Connection, statements: Iterable[str]) -> None:
    for statement in statements:
        db.execute(statement)


def _added(table: str, *columns: str) -> list[str]:
    return [f"ALTER TABLE old_{table} ADD COLUMN {column}" for column in columns]


def _indexed(table: str, *columns: str) -> list[str]:
    return [f"CREATE INDEX IF NOT EXISTS old_{table}_{column} ON old_{table} ({column})" for column in columns]


# Format 2 brought tasks, and an item for each of a task's inputs.

_CODES_BY_WORDING = {
    "this key is not in the schema": Code.UNKNOWN_KEY,
    "this required key is missing": Code.MISSING,
    "the input is empty": Code.EMPTY_INPUT,
}
_TO_FORMAT_2 = (
    *_added("jobs", "traits DEFAULT '[]'"),
    *_added("calls", "instructions DEFAULT x''", "single DEFAULT 0"),
    *_added("rows", "item INTEGER", "input"),
    *_added("attempts", "run", "part DEFAULT ''", "cached_tokens DEFAULT 0", "saved DEFAULT 0"),
    *_added("reviews", "item INTEGER", "job", "latest INTEGER", "confirms"),
    *_indexed("calls", "id"),
    *_indexed("rows", "id", "call"),
    *_indexed("runs", "id"),
    """UPDATE old_calls SET single = id
        WHERE id IN (SELECT call FROM old_rows JOIN old_runs ON old_runs.id = run WHERE kind = 'calls')""",
    """CREATE TABLE old_items (
        id INTEGER PRIMARY KEY, task INTEGER, digest, row INTEGER, review INTEGER, sampled, UNIQUE (task, digest)
    )""",
    """INSERT OR IGNORE INTO old_items (task, digest) SELECT task, digest FROM old_rows
        JOIN old_runs ON old_runs.id = run JOIN old_calls ON old_calls.id = call ORDER BY old_rows.id""",
    """UPDATE old_rows SET item = (
        SELECT old_items.id FROM old_runs, old_calls JOIN old_items USING (task, digest)
        WHERE old_runs.id = run AND old_calls.id = call
    )""",
    # An attempt was paid for by the last of its call's runs that had started by then. A copy is older than all.
    """UPDATE old_attempts SET problems = with_codes(problems), run = (
        SELECT max(old_rows.run) FROM old_rows JOIN old_runs ON old_runs.id = old_rows.run
        WHERE call = old_attempts.call AND started <= at
    )""",
    "UPDATE old_outcomes SET problems = with_codes(problems)",
    """UPDATE old_reviews SET job = (SELECT job FROM old_calls WHERE id = call),
        item = (SELECT item FROM old_rows WHERE call = old_reviews.call ORDER BY id)""",
    *_indexed("reviews", "item"),
    """UPDATE old_reviews SET version = (
        SELECT count(*) FROM old_reviews AS earlier WHERE item = old_reviews.item AND id <= old_reviews.id
    )""",
    "UPDATE old_items SET review = (SELECT max(id) FROM old_reviews WHERE item = old_items.id)",
)
# Of one batch's rows of an item, the first that fell back stands for all, or else the first.
_LATEST_ROWS = """UPDATE old_items SET row = latest.row FROM (
        SELECT item, row, row_number() OVER (
            PARTITION BY item ORDER BY run DESC, iif(kind = 'batch', status != 'fallback', -row), row
        ) AS place FROM old_rows JOIN old_outcomes ON row = old_rows.id JOIN old_runs ON old_runs.id = run
        WHERE kind != 'trial'
    ) AS latest WHERE place = 1 AND latest.item = old_items.id"""


def _to_format_2(db: sqlite3.Connection) -> None:
    _run(db, ["CREATE TABLE old_tasks (id INTEGER PRIMARY KEY, name, is_named, fields)", *_added("runs", "task")])
    known: dict[tuple[str, str | None], int | None] = {}
    runs = db.execute("SELECT old_runs.id, schema, code FROM old_runs JOIN old_jobs ON old_jobs.id = job ORDER BY 1")
    for run, job_schema, code in runs.fetchall():
        if (identity := tasks.unnamed(codec.decode(job_schema), codec.decode(code))) not in known:
            known[identity] = db.execute("INSERT INTO old_tasks VALUES (NULL, ?, NULL, ?)", identity).lastrowid
        db.execute("UPDATE old_runs SET task = ? WHERE id = ?", (known[identity], run))
    db.create_function("with_codes", 1, _with_codes)
    _run(db, (*_TO_FORMAT_2, _LATEST_ROWS, "CREATE TABLE old_readings (sha256, way, text)"))


def _with_codes(problems: str | None) -> str | None:
    return codec.encode_problems(
        [
            Problem(Reason(each["reason"]), each["message"], each["path"], each["description"], _code_of(each))
            for each in codec.decode(problems) or ()
        ]
    )


def _code_of(problem: dict[str, str]) -> str:
    return _CODES_BY_WORDING.get(problem["message"], "")


# Format 3 ties a correction to its caller, and a reply to the text that it was given for.

_NEW_IN_FORMAT_3 = (
    *_added("tasks", "revision DEFAULT 1"),
    *_added("jobs", "family DEFAULT ''"),
    *_added("runs", "has_ids DEFAULT 1"),
    *_added("calls", "kind"),
    *_added("attempts", "kind", "key", "reading DEFAULT ''"),
    *_added("reviews", "row_id DEFAULT ''"),
    *_added("outcomes", "own_status", "own_reason", "own_data"),
    *(each for table in ("jobs", "runs", "calls", "items", "reviews") for each in _indexed(table, "id")),
    *_indexed("rows", "id", "call", "run"),
    *_indexed("reviews", "item"),
    *_indexed("outcomes", "row"),
    *_indexed("readings", "sha256"),
    "UPDATE old_jobs SET family = id",
    "UPDATE old_calls SET kind = CASE substr(input, 1, 1) WHEN '{' THEN 'file' WHEN '[' THEN 'chat' ELSE 'text' END",
    """UPDATE old_attempts SET
        kind = CASE WHEN part = '' THEN 'answer' WHEN part GLOB '~*' THEN 'sample'
            ELSE substr(part, 1, instr(part, ' ') - 1) END,
        key = substr(part, iif(part GLOB '~*', 2, instr(part, ' ') + 1))""",
    """UPDATE old_attempts SET reading = shown.reading FROM (
        SELECT old_calls.id, (
            SELECT reading_of(text) FROM old_readings WHERE sha256 = json_extract(input, '$.sha256')
            AND way IN ('text', iif(json_extract(prompt, '$.ocr'), 'ocr', 'text')) ORDER BY way = 'text'
        ) AS reading FROM old_calls JOIN old_jobs ON old_jobs.id = job WHERE kind = 'file'
    ) AS shown WHERE shown.id = call AND shown.reading NOTNULL""",
    """UPDATE old_outcomes SET (own_status, own_reason, own_data) = (
        SELECT own.status, own.reason, coalesce(own.data, own.value)
        FROM old_rows AS this JOIN old_rows USING (call) JOIN old_outcomes AS own ON own.row = old_rows.id
        WHERE this.id = old_outcomes.row AND own.review ISNULL ORDER BY own.row DESC
    ) WHERE review NOTNULL""",
    # Chats that differed only in the order of their keys stay apart.
    "CREATE UNIQUE INDEX old_call_keys ON old_calls (row_id, job, digest, instructions, single)",
    "CREATE UNIQUE INDEX old_item_keys ON old_items (task, digest)",
    """UPDATE OR IGNORE old_items SET digest = chat_digest(old_calls.input) FROM old_rows, old_calls
        WHERE item = old_items.id AND old_calls.id = call AND kind = 'chat'""",
    "UPDATE OR IGNORE old_calls SET digest = chat_digest(input) WHERE kind = 'chat'",
    "DROP INDEX old_item_keys",
)
# An item keeps its number, decisions and audit for the row that was reviewed. Each other caller gets a new one.
_SPLIT_ITEMS = (
    """CREATE TEMP TABLE callers AS SELECT old_rows.id AS row, item AS was,
        CASE WHEN old_runs.kind != 'calls' THEN iif(has_ids, row_id, '')
            WHEN row_id = 'call-' || call AND json_type(prompt, '$.tools') ISNULL THEN '' ELSE row_id END AS row_id,
        iif(old_runs.kind = 'calls' OR json_extract(settings, '$.takes_context'),
            context_digest(coalesce(old_rows.cells, old_calls.cells)), x'') AS context
        FROM old_rows JOIN old_runs ON old_runs.id = run JOIN old_calls ON old_calls.id = call
        JOIN old_jobs ON old_jobs.id = old_calls.job""",
    "CREATE INDEX temp.callers_by_row ON callers (row)",
    "CREATE INDEX temp.callers_by_item ON callers (was)",
    """CREATE TEMP TABLE owners AS SELECT id AS was, coalesce((
            SELECT old_rows.id FROM old_reviews JOIN old_rows USING (call, item) JOIN old_outcomes ON row = old_rows.id
            WHERE item = old_items.id ORDER BY action = 'resolved' DESC, version DESC,
                run <= (SELECT run FROM old_rows WHERE id = latest) DESC, old_rows.id DESC
        ), row, (SELECT max(row) FROM callers WHERE was = old_items.id)) AS row FROM old_items""",
    """CREATE TEMP TABLE split AS SELECT iif(is_owner, was, :last + row_number() OVER (ORDER BY first)) AS id, * FROM (
        SELECT was, row_id, context, min(callers.row) AS first, max(callers.row = owners.row) AS is_owner
        FROM callers JOIN owners USING (was) GROUP BY was, row_id, context
    )""",
    "CREATE INDEX temp.split_by_key ON split (was, row_id, context)",
    """UPDATE old_rows SET item = (
        SELECT id FROM callers JOIN split USING (was, row_id, context) WHERE row = old_rows.id
    )""",
    """CREATE TEMP TABLE split_items AS SELECT split.id, task, digest, row_id, context, row,
        iif(is_owner, review, NULL) AS review, iif(is_owner, sampled, NULL) AS sampled,
        iif(is_owner, NULL, (SELECT id FROM old_reviews WHERE id = review AND action = 'resolved')) AS suggested
        FROM split JOIN old_items ON old_items.id = was""",
    "DROP TABLE old_items",
    "CREATE TABLE old_items AS SELECT * FROM split_items",
    *_indexed("items", "id"),
    f"""{_LATEST_ROWS} AND old_items.row NOTNULL
        AND old_items.id != (SELECT item FROM old_rows WHERE id = old_items.row)""",
    """UPDATE old_items SET row = NULL WHERE id != (SELECT item FROM old_rows WHERE id = row)""",
    """UPDATE old_reviews SET row_id = old_calls.row_id FROM owners, old_rows, old_calls, old_runs
        WHERE (was, old_rows.id, old_calls.id, old_runs.id) = (old_reviews.item, owners.row, old_rows.call, run)
        AND has_ids IS NOT 0""",
    "UPDATE old_runs SET has_ids = 0 WHERE has_ids ISNULL",
    # A row that was reopened waits for as long as its latest row is the one of that time.
    """UPDATE old_reviews SET latest = (SELECT row FROM old_items WHERE id = item)
        WHERE item != (SELECT item FROM old_rows WHERE id = latest)""",
    *(f"DROP TABLE {table}" for table in ("callers", "owners", "split", "split_items")),
)
# Format 2 drew among a run's undecided texts, each once. A sample is now of all its rows, so those that could not be
# drawn (repeats, fallbacks, rows decided beforehand) join it at the same rate.
_DRAWS = (
    """CREATE TEMP TABLE frame AS
        SELECT origin.id AS origin, rows.id AS row, item, sampled, items.review, status,
            row_number() OVER (PARTITION BY origin.id, item ORDER BY rows.id) AS nth,
            row_number() OVER (PARTITION BY origin.id, digest ORDER BY sampled ISNULL, rows.id) = 1 AS stood
        FROM old_runs AS origin JOIN old_runs AS runs ON runs.id = origin.id OR (
            origin.kind = 'calls' AND (runs.kind, runs.job, runs.task) = (origin.kind, origin.job, origin.task)
            AND runs.id < origin.id
        ) JOIN old_rows AS rows ON rows.run = runs.id JOIN old_items AS items ON items.id = item
        JOIN old_outcomes ON old_outcomes.row = rows.id WHERE origin.id IN (SELECT sampled FROM old_items)""",
    """CREATE TEMP TABLE chances AS SELECT origin, row, item, nth, stood AND (
            sampled IN (SELECT id FROM old_runs WHERE job = (SELECT job FROM old_runs WHERE id = origin))
        ) IS 1 AS was_drawn,
        stood AND sampled ISNULL AND review ISNULL AND status IN ('first_pass', 'rescued') AS was_passed_over
        FROM frame""",
    """CREATE TABLE old_samples AS
        SELECT origin AS id, origin AS run, max(row) AS last_row FROM chances GROUP BY origin""",
    """CREATE TABLE old_draws AS SELECT origin AS sample, item, nth FROM chances JOIN (
            SELECT origin, 1.0 * sum(was_drawn) / sum(was_drawn OR was_passed_over) AS share FROM chances GROUP BY 1
        ) USING (origin)
        WHERE was_drawn OR NOT was_passed_over AND row * 2654435761 % 4294967296 < share * 4294967296""",
    "DROP TABLE frame",
    "DROP TABLE chances",
)


def _to_format_3(db: sqlite3.Connection) -> None:
    db.create_function("reading_of", 1, lambda text: _sha256(codec.decode(text))[:16])
    db.create_function("chat_digest", 1, lambda chat: codec.encode_input(codec.decode(chat)).digest)
    db.create_function("context_digest", 1, lambda cells: codec.context_digest(codec.decode(cells)))
    _run(db, _NEW_IN_FORMAT_3)
    _without(db, "attempts", "part")
    _move_ocr_to_runs(db)
    for (run,) in db.execute("SELECT id FROM old_runs WHERE kind != 'calls'").fetchall():
        db.execute("UPDATE old_runs SET has_ids = ? WHERE id = ?", (_has_ids(db, run), run))
    (last,) = db.execute("SELECT coalesce(max(id), 0) FROM old_items").fetchone()
    for statement in (*_SPLIT_ITEMS, *_DRAWS):
        db.execute(statement, {"last": last})


def _without(db: sqlite3.Connection, table: str, dropped: str) -> None:
    """SQLite's own DROP COLUMN refuses while a user's view names a table that is set aside."""
    found = db.execute("SELECT name FROM pragma_table_info(?) WHERE name != ?", (f"old_{table}", dropped))
    db.execute(f"CREATE TABLE old_copy AS SELECT {', '.join(name for (name,) in found)} FROM old_{table}")
    _run(db, [f"DROP TABLE old_{table}", f"CREATE TABLE old_{table} AS SELECT * FROM old_copy", "DROP TABLE old_copy"])


def _move_ocr_to_runs(db: sqlite3.Connection) -> None:
    """A job with OCR and its twin without it now have one fingerprint, and each uses the other's replies."""
    sql = """SELECT old_jobs.id, schema, prompt, models, json_extract(settings, '$.mode')
        FROM old_jobs JOIN old_runs ON job = old_jobs.id WHERE json_extract(prompt, '$.ocr') GROUP BY old_jobs.id"""
    for job, *parts, mode in db.execute(sql).fetchall():
        job_schema, prompt, models = map(codec.decode, parts)
        del prompt["ocr"]
        columns = ("sha256:" + _sha256(dumps([job_schema, prompt, models, mode])), codec.encode(prompt), job)
        db.execute("UPDATE old_jobs SET fingerprint = ?, prompt = ? WHERE id = ?", columns)
        db.execute("UPDATE old_runs SET settings = json_set(settings, '$.ocr', json('true')) WHERE job = ?", (job,))


def _has_ids(db: sqlite3.Connection, run: int) -> bool | None:
    """Format 2 did not say. None where a column with another name than `id` counts the rows, and so may have been it.

    Such rows are taken to be numbered, and their corrections are found under their numbers as ids too.
    """
    sql = """SELECT given_id, coalesce(old_rows.cells, old_calls.cells)
        FROM old_rows JOIN old_calls ON old_calls.id = call WHERE run = ? ORDER BY old_rows.id"""
    columns: set[str] | None = None
    is_count = True
    for number, (given_id, stored) in enumerate(db.execute(sql, (run,)), 1):
        id: Json = codec.decode(given_id)
        if type(id) is not int:
            return True
        holding = {name for name, cell in codec.decode(stored).items() if type(cell) is int and cell == id}
        if not (columns := holding if columns is None else columns & holding):
            return False
        is_count &= id == number
    return None if is_count and columns and "id" not in columns else True


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


_STEPS: tuple[Callable[[sqlite3.Connection], None], ...] = (_to_format_2, _to_format_3)
"""The first starts from format 1."""


# Release 0.2.0 took a folder's web pages and mail for texts. Only a run has the files, so this step waits for one.

ONCE_TEXT = "(lower(row_id) GLOB '*.htm' OR lower(row_id) GLOB '*.html' OR lower(row_id) GLOB '*.eml')"
_TEXT_ITEMS = f"""SELECT DISTINCT items.id, calls.input, staged.input, staged.digest, staged.context
    FROM (SELECT * FROM staged WHERE kind = 'file' AND {ONCE_TEXT}) AS staged CROSS JOIN calls USING (row_id)
    CROSS JOIN items ON task = ? AND items.row_id IN (staged.row_id, '') AND items.digest = calls.digest
    WHERE calls.kind = 'text'"""
_ENCODINGS = ("utf-8-sig", "gb18030", "big5hkscs", "cp932", "cp949", "cp1252", "cp1251", "utf-16")


def adopt_files(db: sqlite3.Connection, task: int) -> None:
    """Give each staged file the item, and so the decisions, that it had as a text, if it has not changed."""
    for item, text, file, digest, context in db.execute(_TEXT_ITEMS, (task,)).fetchall():
        if _is_text_of(codec.decode(text), codec.decode(file)):
            db.execute("UPDATE OR IGNORE items SET digest = ?, context = ? WHERE id = ?", (digest, context, item))


def _is_text_of(text: str, file: Json) -> bool:
    with suppress(OSError):
        data = Path(file["file"]).read_bytes() if file["sha256"] else b""
        texts = (data.decode(each, "replace").replace("\r\n", "\n").replace("\r", "\n") for each in _ENCODINGS)
        return hashlib.sha256(data).hexdigest() == file["sha256"] and text in texts
    return False
