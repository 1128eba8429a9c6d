"""Joins one list as two overlapping parts gave it. An item that both saw counts once, and a repeat stays."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from surefit.base.jsontext import Path
from surefit.base.paths import part_at
from surefit.grounding.sources import Place
from surefit.schema import Field
from surefit.split.cutting import Part
from surefit.split.merging import Dispute, Found, is_empty, key_of, merged, stated

_SENTENCE = re.compile(r"(?:[^\n。！？.]|\.(?=\S))+")
_DIGITS = re.compile(r"\d+")

Pairs = dict[int, int]
"""For the index of an item in the earlier list, that of the same item in the later one."""


class Unsure(Exception):
    """The two lists do not prove how they join. With `needs_count`, the items of the overlap alone would."""

    def __init__(self, needs_count: bool = False) -> None:
        self.needs_count = needs_count


@dataclass(frozen=True, eq=False)
class Item:
    found: Found
    own: dict[Path, Place]
    """Its places, less those that other items share, such as a heading's."""

    @property
    def key(self) -> Hashable:
        return self.found.key

    @cached_property
    def extent(self) -> Place | None:
        """From its first value to its last, less what its part was only shown ahead. None if no value was found."""
        part = self.found.part
        places = [each for each in self.own.values() if each[0] >= part.start or not part.shows(each)]
        return (min(places)[0], max(end for _, end in places)) if places else None

    @cached_property
    def list_end(self) -> int:
        """Where the last value of a list inside it ends; 0 if it has none."""
        return max((end for path, (_, end) in self.own.items() if int in map(type, path)), default=0)

    @property
    def headings(self) -> list[Place]:
        """The places that it shares."""
        return [place for path, place in self.found.places.items() if path not in self.own]


def items_of(found: Sequence[Found]) -> list[Item]:
    first: dict[Place, Found] = {}
    shared = {
        place
        for each in found
        for place in each.places.values()
        if (other := first.setdefault(place, each)) is not each and other.key != each.key
    }
    owns = ({path: place for path, place in each.places.items() if place not in shared} for each in found)
    return [Item(each, own or dict(each.places)) for each, own in zip(found, owns, strict=True)]


