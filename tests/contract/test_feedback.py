"""A contract reports every part that fails, in words that one retry can act on."""

import random
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, field_validator, model_validator

from surefit import CheckError, Contract, ContractError

LABELS = [f"dept_{number // 25}.topic_{number}" for number in range(497)] + ["billing.refund", "退款申请", "Zebra"]


@pytest.mark.parametrize("spec", [{"enum": LABELS}, {"oneOf": [{"const": each} for each in LABELS]}, Literal[*LABELS]])
@pytest.mark.parametrize(
    ("given", "meant"),
    [("billing.refunds", "billing.refund"), ("refund", "billing.refund"), ("退款", "退款申请"), ("zebras", "Zebra")],
)
def test_the_nearest_of_many_labels_is_offered_first(spec, given, meant):
    [problem] = Contract(spec).validate(given)
    assert f'500 listed values, such as "{meant}"' in problem.message
    assert (problem.code, problem.expected) == ("enum", LABELS)


class Search(BaseModel):
    kind: Literal["search", "find"]
    query: str
    pace: Literal["now", "later"] = "now"


class Mail(BaseModel):
    kind: Literal["mail"]
    to: str
    body: str
    pace: Literal["now", "later"] = "now"


@pytest.mark.parametrize(
    "step", [Search | Mail, Search | Mail | None, Annotated[Search | Mail, Field(discriminator="kind")] | None]
)
def test_a_union_is_told_by_its_tags(step):
    def told(given):
        return [str(problem) for problem in Contract(list[step]).validate([given])]

    tags = 'one of ["search", "find", "mail"]'
    assert told({"kind": "email", "recipient": "a"}) == [f'[0].kind: expected {tags}, got "email"']
    assert told({"to": "a", "body": "b"}) == [f"[0].kind: this required key is missing; give {tags}"]
    faulted = {each.partition(":")[0] for each in told({"kind": "mail", "query": "q", "pace": "soon"})}
    assert faulted == {"[0].pace", "[0].query", "[0].to", "[0].body"}


class Line(BaseModel):
    code: str = Field(pattern=r"^[A-Z]+$")
    price: Decimal = Field(decimal_places=2, alias="unitPrice")
    count: int

    @model_validator(mode="after")
    def is_affordable(self):
        if self.price > 100:
            raise CheckError("too dear", path="price")
        return self


FAULTS = [("code", "ab"), ("unitPrice", "1.234"), ("unitPrice", 500), ("count", "3"), ("count", None), ("other", 1)]


@pytest.mark.parametrize("seed", range(5))
def test_every_failing_part_is_reported_whoever_finds_it(seed):
    dice, lines = random.Random(seed), [{"code": "AB", "unitPrice": 5, "count": 1} for _ in range(300)]
    faults = {index: dice.choice(FAULTS) for index in dice.sample(range(300), 40)}
    for index, (key, value) in faults.items():
        lines[index][key] = value
    found = Contract({"lines": [Line]}).validate({"lines": lines})
    assert sorted(each.path.steps for each in found) == sorted(("lines", at, key) for at, (key, _) in faults.items())


def test_every_failing_part_deep_under_unions_is_reported():
    branches = [
        {"type": "object", "properties": {name: {"$ref": "#/$defs/N"}, "n": {"type": "integer"}}, "required": [name]}
        for name in "ab"
    ]
    schema = {"items": {"$ref": "#/$defs/N"}, "$defs": {"N": {"anyOf": [*branches, {"type": "null"}]}}}
    deep = {"a": None, "n": "x"}
    for _ in range(40):
        deep = {"a": deep}
    found = Contract(schema).validate([deep | {"n": "y"}, None, deep])
    assert {each.path.steps for each in found} == {(0, "n"), (0, *"a" * 40, "n"), (2, *"a" * 40, "n")}


def test_a_problem_names_a_field_as_the_schema_does():
    class Price(BaseModel):
        model_config = ConfigDict(loc_by_alias=False)
        unit_price: Decimal = Field(max_digits=3, alias="unitPrice")

    def refuse(prices):
        raise CheckError("no", path="[0].unit_price")

    [problem] = Contract(list[Price]).validate([{"unitPrice": 12345}])
    assert (problem.path, problem.code, problem.expected) == ("[0].unitPrice", "decimal_max_digits", 3)
    assert Contract(list[Price], checks=[refuse]).validate([{"unitPrice": 1}])[0].path == "[0].unitPrice"


def test_a_validator_gets_the_context():
    class Ticket(BaseModel):
        label: str

        @field_validator("label")
        @classmethod
        def is_allowed(cls, label, info: ValidationInfo):
            if info.context and label not in info.context["allowed"]:
                raise ValueError("not allowed")
            return label

    contract = Contract(Ticket)
    assert contract.takes_context and not Contract(Line).takes_context
    assert [each.reason for each in contract.validate({"label": "b"}, {"allowed": ["a"]})] == ["check"]
    assert not contract.validate({"label": "a"}, {"allowed": ["a"]})


@pytest.mark.parametrize(
    "wrap", [lambda inner: {"properties": {"a": inner}}, lambda inner: {"items": inner}, lambda inner: {"a": inner}]
)
def test_a_schema_that_is_too_deep_is_refused(wrap):
    schema = {"type": "string"}
    for _ in range(2000):
        schema = wrap(schema)
    with pytest.raises(ContractError, match="levels deep"):
        Contract(schema)


def test_a_contract_knows_where_it_was_defined():
    assert Contract(list[Line | None]).closed().origin == f"{Path(__file__).resolve()}:Line"
    assert Contract({"title": "T", "type": "string"}).named("s", "a/s.json").closed().origin == "a/s.json"


def test_a_check_may_name_several_paths():
    def refuse(value):
        raise CheckError("these do not add up", path=["lines[0].price", ("total",)])

    found = Contract({"lines": [Line], "total": int}, checks=[refuse]).validate(
        {"lines": [{"code": "A", "unitPrice": 1, "count": 1}], "total": 2}
    )
    assert [each.path for each in found] == ["lines[0].unitPrice", "total"]
