"""A batch's input on its way in. It waits in a scratch file, so that slow or bad input holds up no other writer."""

import marshal
import sqlite3
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import IO, NamedTuple, Protocol

from surefit.base.errors import ContractError
from surefit.base.jsontext import Json, show
from surefit.ledger import codec

_CHUNK = 256  # rows

_STAGE = "INSERT INTO staged VALUES (?, ?, ?, CAST(? AS TEXT), ?, CAST(? AS TEXT), ?, CAST(? AS TEXT))"
_ENTER = (
    "INSERT OR IGNORE INTO instructions SELECT instructions, words FROM staged WHERE words NOTNULL",
    "INSERT OR IGNORE INTO items (task, digest) SELECT :task, digest FROM staged ORDER BY rowid",
    """INSERT OR IGNORE INTO calls
        SELECT NULL, :job, row_id, digest, instructions, 0, input, cells FROM staged ORDER BY rowid""",
    """INSERT INTO rows SELECT NULL, :run, calls.id, items.id, given_id,
            nullif(staged.input, calls.input), nullif(staged.cells, calls.cells)
        FROM staged CROSS JOIN calls USING (row_id, digest, instructions) CROSS JOIN items USING (digest)
        WHERE job = :job AND single = 0 AND task = :task ORDER BY staged.rowid""",
    # A file that was unreadable no longer waits for a person once another lies in its place.
    """UPDATE items SET row = NULL WHERE task = :task AND row IN (
        SELECT row FROM entries WHERE status = 'fallback' AND reason = 'unreadable'
        AND json_extract(input, '$.file') IN (SELECT json_extract(input, '$.file') FROM staged WHERE input GLOB '{*')
    ) AND review ISNULL AND digest NOT IN (SELECT digest FROM staged)""",
)

# `place` is what must match beside the input: the id, unless rows are known only by their number.
_INHERIT = """INSERT INTO attempts
    SELECT new.id, number, NULL, at, part, model, rank, mode, max_tokens, stop, input_tokens, output_tokens,
           cached_tokens, cost, saved, seconds, repairs, problems, data, uses, examples, reply, tokens
    FROM calls AS new CROSS JOIN (
        SELECT digest, instructions, iif(:are_numbered AND row_id GLOB '[1-9]*', '', row_id) AS place, max(id) AS id
        FROM calls WHERE job IN (SELECT value FROM json_each(:jobs)) AND id <= :last AND single = 0
        AND EXISTS (SELECT 1 FROM attempts WHERE call = calls.id) GROUP BY 1, 2, 3
    ) AS old USING (digest, instructions) CROSS JOIN attempts ON call = old.id
    WHERE new.id > :last AND place = iif(:are_numbered AND row_id GLOB '[1-9]*', '', row_id)"""


class Incoming(Protocol):
    @property
    def id(self) -> Json: ...
    @property
    def text(self) -> Json: ...
    @property
    def cells(self) -> dict[str, Json]: ...
    @property
    def line(self) -> int | str: ...


class Spooled(NamedTuple):
    file: IO[bytes]
    columns: list[str]
    total: int


def spool(
    inputs: Iterable[Incoming], instructions: Callable[[dict[str, Json]], str] | None, file: IO[bytes]
) -> Spooled:
    """Read the whole input into `file`, with no connection held: reading may take hours, use the ledger, or fork."""
    columns: dict[str, Json] = {}

    def encoded(row: Incoming) -> tuple[object, ...]:
        columns.update(row.cells)
        id = codec.id_text(row.id)
        return (
            *(id, row.line, codec.encode(row.id) if isinstance(row.id, str) else id, codec.encode_utf8(row.cells)),
            *codec.encode_input(row.text),
            *codec.encode_instructions(instructions(row.cells) if instructions else ""),
        )

    rows, total = map(encoded, inputs), 0
    while chunk := list(islice(rows, _CHUNK)):
        data = marshal.dumps(chunk)
        file.write(len(data).to_bytes(8) + data)
        file.flush()
        total += len(chunk)
    return Spooled(file, list(columns), total)


def stage(db: sqlite3.Connection, spooled: Spooled) -> None:
    """Put the rows in a temporary table, which takes no lock on the ledger."""
    db.execute("DROP TABLE IF EXISTS temp.staged")
    db.execute(
        "CREATE TEMP TABLE staged (row_id TEXT UNIQUE, line, given_id, cells, digest, input, instructions, words)"
    )
    spooled.file.seek(0)
    with db:
        db.execute("BEGIN")
        while size := int.from_bytes(spooled.file.read(8)):
            chunk = marshal.loads(spooled.file.read(size))
            try:
                db.executemany(_STAGE, chunk)
            except sqlite3.IntegrityError:
                (taken,) = db.execute("SELECT count(*) FROM staged").fetchone()
                row_id, line, given_id, *_ = chunk[taken % _CHUNK]
                (first,) = db.execute("SELECT line FROM staged WHERE row_id = ?", (row_id,)).fetchone()
                raise ContractError(
                    f"duplicate id {show(codec.decode(given_id))} on line {first} and line {line}: "
                    "each row needs its own"
                ) from None


def enter(db: sqlite3.Connection, task: int, job: int, run: int, shorter: Sequence[int], are_numbered: bool) -> None:
    """Make the staged rows a run's.

    A new call starts with the replies that it had under a `shorter` list of models, or at another number.
    """
    (last,) = db.execute("SELECT coalesce(max(id), 0) FROM calls").fetchone()
    for statement in _ENTER:
        db.execute(statement, {"task": task, "job": job, "run": run})
    if last and (shorter or are_numbered) and db.execute("SELECT 1 FROM calls WHERE id > ?", (last,)).fetchone():
        db.execute(_INHERIT, {"jobs": codec.encode([job, *shorter]), "last": last, "are_numbered": are_numbered})
    db.execute("DROP TABLE staged")
