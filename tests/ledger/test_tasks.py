from dataclasses import replace

import pytest

from surefit.ledger import Ledger
from surefit.review import Queue
from tests.ledger.stock import JOB, SCHEMA, answer_all, correction, inputs

WIDER = SCHEMA | {"properties": SCHEMA["properties"] | {"unit": {"type": "string"}}}
OTHER = {"type": "object", "properties": {"n": {"type": "string"}}}


def correct(ledger, job):
    answer_all(Ledger(ledger), inputs(1), job=job)
    Queue(ledger).resolve(1, {"n": 7})


def has_correction(ledger, **changes):
    job, store = replace(JOB, **changes), Ledger(ledger)
    looked_up = correction(store, job, "text 1", 1)
    (row,) = store.pending_rows(store.start_run(job, inputs(1)).id)
    assert (row.correction and row.correction[:5]) == (looked_up and looked_up[:5])
    return looked_up is not None


def test_a_correction_belongs_to_a_name_and_knows_where_it_came_from(ledger):
    correct(ledger, JOB)
    assert correction(Ledger(ledger), JOB, "text 1", 1)[:4] == (1, {"n": 7}, SCHEMA, False)
    assert correction(Ledger(ledger), replace(JOB, schema=WIDER), "text 1", 1)[:4] == (1, {"n": 7}, SCHEMA, True)
    assert [has_correction(ledger, name=name) for name in ("other", "", "counts")] == [False, False, True]


def as_migrated(ledger):
    Ledger(ledger).query("UPDATE tasks SET is_named = NULL")


@pytest.mark.parametrize(("schema", "is_same_task"), [(SCHEMA, True), (WIDER, True), (OTHER, False), ({}, False)])
@pytest.mark.parametrize("name", ["", "first"])
def test_a_task_of_format_1_is_known_by_its_fields_and_goes_to_one_job(ledger, schema, is_same_task, name):
    correct(ledger, replace(JOB, name=""))
    as_migrated(ledger)
    assert has_correction(ledger, schema=schema, name=name) == is_same_task
    assert has_correction(ledger, name="second") != is_same_task


def test_a_task_of_format_1_with_a_title_goes_only_to_that_name(ledger, caplog):
    titled = SCHEMA | {"title": "Count"}
    correct(ledger, replace(JOB, name="", schema=titled))
    as_migrated(ledger)
    assert not has_correction(ledger, schema=titled, name="other")
    assert '1 correction of the task "Count"' in caplog.text
    assert has_correction(ledger, schema=OTHER | {"title": "Count"}, name="Count")


def test_a_named_task_does_not_take_over_an_unnamed_one_with_its_fields(ledger, caplog):
    correct(ledger, replace(JOB, name=""))
    assert [has_correction(ledger, name=name, schema=WIDER) for name in ("second", "")] == [False, True]
    assert caplog.text.count('1 correction of the task "n"') == 1
    assert has_correction(ledger, name="n", schema=OTHER)


def test_a_new_task_is_told_of_the_corrections_that_another_has_for_its_fields(ledger, caplog):
    correct(ledger, JOB)
    store, renamed = Ledger(ledger), replace(JOB, name="renamed")
    answer_all(store, inputs(1), job=replace(JOB, name="unrelated", schema={"properties": {"mood": {}}}))
    answer_all(store, inputs(1), job=replace(JOB, instructions="Count."))
    assert not caplog.messages
    for _ in range(2):
        answer_all(store, inputs(1), job=renamed)
    store.record(replace(JOB, name="service"), "text 1", [])
    assert ['1 correction of the task "counts"' in message for message in caplog.messages] == [True, True]


def test_a_trial_gets_no_correction_and_leaves_the_queue_alone(ledger):
    correct(ledger, JOB)
    trial = replace(JOB, trial=True)
    assert not any(row.correction for row in Ledger(ledger).pending_rows(Ledger(ledger).start_run(trial, inputs(1)).id))
    answer_all(Ledger(ledger), inputs(1, 2), lambda row: None, job=trial)
    assert +Queue(ledger).states() == {"resolved": 1}
    assert Ledger(ledger).run().id == 1
