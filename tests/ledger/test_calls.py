"""Single calls in the ledger."""

import asyncio
import pickle
import re
import signal
import sqlite3
import threading
import time
from contextlib import closing, nullcontext
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import pytest

from surefit import ContractError, Extractor, Review
from surefit.ledger import CallRecord, Ledger, LedgerError, reviews
from surefit.ledger.erase import forget
from surefit.report import report
from surefit.review import Queue
from surefit.testing import Scripted
from tests.ledger.stock import JOB, SCHEMA, attempt, outcome
from tests.ledger.test_forgetting import holds


def count(ledger, table):
    with closing(sqlite3.connect(ledger)) as db:
        return db.execute(f"SELECT count(*) FROM {table}").fetchone()[0]


def test_each_reply_is_committed_before_the_next_request(ledger):
    seen = []

    def model(messages):
        seen.append(count(ledger, "attempts"))
        return '{"n": 1}' if len(seen) == 3 else "No idea."

    assert Extractor(SCHEMA, model, ledger=ledger)("text").status == "rescued"
    assert (seen, count(ledger, "attempts"), count(ledger, "entries")) == ([0, 1, 2], 3, 1)


@pytest.fixture
def ctrl_c():
    """A process that was started in the background ignores it."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield partial(signal.pthread_kill, threading.main_thread().ident, signal.SIGINT)
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler


@pytest.mark.parametrize("is_closed", [False, True])
def test_ctrl_c_while_the_ledger_is_locked_keeps_the_reply(ledger, monkeypatch, ctrl_c, is_closed):
    presses = [ctrl_c]

    def nap(seconds):
        if presses:
            presses.pop()()
        time.sleep(seconds)

    store, before = Ledger(ledger), set(threading.enumerate())
    monkeypatch.setattr("surefit.ledger.database.time", SimpleNamespace(sleep=nap, monotonic=time.monotonic))
    with Ledger(ledger).transaction(), pytest.raises(KeyboardInterrupt), store if is_closed else nullcontext():
        Extractor(SCHEMA, Scripted({"n": 1}), ledger=store)("text")
    for thread in set(threading.enumerate()) - before:
        if not thread.daemon:  # as the program does at its exit
            thread.join()
    assert count(ledger, "outcomes") == count(ledger, "attempts") == 1


def test_ctrl_c_during_a_commit_does_not_enter_the_call_twice(ledger, ctrl_c):
    class Interrupted(Ledger):
        def add_calls(self, records, waits=True):
            stored = super().add_calls(records, waits)
            if stored[0].call == 1:
                ctrl_c()
            return stored

    with pytest.raises(KeyboardInterrupt):
        Extractor(SCHEMA, Scripted({"n": 1}), ledger=Interrupted(ledger))("text")
    assert count(ledger, "calls") == count(ledger, "outcomes") == 1


def test_ctrl_c_during_a_shared_commit_enters_each_call_once(ledger, ctrl_c):
    sizes = []

    class Interrupted(Ledger):
        def add_calls(self, records, waits=True):
            stored = super().add_calls(records, waits)
            sizes.append(len(records))
            if len(sizes) == 1:
                ctrl_c()
            return stored

    async def model(messages):
        return '{"n": 1}'

    extract = Extractor(SCHEMA, model, ledger=Interrupted(ledger))
    with closing(asyncio.new_event_loop()) as loop:  # `asyncio.run` would take the signal itself
        tasks = [loop.create_task(extract.acall(text)) for text in "abc"]
        ended = asyncio.gather(*tasks, return_exceptions=True)
        with pytest.raises(KeyboardInterrupt):
            loop.run_until_complete(ended)
        loop.run_until_complete(ended)
    assert (sizes, count(ledger, "calls"), count(ledger, "outcomes")) == ([3], 3, 3)


def test_a_cancelled_call_is_counted_as_one_and_waits_for_nobody(ledger):
    async def model(messages):
        await asyncio.Event().wait()

    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(Extractor(SCHEMA, model, ledger=ledger).acall("text", id="a"), 0.05))
    assert re.search(r"cancelled or failed +1", str(report(ledger)))
    assert Queue(ledger).states().total() == 0
    with pytest.raises(ContractError, match="was cancelled"):
        Queue(ledger).find("a")


def test_the_wait_for_another_writer_is_bounded(ledger):
    extract = Extractor(SCHEMA, Scripted({"n": 1}), ledger=Ledger(ledger, timeout=0.05))
    with Ledger(ledger).transaction(), pytest.raises(LedgerError, match="locked") as raised:
        extract("text")
    assert raised.value.outcome.value == {"n": 1}


def test_async_calls_that_share_a_commit_each_return_after_it(ledger):
    async def model(messages):
        return '{"n": 1}'

    async def call(number):
        id = (await extract.acall(f"text {number}")).id
        return count(ledger, f"""entries WHERE row_id = '{id}' AND input = '"text {number}"' AND status NOTNULL""")

    async def main():
        return await asyncio.gather(*map(call, range(20)))

    extract = Extractor(SCHEMA, model, ledger=ledger)
    assert (asyncio.run(main()), count(ledger, "entries"), Ledger(ledger).run().total) == ([1] * 20, 20, 20)


def test_schemas_that_change_with_each_call_are_one_run_of_one_task(ledger):
    shared = Ledger(ledger)
    for choice in ("a", "b", "c"):
        schema = {"type": "object", "properties": {"pick": {"enum": [choice, "none"]}}, "required": ["pick"]}
        extract = Extractor(schema, Scripted({"pick": "a"}), name="t", retries=0, fallback=Review(), ledger=shared)
        extract("text", id=choice)
    assert extract.log.ledger is shared
    assert pickle.loads(pickle.dumps(shared)).path == shared.path
    assert (len(shared.runs()), report(shared).total, reviews.waiting(shared)) == (1, 3, 2)
    assert Queue(ledger).resolve("c", {"pick": "c"})


def test_a_counted_call_leaves_its_figures_and_no_text(ledger):
    bad, good = attempt(reply=replace(attempt().reply, text="SECRET reply")), attempt({"n": "SECRET"}, number=1)
    record = CallRecord(JOB, "SECRET text", [bad, good], outcome(bad, good), cells={"a": "SECRET"}, keeps_text=False)
    store = Ledger(ledger)
    assert store.record_many([record, replace(record, attempts=[bad], outcome=outcome(bad))]) == ["call-1", "call-2"]
    assert not holds(ledger, "SECRET")
    assert (report(store).total, store.query("SELECT sum(input_tokens) FROM attempts")[0][0]) == (2, 30)
    assert (Queue(ledger).states().total(), reviews.waiting(store), forget(store, ["call-1"]).rows) == (0, 0, 1)


def test_calls_that_are_alone_each_wait(ledger):
    store, failed = Ledger(ledger), attempt()
    store.record(JOB, "text", [failed], outcome(failed), is_alone=True)
    Queue(ledger).resolve("call-1", {"n": 1})
    store.record(JOB, "text", [failed], outcome(failed), is_alone=True)
    assert [item.id for item in Queue(ledger).items()] == ["call-2"]


def test_a_call_is_found_by_its_id_with_its_correction(ledger):
    extract = Extractor(SCHEMA, Scripted("No idea."), retries=0, fallback=Review(), ledger=ledger)
    queue = Queue(ledger)
    revisions = [queue.revision()]
    extract("text", id=7)
    assert (extract.log.find("7").reason, extract.log.find("8")) == ("no_json", None)
    revisions.append(queue.revision())
    queue.resolve(7, {"n": 2})
    assert (extract.log.find("7").status, extract.log.find("7").value) == ("reviewed", {"n": 2})
    assert len({*revisions, queue.revision(), queue.revision()}) == 3


def test_a_decision_is_synced_to_the_disk(ledger):
    Extractor(SCHEMA, Scripted({"n": 1}), ledger=ledger)("text", id=1)
    queue, statements = Queue(ledger), []
    with queue.ledger.connection() as db:
        db.set_trace_callback(statements.append)
    queue.resolve(1, {"n": 2})
    order = [each for each in statements if each == "COMMIT" or "synchronous" in each]
    assert order == ["PRAGMA synchronous = FULL", "COMMIT", "PRAGMA synchronous = NORMAL"]


def test_a_running_service_learns_new_corrections_and_unlearns_forgotten_ones(ledger):
    shown = []

    def model(messages):
        shown.append("SECRET hello" in str(messages[:-1]))
        if messages[-1]["content"] == "hello while it is forgotten":
            forget(Ledger(ledger), ["a"])
        return '{"n": 1}'

    service = Extractor(SCHEMA, model, learn=True, nearest=2, ledger=ledger)
    service("SECRET hello", id="a")
    Queue(ledger).resolve("a", {"n": 2})
    for text in ("hello again", "hello while it is forgotten", "hello at last"):
        service(text)
    assert (shown, holds(ledger, "SECRET")) == ([False, True, True, False], False)


def test_the_revision_moves_when_a_call_that_was_overtaken_falls_back(ledger):
    seen = []

    def model(messages):
        if messages[-1]["content"] == "quick":
            return '{"n": 1}'
        if len(seen) == 1:
            extract("quick")
        seen.append(Queue(ledger).revision())
        return "No idea."

    extract = Extractor(SCHEMA, model, retries=1, fallback=Review(), ledger=ledger)
    assert (extract("slow").status, Queue(ledger).revision() in seen) == ("fallback", False)
