"""One text, and every place at which a value stands in it."""

import re
import unicodedata
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from datetime import date, datetime, time
from decimal import Context, Decimal
from functools import cached_property
from itertools import chain
from typing import Any

from surefit.base.wording import UNSPACED
from surefit.grounding import written
from surefit.grounding.sources import Place, Value
from surefit.grounding.typesetting import POWER, SOFT_HYPHENS, Folded, superscripts, unstruck
from surefit.grounding.words import Words, as_iban, has_right_check_digits, ibans
from surefit.grounding.written import Spelled, plain
from surefit.grounding.written.digits import DIGITS, follows_currency, read_digits
from surefit.grounding.written.numbers import is_endless

_UNSPACED, _POWER, _DIGITS = re.compile(f"[{UNSPACED}]"), re.compile(POWER), re.compile(DIGITS)
_UNBROKEN = re.compile(r"[A-Za-z]+|\d+|.", re.DOTALL)
_SOFTLY_JOINED = re.compile(rf"(?<=[^\W\d])[{SOFT_HYPHENS}]\s*[^\W\d]|(?<=[^\W\d][{SOFT_HYPHENS}])[^\W\d]")
_POINT = re.compile(r"(?<=\d)\.\d|(?<=\d\.)\d")


class Boundaries:
    """`is_mixed` says that the string has both letters and digits: "5" and "kg" stand in 5kg, "A5" not in A5X."""

    def __init__(self, text: str) -> None:
        self._text = text

    def all(self, is_mixed: bool) -> list[int]:
        starts = (found.start() for found in _UNBROKEN.finditer(self._text))
        return [*(offset for offset in starts if self.has(offset, is_mixed)), len(self._text)]

    def has(self, offset: int, is_mixed: bool) -> bool:
        text = self._text
        if offset in (0, len(text)):
            return True
        before, after = text[offset - 1], text[offset]
        if (before.isdecimal() or after.isdecimal()) and offset in self._inside_numbers:
            return False
        if unicodedata.combining(after) and not before.isspace():
            return False
        if before in SOFT_HYPHENS or after in SOFT_HYPHENS:
            return not _SOFTLY_JOINED.match(text, offset)
        if not _is_word_part(before):
            return True
        if not _is_word_part(after):
            return after.isascii() or not _POWER.match(text, offset)
        if before.isdecimal():
            return after.isalpha() and not is_mixed
        return after.isdecimal() and follows_currency(self._plain, offset)

    @cached_property
    def _plain(self) -> str:
        return plain(self._text)

    @cached_property
    def _inside_numbers(self) -> set[int]:
        """The offsets beside a point or a comma that no reading takes for punctuation."""
        inside = {found.start() for found in _POINT.finditer(self._plain)}
        for found in _DIGITS.finditer(self._plain):
            if not found[0].isdecimal():
                spans = [each[:2] for each in read_digits(self._plain, *found.span())]
                edges = {edge for span in spans for edge in span}
                inside |= {offset for start, end in spans for offset in range(start, end)} - edges
        return inside


def mixes_letters_and_digits(value: str) -> bool:
    return any(map(str.isdecimal, value)) and any(map(str.isalpha, value))


def _is_word_part(character: str) -> bool:
    if character.isascii():
        return character.isalnum()
    is_written = character.isalpha() or character.isdecimal() or unicodedata.category(character) in ("Mn", "Mc")
    return is_written and not _UNSPACED.match(character) and character != "\ufe0f"


_READERS: dict[type, Callable[[str], Iterable[Spelled[Any]]]] = {
    Decimal: written.read_numbers,
    date: written.read_dates,
    datetime: written.read_moments,
    time: written.read_times,
}
_BARE_NUMBER = re.compile(r"\d+(?:,\d{3})*(?:\.\d+)?")
_AMOUNT = re.compile(rf"(?:[$£¥￥€] ?)?{_BARE_NUMBER.pattern}(?: ?(?:°[CF]?|[℃℉度元%]|degrees))?")
_FEW = 200
"""Up to this many strings, searching for each in C beats one pass for all of them in Python."""
_HEAD = 4


