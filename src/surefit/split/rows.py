"""Which line of a text each item of a list came from, and which other lines have the shape of a row."""

import re
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

from surefit.base.jsontext import Json
from surefit.grounding import Sources
from surefit.grounding.typesetting import unstruck
from surefit.split.merging import meanings

_LINE = re.compile(r"[^\r\n]+")
_WORD = re.compile(r"[^\W_]")
_FIGURE = re.compile(
    r"(?P<date>\d{1,4}[-/.年]\d{1,2}[-/.月]\d{1,4})|(?P<code>(?<![A-Za-z])[A-Za-z]++-?\d[A-Za-z\d]*)|\d(?:[,.:]?\d)*"
)
_COMMA_SEPARATED = re.compile(r"^[^|\t]*(?:[^\W\d],\w|\d,[^\W\d]|\.\d+,\d)")
_BAR = re.compile(r"(?<!\\)\|")
_GAP = re.compile(r"\t| {2,}|[,;，](?!\d{3}(?!\d))|\u3000")
_PAGE_NUMBER = re.compile(r"(?i)\bpage \d|第\s*\d+\s*页")
_TOTAL = re.compile(r"(?i)total|\bsum\b|(?:brought|carried) forward|(?:opening|closing) balance|[合小总累]计|结转")
_LEAST_ROWS = 5  # of a table that gave no item at all, to tell it from a list of contents
_SEEDS = 3
"""An item is looked for from each of its rarest values, since one may be a heading's or another row's."""


class Shape(NamedTuple):
    """What rows have in common however they are typeset."""

    figures: tuple[int, int, int]
    """How many dates, codes and numbers."""
    cells: int
    """Between bars; 0 without any."""
    columns: int
    """Between wide gaps, tabs or commas. It counts only for a row of words alone."""

    @classmethod
    def of(cls, line: str) -> "Shape":
        line = line.replace(",", "|") if _COMMA_SEPARATED.search(line) else line
        kinds = Counter(found.lastgroup for found in _FIGURE.finditer(line))
        cells = len(_BAR.findall(line.strip().removeprefix("|").removesuffix("|"))) + 1 if "|" in line else 0
        columns = 0 if kinds or cells else len(_GAP.findall(line.strip())) + 1
        return cls((kinds["date"], kinds["code"], kinds[None]), cells, columns)

    def is_like(self, row: "Shape") -> bool:
        """A row may have a blank cell, or one more that is filled."""
        if not (any(self.figures) and any(row.figures)):
            return self == row
        apart = sum(abs(one - other) for one, other in zip(self.figures, row.figures, strict=True))
        return apart <= (sum(self.figures) > 1) or (self.cells == row.cells > 1)


