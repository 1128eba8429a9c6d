"""The texts that one call may quote."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from decimal import Decimal

from surefit.exchange.span import Span
from surefit.grounding.source import Source


class Sources:
    """Built once for a call and appended to. A text is indexed when it is first searched, and only once."""

    def __init__(self, texts: Iterable[str] = ()) -> None:
        self.texts: tuple[str, ...] = ()
        self._sources: list[tuple[Source, int, Sequence[int]]] = []
        self._end = 0
        for text in texts:
            self.add(text)

    def add(self, text: str, pages: Sequence[int] = ()) -> None:
        """`pages` are the offsets in `text` at which its pages start, the first being 0."""
        self.texts += (text,)
        self._sources.append((Source(text), self._end, pages))
        self._end += len(text) + 1

    def find(self, value: str | float | Decimal) -> Span | None:
        for number, (source, offset, pages) in enumerate(self._sources):
            if span := source.find(value):
                return Span(offset + span.start, offset + span.end, number, bisect_right(pages, span.start) or None)
        return None
