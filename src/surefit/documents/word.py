"""Word files, as Word prints them with tracked changes accepted."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import TypeAlias
from xml.etree.ElementTree import Element

from surefit.base.richtext import Run, Shift, paragraph
from surefit.documents import symbols
from surefit.documents.archive import OLE, Archive, refuse_encrypted, refusing_damage
from surefit.documents.blocks import Cell, counted, link_lines, table
from surefit.documents.files import kind_of
from surefit.documents.limits import Unreadable
from surefit.documents.pages import Document
from surefit.documents.word_numbering import Numbering, spelt, value_of

Properties: TypeAlias = dict[str, Element]
"""How a run or a paragraph is set, by the names of Word's elements."""

_UNSHOWN = frozenset({"del", "moveFrom", "Fallback", "pPr", "rPr", "sdtPr", "rt"})
_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_UNREAD = {"blip": "picture", "imagedata": "picture", "chart": "chart", "relIds": "diagram"}
_UNREAD |= {"object": "embedded object", "contentPart": "ink drawing", "commentReference": "comment"}
_SHIFTS: dict[str, Shift] = {"superscript": "up", "subscript": "down", "sup": "up", "sub": "down"}
_NOTES = {"footnote": "decimal", "endnote": "lowerRoman"}
_PRIVATE = re.compile("[\uf020-\uf0ff]")
_MOST_COLUMNS = 63
_LONGEST_CHAIN = 20


def read(data: bytes, password: str | None) -> Document:
    refuse_encrypted(data)
    if data.startswith((OLE, b"{\\rtf")):  # the libraries for it drop symbols: −20 °C would read as 20 °C
        raise Unreadable("it is in Word's old format. Save it as .docx")
    with refusing_damage("Word file"):
        file = _File(Archive(data))
        text = "\n\n".join(file.blocks())
    if not text and "picture" in file.unread:
        raise Unreadable("it holds pictures and no text. Save it as a PDF")
    return Document(text, unread=(*counted(file.unread), *file.unread_inside))


class _File:
    """What the body, the headers and the notes of one file share."""

    def __init__(self, archive: Archive) -> None:
        self.archive, self._main = archive, archive.linked("", "officeDocument")
        self._body = archive.xml(self._main)
        styles, self._settings = self._xml("styles"), self._xml("settings")
        self._styles = {each.get("styleId", ""): each for each in styles.iterfind("style")}
        self.default_run = _properties(styles.find("docDefaults/rPrDefault/rPr"))
        self.default_style = next((key for key, each in self._styles.items() if _is_default(each)), "")
        self.style = cache(self._style)
        self.numbering = Numbering(self._xml("numbering"))
        self.marks: dict[str, dict[str, str]] = {kind: {} for kind in _NOTES}
        """For footnotes and endnotes, the mark of each that the text refers to."""
        self._formats = {
            kind: value_of(
                self._body, f".//sectPr/{kind}Pr/numFmt", value_of(self._settings, f"{kind}Pr/numFmt", usual)
            )
            for kind, usual in _NOTES.items()
        }
        self.links: list[tuple[str, str]] = []
        self.unread: list[str] = []
        self.unread_inside: list[str] = []
        self.is_white = all(self._body.find(f".//{name}") is None for name in ("background", "anchor", "pict"))
        """Whether nothing can lie behind the text, so that white text does not show."""

    def blocks(self) -> list[str]:
        headers, footers = self._margins("header"), self._margins("footer")
        body = (story := _Story(self, self._main)).blocks(self._body)
        if any(each.result is None for each in story.fields):  # all after it would be taken for its code
            raise ValueError("a field never ends")
        return [*headers, *body, *self._notes("footnote"), *self._notes("endnote"), *footers, *link_lines(self.links)]

    def mark(self, kind: str, id: str) -> str:
        return self.marks[kind].setdefault(id, spelt(len(self.marks[kind]) + 1, self._formats[kind]))

    def _xml(self, kind: str) -> Element:
        return self.archive.xml(part) if (part := self.archive.linked(self._main, kind)) else Element(kind)

    def _style(self, name: str, kind: str) -> Properties:
        """A style's `rPr`, `pPr` or `pPr/numPr`, with what it inherits."""
        found: Properties = {}
        for _ in range(_LONGEST_CHAIN):
            if (style := self._styles.get(name)) is not None:
                found, name = _properties(style.find(kind)) | found, value_of(style, "basedOn", "-")
        return found

    def _margins(self, kind: str) -> list[str]:
        """The headers or footers that are printed. Sections often repeat theirs."""
        links, sections = self.archive.links(self._main), list(self._body.iter("sectPr"))
        unused = {
            "first": not any(_is_on(each.find("titlePg")) for each in sections),
            "even": not _is_on(self._settings.find("evenAndOddHeaders")),
        }
        named = (each for section in sections for each in section.iterfind(f"{kind}Reference"))
        parts = dict.fromkeys(
            links[each.attrib["r:id"]].target for each in named if not unused.get(each.get("type", ""))
        )
        roots = {part: self.archive.xml(part) for part in parts}
        self.is_white &= all(root.find(f".//{name}") is None for root in roots.values() for name in ("anchor", "pict"))
        texts = ("\n".join(_Story(self, part).blocks(root)) for part, root in roots.items())
        return list(dict.fromkeys(filter(None, texts)))

    def _notes(self, kind: str) -> list[str]:
        if not (part := self.archive.linked(self._main, f"{kind}s")):
            return []
        story, notes = _Story(self, part), {each.get("id"): each for each in self.archive.xml(part)}
        texts = []
        for id, mark in list(self.marks[kind].items()):
            story.own_mark = mark
            texts += story.blocks(notes[id]) if id in notes else []
        return ["\n".join(texts)] if texts else []


