"""The tables in a text, so that a part which starts inside one can be shown its header."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from surefit.grounding.values import Place

_LINE = re.compile(r"[^\n]+")
_DELIMITED = re.compile(r"\||\S\t")
_RULE = re.compile(r"[+:| \t]*+[-=]{3}[-=+:| \t\r]*+")
_CELL = re.compile(r"(?:[^\s,;|]|(?<=\d),(?=\d{3}\b))+")
_NUMBER = re.compile(r"[^\w\s]*[-\d.,/:]*\d\D{0,2}")
_DATA = re.compile(r"(?<![\dQH])(?!(?:19|20)\d\d(?!\d))\d")  # a digit, but not of a year or a quarter
_LONGEST_ROW = 400
_STRAY_LINES = 2
"""A table goes on past this many other lines, such as a wrapped cell or a page's footer."""


class _Row(NamedTuple):
    start: int
    end: int
    header: Place


class Tables:
    def __init__(self, text: str) -> None:
        runs = (list(rows) for _, rows in groupby(_rows(text), attrgetter("header")))
        self._bodies = [rows[0]._replace(end=rows[-1].end) for rows in runs if len(rows) > 1]

    def header_at(self, offset: int) -> Place | None:
        """That of the table whose body the offset lies in."""
        index = bisect_right(self._bodies, offset, key=attrgetter("start"))
        return self._bodies[index - 1].header if index and offset < self._bodies[index - 1].end else None


def _rows(text: str) -> Iterator[_Row]:
    """Lines with bars or tabs, and lines of numbers as a PDF or a CSV gives them, where a header stands above."""
    header: Place | None = None
    above, strays = (0, 0), _STRAY_LINES + 1
    for found in _LINE.finditer(text):
        if (line := found[0]).isspace():
            continue
        if _RULE.fullmatch(line):
            header, strays = ((above[0], found.end()), 0) if "|" in line else (header, strays)
            continue
        is_delimited = bool(_DELIMITED.search(line))
        if is_delimited and (strays or text.count("\n", above[1], found.start()) > 1) and _is_header(line):
            header, strays = found.span(), 0
        elif is_delimited or _has_figures(line):
            title, older = text[slice(*above)], text[slice(*header)] if header and strays <= _STRAY_LINES else ""
            if strays and not is_delimited and _is_header(title) and _width(title) >= _width(older):
                header = above
            elif not older:
                header = None
            strays = 0
            if header:
                yield _Row(*found.span(), header)
        else:
            strays += 1
        above = found.span()


def _width(line: str) -> int:
    return len(_CELL.findall(line))


def _is_short_and_open(line: str) -> bool:
    """Unlike a sentence."""
    return len(line) <= _LONGEST_ROW and not line.rstrip().endswith((".", "。", "!", "！", "?", "？", ":", "：", "；"))


def _is_header(line: str) -> bool:
    return _is_short_and_open(line) and _width(line) > 1 and not _DATA.search(line)


def _has_figures(line: str) -> bool:
    cells = _CELL.findall(line) if _is_short_and_open(line) else []
    figures = sum(bool(_NUMBER.fullmatch(cell)) for cell in cells)
    return len(cells) > 1 and 4 * figures >= len(cells)
