"""Text that has structure and no positions, as in Word, HTML and slides: its tables and links."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from surefit.base.wording import plural
from surefit.documents.limits import spend

MOST_CELLS = 5_000_000
_LONGEST_REPEATED = 200
_DITTO = "〃"
_BETWEEN_FIGURES = re.compile(r"(?<=\d)(?:\s\s++|[\t\n])(?=\d)")


class Table(str):
    """A block that is a table's lines."""


class Cell(NamedTuple):
    blocks: Sequence[str]
    columns: int = 1
    continues: bool = False
    """Whether it is merged with the cell above."""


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
    lines = [_row(texts) for texts in _grid(rows, width) if any(texts)]
    return [Table("\n".join(lines))] if lines else []


def _row(cells: Iterable[str]) -> str:
    """Figures on two lines of a cell get two spaces between them, so that they are not read as one."""
    texts = ("  ".join(" ".join(part.split()) for part in _BETWEEN_FIGURES.split(cell)) for cell in cells)
    return "| " + " | ".join(text.replace("|", r"\|") for text in texts) + " |"


def _grid(rows: Sequence[Sequence[Cell]], width: int) -> Iterator[list[str]]:
    """A cell that is merged down stands in each of its rows, and one that is merged across in its first column."""
    above = [""] * width
    for row in rows:
        texts: list[str] = []
        for cell in row:
            text = above[len(texts)] if cell.continues else "\n".join(cell.blocks)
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
