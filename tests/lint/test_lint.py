import datetime
import json
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

from surefit import Contract, ContractError, Quoted
from surefit.lint import lint
from surefit.providers import PROFILES, Endpoint
from tests.command import run_surefit

TEXT = {"type": "string", "description": "Its name"}
EMPTY_RANGE = {"type": "number", "description": "Score", "minimum": 5, "maximum": 1}


def record(optional=(), **properties):
    required = [key for key in properties if key not in optional]
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def found(contract, model=None):
    return [(finding.level, finding.path, finding.rule) for finding in lint(contract, model)]


class Line(BaseModel):
    product: Annotated[str, Quoted] = Field(description="The product's name")
    price: float = Field(gt=0, description="Unit price in euros")


class Order(BaseModel):
    day: datetime.date
    state: Literal["open", "paid"]
    lines: list[Line]
    note: str | None = Field(None, description="The customer's remark")


class Tree(BaseModel):
    label: str = Field(description="The heading")
    children: list["Tree"]


def number(description):
    return {"type": "number", "description": description}


@pytest.mark.parametrize(
    "contract",
    [
        Order,
        Tree,
        list[Line],
        tuple[int, str],
        record(城市={"type": "string", "description": "城市名称"}, 温度=number("摄氏度"), 价格=number("单位：元")),
        record(amount=number("What was paid"), currency={"enum": ["EUR", "CNY"]}),
        record(weight_kg=number("The parcel"), value=number("The reading, mmHg"), x=number("Across")),
        record(tags={"type": "array", "items": TEXT}),
        record(["old"], name=TEXT, old=False),
        record(score={"type": "number", "description": "Score", "minimum": 0.3, "maximum": 0.3, "multipleOf": 0.1}),
        {"type": "object", "properties": {"name": TEXT}, "required": ["name"], "_format": "off"},
        Contract(record(name=TEXT | {"type": ["string", "null"]}), may_abstain=False),
    ],
)
def test_a_good_contract_is_clean(contract):
    assert lint(contract) == []


@pytest.mark.parametrize(
    ("contract", "path", "rule"),
    [
        (record(one=record(two=record(three=record(four=record(name=TEXT))))), "one.two.three", "deep"),
        (record(data=TEXT), "data", "vague"),
        (record(字段1=TEXT), "字段1", "vague"),
        ({"value": str}, "value", "vague"),
        ({"people": [{"name": str}]}, "people[].name", "undescribed"),
        (record(totalPrice=number("The price in the text")), "totalPrice", "no-unit"),
        (record(温度=number("今天的温度")), "温度", "no-unit"),
        (record(["name"], name=TEXT), "", "nothing-required"),
        (record(name=TEXT) | {"additionalProperties": True}, "", "open"),
        ({"type": "object", "properties": {"name": TEXT, "city": TEXT}, "required": ["name"]}, "", "open"),
        (record(extra={"description": "More"}), "extra", "untyped"),
        (Contract(record(name=TEXT), may_abstain=False), "", "no-absent"),
        (record(["score"], name=TEXT, score=EMPTY_RANGE), "score", "unmeetable"),
        (record(score=EMPTY_RANGE | {"type": ["number", "null"]}), "score", "unmeetable"),
        (record(scores={"type": "array", "items": EMPTY_RANGE}), "scores[]", "unmeetable"),
    ],
)
def test_each_warning_has_a_path_and_a_remedy(contract, path, rule):
    assert found(contract) == [("warning", path, rule)]
    assert lint(contract)[0].remedy


@pytest.mark.parametrize(
    ("field", "path"),
    [
        (EMPTY_RANGE, "score"),
        ({"type": "integer", "exclusiveMinimum": 1, "exclusiveMaximum": 2}, "score"),
        ({"type": "integer", "minimum": 1, "maximum": 4, "multipleOf": 5}, "score"),
        ({"allOf": [{"type": "number", "minimum": 5}, {"exclusiveMaximum": 5}]}, "score"),
        ({"type": "string", "minLength": 3, "maxLength": 2}, "score"),
        ({"type": "string", "enum": [1, 2]}, "score"),
        ({"enum": ["long"], "maxLength": 2}, "score"),
        ({"type": "array", "items": EMPTY_RANGE, "minItems": 1}, "score[]"),
        (record(name=TEXT) | {"required": ["nmae"]}, "score.nmae"),
        (record(name=TEXT) | {"minProperties": 2}, "score"),
        ({"$ref": "#"}, "score"),
        ({"type": "string", "pattern": "^a$", "minLength": 2}, "score"),
        (False, "score"),
    ],
)
def test_an_unmeetable_contract_is_an_error_at_its_cause(field, path):
    assert [finding for finding in found(record(score=field)) if finding[0] == "error"] == [
        ("error", path, "unmeetable")
    ]


def test_a_cause_in_a_definition_is_reported_where_it_is_used():
    contract = record(marks={"type": "array", "items": {"$ref": "#/$defs/A"}, "minItems": 1})
    assert found(contract | {"$defs": {"A": record(**{"a/b": EMPTY_RANGE})}}) == [
        ("error", "marks[].a/b", "unmeetable")
    ]


def test_what_an_extractor_refuses_is_an_error():
    assert found(record(name=TEXT | {"maxlength": 5}), "openai:gpt-5") == [("error", "name", "misspelt")]


def test_a_named_model_gets_its_mode_and_what_only_validation_enforces():
    mode, product, price = lint(Order, "openai:gpt-5")
    assert "schema mode, strict" in mode.message
    assert (product.path, price.path) == ("lines[].product", "lines[].price")
    assert "More than 0" in price.message
    assert ("note", "day", "unenforced") in found(Order, "azure:mine")
    assert "json mode" in lint(Order, "glm:glm-5")[0].message


def test_a_contract_that_loses_the_strongest_mode_is_warned_of():
    assert found(Tree, "anthropic:claude-x") == [("warning", "", "mode")]


def test_no_key_is_needed_and_nothing_is_sent(server, monkeypatch):
    for prefix, profile in PROFILES.items():
        for variable in profile.key_variables:
            monkeypatch.delenv(variable, raising=False)
        assert lint(Order, f"{prefix}:m")[0].rule == "mode"
    assert lint(Order, Endpoint("compatible:m", base_url=server.url)) and not server.requests
    with pytest.raises(ContractError, match="prefix"):
        lint(Order, "gpt-5")


@pytest.mark.parametrize(
    ("schema", "code", "says"),
    [
        (record(**{"\x1b[2J": {"type": "string"}}), 0, "warning: \\u001b[2J: It has no description."),
        (record(score=EMPTY_RANGE), 1, "error: score: No number meets the limits"),
        ({"type": "float"}, 2, ""),
    ],
)
def test_only_an_error_exits_1(tmp_path, schema, code, says):
    (tmp_path / "s.json").write_text(json.dumps(schema))
    done = run_surefit("lint", "s.json", cwd=tmp_path)
    assert done.returncode == code and says in done.stdout and "Traceback" not in done.stderr
