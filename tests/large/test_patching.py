import json
from decimal import Decimal
from typing import Annotated

import pytest
from pydantic import BaseModel, field_validator

from surefit import CheckError, Contract, Extractor, Item, Quoted, Restart, Review, run_batch
from surefit.exchange import Mode, Reply, Stop
from surefit.testing import Scripted
from tests.large.support import ORDER, Clerk, dice, once, order

MODES = [Mode.PROMPT, Mode.SCHEMA, Mode.TOOL]


def spoilt(right, **items):
    return right | {"items": [items.get(f"at{index}", item) for index, item in enumerate(right["items"])]}


@pytest.mark.parametrize("mode", MODES)
def test_only_the_wrong_items_are_asked_for_again(mode):
    model = Clerk(right := order(300), once(17, 250), mode=mode)
    outcome = Extractor(ORDER, model)("an order")
    assert (outcome.status, outcome.value) == ("rescued", right)
    assert [each.question.kind for each in outcome.attempts] == ["answer", "patch"]
    assert list(model.requests[1].answer.form.schema["properties"]) == ["items.17", "items.250"]
    assert model.written < 1.02 * len(json.dumps(right, ensure_ascii=False))


def test_with_random_slips_a_call_is_right_or_falls_back():
    right, rng = order(200), dice(1)
    extract = Extractor(ORDER, Clerk(right, lambda index: rng.random() < 0.01), fallback=lambda outcome: right)
    outcomes = [extract("an order") for _ in range(50)]
    assert all(each.value == right for each in outcomes)
    assert sum(each.status != "fallback" for each in outcomes) >= 49


def test_a_fallback_keeps_every_good_part_and_names_the_rest(tmp_path):
    first = once(5)
    model = Clerk(right := order(100), lambda index: index == 9 or first(index))
    outcome = Extractor(ORDER, model, fallback=Review(), ledger=tmp_path / "l.db")("an order")
    assert outcome.data == spoilt(right, at9=right["items"][9] | {"count": -1})
    assert ([each.path for each in outcome.problems], len(model.requests)) == (["items[9].count"], 3)


def test_the_next_model_starts_afresh_once_the_patches_are_spent():
    right = order(100)
    outcome = Extractor(ORDER, [Clerk(right, lambda index: index == 9), Clerk(right)])("an order")
    assert (outcome.value, [each.rank for each in outcome.attempts]) == (right, [0, 0, 0, 1])


def test_null_takes_out_an_item_that_is_not_in_the_input():
    names = [f"product {number:03}" for number in range(150)]
    model = Scripted({"names": [*names[:9], "made up", *names[9:]]}, {"names.9": None})
    assert Extractor({"names": list[Annotated[str, Quoted]]}, model)("; ".join(names)).value == {"names": names}


def test_a_copy_of_another_item_is_no_patch():
    items = (right := order(100))["items"]
    model = Scripted(spoilt(right, at7=items[7] | {"count": "x"}), {"items.7": items[8]}, {"items.7": items[7]})
    assert Extractor(ORDER, model)("an order").value == right
    assert "a copy of another item" in model.requests[2].messages[-1].content


@pytest.mark.parametrize("insists", [False, True])
def test_null_for_an_item_whose_words_are_in_the_input_is_questioned(insists):
    items = [{"name": f"product {number:03}", "count": number} for number in range(100)]
    second = [] if insists else [items[7]]
    model = Scripted([*items[:7], items[7] | {"count": "x"}, *items[8:]], {"7": None}, {"7": (second or [None])[0]})
    outcome = Extractor([{"name": Annotated[str, Quoted], "count": int}], model)(json.dumps(items))
    assert (outcome.value, len(model.requests)) == ([*items[:7], *second, *items[8:]], 3)


def test_a_missing_part_gets_the_token_limit_of_a_whole_answer():
    names = [f"product {number:03}" for number in range(150)]
    model = Scripted({"old": names}, {"new": names})
    assert Extractor({"old": list[str], "new": list[str]}, model, max_tokens=3000)("names").value["new"] == names
    assert model.requests[1].max_tokens == 3000


def test_a_check_may_name_several_parts():
    def adds_up(value):
        if sum(item["count"] for item in value["items"]) != value["total"]:
            raise CheckError("the counts do not add up", ["items[3]", "total"])

    right = order(100)
    model = Scripted(right | {"total": 1}, {"items.3": right["items"][3], "total": right["total"]})
    assert Extractor(Contract(ORDER, checks=[adds_up]), model)("an order").value == right


