"""A run's figures, counted without reading its inputs or replies."""

import sqlite3
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from surefit.base.jsontext import Json
from surefit.ledger import codec
from surefit.ledger.database import Database

MOST_PROBLEMS = 100  # a model can invent any number of keys
SAMPLED_VALUES = 5000

_SPOKE = "stop IN ('complete', 'length', 'broken')"

_OUTCOMES = """SELECT coalesce(status, 'pending'), reason, count(*) FROM rows LEFT JOIN outcomes ON row = rows.id
    WHERE run = ? GROUP BY 1, 2 ORDER BY 3 DESC"""

# A retry is a request that follows a faulty answer. An agent's next step is none.
_REQUESTS = f"""SELECT model, mode, stop,
        number > 0 AND coalesce((
            SELECT problems IS NOT NULL FROM attempts
            WHERE call = this.call AND number < this.number AND {_SPOKE} ORDER BY number DESC LIMIT 1
        ), 0),
        count(*), count(problems), sum(status IS 'first_pass' AND repairs IS NOT NULL AND uses IS NULL),
        sum(input_tokens), sum(output_tokens), sum(cost), count(cost), max(max_tokens)
    FROM run_attempts AS this WHERE run = ? GROUP BY 1, 2, 3, 4 ORDER BY 5 DESC"""

# An outcome with no attempt, such as an empty input's, carries its own problems.
_ROWS = """SELECT status, sum(seconds), group_concat(problems), group_concat(repairs)
        FROM run_attempts WHERE run = ?1 GROUP BY row
    UNION ALL SELECT status, NULL, problems, NULL FROM outcomes CROSS JOIN rows ON rows.id = row
        WHERE status = 'fallback' AND attempts = 0 AND run = ?1"""

# Multiplying by the golden ratio spreads the sample evenly, with no period for the input to share.
_VALUES = """SELECT value FROM rows JOIN outcomes ON row = rows.id
    WHERE run = ? AND status IN ('first_pass', 'rescued') AND rows.id * 2654435761 % 4294967296 < ? * 4294967296"""


class Requests(NamedTuple):
    """The requests of one kind."""

    model: str
    mode: str
    stop: str
    is_retry: bool
    sent: int
    faulty: int
    repaired: int
    """Answers that were accepted at the first pass, after a local repair."""
    input_tokens: int
    output_tokens: int
    cost: float | None
    priced: int
    token_limit: int
    """The highest."""


class Fault(NamedTuple):
    """The problems of one reason in one field."""

    reason: str
    field: str
    rows: int
    unrescued: int
    example: str
    is_described: bool


@dataclass(frozen=True, slots=True)
class Figures:
    outcomes: list[tuple[str, str | None, int]]
    """Rows by status and reason."""
    requests: list[Requests]
    faults: list[Fault]
    repairs: dict[str, int]
    seconds: list[float]
    """Each settled row's time in requests, in ascending order."""
    values: list[Json]
    """The model's accepted values, or an even sample of them."""


def figures(ledger: Database, run: int) -> Figures:
    with ledger.connection() as db, db:
        db.execute("BEGIN")  # one moment's figures, even while the run goes on
        outcomes = [tuple(row) for row in db.execute(_OUTCOMES, (run,))]
        accepted = sum(count for status, _, count in outcomes if status in ("first_pass", "rescued"))
        requests = [Requests(*row) for row in db.execute(_REQUESTS, (run,))]
        values = [codec.decode(text) for (text,) in db.execute(_VALUES, (run, SAMPLED_VALUES / max(accepted, 1)))]
        return Figures(outcomes, requests, *_by_row(db.execute(_ROWS, (run,))), values)


def _by_row(rows: Iterable[sqlite3.Row]) -> tuple[list[Fault], dict[str, int], list[float]]:
    """A row counts once for each kind of problem or repair, however often it met that."""
    faulty, unrescued, repaired = Counter[tuple[str, str]](), Counter[tuple[str, str]](), Counter[str]()
    examples: dict[tuple[str, str], Json] = {}
    times = []
    for status, seconds, problems, repairs in rows:
        if status and seconds is not None:
            times.append(seconds)
        if repairs:
            for kind in {repair["kind"] for repair in _joined(repairs)}:
                repaired[kind] += 1
        if problems:
            for key, problem in {(each["reason"], each["field"]): each for each in _joined(problems)}.items():
                examples.setdefault(key, problem)
                faulty[key] += 1
                unrescued[key] += status in ("fallback", "reviewed")
    faults = [
        Fault(*key, count, unrescued[key], examples[key]["message"], bool(examples[key]["description"]))
        for key, count in faulty.most_common(MOST_PROBLEMS)
    ]
    return faults, dict(sorted(repaired.items(), key=lambda pair: (-pair[1], pair[0]))), sorted(times)


def _joined(arrays: str) -> Iterable[Json]:
    return chain.from_iterable(codec.decode(f"[{arrays}]"))
