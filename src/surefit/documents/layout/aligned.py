"""Tables that only the alignment of their cells shows."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from surefit.documents.layout.lines import DIGITS, Line, Phrase, Rule, Table, are_aligned, belong_together
from surefit.documents.layout.rows import Placed, rows_of

_MARKER = re.compile(r"[^\w\s]|o|\(?(?:\d{1,2}(?:\.\d{1,2})*|[A-Za-z]|[ivxIVX]+)[.)）、]|\d{1,2}(?:\.\d{1,2})+")
_PARTY = re.compile(
    r"(?:(?:bill|ship|sold|deliver|invoice|remit)(?:l?ed|ped)? to|(?:billing|shipping|delivery|invoice) address"
    r"|[甲乙]方)\W*",
    re.IGNORECASE,
)
_LABEL = re.compile(r"\D[:：]")
_LABEL_LINES = 8
_COLONS = (":", "：")
_FAR = 3.0
"""No two rows of a table are further apart."""
_NEAR = 0.75
_HEADINGS = 2  # lines that may run across a table, between its rows

Columns = list[tuple[float, float]]


class Prose(NamedTuple):
    lines: Sequence[Line]


class Padded(NamedTuple):
    """Lines that may be a table, whose columns are in doubt."""

    lines: Sequence[Line]


Block = Prose | Padded | Table


@dataclass
class _Run:
    """The lines from `start` up to `end`, which may be a table."""

    start: int
    end: int
    columns: Columns = field(default_factory=list)


class AlignedTables:
    """Finds tables in one stretch of lines after another. A table that is continued keeps its empty columns."""

    def __init__(self) -> None:
        self._last: Columns = []

    def blocks(self, lines: Sequence[Line], horizontals: Sequence[Rule]) -> Iterator[Block]:
        done, runs = 0, _merged(lines, list(_runs(lines)))
        for run, following in pairwise([*runs, _Run(len(lines), len(lines))]):
            _widen(run, lines, done, following.start)
            if run.start > done:
                yield Prose(lines[done : run.start])
            yield from self._blocks(lines[run.start : run.end], run.columns, horizontals)
            done = run.end
        if done < len(lines):
            yield Prose(lines[done:])

    def _blocks(self, lines: Sequence[Line], columns: Columns, horizontals: Sequence[Rule]) -> Iterator[Block]:
        is_continued = len(self._last) > 2 and _fits(lines, columns, self._last)
        columns = _spread(columns, self._last) if is_continued else columns
        placed, doubts = _place(lines, columns, horizontals)
        split = [each for each in placed if len(each.cells) > 1]
        if not is_continued and not _is_aligned(split, len(lines)):
            yield Padded(lines) if sum(each.phrases[-1].is_figure for each in lines) > 1 else Prose(lines)
        elif not is_continued and (sides := _side_by_side(placed, len(columns))):
            yield from map(Prose, sides)
        elif not is_continued and _is_labelled(split, len(columns)):
            yield Prose(lines)
        elif doubts > 0.05 * len(lines):
            yield Padded(lines)
        else:
            self._last = columns
            rows = rows_of(placed, len(columns))
            yield Table(rows, columns[0][0], lines[0].top, columns[-1][1], lines[-1].bottom)


def _gap(above: Line, below: Line) -> float:
    return (below.top - above.bottom) / min(above.size, below.size)


def _is_split(line: Line) -> bool:
    """Whether it has cells, unlike a list's item or a justified line with wide spaces."""
    phrases = line.phrases
    if len(phrases) < 2:
        return False
    if len(phrases) == 2 and _MARKER.fullmatch(phrases[0].text) and not phrases[1].is_figure:
        return False
    if any(phrase.is_figure for phrase in phrases):
        return True
    return max(other.left - one.right for one, other in pairwise(phrases)) > 1.3 * line.size or (
        len(phrases) > 2 and all(not phrase.text[0].islower() for phrase in phrases)
    )


def _runs(lines: Sequence[Line]) -> Iterator[_Run]:
    """Split lines, with the short lines between them, cut wherever the spacing widens."""
    groups: list[list[int]] = []
    is_open = False
    for index, line in enumerate(lines):
        is_open = is_open and _gap(lines[index - 1], line) < _FAR
        if _is_split(line):
            if not is_open:
                groups.append([])
            groups[-1].append(index)
            is_open = True
        elif is_open:
            is_open = (
                sum(each.left < line.right and line.left < each.right for each in lines[groups[-1][-1]].phrases) < 2
            )
    for group in groups:
        gaps = [max(_gap(*pair) for pair in pairwise(lines[one : other + 1])) for one, other in pairwise(group)]
        wide, start = (median(gaps) if len(gaps) > 2 else min(gaps, default=0)) + 0.6, group[0]
        for (one, other), gap in zip(pairwise(group), gaps, strict=True):
            if gap > wide or _follows_labels(lines[max(start, other - _LABEL_LINES) : other], lines[other]):
                yield _Run(start, one + 1)
                start = other
        yield _Run(start, group[-1] + 1)


