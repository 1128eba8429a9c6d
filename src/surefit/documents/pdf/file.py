"""A PDF's pages as text, as pictures, and the files that it holds."""

import math
import re
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field

import PIL.Image
import pypdfium2 as pdfium
from pypdfium2 import raw

from surefit.documents.layout import Sheet, Word, lay_out
from surefit.documents.limits import DRAWN_PIXELS, MOST_BYTES, MOST_PAGES, Encrypted, Unreadable, refuse_over
from surefit.documents.pages import Document
from surefit.documents.pdf import annotations, marks, visibility
from surefit.documents.pdf.calls import Bounds, moved
from surefit.documents.pdf.drawing import Drawing
from surefit.documents.pdf.text import UNKNOWN, Frame, PageText, Printed, WordIndex, is_gibberish, turned_lines

_LOCK = threading.Lock()  # pdfium is not thread-safe, even across documents

_STAMP = 100
"""With fewer characters than this inside its margins, a page's text may be only what was put on its picture."""
_MARGIN = 0.1
_OUTLINED = 100
"""With more segments than this, the drawing on a page with no text may be letters."""
_NOTABLE = 0.01
"""A picture that covers less of its page than this is an icon."""
_INKED_LINES = 8
_LONGEST_SIDE = 10_000
_SCHEME = re.compile("^(?:https?://|mailto:|tel:)")


@dataclass
class _Findings:
    scans: set[int] = field(default_factory=set)
    unread: list[str] = field(default_factory=list)


def read(data: bytes, password: str | None) -> Document:
    found = _Findings()
    with _opened(data, password) as pdf:
        refuse_over(len(pdf), MOST_PAGES, "pages")
        if pdf.get_formtype() == raw.FORMTYPE_XFA_FULL:
            raise Unreadable("it is an XFA form, which only Adobe's reader shows. Print it to a new PDF there")
        pages = lay_out(_sheet(pdf, index, found) for index in range(len(pdf)))
        names = [pdf.get_attachment(index).get_name() for index in range(pdf.count_attachments())]
    pages = [page._replace(is_scan=index in found.scans) for index, page in enumerate(pages)]
    return Document.of(pages, [*found.unread, *(f"the attachment {name}" for name in names)])


def attachments(data: bytes, password: str | None) -> Iterator[tuple[str, bytes]]:
    """The name and content of each file in a portfolio, or attached to a PDF. One at a time is in memory."""
    with _opened(data, password) as pdf:
        count = pdf.count_attachments()
    for index in range(count):
        with _opened(data, password) as pdf:
            attachment = pdf.get_attachment(index)
            try:
                name, content = attachment.get_name(), attachment.get_data()
            except pdfium.PdfiumError:  # it only points at a file elsewhere
                name, content = attachment.get_name(), b""
        refuse_over(len(content), MOST_BYTES, "bytes in an attachment")
        yield name, bytes(content)


def picture(data: bytes, number: int, password: str | None) -> PIL.Image.Image:
    with _opened(data, password) as pdf, closing(pdf[number - 1]) as page:
        width, height = page.get_size()
        scale = min(math.sqrt(DRAWN_PIXELS / (width * height)), _LONGEST_SIDE / max(width, height))
        with closing(page.render(min(scale, _own_scale(page)))) as bitmap:
            drawn: PIL.Image.Image = bitmap.to_pil().convert("RGB")
            return drawn


@contextmanager
def _opened(data: bytes, password: str | None) -> Iterator[pdfium.PdfDocument]:
    """Everything is closed inside the lock, since the garbage collector would close it on any thread."""
    with _LOCK:
        try:
            with closing(annotations.WithForm(data, password)) as pdf:
                pdf.prepare()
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


def _sheet(pdf: pdfium.PdfDocument, index: int, found: _Findings) -> Sheet:
    with closing(pdf[index]) as page:
        added = annotations.annotations_of(pdf, page)
        if not added.drawn:
            return _shown_sheet(page, added, index, found)
        annotations.flatten(page, added.drawn)
    with closing(pdf[index]) as page:
        return _shown_sheet(page, added, index, found)


