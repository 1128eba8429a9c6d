"""A run's figures, counted inside SQLite so that a large run is never read row by row."""

import sqlite3
from dataclasses import dataclass
from typing import NamedTuple

from surefit.jsontext import Json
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
_PROBLEMS = f"""SELECT json_extract(each.value, '$.reason'), hex(json_extract(each.value, '$.field')),
        count(DISTINCT row), count(DISTINCT iif(status IN ('fallback', 'reviewed'), row, NULL)), each.value
    FROM (
        SELECT row, status, problems FROM run_attempts WHERE run = ?1 AND problems IS NOT NULL
        UNION ALL
        SELECT row, status, problems FROM outcomes JOIN rows ON rows.id = row
        WHERE run = ?1 AND status = 'fallback' AND attempts = 0
    ) AS faulty, json_each(faulty.problems) AS each
    GROUP BY 1, 2 ORDER BY 3 DESC, 1, 2 LIMIT {MOST_PROBLEMS}"""

_REPAIRS = """SELECT json_extract(each.value, '$.kind'), count(DISTINCT row)
    FROM run_attempts, json_each(repairs) AS each WHERE run = ? AND repairs IS NOT NULL GROUP BY 1 ORDER BY 2 DESC, 1"""

_SECONDS = "SELECT sum(seconds) FROM run_attempts WHERE run = ? AND status IS NOT NULL GROUP BY row"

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
        return Figures(
            outcomes=outcomes,
            requests=[Requests(*row) for row in db.execute(_REQUESTS, (run,))],
            faults=[_fault(row) for row in db.execute(_PROBLEMS, (run,))],
            repairs=dict(map(tuple, db.execute(_REPAIRS, (run,)))),
            seconds=sorted(seconds for (seconds,) in db.execute(_SECONDS, (run,))),
            values=[codec.decode(text) for (text,) in db.execute(_VALUES, (run, SAMPLED_VALUES / max(accepted, 1)))],
        )


def _fault(row: sqlite3.Row) -> Fault:
    reason, _, rows, unrescued, example = row
    problem = codec.decode(example)
    return Fault(reason, problem["field"], rows, unrescued, problem["message"], bool(problem["description"]))
