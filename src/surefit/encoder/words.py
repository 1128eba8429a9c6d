"""A text as the words that a passage may start and end at, and the values that a passage stands for."""

import re
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from datetime import date, datetime, time
from decimal import Decimal
from itertools import product
from typing import Any

from surefit.base.jsontext import Json
from surefit.base.wording import UNSPACED
from surefit.encoder.fields import Field
from surefit.grounding import Value
from surefit.grounding.source import Source
from surefit.grounding.written.numbers import is_endless

_MARKS = "\u0300-\u036f\u0591-\u05bd\u064b-\u065f\u0900-\u0963\u0981-\u0de3"  # accents and vowel signs, which \w lacks
_WORD = re.compile(rf"\d+|(?:[^\W\d_{UNSPACED}]|[{_MARKS}])+|\S")
_LINE_BREAK = re.compile(r"(?<=\S)[^\S\n]*\n\s*")
DECIMAL_COMMA = re.compile(r"\d,(?:\d\d?|\d{4,})(?![\d.,])|\d\.\d{3},\d")
COMMA_STYLE = "decimal comma"
_THREE_PLACES = re.compile(r"(?<![\d.,])\d{1,3}([.,])\d{3}(?![.,]?\d)")
_NUMBER = re.compile(r"\d+(?:[.,](?!\d{3}(?!\d))\d+)?")  # a mark before three digits may be a point or not
_REACH = 8  # words
_READ_AS: dict[str, type] = {"date": date, "time": time, "date-time": datetime}
_SURE_STYLE = 0.9
_LONGEST_READ = 200  # characters; JSON takes no integer of thousands of digits

LATER_TOKEN = 28
"""The shape of a word's later tokens. Words have the 27 before it, and the tokenizer's own tokens 0."""

Run = tuple[int, int]
"""The first and the last word of a passage."""


class Words:
    """A run of letters, a run of digits, a mark, and each character of a script that has no spaces."""

    def __init__(self, text: str) -> None:
        found = list(_WORD.finditer(text))
        self.text, self.words = text, [each[0] for each in found]
        self.starts, self.ends = [each.start() for each in found], [each.end() for each in found]
        self._readings: dict[type, dict[Run, list[Value]]] = {}

    def shapes(self) -> list[int]:
        """What most tokenizers drop: each word's capitals, and whether a space or a line break is on either side."""
        between = (self.text[end:start] for end, start in zip(self.ends, self.starts[1:], strict=False))
        gaps = [2, *(bool(gap) + ("\n" in gap) for gap in between), 2]
        return [
            1 + word[0].isupper() + (len(word) > 1 and word.isupper()) + 3 * before + 9 * after
            for word, before, after in zip(self.words, gaps, gaps[1:], strict=False)
        ]

    def run(self, start: int, end: int) -> Run:
        """The words that these offsets touch."""
        return bisect_right(self.ends, start), bisect_left(self.starts, end) - 1

    def passage(self, run: Run) -> str:
        return _LINE_BREAK.sub(" ", self.text[self.starts[run[0]] : self.ends[run[1]]])

    def value(self, run: Run, field: Field) -> Json:
        """A passage that has no one meaning is given with a mark, so that the contract refuses it."""
        if not field.styles:
            return self.passage(run)
        meanings = self.meanings(run, field.kind)
        seen = Counter({value: field.styles.get(style, 0) for value, style in meanings.items()})
        settled = [value for value, count in seen.items() if len(seen) == 1 or count > _SURE_STYLE * seen.total()]
        if COMMA_STYLE in field.styles and _THREE_PLACES.search(self.passage(run)):
            digits = re.sub(r"[^\d,]", "", self.passage(run)).replace(",", ".")  # grounding takes 1,250 for 1250
            settled = [value for value in settled if isinstance(value, Decimal) and f"{abs(value):f}" == digits]
        return _as_json(settled[0], field.kind) if settled else f"{self.passage(run)} (?)"

    def meanings(self, run: Run, kind: str) -> dict[Value, str]:
        """What a passage can stand for, each with the style of writing in which it does."""
        readings = self._read(_READ_AS.get(kind, Decimal))
        if run not in readings:
            return {}
        if kind in _READ_AS:
            return {value: _date_style(self.words[run[0] : run[1] + 1], value) for value in readings[run]}
        # 234.50 may be the end of 1 234.50. Only labels with the very same marks tell what such a number means.
        around = product(range(run[0] - _REACH, run[0] + 1), range(run[1], run[1] + _REACH + 1))
        runs = [each for each in around if each in readings]
        start, end = self.starts[runs[0][0]], self.ends[max(last for _, last in runs)]
        signs = [mark * (mark in "()-−") for mark in (self.text[start - 1 : start], self.text[end : end + 1])]
        marks = _NUMBER.sub("9", self.text[start:end].lower()).join(signs)
        values: list[Any] = sorted({value for each in runs for value in readings[each]})
        return {value: f"{marks} {place}/{len(values)}" for place, value in enumerate(values, 1)}

    def _read(self, wanted: type) -> dict[Run, list[Value]]:
        """Every passage that is a number, or every one that is a date."""
        if wanted not in self._readings:
            found = self._readings[wanted] = defaultdict(list)
            for start, end, value, _ in Source(self.text).readings(wanted):
                if end - start <= _LONGEST_READ:
                    found[self.run(start, end)].append(value)
        return self._readings[wanted]


def _date_style(words: list[str], moment: Value) -> str:
    """How a date is laid out, and which part its first number is. `May 4, 2026` says nothing of `04/05/26`."""
    layout = " ".join(
        ("yyyy" if len(each) > 2 else "n") if each.isdecimal() else "a" for each in words if each.isalnum()
    )
    first = next((int(each) for each in words if each.isdecimal()), -1)
    parts = [part for part in ("year", "month", "day", "hour") if getattr(moment, part, None) in (first, first + 2000)]
    return f"{layout}: {' '.join(parts)}"


def _as_json(value: Value, kind: str) -> Json:
    if not isinstance(value, Decimal):
        return str(value) if isinstance(value, str) else value.isoformat()
    if is_endless(value):
        value = Decimal(repr(float(value)))
    if kind == "decimal":
        return f"{value:f}"
    if value == value.to_integral_value():
        return int(value)
    return float(value) if Decimal(repr(float(value))) == value else value
