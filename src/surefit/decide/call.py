"""One call: the state that its questions share, the seam for ways of asking, and the declared fallback."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter
from typing import Any, TypeAlias, TypeVar

from surefit.base.errors import ContractError
from surefit.base.jsontext import Json
from surefit.base.problems import Problem, Reason
from surefit.contract import Context, Contract
from surefit.decide.inputs import Input
from surefit.decide.judge import Verdict, checked, judge_data
from surefit.decide.steps import Flow, Invoke
from surefit.exchange.outcome import Attempt, Outcome, Question, Status

T = TypeVar("T")


class CallState:
    """The caller's context, and the attempts of this and earlier runs."""

    def __init__(self, context: Context, instructions: str | None, earlier: Sequence[Attempt]) -> None:
        self.context = context
        self.instructions = instructions
        """Its own, where they are a function of the context. None until that has run."""
        self.reading = ""
        """A digest of the file's text. Replies to another text do not serve."""
        self.new: list[Attempt] = []
        """The attempts that were paid for this time, in order."""
        self._restored: dict[int, Attempt] = {}
        self._first_number = earlier[-1].number + 1 if earlier else 0
        self._earlier: defaultdict[Question, list[Attempt]] = defaultdict(list)
        for attempt in earlier:
            self._earlier[attempt.question].append(attempt)

    @property
    def attempts(self) -> tuple[Attempt, ...]:
        """Those that the outcome rests on."""
        return (*sorted(self._restored.values(), key=attrgetter("number")), *self.new)

    def add(self, attempt: Attempt) -> Attempt:
        """Number a new attempt."""
        number = self._first_number + len(self.new)
        self.new.append(replace(attempt, number=number) if number else attempt)
        return self.new[-1]

    def restore(self, attempt: Attempt) -> Attempt:
        """Count an earlier attempt, with today's verdict."""
        self._restored[attempt.number] = attempt
        return attempt

    def blame(self, attempt: Attempt, problems: tuple[Problem, ...]) -> None:
        """Give a counted attempt the problems that were found in it later."""
        if (place := attempt.number - self._first_number) < 0:
            self.restore(replace(attempt, problems=problems))
        else:
            self.new[place] = replace(attempt, problems=problems)

    def earlier(self, question: Question) -> list[Attempt]:
        """The stored attempts to go on from. The service's failures at the end are left out, to be tried afresh."""
        stored = [
            each for each in self._earlier.get(question, ()) if not self.reading or each.reading in ("", self.reading)
        ]
        while stored and not stored[-1].reply.stop.is_about_input:
            stored.pop()
        return stored


Asker: TypeAlias = Callable[[Input, CallState], Flow[Verdict]]
"""A way to get an answer. `conversation.asker` is the plain one, and every other wraps one."""


@dataclass(frozen=True)
class Default:
    """End in this value, which must satisfy the contract."""

    value: object


@dataclass(frozen=True)
class Review:
    """End with no value, and leave the input in the ledger's queue for a person."""


Fallback: TypeAlias = Default | Review | Callable[[Outcome[Any]], object] | None


def as_data(fallback: Fallback, contract: Contract[Any]) -> Fallback:
    """A declared fallback, checked, and with a default's value as JSON data."""
    is_function = callable(fallback) and not isinstance(fallback, type)
    if not (is_function or isinstance(fallback, Default | Review | None)):
        raise ContractError(f"fallback must be Default(value), Review() or a function, not {fallback!r}.")
    return (
        Default(contract.accept(fallback.value, "The default value")[0]) if isinstance(fallback, Default) else fallback
    )


def outcome_of(verdict: Verdict, row: CallState, input: Json, **more: Any) -> Outcome[Any]:
    attempts = row.attempts
    status = Status.RESCUED if any(attempt.problems for attempt in attempts) else Status.FIRST_PASS
    return verdict.outcome(status, attempts, input, **more)


def with_fallback(outcome: Outcome[T], fallback: Fallback, contract: Contract[T], context: Context) -> Flow[Outcome[T]]:
    """A failed outcome with the fallback's value, if it gives one. That is built anew, so no two calls share it."""
    if outcome.status is not Status.FALLBACK:
        return outcome
    if isinstance(fallback, Default):
        data = contract.reread(fallback.value)
        return replace(outcome, _value=contract.construct(data, context), data=data)
    if not callable(fallback):
        return outcome
    given = yield Invoke(partial(fallback, outcome), must_finish=True)
    verdict = judge_data(contract.as_data(given, "The fallback's value"), contract, None, context=context)
    if outcome.reason is not Reason.DEADLINE:
        verdict = yield from checked(verdict, contract, context)
    if verdict.problems:
        problems = "; ".join(map(str, verdict.problems))
        raise ContractError(f"The fallback's value does not satisfy the contract: {problems}")
    return replace(outcome, _value=verdict.value, data=verdict.data)
