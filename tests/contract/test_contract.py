import dataclasses
import datetime
import enum
import gzip
import json
import pickle
from decimal import Decimal
from typing import Annotated, Any, Literal, NotRequired, TypedDict

import pytest
from pydantic import (
    AliasPath,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    HttpUrl,
    TypeAdapter,
    field_validator,
    model_validator,
)
from pydantic.json_schema import SkipJsonSchema

from surefit import Contract, ContractError, ParseError, Problem, parse


class Weather(BaseModel):
    city: str | None = None
    temperature: float = Field(gt=-100, lt=100, description="Degrees Celsius")


@dataclasses.dataclass
class Point:
    x: int
    y: int = 0


class Line(TypedDict):
    sku: str
    count: NotRequired[int]


class Order(TypedDict):
    lines: list[Line]
    gift: Line | None


class Sky(enum.Enum):
    SUN = "晴"


def problems(spec, data):
    return [(problem.path, problem.message) for problem in Contract.of(spec).validate(data)]


@pytest.mark.parametrize(
    ("spec", "data", "value"),
    [
        (Weather, {"temperature": 23}, Weather(temperature=23)),
        (list[Point], [{"x": 1}], [Point(1)]),
        (Order, {"lines": [{"sku": "a"}], "gift": None}, {"lines": [{"sku": "a"}], "gift": None}),
        ({"price": float, "tags": [str]}, {"price": 9.5, "tags": ["a"]}, {"price": 9.5, "tags": ["a"]}),
        ({"type": str, "at": {"x": int}}, {"type": "a", "at": {"x": 1}}, {"type": "a", "at": {"x": 1}}),
        ({"type": "integer"}, 3, 3),
        (int, 3.0, 3),
        (Sky, "晴", Sky.SUN),
        (datetime.datetime | datetime.date, "2026-01-05", datetime.date(2026, 1, 5)),
        (datetime.datetime | int, 2024.0, 2024),
        (tuple[int, str], [1, "a"], (1, "a")),
        (datetime.date, "2026-02-28", datetime.date(2026, 2, 28)),
        (datetime.datetime, "2026-02-28T09:30:00", datetime.datetime(2026, 2, 28, 9, 30)),
        (datetime.timedelta, "PT1.5S", datetime.timedelta(seconds=1.5)),
        (Annotated[str, Field(pattern=r"^\w+$")], "杭州", "杭州"),
        (HttpUrl, "https://example.com/杭州", HttpUrl("https://example.com/杭州")),
    ],
)
def test_builds_the_value(spec, data, value):
    assert Contract(spec).build(data) == value


@pytest.mark.parametrize(
    ("spec", "data"),
    [
        *[(float, data) for data in (True, "23", "23度", None, [23], float("nan"))],
        *[(int, data) for data in (2.7, True, "3")],
        *[(bool, data) for data in (1, "true", "yes")],
        *[(datetime.date, data) for data in (0, "86400", "2026-02-30", "2026-02-28T00:00:00", "2026/02/28")],
        *[(datetime.datetime, data) for data in (1700000000, "1700000000", "2026-02-28", "2026-13-01T00:00:00")],
        *[(Decimal, data) for data in ("1_000", "NaN", " 1", True)],
        (str, 23),
        (HttpUrl | bool, "no"),
        (Annotated[str, Field(pattern="^[a-z]+$")] | int, "23"),
        (dict[int, str], {"1": "a", "01": "b"}),
        (list[str], "a"),
        (set[int], [1, 1]),
        (Literal[1], True),
        (Sky, "SUN"),
        (datetime.timedelta, 60),
        (Annotated[str, Field(pattern=r"^\w+$")], "a b"),
        ({"type": "string", "format": "email"}, "nobody"),
    ],
)
def test_coerces_nothing(spec, data):
    assert Contract(spec).validate(data)


def test_lists_every_problem_with_its_path_and_description():
    found = Contract(list[Weather]).validate([{"temperature": 150}, {"cityName": "杭州", "city": 7}])
    assert sorted(map(str, found)) == [
        "[0].temperature: expected less than 100, got 150 (field: Degrees Celsius)",
        "[1].city: expected string or null, got 7",
        "[1].cityName: this key is not in the schema",
        "[1].temperature: this required key is missing (field: Degrees Celsius)",
    ]


