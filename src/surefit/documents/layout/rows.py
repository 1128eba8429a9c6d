"""Which lines of a table make one row, where no rule says so."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from heapq import nlargest
from itertools import pairwise
from typing import NamedTuple

from surefit.documents.layout.lines import CJK, DIGITS, Cell, Line, Phrase, are_aligned

_LEADING = 0.75
"""The lines of one cell are no further apart than this."""
_PADDED = 0.35
"""Evenly spaced lines that are further apart than this are more likely rows than the lines of a cell."""
_SLACK = 0.15
_HEADER_LINES = 5
_LONG = 20  # lines
_CODE = re.compile(r"[\d\W]{6,}")  # such as a date
_BROKEN_DATE = re.compile(r"(?:19|20)\d\d-(?:[01]\d-)?")  # a browser wraps at a hyphen
_LABEL = re.compile(r"[A-Za-z]{3}|[\u4e00-\u9fff]{2}")  # unlike a unit, or CR


class Placed(NamedTuple):
    """A line of a table, with its phrases by column."""

    line: Line
    cells: dict[int, list[Phrase]]
    is_spanning: bool = False
    is_under_rule: bool = False


def rows_of(lines: Sequence[Placed], width: int) -> list[list[Cell]]:
    """Rows of `width` cells. Two figures in one column are never taken for one wrapped cell."""
    numeric = _numeric_columns(lines)
    figures = [{column for column in numeric if _has_figure(each, column)} for each in lines]
    anchors = [index for index, each in enumerate(lines) if (figures[index] if numeric else _has_key(each))]
    gaps = [0.0, *(_gap(*pair) for pair in pairwise(lines))]
    between = sorted(max(gaps[one + 1 : other + 1]) for one, other in pairwise(anchors))
    row_gap = between[len(between) // (4 if numeric else 2)] if between else max(gaps)
    ruled = sum(each.is_under_rule for each in lines[1:])
    is_ruled = ruled >= max(min(3, len(anchors)), 2) and ruled >= 0.6 * len(anchors)
    header_end = anchors[0] if numeric and anchors[0] <= _HEADER_LINES else 0
    header_end *= any(not numeric.isdisjoint(each.cells) for each in lines[:header_end])
    is_even = not any(-_SLACK < gap < row_gap - _SLACK for gap in gaps[header_end + 1 :]) or not numeric
    is_padded = is_even and row_gap > _PADDED and bool(numeric)
    wraps = _wraps(lines, numeric, is_padded)
    leads = _leads(anchors, wraps) if numeric and is_even else {}

    groups: list[list[Placed]] = []
    taken: set[int] = set()  # the numeric columns that the open row has filled
    for index, each in enumerate(lines):
        above, gap = lines[index - 1], gaps[index]
        is_tight = gap < (2 * _LEADING if is_ruled else min(row_gap - _SLACK, _LEADING))
        if not index or each.is_under_rule or figures[index] & taken or _are_entries(groups[-1], each, numeric):
            goes_on = False
        elif index < header_end:
            may_start_row = len(each.cells) == 1 or numeric.isdisjoint(each.cells)
            is_nearer_below = may_start_row and gaps[index + 1] < gap - _SLACK
            goes_on = gap < _LEADING and not is_nearer_below and _continues_header(above, each)
            goes_on = goes_on or (not taken and len(groups) > 1 and (is_tight or leads.get(index, False)))
        elif index == header_end and taken:
            goes_on = False
        elif is_tight:
            goes_on = True
        elif is_even and gap < min(row_gap + _SLACK, _LEADING) and not (figures[index] and taken):
            goes_on = (
                leads[index]
                if index in leads
                else _is_wrapped(groups[-1], each, numeric, wraps[index], is_padded, width)
            )
        else:
            goes_on = False
        if goes_on:
            groups[-1].append(each)
        else:
            groups.append([each])
            taken = set()
        taken |= numeric & each.cells.keys()
    return [_row(group, width) for group in groups]


def _gap(above: Placed, below: Placed) -> float:
    """Measured within a column if it can be, since fonts that share a row may not share a baseline."""
    one: Line | Phrase = above.line
    other: Line | Phrase = below.line
    if shared := above.cells.keys() & below.cells.keys():
        column = max(
            shared, key=lambda at: (not _CODE.fullmatch(above.cells[at][0].text), len(above.cells[at][0].text))
        )
        one, other = above.cells[column][0], below.cells[column][0]
    return (other.top - one.bottom) / min(one.size, other.size)


def _wraps(lines: Sequence[Placed], numeric: set[int], is_padded: bool) -> list[bool]:
    """For each line, whether its first word would not have fitted at the end of the text above it.

    A column's longest label always looks full, so a line with a capital or in Chinese needs a second that is as long.
    """
    widths: defaultdict[int, list[float]] = defaultdict(list)
    for each in lines:
        for column in () if each.is_spanning else each.cells.keys() - numeric:
            widths[column].append(each.cells[column][-1].right - each.cells[column][0].left)
    longest = {column: nlargest(2, [*each, 0]) for column, each in widths.items()}

    def is_full(before: list[Phrase], after: Phrase, column: int) -> bool:
        word = after.size if CJK.match(after.text) else after.words[0].right - after.left + 0.25 * after.size
        width, (widest, second) = before[-1].right - before[0].left, longest.get(column, (0, 0))
        is_edge = second > max(0.85 * widest, 8 * after.size) and not is_padded
        return width > 5 * after.size and width + word > widest and (is_edge or _starts_low(after))

    wraps = []
    last: dict[int, list[Phrase]] = {}
    for each in lines:
        texts = [at for at in each.cells.keys() - numeric if not _CODE.fullmatch(each.cells[at][0].text)]
        wraps.append(not texts or any(is_full(last[at], each.cells[at][0], at) for at in texts if at in last))
        last |= each.cells
    return wraps


def _leads(anchors: list[int], wraps: list[bool]) -> dict[int, bool]:
    """If figures stand at the bottom or the middle of their rows, as Excel sets them, which lines carry on a row."""
    stretches = [(one, other) for one, other in pairwise([0, *anchors]) if other > one + 1]
    leading = sum(wraps[other] and not all(wraps[one + 1 : other]) for one, other in stretches)
    if 2 * leading <= len(stretches) - sum(all(wraps[one + 1 : other + 1]) for one, other in stretches) or not leading:
        return {}
    leads: dict[int, bool] = {}
    for one, other in stretches:
        start = max((at for at in range(one + 1, other + 1) if not wraps[at]), default=one + 1)
        leads |= {at: at != start for at in range(one + 1, other + 1)}
    return leads


def _numeric_columns(lines: Sequence[Placed]) -> set[int]:
    """Those that hold mostly figures, from their first figure down."""
    balance: Counter[int] = Counter()
    for each in lines:
        for column, phrases in each.cells.items():
            if phrases[0].is_figure or column in balance:
                balance[column] += 1 if phrases[0].is_figure else -1
    if len(lines) > _LONG:  # where dates wrap, a page's end may part one more 22 from its Mar
        balance[0] -= 1
    if any(_BROKEN_DATE.fullmatch(each.cells[0][0].text) for each in lines if 0 in each.cells):
        balance[0] = 0
    return {column for column, count in balance.items() if count > 0}


def _has_figure(line: Placed, column: int) -> bool:
    return column in line.cells and line.cells[column][0].is_figure


def _has_key(line: Placed) -> bool:
    return 0 in line.cells and len(line.cells) > 1


def _are_entries(row: Sequence[Placed], line: Placed, numeric: set[int]) -> bool:
    """Whether the line and one in the open row each have a first cell and a figure, as a debit and a credit do."""

    def is_entry(each: Placed) -> bool:
        return _has_key(each) and any(_has_figure(each, column) for column in numeric)

    return is_entry(line) and any(map(is_entry, row))


def _continues_header(above: Placed, line: Placed) -> bool:
    first = line.line.phrases[0].text
    is_section = line.cells.keys() == {0} and not first[0].islower() and len(above.cells) > 1
    is_data = 0 in line.cells and 0 in above.cells and any(map(str.isdigit, first))
    stacks = [(above.cells[column][0], line.cells[column][0]) for column in above.cells.keys() & line.cells.keys()]
    is_data = is_data or any(DIGITS.search(one.text) and DIGITS.search(other.text) for one, other in stacks)
    is_data = is_data or (len(line.cells) == 1 and line.line.right - line.line.left > 8 * line.line.size)
    return not (above.is_spanning or is_section or is_data) and all(are_aligned(*pair) for pair in stacks)


def _is_wrapped(
    row: Sequence[Placed], line: Placed, numeric: set[int], is_full: bool, is_padded: bool, width: int
) -> bool:
    """Whether an evenly spaced line carries on the cells above it."""
    above = row[-1]
    if line.is_spanning or not any(column in above.cells for column in line.cells):
        return False
    wrapped = [column for column, phrases in line.cells.items() if not (column in numeric and phrases[0].is_figure)]
    if not wrapped or not all(column in above.cells for column in wrapped):
        return False
    if 0 in line.cells and 0 not in wrapped:
        return False
    if 0 not in line.cells:
        if _starts_low(line.line.phrases[0]):
            return True
        # With no first cell it may yet be a row: a total's label with no amount, or a day's second entry.
        is_label = numeric.issuperset(wrapped) and _LABEL.match(line.line.text)
        is_detail = not is_padded and len(wrapped) == len(line.cells) and any(0 in each.cells for each in row)
        return not is_label and (is_full or is_detail or not numeric) and len(line.cells) < max(width - 1, 2)
    before, after = above.cells[0][-1], line.cells[0][0]
    if len(line.cells) > 1 and len(above.cells) > 1:
        return before.text.endswith("-") or (_starts_low(after) and not _starts_low(before))
    return (_starts_low(after) and not _starts_low(before)) or before.text.endswith("-") or is_full


def _starts_low(phrase: Phrase) -> bool:
    return phrase.text[0].islower() or phrase.text[0] in "(（"


def _row(group: Sequence[Placed], width: int) -> list[Cell]:
    row: list[Cell] = [[] for _ in range(width)]
    for each in group:
        for column, phrases in each.cells.items():
            row[column].append([word for phrase in phrases for word in phrase.words])
    return row
