"""What was put onto a PDF's page and is no part of its content: form fields, typed notes, stamps and links."""

import ctypes
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import pypdfium2 as pdfium
from pypdfium2 import raw

from surefit.documents.layout import Word
from surefit.documents.pdf.calls import Bounds, Matrix, moved, string

_TICKED = (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON)
_CHOSEN = (raw.FPDF_FORMFIELD_COMBOBOX, raw.FPDF_FORMFIELD_LISTBOX)
_DRAWN = (
    raw.FPDF_ANNOT_STAMP,
    raw.FPDF_ANNOT_WATERMARK,
    raw.FPDF_ANNOT_INK,
    raw.FPDF_ANNOT_LINE,
    raw.FPDF_ANNOT_SQUARE,
    raw.FPDF_ANNOT_POLYLINE,
)
_UNSHOWN = raw.FPDF_ANNOT_FLAG_HIDDEN | raw.FPDF_ANNOT_FLAG_NOVIEW
_PASSWORD = 1 << 13
_SIZE = 10  # points, for an entry's text


@dataclass
class Annotations:
    """Places are in the page's own units."""

    entries: list[tuple[str, Bounds]] = field(default_factory=list)
    links: list[tuple[str, Bounds]] = field(default_factory=list)
    strokes: list[Bounds] = field(default_factory=list)
    """The boxes of words that are struck out."""
    unread: set[str] = field(default_factory=set)
    drawn: list[int] = field(default_factory=list)
    """The indexes of those that only their appearance tells, such as a stamp."""

    def words(self, matrix: Matrix) -> list[Word]:
        """Each entry in brackets, where its first line is."""
        words = []
        for text, rectangle in self.entries:
            left, top, right, bottom = moved(matrix, *rectangle)
            y = min((top + bottom) / 2, top + _SIZE)
            words.append(
                Word(f"[{' '.join(text.split())}]", left, y - _SIZE / 2, right, y + _SIZE / 2, True, False, True)
            )
        return words

    def rules(self, matrix: Matrix) -> list[Bounds]:
        boxes = (moved(matrix, *each) for each in self.strokes)
        return [(left, (top + bottom) / 2, right, (top + bottom) / 2) for left, top, right, bottom in boxes]


class WithForm(pdfium.PdfDocument):  # type: ignore[misc]
    """A document whose fields are read, even if a tool that merges or splits files has dropped its form."""

    def get_formtype(self) -> int:
        return super().get_formtype() or int(raw.FORMTYPE_ACRO_FORM)

    def prepare(self) -> None:
        """Have the fields read and drawn, with no highlight over them."""
        if self.get_formtype() != raw.FORMTYPE_XFA_FULL:
            self.init_forms()
            raw.FPDF_SetFormFieldHighlightAlpha(self.formenv, 0)


def annotations_of(pdf: pdfium.PdfDocument, page: pdfium.PdfPage) -> Annotations:
    found = Annotations()
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        with _annotation(page, index) as annotation:
            if not annotation or raw.FPDFAnnot_GetFlags(annotation) & _UNSHOWN:
                continue
            kind, bounds = raw.FPDFAnnot_GetSubtype(annotation), _rectangle(annotation)
            has_appearance = raw.FPDFAnnot_HasKey(annotation, b"AP")
            text = ""
            if kind == raw.FPDF_ANNOT_WIDGET:
                text = _field(annotation, page.formenv)
            elif kind == raw.FPDF_ANNOT_FREETEXT:
                text = _value(annotation, b"Contents")
            elif kind == raw.FPDF_ANNOT_STAMP and not has_appearance:
                text = _value(annotation, b"Contents") or re.sub("^SB|^SH", "", _value(annotation, b"Name")) or "Draft"
            elif kind == raw.FPDF_ANNOT_LINK and (target := _target(pdf, annotation))[:1] not in "#":
                found.links.append((target, bounds))
            elif kind == raw.FPDF_ANNOT_STRIKEOUT:
                found.strokes += _quadrilaterals(annotation) or [bounds]
            elif kind == raw.FPDF_ANNOT_FILEATTACHMENT:
                found.unread.add("an attachment")
            elif kind == raw.FPDF_ANNOT_TEXT and _value(annotation, b"Contents"):
                found.unread.add("a comment")
            if text:
                found.entries.append((text, bounds))
            elif has_appearance and (kind in _DRAWN or (kind == raw.FPDF_ANNOT_WIDGET and _is_drawn(annotation, page))):
                found.drawn.append(index)
    return found


