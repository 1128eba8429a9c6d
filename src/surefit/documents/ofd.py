"""OFD (GB/T 33190), in which China issues electronic invoices. Its text is placed on a page, as a PDF's is."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, pairwise, repeat
from xml.etree.ElementTree import Element

from surefit.documents.archive import Archive, beside, refusing_damage
from surefit.documents.blocks import counted
from surefit.documents.layout import Sheet, Word, lay_out
from surefit.documents.limits import MOST_PAGES, Unreadable, refuse_over
from surefit.documents.pages import Document

_POINTS = 72 / 25.4  # to a millimetre
_ESCAPE = re.compile(r"\\([0-9A-Fa-f]{4})")
_UNREAD = {"ImageObject": "picture", "CompositeObject": "drawing"}


def read(data: bytes, password: str | None) -> Document:
    with refusing_damage("OFD file"):
        archive, pages, unread = Archive(data), list[_Page](), []
        for body in archive.xml("OFD.xml").iterfind("DocBody"):
            root = archive.xml(main := beside("", body.findtext("DocRoot", "")))
            refuse_over(len(pages) + len(root.findall("Pages/Page")), MOST_PAGES, "pages")
            pages += _pages(archive, main, root)
            unread += ["the electronic seal"] * bool(body.findtext("Signatures"))
            if (listed := beside(main, root.findtext("Attachments", "-"))) and archive.has(listed):
                unread += [f"the attachment {each.get('Name', '')}" for each in archive.xml(listed)]
        if not any(page.words for page in pages) and any(page.unread for page in pages):
            raise Unreadable("it holds pictures and no text. Save it as a PDF")
        unread += [f"{each} on page {number}" for number, page in enumerate(pages, 1) for each in counted(page.unread)]
        return Document.of(lay_out(Sheet(page.words, *page.size, page.rules) for page in pages), unread)


@dataclass
class _Page:
    size: tuple[float, float]
    words: list[Word] = field(default_factory=list)
    rules: list[tuple[float, float, float, float]] = field(default_factory=list)
    unread: list[str] = field(default_factory=list)

    def draw(self, element: Element, origin: complex = 0j) -> None:
        for each in element:
            if each.get("Visible") == "false" or each.get("Alpha") == "0":
                continue
            if each.tag == "TextObject":
                words = _words(each, _Frame.of(each, origin))
                self.words += [
                    word
                    for word in words
                    if word.right > 0 and word.left < self.size[0] and word.bottom > 0 and word.top < self.size[1]
                ]
            elif each.tag == "PathObject":
                self.rules += _rules(each, _Frame.of(each, origin))
            elif each.tag in _UNREAD:
                self.unread.append(_UNREAD[each.tag])
            else:  # a layer, a block or an annotation, of which only the last has a place of its own
                self.draw(each, _Frame.of(each, origin).origin if each.tag == "Appearance" else origin)


def _pages(archive: Archive, main: str, root: Element) -> Iterator[_Page]:
    templates = {each.get("ID"): beside(main, each.get("BaseLoc", "")) for each in root.iter("TemplatePage")}
    listed = beside(main, root.findtext("Annotations", "-"))
    notes = archive.xml(listed) if archive.has(listed) else ()
    annotations = {each.get("PageID"): beside(listed, each.findtext("FileLoc", "")) for each in notes}
    for entry in root.iterfind("Pages/Page"):
        content = archive.xml(beside(main, entry.attrib["BaseLoc"]))
        area = content.findtext("Area/PhysicalBox") or root.findtext(".//PageArea/PhysicalBox") or "0 0 210 297"
        left, top, width, height = _numbers(area)
        page = _Page((width * _POINTS, height * _POINTS))
        beneath = [templates[each.get("TemplateID")] for each in content.iterfind("Template")]
        above = [annotations.get(entry.get("ID"), "")]
        for layer in [*map(archive.xml, beneath), content, *map(archive.xml, filter(archive.has, above))]:
            page.draw(layer, -complex(left, top))
        yield page


@dataclass(frozen=True)
class _Frame:
    """From an object's own millimetres to the page's points, as complex numbers with y down."""

    origin: complex
    across: complex
    down: complex

    @classmethod
    def of(cls, element: Element, origin: complex) -> "_Frame":
        left, top, *_ = _numbers(element.get("Boundary", "0 0"))
        a, b, c, d, e, f = _numbers(element.get("CTM") or "1 0 0 1 0 0")
        return cls(origin + complex(left + e, top + f), complex(a, b), complex(c, d))

    def at(self, x: float, y: float) -> complex:
        return (self.origin + x * self.across + y * self.down) * _POINTS


def _words(element: Element, frame: _Frame) -> Iterator[Word]:
    """Each character has its own place, so one object may hold a row's cells, or several lines."""
    size = float(element.attrib["Size"])
    height, x, y = size * abs(frame.down) * _POINTS, 0.0, 0.0
    for code in element.iterfind("TextCode"):
        x, y = float(code.get("X", x)), float(code.get("Y", y))
        text = _ESCAPE.sub(lambda found: chr(int(found[1], 16)), code.text or "")
        word: Word | None = None
        for character, across, down in zip(text, _steps(code.get("DeltaX")), _steps(code.get("DeltaY")), strict=False):
            width = size * float(element.get("HScale", 1)) / (2 if character.isascii() or character == "¥" else 1)
            start = frame.at(x, y)
            left, right, top = start.real, start.real + width * abs(frame.across) * _POINTS, start.imag - 0.8 * height
            if (
                word
                and abs(top - word.top) < height / 4
                and word.left <= left < word.right + height / 2
                and character.strip()
            ):
                word = Word(word.text + character, word.left, word.top, right, word.bottom)
            else:
                yield from [word] if word else []
                word = Word(character, left, top, right, top + height) if character.strip() else None
            x, y = x + (width * (down is None) if across is None else across), y + (down or 0)
        yield from [word] if word else []


def _steps(written: str | None) -> Iterator[float | None]:
    """`g 3 1.5` is three steps of 1.5. Where the steps run out, the last one goes on."""
    step, parts = None, iter((written or "").split())
    for part in parts:
        count, step = (int(next(parts, 0)), float(next(parts, 0))) if part == "g" else (1, float(part))
        yield from repeat(step, count)
    yield from repeat(step)


def _rules(path: Element, frame: _Frame) -> Iterator[tuple[float, float, float, float]]:
    """A path's upright and level lines."""
    for figure in re.split("[MS]", path.findtext("AbbreviatedData", "")):
        if not re.search("[AQB]", figure):
            numbers = _numbers(re.sub("[LC]", " ", figure))
            corners = [frame.at(*each) for each in zip(numbers[::2], numbers[1::2], strict=False)]
            for one, other in pairwise(chain(corners, corners[:1] * ("C" in figure))):
                (left, right), (top, bottom) = sorted((one.real, other.real)), sorted((one.imag, other.imag))
                if min(right - left, bottom - top) < 1:
                    yield left, top, right, bottom


def _numbers(text: str) -> list[float]:
    if not all(map(math.isfinite, numbers := [float(each) for each in text.split()])):
        raise ValueError("a place is no number")
    return numbers
