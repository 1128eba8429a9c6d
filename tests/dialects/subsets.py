"""The vendors' documented strict subsets, written out apart from the code that aims at them."""

import json
import re

SET_A = {"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"}
CORE = {"type", "description", "properties", "required", "additionalProperties", "items", "anyOf", "enum", "$ref"}
TYPES = {"string", "number", "integer", "boolean", "null", "object", "array"}


def walk(node, depth=0):
    """Each subschema, with the number of objects and arrays round and including it."""
    depth += node.get("type") in ("object", "array")
    yield node, depth
    held = [node.get("items"), node.get("additionalProperties"), *node.get("prefixItems", []), *node.get("anyOf", [])]
    for child in [*node.get("properties", {}).values(), *held]:
        if isinstance(child, dict):
            yield from walk(child, depth)


class Sent:
    def __init__(self, schema):
        self.definitions = schema.get("$defs", {})
        self.root = {key: value for key, value in schema.items() if key != "$defs"}
        found = [pair for top in [self.root, *self.definitions.values()] for pair in walk(top)]
        self.nodes = [node for node, _ in found]
        self.depth = max(depth for _, depth in found)
        self.objects = [node for node in self.nodes if "object" in types(node)]
        self.keys = [key for node in self.objects for key in node.get("properties", {})]
        self.enums = [node["enum"] for node in self.nodes if "enum" in node]
        self.size = len(json.dumps(schema, ensure_ascii=False).encode())

    def uses_only(self, *extra, formats=()):
        for node in self.nodes:
            assert set(node) <= CORE | set(extra), node
            assert sum(keyword in node for keyword in ("type", "anyOf", "$ref")) == 1, node
            assert set(types(node)) <= TYPES and len(set(types(node))) == len(types(node)), node
            assert "anyOf" not in node or (node["anyOf"] and "properties" not in node), node
            assert "format" not in node or node["format"] in formats, node
            assert not re.search(r"\(\?[=!<]|\\[1-9b]|\d\d\}", node.get("pattern", "")), node
            assert set(node.get("required", [])) <= set(node.get("properties", {})), node
            if "$ref" in node:
                assert len(node) == 1 and node["$ref"].removeprefix("#/$defs/") in self.definitions, node
        assert all(enum and not any(isinstance(value, dict | list) for value in enum) for enum in self.enums)

    def is_rooted_and_closed(self):
        assert self.root.get("type") == "object"
        assert all(node.get("additionalProperties") is False and "properties" in node for node in self.objects)
        assert all("items" in node for node in self.nodes if "array" in types(node))

    def requires_every_key(self):
        assert all(node["required"] == list(node["properties"]) for node in self.objects)

    def has_no_recursion(self):
        left = {name: {node.get("$ref") for node, _ in walk(body)} for name, body in self.definitions.items()}
        while left:
            leaves = [name for name, used in left.items() if not any(f"#/$defs/{other}" in used for other in left)]
            assert leaves
            left = {name: used for name, used in left.items() if name not in leaves}


def types(node):
    named = node.get("type", [])
    return [named] if isinstance(named, str) else named


def openai(sent):
    sent.uses_only("pattern", "format", formats=SET_A)
    sent.is_rooted_and_closed()
    sent.requires_every_key()
    values = [str(value) for enum in sent.enums for value in enum]
    assert len(sent.keys) <= 5_000 and sent.depth <= 10 and len(values) <= 1_000
    assert len("".join([*sent.keys, *sent.definitions, *values])) <= 120_000
    assert all(len(enum) <= 250 or len("".join(map(str, enum))) <= 15_000 for enum in sent.enums)


def azure(sent):
    openai(sent)
    sent.uses_only()
    assert len(sent.keys) <= 100 and sent.depth <= 5


def deepseek(sent):
    sent.uses_only("pattern", "format", formats={"email", "hostname", "ipv4", "ipv6", "uuid"})
    sent.is_rooted_and_closed()
    sent.requires_every_key()


def anthropic(sent):
    sent.uses_only("pattern", "format", formats=SET_A | {"uri"})
    sent.is_rooted_and_closed()
    sent.has_no_recursion()
    assert sum(key not in node.get("required", []) for node in sent.objects for key in node["properties"]) <= 24
    assert sum("anyOf" in node or len(types(node)) > 1 for node in sent.nodes) <= 16


def gemini(sent):
    sent.uses_only("format", "prefixItems", formats=SET_A)
    sent.has_no_recursion()
    assert all(type(value) in (str, int, float) for enum in sent.enums for value in enum)


def kimi(sent):
    sent.uses_only()
    assert sent.root.get("type") == "object"
    assert not set(sent.keys) & {"required", "anyOf", "additionalProperties", "$ref", "$defs"}
    assert all(len({float if type(value) is int else type(value) for value in enum}) == 1 for enum in sent.enums)
    assert len(sent.keys) <= 3_000 and sent.depth <= 30 and sum(map(len, sent.enums)) <= 1_000
    assert sum(len(node.get("anyOf", [])) for node in sent.nodes) <= 500 and sent.size <= 120_000


CHECKERS = {check.__name__: check for check in (openai, azure, deepseek, anthropic, gemini, kimi)}


def assert_within_subset(schema, vendor):
    CHECKERS[vendor](Sent(schema))