def test_a_problem_with_no_place_is_asked_whole_from_the_patched_answer():
    right = order(100)
    contract = Contract(ORDER, checks=[lambda value: value["total"] == right["total"]])
    model = Scripted(spoilt(right, at2=7) | {"total": 1}, {"items.2": right["items"][2]}, right)
    assert Extractor(contract, model)("an order").value == right
    assert json.loads(model.requests[2].messages[-2].content) == right | {"total": 1}


@pytest.mark.parametrize("wrong", [spoilt(order(5), at1=7), order(100) | {"items": [7] * 900}])
def test_a_small_answer_or_one_that_is_mostly_wrong_is_asked_whole(wrong):
    outcome = Extractor(ORDER, Scripted(wrong, order(5)))("an order")
    assert [each.question.kind for each in outcome.attempts] == ["answer", "answer"]


def test_feedback_on_a_whole_answer_covers_every_failing_part():
    model = Scripted({"a": ["x"] * 90, "b": "y"}, {"a": [], "b": 1})
    Extractor({"a": list[int], "b": int}, model)("numbers")
    feedback = model.requests[1].messages[-1].content
    assert all(each in feedback for each in ("- a[59]: ", "30 more in a[]", "1 more in b"))


def test_a_whole_answer_in_place_of_a_patch_counts_but_a_short_one_does_not():
    right = order(100)
    assert Extractor(ORDER, Scripted(spoilt(right, at2=7), order(1), right))("an order").value == right


def test_a_refused_patch_ends_the_call():
    model = Scripted(spoilt(order(100), at2=7), Reply("no", Stop.REFUSED))
    assert Extractor(ORDER, [model, Scripted()], fallback=lambda _: order(1))("an order").reason == "refused"


def test_a_patch_keeps_a_decimals_digits():
    digits = "12345678901234567890.120"
    model = Scripted({"amounts": ["x", *["1000000.50"] * 200]}, f'{{"amounts.0": {digits}}}')
    assert str(Extractor({"amounts": list[Decimal]}, model)("amounts").value["amounts"][0]) == digits


@pytest.mark.parametrize("cut", [None, 2000])
def test_a_run_goes_on_from_the_stored_replies(tmp_path, cut):
    def run(retries):
        model = Clerk(order(100), once(3) if retries == 0 else lambda index: False, lambda: cut)
        [outcome] = run_batch(Extractor(ORDER, model, retries=retries), ["an order"], ledger=tmp_path / "l.db")
        return outcome, [each.messages[-1].content for each in model.requests]

    assert run(0)[0].status == "fallback"
    outcome, asked = run(2)
    assert outcome.value == order(100)
    assert asked and "an order" not in asked
    assert (run(3)[0].value, run(3)[1]) == (order(100), [])


class Line(BaseModel):
    name: str
    count: int

    @field_validator("count")
    @classmethod
    def _not_negative(cls, count):
        if count < 0:
            raise ValueError("too few")
        return count


class Order(BaseModel):
    shop: str
    items: list[Line]
    total: int


def items_of(events):
    items = {}
    for event in events:
        if isinstance(event, Restart):
            items.clear()
        elif isinstance(event, Item):
            assert event.path not in items
            items[event.path] = event.value
    return items


@pytest.mark.parametrize("cut", [None, 1500])
def test_a_stream_gives_each_valid_item_once(cut):
    *events, outcome = Extractor(Order, Clerk(order(100), once(3), lambda: cut)).stream("an order")
    assert items_of(events) == {f"items[{index}]": item for index, item in enumerate(outcome.value.items)}
    assert not any(isinstance(event, Restart) for event in events)


def test_an_item_comes_before_the_reply_has_ended_and_never_half():
    stream = Extractor(Order, Scripted(order(3))).stream("an order")
    first = next(event for event in stream if isinstance(event, Item))
    assert first.value == Line(**order(3)["items"][0])
    assert "total" not in next(stream).data


def test_a_stream_starts_again_if_a_patch_moves_its_items():
    *events, outcome = Extractor(ORDER, Scripted(spoilt(order(60), at2=7), {"items.2": None})).stream("an order")
    assert list(items_of(events).values()) == outcome.value["items"] == order(60)["items"][:2] + order(60)["items"][3:]
