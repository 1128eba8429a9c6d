"""Choosing a threshold with a finite-sample guarantee, by Learn then Test (Angelopoulos et al., arXiv 2110.01052).

The thresholds and their order are fixed on the fitting rows alone. Each is then put to an exact binomial test on rows
that the fit never saw, from strict to lenient, until one fails. A threshold that passes the bound can only be reached
by rejecting the first such one in that order, which happens with a chance of at most `RISK`. So the tests need no
correction for their number, and the error rate need not fall as the threshold rises.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy
from scipy import optimize, special

from surefit.base.jsontext import Path
from surefit.calibration.calibration import RISK, OperatingPoint, Scorer, flawless_rows_needed, percent, row_confidence
from surefit.calibration.features import Evidence, MarkedRow, Signals, Vocabulary, signals_of
from surefit.evaluation import hold_out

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
    return float(special.betaincinv(wrong + 1, count - wrong, 1 - RISK)) if wrong < count else 1.0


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


USUAL = {
    "doubt": 2.0,
    "rivalry": 2.0,
    "key_doubt": 2.5,
    "gap_doubt": 1.0,
    "row_doubt": 3.5,
    "left_out": 1.0,
    "empty": 0.5,
    "known_value": -2.0,
    "value_of_other": 2.0,
    "foreign_edge": 1.0,
    "missed_word": 3.0,
    "stray_neighbour": 0.5,
    "stray_words": 0.5,
    "repeated": 1.0,
    "disputed": 3.0,
    "row_disputed": 1.0,
    "opposed": 3.0,
    "row_opposed": 1.0,
}
"""What the signals usually mean. Fifty rows hold too few errors to learn that anew, so a fit starts from here.

The last four are estimates. The rest are rounded from a fit on two tasks of the Snips benchmark.
"""
_USUAL_WITH_SCORES = {name: weight * (1 if "opposed" in name else 0.3) for name, weight in USUAL.items()}
_USUAL_WITH_SCORES["odds_against"] = 10.0
"""An encoder's own scores hold most of what the vocabulary tells. Rounded from fits on three tasks."""
_USUAL_LOG_ODDS = -4.5
"""That a field with average signals is wrong."""

# How far, in log-odds, the labels are expected to move the intercept, all usual weights together, and any one weight.
_SPREAD_OF_INTERCEPT, _SPREAD_OF_SCALE, _SPREAD_OF_WEIGHT = 2.0, 0.3, 0.7


def fit(fields: Sequence[tuple[Signals, bool]], logprobs: bool) -> Scorer:
    """A logistic regression from signals to being wrong, with a normal prior around the usual weights."""
    if not fields:
        return Scorer(_USUAL_WITH_SCORES | USUAL, _USUAL_LOG_ODDS, logprobs)
    names = sorted({name for signals, _ in fields for name in signals})
    table = numpy.array([[signals.get(name, 0.0) for name in names] for signals, _ in fields])
    is_wrong = numpy.array([wrong for _, wrong in fields], dtype=float)
    prior = _USUAL_WITH_SCORES if "odds_against" in names else USUAL
    usual, means = numpy.array([prior.get(name, 0.0) for name in names]), table.mean(axis=0)
    table -= means
    start = table @ usual
    moves = numpy.column_stack(
        [numpy.full(len(fields), _SPREAD_OF_INTERCEPT), start * _SPREAD_OF_SCALE, table * _SPREAD_OF_WEIGHT]
    )

    def loss(steps: numpy.ndarray) -> tuple[float, numpy.ndarray]:
        log_odds = _USUAL_LOG_ODDS + start + moves @ steps
        misfit = numpy.logaddexp(0, log_odds).sum() - log_odds @ is_wrong
        return misfit + steps @ steps / 2, moves.T @ (special.expit(log_odds) - is_wrong) + steps

    steps = optimize.minimize(loss, numpy.zeros(moves.shape[1]), jac=True, method="TNC").x
    weights = usual * (1 + steps[1] * _SPREAD_OF_SCALE) + steps[2:] * _SPREAD_OF_WEIGHT
    intercept = _USUAL_LOG_ODDS + steps[0] * _SPREAD_OF_INTERCEPT - means @ weights
    return Scorer(dict(zip(names, weights.round(6).tolist(), strict=True)), round(float(intercept), 6), logprobs)


_FITTING_SHARE = 1 / 6
"""A row does more for the test than for the fit: with a third, more calibrations were refused."""
_POINTS = 10
_ROUND_BOUNDS = [share / 100 for share in (*range(1, 21), *range(25, 51, 5))]


def fitting_size(rows: int, max_error: float) -> int:
    """Where rows are few, the test keeps as many as it could ever pass with."""
    return max(min(int(rows * _FITTING_SHARE), rows - flawless_rows_needed(max_error)), 0)


