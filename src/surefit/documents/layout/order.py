"""Reading order: columns of prose are read one after the other, and all else from the top down."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise

from surefit.documents.layout.lines import CJK, Phrase, Table

_COLUMN_WIDTH = 9
"""A column of prose is at least this many font sizes wide."""
_FULL_LINES = 3
_MOST_GUTTERS = 12

Item = Phrase | Table


def regions(items: Sequence[Item]) -> Iterator[Sequence[Item]]:
    """The parts of a page, in order. Each is read from the top down."""
    waiting = [items]
    while waiting:
        if parts := _parted(region := waiting.pop()):
            waiting += [part for part in reversed(parts) if part]
        else:
            yield region


def _is_long(item: Item) -> bool:
    return isinstance(item, Phrase) and item.right - item.left > _COLUMN_WIDTH * item.size


def _is_heading(item: Item, size: float) -> bool:
    return isinstance(item, Phrase) and item.size > 1.15 * size


def _parted(items: Sequence[Item]) -> list[Sequence[Item]]:
    """What is above two columns, the left one, the right one, and what is below. Empty if there are none."""
    long = [item for item in items if isinstance(item, Phrase) and _is_long(item)]
    if len(long) < 3:
        return []
    size = long[len(long) // 2].size
    starts = Counter(round(item.left / size) for item in long)
    first = min(starts) + _COLUMN_WIDTH
    common = [at for at, _ in starts.most_common(_MOST_GUTTERS) if at > first and starts[at] + starts[at + 1] > 1]
    ordered = sorted(items, key=lambda item: item.top) if common else []
    for at in sorted(common):
        x = min(item.left for item in long if round(item.left / size) == at) - 0.4 * size
        for start, end in _open_stretches(ordered, x, size):
            left = [item for item in ordered[start:end] if item.left < x]
            right = [item for item in ordered[start:end] if item.left >= x]
            if _are_columns(left, right, x):
                floor = max(item.bottom for item in right)
                below = [at for at, item in enumerate(left) if item.top > floor and _is_heading(item, size)]
                cut = below[0] if below else len(left)
                return [ordered[:start], left[:cut], right, [*left[cut:], *ordered[end:]]]
    return []


def _open_stretches(ordered: Sequence[Item], x: float, size: float) -> Iterator[tuple[int, int]]:
    """The stretches down the page in which nothing crosses the gutter at x, and no wide gap crosses both sides."""
    start, floor = 0, float("-inf")
    for index, item in enumerate(ordered):
        if item.left < x < item.right:
            end = index
            while end > start and ordered[end - 1].top > item.top - size / 2:  # beside what crosses
                end -= 1
            yield start, end
            start = index + 1
        elif start == index and index and item.top < ordered[index - 1].top + size / 2:
            start += 1
        elif item.top - floor > 2.5 * size:
            yield start, index
            start = index
        floor = max(floor, item.bottom)
    yield start, len(ordered)


def _are_columns(left: Sequence[Item], right: Sequence[Item], x: float) -> bool:
    """Prose fills its lines, and runs on from each to the next. A table's long cells have short ones beside them."""
    if len(left) < 2 or not right:
        return False
    near = [item for item in right if not isinstance(item, Phrase) or item.left < x + 4 * item.size]
    (left_lines, left_share), (right_lines, right_share) = _prose(left), _prose(near)
    if min(left_lines, right_lines) >= _FULL_LINES:
        return max(left_share, right_share) > 0.5 and not _has_rows(left, right, near)
    if min(left_share, right_share) >= 0.5 and not any(isinstance(each, Table) or each.is_figure for each in right):
        return all(any(isinstance(each, Phrase) and each.text[0].islower() for each in side) for side in (left, near))
    if max(left_lines * left_share, right_lines * right_share) < 2 * _FULL_LINES:
        return False
    # Prose beside something else, such as a last short column or a table: their lines do not go together.
    prose, other = (left, right) if left_lines > right_lines else (right, left)
    return any(isinstance(item, Table) for item in other) or (
        sum(map(_is_long, other)) > len(other) / 2 and _prose(other)[0] > 0 and len(prose) > len(other)
    )


def _has_rows(left: Sequence[Item], right: Sequence[Item], near: Sequence[Item]) -> bool:
    """Whether figures stand beyond the right side's text, each on a line that starts a cell on both sides."""
    edge = max(item.right for item in near)
    figures = [item for item in right if isinstance(item, Phrase) and item.is_figure and item.left > edge]
    tops = {round(item.top) for item in left} & {round(item.top) for item in near}
    beyond = sum(_is_long(item) and item.left > edge for item in right)
    return sum(round(item.top) in tops for item in figures) > 1 and beyond < _FULL_LINES


def _prose(items: Sequence[Item]) -> tuple[int, float]:
    """How many lines fill the column and run on into the next, and their share of all that is there."""
    phrases = [item for item in items if isinstance(item, Phrase)]
    if not (long := [phrase for phrase in phrases if _is_long(phrase)]):
        return 0, 0
    left, right = min(phrase.left for phrase in long), max(phrase.right for phrase in long)
    count = sum(
        one.right - one.left > 0.75 * (right - left)
        and other.top - one.bottom < 1.3 * one.size
        and _runs_on(one, other, right)
        for one, other in pairwise(phrases)
        if _is_long(one)
    )
    return count, count / len(phrases)


def _runs_on(one: Phrase, other: Phrase, right: float) -> bool:
    is_flush = right - one.right < (1.1 if CJK.match(one.text[-1]) else 0.15) * one.size
    return is_flush or other.text[0].islower() or one.words[-1].text.islower()
