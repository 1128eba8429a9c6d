"""Removing rows so that no byte of them stays in the file or beside it."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import date
from itertools import combinations, product
from typing import NamedTuple

from surefit.base.errors import ContractError
from surefit.base.jsontext import Json, show
from surefit.ledger import codec
from surefit.ledger.database import LedgerError
from surefit.ledger.documents import example_text
from surefit.ledger.reviews import sources_named
from surefit.ledger.store import Ledger

# A number no longer means an input that has since come under another in the same file.
_NAMED = """WITH named AS (
        SELECT rows.id AS row, run, item, source, has_ids, calls.digest, coalesce(rows.cells, calls.cells) AS cells
        FROM calls JOIN rows ON call = calls.id JOIN runs ON runs.id = run WHERE calls.row_id = ?
    ), latest AS (
        SELECT item, source, max(run) AS last_run FROM rows JOIN runs ON runs.id = run
        WHERE kind != 'trial' AND item IN (SELECT item FROM named WHERE NOT has_ids) GROUP BY item, source
    )
    SELECT * FROM named LEFT JOIN latest USING (item, source) WHERE has_ids OR run >= coalesce(last_run, 0)"""
# A numbered row is known by its input, under any number. A row with an id was numbered before its file had ids.
_CHOSEN = """CREATE TEMP TABLE gone AS WITH named AS (
        SELECT rows.id, digest, source, has_ids FROM rows JOIN calls ON calls.id = call JOIN runs ON runs.id = run
        WHERE rows.id IN (SELECT value FROM json_each(:rows))
    ), moved AS (
        SELECT rows.id FROM calls JOIN rows ON call = calls.id JOIN runs ON runs.id = run
        WHERE NOT has_ids AND (
            digest IN (SELECT digest FROM named WHERE NOT has_ids)
            OR (digest, source) IN (SELECT digest, source FROM named)
        ) AND (:files ISNULL OR source IN (SELECT value FROM json_each(:files)))
    )
    SELECT id AS row, run, call, item FROM rows WHERE run IN (SELECT id FROM runs WHERE started < :before)
    OR id IN (SELECT id FROM named UNION SELECT id FROM moved)"""
_UNREVIEWED = """SELECT row_id FROM queue WHERE item NOT IN (
    SELECT item FROM rows JOIN runs ON runs.id = run WHERE started >= ? AND item NOTNULL
) ORDER BY row"""
# A batch that learns holds its task's corrected rows as examples.
_AFFECTED_RUNS = """SELECT run FROM gone UNION SELECT id FROM runs
    WHERE task IN (SELECT task FROM items WHERE review NOTNULL AND id IN (SELECT item FROM gone))"""
_OPEN_BATCHES = """SELECT key, state, models FROM submissions JOIN jobs ON jobs.id = job
    WHERE key IN (SELECT submission FROM submitted WHERE call IN (SELECT call FROM gone))"""

_DELETE_ROWS = (
    """UPDATE tasks SET revision = revision + 1, erasures = erasures + 1
        WHERE id IN (SELECT task FROM runs WHERE id IN (SELECT run FROM gone))""",
    """UPDATE runs SET score = json_object(
        'checked', json_extract(score, '$.checked') - lost.checked, 'wrong', json_extract(score, '$.wrong') - lost.wrong
    ) FROM (
        SELECT run, count(*) AS checked, sum(NOT is_right) AS wrong FROM gone JOIN marks USING (row) GROUP BY run
    ) AS lost WHERE lost.run = runs.id AND score NOTNULL""",
    "DELETE FROM marks WHERE row IN (SELECT row FROM gone)",
    "DELETE FROM verdicts WHERE row IN (SELECT row FROM gone)",
    "DELETE FROM outcomes WHERE row IN (SELECT row FROM gone)",
    "DELETE FROM rows WHERE id IN (SELECT row FROM gone)",
    """UPDATE runs SET total = (SELECT count(*) FROM rows WHERE run = runs.id),
        ending = iif(ending NOTNULL, json_set(ending, '$.stopped', ''), NULL) WHERE id IN (SELECT run FROM gone)""",
    # A run of one document is named for it.
    "UPDATE runs SET source = '', score = NULL WHERE id IN (SELECT run FROM gone) AND total = 0",
    "DELETE FROM samples WHERE run IN (SELECT id FROM runs WHERE total = 0)",
    """CREATE TEMP TABLE gone_calls AS SELECT id, digest, kind, input, row_id FROM calls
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
    "DELETE FROM items WHERE id IN (SELECT item FROM gone) AND id NOT IN (SELECT item FROM rows WHERE item NOTNULL)",
    "DELETE FROM reviews WHERE item NOT IN (SELECT id FROM items)",
    "DELETE FROM draws WHERE item NOT IN (SELECT id FROM items) OR sample NOT IN (SELECT id FROM samples)",
    "UPDATE items SET suggested = NULL WHERE suggested NOTNULL AND suggested NOT IN (SELECT id FROM reviews)",
    # An item whose correction other rows share outlives the id that it was made under.
    """UPDATE items SET row_id = '', context = randomblob(16) WHERE id IN (SELECT item FROM gone) AND row_id != ''
        AND NOT EXISTS (SELECT 1 FROM entries WHERE row_id = items.row_id AND item = items.id)""",
    """UPDATE reviews SET row_id = '' WHERE row_id IN (SELECT row_id FROM gone_calls)
        AND NOT EXISTS (SELECT 1 FROM entries WHERE row_id = reviews.row_id AND item = reviews.item)""",
    "UPDATE reviews SET latest = NULL WHERE latest IN (SELECT row FROM gone)",
    "UPDATE items SET row = NULL WHERE row IN (SELECT row FROM gone)",
    """UPDATE items SET row = last.row FROM (
        SELECT item, max(row) AS row FROM rows JOIN outcomes ON row = rows.id
        WHERE run IN (SELECT id FROM runs WHERE kind != 'trial') GROUP BY item
    ) AS last WHERE last.item = items.id AND items.row ISNULL AND items.id IN (SELECT item FROM gone)""",
)
# Those of no call at all go too: a process may have been killed between reading a file and entering its call.
_DELETE_READINGS = """DELETE FROM readings WHERE sha256 NOT IN (
    SELECT coalesce(json_extract(input, '$.sha256'), '') FROM calls WHERE kind = 'file'
)"""


