"""Where a long text is cut, and how far its parts overlap."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from surefit.grounding.sources import Place

_TABLE_LINE = re.compile(r"[^\n]+")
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
    for found in _TABLE_LINE.finditer(text):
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


SCAN_SIZE = 3000
"""A scanned page counts as this many characters."""


def _last(boundary: str) -> re.Pattern[str]:
    return re.compile(rf"(?s:.*)(?:{boundary})")


_PARAGRAPH = _last(r"\n[ \t\r]*\n")
_LINE = _last(r"\n")
_PROSE = (
    _last(r"[.!?。！？；][”’」』）)\"]?[ \t\r]*\n"),
    _last(r"[。！？][”’」』）]?+|(?:[a-z]{3}|[\d)])[.!?][”’)\"]?\s++(?![a-z\d])"),
    _LINE,
    _last(r"；|[.!?;]\s"),
)
_WITHIN_A_SENTENCE = (
    _last(r"[，、](?!\d{3})|,\s"),
    _last(r"\s(?!\d)"),
    _last(r"[\u4e00-\u9fff](?<![零一二三四五六七八九十百千万亿两负下年月])(?=[\u4e00-\u9fff])"),
    _last(r"\s"),
)


@dataclass(frozen=True, slots=True)
class Part:
    start: int
    end: int
    header: Place | None = None
    """Of the table that it starts in."""
    scans: Sequence[int] = ()
    """The numbers of the pages that it shows as images."""

    def text(self, whole: str) -> str:
        body = whole[self.start : self.end].rstrip()
        return f"{whole[slice(*self.header)]}\n{body}" if self.header else body

    def in_whole(self, start: int, end: int) -> Place:
        """For a place in its `text`."""
        first, last = self.header or (0, -1)
        lead = last - first + 1
        if end < lead:
            return first + start, first + end
        return self.start + max(start - lead, 0), self.start + end - lead


def cut(text: str, size: int, pages: Sequence[int] = (), scans: Sequence[int] = ()) -> list[Part]:
    """Parts of at most `size` characters, in order. Scanned pages are parts of their own, and overlap nothing."""
    cutter, starts = _Cutter(text, size, pages), [*(pages or [0]), len(text)]
    parts: list[Part] = []
    for is_scan, run in groupby(range(1, len(starts)), set(scans).__contains__):
        numbers, step = list(run), max(1, size // SCAN_SIZE)
        if is_scan:
            groups = (numbers[index : index + step] for index in range(0, len(numbers), step))
            parts += [Part(starts[group[0] - 1], starts[group[-1]], scans=group) for group in groups]
        else:
            parts += cutter.parts(starts[numbers[0] - 1], starts[numbers[-1]])
    return [part for part in parts if part.scans or text[part.start : part.end].strip()]


class _Cutter:
    def __init__(self, text: str, size: int, pages: Sequence[int]) -> None:
        self._text, self._size, self._pages, self._tables = text, size, pages, Tables(text)
        self._overlap = max(size // 10, min(size // 5, 100))

    def parts(self, start: int, stop: int) -> Iterator[Part]:
        while True:
            header = self._tables.header_at(start)
            header = header if header and 3 * (header[1] - header[0]) < self._size else None
            room = self._size - (header[1] - header[0] + 1 if header else 0)
            if stop - start <= room:
                yield Part(start, stop, header)
                return
            end = self._best(start + room, near=start + room * 3 // 4, far=start + room // 2)
            yield Part(start, end, header)
            middle = (start + end + 1) // 2
            start = self._best(max(end - self._overlap, middle), near=max(end - 2 * self._overlap, middle), far=middle)

    def _best(self, latest: int, near: int, far: int) -> int:
        """The strongest break after `near`. Rather than cut inside a sentence, it goes back as far as `far`."""
        page = bisect_right(self._pages, latest)
        if page and self._pages[page - 1] > near:
            return self._pages[page - 1]
        between = (_PARAGRAPH, _LINE) if self._tables.header_at(latest) else (_PARAGRAPH, *_PROSE)
        for breaks, earliest in ((between, near), (between, far), (_WITHIN_A_SENTENCE, far)):
            for pattern in breaks:
                if found := pattern.match(self._text, earliest, latest):
                    return found.end()
        return latest
