from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Annotated

import pytest
from pydantic import AfterValidator, BaseModel, SecretStr

from surefit import Contract, ContractError, Default, Extractor, Review
from surefit.batch import parse_batch
from surefit.ledger import Ledger
from surefit.ledger import documents as files
from surefit.ledger.audits import audit
from surefit.review import Conflict, InvalidCorrection, Queue
from surefit.testing import Scripted
from tests.ledger.stock import JOB, Row, answer_all, attempt, inputs, outcome
from tests.review.shop import BAD, GOOD, ORDERS, SCHEMA, Order, outcomes, run

ROWS = {1: ("A1 at 3.5", GOOD), 2: ("A1 for nothing", BAD), 3: ("hello", "Hello!")}
ORDER_ROWS = {1: ("an order", {"total": 0, "day": "2026-01-05"})}


def ids(queue, **filters):
    return [item.id for item in queue.items(**filters)]


def test_the_queue_is_filtered_and_counted(ledger):
    run(ledger, ROWS)
    with Queue(ledger) as queue:
        assert ids(queue) == [2, 3]
        assert ids(queue, reason="no_json") == [3]
        assert ids(queue, field="price") == [2]
        assert ids(queue, job=2) == []
        assert ids(queue, after=queue.find(2).row) == [3]
        assert queue.counts() == ({"schema": 1, "no_json": 1}, {"price": 1})


def test_a_missing_ledger_is_refused_and_not_created(ledger):
    with pytest.raises(ContractError, match="no ledger"):
        Queue(ledger)
    assert not ledger.exists()


def test_a_correction_is_recorded_and_merged_though_it_is_not_in_the_input(ledger):
    run(ledger, ROWS)
    with Queue(ledger, reviewer="王芳") as queue:
        assert queue.resolve("2", GOOD | {"code": "B2"})
        assert queue.dismiss(3, "not an order")
        assert ids(queue) == []
        (decision,) = queue.find(2).decisions
        assert decision.reviewer == "王芳"
        assert (datetime.now(UTC) - datetime.fromisoformat(decision.at)).total_seconds() < 60
        batch = run(ledger, ROWS)
        assert ids(queue) == []
    assert batch.tally.reused == 3
    assert outcomes(batch) == {1: ("first_pass", GOOD), 2: ("reviewed", GOOD | {"code": "B2"}), 3: ("fallback", None)}


@pytest.mark.parametrize(
    ("value", "path"), [(BAD, "price"), (GOOD | {"price": "3"}, "price"), (GOOD | {"extra": 1}, "extra"), (None, "")]
)
def test_a_bad_correction_is_refused_with_its_problems(ledger, value, path):
    run(ledger, ROWS)
    with Queue(ledger) as queue:
        with pytest.raises(InvalidCorrection) as caught:
            queue.resolve(2, value)
        assert [problem.path for problem in caught.value.problems] == [path]
        assert ids(queue) == [2, 3]


@pytest.mark.parametrize("price", [float("nan"), float("inf"), Decimal("1e999"), object()])
def test_what_is_not_json_is_refused(ledger, price):
    run(ledger, ROWS)
    with Queue(ledger) as queue, pytest.raises(ContractError, match="JSON"):
        queue.resolve(2, GOOD | {"price": price})


def test_rows_that_cannot_be_decided(ledger):
    run(ledger, ROWS)
    with Queue(ledger) as queue:
        with pytest.raises(ContractError, match="no row 9"):
            queue.resolve(9, GOOD)
        with pytest.raises(ContractError, match="not in the queue"):
            queue.dismiss(1, "spam")
        with pytest.raises(ContractError, match="reason"):
            queue.dismiss(2, " ")


@pytest.mark.parametrize(
    ("contract", "message"),
    [
        (None, "--schema"),
        (ORDERS.schema, "--schema"),
        (ORDERS.spec, "checks included"),
        (SCHEMA, "not the contract"),
        ({"total": int}, "not the contract"),
    ],
)
def test_a_job_that_needs_code_needs_its_own_contract(ledger, contract, message):
    run(ledger, ORDER_ROWS, ORDERS)
    with Queue(ledger, contract) as queue:
        with pytest.raises(ContractError, match=message):
            queue.resolve(1, {"total": 5, "day": "2026-01-05"})
        assert queue.dismiss(1, "needs no contract")


