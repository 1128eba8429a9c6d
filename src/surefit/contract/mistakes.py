"""Slips in a JSON Schema that no draft forbids, and that leave a value unchecked."""

import difflib
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from surefit.base.jsontext import Json, Schema
from surefit.contract.validation import FORMATS
from surefit.schema import QUOTED, places, subschemas, types_of

_NUMBER = (int, float)
_RULES: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"), _NUMBER),
    **dict.fromkeys(("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"), _NUMBER),
    **dict.fromkeys(("minContains", "maxContains"), _NUMBER),
    **dict.fromkeys(("properties", "patternProperties", "propertyNames", "items", "contains"), (dict,)),
    **dict.fromkeys(("dependentRequired", "dependentSchemas", "not", "if", "then", "else"), (dict,)),
    **dict.fromkeys(("additionalProperties", "unevaluatedProperties", "unevaluatedItems"), (dict, bool)),
    **dict.fromkeys(("required", "enum", "prefixItems", "anyOf", "oneOf", "allOf"), (list,)),
    **dict.fromkeys(("pattern", "format", "$ref"), (str,)),
    **dict.fromkeys(("uniqueItems", QUOTED), (bool,)),
    "type": (str, list),
    "const": (str, bool, *_NUMBER),
}
"""The keywords that constrain a value, and what each takes."""
_GROUPING = frozenset({"anyOf", "oneOf", "allOf", "$ref"})
_MEMBERS = ("properties", "patternProperties", "additionalProperties")
_NOTES = ("title", "description", "default", "examples", "example", "$defs", "contentSchema", "discriminator")
_TYPES = ("string", "number", "integer", "boolean", "array", "object", "null")
_OTHER_NAMES = {"quoted": QUOTED, "regex": "pattern", "choices": "enum", "fields": "properties"}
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
    if not found and all((_RULES.keys() - _GROUPING - {QUOTED}).isdisjoint(node) for node in subschemas(outline)):
        example = '{"type": "object", "properties": {"price": {"type": "number"}}, "required": ["price"]}'
        message = "This schema constrains nothing, so any reply would pass."
        return [Mistake("", "unconstrained", message, f"Write a JSON Schema, such as {example}.")]
    return found


def _slips(node: Schema) -> Iterator[tuple[str, str, str]]:
    unknown = {key: value for key, value in node.items() if key not in _RULES and key not in _NOTES}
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
    if not meant and (stray := _stray_fields(node, unknown)):
        message = f"Nothing checks {', '.join(stray)}: outside properties, a name declares no field."
        yield "misplaced", message, 'Put the fields under "properties".'


def _meant_keyword(key: str, value: Json, node: Schema) -> str | None:
    """The keyword that an unknown one is nearly, if it would take this value. `_format` is off on purpose."""
    if not key[:1].isalpha() or (key.startswith("x-") and not _nearest(key, [QUOTED])):
        return None
    fitting = [keyword for keyword, takes in _RULES.items() if keyword not in node and type(value) in takes]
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
