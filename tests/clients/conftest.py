"""Real clients, in an environment of their own: `make clients`."""

import os

import pytest

from surefit.providers import Endpoint
from tests.clients.garbler import Garbler
from tests.gateway.support import KEY, serving

os.environ |= {"OPENAI_AGENTS_DISABLE_TRACING": "1", "LANGSMITH_TRACING": "false", "LANGCHAIN_TRACING_V2": "false"}


@pytest.fixture
def model():
    with Garbler() as server:
        yield server
        server.shutdown()


@pytest.fixture
def gateway(model, tmp_path, monkeypatch):
    """Every client finds it as a user's would: through OPENAI_BASE_URL and OPENAI_API_KEY."""
    with serving([Endpoint("compatible:m", base_url=model.url)], tmp_path / "surefit.db") as client:
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{client.port}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        yield client
