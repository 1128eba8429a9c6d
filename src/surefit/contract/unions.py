"""Gives a value to the first branch of a union that it fits as it stands. pydantic might coerce it into another."""

from collections.abc import Callable
from functools import partial
from typing import Any

from pydantic import PydanticInvalidForJsonSchema
from pydantic_core import PydanticKnownError, PydanticOmit, SchemaValidator, core_schema

from surefit.base.jsontext import Schema
from surefit.contract.validation import compile_schema, passes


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
