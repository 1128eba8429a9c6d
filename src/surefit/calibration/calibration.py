"""A calibration as a run uses it, and as its file holds it."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import NamedTuple, Self

from surefit.base.errors import ConfigError, InputError
from surefit.base.jsontext import Json, sha256, show_path
from surefit.base.jsontext import Path as FieldSteps
from surefit.base.problems import Problem, Reason
from surefit.calibration.assessing import Assessing
from surefit.calibration.features import Evidence, Signals, Vocabulary, signals_of
from surefit.decide.conversation import Turn
from surefit.job import JobSpec
from surefit.tables import replacing


@dataclass(frozen=True)
class Scorer:
    """A logistic regression on a field's signals."""

    weights: Mapping[str, float]
    """Towards the field's being wrong."""
    intercept: float
    logprobs: bool
    """Whether it was fitted on log-probabilities, and so cannot do without them."""

    def score(self, answer: Evidence, vocabulary: Vocabulary) -> dict[FieldSteps, float]:
        if self.logprobs and not answer.reply.has_odds:
            return dict.fromkeys(answer.fields, 0.0)
        found = signals_of(answer, vocabulary, self.logprobs)
        return {path: 0.5 - math.tanh(self.log_odds(signals) / 2) / 2 for path, signals in found.items()}

    def log_odds(self, signals: Signals) -> float:
        return self.intercept + sum(self.weights.get(name, 0.0) * value for name, value in signals.items())


def row_confidence(scores: Mapping[FieldSteps, float]) -> float:
    """That every field is right."""
    return math.prod(scores.values())


RISK = 0.05
"""The chance that a bound does not hold."""


class OperatingPoint(NamedTuple):
    threshold: float
    accepted: int
    wrong: int
    bound: float
    """With 95% confidence, the error rate at this one threshold is no higher."""


def flawless_rows_needed(max_error: float) -> int:
    """How many accepted rows show a bound, if none of them is wrong."""
    return math.ceil(math.log(RISK) / math.log1p(-max_error))


def percent(share: float) -> str:
    return f"{share * 100:.3g}%"


def table(points: Sequence[OperatingPoint], rows: int, chosen: float | None = None) -> str:
    lines = [f"Of {rows:,} test rows:", "threshold        accepted         wrong   at most"]
    for threshold, accepted, wrong, bound in points:
        lines.append(
            f"{threshold:9.4f} {accepted:>8,} {accepted / rows:6.0%} {wrong:>6,} {wrong / accepted:6.1%} {bound:9.1%}"
            + "  <- chosen" * (threshold == chosen)
        )
    return "\n".join(lines)


FORMAT = 1
_NO_STAND_IN = Problem(Reason.UNCERTAIN, "an earlier model is down, and this one is not shown to keep the bound alone")
_NO_LOGPROBS = Problem(Reason.UNCERTAIN, "the reply came without the log-probabilities that the calibration needs")


