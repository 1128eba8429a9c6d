"""Writes a Python value as JSON data under the schema's names, with nothing excluded or masked."""

from collections.abc import Callable
from decimal import Decimal
from functools import partial
from typing import Any, TypeAlias

from pydantic import Secret, SecretBytes, SecretStr
from pydantic.json_schema import SkipJsonSchema
from pydantic_core import SchemaSerializer, core_schema

from surefit.base.jsontext import Json
from surefit.contract.core_schemas import Part, annotations_of, rewritten

_FIELDS = ("model-field", "dataclass-field", "typed-dict-field")


Writer: TypeAlias = Callable[[object], Json]


def writer(core: Any, leaves_out: Callable[[Part], bool] = lambda field: False, *, plain: bool = False) -> Writer:
    """A function that writes values of a core schema, less the fields that `leaves_out` picks.

    A `plain` one also does without the user's serializers, and without fields that hold their default.
    """

    def change(part: Part) -> Part:
        if part["type"] in _FIELDS:
            return _as_written(part) | {"serialization_exclude": leaves_out(part)}
        if part.get("config", {}).get("validate_by_alias") is False:
            _drop_aliases(part)
        function = part.get("serialization", {}).get("function")
        if _is_masked(part):
            part["serialization"] = core_schema.plain_serializer_function_ser_schema(revealed)
        elif plain and function and not str(getattr(function, "__module__", "")).startswith("pydantic."):
            del part["serialization"]
        return part

    serializer = SchemaSerializer(rewritten(core, change), _use_prebuilt=False)  # or each model would bring its own
    options: dict[str, Any] = {"by_alias": True, "round_trip": True, "warnings": False, "exclude_defaults": plain}
    return partial(serializer.to_python, mode="json", **options)


def revealed(value: object) -> object:
    return value.get_secret_value() if isinstance(value, Secret | SecretStr | SecretBytes) else value


def is_secret(part: Part) -> bool:
    """Whether pydantic itself would mask this part, or leave it out."""
    return part.get("serialization_exclude") is True or _is_masked(part)


def _is_masked(part: Part) -> bool:
    serialization = part.get("serialization")
    function = serialization.get("function") if isinstance(serialization, dict) else None
    return str(getattr(function, "__name__", "")).startswith("_serialize_secret")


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


def _drop_aliases(model: Part) -> None:
    while not model["type"].endswith(("-fields", "-args", "-dict")) and "schema" in model:
        model = model["schema"]
    fields = model.get("fields", ())
    for field in fields.values() if isinstance(fields, dict) else fields:
        field.pop("serialization_alias", None)


def _is_unwritable(value: object) -> bool:
    return isinstance(value, float | Decimal) and not Decimal(value).is_finite()
