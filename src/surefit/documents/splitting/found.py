"""A value as one part gave it, with where its strings and numbers stand in the whole text."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from functools import cached_property

from surefit.base.jsontext import Json, Path, show_path
from surefit.base.parts import entries, leaves
from surefit.documents.splitting.cutting import Part
from surefit.exchange.span import Span
from surefit.grounding import Sources, Value
from surefit.grounding.values import Place


@dataclass(frozen=True, eq=False)
class Found:
    value: Json
    part: Part
    places: Mapping[Path, Place]

    @classmethod
    def answer(cls, data: Json, spans: Mapping[str, Span], part: Part, text: str) -> Found:
        """Values that need not be quoted are looked for too, since their places tell a doubled item from a repeat."""
        said = [(path, value) for path, value in leaves(data) if not (is_empty(value) or isinstance(value, bool))]
        located = [spans.get(show_path(path)) for path, _ in said]
        if not all(located):
            guessed = Sources([text]).locate([(path, _meaning(value)) for path, value in said])
            located = [span or guess for span, guess in zip(located, guessed, strict=True)]
        pairs = zip(said, located, strict=True)
        return cls(data, part, {path: part.in_whole(*span) for (path, _), span in pairs if span})

    @classmethod
    def object(cls, fields: Mapping[str, Found], part: Part) -> Found:
        places = {(key, *path): place for key, each in fields.items() for path, place in each.places.items()}
        return cls({key: each.value for key, each in fields.items()}, part, places)

    @classmethod
    def array(cls, items: list[Found], part: Part) -> Found:
        places = {(index, *path): place for index, each in enumerate(items) for path, place in each.places.items()}
        return cls([each.value for each in items], part, places)

    @cached_property
    def children(self) -> dict[str | int, Found]:
        places: defaultdict[str | int, dict[Path, Place]] = defaultdict(dict)
        for path, place in self.places.items():
            places[path[0]][path[1:]] = place
        return {step: Found(child, self.part, places[step]) for step, child in entries(self.value)}

    @cached_property
    def key(self) -> Hashable:
        return key_of(self.value)


def key_of(value: Json) -> Hashable:
    """Equal for values that differ only in case, in spacing, or in null against a key left out."""
    if isinstance(value, dict):
        return frozenset((key, key_of(child)) for key, child in value.items() if child is not None)
    if isinstance(value, list):
        return tuple(map(key_of, value))
    if isinstance(value, str):
        return " ".join(value.casefold().split())
    return (str(value),) if value is None or isinstance(value, bool) else Decimal(str(value))


def is_empty(value: Json) -> bool:
    if isinstance(value, dict):
        return all(map(is_empty, value.values()))
    return value is None or value == [] or (isinstance(value, str) and not value.strip())


def _meaning(value: Json) -> Value:
    if not isinstance(value, str):
        return Decimal(str(value))
    with suppress(ValueError):
        if value[4:5] == "-":
            return date.fromisoformat(value)
    return value.strip()
