import pytest

from surefit import Extractor, ProviderError
from surefit.batch import run_batch
from surefit.exchange import Mode
from surefit.report import report
from surefit.review import Queue
from surefit.testing import Reply, Stop
from tests.report.runs import BAD, GOOD, OUTAGE, SCHEMA, InTurn, advice, run

CUT = Reply("{", Stop.LENGTH)


def kinds(ledger):
    return [each.kind for each in report(ledger).advice]


def test_a_clean_run_gets_no_advice():
    assert advice(run([[GOOD]] * 3)) == {}


def test_advice_names_the_token_limit_that_was_enough():
    assert "--max-tokens 400" in advice(run([[Reply("{", Stop.LENGTH), GOOD]], max_tokens=100))["token_limit", ""]


def test_advice_to_describe_a_field_only_where_it_has_no_description():
    assert ("describe", "degrees") in advice(run([[BAD, GOOD]]))
    described = SCHEMA | {"properties": {"degrees": {"type": "number", "description": "Celsius"}}}
    assert advice(run([[BAD, GOOD]], schema=described)).keys() == {("example", "degrees"), ("mode", "")}


def test_advice_to_flatten_and_to_unpin_the_mode():
    schema = SCHEMA
    for name in ("now", "sky"):
        schema = {"type": "object", "properties": {name: schema}}
    found = advice(run([['{"sky": {"now": {}}}', "{}"]], schema=schema, mode="prompt"))
    assert ("flatten", "sky.now") in found
    assert "leave out --mode" in found["mode", ""]


@pytest.mark.parametrize(
    ("limit", "words"), [(100, "--max-tokens 200."), (400, "--max-tokens 500."), (500, "Even 500")]
)
def test_no_token_limit_above_the_models_cap(limit, words):
    batch = run([[CUT]], max_tokens=limit, retries=0, abilities={"max_output_tokens": 500})
    assert words in advice(batch)["token_limit", ""]


def test_a_token_limit_that_is_in_force_is_not_advised_again(ledger):
    run([[CUT, GOOD]], ledger, max_tokens=100)
    run([[]], ledger, max_tokens=400)
    assert "token_limit" not in kinds(ledger)


def test_an_empty_reply_is_not_blamed_on_the_input():
    assert "were not empty" in advice(run([["", ""]]))["empty", ""]
    assert advice(run([[]], texts=[" "])).keys() == {("empty_input", "")}


def test_prose_in_spite_of_a_schema():
    assert ("unenforced", "") in advice(run([["Sure!", "Gladly!"]], abilities={"modes": (Mode.SCHEMA,)}))


def test_nobody_is_sent_to_an_empty_queue(ledger):
    run([[BAD, BAD]], ledger)
    assert "review" in kinds(ledger)
    with Queue(ledger) as queue:
        queue.dismiss(1, "spam")
    assert "review" not in kinds(ledger)


def test_a_key_with_dots_is_no_nesting():
    schema = {"type": "object", "properties": {"a.b.c": {"type": "number"}}}
    assert [kind for kind, _ in advice(run([[{"a.b.c": "x"}, {}]], schema=schema))] == ["mode", "describe"]


def test_pending_rows_are_explained_by_their_cause(ledger, quick_backoff):
    run([OUTAGE], ledger)
    assert kinds(ledger) == ["outage"]
    with pytest.raises(ProviderError):
        run([[ProviderError("The key is not valid.")]], ledger)
    (found,) = report(ledger).advice
    assert (found.kind, found.finding) == ("error", "The run stopped with 1 row left: The key is not valid.")


def test_a_run_that_is_still_going_is_left_to_finish(ledger):
    seen = []

    def replies():
        seen.extend(kinds(ledger))
        yield GOOD

    run_batch(Extractor(SCHEMA, InTurn(replies())), ["x"], ledger=ledger)
    assert (seen, kinds(ledger)) == (["running"], [])