def test_a_union_is_faulted_in_the_branch_that_was_meant():
    class Cat(BaseModel):
        kind: Literal["cat"]
        lives: int

    class Dog(BaseModel):
        kind: Literal["dog"]

    assert problems(Dog | Cat | None, {"kind": "cat", "lives": "9"}) == [("lives", 'expected integer, got "9"')]


@pytest.mark.parametrize("spec", [Point, {"x": int}])
def test_python_types_refuse_unknown_keys(spec):
    assert problems(spec, {"x": 1, "z": 2}) == [("z", "this key is not in the schema")]


def test_a_type_may_allow_extras():
    class Open(BaseModel):
        model_config = ConfigDict(extra="allow")
        inner: Weather

    assert Contract(Open).closed().build({"inner": {"temperature": 1}, "more": 2}).more == 2
    assert [path for path, _ in problems(Open, {"inner": {"temperature": 1, "more": 2}})] == ["inner.more"]


A = {"properties": {"a": {}}}


@pytest.mark.parametrize(
    ("schema", "data", "unknown"),
    [
        (A, {"a": 1, "b": 2}, ["b"]),
        ({"items": {"$ref": "#/$defs/A"}, "$defs": {"A": A}}, [{"b": 2}], ["[0].b"]),
        ({"allOf": [A, {"properties": {"b": {}}}]}, {"a": 1, "b": 2, "c": 3}, ["c"]),
        ({**A, "if": {"required": ["a"]}, "then": {"properties": {"b": {}}}}, {"b": 2}, []),
        ({**A, "patternProperties": {"^x-": {}}}, {"x-1": 1, "y": 2}, ["y"]),
        ({**A, "required": ["b"]}, {"b": 1}, []),
        ({**A, "additionalProperties": True}, {"b": {"c": 1}}, []),
        ({"additionalProperties": A}, {"k": {"b": 1}}, ["k.b"]),
        ({"type": "object"}, {"b": 2}, []),
        ({"anyOf": [{"properties": {"price": {"type": "number"}}}, A]}, {"price": "99 yuan"}, ["price"]),
        (A, [1], [""]),
        (A, {"a": {"free": 1}}, []),
    ],
)
def test_closing_a_json_schema_refuses_only_keys_declared_nowhere(schema, data, unknown):
    assert Contract(schema).validate(data) == []
    assert [problem.path for problem in Contract(schema).closed().validate(data)] == unknown


def test_a_decimal_keeps_the_digits_of_the_reply():
    value = parse('{"total": 12345678901234567.890, "rate": 0.1}', {"total": Decimal, "rate": float}).value
    assert (str(value["total"]), value["rate"]) == ("12345678901234567.890", 0.1)


def test_a_decimal_leaves_its_neighbours_floats():
    contract = Contract({"total": Decimal, "step": Literal[0.1, 0.2], "more": Any})
    value = parse('{"total": 1.50, "step": 0.1, "more": [1.5]}', contract).value
    assert contract.dump(value) == {"total": "1.50", "step": 0.1, "more": [1.5]}


def test_a_value_is_written_under_the_schemas_names():
    class Place(BaseModel):
        city: str = Field(serialization_alias="cityName")

    assert Contract(Place).dump(Place(city="a")) == {"city": "a"}


def test_validators_and_strict_models_see_json():
    class Stay(BaseModel):
        model_config = ConfigDict(strict=True)
        day: datetime.date

        @model_validator(mode="before")
        @classmethod
        def unchanged(cls, data):
            return data

        @field_validator("day")
        @classmethod
        def weekday(cls, day):
            if day.weekday() > 4:
                raise ValueError("周末不行, pick a weekday")
            return day

    assert problems(Stay, {"day": "2026-12-31"}) == []
    assert problems(list[Stay | int], [{"day": "2026-12-27"}])[0] == ("[0].day", "周末不行, pick a weekday")


def test_every_check_runs_and_a_false_result_fails():
    def is_even(value):
        return value % 2 == 0

    def small(value):
        raise ValueError("too big")

    found = Contract(int, checks=[is_even, small]).validate(3)
    assert [(each.reason, each.message) for each in found] == [
        ("check", "the value fails the check is_even"),
        ("check", "too big"),
    ]


def test_any_falsy_verdict_fails_but_the_value_itself_is_no_verdict():
    assert Contract({"n": int}, checks=[lambda value: value["n"] and value["n"] > 5]).validate({"n": 0})
    assert Contract(list[int], checks=[lambda value: value]).validate([]) == []


