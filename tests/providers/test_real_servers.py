"""The guarded call through a real Ollama and a real llama.cpp, with SmolLM2-135M."""

import os
import shutil
from typing import Literal

import pytest
from pydantic import BaseModel

from surefit import Agent, Contract, Default, Extractor, Partial, ProviderError
from surefit.exchange import Message, Mode, Request, Stop, Tool
from surefit.providers import Endpoint
from tests import servers
from tests.providers.test_images import image, showing

TEXT = "I live in Paris."


class Home(BaseModel):
    city: Literal["Paris", "Rome"]


def extractor(model, **options):
    contract = Contract(Home, may_abstain=False)
    return Extractor(contract, model, **{"fallback": Default(Home(city="Rome")), "max_tokens": 32} | options)


def stops(outcome):
    return [(attempt.mode, attempt.reply.stop) for attempt in outcome.attempts]


def need(program):
    if not shutil.which(program):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not on PATH")


@pytest.fixture(scope="module")
def ollama():
    need("ollama")
    with servers.ollama(settings="PARAMETER num_thread 1") as server:
        yield server


@pytest.fixture(scope="module")
def llama(ollama):
    need("llama-server")
    with servers.llama_server(ollama.gguf, "--ctx-size", "1024", "--parallel", "1", "--no-jinja") as url:
        yield url


@pytest.fixture(params=["ollama", "ollama's /v1", "llama.cpp"])
def model(request, ollama):
    if request.param == "llama.cpp":
        return Endpoint("llamacpp:smol", base_url=request.getfixturevalue("llama"))
    if request.param == "ollama":
        return Endpoint("ollama:smol", base_url=ollama.url)
    return Endpoint("compatible:smol", base_url=f"{ollama.url}/v1")


def test_the_schema_is_enforced_streamed_or_not(model):
    extract = extractor(model)
    *partials, streamed = extract.stream(TEXT)
    assert partials and all(isinstance(partial, Partial) for partial in partials)
    for outcome in extract(TEXT), streamed:
        assert (outcome.status, outcome.value.city) == ("first_pass", "Paris")
        assert stops(outcome) == [("schema", Stop.COMPLETE)]
        assert outcome.usage.input_tokens > outcome.usage.output_tokens > 0


def test_a_cut_reply_is_asked_for_again_with_a_higher_limit(model):
    outcome = extractor(model, max_tokens=3)(TEXT)
    assert (outcome.attempts[0].reply.stop, outcome.status, outcome.value.city) == (Stop.LENGTH, "rescued", "Paris")


@pytest.mark.parametrize("model", ["ollama's /v1", "llama.cpp"], indirect=True)
def test_refused_tools_are_a_step_down_that_is_remembered(model):
    weaker = Endpoint(model.name, base_url=model.base_url, modes=["tool", "json", "prompt"])
    extract = extractor(weaker, examples=[("I live in Rome.", {"city": "Rome"})], retries=0)
    first, second = extract(TEXT), extract(TEXT)
    assert stops(first) == [("tool", Stop.MODE_REJECTED), ("json", Stop.COMPLETE)]
    assert stops(second) == [("json", Stop.COMPLETE)]
    assert (first.status, first.value.city) == ("first_pass", "Paris")


def test_an_agent_steps_down_to_a_contract_for_its_next_step(ollama):
    def address() -> str:
        """Where the user lives."""
        return "Paris"

    options = {"base_url": ollama.url, "max_steps": 2, "fallback": Default(Home(city="Rome"))}
    outcome = Agent(Home, "ollama:smol", tools=[address], **options)(TEXT)
    assert stops(outcome)[:2] == [("agent", Stop.MODE_REJECTED), ("schema", Stop.COMPLETE)]


def test_a_long_input_is_refused_not_cut(model):
    assert extractor(model)("I live in Paris. " * 2000).reason == "input_too_long"


def test_an_unknown_model_is_the_providers_error(ollama):
    with pytest.raises(ProviderError, match="not found") as raised:
        Extractor(Home, "ollama:absent", base_url=ollama.url)(TEXT)
    assert not raised.value.transient


def test_log_probabilities_cover_a_chinese_answer(model):
    form = model.form(Mode.SCHEMA, Contract({"city": Literal["杭州😀"]}).outline)
    asked = Request((Message("user", TEXT),), Tool("answer", "", form), 200, logprobs=True)
    reply = list(model.stream(asked))[-1]
    assert ("杭州😀" in reply.text, sum(token.size for token in reply.tokens)) == (True, len(reply.text.encode()))
    assert all(token.logprob <= 0 and token.rival is not None for token in reply.tokens)


def test_a_text_model_is_not_left_to_make_up_what_an_image_shows(model):
    with pytest.raises(ProviderError, match="ocr=True"):
        model.send(showing(model, image()))
