"""Which of a value's occurrences is its own: the one among its siblings, and the next unused one for a repeat."""

import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from decimal import Decimal
from enum import IntEnum
from typing import NamedTuple

from surefit.base.jsontext import Path
from surefit.grounding.sources import Place, Value

# Only so many siblings and occurrences are weighed for each value, and only so far, which keeps the cost linear.
_SIBLINGS = 8
_TRIED = 8
_REACH = 1000


class _Within(IntEnum):
    """The smallest stretch that holds two places."""

    QUOTE = 0
    PHRASE = 1
    SENTENCE = 2
    LINE = 3
    PARAGRAPH = 4
    TEXT = 5
    NOTHING = 6
    """Worse than any distance, as the 14 of a date is for the temperature."""


_BREAKS = {
    _Within.TEXT: re.compile(r"\n\s*\n"),
    _Within.PARAGRAPH: re.compile(r"\n"),
    _Within.LINE: re.compile(r"[.!?;]\s|[。！？；]"),
    _Within.SENTENCE: re.compile(r",\s|[，、]"),
}
_ANY_BREAK = re.compile(r"\n|[.!?;]\s|[。！？；]")


_Leads = dict[Place, bool]
"""For a sibling's place, whether a value is expected before it."""


class _Placed(NamedTuple):
    place: Place
    value: Value


def choose(values: Sequence[tuple[Path, Value]], places: Mapping[Value, list[Place]], text: str) -> list[Place | None]:
    """A place for each value that has any. `values` come in the order of the data."""
    records: defaultdict[Path, dict[int, Value]] = defaultdict(dict)
    for index, (path, value) in enumerate(values):
        if places[value]:
            records[_item_of(path) or path[:-1]][index] = value
    if in_turn := _in_turn(values, records, places, text):
        return in_turn
    chooser = _Chooser(Counter(value for _, value in values), places, text)
    chosen: list[Place | None] = [None] * len(values)
    placed: dict[Path, list[_Placed]] = {}
    cursors: dict[Path, int] = {}
    layouts: dict[Path, dict[Path, Place]] = {}
    for key in _parents_first(records):
        ancestors = [key[:length] for length in reversed(range(len(key)))]
        parent = next((each for each in ancestors if each in placed), None)
        context = [] if parent is None else placed[parent]
        # An item is looked for after the one before it, or else from where its parent starts.
        cursor = next((cursors[each] for each in ancestors if each in cursors), 0)
        # Items of a list tend to be laid out alike, so each is compared with the one before it.
        fields = {index: values[index][0][len(key) :] for index in records[key]}
        previous = layouts.get(key[:-1], {})
        layout = {index: previous[field] for index, field in fields.items() if field in previous}
        record = chooser.place(records[key], context, cursor, layout, is_nested=bool(parent))
        layouts[key[:-1]] = {fields[index]: each.place for index, each in record.items()}
        for index, each in record.items():
            chosen[index] = each.place
        placed[key] = list(record.values())[:_SIBLINGS]
        if key:
            cursors[key] = min(each.place[0] for each in placed[key])
        for length, step in enumerate(key):
            if isinstance(step, int) and length >= len(parent or ()):  # the lists between the parent and the item
                cursors[key[:length]] = placed[key][0].place[0]
    return chosen


def _in_turn(
    values: Sequence[tuple[Path, Value]],
    records: Mapping[Path, dict[int, Value]],
    places: Mapping[Value, list[Place]],
    text: str,
) -> list[Place | None] | None:
    """The usual case of a long list: each use of a value has its occurrence, and in turn they keep records together."""
    uses = Counter(value for _, value in values)
    if any(len(places[value]) != count for value, count in uses.items()):
        return None
    turns = {value: iter(places[value]) for value in uses}
    chosen = [next(turns[value]) for _, value in values]
    for record in records.values():
        own = [chosen[index] for index in record]
        start, end = min(own)[1], max(own)[0]
        if end - start > _REACH or _ANY_BREAK.search(text, start, end):
            return None
    is_flat = len({key[:-1] for key in records}) == 1
    return [*chosen] if is_flat and all(len(record) > 1 for record in records.values()) else None


def _item_of(path: Path) -> Path:
    """The innermost list item on a path. Its values belong together, however they are nested."""
    while path and not isinstance(path[-1], int):
        path = path[:-1]
    return path


def _parents_first(records: Mapping[Path, object]) -> list[Path]:
    keys = (key[:length] for key in records for length in range(len(key) + 1))
    return list(dict.fromkeys(key for key in keys if key in records))