def test_checks_run_and_digits_are_kept(ledger):
    run(ledger, ORDER_ROWS, ORDERS)
    order = Order(total=Decimal("12345678901234567.10"), day=date(2026, 1, 5))
    with Queue(ledger, ORDERS) as queue:
        with pytest.raises(InvalidCorrection, match="Sundays"):
            queue.resolve(1, {"total": 5, "day": "2026-01-04"})
        queue.resolve(1, order)
    (outcome,) = run(ledger, ORDER_ROWS, ORDERS)
    assert str(outcome.value.total) == "12345678901234567.10"


def test_the_contract_of_a_quoted_run_is_recognised(ledger):
    contract = Contract({"name": str})
    run(ledger, {1: ("Ann", {"name": "Bob"})}, contract.quoting())
    with Queue(ledger, contract) as queue:
        assert queue.resolve(1, {"name": "Ann"})


def test_a_correction_that_a_new_check_refuses_waits_again(ledger):
    run(ledger, ORDER_ROWS, Order)
    with Queue(ledger, Order) as queue:
        queue.resolve(1, {"total": 5, "day": "2026-01-04"})
    run(ledger, ORDER_ROWS, ORDERS)
    with Queue(ledger, ORDERS) as queue:
        (item,) = queue.items()
        assert item.draft["day"] == "2026-01-04"
        assert queue.resolve(item, {"total": 5, "day": "2026-01-05"})
        assert ids(queue) == []


def test_an_ambiguous_id_is_refused_and_a_correction_stays_with_its_text(ledger):
    run(ledger, {1: ("A1", BAD)})
    run(ledger, {1: ("A1, edited", BAD)})
    with Queue(ledger) as queue:
        with pytest.raises(ContractError, match=r"(?s)ambiguous.*--call 1.*--call 2"):
            queue.resolve(1, GOOD)
        queue.resolve(queue.find(1, call=1), GOOD)
        with pytest.raises(ContractError, match="ambiguous"):  # or repeating the command would hit the other row
            queue.resolve(1, GOOD)
    assert outcomes(run(ledger, {1: ("A1, edited", BAD)}))[1][0] == "fallback"
    assert outcomes(run(ledger, {1: ("A1", BAD)}))[1][0] == "reviewed"


def test_a_decision_is_changed_only_by_reopening(ledger):
    run(ledger, ROWS)
    with Queue(ledger, reviewer="ann") as queue:
        stale = queue.find(2)
        queue.resolve(2, GOOD)
        assert not queue.resolve(2, GOOD)
        for row in (2, stale):
            with pytest.raises(Conflict, match="resolved by ann"):
                queue.resolve(row, GOOD | {"price": 4})
        run(ledger, ROWS)
        assert queue.reopen(2)
        assert not queue.reopen(2)
        with pytest.raises(Conflict):
            queue.dismiss(stale, "spam")
        queue.resolve(2, GOOD | {"price": 4})
    assert outcomes(run(ledger, ROWS))[2] == ("reviewed", GOOD | {"price": 4})


def test_a_decision_that_comes_while_a_row_is_read_is_not_overwritten(ledger, monkeypatch):
    answer_all(Ledger(ledger), inputs(1))
    queue, read_attempts = Queue(ledger), Ledger.attempts_of

    def with_a_rival(store, entry):
        monkeypatch.undo()
        Queue(ledger).resolve(1, {"n": 2})
        return read_attempts(store, entry)

    item = queue.find(1)
    monkeypatch.setattr(Ledger, "attempts_of", with_a_rival)
    with pytest.raises(Conflict):
        queue.resolve(queue.at(item.row), {"n": 3})
    assert queue.find(1).correction.value == {"n": 2}


