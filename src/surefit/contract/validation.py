"""Validating against a JSON Schema, and wording each miss as what was expected and what came."""

import re
from collections.abc import Callable, Iterator

import jsonschema_rs
from jsonschema_rs import ValidationError, Validator

from surefit.base.errors import ContractError
from surefit.base.jsontext import Json, Path, Schema, show, show_path

UNKNOWN_KEY = "this key is not in the schema"
NO_FLOAT = "x-no-float"
"""A keyword for what no draft can say: the number must not have passed through a float."""

_EXPECTED = {
    "minimum": "at least {}",
    "maximum": "at most {}",
    "exclusiveMinimum": "more than {}",
    "exclusiveMaximum": "less than {}",
    "multipleOf": "a multiple of {}",
    "minLength": "at least {} characters",
    "maxLength": "at most {} characters",
    "minItems": "at least {} items",
    "maxItems": "at most {} items",
    "minProperties": "at least {} keys",
    "maxProperties": "at most {} keys",
    "uniqueItems": "no repeated items",
    "pattern": "text matching {}",
    "enum": "one of {}",
    "const": "{}",
}
_FORMAT_HINTS = {
    "date": "a real date as YYYY-MM-DD",
    "date-time": "YYYY-MM-DDThh:mm:ss with Z or an offset",
    "iso-date-time": "YYYY-MM-DDThh:mm:ss",
    "iso-time": "hh:mm:ss",
    "decimal": "a plain number",
}


_TIME = r"\d\d:\d\d(:\d\d(\.\d{1,6}0*)?)?([Zz]|[+-]\d\d:?\d\d)?"


def _matches(pattern: str) -> Callable[[str], bool]:
    compiled = re.compile(pattern, re.ASCII)
    return lambda text: compiled.fullmatch(text) is not None


_FORMATS = {
    # The standard date-time and time demand an offset, which would make a model invent one.
    "iso-date-time": _matches(rf"\d{{4}}-\d\d-\d\d[Tt ]{_TIME}"),
    "iso-time": _matches(_TIME),
    "decimal": _matches(r"-?\d+(\.\d+)?([eE][+-]?\d{1,4})?"),
}


class _NoFloat:
    def __init__(self, parent_schema: Schema, value: Json, schema_path: list[str | int]) -> None:
        pass

    def validate(self, instance: Json) -> None:
        if isinstance(instance, float):
            raise ValueError(f"expected an integer in plain digits, got {show(instance)}")


def compile_schema(schema: Schema | bool) -> Validator:
    try:
        return jsonschema_rs.validator_for(
            schema, validate_formats=True, formats=_FORMATS, keywords={NO_FLOAT: _NoFloat}, offline=True
        )
    except ValidationError as error:
        if "Retrieval is disabled" in error.message:
            raise ContractError(f"The schema has a remote $ref, which is never fetched: {error.message}") from None
        path, message = next(_word(error))
        raise ContractError(f"The schema is wrong at {show_path(path) or 'its root'}: {message}") from None
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        raise ContractError(f"The schema is wrong: {error}") from None


def passes(validator: Validator, data: Json) -> bool:
    try:
        return validator.is_valid(data)
    except ValueError:  # no JSON data at all
        return False


def misses(validator: Validator, data: Json) -> list[tuple[Path, str]]:
    """Where and how `data` misses the schema."""
    try:
        return [miss for error in validator.iter_errors(data) for miss in _word(error)]
    except ValueError as error:
        return [((), f"expected JSON data: {error}")]


def _word(error: ValidationError) -> Iterator[tuple[Path, str]]:
    path, keyword, detail = tuple(error.instance_path), error.kind.name, error.kind.value
    if keyword == "required":
        yield (*path, detail), "this required key is missing"
    elif keyword in ("additionalProperties", "unevaluatedProperties"):
        yield from (((*path, key), UNKNOWN_KEY) for key in detail)
    elif (branches := _branches(error)) and all(branches):
        if near := [branch for branch in branches if not any(_is_other_type(miss, error) for miss in branch)]:
            for miss in min(near, key=_distance):
                yield from _word(miss)
        else:
            types = [kind for branch in branches for kind in _wanted_types(branch)]
            yield path, f"expected {' or '.join(dict.fromkeys(types))}, got {show(error.instance)}"
    elif expected := _expected(keyword, detail):
        yield path, f"expected {expected}, got {show(error.instance)}"
    else:
        yield path, error.message if len(error.message) < 300 else f"{error.message[:80]}…{error.message[-200:]}"


def _expected(keyword: str, detail: Json) -> str | None:
    if keyword == "type":
        return " or ".join(detail)
    if keyword == "format":
        return _FORMAT_HINTS.get(detail, f"the format {detail}")
    return _EXPECTED[keyword].format(show(detail, 400)) if keyword in _EXPECTED else None


def _branches(error: ValidationError) -> list[list[ValidationError]]:
    """For a failed union, each branch's errors."""
    return getattr(error.kind, "context", [])


def _is_other_type(miss: ValidationError, union: ValidationError) -> bool:
    return miss.kind.name == "type" and miss.instance_path == union.instance_path


def _wanted_types(branch: list[ValidationError]) -> list[str]:
    return [kind for miss in branch if miss.kind.name == "type" for kind in miss.kind.value]


def _distance(branch: list[ValidationError]) -> tuple[bool, int]:
    """Feedback speaks of the branch that the model meant: one whose tag fits, with the fewest errors."""
    return any(miss.kind.name == "const" for miss in branch), len(branch)