@dataclass(frozen=True)
class Calibration(Assessing):
    """Gives each field a confidence, and holds back enough rows to keep `max_error`. `calibrate` makes one."""

    max_error: float
    threshold: float
    """What a row's confidence, the product of its fields', must reach."""
    stand_in_thresholds: Sequence[float | None]
    """For each model when one before it is down. None if it cannot keep the bound alone."""
    readings: int
    rows: int
    """How many labelled rows tested the threshold."""
    tradeoff: Sequence[OperatingPoint]
    made_for: Mapping[str, str]
    keys: Sequence[str]
    scorers: Sequence[Scorer]
    vocabulary: Vocabulary

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        try:
            data = json.loads(Path(path).read_bytes())
            if (version := data.pop("format")) != FORMAT:
                raise InputError(f"{path} has the format {version!r}, and this surefit reads {FORMAT}. Upgrade it.")
            data["tradeoff"] = [OperatingPoint(**point) for point in data["tradeoff"]]
            data["scorers"] = [Scorer(**scorer) for scorer in data["scorers"]]
            data["vocabulary"] = Vocabulary(dict(data["vocabulary"]))
            loaded = cls(**data)
            if not (0 <= loaded.threshold <= 1 and len(loaded.scorers) == len(loaded.stand_in_thresholds)):
                raise ValueError("its parts do not fit together")
        except OSError as error:
            raise InputError(f"{path} cannot be read: {error.strerror}.") from None
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            raise InputError(f"{path} is not a calibration that surefit wrote ({error!r}).") from None
        return loaded

    def save(self, path: str | PathLike[str]) -> None:
        with replacing(Path(path)) as draft:
            draft.write_text(json.dumps(self.to_json()) + "\n")

    def to_json(self) -> Json:
        parts = {each.name: getattr(self, each.name) for each in fields(self)}
        parts["tradeoff"] = [point._asdict() for point in self.tradeoff]
        parts["scorers"] = [asdict(scorer) for scorer in self.scorers]
        return {"format": FORMAT, **parts, "vocabulary": self.vocabulary.counts}

    def __repr__(self) -> str:
        return f"Calibration(max_error={self.max_error}, threshold={self.threshold:.4f}, rows={self.rows})"

    def __str__(self) -> str:
        [chosen] = [point for point in self.tradeoff if point.threshold == self.threshold]
        tighter = [bound for bound in (0.05, 0.02, 0.01, 0.001) if bound < self.max_error][:3] or [self.max_error / 2]
        needs = ", ".join(f"{flawless_rows_needed(bound):,} for {percent(bound)}" for bound in tighter)
        lines = [
            table(self.tradeoff, self.rows, self.threshold),
            f"With 95% confidence, at most {percent(self.max_error)} of the accepted rows have a wrong field. "
            f"About {chosen.accepted / self.rows:.0%} of all rows are accepted.",
            f"A tighter bound takes more accepted test rows. With no error: {needs}.",
        ]
        if self.readings:
            lines.append(f"With its further readings, each answer takes {self.readings + 1} requests.")
        return "\n".join(lines)

    def admit(self, job: JobSpec) -> None:
        now, former = job.answer_digests, (job.former or job).answer_digests  # functions were once digested otherwise
        if changed := [part for part in now if self.made_for.get(part) not in (now[part], former[part])]:
            raise ConfigError(
                f"The calibration was made for another {' and '.join(changed)}, so its bound does not hold here. "
                "Use the same options and second opinion, or calibrate again. "
                "If a function reads data that changes between runs, calibrate and run with the same version=."
            )

    def describe(self) -> Json:
        return self._summary

    def wants_logprobs(self, rank: int) -> bool:
        return rank < len(self.scorers) and self.scorers[rank].logprobs

    def assess(self, evidence: Evidence, turn: Turn) -> tuple[dict[str, float], tuple[Problem, ...]]:
        scorer = self.scorers[turn.rank]
        scores = scorer.score(evidence, self.vocabulary)
        confidence = {show_path(path): value for path, value in scores.items()}
        threshold = self.stand_in_thresholds[turn.rank] if turn.stands_in else self.threshold
        if threshold is None:
            return confidence, (_NO_STAND_IN,)
        if row_confidence(scores) >= threshold:
            return confidence, ()
        if scorer.logprobs and not evidence.reply.has_odds:
            return confidence, (_NO_LOGPROBS,)
        # The doubtful fields are the fewest without which the row would pass.
        doubtful, rest = sorted(scores, key=scores.__getitem__), 1.0
        while len(doubtful) > 1 and (rest := rest * scores[doubtful[-1]]) >= threshold:
            doubtful.pop()
        message = "the confidence is only {:.3f}, and the whole row needs {:.3f}"
        problems = (Problem(Reason.UNCERTAIN, message.format(scores[path], threshold), path) for path in doubtful)
        return confidence, tuple(problems)

    @cached_property
    def _summary(self) -> Json:
        whole, shown = self.to_json(), ("max_error", "threshold", "rows", "tradeoff")
        return {key: whole[key] for key in shown} | {"digest": sha256(whole)[:16]}
