import json
import re
from typing import Annotated

import pytest
from pydantic import AfterValidator

from surefit import Extractor, Review, run_batch
from surefit.exchange import Mode, Reply, Stop, Usage
from surefit.testing import Scripted
from tests.large.support import ITEM, ORDER, Clerk, dice, once, order


def cut(text):
    return Reply(text, Stop.LENGTH)


@pytest.mark.parametrize("mode", [Mode.PROMPT, Mode.SCHEMA, Mode.TOOL])
def test_a_list_comes_whole_through_a_model_that_is_always_cut(mode):
    model = Clerk(right := order(2434), once(7, 2000), lambda: 12_000, mode=mode)
    outcome = Extractor(ORDER, model)("an order")
    assert (outcome.status, outcome.value) == ("rescued", right)
    assert model.written < 1.05 * len(json.dumps(right, ensure_ascii=False))


@pytest.mark.parametrize("seed", range(8))
def test_no_cut_repeat_or_slip_delivers_a_wrong_list(seed):
    rng, delivered = dice(seed), 0
    for _ in range(25):
        right, repeats = order(rng.randrange(5, 60)), rng.choice([0, 0.1, 0.5])
        right["items"] = [each for item in right["items"] for each in [item] * (1 + (rng.random() < repeats))]
        model = Clerk(
            right, cut=lambda: rng.randrange(150, 900), slip=lambda: rng.choice([0] * 8 + [-50, -2, -1, 1, 2, 3])
        )
        outcome = Extractor(ORDER, model, retries=6, fallback=lambda _: order(0))("an order")
        assert outcome.value == right or outcome.status == "fallback"
        delivered += outcome.value == right
    assert delivered >= 18


class Nested(Clerk):
    """Goes on from the item that it is shown, wherever that stands."""

    def send(self, request):
        self.requests.append(request)
        groups = self.right["groups"]
        if shown := re.search(r"its number \d+:\n(.*)", request.messages[-1].content):
            item = json.loads(shown[1])
            at = next(at for at, group in enumerate(groups) if item == group or item in group["items"])
            first = groups[at]
            if item != first:
                first = first | {"items": first["items"][max(first["items"].index(item) + self.slip(), 0) :]}
            groups = [first, *groups[at + 1 :]] if item != first else groups[max(at + self.slip(), 0) :]
        return self.reply(request, {"groups": groups})


@pytest.mark.parametrize("seed", range(4))
def test_nested_lists_are_gone_on_with_at_the_right_depth(seed):
    items = {"type": "array", "items": ITEM}
    group = {"type": "object", "properties": {"title": {"type": "string"}, "items": items, "page": {"type": "integer"}}}
    schema = {"type": "object", "properties": {"groups": {"type": "array", "items": group}}, "required": ["groups"]}
    rng, delivered = dice(seed), 0
    for _ in range(20):
        stock = iter(order(400)["items"])
        groups = [[next(stock) for _ in range(rng.choice([0, 1, 3, 40]))] for _ in range(rng.randrange(1, 9))]
        right = {"groups": [{"title": f"part {at}", "items": each, "page": at} for at, each in enumerate(groups)]}
        model = Nested(right, cut=lambda: rng.randrange(400, 900), slip=lambda: rng.choice([0] * 9 + [-2, 1, 2]))
        outcome = Extractor(schema, model, retries=6, fallback=lambda _: {"groups": []})("an order")
        assert outcome.value == right or outcome.status == "fallback"
        delivered += outcome.value == right
    assert delivered >= 17


def test_a_repeat_that_the_cut_hides_is_not_lost_to_a_model_that_starts_after_the_item():
    model = Scripted(cut('["a", "b", "c", '), ["c", "c", "d"], ["b", "c", "c", "d"])
    assert Extractor(list[str], model)("letters").value == ["a", "b", "c", "c", "d"]


@pytest.mark.parametrize("tail", [", ", ', "d'])
def test_a_reply_may_not_end_where_the_cut_one_went_on(tail):
    model = Scripted(cut('["a", "b", "c"' + tail), ["b", "c"], ["b", "c", "d"])
    assert Extractor(list[str], model)("letters").value == ["a", "b", "c", "d"]


@pytest.mark.parametrize("tail", [", ", ', {"title": "two", "ta'])
def test_nor_may_it_drop_the_outer_item_that_was_begun(tail):
    one, two = {"title": "one", "tags": [f"tag {number}" for number in range(40)]}, {"title": "two", "tags": []}
    end = one | {"tags": one["tags"][-1:]}
    model = Scripted(cut(f"[{json.dumps(one)}{tail}"), [end], [end, two])
    assert Extractor([{"title": str, "tags": list[str]}], model)("groups").value == [one, two]


def test_only_the_lists_that_were_kept_are_to_be_left_empty():
    model = Scripted(cut('{"c": [7], "b": [1, 2, 3, '), {"a": [5], "b": [2, 3, 4], "c": []})
    value = Extractor({"a": list[int], "b": list[int], "c": list[int]}, model)("numbers").value
    assert value == {"a": [5], "b": [1, 2, 3, 4], "c": [7]}
    assert re.findall(r"list (\w+) is kept whole", model.requests[1].messages[-1].content) == ["c"]


def test_validators_of_a_continued_answer_get_the_context():
    def known(tag, info):
        assert tag in info.context["tags"]
        return tag

    model = Scripted(cut('["a", "b", "c", '), ["b", "c", "d"])
    outcome = Extractor(list[Annotated[str, AfterValidator(known)]], model)("letters", context={"tags": "abcd"})
    assert outcome.value == list("abcd")


def test_the_problems_of_a_continued_answer_are_on_record():
    outcome = Extractor(ORDER, Clerk(order(100), once(7), lambda: 3000))("an order")
    assert "items[7].count" in [problem.path for each in outcome.attempts for problem in each.problems]


def test_a_cut_after_the_list_keeps_it():
    model = Scripted(cut('{"tags": ["a", "b"], "note": "it was lo'), {"tags": ["b"], "note": "long"})
    assert Extractor({"tags": list[str], "note": str}, model)("x").value == {"tags": ["a", "b"], "note": "long"}


def test_a_cut_reply_whose_json_closes_is_no_value():
    model = Scripted(cut('["a", "b", "c"]'), ["b", "c", "d"])
    assert Extractor(list[str], model)("letters").value == ["a", "b", "c", "d"]


def test_a_fallback_has_the_whole_items_as_its_draft(tmp_path):
    model = Clerk(right := order(100), cut=lambda: 1000, slip=lambda: 5)
    outcome = Extractor(ORDER, model, fallback=Review(), ledger=tmp_path / "l.db")("an order")
    assert (outcome.reason, outcome.problems[-1].path, len(model.requests)) == ("truncated", "items", 3)
    assert 15 < len(outcome.data["items"]) < 30
    assert outcome.data["items"] == right["items"][: len(outcome.data["items"])]


def test_a_model_that_loops_is_not_followed():
    model = Scripted(*[cut('["a", "b"' + ', "b"' * 50)] * 3)
    assert Extractor(list[str], model, fallback=lambda _: [])("letters").reason == "truncated"


def test_a_budget_that_ends_before_the_list_leaves_the_row_pending():
    model = Scripted(Reply('["a", "b", "c", "d', Stop.LENGTH, usage=Usage(100, 100)))
    model.max_output_tokens = 600
    assert run_batch(Extractor(list[str], model, max_tokens=600), ["letters"], token_budget=150).pending == 1