class _Chooser:
    def __init__(self, wanted: Counter[Value], places: Mapping[Value, list[Place]], text: str) -> None:
        self._wanted = wanted
        self._places = places
        self._unused = {value: list(places[value]) for value in wanted}
        self._text = text

    def place(
        self, record: dict[int, Value], context: list[_Placed], cursor: int, layout: dict[int, Place], is_nested: bool
    ) -> dict[int, _Placed]:
        """The value with the fewest occurrences fixes where the record is, and the others gather round it."""
        first, *others = order = sorted(record, key=lambda index: self._rarity(record[index]))
        siblings = [record[index] for index in others[:_SIBLINGS]]
        placed = {first: self._use(record[first], self._anchor(record[first], siblings, context, cursor, is_nested))}
        for count, index in enumerate(others, 1):
            recent = [first, *order[max(1, count - _SIBLINGS) : count]]
            known = [each for each in recent if each in layout and index in layout]
            leads = {placed[each].place: layout[index] < layout[each] for each in known}
            order_given = {placed[each].place: index < each for each in recent}
            place = self._nearest(record[index], [placed[each] for each in recent], leads, order_given)
            placed[index] = self._use(record[index], place)
        return placed

    def _rarity(self, value: Value) -> tuple[int, bool, int]:
        start, end = (places := self._places[value])[0]
        return len(places), isinstance(value, Decimal), start - end

    def _use(self, value: Value, place: Place) -> _Placed:
        if not self._is_used(value, place):
            del self._unused[value][bisect_left(self._unused[value], place)]
        self._wanted[value] -= 1
        return _Placed(place, value)

    def _available(self, value: Value) -> list[Place]:
        return self._unused[value] or self._places[value]

    def _is_used(self, value: Value, place: Place) -> bool:
        index = bisect_left(self._unused[value], place)
        return self._unused[value][index : index + 1] != [place]

    def _anchor(
        self, value: Value, siblings: list[Value], context: list[_Placed], cursor: int, is_nested: bool
    ) -> Place:
        places = self._available(value)
        if len(self._places[value]) == 1:
            return places[0]

        def cost(place: Place) -> tuple[int, int]:
            here = _Placed(place, value)
            to_siblings = sum(
                min(self._within(_Placed(each, sibling), here) for each in _around(self._available(sibling), place))
                for sibling in siblings
            )
            to_parent = min((self._within(here, each) for each in context), default=_Within.TEXT)
            # A field of the whole answer, such as its title, says nothing of where an item is unless it holds it.
            return to_siblings, to_parent if is_nested else to_parent != _Within.QUOTE

        following = bisect_left(places, (cursor,))
        candidates = places[following : following + _TRIED] + places[max(0, following - 1) : following]
        for other in [each.place for each in context] + [self._places[each][0] for each in siblings[:1]]:
            candidates += sorted(_around(places, other))
        if siblings:  # this item may share the mention that the one before it took
            candidates += sorted(_around(self._places[value], (cursor, cursor)))
        return min(dict.fromkeys(candidates), key=cost) if siblings or context else candidates[0]

    def _nearest(self, value: Value, siblings: list[_Placed], leads: _Leads, order_given: _Leads) -> Place:
        """`leads` come from the item before. Without one, the lines of a form are taken to be in `order_given`."""
        places, unused = self._places[value], self._unused[value]
        if len(places) == 1:
            return places[0]
        spare = len(unused) - self._wanted[value]

        def cost(place: Place) -> tuple[int, bool, int, int, int]:
            within = min(self._within(_Placed(place, value), each) for each in siblings)
            is_used = self._is_used(value, place)
            if spare < 0 and any(place == each.place for each in siblings):
                within = _Within.SENTENCE
            elif is_used and within > _Within.SENTENCE:  # items share a mention only within its sentence
                within = _Within.NOTHING
            expected = leads or (order_given if within == _Within.PARAGRAPH else {})
            if not expected and within == _Within.SENTENCE:  # what is said of a name follows it
                expected = {siblings[0].place: False}
            out_of_turn = sum((place < other) != is_before for other, is_before in expected.items())
            gap = min(max(place[0] - each.place[1], each.place[0] - place[1]) for each in siblings)
            in_order = place[0] if spare == 0 else 0  # an occurrence for each use, and none over
            return within, is_used, in_order, out_of_turn, gap

        candidates = {near for each in siblings for some in (places, unused) for near in _around(some, each.place)}
        return min(sorted(candidates), key=cost)

    def _within(self, one: _Placed, other: _Placed) -> _Within:
        start, end = min(one.place[1], other.place[1]), max(one.place[0], other.place[0])
        if start > end:  # they overlap
            outer = max(one, other, key=lambda each: each.place[1] - each.place[0])
            if one.place == other.place:
                return _Within.TEXT if one.value == other.value else _Within.QUOTE
            return _Within.QUOTE if isinstance(outer.value, str) else _Within.NOTHING
        if end - start > _REACH:
            return _Within.TEXT
        return next((within for within, mark in _BREAKS.items() if mark.search(self._text, start, end)), _Within.PHRASE)


def _around(places: Sequence[Place], other: Place) -> set[Place]:
    """The places next before another, first inside it and next after it."""
    first, after = bisect_left(places, other[:1]), bisect_left(places, other[1:])
    return {*places[max(0, first - 1) : first + 1], *places[after : after + 1]}
