"""PDF files, through pdfium."""

import math
import re
import threading
import unicodedata
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import pairwise
from statistics import mode

import PIL.Image
import pypdfium2 as pdfium
from pypdfium2 import raw

from surefit.documents import pdf_forms
from surefit.documents.limits import DRAWN_PIXELS, MOST_PAGES, Encrypted, Unreadable, refuse_over
from surefit.documents.pages import Box, Document, Page

_LOCK = threading.Lock()  # pdfium is not thread-safe, even across documents

_STAMP = 100
"""With fewer characters than this, a page's text may be only what a scanner or a clerk put on its picture."""
_OUTLINED = 100
"""With more segments than this, the drawing on a page with no text may be letters."""
_LONGEST_SIDE = 10_000
_SAMPLES = 9

_LINE_END_HYPHEN = "\ufffe"  # pdfium puts it in place of the hyphen and the line break
_UNMAPPED = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ue000-\uf8ff\ufffd]")
_VARIANTS = re.compile("[\ufb00-\ufb06\u2f00-\u2fd5]")  # ligatures, and radicals in place of Chinese characters
_SOFT_BREAK = re.compile(r"\xad(?<=\w\xad)\n(?=\w)")
_HYPHENATED = re.compile(r"\b\w++(?:-\w++)++")
_LETTERS = re.compile(r"[^\W\d_]*")


def read(data: bytes, password: str | None) -> Document:
    with _opened(data, password) as pdf:
        refuse_over(len(pdf), MOST_PAGES, "pages")
        if pdf.get_formtype() == raw.FORMTYPE_XFA_FULL:
            raise Unreadable("it is an XFA form, which only Adobe's reader shows. Print it to a new PDF there")
        pages = [_read_page(pdf, index) for index in range(len(pdf))]
    compounds = _compounds("\n".join(page.text for page in pages))
    return Document.of([page._replace(text=_mended(page.text, compounds)) for page in pages])


def picture(data: bytes, number: int, password: str | None) -> PIL.Image.Image:
    with _opened(data, password) as pdf, closing(pdf[number - 1]) as page:
        width, height = page.get_size()
        scale = min(math.sqrt(DRAWN_PIXELS / (width * height)), _LONGEST_SIDE / max(width, height))
        with closing(page.render(min(scale, _own_scale(page)))) as bitmap:
            drawn: PIL.Image.Image = bitmap.to_pil().convert("RGB")
            return drawn


def boxes(data: bytes, number: int, text: str, start: int, end: int) -> list[Box]:
    """Where a stretch of a page's `text` is printed. That text was tidied, so it is found again by its letters."""
    if not (wanted := _bare(text[start:end])):
        return []
    with _opened(data, None) as pdf, closing(pdf[number - 1]) as page, closing(_text_layer(page)) as layer:
        letters = [
            (letter, index)
            for index in range(layer.count_chars())
            for letter in _bare(chr(raw.FPDFText_GetUnicode(layer, index)))
        ]
        found = [each.start() for each in re.finditer(f"(?={wanted})", "".join(letter for letter, _ in letters))]
        if not found:
            return []
        expected = len(_bare(text[:start]))
        at = min(found, key=lambda each: abs(each - expected))
        first, last = letters[at][1], letters[at + len(wanted) - 1][1]
        return [_shown(page, layer.get_rect(index)) for index in range(layer.count_rects(first, last - first + 1))]


@contextmanager
def _opened(data: bytes, password: str | None) -> Iterator[pdfium.PdfDocument]:
    """Everything is closed inside the lock, since the garbage collector would close it on any thread."""
    with _LOCK:
        try:
            with closing(pdfium.PdfDocument(data, password)) as pdf:
                if pdf.get_formtype() in (raw.FORMTYPE_ACRO_FORM, raw.FORMTYPE_XFA_FOREGROUND):
                    pdf_forms.prepare(pdf)
                yield pdf
        except pdfium.PdfiumError as error:
            is_locked = error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY)
            raise (Encrypted if is_locked else Unreadable)(_cause(error, password)) from None


def _cause(error: pdfium.PdfiumError, password: str | None) -> str:
    if error.err_code == raw.FPDF_ERR_SECURITY:
        return "it is encrypted in a way that no password opens"
    if error.err_code != raw.FPDF_ERR_PASSWORD:
        return "it is damaged, or is no PDF"
    if password:
        return "it is encrypted, and the password is wrong"
    return "it is encrypted, and needs its password (password= or --password-variable)"


