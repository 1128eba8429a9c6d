"""What calamine does not tell of Excel's binary formats, xls and xlsb: formats, marks, and what is hidden."""

import io
import struct
from collections.abc import Iterator
from typing import IO

from surefit.base.richtext import Run, Shift
from surefit.tables.survey import BUILT_IN, PLAIN, Font, Style, Survey, cut_runs
from surefit.tables.xlsx_styles import Package

# The kinds of record in [MS-XLSB], 2.3.2.
_ROW, _SHARED_CELL, _STRING, _FONT, _FORMAT, _STYLE, _COLUMNS, _RICH_CELL = 0, 7, 19, 43, 44, 47, 60, 62
_SHEET, _MERGED, _CELL_STYLES = 156, 176, 617
_CELLS = (*range(2, 12), _RICH_CELL)
_SHIFTS: dict[int, Shift] = {1: "up", 2: "down"}


def survey_xls(stream: IO[bytes]) -> dict[str, Survey]:
    """Each sheet's survey, by its title."""
    import xlrd

    stream.seek(0)
    try:
        book = xlrd.open_workbook(
            file_contents=stream.read(), formatting_info=True, ragged_rows=True, logfile=io.StringIO()
        )
    except Exception as error:  # it has no one kind for damage
        raise ValueError(f"its formats cannot be read ({error})") from error
    codes = BUILT_IN | {key: each.format_str for key, each in book.format_map.items() if key >= 164}
    fonts = {
        at: Run("", bool(each.struck_out), _SHIFTS.get(each.escapement, "")) for at, each in enumerate(book.font_list)
    }
    styles = [Style.of(codes.get(each.format_key, ""), fonts.get(each.font_index, PLAIN)) for each in book.xf_list]
    surveys = {}
    for sheet in book.sheets():
        survey = surveys[sheet.name] = Survey()
        for row in range(sheet.nrows):
            for column, cell in enumerate(sheet.row(row)):
                if cell.value != "":
                    changes = sheet.rich_text_runlist_map.get((row, column), ())
                    style, changes = styles[cell.xf_index], [(at, fonts.get(font, PLAIN)) for at, font in changes]
                    survey.add((row, column), style, cut_runs(cell.value, style.font, changes) if changes else ())
        survey.merged = [((top, left), (bottom - 1, right - 1)) for top, bottom, left, right in sheet.merged_cells]
        survey.hidden_rows = [range(at, at + 1) for at, each in sheet.rowinfo_map.items() if each.hidden]
        survey.hidden_columns = [range(at, at + 1) for at, each in sheet.colinfo_map.items() if each.hidden]
    return surveys


def survey_xlsb(package: Package) -> dict[str, Survey]:
    """Each sheet's survey, by its title."""
    book, parts, surveys = _Xlsb(package), package.parts_of("xl/_rels/workbook.bin.rels"), {}
    for kind, data in _records(package, "xl/workbook.bin"):
        if kind == _SHEET:
            link, end = _text(data, 8)
            surveys[_text(data, end)[0]] = book.survey(parts[link])
    return surveys


class _Xlsb:
    def __init__(self, package: Package) -> None:
        self._package = package
        self._fonts: dict[int, Font] = {}
        self._styles: dict[int, Style] = {}
        codes, is_of_cells = dict(BUILT_IN), False
        for kind, data in _records(package, "xl/styles.bin"):
            is_of_cells |= kind == _CELL_STYLES
            if kind == _FORMAT:
                codes[_number(data, 0, 2)] = _text(data, 2)[0]
            elif kind == _FONT:
                is_struck, shift = bool(_number(data, 2, 2) & 8), _SHIFTS.get(_number(data, 6, 2), "")
                self._fonts[len(self._fonts)] = Run("", is_struck, shift)
            elif kind == _STYLE and is_of_cells:
                code, font = codes.get(_number(data, 2, 2), ""), self._fonts.get(_number(data, 4, 2), PLAIN)
                self._styles[len(self._styles)] = Style.of(code, font)
        strings = (data for kind, data in _records(package, "xl/sharedStrings.bin") if kind == _STRING)
        self._strings = {at: data for at, data in enumerate(strings) if _number(data, 0, 1) & 1}

    def survey(self, part: str) -> Survey:
        survey, row = Survey(), 0
        for kind, data in _records(self._package, part):
            if kind in _CELLS:
                style = self._styles.get(_number(data, 4, 3), Style())
                shared = self._strings.get(_number(data, 8), b"") if kind == _SHARED_CELL else b""
                string = data[8:] if kind == _RICH_CELL else shared
                survey.add((row, _number(data, 0)), style, self._runs(string, style.font) if string else ())
            elif kind == _ROW:
                row = _number(data, 0)
                if _number(data, 11, 1) & 0x10:
                    survey.hidden_rows.append(range(row, row + 1))
            elif kind == _COLUMNS and _number(data, 16, 1) & 1:
                survey.hidden_columns.append(range(_number(data, 0), _number(data, 4) + 1))
            elif kind == _MERGED and len(data) == 16:
                top, bottom, left, right = struct.unpack("<4I", data)
                survey.merged.append(((top, left), (bottom, right)))
        return survey

    def _runs(self, string: bytes, font: Font) -> list[Run]:
        """A flag, the text and, if the flag is set, a count of changes of font, each an offset and a font's number."""
        text, end = _text(string, 1)
        starts = range(end + 4, len(string), 4)[: _number(string, end) if string[0] & 1 else 0]
        changes = [(_number(string, at, 2), self._fonts.get(_number(string, at + 2, 2), PLAIN)) for at in starts]
        return cut_runs(text, font, changes)


def _records(package: Package, name: str) -> Iterator[tuple[int, bytes]]:
    """A record's kind and size come first, in seven bits to a byte."""
    stream = io.BytesIO(part := package.read(name) if package.has(name) else b"")

    def number() -> int:
        value = 0
        for shift in range(0, 28, 7):
            value |= ((byte := int.from_bytes(stream.read(1))) & 0x7F) << shift
            if byte < 0x80:
                break
        return value

    while stream.tell() < len(part):
        yield number(), stream.read(number())


def _number(data: bytes, at: int, size: int = 4) -> int:
    return int.from_bytes(data[at : at + size], "little")


def _text(data: bytes, at: int) -> tuple[str, int]:
    """A string, and where it ends."""
    end = at + 4 + 2 * _number(data, at)
    return data[at + 4 : end].decode("utf-16-le"), end
