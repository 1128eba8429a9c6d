import os
import uuid

import pytest

from surefit.decide import rules
from surefit.providers import PROFILES, Endpoint
from tests.providers.fake import Fake


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch):
    keys = {name for profile in PROFILES.values() for name in profile.key_variables}
    keys |= {"AWS_REGION", "AWS_DEFAULT_REGION"}
    for name in [name for name in os.environ if name in keys or name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(rules, "FIRST_BACKOFF", 0.001)


@pytest.fixture
def fake():
    """Fails the test if a request broke the format's rules, even where a step down the ladder hid it."""
    with Fake() as server:
        server.url += f"/{uuid.uuid4().hex}"  # what is learnt is kept by address, and ports are used again
        yield server
        server.shutdown()
    assert server.refusals == []


@pytest.fixture
def connect(fake):
    def endpoint(spec, **options):
        fake.vendor = spec.partition(":")[0]
        return Endpoint(spec, **{"base_url": fake.url, "api_key": "sk-secret-key"} | options)

    return endpoint
