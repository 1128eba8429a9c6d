"""From a file to what a model is shown: its text, and an image of each page that has none."""

import asyncio
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path

from surefit.base.jsontext import Json
from surefit.decide.inputs import Input, Passage
from surefit.decide.steps import Flow, Invoke
from surefit.documents import ocr
from surefit.documents.files import content, identify, kind_of
from surefit.documents.limits import MOST_PICTURES, Unreadable, refuse_over
from surefit.documents.pages import Document
from surefit.documents.readings import OCR, TEXT, InMemory, Readings
from surefit.exchange import Image, Message

_MOST_STEPS = 100  # of OCR, since each stores the whole document again


def read(path: str | os.PathLike[str], *, ocr: bool = False, password: str | None = None) -> Document:
    """A file's text as a model would be shown it, or a `ContractError` that says why there is none."""
    return Reader(ocr, password).read(path)


def as_input(file: Json, document: Document, images: tuple[Image, ...]) -> Input:
    message = Message("user", document.text.strip() if images else document.text, images=images)
    return Input(file, (message,), (Passage(document.text, tuple(document.pages)),), tuple(document.scans))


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

    def input(self, file: Json) -> Input:
        """For an identified file, which is not read until a model must be asked."""
        return Input(file, (), (), read=partial(self._flow, file))

    def _flow(self, file: Json) -> Flow[Input]:
        """OCR goes in short steps, so that a deadline or Ctrl-C ends it soon, and the next run goes on from there."""
        try:
            document: Document = yield _in_turn(TEXT, self._text_layer, file)
            while self.ocr and document.scans:
                document = yield _in_turn(OCR, self._recognize_more, file, document)
            images = (yield _in_turn(TEXT, self._images, file, document)) if document.scans else ()
            return as_input(file, _not_blank(document), images)
        except Unreadable as error:
            return Input(file, (), (), unreadable=f"{Path(file['file']).name} cannot be read: {error}")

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
