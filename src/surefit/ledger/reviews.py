"""Where each of a task's items stands, and the decisions made on it."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias, TypedDict, get_args

from surefit.base.errors import ContractError
from surefit.base.jsontext import Json, Schema, encodable, show
from surefit.corrections import Correction
from surefit.job import JobSpec
from surefit.ledger import codec, owners
from surefit.ledger.records import Entry
from surefit.ledger.store import Ledger
from surefit.ledger.tasks import find_task

Action: TypeAlias = Literal["resolved", "dismissed", "reopened"]
State: TypeAlias = Literal["waiting", "resolved", "dismissed", "accepted"]
STATES: tuple[State, ...] = get_args(State)

_FIRST_PAGE, _PAGE_GROWTH = 64, 16  # a search may read the whole ledger for each page, so there are few

_FIELD = "json_extract(json_each.value, '$.field')"
_CONDITIONS = {
    "state": "state = :state",
    "reason": "reason = :reason",
    "field": f"EXISTS (SELECT 1 FROM json_each(problems) WHERE {_FIELD} = :field)",
    "task": "task IN (SELECT id FROM tasks WHERE name = :task)",
    "job": "(SELECT job FROM entries WHERE row = standings.row) = :job",
    "file": """(SELECT run FROM rows WHERE id = standings.row) IN (
        SELECT id FROM runs WHERE source IN (SELECT value FROM json_each(:file))
    )""",
    "search": r"""(item IN (SELECT item FROM calls JOIN rows ON call = calls.id WHERE row_id = :id) OR EXISTS (
        SELECT 1 FROM entries WHERE entries.row = standings.row AND (
            row_id LIKE :search ESCAPE '\' OR input LIKE :in_json ESCAPE '\'
            OR kind = 'file' AND json_extract(input, '$.sha256') IN (
                SELECT sha256 FROM readings WHERE text LIKE :in_json ESCAPE '\'
            )
        )
    ))""",
}
_DOUBT = "coalesce(least_confidence, 2)"  # rows with no confidence come last


class Filters(TypedDict, total=False):
    """Which rows are meant. None is no filter."""

    state: str | None
    reason: str | None
    field: str | None
    """Such as `items[].price`."""
    task: str | None
    job: int | None
    file: str | None
    """The input file's path, or its name."""
    search: str | None
    """Part of the id or of the text."""


class Counts(NamedTuple):
    """How many rows have each reason, and a problem in each field."""

    reasons: Counter[str]
    fields: Counter[str]


@dataclass(frozen=True, slots=True)
class Decision:
    id: int
    action: Action
    value: Json
    note: str
    reviewer: str
    at: str
    schema: Schema
    """The one that it was made under."""
    latest: int | None
    """The input's latest row at the time."""
    is_outdated: bool
    """A run found that this correction no longer passes."""


class Standing(NamedTuple):
    state: State
    reason: str | None
    row: int
    """The input's latest."""
    version: int
    """How many decisions it has."""


def matching(ledger: Ledger, filters: Filters, after: int = 0, by_confidence: bool = False) -> Iterator[Entry]:
    """The latest row of each input, from the one that follows the row `after`: in input order, or least sure first."""
    where, parameters = _selection(ledger, filters)
    order, cursor = "row", ":after"
    if by_confidence:
        order, cursor = f"{_DOUBT}, row", f"coalesce((SELECT {_DOUBT} FROM outcomes WHERE row = :after), -1), :after"
    sql = f"SELECT row FROM standings WHERE {where} AND ({order}) > ({cursor}) ORDER BY {order} LIMIT :limit"
    limit = _FIRST_PAGE
    while True:
        page = ledger.query(sql, parameters | {"after": after, "limit": limit})
        yield from filter(None, (entry_at(ledger, row) for (row,) in page))
        if len(page) < limit:
            return
        after, limit = page[-1]["row"], limit * _PAGE_GROWTH


def counts(ledger: Ledger, filters: Filters) -> Counts:
    where, parameters = _selection(ledger, filters)
    sql = f"""SELECT reason, iif(problems NOTNULL, (SELECT json_group_array({_FIELD}) FROM json_each(problems)), '[]'),
        count(*) FROM standings WHERE {where} AND reason NOTNULL GROUP BY 1, 2"""
    found = Counts(Counter(), Counter())
    for reason, fields, count in ledger.query(sql, parameters):
        found.reasons[reason] += count
        found.fields.update({field: count for field in codec.decode(fields) if field})
    return found