def _follows_labels(above: Sequence[Line], line: Line) -> bool:
    """Whether a table's header comes right under labelled values, such as an invoice's number and date."""
    if len(line.phrases) < 3 or re.search(r"[\d:：]", line.text):
        return False
    if any(_LABEL.search(each.text) for each in above[-2:]):
        return True
    fullest = max(reversed(above), key=lambda each: len(each.phrases)).phrases
    is_unlike = len(fullest) < len(line.phrases) or not all(
        any(are_aligned(one, other) for other in fullest) for one in line.phrases
    )
    return _gap(above[-1], line) > _NEAR and is_unlike and any(DIGITS.search(each.text) for each in above)


def _merged(lines: Sequence[Line], runs: list[_Run]) -> list[_Run]:
    """Neighbouring runs whose columns agree are one table."""
    merged: list[_Run] = []
    for run in runs:
        run.columns = _columns(lines[run.start : run.end])
        merged.append(run)
        while len(merged) > 1 and (both := _joined(lines, *merged[-2:])):
            merged[-2:] = [both]
    return merged


def _joined(lines: Sequence[Line], one: _Run, other: _Run) -> _Run | None:
    between = lines[one.end : other.start]
    if any(_gap(*pair) > _FAR for pair in pairwise(lines[one.end - 1 : other.start + 1])):
        return None
    fuller = max(one, other, key=lambda run: run.end - run.start)
    across = [line for line in between if len(_overlapped(line.left, line.right, fuller.columns)) > 1]
    width = max(one.columns[-1][1], other.columns[-1][1]) - min(one.columns[0][0], other.columns[0][0])
    if len(across) > _HEADINGS or any(line.right - line.left > 0.75 * width for line in across):
        return None
    upper, lower = lines[one.start : one.end], lines[other.start : other.end]
    if _has_figures(upper) and len(upper) > 1 and _is_header(lower[0], one.columns, upper[-1]):
        return None
    if _follows_labels([*upper[-_LABEL_LINES:], *between], lower[0]):
        return None
    columns = _columns([*upper, *lower])
    if len(columns) > max(len(one.columns), len(other.columns)) + (len(upper) > 1 and len(columns) > 4):
        return None
    is_header = len(upper) < 4 and not across and not _has_figures(upper) and len(one.columns) > 1
    if is_header and not any(phrase.text.endswith(_COLONS) for line in upper for phrase in line.phrases):
        spans = (len(_overlapped(left, right, columns)) for left, right in one.columns)
        if max(spans) < 2 or _gap(upper[-1], lines[one.end]) < 2 * _NEAR:
            return _Run(one.start, other.end, columns)
    if len(one.columns) < len(other.columns) - 1 and one.columns[-1][1] < other.columns[-2][0]:
        return None
    places = [[_overlapped(left, right, columns) for left, right in run.columns] for run in (one, other)]
    misfits = sum(len(each) != 1 for run in places for each in run)
    misfits += sum(a == b for run in places for a, b in pairwise(run))
    return _Run(one.start, other.end, columns) if misfits <= (len(columns) > 3) else None


def _has_figures(lines: Sequence[Line]) -> bool:
    return any(phrase.is_figure and not _is_year(phrase) for line in lines for phrase in line.phrases)


def _is_year(phrase: Phrase) -> bool:
    return len(phrase.text) == 4 and phrase.text.startswith(("19", "20")) and phrase.text.isdigit()


def _is_header(line: Line, columns: Columns, above: Line) -> bool:
    """Whether it names columns anew, with words under the figures above."""
    figures = [phrase for phrase in above.phrases if phrase.is_figure]
    if len(line.phrases) < 3 or any(map(str.isdigit, line.text)):
        return False
    return len(line.phrases) > len(columns) or any(
        phrase.left < each.right and each.left < phrase.right for phrase in line.phrases[1:] for each in figures
    )


