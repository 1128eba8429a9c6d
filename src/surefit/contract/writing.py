"""Writes a Python value as JSON data under the schema's names, with nothing excluded or masked."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from pydantic import Secret, SecretBytes, SecretStr
from pydantic.json_schema import SkipJsonSchema
from pydantic_core import SchemaSerializer, core_schema

from surefit.base.jsontext import Json
from surefit.contract.core_schemas import Part, annotations_of, rewritten

_FIELDS = ("model-field", "dataclass-field", "typed-dict-field")


def writer(core: Any, leaves_out: Callable[[Part], bool] = lambda field: False) -> Callable[[object], Json]:
    """A function that writes values of a core schema, less the fields that `leaves_out` picks."""

    def change(part: Part) -> Part:
        if part["type"] in _FIELDS:
            return _as_written(part) | {"serialization_exclude": leaves_out(part)}
        if getattr(part.get("serialization", {}).get("function"), "__name__", "").startswith("_serialize_secret"):
            return part | {"serialization": core_schema.plain_serializer_function_ser_schema(revealed)}
        return part

    serializer = SchemaSerializer(rewritten(core, change), _use_prebuilt=False)  # or each model would bring its own
    return partial(serializer.to_python, mode="json", by_alias=True, round_trip=True, warnings=False)


def revealed(value: object) -> object:
    return value.get_secret_value() if isinstance(value, Secret | SecretStr | SecretBytes) else value


def is_hidden(field: Part) -> bool:
    """Whether no answer can set this field."""
    part = field
    while isinstance(part := part.get("schema"), dict):  # type: ignore[assignment]
        if any(isinstance(each, SkipJsonSchema) for each in annotations_of(part)):  # type: ignore[misc]
            return True
    return False


def is_made_anew(field: Part) -> bool:
    """Whether it is hidden and may differ each time, as an id or a timestamp does."""
    return is_hidden(field) and "default_factory" in field["schema"]


def _as_written(field: Part) -> Part:
    written = {key: each for key, each in field.items() if not key.startswith("serialization_")}
    alias = field.get("validation_alias")
    if isinstance(alias, list):  # of several choices, the schema shows the first plain key
        alias = next((path[0] for path in alias if isinstance(path, list) and len(path) == 1), None)
    if alias:
        written["serialization_alias"] = alias
    if _is_unwritable(field["schema"].get("default")):  # left out, it reads back as the default
        written["serialization_exclude_if"] = _is_unwritable
    return written


def _is_unwritable(value: object) -> bool:
    return isinstance(value, float) and not math.isfinite(value)
