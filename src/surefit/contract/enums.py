"""Enums and literals as JSON has them: a number needs its member's name beside it, and a map's key is always text."""

from enum import Enum
from typing import Any

from pydantic_core import core_schema

from surefit.base.jsontext import dumps, to_data
from surefit.contract.core_schemas import Part, parts_of, rewritten

LEGEND = "x-legend"
"""Holds a legend while a JSON Schema is made, since pydantic overwrites an enum's description with its docstring."""


def legend(choices: list[Any]) -> str:
    """`1 = ANGRY, 2 = PLEASED.`, for members whose values say nothing."""
    numbered = [each for each in choices if isinstance(each, Enum) and _is_number(each.value)]
    return ", ".join(f"{each.value} = {each.name}" for each in numbered) + "." if numbered else ""


def taking_written_choices(core: Any) -> Any:
    """The core schema, changed where pydantic would refuse a choice as JSON writes it. The same one if nowhere."""
    defined = {part["ref"]: part for part in parts_of(core) if isinstance(part.get("ref"), str)}

    def with_text_keys(part: Part) -> Part:
        keys = part.get("keys_schema") or {"type": "any"}
        choices = _choices_of(defined.get(keys.get("schema_ref", ""), keys))
        if all(isinstance(to_data(each), str) for each in choices):
            return part
        by_key = {key if isinstance(key := to_data(each), str) else dumps(key): each for each in choices}
        texts = core_schema.literal_schema([*by_key], metadata={"pydantic_js_updates": {LEGEND: legend(choices)}})
        return part | {"keys_schema": core_schema.no_info_after_validator_function(by_key.get, texts)}

    changed = rewritten(rewritten(core, with_text_keys), _with_member_values)
    return core if changed == core else changed


def _with_member_values(part: Part) -> Any:
    """A `Literal` of an enum's members takes only the members themselves, unless they are strings or integers too."""
    members = [each for each in _choices_of(part) if isinstance(each, Enum) and not isinstance(each, str | int)]
    if part["type"] != "literal" or not members:
        return part

    def member(value: object) -> object:
        return next((each for each in members if each.value == value), value)

    return core_schema.no_info_before_validator_function(member, part)


def _choices_of(part: Part) -> list[Any]:
    return list(part.get("members") or part["expected"]) if part["type"] in ("enum", "literal") else []


def _is_number(value: object) -> bool:
    return value.isdigit() if isinstance(value, str) else isinstance(value, int | float)
