"""Validating against a JSON Schema, wording each miss, and finding the slips in a schema itself."""

import difflib
import re
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from functools import lru_cache
from heapq import nlargest
from typing import NamedTuple

import jsonschema_rs
from jsonschema_rs import ValidationError, Validator

from surefit.base.errors import ContractError
from surefit.base.jsontext import Json, Path, Schema, dumps, show
from surefit.base.problems import Code, Problem, Reason
from surefit.base.wording import plural
from surefit.schema import EVERY_ROW, FORMAT_HINTS, QUOTED, places, subschemas, types_of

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
}
_SIZES = {
    "minLength": (Code.MIN_LENGTH, "at least", "character"),
    "maxLength": (Code.MAX_LENGTH, "at most", "character"),
    "minItems": (Code.MIN_ITEMS, "at least", "item"),
    "maxItems": (Code.MAX_ITEMS, "at most", "item"),
    "minProperties": (Code.MIN_PROPERTIES, "at least", "key"),
    "maxProperties": (Code.MAX_PROPERTIES, "at most", "key"),
}
_LONGEST_LIST = 400  # characters of choices that a message spells out
_NEAREST = 8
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


def missing_key(path: Path) -> Problem:
    return miss(path, "this required key is missing", Code.MISSING)


def unknown_key(path: Path) -> Problem:
    return miss(path, "this key is not in the schema", Code.UNKNOWN_KEY)


def _word(error: ValidationError) -> Iterator[Problem]:
    path, keyword, detail = tuple(error.instance_path), error.kind.name, error.kind.value

    def expected(words: str, code: Code, operand: Json) -> Problem:
        return miss(path, f"expected {words}, got {show(error.instance)}", code, operand)

    if keyword == "required":
        yield missing_key((*path, detail))
    elif keyword in ("additionalProperties", "unevaluatedProperties"):
        yield from (unknown_key((*path, key)) for key in detail)
    elif (branches := _branches(error)) and all(branches):
        if near := [branch for branch in branches if not any(_is_other_type(inner, error) for inner in branch)]:
            yield from _word_union(near, len(path))
        else:
            types = list(dict.fromkeys(kind for branch in branches for kind in _wanted_types(branch)))
            yield expected(" or ".join(types), Code.TYPE, types)
    elif keyword == "type":
        yield expected(" or ".join(detail), Code.TYPE, list(detail))
    elif keyword in ("const", "enum"):
        yield _not_listed(error, _listed(error))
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


def _word_union(branches: list[list[ValidationError]], depth: int) -> Iterator[Problem]:
    """The misses of the branch that the model meant. If its tag names no branch, only that, with all the tags."""
    tags = [
        {tuple(each.instance_path): each for each in branch if _listed(each) and len(each.instance_path) <= depth + 1}
        for branch in branches
    ]
    everywhere = [path for path in tags[0] if all(path in each for each in tags)]
    for path in everywhere:
        listed = [_listed(each[path]) for each in tags]
        if any(values != listed[0] for values in listed):  # or it is a field that the branches share
            distinct = {dumps(value): value for values in listed for value in values}
            yield _not_listed(tags[0][path], list(distinct.values()))
            return
    meant = min(range(len(branches)), key=lambda index: (len(tags[index]), len(branches[index])))
    for error in branches[meant]:
        yield from _word(error)


def _listed(error: ValidationError) -> list[Json]:
    """The values that a failed `enum` or `const` allows."""
    name, detail = error.kind.name, error.kind.value
    return [detail] if name == "const" else list(detail) if name == "enum" else []


def _not_listed(error: ValidationError, values: list[Json]) -> Problem:
    message = f"expected {one_of(values, error.instance)}, got {show(error.instance)}"
    return miss(tuple(error.instance_path), message, Code.ENUM, values)


def one_of(values: list[Json], given: Json = "") -> str:
    """Choices in words. Of a long list, those that are most like what was given."""
    if len(values) == 1:
        return show(values[0], _LONGEST_LIST)
    if len(whole := dumps(values)) <= _LONGEST_LIST:
        return f"one of {whole}"
    wanted = _bigrams(str(given)[:200])

    def likeness(value: Json) -> float:
        own = _bigrams(str(value)[:200])
        return len(own & wanted) / len(own | wanted)

    nearest = ", ".join(show(value, 200) for value in nlargest(_NEAREST, values, key=likeness))
    return f"one of the {len(values):,} listed values, such as {nearest}"


@lru_cache(maxsize=4096)
def _bigrams(text: str) -> frozenset[str]:
    """With the single characters too, which are all that a short Chinese label may share with another."""
    padded = f" {text.casefold()} "
    return frozenset([*padded, *(padded[at : at + 2] for at in range(len(padded) - 1))])


