"""Seeded random schemas and values, through every dialect."""

import random

import pytest

from surefit import Contract
from surefit.decide.prompt import ABSTENTION
from surefit.dialects import adapt
from surefit.exchange import Mode
from tests.dialects.checks import DECODING, assert_faithful, with_abstention

KEYS = ["a", "b", "名", "answer", "_entries", "_absent", "key", "value"]
SCALARS = [None, True, False, 0, 1, 150, 2.5, "", "x", "杭州", "2026-02-03"]
LEAVES = [
    *({"type": kind} for kind in ("string", "integer", "number", "boolean", "null", "object", "array")),
    {},
    {"type": ["string", "null"]},
    {"type": ["integer", "null"], "default": None},
    {"type": "integer", "maximum": 100},
    {"type": "string", "format": "date"},
    {"enum": ["x", 1, None]},
    {"const": "x"},
    {"const": "杭州"},
    {"const": True},
]


def random_schema(chance, depth, may_recur=False, in_union=False):
    """Inside a union all objects are closed: else a key that only another branch declares could hold anything."""

    def child(in_union=in_union):
        return random_schema(chance, depth - 1, True, in_union)

    def record(in_union=in_union):
        keys = chance.sample(KEYS, chance.randint(1, 3))
        return {
            "type": "object",
            "properties": {key: child(in_union) for key in keys},
            "required": [key for key in keys if chance.random() < 0.4],
        } | ({"additionalProperties": False} if in_union else {})

    def on_keys(node):
        first, *_, last = [*node["properties"]] * 2
        needs = {"required": [first]}, {"required": [last]}
        return node | chance.choice(
            [
                {"oneOf": [*needs]},
                {"if": needs[0], "then": {"properties": {"more": child()}}},
                {"not": needs[0]},
                {"maxProperties": 1},
                {"dependentRequired": {first: [last]}},
            ]
        )

    if depth <= 0:
        return {"$ref": "#/$defs/Node"} if may_recur and chance.random() < 0.1 else dict(chance.choice(LEAVES))
    return chance.choice(
        [
            record,
            lambda: record(True),
            lambda: on_keys(record()),
            lambda: record() | {"additionalProperties": child()},
            lambda: {"type": "object", "additionalProperties": child()},
            lambda: {"type": "array", "items": child()},
            lambda: {"type": "array", "prefixItems": [child(), child()], "items": chance.choice([False, child()])},
            lambda: {chance.choice(["anyOf", "oneOf"]): [record(True), record(True), dict(chance.choice(LEAVES))]},
            lambda: {"anyOf": [{"type": "array", "items": child(True)} for _ in range(2)]},
            lambda: {"allOf": [record(), record()]},
            lambda: dict(chance.choice(LEAVES)),
        ]
    )()


def random_json(chance, depth=2):
    if depth <= 0 or chance.random() < 0.4:
        return chance.choice(SCALARS)
    items = [random_json(chance, depth - 1) for _ in range(chance.randint(0, 2))]
    return items if chance.random() < 0.4 else {chance.choice(KEYS): item for item in items}


def likely_value(chance, node, root, depth=6):
    """A value that often fits `node`."""

    def within(child):
        return likely_value(chance, child or {}, root, depth - 1)

    if depth <= 0 or node is True:
        return random_json(chance)
    if "$ref" in node:
        return within(root["$defs"]["Node"])
    if "allOf" in node:
        return {key: item for part in node["allOf"] for key, item in likely_value(chance, part, root, depth).items()}
    if "type" not in node and (branches := node.get("anyOf") or node.get("oneOf")):
        return within(chance.choice(branches))
    if "const" in node or "enum" in node:
        return chance.choice(node.get("enum") or [node["const"]])
    kinds = node.get("type", "any")
    match kinds if isinstance(kinds, str) else chance.choice(kinds):
        case "object":
            listed = node.get("properties", {})
            others = node.get("additionalProperties", not listed)
            extra = {key: within(others) for key in chance.sample(KEYS, chance.randint(0, 2)) if others is not False}
            chosen = [key for key in listed if key in node["required"] or chance.random() < 0.5]
            return extra | {key: within(listed[key]) for key in chosen}
        case "array":
            return [within(child) for child in node.get("prefixItems", [])] + [
                within(node.get("items")) for _ in range(chance.randint(0, 2)) if node.get("items") is not False
            ]
        case "any":
            return random_json(chance)
        case kind:
            wanted = {"string": str, "integer": int, "number": float, "boolean": bool, "null": type(None)}[kind]
            return chance.choice([scalar for scalar in SCALARS if type(scalar) is wanted])


def random_cases(seeds):
    for seed in seeds:
        chance = random.Random(seed)
        schema = random_schema(chance, chance.randint(1, 3)) | {
            "$defs": {"Node": random_schema(chance, 1, in_union=True)}
        }
        contract = Contract(schema).closed()
        yield contract, [value for _ in range(12) if contract.fits(value := likely_value(chance, schema, schema))]


@pytest.fixture(scope="module")
def cases():
    return list(random_cases(range(250)))


@pytest.mark.parametrize("dialect", DECODING, ids=lambda dialect: dialect.name)
def test_values_survive_the_round_trip(cases, dialect):
    tried = 0
    for contract, values in cases:
        if form := adapt(contract.outline, dialect, Mode.SCHEMA):
            assert_faithful(form, dialect, contract, values)
            tried += len(values)
    assert tried > 500


@pytest.mark.parametrize("dialect", DECODING, ids=lambda dialect: dialect.name)
def test_values_and_abstaining_survive_side_by_side(cases, dialect):
    tried = 0
    for contract, values in cases:
        if not contract.has_empty_answer() and (form := adapt(with_abstention(contract.outline), dialect, Mode.TOOL)):
            assert_faithful(form, dialect, contract, values)
            assert form.restore(form.express(ABSTENTION)) == ABSTENTION
            tried += len(values)
    assert tried > 200


def scalars_of(data):
    if isinstance(data, dict | list):
        return [leaf for item in (data.values() if isinstance(data, dict) else data) for leaf in scalars_of(item)]
    return [repr(data)]


def test_any_reply_is_restored_without_an_error_or_an_invented_value(cases):
    chance = random.Random(0)
    for contract, _ in cases:
        if form := adapt(contract.outline, chance.choice(DECODING), Mode.TOOL):
            for reply in (random_json(chance, 4) for _ in range(20)):
                before = repr(reply)
                assert set(scalars_of(form.restore(reply))) <= set(scalars_of(reply))
                assert repr(reply) == before