def test_a_union_never_falls_into_a_branch_that_drops_keys():
    class Refund(BaseModel):
        order: str
        amount: Decimal = Field(le=100)

    class Lookup(BaseModel):
        order: str

    assert [path for path, _ in problems(Refund | Lookup, {"order": "A", "amount": "5000"})] == ["amount"]


class Level(enum.IntEnum):
    LOW = 1


class Tree(BaseModel):
    children: "list[Tree | datetime.datetime | datetime.date]"


DAY = datetime.date(2026, 1, 1)


@pytest.mark.parametrize("beside", [int, Decimal, Annotated[int, BeforeValidator(lambda value: value)]])
@pytest.mark.parametrize(
    ("union", "text", "value"),
    [
        (datetime.datetime | datetime.date, '"2026-01-01"', DAY),
        (datetime.date | datetime.datetime, '"2026-01-01T00:00:00"', datetime.datetime(2026, 1, 1)),
        (datetime.date | Decimal, "86400", Decimal(86400)),
        (datetime.date | Decimal | None, '"86400"', Decimal(86400)),
        (datetime.date | int, "86400.0", 86400),
        (datetime.datetime | str, '"1"', "1"),
        (datetime.time | str, '"10:00:00"', datetime.time(10)),
        (float | int, "9007199254740993", 9007199254740993),
        (Point | dict[str, int], '{"x": 1}', Point(1)),
        (bool | Decimal, "1", Decimal(1)),
        (bool | Level, "1", Level.LOW),
        (int | Decimal, '"7"', Decimal(7)),
        (list[datetime.datetime] | list[datetime.date], '["2026-01-01"]', [DAY]),
        (SkipJsonSchema[bytes] | datetime.datetime | datetime.date, '"2026-01-01"', DAY),
        (Tree, '{"children": [{"children": ["2026-01-01"]}]}', Tree(children=[Tree(children=[DAY])])),
    ],
)
def test_a_union_takes_the_first_branch_that_fits_without_coercion(union, text, value, beside):
    built = parse(f'{{"it": {text}, "other": 1}}', {"it": union, "other": beside}).value
    assert repr(built["it"]) == repr(value)


@pytest.mark.parametrize("made", ["5", {1: DAY}, DAY])
def test_a_union_takes_what_the_users_validator_made(made):
    union = Annotated[
        int | dict[int, datetime.date] | datetime.datetime | datetime.date, BeforeValidator(lambda _: made)
    ]
    assert Contract({"it": union}).build({"it": 1})["it"] == (5 if made == "5" else made)


@pytest.mark.parametrize("spec", [int, int | None, int | str])
@pytest.mark.parametrize("number", [9.123456789e18, -9.007199254740993e15, 1e23])
def test_an_integer_never_takes_its_last_digits_from_a_float(spec, number):
    with pytest.raises(ParseError, match="n: expected an integer in plain digits"):
        Contract({"n": spec}).build({"n": number})


def test_an_integer_may_be_long_or_have_an_exponent_that_loses_nothing():
    assert parse("[9123456789000000001, 2.5e8]", list[int]).value == [9123456789000000001, 250_000_000]


def test_the_users_code_cannot_change_the_models_data():
    class Price(BaseModel):
        cents: int
        limit: float = float("inf")

        @model_validator(mode="before")
        @classmethod
        def from_yuan(cls, data):
            data["cents"] *= 100
            return data

    data = {"cents": 5}
    assert Contract(Price).build(data).cents == 500
    Contract({"type": "object"}, checks=[dict.clear]).build(data)
    assert data == {"cents": 5} and "Infinity" not in json.dumps(Contract(Price).schema)


def test_one_wrong_leaf_of_a_deep_tree_is_found_without_trying_every_branch():
    def operation(name):
        return {"type": "object", "properties": {"op": {"const": name}, "x": {"$ref": "#"}}, "required": ["op"]}

    tree = {"op": "neg", "x": "7"}
    for _ in range(40):
        tree = {"op": "abs", "x": tree}
    ((path, message),) = problems({"anyOf": [*map(operation, ("neg", "abs", "sqrt")), {"type": "number"}]}, tree)
    assert (path, message) == (".".join("x" * 41), 'expected object or number, got "7"')


def test_a_bug_in_a_check_propagates():
    with pytest.raises(KeyError):
        Contract({"x": int}, checks=[lambda value: value["y"]]).validate({"x": 1})


