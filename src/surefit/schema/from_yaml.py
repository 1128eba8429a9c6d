"""A JSON Schema that is written in YAML."""

import re
from typing import Any

import yaml

from surefit.base.jsontext import Json, Schema, dumps
from surefit.schema.walking import rewrite

_TAG = "tag:yaml.org,2002:"
_SCALARS = {
    "null": "null|Null|NULL|~|",
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": r"-?(0|[1-9]\d*)",
    "float": r"-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?",
    "merge": "<<",
}
_MAX_NODES = 1_000_000


class _Loader(yaml.SafeLoader):
    """Knows only JSON's scalars, so that `no`, `007`, `12:30` and `2026-01-01` stay text."""

    yaml_implicit_resolvers = {}  # noqa: RUF012


for _name, _pattern in _SCALARS.items():
    _Loader.add_implicit_resolver(_TAG + _name, re.compile(f"(?:{_pattern})$"), None)


def schema_from_yaml(text: str) -> Json:
    """Whatever is wrong with the text is a `ValueError`."""
    try:
        loader = _Loader(text)
        if (root := loader.get_single_node()) is None:
            return None
        if _prepare(root, {}) > _MAX_NODES:
            raise ValueError(f"its aliases spell out more than {_MAX_NODES:,} values")
        schema = loader.construct_document(root)
    except yaml.YAMLError as error:
        raise ValueError(error) from None
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    return rewrite(schema, _with_names_as_text) if isinstance(schema, dict) else schema


def _prepare(node: Any, sizes: dict[yaml.Node, int | None]) -> int:
    """Refuse what JSON cannot hold, make each key text, and count the values with every alias spelt out."""
    if node in sizes:
        if (size := sizes[node]) is None:
            raise _fault(node, "this anchor holds itself. For a recursive schema, use $ref")
        return size
    if node.tag.removeprefix(_TAG) not in (*_SCALARS, "str", "seq", "map"):
        raise _fault(node, f"JSON has no {node.tag}")
    sizes[node] = None
    children = node.value if isinstance(node, yaml.SequenceNode) else []
    if isinstance(node, yaml.MappingNode):
        _prepare_keys([key for key, _ in node.value])
        children = [child for _, child in node.value]
    sizes[node] = size = 1 + sum(_prepare(child, sizes) for child in children)
    return size


def _prepare_keys(keys: list[yaml.Node]) -> None:
    seen = set()
    for key in keys:
        if not isinstance(key, yaml.ScalarNode):
            raise _fault(key, "a key must be text")
        if key.tag == _TAG + "merge":
            continue
        if key.value in seen:
            raise _fault(key, f"the key {key.value} is repeated")
        seen.add(key.value)
        key.tag = _TAG + "str"


def _fault(node: yaml.Node, message: str) -> ValueError:
    return ValueError(f"line {node.start_mark.line + 1}: {message}")


def _with_names_as_text(node: Schema) -> Schema:
    """`type: [string, null]` means the type named "null", and `required: [2024]` the key "2024"."""
    if node.get("type", ...) is None:
        node["type"] = "null"
    for keyword in ("type", "required"):
        if isinstance(names := node.get(keyword), list):
            node[keyword] = [name if isinstance(name, str) else dumps(name) for name in names]
    return node
