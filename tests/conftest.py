from pathlib import Path

import pytest

from tests.chat_server import ChatServer

_ports_used = set()


@pytest.fixture(scope="session")
def shared():
    """The public test sets, which live beside the checkout."""
    folder = Path(__file__).parents[2] / "shared"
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