class Trials:
    """One set of labelled answers, tried against any bound."""

    def __init__(self, cases: Sequence[MarkedRow], models: int, known: Vocabulary | None = None) -> None:
        self._cases, known = cases, known or Vocabulary()
        self._of_size = cache(lambda size: Trial(*hold_out(cases, size, lambda case: case.label.text), models, known))

    def at(self, max_error: float) -> "Trial":
        return self._of_size(fitting_size(len(self._cases), max_error))

    def advice(self, max_error: float) -> str:
        """For a bound that was not shown: the next that is, and what would show this one."""
        looser = (bound for bound in _ROUND_BOUNDS if bound > max_error)
        shown = next((bound for bound in looser if self.at(bound).threshold(bound) is not None), None)
        advice = f"They can show {percent(shown)} (max_error={shown}, or --max-error {shown})." if shown else ""
        needs = [
            rows_needed(max_error, error) * len(self._cases) / point.accepted
            for point in self.at(max_error).tradeoff(None)
            if (error := (point.wrong + 0.5) / (point.accepted + 1)) < max_error * 0.9
        ]
        if needs:
            rows = round(max(min(needs), len(self._cases) * 1.25), -1)
            more = f"For {percent(max_error)}, try about {rows:,.0f} labelled rows."
        else:
            more = f"No threshold gets well under {percent(max_error)}, so that takes a better model or prompt."
        return f"{advice or 'They show no useful bound.'} {more}"


class Trial:
    """`known` is the vocabulary of labelled rows that were not asked."""

    def __init__(self, fitting: list[MarkedRow], testing: list[MarkedRow], models: int, known: Vocabulary) -> None:
        self.rows = len(testing)
        self.vocabulary = known + Vocabulary.of(case.label for case in fitting)
        self.scorers = [self._fit(fitting, testing, rank) for rank in range(models)]
        self._fitting = [(case, self._score(case, self.vocabulary.without(case.label))) for case in fitting]
        self._testing = [(case, self._score(case, self.vocabulary)) for case in testing]

    def threshold(self, max_error: float, alone: int | None = None) -> float | None:
        """For the list of models, or for one of them `alone`."""
        return choose(_rows(self._fitting, alone), _rows(self._testing, alone), max_error)

    def point(self, threshold: float) -> OperatingPoint:
        answers = accepted(_rows(self._testing), threshold)
        wrong = sum(answer.is_wrong for answer in answers)
        return OperatingPoint(threshold, len(answers), wrong, upper_bound(wrong, len(answers)))

    def tradeoff(self, chosen: float | None) -> list[OperatingPoint]:
        """What some thresholds do to the test rows, from strict to lenient."""
        thresholds = candidates(_rows(self._fitting))[::-1]
        shown = thresholds[:: max(len(thresholds) // _POINTS, 1)] + ([] if chosen is None else [chosen])
        points = {point.accepted: point for point in map(self.point, shown) if point.accepted}
        return sorted(points.values(), key=lambda point: point.accepted)

    def _fit(self, fitting: Sequence[MarkedRow], testing: Sequence[MarkedRow], rank: int) -> Scorer:
        marked = [(case.label, case.answers[rank]) for case in fitting if rank in case.answers]
        seen = [each for _, each in marked] or [case.answers[rank] for case in testing if rank in case.answers]
        logprobs = 2 * sum(bool(each.answer.reply.has_odds) for each in seen) > len(seen)
        fields = []
        for label, (answer, wrong) in marked:
            if answer.reply.has_odds or not logprobs:
                blamed = {_nearest(path, answer) for path in wrong}
                found = signals_of(answer, self.vocabulary.without(label), logprobs)
                fields += [(signals, path in blamed) for path, signals in found.items()]
        return fit(fields, logprobs)

    def _score(self, case: MarkedRow, vocabulary: Vocabulary) -> dict[int, RatedAnswer]:
        return {
            rank: RatedAnswer(row_confidence(self.scorers[rank].score(answer, vocabulary)), bool(wrong))
            for rank, (answer, wrong) in sorted(case.answers.items())
        }


def _rows(scored: Sequence[tuple[MarkedRow, dict[int, RatedAnswer]]], alone: int | None = None) -> list[RatedRow]:
    if alone is not None:
        return [[answers[alone]] if alone in answers else [] for _, answers in scored]
    return [
        [answer for rank, answer in answers.items() if rank < min(case.ended_by, default=rank + 1)]
        for case, answers in scored
    ]


def _nearest(path: Path, answer: Evidence) -> Path:
    """The field that answers for a wrong path. For a missing item, that is its list."""
    outer = (path[:length] for length in range(len(path), -1, -1))
    return next((each for each in outer if each in answer.fields), next(reversed(answer.fields)))
