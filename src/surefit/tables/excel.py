"""Workbooks. What passes Excel's limits goes on in a column or a sheet named `NAME (continued 2)`."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from functools import cache
from itertools import chain, count, islice
from pathlib import Path
from typing import IO, Any

from surefit.base.errors import ContractError
from surefit.base.jsontext import Json, dumps, show
from surefit.tables.cells import encodable, to_json
from surefit.tables.header import LOOKAHEAD, Header, Row, count_wanted, find_header, fold, is_blank, warn_of_title

MAX_ROWS = 1_048_576
MAX_COLUMNS = 16_384
MAX_TEXT = 32_767
"""In UTF-16 units, so an emoji counts twice."""
_DIGITS = 15
_CONTINUED = re.compile(r"(.*) \(continued \d+\)", re.DOTALL)


def read_workbook(stream: IO[bytes], name: str, sheet: str | None, wanted: Sequence[str]) -> Iterator[Row]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_filelike(stream) as book:
            if chosen := _named_sheet(book, name, sheet) if sheet else _likely_sheet(book, name, wanted):
                for title in book.sheet_names:
                    if title == chosen or _continues(title) == chosen:
                        yield from _read_sheet(_grid(book, title), f"{name}, sheet {show(title)}", wanted)
    except CalamineError as error:
        raise ContractError(f"{name} cannot be read as a workbook: {error}") from error


def _named_sheet(book: Any, name: str, sheet: str) -> str:
    for title in book.sheet_names:
        if fold(title) == fold(sheet):
            return sheet if sheet in book.sheet_names else str(title)
    raise ContractError(f"{name} has no sheet {show(sheet)}. Its sheets are {show(book.sheet_names, 300)}")


def _likely_sheet(book: Any, name: str, wanted: Sequence[str]) -> str | None:
    """The only visible sheet that has anything in it, or else the only one that has the first wanted column."""
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    titles = [
        sheet.name
        for sheet in book.sheets_metadata
        if (sheet.typ, sheet.visible) == (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
        and _continues(sheet.name) not in book.sheet_names
    ]
    if len(titles) > 1:
        found = {}
        for title in titles:
            top = list(islice(_grid(book, title), LOOKAHEAD))
            if (index := find_header(top, wanted)) is not None:
                found[title] = count_wanted(top[index], wanted[:1])
        titles = [title for title in found if found[title] == max(found.values())]
    if len(titles) > 1:
        raise ContractError(
            f"{name} has several sheets that could be meant: {show(titles, 300)}. Name one with --sheet"
        )
    return titles[0] if titles else None


def _continues(title: str) -> str | None:
    return match[1] if (match := _CONTINUED.fullmatch(title)) else None


def _grid(book: Any, title: str) -> Iterator[list[Json]]:
    sheet = book.get_sheet_by_name(title, load_merged_cells=False)
    for row in sheet.iter_rows(preserve_errors=True) if sheet.height else ():
        yield [cell if isinstance(cell, str) else _read_cell(cell) for cell in row]


def _read_cell(cell: Any) -> Json:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 10**_DIGITS:
        return int(cell)  # past that, Excel has dropped digits, and a float says so
    return to_json(getattr(cell, "value", cell))  # an error cell's value is its text, such as #N/A


def _read_sheet(grid: Iterator[list[Json]], name: str, wanted: Sequence[str]) -> Iterator[Row]:
    blank = 0
    for first in grid:
        if not all(map(is_blank, first)):
            break
        blank += 1
    else:
        return
    top = [first, *islice(grid, LOOKAHEAD)]
    index = find_header(top, wanted) or 0
    line, titles = blank + index + 1, top[index]
    warn_of_title(top[:index], f"{name}, row {line}")
    parts = [
        (place, titles.index(of)) for place, title in enumerate(titles) if (of := _continues(str(title))) in titles
    ]
    header = Header(_joined(titles[:], [(place, place) for place, _ in parts]), wanted, f"{name}, row {line}")
    for number, cells in enumerate(chain(top[index + 1 :], grid), line + 1):
        if named := header.name(_joined(cells, parts)):
            yield Row(number, named)


def _joined(cells: list[Json], parts: Sequence[tuple[int, int]]) -> list[Json]:
    """Move each continuation to the end of the cell that it continues."""
    for place, start in parts:
        if cells[place] != "":
            cells[start], cells[place] = f"{cells[start]}{cells[place]}", ""
    return cells


class _Exact(float):
    """xlsxwriter would print 16 digits, and some floats need 17."""

    def __format__(self, spec: str) -> str:
        return repr(self)


def pieces(cell: Json) -> list[str]:
    """A cell as text, in pieces that Excel can hold."""
    text = encodable(cell if isinstance(cell, str) else dumps(cell))
    size = MAX_TEXT if len(text.encode("utf-16-le")) == 2 * len(text) else MAX_TEXT // 2
    return [text[start : start + size] for start in range(0, len(text), size)]


def write_workbook(path: Path, spans: Mapping[str, int], rows: Iterable[Sequence[Json]]) -> None:
    """`spans` has each column's title, and how many cells its longest text needs."""
    import xlsxwriter

    titles = [title for name, span in spans.items() for title in islice(_titles(name), span)]
    if len(titles) > MAX_COLUMNS:
        raise ContractError(f"a sheet holds {MAX_COLUMNS:,} columns, not {len(titles):,}. Write CSV or JSON Lines")
    starts = [titles.index(name) for name in spans]
    book = xlsxwriter.Workbook(path, {"constant_memory": True, "use_zip64": True, "tmpdir": path.parent})
    style = cache(lambda code: book.add_format({"num_format": code}))
    sheet_titles = _titles("surefit")

    def add_sheet() -> Any:
        sheet = book.add_worksheet(next(sheet_titles))
        sheet.freeze_panes(1, 0)
        sheet.set_column(0, max(len(titles) - 1, 0), 18, style("@"))  # what a person types here stays as typed
        for column, title in enumerate(titles):
            sheet.write_string(0, column, encodable(title), book.add_format({"bold": True}))
        return sheet

    sheet, line = add_sheet(), 0
    for row in rows:
        line += 1
        if line == MAX_ROWS:
            sheet, line = add_sheet(), 1
        for column, cell in zip(starts, row, strict=True):
            if isinstance(cell, bool):
                sheet.write_boolean(line, column, cell, style("General"))
            elif code := _number_format(cell):
                sheet.write_number(line, column, cell if isinstance(cell, int) else _Exact(cell), style(code))
            elif cell is not None:
                for place, piece in enumerate(pieces(cell), column):
                    sheet.write_string(line, place, piece)
    try:
        book.close()
    except xlsxwriter.exceptions.FileCreateError as error:
        raise error.args[0] from error  # the OSError inside


def _titles(name: str) -> Iterator[str]:
    return chain([name], (f"{name} (continued {number})" for number in count(2)))


def _number_format(cell: Json) -> str | None:
    """How Excel shows a number with all its digits. None for what must be text to keep them."""
    if isinstance(cell, float):
        return "General"
    if isinstance(cell, int) and abs(cell) < 10**_DIGITS:
        return "0"
    if isinstance(cell, Decimal):
        _, digits, exponent = cell.as_tuple()
        if len(digits) <= _DIGITS and -_DIGITS <= int(exponent) <= 0:
            return ("0." + "0" * -int(exponent)).rstrip(".")
    return None
