from surefit import Extractor
from surefit.batch import run_batch
from surefit.replay import export
from surefit.review import Queue


def fail(ledger, contract, name):
    run_batch(Extractor(contract, lambda messages: "No.", name=name, ledger=ledger), ["text"])
    queue = Queue(ledger, contract)
    return queue, queue.find(1, task=name)


def expected(exported):
    return [case.expected for case in exported.cases.cases.values()]


def test_a_set_takes_no_correction_of_another_task_that_shares_its_job(ledger, tmp_path):
    for number, name in enumerate(("one", "two"), 1):
        queue, item = fail(ledger, {"n": int}, name)
        queue.resolve(item, {"n": number})
    exported = export(ledger, tmp_path / "one.jsonl", run=1)
    assert (expected(exported), exported.left_out) == ([{"n": 1}], [2])


def test_a_set_expects_no_field_that_its_contract_has_lost(ledger, tmp_path):
    queue, item = fail(ledger, {"n": int, "old": int}, "one")
    queue.resolve(item, {"n": 1, "old": 1})
    fail(ledger, {"n": int}, "one")
    assert expected(export(ledger, tmp_path / "one.jsonl")) == [{"n": 1}]
