"""PowerPoint decks. Each slide is a page, whose shapes are read from the top."""

from collections import Counter
from collections.abc import Iterator
from functools import cache
from xml.etree.ElementTree import Element

from surefit.base.richtext import Run, Shift, paragraph
from surefit.documents import symbols
from surefit.documents.archive import Archive, refusing_damage
from surefit.documents.blocks import Cell, counted, link_lines, table
from surefit.documents.limits import MOST_PAGES, refuse_over
from surefit.documents.pages import Document, Page
from surefit.documents.word_numbering import spelt

_UNREAD = {"chart": "chart", "relIds": "diagram", "oleObj": "embedded object", "blip": "picture"}
_STYLES = {"alphaLc": "lowerLetter", "alphaUc": "upperLetter", "romanLc": "lowerRoman", "romanUc": "upperRoman"}
_STYLES |= {"ea1Ch": "chineseCounting", "ea1Jp": "chineseCounting", "circleN": "decimalEnclosedCircle"}
_SAME_LINE = 150_000
"""Shapes whose tops differ by less, which is 4 mm, are read from the left."""


def read(data: bytes, password: str | None) -> Document:
    with refusing_damage("PowerPoint file"):
        deck = _Deck(Archive(data))
        return Document.of([deck.page(number, part) for number, part in enumerate(deck.slides, 1)], deck.unread)


class _Deck:
    def __init__(self, archive: Archive) -> None:
        self._archive, self._xml = archive, cache(archive.xml)
        root, links = archive.xml(main := archive.linked("", "officeDocument")), archive.links(main)
        self.slides = [links[each.attrib["r:id"]].target for each in root.iterfind("sldIdLst/sldId")]
        refuse_over(len(self.slides), MOST_PAGES, "pages")
        size = root.find("sldSz")
        self._size = [1e12 if size is None else float(size.get(side, 1e12)) for side in ("cx", "cy")]
        self._shown_layouts: set[str] = set()
        self.unread: list[str] = []

    def page(self, number: int, part: str) -> Page:
        if (root := self._archive.xml(part)).get("show") in ("0", "false"):
            self.unread.append(f"the hidden slide {number}")
            return Page("")
        layout = self._archive.linked(part, "slideLayout")
        bases = [each for each in (layout, layout and self._archive.linked(layout, "slideMaster")) if each]
        self._bases, self._links = [self._xml(each) for each in bases], self._archive.links(part)
        self._left_out: list[str] = []
        self._addresses: list[tuple[str, str]] = []
        blocks = self._blocks(root.find("cSld/spTree"), self._size)
        left_out, self._links = list(counted(self._left_out)), {}
        for name, base, above in zip(bases, self._bases, [root, *self._bases], strict=False):
            if above.get("showMasterSp") in ("0", "false"):
                break
            if name not in self._shown_layouts:  # what every slide repeats stands once, as a running head does
                self._shown_layouts.add(name)
                blocks += self._blocks(base.find("cSld/spTree"), self._size, has_placeholders=False)
        if notes := self._archive.linked(part, "notesSlide"):
            bodies = (
                each for each in self._archive.xml(notes).iter("sp") if each.find(".//ph[@type='body']") is not None
            )
            left_out += ["the speaker's notes"] * any(each.text for body in bodies for each in body.iter("t"))
        self.unread += [f"{each} on page {number}" for each in left_out]
        return Page("\n\n".join([*blocks, *link_lines(self._addresses)]))

    def _blocks(self, group: Element | None, size: list[float] | None, has_placeholders: bool = True) -> list[str]:
        """`size` is the slide's. A shape that lies beside the slide is not shown."""
        placed = []
        for shape in _shapes(group):
            left, top, width, height = self._place(shape)
            is_beside = size and not (-width <= left <= size[0] and -height <= top <= size[1])
            if not is_beside and (has_placeholders or shape.find("*/nvPr/ph") is None):
                placed.append((top, left, shape))
        placed.sort(key=lambda each: each[0])
        for at in range(1, len(placed)):
            if placed[at][0] - placed[at - 1][0] < _SAME_LINE:
                placed[at] = (placed[at - 1][0], *placed[at][1:])
        return [
            block for _, _, shape in sorted(placed, key=lambda each: each[:2]) for block in self._of(shape) if block
        ]

    def _place(self, shape: Element) -> list[float]:
        """Its left, top, width and height. A placeholder may take them from the layout."""
        alike = [shape]
        if (own := shape.find("*/nvPr/ph")) is not None:
            key = "idx" if own.get("idx") else "type"
            others = ((each, each.find("*/nvPr/ph")) for base in self._bases for each in base.iter("sp"))
            alike += [each for each, holder in others if holder is not None and holder.get(key) == own.get(key)]
        for frame in (frame for each in alike for frame in [*each.iterfind("xfrm"), *each.iterfind("*/xfrm")]):
            sides = {key: float(value) for each in frame[:2] for key, value in each.items()}
            return [sides.get(key, 0) for key in ("x", "y", "cx", "cy")]
        return [0, 0, 0, 0]

    def _of(self, shape: Element) -> list[str]:
        if shape.tag == "grpSp":
            return self._blocks(shape, None)
        self._left_out += [kind for tag, kind in _UNREAD.items() if shape.find(f".//{tag}") is not None][:1]
        if (grid := shape.find(".//tbl")) is not None:
            return table([[self._cell(each) for each in row.iterfind("tc")] for row in grid.iterfind("tr")])
        return [self._text(shape)]

    def _cell(self, cell: Element) -> Cell:
        down, across = (cell.get(name) in ("1", "true") for name in ("vMerge", "hMerge"))
        return Cell([text] if not (down or across) and (text := self._text(cell)) else [], continues=down)

    def _text(self, shape: Element) -> str:
        lines, counters = [], Counter[int]()
        for each in shape.iterfind("txBody/p"):
            if text := paragraph(map(self._run, each)):
                style, numbered = each.find("pPr"), each.find("pPr/buAutoNum")
                depth = 0 if style is None else int(style.get("lvl", 0))
                counters = Counter({at: count for at, count in counters.items() if at < depth + (numbered is not None)})
                if numbered is not None:
                    counters[depth] += 1
                    text = f"{_label(numbered, counters[depth])} {text}"
                lines.append(text)
        return "\n".join(lines)

    def _run(self, element: Element) -> Run:
        run, click = drawn_run(element), element.find("rPr/hlinkClick")
        if click is not None and (link := self._links.get(click.get("r:id", ""))) and link.kind == "hyperlink":
            self._addresses.append((run.text, link.target))
        return run


