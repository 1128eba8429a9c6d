"""Bringing a file of an earlier format up to today's. Format 1 is that of surefit 0.1.0."""

import sqlite3

from surefit.base.problems import Code, Problem, Reason
from surefit.ledger import codec, schema, tasks

_FORMAT_1 = ("jobs", "runs", "calls", "rows", "attempts", "reviews", "outcomes")
_CODES_BY_WORDING = {
    "this key is not in the schema": Code.UNKNOWN_KEY,
    "this required key is missing": Code.MISSING,
    "the input is empty": Code.EMPTY_INPUT,
}

# A call's attempt was paid for by the last of its runs that had started by then. A copy is older than all of them.
_FROM_FORMAT_1 = (
    "INSERT INTO jobs SELECT id, fingerprint, '[]', schema, prompt, models FROM old_jobs",
    "INSERT INTO calls SELECT id, job, row_id, digest, x'', 0, input, cells FROM old_calls",
    """UPDATE calls SET single = id
        WHERE id IN (SELECT call FROM old_rows JOIN runs ON runs.id = run WHERE kind = 'calls')""",
    """INSERT OR IGNORE INTO items (task, digest) SELECT task, digest
        FROM old_rows JOIN runs ON runs.id = run JOIN calls ON calls.id = call ORDER BY old_rows.id""",
    """INSERT INTO rows SELECT old_rows.id, run, call, items.id, given_id, NULL, old_rows.cells
        FROM old_rows JOIN runs ON runs.id = run JOIN calls ON calls.id = call
        JOIN items ON items.task = runs.task AND items.digest = calls.digest""",
    """INSERT INTO attempts SELECT call, number, (
            SELECT max(run) FROM rows JOIN runs ON runs.id = run WHERE call = old.call AND started <= at
        ), at, '', model, rank, mode, max_tokens, stop, input_tokens, output_tokens, 0, cost, 0, seconds,
        repairs, with_codes(problems), data, uses, NULL, reply, NULL FROM old_attempts AS old""",
    """INSERT INTO outcomes SELECT row, status, reason, attempts, NULL, review, NULL, with_codes(problems), value, data,
        spans, NULL FROM old_outcomes ORDER BY row""",
    """INSERT INTO reviews SELECT old.id, item, row_number() OVER (PARTITION BY item ORDER BY old.id), job, old.call,
        NULL, action, value, NULL, note, reviewer, at FROM old_reviews AS old JOIN calls ON calls.id = old.call
        JOIN rows ON rows.id = (SELECT min(id) FROM rows WHERE call = old.call) ORDER BY old.id""",
)


def upgrade(db: sqlite3.Connection, version: int) -> None:
    """From `version`, which is 0 for an empty file. The caller holds the transaction."""
    if version == 1:
        _set_aside(db)
    if version < schema.VERSION:
        for statement in (*schema.TABLES, *schema.VIEWS):
            db.execute(statement)
    if version == 1:
        _copy_format_1(db)
    db.execute(f"PRAGMA application_id = {schema.APPLICATION_ID}")
    db.execute(f"PRAGMA user_version = {schema.VERSION}")


def _set_aside(db: sqlite3.Connection) -> None:
    for view in ("queue", "decisions", "run_attempts", "entries"):
        db.execute(f"DROP VIEW {view}")
    for index in ("rows_by_run", "rows_by_call", "fallbacks"):
        db.execute(f"DROP INDEX {index}")
    for table in _FORMAT_1:
        db.execute(f"CREATE TABLE old_{table} AS SELECT * FROM {table}")  # renaming would break users' own views
        db.execute(f"DROP TABLE {table}")


def _copy_format_1(db: sqlite3.Connection) -> None:
    runs = db.execute("SELECT old_runs.id, schema, code FROM old_runs JOIN old_jobs ON old_jobs.id = job ORDER BY 1")
    for run, job_schema, code in runs.fetchall():
        task = tasks.enter_format_1(db, codec.decode(job_schema), codec.decode(code))
        db.execute(
            """INSERT INTO runs SELECT id, job, ?, kind, settings, code, source, columns, total, started, updated,
                '', NULL, NULL FROM old_runs WHERE id = ?""",
            (task, run),
        )
    db.create_function("with_codes", 1, _with_codes)
    for statement in _FROM_FORMAT_1:
        db.execute(statement)
    for table in _FORMAT_1:
        db.execute(f"DROP TABLE old_{table}")


def _with_codes(problems: str | None) -> str | None:
    return codec.encode_problems(
        [
            Problem(Reason(each["reason"]), each["message"], each["path"], each["description"], _code_of(each))
            for each in codec.decode(problems) or ()
        ]
    )


def _code_of(problem: dict[str, str]) -> str:
    return _CODES_BY_WORDING.get(problem["message"], "")
