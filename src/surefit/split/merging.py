"""The parts' answers as one: objects field by field, and single values where they agree."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, datetime
from decimal import Decimal, InvalidOperation
from functools import cached_property
from typing import NamedTuple, TypeAlias

from surefit.base.jsontext import Json, Path, show_path
from surefit.base.paths import entries, leaves
from surefit.exchange.outcome import Span
from surefit.grounding import Sources, Value
from surefit.grounding.sources import Place
from surefit.schema import Field
from surefit.split.contracts import is_joined
from surefit.split.cutting import Part

_NO_PART = Part(0, 0)


@dataclass(frozen=True, eq=False)
class Found:
    """A value as one part gave it, with where its strings and numbers stand in the whole text."""

    value: Json
    part: Part
    places: Mapping[Path, Place]
    """A `Span` for a value that is quoted. The place of any other is only our guess."""

    @classmethod
    def answer(cls, data: Json, spans: Mapping[str, Span], part: Part, text: str) -> Found:
        """Values that need not be quoted are looked for too, since their places tell a doubled item from a repeat."""
        said = stated(data)
        quoted = ((path, spans.get(show_path(path))) for path in (said if spans else ()))
        places: dict[Path, Place] = {path: Span._make(part.in_whole(*span)) for path, span in quoted if span}
        if len(places) < len(said):
            sources = Sources([text])
            meant = _as_written(said.values(), sources)
            guessed = zip(said, sources.locate([(path, meant[value]) for path, value in said.items()]), strict=True)
            places = {path: part.in_whole(*span) for path, span in guessed if span} | places
        return cls(data, part, places)

    @classmethod
    def object(cls, fields: Mapping[str, Found], part: Part) -> Found:
        places = {(key, *path): place for key, each in fields.items() for path, place in each.places.items()}
        return cls({key: each.value for key, each in fields.items()}, part, places)

    @classmethod
    def array(cls, items: Sequence[Found], part: Part) -> Found:
        places = {(index, *path): place for index, each in enumerate(items) for path, place in each.places.items()}
        return cls([each.value for each in items], part, places)

    @cached_property
    def children(self) -> dict[str | int, Found]:
        places: defaultdict[str | int, dict[Path, Place]] = defaultdict(dict)
        for path, place in self.places.items() if isinstance(self.value, dict | list) else ():
            places[path[0]][path[1:]] = place
        return {step: Found(child, self.part, places[step]) for step, child in entries(self.value)}

    def items_at(self, path: Path) -> list[Found]:
        """Those of the list at a path; none if there is no list."""
        if path:
            return child.items_at(path[1:]) if (child := self.children.get(path[0])) else []
        return list(self.children.values()) if isinstance(self.value, list) else []

    @cached_property
    def key(self) -> Hashable:
        return key_of(self.value)


def stated(data: Json) -> dict[Path, Json]:
    """The strings and numbers in a value, which are what may stand in a text."""
    return {path: value for path, value in leaves(data) if not (isinstance(value, bool) or is_empty(value))}


def _as_written(values: Iterable[Json], sources: Sources) -> dict[Json, Value]:
    """Of each value's meanings, the one that the text has most often."""
    options = {value: meanings(value) for value in values}
    places = sources.offsets(each for several in options.values() if len(several) > 1 for each in several)
    return {value: max(several, key=lambda each: len(places.get(each, ()))) for value, several in options.items()}


def meanings(value: Json) -> list[Value]:
    """What to look for where no schema says: a string may be a date or an amount, and an amount have lost its sign."""
    if not isinstance(value, str):
        return [number := Decimal(str(value)), number.copy_negate()]
    with suppress(ValueError, InvalidOperation):
        if value[4:5] == "-":
            return [(date if len(value) <= 10 else datetime).fromisoformat(value), value]
        if value[-1].isdecimal() and "." in value:
            return [value, number := Decimal(value), number.copy_negate()]
    return [value.strip()]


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


class Dispute(NamedTuple):
    path: Path
    field: Field
    rivals: Sequence[Found]


Choose: TypeAlias = Callable[[Dispute], Found]
Join: TypeAlias = Callable[[Path, Field], Sequence[Found]]
"""Gives the items of the list at a path."""


def merged(field: Field, answers: Sequence[Found], choose: Choose, join: Join, path: Path = ()) -> Found | None:
    """None where the field is to be left out."""
    given = [each for each in answers if each.value is not None]
    part = given[-1].part if given else _NO_PART
    found = None
    if field.item:
        items = join(path, field)
        found = Found.array(distinct(items) if field.keyword("uniqueItems") else items, part)
    elif is_joined(field):
        other = Field(field.keyword("additionalProperties", True), field.outline, field, required=False)
        fields = {}
        for key in dict.fromkeys([*field.fields, *(key for each in given for key in each.value)]):
            children = [each.children[key] for each in given if key in each.value]
            child = field.fields.get(key) or _untyped(other, children)
            if value := merged(child, children, choose, join, (*path, key)):
                fields[key] = value
        found = Found.object(fields, part)
    elif rivals := distinct(each for each in given if not is_empty(each.value)):
        found = choose(Dispute(path, field, rivals)) if len(rivals) > 1 else rivals[0]
    if found and not is_empty(found.value):
        return found
    if field.nullable and (len(given) < len(answers) or (field.required and not given)):
        return Found(None, _NO_PART, {})
    return (found or next(iter(given), None)) if given or field.required else None


def _untyped(field: Field, answers: Sequence[Found]) -> Field:
    """Under a pattern of keys, a value may have another shape than the other keys take."""
    shape = list if field.kind == "list" else dict
    return field if all(isinstance(each.value, shape) for each in answers) else replace(field, node=True)


def distinct(values: Iterable[Found]) -> list[Found]:
    first: dict[Hashable, Found] = {}
    for each in values:
        first.setdefault(each.key, each)
    return list(first.values())
