"""A batch's input on its way in. It waits in a scratch file, so that slow or bad input holds up no other writer."""

import marshal
import sqlite3
from collections.abc import Callable, Iterable
from functools import cache
from itertools import islice
from pathlib import Path
from typing import IO, NamedTuple, Protocol, TypeAlias

from surefit.base.errors import InputError
from surefit.base.jsontext import Json, encodable, show
from surefit.job import JobSpec
from surefit.ledger import codec, migrations, owners, tasks
from surefit.ledger.records import Run

Cells: TypeAlias = dict[str, Json]

_CHUNK = 256  # rows

_STAGED = "row_id TEXT UNIQUE, line, given_id, cells, digest, kind, input, instructions, words, context, owner TEXT"
_STAGE = "INSERT INTO staged VALUES (?, ?, ?, CAST(? AS TEXT), ?, ?, CAST(? AS TEXT), ?, CAST(? AS TEXT), ?, {}, 0)"
_LIKE_A_DECIDED_ROW = """SELECT rowid, row_id, digest, context FROM staged
    WHERE digest IN (SELECT digest FROM items WHERE task = :task AND review NOTNULL)
    OR :has_ids AND row_id IN (SELECT row_id FROM reviews)"""
# Short texts repeat from day to day, so a few rows in common tell nothing.
_IS_SAME_TABLE = """SELECT 2 * count(*) >= (SELECT min(total, ?2) FROM runs WHERE id = ?1)
    FROM rows CROSS JOIN calls ON calls.id = call CROSS JOIN staged USING (row_id, digest) WHERE run = ?1"""
# The runs of these jobs that had no ids, each with the run in which its table first came.
_UNNAMED_TABLES = """SELECT id, source, columns = :columns, min(total, :total),
        (SELECT -single >> 32 FROM rows CROSS JOIN calls ON calls.id = call WHERE run = runs.id LIMIT 1)
    FROM runs WHERE job IN (SELECT CAST(key AS INTEGER) FROM json_each(:jobs))
    AND kind != 'calls' AND total AND NOT has_ids AND id < :run ORDER BY id DESC"""
_ROWS_IN_COMMON = """WITH new AS (SELECT digest, iif(?2, cells, '') AS cells FROM staged), old AS (
        SELECT digest, iif(?2, coalesce(rows.cells, calls.cells), '') AS cells
        FROM rows CROSS JOIN calls ON calls.id = call WHERE run = ?1
    ) SELECT min(
        (SELECT count(*) FROM new WHERE (digest, cells) IN old), (SELECT count(*) FROM old WHERE (digest, cells) IN new)
    )"""
_NUMBER_REPEATS = """UPDATE staged SET single = -(? << 32) - nth FROM (
        SELECT rowid AS id, row_number() OVER (PARTITION BY digest, instructions ORDER BY rowid) AS nth FROM staged
    ) AS numbered WHERE staged.rowid = numbered.id"""
_ENTER = (
    "INSERT OR IGNORE INTO instructions SELECT instructions, words FROM staged WHERE words NOTNULL",
    """INSERT OR IGNORE INTO items (task, digest, row_id, context)
        SELECT :task, digest, owner, context FROM staged ORDER BY rowid""",
    """INSERT OR IGNORE INTO calls
        SELECT NULL, :job, row_id, digest, instructions, single, kind, input, cells FROM staged ORDER BY rowid""",
    """INSERT INTO rows SELECT NULL, :run, calls.id, items.id, given_id,
            nullif(staged.input, calls.input), nullif(staged.cells, calls.cells)
        FROM staged CROSS JOIN calls USING (row_id, digest, instructions, single) CROSS JOIN items
        WHERE job = :job
        AND (task, items.row_id, items.digest, items.context) = (:task, owner, staged.digest, staged.context)
        ORDER BY staged.rowid""",
)
# An item that nobody has decided on no longer waits once another takes its place.
_SUPERSEDE = (
    # A file that was unreadable, where another now lies.
    """UPDATE items SET row = NULL WHERE task = :task AND row IN (
        SELECT row FROM entries WHERE status = 'fallback' AND reason = 'unreadable'
        AND json_extract(input, '$.file') IN (SELECT json_extract(input, '$.file') FROM staged WHERE kind = 'file')
    ) AND review ISNULL AND digest NOT IN (SELECT digest FROM staged)""",
    # The same row of the same table, whose cells have changed or count differently.
    """UPDATE items SET row = NULL WHERE task = :task AND review ISNULL AND sampled ISNULL AND row IN (
        SELECT waiting.row FROM (
            SELECT row FROM outcomes WHERE status = 'fallback'
            UNION SELECT row FROM items WHERE coalesce(review, sampled, suggested) NOTNULL
        ) AS waiting CROSS JOIN rows ON rows.id = waiting.row CROSS JOIN runs ON runs.id = run
        CROSS JOIN calls ON calls.id = call CROSS JOIN staged USING (row_id, digest)
        WHERE runs.kind = 'batch' AND source = :source
    ) AND (digest, row_id, context) NOT IN (SELECT digest, owner, context FROM staged)""",
)