def flatten(page: pdfium.PdfPage, kept: list[int]) -> None:
    """Makes these annotations part of the page's content, in memory, from the next time that it is loaded."""
    for index in sorted(set(range(raw.FPDFPage_GetAnnotCount(page))) - set(kept), reverse=True):
        raw.FPDFPage_RemoveAnnot(page, index)
    raw.FPDFPage_Flatten(page, raw.FLAT_NORMALDISPLAY)


@contextmanager
def _annotation(page: pdfium.PdfPage, index: int) -> Iterator[Any]:
    annotation = raw.FPDFPage_GetAnnot(page, index)
    try:
        yield annotation
    finally:
        raw.FPDFPage_CloseAnnot(annotation)


def _value(annotation: Any, key: bytes) -> str:
    return string(raw.FPDFAnnot_GetStringValue, annotation, key)


def _rectangle(annotation: Any) -> Bounds:
    raw.FPDFAnnot_GetRect(annotation, rectangle := raw.FS_RECTF())
    return rectangle.left, rectangle.bottom, rectangle.right, rectangle.top


def _quadrilaterals(annotation: Any) -> list[Bounds]:
    boxes = []
    for index in range(raw.FPDFAnnot_CountAttachmentPoints(annotation)):
        raw.FPDFAnnot_GetAttachmentPoints(annotation, index, corners := raw.FS_QUADPOINTSF())
        xs, ys = ([getattr(corners, f"{axis}{number}") for number in "1234"] for axis in "xy")
        boxes.append((min(xs), min(ys), max(xs), max(ys)))
    return boxes


def _target(pdf: pdfium.PdfDocument, annotation: Any) -> str:
    action = raw.FPDFLink_GetAction(raw.FPDFAnnot_GetLink(annotation))
    buffer = ctypes.create_string_buffer(size := raw.FPDFAction_GetURIPath(pdf, action, None, 0))
    raw.FPDFAction_GetURIPath(pdf, action, buffer, size)
    return "".join(buffer.value.decode("utf-8", "replace").split())


def _is_drawn(annotation: Any, page: pdfium.PdfPage) -> bool:
    """A signature, or a field whose value cannot be had."""
    kind = raw.FPDFAnnot_GetFormFieldType(page.formenv, annotation)
    return bool(kind in (-1, raw.FPDF_FORMFIELD_SIGNATURE))


def _field(annotation: Any, form: Any) -> str:
    name = string(raw.FPDFAnnot_GetFormFieldName, form, annotation).rpartition(".")[2]
    name = string(raw.FPDFAnnot_GetFormFieldAlternateName, form, annotation) or name or _value(annotation, b"T")
    kind = raw.FPDFAnnot_GetFormFieldType(form, annotation)
    if kind in _TICKED:
        return f"{name}: {'☒' if raw.FPDFAnnot_IsChecked(form, annotation) else '☐'}"
    if kind == raw.FPDF_FORMFIELD_TEXTFIELD and raw.FPDFAnnot_GetFormFieldFlags(form, annotation) & _PASSWORD:
        return ""
    options = range(raw.FPDFAnnot_GetOptionCount(form, annotation)) if kind in _CHOSEN else ()
    chosen = [index for index in options if raw.FPDFAnnot_IsOptionSelected(form, annotation, index)]
    value = "; ".join(string(raw.FPDFAnnot_GetOptionLabel, form, annotation, index) for index in chosen)
    value = value or string(raw.FPDFAnnot_GetFormFieldValue, form, annotation)
    value = _value(annotation, b"V") if kind < 0 else value
    return value and f"{name}: {value}"
