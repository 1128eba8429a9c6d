"""Validating against a JSON Schema, and wording each miss as what was expected and what came."""

import re
from collections.abc import Callable, Iterator
from decimal import Decimal

import jsonschema_rs
from jsonschema_rs import ValidationError, Validator

from surefit.base.errors import ContractError
from surefit.base.jsontext import Json, Path, Schema, show
from surefit.base.problems import Code, Problem, Reason
from surefit.base.wording import plural
from surefit.schema import FORMAT_HINTS

UNROUNDED = "x-unrounded"
"""A keyword for what no draft can say: the number keeps its digits as an "int", or as a "float"."""

_RULES = {
    "minimum": (Code.MINIMUM, "at least {}"),
    "maximum": (Code.MAXIMUM, "at most {}"),
    "exclusiveMinimum": (Code.EXCLUSIVE_MINIMUM, "more than {}"),
    "exclusiveMaximum": (Code.EXCLUSIVE_MAXIMUM, "less than {}"),
    "multipleOf": (Code.MULTIPLE_OF, "a multiple of {}"),
    "uniqueItems": (Code.UNIQUE_ITEMS, "no repeated items"),
    "pattern": (Code.PATTERN, "text matching {}"),
    "enum": (Code.ENUM, "one of {}"),
}
_SIZES = {
    "minLength": (Code.MIN_LENGTH, "at least", "character"),
    "maxLength": (Code.MAX_LENGTH, "at most", "character"),
    "minItems": (Code.MIN_ITEMS, "at least", "item"),
    "maxItems": (Code.MAX_ITEMS, "at most", "item"),
    "minProperties": (Code.MIN_PROPERTIES, "at least", "key"),
    "maxProperties": (Code.MAX_PROPERTIES, "at most", "key"),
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


for _name in ("uuid", "duration"):  # drafts before 2019 lack them, and would let any text pass
    _FORMATS[_name] = jsonschema_rs.Draft202012Validator({"format": _name}, validate_formats=True).is_valid

FORMATS = frozenset({*jsonschema_rs.known_formats(jsonschema_rs.Draft202012), *_FORMATS})
"""Those that are checked."""


class _Unrounded:
    """Judges only numbers past 2⁵³, where floats no longer hold every integer."""

    def __init__(self, parent_schema: Schema, value: Json, schema_path: list[str | int]) -> None:
        self._is_int = value == "int"

    def validate(self, instance: Json) -> None:
        if self._is_int and isinstance(instance, float):  # 9.123456789e18 is …999488
            raise ValueError(f"expected an integer in plain digits, got {show(instance)}")
        if not self._is_int and isinstance(instance, int | Decimal):
            rounded = float(Decimal(instance))
            if instance not in (Decimal(rounded), Decimal(repr(rounded))):
                raise ValueError(f"{show(instance)} has more digits than this field, a float, can keep")


def compile_schema(schema: Schema | bool) -> Validator:
    try:
        return jsonschema_rs.validator_for(
            schema, validate_formats=True, formats=_FORMATS, keywords={UNROUNDED: _Unrounded}, offline=True
        )
    except ValidationError as error:
        if "Retrieval is disabled" in error.message:
            raise ContractError(f"The schema has a remote $ref, which is never fetched: {error.message}") from None
        first = next(_word(error))
        raise ContractError(f"The schema is wrong at {first.path or 'its root'}: {first.message}") from None
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        raise ContractError(f"The schema is wrong: {error}") from None


def passes(validator: Validator, data: Json) -> bool:
    try:
        return validator.is_valid(data)
    except ValueError:  # no JSON data at all
        return False


def misses(validator: Validator, data: Json) -> list[Problem]:
    """Where and how `data` misses the schema."""
    try:
        return [problem for error in validator.iter_errors(data) for problem in _word(error)]
    except ValueError as error:
        return [miss((), f"expected JSON data: {error}")]


def miss(path: Path, message: str, code: str = "", expected: Json = None) -> Problem:
    return Problem(Reason.SCHEMA, message, path, code=code, expected=expected)


def unknown_key(path: Path) -> Problem:
    return miss(path, "this key is not in the schema", Code.UNKNOWN_KEY)


def _word(error: ValidationError) -> Iterator[Problem]:
    path, keyword, detail = tuple(error.instance_path), error.kind.name, error.kind.value

    def expected(words: str, code: Code, operand: Json) -> Problem:
        return miss(path, f"expected {words}, got {show(error.instance)}", code, operand)

    if keyword == "required":
        yield miss((*path, detail), "this required key is missing", Code.MISSING)
    elif keyword in ("additionalProperties", "unevaluatedProperties"):
        yield from (unknown_key((*path, key)) for key in detail)
    elif (branches := _branches(error)) and all(branches):
        if near := [branch for branch in branches if not any(_is_other_type(inner, error) for inner in branch)]:
            for inner in min(near, key=_distance):
                yield from _word(inner)
        else:
            types = list(dict.fromkeys(kind for branch in branches for kind in _wanted_types(branch)))
            yield expected(" or ".join(types), Code.TYPE, types)
    elif keyword == "type":
        yield expected(" or ".join(detail), Code.TYPE, list(detail))
    elif keyword == "const":
        yield expected(show(detail, 400), Code.ENUM, [detail])
    elif keyword == "format":
        phrase = FORMAT_HINTS[detail].phrase if detail in FORMAT_HINTS else f"of the format {detail}"
        yield miss(path, f"{show(error.instance)} is not {phrase}", Code.FORMAT, detail)
    elif keyword in _RULES:
        code, words = _RULES[keyword]
        yield expected(words.format(show(detail, 400)), code, detail)
    elif keyword in _SIZES:
        code, bound, noun = _SIZES[keyword]
        yield expected(f"{bound} {plural(detail, noun)}", code, detail)
    elif error.schema_path[-1:] == [UNROUNDED]:
        yield miss(path, error.message, Code.ROUNDED)
    else:
        yield miss(path, error.message if len(error.message) < 300 else f"{error.message[:80]}…{error.message[-200:]}")


def _branches(error: ValidationError) -> list[list[ValidationError]]:
    """For a failed union, each branch's errors."""
    return getattr(error.kind, "context", [])


def _is_other_type(error: ValidationError, union: ValidationError) -> bool:
    return error.kind.name == "type" and error.instance_path == union.instance_path


def _wanted_types(branch: list[ValidationError]) -> list[str]:
    return [kind for error in branch if error.kind.name == "type" for kind in error.kind.value]


def _distance(branch: list[ValidationError]) -> tuple[bool, int]:
    """Feedback speaks of the branch that the model meant: one whose tag fits, with the fewest errors."""
    return any(error.kind.name == "const" for error in branch), len(branch)
