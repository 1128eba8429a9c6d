"""The parts of a JSON value, by their paths."""

from collections.abc import Iterator, Mapping

from surefit.base.jsontext import Json, Path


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
