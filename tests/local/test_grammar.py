import datetime
import json
import random
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Literal

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from surefit import Contract, Quoted
from surefit.base.jsontext import dumps
from surefit.exchange import Mode
from surefit.grounding import Sources
from surefit.local import LocalModel
from surefit.local.chat import Spelling
from surefit.local.grammar import matcher_for
from tests.local import tiny

VOCABULARY = Spelling(words := tiny.tokenizer(), len(words), {words.eos_token_id}).vocabulary()
Quote = Annotated[str, Quoted]


def form(spec):
    return LocalModel("any").form(Mode.SCHEMA, Contract(spec).closed().outline)


def permits(spec, value, *sources):
    asked = form(spec)
    matcher = matcher_for(asked.schema, sources, VOCABULARY)
    assert not matcher.is_error(), matcher.get_error()
    return matcher.consume_tokens(VOCABULARY.greedy_tokenize(dumps(asked.express(value)))) and matcher.is_accepting()


@pytest.mark.parametrize(
    ("text", "permitted", "refused"),
    [
        ("rain in Ukraine", ["rain", "in Ukraine"], ["raine", "Uk", "snow", "", " ", " in", "rain "]),
        ("Ukraine", ["Ukraine"], ["rain"]),
        ("杭州今天多云，23度", ["杭州", "多云", "州今", "23度"], ["杭今", "3度"]),
        ("23.5 or 5kg at A5X", ["23.5", "5", "kg", "5kg", "A5X"], ["23", "A5"]),
        ('say "hi" to C:\\new\nline 🌧️', ['"hi"', "C:\\new", "new\nline", "🌧️", "\\"], ["\n", "\nline", "n"]),
        ("a\x7fb \x00c", ["a\x7fb", "b \x00c"], ["ab"]),
        ("a <|end|> b", ["<|end|>", "a <|end|> b"], ["a b"]),
        ("NO. 31,\nJALAN  SETIA", ["NO. 31, JALAN SETIA", "31,\nJALAN"], ["31,JALAN"]),
        ("an inter-\nnational, well-\nknown", ["international", "well-known", "inter-\nnational"], ["wellknow"]),
        ("O’Dell’s 王\u2f29\u2f42\n先生", ["O'Dell's", "O’Dell’s", "王小文先生"], ["ODell"]),
        ("Ann Lee¹ and ①Apple", ["Ann Lee", "Ann Lee and", "Apple"], ["Lee1"]),
        ("合计1.2万元，零下21度，85，120件", ["1.2万", "万元", "零下21度", "85", "120"], ["1.2", "21"]),
        ("TOTAL RM9.00", ["RM9.00", "9.00"], ["9", "00"]),
    ],
)
def test_a_quote_is_a_whole_stretch_of_the_source(text, permitted, refused):
    assert [value for value in permitted + refused if permits({"city": Quote}, {"city": value}, text)] == permitted


def test_a_quote_comes_from_any_one_source():
    assert permits(Quote, "Bern", "to Oslo", "Bern")
    assert not permits(Quote, "OsloBern", "to Oslo", "Bern")


class Tree(BaseModel):
    name: Quote
    children: list["Tree"] = []


@dataclass
class Stop:
    place: str
    kind: Literal["city", "port"]
    days: int


ABSTAIN = {"type": "object", "properties": {"cannot_answer": {"const": True}}, "required": ["cannot_answer"]}


@pytest.mark.parametrize(
    ("spec", "around"),
    [
        (list[Quote], lambda text: ["Oslo", text]),
        ({"a": Quote | None, "b": Quote | None}, lambda text: {"a": None, "b": text}),
        ({"a": Quote | int, "free": str}, lambda text: {"a": text, "free": "anything"}),
        (Tree, lambda text: {"name": "Oslo", "children": [{"name": text}]}),
        (dict[str, Quote], lambda text: {"any": "Oslo", "key": text}),
        (tuple[str, Quote], lambda text: ["anything", text]),
        (Annotated[list[Stop], Quoted], lambda text: [{"place": text, "kind": "port", "days": 3}]),
        (
            {"free": Stop, "quoted": Annotated[Stop, Quoted]},
            lambda text: {
                "free": {"place": "anything", "kind": "city", "days": 1},
                "quoted": {"place": text, "kind": "city", "days": 1},
            },
        ),
        ({"anyOf": [Contract({"a": Quote}).schema, ABSTAIN]}, lambda text: {"a": text}),
    ],
)
def test_quotes_hold_at_any_depth(spec, around):
    assert permits(spec, around("Bern"), "Oslo to Bern")
    assert not permits(spec, around("Rome"), "Oslo to Bern")