class Forgotten(NamedTuple):
    rows: int
    """Each counts once for every run that it was in."""
    sources: list[str]
    """The input files that they came from."""
    still_held: list[str]
    """The ids of other rows with the same input, which are kept."""
    shared: int
    """How many of their corrections stay, as other rows share them."""
    batches: list[str]
    """The batches at providers that were sent their texts, and are not yet collected."""


def unreviewed(ledger: Ledger, before: date) -> list[str]:
    """The ids of the rows that wait for a person, and that forgetting up to that day would take."""
    return [row_id for (row_id,) in ledger.query(_UNREVIEWED, (before.isoformat(),))]


def forget(
    ledger: Ledger,
    ids: Sequence[Json] = (),
    before: date | None = None,
    file: str | None = None,
    everywhere: bool = False,
) -> Forgotten:
    """Remove the rows with these ids from every run, and all rows of runs that began before a UTC day.

    With `file`, the ids are those of that input file; "" stands for rows that came in none. An id that means different
    rows in different files is refused, unless it is to go `everywhere`.
    """
    files = None if file is None else sources_named(ledger, file) if file else [""]
    idle = {run.id for run in ledger.runs() if not ledger.is_running(run)}  # one that starts from now on is not idle
    with ledger.transaction(is_synced=True) as db:
        rows = [row for id in ids for row in _rows_named(db, codec.id_text(id), files, everywhere)]
        day = before and before.isoformat()
        db.execute(_CHOSEN, {"rows": codec.encode(rows), "before": day, "files": files and codec.encode(files)})
        runs = db.execute("SELECT source, count(*) FROM gone JOIN runs ON runs.id = run GROUP BY run").fetchall()
        if busy := {run for (run,) in db.execute(_AFFECTED_RUNS)} - idle:
            raise ContractError(f"Run {min(busy)} is still at work on those rows. Stop it, or let it end, first.")
        batches = [_batch_name(*each) for each in db.execute(_OPEN_BATCHES)]
        digests = "SELECT digest FROM calls WHERE id IN (SELECT call FROM gone) AND kind != 'counted'"
        db.execute(f"CREATE TEMP TABLE gone_inputs AS {digests} AND :day ISNULL", {"day": day})
        for statement in _DELETE_ROWS:
            db.execute(statement)
        shared = _detach_reviews(db, keeps_notes=not ids)
        _delete_examples(db, set(_gone_texts(ledger, db)))
        db.execute(_DELETE_READINGS)
        twins = "SELECT DISTINCT row_id FROM calls WHERE kind != 'counted' AND digest IN ({})"
        held = twins.format("SELECT digest FROM gone_calls UNION SELECT digest FROM gone_inputs")
        still_held = [row_id for (row_id,) in db.execute(held)]
        for table in ("gone", "gone_calls", "gone_inputs"):
            db.execute(f"DROP TABLE {table}")
    _rewrite(ledger)
    sources = dict.fromkeys(source for source, _ in runs if source)
    return Forgotten(sum(count for _, count in runs), list(sources), still_held, shared, batches)


