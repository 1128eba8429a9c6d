"""Where a part lies within a JSON value, and the parts by their paths."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, Self

from surefit.base.jsontext import Json, Path, show_path

_STEP = re.compile(r"\[(\d+)\]|([^.[]+)")


class FieldPath(str):
    """A path as it is shown, `items[0].price`, which also knows its steps. Empty for the value as a whole."""

    @classmethod
    def of(cls, steps: Iterable[str | int]) -> Self:
        steps = tuple(steps)
        path = cls(show_path(steps))
        path.steps = steps
        return path

    @cached_property
    def steps(self) -> Path:
        """The keys and indexes. A path that was given as text is split here, so there a dot always means nesting."""
        return tuple(int(index) if index else key for index, key in _STEP.findall(self))

    @property
    def field(self) -> str:
        """`items[].price` for `items[3].price`."""
        return "".join("[]" if isinstance(step, int) else f".{step}" for step in self.steps).removeprefix(".")

    @classmethod
    def __get_pydantic_core_schema__(cls, source: type, handler: Any) -> Any:
        """So that a `Problem` can be a field of a user's model, as in a web service's response."""
        from pydantic_core import core_schema

        return core_schema.no_info_after_validator_function(cls, core_schema.str_schema())


def as_path(path: str | Path) -> FieldPath:
    if isinstance(path, FieldPath):
        return path
    return FieldPath(path) if isinstance(path, str) else FieldPath.of(path)


def entries(value: Json) -> Iterator[tuple[str | int, Json]]:
    """An object's members or a list's items. A scalar has none."""
    return iter(value.items()) if isinstance(value, dict) else enumerate(value if isinstance(value, list) else ())


def leaves(value: Json, path: Path = ()) -> Iterator[tuple[Path, Json]]:
    """The parts that hold no others: scalars, and empty objects and lists."""
    if value and isinstance(value, dict | list):
        for step, child in entries(value):
            yield from leaves(child, (*path, step))
    else:
        yield path, value


def part_at(value: Json, path: Path) -> Json:
    """None where there is none."""
    try:
        return part_at(value[path[0]], path[1:]) if path else value
    except (LookupError, TypeError):
        return None


def with_part(value: Json, path: Path, part: Json) -> Json:
    if not path:
        return part
    changed = value.copy()
    changed[path[0]] = with_part(value[path[0]], path[1:], part)
    return changed


def with_parts(value: Json, parts: Mapping[Path, Json]) -> Json:
    for path, part in parts.items():
        value = with_part(value, path, part)
    return value
