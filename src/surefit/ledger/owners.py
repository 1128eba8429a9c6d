"""Whose correction it is: which item a row belongs to, and what reviewers have left for it."""

import sqlite3
from collections.abc import Callable, Iterable
from typing import NamedTuple

from surefit.corrections import Correction
from surefit.job import JobSpec
from surefit.ledger import codec

_CORRECTION = """SELECT reviews.id, value, schema, fingerprint, reviews.id IS NOT items.review, items.id FROM items
    JOIN reviews ON reviews.id = coalesce(review, suggested) AND action = 'resolved' JOIN jobs ON jobs.id = job"""
_OF_KEY = "task = ? AND digest = ? AND items.row_id = ? AND context = ?"
_DECIDED = """SELECT items.id, digest, items.row_id, context, action, row FROM {}
    WHERE review = reviews.id AND item = items.id AND task = ? AND {} ORDER BY review DESC"""
_OF_INPUT = _DECIDED.format("items CROSS JOIN reviews", "digest = ? AND review NOTNULL")
_OF_INPUT_AND_ID = _DECIDED.format("items CROSS JOIN reviews", "digest = ? AND items.row_id = ?")
_MADE_UNDER_ID = _DECIDED.format("reviews CROSS JOIN items", "reviews.row_id = ?")
_RUN_OF_ROW = """SELECT runs.id, runs.kind, source, total, coalesce(rows.cells, calls.cells) AS cells
    FROM rows JOIN runs ON runs.id = run JOIN calls ON calls.id = call WHERE rows.id = ?"""
_LOOKALIKES = """SELECT count(*) FROM rows JOIN items ON items.id = item
    WHERE run = ?1 AND coalesce(review, suggested) ISNULL AND digest IN (
        SELECT digest FROM items JOIN reviews ON reviews.id = review
        WHERE task = ?2 AND review NOTNULL AND action = 'resolved'
    )"""


class Key(NamedTuple):
    """With the task, what an item is known by."""

    digest: bytes
    row_id: str = ""
    """Empty where the caller gave no id."""
    context: bytes = b""


class Claim(NamedTuple):
    key: Key
    """That of the item which the row belongs to."""
    correction: Correction | None = None


class Batch(NamedTuple):
    """The batch that a row comes in."""

    source: str
    context_of: Callable[[str], bytes]
    """A key's context, from a row's stored cells."""
    is_same_table: Callable[[int], bool]
    """Whether it and a run have in common, id and input alike, half the rows of the smaller."""


def unclaimed(job: JobSpec, key: Key) -> Claim:
    """Where nobody has decided on anything like the row."""
    return Claim(Key(key.digest) if job.share_corrections else key)


def claim(db: sqlite3.Connection, task: int, job: JobSpec, key: Key, batch: Batch | None = None) -> Claim:
    """A row gets the decision on its own item. Failing that, one made under its id is put before a person."""
    if job.share_corrections:
        same_input = db.execute(_OF_INPUT, (task, key.digest)).fetchall()
    else:  # thousands of other ids may have the input, such as a blank one
        same_input = db.execute(_OF_INPUT_AND_ID, (task, key.digest, key.row_id)).fetchall()
    same_id = db.execute(_MADE_UNDER_ID, (task, key.row_id)).fetchall() if key.row_id else []
    own = [
        *(each for each in same_input if job.share_corrections or _key(each) == key),
        *(each for each in same_id if _key(each) == key._replace(row_id="")),  # it had no id then, or they were shared
        *(each for each in same_input if batch and _differs_only_in_use_of_cells(db, each, key, batch)),
    ]
    found = _key(own[0]) if own else unclaimed(job, key).key
    last = None if own else next((each for each in same_id if _is_same_row(db, each, key, batch)), None)
    if last and last["action"] == "resolved":
        return Claim(found, of_items(db, job, [last["id"]])[last["id"]]._replace(is_suggested=True))
    return Claim(found, next(iter(_corrections(db, job, _OF_KEY, task, *found).values()), None))


def enter(db: sqlite3.Connection, task: int, claimed: Claim) -> int:
    """The number of a claim's item, which may be new."""
    key, correction = claimed
    added = db.execute("INSERT OR IGNORE INTO items (task, digest, row_id, context) VALUES (?, ?, ?, ?)", (task, *key))
    sql = f"SELECT id FROM items WHERE {_OF_KEY}"
    item: int = (added.rowcount and added.lastrowid) or db.execute(sql, (task, *key)).fetchone()[0]
    if correction and correction.is_suggested:
        sql = "UPDATE items SET suggested = (SELECT id FROM reviews WHERE id = ?) WHERE id = ? AND review ISNULL"
        db.execute(sql, (correction.review, item))
    return item


def of_items(db: sqlite3.Connection, job: JobSpec, items: Iterable[int]) -> dict[int, Correction]:
    return _corrections(db, job, "items.id IN (SELECT value FROM json_each(?))", codec.encode(list(items)))


def lookalikes(db: sqlite3.Connection, task: int, run: int) -> int:
    """How many of a run's rows have the input of a corrected one, and do not get its correction."""
    return int(db.execute(_LOOKALIKES, (run, task)).fetchone()[0])


def _corrections(db: sqlite3.Connection, job: JobSpec, where: str, *parameters: object) -> dict[int, Correction]:
    return {
        item: Correction(review, codec.decode(value), codec.decode(schema), made != job.fingerprint, bool(is_suggested))
        for review, value, schema, made, is_suggested, item in db.execute(f"{_CORRECTION} WHERE {where}", parameters)
    }


def _key(item: sqlite3.Row) -> Key:
    return Key(item["digest"], item["row_id"], item["context"])


def _differs_only_in_use_of_cells(db: sqlite3.Connection, item: sqlite3.Row, key: Key, batch: Batch) -> bool:
    """Whether it is the same row of a batch, from before a check that takes the cells was added or removed."""
    if item["context"] and key.context:
        return False
    run = db.execute(_RUN_OF_ROW, (item["row"],)).fetchone()
    if not run or run["kind"] == "calls":
        return False
    return batch.context_of(run["cells"]) == key.context if key.context else bool(key.row_id)


def _is_same_row(db: sqlite3.Connection, item: sqlite3.Row, key: Key, batch: Batch | None) -> bool:
    """An id that only counts a file's rows means nothing in another file, unless that is much the same table."""
    run = db.execute(_RUN_OF_ROW, (item["row"],)).fetchone()
    if not run or item["digest"] == key.digest or run["source"] == (batch.source if batch else ""):
        return True
    is_count = run["kind"] != "calls" and key.row_id.isdecimal() and float(key.row_id) <= run["total"]
    return not is_count or bool(batch and batch.is_same_table(run["id"]))
