"""What the ledger takes and hands back."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, TypeVar

from surefit.base.errors import ParseError
from surefit.base.jsontext import Json
from surefit.base.problems import Problem, Reason
from surefit.contract import Contract
from surefit.corrections import Correction
from surefit.exchange.outcome import NO_VALUE, Attempt, Outcome, Span, Status
from surefit.job import JobSpec
from surefit.reader import same

T = TypeVar("T")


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


@dataclass(slots=True)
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

    def outcome(self, contract: Contract[T], attempts: tuple[Attempt, ...]) -> Outcome[T]:
        """Of a row that has ended."""
        value = self._rebuilt(contract) if self.has_value else NO_VALUE
        ending = self.reason, self.problems, attempts, self.spans, self.id, self.confidence, self.input, self.unread
        return Outcome(self.status or Status.FALLBACK, value, self.data, *ending)

    def _rebuilt(self, contract: Contract[T]) -> T:
        """With what default factories gave when it was delivered, and not what they would give now."""
        value = contract.construct(contract.reread(self.data), self.cells)
        if self.data is not self.value and (data := _filled(self.data, self.value, contract.dump(value))) != self.data:
            with suppress(ParseError):  # a serializer may write what its type cannot read
                return contract.construct(contract.reread(data), self.cells)
        return value


def _filled(data: Json, then: Json, now: Json) -> Json:
    """Data with the keys that it left out, where its value had something else there `then` than it has `now`."""
    if isinstance(data, list) and isinstance(then, list) and isinstance(now, list):
        return list(map(_filled, data, then, now)) if len(data) == len(then) == len(now) else data
    if isinstance(data, dict) and isinstance(then, dict) and isinstance(now, dict):
        made = {key: part for key, part in then.items() if key not in data and not same(part, now.get(key))}
        return {key: _filled(part, then.get(key), now.get(key)) for key, part in data.items()} | made
    return data
