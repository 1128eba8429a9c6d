"""Reading workbooks: which sheet is meant, and its rows as the sheet shows them."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from typing import IO, NamedTuple, TypeAlias
from zipfile import BadZipFile
from zlib import error as BadDeflate

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from surefit.base.errors import InputError
from surefit.base.jsontext import Json, show
from surefit.base.richtext import Run, paragraph
from surefit.tables.cells import to_json
from surefit.tables.header import LOOKAHEAD, Header, Row, count_wanted, find_header, fold, is_blank, warn_of_title
from surefit.tables.number_format import date_length, is_label, show_cell
from surefit.tables.ods import survey_ods
from surefit.tables.survey import Packed, Place, Style, Survey
from surefit.tables.xls import survey_xls, survey_xlsb
from surefit.tables.xlsx_styles import PACKED_WIDTH, Package
from surefit.tables.xlsx_write import MAX_DIGITS, continues

Lines: TypeAlias = Iterator[tuple[int, list[Json]]]
"""Rows of one width, each with its index in the sheet."""

_WHOLE = 10**MAX_DIGITS


class Sheet(NamedTuple):
    lines: Lines
    left: int
    """The column where the lines start."""
    survey: Survey


def read_workbook(stream: IO[bytes], name: str, sheet: str | None, wanted: Sequence[str]) -> Iterator[Row]:
    try:
        with CalamineWorkbook.from_filelike(stream) as opened:
            book = Book(opened, stream)
            if chosen := _named_sheet(book, name, sheet) if sheet else _likely_sheet(book, name, wanted):
                for title in opened.sheet_names:
                    if title == chosen or continues(title) == chosen:
                        yield from _read_sheet(book.sheet(title), f"{name}, sheet {show(title)}", wanted)
    except (CalamineError, BadZipFile, BadDeflate, SyntaxError, KeyError, ValueError) as error:
        raise InputError(f"{name} cannot be read as a workbook: {error}") from error


class Book:
    def __init__(self, opened: CalamineWorkbook, stream: IO[bytes]) -> None:
        self._opened, self._survey = opened, _surveyor(stream)
        self.titles = opened.sheet_names
        self.visible = [
            sheet.name
            for sheet in opened.sheets_metadata
            if (sheet.typ, sheet.visible) == (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
        ]

    def sheet(self, title: str) -> Sheet:
        survey = self._survey(title)
        if survey.packed:
            return _unpacked(title, survey.packed, survey)
        sheet = self._opened.get_sheet_by_name(title, load_merged_cells=False)
        return Sheet(enumerate(_values(sheet)), _left(sheet), survey)


def _surveyor(stream: IO[bytes]) -> Callable[[str], Survey]:
    """What gives each sheet's survey. The content tells the format, whatever the file's name."""
    stream.seek(0)
    if stream.read(2) != b"PK":
        return survey_xls(stream).__getitem__
    if (package := Package(stream)).has("xl/workbook.xml"):
        return package.survey
    return (survey_xlsb(package) if package.has("xl/workbook.bin") else survey_ods(stream)).__getitem__


def _left(sheet: CalamineSheet) -> int:
    """calamine gives the empty rows above a sheet's first cell, but not the empty columns before it."""
    return sheet.start[1] if sheet.start else 0


def _values(sheet: CalamineSheet) -> Iterator[list[Json]]:
    for row in sheet.iter_rows(preserve_errors=True) if sheet.height else ():
        for place, cell in enumerate(row):
            if type(cell) is float:  # past 15 digits Excel has dropped some, and a float says so
                if cell.is_integer() and -_WHOLE < cell < _WHOLE:
                    row[place] = int(cell)
            elif type(cell) is not str:
                row[place] = to_json(getattr(cell, "value", cell))  # an error cell's value is its text, such as #N/A
        yield row


def _unpacked(title: str, packed: Packed, survey: Survey) -> Sheet:
    rows: dict[int, dict[int, Json]] = defaultdict(dict)
    with CalamineWorkbook.from_filelike(packed.workbook) as book:
        sheet = book.get_sheet_by_name(title, load_merged_cells=False)
        for number, cells in enumerate(_values(sheet)):
            for index, cell in enumerate(cells, number * PACKED_WIDTH + _left(sheet)):
                if not is_blank(cell):
                    row, column = packed.places[index]
                    rows[row][column] = cell
    columns = {column for cells in rows.values() for column in cells} or {0}
    left, right = min(columns), max(columns)

    def line(row: int) -> list[Json]:
        cells: list[Json] = [""] * (right - left + 1)
        for column, cell in rows.get(row, {}).items():
            cells[column - left] = cell
        return cells

    # A blank row stays under each filled one, since a gap is what sets a title apart.
    return Sheet(((row, line(row)) for row in sorted({*rows, *(row + 1 for row in rows)})), left, survey)


def _named_sheet(book: Book, name: str, sheet: str) -> str:
    for title in book.titles:
        if fold(title) == fold(sheet):
            return sheet if sheet in book.titles else title
    raise InputError(f"{name} has no sheet {show(sheet)}. Its sheets are {show(book.titles, 300)}")


