"""Telling a worse model from chance, case by case."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from surefit.base.jsontext import Json
from surefit.evaluation import chance_of_losing
from surefit.replay.cases import CaseResult
from surefit.scoring import NO_VALUE

STATUSES = ("first_pass", "rescued", "fallback")

_RISK, _LESSER_RISK = 0.03, 0.01  # of failing an unchanged model, by each of the two tests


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

    @classmethod
    def of(cls, pairs: Sequence[tuple[Any, Any]]) -> "PairedTest":
        lost, gained = sum(new < old for old, new in pairs), sum(new > old for old, new in pairs)
        return cls(lost, gained, chance_of_losing(lost, gained))


class Gate(NamedTuple):
    """Two tests, so that fewer retries cannot make up for wrong values."""

    passing: PairedTest
    """On whether each case has its expected value, or with no label any."""
    lesser: PairedTest
    """On the other cases: a wrong value for a fallback, more wrong fields, or more tries."""

    @classmethod
    def of(cls, pairs: Sequence[tuple[Grade, Grade]]) -> "Gate | None":
        """None where even the loss of every case could be chance."""
        if chance_of_losing(len(pairs), 0) > _RISK:
            return None
        passing = PairedTest.of([(old.passes, new.passes) for old, new in pairs])
        return cls(passing, PairedTest.of([(old, new) for old, new in pairs if old.passes == new.passes]))

    @property
    def is_worse(self) -> bool:
        has_gained = self.passing.gained > self.passing.lost
        return self.passing.chance <= _RISK or (self.lesser.chance <= _LESSER_RISK and not has_gained)