class Wanted:
    """Values made ready, once, to be looked for in any number of texts."""

    def __init__(self, values: Iterable[Value]) -> None:
        self.ragged: set[str] = set()
        """Strings such as "well-", whose ends may fold differently in the text than they do alone."""
        self.by_folding: dict[str, list[tuple[str, Folded]]] = {}
        self.by_kind: dict[type, list[Value]] = {}
        for value in values:
            if not isinstance(value, str):
                self.by_kind.setdefault(type(value), []).append(value)
            elif (folded := Folded(unstruck(value).strip())).text.strip():
                if not all(end.isalpha() or end.isdecimal() for end in (value[0], value[-1])):
                    self.ragged.add(value)
                self.by_folding.setdefault(folded.text, []).append((value, folded))


class Source:
    """Each index is built when a value first needs it."""

    def __init__(self, text: str) -> None:
        self.text = unstruck(text)
        self._boundaries = Boundaries(self.text)
        self._readings: dict[type, list[Spelled[Any]]] = {}
        self._indexes: dict[type, dict[Value, list[Place]]] = {}

    def find(self, wanted: Wanted) -> Iterator[tuple[Value, list[Place]]]:
        """The values that stand here, each with its places in order."""
        for kind, values in wanted.by_kind.items():
            index = self._index(kind)
            yield from ((value, index[value]) for value in values if value in index)
        if not wanted.by_folding:
            return
        found: dict[str, list[Place]] = {}
        for text, starts in _search(self._folded.text, wanted.by_folding).items():
            for value, folded in wanted.by_folding[text]:
                if places := self._standing(value, (self._folded.original(start, folded) for start in starts)):
                    found[value] = places
        for value, starts in _search(self.text, wanted.ragged - found.keys()).items():
            if places := self._standing(value, ((start, start + len(value)) for start in starts)):
                found[value] = places
        if missed := [value for pairs in wanted.by_folding.values() for value, _ in pairs if value not in found]:
            found |= self._by_words(missed)
        yield from ((value, places) for value, places in found.items() if not self._is_cut_iban(value, places))

    def _is_cut_iban(self, value: str, places: list[Place]) -> bool:
        return bool((iban := as_iban(value)) and iban not in self._ibans) and all(
            start in self._iban_starts for start, _ in places
        )

    @cached_property
    def _iban_starts(self) -> set[int]:
        return {start for iban, places in self._ibans.items() if has_right_check_digits(iban) for start, _ in places}

    def _by_words(self, values: list[str]) -> dict[str, list[Place]]:
        """The strings that stand here with other marks between their words, or as an IBAN in other groups."""
        found = {value: self._ibans[iban] for value in values if (iban := as_iban(value)) and iban in self._ibans}
        by_folding: defaultdict[str, list[tuple[str, Words]]] = defaultdict(list)
        for value in values:
            if (words := Words.of_value(unstruck(value).strip())) and words.folded.text.strip():
                by_folding[words.folded.text].append((value, words))
        for text, starts in _search(self._words.folded.text, by_folding).items() if by_folding else ():
            for value, words in by_folding[text]:
                if places := self._standing(value, (self._words.original(start, words) for start in starts)):
                    found[value] = places
        return found

    def readings(self, kind: type) -> list[Spelled[Any]]:
        """All the numbers, or all the dates, in order."""
        if kind not in self._readings:
            self._readings[kind] = sorted(dict.fromkeys(_READERS[kind](self._plain)))
        return self._readings[kind]

    def misreadings(self) -> list[str]:
        """The amounts that stand nowhere as a string, because each time they have a sign or a scale."""
        texts = (self.text, self._plain)
        numbers = {
            found[0]: found.span()
            for each in texts
            for found in chain(_BARE_NUMBER.finditer(each), _AMOUNT.finditer(each))
        }
        doubted = {digits for digits, place in numbers.items() if not self._is_whole(*place)}
        return sorted(doubted - dict(self.find(Wanted(doubted))).keys())

    @cached_property
    def _plain(self) -> str:
        return written.plain(self.text)

    @cached_property
    def _folded(self) -> Folded:
        return Folded(self.text)

    @cached_property
    def _words(self) -> Words:
        return Words(self.text)

    @cached_property
    def _ibans(self) -> dict[str, list[Place]]:
        found: dict[str, list[Place]] = {}
        for iban, place in ibans(self._plain):
            found.setdefault(iban, []).append(place)
        return found

    def _index(self, kind: type) -> dict[Value, list[Place]]:
        if kind not in self._indexes:
            index: defaultdict[Value, list[Place]] = defaultdict(list)
            for start, end, value, _ in self.readings(kind):
                for each in _roundings(value) if kind is Decimal and is_endless(value) else [value]:
                    if not (places := index[each]) or places[-1][1] <= start:
                        places.append((start, end))
            self._indexes[kind] = dict(index)
        return self._indexes[kind]

    def _standing(self, value: str, places: Iterable[Place | None]) -> list[Place]:
        is_mixed, is_amount = mixes_letters_and_digits(value), _AMOUNT.fullmatch(value)
        is_boundary, marks = self._boundaries.has, superscripts(value)
        standing: list[Place] = []
        for start, end in filter(None, places):
            if self.text.startswith(value, start):  # with the footnote mark that it ends in
                end = max(end, start + len(value))
            if marks and not marks <= superscripts(self.text[start : end + len(marks)]):  # 2³ is not 2⁴
                continue
            is_apart = not standing or standing[-1][1] <= start
            is_cut_well = is_apart and is_boundary(start, is_mixed) and is_boundary(end, is_mixed)
            if is_cut_well and (not is_amount or self._is_whole(start, end)):
                standing.append((start, end))
        return standing

    def _is_whole(self, start: int, end: int) -> bool:
        """Whether a stretch says all of its number: "1.2" does not in 1.2万, nor "5度" in 零下5度."""
        if not (digits := _BARE_NUMBER.search(self._plain, start, end)):
            return True
        readings = self.readings(Decimal)
        after = bisect_left(readings, (digits.start() + 1,))
        around = [each for each in readings[max(0, after - 8) : after] if each.end >= digits.end()]
        bare = Decimal(digits[0].replace(",", ""))
        return not around or any(each.value == bare or start <= each.start < each.end <= end for each in around)


