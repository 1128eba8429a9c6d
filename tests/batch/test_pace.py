"""Only lower bounds on time are asserted, which a slow machine cannot break."""

import threading
import time

import pytest

from surefit.base.errors import ContractError
from surefit.batch import run_batch
from surefit.runtime.extractor import Extractor
from tests.batch.project import SCHEMA, echo
from tests.chat_server import error


@pytest.fixture
def extractor(server):
    server.answer = lambda body: echo(body["messages"])
    return Extractor(SCHEMA, "compatible:m", base_url=server.url)


@pytest.mark.parametrize("limit", [{"requests_per_minute": 1200}, {"tokens_per_minute": 1200 * 30}])
def test_rates_hold_and_waiting_is_no_latency(extractor, limit):
    started = time.monotonic()
    outcomes = list(run_batch(extractor, map(str, range(21)), concurrency=21, **limit))
    elapsed = time.monotonic() - started
    assert elapsed > 0.85
    assert sum(outcome.attempts[0].seconds for outcome in outcomes) < 21 * elapsed / 4


def test_one_429_pauses_every_worker(server, extractor):
    arrivals, once, all_sent = [], threading.Lock(), threading.Barrier(4, timeout=20)

    def answer(body):
        arrivals.append(time.monotonic())
        if len(arrivals) <= 4:
            all_sent.wait()
            if once.acquire(blocking=False):
                return error(429, "slow down", {"Retry-After": "1"})
            time.sleep(0.4)
        return echo(body["messages"])

    server.answer = answer
    assert run_batch(extractor, map(str, range(12)), concurrency=4).pending == 0
    assert (len(arrivals), arrivals[4] - arrivals[3] >= 1) == (13, True)


def test_the_budget_stops_cleanly_and_the_next_run_goes_on(server, extractor, tmp_path):
    rows, ledger = [str(number) for number in range(100)], tmp_path / "l.db"
    batch = run_batch(extractor, rows, concurrency=4, token_budget=300, ledger=ledger)
    assert "budget" in batch.stopped
    assert 10 <= len(server.requests) == 100 - batch.pending <= 13
    assert (run_batch(extractor, rows, ledger=ledger).pending, len(server.requests)) == (0, 100)


def test_a_budget_that_just_suffices_stops_nothing(extractor):
    batch = run_batch(extractor, ["1", "2"], concurrency=1, token_budget=60)
    assert (batch.pending, batch.stopped) == (0, "")


@pytest.mark.parametrize("name", ["concurrency", "requests_per_minute", "tokens_per_minute", "token_budget"])
def test_zero_is_refused(extractor, name):
    with pytest.raises(ContractError, match=name):
        run_batch(extractor, ["1"], **{name: 0})
