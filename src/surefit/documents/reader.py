"""From a file to what a model or a reviewer is shown: its text, and images of its pages."""

import asyncio
import hashlib
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Self, TypeAlias

from surefit.base.errors import ContractError
from surefit.base.jsontext import Json
from surefit.base.problems import Problem, Reason
from surefit.decide.call import Asker, RowState
from surefit.decide.inputs import File, Input, Passage
from surefit.decide.judge import Verdict
from surefit.decide.steps import Flow, Invoke
from surefit.documents import ocr
from surefit.documents.files import content, identify, kind_of
from surefit.documents.pages import MOST_PICTURES, Box, Document, Page, TextLine, Unreadable, refuse_over
from surefit.exchange import Image, Message
from surefit.ledger import Ledger, documents

TEXT, OCR = "text", "ocr"

_A_PAGE = Page("So much may stand on a line of a page.\n" * 50)


class InLedger:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    def get(self, sha256: str, way: str | None = None) -> Document | None:
        """With no `way`, as it was read last."""
        if not (found := documents.reading(self._ledger, sha256, way)):
            return None
        return Document(
            found.text, found.pages, found.detail["scans"], [TextLine(*each) for each in found.detail["lines"]]
        )

    def as_asked(self, sha256: str, ocr: bool) -> Document | None:
        return (self.get(sha256, OCR) if ocr else None) or self.get(sha256, TEXT)

    def keep(self, sha256: str, way: str, document: Document) -> None:
        detail = {"scans": document.scans, "lines": [list(line) for line in document.lines]}
        documents.keep_reading(
            self._ledger, sha256, way, documents.StoredText(document.text, (*document.pages,), detail)
        )


class Guessed(InLedger):
    """For an estimate, which keeps nothing, and so must not spend what OCR costs."""

    def get(self, sha256: str, way: str | None = None) -> Document | None:
        found = super().get(sha256, way)
        if way == OCR and (found := found or super().get(sha256, TEXT)):
            return found.with_pages(dict.fromkeys(found.scans, _A_PAGE))
        return found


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
        for sha256, way in product(wanted, (TEXT, OCR)):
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


def read(path: str | os.PathLike[str], *, ocr: bool = False, password: str | None = None) -> Document:
    """A file's text as a model would be shown it, or a `ContractError` that says why there is none."""
    return Reader(ocr, password).read(path)


def as_input(document: Document, images: tuple[Image, ...]) -> Input:
    message = Message("user", document.text.strip() if images else document.text, images=images)
    return Input((message,), (Passage(document.text, tuple(document.pages)),), tuple(document.scans))


@dataclass(frozen=True)
class Reader:
    ocr: bool = False
    password: str | None = field(default=None, repr=False)
    readings: Readings = field(default_factory=InMemory)

    def read(self, path: str | os.PathLike[str]) -> Document:
        try:
            document = self._text_layer(file := identify(path))
            while self.ocr and document.scans:
                document = self._recognize_more(file, document)
            return _not_blank(document)
        except Unreadable as error:
            raise Unreadable(f"{path} cannot be read: {error}.") from None

    def ask(self, inner: Asker, source: File, row: RowState) -> Flow[Verdict]:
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
        row.reading = hashlib.sha256(document.text.encode(errors="surrogatepass")).hexdigest()[:16]
        return (yield from inner(input, row))

    def _text_layer(self, file: Json) -> Document:
        if cause := file.get("unreadable"):
            raise Unreadable(cause)
        if not (document := self.readings.get(file["sha256"], TEXT)):
            document = kind_of(file["file"]).read(content(file), self.password)
            self.readings.keep(file["sha256"], TEXT, document)
        return document

    def _recognize_more(self, file: Json, document: Document) -> Document:
        document = self.readings.get(file["sha256"], OCR) or document
        if numbers := document.scans[: len(document.pages) // _MOST_STEPS + 1]:
            picture = partial(kind_of(file["file"]).picture, content(file), password=self.password)
            document = document.with_pages({number: ocr.recognize(picture(number)) for number in numbers})
            self.readings.keep(file["sha256"], OCR, document)
        return document

    def _images(self, file: Json, document: Document) -> tuple[Image, ...]:
        from surefit.documents.images import encoded

        refuse_over(len(document.scans), MOST_PICTURES, "scanned pages to send without OCR")
        picture = partial(kind_of(file["file"]).picture, content(file), password=self.password)
        return tuple(encoded(picture(number)) for number in document.scans)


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


def page_count(ledger: Ledger, file: Json) -> int:
    """0 for a file that has no pages, or was never read."""
    return len(document.pages) if (document := InLedger(ledger).get(file["sha256"])) else 0


def page_image(ledger: Ledger, file: Json, number: int) -> Image | None:
    """None where there is no such page, or the file has moved, changed or a password."""
    if 1 <= number <= page_count(ledger, file):
        with suppress(ContractError):
            picture = kind_of(file["file"]).picture(content(file), number, None)
            from surefit.documents.images import encoded

            return encoded(picture)
    return None


def boxes(ledger: Ledger, file: Json, start: int, end: int) -> list[tuple[int, Box]]:
    """Each with the number of its page. Empty where the place is not known."""
    if not ((document := InLedger(ledger).get(file["sha256"])) and document.pages):
        return []
    if recognized := [line for line in document.lines if line.start < end and start < line.end]:
        return [(document.page_at(line.start), Box(*line.box)) for line in recognized]
    numbers = range(document.page_at(start), document.page_at(end - 1) + 1)
    with suppress(ContractError):
        if hasattr(kind_of(file["file"]), "boxes"):
            return [(number, box) for number in numbers for box in _printed(file, document, number, start, end)]
    return []


def _printed(file: Json, document: Document, number: int, start: int, end: int) -> list[Box]:
    offset, text = document.pages[number - 1], document.page_text(number)
    found: list[Box] = kind_of(file["file"]).boxes(content(file), number, text, max(start - offset, 0), end - offset)
    return found
