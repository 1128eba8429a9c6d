"""A run's figures, counted without reading its inputs or replies."""

import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple

from surefit.base.jsontext import Json, Path
from surefit.base.problems import Code, Problem, Reason
from surefit.decide.conversation import GIVEN
from surefit.exchange.outcome import Status
from surefit.ledger import codec
from surefit.ledger.database import Database

MOST_PROBLEMS = 100  # a model can invent any number of keys
SAMPLED_VALUES = 5000

_ACCEPTED = (Status.FIRST_PASS, Status.RESCUED)
_APART = (Code.EMPTY_INPUT, Code.UNKNOWN_KEY)  # their causes are unlike the rest of their reasons'

OWN_STATUS = "iif(outcomes.review ISNULL, outcomes.status, outcomes.own_status)"
"""How the model's own answer to a row ended. Null where a correction stood and the model was not asked."""

_OUTCOMES = f"""SELECT coalesce(status, 'pending'), {OWN_STATUS}, reason, count(*)
    FROM rows LEFT JOIN outcomes ON row = rows.id WHERE run = ? GROUP BY 1, 2, 3 ORDER BY 4 DESC"""

_WAITING = """SELECT count(DISTINCT item) FROM rows CROSS JOIN standings USING (item)
    WHERE run = ? AND state = 'waiting' AND rows.id IN (
        SELECT row FROM outcomes WHERE status = 'fallback'
        UNION SELECT row FROM items WHERE coalesce(review, sampled, suggested) NOTNULL
    )"""

# A pending row has reused nothing yet.
_ATTEMPTS = "run_attempts AS this WHERE run = ?1 AND (status NOTNULL OR is_paid)"

# A retry is a request that follows a faulty answer. An agent's next step is none, nor is the rest of a cut list.
# A reply that the caller gave is no request.
# The rank stands for the model, and sorting is quicker with the numbers first.
_REQUESTS = f"""SELECT model, rank, mode, stop, max_tokens, is_paid, status ISNULL,
        kind = 'patch' OR number > 0 AND coalesce((
            SELECT problems NOTNULL FROM attempts
            WHERE call = this.call AND number < this.number AND (kind, key) = (this.kind, this.key) AND {codec.ANSWERED}
            ORDER BY number DESC LIMIT 1
        ), 0),
        count(*), sum(problems NOTNULL), sum(input_tokens), sum(output_tokens), sum(cached_tokens),
        sum(cost), sum(cost ISNULL AND input_tokens + output_tokens > 0), sum(saved)
    FROM {_ATTEMPTS} AND model != '{GIVEN}' GROUP BY 5, 2, 6, 7, 8, 3, 4 ORDER BY 9 DESC"""

# An outcome with no attempt, such as an empty input's, carries its own problems.
# A patch's problems are under keys of its own, and repeat those of the answer that it mends.
_ROWS = f"""SELECT status, (SELECT {OWN_STATUS} FROM outcomes WHERE row = this.row),
            max(iif(kind = 'second' OR model = '{GIVEN}', NULL, rank)), sum(seconds),
            group_concat(iif(kind = 'patch', NULL, problems)), group_concat(repairs),
            max(repairs NOTNULL AND uses ISNULL)
        FROM {_ATTEMPTS} GROUP BY row
    UNION ALL SELECT status, status, NULL, NULL, problems, NULL, 0 FROM outcomes CROSS JOIN rows ON rows.id = row
        WHERE status = 'fallback' AND attempts = 0 AND review ISNULL AND run = ?1"""

# Multiplying by the golden ratio spreads the sample evenly, with no period for the input to share.
_VALUES = f"""SELECT iif(review ISNULL, value, own_data) FROM rows JOIN outcomes ON row = rows.id
    WHERE run = ? AND item NOTNULL AND {OWN_STATUS} IN ('first_pass', 'rescued')
    AND rows.id * 2654435761 % 4294967296 < ? * 4294967296"""

_UNREAD = """SELECT given_id, unread FROM entries WHERE run = ? AND unread NOTNULL ORDER BY row"""

_ITEMS = "SELECT total(items), total(wrong_items) FROM rows JOIN marks ON row = rows.id WHERE run = ?"

_INPUTS = "SELECT digest FROM rows JOIN calls ON calls.id = call WHERE run = ?"

_MARKS = """SELECT digest, row_number() OVER (PARTITION BY digest ORDER BY row_id, rows.id), is_right
    FROM rows JOIN marks ON row = rows.id JOIN calls ON calls.id = call WHERE run = ?"""


class Rows(NamedTuple):
    """The rows that ended alike."""

    status: str
    own_status: str | None
    reason: str | None
    number: int


class Unread(NamedTuple):
    """What of a row's file the model was not shown."""

    id: Json
    parts: list[str]


class Marks(NamedTuple):
    """A row's answer beside its expected value."""

    row: int
    is_right: bool
    items: int
    wrong_items: int


class Requests(NamedTuple):
    """The requests of one kind."""

    model: str
    rank: int
    mode: str
    stop: str
    token_limit: int
    is_paid: bool
    """By this run, and not by an earlier one."""
    is_pending: bool
    is_retry: bool
    sent: int
    faulty: int
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    cost: float | None
    unpriced: int
    """Those that used tokens and have no price."""
    saved: float