def _widen(run: _Run, lines: Sequence[Line], first: int, last: int) -> None:
    """Takes in the wrapped lines of the first and the last row."""

    def column(line: Line) -> int | None:
        found = _overlapped(line.left, line.right, run.columns)
        return found[0] if len(found) == 1 else None

    if run.end - run.start < 2:
        return
    is_headless = run.start < _HEADINGS + 3 and not first and _has_figures(lines[run.start : run.start + 1])
    while run.start > first and _gap(above := lines[run.start - 1], lines[run.start]) < _NEAR:
        is_inset = len(run.columns) > 1 and above.left > run.columns[0][1]
        is_wrapped = is_headless and above.right - above.left > 0.6 * (run.columns[0][1] - run.columns[0][0])
        if not (is_inset or (column(above) == 0 and (is_wrapped or _gap(above, lines[run.start]) < 0))):
            break
        run.start -= 1
    while run.end < last and _gap(lines[run.end - 1], below := lines[run.end]) < _NEAR:
        if column(below) is None or abs(below.size / lines[run.end - 1].size - 1) > 0.3:
            break
        run.end += 1


def _overlapped(left: float, right: float, columns: Columns) -> range:
    return range(bisect_right(columns, left, key=lambda each: each[1]), bisect_left(columns, (right,)))


def _columns(lines: Sequence[Line]) -> Columns:
    """The fullest rows set the columns first, so that a header or a total across several cannot fuse them."""
    lefts: list[float] = []
    rights: list[float] = []
    members: list[dict[int, bool]] = []  # of each column, its lines and whether they have a figure there

    def fullness(index: int) -> tuple[bool, int]:
        phrases = lines[index].phrases
        return len(phrases) > 1 and any(phrase.is_figure for phrase in phrases), len(phrases)

    for index in sorted(range(len(lines)), key=fullness, reverse=True):
        for phrase in lines[index].phrases:
            first, end = bisect_right(rights, phrase.left), bisect_left(lefts, phrase.right)
            if first >= end:
                lefts.insert(first, phrase.left)
                rights.insert(first, phrase.right)
                members.insert(first, {index: phrase.is_figure})
            elif end - first == 1:
                lefts[first], rights[first] = min(lefts[first], phrase.left), max(rights[first], phrase.right)
                members[first][index] = phrase.is_figure
    at = 0
    while at < len(members):
        if (other := _partner(at, members, len(lines))) is None:
            at += 1
            continue
        at = min(at, other)
        members[at : at + 2] = [members[at] | members[at + 1]]
        del lefts[at + 1], rights[at]
    return list(zip(lefts, rights, strict=True))


def _partner(at: int, members: list[dict[int, bool]], lines: int) -> int | None:
    """The column to which a stray one belongs, as a header at the left does to its figures at the right."""

    def is_stray(column: dict[int, bool]) -> bool:
        return not any(column.values()) and (len(column) <= max(1, lines / 10) or max(column) < min(3, lines - 1))

    if not is_stray(members[at]):
        return None
    free = [
        other
        for other in (at - 1, at + 1)
        if 0 <= other < len(members) and members[at].keys().isdisjoint(members[other])
    ]
    if free[:2] == [0, 2] and not is_stray(members[-1]):  # the first column often has no header
        return 2
    return free[0] if free else None


def _fits(lines: Sequence[Line], columns: Columns, known: Columns) -> bool:
    """Whether these are more rows of a table with the `known` columns."""
    places = [_overlapped(left, right, known) for left, right in columns]
    if any(len(each) != 1 for each in places) or any(a == b for a, b in pairwise(places)):
        return False
    slack = lines[0].size / 2
    aligned = sum(
        min(abs(left - old[0]), abs(right - old[1]), abs(left + right - old[0] - old[1]) / 2) < slack
        for (left, right), old in zip(columns, (known[each[0]] for each in places), strict=True)
    )
    is_total = lines[0].phrases[-1].is_figure and abs(columns[-1][1] - known[places[-1][0]][1]) < slack / 2
    return aligned >= len(columns) - 1 and (is_total or (aligned > 1 and 2 * len(columns) >= len(known)))


def _spread(columns: Columns, known: Columns) -> Columns:
    spread = list(known)
    for left, right in columns:
        at = _overlapped(left, right, known)[0]
        spread[at] = min(left, known[at][0]), max(right, known[at][1])
    return spread


def _place(lines: Sequence[Line], columns: Columns, horizontals: Sequence[Rule]) -> tuple[list[Placed], int]:
    """Each phrase in its column, and the number of lines with a figure whose column is in doubt."""
    lefts, rights = [left for left, _ in columns], [right for _, right in columns]
    width = rights[-1] - lefts[0]
    ys = [y for left, y, right, _ in horizontals if min(right, rights[-1]) - max(left, lefts[0]) > 0.3 * width]
    placed, doubts, passed = [], 0, 0
    for line in lines:
        cells: dict[int, list[Phrase]] = {}
        is_spanning = is_doubtful = False
        for whole in line.phrases:
            is_plain = bisect_left(lefts, whole.right) - bisect_right(rights, whole.left) == 1
            is_plain = is_plain or (len(lines) < 3 and not DIGITS.search(whole.text))  # one other line is no proof
            for phrase in (whole,) if is_plain else _parted(whole, columns):
                first, end = bisect_right(rights, phrase.left), bisect_left(lefts, phrase.right)
                first = min(first, len(columns) - 1)
                if end - first > 1:
                    is_spanning, is_doubtful = True, is_doubtful or (phrase.is_figure and not _is_year(phrase))
                    first += first in cells
                is_doubtful = is_doubtful or (phrase.is_figure and first in cells and cells[first][-1].is_figure)
                cells.setdefault(first, []).append(phrase)
        above, passed = passed, bisect_left(ys, (line.top + line.bottom) / 2)
        placed.append(Placed(line, cells, is_spanning, passed > above))
        doubts += is_doubtful
    return placed, doubts