_NUMBER = (int, float)
_RULE_TYPES: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"), _NUMBER),
    **dict.fromkeys(("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"), _NUMBER),
    **dict.fromkeys(("minContains", "maxContains"), _NUMBER),
    **dict.fromkeys(("properties", "patternProperties", "propertyNames", "items", "contains"), (dict,)),
    **dict.fromkeys(("dependentRequired", "dependentSchemas", "not", "if", "then", "else"), (dict,)),
    **dict.fromkeys(("additionalProperties", "unevaluatedProperties", "unevaluatedItems"), (dict, bool)),
    **dict.fromkeys(("required", "enum", "prefixItems", "anyOf", "oneOf", "allOf"), (list,)),
    **dict.fromkeys(("pattern", "format", "$ref"), (str,)),
    **dict.fromkeys(("uniqueItems", QUOTED, EVERY_ROW), (bool,)),
    "type": (str, list),
    "const": (str, bool, *_NUMBER),
}
"""The keywords that constrain a value, and what each takes."""
_GROUPING = frozenset({"anyOf", "oneOf", "allOf", "$ref"})
_MEMBERS = ("properties", "patternProperties", "additionalProperties")
_NOTES = ("title", "description", "default", "examples", "example", "$defs", "contentSchema", "discriminator")
_TYPES = ("string", "number", "integer", "boolean", "array", "object", "null")
_OTHER_NAMES = {"quoted": QUOTED, "everyrow": EVERY_ROW, "regex": "pattern", "choices": "enum", "fields": "properties"}
_OTHER_NAMES |= {"props": "properties", "property": "properties", "minlen": "minLength", "maxlen": "maxLength"}
_OTHER_BOUNDS = {"min": "minimum", "max": "maximum", "ge": "minimum", "le": "maximum"}
_OTHER_BOUNDS |= {"gt": "exclusiveMinimum", "lt": "exclusiveMaximum"}
_DATE_PICTURE = re.compile(r"yyyy|%Y|hh:mm", re.IGNORECASE)


class Mistake(NamedTuple):
    path: str
    """Such as `items[].price`; empty for the schema as a whole."""
    rule: str
    message: str
    remedy: str


def find_mistakes(outline: Schema) -> list[Mistake]:
    """Those of a normalized schema. A keyword of the user's own, unlike any of the draft's, is no mistake."""
    found = [Mistake(place.path, *slip) for place in places(outline) for slip in _slips(place.node)]
    constraints = _RULE_TYPES.keys() - _GROUPING - {QUOTED, EVERY_ROW}
    if not found and all(constraints.isdisjoint(node) for node in subschemas(outline)):
        example = '{"type": "object", "properties": {"price": {"type": "number"}}, "required": ["price"]}'
        message = "This schema constrains nothing, so any reply would pass."
        return [Mistake("", "unconstrained", message, f"Write a JSON Schema, such as {example}.")]
    return found


def _slips(node: Schema) -> Iterator[tuple[str, str, str]]:
    unknown = {key: value for key, value in node.items() if key not in _RULE_TYPES and key not in _NOTES}
    meant = {key: keyword for key, value in unknown.items() if (keyword := _meant_keyword(key, value, node))}
    for key, keyword in meant.items():
        yield "misspelt", f"{key} is no keyword, so it checks nothing.", f"Write {keyword}."
    if isinstance(name := node.get("format"), str) and name not in FORMATS:
        if near := _nearest(name, FORMATS):
            yield "misspelt", f"{name} is no format, so it checks nothing.", f"Write {near}."
        elif _DATE_PICTURE.search(name):
            yield "misspelt", f"{name} is no format, so it checks nothing.", "Write date, date-time or a pattern."
    if set(types_of(node)) == {"array"} and node.get("properties") and not node.keys() & {"items", "prefixItems"}:
        yield "misplaced", "An array has no properties, so nothing checks its items.", 'Put them under "items".'
    if node.get(EVERY_ROW) and types_of(node) and "array" not in types_of(node):
        yield "no_list", "EveryRow marks something that is no list.", "Put it on the list that holds the rows."
    if not meant and (stray := _stray_fields(node, unknown)):
        message = f"Nothing checks {', '.join(stray)}: outside properties, a name declares no field."
        yield "misplaced", message, 'Put the fields under "properties".'


def _meant_keyword(key: str, value: Json, node: Schema) -> str | None:
    """The keyword that an unknown one is nearly, if it would take this value. `_format` is off on purpose."""
    if not key[:1].isalpha() or (key.startswith("x-") and not _nearest(key, [QUOTED, EVERY_ROW])):
        return None
    fitting = [keyword for keyword, takes in _RULE_TYPES.items() if keyword not in node and type(value) in takes]
    names = _OTHER_NAMES if {"number", "integer"}.isdisjoint(types_of(node)) else _OTHER_NAMES | _OTHER_BOUNDS
    return meant if (meant := names.get(_letters(key))) in fitting else _nearest(key, fitting)


def _nearest(word: str, names: Iterable[str]) -> str | None:
    """The name that a word is, but for letter case, punctuation, or a slip of the fingers after its first letter."""
    letters = _letters(word)
    rivals = {_letters(name): name for name in names if _letters(name)[0] == letters[:1]}
    near = difflib.get_close_matches(letters, rivals, n=1, cutoff=0.84)
    shuffled = [each for each in rivals if sorted(each) == sorted(letters)]
    return next((rivals[each] for each in near + shuffled), None)


def _letters(word: str) -> str:
    return re.sub(r"[\W_]", "", word.lower())


def _stray_fields(node: Schema, unknown: Schema) -> list[str]:
    """Keys that stand where keywords do, yet are plainly an object's fields."""
    types = types_of(node)
    if types and "object" not in types:
        return []
    stray = [key for key, value in unknown.items() if _is_field(value) and not key.startswith(("x-", "_", "$"))]
    has_members = any(isinstance(node.get(keyword), dict) for keyword in _MEMBERS)
    if has_members or not _GROUPING.isdisjoint(node):
        return [key for key in stray if key in node.get("required", ()) and key not in node.get("properties", ())]
    if "items" in node and types and "array" not in types:  # an object has no items, so it is a field's name
        stray.append("items")
    return stray


def _is_field(value: Json) -> bool:
    if not isinstance(value, dict):
        return value in _TYPES
    named = value.get("type")
    is_typed = named in _TYPES or (isinstance(named, list) and any(each in _TYPES for each in named))
    return is_typed or not value.keys().isdisjoint(("$ref", "enum", "anyOf", "properties"))
