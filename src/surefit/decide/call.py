"""One call from start to end: a reviewer's correction or the models' answer, and then the declared fallback."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Generic, TypeVar

from surefit.base.errors import ContractError
from surefit.base.jsontext import Json
from surefit.base.problems import Reason
from surefit.contract import Context
from surefit.corrections import Correction, corrected
from surefit.decide.conversation import Conversation
from surefit.decide.inputs import Input
from surefit.decide.judge import Verdict, checked, judge_data
from surefit.decide.options import Default
from surefit.decide.plan import CallPlan
from surefit.decide.row import RowState
from surefit.decide.steps import Flow, Invoke
from surefit.exchange.outcome import Attempt, Outcome, Status

T = TypeVar("T")


class Call(Generic[T]):
    """The one way in for single calls, batches and replay. `earlier` are the attempts that were stored for it."""

    def __init__(
        self,
        plan: CallPlan[T],
        input: Input,
        context: Context,
        earlier: Sequence[Attempt] = (),
        instructions: str | None = None,
    ) -> None:
        self.plan, self.input, self.row = plan, input, RowState(context, instructions, earlier)

    def flow(self, correction: Correction | None = None) -> Flow[Outcome[T]]:
        return (yield from self.with_fallback((yield from self.answer(correction))))

    def answer(self, correction: Correction | None = None) -> Flow[Outcome[T]]:
        """The outcome, with no fallback's value yet."""
        if correction is None:
            return self.outcome((yield from self._ask()))
        verdict = yield from self._correct(correction)
        return verdict.outcome(Status.REVIEWED, self.row.attempts, self.input.data)

    def outcome(self, verdict: Verdict) -> Outcome[T]:
        attempts = self.row.attempts
        status = Status.RESCUED if any(attempt.problems for attempt in attempts) else Status.FIRST_PASS
        return verdict.outcome(status, attempts, self.input.data)

    def with_fallback(self, outcome: Outcome[T]) -> Flow[Outcome[T]]:
        """A failed outcome with the fallback's value, if it gives one. That is built anew, so no two calls share it."""
        if outcome.status is not Status.FALLBACK:
            return outcome
        contract, fallback = self.plan.contract, self.plan.options.get("fallback")
        if isinstance(fallback, Default):
            data = contract.reread(self.plan.default)
            return replace(outcome, _value=contract.construct(data), data=data)
        if not callable(fallback):
            return outcome
        given = yield Invoke(partial(fallback, outcome), must_finish=True)
        verdict = judge_data(contract.as_data(given, "The fallback's value"), contract, None)
        if outcome.reason is not Reason.DEADLINE:
            verdict = yield from checked(verdict, contract, self.row.context)
        if verdict.problems:
            problems = "; ".join(map(str, verdict.problems))
            raise ContractError(f"The fallback's value does not satisfy the contract: {problems}")
        return replace(outcome, _value=verdict.value, data=verdict.data)

    def _ask(self) -> Flow[Verdict]:
        instructions = self.plan.options.get("instructions")
        if callable(instructions) and self.row.instructions is None:
            self.row.instructions = as_instructions((yield Invoke(partial(instructions, self.row.context))))
        input = (yield from self.input.read()) if self.input.read else self.input
        if self.plan.splitter:
            return (yield from self.plan.splitter.flow(input, self.row))
        return (yield from Conversation(self.plan, input, self.row).flow())

    def _correct(self, correction: Correction) -> Flow[Verdict]:
        """The reviewer's fields stand. A model is asked only if the contract has gained others since."""
        change, contract = self.plan.change_since(correction), self.plan.contract
        answers: list[Json] = []
        if change.gained:
            asked = yield from self._ask()
            earlier = [attempt for attempt in reversed(self.row.attempts) if not attempt.part]
            drafts: list[Verdict | Attempt] = [asked, *earlier]
            answers = [draft.data for draft in drafts if change.supplies(draft)]
        else:
            for stored in self.row.earlier(""):
                self.row.restore(stored)
        return (yield from corrected(correction, change, answers, contract, self.row.context))


def as_instructions(result: object) -> str:
    if not isinstance(result, str):
        raise ContractError(f"The instructions function must return text, not {type(result).__name__}.")
    return result
