import json
import random
from dataclasses import dataclass
from typing import Annotated, Literal

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from surefit import Contract, Quoted
from surefit.base.jsontext import dumps
from surefit.exchange import Mode
from surefit.grounding.source import Source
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
@given(st.text('ab5.,"\\\n\t\x1c\x00 \u3000\u0301杭州Ａ５ß🌧\ufe0f', min_size=1, max_size=12), st.randoms())
@example("a \ud800 b", random.Random(0))
def test_whatever_is_permitted_is_grounded(text, chance):
    if text.isspace():
        return
    matcher, tokens = matcher_for(form(Quote).schema, [text], VOCABULARY), []
    while not matcher.is_stopped():
        tokens.append(chance.choice([token for token, bias in enumerate(matcher.compute_logit_bias()) if bias]))
        assert matcher.consume_token(tokens[-1]), matcher.get_error()
    assert Source(text).find(json.loads(VOCABULARY.decode_bytes(tokens))) is not None


def test_with_nothing_to_quote_the_grammar_still_stands():
    assert permits(Quote, "left to grounding", " \n")
