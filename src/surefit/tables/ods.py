"""What calamine does not tell of an OpenDocument sheet: how its numbers are shown, and what is merged or hidden."""

import re
from collections import defaultdict
from itertools import product
from typing import IO
from xml.etree.ElementTree import Element, iterparse
from zipfile import ZipFile

from surefit.tables.number_format import show_general
from surefit.tables.xlsx_styles import Survey

_TABLE, _OFFICE, _TEXT = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}" for name in ("table", "office", "text")
)
_CODE = re.compile(r"0\d+|(?=.*\d[-)] ?\d)\(?\d[-() \d]*\d")
"""A number such as 00007 or 555-0100, which is no amount."""
_SHORTENED = re.compile(r"#+|-?[\d.,]+E\+\d+")


def survey_ods(stream: IO[bytes]) -> dict[str, Survey]:
    """Each sheet's survey, by its title."""
    surveys: dict[str, Survey] = {}
    survey, row, column = Survey({}, []), 0, 0
    hidden: dict[str, list[range]] = {}
    with ZipFile(stream) as archive, archive.open("content.xml") as content:
        for event, element in iterparse(content, ("start", "end")):
            name, is_hidden = (
                element.tag.removeprefix(_TABLE),
                element.get(_TABLE + "visibility", "visible") != "visible",
            )
            if (event, name) == ("start", "table"):
                hidden, row, column = {"rows": [], "columns": []}, 0, 0
                survey = surveys[element.get(_TABLE + "name", "")] = Survey(
                    defaultdict(dict), [], None, hidden["rows"], hidden["columns"]
                )
            elif (event, name) == ("end", "table-column"):
                columns = range(column, column := column + _count(element, "columns-repeated"))
                hidden["columns"] += [columns] * is_hidden
            elif (event, name) == ("end", "table-row"):
                rows = range(row, row := row + _count(element, "rows-repeated"))
                hidden["rows"] += [rows] * is_hidden
                _survey_row(element, rows, survey)
                element.clear()
    return surveys


def _survey_row(row: Element, rows: range, survey: Survey) -> None:
    column = 0
    for cell in row:
        columns = range(column, column := column + _count(cell, "columns-repeated"))
        down, across = _count(cell, "rows-spanned") - 1, _count(cell, "columns-spanned") - 1
        code = _format_of(cell)
        for top, left in (
            product(rows, columns) if cell.get(_OFFICE + "value-type") and (code or down or across) else ()
        ):
            if code:
                survey.formats[top][left] = code
            if down or across:
                survey.merged.append(((top, left), (top + down, left + across)))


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
