"""The contract of a part, which may hold some of the answer or none of it."""

from typing import Any

from surefit.base.jsontext import Json, Schema
from surefit.contract import Contract
from surefit.contract.outline import Grounding
from surefit.grounding import Sources
from surefit.schema import Field, field_tree, resolve, subschemas

_DEEPEST = 16  # an object further in is one value
_CONDITIONS = {"if", "then", "else", "dependentSchemas", "allOf", "anyOf", "oneOf"}
_COUNTS = {"minItems", "contains", "minContains", "minProperties", "dependentRequired"}
_OF_THE_WHOLE = _CONDITIONS | _COUNTS | {"not", "default", "$defs"}


class _PartContract(Contract[Any]):
    def locate(self, data: Json, sources: Sources, *, may_abstain: bool = False) -> Grounding:
        """To abstain over one value would lose the part's others, so the feedback never suggests it."""
        return super().locate(data, sources)


class _Exact(_PartContract):
    """For a Python type with a Decimal, whose digits must outlast the merging."""

    exact = True


def to_ask(whole: Contract[Any]) -> Contract[Any]:
    """Each field may be null and each list empty. A list's items are as in the whole."""
    schema = _schema(whole, is_lenient=False)
    return whole.without_abstaining() if schema == whole.outline else _contract(whole, schema)


def to_accept(whole: Contract[Any]) -> Contract[Any]:
    """Here a field may be left out too. That is not offered, since a decoder would let a small model leave out all."""
    return _contract(whole, _schema(whole, is_lenient=True))


def is_joined(field: Field) -> bool:
    """Whether several parts may each give some of it. Anything else is a single value."""
    if field.kind != "object":
        return field.kind == "list"
    return not (field.is_recursive or _has_variants(field) or field.path.count(".") > _DEEPEST)


def _has_variants(field: Field) -> bool:
    """Whether some of an object's fields are declared only under a condition, which no part could be held to."""
    conditions = {keyword: held for keyword, held in field.options[0].items() if keyword in _CONDITIONS}
    branches = (resolve(node, field.outline) for node in subschemas(conditions))
    return any(node.get("properties", {}).keys() - field.fields.keys() for node in branches)


def _contract(whole: Contract[Any], schema: Schema) -> Contract[Any]:
    return (_Exact if whole.exact else _PartContract)(schema, may_abstain=False).closed()


def _schema(whole: Contract[Any], is_lenient: bool) -> Schema:
    definitions = {"$defs": whole.outline["$defs"]} if "$defs" in whole.outline else {}
    return _relaxed(field_tree(whole.outline), is_lenient) | definitions


def _relaxed(field: Field, is_lenient: bool) -> Schema:
    if not is_joined(field):
        node = field.node if isinstance(field.node, dict) else {}
        node = {keyword: value for keyword, value in node.items() if keyword != "default"}
        return _or_null(node) if not field.nullable and (field.required or is_lenient) else node
    beside = {name: value for name, value in field.node.items() if name not in ("$ref", "type")}
    node = {name: value for name, value in (field.options[0] | beside).items() if name not in _OF_THE_WHOLE}
    node["type"] = "array" if field.kind == "list" else "object"
    if field.fields:
        node["properties"] = {key: _relaxed(child, is_lenient) for key, child in field.fields.items()}
    if "required" in node:
        node["required"] = [] if is_lenient else [key for key in node["required"] if key in field.fields]
    return _or_null(node) if field.nullable or (is_lenient and field.parent) else node


def _or_null(node: Schema) -> Schema:
    if isinstance(node.get("type"), str) and node.keys().isdisjoint(("enum", "const", "$ref", *_OF_THE_WHOLE)):
        return node | {"type": [node["type"], "null"]}
    said = {name: node[name] for name in ("title", "description") if name in node}
    return {"anyOf": [{name: node[name] for name in node if name not in said}, {"type": "null"}]} | said
