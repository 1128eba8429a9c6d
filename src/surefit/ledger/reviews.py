"""The review queue, and the decisions made on it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from surefit.base.jsontext import Json
from surefit.ledger import codec
from surefit.ledger.records import Entry
from surefit.ledger.store import Ledger

Action: TypeAlias = Literal["resolved", "dismissed", "reopened"]

_FIELD = "json_extract(json_each.value, '$.field')"
_FILTERED = f"""FROM queue WHERE (?1 IS NULL OR reason = ?1) AND (?3 IS NULL OR job = ?3)
    AND (?2 IS NULL OR EXISTS (SELECT 1 FROM json_each(problems) WHERE {_FIELD} = ?2))"""
_LATEST = "SELECT max(row) FROM entries WHERE call = calls.id AND status IS NOT NULL"


class Filter(NamedTuple):
    reason: str | None = None
    field: str | None = None
    """Such as `items[].price`."""
    job: int | None = None


class Counts(NamedTuple):
    """How many waiting rows have each reason, and a problem in each field."""

    reasons: Counter[str]
    fields: Counter[str]


@dataclass(frozen=True, slots=True)
class Decision:
    action: Action
    value: Json
    note: str
    reviewer: str
    at: str
    is_outdated: bool
    """A run found that this correction no longer passes the checks."""


def waiting(ledger: Ledger, filter: Filter, after: int) -> Iterator[Entry]:
    """The queue in input order, from the ledger's row after `after`."""
    for page in ledger.pages(f"SELECT * {_FILTERED} AND row > ?4", *filter, after):
        yield from map(codec.decode_entry, page)


def counts(ledger: Ledger, filter: Filter) -> Counts:
    sql = f"""SELECT reason, (SELECT json_group_array({_FIELD}) FROM json_each(problems)), count(*)
        {_FILTERED} GROUP BY 1, 2"""
    found = Counts(Counter(), Counter())
    for reason, fields, count in ledger.query(sql, filter):
        found.reasons[reason] += count
        found.fields.update({field: count for field in codec.decode(fields) if field})
    return found


def entries_named(ledger: Ledger, id: Json) -> list[Entry]:
    """The latest outcome of each call that has the user's `id`."""
    sql = f"SELECT * FROM entries WHERE row IN (SELECT ({_LATEST}) FROM calls WHERE row_id = ?) ORDER BY call"
    return [codec.decode_entry(row) for row in ledger.query(sql, (codec.id_text(id),))]


def entry_at(ledger: Ledger, row: int) -> Entry | None:
    found = ledger.query("SELECT * FROM entries WHERE row = ? AND status IS NOT NULL", (row,))
    return codec.decode_entry(found[0]) if found else None


def decisions(ledger: Ledger, call: int) -> tuple[Decision, ...]:
    """Oldest first, so that their number is the call's version."""
    sql = f"""SELECT action, value, note, reviewer, at, EXISTS (
            SELECT 1 FROM outcomes WHERE row = ({_LATEST}) AND status = 'fallback' AND review = reviews.id
        ) FROM reviews JOIN calls ON calls.id = call WHERE call = ? ORDER BY version"""
    return tuple(
        Decision(action, codec.decode(value), note, reviewer, at, bool(is_outdated))
        for action, value, note, reviewer, at, is_outdated in ledger.query(sql, (call,))
    )


def decide(ledger: Ledger, call: int, seen: int, action: Action, value: Json, note: str, reviewer: str) -> bool:
    """Record the decision that follows version `seen`. False if another did so first."""
    stored = codec.encode(value) if action == "resolved" else None
    columns = (call, seen + 1, action, stored, codec.storable(note), codec.storable(reviewer), codec.now())
    with ledger.transaction() as db:
        return bool(db.execute("INSERT OR IGNORE INTO reviews VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", columns).rowcount)
