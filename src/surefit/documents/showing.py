"""A stored document for a person to look at: its pages as images, and where on them a span is."""

from contextlib import suppress

from surefit.base.errors import ContractError
from surefit.base.jsontext import Json
from surefit.documents.files import content, kind_of
from surefit.documents.pages import Box, Document
from surefit.documents.readings import InLedger
from surefit.exchange import Image
from surefit.ledger import Ledger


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
