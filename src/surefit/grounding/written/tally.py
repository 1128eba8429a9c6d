"""Adds up digits and the units that multiply them, which Chinese and English do alike."""

from decimal import Decimal
from typing import NamedTuple

from surefit.grounding.written.reading import Spelled


class _Term(NamedTuple):
    unit: int
    value: Decimal
    end: int


class RunningTotal:
    """A number being read from left to right. A step that returns False belongs to the next number."""

    def __init__(self, start: int, head: Spelled[Decimal] | None = None) -> None:
        self.start = start
        self.end = head.end if head else start
        self.pending = head.value if head else None
        """The digits that no unit has multiplied yet."""
        self._terms: list[_Term] = []
        self._scale = 1

    @property
    def last_unit(self) -> int:
        """0 before the first."""
        return self._terms[-1].unit if self._terms else 0

    def add(self, value: Decimal, end: int) -> bool:
        if self.pending is not None or (self._terms and (value >= self.last_unit or self._total() % self.last_unit)):
            return False
        self.pending, self.end, self._scale = value, end, 1
        return True

    def add_fraction(self, value: Decimal, end: int) -> None:
        self.pending, self.end, self._scale = (self.pending or 0) + value, end, 1

    def multiply(self, unit: int, end: int) -> bool:
        higher = [term for term in self._terms if term.unit >= unit]
        lower = [term.value for term in self._terms[len(higher) :]]
        is_bare = self.pending is None and not lower
        if is_bare and higher and unit != 10:  # the 千 of 1万千瓦
            return False
        value = unit * (Decimal(1) if is_bare else sum(lower, self.pending or Decimal(0)))
        if higher and (higher[-1].unit == unit or value >= higher[-1].unit):  # one hundred and two hundred
            self._terms, self.pending, self.end = higher, None, higher[-1].end
            return False
        self._terms, self.pending, self.end = [*higher, _Term(unit, value, end)], None, end
        self._scale *= unit if unit > 10 else 1
        return True

    def reading(self) -> Spelled[Decimal]:
        return Spelled(self.start, self.end, self._total(), self._scale)

    def _total(self) -> Decimal:
        return sum((term.value for term in self._terms), self.pending or Decimal(0))
