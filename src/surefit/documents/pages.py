"""The text that every kind of file is read into, and where on its pages each word stands."""

import struct
from base64 import b64decode, b64encode
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Any, NamedTuple, Self

_PAGE_BREAK = "\n\n"
_PLACED = struct.Struct("<2I4e")  # half floats are exact to a two-thousandth of the page


class Box(NamedTuple):
    """A place on a page as it is shown, in fractions of its width and height from the top left."""

    left: float
    top: float
    right: float
    bottom: float


class Page(NamedTuple):
    text: str
    is_scan: bool = False
    """What it says is in its picture. Its text, if it has any, is a stamp or the like."""
    words: bytes = b""
    """From `pack`."""


def pack(words: Iterable[Sequence[float]]) -> bytes:
    """Words in 16 bytes each. A word is its start and end in the page's text, and the four sides of its `Box`."""
    return b"".join([_PLACED.pack(*word) for word in words])


@dataclass(frozen=True)
class Document:
    text: str
    pages: Sequence[int] = ()
    """The offset at which each page starts. Word and text files have none."""
    scans: Sequence[int] = ()
    """The numbers, from 1, of the pages that are pictures and were not read by OCR."""
    unread: tuple[str, ...] = ()
    """What the file shows or holds that is not in the text, such as "a picture on page 2"."""
    words: Sequence[bytes] = field(default=(), repr=False)
    """Each page's `Page.words`."""
    origins: Sequence[Sequence[int]] = ()
    """In a file with attachments, where each page is drawn from: the indexes of the attachments that it lies in, and
    then its number there. Empty for a page that is only text."""
    kind: str = field(default="", compare=False)
    """The reader that gave it. A file's name chooses that, and the same content may come under another name."""

    @classmethod
    def of(cls, pages: Sequence[Page], unread: Iterable[str] = ()) -> Self:
        starts = list(accumulate((len(page.text) + len(_PAGE_BREAK) for page in pages[:-1]), initial=0))
        scans = [number for number, page in enumerate(pages, 1) if page.is_scan]
        text = _PAGE_BREAK.join(page.text for page in pages)
        return cls(text, starts, scans, tuple(unread), [page.words for page in pages])

    def all_pages(self) -> list[Page]:
        scans, words = set(self.scans), self.words or [b""] * len(self.pages)
        return [Page(self.page_text(number), number in scans, each) for number, each in enumerate(words, 1)]

    def with_pages(self, others: Mapping[int, Page]) -> Self:
        """A copy with these in place of the pages of their numbers."""
        pages = [others.get(number, page) for number, page in enumerate(self.all_pages(), 1)]
        return replace(self.of(pages, self.unread), origins=self.origins, kind=self.kind)

    def page_at(self, offset: int) -> int:
        return bisect_right(self.pages, offset)

    def page_text(self, number: int) -> str:
        end = self.pages[number] - len(_PAGE_BREAK) if number < len(self.pages) else None
        return self.text[self.pages[number - 1] : end]

    def boxes(self, start: int, end: int) -> list[tuple[int, Box]]:
        """Where a span of the text is printed: a box for each stretch of a line, with its page's number."""
        found: list[tuple[int, Box]] = []
        for number in range(self.page_at(start), self.page_at(end - 1) + 1) if self.words else ():
            offset = self.pages[number - 1]
            for box in _boxes(self.words[number - 1], start - offset, end - offset):
                if found and found[-1][0] == number and (both := _joined(found[-1][1], box)):
                    found[-1] = number, both
                else:
                    found.append((number, box))
        return found

    def detail(self) -> dict[str, Any]:
        """All but the text and the pages' offsets, as JSON to store."""
        words = [b64encode(each).decode() for each in self.words]
        lists = {"scans": list(self.scans), "unread": list(self.unread), "origins": list(map(list, self.origins))}
        return lists | {"words": words, "kind": self.kind}

    @classmethod
    def restored(cls, text: str, pages: Sequence[int], detail: Mapping[str, Any]) -> Self:
        """The inverse of `detail`. Release 0.2 stored the `lines` that OCR found, and no words."""
        document = cls(text, pages, detail["scans"], tuple(detail.get("unread", ())), (), detail.get("origins") or ())
        if "words" in detail:
            return replace(document, words=[b64decode(each) for each in detail["words"]], kind=detail.get("kind", ""))
        lines: list[list[Sequence[float]]] = [[] for _ in pages]
        for start, end, box in detail.get("lines", ()):
            index = document.page_at(start) - 1
            lines[index].append((start - pages[index], end - pages[index], *box))
        return replace(document, words=[pack(each) for each in lines])


def _boxes(words: bytes, start: int, end: int) -> Iterator[Box]:
    """Part of a word gets its share of the width, since a line of Chinese is one word."""
    for first, last, left, top, right, bottom in _PLACED.iter_unpack(words):
        if first < end and start < last:
            step = (right - left) / (last - first) if right - left > bottom - top else 0
            yield Box(left + step * max(start - first, 0), top, right - step * max(last - end, 0), bottom)


def _joined(one: Box, other: Box) -> Box | None:
    """The box around two that follow each other on a line."""
    height = one.bottom - one.top
    if abs(one.bottom - other.bottom) < height / 2 and one.left <= other.left < one.right + 2 * height:
        return Box(one.left, min(one.top, other.top), max(one.right, other.right), max(one.bottom, other.bottom))
    return None
