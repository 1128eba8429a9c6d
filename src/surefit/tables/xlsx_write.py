"""Writing workbooks. What passes Excel's limits goes on in a column or a sheet named `NAME (continued 2)`."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date, datetime
from decimal import Decimal
from functools import cache
from itertools import chain, count, islice
from pathlib import Path
from typing import Any

from surefit.base.errors import ContractError
from surefit.base.jsontext import Json, dumps, encodable
from surefit.tables.layout import Kind

MAX_ROWS = 1_048_576
MAX_COLUMNS = 16_384
MAX_TEXT = 32_767
"""In UTF-16 units, so an emoji counts twice."""
MAX_DIGITS = 15
_CONTINUED = re.compile(r"(.*) \(continued \d+\)", re.DOTALL)
_DATE_FORMATS: dict[Kind | None, str] = {"date": "yyyy-mm-dd", "date-time": "yyyy-mm-dd hh:mm:ss"}
_FIRST_YEAR = 1901  # Excel starts in 1900, and takes that for a leap year


def continues(title: str) -> str | None:
    """The column or sheet that this one continues."""
    return match[1] if (match := _CONTINUED.fullmatch(title)) else None


class _Exact(float):
    """xlsxwriter would print 16 digits, and some floats need 17."""

    def __format__(self, spec: str) -> str:
        return repr(self)


def pieces(cell: Json) -> list[str]:
    """A cell as text, in pieces that Excel can hold."""
    text = encodable(cell if isinstance(cell, str) else dumps(cell))
    size = MAX_TEXT if len(text.encode("utf-16-le")) == 2 * len(text) else MAX_TEXT // 2
    return [text[start : start + size] for start in range(0, len(text), size)]


def write_workbook(
    path: Path, kinds: Mapping[str, Kind | None], spans: Mapping[str, int], rows: Iterable[Sequence[Json]]
) -> None:
    """`spans` has how many cells each column's longest text needs."""
    import xlsxwriter

    titles = [title for name, span in spans.items() for title in islice(_titles(name), span)]
    if len(titles) > MAX_COLUMNS:
        raise ContractError(f"a sheet holds {MAX_COLUMNS:,} columns, not {len(titles):,}. Write CSV or JSON Lines")
    starts = [titles.index(name) for name in spans]
    dates = {
        start: _DATE_FORMATS[kinds[name]]
        for start, name in zip(starts, spans, strict=True)
        if kinds[name] in _DATE_FORMATS
    }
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
            elif code := exact_format(cell):
                sheet.write_number(line, column, cell if isinstance(cell, int) else _Exact(cell), style(code))
            elif column in dates and (moment := _moment(cell)):
                sheet.write_datetime(line, column, moment, style(dates[column]))
            elif cell is not None:
                for place, piece in enumerate(pieces(cell), column):
                    sheet.write_string(line, place, piece)
    try:
        book.close()
    except xlsxwriter.exceptions.FileCreateError as error:
        raise error.args[0] from error  # the OSError inside


def _titles(name: str) -> Iterator[str]:
    return chain([name], (f"{name} (continued {number})" for number in count(2)))


def _moment(cell: Json) -> date | None:
    """None for what must be text to stay whole: Excel knows no offset, and shows no part of a second."""
    try:
        moment = datetime.fromisoformat(cell)
    except (TypeError, ValueError):
        return None
    return None if moment.tzinfo or moment.microsecond or moment.year < _FIRST_YEAR else moment


def exact_format(cell: Json) -> str | None:
    """How Excel shows a number with all its digits. None for what must be text to keep them."""
    if isinstance(cell, float):
        return "General"
    if isinstance(cell, int) and abs(cell) < 10**MAX_DIGITS:
        return "0"
    if isinstance(cell, Decimal):
        _, digits, exponent = cell.as_tuple()
        if len(digits) <= MAX_DIGITS and -MAX_DIGITS <= int(exponent) <= 0:
            return ("0." + "0" * -int(exponent)).rstrip(".")
    return None
