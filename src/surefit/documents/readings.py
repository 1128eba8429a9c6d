"""Where documents are kept once they are read, so that none is read twice."""

from collections.abc import Iterable
from itertools import product
from typing import Protocol, Self

from surefit.documents.pages import Document, Page, TextLine
from surefit.ledger import Ledger, files

TEXT, OCR = "text", "ocr"

_A_PAGE = Page("So much may stand on a line of a page.\n" * 50)


class Readings(Protocol):
    def get(self, sha256: str, way: str) -> Document | None: ...
    def keep(self, sha256: str, way: str, document: Document) -> None: ...


class InLedger:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    def get(self, sha256: str, way: str | None = None) -> Document | None:
        """With no `way`, as it was read last."""
        if not (found := files.reading(self._ledger, sha256, way)):
            return None
        return Document(
            found.text, found.pages, found.detail["scans"], [TextLine(*each) for each in found.detail["lines"]]
        )

    def as_asked(self, sha256: str, ocr: bool) -> Document | None:
        return (self.get(sha256, OCR) if ocr else None) or self.get(sha256, TEXT)

    def keep(self, sha256: str, way: str, document: Document) -> None:
        detail = {"scans": document.scans, "lines": [list(line) for line in document.lines]}
        files.keep_reading(self._ledger, sha256, way, files.StoredText(document.text, (*document.pages,), detail))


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
