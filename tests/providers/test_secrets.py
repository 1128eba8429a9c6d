"""A key reaches a worker process, but no pickle that is saved."""

import copy
import multiprocessing
import pickle

import pytest

from surefit import ContractError, Extractor
from surefit.providers import Endpoint, secrets
from tests.providers.cases import GOOD, TEXT, Weather

KEY = "sk-given-in-code"


def saved_and_loaded_elsewhere(endpoint):
    pickled = pickle.dumps(endpoint)
    assert KEY.encode() not in pickled
    secrets._tickets.clear()
    return pickle.loads(pickled)


def test_the_environments_key_is_read_again(fake, connect, monkeypatch):
    fake.script(GOOD)
    monkeypatch.setenv("DEEPSEEK_API_KEY", KEY)
    endpoint = connect("deepseek:m", api_key=None, modes=["json"], headers={"X-Team": "a"})
    monkeypatch.setenv("DEEPSEEK_API_KEY", "another")
    loaded = saved_and_loaded_elsewhere(endpoint)
    assert (Extractor(Weather, loaded)(TEXT).attempts[0].mode, loaded.traits) == ("json", endpoint.traits)
    assert (fake.requests[0].headers["authorization"], fake.requests[0].headers["x-team"]) == ("Bearer another", "a")


def test_the_environments_key_stands_in_at_the_vendors_own_address_only(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "another")
    loaded = saved_and_loaded_elsewhere(Endpoint("openai:m", api_key=KEY))
    assert (loaded.client.headers["Authorization"], loaded.traits) == ("Bearer another", None)
    with pytest.raises(ContractError, match="lost its api_key"):
        saved_and_loaded_elsewhere(Endpoint("openai:m", base_url="https://gateway.example/v1", api_key=KEY))


@pytest.mark.parametrize(
    "options",
    [
        {"api_key": KEY},
        {"base_url": f"http://me:{KEY}@gpu.example"},
        {"base_url": f"http://gpu.example?code={KEY}"},
        {"headers": {"X-Api-Key": KEY}},
    ],
)
def test_a_lost_secret_is_named_but_a_copy_in_this_process_keeps_it(options):
    endpoint = Endpoint("vllm:m", **options)
    for twin in copy.deepcopy(endpoint), pickle.loads(pickle.dumps(endpoint)):
        assert (twin.client.headers, twin.client.address.url("")) == (
            endpoint.client.headers,
            endpoint.client.address.url(""),
        )
    with pytest.raises(ContractError, match="holds no secrets"):
        saved_and_loaded_elsewhere(endpoint)


def test_an_extractors_pickle_holds_no_key():
    assert KEY.encode() not in pickle.dumps(Extractor(Weather, "openai:m", api_key=KEY))


def key_of(endpoint):
    return endpoint.client.headers["Authorization"]


@pytest.mark.filterwarnings("ignore:.*multi-threaded")
@pytest.mark.parametrize("method", sorted({"fork", "spawn"} & set(multiprocessing.get_all_start_methods())))
def test_a_pool_that_was_made_earlier_gets_the_key(method):
    with multiprocessing.get_context(method).Pool(1) as pool:
        assert (
            pool.apply_async(key_of, [Endpoint("vllm:m", api_key=f"{KEY}-{method}")]).get(60)
            == f"Bearer {KEY}-{method}"
        )
