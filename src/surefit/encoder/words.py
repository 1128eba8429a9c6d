"""A text as the words that a passage may start and end at, and the values that a passage stands for."""

import re
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from datetime import date, datetime, time
from decimal import Decimal

from surefit.base.jsontext import Json
from surefit.base.wording import UNSPACED
from surefit.encoder.fields import Field
from surefit.grounding import Value
from surefit.grounding.source import Source
from surefit.grounding.written.numbers import is_endless

_MARKS = "\u0300-\u036f\u0591-\u05bd\u064b-\u065f\u0900-\u0963\u0981-\u0de3"  # accents and vowel signs, which \w lacks
_WORD = re.compile(rf"\d+|(?:[^\W\d_{UNSPACED}]|[{_MARKS}])+|\S")
_LINE_BREAK = re.compile(r"(?<=\S)[^\S\n]*\n\s*")
_DIGITS = re.compile(r"(\d+(?:[.,]\d+)*?)(?:([.,])(\d+))?(?![.,]?\d)")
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

    def readings(self, kind: str) -> dict[Run, list[Value]]:
        """Every passage that is a number, or a date, with all that it can mean."""
        if (wanted := _READ_AS.get(kind, Decimal)) not in self._readings:
            found = self._readings[wanted] = defaultdict(list)
            for start, end, value, _ in Source(self.text).readings(wanted):
                if end - start <= _LONGEST_READ and value not in (values := found[self.run(start, end)]):
                    values.append(value)
        return self._readings[wanted]

    def value(self, run: Run, field: Field) -> Json:
        """A passage that has no one reading is given as it stands, so that the contract refuses it."""
        passage = self.passage(run)
        if not field.styles:
            return passage
        values = self.readings(field.kind).get(run, [])
        if field.kind == "integer":
            values = [value for value in values if isinstance(value, Decimal) and value == value.to_integral_value()]
        if len(values) > 1:
            seen = Counter({value: field.styles.get(style_of(passage, value), 0) for value in values})
            values = [value for value, count in seen.items() if count > _SURE_STYLE * seen.total()]
        if values:
            return _as_json(values[0], field.kind)
        return f"{passage} (?)"  # as a decimal, 1.234 alone would pass


def style_of(passage: str, value: Value) -> str:
    """What tells apart the readings of one passage: which part of a date comes first, or what its marks did."""
    if not (digits := _DIGITS.search(passage)):
        return ""
    if isinstance(value, Decimal):
        plain = Decimal(f"{re.sub('[.,]', '', digits[1])}.{digits[3] or 0}")
        return f"{digits[2] or ''}{'%' * ('%' in passage)} {(value / plain if plain else plain).normalize():.3g}"
    first = Decimal(re.split("[.,]", digits[1])[0])
    parts = [part for part in ("year", "month", "day", "hour") if getattr(value, part, -1) in (first, first + 2000)]
    return " ".join(parts)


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
