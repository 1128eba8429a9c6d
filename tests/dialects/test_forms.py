import datetime
from decimal import Decimal
from typing import Annotated, Any, Literal

import jsonschema_rs
import pytest
from pydantic import BaseModel, Field

from surefit import Contract, ExtractionError, Extractor, Quoted
from surefit.base.jsontext import dumps
from surefit.dialects import ANTHROPIC, AZURE, GEMINI, GENERIC, INLINED, KIMI, LLGUIDANCE, OPENAI, PLAIN, adapt
from surefit.exchange import Mode
from surefit.providers import Endpoint
from tests.dialects.checks import DECODING, assert_faithful, with_abstention

TEXT = {"type": "string"}


def form_of(spec, dialect=OPENAI, **options):
    return adapt(Contract(spec).outline, dialect, Mode.SCHEMA, **options)


def record(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def field_of(schema, dialect=OPENAI):
    return form_of(record(["x"], x=schema), dialect).schema["properties"]["x"]


class Person(BaseModel):
    name: Annotated[str, Quoted] = Field(description="姓名")
    age: int | None = Field(None, le=100, examples=[23])


class Tree(BaseModel):
    label: str
    children: list["Tree"] = []


def test_the_commonest_contract_looks_natural_and_needs_no_restoring():
    form = form_of(Person)
    assert form.strict
    assert form.schema["properties"] == {
        "name": {"description": "姓名. Copied exactly from the input.", "type": "string"},
        "age": {"description": "For example: 23. At most 100.", "type": ["integer", "null"]},
    }
    reply = {"name": "李雷", "age": None}
    assert form.restore(reply) is reply
    assert form.express({"name": "李雷"}) == reply


def test_claude_gets_required_keys_first_in_the_schema_and_in_examples():
    inner = record(["b"], a=TEXT, b=TEXT)
    form = form_of(record(["total", "inner"], note=TEXT, inner=inner, total=TEXT), ANTHROPIC)
    value = {"note": "n", "inner": {"a": "a", "b": "b"}, "total": "t"}
    assert list(form.schema["properties"]) == form.schema["required"] + ["note"] == ["inner", "total", "note"]
    assert dumps(form.express(value)) == '{"inner": {"b": "b", "a": "a"}, "total": "t", "note": "n"}'
    assert form.restore(value) == value


def test_the_offer_to_abstain_is_wrapped_and_a_plain_answer_is_left_alone():
    form = adapt(with_abstention(Contract(Person).outline), OPENAI, Mode.SCHEMA)
    assert form.restore({"answer": {"cannot_answer": True}}) == {"cannot_answer": True}
    assert form.restore({"answer": {"name": "李雷", "age": 3}}) == {"name": "李雷", "age": 3}
    assert form.restore({"name": "李雷"}) == {"name": "李雷"}
    assert form.restore({"answer": {"name": "李雷"}, "more": 1}) == {"answer": {"name": "李雷"}, "more": 1}


def test_the_wrapper_is_never_one_of_the_contracts_keys():
    form = adapt(with_abstention(record(["answer"], answer=TEXT)), OPENAI, Mode.SCHEMA)
    assert form.express({"answer": "x"}) == {"answer_": {"answer": "x"}}
    assert form.restore({"answer": "x"}) == {"answer": "x"}


def test_absent_stays_absent_and_null_stays_null():
    form = form_of(record(plain=TEXT, either={"type": ["boolean", "null"]}))
    assert form.express({}) == {"plain": None, "either": {"_absent": True}}
    assert form.restore({"plain": None, "either": {"_absent": True}}) == {}
    assert form.restore({"plain": "", "either": None}) == {"plain": "", "either": None}
    assert form.restore({"either": {"_absent": 1}, "other": None}) == {"either": {"_absent": 1}, "other": None}


def test_a_null_default_does_not_stand_for_absent_where_a_rule_counts_keys():
    optional = {"type": ["string", "null"], "default": None}
    form = form_of(record(a=optional, b=optional) | {"maxProperties": 1})
    assert form.restore(form.express({"a": "x"})) == {"a": "x"}


def test_a_real_null_is_not_taken_for_another_branchs_absent_key():
    branches = [record(["n"], n=TEXT, a=TEXT, b=TEXT), record(["n"], n=TEXT, a={"type": "null"})]
    form = form_of({"oneOf": [branch | {"additionalProperties": False} for branch in branches]})
    assert form.restore(form.express({"n": "", "a": None})) == {"n": "", "a": None}


def test_a_map_travels_as_pairs_with_its_own_digits():
    form, price = form_of(dict[str, Decimal]), Decimal("0.10")
    assert form.express({"茶": price}) == {"_entries": [{"key": "茶", "value": price}]}
    assert form.restore(form.express({"茶": price}))["茶"] is price
    assert form.restore({"茶": price}) == {"茶": price}


@pytest.mark.parametrize("spec", [{"m": dict[str, int]}, {"m": dict[str, Any]}, {"m": Any, "n": int | None}])
@pytest.mark.parametrize("second", [{"key": "a", "value": 2}, {"key": "b"}, {"key": 1, "value": 2}, 5])
def test_a_repeated_key_or_a_broken_pair_is_never_valid(spec, second):
    contract, form = Contract(spec).closed(), form_of(spec)
    reply = form.express(dict.fromkeys(spec) | {"m": {"a": 1}})
    assert contract.fits(form.restore(reply))
    reply.get("answer", reply)["m"]["_entries"].append(second)
    assert form.restore(reply) == reply and not contract.fits(reply)


def test_a_pair_cannot_overwrite_a_listed_key():
    form = form_of(record(["a"], a=TEXT) | {"additionalProperties": TEXT})
    reply = {"a": "x", "_entries": [{"key": "a", "value": "y"}]}
    assert form.restore(reply) == reply


def test_a_call_ends_in_the_contracts_own_shape(server):
    model = Endpoint("compatible:m", base_url=server.url, dialect=OPENAI)
    extract = Extractor({"stock": dict[str, int]}, model, retries=0)
    pair = {"key": "茶", "value": 2}
    server.script({"stock": {"_entries": [pair]}}, {"stock": {"_entries": [pair, pair | {"value": 3}]}})
    assert extract("两盒茶").value == {"stock": {"茶": 2}}
    with pytest.raises(ExtractionError):
        extract("两盒茶")


@pytest.mark.parametrize("dialect", DECODING, ids=lambda dialect: dialect.name)
@pytest.mark.parametrize(
    ("schema", "intended", "told"),
    [
        ({"type": "integer", "maximum": 100}, 150, "At most 100."),
        ({"type": "number", "multipleOf": 5}, 52, "A multiple of 5."),
        (TEXT | {"minLength": 3}, "", "At least 3 characters."),
        (TEXT | {"pattern": "^[0-9]{6}$"}, "1234567", "^[0-9]{6}$"),
        (TEXT | {"pattern": r"^\w+$"}, "杭州", r"^\w+$"),
        (TEXT | {"format": "ipv4"}, "10.0.0.456", "ipv4"),
        ({"type": "array", "items": TEXT, "maxItems": 1}, ["a", "b"], "At most 1 item."),
        ({"type": "array", "prefixItems": [TEXT], "maxItems": 1}, ["a", "b"], "At most 1 item."),
        ({"type": "integer", "not": {"maximum": 5}}, 7, '{"maximum": 5}'),
        ({"oneOf": [{"type": "integer", "maximum": 5}, {"type": "integer", "minimum": 9}]}, 7, "At least 9."),
    ],
)
def test_no_decoder_can_bend_an_intended_value_into_a_valid_one(dialect, schema, intended, told):
    sent = field_of(schema, dialect)
    assert jsonschema_rs.is_valid(sent, intended, validate_formats=True)
    assert dumps(told)[1:-1] in dumps(sent)


def test_dates_keep_their_shape():
    assert field_of(TEXT | {"format": "date"})["format"] == "date"
    assert field_of(TEXT | {"pattern": r"^\d{4}-\d{2}-\d{2}$"})["pattern"] == "^[0-9]{4}-[0-9]{2}-[0-9]{2}$"
    moment = form_of(datetime.datetime, GENERIC).schema
    for text in ("2026-02-03T04:05", "2026-02-03 04:05:06.123456+0800", "2026-02-03t04:05:06z"):
        assert Contract(datetime.datetime).fits(text) and jsonschema_rs.is_valid(moment, text)
    assert not jsonschema_rs.is_valid(moment, "tomorrow")


def test_only_the_local_engine_is_given_quoted_marks():
    assert form_of(Person, LLGUIDANCE).schema["properties"]["name"]["x-quoted"] is True
    assert "x-quoted" not in dumps(form_of(Person, GENERIC).schema)


def test_a_tagged_union_stays_a_union():
    spec = {"pet": Annotated[Cat | Dog, Field(discriminator="kind")]}
    form = form_of(spec)
    assert len(form.schema["properties"]["pet"]["anyOf"]) == 2
    assert form.restore({"pet": {"kind": "cat", "age": None}}) == {"pet": {"kind": "cat"}}
    assert form.restore({"pet": {"kind": "dog", "age": None}}) == {"pet": {"kind": "dog", "age": None}}
    assert form.restore({"pet": {"kind": [], "age": None}}) == {"pet": {"kind": [], "age": None}}


class Cat(BaseModel):
    kind: Literal["cat"]
    age: int = 1


class Dog(BaseModel):
    kind: Literal["dog"]
    age: int | None


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"anyOf": [record(["a"], a=TEXT), record(["b"], b=TEXT)]}, {"a": "x", "b": "y"}),
        (record(a=record(x=TEXT)) | {"if": {}, "then": record(a=record(y=TEXT), b=TEXT)}, {"a": {"y": ""}, "b": ""}),
        (record(a=record(x=TEXT), b={"properties": {"y": TEXT}}), {"a": {}}),
        (record(["b"], a=TEXT), {"b": {"deep": [1, None]}}),
    ],
)
def test_keys_that_are_declared_in_passing_can_be_written(schema, value):
    contract = Contract(schema).closed()
    assert contract.fits(value)
    assert_faithful(form_of(schema), OPENAI, contract, [value])


