"""Tables whose columns are drawn with rules."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, pairwise

from surefit.documents.layout.lines import Cell, Line, Phrase, Rule, Table, Word, lines_of
from surefit.documents.layout.rows import Placed, rows_of

_MOST_RULES = 1500  # more are a drawing
_PROSE_LINES = 12
_LONGEST_REPEATED = 200  # characters

_Place = tuple[int, int]
"""A band between two horizontal rules, and a column."""


def joined_rules(rules: Iterable[Rule], slack: float) -> tuple[list[Rule], list[Rule]]:
    """The horizontal rules from the top down and the vertical ones from the left, each made whole from its pieces."""
    flat, upright = [], []
    for left, top, right, bottom in rules:
        if right - left >= bottom - top:
            flat.append(((top + bottom) / 2, left, right))
        else:
            upright.append(((left + right) / 2, top, bottom))
    horizontals = [(start, at, end, at) for at, start, end in _joined(flat, slack)]
    verticals = [(at, start, at, end) for at, start, end in _joined(upright, slack)]
    return (horizontals, verticals) if len(horizontals) + len(verticals) <= _MOST_RULES else ([], [])


def _joined(pieces: list[tuple[float, float, float]], slack: float) -> Iterator[tuple[float, float, float]]:
    levels: list[tuple[float, list[tuple[float, float]]]] = []
    for at, start, end in sorted(pieces):
        if not levels or at - levels[-1][0] > slack:
            levels.append((at, []))
        levels[-1][1].append((start, end))
    for at, stretches in levels:
        stretches.sort()
        first, last = stretches[0]
        for start, end in [*stretches[1:], (float("inf"), 0)]:
            if start > last + slack:
                if last - first > 2 * slack:
                    yield at, first, last
                first = start
            last = max(last, end)


def ruled_tables(
    phrases: list[Phrase], horizontals: list[Rule], verticals: list[Rule], slack: float
) -> tuple[list[Table], list[Phrase]]:
    """The tables, and the phrases that are in none."""
    tables = []
    grids = [_Grid(*each, slack) for each in _connected(horizontals, verticals, slack)]
    for grid in sorted(grids, key=lambda each: each.xs[-1] - each.xs[0]):  # a frame comes after what it holds
        taken: set[Phrase] = set()
        for table, inside in grid.tables(phrases):
            tables.append(table)
            taken.update(inside)
        phrases = [phrase for phrase in phrases if phrase not in taken] if taken else phrases
    return tables, phrases


def _connected(horizontals: list[Rule], verticals: list[Rule], slack: float) -> list[tuple[list[Rule], list[Rule]]]:
    """The sets of rules that touch each other."""
    ys, groups = [rule[1] for rule in horizontals], list[tuple[set[Rule], list[Rule]]]()
    for vertical in verticals:
        x, top, _, bottom = vertical
        near = horizontals[bisect_left(ys, top - slack) : bisect_right(ys, bottom + slack)]
        if crossed := {rule for rule in near if rule[0] - slack <= x <= rule[2] + slack}:
            met = [group for group in groups if not crossed.isdisjoint(group[0])]
            groups = [group for group in groups if crossed.isdisjoint(group[0])]
            upright = [vertical, *(rule for group in met for rule in group[1])]
            groups.append((crossed.union(*(group[0] for group in met)), upright))
    return [(list(flat), sorted(upright)) for flat, upright in groups]


def _edges(rules: Iterable[float], start: float, end: float, slack: float) -> list[float]:
    """The places of the rules, and the open ends beyond them."""
    edges = sorted(set(rules))
    return [start] * (start < edges[0] - slack) + edges + [end] * (end > edges[-1] + slack)


class _Grid:
    def __init__(self, horizontals: list[Rule], verticals: list[Rule], slack: float) -> None:
        left, right = min(rule[0] for rule in horizontals), max(rule[2] for rule in horizontals)
        top, bottom = min(rule[1] for rule in verticals), max(rule[3] for rule in verticals)
        self.xs = _edges((rule[0] for rule in verticals), left, right, slack)
        self.ys = _edges((rule[1] for rule in horizontals), top, bottom, slack)
        self._slack, self._verticals = slack, verticals
        self._floors: defaultdict[float, list[Rule]] = defaultdict(list)
        for rule in horizontals:
            self._floors[rule[1]].append(rule)

    def tables(self, phrases: list[Phrase]) -> Iterator[tuple[Table, list[Phrase]]]:
        """A band with no rule down it, and more in it than a heading, is no row: it is laid out like the page."""
        xs, ys = self.xs, self.ys
        if len(xs) < 3 or len(ys) < 2:
            return
        bands: list[list[Phrase]] = [[] for _ in ys[1:]]
        for phrase in phrases:
            if ys[0] < (y := (phrase.top + phrase.bottom) / 2) < ys[-1] and xs[0] < _start(phrase) < xs[-1]:
                bands[bisect_right(ys, y) - 1].append(phrase)
        walls = [self._walls(band) for band in range(len(bands))]
        for is_row, group in groupby(range(len(bands)), lambda band: len(walls[band]) > 2 or len(bands[band]) < 2):
            numbers = list(group)
            divided = [band for band in numbers if len(walls[band]) > 2]
            if is_row and divided:
                own = range(divided[0], divided[-1] + 1)
                if rows := self._rows(own, bands, walls):
                    box = xs[0], ys[own.start], xs[-1], ys[own.stop]
                    yield Table(rows, *box), [phrase for band in own for phrase in bands[band]]

    def _walls(self, band: int) -> list[int]:
        """The numbers of the edges at which the band's cells start and end."""
        y = (self.ys[band] + self.ys[band + 1]) / 2
        drawn = {bisect_left(self.xs, x) for x, top, _, bottom in self._verticals if top < y < bottom}
        return sorted(drawn | {0, len(self.xs) - 1})

    def _rows(self, own: range, bands: list[list[Phrase]], walls: list[list[int]]) -> list[list[Cell]]:
        """Empty if the rules are not the table's whole structure, or frame no table at all."""
        xs = self.xs
        cells: defaultdict[_Place, list[Phrase]] = defaultdict(list)
        for band in own:
            starts = [xs[wall] for wall in walls[band]]
            for phrase in bands[band]:
                cells[band, walls[band][bisect_right(starts, _start(phrase)) - 1]].append(phrase)
        if not cells or self._hides_columns(cells):
            return []
        stacked = [band for band in own if self._is_many_rows(band, walls[band], cells, len(own))]
        self._merge_down([band for band in own if band not in stacked], walls, cells)
        rows: list[list[Cell]] = []
        for band in own:
            if band in stacked:
                column_of = {
                    word: wall for wall in walls[band] for each in cells.get((band, wall), ()) for word in each.words
                }
                rows += rows_of(
                    [_placed(line, column_of) for line in lines_of(bands[band], self._verticals)], len(xs) - 1
                )
            else:
                rows.append([_cell(cells.get((band, column), ())) for column in range(len(xs) - 1)])
        filled = {column for row in rows for column, cell in enumerate(row) if cell}
        blank = {  # a column of its own that is empty here may be filled on the next page
            column
            for column, (left, right) in enumerate(pairwise(xs))
            if right - left > 6 * self._slack and all({column, column + 1} <= set(walls[band]) for band in own)
        }
        columns = sorted(filled | blank)
        rows = [[row[column] for column in columns] for row in rows if any(row)]
        return rows if len(filled) > 1 and _is_table(rows, len(self.ys) - 1) else []

    @staticmethod
    def _hides_columns(cells: dict[_Place, list[Phrase]]) -> bool:
        """Whether figures often stand beside other phrases within one cell."""
        crowded = sum(
            other.is_figure and abs(one.top - other.top) < one.size / 2 and other.left - one.right > one.size / 2
            for phrases in cells.values()
            for one, other in pairwise(phrases)
            if not one.text.endswith((":", "："))
        )
        return crowded >= 3 and crowded > 0.15 * sum(each.is_figure for phrases in cells.values() for each in phrases)

    @staticmethod
    def _is_many_rows(band: int, walls: list[int], cells: dict[_Place, list[Phrase]], bands: int) -> bool:
        """A statement often rules its columns, and not its rows."""
        filled = [phrases for wall in walls if (phrases := cells.get((band, wall)))]
        if sum(len(phrases) > 1 for phrases in filled) < 1 + (bands > 2) or len(filled) < 2:
            return False
        heights = [len({round(phrase.top / phrase.size) for phrase in phrases}) for phrases in filled]
        stacks = [height > 1 and _are_amounts(phrases) for height, phrases in zip(heights, filled, strict=True)]
        if bands > 3:
            return sum(stacks) > 1 or (any(stacks) and min(heights) > 1)
        tops = [phrases[0].top for phrases in filled if len(phrases) == 1 and phrases[0].is_figure]
        is_staggered = heights[0] > 1 and bool(tops) and max(tops) - min(tops) > filled[0][0].size
        is_list = min(heights) > 3 and not any(each.text[0].islower() for each in filled[0])
        counted = {round(phrase.top) for phrase in filled[-1] if any(map(str.isdigit, phrase.text))}
        starts = sum(round(phrase.top) in counted and not phrase.text[0].islower() for phrase in filled[0])
        return (
            any(stacks)
            or (starts > 1 and len(filled) > 2 and min(heights) > 1)
            or is_staggered
            or (is_list and heights[0] >= 0.7 * max(heights) and len(filled) > 2)
        )

    def _merge_down(self, own: list[int], walls: list[list[int]], cells: dict[_Place, list[Phrase]]) -> None:
        """A cell that spans rows gives its text to each, or in the header to the first, unless each has its own."""
        spans: dict[tuple[int, int, int], list[int]] = {}
        for band in own:
            floors = self._floors[self.ys[band]]
            for start, end in pairwise(walls[band]):
                x = (self.xs[start] + self.xs[end]) / 2
                is_open = (band - 1, start, end) in spans and not any(rule[0] < x < rule[2] for rule in floors)
                spans[band, start, end] = [*(spans.pop((band - 1, start, end)) if is_open else ()), band]
        for (_, column, _), span in spans.items():
            if len(span) > 1:
                parts = [cells[band, column] for band in span if (band, column) in cells]
                is_each = sum(part[0].is_figure for part in parts) > 1 or (
                    len(parts) > 2 and not any(part[0].text[0].islower() for part in parts) and len(parts) == len(span)
                )
                if parts and not is_each:
                    whole = [phrase for band in span for phrase in cells.pop((band, column), ())]
                    is_repeated = span[0] > own[0] and sum(len(each.text) for each in whole) <= _LONGEST_REPEATED
                    cells.update({(band, column): whole for band in (span if is_repeated else span[:1])})


