"""What calamine does not tell of an OpenDocument sheet: formats, marks, and what is merged or hidden."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import product
from typing import IO
from xml.etree.ElementTree import Element, iterparse, parse
from zipfile import ZipFile

from surefit.base.richtext import Run, Shift
from surefit.tables.number_format import show_general
from surefit.tables.survey import PLAIN, Font, Style, Survey

_TABLE, _OFFICE, _TEXT, _STYLE, _DRAWING = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}" for name in ("table", "office", "text", "style", "drawing")
)
_UNREAD = {_OFFICE + "annotation": "comment", _DRAWING + "text-box": "text box", _DRAWING + "custom-shape": "shape"}
_SPACES = {_TEXT + "s": " ", _TEXT + "tab": "\t", _TEXT + "line-break": "\n"}
_LONGEST_CHAIN = 20
_CODE = re.compile(r"0\d+|(?=.*\d[-)] ?\d)\(?\d[-() \d]*\d")
"""A number such as 00007 or 555-0100, which is no amount."""
_SHORTENED = re.compile(r"#+|-?[\d.,]+E\+\d+")


def survey_ods(stream: IO[bytes]) -> dict[str, Survey]:
    """Each sheet's survey, by its title."""
    surveys: dict[str, Survey] = {}
    styles: dict[str, Element] = {}
    sheet = _Sheet(styles)
    with ZipFile(stream) as archive, archive.open("content.xml") as content:
        if "styles.xml" in archive.namelist():
            named = parse(archive.open("styles.xml")).iterfind(f"{_OFFICE}styles/{_STYLE}style")
            styles |= {each.get(_STYLE + "name", ""): each for each in named}
        for _, element in iterparse(content):
            if element.tag == _STYLE + "style":
                styles[element.get(_STYLE + "name", "")] = element
            elif element.tag == _TABLE + "table-column":
                sheet.add_column(element)
            elif element.tag == _TABLE + "table-row":
                sheet.add_row(element)
                element.clear()
            elif element.tag == _TABLE + "table":
                surveys[element.get(_TABLE + "name", "")], sheet = sheet.survey, _Sheet(styles)
            elif element.tag in _UNREAD:
                sheet.survey.unread.append(_UNREAD[element.tag])
    return surveys


class _Sheet:
    def __init__(self, styles: dict[str, Element]) -> None:
        self.survey, self._styles, self._height = Survey(), styles, 0
        # Where each stretch of columns starts, and the style of its cells that name none.
        self._starts, self._defaults = [0], [""]

    def add_column(self, element: Element) -> None:
        columns = range(self._starts[-1], self._starts[-1] + _count(element, "columns-repeated"))
        if element.get(_TABLE + "visibility", "visible") != "visible":
            self.survey.hidden_columns.append(columns)
        self._starts.append(columns.stop)
        self._defaults.insert(-1, element.get(_TABLE + "default-cell-style-name", ""))

    def add_row(self, row: Element) -> None:
        rows, column = range(self._height, self._height + _count(row, "rows-repeated")), 0
        self._height = rows.stop
        if row.get(_TABLE + "visibility", "visible") != "visible":
            self.survey.hidden_rows.append(rows)
        for cell in row:
            columns = range(column, column := column + _count(cell, "columns-repeated"))
            if not cell.get(_OFFICE + "value-type"):
                continue
            down, across = _count(cell, "rows-spanned") - 1, _count(cell, "columns-spanned") - 1
            code, name = (
                _format_of(cell),
                cell.get(_TABLE + "style-name") or row.get(_TABLE + "default-cell-style-name"),
            )
            for top, left in product(rows, columns):
                font = self._font(name or self._defaults[bisect_right(self._starts, left) - 1], PLAIN)
                lines = cell.iterfind(_TEXT + "p") if cell.find(f"{_TEXT}p/{_TEXT}span") is not None else ()
                runs = [run for line in lines for run in (Run("\n"), *self._runs(line, font))]
                self.survey.add((top, left), Style(code, font), runs[1:])
                if down or across:
                    self.survey.merged.append(((top, left), (top + down, left + across)))

    def _runs(self, element: Element, font: Font) -> Iterator[Run]:
        font = self._font(element.get(_TEXT + "style-name", ""), font)
        spaces = _SPACES.get(element.tag, "") * min(int(element.get(_TEXT + "c", 1)), 1000)
        yield font._replace(text=spaces or element.text or "")
        for child in element:
            yield from self._runs(child, font)
            yield font._replace(text=child.tail or "")

    def _font(self, name: str, font: Font) -> Font:
        """`font` with what a style and its parents say."""
        said: dict[str, str] = {}
        for _ in range(_LONGEST_CHAIN):
            if (style := self._styles.get(name)) is None:
                break
            if (own := style.find(_STYLE + "text-properties")) is not None:
                # Either attribute alone draws the line, or takes it away.
                said = {key.removesuffix("-type").removesuffix("-style"): each for key, each in own.items()} | said
            name = style.get(_STYLE + "parent-style-name", "")
        line, lift = said.get(_STYLE + "text-line-through"), said.get(_STYLE + "text-position")
        return Run("", line != "none" if line else font.is_struck, _shift(lift) if lift else font.shift)


def _shift(position: str) -> Shift:
    """For a position such as `super 58%`, `-33% 58%` or `0% 100%`."""
    return "down" if position.startswith(("sub", "-")) else "" if position.startswith("0") else "up"


def _format_of(cell: Element) -> str:
    """A format code that gives the cell's text. The file holds that text, and its styles need not be followed."""
    text = " ".join("".join(line.itertext()) for line in cell.iterfind(_TEXT + "p")).strip()
    if day := cell.get(_OFFICE + "date-value"):
        parts, (year, *others) = re.findall(r"\d+|[A-Za-zÀ-ÿ]+", text), re.findall(r"\d+", day)[:3]
        has_year = year in parts or (year[2:] in parts and year[2:] not in others)
        return {1: "yyyy", 2: "yyyy-mm"}.get(len(parts), "") if has_year else ""
    if not text or cell.get(_OFFICE + "value-type") not in ("float", "percentage", "currency"):
        return ""
    number = float(cell.get(_OFFICE + "value", "0"))
    if _SHORTENED.fullmatch(text) or text == show_general(int(number) if number.is_integer() else number):
        return ""
    if _CODE.fullmatch(text) and int(re.sub(r"\D", "", text)) == number:
        return "".join("0" if each.isdecimal() else f"\\{each}" for each in text)
    literal = "".join(f"\\{each}" for each in text)
    return f'"";{literal}' if number < 0 else literal


def _count(element: Element, name: str) -> int:
    return max(1, int(element.get(f"{_TABLE}number-{name}", 1)))