def _roundings(fraction: Decimal) -> set[Decimal]:
    """A third is 0.33, 0.333 and so on, up to what a float holds."""
    shortest = max(2, fraction.adjusted() + 3)
    return {Decimal(repr(float(fraction))), *(Context(prec=digits).plus(fraction) for digits in range(shortest, 18))}


def _search(text: str, strings: Collection[str]) -> defaultdict[str, list[int]]:
    """Every offset at which each string occurs."""
    found = defaultdict(list)
    for string, start in _one_by_one(text, strings) if len(strings) <= _FEW else _in_one_pass(text, strings):
        found[string].append(start)
    return found


def _one_by_one(text: str, strings: Collection[str]) -> Iterator[tuple[str, int]]:
    for string in strings:
        start = -1
        while (start := text.find(string, start + 1)) >= 0:
            yield string, start


def _in_one_pass(text: str, strings: Collection[str]) -> Iterator[tuple[str, int]]:
    """Looks up what stands at each offset: its first characters tell which lengths are worth trying."""
    lengths = defaultdict(set)
    for string in strings:
        lengths[string[:_HEAD]].add(len(string))
    for width in {len(head) for head in lengths}:
        initials = re.escape("".join({head[0] for head in lengths if len(head) == width}))
        for initial in re.compile(f"[{initials}]").finditer(text, 0, len(text) - width + 1):
            start = initial.start()
            for length in lengths.get(text[start : start + width], ()):
                if len(string := text[start : start + length]) == length and string in strings:
                    yield string, start