@dataclass
class _Field:
    """A field that has begun. Its code comes first, and is not printed; its result follows."""

    form: Element | None
    code: str = ""
    result: list[str] | None = None


@dataclass
class _Story:
    """One flow of text: the body, a header, or the notes."""

    file: _File
    part: str
    own_mark: str = ""
    fields: list[_Field] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._links = self.file.archive.links(self.part)

    def blocks(self, element: Element, is_in_table: bool = False) -> list[str]:
        blocks: list[str] = []
        for each in _within(element, "p", "tbl", "altChunk"):
            if each.tag == "p":
                blocks += self._paragraph(each, is_in_table)
            elif each.tag == "tbl":
                blocks += table([self._row(row) for row in _within(each, "tr") if row.find("trPr/del") is None])
            else:
                blocks.append(self._embedded(self._links[each.attrib["r:id"]].target))
        return [block for block in blocks if block]

    def _embedded(self, part: str) -> str:
        """A page of HTML or another file, which Word shows in place. It is part of the text, so it must be read."""
        data = self.file.archive.read(part)
        # Some writers give every such part the extension .dat, or .xml.
        name = ".docx" if data.startswith(b"PK") else part if part.lower().endswith((".txt", ".rtf")) else ".html"
        name = "a.mht" if re.match(rb"(?i)\s*(mime-version|from):", data) else "a" + name
        if data.startswith(b"{\\rtf") or b"<pkg:package" in data[:1000]:
            raise Unreadable("it has parts of another format inside. Open it in Word and save it again")
        inside: Document = kind_of(name).read(data, None)
        self.file.unread_inside += inside.unread
        return inside.text

    def _row(self, row: Element) -> list[Cell]:
        cells = [Cell([])] * min(int(value_of(row, "trPr/gridBefore", "0")), _MOST_COLUMNS)
        for cell in _within(row, "tc"):
            columns = min(max(int(value_of(cell, "tcPr/gridSpan", "1")), 1), _MOST_COLUMNS)
            continues = cell.find("tcPr/vMerge") is not None and value_of(cell, "tcPr/vMerge") != "restart"
            cells.append(Cell([] if continues else self.blocks(cell, is_in_table=True), columns, continues))
        return cells

    def _paragraph(self, element: Element, is_in_table: bool) -> list[str]:
        """Its text, and then that of the text boxes which are anchored in it."""
        style = value_of(element, "pPr/pStyle", self.file.default_style)
        inherited = self.file.default_run | self.file.style(style, "rPr")
        if is_in_table or "shd" in self.file.style(style, "pPr") or element.find("pPr/shd") is not None:
            inherited["shd"] = element  # something may lie behind its text
        boxes: list[Element] = []
        text = paragraph(self._runs(element, inherited, boxes))
        numbered = self.file.style(style, "pPr/numPr") | _properties(element.find("pPr/numPr"))
        end = inherited | _properties(element.find("pPr/rPr"))
        if "numId" in numbered and (text or not ("del" in end or "moveFrom" in end or _is_on(end.get("vanish")))):
            depth = int(numbered["ilvl"].get("val", 0)) if "ilvl" in numbered else None
            label = self.file.numbering.next(numbered["numId"].get("val", ""), depth, style)
            text = f"{paragraph([Run(label, _is_struck(end))])} {text}".strip()
        return [text, *(block for box in boxes for block in self.blocks(box, is_in_table=True))]

    def _runs(self, element: Element, inherited: Properties, boxes: list[Element]) -> Iterator[Run]:
        for child in _within(element, "r", "hyperlink", "fldSimple", "f", "d", "rad", "sup", "sub"):
            if child.tag == "r":
                yield from self._run(child, inherited, boxes)
            elif child.tag in ("hyperlink", "fldSimple"):
                yield from (runs := list(self._runs(child, inherited, boxes)))
                if link := self._links.get(child.get("r:id", "")):
                    self.file.links.append((paragraph(runs), link.target))
                yield Run(self._ended(_Field(None, child.get("instr", ""), [paragraph(runs)] if runs else None)))
            elif child.tag in _SHIFTS:
                yield Run(paragraph(self._runs(child, inherited, boxes)), shift=_SHIFTS[child.tag])
            else:
                parts = (each for each in child if not each.tag.endswith("Pr"))
                yield Run(_formula(child, [paragraph(self._runs(each, inherited, boxes)) for each in parts]))

    def _run(self, run: Element, inherited: Properties, boxes: list[Element]) -> Iterator[Run]:
        own = _properties(run.find("rPr"))
        style = inherited | (self.file.style(own["rStyle"].get("val", ""), "rPr") if "rStyle" in own else {}) | own
        is_hidden = _is_on(style.get("vanish")) or (self.file.is_white and _is_white(style))
        for piece in run:
            if piece.tag in ("fldChar", "instrText"):
                text = self._field_step(piece)
            elif is_hidden or piece.tag in _UNSHOWN:
                continue
            elif piece.tag == "ruby":
                text = paragraph(self._runs(piece, inherited, boxes))
            else:
                text = self._piece(piece, style, boxes)
            if self.fields and (current := self.fields[-1]):
                if current.result is None:
                    current.code += text
                    continue
                current.result.append(text)
            if text and not is_hidden and all(each.result is not None for each in self.fields):
                yield Run(text, _is_struck(style), _shift(piece.tag, text, style))

    def _piece(self, piece: Element, style: Properties, boxes: list[Element]) -> str:
        match piece.tag:
            case "t":
                font = style["rFonts"].get("ascii", "") if "rFonts" in style else ""
                text = _known(symbols.printed(piece.text or "", font))
                return text.upper() if _is_on(style.get("caps")) and text.isascii() else text
            case "sym":
                return _known(symbols.printed(chr(int(piece.get("char", "FFFD"), 16)), piece.get("font", "")))
            case "footnoteReference" | "endnoteReference":
                mark = self.file.mark(piece.tag.removesuffix("Reference"), piece.get("id", ""))
                return "" if piece.get("customMarkFollows") in ("1", "true", "on") else mark
            case "footnoteRef" | "endnoteRef":
                return self.own_mark
            case name if name in _CHARACTERS:
                return _CHARACTERS[name]
        words = []
        for each in [piece] if piece.tag in _UNREAD else _within(piece, "txbxContent", "textpath", *_UNREAD):
            if each.tag == "txbxContent":
                boxes.append(each)
            elif each.tag == "textpath":  # a watermark, or WordArt
                words.append(f"\n{each.get('string', '')}\n")
            else:
                self.file.unread.append(_UNREAD[each.tag])
        return "".join(words)

    def _field_step(self, piece: Element) -> str:
        step = piece.get("fldCharType")
        if step == "begin":
            if len(self.fields) > _LONGEST_CHAIN:
                raise ValueError("its fields never end")
            self.fields.append(_Field(piece.find("ffData")))
        elif self.fields and step == "end":
            return self._ended(self.fields.pop())
        elif self.fields and step == "separate":
            self.fields[-1].result = []
        elif self.fields:
            self.fields[-1].code += piece.text or ""
        return ""

    def _ended(self, field: _Field) -> str:
        """What a field prints besides the result that the file holds."""
        result = "".join(field.result or ())
        if link := re.match(r'\s*HYPERLINK\s+"([^"]+)"', field.code):
            self.file.links.append((result, link[1]))
        if result.strip():
            return ""
        if field.form is not None and (box := field.form.find("checkBox")) is not None:
            return "☒" if _is_on(box.find("default" if box.find("checked") is None else "checked")) else "☐"
        if field.form is not None and (entries := field.form.findall("ddList/listEntry")):
            chosen = int(value_of(field.form, "ddList/result", value_of(field.form, "ddList/default", "0")))
            return entries[chosen].get("val", "") if 0 <= chosen < len(entries) else ""
        return _drawn(field.code.strip()[:500])


