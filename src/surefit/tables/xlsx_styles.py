"""What calamine does not tell of an xlsx sheet, or only at great cost: formats, marks, merged cells, its extent."""

import io
import posixpath
import re
from collections.abc import Iterator
from functools import cache, cached_property
from typing import IO
from xml.etree.ElementTree import Element, fromstring
from zipfile import ZipFile

from surefit.base.richtext import Run, Shift
from surefit.tables.survey import BUILT_IN, PLAIN, Font, Packed, Place, Style, Survey

PACKED_WIDTH = 256
_FREE_CELLS = 1_000_000
"""calamine takes 32 bytes for each cell between a sheet's corners, filled or not. A sheet may span this many,
and one more for each few bytes of its own."""
_BYTES_PER_CELL = 4
_PREFIX = re.compile(rb"<(\w+:|)sheetData\b")
_ADDRESS = rb"([A-Z]{1,3}+)(\d{1,7}+)"
_REFERENCE = re.compile(rb"""\sr=["']([A-Z]*)(\d+)["']""")
_STYLE = re.compile(rb"""\ss=["'](\d+)""")
_HIDDEN = re.compile(rb"""hidden=["'][1t][^<>]*>""")
_ENDS = re.compile(rb"""\s(r|min|max)=["'](\d+)["']""")
_MERGED = re.compile(rb"""mergeCell\s+ref=["']%b:%b""" % (_ADDRESS, _ADDRESS))
_MARKS = re.compile(rb"strike\b(?! val=.[0f])|vertAlign val=.su")
_STRING = re.compile(rb"""\st=["']s["'].*?>(\d+)<""", re.DOTALL)
_NO_RESULT = re.compile(rb"f>\s*(?:<(?:\w+:)?v\s*/>\s*|<(?:\w+:)?v></(?:\w+:)?v>\s*)?</(?:\w+:)?c>")
_ESCAPE = re.compile("_x([0-9A-Fa-f]{4})_")
_PREFIXES = re.compile(rb"(</?)\w+:")
_SHIFTS: dict[str, Shift] = {"superscript": "up", "subscript": "down"}


class Package:
    """A workbook that is a zip file."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._zip = ZipFile(stream)

    def survey(self, title: str) -> Survey:
        xml = self._zip.read(part := self._sheets[title])
        survey = Survey()
        if not (data := _PREFIX.search(xml)):
            return survey
        prefix, end = data[1], xml.rfind(b"sheetData")
        survey.merged = [(_place(*found[:2]), _place(*found[2:])) for found in _MERGED.findall(xml, end)]
        survey.hidden_rows, survey.hidden_columns = _hidden(xml)
        is_ordinary = _is_ordinary(xml, prefix, data.end(), end)
        # The usual, quick case.
        if is_ordinary and not (self._strings or self._has_marks(xml) or _NO_RESULT.search(xml)):
            cell = rb'<%bc r="%b"[^>s]*+s="(%b)"' % (prefix, _ADDRESS, b"|".join(self._styles))
            for column, row, style in re.findall(cell, xml) if self._styles else ():
                survey.add(_place(column, row), self._styles[style])
            return survey
        places, cells = [], []
        for place, attributes, content in _cells(xml, prefix):
            own = self._styles.get(style[1], Style()) if (style := _STYLE.search(attributes)) else Style()
            survey.add(place, own, self._runs(attributes, content, own.font))
            if _NO_RESULT.search(content) and b"str" not in attributes:  # a formula may give empty text
                survey.uncalculated.append(place)
            if not is_ordinary:
                places.append(place)
                cells.append(b"<%bc%b>%b" % (prefix, _REFERENCE.sub(b"", attributes), content))
        if is_ordinary:
            return survey
        rows = (b"".join(cells[at : at + PACKED_WIDTH]) for at in range(0, len(cells), PACKED_WIDTH))
        packed = b"".join(b"<%brow>%b</%brow>" % (prefix, each, prefix) for each in rows)
        sheet = b"%b>%b</%b%b" % (xml[: data.end()], packed, prefix, xml[end:])
        survey.packed = Packed(self._with(part, sheet), places)
        return survey

    def _has_marks(self, xml: bytes) -> bool:
        """Excel gives a text's first piece no font of its own, so that piece's mark is in the cell's style."""
        return b"rPr>" in xml and (self._has_marked_styles or _MARKS.search(xml) is not None)

    @cached_property
    def _has_marked_styles(self) -> bool:
        return any(style.font != PLAIN for style in self._styles.values())

    def _runs(self, attributes: bytes, content: bytes, font: Font) -> list[Run]:
        """A cell's text in pieces, if any may have a mark. `font` is the cell's."""
        if shared := self._strings and _STRING.search(b"%b %b" % (attributes, content)):
            pieces = self._strings.get(int(shared[1]), [])
        elif self._has_marks(content):
            pieces = fromstring(b"<c>" + _PREFIXES.sub(rb"\1", content)).findall(".//{*}r")
        else:
            return []
        return [_font(each.find("{*}rPr"), font)._replace(text=_text_of(each)) for each in pieces]

    @cached_property
    def _strings(self) -> dict[int, list[Element]]:
        """The pieces of each shared string, if any has a mark."""
        xml = self.read(part) if self.has(part := "xl/sharedStrings.xml") else b""
        return {at: each.findall("{*}r") for at, each in enumerate(fromstring(xml))} if self._has_marks(xml) else {}

    @cached_property
    def _sheets(self) -> dict[str, str]:
        """Each sheet's part of the file."""
        parts = self.parts_of("xl/_rels/workbook.xml.rels")
        return {
            sheet.attrib["name"]: parts[link]
            for sheet in self.xml("xl/workbook.xml").iterfind("{*}sheets/*")
            for key, link in sheet.items()
            if key.endswith("}id") and link in parts
        }

    @cached_property
    def _styles(self) -> dict[bytes, Style]:
        """Those that change what a cell shows."""
        if not self.has("xl/styles.xml"):
            return {}
        root = self.xml("xl/styles.xml")
        own = {int(each.attrib["numFmtId"]): each.attrib["formatCode"] for each in root.iterfind("{*}numFmts/*")}
        codes, fonts = BUILT_IN | own, dict(enumerate(root.iterfind("{*}fonts/*")))
        styles = (
            Style.of(codes.get(int(each.get("numFmtId", 0)), ""), _font(fonts.get(int(each.get("fontId", 0)))))
            for each in root.iterfind("{*}cellXfs/*")
        )
        return {b"%d" % at: style for at, style in enumerate(styles) if style != Style()}

    def _name(self, path: str) -> str:
        """A part's name as the file spells it."""
        path = posixpath.normpath(path).lstrip("/").lower()
        return next((name for name in self._zip.namelist() if name.replace("\\", "/").lower() == path), path)

    def has(self, path: str) -> bool:
        return self._name(path) in self._zip.namelist()

    def xml(self, path: str) -> Element:
        return fromstring(self.read(path))

    def read(self, path: str) -> bytes:
        return self._zip.read(self._name(path))

    def parts_of(self, links: str) -> dict[str, str]:
        """The parts that the workbook links to, by the links' ids."""
        return {
            each.get("Id", ""): self._name(posixpath.join("/xl", each.get("Target", ""))) for each in self.xml(links)
        }

    def _with(self, part: str, sheet: bytes) -> IO[bytes]:
        with ZipFile(stream := io.BytesIO(), "w") as copy:
            for name in self._zip.namelist():
                if name.lower().endswith((".xml", ".rels")) and (name == part or name not in self._sheets.values()):
                    copy.writestr(name, sheet if name == part else self._zip.read(name))
        stream.seek(0)
        return stream


