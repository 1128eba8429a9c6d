"""From a file to what a model is shown: its text, and an image of each page that has none."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from os import PathLike
from pathlib import Path

from surefit.base.jsontext import Json
from surefit.decide.inputs import Input, Passage
from surefit.documents import ocr
from surefit.documents.files import content, identify, kind_of
from surefit.documents.limits import MOST_PICTURES, Unreadable, refuse_over
from surefit.documents.pages import Document
from surefit.documents.readings import OCR, TEXT, InMemory, Readings
from surefit.exchange import Image, Message

# One file at a time is open in each way, whatever the concurrency. That bounds memory, and two rows with the same
# content cannot both be first. OCR has its own turn, so that a long scan holds up no other file.
_TURNS = {TEXT: threading.Lock(), OCR: threading.Lock()}


def read(path: str | PathLike[str], *, ocr: bool = False, password: str | None = None) -> Document:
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

    def read(self, path: str | PathLike[str]) -> Document:
        try:
            return self.document(identify(path))
        except Unreadable as error:
            raise Unreadable(f"{path} cannot be read: {error}.") from None

    def input(self, file: Json) -> Input:
        """For an identified file, which is not read until a model must be asked."""
        return Input(file, (), (), read=partial(self._shown, file))

    def document(self, file: Json) -> Document:
        if cause := file.get("unreadable"):
            raise Unreadable(cause)
        document = self._once(file, TEXT, lambda: kind_of(file["file"]).read(content(file), self.password))
        if self.ocr and document.scans:
            document = self._once(file, OCR, partial(self._recognized, file, document))
            if not document.text.strip():
                raise Unreadable("OCR found no text in it")
        if not (document.scans or document.text.strip()):
            raise Unreadable("it is blank")
        return document

    def _images(self, file: Json, document: Document) -> tuple[Image, ...]:
        from surefit.documents.images import encoded

        refuse_over(len(document.scans), MOST_PICTURES, "scanned pages to send without OCR")
        with _TURNS[TEXT]:
            kind, data = kind_of(file["file"]), content(file)
            return tuple(encoded(kind.picture(data, number, self.password)) for number in document.scans)

    def _shown(self, file: Json) -> Input:
        try:
            document = self.document(file)
            images = self._images(file, document) if document.scans else ()
        except Unreadable as error:
            return Input(file, (), (), unreadable=f"{Path(file['file']).name} cannot be read: {error}")
        return as_input(file, document, images)

    def _once(self, file: Json, way: str, read: Callable[[], Document]) -> Document:
        if document := self.readings.get(file["sha256"], way):
            return document
        with _TURNS[way]:
            if not (document := self.readings.get(file["sha256"], way)):
                self.readings.keep(file["sha256"], way, document := read())
        return document

    def _recognized(self, file: Json, document: Document) -> Document:
        kind, data = kind_of(file["file"]), content(file)
        return document.with_scans_read(lambda number: ocr.recognize(kind.picture(data, number, self.password)))
