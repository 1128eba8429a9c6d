"""Choosing a threshold with a finite-sample guarantee, by Learn then Test (Angelopoulos et al., arXiv 2110.01052).

The thresholds and their order are fixed on the fitting rows alone. Each is then put to an exact binomial test on rows
that the fit never saw, from strict to lenient, until one fails. A threshold that passes the bound can only be reached
by rejecting the first such one in that order, which happens with a chance of at most `RISK`. So the tests need no
correction for their number, and the error rate need not fall as the threshold rises.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from scipy import stats

from surefit.calibration.tradeoff import RISK, flawless_rows_needed

_STEPS = 50
_JUST_UNDER = 1 - 1e-9
"""So that rounding on another machine cannot part answers that have the same signals."""


class RatedAnswer(NamedTuple):
    """One model's valid answer to a row."""

    confidence: float
    is_wrong: bool


RatedRow = Sequence[RatedAnswer]
"""The answers that a row would get, in the order of the models, if each were found uncertain."""


def accepted(rows: Sequence[RatedRow], threshold: float) -> list[RatedAnswer]:
    """What a run delivers: for each row, the first answer that reaches the threshold."""
    firsts = (next((answer for answer in row if answer.confidence >= threshold), None) for row in rows)
    return [answer for answer in firsts if answer]


def rows_needed(max_error: float, error: float) -> int:
    """How many accepted rows show `max_error`, if the share `error` of them is wrong, which must be less."""
    count = flawless_rows_needed(max_error)
    while upper_bound(count * error, count) > max_error:
        count = math.ceil(count * 1.02)
    return count


def upper_bound(wrong: float, count: float) -> float:
    """Clopper and Pearson's one-sided bound on an error rate."""
    return float(stats.beta.ppf(1 - RISK, wrong + 1, count - wrong)) if wrong < count else 1.0


def candidates(fitting: Sequence[RatedRow]) -> list[float]:
    """Thresholds from strict to lenient, each of which lets in about as many more answers."""
    levels = sorted({answer.confidence for row in fitting for answer in row}, reverse=True)
    return [*(level * _JUST_UNDER for level in levels[:: max(len(levels) // _STEPS, 1)]), 0.0]


def choose(fitting: Sequence[RatedRow], testing: Sequence[RatedRow], max_error: float) -> float | None:
    """The most lenient threshold that `testing` shows to keep the bound, if any."""
    # What is left of the bound is not spent on rows that are probably wrong, unless it allows every row.
    floor = min(0.5, 1 - 2 * max_error)
    thresholds = list(dict.fromkeys([*(max(each, floor) for each in candidates(fitting)), 0.0]))
    chosen = None
    for threshold in thresholds[_likeliest(thresholds, fitting, len(testing)) :]:
        answers = accepted(testing, threshold)
        if upper_bound(sum(answer.is_wrong for answer in answers), len(answers)) > max_error:
            break
        chosen = threshold
    return chosen


def _likeliest(thresholds: Sequence[float], fitting: Sequence[RatedRow], test_size: int) -> int:
    """Where to start. A stricter threshold leaves too few rows to show anything, and would end the tests at once."""

    def expected_bound(index: int) -> float:
        answers = accepted(fitting, thresholds[index])
        # Of new rows, the share k / (n + 1) reaches the k-th highest of n.
        scale = test_size / max(len(fitting) + (thresholds[index] > 0), 1)
        return upper_bound(scale * sum(1 - answer.confidence for answer in answers), scale * len(answers))

    return min(range(len(thresholds)), key=expected_bound) if fitting else len(thresholds) - 1