@pytest.mark.parametrize(
    ("spec", "dialect"),
    [
        (Tree, ANTHROPIC),
        (Tree, GEMINI),
        (Tree, INLINED),
        ({"a": Any}, ANTHROPIC),
        (dict[str, Any], OPENAI),
        (record(required=[], **{f"k{i}": TEXT for i in range(25)}), ANTHROPIC),
        (record(**{f"k{i}": TEXT for i in range(101)}), AZURE),
        (record(a={"enum": list(range(1001))}), OPENAI),
        (record(anyOf=TEXT), KIMI),
    ],
)
def test_what_cannot_be_expressed_goes_down_the_ladder(spec, dialect):
    assert form_of(spec, dialect) is None
    assert form_of(spec, GENERIC) is not None


def test_deep_nesting_moves_into_definitions():
    schema, value = TEXT, "x"
    for _ in range(25):
        schema, value = record(a=schema), {"a": value}
    assert_faithful(form_of(schema, AZURE), AZURE, Contract(schema).closed(), [value, {}])


def test_schemas_that_would_explode_are_refused():
    def link(number):
        return {"$ref": f"#/$defs/D{number}"}

    doubling = link(0) | {"$defs": {f"D{i}": record(a=link(i + 1), b=link(i + 1)) for i in range(60)} | {"D60": TEXT}}
    assert len(adapt(doubling, OPENAI, Mode.SCHEMA).schema["$defs"]) == 59
    assert adapt(doubling, INLINED, Mode.SCHEMA) is None
    product = {"allOf": [{"oneOf": [{"required": [f"a{i}"]}, {"required": [f"b{i}"]}]} for i in range(40)]}
    assert adapt(product, GENERIC, Mode.SCHEMA) is None
    assert adapt(link(0) | {"$defs": {"D0": {"anyOf": [link(0), TEXT]}}}, GENERIC, Mode.SCHEMA) is None


def test_a_reply_deeper_than_the_stack_is_left_as_it_is():
    reply = {"label": "", "children": None}
    for _ in range(5000):
        reply = {"label": "", "children": [reply]}
    assert form_of(Tree).restore(reply) is reply


def test_plain_changes_nothing_but_the_root():
    outline = Contract(list[Person]).outline
    assert adapt(outline, PLAIN, Mode.PROMPT).schema is outline
    form = adapt(outline, PLAIN, Mode.JSON, object_root=True)
    sent = form.express([{"name": "李雷"}])
    assert sent == {"answer": [{"name": "李雷"}]} and form.restore(sent) == [{"name": "李雷"}]
    assert jsonschema_rs.is_valid(form.schema, sent)
    assert not jsonschema_rs.is_valid(form.schema, {"answer": [{"name": "李雷", "age": 150}]})
    assert form_of(Tree, PLAIN, object_root=True).schema["type"] == "object"