def test_a_context_that_the_ledger_cannot_keep_is_given_again(ledger):
    def in_time(value, context):
        return value["year"] <= context["today"].year

    contract, today = Contract({"year": int}, checks=[in_time]), {"today": date(2026, 1, 1)}
    Extractor(contract, Scripted({"year": 2020}), ledger=ledger)("text", id=1, context=today)
    queue = Queue(ledger, contract)
    with pytest.raises(ContractError, match=r"^A check reads context\['today'\]"):
        queue.resolve(1, {"year": 2021})
    with pytest.raises(InvalidCorrection):
        queue.resolve(1, {"year": 2027}, context=today)
    assert queue.resolve(1, {"year": 2021}, context=today)


def test_a_withdrawn_correction_is_the_draft_only_until_the_next_run(ledger):
    answer_all(Ledger(ledger), inputs(1))
    queue = Queue(ledger)
    queue.resolve(1, {"n": 2})
    queue.reopen(1)
    assert queue.find(1).draft == {"n": 2}
    answer_all(Ledger(ledger), inputs(1))
    queue.sample(1)
    assert (queue.find(1).draft, queue.find(1).correction) == ({"n": 1}, None)


def test_of_reviewers_at_once_one_wins(ledger):
    run(ledger, ROWS)

    def decide(price):
        with Queue(ledger) as queue:
            try:
                return queue.resolve(2, GOOD | {"price": price})
            except Conflict:
                return False

    with ThreadPoolExecutor(8) as pool:
        won = list(pool.map(decide, range(8)))
    assert won.count(True) == 1
    assert outcomes(run(ledger, ROWS))[2][1]["price"] == won.index(True)


def test_single_calls_wait_too_and_the_draft_is_the_best_attempt(ledger):
    model = Scripted({"price": -1}, {"code": "A1", "price": 1, "day": None, "colour": "red"}, "sorry")
    Extractor(SCHEMA, model, fallback=Review(), ledger=ledger)([{"role": "user", "content": "A1"}])
    with Queue(ledger) as queue:
        (item,) = queue.items()
    assert (item.id, item.text, item.draft) == ("call-1", "user: A1", {"code": "A1", "price": 1, "day": None})


def test_a_reply_that_could_not_be_parsed_is_corrected_alike(ledger):
    replies = [{"id": 1, "text": [{"name": "Ann", "role": "chair"}]}]
    parse_batch(replies, SCHEMA, source=False, ledger=ledger)
    with Queue(ledger) as queue:
        assert "chair" in queue.find(1).text
        queue.resolve(1, GOOD)
    assert outcomes(parse_batch(replies, SCHEMA, source=False, ledger=ledger)) == {1: ("reviewed", GOOD)}


def test_a_row_filled_by_a_default_waits(ledger):
    run(ledger, ROWS, fallback=Default(GOOD))
    with Queue(ledger) as queue:
        assert ids(queue) == [2, 3]


def test_the_queue_holds_what_the_latest_run_left_and_each_row_once(ledger):
    run(ledger, ROWS | {4: ROWS[2]})
    run(ledger, ROWS | {4: ROWS[2], 3: ("hello", GOOD | {"code": "hello"})}, instructions="Try harder.")
    with Queue(ledger) as queue:
        assert [(item.id, item.run.id) for item in queue.items()] == [(2, 2), (4, 2)]
        queue.resolve(4, GOOD)
        assert queue.states() == {"waiting": 1, "resolved": 1, "dismissed": 0, "accepted": 2}


def test_an_accepted_row_is_corrected_and_a_reopened_one_is_back_at_once(ledger):
    run(ledger, ROWS)
    with Queue(ledger) as queue:
        assert (queue.find(1).draft, queue.reopen(1)) == (GOOD, False)
        queue.resolve(1, GOOD | {"price": 35})
        assert outcomes(run(ledger, ROWS))[1] == ("reviewed", GOOD | {"price": 35})
        assert ids(queue, state="resolved") == [1]
        queue.reopen(1)
        assert (ids(queue, reason="reopened"), queue.current(queue.find(1).key).draft["price"]) == ([1], 35)
        assert outcomes(run(ledger, ROWS))[1] == ("first_pass", GOOD)
        assert ids(queue, state="accepted") == [1]


