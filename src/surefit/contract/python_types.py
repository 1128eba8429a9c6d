"""A Python type as a contract. Imported only for one, since pydantic is slow to import."""

import copy
import dataclasses
import functools
import math
import typing
from collections.abc import Callable
from typing import Any

from jsonschema_rs import Validator
from pydantic import BaseModel, PydanticUserError, TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import ErrorDetails, SchemaError, core_schema

from surefit.base.errors import CheckError, ContractError
from surefit.base.jsontext import Json, Schema, show, to_data
from surefit.base.problems import Code, Problem, Reason
from surefit.contract.core_schemas import (
    LEGEND,
    keeping_quoted,
    legend,
    parts_of,
    taking_written_choices,
    with_gated_branches,
)
from surefit.contract.hints import as_type
from surefit.contract.validation import UNROUNDED, compile_schema, miss, passes
from surefit.contract.writing import Writer, is_hidden, is_made_anew, revealed, writer
from surefit.schema import listed_values, rewrite, subschemas

_OF_OTHER_BRANCHES = ("missing", "extra_forbidden")  # the gate has found the keys right for some branch
_EXACT_IN_FLOATS = {"exclusiveMinimum": -(2**53), "exclusiveMaximum": 2**53}
_KEY_SPELLINGS = {"int": {"pattern": r"^(0|-?[1-9]\d*)$"}, "bool": {"enum": ["true", "false"]}}
_FORMATS = {
    "date_from_datetime_parsing": "date",
    "datetime_from_date_parsing": "iso-date-time",
    "time_parsing": "iso-time",
    "time_delta_parsing": "duration",
    "url_parsing": "uri",
}
_LIMITS = {
    "ge": Code.MINIMUM,
    "le": Code.MAXIMUM,
    "gt": Code.EXCLUSIVE_MINIMUM,
    "lt": Code.EXCLUSIVE_MAXIMUM,
    "multiple_of": Code.MULTIPLE_OF,
    "pattern": Code.PATTERN,
}


class _Generator(GenerateJsonSchema):
    def generate_inner(self, schema: Any) -> Schema:
        return keeping_quoted(super().generate_inner(schema), schema)

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def enum_schema(self, schema: core_schema.EnumSchema) -> Schema:
        return super().enum_schema(schema) | {LEGEND: legend(schema["members"])}

    def literal_schema(self, schema: core_schema.LiteralSchema) -> Schema:
        return super().literal_schema(schema) | {LEGEND: legend(schema["expected"])}

    def datetime_schema(self, schema: core_schema.DatetimeSchema) -> Schema:
        is_aware = schema.get("tz_constraint") == "aware"
        return {"type": "string", "format": "date-time" if is_aware else "iso-date-time"}

    def time_schema(self, schema: core_schema.TimeSchema) -> Schema:
        return {"type": "string", "format": "iso-time"}

    def decimal_schema(self, schema: core_schema.DecimalSchema) -> Schema:
        number: Schema = super().decimal_schema(schema)["anyOf"][0]
        return number | {"type": ["number", "string"], "format": "decimal"}


class _GateGenerator(_Generator):
    """Leaves to pydantic what it judges differently: its `\\w` and its URLs take Chinese."""

    def str_schema(self, schema: core_schema.StringSchema) -> Schema:
        text = super().str_schema(schema)
        return text | {"pattern": ""} if "pattern" in text else text  # matches all, yet shows that it is no free text

    def int_schema(self, schema: core_schema.IntSchema) -> Schema:
        return super().int_schema(schema) | {"if": _EXACT_IN_FLOATS, "else": {UNROUNDED: "int"}}

    def float_schema(self, schema: core_schema.FloatSchema) -> Schema:
        return super().float_schema(schema) | {"if": _EXACT_IN_FLOATS, "else": {UNROUNDED: "float"}}

    def decimal_schema(self, schema: core_schema.DecimalSchema) -> Schema:
        return _Generator().decimal_schema(schema)  # pydantic makes it from a float's, whose limit it does not share

    def dict_schema(self, schema: core_schema.DictSchema) -> Schema:
        mapping = super().dict_schema(schema)
        kind = schema.get("keys_schema", {"type": "any"})["type"]
        if kind in _KEY_SPELLINGS:  # or "1" and "01" would become one key
            mapping["propertyNames"] = _KEY_SPELLINGS[kind]
        return mapping

    def url_schema(self, schema: core_schema.UrlSchema) -> Schema:
        return {"type": "string", "pattern": ""}

    def timedelta_schema(self, schema: core_schema.TimedeltaSchema) -> Schema:
        return {"type": "string", "pattern": "^-?P"}


