"""What the ledger takes and hands back."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from surefit.base.jsontext import Json
from surefit.base.problems import Problem, Reason
from surefit.contract import Contract
from surefit.corrections import Correction
from surefit.exchange.outcome import Attempt, Outcome, Span, Status
from surefit.job import JobSpec


class Ending(NamedTuple):
    stopped: str = ""
    """Why rows were left pending, if any were."""
    is_transient: bool = True
    """Whether the same command may go on from there, with nothing changed."""


class Scored(NamedTuple):
    """Of the rows that had an expected value, how many were compared and how many were wrong."""

    checked: int
    wrong: int


@dataclass(frozen=True, slots=True)
class Run:
    """One start of a batch, or one day of a task's single calls."""

    id: int
    job_id: int
    job: JobSpec
    kind: Literal["batch", "calls", "trial"]
    """A trial, as its job's settings ask, shares stored replies but merges no correction and queues nothing."""
    source: str
    columns: list[str]
    total: int
    started: str
    updated: str
    task: str = ""
    """The task's name, or one made from its schema if it has none."""
    ending: Ending | None = None
    score: Scored | None = None
    task_id: int = 0
    has_ids: bool = True
    """False where its rows are known only by their numbers."""
    is_scored: bool = False


@dataclass(frozen=True, slots=True)
class Pending:
    """A row that has no outcome yet, and what earlier runs and reviewers left for it."""

    row: int
    call: int
    id: Json
    """The user's own."""
    input: Json
    cells: dict[str, Json] = field(default_factory=dict)
    instructions: str = ""
    """Its own, where they are made from its cells."""
    attempts: tuple[Attempt, ...] = ()
    """All that were ever made for it, by number."""
    correction: Correction | None = None
    spare: tuple[Attempt, ...] = ()
    """Its models' replies under other lists of models, each with its model's rank in this one."""


class Settled(NamedTuple):
    pending: Pending
    outcome: Outcome[Any]
    """As `as_stored` gives it."""


def as_stored(outcome: Outcome[Any], contract: Contract[Any]) -> Outcome[Json]:
    """The outcome with its value as JSON, the way that it goes to the output."""
    return replace(outcome, _value=contract.dump(outcome.value)) if outcome.has_value else outcome


class Carried(NamedTuple):
    """The rows that took over an earlier run's outcome."""

    statuses: Counter[Status]
    repaired: int
    """Of the first pass."""


class Own(NamedTuple):
    """How the model's own answer ended, whatever a reviewer made of it."""

    status: Status
    reason: Reason | None
    data: Json


class Entry(NamedTuple):
    """A row of a run. While it is pending, its status is None."""

    row: int
    run: int
    call: int
    item: int
    """The ledger's number for its task, input, id and context together. None for a call that was only counted."""
    id: Json
    """The user's own."""
    input: Json
    """A text, a list of chat messages, or a file's name and hash."""
    cells: dict[str, Json]
    instructions: str
    status: Status | None
    reason: Reason | None
    problems: tuple[Problem, ...]
    has_value: bool
    value: Json
    data: Json
    spans: dict[str, Span]
    confidence: dict[str, float]
    review: int | None
    """The correction that was merged, or that needs another look."""
    numbers: Sequence[int]
    """Those of the call's attempts on which the outcome rests."""
    job: int
    """Its own, which among single calls need not be its run's."""
    unread: tuple[str, ...]
    own: Own | None
    """None where the model was never asked."""