@pytest.mark.parametrize(
    ("spec", "says"),
    [
        ({"properties": {"a": {"type": "float"}}}, "properties.a.type"),
        ({"properties": {"a": {"pattern": "("}}}, "properties.a.pattern"),
        ({"$ref": "#/$defs/missing"}, "missing"),
        ({"$ref": "file:///etc/schema.json"}, "never fetched"),
        ({"price": float, "name": "str"}, "name: expected a type"),
        ({"x": Annotated[int, Field(validation_alias=AliasPath("a", 0))]}, "AliasPath"),
        ("schema.json", "load_contract"),
        (type("Opaque", (), {}), "Opaque"),
    ],
)
def test_a_wrong_contract_says_where(spec, says):
    with pytest.raises(ContractError, match=says):
        Contract(spec)


def test_a_remote_reference_is_never_fetched(server):
    server.RequestHandlerClass = lambda *_: server.requests.append("connection")
    with pytest.raises(ContractError, match="never fetched"):
        Contract({"$ref": f"{server.url}/schema.json"})
    assert server.requests == []


@pytest.mark.parametrize(
    ("spec", "has_one"),
    [
        (Weather, False),
        (Weather | None, True),
        (list[Weather], True),
        (Annotated[list[int], Field(min_length=1)], False),
        ({"a": str | None, "b": {"c": [int]}}, True),
        ({"a": str | None, "b": str}, False),
        (dict[str, Any], True),
        (bool, False),
        (dataclasses.make_dataclass("Guess", [("city", str, "Paris")]), False),
    ],
)
def test_knows_whether_it_has_an_empty_answer(spec, has_one):
    assert Contract(spec).has_empty_answer() is has_one


def test_survives_pickling():
    contract = pickle.loads(pickle.dumps(Contract(A).closed()))
    with pytest.raises(ParseError):
        contract.build({"b": 1})


@pytest.mark.parametrize(("name", "share"), [("test-suite", 1.0), ("real-world", 0.999)])
def test_agrees_with_the_public_verdicts(shared, name, share):
    verdicts = []
    with gzip.open(shared / "schemas" / f"{name}.jsonl.gz") as lines:
        for case in filter(lambda case: case["tests"], map(json.loads, lines)):
            contract = Contract(case["schema"])
            verdicts += [(not contract.validate(test["data"])) == test["valid"] for test in case["tests"]]
    print(f"{name}: {sum(verdicts)} of {len(verdicts)}")
    assert sum(verdicts) >= share * len(verdicts) > 0


@pytest.mark.parametrize(
    ("spec", "data", "code", "expected"),
    [
        (Point, {}, "missing", None),
        (Point, {"x": 1, "z": 1}, "unknown_key", None),
        (int | None, "1", "type", ["integer", "null"]),
        (Annotated[list[int], Field(min_length=1)], [], "min_items", 1),
        (Annotated[int, Field(gt=0)], 0, "exclusive_minimum", 0),
        (Annotated[Decimal, Field(le=5)], "6", "maximum", "5"),
        (Annotated[str, Field(pattern="^a")], "b", "pattern", "^a"),
        (Literal["a"], "b", "enum", ["a"]),
        (datetime.date, "2026-02-30", "format", "date"),
        (datetime.datetime, "2026-02-30T10:00", "format", "iso-date-time"),
        (int, 1e23, "rounded", None),
    ],
)
def test_a_problem_has_a_code_and_what_was_expected(spec, data, code, expected):
    [problem] = Contract(spec).validate(data)
    assert (problem.code, problem.expected) == (code, expected)


def test_a_path_is_text_that_keeps_its_steps():
    [problem] = pickle.loads(pickle.dumps(Contract({"a.b": [int]}).validate({"a.b": ["1"]})))
    assert (problem.path, problem.path.steps, problem.path.field) == ("a.b[0]", ("a.b", 0), "a.b[]")
    adapter = TypeAdapter(Problem)
    assert adapter.validate_json(adapter.dump_json(problem)) == problem


@pytest.mark.parametrize("spec", [{"items": {"$ref": "#"}}, Any])
def test_a_value_nested_without_end_is_too_large(spec):
    deep, circle = [], []
    circle += [circle, circle]
    for _ in range(30_000):
        deep = [deep]
    assert [Contract(spec).validate(data)[0].reason for data in (deep, circle)] == ["too_large"] * 2
