"""Removing rows so that no byte of them stays in the file or beside it."""

import sqlite3
from collections.abc import Iterator, Sequence
from datetime import date
from typing import NamedTuple

from surefit.base.errors import ContractError
from surefit.base.jsontext import Json, show
from surefit.ledger import codec
from surefit.ledger.database import LedgerError
from surefit.ledger.documents import example_text
from surefit.ledger.reviews import sources_named
from surefit.ledger.store import Ledger

_IS_NUMBERED = """(NOT single AND row_id NOT GLOB '*[^0-9]*'
    AND NOT EXISTS (SELECT 1 FROM json_each(calls.cells) WHERE CAST(value AS TEXT) = row_id))"""
# A number no longer means an input that has since come under another.
_NAMED = f"""SELECT DISTINCT calls.id, calls.digest, source, {_IS_NUMBERED} AS is_numbered
    FROM calls JOIN rows ON call = calls.id JOIN runs ON runs.id = run JOIN items ON items.id = item WHERE row_id = ?
    AND NOT (is_numbered AND EXISTS (SELECT 1 FROM rows AS last WHERE last.id = items.row AND last.run > rows.run))
    ORDER BY calls.id"""
# A numbered row was the same row under another number, before it moved.
_CHOSEN = f"""CREATE TEMP TABLE gone AS WITH named AS (
        SELECT id, digest FROM calls WHERE id IN (SELECT value FROM json_each(:calls))
    ), moved AS (
        SELECT id FROM calls WHERE digest IN (SELECT digest FROM named) AND {_IS_NUMBERED}
    )
    SELECT id AS row, run, call, item FROM rows WHERE run IN (SELECT id FROM runs WHERE started < :before)
    OR call IN (SELECT id FROM named UNION SELECT id FROM moved)"""

_DELETE_ROWS = (
    "DELETE FROM verdicts WHERE row IN (SELECT row FROM gone)",
    "DELETE FROM outcomes WHERE row IN (SELECT row FROM gone)",
    "DELETE FROM rows WHERE id IN (SELECT row FROM gone)",
    """UPDATE runs SET total = (SELECT count(*) FROM rows WHERE run = runs.id),
        ending = iif(ending NOTNULL, json_set(ending, '$.stopped', ''), NULL) WHERE id IN (SELECT run FROM gone)""",
    """CREATE TEMP TABLE gone_calls AS SELECT id, digest, input FROM calls
        WHERE id IN (SELECT call FROM gone) AND NOT EXISTS (SELECT 1 FROM rows WHERE call = calls.id)""",
    "DELETE FROM attempts WHERE call IN (SELECT id FROM gone_calls)",
    "DELETE FROM submitted WHERE call IN (SELECT id FROM gone_calls)",
    "DELETE FROM calls WHERE id IN (SELECT id FROM gone_calls)",
    "DELETE FROM instructions WHERE digest NOT IN (SELECT instructions FROM calls)",
    # A call that later rows still use holds the cells and the file name of its first row.
    """UPDATE rows SET (input, cells) = (SELECT input, cells FROM entries WHERE row = rows.id)
        WHERE call IN (SELECT call FROM gone)""",
    """UPDATE calls SET (input, cells) = (SELECT input, cells FROM rows WHERE call = calls.id ORDER BY id)
        WHERE id IN (SELECT call FROM gone)""",
    """UPDATE rows SET (input, cells) = (
        SELECT nullif(rows.input, input), nullif(rows.cells, cells) FROM calls WHERE id = call
    ) WHERE call IN (SELECT call FROM gone)""",
    "DELETE FROM items WHERE id IN (SELECT item FROM gone) AND id NOT IN (SELECT item FROM rows)",
    "DELETE FROM reviews WHERE item NOT IN (SELECT id FROM items)",
    "UPDATE reviews SET call = NULL WHERE call IN (SELECT id FROM gone_calls)",
    "UPDATE reviews SET latest = NULL WHERE latest IN (SELECT row FROM gone)",
    "UPDATE items SET row = NULL WHERE row IN (SELECT row FROM gone)",
    """UPDATE items SET row = last.row FROM (
        SELECT item, max(row) AS row FROM rows JOIN outcomes ON row = rows.id
        WHERE run IN (SELECT id FROM runs WHERE kind != 'trial') GROUP BY item
    ) AS last WHERE last.item = items.id AND items.row ISNULL""",
)