def states(ledger: Ledger, filters: Filters) -> Counter[str]:
    where, parameters = _selection(ledger, filters)
    found = ledger.query(f"SELECT state, count(*) FROM standings WHERE {where} GROUP BY 1", parameters)
    return Counter(dict.fromkeys(STATES, 0) | dict(map(tuple, found)))


def waiting(ledger: Ledger) -> int:
    """How many rows wait for a person, at a cost that does not grow with the accepted ones."""
    sql = """SELECT count(*) FROM standings WHERE state = 'waiting' AND item IN (
        SELECT item FROM outcomes CROSS JOIN rows ON rows.id = row WHERE status = 'fallback'
        UNION SELECT id FROM items WHERE coalesce(review, sampled, suggested) NOTNULL
    )"""
    return int(ledger.query(sql)[0][0])


def revision(ledger: Ledger) -> str:
    """Changes whenever anyone decides, draws a sample, forgets, or gives rows their outcomes."""
    sql = """SELECT (SELECT sum(revision) FROM tasks), (SELECT max(id) FROM samples), (SELECT max(row) FROM outcomes),
        (SELECT max(updated) FROM runs)"""
    return "-".join(map(str, ledger.query(sql)[0]))


def latest_run(ledger: Ledger, filters: Filters) -> int:
    """Of those that hold a row which the filters let through."""
    where, parameters = _selection(ledger, filters)
    sql = f"""SELECT id FROM runs WHERE id IN (
        SELECT run FROM rows WHERE id IN (SELECT row FROM standings WHERE {where})
    ) ORDER BY updated DESC LIMIT 1"""
    for (run,) in ledger.query(sql, parameters):
        return int(run)
    raise ContractError("The ledger has no such run.")


def tasks(ledger: Ledger) -> list[str]:
    return [name for (name,) in ledger.query("SELECT name FROM tasks GROUP BY name ORDER BY min(id)")]


def files(ledger: Ledger) -> list[str]:
    sql = "SELECT source FROM runs WHERE source != '' GROUP BY source ORDER BY min(id)"
    return [source for (source,) in ledger.query(sql)]


def _selection(ledger: Ledger, filters: Filters) -> tuple[str, dict[str, Json]]:
    """A condition on the view `standings`, and its parameters."""
    if unknown := filters.keys() - _CONDITIONS.keys():
        raise TypeError(f"There is no filter {min(unknown)}, only {', '.join(_CONDITIONS)}.")
    given: dict[str, Json] = {name: value for name, value in filters.items() if value not in (None, "")}
    where = " AND ".join(_CONDITIONS[name] for name in given) or "1"
    if given.get("state", STATES[0]) not in STATES:
        raise ContractError(f"state must be one of {', '.join(STATES)}, not {show(given['state'])}.")
    if "task" in given and given["task"] not in (known := tasks(ledger)):
        raise ContractError(f"The ledger has no task {show(given['task'])}, only {show(known, 300)}.")
    if "file" in given:
        given["file"] = codec.encode(sources_named(ledger, given["file"]))
    if "search" in given:
        words = given["search"].strip()
        given |= {"id": words, "search": _containing(words), "in_json": _containing(codec.encode(words)[1:-1])}
    return where, {name: encodable(value) if isinstance(value, str) else value for name, value in given.items()}


def sources_named(ledger: Ledger, file: str) -> list[str]:
    """The input files that a path or a name may mean."""
    known, path = files(ledger), str(Path(file).resolve())
    found = [each for each in known if each in (file, path)] or [each for each in known if Path(each).name == file]
    if not found:
        raise ContractError(f"The ledger has no rows from {show(file)}, only from {show(known, 300)}.")
    return found


def _containing(text: str) -> str:
    return "%" + re.sub(r"[\\%_]", r"\\\g<0>", text) + "%"


def entries_named(ledger: Ledger, id: Json, call: int | None = None) -> list[Entry]:
    """The latest row with the user's `id`, for each item that had one. A settled row comes before others."""
    sql = f"""{codec.ENTRIES} WHERE row IN (
        SELECT coalesce(max(iif(status NOTNULL, row, NULL)), max(row)) FROM entries
        WHERE row_id = ?1 AND call = coalesce(?2, call) AND run IN (SELECT id FROM runs WHERE kind != 'trial')
        AND item NOTNULL GROUP BY item
    ) ORDER BY row"""
    return [codec.decode_entry(row) for row in ledger.query(sql, (codec.id_text(id), call))]


