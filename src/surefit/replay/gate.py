"""Telling a worse model from chance, case by case."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from surefit.base.jsontext import Json
from surefit.evaluation import chance_of_losing
from surefit.replay.cases import CaseResult
from surefit.scoring import NO_VALUE

STATUSES = ("first_pass", "rescued", "fallback")

_RISK, _HARM_RISK, _TRIES_RISK = 0.03, 0.01, 0.005  # of failing an unchanged model, by each of the tests
_FEWEST_LOST = 4
_FEWEST_CASES = 5  # under this, the paired test passes even the loss of every case


class Grade(NamedTuple):
    """How well a case ended. The greater is the better, whichever of the two came first."""

    passes: bool
    is_harmless: bool
    """A wrong value costs more than a fallback that says why."""
    fields: int
    tries: int

    @classmethod
    def of(cls, result: CaseResult, missed: Sequence[str], expected: Json) -> "Grade":
        is_silent = result.status == "fallback"
        passes = not (is_silent if expected is NO_VALUE else missed)
        return cls(passes, is_silent or not missed, -len(missed), -STATUSES.index(result.status))


class PairedTest(NamedTuple):
    """How many cases went each way, and how likely an unchanged model is to do as badly."""

    lost: int
    gained: int
    chance: float
    cases: int

    @classmethod
    def of(cls, pairs: Sequence[tuple[Any, Any]]) -> "PairedTest":
        lost, gained = sum(new < old for old, new in pairs), sum(new > old for old, new in pairs)
        return cls(lost, gained, chance_of_losing(lost, gained), len(pairs))


class Gate(NamedTuple):
    """Three tests, so that fewer retries cannot make up for wrong values."""

    passing: PairedTest
    """On whether each case has its expected value, or with no label any."""
    harm: PairedTest
    """On the cases that miss both times: a wrong value in place of a fallback, or more wrong fields."""
    tries: PairedTest
    """On the cases that are otherwise as before."""

    @classmethod
    def of(cls, pairs: Sequence[tuple[Grade, Grade]]) -> "Gate":
        return cls(
            PairedTest.of([(old.passes, new.passes) for old, new in pairs]),
            PairedTest.of([(old[:3], new[:3]) for old, new in pairs if not (old.passes or new.passes)]),
            PairedTest.of([(old.tries, new.tries) for old, new in pairs if old[:3] == new[:3]]),
        )

    @property
    def is_worse(self) -> bool:
        passing, harm, tries = self
        gain = passing.gained - passing.lost
        # The paired test needs five losses. Losing half of a small set is rare too, however noisy the model: under 4%.
        has_collapsed = -gain >= max(_FEWEST_LOST, passing.cases / 2)
        return (
            passing.chance <= _RISK
            or has_collapsed
            or (harm.chance <= _HARM_RISK and harm.lost - harm.gained > gain)
            or (tries.chance <= _TRIES_RISK and gain <= 0)
        )

    @property
    def is_undecided(self) -> bool:
        """Whether a set that is too small for the tests has lost more than it gained, by the first that has a say."""
        is_behind = next((test.lost > test.gained for test in self if test.lost != test.gained), False)
        return is_behind and self.passing.cases < _FEWEST_CASES and not self.is_worse
