"""From a file to what a model or a reviewer is shown: its text, and images of its pages."""

import asyncio
import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any, Self, TypeAlias

from surefit.base.errors import needs_extra
from surefit.base.jsontext import Json
from surefit.base.problems import Problem, Reason
from surefit.decide.call import Asker, CallState
from surefit.decide.inputs import File, Input, Passage
from surefit.decide.judge import Verdict
from surefit.decide.steps import Flow, Invoke
from surefit.documents.attachments import pictures, read_whole
from surefit.documents.files import content, identify, named_kind
from surefit.documents.limits import MOST_PICTURES, Unreadable, refuse_over
from surefit.documents.pages import Box, Document, Page
from surefit.exchange import Image, Message
from surefit.ledger import Ledger, documents

VERSION = 3
"""Of how files are read. Raise it with any change to what a reader gives, and stored files are read again."""
TEXT, OCR, FORCED_OCR = _WAYS = [f"{way} {VERSION}" for way in ("text", "ocr", "forced ocr")]

_A_PAGE = Page("So much may stand on a line of a page.\n" * 50)


class InLedger:
    """Where documents are kept once they are read, so that none is read twice."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    def get(self, sha256: str, way: str | None = None) -> Document | None:
        """With no `way`, as it was read last."""
        return Document.restored(*found) if (found := documents.reading(self._ledger, sha256, way)) else None

    def as_asked(self, sha256: str, ocr: bool, scan: bool = False, reading: str = "") -> Document | None:
        """As a job with these options read it, now or in release 0.2. `reading` is that of the job's attempts."""
        for way in [FORCED_OCR if scan else OCR, TEXT, "ocr", "text"] if ocr else [TEXT, "text"]:
            if document := self.get(sha256, way):
                document = _as_scans(document) if scan and way == TEXT else document
                if reading in ("", digest_of(document)):
                    return document
        return None

    def is_outdated(self, sha256: str) -> bool:
        """Whether only an earlier version has read the file. It is asked again if its text turns out to differ."""
        return not documents.reading(self._ledger, sha256, TEXT) and bool(documents.reading(self._ledger, sha256))

    def keep(self, sha256: str, way: str, document: Document) -> None:
        stored = documents.StoredText(document.text, (*document.pages,), document.detail())
        documents.keep_reading(self._ledger, sha256, way, stored)


class Guessed(InLedger):
    """For an estimate, which keeps nothing, and so must not spend what OCR costs."""

    def get(self, sha256: str, way: str | None = None) -> Document | None:
        found = super().get(sha256, way)
        if way in (OCR, FORCED_OCR) and (found := found or self._before_ocr(sha256, way)):
            return found.with_pages(dict.fromkeys(found.scans, _A_PAGE))
        return found

    def _before_ocr(self, sha256: str, way: str) -> Document | None:
        found = super().get(sha256, TEXT)
        return _as_scans(found) if found and way == FORCED_OCR else found


class InMemory:
    """For work that is done away from the ledger."""

    def __init__(self) -> None:
        self._kept: dict[tuple[str, str], Document] = {}

    def get(self, sha256: str, way: str) -> Document | None:
        return self._kept.get((sha256, way))

    def keep(self, sha256: str, way: str, document: Document) -> None:
        self._kept[sha256, way] = document

    @classmethod
    def of(cls, ledger: Ledger, wanted: Iterable[str]) -> Self:
        """With what the ledger has of the files of these hashes."""
        taken, stored = cls(), InLedger(ledger)
        for sha256, way in product(wanted, _WAYS):
            if document := stored.get(sha256, way):
                taken.keep(sha256, way, document)
        return taken

    def add_to(self, ledger: Ledger) -> None:
        stored = InLedger(ledger)
        for (sha256, way), document in self._kept.items():
            if not (known := stored.get(sha256, way)) or len(document.scans) < len(known.scans):
                stored.keep(sha256, way, document)


Readings: TypeAlias = InLedger | InMemory

_MOST_STEPS = 100  # of OCR, since each stores the whole document again


def read(
    path: str | os.PathLike[str], *, ocr: bool = False, password: str | None = None, scan: bool = False
) -> Document:
    """A file's text as a model would be shown it, or an `InputError` that says why there is none."""
    return Reader(ocr, password, scan=scan).read(path)


def digest_of(document: Document) -> str:
    """An attempt's `reading`: a stored reply serves only the text that it was given to."""
    return hashlib.sha256(document.text.encode(errors="surrogatepass")).hexdigest()[:16]


def as_input(document: Document, images: tuple[Image, ...]) -> Input:
    message = Message("user", document.text.strip() if images else document.text, images=images)
    return Input((message,), (Passage(document.text, tuple(document.pages)),), tuple(document.scans), document.unread)


