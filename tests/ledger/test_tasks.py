from dataclasses import replace

import pytest

from surefit.ledger import Ledger
from surefit.review import Queue
from tests.ledger.stock import JOB, SCHEMA, answer_all, inputs

WIDER = SCHEMA | {"properties": SCHEMA["properties"] | {"unit": {"type": "string"}}}
OTHER = {"type": "object", "properties": {"n": {"type": "string"}}}


def correct(ledger, job):
    answer_all(Ledger(ledger), inputs(1), job=job)
    Queue(ledger).resolve(1, {"n": 7})


def has_correction(ledger, **changes):
    job, store = replace(JOB, **changes), Ledger(ledger)
    looked_up = store.correction(job, "text 1")
    (row,) = store.pending_rows(store.start_run(job, inputs(1)).id)
    assert row.correction == looked_up
    return looked_up is not None


def test_a_correction_belongs_to_a_name_and_knows_where_it_came_from(ledger):
    correct(ledger, JOB)
    assert Ledger(ledger).correction(JOB, "text 1") == (1, {"n": 7}, SCHEMA, False)
    assert Ledger(ledger).correction(replace(JOB, schema=WIDER), "text 1") == (1, {"n": 7}, SCHEMA, True)
    assert [has_correction(ledger, name=name) for name in ("other", "", "counts")] == [False, False, True]


@pytest.mark.parametrize(("schema", "is_same_task"), [(SCHEMA, True), (WIDER, True), (OTHER, False), ({}, False)])
@pytest.mark.parametrize("name", ["", "first"])
def test_an_unnamed_task_is_known_by_its_fields_and_takes_one_name(ledger, schema, is_same_task, name):
    correct(ledger, replace(JOB, name=""))
    assert has_correction(ledger, schema=schema, name=name) == is_same_task
    assert has_correction(ledger, name="second") != bool(name and is_same_task)


def test_an_unnamed_task_with_a_title_goes_only_to_that_name(ledger):
    titled = SCHEMA | {"title": "Count"}
    correct(ledger, replace(JOB, name="", schema=titled))
    assert not has_correction(ledger, schema=titled, name="other")
    assert has_correction(ledger, schema=OTHER | {"title": "Count"}, name="Count")


def test_a_trial_gets_no_correction_and_leaves_the_queue_alone(ledger):
    correct(ledger, JOB)
    trial = replace(JOB, settings=JOB.settings | {"trial": True})
    assert not any(row.correction for row in Ledger(ledger).pending_rows(Ledger(ledger).start_run(trial, inputs(1)).id))
    answer_all(Ledger(ledger), inputs(1, 2), lambda row: None, job=trial)
    assert +Queue(ledger).states() == {"resolved": 1}
    assert Ledger(ledger).run().id == 1
