"""How tokens are chosen, with a model's wishes written out."""

from types import SimpleNamespace
from typing import Annotated, Literal

import pytest
import torch
from transformers import PretrainedConfig

from surefit import Quoted
from surefit.exchange import Stop
from surefit.local.answer import Answer
from surefit.local.grammar import matcher_for
from surefit.local.network import Context, Network
from tests.local.test_grammar import VOCABULARY, form

NETWORK = Network(SimpleNamespace(config=PretrainedConfig()))
NULLABLE = {"city": Annotated[str, Quoted] | None, "n": int}


def write(spec, source, wishes):
    """The answer of a model that, after each key of `wishes`, gives those chances to what comes next."""
    pieces = []
    answer = Answer(
        NETWORK,
        SimpleNamespace(vocabulary=VOCABULARY, stops={1}),
        50,
        pieces.append,
    )
    steps = answer.write_masked(Context(), [0], matcher_for(form(spec).schema, [source], VOCABULARY))
    try:
        next(steps)
        while True:
            written, chances = VOCABULARY.decode_str(answer.tokens), torch.full([VOCABULARY.vocab_size], 1e-9)
            known = wishes | {'"n":': {" ": 1}, '"n": ': {"1": 1}, "1": {"}": 1}}
            for text, chance in next((known[end] for end in known if written.endswith(end)), {}).items():
                chances[VOCABULARY.tokenize_str(text)[0] if text else VOCABULARY.eos_token] = chance
            steps.send(chances.log())
    except StopIteration as end:
        assert (end.value.stop, "".join(pieces)) == (Stop.COMPLETE, end.value.text)
        return answer.bent_quote(form(spec).schema) or end.value.text


OPENS = {'"city":': {' "': 0.8, " null": 0.2}}


@pytest.mark.parametrize(
    ("source", "wishes", "city"),
    [
        ("Oslo in rain", {' "': {"Oslo": 0.9, "x": 0.1}, "Oslo": {'",': 1}}, '"Oslo"'),
        ("Oslo in rain", {' "': {"x": 0.9, "Oslo": 0.1}, "Oslo": {'",': 1}}, "null"),
        ("Oslo in rain", {' "': {"Oslo": 1}, "Oslo": {"x": 0.9, '",': 0.1}}, "null"),
        ("Oslo in rain", {' "': {"Oslo": 1}, "Oslo": {'"]}': 0.9, '",': 0.1}}, '"Oslo"'),
        ("to oslo in rain", {' "': {"Oslo": 0.99, "rain": 0.01}, "oslo": {'",': 1}}, '"oslo"'),
    ],
    ids=["in the text", "invented", "invented ending", "other punctuation", "other case"],
)
def test_a_string_that_the_mask_would_bend_becomes_null(source, wishes, city):
    assert write(NULLABLE, source, OPENS | wishes) == f'{{"city": {city}, "n": 1}}'


@pytest.mark.parametrize(
    ("kind", "wish", "result"),
    [
        (Annotated[str, Quoted], "x", ("city",)),
        (Annotated[str, Quoted], "Oslo", '{"city": "Oslo", "n": 1}'),
        (Annotated[Literal["Oslo", "Rome"], Quoted], "x", '{"city": "Oslo", "n": 1}'),
    ],
)
def test_a_required_quote_that_the_mask_chose_is_named(kind, wish, result):
    wishes = {'"city":': {' "': 1}, ' "': {"Oslo": 0.001} | {wish: 0.99}, "Oslo": {'",': 1}}
    assert write({"city": kind, "n": int}, "Oslo in rain", wishes) == result


def test_a_bare_number_ends_when_the_model_ends_it():
    assert write(int, "", {"42": {"": 1}, "4": {"2": 1}, "": {"4": 1}}) == "42"


@pytest.mark.parametrize(("period", "length"), [(3, 259), (100, 900), (128, 1152), (129, 1500)])
def test_a_loop_is_stopped_after_256_tokens_and_eight_rounds(period, length):
    answer = Answer(NETWORK, SimpleNamespace(vocabulary=VOCABULARY, stops={1}), 1500, lambda piece: None)
    steps = answer.write_freely(Context(), [0])
    next(steps)
    with pytest.raises(StopIteration) as end:
        while True:
            steps.send((torch.arange(VOCABULARY.vocab_size) == 2 + len(answer.tokens) % period).float())
    assert (len(answer.tokens), end.value.value.stop) == (length, Stop.BROKEN if period <= 128 else Stop.LENGTH)