def test_another_spelling_of_a_typed_value_confirms_it(ledger):
    rows = {n: (f"order {n}", '{"total": 1.10, "day": "2026-01-05"}') for n in (1, 2)}
    run(ledger, rows, Order)
    with Queue(ledger, Order) as queue:
        queue.sample(2)
        queue.resolve(1, {"total": "1.1", "day": "2026-01-05"})
        queue.resolve(2, {"total": 11, "day": "2026-01-05"})
        assert audit(queue.ledger, 1)[:2] == (2, 1)


def test_a_model_instance_is_stored_as_it_was_given_or_refused(ledger):
    class Login(BaseModel):
        password: SecretStr

    class Payment(BaseModel):
        cents: Annotated[int, AfterValidator(lambda yuan: yuan * 100)]

    run(ledger, {1: ("a", "?")}, Login)
    run(ledger, {2: ("b", "?")}, Payment)
    with Queue(ledger, Login, Payment) as queue:
        queue.resolve(1, Login(password="hunter2"))
        assert queue.find(1).correction.value == {"password": "hunter2"}
        with pytest.raises(ContractError, match="correction"):
            queue.resolve(2, Payment(cents=2))


def test_checks_see_the_rows_cells(ledger):
    contract = Contract(SCHEMA, checks=[lambda value, context: value["price"] <= context["limit"]])
    answer_all(Ledger(ledger), [Row(1, "a", {"limit": 3}, 1)], lambda row: None, replace(JOB, schema=SCHEMA))
    with Queue(ledger, contract) as queue:
        with pytest.raises(InvalidCorrection):
            queue.resolve(1, GOOD)
        assert queue.resolve(1, GOOD | {"price": 3})


def test_a_contract_for_one_task_locks_no_other(ledger):
    run(ledger, ORDER_ROWS, ORDERS)
    run(ledger, ROWS)
    with Queue(ledger, ORDERS) as queue:
        assert queue.resolve(2, GOOD)
        assert queue.resolve(1, {"total": 5, "day": "2026-01-05"})


def test_filters_by_task_file_and_search(ledger):
    store, texts = (
        Ledger(ledger),
        {"T-1": '100% "Cotton"\n杭州', "T-2": "100 a_b\\c", "X": {"file": "a", "sha256": "f"}},
    )
    answer_all(store, inputs(*texts, text=texts.get), lambda row: None, source="/data/may.csv")
    answer_all(store, inputs("T-1"), lambda row: None, replace(JOB, name="other"), source="/data/june.csv")
    files.keep_reading(store, "f", "ocr", files.StoredText("发票"))
    with Queue(ledger) as queue:
        assert (queue.tasks(), queue.files()) == (["counts", "other"], ["/data/may.csv", "/data/june.csv"])
        assert ids(queue, task="other") == ids(queue, file="june.csv") == ["T-1"]
        assert queue.find("T-1", file="/data/may.csv").task == queue.find("T-1", task="counts").task == "counts"
        found = {"t-": ["T-1", "T-2"], "0%": ["T-1"], '"cotton"\n杭': ["T-1"], "_b\\": ["T-2"], "票": ["X"], "1_0": []}
        assert {words: ids(queue, task="counts", search=words) for words in found} == found
        for filters in ({"task": "typo"}, {"file": "typo.csv"}, {"state": "typo"}):
            with pytest.raises(ContractError, match="typo"):
                ids(queue, **filters)


def test_the_least_sure_come_first_across_pages(ledger):
    store, doubts = Ledger(ledger), [None, *(n * 7 % 10 / 10 for n in range(150))]
    for id, doubt in enumerate(doubts):
        store.record(JOB, str(id), [attempt()], outcome(attempt(), confidence={"n": doubt} if id else {}), id=id)
    with Queue(ledger) as queue:
        expected = [*sorted(range(1, 151), key=doubts.__getitem__), 0]
        assert ids(queue, by_confidence=True) == expected
        assert ids(queue, by_confidence=True, after=queue.find(expected[20]).row) == expected[21:]
        assert ids(queue) == list(range(151))


def test_a_number_means_the_row_that_has_it_now(ledger):
    for texts in ("ab", "ba"):
        answer_all(Ledger(ledger), [Row(n, text, {}, n) for n, text in enumerate(texts, 1)], lambda row: None)
    with Queue(ledger) as queue:
        assert [queue.find(n).text for n in (1, 2)] == ["b", "a"]