class FieldProblem(NamedTuple):
    """The problems of one reason in one field. What follows `unrescued` is of the first of them."""

    reason: str
    field: str
    rows: int
    unrescued: int
    example: str
    is_described: bool
    code: str
    steps: Path

    @property
    def problem(self) -> Problem:
        return Problem(Reason(self.reason), self.example, self.steps, code=self.code)


class Overlap(NamedTuple):
    """How many inputs one run has that another lacks, and the reverse."""

    added: int
    removed: int
    pairs: Counter[tuple[bool, bool]]
    """The rows that both scored against expected values, by whether each had them right."""


@dataclass(slots=True)
class Figures:
    outcomes: list[Rows]
    waiting: int
    """Rows that are in the queue now."""
    requests: list[Requests]
    values: list[Json]
    """The model's accepted values, or an even sample of them."""
    unread: list[Unread]
    items: tuple[int, int]
    """The list items that were scored against expected values, and the wrong ones."""
    faults: list[FieldProblem] = field(default_factory=list)
    repairs: Counter[str] = field(default_factory=Counter)
    repaired: Counter[str] = field(default_factory=Counter)
    """Rows that the model passed at first with a local repair, by their status."""
    answered: Counter[int] = field(default_factory=Counter)
    """Accepted rows, by their model's place in the list."""
    seconds: list[float] = field(default_factory=list)
    """The time in requests of each settled row that was asked, in ascending order."""


def figures(ledger: Database, run: int) -> Figures:
    with ledger.connection() as db, db:
        db.execute("BEGIN")  # one moment's figures, even while the run goes on
        outcomes = [Rows(*row) for row in db.execute(_OUTCOMES, (run,))]
        accepted = sum(rows.number for rows in outcomes if rows.own_status in _ACCEPTED)
        items, wrong_items = db.execute(_ITEMS, (run,)).fetchone()
        found = Figures(
            outcomes,
            unread=unread(ledger, run),
            items=(int(items), int(wrong_items)),
            waiting=db.execute(_WAITING, (run,)).fetchone()[0] if ledger.path else 0,
            requests=[Requests(*row) for row in db.execute(_REQUESTS, (run,))],
            values=[codec.decode(text) for (text,) in db.execute(_VALUES, (run, SAMPLED_VALUES / max(accepted, 1)))],
        )
        rows = db.cursor()
        rows.row_factory = None  # plain tuples unpack several times as fast
        _count_rows(found, rows.execute(_ROWS, (run,)))
    return found


def unread(ledger: Database, run: int) -> list[Unread]:
    return [Unread(*map(codec.decode, row)) for row in ledger.query(_UNREAD, (run,))]


def overlap(ledger: Database, before: int, after: int) -> Overlap:
    old, new = ({digest for (digest,) in ledger.query(_INPUTS, (run,))} for run in (before, after))
    was, now = _marks(ledger, before), _marks(ledger, after)
    return Overlap(len(new - old), len(old - new), Counter((was[key], now[key]) for key in was.keys() & now.keys()))


def _marks(ledger: Database, run: int) -> dict[tuple[bytes, int], bool]:
    return {(digest, nth): bool(is_right) for digest, nth, is_right in ledger.query(_MARKS, (run,))}


def keep_marks(ledger: Database, marks: Iterable[Marks]) -> None:
    with ledger.transaction() as db:
        db.executemany("INSERT OR REPLACE INTO marks SELECT id, ?2, ?3, ?4 FROM rows WHERE id = ?1", marks)


def _count_rows(found: Figures, rows: Iterable[tuple[Any, ...]]) -> None:
    """A row counts once for each kind of problem or repair, however often it met that."""
    faulty, unrescued, repairs = Counter[tuple[str, ...]](), Counter[tuple[str, ...]](), Counter[str]()
    examples: dict[tuple[str, ...], Json] = {}
    ranks, joined = [], lru_cache(_joined)  # most rows repeat another's repairs or problems
    for status, own_status, rank, seconds, own_problems, own_repairs, is_repaired in rows:
        if status and seconds is not None:
            found.seconds.append(seconds)
        if own_status in _ACCEPTED:
            ranks.append(rank)
        if own_repairs:
            for kind in {repair["kind"] for repair in joined(own_repairs)}:
                repairs[kind] += 1
            found.repaired[status] += is_repaired and own_status == Status.FIRST_PASS
        if own_problems:
            for key, problem in {_kind_of(each): each for each in joined(own_problems)}.items():
                examples.setdefault(key, problem)
                faulty[key] += 1
                unrescued[key] += own_status == Status.FALLBACK
    found.answered.update(ranks)
    found.seconds.sort()
    found.repairs.update(dict(sorted(repairs.items(), key=lambda pair: (-pair[1], pair[0]))))
    found.faults = [_fault(examples[key], count, unrescued[key]) for key, count in faulty.most_common(MOST_PROBLEMS)]


def _kind_of(problem: Json) -> tuple[str, ...]:
    return problem["reason"], problem["field"], problem["code"] if problem["code"] in _APART else ""


def _fault(example: Json, rows: int, unrescued: int) -> FieldProblem:
    reason, field, message, description, code, steps = (
        example[name] for name in ("reason", "field", "message", "description", "code", "steps")
    )
    return FieldProblem(reason, field, rows, unrescued, message, bool(description), code, tuple(steps))


def _joined(arrays: str) -> list[Json]:
    return list(chain.from_iterable(json.loads(f"[{arrays}]")))
