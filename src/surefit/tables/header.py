"""Finding a table's header among its first rows, and matching column names as people type them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from surefit.base.errors import InputError
from surefit.base.jsontext import Json, dumps, show
from surefit.tables.number_format import show_cell
from surefit.tables.text import log

LOOKAHEAD = 100
"""The header is among this many rows."""

_SPACING = re.compile(r"[\s\u200b\ufeff]|(?<=[^_])[_-](?=[^_])")


class Row(NamedTuple):
    line: int
    """Where the row starts: a file's line, a sheet's row, or else the row's number."""
    cells: dict[str, Json]
    formats: dict[str, str] | None = None
    """In a workbook, the number format of each cell that has one."""
    struck: Sequence[str] = ()
    """In a workbook, the cells that are struck through whole."""

    def shown(self, name: str) -> str:
        """A cell as text. A workbook's number is spelt as the sheet shows it."""
        cell = self.cells.get(name)
        if cell is None or isinstance(cell, str):
            return cell or ""
        return dumps(cell) if self.formats is None else show_cell(cell, self.formats.get(name, ""))


def fold(name: str) -> str:
    """The same for `order_id` and ` Order ID`."""
    return _SPACING.sub("", unicodedata.normalize("NFKC", name).casefold())


def respell(names: Iterable[str], wanted: Sequence[str], where: str) -> list[str]:
    """The names, with each wanted one spelt as it was asked for."""
    names = list(names)
    for name in wanted:
        alike = [other for other in names if other == name]
        alike = alike or [other for other in names if other not in wanted and fold(other) == fold(name)]
        if len(alike) > 1:
            raise InputError(f"{where}: more than one column could be {show(name)}: {show(alike)}. Rename one")
        if alike:
            names[names.index(alike[0])] = name
    return names


def is_blank(cell: Json) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def count_wanted(row: Iterable[Json], wanted: Sequence[str]) -> int:
    return len({fold(cell) for cell in row if isinstance(cell, str) and len(cell) < 200} & set(map(fold, wanted)))


def find_header(rows: Sequence[Sequence[Json]], wanted: Sequence[str]) -> int | None:
    """The header's index, or None if every row is blank.

    A cell of data may say "text" too, so one wanted name alone counts only where all above it looks like a title.
    With no name to go by, a title is a row of one cell above wider rows.
    """
    filled = {index: count for index, row in enumerate(rows) if (count := sum(not is_blank(cell) for cell in row))}
    if not filled:
        return None
    named = [index for index in filled if filled[index] > 1 and count_wanted(rows[index], wanted[:1])]
    best = named[0] if named else max(filled, key=lambda index: count_wanted(rows[index], wanted))
    above = [count for index, count in filled.items() if index < best and not str(rows[index][0]).startswith("#")]
    if filled[best] > 1:
        under_title = max(above, default=0) < filled[best]
    else:
        under_title = max(above, default=1) == 1 and (len(above) < 2 or best - 1 not in filled)
    if count_wanted(rows[best], wanted) >= (1 if under_title else 2):
        return best
    wide = [index for index, count in filled.items() if count > 1]
    return wide[0] if len(wide) * 2 >= len(filled) and len(wide) > 1 else min(filled)


class Header:
    """Names the cells of each row below it."""

    def __init__(self, cells: Sequence[Json], wanted: Sequence[str], where: str) -> None:
        titles = ["" if cell is None else str(cell).strip() for cell in cells]
        self.width = max(index for index, title in enumerate(titles, 1) if title)
        """Up to the last column that has a name."""
        names = respell(titles, wanted, where)
        self._unnamed = [f"column {index}" for index, name in enumerate(names, 1) if not name]
        self.names = _numbered([name or f"column {index}" for index, name in enumerate(names, 1)])
        self._cells = list(cells)

    def name(self, cells: list[Json]) -> dict[str, Json] | None:
        """None for a row without data: a blank one, or the header again where two files were joined."""
        for cell in cells:  # for each row of a file, so `is_blank` is spelt out
            if cell is not None and (type(cell) is not str or cell.strip()):
                break
        else:
            return None
        if self.width > 1 and cells == self._cells:
            return None
        named = dict(zip(self.names, cells, strict=False))
        for name in self._unnamed:
            if is_blank(named.get(name)):
                named.pop(name, None)
        return named


def _numbered(names: list[str]) -> list[str]:
    """`note`, `note (2)`: no column hides another."""
    taken, seen, unique = set(names), Counter[str](), []
    for name in names:
        seen[name] += 1
        while seen[name] > 1 and f"{name} ({seen[name]})" in taken:
            seen[name] += 1
        unique.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return unique


def warn_of_title(above: Sequence[Sequence[Json]], where: str) -> None:
    if title := [cell for row in above for cell in row if not is_blank(cell)]:
        log.warning("%s is the header, so what stands above it is left out: %s", where, show(list(map(str, title))))
