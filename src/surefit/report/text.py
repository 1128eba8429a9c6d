"""Sections of tables and notes, and how a terminal shows them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

_WIDEST_CELL = 72


@dataclass(frozen=True, slots=True)
class Section:
    title: str
    header: Sequence[str] = ()
    """A name that starts with > heads a column of figures."""
    rows: Sequence[Sequence[str]] = ()
    notes: Sequence[str] = ()
    bars: Sequence[float] = ()
    """For a chart beside the table, each row's size."""


def visible(text: str) -> str:
    """One line that cannot steer a terminal or turn the text beside it round."""
    return (
        text if text.isprintable() else "".join(c if c.isprintable() or c == "\u3000" else ascii(c)[1:-1] for c in text)
    )


def clip(text: str, width: int = _WIDEST_CELL) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"


def rows_of(count: int) -> str:
    return "1 row" if count == 1 else f"{count:,} rows"


def percent(share: float) -> str:
    """A rare failure must not round away to nothing, nor near-success up to everything."""
    margin = min(share, 1 - share)
    if 0 < margin < 0.0001:
        return "<0.01%" if share < 0.5 else ">99.99%"
    return f"{share:.2%}" if 0 < margin < 0.0095 else f"{share:.1%}"


def to_text(sections: Iterable[Section]) -> str:
    return "\n\n".join("\n".join(_lines(section)) for section in sections)


def _lines(section: Section) -> Iterator[str]:
    from rich.cells import cell_len

    yield visible(section.title)
    if section.rows:
        header = [name.removeprefix(">") for name in section.header]
        table = [[clip(visible(cell)) for cell in row] for row in (header, *section.rows) if any(row)]
        widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]
        for row in table:
            gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
            columns = zip(section.header, row, gaps, strict=True)
            yield (
                "  " + "  ".join(gap + cell if name[:1] == ">" else cell + gap for name, cell, gap in columns).rstrip()
            )
    yield from (f"  {visible(note)}" for note in section.notes)
