"""What calamine does not tell of an xlsx sheet, or only at great cost: formats, marks, merged cells, its extent."""

import io
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, cached_property
from typing import IO, NamedTuple, TypeAlias
from xml.etree import ElementTree
from zipfile import ZipFile

from surefit.base.richtext import Run, Shift, paragraph
from surefit.tables.number_format import date_length, shows_numbers

Place: TypeAlias = tuple[int, int]
"""A row and a column, from 0."""
Runs: TypeAlias = list[tuple[str, ElementTree.Element | None]]
"""A cell's text in pieces, each with its font unless that is the cell's."""

# The number formats that a file names by their number alone. The currency of 5 to 8, 42 and 44 is the viewer's.
_AMOUNTS = ("#,##0;(#,##0)", "#,##0.00;(#,##0.00)")
BUILT_IN = {1: "0", 2: "0.00", 3: "#,##0", 4: "#,##0.00", 9: "0%", 10: "0.00%", 11: "0.00E+00", 48: "##0.0E+0"}
BUILT_IN |= {12: "# ?/?", 13: "# ??/??"} | dict.fromkeys((5, 6, 37, 38, 41, 42), _AMOUNTS[0])
BUILT_IN[17] = "mmm-yy"
BUILT_IN |= dict.fromkeys((7, 8, 39, 40, 43, 44), _AMOUNTS[1])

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
_PREFIXES = re.compile(rb"(</?)\w+:")
_SHIFTS: dict[str, Shift] = {"superscript": "up", "subscript": "down"}


class Packed(NamedTuple):
    """A sheet with its cells moved together, so that calamine spends nothing on the room between them."""

    workbook: IO[bytes]
    places: list[Place]
    """Where each cell stood. They now fill rows of `PACKED_WIDTH` in this order."""


class Survey(NamedTuple):
    formats: dict[int, dict[int, str]]
    """For a row and a column, the cell's number format."""
    merged: list[tuple[Place, Place]]
    packed: Packed | None = None
    """For a sheet that is mostly empty, or spelt in an unusual way."""
    hidden_rows: Sequence[range] = ()
    hidden_columns: Sequence[range] = ()
    runs: Mapping[Place, Runs] = {}
    """The cells of which a part may be struck, raised or lowered."""


def matters(code: str) -> bool:
    """Whether a cell of this format shows other than its bare value."""
    return shows_numbers(code) or bool(date_length(code))


class Package:
    """A workbook that is a zip file."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._zip = ZipFile(stream)

    def survey(self, title: str) -> Survey:
        xml = self._zip.read(part := self._sheets[title])
        if not (data := _PREFIX.search(xml)):
            return Survey({}, [])
        prefix, end = data[1], xml.rfind(b"sheetData")
        merged = [(_place(*found[:2]), _place(*found[2:])) for found in _MERGED.findall(xml, end)]
        formats: dict[int, dict[int, str]] = defaultdict(dict)
        rest = (*_hidden(xml), self._runs(xml, prefix))
        if _is_ordinary(xml, prefix, data.end(), end):
            styles = b"|".join(self._formats)
            cell = rb'<%bc r="%b"[^>s]*+s="(%b)"' % (prefix, _ADDRESS, styles)
            for column, row, style in re.findall(cell, xml) if styles else ():
                formats[int(row) - 1][_column(column)] = self._formats[style]
            return Survey(formats, merged, None, *rest)
        places, cells = [], []
        for (row, column), attributes, content in _cells(xml, prefix):
            if (style := _STYLE.search(attributes)) and style[1] in self._formats:
                formats[row][column] = self._formats[style[1]]
            places.append((row, column))
            cells.append(b"<%bc%b>%b" % (prefix, _REFERENCE.sub(b"", attributes), content))
        rows = (b"".join(cells[at : at + PACKED_WIDTH]) for at in range(0, len(cells), PACKED_WIDTH))
        packed = b"".join(b"<%brow>%b</%brow>" % (prefix, each, prefix) for each in rows)
        sheet = b"%b>%b</%b%b" % (xml[: data.end()], packed, prefix, xml[end:])
        return Survey(formats, merged, Packed(self._with(part, sheet), places), *rest)

    def _runs(self, xml: bytes, prefix: bytes) -> dict[Place, Runs]:
        found = {}
        for place, attributes, content in _cells(xml, prefix) if self._strings or _has_marks(xml) else ():
            if shared := _STRING.search(b"%b %b" % (attributes, content)):
                found[place] = self._strings.get(int(shared[1]), [])
            elif _has_marks(content):
                found[place] = _runs_in(ElementTree.fromstring(b"<c>" + _PREFIXES.sub(rb"\1", content)))
        return {place: runs for place, runs in found.items() if runs}

    @cached_property
    def _strings(self) -> dict[int, Runs]:
        """The shared strings that are in pieces, if any has a mark."""
        xml = self.read(part) if self.has(part := "xl/sharedStrings.xml") else b""
        return dict(enumerate(map(_runs_in, ElementTree.fromstring(xml)))) if _has_marks(xml) else {}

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
    def _formats(self) -> dict[bytes, str]:
        """The number format of each style that has one."""
        if not self.has("xl/styles.xml"):
            return {}
        styles = self.xml("xl/styles.xml")
        own = {int(each.attrib["numFmtId"]): each.attrib["formatCode"] for each in styles.iterfind("{*}numFmts/*")}
        known = BUILT_IN | own
        codes = (known.get(int(each.get("numFmtId", 0)), "") for each in styles.iterfind("{*}cellXfs/*"))
        return {b"%d" % style: code for style, code in enumerate(codes) if matters(code)}

    def _name(self, path: str) -> str:
        """A part's name as the file spells it."""
        path = posixpath.normpath(path).lstrip("/").lower()
        return next((name for name in self._zip.namelist() if name.replace("\\", "/").lower() == path), path)

    def has(self, path: str) -> bool:
        return self._name(path) in self._zip.namelist()

    def xml(self, path: str) -> ElementTree.Element:
        return ElementTree.fromstring(self.read(path))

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


def _has_marks(xml: bytes) -> bool:
    return b"rPr>" in xml and _MARKS.search(xml) is not None


def _runs_in(string: ElementTree.Element) -> Runs:
    return [(run.findtext("{*}t", ""), run.find("{*}rPr")) for run in string.iterfind(".//{*}r")]


def is_struck(font: ElementTree.Element) -> bool:
    return (strike := font.find("{*}strike")) is not None and strike.get("val") not in ("0", "false")


def marked(runs: Runs, is_cell_struck: bool = False) -> str:
    """A cell's text, as `~~30~~45` or `500¹`."""

    def run(text: str, font: ElementTree.Element | None) -> Run:
        if font is None:
            return Run(text, is_cell_struck)
        lift = font.find("{*}vertAlign")
        return Run(text, is_struck(font), _SHIFTS.get("" if lift is None else lift.get("val", ""), ""))

    return paragraph(run(*each) for each in runs)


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


def place_of(address: str) -> Place:
    """For an address such as `B7`."""
    letters = address.rstrip("0123456789")
    return _place(letters.encode(), address[len(letters) :].encode())


def _place(column: bytes, row: bytes) -> Place:
    return int(row) - 1, _column(column)


@cache
def _column(letters: bytes) -> int:
    return sum((letter - 64) * 26**power for power, letter in enumerate(reversed(letters))) - 1
