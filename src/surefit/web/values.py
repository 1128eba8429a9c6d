"""Values on their way to the page and back.

A browser would round long numbers, so each scalar travels as its own JSON text: `{"price": "12.50"}`. A number, date
or time that is written in another way comes back behind its field's kind: `{"price": "number:1.2万"}`.
"""

import re
from collections.abc import Iterator, Mapping
from datetime import time
from unicodedata import normalize

from surefit.base.jsontext import Json, Path, dumps, loads
from surefit.base.paths import entries, part_at, with_part
from surefit.base.problems import Problem, Reason
from surefit.grounding import date_readings, number_readings
from surefit.schema import Field

_CLOCK = re.compile(r"(?P<kind>datetime|time)(?P<short>-short)?")
_OFFSET = re.compile(r"(?i)\s*(?:(?<=[\d ])(z|utc)|([+-]\d\d):?(\d\d))$")
_LONGEST_CLOCK = 100


def to_form(value: Json) -> Json:
    if isinstance(value, dict):
        return {key: to_form(each) for key, each in value.items()}
    return list(map(to_form, value)) if isinstance(value, list) else dumps(value)


def from_form(tree: Json) -> tuple[Json, list[Problem]]:
    """The value, and what could not be read. That stays as it was typed, so that the rest can still be judged."""
    problems = []

    def read(part: Json, path: Path) -> Json:
        if isinstance(part, dict):
            return {key: read(each, (*path, key)) for key, each in part.items()}
        if isinstance(part, list):
            return [read(each, (*path, index)) for index, each in enumerate(part)]
        if not isinstance(part, str):
            return part
        match readings(part):
            case None:
                try:
                    return loads(part)
                except ValueError as error:
                    problems.append(Problem(Reason.SYNTAX, f"this is not valid JSON: {error}", path, code="typed_json"))
                    return part
            case [only]:
                return only
            case [_, *_] as several:
                problems.append(Problem(Reason.AMBIGUOUS, "it has several readings", path, "", "readings", several))
        return part.partition(":")[2]

    return read(tree, ()), problems


def readings(leaf: str) -> list[Json] | None:
    """All that a written number, date or time may mean. None for a leaf that is JSON."""
    kind, _, typed = leaf.partition(":")
    if kind == "date":
        return [day.isoformat() for day in sorted(date_readings(typed))]
    if clock := _CLOCK.fullmatch(kind):
        return list(_moments(typed[:_LONGEST_CLOCK], clock["kind"] == "datetime", bool(clock["short"])))
    if kind not in ("number", "integer", "decimal"):
        return None
    numbers = sorted(number_readings(typed))
    if kind == "integer":
        return [int(number) for number in numbers if number == int(number)]
    return [f"{number:f}" if kind == "decimal" else loads(f"{number:f}") for number in numbers]


def _moments(typed: str, has_date: bool, is_short: bool) -> Iterator[str]:
    text, offset = normalize("NFKC", typed).strip(), ""
    if found := _OFFSET.search(text):
        text, offset = text[: found.start()], "Z" if found[1] else f"{found[2]}:{found[3]}"
    for cut in range(1, len(text)) if has_date else [0]:
        if has_date and text[cut - 1 : cut + 1].isdigit():
            continue
        if (clock := _time_of_day(text[cut:].strip())) is None:
            continue
        days = [f"{day}T" for day in sorted(date_readings(text[:cut].rstrip(" ,Tt")))] if has_date else [""]
        if days:
            written = clock.isoformat("minutes" if is_short and not clock.second else "seconds")
            yield from (day + written + offset for day in days)
            return


def _time_of_day(text: str) -> time | None:
    """In a form, 9:30 is in the morning."""
    from surefit.grounding.written import plain, read_times

    text = plain(text)
    return min((each.value for each in read_times(text) if (each.start, each.end) == (0, len(text))), default=None)


def unseen_defaults(data: Json, value: Json, root: Field, path: Path = ()) -> Iterator[tuple[Path, Json]]:
    """The parts of a built value that its data left out and the form does not show, as a default factory's."""
    if type(data) is not type(value) or (isinstance(data, list) and len(data) != len(value)):
        return
    for step, part in entries(value):
        if isinstance(step, int) or step in data:
            yield from unseen_defaults(data[step], part, root, (*path, step))
        elif (field := root.at((*path, step))) and _is_unseen(part, field):
            yield (*path, step), part


def with_defaults(data: Json, defaults: Mapping[Path, Json]) -> Json:
    for (*outer, key), part in defaults.items():
        data = with_part(data, tuple(outer), part_at(data, tuple(outer)) | {key: part})
    return data


def _is_unseen(default: Json, field: Field) -> bool:
    """The form shows a default that the schema states. An empty field shows an empty one, unless it stands for null."""
    is_stated = field.keyword("default", field) is not field
    return not is_stated and default is not None and (field.nullable or default not in ("", [], {}))
