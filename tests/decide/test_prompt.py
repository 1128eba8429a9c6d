from typing import Annotated

from pydantic import Field

from surefit import Contract, Extractor, Quoted
from surefit.testing import Scripted

SPEC = {"city": Annotated[str, Field(description="城市名")]}


def system_message(contract, **options):
    model = Scripted({"city": "a"})
    Extractor(contract, model, **options)("input a")
    return model.requests[0].messages[0].content


def test_the_model_sees_the_instructions_and_the_descriptions():
    text = system_message(SPEC, instructions="Be exact.")
    assert all(part in text for part in ("Be exact.", "城市名", "exactly one JSON value"))


def test_abstaining_is_offered_only_where_there_is_no_empty_answer():
    assert "cannot_answer" in system_message(SPEC)
    assert "cannot_answer" not in system_message({"city": str | None})
    assert "cannot_answer" not in system_message(Contract(SPEC, may_abstain=False))


def test_examples_are_turns_that_every_call_shares():
    model = Scripted({"city": "a"})
    Extractor(SPEC, model, examples=[("杭州", {"city": "杭州"}), {"text": "hello", "expected": None}])("input")
    request = model.requests[0]
    turns = [message.content for message in request.messages[1:]]
    assert turns == ["杭州", '{"city": "杭州"}', "hello", '{"cannot_answer": true}', "input"]
    assert request.shared == 5


def test_the_offer_to_abstain_comes_before_the_schema():
    text = system_message(SPEC)
    assert text.index("instead of guessing") < text.index("JSON Schema")


def test_quoting_is_told_in_words():
    text = system_message({"city": Annotated[str, Quoted]})
    assert (text.count("Copied exactly from the input"), text.count("x-quoted")) == (1, 0)