def _parted(phrase: Phrase, columns: Columns) -> list[Phrase]:
    """Cells that nearly touch were taken for one phrase. It is cut where a word lines up with its column."""
    pieces, size = [[phrase.words[0]]], phrase.size
    for one, other in pairwise(phrase.words):
        before, after = _overlapped(one.left, one.right, columns), _overlapped(other.left, other.right, columns)
        if len(after) == 1 and len(before) < 2 and after[0] not in before and after[0]:
            left, right = columns[after[0]]
            is_flush = abs(other.left - left) < 0.1 * size or abs(other.right - right) < 0.1 * size
            is_wide = other.left - one.right > 0.45 * size and not belong_together(one, other)
            if (is_flush or is_wide) and not one.text.endswith(","):
                pieces.append([])
        pieces[-1].append(other)
    return [Phrase(words) for words in pieces]


def _is_aligned(split: Sequence[Placed], lines: int) -> bool:
    return (
        len(split) > 1 and sum(each.is_spanning for each in split) <= max(len(split) / 2, 1) and 8 * len(split) > lines
    )


def _is_labelled(split: Sequence[Placed], width: int) -> bool:
    """Whether the lines are labels with a value each, which need no grid."""

    def is_pairs(phrases: list[Phrase]) -> bool:
        labels = [phrase.text.endswith(_COLONS) for phrase in phrases]
        return any(labels) and all(one or other for one, other in pairwise(labels))

    return width <= 6 and sum(is_pairs(each.line.phrases) for each in split) > 0.6 * len(split)


def _side_by_side(placed: Sequence[Placed], width: int) -> list[list[Line]]:
    """Blocks that only happen to share their lines: two addresses, or an address and a list of labelled values."""
    if width > 4 or len(placed) > 12 or any(each.is_spanning for each in placed):
        return []
    columns = [[each.cells[at][0] for each in placed if at in each.cells] for at in range(width)]
    if not all(columns):
        return []
    is_plain = [not any(phrase.text.endswith(_COLONS) for phrase in column[1:]) for column in columns]
    is_address = [plain and _is_address(column) for column, plain in zip(columns, is_plain, strict=True)]
    count = [*is_address, False].index(False)
    labels = sum(bool(_LABEL.search(phrase.text)) for phrase in columns[count]) if count < width else 0
    has_values = labels > max(1, 0.6 * len(columns[count % width])) and width - count == 2 - is_plain[count % width]
    if (
        count == width - 2 > 0 and not has_values
    ):  # labels with no colon, far from the address and close to their values
        names, values = columns[count:]
        gutter = min(each.left for each in names) - max(each.right for each in columns[count - 1])
        is_paired = len(names) >= len(values) > len(names) / 2 and not any(DIGITS.search(each.text) for each in names)
        is_mixed = not all(each.is_figure for each in values[1:])
        has_values = is_paired and is_mixed and gutter > 3 * (values[0].left - max(each.right for each in names))
    is_bare = not any(each.is_under_rule for each in placed[2:]) and width < 4
    starts = list(range(count + has_values)) if count and (has_values or (count == width and is_bare)) else []
    sides = (
        [[phrase for at in range(start, end) for phrase in each.cells.get(at, ())] for each in placed]
        for start, end in pairwise([*starts, width])
    )
    return [[Line(phrases) for phrases in side if phrases] for side in sides]


def _is_address(column: Sequence[Phrase]) -> bool:
    """It names a party, or mixes lines with digits and lines without, as a table's column seldom does."""
    if not 2 < len(column) < 10 or sum(phrase.is_figure for phrase in column) > 1:
        return False
    digits = [any(map(str.isdigit, phrase.text)) for phrase in column]
    is_headed = column[0].text.endswith(_COLONS) or bool(_PARTY.fullmatch(column[0].text))
    return is_headed or (len(set(digits[len(column) > 3 :])) > 1 and not digits[0] and len(column[0].words) > 1)
