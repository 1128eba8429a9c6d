"""What a sheet shows besides its values. calamine tells none of it, so each format has a module that does."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import IO, NamedTuple, TypeAlias

from surefit.base.richtext import Run
from surefit.tables.number_format import date_length, shows_numbers

Place: TypeAlias = tuple[int, int]
"""A row and a column, from 0."""
Font: TypeAlias = Run
"""A run with no text yet."""

PLAIN: Font = Run("")

# The number formats that a file names by their number alone. The currency of 5 to 8, 42 and 44 is the viewer's.
_AMOUNTS = ("#,##0;(#,##0)", "#,##0.00;(#,##0.00)")
BUILT_IN = {1: "0", 2: "0.00", 3: "#,##0", 4: "#,##0.00", 9: "0%", 10: "0.00%", 11: "0.00E+00", 48: "##0.0E+0"}
BUILT_IN |= {12: "# ?/?", 13: "# ??/??", 17: "mmm-yy"} | dict.fromkeys((5, 6, 37, 38, 41, 42), _AMOUNTS[0])
BUILT_IN |= dict.fromkeys((7, 8, 39, 40, 43, 44), _AMOUNTS[1])


class Style(NamedTuple):
    code: str = ""
    """The number format, if it shows other than the bare value."""
    font: Font = PLAIN

    @classmethod
    def of(cls, code: str, font: Font) -> "Style":
        return cls(code if shows_numbers(code) or date_length(code) else "", font)


class Packed(NamedTuple):
    """A sheet with its cells moved together, so that calamine spends nothing on the room between them."""

    workbook: IO[bytes]
    places: list[Place]
    """Where each cell stood. They now fill rows of `PACKED_WIDTH` in this order."""


@dataclass
class Survey:
    formats: dict[int, dict[int, str]] = field(default_factory=lambda: defaultdict(dict))
    """For a row and a column, the cell's number format."""
    struck: set[Place] = field(default_factory=set)
    """The cells whose own font is struck through."""
    runs: dict[Place, list[Run]] = field(default_factory=dict)
    """The cells of which a part is struck, raised or lowered."""
    merged: list[tuple[Place, Place]] = field(default_factory=list)
    hidden_rows: list[range] = field(default_factory=list)
    hidden_columns: list[range] = field(default_factory=list)
    uncalculated: list[Place] = field(default_factory=list)
    """The formulas that were saved with no result, as programs other than spreadsheets write them."""
    unread: list[str] = field(default_factory=list)
    """Such as "comment", once for each, in ods, which keeps them inside the sheet."""
    packed: Packed | None = None
    """For a sheet that is mostly empty, or spelt in an unusual way."""

    def add(self, place: Place, style: Style, runs: Sequence[Run] = ()) -> None:
        if style.code:
            self.formats[place[0]][place[1]] = style.code
        if style.font.is_struck:
            self.struck.add(place)
        if runs and (style.font.is_struck or any(run.is_struck or run.shift for run in runs)):
            self.runs[place] = list(runs)


def cut_runs(text: str, font: Font, changes: Sequence[tuple[int, Font]]) -> list[Run]:
    """A text whose font changes at these offsets, which count UTF-16 units."""
    units = text.encode("utf-16-le", "replace")
    edges = pairwise([(0, font), *changes, (len(units), font)])
    return [
        own._replace(text=units[2 * start : 2 * end].decode("utf-16-le", "replace")) for (start, own), (end, _) in edges
    ]
