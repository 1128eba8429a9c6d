"""From labelled answers to scorers and a threshold: a sixth of the rows fits, and the rest tests."""

import hashlib
import random
from collections.abc import Sequence
from functools import cache

from surefit.base.jsontext import Path
from surefit.calibration.answers import Evidence, MarkedRow
from surefit.calibration.fitting import fit
from surefit.calibration.scorer import Scorer, row_confidence
from surefit.calibration.signals import signals_of
from surefit.calibration.threshold import RatedAnswer, RatedRow, accepted, candidates, choose, rows_needed, upper_bound
from surefit.calibration.tradeoff import OperatingPoint, flawless_rows_needed, percent
from surefit.calibration.vocabulary import Vocabulary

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
        # This order owes nothing to the file's, and is the same each time. Images have no text, so ties are mixed too.
        mixed = random.Random(0).sample(cases, len(cases))
        self._cases = sorted(mixed, key=lambda case: hashlib.sha256(case.label.text.encode(errors="replace")).digest())
        self._of_size = cache(lambda size: Trial(self._cases, size, models, known or Vocabulary()))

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

    def __init__(self, cases: Sequence[MarkedRow], size: int, models: int, known: Vocabulary) -> None:
        fitting, testing = cases[:size], cases[size:]
        self.rows = len(testing)
        self.vocabulary = known + Vocabulary.of(case.label for case in fitting)
        self.scorers = [self._fit(cases, size, rank) for rank in range(models)]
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

    def _fit(self, cases: Sequence[MarkedRow], size: int, rank: int) -> Scorer:
        marked = [(case.label, case.answers[rank]) for case in cases[:size] if rank in case.answers]
        seen = [each for _, each in marked] or [case.answers[rank] for case in cases if rank in case.answers]
        logprobs = 2 * sum(bool(each.answer.reply.tokens) for each in seen) > len(seen)
        fields = []
        for label, (answer, wrong) in marked:
            if answer.reply.tokens or not logprobs:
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
