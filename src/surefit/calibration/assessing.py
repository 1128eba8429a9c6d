"""Following up each valid answer with how far to trust it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace

from surefit.base.jsontext import Path, dumps
from surefit.base.problems import Problem
from surefit.calibration.features import Evidence
from surefit.decide.conversation import Turn
from surefit.decide.judge import Verdict, judge
from surefit.decide.steps import Flow, Together
from surefit.exchange import Reply
from surefit.exchange.outcome import Question

TEMPERATURE = 1.0
"""Of a further sample: the model's own odds, so that it differs about as often as the model is unsure."""


class Assessing(ABC):
    """Gathers the evidence on each valid answer. A run and its calibration must see the very same."""

    readings: int
    """How many further samples an answer is compared with."""
    keys: Sequence[str]
    """The contract's own, at its top level."""

    @abstractmethod
    def assess(self, evidence: Evidence, turn: Turn) -> tuple[dict[str, float], tuple[Problem, ...]]:
        """Each field's confidence, and a problem for each doubtful field if the answer is not to be accepted."""

    def follow_up(self, verdict: Verdict, turn: Turn, opposed: Sequence[Path] | None = None) -> Flow[Verdict]:
        if verdict.problems:
            return verdict
        attempt, samples = verdict.attempt, []
        if attempt and self.readings:
            request = replace(turn.request(attempt.mode, attempt.max_tokens), temperature=TEMPERATURE)
            questions = [Question("sample", f"{turn.rank}.{number + 1}") for number in range(self.readings)]
            asked = yield Together([turn.ask(question, request) for question in questions])
            samples = [judge(each.reply, turn.plan.contract, request.answer.form, None).data for each in asked]
        reply = attempt.reply if attempt else Reply(dumps(verdict.data), tokens_withheld=True)
        evidence = replace(Evidence.of(verdict.data, reply, turn.sources.texts, samples, self.keys), opposed=opposed)
        confidence, problems = self.assess(evidence, turn)
        if attempt and problems:
            turn.row.blame(attempt, problems)
        return replace(verdict, problems=problems, confidence=confidence)
