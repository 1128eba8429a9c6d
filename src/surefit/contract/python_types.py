"""From a Python type to the JSON Schema that holds it strictly."""

import functools
import operator
import re
import sys
import types
import typing
from collections.abc import Callable
from typing import Any

import typing_extensions
from pydantic import GetJsonSchemaHandler, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import CoreSchema, core_schema

from surefit.errors import ContractError
from surefit.jsontext import Schema
from surefit.schemas import QUOTED, rewrite

_TIME = r"\d\d:\d\d(:\d\d(\.\d{1,6}0*)?)?([Zz]|[+-]\d\d:?\d\d)?"


def _matches(pattern: str) -> Callable[[str], bool]:
    compiled = re.compile(pattern, re.ASCII)
    return lambda text: compiled.fullmatch(text) is not None


FORMATS = {
    # The standard date-time and time demand an offset, which would make a model invent one.
    "iso-date-time": _matches(rf"\d{{4}}-\d\d-\d\d[Tt ]{_TIME}"),
    "iso-time": _matches(_TIME),
    "decimal": _matches(r"-?\d+(\.\d+)?([eE][+-]?\d{1,4})?"),
}


class Quoted:
    """Marks a field whose value must stand in the input: `Annotated[str, Quoted]`."""

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: CoreSchema, handler: GetJsonSchemaHandler) -> Schema:
        return handler(schema) | {QUOTED: True}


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


def schemas_of(adapter: TypeAdapter[Any]) -> tuple[Schema, Schema]:
    """The type's schema, and the gate that data passes before pydantic, which would coerce, sees it."""

    def close(node: Schema) -> Schema:
        return (
            node | {"additionalProperties": node.get("additionalProperties", False)} if "properties" in node else node
        )

    schema, gate = (rewrite(adapter.json_schema(schema_generator=kind), close) for kind in (_Generator, _GateGenerator))
    return schema, gate


def holds_types(spec: object) -> bool:
    """Tells `{"price": float}` from a JSON Schema."""
    if isinstance(spec, dict):
        return any(map(holds_types, spec.values()))
    if isinstance(spec, list):
        return any(map(holds_types, spec))
    return isinstance(spec, type | typing.NewType) or typing.get_origin(spec) is not None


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
