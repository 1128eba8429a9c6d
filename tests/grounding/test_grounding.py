from decimal import Decimal
from typing import Annotated, Literal

import pytest
from pydantic import AfterValidator, BaseModel, Field, PlainValidator, WithJsonSchema, create_model

from surefit import Contract, ContractError, Extractor, ParseError, Quoted, Review
from surefit.grounding.source import Source
from surefit.testing import Scripted

Text = Annotated[str, Quoted]


@pytest.mark.parametrize(
    ("text", "value", "written"),
    [
        ("Rain in Ukraine", "rain", "Rain"),
        ("Ukraine has rain.", "rain", "rain"),
        ("in New\n  York today", "new york", "New\n  York"),
        ("杭州今天多云", "今天", "今天"),
        ("去杭州\n西湖", "杭州西湖", "杭州\n西湖"),
        ("买了iPhone手机", "iphone", "iPhone"),
        ("型号ＡＢＣ１２３。", "abc123", "ＡＢＣ１２３"),
        ("🌧️İ Straße in Köln", "STRASSE", "Straße"),
        ("ßß 🌧️Köln", "köln", "Köln"),
        ("서울에서 비", "서울", "서울"),
        ("it weighs 5kg", "kg", "kg"),
        ("total $1,250.00", 1250, "1,250.00"),
        ("₹1,25,000 paid", 125000, "1,25,000"),
        ("共１，２５０元", 1250, "１，２５０"),
        ("-3.5°C", -3.5, "3.5"),
        ("气温23度。", 23.0, "23"),
        ("It was 23.", 23, "23"),
        ("sizes 1,2,3", 2, "2"),
        ("about .5 of it", 0.5, ".5"),
        (
            "id 123456789012345678901234567890123",
            123456789012345678901234567890123,
            "123456789012345678901234567890123",
        ),
        ("costs 0.10", Decimal("0.1"), "0.10"),
    ],
)
def test_finds_what_is_written(text, value, written):
    start, end = Source(text).find(value)
    assert text[start:end] == written


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("Ukraine", "rain"),
        ("therapist", "the rapist"),
        ("New York", "NewYork"),
        ("cafe\u0301", "cafe"),
        ("Привет", "при"),
        ("order AB12X", "AB12"),
        ("x²", "x2"),
        ("some text", ""),
        ("some text", " "),
        ("23.5 or 123", 23),
        ("23.5 or 123", "23"),
        ("23.5", 5),
        ("1,250", 250),
        ("12，500元", 12),
        ("v1.2.3", 1.2),
        ("123456789012345678901234567890123", 123456789012345678901234567890124),
    ],
)
def test_does_not_find_what_is_not(text, value):
    assert Source(text).find(value) is None


class Stop(BaseModel):
    city: Text | None
    nights: Annotated[int | None, Quoted] = None
    note: str = ""


class Trip(BaseModel):
    stops: list[Stop]
    tags: Annotated[list[str], Quoted] = []
    airline: Text | Literal["unknown"] = "unknown"


def test_spans_at_any_depth():
    stops = [{"city": "杭州", "nights": 2, "note": "free text"}, {"city": None}]
    data = {"stops": stops, "tags": ["出差"], "airline": "unknown"}
    spans = Contract(Trip).ground(data, "出差去杭州住2晚")
    assert spans == {"stops[0].city": (3, 5), "stops[0].nights": (6, 7), "tags[0]": (0, 2)}


def test_every_miss_is_a_problem():
    with pytest.raises(ParseError) as raised:
        Contract(Trip).ground({"stops": [{"city": "Oslo", "nights": 3}], "airline": "SAS"}, "two nights in Bergen")
    assert raised.value.reason == "ungrounded"
    assert [problem.path for problem in raised.value.problems] == ["stops[0].city", "stops[0].nights", "airline"]


def test_quoting_marks_only_free_text():
    fields = {"a": {"type": ["string", "null"]}, "b": {"type": "string", "enum": ["x"]}, "c": {"type": "integer"}}
    contract = Contract({"properties": fields | {"d": {"type": "string", "format": "date"}}}).quoting()
    assert contract.ground({"a": "hi", "b": "x", "c": 1, "d": "2026-01-01"}, "hi") == {"a": (0, 2)}


def test_quoting_leaves_a_pydantic_pattern_alone():
    contract = Contract({"month": Annotated[str, Field(pattern=r"^\d{4}-\d\d$")]}).quoting()
    assert contract.ground({"month": "2026-05"}, "May 2026") == {}


def test_keys_and_open_branches_are_held_to_their_marks():
    branches = [{"properties": {"error": {}}}, {"properties": {"city": {"x-quoted": True}}}]
    for spec in (dict[Text, str], {"anyOf": branches}):
        with pytest.raises(ParseError, match="ungrounded"):
            Contract(spec).ground({"city": "Paris"}, "Oslo")


def test_neither_examples_nor_feedback_ground_a_value(tmp_path):
    model = Scripted(*[{"city": "Paris"}] * 3)
    examples = [("Sunny in Paris", {"city": "Paris"})]
    extract = Extractor({"city": Text}, model, examples=examples, fallback=Review(), ledger=tmp_path / "l.db")
    outcome = extract([{"role": "system", "content": "Paris?"}, {"role": "user", "content": "Rain in Oslo"}])
    assert (outcome.status, outcome.reason, len(outcome.attempts)) == ("fallback", "ungrounded", 3)
    assert '"Paris" is not in the input' in model.requests[1].messages[-1].content


AS_TEXT = WithJsonSchema({"type": "string"})


@pytest.mark.parametrize("later", [[AS_TEXT], [AfterValidator(str.strip), AS_TEXT], [PlainValidator(str)]])
def test_a_later_annotation_does_not_drop_the_mark(later):
    contract = Contract(create_model("Place", city=Annotated[Text, *later], note=Annotated[str, *later]))
    assert list(contract.ground({"city": "杭州", "note": "free"}, "杭州多云")) == ["city"]
    with pytest.raises(ParseError, match="ungrounded"):
        contract.ground({"city": "北京", "note": "free"}, "杭州多云")


def test_a_schema_that_replaces_marked_parts_must_carry_the_mark():
    with pytest.raises(ContractError, match="hides a Quoted"):
        Contract(Annotated[list[Text], WithJsonSchema({"type": "array"})])
    contract = Contract(Annotated[list[Text], WithJsonSchema({"type": "array", "x-quoted": True})])
    assert list(contract.ground(["杭州"], "杭州多云")) == ["[0]"]
