import os
import signal
from fnmatch import fnmatch
from pathlib import Path

import pytest

from tests.chat_server import ChatServer

TESTS = Path(__file__).parent

SLOW_FILES = [
    "bulk/test_crashes.py",
    "batch/test_interruptions.py",
    "cli/test_operator_loop.py",
    "clients/*",
    "dialects/test_real_world.py",
    "documents/test_on_ray.py",
    "local/*",
    "providers/test_real_servers.py",
    "ray/*",
    "runtime/test_typing.py",
    "training/*",
    "web/*",
]
"""A quick run does not even import them, as some load torch or Ray."""

SLOW_TESTS = [
    "test_all_ways_leave_the_same_attempts",
    "test_commands_print_what_is_shown",
    "test_examples_run",
    "test_ocr_reads*",
    "test_ten_thousand_calls*",
    "test_the_example_service",
    "test_the_first_screen*",
    "test_the_public_files_hold*",
]
"""Besides those that are marked where they stand."""

_ports_used = set()


def pytest_configure():
    # An ignored signal, as under nohup, would stay ignored in the commands that tests start. A handled one does not.
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        if (number := getattr(signal, name, None)) and signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler if name == "SIGINT" else lambda *_: None)
    if workers := os.environ.get("PYTEST_XDIST_WORKER_COUNT"):  # torch would take every core in each
        os.environ.setdefault("OMP_NUM_THREADS", str(max(1, (os.cpu_count() or 1) // int(workers))))


def pytest_ignore_collect(collection_path, config):
    is_quick = config.getoption("markexpr") == "not slow"
    return (
        True if is_quick and _is_slow(collection_path / "*" if collection_path.is_dir() else collection_path) else None
    )


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if _is_slow(item.path) or any(fnmatch(item.originalname, pattern) for pattern in SLOW_TESTS):
            item.add_marker(pytest.mark.slow)


def _is_slow(path):
    return path.is_relative_to(TESTS) and any(fnmatch(path.relative_to(TESTS).as_posix(), each) for each in SLOW_FILES)


@pytest.fixture(scope="session")
def shared():
    """The public test sets, which live beside the checkout."""
    folder = TESTS.parents[1] / "shared"
    if not folder.is_dir():
        pytest.skip("the public test sets are absent")
    return folder


@pytest.fixture
def server():
    # What an endpoint rejects is remembered by its address, so no two tests may share a port.
    while (server := ChatServer()).server_port in _ports_used:
        server.server_close()
    _ports_used.add(server.server_port)
    with server:
        yield server


@pytest.fixture
def ledger(tmp_path):
    return tmp_path / "surefit.db"


@pytest.fixture
def quick_backoff(monkeypatch):
    monkeypatch.setattr("surefit.decide.rules.FIRST_BACKOFF", 0.001)
