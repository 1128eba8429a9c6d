import gzip
import json

import pytest

from surefit import Contract, ContractError

TEXT = {"type": "string"}


def record(**properties):
    return {"type": "object", "properties": properties}


@pytest.mark.parametrize(
    ("schema", "says"),
    [
        ({"type": "object", "propertes": {"a": TEXT}}, "its root: propertes .* Write properties"),
        (record(a=TEXT) | {"requird": ["a"]}, "Write required"),
        (record(a=TEXT | {"maxlength": 5}), "at a: maxlength .* Write maxLength"),
        (record(a={"items": record(b=TEXT | {"max_length": 5})}), r"at a\[\].b: .* Write maxLength"),
        (record(a={"$ref": "#/$defs/A"}) | {"$defs": {"A": {"tpye": "string"}}}, "at a: .* Write type"),
        (record(a={"anyOf": [TEXT | {"enums": ["x"]}]}), "at a: .* Write enum"),
        (record(a={"ref": "#"}), r"Write \$ref"),
        (record(a={"type": "number", "min": 0}), "Write minimum"),
        (record(a={"type": "number", "ge": 0}), "Write minimum"),
        (record(a=TEXT | {"max_len": 5}), "Write maxLength"),
        ({"type": "object", "props": {"a": TEXT}}, "Write properties"),
        (record(a={"type": "array", "properties": {"b": TEXT}}), 'at a: .* under "items"'),
        (record(a=TEXT | {"x-qouted": True}), "Write x-quoted"),
        (record(a=TEXT | {"quoted": True}), "Write x-quoted"),
        (record(a=TEXT | {"format": "datetime"}), "at a: datetime is no format.* Write date-time"),
        (record(a=TEXT | {"format": "E-Mail"}), "Write email"),
        (record(a=TEXT | {"format": "YYYY-MM-DD"}), "Write date"),
        ({"type": "object", "items": {"type": "array"}}, "Nothing checks items"),
        ({"items": {"type": "array"}, "total": {"type": "number"}}, "Nothing checks total"),
        ({"type": "object", "total": "number"}, "Nothing checks total"),
        (record(buyer={"name": TEXT}), "at buyer: Nothing checks name"),
        (record(a=TEXT) | {"b": TEXT, "required": ["a", "b"]}, "Nothing checks b"),
        ({"price": "float"}, "constrains nothing"),
        ({"anyOf": [{"description": "Anything"}]}, "constrains nothing"),
    ],
)
def test_a_slip_is_refused_with_its_place(schema, says):
    with pytest.raises(ContractError, match=says):
        Contract(schema).refuse_mistakes()


@pytest.mark.parametrize(
    "field",
    [
        TEXT | {"_format": "date", "form": True, "example": "a", "nullable": True, "x-pattern": "a"},
        TEXT | {"format": "int32", "axPattern": "flag", "widget": TEXT},
        {"type": "object", "additionalProperties": TEXT, "storage": TEXT},
        record(maxlength=TEXT, propertes=TEXT),
        {"const": {"maxlength": 5}, "default": {"type": "string"}},
    ],
)
def test_keywords_of_the_users_own_are_no_slip(field):
    assert Contract(record(a=field)).mistakes() == []


@pytest.mark.parametrize("name", ["uuid", "duration"])
def test_an_older_draft_checks_newer_formats(name):
    assert Contract({"$schema": "http://json-schema.org/draft-07/schema#", "format": name}).validate("soon")


@pytest.mark.parametrize(("name", "share"), [("test-suite", 0), ("real-world", 0.02)])
def test_few_public_schemas_hold_a_slip(shared, name, share):
    with gzip.open(shared / "schemas" / f"{name}.jsonl.gz") as lines:
        found = [Contract(case["schema"]).mistakes() for case in map(json.loads, lines) if case["tests"]]
    refused = sum(any(each.rule != "unconstrained" for each in mistakes) for mistakes in found)
    print(f"{name}: {refused} of {len(found)}")
    assert refused <= share * len(found)