# `place` is what must match beside the input: the id, unless rows are known only by their number.
# Of the calls that match, the one whose list starts with most of the same models gives its replies from those.
PLACE = "iif(NOT :has_ids AND row_id GLOB '[1-9]*', '', row_id)"
_INHERIT = f"""INSERT INTO attempts
    SELECT new.id, number, NULL, at, attempts.kind, key, reading, model, rank, mode, max_tokens, stop, input_tokens,
           output_tokens, cached_tokens, cost, saved, seconds, repairs, problems, data, uses, examples, reply, tokens
    FROM calls AS new CROSS JOIN (
        SELECT digest, instructions, single, {PLACE} AS place, calls.id, shared.value AS models,
            max((shared.value << 40) + calls.id)
        FROM json_each(:jobs) AS shared JOIN calls ON job = CAST(shared.key AS INTEGER)
        WHERE calls.id <= :last AND single <= 0
        AND EXISTS (SELECT 1 FROM attempts WHERE call = calls.id AND rank < shared.value) GROUP BY 1, 2, 3, 4
    ) AS old USING (digest, instructions, single) CROSS JOIN attempts ON call = old.id AND rank < models
    WHERE new.id > :last AND place = {PLACE}"""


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


def cells_that_count(job: JobSpec, id_column: str, has_replies: bool) -> Callable[[Cells], Cells] | None:
    """What picks the cells that a correction depends on, if any do.

    An answer from tools, or one that came with its row, is about more than the text. With no id, only the cells tell
    whose it is.
    """
    if job.takes_context:
        return dict
    return (lambda cells: {} if id_column in cells else cells) if job.tools or has_replies else None


def spool(
    inputs: Iterable[Incoming],
    job: JobSpec,
    instructions: Callable[[Cells], str] | None,
    context: Callable[[Cells], Cells] | None,
    file: IO[bytes],
) -> Spooled:
    """Read the whole input into `file`, with no connection held: reading may take hours, use the ledger, or fork."""
    columns: Cells = {}

    def encoded(row: Incoming) -> tuple[object, ...]:
        columns.update(row.cells)
        id = codec.id_text(row.id)
        asked, words = codec.encode_instructions(instructions(row.cells) if instructions else "")
        if job.tools_take_context:  # another caller's row must not be given what the tools told this one
            asked += codec.context_digest(row.cells)
        return (
            *(id, row.line, codec.encode(row.id) if isinstance(row.id, str) else id, codec.encode_utf8(row.cells)),
            *codec.encode_input(row.text),
            *(asked, words, codec.context_digest(context(row.cells)) if context else b""),
        )

    rows, total = map(encoded, inputs), 0
    while chunk := list(islice(rows, _CHUNK)):
        data = marshal.dumps(chunk)
        file.write(len(data).to_bytes(8) + data)
        file.flush()
        total += len(chunk)
    return Spooled(file, list(columns), total)


