"""Each model's own answers to the labelled rows, through the ledger."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from surefit.base.errors import ProviderError
from surefit.base.jsontext import Json
from surefit.base.paths import FieldPath
from surefit.base.problems import Reason
from surefit.batch import Batch, run_batch
from surefit.calibration.answers import Evidence, MarkedAnswer, MarkedRow
from surefit.calibration.calibration import TEMPERATURE, lacks_tokens
from surefit.calibration.labelled import LabelledInput
from surefit.contract import Contract
from surefit.decide.assessing import Assessment
from surefit.decide.inputs import input_of, quotable
from surefit.decide.judge import judge
from surefit.exchange.messages import Reply
from surefit.exchange.outcome import Attempt, Example, Job, Outcome
from surefit.guard.extractor import Extractor
from surefit.ledger.texts import text_of
from surefit.schema import resolve
from surefit.scoring import as_output, wrong_fields

_INPUT = "surefit input"
"""A column of our own, since the user's are kept for the context."""


@dataclass(frozen=True)
class Probe:
    """An assessor that has all the evidence gathered, and accepts every answer."""

    logprobs: bool
    readings: int
    is_trial = True

    def admit(self, job: Job) -> None:
        pass

    def describe(self) -> Json:
        return {"logprobs": self.logprobs, "readings": self.readings}

    def wants_logprobs(self, rank: int) -> bool:
        return self.logprobs

    def temperatures(self, rank: int) -> Sequence[float]:
        return [TEMPERATURE] * self.readings

    def can_assess(self, stored: Attempt) -> bool:
        return not (self.logprobs and lacks_tokens(stored))

    def assess(self, attempt: Attempt, texts: Sequence[str], readings: Sequence[Json], stands_in: bool) -> Assessment:
        return Assessment({})


def ask(extractor: Extractor[Any], labelled: Sequence[LabelledInput], probe: Probe, **sending: Any) -> list[MarkedRow]:
    """Each model is asked alone, so that an outage leaves its rows pending and no other answers in its place.

    That is what it would answer in the list, since the next model starts afresh.
    """
    rows = [each.row.cells | {_INPUT: each.row.text} for each in labelled]
    cases: list[MarkedRow] = []
    for rank, model in enumerate(extractor.models):
        alone = extractor.replace(model=model, calibration=probe, fallback=None, deadline=None)
        batch = run_batch(alone, rows, column=_INPUT, **sending)
        if batch.pending:
            raise ProviderError(f"{model.name} left rows unanswered: {batch.stopped}. Try again to go on.", True)
        for place, (outcome, each) in enumerate(zip(batch, labelled, strict=True)):
            text = _text(batch, outcome)
            if not rank:
                cases.append(MarkedRow(Example(text, each.expected), {}, set()))
            if outcome.has_value:
                value = as_output(outcome.data, alone.contract, outcome.data)
                wrong = [FieldPath(path).steps for path in wrong_fields(each.expected, value, alone.contract)]
                cases[place].answers[rank] = MarkedAnswer(_answer(alone, outcome, text, probe), wrong)
            elif outcome.reason in (Reason.REFUSED, Reason.MAX_STEPS):
                cases[place].ended_by.add(rank)
    return cases


def keys_of(contract: Contract[Any]) -> list[str]:
    return list(resolve(contract.outline, contract.outline).get("properties", ()))


def _text(batch: Batch[Any], outcome: Outcome[Any]) -> str:
    return input_of(outcome.input).text if isinstance(outcome.input, list) else text_of(batch.ledger, outcome.input)


def _answer(extractor: Extractor[Any], outcome: Outcome[Any], text: str, probe: Probe) -> Evidence:
    """As a run will see it."""
    contract = extractor.contract
    own = [attempt for attempt in outcome.attempts if not attempt.part]
    data, keys = contract.reread(outcome.data), keys_of(contract)
    if not own:  # it was asked in parts, so no one reply spells the answer
        return Evidence.of(data, Reply(), [text], [], keys)
    results = [quotable(use.result) for attempt in own for use in attempt.uses if not use.failed]
    further = {attempt.part: attempt.reply for attempt in outcome.attempts if attempt.part}
    form = extractor.task.rung(0, own[-1].mode).form
    readings = [judge(reply, contract, form, None).data for reply in further.values()]
    reply = own[-1].reply if probe.logprobs else replace(own[-1].reply, tokens=())
    return Evidence.of(data, reply, [text, *results], readings, keys)