def latest_call(ledger: Ledger, job: JobSpec, id: Json) -> tuple[Entry, Correction | None] | None:
    """The latest ended single call of the job's task that has the user's `id`, and what a reviewer has left for it."""
    sql = f"""{codec.ENTRIES} WHERE row_id = ? AND task = ? AND (SELECT kind FROM runs WHERE id = run) = 'calls'
        AND status NOTNULL AND item NOTNULL ORDER BY row DESC LIMIT 1"""
    with ledger.connection() as db:
        if not (found := db.execute(sql, (codec.id_text(id), find_task(db, job, ledger.folder))).fetchone()):
            return None
        return codec.decode_entry(found), owners.of_items(db, job, [found["item"]]).get(found["item"])


def entry_at(ledger: Ledger, row: int) -> Entry | None:
    found = ledger.query(f"{codec.ENTRIES} WHERE row = ? AND status NOTNULL", (row,))
    return codec.decode_entry(found[0]) if found else None


def has_item(ledger: Ledger, item: int) -> bool:
    return bool(ledger.query("SELECT 1 FROM items WHERE id = ?", (item,)))


def standing(ledger: Ledger, item: int) -> Standing | None:
    found = ledger.query("SELECT state, reason, row, version FROM standings WHERE item = ?", (item,))
    return Standing(*found[0]) if found else None


def decisions(ledger: Ledger, item: int) -> tuple[Decision, ...]:
    """Oldest first, so that their number is the item's version."""
    return _decisions(ledger, "item = ?", item)


def suggestion(ledger: Ledger, item: int) -> Decision | None:
    """The correction of another item that this one is filled in from."""
    return next(iter(_decisions(ledger, "reviews.id = (SELECT suggested FROM items WHERE id = ?)", item)), None)


def values_given(ledger: Ledger, id: Json) -> list[Json]:
    """Every value that a reviewer ever gave a row with the user's `id`."""
    where = "action = 'resolved' AND item IN (SELECT item FROM entries WHERE row_id = ?)"
    return [each.value for each in _decisions(ledger, where, codec.id_text(id))]


def _decisions(ledger: Ledger, where: str, parameter: object) -> tuple[Decision, ...]:
    sql = f"""SELECT reviews.id, action, value, note, reviewer, at, schema, latest, action = 'resolved' AND EXISTS (
            SELECT 1 FROM outcomes WHERE row = items.row AND status = 'fallback' AND review = reviews.id
        ) FROM reviews JOIN items ON items.id = item JOIN jobs ON jobs.id = job WHERE {where} ORDER BY version"""
    return tuple(
        Decision(id, action, codec.decode(value), note, reviewer, at, codec.decode(schema), latest, bool(is_outdated))
        for id, action, value, note, reviewer, at, schema, latest, is_outdated in ledger.query(sql, (parameter,))
    )


def answer(ledger: Ledger, call: int) -> Entry | None:
    """The latest row in which a call's own value was accepted."""
    found = ledger.query(f"{codec.ENTRIES} WHERE call = ? AND {codec.ACCEPTED} ORDER BY row DESC LIMIT 1", (call,))
    return codec.decode_entry(found[0]) if found else None


class Ruling(NamedTuple):
    """A decision on its way in."""

    action: Action
    value: Json = None
    note: str = ""
    confirms: bool | None = None
    """Whether the value is the model's accepted one, if there is one."""


def decide(ledger: Ledger, row: int, seen: int, ruling: Ruling, reviewer: str) -> bool:
    """Record the decision that follows version `seen` of a row's item. False if another did so first.

    It is on the disk before this returns: no run could make it again.
    """
    sql = """INSERT OR IGNORE INTO reviews SELECT NULL, item, ?, job, call, items.row, ?, ?, ?, ?, ?, ?,
            iif((SELECT has_ids FROM runs WHERE id = run), entries.row_id, '')
        FROM entries JOIN items ON items.id = item WHERE entries.row = ?"""
    value = codec.encode(ruling.value) if ruling.action == "resolved" else None
    words = map(encodable, (ruling.note, reviewer))
    with ledger.transaction(is_synced=True) as db:
        return bool(
            db.execute(sql, (seen + 1, ruling.action, value, ruling.confirms, *words, codec.now(), row)).rowcount
        )
