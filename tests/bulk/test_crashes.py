"""kill -9 at every point of a run: each row ends once, none is paid for twice, and no file is left."""

import itertools
import multiprocessing
import os
import signal
import threading

import pytest

from surefit import Contract
from surefit.bulk import submissions as in_bulk
from surefit.ledger import Ledger, submissions
from tests.bulk.job import SPECS, VALUES, answer, endpoint, paid_for, run, values
from tests.bulk.provider import Provider

pytestmark = [
    pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork"),
    pytest.mark.filterwarnings("ignore:.*multi-threaded"),
]


def process(work):
    return multiprocessing.get_context("fork").Process(target=work)


def is_killed(child):
    child.start()
    child.join(60)
    assert child.exitcode in (0, -signal.SIGKILL)
    return child.exitcode != 0


def assert_ends_well(provider, model, ledger, **options):
    batch = run(model, ledger, **options)
    assert (values(batch), paid_for(provider)) == (VALUES, [0, 1, 2, 3, 3, 4])
    assert [len(outcome.attempts) for outcome in batch] == [1, 1, 1, 2, 1]
    assert (provider.held(), provider.faults, submissions.unfinished(Ledger(ledger), batch.run.job_id)) == ([], [], [])


def survives_a_kill_at(number, moment, spec, ledger):
    """False once a whole run takes fewer requests."""
    with Provider(answer) as provider:
        model, requests = endpoint(provider, spec), itertools.count()
        child = process(lambda: run(model, ledger))

        def kill(method, path):
            if next(requests) != number:
                return None
            child.kill()
            return 503, {}

        setattr(provider, moment, kill)
        if was_killed := is_killed(child):
            assert_ends_well(provider, model, ledger)
        provider.shutdown()
    return was_killed


@pytest.mark.parametrize("moment", ["before", "after"])
@pytest.mark.parametrize("spec", SPECS[1:])
def test_at_each_request(tmp_path, spec, moment):
    kills = itertools.takewhile(lambda n: survives_a_kill_at(n, moment, spec, tmp_path / f"{n}.db"), range(99))
    assert 5 < len(list(kills)) < 99


def test_while_replies_are_being_judged(provider, ledger):
    model, parent = endpoint(provider, SPECS[2]), os.getpid()

    def check(value):
        if value["order"] == 4 and os.getpid() != parent:
            os.kill(os.getpid(), signal.SIGKILL)

    options = {"contract": Contract({"order": int}, checks=[check]), "concurrency": 1}
    assert is_killed(process(lambda: run(model, ledger, **options)))
    assert_ends_well(provider, model, ledger, **options)


@pytest.mark.parametrize("spec", SPECS[1:])
def test_a_batch_that_the_provider_makes_only_after_the_next_run_has_looked(provider, ledger, monkeypatch, spec):
    monkeypatch.setattr(in_bulk, "SETTLING_SECONDS", 30)
    model, has_looked = endpoint(provider, spec), threading.Event()
    child = process(lambda: run(model, ledger))

    def dawdle(method, path):
        if method == "POST" and "batch" in path and not has_looked.is_set():
            provider.after = lambda method, path: has_looked.set()
            child.kill()
            has_looked.wait(30)

    provider.before = dawdle
    assert is_killed(child)
    assert_ends_well(provider, model, ledger)
