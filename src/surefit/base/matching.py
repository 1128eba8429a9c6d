"""Which items of two lists stand for the same thing, where items may be missing, added, moved or changed."""

from collections import defaultdict, deque
from collections.abc import Hashable, Iterator, Sequence
from decimal import Decimal, InvalidOperation

from surefit.base.jsontext import Json, Path
from surefit.base.paths import leaves

_REACH = 2
"""Of the many items that share a common value, only so many on each side are tried. That keeps the time linear."""
_ROUNDS = 3


def match_items(old: Sequence[Json], new: Sequence[Json]) -> list[tuple[int | None, int | None]]:
    """Pairs of indexes, in `old`'s order, with None for an item that has no match. Unmatched new items come last.

    Equal items are matched first, and then those that share the most values. Two that share none are no match.
    """
    equal: defaultdict[Hashable, deque[int]] = defaultdict(deque)
    for index, item in enumerate(new):
        equal[_exactly(item)].append(index)
    matches = {index: twins.popleft() for index, item in enumerate(old) if (twins := equal.get(_exactly(item)))}
    taken = set(matches.values())
    olds = {index: _features(item) for index, item in enumerate(old) if index not in matches}
    news = {index: _features(item) for index, item in enumerate(new) if index not in taken}
    for _ in range(_ROUNDS):
        likeness = {(a, b): (-len(olds[a] & news[b]), abs(a - b), a, b) for a, b in _candidates(olds, news)}
        for a, b in sorted(likeness, key=likeness.__getitem__):
            if a in olds and b in news:
                matches[a] = b
                del olds[a], news[b]
    return [*((index, matches.get(index)) for index in range(len(old))), *((None, index) for index in news)]


def match_surely(old: Sequence[Json], new: Sequence[Json]) -> dict[int, int]:
    """The new item for each old one, where that takes no guess. Fields that only the new items have do not count.

    A changed item's match alone has all its values that are left. They are most of them, or half in the same place.
    """
    olds = {a: set[Hashable](_values(item)) for a, item in enumerate(old)}
    paths = {path for item in old for path, _ in _values(item)}
    news = {b: set[Hashable](each for each in _values(item) if each[0] in paths) for b, item in enumerate(new)}
    old_equals, new_equals = (_holders({at: {frozenset(own)} for at, own in side.items()}) for side in (olds, news))
    matches = {}
    for content, ours in old_equals.items():
        theirs = new_equals[content]
        if len(ours) == len(theirs) or all(new[b] == new[theirs[0]] for b in theirs):
            for a, b in zip(ours, theirs, strict=False):
                matches[a] = b
                del olds[a], news[b]
    holders, claims = {value: set(own) for value, own in _holders(news).items()}, defaultdict(list)
    for a, values in olds.items():
        shared = sorted((holders[value] for value in values if value in holders), key=len)
        if shared and len(found := set.intersection(*shared)) == 1:
            b, share = found.pop(), len(shared) / len(values)
            if share > 0.5 or (share == 0.5 and a == b and len(old) == len(new)):
                claims[b].append(a)
    return matches | {ours[0]: b for b, ours in claims.items() if len(ours) == 1}


def _candidates(olds: dict[int, set[Hashable]], news: dict[int, set[Hashable]]) -> set[tuple[int, int]]:
    """The n-th old item that has a value, beside the new items that are about the n-th to have it."""
    old_holders, new_holders = _holders(olds), _holders(news)
    return {
        (a, b)
        for feature, holders in old_holders.items()
        for nth, a in enumerate(holders)
        for b in new_holders[feature][max(nth - _REACH, 0) : nth + _REACH + 1]
    }


def _holders(items: dict[int, set[Hashable]]) -> defaultdict[Hashable, list[int]]:
    holders = defaultdict(list)
    for index, features in items.items():
        for feature in features:
            holders[feature].append(index)
    return holders


def _values(item: Json) -> Iterator[tuple[Path, Hashable]]:
    """Null is as good as left out, 3 is 3.0, and true is not 1."""
    for path, value in leaves(item):
        if isinstance(value, bool):
            yield path, (value,)
        elif value not in (None, [], {}):
            yield path, Decimal(repr(value)) if isinstance(value, float) else value


def _exactly(item: Json) -> Hashable:
    return frozenset(_values(item))


def _features(item: Json) -> set[Hashable]:
    """Its values by field, whatever their place in a nested list."""
    return {(*(step for step in path if isinstance(step, str)), _loosely(value)) for path, value in _values(item)}


def _loosely(value: Hashable) -> Hashable:
    """Case and spacing do not tell items apart, and a Decimal is written as text."""
    if not isinstance(value, str):
        return value
    try:
        return number if (number := Decimal(value)).is_finite() else value
    except InvalidOperation:
        return "".join(value.casefold().split())
