"""Pydantic's core schemas, rewritten so that enums, unions and `Quoted` behave as JSON has them."""

from collections.abc import Callable, Iterator
from enum import Enum
from functools import partial
from typing import Any, TypeAlias

from pydantic import PydanticInvalidForJsonSchema, WithJsonSchema
from pydantic_core import PydanticKnownError, PydanticOmit, SchemaValidator, core_schema

from surefit.base.errors import ContractError
from surefit.base.jsontext import Schema, dumps, to_data
from surefit.contract.validation import compile_schema, passes
from surefit.grounding import EveryRow, Quoted
from surefit.schema import EVERY_ROW, QUOTED, subschemas

Part: TypeAlias = dict[str, Any]


def parts_of(core: object) -> Iterator[Part]:
    """Every dict in a core schema."""
    if isinstance(core, dict):
        yield core
    for child in core.values() if isinstance(core, dict) else core if isinstance(core, list | tuple) else ():
        yield from parts_of(child)


def rewritten(core: Any, change: Callable[[Part], Part]) -> Any:
    """A copy with `change` applied to every part that has a type, the innermost first."""
    if type(core) in (list, tuple):
        return type(core)(rewritten(child, change) for child in core)
    if type(core) is not dict:
        return core
    is_part = isinstance(core.get("type"), str)
    copy = {key: child if is_part and key == "default" else rewritten(child, change) for key, child in core.items()}
    return change(copy) if is_part else copy


def annotations_of(part: Part) -> list[object]:
    """What stood beside its type in `Annotated`, as far as it speaks of the JSON Schema."""
    metadata = part.get("metadata")
    hooks = metadata.get("pydantic_js_annotation_functions", ()) if isinstance(metadata, dict) else ()
    return [getattr(hook, "__self__", None) for hook in hooks]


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


def keeping_marks(generated: Schema, part: Part) -> Schema:
    """The JSON Schema that was generated for a part, with the part's marks, which a later annotation would drop."""
    is_replaced = any(isinstance(each, WithJsonSchema) for each in annotations_of(part))
    for mark, keyword in ((Quoted, QUOTED), (EveryRow, EVERY_ROW)):
        if _has_mark(part, mark):
            generated = generated | {keyword: True}
        is_lost = is_replaced and not any(keyword in node for node in subschemas(generated))
        if is_lost and any(mark in annotations_of(inner) for inner in parts_of(part)):
            hidden = f"A WithJsonSchema hides a {mark.__name__} inside its type."
            raise ContractError(f'{hidden} Put "{keyword}": true in that schema.')
    return generated


def _has_mark(part: Part, mark: type) -> bool:
    """Whether this part is marked, or only adds validators to one that is."""
    inner = part.get("schema") or part.get("serialization", {}).get("schema")  # a plain validator keeps it there
    is_validator = part["type"].startswith("function-")
    return mark in annotations_of(part) or bool(is_validator and inner and _has_mark(inner, mark))


def with_gated_branches(core: Any, gate_of: Callable[[Any], Schema]) -> SchemaValidator:
    """A validator for a core schema, with each branch of each union behind the JSON Schema from `gate_of`."""

    def gate(branch: Any) -> Callable[[object], bool]:
        try:
            schema = gate_of(core_schema.definitions_schema(branch, core.get("definitions", [])))
        except (PydanticOmit, PydanticInvalidForJsonSchema):  # a branch that the model is not shown
            return lambda data: False
        return partial(passes, compile_schema(schema))

    def gated(part: Any) -> Any:
        if type(part) in (list, tuple):
            return type(part)(map(gated, part))
        if type(part) is not dict:
            return part
        if not (branches := _branches(part)):
            return {key: gated(child) for key, child in part.items()}
        branches.sort(key=lambda branch: branch["type"] != "int")  # or `float | int` would round a long integer
        gates = [gate(branch) for branch in branches]
        choices = [_behind(fits, gated(branch)) for fits, branch in zip(gates, branches, strict=True)]
        # What fits no branch was made by a validator of the user's, and is left to pydantic.
        rest = _behind(lambda data: not any(fits(data) for fits in gates), part)
        kept = {key: part[key] for key in part if key == "ref" or key.startswith("custom_error_")}
        return core_schema.union_schema([*choices, rest], mode="left_to_right", **kept)

    return SchemaValidator(gated(core), _use_prebuilt=False)  # or each model would bring its own, with no gates


def _branches(part: dict[str, Any]) -> list[Any]:
    """Those of a union. One with a tag counts too, as pydantic demands the tag even where it has a default."""
    if part.get("type") == "tagged-union" and not callable(part["discriminator"]):
        return list({id(branch): branch for branch in part["choices"].values()}.values())
    if part.get("type") == "union":
        return [choice[0] if isinstance(choice, tuple) else choice for choice in part.get("choices", ())]
    return []


def _behind(fits: Callable[[object], bool], branch: Any) -> core_schema.CoreSchema:
    def admit(data: object) -> object:
        if not fits(data):
            raise PydanticKnownError("missing")  # feedback leaves out this kind of error, as another branch's
        return data

    return core_schema.no_info_before_validator_function(admit, branch)
