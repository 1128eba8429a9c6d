"""Finds `Quoted` in a pydantic core schema, where a later annotation would drop it from the JSON Schema."""

from collections.abc import Iterator
from typing import Any

from pydantic import WithJsonSchema

from surefit.base.errors import ContractError
from surefit.base.jsontext import Schema
from surefit.grounding.source import Quoted
from surefit.schema import QUOTED, subschemas


def keeping_quoted(generated: Schema, part: dict[str, Any]) -> Schema:
    """The JSON Schema that was generated for a part, marked if the part is."""
    if _is_quoted(part):
        return generated | {QUOTED: True}
    is_replaced = any(isinstance(each, WithJsonSchema) for each in _annotations(part))
    is_lost = is_replaced and not any(QUOTED in node for node in subschemas(generated))
    if is_lost and any(Quoted in _annotations(inner) for inner in parts_of(part)):
        raise ContractError(f'A WithJsonSchema hides a Quoted inside its type. Put "{QUOTED}": true in that schema.')
    return generated


def parts_of(core: object) -> Iterator[dict[str, Any]]:
    """Every dict in a pydantic core schema."""
    if isinstance(core, dict):
        yield core
    for child in core.values() if isinstance(core, dict) else core if isinstance(core, list | tuple) else ():
        yield from parts_of(child)


def _is_quoted(part: dict[str, Any]) -> bool:
    """Whether this part is marked, or only adds validators to one that is."""
    inner = part.get("schema") or part.get("serialization", {}).get("schema")  # a plain validator keeps it there
    return Quoted in _annotations(part) or bool(part["type"].startswith("function-") and inner and _is_quoted(inner))


def _annotations(part: dict[str, Any]) -> list[object]:
    metadata = part.get("metadata")
    hooks = metadata.get("pydantic_js_annotation_functions", ()) if isinstance(metadata, dict) else ()
    return [getattr(hook, "__self__", None) for hook in hooks]
