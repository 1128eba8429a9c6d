"""Word files. python-docx opens them, but its paragraphs leave out tracked insertions, text boxes and controls."""

import zipfile
import zlib
from collections.abc import Iterable, Iterator
from io import BytesIO
from typing import Any

import docx
from docx.oxml.parser import parse_xml

from surefit.documents.pages import MOST_BYTES, MOST_MARKUP, Document, Unreadable, refuse_over

_OLE = b"\xd0\xcf\x11\xe0"
_DAMAGE = (zipfile.BadZipFile, zlib.error, OSError, EOFError, RuntimeError, LookupError, ValueError, SyntaxError)
_UNSHOWN = frozenset({"del", "moveFrom", "Fallback", "pPr", "rPr", "sdtPr", "rt"})
_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_BOXES = {"F0FE": "☒", "F0FD": "☒", "F052": "☒", "F053": "☒", "F054": "☒", "F0A8": "☐", "F0A3": "☐", "F06F": "☐"}
"""The tick boxes of the Wingdings fonts."""


def read(data: bytes, password: str | None) -> Document:
    if data.startswith(_OLE):
        raise Unreadable("it is encrypted, or in Word's old format. Save it as .docx with no password")
    try:
        _refuse_oversized(data)
        document = docx.Document(BytesIO(data))
        headers, notes, footers = (_of_parts(document, kinds) for kinds in ("header", "notes", "footer"))
    except _DAMAGE:
        raise Unreadable("it is damaged, or is no Word file") from None
    text = "\n\n".join([*headers, *_blocks(document.element), *notes, *footers])
    if not text and document.inline_shapes:
        raise Unreadable("it holds pictures and no text. Save it as a PDF")
    return Document(text)


def _refuse_oversized(data: bytes) -> None:
    with zipfile.ZipFile(BytesIO(data)) as archive:
        members = archive.infolist()
    refuse_over(sum(each.file_size for each in members if each.filename.endswith(".xml")), MOST_MARKUP, "bytes of XML")
    refuse_over(sum(each.file_size for each in members), 2 * MOST_BYTES, "bytes once unpacked")


def _of_parts(document: Any, kind: str) -> list[str]:
    """The text of the headers, footers, or foot- and endnotes. Sections often repeat theirs."""
    parts = (each.target_part for each in document.part.rels.values() if each.reltype.endswith(kind))
    return list(dict.fromkeys(filter(None, ("\n".join(_blocks(parse_xml(part.blob))) for part in parts))))


def _name(element: Any) -> str:
    return str(element.tag).rpartition("}")[2]


def _within(element: Any, *names: str) -> Iterator[Any]:
    """The outermost shown elements of these names."""
    for child in element:
        if (name := _name(child)) in names:
            yield child
        elif name not in _UNSHOWN:
            yield from _within(child, *names)


def _blocks(element: Any) -> Iterable[str]:
    texts = (_paragraph(each) if _name(each) == "p" else _table(each) for each in _within(element, "p", "tbl"))
    return filter(None, texts)


def _paragraph(paragraph: Any) -> str:
    return "".join(map(_piece, _within(paragraph, "t", "sym", "txbxContent", *_CHARACTERS))).strip()


def _piece(element: Any) -> str:
    match _name(element):
        case "t":
            return element.text or ""
        case "sym":
            return _BOXES.get(_attribute(element, "char").upper(), "")
        case "txbxContent":
            return "\n".join(["", *_blocks(element), ""])
        case name:
            return _CHARACTERS[name]


def _table(table: Any) -> str:
    rows = ([text for cell in _within(row, "tc") for text in _cells(cell)] for row in _within(table, "tr"))
    return "\n".join(f"| {' | '.join(row)} |" for row in rows if any(row))


def _cells(cell: Any) -> list[str]:
    """A cell that spans columns is followed by empty ones, so that the later cells stay under their headers."""
    spans = [_attribute(each, "val") for each in cell.iterfind("{*}tcPr/{*}gridSpan")]
    width = min(int(spans[0]), 63) if spans and spans[0].isdecimal() else 1
    return [" ".join(" ".join(_blocks(cell)).split()), *[""] * (width - 1)]


def _attribute(element: Any, name: str) -> str:
    return next((str(value) for key, value in element.items() if key.endswith(f"}}{name}")), "")
