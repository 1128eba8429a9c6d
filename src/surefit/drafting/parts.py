"""The pieces of a drafted schema."""

import re
from collections.abc import Collection
from typing import Any, TypeAlias

Node: TypeAlias = dict[str, Any]

_FORMS = {
    "string": "as the text gives it",
    "integer": "as a whole number, in the text's own unit if it has one",
    "number": "as a number, in the text's own unit if it has one",
    "boolean": "true or false",
    "array": "every one that the text gives",
    "date": "as YYYY-MM-DD",
}


def record(properties: dict[str, Node], required: Collection[str]) -> Node:
    return {"type": "object", "properties": properties, "required": list(required), "additionalProperties": False}


def kinds_of(node: Node) -> list[str]:
    return node["type"] if isinstance(node["type"], list) else [node["type"]]


def nullable(node: Node) -> Node:
    return node | {"type": [*kinds_of(node), "null"]} | ({"enum": [*node["enum"], None]} if "enum" in node else {})


def described(name: str, node: Node, note: str = "") -> Node:
    """The user's own `note` takes the place of what can be said from the type alone."""
    kinds = kinds_of(node)
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|_+", " ", name).strip() or name
    form = note or ("" if "enum" in node else _FORMS.get(node.get("format", kinds[0]), ""))
    text = words[0].upper() + words[1:] + (f" ({form})." if form else ".")
    return {"description": text + " Null if the text does not say." * ("null" in kinds)} | node
