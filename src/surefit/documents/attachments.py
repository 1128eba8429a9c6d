"""A file and all that is attached to it, as one document."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby, islice
from typing import Any, NamedTuple

from surefit.documents.files import kind_of
from surefit.documents.limits import MOST_PAGES, Unreadable, one_file, refuse_over, spend
from surefit.documents.pages import Document, Page

_MOST_ATTACHMENTS = 200
_DEEPEST = 5
_MOST_CHARACTERS = 250_000_000
_PAGE = re.compile(r"(?<= on page )\d+$")


class _Piece(NamedTuple):
    page: Page
    origin: tuple[int, ...] | None
    """As in `Document.origins`. None for text that is on no page, and joins its like."""


def read_whole(name: str, data: bytes, password: str | None) -> Document:
    """The limits hold for the file and its attachments together. An attachment that cannot be read is named."""
    whole = _Whole(password)
    with one_file():
        whole.add(name, data, ())
    pieces = whole.pieces
    if all(each.origin is None for each in pieces):
        return Document("".join(each.page.text for each in pieces), unread=tuple(whole.unread))
    document = Document.of([each.page for each in pieces], whole.unread)
    return replace(document, origins=[each.origin or () for each in pieces])


class _Whole:
    def __init__(self, password: str | None) -> None:
        self._password = password
        self.pieces: list[_Piece] = []
        self.unread: list[str] = []

    def add(self, name: str, data: bytes, place: tuple[int, ...]) -> None:
        """`place` has the indexes of the attachments in which the file lies."""
        if len(place) > _DEEPEST:
            raise Unreadable(f"it lies more than {_DEEPEST} attachments deep")
        if place:
            spend(1, _MOST_ATTACHMENTS, "attachments")
            refuse_over(len(self.pieces), MOST_PAGES, "pages before it")
        kind = kind_of(name, data, is_inner=bool(place))
        document: Document = kind.read(data, self._password)
        if place:
            spend(len(document.pages), MOST_PAGES, "pages")
            spend(len(document.text), _MOST_CHARACTERS, "characters")
            self._add_text(f"[Attachment: {name}]")
        before = len(self.pieces)
        for number, page in enumerate(document.all_pages(), 1):
            self.pieces.append(_Piece(page, (*place, number) if hasattr(kind, "picture") else ()))
        if not document.pages:
            self._add_text(document.text)
        at, tried = len(self.unread), self._add_attachments(kind, data, place, is_paged=bool(document.pages))
        left = []
        for each in document.unread:
            tried[each] -= 1
            if tried[each] < 0:
                left.append(f"{name}: " * bool(place) + _PAGE.sub(lambda page: str(int(page[0]) + before), each))
        self.unread[at:at] = left

    def _add_attachments(self, kind: Any, data: bytes, place: tuple[int, ...], is_paged: bool) -> Counter[str]:
        """Gives the entries of `Document.unread` that it has dealt with."""
        tried: Counter[str] = Counter()
        try:
            for index, (name, inner) in enumerate(_attachments(kind, data, self._password)):
                if is_paged and name.lower().endswith(".xml"):  # an e-invoice's data, which would double its lines
                    continue
                tried[entry := f"the attachment {name}"] += 1
                try:
                    self.add(name, inner, (*place, index))
                except Unreadable as error:
                    self.unread.append(f"{entry} ({error})")
        except Unreadable as error:  # the rest stay named
            self.unread.append(f"further attachments ({error})")
        return tried

    def _add_text(self, text: str) -> None:
        if text and self.pieces and self.pieces[-1].origin is None:
            self.pieces[-1] = _Piece(Page(f"{self.pieces[-1].page.text}\n\n{text}"), None)
        elif text:
            self.pieces.append(_Piece(Page(text), None))


def pictures(name: str, data: bytes, origins: Iterable[Sequence[int]], password: str | None) -> Iterator[Any]:
    """The pages of these origins, drawn."""
    for place, alike in groupby(origins, lambda origin: origin[:-1]):
        kind, inner = kind_of(name, data), data
        with one_file():
            for index in place:
                inner_name, inner = next(islice(_attachments(kind, inner, password), index, None))
                kind = kind_of(inner_name, inner, is_inner=True)
        yield from (kind.picture(inner, origin[-1], password) for origin in alike)


def _attachments(kind: Any, data: bytes, password: str | None) -> Iterable[tuple[str, bytes]]:
    return kind.attachments(data, password) if hasattr(kind, "attachments") else ()
