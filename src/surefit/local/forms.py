"""How a local model is asked for a schema. Needs no extra, and so cannot tell whether the grammar compiles."""

from dataclasses import replace

import jsonschema_rs

from surefit.base.jsontext import Json, Schema
from surefit.dialects import LLGUIDANCE, PLAIN, adapt
from surefit.exchange import Form, Mode
from surefit.schema import resolve

# A mask that leaves an optional key open forces it on a model that only wanted a comma, and then forces a value.
# Asked for every key, with null for "left out", the model can decline each one.
_EVERY_KEY = replace(LLGUIDANCE, optional_keys=False)
_ACROSS_FIELDS = frozenset(
    {"allOf", "anyOf", "oneOf", "not", "if", "dependentRequired", "dependentSchemas", "minProperties", "enum", "const"}
)


def full_form(mode: Mode, schema: Schema) -> Form | None:
    return adapt(schema, _EVERY_KEY if mode is Mode.SCHEMA else PLAIN, mode)


def short_form(mode: Mode, schema: Schema) -> Form | None:
    """The form that trained models learn: the record's empty fields are left out, as they take most of its tokens."""
    definitions = {"$defs": schema.get("$defs", {})}
    is_choice = schema.keys() - {"$defs"} == {"anyOf"}
    record, *others = [resolve(each, schema) for each in (schema["anyOf"] if is_choice else [schema])]
    fields, required = record.get("properties", {}), record.get("required", [])
    stands_apart = all(set(other.get("required", ())) - fields.keys() for other in others)
    blanks = _blanks(record, definitions) if stands_apart and _ACROSS_FIELDS.isdisjoint(record) else {}
    if blanks:
        record = record | {"required": [key for key in required if key not in blanks]}
        schema = ({"anyOf": [record, *others]} if others else record) | definitions
    if (form := adapt(schema, LLGUIDANCE if mode is Mode.SCHEMA else PLAIN, mode)) is None or not blanks:
        return form

    def is_record(data: Json) -> bool:
        return isinstance(data, dict) and not any(data.keys() >= set(other["required"]) for other in others)

    def express(value: Json) -> Json:
        if is_record(value):
            value = {key: each for key, each in value.items() if key not in blanks or each != blanks[key]}
        return form.express(value)

    def restore(data: Json) -> Json:
        if not is_record(data := form.restore(data)):
            return data
        left_out: Json = {key: None if blank is None else [] for key, blank in blanks.items() if key in required}
        filled = left_out | data
        return {key: filled[key] for key in (*fields, *filled) if key in filled}

    return replace(form, express=express, restore=restore)


def _blanks(record: Schema, definitions: Schema) -> dict[str, Json]:
    """The fields that may be left out, each with the value that this stands for."""
    blanks: dict[str, Json] = {}
    for key, node in record.get("properties", {}).items():
        if key in record.get("required", ()):
            candidates: list[Json] = [[], None]
        else:  # left out, it takes its default
            candidates = [None] if isinstance(node, dict) and node.get("default") is None else []
        for blank in candidates:
            if jsonschema_rs.is_valid({"allOf": [node]} | definitions, blank):
                blanks[key] = blank
    return blanks
