"""What every kind of file is read into, and the most that is read of one."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple, Self

from surefit.base.errors import ContractError

MOST_BYTES = 250_000_000
MOST_MARKUP = 100_000_000
"""Bytes of XML in a Word file, once unpacked."""
MOST_PAGES = 5_000
MOST_PIXELS = 120_000_000
MOST_PICTURES = 500
"""Scanned pages that go to a model as images. OCR takes any number."""

DRAWN_PIXELS = 3_000_000
"""A page is drawn with about this many, which is 175 dpi on A4, and a larger photo is reduced to it."""


class Unreadable(ContractError):
    """Says why, without the file's name."""


def refuse_over(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise Unreadable(f"it has {count:,} {what}, and the limit is {limit:,}")


_PAGE_BREAK = "\n\n"


class Box(NamedTuple):
    """A place on a page as it is shown, in fractions of its width and height from the top left."""

    left: float
    top: float
    right: float
    bottom: float


class TextLine(NamedTuple):
    """A stretch of text that OCR found, and its `Box`."""

    start: int
    end: int
    box: Sequence[float]


class Page(NamedTuple):
    text: str
    is_scan: bool = False
    """What it says is in its picture. Its text, if it has any, is a stamp or the like."""
    lines: Sequence[TextLine] = ()


@dataclass(frozen=True)
class Document:
    text: str
    pages: Sequence[int] = ()
    """The offset at which each page starts. Word and text files have none."""
    scans: Sequence[int] = ()
    """The numbers, from 1, of the pages that are pictures and were not read by OCR."""
    lines: Sequence[TextLine] = ()

    @classmethod
    def of(cls, pages: Sequence[Page]) -> Self:
        starts = list(accumulate((len(page.text) + len(_PAGE_BREAK) for page in pages[:-1]), initial=0))
        lines = [
            TextLine(offset + start, offset + end, box)
            for offset, page in zip(starts, pages, strict=False)
            for start, end, box in page.lines
        ]
        scans = [number for number, page in enumerate(pages, 1) if page.is_scan]
        return cls(_PAGE_BREAK.join(page.text for page in pages), starts, scans, lines)

    def with_pages(self, others: Mapping[int, Page]) -> Self:
        """With these in place of the pages of their numbers."""
        lines: defaultdict[int, list[TextLine]] = defaultdict(list)
        for start, end, box in self.lines:
            offset = self.pages[(number := self.page_at(start)) - 1]
            lines[number].append(TextLine(start - offset, end - offset, box))
        scans, numbers = set(self.scans), range(1, len(self.pages) + 1)
        return self.of([others.get(n) or Page(self.page_text(n), n in scans, lines[n]) for n in numbers])

    def page_at(self, offset: int) -> int:
        return bisect_right(self.pages, offset)

    def page_text(self, number: int) -> str:
        end = self.pages[number] - len(_PAGE_BREAK) if number < len(self.pages) else None
        return self.text[self.pages[number - 1] : end]
