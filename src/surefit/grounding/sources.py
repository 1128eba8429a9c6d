"""The texts that one call may quote, and the marks that hold a field to them."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import date, time
from decimal import Decimal
from string import ascii_letters
from typing import TYPE_CHECKING, Any, TypeAlias

from surefit.base.jsontext import Path, Schema
from surefit.exchange.outcome import Span
from surefit.schema import EVERY_ROW, QUOTED

Value: TypeAlias = str | Decimal | date | time
Place: TypeAlias = tuple[int, int]


class Quoted:
    """Marks a field whose value must stand in the input: `Annotated[str, Quoted]`."""

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: object, handler: Callable[[object], Schema]) -> Schema:
        return handler(schema) | {QUOTED: True}


if TYPE_CHECKING:
    from surefit.grounding.source import Source


class EveryRow:
    """Marks a list that must have one item for each row of a table in the input: `Annotated[list[Item], EveryRow]`."""

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: object, handler: Callable[[object], Schema]) -> Schema:
        return handler(schema) | {EVERY_ROW: True}


class Sources:
    """Built once for a call and appended to. A text is indexed when it is first searched, and only once."""

    def __init__(self, texts: Iterable[str] = ()) -> None:
        self.texts: tuple[str, ...] = ()
        self._pages: list[Sequence[int]] = []
        self._offsets = [0]
        self._indexed: list[Source] = []
        self._nearest: dict[type, Callable[[Any], str]] = {}
        for text in texts:
            self.add(text)

    def add(self, text: str, pages: Sequence[int] = ()) -> None:
        """`pages` are the offsets in `text` at which its pages start, the first being 0."""
        self.texts += (text,)
        self._pages.append(pages)
        self._nearest.clear()
        self._offsets.append(self._offsets[-1] + len(text) + 1)

    def locate(self, values: Sequence[tuple[Path, Value]]) -> list[Span | None]:
        """The span of each value that stands in a text. The paths tell which values belong together."""
        from surefit.grounding.places import choose

        chosen = choose(values, self.offsets(value for _, value in values), "\n".join(self.texts))
        return [self.span(*place) if place else None for place in chosen]

    def places(self, values: Iterable[Value]) -> dict[Value, list[Span]]:
        """Every span of each value, in order."""
        return {value: [self.span(*place) for place in places] for value, places in self.offsets(values).items()}

    def offsets(self, values: Iterable[Value]) -> dict[Value, list[Place]]:
        """As `places`, without the source and the page of each."""
        from surefit.grounding.source import Wanted

        places: dict[Value, list[Place]] = {value: [] for value in values}
        wanted = Wanted(places)
        for source, offset in zip(self._sources(), self._offsets, strict=False):
            for value, found in source.find(wanted):
                places[value] += [(offset + start, offset + end) for start, end in found] if offset else found
        return places

    def within(self, span: Span) -> Place:
        """A span's offsets in its own text, `texts[span.source]`."""
        return span.start - self._offsets[span.source], span.end - self._offsets[span.source]

    def nearest(self, missed: Value) -> str:
        """For a string the passage that is most like it, and else the nearest values in words. Empty if none."""
        from surefit.grounding.nearest import Passages, Readings

        if (kind := type(missed)) not in self._nearest:
            texts = (source.text for source in self._sources())
            index = Passages("\n".join(texts)) if kind is str else Readings(self.readings(kind))
            self._nearest[kind] = index.nearest
        return self._nearest[kind](missed)

    def readings(self, kind: type) -> Iterator[tuple[str, Value]]:
        """Each number, or each date, as it is written and as it was read. The digits of a code are no suggestion."""
        for source in self._sources():
            for each in source.readings(kind):
                written = source.text[each.start : each.end]
                if not (written.isdecimal() and each.start and source.text[each.start - 1] in ascii_letters):
                    yield written, each.value

    def _sources(self) -> list[Source]:
        from surefit.grounding.source import Source  # compiling its patterns would slow every import

        self._indexed += map(Source, self.texts[len(self._indexed) :])
        return self._indexed

    def span(self, start: int, end: int) -> Span:
        if start < self._offsets[1] and not self._pages[0]:  # the usual case, and a span's defaults
            return Span._make((start, end))
        source = bisect_right(self._offsets, start) - 1
        return Span(start, end, source, bisect_right(self._pages[source], start - self._offsets[source]) or None)


def number_readings(typed: str) -> set[Decimal]:
    from surefit.grounding.written.numbers import is_endless, read_numbers

    text = _plain(typed).removeprefix("+")
    if re.fullmatch(r"[-−]?[1-9]\d{0,2}[.,]\d{3}", text):  # alone, nothing tells whose convention this is
        return {Decimal(re.sub("[.,]", point, text).replace("−", "-")) for point in ("", ".")}
    whole = (each.value for each in read_numbers(text) if (each.start, each.end) == (0, len(text)))
    return {value for value in whole if not is_endless(value)}


def date_readings(typed: str) -> set[date]:
    from surefit.grounding.written import read_dates

    text = _plain(typed)
    return {each.value for each in read_dates(text) if (each.start, each.end) == (0, len(text))}


def _plain(typed: str) -> str:
    from surefit.grounding.written import plain

    return plain(typed.strip().replace("。", ".").replace("，", ","))
