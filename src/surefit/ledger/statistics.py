"""A run's figures, counted without reading its inputs or replies."""

import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple

from surefit.base.jsontext import Json, Path
from surefit.base.problems import Code
from surefit.exchange.outcome import Status
from surefit.ledger import codec
from surefit.ledger.database import Database

MOST_PROBLEMS = 100  # a model can invent any number of keys
SAMPLED_VALUES = 5000

_ACCEPTED = (Status.FIRST_PASS, Status.RESCUED)
_APART = (Code.EMPTY_INPUT, Code.UNKNOWN_KEY)  # their causes are unlike the rest of their reasons'

_OUTCOMES = """SELECT coalesce(status, 'pending'), reason, count(*) FROM rows LEFT JOIN outcomes ON row = rows.id
    WHERE run = ? GROUP BY 1, 2 ORDER BY 3 DESC"""

_SECOND_LOOKS = """SELECT count(*) FROM rows JOIN outcomes ON row = rows.id JOIN reviews ON reviews.id = review
    WHERE run = ? AND status = 'reviewed' AND confirms NOTNULL"""

_WAITING = """SELECT count(DISTINCT item) FROM outcomes CROSS JOIN rows ON rows.id = outcomes.row
    CROSS JOIN standings USING (item) WHERE status = 'fallback' AND run = ? AND state = 'waiting'"""

# A pending row has reused nothing yet.
_ATTEMPTS = "run_attempts AS this WHERE run = ?1 AND (status NOTNULL OR is_paid)"

# A retry is a request that follows a faulty answer. An agent's next step is none.
# The rank stands for the model, and sorting is quicker with the numbers first.
_REQUESTS = f"""SELECT model, rank, mode, stop, max_tokens, is_paid, status ISNULL,
        number > 0 AND coalesce((
            SELECT problems NOTNULL FROM attempts
            WHERE call = this.call AND number < this.number AND (kind, key) = (this.kind, this.key) AND {codec.ANSWERED}
            ORDER BY number DESC LIMIT 1
        ), 0),
        count(*), sum(problems NOTNULL), sum(input_tokens), sum(output_tokens), sum(cached_tokens),
        sum(cost), count(cost), sum(saved)
    FROM {_ATTEMPTS} GROUP BY 5, 2, 6, 7, 8, 3, 4 ORDER BY 9 DESC"""

# An outcome with no attempt, such as an empty input's, carries its own problems.
_ROWS = f"""SELECT status, max(rank), sum(seconds), group_concat(problems), group_concat(repairs),
            max(repairs NOTNULL AND uses ISNULL)
        FROM {_ATTEMPTS} GROUP BY row
    UNION ALL SELECT status, NULL, NULL, problems, NULL, 0 FROM outcomes CROSS JOIN rows ON rows.id = row
        WHERE status = 'fallback' AND attempts = 0 AND run = ?1"""

# Multiplying by the golden ratio spreads the sample evenly, with no period for the input to share.
_VALUES = f"""SELECT value FROM rows JOIN outcomes ON row = rows.id
    WHERE run = ? AND {codec.ACCEPTED} AND rows.id * 2654435761 % 4294967296 < ? * 4294967296"""

_INPUTS = "SELECT digest FROM rows JOIN calls ON calls.id = call WHERE run = ?"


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
    priced: int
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


class Overlap(NamedTuple):
    """How many inputs one run has that another lacks, and the reverse."""

    added: int
    removed: int


@dataclass(slots=True)
class Figures:
    outcomes: list[tuple[str, str | None, int]]
    """Rows by status and reason."""
    second_looks: int
    """Reviewed rows that had been accepted, and had not fallen back."""
    waiting: int
    """Fallbacks that are in the queue now."""
    requests: list[Requests]
    values: list[Json]
    """The model's accepted values, or an even sample of them."""
    faults: list[FieldProblem] = field(default_factory=list)
    repairs: Counter[str] = field(default_factory=Counter)
    repaired: int = 0
    """First-pass rows whose answer needed a local repair."""
    answered: Counter[int] = field(default_factory=Counter)
    """Accepted rows, by their model's place in the list."""
    seconds: list[float] = field(default_factory=list)
    """Each settled row's time in requests, in ascending order."""


def figures(ledger: Database, run: int) -> Figures:
    with ledger.connection() as db, db:
        db.execute("BEGIN")  # one moment's figures, even while the run goes on
        outcomes = [tuple(row) for row in db.execute(_OUTCOMES, (run,))]
        accepted = sum(count for status, _, count in outcomes if status in _ACCEPTED)
        has_reviewed = any(status == Status.REVIEWED for status, _, _ in outcomes)
        found = Figures(
            outcomes,
            second_looks=db.execute(_SECOND_LOOKS, (run,)).fetchone()[0] if has_reviewed else 0,
            waiting=db.execute(_WAITING, (run,)).fetchone()[0] if ledger.path else 0,
            requests=[Requests(*row) for row in db.execute(_REQUESTS, (run,))],
            values=[codec.decode(text) for (text,) in db.execute(_VALUES, (run, SAMPLED_VALUES / max(accepted, 1)))],
        )
        rows = db.cursor()
        rows.row_factory = None  # plain tuples unpack several times as fast
        _count_rows(found, rows.execute(_ROWS, (run,)))
    return found


def overlap(ledger: Database, before: int, after: int) -> Overlap:
    old, new = ({digest for (digest,) in ledger.query(_INPUTS, (run,))} for run in (before, after))
    return Overlap(len(new - old), len(old - new))


def _count_rows(found: Figures, rows: Iterable[tuple[Any, ...]]) -> None:
    """A row counts once for each kind of problem or repair, however often it met that."""
    faulty, unrescued, repairs = Counter[tuple[str, ...]](), Counter[tuple[str, ...]](), Counter[str]()
    examples: dict[tuple[str, ...], Json] = {}
    ranks, joined = [], lru_cache(_joined)  # most rows repeat another's repairs or problems
    for status, rank, seconds, own_problems, own_repairs, is_repaired in rows:
        if status and seconds is not None:
            found.seconds.append(seconds)
        if status in _ACCEPTED:
            ranks.append(rank)
        if own_repairs:
            for kind in {repair["kind"] for repair in joined(own_repairs)}:
                repairs[kind] += 1
            found.repaired += is_repaired and status == Status.FIRST_PASS
        if own_problems:
            for key, problem in {_kind_of(each): each for each in joined(own_problems)}.items():
                examples.setdefault(key, problem)
                faulty[key] += 1
                unrescued[key] += status in (Status.FALLBACK, Status.REVIEWED)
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
