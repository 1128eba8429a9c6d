import random
from dataclasses import replace

import pytest

from surefit.base.rates import rate
from surefit.exchange.outcome import NO_VALUE
from surefit.ledger import Ledger, labels
from surefit.ledger.audits import Audit, audit
from surefit.review import Queue
from tests.ledger.stock import JOB, SCHEMA, answer_all, attempt, inputs, outcome


def test_only_drawn_rows_count(ledger):
    store, queue = Ledger(ledger), Queue(ledger)
    run = answer_all(store, inputs(*range(20)), lambda row: {"n": 1} if row.id else None)
    queue.resolve(0, {"n": 5})
    queue.resolve(1, {"n": 5})
    assert audit(store, run.id) == Audit()
    assert queue.sample(5) == 5
    confirmed, wrong, dismissed, withdrawn, _ = drawn = list(queue.items())
    assert {(item.reason, item.draft["n"]) for item in drawn} == {("audit", 1)}
    queue.resolve(confirmed, {"n": 1})
    queue.resolve(wrong, {"n": 2})
    queue.dismiss(dismissed, "cannot tell")
    queue.resolve(withdrawn, {"n": 3})
    queue.reopen(withdrawn.id)
    assert queue.sample(100) == 13
    assert audit(store, run.id)[:6] == (3, 2, rate(2, 19).low, rate(18, 19).high, 15, 16)

    other_rows = answer_all(store, inputs(99))
    other_prompt = store.start_run(replace(JOB, instructions="other"), inputs(*range(20)))
    assert [audit(store, each.id) for each in (other_rows, other_prompt)] == [Audit(), Audit()]

    audited = labels.audited(store, JOB)
    assert len(audited) == 20
    assert [(text, label["n"]) for text, _, label in audited if label is not NO_VALUE] == [
        ("text 0", 5),
        ("text 1", 5),
        (confirmed.text, 1),
        (wrong.text, 2),
    ]
    assert [text for text, _ in labels.reviewed(store, JOB)] == ["text 0", "text 1", confirmed.text, wrong.text]
    assert labels.reviewed(store, replace(JOB, name="other")) == []
    assert labels.reviewed(store, replace(JOB, schema=SCHEMA | {"required": ["n", "unit"]})) == []


def test_a_sample_under_one_calibration_says_nothing_of_another(ledger):
    store, queue = Ledger(ledger), Queue(ledger)
    answer_all(store, inputs(1), job=replace(JOB, calibration={"max_error": 0.1}))
    queue.sample(1)
    queue.resolve(1, {"n": 1})
    assert audit(store, 1).checked == 1
    assert audit(store, answer_all(store, inputs(1)).id).checked == 0


def test_the_rows_that_a_model_answered(ledger):
    store = Ledger(ledger)
    answer_all(store, inputs(0, 1, 2), lambda row: {"n": 1} if row.id else None)
    Queue(ledger).resolve(2, {"n": 5})
    assert [labels.answered_by(store, JOB, model) for model in ("m", "other")] == [[("text 1", {"n": 1})], []]


def test_every_row_is_as_likely_to_be_drawn(ledger):
    answer_all(Ledger(ledger), inputs(*range(1000)))
    queue = Queue(ledger)
    queue.sample(400)
    quarters = [item.id // 250 for item in queue.items()]
    assert all(60 < quarters.count(quarter) < 140 for quarter in range(4))  # five standard deviations


@pytest.mark.parametrize("checked", [30, 100, 400])
def test_the_interval_covers_the_true_rate_about_95_times_in_100(checked):
    dice, covered = random.Random(checked), []
    for _ in range(2000):
        truth = dice.uniform(0, 0.5)
        _, low, high = rate(sum(dice.random() < truth for _ in range(checked)), checked)
        covered.append(low <= truth <= high)
    assert 0.935 < sum(covered) / len(covered) < 0.97


def test_a_sample_is_of_one_run_or_of_all_days_single_calls(ledger):
    store, queue = Ledger(ledger), Queue(ledger)
    for day in (1, 2):
        Ledger(ledger).record(JOB, f"day {day}", [attempt({"n": 1})], outcome(attempt({"n": 1})))
        store.query("UPDATE runs SET started = '2020-01-01'")
    answer_all(store, inputs(1, 2, 3), source="may.csv")
    answer_all(store, inputs(4), source="june.csv")
    assert [queue.sample(9, run) for run in (None, queue.latest_run(file="may.csv").id, 2)] == [1, 3, 2]
    assert [audit(store, run).waiting for run in (1, 2, 3, 4)] == [2, 2, 3, 1]


def test_a_chat_of_one_question_is_labelled_by_its_text(ledger):
    store = Ledger(ledger)
    chat = [{"role": role, "content": role[0]} for role in ("system", "user", "assistant", "user")]
    for turns in (chat[:2], chat):
        Queue(ledger).resolve(store.record(JOB, turns, [attempt()], outcome(attempt())), {"n": 1})
    assert [text for text, _ in labels.reviewed(store, JOB)] == ["u", "system: s\nuser: u\nassistant: a\nuser: u"]
