"""Cases whose answer is in no one reply, or whose text alone does not say what was asked."""

import json

import pytest

from surefit import Contract, Extractor, Review, run_batch
from surefit.exchange import Mode
from surefit.replay import export, replay
from surefit.review import Queue
from surefit.testing import Scripted
from tests.large.support import ORDER, Clerk, once, order


@pytest.fixture
def path(tmp_path):
    return tmp_path / "regression.jsonl"


def format_of(path):
    return json.loads(path.read_text("utf-8").splitlines()[0])["surefit_regression_set"]


@pytest.mark.parametrize("mode", [Mode.PROMPT, Mode.TOOL])
@pytest.mark.parametrize(("spoiled", "cut"), [((3, 50), None), ((), 1500), ((70,), 1500)])
def test_a_patched_or_continued_answer_replays(ledger, path, spoiled, cut, mode):
    right = order(100)
    extractor = Extractor(ORDER, Clerk(right, once(*spoiled), lambda: cut, mode=mode))
    run_batch(extractor, ["the order"], ledger=ledger)
    [case] = export(ledger, path).cases.cases.values()
    assert case.baseline.value == right and len(case.replies) > 1 and format_of(path) == 2

    result = replay(path, extractor)
    assert (result.changes, result.rates["validation_rate"]) == ([], 1)
    stricter = Contract(ORDER, checks=[lambda value: len(value["items"]) < 100])
    assert len(replay(path, extractor.replace(contract=stricter)).regressions) == 1


def test_a_looser_contract_still_finds_the_patch(ledger, path):
    class Sloppy(Clerk):
        def _item(self, index):
            return super()._item(index) | ({"count": -5} if index == 9 and len(self.requests) == 1 else {})

    run_batch(Extractor(ORDER, Sloppy(order(100), once(3))), ["the order"], ledger=ledger)
    export(ledger, path)
    looser = json.loads(json.dumps(ORDER).replace('"minimum": 0', '"minimum": -1'))
    assert replay(path, looser).changes == []


def test_a_given_reply_replays(ledger, path):
    Extractor({"n": int}, Scripted({"n": 2}), ledger=ledger)("two", reply='{"n": "some"}')
    [case] = export(ledger, path).cases.cases.values()
    assert (case.baseline.status, case.baseline.value) == ("rescued", {"n": 2})
    assert replay(path, {"n": int}).changes == []


def test_an_update_replays_on_the_value_that_existed(ledger, path):
    spec, model = {"name": str, "age": int}, Scripted({"age": "old"}, {"age": 31}, {"age": "old"}, {"age": 31})
    extractor = Extractor(spec, model, ledger=ledger)
    for name in ("Wen", "Li"):
        extractor("I am 31 now", existing={"name": name, "age": 30})
    cases = export(ledger, path).cases.cases.values()
    assert sorted(tuple(case.baseline.value.values()) for case in cases) == [("Li", 31), ("Wen", 31)]
    assert replay(path, spec).changes == []
    live = replay(path, Extractor(spec, Scripted({"age": 31}, {"age": 31})), live=True)
    assert [change.kind for change in live.changes] == ["better", "better"]


def test_one_callers_correction_is_not_the_label_of_another(ledger, path):
    contract = Contract({"account": str}, checks=[lambda value, context: value["account"] == context["user"]])
    extractor = Extractor(contract, lambda messages: '{"account": "?"}', fallback=Review(), ledger=ledger)
    for user in "ab":
        extractor("my account", id=user, context={"user": user})
    with Queue(ledger, contract) as queue:
        queue.resolve("b", {"account": "b"})
    cases = {case.context["user"]: case.to_json().get("expected") for case in export(ledger, path).cases.cases.values()}
    assert cases == {"a": None, "b": {"account": "b"}}
