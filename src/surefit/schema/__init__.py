"""JSON Schemas as data: walking, rewriting and normalizing them."""

from surefit.schema.fields import FORMAT_HINTS, Field, FieldKind, field_tree
from surefit.schema.parts import children_of, schema_at, with_definitions
from surefit.schema.walking import (
    DEFS,
    EVERY_ROW,
    QUOTED,
    Place,
    alternatives,
    embed,
    implied_types,
    in_order,
    listed_values,
    map_children,
    normalize,
    places,
    resolve,
    rewrite,
    subschemas,
    types_of,
)

__all__ = [
    "DEFS",
    "EVERY_ROW",
    "FORMAT_HINTS",
    "QUOTED",
    "Field",
    "FieldKind",
    "Place",
    "alternatives",
    "children_of",
    "embed",
    "field_tree",
    "implied_types",
    "in_order",
    "listed_values",
    "map_children",
    "normalize",
    "places",
    "resolve",
    "rewrite",
    "schema_at",
    "subschemas",
    "types_of",
    "with_definitions",
]
