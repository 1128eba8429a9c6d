"""What the readers take and give, and the tally of digits and units that Chinese and English share."""

import re
from decimal import Decimal
from typing import Generic, NamedTuple, TypeVar

V = TypeVar("V")

HAN = "\u3400-\u9fff"
WIDE_GROUP = "﹐"
"""Stands for a Chinese comma among full-width digits, which have no other comma to be grouped with."""

_WIDE_COMMA = re.compile("(?<=[０-９])，(?=[０-９])")
_PLAIN = (
    {code: chr(code - 0xFEE0).lower() for code in range(0xFF01, 0xFF5F) if chr(code) != "，"}
    | {code: chr(code).lower() for code in range(ord("A"), ord("Z") + 1)}
    | {
        ord(variant): usual
        for variant, usual in zip(
            "萬億兩倆俩貳參叄陸佰仟點負圓塊個號餘幾國時○⼀⼆⼋⼗⽉⽇‐‑‒–﹣⁄￥\u3000’",
            "万亿两两两贰叁叁陆百千点负圆块个号余几国时〇一二八十月日-----/¥ '",
            strict=True,
        )
    }
)


class Spelled(NamedTuple, Generic[V]):
    start: int
    end: int
    value: V
    scale: int = 1
    """What the words at a number's end multiplied it by."""


def plain(text: str) -> str:
    """The text in lower case, narrow forms and simplified numerals, with every character in its place."""
    return text.lower() if text.isascii() else _WIDE_COMMA.sub(WIDE_GROUP, text).translate(_PLAIN)


def before(pattern: re.Pattern[str], text: str, offset: int) -> re.Match[str] | None:
    """A match in the few characters before `offset`, of a pattern that ends in `\\Z`."""
    return pattern.search(text, max(0, offset - 16), offset)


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
