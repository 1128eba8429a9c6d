"""A batch's input on its way in. It waits in a temporary table, so that slow or bad input holds up no other writer."""

import sqlite3
from collections.abc import Iterable
from typing import Protocol

from surefit.base.errors import ContractError
from surefit.base.jsontext import Json, show
from surefit.ledger import codec

_NEW_CALLS = """INSERT OR IGNORE INTO calls (job, row_id, digest, input, cells)
    SELECT :job, row_id, digest, input, cells FROM staged ORDER BY rowid"""
_ROWS = """INSERT INTO rows (run, call, given_id, cells)
    SELECT :run, calls.id, given_id, nullif(staged.cells, calls.cells)
    FROM staged CROSS JOIN calls USING (row_id, digest) WHERE job = :job ORDER BY staged.rowid"""
_MOVED_ATTEMPTS = """INSERT INTO attempts
    SELECT new.id, number, at, model, rank, mode, max_tokens, stop, input_tokens, output_tokens, cost, seconds,
           repairs, problems, data, uses, reply
    FROM calls AS new CROSS JOIN (
        SELECT digest, max(id) AS id FROM calls
        WHERE job = :job AND id <= :last AND row_id GLOB '[1-9]*' AND id IN (SELECT call FROM attempts) GROUP BY digest
    ) AS old USING (digest) CROSS JOIN attempts ON call = old.id WHERE new.id > :last"""


class Input(Protocol):
    @property
    def id(self) -> Json: ...
    @property
    def text(self) -> Json: ...
    @property
    def cells(self) -> dict[str, Json]: ...
    @property
    def line(self) -> object: ...


def stage(db: sqlite3.Connection, inputs: Iterable[Input]) -> tuple[list[str], int]:
    """Read the whole input. Gives its columns and its length."""
    db.execute("DROP TABLE IF EXISTS temp.staged")
    db.execute("CREATE TEMP TABLE staged (row_id TEXT UNIQUE, line, digest, given_id, input, cells)")
    columns: dict[str, Json] = {}
    total = 0
    with db:
        db.execute("BEGIN")
        for item in inputs:
            id, text = codec.id_text(item.id), codec.encode(item.text)
            values = (id, item.line, codec.digest(text), codec.encode(item.id), text, codec.encode(item.cells))
            if not db.execute("INSERT OR IGNORE INTO staged VALUES (?, ?, ?, ?, ?, ?)", values).rowcount:
                (first,) = db.execute("SELECT line FROM staged WHERE row_id = ?", (id,)).fetchone()
                raise ContractError(
                    f"duplicate id {show(item.id)} on line {first} and line {item.line}: each row needs its own"
                )
            columns.update(item.cells)
            total += 1
    return list(columns), total


def enter(db: sqlite3.Connection, job: int, run: int, are_numbered: bool) -> None:
    """Make the staged rows a run's. Rows known only by their number keep their replies when they move."""
    (last,) = db.execute("SELECT coalesce(max(id), 0) FROM calls").fetchone()
    for statement in (_NEW_CALLS, _ROWS, _MOVED_ATTEMPTS) if are_numbered else (_NEW_CALLS, _ROWS):
        db.execute(statement, {"job": job, "run": run, "last": last})
    db.execute("DROP TABLE staged")
