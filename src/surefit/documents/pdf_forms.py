"""What was filled into a PDF: its form fields and typed notes, which are no part of a page's text."""

import ctypes
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import pypdfium2 as pdfium
from pypdfium2 import raw

_TICKED = (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON)
_LINE_WEIGHT = 8  # a label on the entry's own line counts as nearer than one above or below it


class _Entry(NamedTuple):
    text: str
    x: float
    y: float
    """The middle of its left edge."""


def prepare(pdf: pdfium.PdfDocument) -> None:
    """Have the fields read and drawn, with no highlight over them."""
    pdf.init_forms()
    raw.FPDF_SetFormFieldHighlightAlpha(pdf.formenv, 0)


def filled_text(page: pdfium.PdfPage, layer: pdfium.PdfTextPage) -> str:
    """The page's text with each entry in brackets beside its label. Empty if nothing is filled in."""
    if not (entries := list(_entries(page))):
        return ""
    characters = [chr(raw.FPDFText_GetUnicode(layer, index)) for index in range(layer.count_chars())]
    printed = {index: layer.get_charbox(index) for index, each in enumerate(characters) if not each.isspace()}
    before: defaultdict[int, str] = defaultdict(str)
    for entry in entries:
        before[_place(entry, characters, printed)] += f" [{entry.text}] "
    text = "".join(before[index] + each for index, each in enumerate([*characters, ""]))
    # Here pdfium gives a line-end hyphen as U+0002, and a rare character as its two halves.
    return text.replace("\x02", "\ufffe").encode("utf-16", "surrogatepass").decode("utf-16", "ignore")


def _place(entry: _Entry, characters: list[str], printed: dict[int, tuple[float, float, float, float]]) -> int:
    """Before the nearest character if that is to its right on the same line, and else after that one's word."""

    def distance(index: int) -> float:
        left, bottom, right, top = printed[index]
        return max(left - entry.x, entry.x - right, 0) + _LINE_WEIGHT * max(bottom - entry.y, entry.y - top, 0)

    if not printed:
        return 0
    left, bottom, _, top = printed[nearest := min(printed, key=distance)]
    if abs((bottom + top) / 2 - entry.y) > top - bottom:
        return next((at for at in range(nearest, len(characters)) if characters[at] in "\r\n"), len(characters))
    if left > entry.x:
        return nearest
    return next((at for at in range(nearest, len(characters)) if characters[at].isspace()), len(characters))


def _entries(page: pdfium.PdfPage) -> Iterator[_Entry]:
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation, rectangle = raw.FPDFPage_GetAnnot(page, index), raw.FS_RECTF()
        try:
            if text := _text_of(annotation, page.formenv):
                raw.FPDFAnnot_GetRect(annotation, rectangle)
                yield _Entry(text, rectangle.left, (rectangle.top + rectangle.bottom) / 2)
        finally:
            raw.FPDFPage_CloseAnnot(annotation)


def _text_of(annotation: Any, form: Any) -> str:
    kind = raw.FPDFAnnot_GetSubtype(annotation)
    if kind not in (raw.FPDF_ANNOT_FREETEXT, raw.FPDF_ANNOT_WIDGET):
        return ""
    if raw.FPDFAnnot_GetFlags(annotation) & raw.FPDF_ANNOT_FLAG_HIDDEN:
        return ""
    if kind == raw.FPDF_ANNOT_FREETEXT:
        return _string(raw.FPDFAnnot_GetStringValue, annotation, b"Contents")
    if not form:  # a tool that merges or splits files may drop the form and keep its fields
        name, value = (_string(raw.FPDFAnnot_GetStringValue, annotation, key) for key in (b"T", b"V"))
        return value and f"{name}: {value}"
    name = _string(raw.FPDFAnnot_GetFormFieldName, form, annotation).rpartition(".")[2]
    name = _string(raw.FPDFAnnot_GetFormFieldAlternateName, form, annotation) or name
    if raw.FPDFAnnot_GetFormFieldType(form, annotation) in _TICKED:
        return f"{name}: {'☒' if raw.FPDFAnnot_IsChecked(form, annotation) else '☐'}"
    value = _string(raw.FPDFAnnot_GetFormFieldValue, form, annotation)
    return value and f"{name}: {value}"


def _string(function: Callable[..., int], *arguments: object) -> str:
    """pdfium first tells the size of a string in UTF-16, and then fills a buffer with it."""
    buffer = ctypes.create_string_buffer(size := function(*arguments, None, 0))
    function(*arguments, ctypes.cast(buffer, ctypes.POINTER(raw.FPDF_WCHAR)), size)
    return buffer.raw.decode("utf-16-le", "ignore").rstrip("\0").strip()
