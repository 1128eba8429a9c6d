"""Finds `Quoted` in a pydantic core schema, where a later annotation would drop it from the JSON Schema."""

from pydantic import WithJsonSchema

from surefit.base.errors import ContractError
from surefit.base.jsontext import Schema
from surefit.contract.core_schemas import Part, annotations_of, parts_of
from surefit.grounding import Quoted
from surefit.schema import QUOTED, subschemas


def keeping_quoted(generated: Schema, part: Part) -> Schema:
    """The JSON Schema that was generated for a part, marked if the part is."""
    if _is_quoted(part):
        return generated | {QUOTED: True}
    is_replaced = any(isinstance(each, WithJsonSchema) for each in annotations_of(part))
    is_lost = is_replaced and not any(QUOTED in node for node in subschemas(generated))
    if is_lost and any(Quoted in annotations_of(inner) for inner in parts_of(part)):
        raise ContractError(f'A WithJsonSchema hides a Quoted inside its type. Put "{QUOTED}": true in that schema.')
    return generated


def _is_quoted(part: Part) -> bool:
    """Whether this part is marked, or only adds validators to one that is."""
    inner = part.get("schema") or part.get("serialization", {}).get("schema")  # a plain validator keeps it there
    return Quoted in annotations_of(part) or bool(part["type"].startswith("function-") and inner and _is_quoted(inner))
