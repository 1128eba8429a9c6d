"""Where a quoted value stands."""

from typing import NamedTuple, Self


class _Offsets(NamedTuple):
    start: int
    end: int


class Span(_Offsets):
    """`text[start:end]`. With several sources, the offsets run through them as if they were joined by newlines."""

    source: int = 0
    """Which of the input's quotable texts holds the value, from 0."""
    page: int | None = None
    """From 1, in a paged document."""

    def __new__(cls, start: int, end: int, source: int = 0, page: int | None = None) -> Self:
        span = super().__new__(cls, start, end)
        span.source, span.page = source, page
        return span

    def to_json(self) -> dict[str, int]:
        """Without a `source` of 0, or a `page` where there are none."""
        where = {"source": self.source, "page": self.page}
        return {"start": self.start, "end": self.end} | {name: number for name, number in where.items() if number}
