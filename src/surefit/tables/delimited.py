"""CSV and TSV: reading them as people save them, and writing them so that a spreadsheet runs nothing."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import IO, NamedTuple

from surefit.base.errors import InputError
from surefit.base.jsontext import Json, dumps
from surefit.base.wording import plural
from surefit.tables.header import LOOKAHEAD, Header, Row, count_wanted, find_header, warn_of_title

MAX_CELL = 20_000_000
"""Characters in a cell. It bounds what an unclosed quote can gather."""

_SEPARATORS = ",\t;|"
_ONE_COLUMN = "\uffff"  # a separator that no text holds
_FENCE = "```"  # around a table that was pasted from a chat
SEP_LINE = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)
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


class Candidate(NamedTuple):
    """How the start of a file reads with one separator. The greatest reading is the best reading."""

    wanted: int
    """How many of the wanted names the header has."""
    agreement: float
    """The share of rows that are as wide as the header; 0 for a single column."""
    width: int
    separator: str
    header: int


def find_reading(lines: Sequence[str], wanted: Sequence[str]) -> Candidate | None:
    """None if there is nothing but blanks and separators."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL))
    declared = SEP_LINE.fullmatch(lines[0]) if lines else None
    readings = []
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
            readings.append(Candidate(count_wanted(rows[index], wanted), agreement, width, separator, index))
    return max(readings, key=lambda reading: reading[:3])


def read_delimited(text: IO[str], name: str, wanted: Sequence[str], escaped: bool) -> Iterator[Row]:
    start = list(islice(text, LOOKAHEAD))
    if (reading := find_reading(start, wanted)) is None:
        if any(line.strip().strip(_SEPARATORS) for line in chain(start, text)):
            raise InputError(f"{name} has no header in its first {LOOKAHEAD} lines")
        return
    separator = reading.separator
    top = csv.reader(start, delimiter=separator)  # not strict: a title may hold any quotes
    above = list(islice(top, reading.header))
    skipped = top.line_num
    padded = reading.width > 1 and all(title.startswith(" ") for title in next(top)[1:])
    records = _records(chain(start[skipped:], text), name, skipped, separator, padded)

    line, end, titles = next(records)
    ours = len(titles) > 1 and "".join(start[:end]) == _header_line(titles, separator)
    clean = _unescape if ours or escaped else _plain_line_ends
    warn_of_title(above[1:] if SEP_LINE.fullmatch(start[0]) else above, f"{name}, line {line}")
    header = Header(clean(titles), wanted, f"{name}, line {line}")
    widths = {len(titles), header.width} | _padded_width(start[end:], separator, header.width)
    fenced = any(row and row[0].startswith(_FENCE) for row in above)

    for line, end, cells in records:
        if fenced and cells == [_FENCE]:
            continue
        if end > line and not ours and _swallows_rows(cells, separator):
            raise _bad_quote(name, line, f"its cell runs on to line {end}, over what look like rows of their own")
        if named := header.name(clean(cells)):
            if len(cells) not in widths or "".join(cells[header.width :]).strip():
                raise _ragged(name, line, len(cells), header.width, separator)
            yield Row(line, named)
        elif cells == [""] and len(titles) == 1:  # "" is an empty text, not a blank line
            yield Row(line, {header.names[0]: ""})


def _records(
    lines: Iterable[str], name: str, end: int, separator: str, padded: bool
) -> Iterator[tuple[int, int, list[str]]]:
    """Each record's first line, last line and cells. `end` is the line before `lines`."""
    reader, skipped = csv.reader(lines, delimiter=separator, skipinitialspace=padded, strict=True), end
    try:
        for cells in reader:
            line, end = end + 1, skipped + reader.line_num
            yield line, end, cells
    except csv.Error as error:
        too_long = "field limit" in str(error)
        cause = f"a cell is longer than {MAX_CELL:,} characters" if too_long else "its cell does not end with one"
        raise _bad_quote(name, end + 1, cause) from error


def _bad_quote(name: str, line: int, cause: str) -> InputError:
    return InputError(
        f"{name}, line {line}: a quote seems to be left open, as {cause}. "
        'Put the whole cell in quotes, and write each quote inside it as ""'
    )


def _padded_width(lines: Sequence[str], separator: str, width: int) -> set[int]:
    """The width of the rows, if each one ends in a separator though the header does not."""
    with suppress(csv.Error):
        widths = {len(row) for row in csv.reader(lines, delimiter=separator) if row}
        if len(widths) == 1 and min(widths) > width:
            return widths
    return set()


def _ragged(name: str, line: int, count: int, width: int, separator: str) -> InputError:
    return InputError(
        f"{name}, line {line}: this row has {plural(count, 'cell')}, but the header names {width}. "
        f"A cell that holds {repr(separator) if count > width else 'a line break'} must be in quotes"
    )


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


def write_delimited(
    path: Path, titles: Sequence[str], rows: Callable[[], Iterable[Sequence[Json]]], separator: str
) -> int:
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
        writer = csv.writer(file, delimiter=separator)
        if any(map(_needs_mark, chain(titles, chain.from_iterable(rows())))):
            file.write(_header_line(list(map(as_text, titles)), separator))
        else:
            writer.writerow(titles)
        writer.writerows(map(as_text, row) for row in rows())
    return escaped


def _needs_mark(cell: Json) -> bool:
    """Whether a cell could read back otherwise from a file that is not known to be ours."""
    return isinstance(cell, str) and bool("\n" in cell or "\r" in cell or _FORMULA.match(cell))
