"""What calamine does not tell of Excel's binary formats, xls and xlsb: number formats, and what is hidden."""

import io
import struct
from collections import defaultdict
from collections.abc import Iterator
from typing import IO

from surefit.tables.xlsx_styles import BUILT_IN, Package, Survey, matters

# The kinds of record in [MS-XLSB], 2.3.2.
_ROW, _FORMAT, _STYLE, _COLUMNS, _SHEET, _MERGED, _CELL_STYLES = 0, 44, 47, 60, 156, 176, 617
_NUMBERS = (2, 5, 9)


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
    known = BUILT_IN | {key: each.format_str for key, each in book.format_map.items() if key >= 164}
    codes = [code if matters(code := known.get(style.format_key, "")) else "" for style in book.xf_list]
    surveys = {}
    for sheet in book.sheets():
        formats: dict[int, dict[int, str]] = defaultdict(dict)
        for row in range(sheet.nrows):
            for column, cell in enumerate(sheet.row(row)):
                if cell.ctype in (xlrd.XL_CELL_NUMBER, xlrd.XL_CELL_DATE) and codes[cell.xf_index]:
                    formats[row][column] = codes[cell.xf_index]
        merged = [((top, left), (bottom - 1, right - 1)) for top, bottom, left, right in sheet.merged_cells]
        rows, columns = (
            [range(at, at + 1) for at, each in lines.items() if each.hidden]
            for lines in (sheet.rowinfo_map, sheet.colinfo_map)
        )
        surveys[sheet.name] = Survey(formats, merged, None, rows, columns)
    return surveys


def survey_xlsb(package: Package) -> dict[str, Survey]:
    """Each sheet's survey, by its title."""
    known, codes, is_of_cells = dict(BUILT_IN), [], False
    for kind, data in _records(package.read("xl/styles.bin") if package.has("xl/styles.bin") else b""):
        is_of_cells |= kind == _CELL_STYLES
        if kind == _FORMAT:
            known[_number(data, 0, 2)] = _text(data, 2)[0]
        elif kind == _STYLE and is_of_cells:
            codes.append(known.get(_number(data, 2, 2), ""))
    formats = {style: code for style, code in enumerate(codes) if matters(code)}
    parts, surveys = package.parts_of("xl/_rels/workbook.bin.rels"), {}
    for kind, data in _records(package.read("xl/workbook.bin")):
        if kind == _SHEET:
            link, end = _text(data, 8)
            surveys[_text(data, end)[0]] = _survey_sheet(package.read(parts[link]), formats)
    return surveys


def _survey_sheet(sheet: bytes, formats: dict[int, str]) -> Survey:
    rows: list[range] = []
    columns: list[range] = []
    survey, row = Survey(defaultdict(dict), [], None, rows, columns), 0
    for kind, data in _records(sheet):
        if kind in _NUMBERS and (code := formats.get(_number(data, 4, 3))):
            survey.formats[row][_number(data, 0)] = code
        elif kind == _ROW:
            row = _number(data, 0)
            rows.extend([range(row, row + 1)] * bool(_number(data, 11, 1) & 0x10))
        elif kind == _COLUMNS and _number(data, 16, 1) & 1:
            columns.append(range(_number(data, 0), _number(data, 4) + 1))
        elif kind == _MERGED and len(data) == 16:
            top, bottom, left, right = struct.unpack("<4I", data)
            survey.merged.append(((top, left), (bottom, right)))
    return survey


def _records(part: bytes) -> Iterator[tuple[int, bytes]]:
    """A record's kind and size come first, in seven bits to a byte."""
    stream = io.BytesIO(part)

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
