"""From one model's answer to the confidence of each field. This is all that a run needs, in plain Python."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from surefit.base.jsontext import Path
from surefit.calibration.answers import Evidence
from surefit.calibration.signals import Signals, signals_of
from surefit.calibration.vocabulary import Vocabulary


@dataclass(frozen=True)
class Scorer:
    """A logistic regression on a field's signals."""

    weights: Mapping[str, float]
    """Towards the field's being wrong."""
    intercept: float
    logprobs: bool
    """Whether it was fitted on log-probabilities, and so cannot do without them."""

    def score(self, answer: Evidence, vocabulary: Vocabulary) -> dict[Path, float]:
        if self.logprobs and not answer.reply.tokens:
            return dict.fromkeys(answer.fields, 0.0)
        found = signals_of(answer, vocabulary, self.logprobs)
        return {path: 0.5 - math.tanh(self.log_odds(signals) / 2) / 2 for path, signals in found.items()}

    def log_odds(self, signals: Signals) -> float:
        return self.intercept + sum(self.weights.get(name, 0.0) * value for name, value in signals.items())


def row_confidence(fields: Mapping[Path, float]) -> float:
    """That every field is right."""
    return math.prod(fields.values())
