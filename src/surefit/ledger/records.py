"""What the ledger hands back."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from surefit.base.jsontext import Json
from surefit.base.problems import Problem, Reason
from surefit.exchange.outcome import Attempt, Job, Outcome, Status
from surefit.exchange.span import Span


@dataclass(frozen=True, slots=True)
class Run:
    """One start of a batch, or one day of a job's single calls."""

    id: int
    job_id: int
    job: Job
    kind: Literal["batch", "calls"]
    source: str
    columns: list[str]
    total: int
    started: str
    updated: str


class Correction(NamedTuple):
    review: int
    value: Json


class Call(NamedTuple):
    """A pending row, and what earlier runs and reviewers left for it."""

    row: int
    id: int
    input: Json
    attempts: tuple[Attempt, ...] = ()
    """Those to go on from. The service's failures at the end are left out, so that each run tries afresh."""
    was_unanswered: bool = False
    correction: Correction | None = None


class Settled(NamedTuple):
    """A row's outcome, whose value is JSON as it goes to the output."""

    call: Call
    outcome: Outcome[Any]


@dataclass(frozen=True, slots=True)
class Entry:
    """A row of a run. While it is pending, its status is None."""

    row: int
    run: int
    call: int
    id: Json
    """The user's own."""
    input: Json
    """A text, or a list of chat messages."""
    cells: dict[str, Json]
    status: Status | None
    reason: Reason | None
    problems: tuple[Problem, ...]
    has_value: bool
    value: Json
    data: Json
    spans: dict[str, Span]
    attempt_count: int | None
