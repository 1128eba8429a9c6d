"""Following up each valid answer with how far to trust it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from surefit.base.jsontext import Json, dumps
from surefit.base.problems import Problem
from surefit.decide.conversation import Turn
from surefit.decide.judge import Verdict, judge
from surefit.decide.steps import Flow, Together
from surefit.exchange import Reply
from surefit.exchange.outcome import Question

TEMPERATURE = 1.0
"""Of a further sample: the model's own odds, so that it differs about as often as the model is unsure."""


class Assessment(NamedTuple):
    confidence: dict[str, float]
    problems: tuple[Problem, ...] = ()
    """One with the reason `uncertain` for each doubtful field, if the answer is not to be accepted."""


class Assessing(ABC):
    readings: int
    """How many further samples an answer is compared with."""

    @abstractmethod
    def assess(self, data: Json, reply: Reply, samples: Sequence[Json], turn: Turn) -> Assessment:
        """A further sample that gave no answer is None."""

    def follow_up(self, verdict: Verdict, turn: Turn) -> Flow[Verdict]:
        if verdict.problems:
            return verdict
        attempt, samples = verdict.attempt, []
        if attempt and self.readings:
            request = replace(turn.request(attempt.mode, attempt.max_tokens), temperature=TEMPERATURE)
            questions = [Question("sample", f"{turn.rank}.{number + 1}") for number in range(self.readings)]
            asked = yield Together([turn.ask(question, request) for question in questions])
            samples = [judge(each.reply, turn.plan.contract, request.answer.form, None).data for each in asked]
        reply = attempt.reply if attempt else Reply(dumps(verdict.data), tokens_withheld=True)
        confidence, problems = self.assess(verdict.data, reply, samples, turn)
        if attempt and problems:
            turn.row.blame(attempt, problems)
        return replace(verdict, problems=problems, confidence=confidence)
