"""CSV and TSV: reading them as people save them, and writing them so that a spreadsheet runs nothing."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import IO, NamedTuple

from surefit.errors import ContractError
from surefit.jsontext import Json, dumps
from surefit.tables.header import LOOKAHEAD, Header, Row, count_wanted, find_header, warn_of_title

MAX_CELL = 20_000_000
"""Characters in a cell. It bounds what an unclosed quote can gather."""

_SEPARATORS = ",\t;|"
_ONE_COLUMN = "\uffff"  # a separator that no text holds
_SEP_LINE = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)
_LINE_END = re.compile(r"\r\n?")
_DIGITS = re.compile(r"\d+")
_SPECIAL = re.compile(r'[",\t\r\n]')
_FORMULA = re.compile(
    r"""'*\s*(?:
        [=＝@]
      | [+-](?!                                   # a sign, unless all that follows is
            [\s+-]*\Z                             # more dashes,
          | \.?\d(?:[eE][+-]\d|[^-+*/^&=<>(|!])*\Z  # a number, perhaps with a unit,
          | \d+\ [\d(][\d\ ()-]*\Z                # or a telephone number
        ))""",
    re.VERBOSE,
)


class Shape(NamedTuple):
    """How the start of a file reads with one separator. The greatest shape is the best reading."""

    wanted: int
    """How many of the wanted names the header has."""
    agreement: float
    """The share of rows that are as wide as the header; 0 for a single column."""
    width: int
    separator: str
    header: int


def find_shape(lines: Sequence[str], wanted: Sequence[str]) -> Shape | None:
    """None if there is nothing but blanks and separators."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL))
    declared = _SEP_LINE.fullmatch(lines[0]) if lines else None
    shapes = []
    for separator in declared[1] if declared else _ONE_COLUMN + _SEPARATORS:
        rows: list[list[str]] = []
        with suppress(csv.Error):  # reported with its line when the file is read
            rows.extend(csv.reader(lines, delimiter=separator))
        if declared:
            rows[0] = []
        if (index := find_header(rows, wanted)) is None:
            return None
        width, body = len(rows[index]), [row for row in rows[index:] if row]
        if width > 1 or declared or separator == _ONE_COLUMN:
            agreement = sum(len(row) == width for row in body) / len(body) if width > 1 else 0
            shapes.append(Shape(count_wanted(rows[index], wanted), agreement, width, separator, index))
    return max(shapes, key=lambda shape: shape[:3])


def read_delimited(text: IO[str], name: str, wanted: Sequence[str], escaped: bool) -> Iterator[Row]:
    start = list(islice(text, LOOKAHEAD))
    if (shape := find_shape(start, wanted)) is None:
        return
    separator = shape.separator
    # A title may hold any quotes, so strict reading starts below the header.
    top = csv.reader(start, delimiter=separator)
    *above, titles = islice(top, shape.header + 1)
    padded = len(titles) > 1 and all(title.startswith(" ") for title in titles[1:])
    if padded:
        titles = next(csv.reader(start[top.line_num - 1 :], delimiter=separator, skipinitialspace=True))
    if top.line_num == len(start) and "".join(start).count('"') % 2:
        raise ContractError(f"{name}: a quote in the header or above it is never closed")
    ours = len(titles) > 1 and start[0] == _header_line(titles, separator)
    clean = _unescape if ours or escaped else _plain_line_ends
    where = f"{name}, line {top.line_num}"
    warn_of_title(above[bool(_SEP_LINE.fullmatch(start[0])) :], where)
    header = Header(clean(titles), wanted, where)
    widths = {len(titles), header.width} | _padded_width(start[top.line_num :], separator, header.width)

    reader = csv.reader(chain(start[top.line_num :], text), delimiter=separator, skipinitialspace=padded, strict=True)
    line = top.line_num + 1
    try:
        for cells in reader:
            end = top.line_num + reader.line_num
            if end > line and not ours and _swallows_rows(cells, separator):
                raise csv.Error(f"the quoted cell runs on to line {end}, over what look like rows of their own")
            if named := header.name(clean(cells)):
                if len(cells) not in widths or "".join(cells[header.width :]).strip():
                    raise ContractError(_ragged(f"{name}, line {line}", len(cells), header.width, separator))
                yield Row(line, named)
            elif cells == [""] and len(titles) == 1:  # "" is an empty text, not a blank line
                yield Row(line, dict.fromkeys(header.name(["?"]) or (), ""))
            line = end + 1
    except csv.Error as error:
        raise ContractError(
            f"{name}, line {line}: a quote is out of place or never closed ({error}). "
            'Put the whole cell in quotes, and write each quote inside it as ""'
        ) from error


def _padded_width(lines: Sequence[str], separator: str, width: int) -> set[int]:
    """The width of the rows, if each one ends in a separator though the header does not."""
    with suppress(csv.Error):
        widths = {len(row) for row in csv.reader(lines, delimiter=separator) if row}
        if len(widths) == 1 and min(widths) > width:
            return widths
    return set()


def _ragged(where: str, count: int, width: int, separator: str) -> str:
    cause = f"holds {separator!r}" if count >= width else "holds a line break"
    cells = f"{count} cell{'s' * (count != 1)}"
    return f"{where}: this row has {cells}, but the header names {width}. A cell that {cause} must be in quotes"


def _swallows_rows(cells: list[str], separator: str) -> bool:
    """Two stray quotes make valid CSV. They show in lines that are each a full row, and begin or end with like ids."""
    lines = [line.split(separator) for line in separator.join(cells).splitlines() if line]
    if len(cells) == 1 or len(lines) == 1 or any(len(line) < len(cells) for line in lines):
        return False
    ends = ({_DIGITS.sub("0", line[side]) for line in lines} for side in (0, -1))
    return separator == "\t" or any(len(forms) == 1 and "0" in min(forms) for forms in ends)


def _plain_line_ends(cells: list[str]) -> list[str]:
    return [_LINE_END.sub("\n", cell) if "\r" in cell else cell for cell in cells]


def _unescape(cells: list[str]) -> list[str]:
    return [cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell for cell in cells]


def _header_line(titles: Sequence[str], separator: str) -> str:
    """Our mark on a file: one title in quotes that it does not need. No reader of CSV sees a difference."""
    marked = max((index for index, title in enumerate(titles) if not _SPECIAL.search(title)), default=None)
    cells = (
        '"' + title.replace('"', '""') + '"' if index == marked or _SPECIAL.search(title) else title
        for index, title in enumerate(titles)
    )
    return separator.join(cells) + "\r\n"


def write_delimited(path: Path, titles: Sequence[str], rows: Iterable[Sequence[Json]], separator: str) -> int:
    """Returns how many cells were escaped. Without the byte-order mark, Excel would garble Chinese."""
    escaped = 0

    def as_text(cell: Json) -> str:
        nonlocal escaped
        if not isinstance(cell, str):
            return "" if cell is None else repr(cell) if type(cell) in (int, float) else dumps(cell)
        if _FORMULA.match(cell):
            escaped += 1
            return "'" + cell
        return cell

    with path.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file:
        file.write(_header_line(list(map(as_text, titles)), separator))
        csv.writer(file, delimiter=separator).writerows(map(as_text, row) for row in rows)
    return escaped