@dataclass(frozen=True)
class Seam:
    """A list's items up to the end of one part, and those of the next part, which overlaps it."""

    field: Field
    text: str
    earlier: Sequence[Item]
    before: Part
    later: Sequence[Item]
    after: Part
    is_set: bool = False
    """Equal items count once wherever they stand, so none can be doubled."""
    bounds: Place | None = None
    """Of the item that holds the list, if one does."""

    def by_place(self) -> Pairs:
        """Raises `Unsure` where an item that only one part puts in the overlap may be a double or a fragment."""
        pairs = dict(self._pairs)
        if self.is_set:
            return pairs
        ours = _reaching(self.earlier, lambda extent: extent[1] <= self.after.start)
        backwards = _reaching(self.later[::-1], lambda extent: extent[0] >= self.before.end)
        theirs = [len(self.later) - 1 - index for index in reversed(backwards)]
        if pairs and [self.earlier[at].key for at in ours] == [self.later[at].key for at in theirs]:
            pairs |= {one: other for one, other in zip(ours, theirs, strict=True) if not self.earlier[one].own}
        settled = {*pairs, *self._surplus[0]}, {*pairs.values(), *self._surplus[1]}
        odd_ours = [self.earlier[at] for at in ours if at not in settled[0]]
        odd_theirs = [self.later[at] for at in theirs if at not in settled[1]]
        is_unplaced = odd_ours and odd_theirs and not all(item.own for item in (*odd_ours, *odd_theirs))
        if is_unplaced or _resembles(odd_ours, self.later) or _resembles(odd_theirs, self.earlier):
            raise Unsure(needs_count=True)
        if not (self._is_counted(pairs) and _is_in_turn(self.earlier, ours) and _is_in_turn(self.later, theirs)):
            raise Unsure(needs_count=True)
        return pairs

    def by_count(self, overlap: Sequence[Item]) -> Pairs:
        """For the items that the overlap gave when it was asked alone: they end the one list and start the other."""
        first, last = len(self.earlier) - len(overlap), len(overlap) - 1
        pairs = {first + index: index for index in range(len(overlap))}
        if first < 0 or last >= len(self.later) or not self._is_counted(pairs):
            raise Unsure
        for index, (one, between, other) in enumerate(zip(self.earlier[first:], overlap, self.later, strict=False)):
            # The overlap may have only the end of its first item, and only the start of its last.
            is_ours = one.key == between.key or (index == 0 and is_piece(between, one))
            if not (is_ours and (other.key == between.key or (index == last and is_piece(between, other)))):
                raise Unsure
        return pairs

    def joined(self, pairs: Pairs) -> list[Item]:
        """Raises `Unsure` if the later part lacked its context, or only one part saw a doubled item at the cut."""
        self._check_context(pairs)
        dropped, taken = self._surplus if pairs == self._pairs else (set(), set())
        last = len(self.earlier) - 1
        taken = taken | set(pairs.values())
        if is_doubled(self.earlier[-2:]) and ({last - 1, last} - dropped - pairs.keys() or pairs.get(last) == 1):
            raise Unsure
        if is_doubled(self.later[:2]) and {0, 1} - taken:
            raise Unsure
        unpaired = deque(index for index in range(len(self.later)) if index not in taken)
        items: list[Item] = []
        for index, item in enumerate(self.earlier):
            # An item that the earlier part passed over goes before the next one that both have.
            while unpaired and unpaired[0] < pairs.get(index, 0):
                items.append(self.later[unpaired.popleft()])
            if index not in dropped:
                items.append(self._united(item, self.later[pairs[index]]) if index in pairs else item)
        return items + [self.later[index] for index in unpaired]

    @cached_property
    def _pairs(self) -> Pairs:
        pairs: Pairs = {}
        taken: set[int] = set()
        for is_equal in (True, False):
            for one, other, shared in self._touching:
                ours, theirs = self.earlier[one], self.later[other]
                if one in pairs or other in taken or (ours.key == theirs.key) != is_equal:
                    continue
                common = (path for path in ours.own if path in theirs.own and int not in map(type, path))
                apart = sum(not _overlap(ours.own[path], theirs.own[path]) for path in common)
                if shared + is_equal > apart:
                    pairs[one] = other
                    taken.add(other)
        return pairs

    @cached_property
    def _touching(self) -> list[tuple[int, int, int]]:
        """The indexes of two items that have places in common, and how many they have."""
        by_edge: defaultdict[int, list[int]] = defaultdict(list)  # a cut may have taken a value's start, or its end
        for index, item in enumerate(self.later):
            for start, end in item.own.values():
                if start < self.before.end:
                    by_edge[start].append(index)
                    by_edge[-end].append(index)
        found = []
        for index, item in enumerate(self.earlier):
            places = (place for place in item.own.values() if place[0] in by_edge or -place[1] in by_edge)
            others = Counter(other for start, end in places for other in {*by_edge[start], *by_edge[-end]})
            found += [(index, other, shared) for other, shared in others.most_common()]
        return found

    @cached_property
    def _surplus(self) -> tuple[set[int], set[int]]:
        """In each list, the items at the cut that say again, or in part, what the other list has once and whole."""
        pairs, last = self._pairs, len(self.earlier) - 1
        paired = set(pairs.values())
        ours, theirs = set(), set()
        for one, other, _ in self._touching:
            early, late = self.earlier[one], self.later[other]
            if one == last and one not in pairs:
                is_echo = early.key == late.key and other in paired
                if is_echo or not all(map(self.before.shows, late.own.values())):
                    ours.add(one)
            if other <= 1 and other not in paired:
                is_echo = early.key == late.key and one in pairs
                if is_echo or (other == 0 and not all(map(self.after.shows, early.own.values()))):
                    theirs.add(other)
        return ours, theirs

    def _is_counted(self, pairs: Pairs) -> bool:
        """False where the overlap holds only repeated rows, and a part gave more or fewer of those than it has.

        No place tells which of several equal rows was passed over, so the lists might join one row off.
        """
        return not pairs or any(
            self._has_all_twins(self.earlier[one], self.earlier, self.before)
            and self._has_all_twins(self.later[other], self.later, self.after)
            for one, other in pairs.items()
        )

    def _has_all_twins(self, item: Item, items: Sequence[Item], part: Part) -> bool:
        if not item.extent:
            return True
        start, end = item.extent
        written = self.text[start:end]
        first, last = self.bounds or (part.start, part.end)
        first, last = max(first, part.start), min(last, part.end)
        if self.text.count(written, first, last) <= 1:
            return True
        equal = (each for each in items if each.found.value == item.found.value)
        twins = [each.extent for each in equal if each.extent and part.shows(each.extent)]
        if len(twins) > len(set(twins)):
            return False
        if self.text.count(written, first, last) <= len(twins):
            return True
        alone = re.compile(rf"(?<![A-Za-z\d]){re.escape(written)}(?![A-Za-z\d])")
        sentences = [each for each in _SENTENCE.finditer(self.text, first, last) if alone.search(each[0])]
        shapes = [_DIGITS.sub("0", each[0].strip()) for each in sentences]
        own = (shape for shape, each in zip(shapes, sentences, strict=True) if each.start() <= start < each.end())
        return shapes.count(next(own, "")) <= len(twins)

    def _check_context(self, pairs: Pairs) -> None:
        """The later part may lack the start of the last item that both have, or a heading that its items are under."""
        if self.earlier and self.earlier[-1].list_end > self.after.start and len(self.earlier) - 1 not in pairs:
            raise Unsure
        if pairs:
            ours, theirs = self.earlier[last := max(pairs)], self.later[pairs[last]]
            unseen = [path for path, place in ours.found.places.items() if not self.after.shows(place)]
            for path in (path for path in unseen if int not in map(type, path)):
                if key_of(part_at(ours.found.value, path)) != key_of(part_at(theirs.found.value, path)):
                    raise Unsure
        elif self.earlier and not all(map(self.after.shows, self.earlier[-1].headings)):
            shared = self.earlier[-1].found.places.keys() - self.earlier[-1].own.keys()
            if not self.later or any(is_empty(part_at(self.later[0].found.value, path)) for path in shared):
                raise Unsure

    def _united(self, one: Item, other: Item) -> Item:
        """Each fills the other's gaps. Where they differ, the part that saw more around the item is right."""
        places = [*one.own.values(), *other.own.values()]
        is_whole = all(map(self.after.shows, one.own.values())) and all(map(self.before.shows, other.own.values()))
        if one.key == other.key and (is_whole or not one.list_end):
            return Item(replace(one.found, part=self.after), {**one.own})
        lead = min(places)[0] - self.after.start if places else 0
        trail = self.before.end - max((end for _, end in places), default=0)
        better = other.found if lead > trail else one.found

        def choose(dispute: Dispute) -> Found:
            return max(dispute.rivals, key=lambda rival: rival.key == key_of(part_at(better.value, dispute.path)))

        def join(path: Path, field: Field) -> list[Found]:
            earlier, later = items_of(one.found.items_at(path)), items_of(other.found.items_at(path))
            is_set, bounds = bool(field.keyword("uniqueItems")), (min(places)[0], max(places)[1]) if places else None
            seam = replace(self, field=field, earlier=earlier, later=later, is_set=is_set, bounds=bounds)
            return [item.found for item in seam.joined(seam.by_place())]

        assert self.field.item
        found = merged(self.field.item, [one.found, other.found], choose, join) or one.found
        shared = {*one.headings, *other.headings}
        own = {path: place for path, place in found.places.items() if place not in shared}
        return Item(replace(found, part=self.after), own)