def _likely_sheet(book: Book, name: str, wanted: Sequence[str]) -> str | None:
    """The only visible sheet that has anything in it, or else the only one that has the first wanted column."""
    titles = [title for title in book.visible if continues(title) not in book.titles]
    if len(titles) > 1:
        found = {}
        for title in titles:
            top = [cells for _, cells in _top(book.sheet(title).lines)]
            if (index := find_header(top, wanted)) is not None:
                found[title] = count_wanted(top[index], wanted[:1])
        titles = [title for title in found if found[title] == max(found.values())]
    if len(titles) > 1:
        raise InputError(
            f"{name} has several sheets that could be meant: {show(titles, 300)}. Name one (sheet= or --sheet)"
        )
    return titles[0] if titles else None


def _top(lines: Lines) -> list[tuple[int, list[Json]]]:
    """The lines that may hold the header, from the first that is not blank."""
    first = next((line for line in lines if not all(map(is_blank, line[1]))), None)
    return [first, *islice(lines, LOOKAHEAD)] if first else []


def _read_sheet(sheet: Sheet, name: str, wanted: Sequence[str]) -> Iterator[Row]:
    if sheet.survey.runs:
        sheet = sheet._replace(lines=_with_marks(sheet))
    if not (top := _top(sheet.lines)):
        return
    index = find_header([cells for _, cells in top], wanted) or 0
    start, titles = top[index]
    body: Lines = chain(top[index + 1 :], sheet.lines)
    where = f"{name}, row {start + 1}"
    warn_of_title([cells for _, cells in top[:index]], where)
    parts = [(place, titles.index(of)) for place, title in enumerate(titles) if (of := continues(str(title))) in titles]
    header = Header(_joined(titles[:], [(place, place) for place, _ in parts]), wanted, where)
    if merged := [corners for corners in sheet.survey.merged if corners[0][0] > start]:
        body = _filled(body, merged, sheet, [place for place, title in enumerate(titles) if not is_blank(title)])
    names, coded = dict(enumerate(header.names, sheet.left)), sheet.survey.formats
    for row, column in sheet.survey.uncalculated:
        if row > start and names.get(column) in wanted:
            raise InputError(
                f"{name}, row {row + 1}: the formula in column {show(names[column])} was saved with no result. "
                "Open the file in a spreadsheet program, and save it again"
            )
    struck = sheet.survey.struck
    for row, cells in body:
        if named := header.name(_joined(cells, parts) if parts else cells):
            codes = coded.pop(row) if row in coded else None
            lined = [names[column] for column in names if (row, column) in struck] if struck else ()
            yield Row(row + 1, named, _apply_formats(named, names, codes) if codes else {}, lined)


def _with_marks(sheet: Sheet) -> Lines:
    """Where text is struck, or a mark would join digits. So a header such as m² keeps its plain name."""
    for row, cells in sheet.lines:
        for place in range(len(cells)):
            runs = sheet.survey.runs.get(at := (row, place + sheet.left), [])
            if any(run.is_struck for run in runs) or sum(any(map(str.isdigit, run.text)) for run in runs) > 1:
                cells[place] = paragraph(runs)
            if runs:
                sheet.survey.struck.discard(at)
        yield row, cells


def _apply_formats(cells: dict[str, Json], names: dict[int, str], codes: dict[int, str]) -> dict[str, str]:
    """Change the cells whose stored value would mislead, and give the formats of the other numbers."""
    formats = {}
    for column, code in codes.items():
        name = names.get(column, "")
        cell = cells.get(name)
        is_number = (isinstance(cell, float) or type(cell) is int) and not date_length(code)
        if isinstance(cell, str) or (is_number and is_label(code)):
            cells[name] = show_cell(cell, code)
        elif is_number:
            formats[name] = code
    return formats


def _filled(lines: Lines, merged: list[tuple[Place, Place]], sheet: Sheet, named: list[int]) -> Lines:
    """A merged cell belongs to each named column that it covers, and to each row that has data of its own."""
    waiting, survey = sorted(merged, reverse=True), sheet.survey
    covering: list[tuple[int, list[int], Json, Style]] = []
    for row, cells in lines:
        while waiting and waiting[-1][0][0] <= row:
            (top, left), (bottom, right) = waiting.pop()
            if top == row and 0 <= left - sheet.left < len(cells):
                places = [place for place in named if left <= place + sheet.left <= right]
                style = Style(survey.formats.get(row, {}).get(left, ""), Run("", (row, left) in survey.struck))
                covering.append((bottom, places, cells[left - sheet.left], style))
        covering = [each for each in covering if each[0] >= row]
        if covering and not all(map(is_blank, cells)):
            for _, places, cell, style in covering:
                for place in places:
                    cells[place] = cell
                    survey.add((row, place + sheet.left), style)
        yield row, cells


def _joined(cells: list[Json], parts: Sequence[tuple[int, int]]) -> list[Json]:
    """Move each continuation to the end of the cell that it continues."""
    for place, start in parts:
        if cells[place] != "":
            cells[start], cells[place] = f"{cells[start]}{cells[place]}", ""
    return cells
