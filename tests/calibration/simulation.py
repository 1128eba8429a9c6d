"""Calibrations of made-up models whose true error rate is known exactly.

python -m tests.calibration.simulation
"""

import math
import random
from statistics import fmean

from surefit.calibration.calibration import row_confidence
from surefit.calibration.features import Evidence, MarkedAnswer, MarkedRow
from surefit.calibration.threshold import Trials
from surefit.exchange.messages import Reply, Token
from surefit.exchange.outcome import Example

BOUND = 0.1
LEVELS = [(index + 0.5) / 40 for index in range(40)]
"""How doubtful an answer's tokens look. Each is as likely as the next."""

# For each model in a list, the chance that an answer is wrong. All but the last miss the bound as they stand.
WORLDS = {
    "good": [lambda doubt: 0.6 * doubt**2],
    "weak": [lambda doubt: 0.04 + 0.2 * doubt],
    "useless, just over the bound": [lambda doubt: 0.101],
    "reversed": [lambda doubt: 0.6 * (1 - doubt) ** 2],
    "surest when wrong": [lambda doubt: 0.7 if doubt < 0.05 else 0.4 * doubt**2],
    "two models": [lambda doubt: 0.8 * doubt**2, lambda doubt: 0.03 + 0.2 * doubt],
    "useless, under the bound": [lambda doubt: 0.05],
}
ANSWERS = {
    doubt: Evidence(1, Reply("1", tokens=(Token(1, -math.exp(12 * doubt - 12)),)), "the input") for doubt in LEVELS
}


def calibrated(world, rows, rng):
    """The true share of rows that a calibration accepts, and of those that are wrong. None if it was refused."""
    cases = []
    for _ in range(rows):
        doubt = rng.choice(LEVELS)  # a row that is hard for one model is hard for the next
        marked = [MarkedAnswer(ANSWERS[doubt], [()] * (rng.random() < chance(doubt))) for chance in world]
        cases.append(MarkedRow(Example("the input", 1), dict(enumerate(marked)), set()))
    trial = Trials(cases, len(world)).at(BOUND)
    if (threshold := trial.threshold(BOUND)) is None:
        return None
    errors = []
    for doubt, answer in ANSWERS.items():
        for scorer, chance in zip(trial.scorers, world, strict=True):
            if row_confidence(scorer.score(answer, trial.vocabulary)) >= threshold:
                errors.append(chance(doubt))
                break
    return len(errors) / len(LEVELS), fmean(errors)


def repeated(world, rows, times, seed=0):
    """How many calibrations were written, how many broke the bound, and the mean share accepted by those written."""
    rng = random.Random(seed)
    written = [result for _ in range(times) if (result := calibrated(world, rows, rng))]
    return len(written), sum(error > BOUND for _, error in written), fmean([share for share, _ in written] or [0])


if __name__ == "__main__":
    print("| Signal | Labelled rows | Calibrations | Written | Over the bound | Accepted |\n|---|---|---|---|---|---|")
    for seed, (name, world) in enumerate(WORLDS.items()):
        for rows, times in [(60, 200), (300, 100), (1000, 40)]:
            written, broken, share = repeated(world, rows, times, seed)
            print(f"| {name} | {rows} | {times} | {written} | {broken} | {share:.0%} |", flush=True)
