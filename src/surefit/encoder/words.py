"""A text as the words that a passage may start and end at, and the values that a passage stands for."""

import re
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from datetime import date, datetime, time
from decimal import Decimal
from functools import cached_property
from typing import Any

from surefit.base.jsontext import Json
from surefit.base.wording import UNSPACED
from surefit.encoder.fields import TEXT, Field
from surefit.grounding import Value
from surefit.grounding.source import Boundaries, Source, mixes_letters_and_digits
from surefit.grounding.written.numbers import is_endless

_MARKS = "\u0300-\u036f\u0591-\u05bd\u064b-\u065f\u0900-\u0963\u0981-\u0de3"  # accents and vowel signs, which \w lacks
_WORD = re.compile(rf"\d+|(?:[^\W\d_{UNSPACED}]|[{_MARKS}])+|\S")
_JOINER, _ALNUM = "[-‐‑'’_@&/.]", rf"(?:[^\W_{UNSPACED}]|[{_MARKS}])"
_COMPOUND = re.compile(rf"{_ALNUM}++(?:(?!['’](?:s|d|m|ll|re|ve)\b){_JOINER}{_ALNUM}++)*+", re.IGNORECASE)
"""Such as Jean-Paul, O'Brien or INV-7. The 's of a possessive is no part of it."""
_LINE_BREAK = re.compile(r"(?<=\S)[^\S\n]*\n\s*")
DECIMAL_COMMA = re.compile(r"\d,(?:\d\d?|\d{4,})(?![\d.,])|\d\.\d{3},\d")
COMMA_STYLE = "decimal comma"
_THREE_PLACES = re.compile(r"(?<![\d.,])\d{1,3}([.,])\d{3}(?![.,]?\d)")
_NUMBER = re.compile(r"\d+(?:[.,](?!\d{3}(?!\d))\d+)?")  # a mark before three digits may be a point or not
_ZONE = re.compile(r"(?<=\d)Z\b|(?:(?<=[\dmM]) ?(?:UTC|GMT|\+\d\d:?\d\d)|(?<=:\d\d:\d\d) ?-\d\d:?\d\d(?!:))")
_WITH_ZONE = re.compile(r"(?:\d{4}-\d\d-\d\d[T ])?\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[-+]\d\d:\d\d)")
_ZONE_LEFT_OUT = "zone"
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
        self._readings: dict[type, dict[int, dict[Run, list[Value]]]] = {}
        self._boundaries = Boundaries(text)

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

    def cuts(self, run: Run, kind: str) -> set[str]:
        """What a passage leaves out of the words at its ends, such as "-based" or "A'", or of a time."""
        if kind != TEXT:
            return {_ZONE_LEFT_OUT} if "time" in kind and _ZONE.match(self.text, self.ends[run[1]]) else set()
        (first, last), (start, end), found = run, self._widened(run), set()
        if start < first and not "".join(self.words[first - 1 : first + 1]).isalnum():
            found.add("".join(map(_shape, self.words[max(start, first - 2) : first])))
        if last < end and not "".join(self.words[last : last + 2]).isalnum():
            found.add("".join(map(_shape, self.words[last + 1 : min(end, last + 2) + 1])))
        return found

    def whole(self, run: Run, field: Field) -> Run:
        """The number or the date that a passage points at. For a text, its words uncut, unless labels cut them so."""
        if field.kind == TEXT:
            return run if self.cuts(run, TEXT) <= set(field.cuts) else self._widened(run)
        if _WITH_ZONE.fullmatch(self.passage(run)) or not (near := self._near(run, field.kind)):
            return run
        first, last = max(run[0], min(near)[0]), min(run[1], max(last for _, last in near))
        if any(map(str.isdecimal, self.words[run[0] : first] + self.words[last + 1 : run[1] + 1])):
            return run
        covering = (each for each in near if each[0] <= first and last <= each[1])
        return min(covering, key=lambda each: each[1] - each[0], default=run)

    def value(self, run: Run, field: Field) -> Json:
        """None for a passage that is a part of a word, or has no one meaning."""
        if not self.cuts(run, field.kind) <= set(field.cuts):
            return None
        passage = self.passage(run)
        if field.kind == TEXT:  # quoting refuses the A5 of A5X too, but a run may leave it off
            edges, is_mixed = (self.starts[run[0]], self.ends[run[1]]), mixes_letters_and_digits(passage)
            return passage if all(self._boundaries.has(edge, is_mixed) for edge in edges) else None
        if "time" in field.kind and _ZONE.search(passage):
            return passage.replace(" ", "T") if _WITH_ZONE.fullmatch(passage) else None
        meanings = self.meanings(run, field.kind)
        seen = Counter({value: field.styles.get(style, 0) for value, style in meanings.items()})
        settled = [value for value, count in seen.items() if len(seen) == 1 or count > _SURE_STYLE * seen.total()]
        if COMMA_STYLE in field.styles and _THREE_PLACES.search(passage):
            digits = re.sub(r"[^\d,]", "", passage).replace(",", ".")  # grounding takes 1,250 for 1250
            settled = [value for value in settled if isinstance(value, Decimal) and f"{abs(value):f}" == digits]
        return _as_json(settled[0], field.kind) if settled else None

    def meanings(self, run: Run, kind: str) -> dict[Value, str]:
        """What a passage can stand for, each with the style of writing in which it does."""
        readings = self._near(run, kind)
        if run not in readings:
            return {}
        if kind in _READ_AS:
            return {value: _date_style(self.words[run[0] : run[1] + 1], value) for value in readings[run]}
        # 234.50 may be the end of 1 234.50. Only labels with the very same marks tell what such a number means.
        runs = [each for each in readings if each[0] <= run[0] and run[1] <= each[1]]
        start, end = self.starts[min(runs)[0]], self.ends[max(last for _, last in runs)]
        signs = [mark * (mark in "()-−") for mark in (self.text[start - 1 : start], self.text[end : end + 1])]
        marks = _NUMBER.sub("9", self.text[start:end].lower()).join(signs)
        values: list[Any] = sorted({value for each in runs for value in readings[each]})
        return {value: f"{marks} {place}/{len(values)}" for place, value in enumerate(values, 1)}

    def _near(self, run: Run, kind: str) -> dict[Run, list[Value]]:
        """The numbers, or the dates, that share a word with a passage."""
        if (wanted := _READ_AS.get(kind, Decimal)) not in self._readings:
            by_word = self._readings[wanted] = defaultdict(dict)
            for start, end, value, _ in Source(self.text).readings(wanted):
                first, last = self.run(start, end)
                for word in range(first, last + 1) if end - start <= _LONGEST_READ else ():
                    by_word[word].setdefault((first, last), []).append(value)
        return {at: values for word in range(run[0], run[1] + 1) for at, values in self._readings[wanted][word].items()}

    def _widened(self, run: Run) -> Run:
        return self._compounds.get(run[0], run)[0], self._compounds.get(run[1], run)[1]

    @cached_property
    def _compounds(self) -> dict[int, Run]:
        """By each of their words."""
        runs = (self.run(*each.span()) for each in _COMPOUND.finditer(self.text) if not each[0].isalnum())
        return {word: (first, last) for first, last in runs for word in range(first, last + 1)}


def _shape(word: str) -> str:
    """A name or a number stands for any other, and a word in lower case only for itself."""
    return "9" if word.isdecimal() else "A" if word[0].isupper() else word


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
