"""Where a long text is cut, and how far its parts overlap."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from surefit.documents.splitting.headers import Tables
from surefit.grounding.values import Place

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
