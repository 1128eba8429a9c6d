"""The parts' lists as one. What two parts saw in their overlap counts once, and what the text repeats stays."""

import heapq
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace

from surefit.documents.splitting.cutting import Part
from surefit.documents.splitting.found import Found
from surefit.grounding.values import Place


def joined(lists: Sequence[Found], unite: Callable[[Found, Found], Found]) -> list[Found]:
    """`unite` makes one item of two differing accounts of it."""
    done: list[Found] = []
    recent: list[Found] = []  # from the first item of the latest part on
    seen: set[Hashable] = set()
    latest: Part | None = None
    for each in lists:
        part = each.part
        items = [item for item in each.children.values() if not (_is_in_header(item) and item.key in seen)]
        seen.update(item.key for item in items)
        pairs = _doubled(recent, items, part, latest.end) if latest and part.start < latest.end else {}
        for earlier, later in pairs.items():
            one, other = recent[earlier], items[later]
            recent[earlier] = replace(one if one.key == other.key else unite(one, other), part=part)
        doubled = set(pairs.values())
        new = [item for index, item in enumerate(items) if index not in doubled]
        both = [item for _, item in heapq.merge(_by_place(recent), _by_place(new), key=lambda pair: pair[0])]
        first = next((index for index, item in enumerate(both) if item.part is part), len(both))
        done += both[:first]
        recent, latest = both[first:], part
    return done + recent


def _is_in_header(item: Found) -> bool:
    """A table's first row may have been taken for its header, and carried into the part."""
    return bool(item.places) and all(end <= item.part.start for _, end in item.places.values())


def _by_place(items: Iterable[Found]) -> Iterator[tuple[int, Found]]:
    """So that an item which only the later part saw in the overlap goes between its neighbours."""
    for item in items:
        yield max((start for start, _ in item.places.values()), default=item.part.start), item


def _doubled(earlier: list[Found], later: list[Found], part: Part, overlap_end: int) -> dict[int, int]:
    """The indexes of the items that both lists have from the overlap."""
    leading = next((index for index, item in enumerate(later) if _reaches_past(item, overlap_end)), len(later))
    ours, theirs = [item.key for item in earlier], [item.key for item in later[:leading]]
    count = next((n for n in range(min(len(ours), leading), 0, -1) if ours[-n:] == theirs[:n]), 0)
    pairs = {len(ours) - count + index: index for index in range(count)}
    # Where the one list does not simply end as the other starts, the places decide.
    open_earlier = [index for index in range(len(ours) - count) if _reaches_past(earlier[index], part.start)]
    open_later = [index for index in range(count, len(later)) if _starts_before(later[index], overlap_end)]
    for is_same in (_is_equal_and_there, _is_same_mention):
        for index in list(open_later):
            if (match := next((at for at in open_earlier if is_same(earlier[at], later[index])), None)) is not None:
                pairs[match] = index
                open_earlier.remove(match)
                open_later.remove(index)
    return pairs


def _reaches_past(item: Found, offset: int) -> bool:
    return any(end > offset for _, end in item.places.values())


def _starts_before(item: Found, offset: int) -> bool:
    return any(item.part.start <= start < offset for start, _ in item.places.values())


def _is_equal_and_there(one: Found, other: Found) -> bool:
    longest = (max(each.places.values(), key=lambda place: place[1] - place[0]) for each in (one, other))
    return one.key == other.key and _overlap(*longest)


def _is_same_mention(one: Found, other: Found) -> bool:
    """Whether they share a place and differ in none, as when a cut hid some of an item from one part."""
    shared = [path for path in one.places if path in other.places and not any(isinstance(step, int) for step in path)]
    if not shared:
        return not set(one.places.values()).isdisjoint(other.places.values())
    return all(_overlap(one.places[path], other.places[path]) for path in shared)


def _overlap(one: Place, other: Place) -> bool:
    return one[0] < other[1] and other[0] < one[1]
