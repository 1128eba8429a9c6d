"""JSON Schemas as data: walking, rewriting and normalizing them."""

from surefit.schema.walking import (
    DEFS,
    QUOTED,
    alternatives,
    embed,
    implied_types,
    map_children,
    normalize,
    resolve,
    rewrite,
    subschemas,
    types_of,
)

__all__ = [
    "DEFS",
    "QUOTED",
    "alternatives",
    "embed",
    "implied_types",
    "map_children",
    "normalize",
    "resolve",
    "rewrite",
    "subschemas",
    "types_of",
]
