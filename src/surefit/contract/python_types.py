"""A Python type as a contract. Imported only for one, since pydantic is slow to import."""

import functools
import operator
import sys
import types
import typing
from typing import Any

import typing_extensions
from pydantic import PydanticUserError, TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import ErrorDetails, SchemaError, core_schema

from surefit.errors import ContractError
from surefit.jsontext import Json, Path, Schema, show
from surefit.problems import Reason
from surefit.schemas import rewrite


class _Generator(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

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
        return {key: value for key, value in super().str_schema(schema).items() if key != "pattern"}

    def url_schema(self, schema: core_schema.UrlSchema) -> Schema:
        return {"type": "string"}

    def timedelta_schema(self, schema: core_schema.TimedeltaSchema) -> Schema:
        return {"type": "string", "pattern": "^-?P"}


class PythonType:
    def __init__(self, spec: object) -> None:
        try:
            self._adapter: TypeAdapter[Any] = TypeAdapter(as_type(spec))
            self.schema = self._generate(_Generator)
            self.gate = self._generate(_GateGenerator)
            """What data must pass before pydantic, which would coerce, sees it."""
        except (PydanticUserError, SchemaError, NameError, TypeError) as error:
            raise ContractError(f"{spec!r} cannot be a contract: {error}") from error

    def build(self, data: Json) -> tuple[Any, list[tuple[Reason, Path, str]]]:
        """The value of data that has passed the gate, or else what is wrong with it."""
        try:
            return self._adapter.validate_python(data, strict=False), []  # lax, so that a date may come as text
        except ValidationError as error:
            return None, [_miss(detail, data) for detail in error.errors()]

    def dump(self, value: object) -> Json:
        return self._adapter.dump_python(value, mode="json", by_alias=True, round_trip=True, warnings=False)

    def _generate(self, generator: type[GenerateJsonSchema]) -> Schema:
        return rewrite(self._adapter.json_schema(schema_generator=generator), _close)


def _close(node: Schema) -> Schema:
    return node | {"additionalProperties": False} | node if "properties" in node else node


def _miss(detail: ErrorDetails, data: Json) -> tuple[Reason, Path, str]:
    path = []
    for step in detail["loc"]:  # it also names union branches, which are no part of the data
        if step in data if isinstance(data, dict) else isinstance(data, list) and isinstance(step, int):
            path.append(step)
            data = data[step]
    if detail["type"] in ("value_error", "assertion_error"):
        return Reason.CHECK, tuple(path), detail["msg"].partition(", ")[2]
    return Reason.SCHEMA, tuple(path), f"{detail['msg']}, got {show(data)}"


def as_type(spec: Any, name: str = "Answer") -> Any:
    """A spec as a type that pydantic takes."""
    if isinstance(spec, dict):
        return typed_dict(name, {key: as_type(value, str(key)) for key, value in spec.items()})
    if isinstance(spec, list) and len(spec) == 1:
        return types.GenericAlias(list, as_type(spec[0], name))
    if isinstance(spec, str | list):
        raise ContractError(f"{name}: expected a type, got {spec!r}. To read a file, use load_contract(path).")
    return _portable(spec)


def typed_dict(name: str, fields: dict[str, Any]) -> Any:
    return typing.cast(Any, typing_extensions.TypedDict)(name, fields)


def _portable(hint: Any) -> Any:
    """On Python 3.11 pydantic takes only typing_extensions' TypedDict, so remake the standard one as that."""
    if typing.is_typeddict(hint) and sys.version_info < (3, 12):
        fields = {key: _portable(field) for key, field in typing.get_type_hints(hint, include_extras=True).items()}
        for key, field in fields.items():
            if typing.get_origin(field) not in (typing.Required, typing.NotRequired):
                wrap: Any = typing.Required if key in hint.__required_keys__ else typing.NotRequired
                fields[key] = wrap[field]
        remade = typed_dict(hint.__name__, fields)
        remade.__doc__ = hint.__doc__
        return remade
    arguments = typing.get_args(hint)
    changed = tuple(map(_portable, arguments))
    if all(map(operator.is_, changed, arguments)):
        return hint
    origin = typing.get_origin(hint)
    if origin is types.UnionType:
        return functools.reduce(operator.or_, changed)
    return origin[changed if len(changed) > 1 else changed[0]]
