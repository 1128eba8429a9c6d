"""Where a long text is cut, and how far its parts overlap."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter, itemgetter
from typing import NamedTuple

from surefit.grounding.sources import Place
from surefit.grounding.written import plain
from surefit.grounding.written.dates import stated_periods

_TABLE_LINE = re.compile(r"[^\n]+")
_DELIMITED = re.compile(r"\||\S\t")
_BETWEEN_CELLS = re.compile(r"[|\t]")
_RULE = re.compile(r"[+:| \t]*+[-=]{3}[-=+:| \t\r]*+")
_CELL = re.compile(r"(?:[^\s,;|]|(?<=\d),(?=\d{3}\b))+")
_NUMBER = re.compile(r"[^\w\s]*[-\d.,/:]*\d\D{0,2}")
_DATA = re.compile(r"(?<![\dQH])(?!(?:19|20)\d\d(?!\d))\d")  # a digit, but not of a year or a quarter
_DIGITS = re.compile(r"\d+")
_LONGEST_ROW = 400
_LABEL = 60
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


class Periods:
    """Those that a text states, as a statement does. They give `22 Dec` its year."""

    def __init__(self, text: str) -> None:
        self._text, self._places = text, stated_periods(plain(text))

    def before(self, offset: int) -> Place | None:
        """The last one, with the rest of its line where that is near. A word after it may make it one: 3月对账单."""
        if not (index := bisect_right(self._places, offset, key=itemgetter(1))):
            return None
        start, end = self._places[index - 1]
        line = self._text.rfind("\n", 0, start) + 1
        line_end = self._text.find("\n", end, min(end + _LABEL, offset))
        return line if start - line <= _LABEL else start, max(line_end, end)


def _rows(text: str) -> Iterator[_Row]:
    """Lines with bars or tabs, and lines of numbers as a PDF or a CSV gives them, where a header stands above."""
    header: Place | None = None
    above, strays, fullest = (0, 0), _STRAY_LINES + 1, 0
    plain_lines: set[str] = set()  # with their digits masked, so as to know a running head when it comes again
    for found in _TABLE_LINE.finditer(text):
        if (line := found[0]).isspace():
            continue
        if _RULE.fullmatch(line):
            header, strays = ((above[0], found.end()), 0) if "|" in line else (header, strays)
            continue
        is_delimited = bool(_DELIMITED.search(line))
        is_first = strays or text.count("\n", above[1], found.start()) > 1
        cells = [bool(cell.strip()) for cell in _BETWEEN_CELLS.split(line.removeprefix("|"))]
        is_under_titles = cells[0] and sum(cells) > fullest + 1  # in a sheet, they are rows of the same table
        fullest = sum(cells) if is_first else max(fullest, sum(cells))
        if is_delimited and (is_first or is_under_titles) and _is_header(line):
            header, strays = found.span(), 0
        elif is_delimited or _has_figures(line):
            title, older = text[slice(*above)], text[slice(*header)] if header and strays <= _STRAY_LINES else ""
            if strays and not is_delimited and _is_header(title) and _width(title) >= _width(older):
                header = above
                plain_lines.discard(_DIGITS.sub("0", title.strip()))
            elif not older:
                header = None
            strays = 0
            if header:
                yield _Row(*found.span(), header)
        elif (masked := _DIGITS.sub("0", line.strip())) in plain_lines and header and strays <= _STRAY_LINES:
            continue
        else:
            plain_lines.add(masked)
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


_HEADING = re.compile(
    r"^(?:#{1,6} |(?i:article|section|clause|chapter|schedule) [\dIVX]"
    r"|第[\d零一二三四五六七八九十百]+[章节条]|[一二三四五六七八九十]+、)",
    re.MULTILINE,
)
_SENTENCE_END = re.compile(r"[.!?](?=\s)|[。！？]")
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
    head: tuple[Place, ...] = ()
    """Earlier lines that it is shown first: the header of its table, or a heading that it is under."""
    scans: tuple[int, ...] = ()
    """The numbers of the pages that it shows as images."""

    def text(self, whole: str) -> str:
        return "\n".join([*(whole[start:end] for start, end in self.head), whole[self.start : self.end].rstrip()])

    def in_whole(self, start: int, end: int) -> Place:
        """For a place in its `text`."""
        for first, last in self.head:
            if end <= last - first:
                return first + max(start, 0), first + end
            start, end = start - (last - first + 1), end - (last - first + 1)
        return self.start + max(start, 0), self.start + end

    def shows(self, place: Place) -> bool:
        return any(start <= place[0] and place[1] <= end for start, end in ((self.start, self.end), *self.head))


def cut(text: str, size: int, pages: Sequence[int] = (), scans: Sequence[int] = ()) -> list[Part]:
    """Parts of at most `size` characters, in order. Scanned pages are parts of their own, and overlap nothing."""
    return Cutter(text, size, pages).cut(scans)


class Cutter:
    """With `has_dates`, a part is also shown the period that the text last stated."""

    def __init__(self, text: str, size: int, pages: Sequence[int] = (), has_dates: bool = False) -> None:
        self.text, self.size, self._pages, self._tables = text, size, pages, Tables(text)
        self._periods = Periods(text if has_dates else "")
        self.overlap = max(size // 10, min(size // 5, 100))

    def cut(self, scans: Sequence[int] = ()) -> list[Part]:
        starts = [*(self._pages or [0]), len(self.text)]
        parts: list[Part] = []
        for is_scan, run in groupby(range(1, len(starts)), set(scans).__contains__):
            numbers, step = tuple(run), max(1, self.size // SCAN_SIZE)
            if is_scan:
                groups = (numbers[index : index + step] for index in range(0, len(numbers), step))
                parts += [Part(starts[group[0] - 1], starts[group[-1]], scans=group) for group in groups]
                continue
            parts.append(self.part(starts[numbers[0] - 1], stop := starts[numbers[-1]]))
            while parts[-1].end < stop:
                parts.append(self.part(self.next_start(parts[-1]), stop))
        return [part for part in parts if part.scans or self.text[part.start : part.end].strip()]

    def part(self, start: int, stop: int, headings: Iterable[Place] = (), is_full: bool = False) -> Part:
        """The longest from `start` that ends well. One that `is_full` gives up a strong break for a later one."""
        head = self.head(start, headings)
        room = self.size - sum(last - first + 1 for first, last in head)
        if stop - start <= room:
            return Part(start, stop, head)
        near, far = (room * 15 // 16, room * 3 // 4) if is_full else (room * 3 // 4, room // 2)
        return Part(start, self.best(start + room, start + near, start + far), head)

    def head(self, start: int, headings: Iterable[Place] = ()) -> tuple[Place, ...]:
        """The table's header and the lines that hold `headings`, as far as they leave two thirds of a part."""
        header = self._tables.header_at(start)
        period = self._periods.before(start)
        lines = [header, period, *(self._line(place, start) for place in headings if place[1] <= start)]
        kept: list[Place] = []
        for first, last in filter(None, lines):
            is_new = all(last <= other[0] or other[1] <= first for other in kept)
            if is_new and 3 * sum(end - begin for begin, end in [*kept, (first, last)]) < self.size:
                kept.append((first, last))
        return tuple(sorted(kept))

    def around(self, place: Place, length: int, headings: Iterable[Place] = (), within: Place | None = None) -> Part:
        """A passage of at most about `length` characters, with a place in its middle."""
        (start, end), (first, last) = place, within or (0, len(self.text))
        margin = max(0, length - (end - start)) // 2
        if start - margin > first:
            first = self.best(start - margin // 2, start - margin, max(first, start - 2 * margin))
        if end + margin < last:
            last = self.best(end + margin, end + margin // 2, end)
        return Part(first, last, self.head(first, headings))

    def next_start(self, part: Part) -> int:
        middle = (part.start + part.end + 1) // 2
        return self.best(max(part.end - self.overlap, middle), max(part.end - 2 * self.overlap, middle), middle)

    def best(self, latest: int, near: int, far: int) -> int:
        """The strongest break after `near`. Rather than cut inside a sentence, it goes back as far as `far`."""
        page = bisect_right(self._pages, latest)
        if page and self._pages[page - 1] > near:
            return self._pages[page - 1]
        between = (_PARAGRAPH, _LINE) if self._tables.header_at(latest) else (_PARAGRAPH, *_PROSE)
        headings = [found.start() for found in _HEADING.finditer(self.text, near, latest + 20)]
        if headings := [offset for offset in headings if near < offset <= latest]:
            return headings[-1]
        for breaks, earliest in ((between, near), (between, far), (_WITHIN_A_SENTENCE, far)):
            for pattern in breaks:
                if found := pattern.match(self.text, earliest, latest):
                    return found.end()
        return latest

    def sentence_start(self, offset: int, earliest: int) -> int:
        """Where the line or the sentence that holds an offset starts, or else `earliest`."""
        breaks = (pattern.match(self.text, earliest, offset) for pattern in _PROSE)
        return max((found.end() for found in breaks if found), default=earliest)

    def _line(self, place: Place, before: int) -> Place:
        """The line, or of a long one the sentence, that holds a heading's value. A later one with its label wins."""
        text, reach = self.text, self.size // 8
        earliest = max(0, place[0] - reach)
        start, end = text.rfind("\n", earliest, place[0]) + 1 or self.sentence_start(place[0], earliest), place[1]
        if (label := text[start : place[0]]).strip(" |") and (later := text.rfind(f"\n{label}", end, before)) >= 0:
            start, end = later + 1, later + 1 + len(label)
        if (line_end := text.find("\n", end, limit := min(before, end + reach))) >= 0:
            return start, line_end
        return start, found.end() if (found := _SENTENCE_END.search(text, end, limit)) else limit
