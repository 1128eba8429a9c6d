import pytest

from surefit.bulk import engine
from surefit.bulk import submissions as in_bulk
from tests.bulk.job import answer
from tests.bulk.provider import Provider


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(engine, "FIRST_PAUSE", 0.002)
    monkeypatch.setattr(engine, "LONGEST_PAUSE", 0.02)
    monkeypatch.setattr(in_bulk, "SETTLING_SECONDS", 0.05)


@pytest.fixture
def provider():
    with Provider(answer) as server:
        yield server
        server.shutdown()
    assert server.faults == []