def _reaching(items: Sequence[Item], is_outside: Callable[[Place], bool]) -> list[int]:
    """The indexes of the items that may be in the overlap. One with no place may be, unless a later one is not."""
    outside = [bool(item.extent and is_outside(item.extent)) for item in items]
    last = max((index for index, each in enumerate(outside) if each), default=-1)
    return [index for index, item in enumerate(items) if not outside[index] and (item.own or index > last)]


def _resembles(odd: Sequence[Item], others: Sequence[Item]) -> bool:
    """Whether an item that only one part has is equal to one of the other part's, or stands partly where one does."""
    keys = {item.key for item in odd if item.own}
    starts = {start for item in odd for start, _ in item.own.values()}
    return bool(keys) and any(item.key in keys or any(at in starts for at, _ in item.own.values()) for item in others)


def _is_in_turn(items: Sequence[Item], overlap: Sequence[int]) -> bool:
    """Whether places are to be trusted: in a list with repeats, only if they are in the list's order."""
    near = items[max(0, overlap[0] - 1) : overlap[-1] + 2] if overlap else []
    starts = [item.extent[0] for item in near if item.extent]
    return starts == sorted(starts) or len({item.key for item in items}) == len(items)


def is_doubled(items: Sequence[Item]) -> bool:
    """Whether one mention gave two equal items."""
    return len(items) == 2 and bool(items[0].own) and items[0].own == items[1].own and items[0].key == items[1].key


def is_piece(piece: Item, whole: Item) -> bool:
    given, values = stated(piece.found.value), stated(whole.found.value)
    return bool(given) and all(key_of(values.get(path)) == key_of(value) for path, value in given.items())


def _overlap(one: Place, other: Place) -> bool:
    return one[0] < other[1] and other[0] < one[1]