def _start(phrase: Phrase) -> float:
    """A point in the phrase's first cell, should it run over into the next."""
    return min(phrase.left + phrase.size, (phrase.left + phrase.right) / 2)


def _are_amounts(phrases: list[Phrase]) -> bool:
    """Unlike the pieces of a long number that was wrapped."""
    figures = [phrase.text for phrase in phrases if phrase.is_figure]
    return len(figures) > max(1, len(phrases) / 2) and not (
        figures[0].isdigit() and len(figures[0]) > len(figures[-1]) + 4
    )


def _cell(phrases: Sequence[Phrase]) -> Cell:
    return [phrases[0].words] if len(phrases) == 1 else [line.words for line in lines_of(phrases)]


def _placed(line: Line, column_of: dict[Word, int]) -> Placed:
    cells: dict[int, list[Phrase]] = {}
    for phrase in line.phrases:
        cells.setdefault(column_of[phrase.words[0]], []).append(phrase)
    return Placed(line, cells)


def _is_table(rows: list[list[Cell]], bands: int) -> bool:
    """Unlike a chart's grid, which is nearly empty, or a frame around columns of prose."""
    cells = [cell for row in rows for cell in row]
    full_rows = sum(sum(map(bool, row)) > 1 for row in rows)
    if len(rows) < 3 and max(map(len, cells)) > _PROSE_LINES:
        return False
    return sum(map(bool, cells)) > 0.2 * len(cells) and (
        full_rows > 1 or (full_rows == 1 and max(len(rows[0]), bands) > 2)
    )