def _text_layer(page: pdfium.PdfPage) -> pdfium.PdfTextPage:
    """pdfium orders text as the page is shown, so a page whose text lies on its side or its head is turned first."""
    layer, shown = page.get_textpage(), page.get_rotation()
    sampled = range(0, count := layer.count_chars(), count // _SAMPLES + 1)
    angles = [
        raw.FPDFText_GetCharAngle(layer, index) for index in sampled if not raw.FPDFText_IsGenerated(layer, index)
    ]
    if angles and (upright := mode(round(-angle / math.tau * 4) % 4 * 90 for angle in angles)) != shown:
        layer.close()
        page.set_rotation(upright)
        layer = page.get_textpage()
        page.set_rotation(shown)
    return layer


def _read_page(pdf: pdfium.PdfDocument, index: int) -> Page:
    with closing(pdf[index]) as page, closing(_text_layer(page)) as layer:
        printed, unmapped = _UNMAPPED.subn("", layer.get_text_range())
        size = len(printed) if len(printed) > 4 * _STAMP else len("".join(printed.split()))
        if unmapped > size:  # its fonts do not say which letters their shapes are
            return Page("", is_scan=True)
        text = _UNMAPPED.sub("", filled) if (filled := pdf_forms.filled_text(page, layer)) else printed
        is_scan = size < _STAMP and _is_picture(page, has_text=size > 0)
    return Page(_in_plain_characters(text), is_scan)


def _in_plain_characters(text: str) -> str:
    """A soft hyphen that is on a page was printed, so within a line it is a hyphen or a minus."""
    text = _VARIANTS.sub(lambda variant: unicodedata.normalize("NFKC", variant[0]), text)
    text = text.replace("\r\n", "\n").replace("\r", "\n").replace("\xa0", " ")
    return _SOFT_BREAK.sub(_LINE_END_HYPHEN, text).replace("\xad", "-").strip()


def _is_picture(page: pdfium.PdfPage, has_text: bool) -> bool:
    """Whether a page with little or no text says more in an image, or in letters drawn as shapes."""
    covered = segments = 0
    for each in page.get_objects():
        if each.level == 0:  # only these have their bounds in the page's own units
            outer, is_counted = each, False
        if each.type == raw.FPDF_PAGEOBJ_IMAGE and not is_counted:
            left, bottom, right, top = outer.get_bounds()
            covered, is_counted = covered + (right - left) * (top - bottom), True
        elif each.type == raw.FPDF_PAGEOBJ_PATH:
            segments += raw.FPDFPath_CountSegments(each)
        elif each.type == raw.FPDF_PAGEOBJ_TEXT and _is_hidden(each) and has_text:
            return False  # a scanner's own OCR
    share: float = covered / math.prod(page.get_size())
    return share > 0.3 if has_text else share > 0.01 or segments > _OUTLINED


def _own_scale(page: pdfium.PdfPage) -> float:
    """Pixels to a point in a page that is only images. Enlarging a scan adds nothing, and blurs its gaps."""
    scales = []
    for each in page.get_objects(max_depth=1):
        if each.type != raw.FPDF_PAGEOBJ_IMAGE:
            return math.inf
        left, bottom, right, top = each.get_bounds()
        scales.append(max(each.get_px_size()) / max(right - left, top - bottom, 1))
    return max(scales, default=0) or math.inf


def _is_hidden(text: pdfium.PdfObject) -> bool:
    return bool(raw.FPDFTextObj_GetTextRenderMode(text) == raw.FPDF_TEXTRENDERMODE_INVISIBLE)


def _compounds(text: str) -> set[str]:
    """The words that a text writes with a hyphen within a line, where that matters."""
    lines = (line for line in text.split("\n") if "-" in line) if _LINE_END_HYPHEN in text else ()
    return set(_HYPHENATED.findall("\n".join(lines).lower()))


def _mended(text: str, compounds: set[str]) -> str:
    """A word that was broken at a line's end is joined. The hyphen stays in FAA-approved, B-12 or a known compound."""
    pieces = text.split(_LINE_END_HYPHEN)
    mended = pieces[:1]
    for before, after in pairwise(pieces):
        head, tail = _leading(before[:-40:-1])[::-1], _leading(after)
        is_one_word = (head[-1:].islower() and tail[:1].islower()) or (head.isupper() and tail.isupper())
        mended += ["" if is_one_word and f"{head}-{tail}".lower() not in compounds else "-", after]
    return "".join(mended)


def _leading(text: str) -> str:
    return found[0] if (found := _LETTERS.match(text)) else ""


def _bare(text: str) -> str:
    return "".join(letter for each in text for letter in unicodedata.normalize("NFKC", each) if letter.isalnum())


def _shown(page: pdfium.PdfPage, rectangle: tuple[float, float, float, float]) -> Box:
    """From the page's own units, which start at its bottom left and ignore its rotation."""
    left, bottom, right, top = page.get_bbox()
    x1, x2 = ((x - left) / (right - left) for x in rectangle[::2])
    y2, y1 = ((top - y) / (top - bottom) for y in rectangle[1::2])
    for _ in range(page.get_rotation() // 90):
        x1, y1, x2, y2 = 1 - y2, x1, 1 - y1, x2
    return Box(x1, y1, x2, y2)
