import datetime
from decimal import Decimal
from typing import Annotated, Literal

import pytest
from pydantic import AfterValidator, BaseModel, Field, PlainValidator, WithJsonSchema, create_model

from surefit import Contract, ContractError, Extractor, ParseError, Quoted, Review
from surefit.decide.prompt import ABSTAIN_KEY
from surefit.grounding import Sources
from surefit.testing import Scripted

Text = Annotated[str, Quoted]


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


def quoted(kind):
    return Annotated[kind, Quoted]


@pytest.mark.parametrize(
    ("kind", "given", "text", "stands"),
    [
        (Decimal, "200.00", "收款200元", True),
        (Decimal, "-200.00", "收款200.00元", False),
        (Decimal, "12000", "1.2万", True),
        (Decimal, "1.2", "1.2万", False),
        (Decimal, "sNaN", "1.2万", False),
        (str, "12000", "1.2万", False),
        (int, 10**40 + 1, f"-{10**40 + 1}", False),
        (int, -(10**40) - 1, f"-{10**40 + 1}", True),
        (datetime.date, "2026-07-03", "on 3 July 2026", True),
        (datetime.date, "2026-03-07", "on 3 July 2026", False),
        (datetime.date, "2026-13-45", "on 3 July 2026", False),
        (str, "2026-07-03", "on 3 July 2026", False),
        (datetime.datetime, "2026-09-08T15:30:00", "2026年9月8日下午3点半", True),
        (datetime.datetime, "2026-09-08T15:30:00Z", "2026年9月8日下午3点半", False),
        (datetime.datetime, "2026-09-08T15:30:00Z", "at 2026-09-08T15:30:00Z", True),
        (datetime.time, "15:00:00", "at 3pm", True),
    ],
)
def test_a_field_is_read_by_its_type(kind, given, text, stands):
    assert bool(Contract({"v": quoted(kind)}).locate({"v": given}, Sources([text])).spans) == stands


def test_a_key_and_its_value_are_each_held_to_the_input():
    contract = Contract(dict[Text, Text])
    for data in ({"Oslo": "snow"}, {"Bern": "rain"}):
        assert contract.locate(data, Sources(["rain in Oslo"])).problems


def feedback(kind, given, text, may_abstain=False):
    (problem,) = Contract({"v": kind}).locate({"v": given}, Sources([text]), may_abstain=may_abstain).problems
    return problem.message


def test_feedback_shows_nearby_values_as_they_were_read():
    message = feedback(quoted(float), 1.2, "共1件，2箱，3袋，4包，合计1.2万元")
    assert message.startswith('1.2 is not in the input, where "1.2万" is 12000. ')
    assert 'where "四" is 4, "3" is 3, "2" is 2. ' in feedback(quoted(int), 5, "共1件，2箱，3袋，四包")
    assert "copy" not in message
    assert feedback(quoted(int), 100, "Refund order C3001 in full.") == "100 is not in the input"
    assert '"零下21" is -21' in feedback(quoted(int), 21, "零下21度")
    assert '"3/4/2026" is 2026-03-04 or 2026-04-03' in feedback(quoted(datetime.date), "2026-03-05", "3/4/2026")
    assert '"a third" is 0.33333333.' in feedback(quoted(float), 0.3, "a third")


def test_feedback_offers_only_the_ways_out_that_there_are():
    assert feedback(quoted(int), 3, "none") == "3 is not in the input"
    assert feedback(quoted(int | None), 3, "none").endswith("leave the field empty (null or left out)")
    assert feedback(quoted(list[int]), [3], "none").endswith("leave the item out")
    assert feedback(quoted(int), 3, "none", may_abstain=True).endswith(f"abstain with {ABSTAIN_KEY}")


def test_a_misreading_is_retried_and_the_right_value_taken():
    outcome = Extractor({"total": quoted(float)}, Scripted({"total": 1.2}, {"total": 12000}))("合计1.2万元")
    assert (outcome.value, outcome.spans) == ({"total": 12000}, {"total": (2, 6)})
