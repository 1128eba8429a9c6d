"""The real command, stopped in the ways that real runs are."""

import resource
import signal
import socket
import sqlite3
import threading
import time
from contextlib import closing

import pytest

from surefit.batch import run_batch
from surefit.ledger import LedgerError
from surefit.runtime.extractor import Extractor
from tests.batch.project import SCHEMA, Project, echo, requests_needed, uneven, wait_for
from tests.chat_server import DROP, error

ROWS, CONCURRENCY = 120, 4
NEEDED = requests_needed(ROWS)


@pytest.fixture
def project(tmp_path, server):
    return Project(tmp_path, server, ROWS)


def signal_at(project, request, number):
    """Start a run, and signal it as the server takes that request."""

    def answer(body):
        if len(project.server.requests) >= request and once.acquire(blocking=False):
            process.send_signal(number)
            time.sleep(0.3)
        time.sleep(0.005)
        return uneven(body["messages"])

    once, project.server.answer = threading.Lock(), answer
    process = project.start()
    return process.communicate(timeout=60)[1], process.returncode


def assert_intact(project):
    project.assert_whole()
    with closing(sqlite3.connect(project.folder / "surefit.db")) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_kill_9_resends_at_most_the_concurrency(project):
    requests = project.server.requests
    for point in 1, 40, 100, NEEDED:
        before = {str(body) for body in requests}
        start = len(requests)
        assert signal_at(project, point, signal.SIGKILL)[1] == -signal.SIGKILL
        assert len(before & {str(body) for body in requests[start:]}) <= CONCURRENCY
        assert not (project.folder / "out.jsonl").exists()
    code, messages = project.run()
    assert code == 0 and "Waiting" not in messages
    assert_intact(project)
    assert NEEDED < len(requests) <= NEEDED + 4 * CONCURRENCY


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_ctrl_c_and_its_kin_keep_even_the_replies_in_flight(project, number):
    messages, code = signal_at(project, 30, number)
    assert code == 1 and "pending" in messages and "Traceback" not in messages
    assert 0 < len(project.read("out.jsonl")) < 100
    assert project.run()[0] == 0
    assert_intact(project)
    assert len(project.server.requests) == NEEDED


def test_a_full_disk_stops_the_run(project):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (600_000, 600_000))

    code, messages = project.run(preexec_fn=limit_files)
    assert code == 1 and "cannot use the ledger" in messages and "Traceback" not in messages
    assert 0 < len(project.server.requests) < NEEDED
    assert not (project.folder / "out.jsonl").exists()
    assert project.run()[0] == 0
    assert_intact(project)
    assert len(project.server.requests) <= NEEDED + CONCURRENCY


def test_a_dropped_server_leaves_rows_pending(project):
    server, answered = project.server, []

    def answer(body):
        if len(answered) >= 50:
            is_new = server.requests.count(body) == 1  # a drop names no wait, and the backoff would grow
            return DROP if is_new else error(503, "down", {"Retry-After": "0.01"})
        answered.append(body)
        return uneven(body["messages"])

    server.answer = answer
    code, messages = project.run()
    assert code == 1 and "pending" in messages
    assert len(server.requests) < 50 + 5 * 3 * CONCURRENCY  # it did not try every row
    assert {row["reason"] for row in project.read("out.failures.jsonl")} == {"no_json"}
    server.requests.clear()
    server.answer = lambda body: uneven(body["messages"])
    assert project.run()[0] == 0
    assert_intact(project)
    assert len(answered) + len(server.requests) == NEEDED


def test_no_server_at_all(quick_backoff):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        extractor = Extractor(SCHEMA, "compatible:m", base_url=f"http://127.0.0.1:{unused.getsockname()[1]}/v1")
        batch = run_batch(extractor, map(str, range(1000)))
    assert (batch.pending, batch.failures) == (1000, [])
    assert "unavailable" in batch.stopped


def test_two_processes_pay_once(project):
    has_both = threading.Event()
    project.server.answer = lambda body: has_both.wait(60) and uneven(body["messages"])
    first = project.start()
    wait_for(lambda: project.server.requests)
    second = project.start()
    assert any("Waiting" in line for line in second.stderr)
    has_both.set()
    for process in first, second:
        process.communicate(timeout=60)
        assert process.returncode == 0
    assert_intact(project)
    assert len(project.server.requests) == NEEDED


def test_a_failed_write_of_outcomes_stops_the_requests(monkeypatch):
    def fail(*_):
        raise LedgerError("full")

    def slow(messages):
        asked.append(time.sleep(0.01))
        return echo(messages)

    asked = []
    monkeypatch.setattr("surefit.ledger.Ledger.settle", fail)
    with pytest.raises(LedgerError):
        run_batch(Extractor(SCHEMA, slow), map(str, range(5000)), concurrency=2)
    assert len(asked) < 5000