def test_each_optional_key_can_be_declined():
    spec = {"type": "object", "properties": {"a": {"type": "string", "x-quoted": True}, "b": {"type": "integer"}}}
    for value in ({}, {"a": "Oslo"}, {"b": 1}):
        assert permits(spec, value, "Oslo")
    assert form(spec).restore({"a": None, "b": 1}) == {"b": 1}


def test_a_key_that_is_not_required_may_be_left_out():
    quote = {"type": "string", "x-quoted": True}
    schema = {"type": "object", "properties": dict.fromkeys("abc", quote), "additionalProperties": False}

    def permitted(keys, required, text="Oslo"):
        matcher = matcher_for(schema | {"required": required}, ["Oslo"], VOCABULARY)
        tokens = VOCABULARY.greedy_tokenize(dumps(dict.fromkeys(keys, text)))
        return matcher.consume_tokens(tokens) and matcher.is_accepting()

    orders = ["", "a", "b", "c", "ab", "ac", "bc", "abc", "ba"]
    assert [keys for keys in orders if permitted(keys, [])] == orders[:-1]
    assert [keys for keys in orders if permitted(keys, ["b"])] == ["b", "ab", "bc", "abc"]
    assert not permitted("b", [], "Bern")


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        (float, -12000),
        (Decimal, -12000),
        (Decimal, "-12000.00"),
        (datetime.date, "2026-09-08"),
        (datetime.datetime, "2026-09-08T15:00:00"),
        (datetime.time, "15:00:00"),
    ],
)
def test_a_quoted_number_or_date_need_not_be_spelt_as_in_the_source(kind, value):
    assert permits({"v": Annotated[kind, Quoted]}, {"v": value}, "2026年9月8日下午3点，负1.2万元")


def test_bounds_are_left_to_validation():
    assert permits({"type": "integer", "maximum": 100}, 150)


@pytest.mark.parametrize("spec", [list[int], list[Quote]])
def test_white_space_is_fixed(spec):
    assert not matcher_for(form(spec).schema, ["Oslo"], VOCABULARY).consume_tokens(VOCABULARY.greedy_tokenize("[ "))


def test_a_long_source_can_be_quoted():
    words = random.Random(0).choices([f"w{number}" for number in range(3000)], k=20_000)
    matcher = matcher_for(form(Quote).schema, [" ".join(words)], VOCABULARY)
    for token in VOCABULARY.tokenize_str(dumps(" ".join(words[-3:]))):
        assert matcher.compute_logit_bias()[token]
        assert matcher.consume_token(token)


@settings(deadline=None, max_examples=200)
@given(st.text('ab5.,"\\\n\t\x1c\x00 \u3000\u0301杭州Ａ５ß🌧\ufe0f万’⼩ﬁ', min_size=1, max_size=12), st.randoms())
@example("a \ud800 b", random.Random(0))
def test_whatever_is_permitted_is_grounded(text, chance):
    if text.isspace():
        return
    matcher, tokens = matcher_for(form(Quote).schema, [text], VOCABULARY), []
    while not matcher.is_stopped():
        tokens.append(chance.choice([token for token, bias in enumerate(matcher.compute_logit_bias()) if bias]))
        assert matcher.consume_token(tokens[-1]), matcher.get_error()
    assert Sources([text]).locate([((), json.loads(VOCABULARY.decode_bytes(tokens)))]) != [None]


def test_with_nothing_to_quote_the_grammar_still_stands():
    assert permits(Quote, "left to grounding", " \n")
