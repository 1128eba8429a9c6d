"""Fitting a scorer to one model's labelled answers."""

from collections.abc import Sequence

import numpy
from scipy import optimize, special

from surefit.calibration.scorer import Scorer
from surefit.calibration.signals import Signals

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
}
"""What the signals usually mean. Fifty rows hold too few errors to learn that anew, so a fit starts from here.

The last two are estimates. The rest are rounded from a fit on two tasks of the Snips benchmark.
"""
_USUAL_LOG_ODDS = -4.5
"""That a field with average signals is wrong."""

# How far, in log-odds, the labels are expected to move the intercept, all usual weights together, and any one weight.
_SPREAD_OF_INTERCEPT, _SPREAD_OF_SCALE, _SPREAD_OF_WEIGHT = 2.0, 0.3, 0.7


def fit(fields: Sequence[tuple[Signals, bool]], logprobs: bool) -> Scorer:
    """A logistic regression from signals to being wrong, with a normal prior around the usual weights."""
    if not fields:
        return Scorer(USUAL, _USUAL_LOG_ODDS, logprobs)
    names = sorted({name for signals, _ in fields for name in signals})
    table = numpy.array([[signals.get(name, 0.0) for name in names] for signals, _ in fields])
    is_wrong = numpy.array([wrong for _, wrong in fields], dtype=float)
    usual, means = numpy.array([USUAL.get(name, 0.0) for name in names]), table.mean(axis=0)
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