def drawn_run(run: Element) -> Run:
    """A piece of a shape's text, on a slide or a sheet."""
    text = "\n" if run.tag == "br" else "".join(each.text or "" for each in run.iter("t"))
    if (style := run.find("rPr")) is None:
        return Run(text)
    usual, private = (next((each.get("typeface", "") for each in style.iter(tag)), "") for tag in ("latin", "sym"))
    text = "".join(symbols.printed(each, private or usual if "\uf000" < each < "\uf100" else usual) for each in text)
    lift = float(style.get("baseline", "0").rstrip("%"))
    shift: Shift = "up" if lift > 0 else "down" if lift else ""
    return Run(text, style.get("strike", "noStrike") != "noStrike", shift)


def _shapes(group: Element | None) -> Iterator[Element]:
    for child in () if group is None else group:
        if child.tag == "AlternateContent":
            yield from _shapes(child.find("Choice"))
        elif (named := child.find("*/cNvPr")) is not None and named.get("hidden") not in ("1", "true"):
            yield child


def _label(numbered: Element, count: int) -> str:
    kind = numbered.get("type", "")
    style = next((style for start, style in _STYLES.items() if kind.startswith(start)), "decimal")
    number = spelt(int(numbered.get("startAt", 1)) + count - 1, style)
    return f"({number})" if kind.endswith("Both") else number + (")" if kind.endswith("ParenR") else ".")