class Lines:
    """The lines of a text that hold a word or a figure, by their numbers from 0."""

    def __init__(self, sources: Sources) -> None:
        self._sources, self.text = sources, unstruck("\n".join(sources.texts))
        found = [each for each in _LINE.finditer(self.text) if _WORD.search(each[0])]
        self.starts, self.texts = [each.start() for each in found], [each[0].rstrip() for each in found]
        self._holding: dict[Json, Counter[int]] = {}

    @cached_property
    def shapes(self) -> list[Shape]:
        return list(map(Shape.of, self.texts))

    def index(self, values: Iterable[Json]) -> None:
        """Find values, all in one pass, for `holding`."""
        options = {value: meanings(value) for value in values if value not in self._holding}
        places = self._sources.offsets(each for several in options.values() for each in several)
        for value, several in options.items():
            self._holding[value] = Counter()
            for each in several:
                self._holding[value] |= Counter(bisect_right(self.starts, start) - 1 for start, _ in places[each])

    def holding(self, value: Json) -> Counter[int]:
        """How often each line has a value."""
        return self._holding[value]

    def match(self, items: Sequence[Collection[Json]], is_taken: Collection[int] = ()) -> list[int]:
        """For each item's values, the line that has most of them, or -1. Of equal lines, the next that is free."""
        self.index(value for item in items for value in item)
        taken, cursor = set(is_taken), -1
        best: dict[tuple[Json, ...], list[int]] = {}
        matched: list[int] = []
        for item in items:
            uses = Counter(value for value in item if self._holding[value])
            if uses and cursor + 1 not in taken and self._score(uses, cursor + 1) == uses.total():
                cursor += 1
            elif uses:
                if (key := tuple(item)) not in best:
                    best[key] = self._best_lines(uses)
                cursor = _next_free(best[key], cursor, taken)
            taken.add(cursor)
            matched.append(cursor if uses else -1)
        return matched

    def _score(self, uses: Counter[Json], line: int) -> int:
        return sum(min(count, self._holding[value].get(line, 0)) for value, count in uses.items())

    def _best_lines(self, uses: Counter[Json]) -> list[int]:
        rarest = sorted((self._holding[value] for value in uses), key=len)
        candidates: set[int] = set()
        for seed in rarest[:_SEEDS]:
            lines = set(seed)
            for holding in rarest:
                lines = {line for line in lines if line in holding} or lines
            candidates |= lines
            if self._score(uses, min(lines)) >= uses.total() - (uses.total() > 2):
                break
        scores = {line: self._score(uses, line) for line in candidates}
        most = max(scores.values())
        return sorted(line for line, score in scores.items() if score == most)

    def like_rows(self, rows: Collection[int]) -> Iterator[tuple[int, bool]]:
        """The lines that may be rows like these, or like the largest table's, and whether each plainly is one."""
        model = rows or self._largest_table()
        if not model:
            return
        shapes = {self.shapes[line] for line in model}
        longest = 2 * max(len(_squeezed(self.texts[line])) for line in model)
        usual = {shape.figures for shape in shapes}
        has_totals = any(_TOTAL.search(self.texts[line]) for line in rows)
        written = Counter(map(_squeezed, self.texts))
        given = {_squeezed(self.texts[line]) for line in rows}
        is_like = {shape: any(map(shape.is_like, shapes)) for shape in set(self.shapes)}
        runs = (list(run) for _, run in groupby(range(len(self.texts)), lambda line: is_like[self.shapes[line]]))
        in_tables = {line for run in runs if len(run) >= _LEAST_ROWS or any(at in rows for at in run) for line in run}
        for line, (text, shape) in enumerate(zip(map(_squeezed, self.texts), self.shapes, strict=True)):
            is_beside = line - 1 in rows or line + 1 in rows
            if line in rows or (_PAGE_NUMBER.search(text) and not (shape.cells and shape in shapes)):
                continue
            if (is_like[shape] and len(text) <= longest) or (is_beside and (any(shape.figures) or shape.cells)):
                if not any(shape.figures) and (0, 0, 0) not in usual and line - 1 not in rows:
                    continue  # a header
                is_running = written[text] > 1 and text not in given
                is_doubtful = is_running or (_TOTAL.search(text) and not has_totals)
                yield line, shape in shapes and not is_doubtful and line in in_tables

    def _largest_table(self) -> list[int]:
        groups: defaultdict[Shape, list[int]] = defaultdict(list)
        for line, shape in enumerate(self.shapes):
            if (shape.cells or any(shape.figures)) and line and shape.is_like(self.shapes[line - 1]):
                groups[shape].append(line)
        return max(groups.values(), key=len, default=[])


def _next_free(lines: list[int], cursor: int, taken: Collection[int]) -> int:
    """The first free line after the cursor, or else before it. Taken ones are removed, as long as one is left."""
    at = bisect_left(lines, cursor + 1)
    while len(lines) > 1 and lines[at := at if at < len(lines) else 0] in taken:
        del lines[at]
    return lines[at if at < len(lines) else 0]


def _squeezed(line: str) -> str:
    return " ".join(line.split())