def _shown_sheet(page: pdfium.PdfPage, added: annotations.Annotations, index: int, found: _Findings) -> Sheet:
    text = PageText(page)
    frame, drawing = text.frame, Drawing(page, text.frame.matrix)
    shown = visibility.shown(page, text, drawing)
    is_garbled = any(word.is_garbled for word in shown) or is_gibberish(shown)
    has_ocr = bool(drawing.unpainted) and sum(word.source in drawing.unpainted for word in shown) > len(shown) / 20
    if is_garbled or (not has_ocr and _is_picture(page, frame, drawing, shown)):
        found.scans.add(index)
        shown = [] if is_garbled else shown
    else:
        unread = set(added.unread)
        if not has_ocr and _has_notable_picture(frame, drawing, shown):
            unread.add("a picture")
        if any(UNKNOWN in word.text for word in shown):
            unread.add("a symbol")
        found.unread += (f"{each} on page {index + 1}" for each in sorted(unread))
    notes = turned_lines([word for word in shown if word.is_rough]) if text.turned else []
    level = [word for word in shown if not word.is_rough] if notes else shown
    notes += _links(added, frame, level)
    level, rules = marks.strike(level, drawing.rules + added.rules(frame.matrix), text)
    words = marks.with_ticks(level, drawing.marks, added.words(frame.matrix))
    return Sheet(words, frame.width, frame.height, rules, notes, frame.shown if frame.is_turned else None)


def _links(added: annotations.Annotations, frame: Frame, words: list[Printed]) -> Iterator[Word]:
    """Each address that the page does not print, as `[label](address)`. Among the words it would break a quote."""
    if not added.links:
        return
    index, printed = WordIndex(words), "".join(word.text for word in words).lower()
    labels: dict[str, tuple[list[str], Bounds]] = {}
    for target, rectangle in added.links:
        box = moved(frame.matrix, *rectangle)
        if _SCHEME.sub("", target.lower()).rstrip("/") not in printed:
            labels.setdefault(target, ([], box))[0].extend(
                word.text for word in sorted(index.within(*box), key=lambda each: each.start)
            )
    for target, (label, (left, top, right, bottom)) in labels.items():
        yield Word(f"[{' '.join(label[:12])}]({target})", left, top, right, max(bottom, top + 1), True, False, True)


def _share(bounds: Bounds, frame: Frame) -> float:
    left, top, right, bottom = bounds
    width, height = min(right, frame.width) - max(left, 0), min(bottom, frame.height) - max(top, 0)
    return max(width, 0) * max(height, 0) / (frame.width * frame.height)


def _has_notable_picture(frame: Frame, drawing: Drawing, words: list[Printed]) -> bool:
    """A large one, or one of a word's shape in a line of text, which may be an amount."""
    index = WordIndex(words if drawing.pictures else [])

    def is_like_word(left: float, top: float, right: float, bottom: float) -> bool:
        level = index.within(0, top, frame.width, bottom) if 5 < bottom - top < (right - left) / 1.5 else []
        return bool(level) and not any(left < (word.left + word.right) / 2 < right for word in level)

    return any(_share(each, frame) > _NOTABLE or is_like_word(*each) for each in drawing.pictures)


def _is_picture(page: pdfium.PdfPage, frame: Frame, drawing: Drawing, words: list[Printed]) -> bool:
    """Whether the page says more in an image, or in letters drawn as shapes, than in its text."""
    share = sum(_share(each, frame) for each in drawing.pictures)
    if not words:
        return share > _NOTABLE or drawing.segments > _OUTLINED
    if share < 0.3 and drawing.segments < 50 * _OUTLINED:
        return False
    inner = (_MARGIN * frame.width, _MARGIN * frame.height, (1 - _MARGIN) * frame.width, (1 - _MARGIN) * frame.height)
    inside = WordIndex(words).within(*inner)
    size = sum(len(word.text) for word in inside)
    if share < 0.3:
        return size < _STAMP and len(drawing.outlines) > 10
    lines = len({round(word.bottom) for word in inside})
    return size < _STAMP or (share > 0.8 and _inked_lines(page, frame, drawing, inner) > max(lines, _INKED_LINES - 1))


def _inked_lines(page: pdfium.PdfPage, frame: Frame, drawing: Drawing, inner: Bounds) -> int:
    """How many bands of dark marks the page has without its text. A letterhead or a tint has few, and a scan many."""
    picture = visibility.drawn(page, frame, inner, 800 / max(frame.width, frame.height), drawing.order).convert("L")
    ink = picture.point([255] * 170 + [0] * 86).resize((1, picture.height), PIL.Image.Resampling.BOX).tobytes()
    bands = bytes(tone > min(ink) + 1 for tone in ink).split(b"\0")
    return sum(3 <= len(band) <= 25 for band in bands)


def _own_scale(page: pdfium.PdfPage) -> float:
    """Pixels to a point in a page that is only images. Enlarging a scan adds nothing, and blurs its gaps."""
    scales = []
    for each in page.get_objects(max_depth=1):
        if each.type != raw.FPDF_PAGEOBJ_IMAGE:
            return math.inf
        left, bottom, right, top = each.get_bounds()
        scales.append(max(each.get_px_size()) / max(right - left, top - bottom, 1))
    return max(scales, default=0) or math.inf
