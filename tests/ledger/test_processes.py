import multiprocessing
import os
import shutil
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import pytest

from surefit.ledger import Ledger, LedgerError
from tests.ledger.stock import JOB, attempt, correction, inputs
from tests.released.history import HERE

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


def forked(work):
    child = multiprocessing.get_context("fork").Process(target=work, daemon=True)
    child.start()
    return child


def exit_codes(children):
    for child in children:
        child.join(30)
    return [child.exitcode for child in children]


def stored_calls(path):
    return len(Ledger(path).query("SELECT * FROM entries"))


def test_workers_outlive_their_parents_ledger(ledger):
    store, go = Ledger(ledger), multiprocessing.get_context("fork").Event()
    store.record(JOB, "before", [attempt()])

    def work():
        go.wait()
        for number in range(25):
            store.record(JOB, str(number), [attempt()])

    children = [forked(work) for _ in range(4)]
    store.record(JOB, "after", [attempt()])
    store.close()
    go.set()
    assert exit_codes(children) == [0] * 4
    assert stored_calls(ledger) == 102


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_forking_beside_a_thread_that_writes(ledger):
    store, stop, written = Ledger(ledger), threading.Event(), []

    def write():
        while not stop.is_set():
            written.append(store.record(JOB, "thread", [attempt()]))

    thread = threading.Thread(target=write)
    thread.start()
    children = [forked(lambda: store.record(JOB, "child", [attempt()])) for _ in range(10)]
    stop.set()
    thread.join()
    assert exit_codes(children) == [0] * 10
    assert stored_calls(ledger) == len(written) + 10


def test_the_input_may_fork_and_use_the_ledger_while_it_is_read(ledger):
    store = Ledger(ledger)

    def rows():
        yield from inputs(*range(300))
        assert exit_codes([forked(lambda: store.record(JOB, "child", [attempt()]))]) == [0]
        yield from inputs(300)

    assert store.start_run(JOB, rows()).total == 301
    assert stored_calls(ledger) == 302


@pytest.mark.parametrize("folder_mode", [0o555, 0o777])
@pytest.mark.parametrize("is_migrated", [False, True])
def test_a_read_only_ledger_is_read_and_left_alone(folder_mode, is_migrated):
    def read():
        if os.getuid() == 0:  # who may write anything
            os.setuid(65534)
        with Ledger(path, create=False) as store:
            assert len(store.runs()) == 7
            with pytest.raises(LedgerError, match="readonly"):
                store.record(JOB, "a", [attempt()])

    with tempfile.TemporaryDirectory() as folder:
        path = Path(shutil.copy(HERE / "ledger.sqlite", folder))
        if is_migrated:
            Ledger(path).close()
        before = path.read_bytes()
        path.chmod(0o444)
        path.parent.chmod(folder_mode)
        assert exit_codes([forked(read)]) == [0]
        assert (list(path.parent.iterdir()), path.read_bytes()) == ([path], before)


def test_a_write_that_waits_for_another_writer_holds_up_no_read(ledger):
    store, other = Ledger(ledger), Ledger(ledger)
    with ThreadPoolExecutor() as pool:
        with other.transaction():
            write = pool.submit(store.record, JOB, "text", [])
            assert not wait([write], 0.1).done
            assert pool.submit(correction, store, JOB, "text").result(5) is None
        assert write.result() == "call-1"