def _drawn(code: str) -> str:
    """What Word draws from a field's code alone. Chinese forms tick a box by printing √ over □."""
    if symbol := re.match(r'(?i)SYMBOL\s+(\d{1,5})\b(?:.*\\f\s*"([^"]*)")?', code):
        return _known(symbols.printed(chr(int(symbol[1])), symbol[2] or ""))
    if button := re.match(r"(?i)MACROBUTTON\s+\S+\s+(.*)", code):
        return button[1]
    if not re.match(r"(?i)EQ\b", code):
        return ""
    if re.search(r"\(\s*[□☐]\s*[,;]\s*[√✓✔×xX✗]\s*\)", code):
        return "☒"
    if fraction := re.search(r"\\[fF]\s*\(([^(),]*)[,;]([^()]*)\)", code):
        return _formula(Element("f"), [fraction[1], fraction[2]])
    base = re.search(r"[,;]([^(),;]*)\)$", code)  # under its reading, or in a circle
    return symbols.UNKNOWN if not base else f"({base[1]})" if base[1].isascii() else base[1]


def _formula(element: Element, parts: list[str]) -> str:
    """A fraction, a root or brackets, on one line."""
    if element.tag == "d":
        return value_of(element, "dPr/begChr", "(") + ", ".join(parts) + value_of(element, "dPr/endChr", ")")
    first, *others = (part if re.fullmatch(r"[\w.]*", part) else f"({part})" for part in parts or [""])
    if element.tag == "f":
        return f" {'/'.join([first, *others])} "
    return paragraph([Run(first, shift="up"), Run("√" + "".join(others))])