@dataclass(frozen=True)
class Reader:
    """Reads files in one way. With `scan`, every page that can be drawn is taken for a scan, whatever text it has."""

    ocr: bool = False
    password: str | None = field(default=None, repr=False)
    readings: Readings = field(default_factory=InMemory)
    scan: bool = False

    def read(self, path: str | os.PathLike[str]) -> Document:
        try:
            document = self._text_layer(file := identify(path))
            while self.ocr and document.scans:
                document = self._recognize_more(file, document)
            return _not_blank(document)
        except Unreadable as error:
            raise type(error)(f"{path} cannot be read: {error}.") from None

    def ask(self, inner: Asker, source: File, row: CallState) -> Flow[Verdict]:
        """Read a file, and put it to `inner`.

        OCR goes in short steps, so that a deadline or Ctrl-C ends it soon, and the next run goes on from there.
        """
        file = source.to_json()
        try:
            document: Document = yield _in_turn(TEXT, self._text_layer, file)
            while self.ocr and document.scans:
                document = yield _in_turn(OCR, self._recognize_more, file, document)
            images = (yield _in_turn(TEXT, self._images, file, document)) if document.scans else ()
            input = as_input(_not_blank(document), images)
        except Unreadable as error:
            return Verdict((Problem(Reason.UNREADABLE, f"{Path(source.path).name} cannot be read: {error}"),))
        row.reading = digest_of(document)
        return (yield from inner(input, row))

    def _text_layer(self, file: Json) -> Document:
        if cause := file.get("unreadable"):
            raise Unreadable(cause)
        document, kind = self.readings.get(file["sha256"], TEXT), named_kind(file["file"])
        if not document or document.kind not in ("", kind):
            document = replace(read_whole(file["file"], content(file), self.password), kind=kind)
            self.readings.keep(file["sha256"], TEXT, document)
        return _as_scans(document) if self.scan else document

    def _recognize_more(self, file: Json, document: Document) -> Document:
        from surefit.documents import ocr  # with the layout, it would slow the start of every run

        way = FORCED_OCR if self.scan else OCR
        document = self.readings.get(file["sha256"], way) or document
        if numbers := document.scans[: len(document.pages) // _MOST_STEPS + 1]:
            pages = map(ocr.recognize, _pictures(file, document, numbers, self.password))
            document = document.with_pages(dict(zip(numbers, pages, strict=True)))
            self.readings.keep(file["sha256"], way, document)
        return document

    def _images(self, file: Json, document: Document) -> tuple[Image, ...]:
        refuse_over(len(document.scans), MOST_PICTURES, "scanned pages to send without OCR")
        return _encoded(file, document, document.scans, self.password)


def _pictured(document: Document) -> list[int]:
    """Release 0.2 stored no origins, and drew every page."""
    numbers = range(1, len(document.pages) + 1)
    return [number for number in numbers if not document.origins or document.origins[number - 1]]


def _as_scans(document: Document) -> Document:
    if not (numbers := _pictured(document)):
        return document
    now_seen = tuple(f" on page {number}" for number in numbers)
    unread = tuple(each for each in document.unread if not each.endswith(now_seen))
    return replace(document.with_pages(dict.fromkeys(numbers, Page("", is_scan=True))), unread=unread)


def _pictures(file: Json, document: Document, numbers: Sequence[int], password: str | None) -> Iterator[Any]:
    origins = [document.origins[number - 1] if document.origins else [number] for number in numbers]
    return pictures(file["file"], content(file), origins, password)


def _encoded(file: Json, document: Document, numbers: Sequence[int], password: str | None) -> tuple[Image, ...]:
    with needs_extra("documents"):
        from surefit.documents.images import encoded

    return tuple(map(encoded, _pictures(file, document, numbers, password)))


def _not_blank(document: Document) -> Document:
    if not (document.scans or document.text.strip()):
        raise Unreadable("it is blank, or no text was found in it")
    return document


def _in_turn(way: str, function: Callable[..., object], *arguments: object) -> Invoke:
    """One file at a time is open, whatever the concurrency. So memory is bounded, and no copy is read a second time.

    OCR has a queue of its own, so that scans hold up no other file.
    """

    async def wait() -> object:
        return await asyncio.wrap_future(_worker(way, os.getpid()).submit(function, *arguments))

    return Invoke(wait)


@cache
def _worker(way: str, process: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(1, f"surefit-{way}")


def pictured_pages(ledger: Ledger, file: Json) -> list[int]:
    """The numbers of a stored file's pages that can be drawn. A mail's body and a slide cannot."""
    return _pictured(document) if (document := InLedger(ledger).get(file["sha256"])) else []


def page_image(ledger: Ledger, file: Json, number: int) -> Image | None:
    """None where there is no such picture. Raises `Encrypted`, or `Unreadable` if the file has moved or changed."""
    document = InLedger(ledger).get(file["sha256"])
    return _encoded(file, document, [number], None)[0] if document and number in _pictured(document) else None


def boxes(ledger: Ledger, file: Json, start: int, end: int) -> list[tuple[int, Box]]:
    """Where a span is printed, each box with the number of its page. Empty where that is not known."""
    return document.boxes(start, end) if (document := InLedger(ledger).get(file["sha256"])) else []