def _rows_named(db: sqlite3.Connection, id: str, files: list[str] | None, everywhere: bool) -> list[int]:
    found = [row for row in db.execute(_NAMED, (id,)) if files is None or row["source"] in files]
    if not found:
        raise ContractError(f"The ledger has no row {show(id)}{' there' * bool(files)}, so nothing was forgotten.")
    versions = defaultdict[str, set[tuple[bytes, str]]](set)
    for row in found:
        versions[row["source"]].add((row["digest"], row["cells"]))
    if not (everywhere or all(_have_one_row(*pair) for pair in combinations(versions.values(), 2))):
        raise ContractError(
            f"Row {id} is a different row in each of {show(sorted(versions), 300)}, so nothing was forgotten. "
            "Say which is meant (file= or --file), or take them all (everywhere= or --everywhere)."
        )
    return [row["row"] for row in found]


def _have_one_row(ours: set[tuple[bytes, str]], theirs: set[tuple[bytes, str]]) -> bool:
    """Whether two files ever gave an id the same input, with no column that differs."""
    for (digest, stored), (other_digest, other_stored) in product(ours, theirs):
        if digest == other_digest:
            cells, others = codec.decode(stored), codec.decode(other_stored)
            if all(str(cells[name]) == str(others[name]) for name in cells.keys() & others.keys()):
                return True
    return False


def _detach_reviews(db: sqlite3.Connection, keeps_notes: bool) -> int:
    """Decisions on a deleted call stay while other rows have its item. Gives how many of those are corrections."""
    gone = "call IN (SELECT id FROM gone_calls)"
    (count,) = db.execute(f"SELECT count(*) FROM decisions WHERE action = 'resolved' AND {gone}").fetchone()
    db.execute(f"UPDATE reviews SET call = NULL, note = iif(?, note, '') WHERE {gone}", (keeps_notes,))
    return int(count)


def _batch_name(key: str, stored: str, models: str) -> str:
    state = codec.decode(stored)
    name = (state.get("ticket") or {}).get("id") or f"surefit-{key}"
    return f"{name} at {codec.decode(models)[state.get('rank', 0)]['name']}"


def _gone_texts(ledger: Ledger, db: sqlite3.Connection) -> Iterator[bytes]:
    """The digest of each deleted input, in the form in which it would have been shown as an example."""
    for kind, stored in db.execute("SELECT kind, input FROM gone_calls"):
        input = codec.decode(stored)
        if kind == "file":
            readings = db.execute("SELECT text FROM readings WHERE sha256 = ?", (input["sha256"],))
            yield from (codec.digest(text) for (text,) in readings)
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