class Forgotten(NamedTuple):
    rows: int
    """Each counts once for every run that it was in."""
    sources: list[str]
    """The input files that they came from."""
    still_held: list[str]
    """The ids of other rows with the same input, which are kept."""


def forget(ledger: Ledger, ids: Sequence[Json] = (), before: date | None = None, file: str | None = None) -> Forgotten:
    """Remove the rows with these ids from every run, and all rows of runs that began before a UTC day.

    With `file`, the ids are those of that input file.
    """
    files = sources_named(ledger, file) if file else None
    running = {run.id for run in ledger.runs() if ledger.is_running(run)}
    with ledger.transaction() as db:
        calls = [call for id in ids for call in _calls_named(db, codec.id_text(id), files)]
        db.execute(_CHOSEN, {"calls": codec.encode(calls), "before": before and before.isoformat()})
        runs = db.execute("SELECT run, source, count(*) FROM gone JOIN runs ON runs.id = run GROUP BY run").fetchall()
        if busy := running & {run for run, _, _ in runs}:
            raise ContractError(f"Run {min(busy)} is still at work on those rows. Stop it, or let it end, first.")
        for statement in _DELETE_ROWS:
            db.execute(statement)
        _delete_examples(db, set(_delete_texts(ledger, db)))
        twins = db.execute("SELECT DISTINCT row_id FROM calls WHERE digest IN (SELECT digest FROM gone_calls)")
        still_held = [row_id for (row_id,) in twins]
        db.execute("DROP TABLE gone")
        db.execute("DROP TABLE gone_calls")
    _rewrite(ledger)
    sources = dict.fromkeys(source for _, source, _ in runs if source)
    return Forgotten(sum(count for _, _, count in runs), list(sources), still_held)


def _calls_named(db: sqlite3.Connection, id: str, files: list[str] | None) -> list[int]:
    found = [call for call in db.execute(_NAMED, (id,)) if files is None or call["source"] in files]
    if not found:
        raise ContractError(f"The ledger has no row {show(id)}{' there' * bool(files)}, so nothing was forgotten.")
    numbered = {call["source"]: call["digest"] for call in found if call["is_numbered"] and call["source"]}
    if len(set(numbered.values())) > 1:
        raise ContractError(
            f"Row {id} is a different row in each of {show(list(numbered), 300)}, so nothing was forgotten. "
            "Say which is meant (file= or --file)."
        )
    return [call["id"] for call in found]


def _delete_texts(ledger: Ledger, db: sqlite3.Connection) -> Iterator[bytes]:
    """Delete the readings of the files that no call has now. Gives each lost text's digest, as examples have it."""
    for (stored,) in db.execute("SELECT input FROM gone_calls WHERE digest NOT IN (SELECT digest FROM calls)"):
        input = codec.decode(stored)
        if sha256 := codec.file_hash(input):
            readings = db.execute("SELECT text FROM readings WHERE sha256 = ?", (sha256,))
            yield from (codec.digest(text) for (text,) in readings.fetchall())
            db.execute("DELETE FROM readings WHERE sha256 = ?", (sha256,))
        else:
            yield codec.digest(codec.encode(example_text(ledger, input)))


def _delete_examples(db: sqlite3.Connection, texts: set[bytes]) -> None:
    """A row may have been shown to others as an example: picked for them, or as a part of their job's prompt."""
    picked = [(id,) for id, text in db.execute("SELECT id, text FROM examples") if codec.digest(text) in texts]
    db.executemany("DELETE FROM examples WHERE id = ?", picked)
    for job, stored in db.execute("SELECT id, prompt FROM jobs").fetchall():
        prompt = codec.decode(stored)
        examples = prompt.get("examples", [])
        kept = [each for each in examples if codec.digest(codec.encode(each["text"])) not in texts]
        if kept != examples:
            db.execute("UPDATE jobs SET prompt = ? WHERE id = ?", (codec.encode(prompt | {"examples": kept}), job))


def _rewrite(ledger: Ledger) -> None:
    """Deleted bytes stay in the file's free pages and in the log, until the one is rewritten and the other emptied."""
    try:
        ledger.query("VACUUM")
        if ledger.query("PRAGMA wal_checkpoint(TRUNCATE)")[0]["busy"]:
            raise LedgerError("another program is reading the ledger")
    except LedgerError as error:
        raise LedgerError(
            f"The rows are deleted, but their bytes may still be in the file: {error}. "
            "To finish, run: surefit forget --before 1970-01-01"
        ) from error
