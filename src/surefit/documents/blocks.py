"""Text that has structure and no positions, as in Word, HTML and slides: its runs, tables and links."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import Literal, NamedTuple, TypeAlias

from surefit.base.wording import plural
from surefit.documents.limits import spend
from surefit.documents.pages import lowered, raised, struck, table_row

Shift: TypeAlias = Literal["", "up", "down"]

MOST_CELLS = 5_000_000
_LONGEST_REPEATED = 200
_DITTO = "〃"
_SHIFTED: dict[Shift, Callable[[str], str]] = {"": str, "up": raised, "down": lowered}


class Run(NamedTuple):
    text: str
    is_struck: bool = False
    shift: Shift = ""


class Table(str):
    """A block that is a table's lines."""


class Cell(NamedTuple):
    blocks: Sequence[str]
    columns: int = 1
    continues: bool = False
    """Whether it is merged with the cell above."""


def paragraph(runs: Iterable[Run]) -> str:
    """Runs as text. Neighbours of one style are marked together, since a writer may cut a word anywhere."""
    pieces = []
    for is_struck, alike in groupby((run for run in runs if run.text), lambda run: run.is_struck):
        text = "".join(
            _SHIFTED[shift]("".join(run.text for run in shifted))
            for shift, shifted in groupby(alike, lambda run: run.shift)
        )
        pieces.append("\n".join(map(struck, text.split("\n"))) if is_struck else text)
    return "".join(pieces).strip()


def table(rows: Sequence[Sequence[Cell]]) -> list[str]:
    """A table as blocks. One that only lays out a page, in one column or around other tables, gives what it holds."""
    width = max((sum(cell.columns for cell in row) for row in rows), default=0)
    spend(width * len(rows), MOST_CELLS, "cells in its tables")
    nesting = [any(isinstance(block, Table) for cell in row for block in cell.blocks) for row in rows]
    full = sum(
        sum(bool(cell.blocks) for cell in row) > 1 for row, nests in zip(rows, nesting, strict=True) if not nests
    )
    if width == 1 or (any(nesting) and full < 2):
        return [block for row in rows for cell in row for block in cell.blocks]
    lines = [table_row(texts) for texts in _grid(rows, width) if any(texts)]
    return [Table("\n".join(lines))] if lines else []


def _grid(rows: Sequence[Sequence[Cell]], width: int) -> Iterator[list[str]]:
    """A cell that is merged down stands in each of its rows, and one that is merged across in its first column."""
    above = [""] * width
    for row in rows:
        texts: list[str] = []
        for cell in row:
            text = above[len(texts)] if cell.continues else " ".join(cell.blocks)
            texts += [_DITTO if cell.continues and len(text) > _LONGEST_REPEATED else text, *[""] * (cell.columns - 1)]
        above = texts + [""] * (width - len(texts))
        if any(cell.blocks and not cell.continues for cell in row):
            yield above


def link_lines(links: Iterable[tuple[str, str]]) -> list[str]:
    """A block of `[label](address)` lines, for the links whose label is not their address."""
    labelled = ((" ".join(label.split()), address) for label, address in links)
    lines = [
        f"[{label}]({address})"
        for label, address in labelled
        if label and address.split(":", 1)[-1].strip("/").removeprefix("www.") not in label
    ]
    return ["\n".join(dict.fromkeys(lines))] if lines else []


def counted(things: Iterable[str]) -> tuple[str, ...]:
    """Such as "1 picture" and "2 charts"."""
    return tuple(plural(count, name) for name, count in Counter(things).items())