def stage(db: sqlite3.Connection, spooled: Spooled, ids_count: bool) -> None:
    """Put the rows in a temporary table, which takes no lock on the ledger. Where `ids_count`, each is an item."""
    db.execute("DROP TABLE IF EXISTS temp.staged")
    db.execute(f"CREATE TEMP TABLE staged ({_STAGED}, single INTEGER)")
    spooled.file.seek(0)
    with db:
        db.execute("BEGIN")
        while size := int.from_bytes(spooled.file.read(8)):
            chunk = marshal.loads(spooled.file.read(size))
            try:
                db.executemany(_STAGE.format("?1" if ids_count else "''"), chunk)
            except sqlite3.IntegrityError:
                (taken,) = db.execute("SELECT count(*) FROM staged").fetchone()
                row_id, line, given_id, *_ = chunk[taken % _CHUNK]
                (first,) = db.execute("SELECT line FROM staged WHERE row_id = ?", (row_id,)).fetchone()
                raise InputError(
                    f"duplicate id {show(codec.decode(given_id))} on line {first} and line {line}: "
                    "each row needs its own"
                ) from None


def enter(db: sqlite3.Connection, run: Run, context: Callable[[Cells], Cells] | None) -> None:
    """Make the staged rows a run's.

    A new call starts with the replies that it had at another number, or from the same first models of another list.
    """
    names = {
        "task": run.task_id,
        "job": run.job_id,
        "run": run.id,
        "has_ids": run.has_ids,
        "source": encodable(run.source),
    }
    (last,) = db.execute("SELECT coalesce(max(id), 0) FROM calls").fetchone()
    if last and run.kind != "trial":
        migrations.adopt_files(db, run.task_id)
        _claim(db, run, context)
        for statement in _SUPERSEDE:
            db.execute(statement, names)
    shared = {each.id: each.shared_start for each in tasks.siblings(db, run.job, run.job_id) if each.shared_start}
    names["jobs"] = codec.encode(shared | {run.job_id: max(len(run.job.models), 1)})
    if run.job.tools and not run.has_ids and (first := _first_run_of_table(db, run, names)):
        db.execute(_NUMBER_REPEATS, (first,))
    for statement in _ENTER:
        db.execute(statement, names)
    if last and (shared or not run.has_ids) and db.execute("SELECT 1 FROM calls WHERE id > ?", (last,)).fetchone():
        db.execute(_INHERIT, names | {"last": last})
    db.execute("DROP TABLE staged")


def _first_run_of_table(db: sqlite3.Connection, run: Run, names: dict[str, object]) -> int:
    """The run in which the staged table first came, or 0 for a table from before format 3.

    An agent's tools act, so with no ids their results serve only that table: the same file, with most of the same rows.
    """
    candidates = db.execute(_UNNAMED_TABLES, names | {"columns": codec.encode(run.columns), "total": run.total})
    for other, source, has_same_columns, total, first in candidates.fetchall():
        has_moved = Path(source).name == Path(run.source).name and not Path(source).exists()
        is_same_file = source == names["source"] or has_moved
        if is_same_file and 2 * db.execute(_ROWS_IN_COMMON, (other, has_same_columns)).fetchone()[0] > total:
            return first or 0
    return run.id


def _claim(db: sqlite3.Connection, run: Run, context: Callable[[Cells], Cells] | None) -> None:
    """Find the item of each row that a decision may bear on."""
    if not db.execute("SELECT revision FROM tasks WHERE id = ?", (run.task_id,)).fetchone()[0]:
        return
    batch = owners.Batch(
        encodable(run.source),
        lambda cells: codec.context_digest(context(codec.decode(cells))) if context else b"",
        cache(lambda other: bool(db.execute(_IS_SAME_TABLE, (other, run.total)).fetchone()[0])),
    )
    for rowid, id, digest, cells in db.execute(
        _LIKE_A_DECIDED_ROW, {"task": run.task_id, "has_ids": run.has_ids}
    ).fetchall():
        claim = owners.claim(db, run.task_id, run.job, owners.Key(digest, id if run.has_ids else "", cells), batch)
        db.execute("UPDATE staged SET (digest, owner, context) = (?, ?, ?) WHERE rowid = ?", (*claim.key, rowid))
        if claim.correction and claim.correction.is_suggested:
            owners.enter(db, run.task_id, claim)