class PythonType:
    def __init__(self, spec: object) -> None:
        try:
            self._adapter: TypeAdapter[Any] = TypeAdapter(as_type(spec))
            self._adapter.rebuild()  # raises for a name that is still undefined
            core = taking_written_choices(self._adapter.core_schema)
            self.schema = _generate(_Generator, core)
            self.gate = _generate(_GateGenerator, core)
            """What data must pass before pydantic, which would coerce, sees it."""
        except (PydanticUserError, SchemaError, NameError, TypeError) as error:
            raise ContractError(f"{spec!r} cannot be a contract: {error}") from error
        parts = list(parts_of(core))
        kinds = {part["type"] for part in parts if isinstance(part.get("type"), str)}
        if any(isinstance(path := part.get("validation_alias"), list) and isinstance(path[0], str) for part in parts):
            raise ContractError(f"{spec!r} has an AliasPath, which no JSON Schema can show to a model.")
        self._has_raw_validator = any(map(_is_raw_validator, parts))
        self._validator = self._adapter.validator
        nodes = list(subschemas(self.gate))
        has_optional_tag = "tagged-union" in kinds and any("default" in node and listed_values(node) for node in nodes)
        if "union" in kinds or has_optional_tag or core is not self._adapter.core_schema:
            self._validator = with_gated_branches(core, functools.partial(_generate, _GateGenerator))
        allows_extras = any("properties" in node and node["additionalProperties"] is not False for node in nodes)
        self._extra: typing.Literal["forbid"] | None = "forbid" if "union" in kinds and not allows_extras else None

    def build(self, data: Json) -> tuple[Any, list[Problem]]:
        """The value of data that has passed the gate, or else what is wrong with it."""
        try:
            own = copy.deepcopy(data) if self._has_raw_validator else data  # it may change what it is given
            return self._validator.validate_python(own, strict=False, extra=self._extra), []  # a date comes as text
        except ValidationError as error:
            details = error.errors()
        meant = [detail for detail in details if detail["type"] not in _OF_OTHER_BRANCHES] or details
        return None, [_miss(detail, data) for detail in meant]

    @functools.cached_property
    def dump(self) -> Writer:
        return writer(self._adapter.core_schema)

    def as_answer(self, instance: object) -> Json:
        """The data that builds this instance again. If no data is valid, the first that was tried."""
        lasting, gate, writers = self._for_answers
        tried = [write(instance) for write in writers]
        built = [(data, *self.build(data)) for data in tried if passes(gate, data)]
        valid = [(data, value) for data, value, problems in built if not problems]
        for data, value in valid:
            if value == instance or lasting(value) == lasting(instance):
                return data
        if valid:
            raise ValueError(
                f"this {type(instance).__name__} changes when it is written as JSON and read again, as a validator "
                "converts it or a hidden field is set. Give it as plain JSON data, the way a model would answer"
            )
        return tried[0]

    @functools.cached_property
    def _for_answers(self) -> tuple[Writer, Validator, list[Writer]]:
        """A serializer of the user's may undo a validator, or only be for show, so both ways of writing are tried."""
        core = self._adapter.core_schema
        writers = [writer(core, is_hidden), writer(core, is_hidden, plain=True)]
        return writer(core, is_made_anew), compile_schema(self.gate), writers


_type_of_class: Callable[[Any], PythonType] = functools.lru_cache(maxsize=128)(PythonType)


def as_answer(given: object) -> Json:
    """Python values as the JSON data that a model would give for them."""
    if isinstance(given, BaseModel) or dataclasses.is_dataclass(given):
        return _type_of_class(type(given)).as_answer(given)
    if isinstance(given, dict):
        return to_data({key: as_answer(child) for key, child in given.items()})
    if isinstance(given, list | tuple | set | frozenset):
        return [as_answer(child) for child in given]
    return to_data(revealed(given))


def _generate(generator: type[GenerateJsonSchema], core: Any) -> Schema:
    return rewrite(generator().generate(core), _finish)


def _finish(node: Schema) -> Schema:
    if names := node.pop(LEGEND, ""):
        node["description"] = f"{node.get('description', '')}\n{names}".strip()
    if isinstance(node.get("default"), float) and not math.isfinite(node["default"]):
        del node["default"]  # JSON cannot say it
    return node | {"additionalProperties": False} | node if "properties" in node else node


def _is_raw_validator(part: dict[str, Any]) -> bool:
    """Whether this is a validator of the user's that sees data before pydantic does."""
    if part.get("type") not in ("function-before", "function-wrap", "function-plain"):
        return False
    function = part["function"]  # a serializer has the same types, and holds its function bare
    return isinstance(function, dict) and "pydantic." not in str(getattr(function["function"], "__module__", ""))


def _miss(detail: ErrorDetails, data: Json) -> Problem:
    path: list[str | int] = []
    for step in detail["loc"]:  # it also names union branches, which are no part of the data
        if step in data if isinstance(data, dict) else isinstance(data, list) and isinstance(step, int):
            path.append(step)
            data = data[step]
    context = detail.get("ctx", {})
    if detail["type"] in ("value_error", "assertion_error"):
        inner = error.path.steps if isinstance(error := context.get("error"), CheckError) else ()
        return Problem(Reason.CHECK, detail["msg"].partition(", ")[2], (*path, *inner))
    message = f"{detail['msg']}, got {show(data)}"
    if detail["type"] in _FORMATS:
        return miss(tuple(path), message, Code.FORMAT, _FORMATS[detail["type"]])
    limits = ((code, to_data(context[name])) for name, code in _LIMITS.items() if name in context)
    return miss(tuple(path), message, *next(limits, ()))
