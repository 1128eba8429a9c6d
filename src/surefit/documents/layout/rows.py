"""Which lines of a table make one row, where no rule says so."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from surefit.documents.layout.lines import CJK, Cell, Line, Phrase, are_aligned

_LEADING = 0.75
"""The lines of one cell are no further apart than this."""
_SLACK = 0.15
_HEADER_LINES = 5


class Placed(NamedTuple):
    """A line of a table, with its phrases by column."""

    line: Line
    cells: dict[int, list[Phrase]]
    is_spanning: bool = False
    is_under_rule: bool = False


def rows_of(lines: Sequence[Placed], rights: Sequence[float]) -> list[list[Cell]]:
    """`rights` are the columns' right edges. Two figures in one column are never taken for one wrapped cell."""
    numeric = _numeric_columns(lines)
    figures = [{column for column in numeric if _has_figure(each, column)} for each in lines]
    anchors = [index for index, each in enumerate(lines) if (figures[index] if numeric else _has_key(each))]
    gaps = [0.0, *((b.line.top - a.line.bottom) / min(a.line.size, b.line.size) for a, b in pairwise(lines))]
    between = sorted(max(gaps[one + 1 : other + 1]) for one, other in pairwise(anchors))
    row_gap = between[len(between) // (4 if numeric else 2)] if between else max(gaps)
    ruled = sum(each.is_under_rule for each in lines[1:])
    is_ruled = ruled >= 3 and ruled >= 0.6 * len(anchors)
    header_end = anchors[0] if numeric and anchors[0] <= _HEADER_LINES else 0

    groups: list[list[Placed]] = []
    taken: set[int] = set()  # the numeric columns that the open row has filled
    for index, each in enumerate(lines):
        above, gap = lines[index - 1], gaps[index]
        if not index or each.is_under_rule or figures[index] & taken:
            goes_on = False
        elif index < header_end:
            goes_on = gap < _LEADING and _continues_header(above, each)
        elif index == header_end and taken:
            goes_on = False
        elif gap < min(row_gap - _SLACK, _LEADING) or (is_ruled and gap < 2 * _LEADING):
            goes_on = not (figures[index] and taken and _has_key(each) and _has_key(above) and gap > 0)
        else:
            is_level = gap < min(row_gap + _SLACK, _LEADING)
            goes_on = is_level and not (figures[index] and taken) and _is_wrapped(above, each, rights)
        if goes_on:
            groups[-1].append(each)
        else:
            groups.append([each])
            taken = set()
        taken |= numeric & each.cells.keys()
    return [_row(group, len(rights)) for group in groups]


def _numeric_columns(lines: Sequence[Placed]) -> set[int]:
    """Those that hold mostly figures, from their first figure down."""
    balance: Counter[int] = Counter()
    for each in lines:
        for column, phrases in each.cells.items():
            if phrases[0].is_figure or column in balance:
                balance[column] += 1 if phrases[0].is_figure else -1
    return {column for column, count in balance.items() if count > 0}


def _has_figure(line: Placed, column: int) -> bool:
    return column in line.cells and line.cells[column][0].is_figure


def _has_key(line: Placed) -> bool:
    return 0 in line.cells and len(line.cells) > 1


def _continues_header(above: Placed, line: Placed) -> bool:
    first = line.line.phrases[0].text
    is_section = line.cells.keys() == {0} and not first[0].islower() and len(above.cells) > 1
    is_data = 0 in line.cells and 0 in above.cells and any(map(str.isdigit, first))
    stacks = [(above.cells[column][0], line.cells[column][0]) for column in above.cells.keys() & line.cells.keys()]
    return not (above.is_spanning or is_section or is_data) and all(are_aligned(*pair) for pair in stacks)


def _is_wrapped(above: Placed, line: Placed, rights: Sequence[float]) -> bool:
    """Whether an evenly spaced line carries on the cells above it."""
    if line.is_spanning or not any(column in above.cells for column in line.cells):
        return False
    wrapped = [column for column, phrases in line.cells.items() if not phrases[0].is_figure]
    if not wrapped or not all(column in above.cells for column in wrapped):
        return False
    if 0 in line.cells and 0 not in wrapped:
        return False
    if 0 not in line.cells:
        return len(line.cells) < len(rights) - 1 or len(line.cells) == 1 or _starts_low(line.line.phrases[0])
    before, after = above.cells[0][-1], line.cells[0][0]
    if len(line.cells) > 1 and len(above.cells) > 1:
        return before.text.endswith("-") or (_starts_low(after) and not _starts_low(before))
    width = after.size if CJK.match(after.text) else after.words[0].right - after.left + 0.3 * after.size
    is_full = before.right + width > rights[0] and before.right - before.left > 6 * before.size
    return (_starts_low(after) and not _starts_low(before)) or before.text.endswith("-") or is_full


def _starts_low(phrase: Phrase) -> bool:
    return phrase.text[0].islower() or phrase.text[0] in "(（"


def _row(group: Sequence[Placed], width: int) -> list[Cell]:
    row: list[Cell] = [[] for _ in range(width)]
    for each in group:
        for column, phrases in each.cells.items():
            row[column].append([word for phrase in phrases for word in phrase.words])
    return row