def _text_of(run: Element) -> str:
    return _ESCAPE.sub(lambda found: chr(int(found[1], 16)), run.findtext("{*}t", ""))


def _font(font: Element | None, otherwise: Font = PLAIN) -> Font:
    if font is None:
        return otherwise
    strike, lift = font.find("{*}strike"), font.find("{*}vertAlign")
    is_struck = strike is not None and strike.get("val") not in ("0", "false")
    return Run("", is_struck, _SHIFTS.get("" if lift is None else lift.get("val", ""), ""))


def _hidden(xml: bytes) -> tuple[list[range], list[range]]:
    """The rows and the columns that are hidden."""
    rows, columns = [], []
    for found in _HIDDEN.finditer(xml):
        tag = xml[xml.rfind(b"<", 0, found.start()) : found.end()]
        ends = {name: int(number) for name, number in _ENDS.findall(tag)}
        if b"r" in ends:
            rows.append(range(ends[b"r"] - 1, ends[b"r"]))
        elif ends.keys() == {b"min", b"max"}:
            columns.append(range(ends[b"min"] - 1, ends[b"max"]))
    return rows, columns


def _is_ordinary(xml: bytes, prefix: bytes, start: int, end: int) -> bool:
    """Whether each cell starts with its place, as in Excel's own files, and none lies far from the others."""
    cell = b"<%bc" % prefix
    if (at := xml.rfind(cell, start, end)) < 0:
        return True
    if not (last := re.compile(rb'%b r="%b' % (cell, _ADDRESS)).match(xml, at)):
        return False
    room = (_FREE_CELLS + (end - start) // _BYTES_PER_CELL) // max(int(last[2]), 1)
    if room < 52:
        columns = b"[A-%c]" % (64 + min(max(room, 1), 26))
    else:
        columns = b"[A-%c]?[A-Z]" % (64 + min(room // 26 - 1, 26))
    return not re.compile(rb'%b(?! r="%b\d)' % (cell, columns)).search(xml, start, end)


def _cells(xml: bytes, prefix: bytes) -> Iterator[tuple[Place, bytes, bytes]]:
    """Each cell that is not empty: its place, its attributes, and the rest of it. One with no place comes next."""
    row = column = -1
    tags = rb"(?s)<%b(?:row(\s[^>]*|/?)>|c(\s[^>]*?|)(?:/>|>(.*?</%bc>)))" % (prefix, prefix)
    for found in re.finditer(tags, xml):
        reference = _REFERENCE.search(found[1] or found[2] or b"")
        if found[1] is not None:
            row, column = int(reference[2]) - 1 if reference else row + 1, -1
        else:
            row, column = _place(*reference.groups()) if reference else (row, column + 1)
            if found[3]:
                yield (row, column), found[2], found[3]


def _place(column: bytes, row: bytes) -> Place:
    return int(row) - 1, _column(column)


@cache
def _column(letters: bytes) -> int:
    return sum((letter - 64) * 26**power for power, letter in enumerate(reversed(letters))) - 1