def _within(element: Element, *names: str) -> Iterator[Element]:
    """The outermost shown elements of these names."""
    for child in element:
        if child.tag in names:
            yield child
        elif child.tag not in _UNSHOWN:
            yield from _within(child, *names)


def _properties(element: Element | None) -> Properties:
    return {} if element is None else {each.tag: each for each in element}


def _is_default(style: Element) -> bool:
    return style.get("type") == "paragraph" and style.get("default") in ("1", "true", "on")


def _is_on(setting: Element | None) -> bool:
    return setting is not None and setting.get("val") not in ("0", "false", "off")


def _is_struck(style: Properties) -> bool:
    return _is_on(style.get("strike")) or _is_on(style.get("dstrike"))


def _is_white(style: Properties) -> bool:
    colour = style["color"].get("val", "") if "color" in style else ""
    return colour.upper() == "FFFFFF" and "shd" not in style and "highlight" not in style


def _shift(tag: str, text: str, style: Properties) -> Shift:
    if tag.endswith(("noteReference", "noteRef")):
        return "up"
    if "vertAlign" in style:
        return _SHIFTS.get(style["vertAlign"].get("val", ""), "")
    # Whole lines are also lifted, to align them with a formula or a picture.
    lift = re.match(r"\d+", style["position"].get("val", "")) if "position" in style else None
    return "up" if lift and int(lift[0]) >= 3 and re.fullmatch(r"[\d,−-]{1,2}", text) else ""


def _known(text: str) -> str:
    """With a mark for each symbol of a font that is not known, which must not vanish from between two digits."""
    return _PRIVATE.sub(symbols.UNKNOWN, text)
