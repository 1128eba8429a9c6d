"""Addresses, keys, prices and the transport."""

import asyncio
import gc
import json
import logging
import os
import subprocess
import sys
import traceback
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from surefit import ContractError, Extractor, ProviderError
from surefit.dialects import OPENAI
from surefit.exchange import Mode, Stop
from surefit.providers import PROFILES, Endpoint, ServedAbilities, transport
from tests.providers.cases import GOOD, TEXT, VALUE, Weather, request
from tests.providers.fake import Raw, error, openai_error
from tests.providers.formats import Chat, Say

KEY = "sk-from-the-environment"


@pytest.mark.parametrize(
    ("spec", "options", "remedy"),
    [
        ("gpt-5.5", {}, "prefix:name"),
        ("opnai:gpt-5.5", {}, "openai:"),
        ("openai:", {}, "prefix:name"),
        ("deepseek:m", {}, "DEEPSEEK_API_KEY"),
        ("compatible:m", {}, "base_url"),
        ("azure:m", {"api_key": "k"}, "base_url"),
        ("vllm:m", {"base_url": "localhost:1/v1"}, "http://"),
        ("vllm:m", {"base_url": "http://localhost:port"}, "http://"),
        ("vllm:m", {"api_key": "sk-a\nb"}, "line break"),
        ("vllm:m", {"api_key": "sk－ａ"}, "ASCII"),
        ("vllm:m", {"temperature": 1}, "parameters="),
        ("vllm:m", {"wire": "soap"}, "chat"),
        ("vllm:m", {"modes": ["xml"]}, "schema"),
        ("vllm:m", {"timeout": 0}, "positive"),
        ("bedrock:m", {"api_key": "k"}, "AWS_REGION"),
        ("vllm:m", {"prices": {"input": 1}}, '"output"'),
        ("vllm:m", {"prices": {"input": "1", "output": 2}}, "numbers"),
        ("vllm:m", {"currency": "CNY"}, "prices="),
    ],
)
def test_a_mistake_is_named_with_its_remedy_before_any_request(spec, options, remedy):
    with pytest.raises(ContractError, match=remedy):
        Endpoint(spec, **options)


@pytest.mark.parametrize(
    ("spec", "given", "path"),
    [
        ("openai:m", "/v1/", "/v1/chat/completions"),
        ("openai-responses:m", "/v1", "/v1/responses"),
        ("compatible:m", "/v1/chat/completions", "/v1/chat/completions"),
        ("azure:m", "", "/openai/v1/chat/completions"),
        ("azure:m", "/openai/deployments/m?api-version=1", "/openai/deployments/m/chat/completions?api-version=1"),
        ("vllm:m", "", "/v1/chat/completions"),
        ("anthropic:m", "", "/v1/messages"),
        ("anthropic:m", "/v1", "/v1/messages"),
        ("gemini:models/m", "", "/v1beta/models/m:generateContent"),
        ("gemini:a/../b?c", "/v1beta", "/v1beta/models/a%2F..%2Fb%3Fc:generateContent"),
        ("ollama:m", "/v1", "/api/chat"),
    ],
)
def test_base_url_is_taken_as_people_write_it(fake, connect, spec, given, path):
    fake.script(GOOD)
    endpoint = connect(spec, base_url=fake.url.rpartition("/")[0] + given)
    endpoint.send(request(endpoint))
    assert fake.requests[0].path.replace("%3F", "?") == path.replace("%3F", "?")


def test_openai_speaks_responses_at_home_and_chat_elsewhere_unless_told():
    def wire(**options):
        return Endpoint("openai:m", api_key="k", **options).profile.wire

    assert wire() == wire(base_url="https://eu.api.openai.com/v1") == "responses"
    assert wire(wire="chat") == wire(base_url="https://gateway.example/v1") == "chat"


@pytest.mark.parametrize("prefix", PROFILES)
def test_abilities_need_no_key_or_address_and_are_the_endpoints(connect, prefix):
    abilities, endpoint, schema = ServedAbilities(f"{prefix}:m"), connect(f"{prefix}:m"), Weather.model_json_schema()
    assert (abilities.modes, abilities.traits, endpoint.traits) == (endpoint.modes, None, None)
    assert [abilities.form(mode, schema).schema for mode in Mode] == [endpoint.form(m, schema).schema for m in Mode]


def test_traits_hold_what_changes_replies_and_nothing_else():
    def traits(**options):
        return json.dumps(Endpoint("openai:m", **{"api_key": "k"} | options).traits)

    changes = [{"parameters": {"top_p": 0.5}}, {"parameters": {"top_p": 1}}, {"modes": ["json"]}, {"wire": "chat"}]
    changes += [{"dialect": replace(OPENAI, max_depth=5)}, {"profile": PROFILES["compatible"], "base_url": "http://a"}]
    assert len({traits(), *(traits(**change) for change in changes)}) == len(changes) + 1
    assert traits(api_key="other", timeout=1, headers={"X-Key": "secret"}, concurrency=2, thinking_tokens=9) == "null"
    assert traits(parameters={"a": 1, "b": 2}) == traits(parameters={"b": 2, "a": 1})


def test_a_new_vendor_is_one_profile(fake):
    fake.script(GOOD)
    profile = replace(PROFILES["compatible"], base_url=fake.url, modes=["json"], headers={"X-Team": "a"})
    outcome = Extractor(Weather, Endpoint("acme:m", profile=profile, parameters={"top_p": 0.5}))(TEXT)
    assert (outcome.attempts[0].mode, fake.requests[0].headers["x-team"], fake.bodies[0]["top_p"]) == ("json", "a", 0.5)


@pytest.mark.parametrize("prefix", PROFILES)
def test_a_key_from_the_environment_goes_only_to_its_own_prefix(fake, connect, monkeypatch, tmp_path, prefix):
    for name in {name for profile in PROFILES.values() for name in profile.key_variables}:
        monkeypatch.setenv(name, f" key-of-{name}\n")
    (tmp_path / "netrc").write_text("default login key-of-netrc password key-of-netrc")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    fake.script(GOOD)
    endpoint = connect(f"{prefix}:m", api_key=None)
    endpoint.send(request(endpoint))
    sent = {name: value for name, value in fake.requests[0].headers.items() if "key" in name or "auth" in name}
    expected = {
        "azure": {"api-key": "key-of-AZURE_OPENAI_API_KEY"},
        "anthropic": {"x-api-key": "key-of-ANTHROPIC_API_KEY"},
        "gemini": {"x-goog-api-key": "key-of-GOOGLE_API_KEY"},
        "vertex": {"x-goog-api-key": "key-of-GOOGLE_VERTEX_API_KEY"},
        "bedrock": {"authorization": "Bearer key-of-AWS_BEARER_TOKEN_BEDROCK"},
        **{name: {} for name in ("ollama", "vllm", "llamacpp")},
    }
    names = {"compatible": "SUREFIT", "qwen": "DASHSCOPE", "kimi": "MOONSHOT", "glm": "ZAI", "doubao": "ARK"}
    vendor = names.get(prefix, prefix.removesuffix("-responses").upper())
    assert sent == expected.get(prefix, {"authorization": f"Bearer key-of-{vendor}_API_KEY"})


@pytest.mark.parametrize("status", [400, 401, 500])
def test_no_secret_is_shown_even_where_the_server_echoes_it(fake, caplog, status):
    caplog.set_level(logging.DEBUG)
    fake.script(openai_error(status, f"Bad key {KEY}, hunter22 or token-123\x1b[2J"))
    url = fake.url.replace("//", "//me:hunter22@") + "?token=token-123"
    extractor = Extractor(Weather, "anthropic:m", base_url=url, api_key=KEY)
    with pytest.raises(ProviderError, match="Bad key") as raised:
        extractor(TEXT)
    shown = "".join([*traceback.format_exception(raised.value), caplog.text, repr([extractor.models, extractor.job])])
    assert not [secret for secret in (KEY, "hunter22", "token-123", "\x1b") if secret in shown]
    assert extractor.models[0].base_url == fake.url
    assert fake.requests[0].headers["authorization"] == "Basic bWU6aHVudGVyMjI="


@pytest.mark.parametrize(
    ("model", "path", "version"),
    [
        ("openai.gpt-oss-120b", "/v1", None),
        ("anthropic.claude-opus-4-8", "/anthropic", "2026-10-21"),
        ("anthropic.claude-haiku-4-5", "/anthropic", "2023-06-01"),
    ],
)
def test_bedrock_finds_its_region_and_each_models_own_api(monkeypatch, model, path, version):
    monkeypatch.setenv("AWS_REGION", "eu-west-1")
    endpoint = Endpoint(f"bedrock:{model}", api_key="k")
    assert endpoint.base_url == f"https://bedrock-mantle.eu-west-1.api.aws{path}"
    assert (endpoint.client.headers.get("anthropic-version"), endpoint.traits) == (version, None)


def test_a_redirect_is_not_followed(fake, connect):
    fake.script(Raw(b"", 307, {"Location": f"{fake.url}/moved/chat/completions"}), GOOD)
    with pytest.raises(ProviderError, match="redirect"):
        Extractor(Weather, connect("openai:m"))(TEXT)
    assert len(fake.requests) == 1


def test_the_environments_proxy_is_used_unless_exempt(fake, connect, monkeypatch):
    fake.script(GOOD)
    monkeypatch.setenv("HTTP_PROXY", fake.url.rpartition("/")[0].replace("//", "//me:pw@"))
    Extractor(Weather, connect("compatible:m"))(TEXT)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    Extractor(Weather, connect("compatible:m"))(TEXT)
    proxied, direct = fake.requests
    assert (proxied.path, proxied.headers["proxy-authorization"]) == (f"{fake.url}/chat/completions", "Basic bWU6cHc=")
    assert direct.path.startswith("/")


def test_a_proxy_that_cannot_serve_is_not_tried(monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", "http://proxy.example:3128")
    monkeypatch.setenv("ALL_PROXY", "socks5://proxy.example:1080")
    assert Endpoint("ollama:m").client.address.proxy is None
    with pytest.raises(ContractError, match="HTTPS_PROXY"):
        Endpoint("openai:m", api_key="k")


def test_the_deadline_covers_the_whole_exchange(fake, connect):
    fake.script(Raw(b"\n", end="hang"))
    endpoint = connect("deepseek:m", timeout=0.3)
    reply = endpoint.send(request(endpoint))
    assert (reply.stop, "0.3 s" in reply.detail, fake.left.wait(10)) == (Stop.UNAVAILABLE, True, True)


def test_cancelling_a_call_closes_its_connection(fake, connect):
    fake.script(Raw(b"\n", end="hang"))
    endpoint = connect("compatible:m")

    async def main():
        call = asyncio.create_task(endpoint.asend(request(endpoint)))
        while not fake.requests:
            await asyncio.sleep(0.01)
        call.cancel()

    asyncio.run(main())
    assert fake.left.wait(10)


def test_a_call_cancelled_at_once_is_never_sent_and_no_loop_is_kept(fake, connect):
    fake.script(GOOD)
    endpoint = connect("compatible:m")

    async def main():
        call = asyncio.create_task(endpoint.asend(request(endpoint, text="cancelled")))
        await asyncio.sleep(0)
        call.cancel()
        await endpoint.asend(request(endpoint))
        return weakref.ref(asyncio.get_running_loop())

    loop = asyncio.run(main())
    endpoint.send(request(endpoint))
    gc.collect()
    assert ([body["messages"][1]["content"] for body in fake.bodies], loop()) == ([TEXT, TEXT], None)


def test_a_dropped_connection_is_an_outage_even_after_a_whole_body(fake, connect):
    fake.script(replace(error(200, Chat.body(Say(GOOD))), end="drop"))
    endpoint = connect("compatible:m")
    assert endpoint.send(request(endpoint)).stop is Stop.UNAVAILABLE


def test_a_response_past_the_cap_is_abandoned(fake, connect, monkeypatch):
    monkeypatch.setattr(transport, "MAX_BYTES", 2**20)
    fake.script(Raw(b" " * (2**20 + 1), end="hang"))
    endpoint = connect("compatible:m")
    reply = endpoint.send(request(endpoint))
    assert (reply.stop, "1 MiB" in reply.detail, fake.left.wait(10)) == (Stop.BROKEN, True, True)


def test_one_connection_serves_every_loop_and_sync_calls_inside_them(fake, connect):
    fake.script(GOOD)
    extractor = Extractor(Weather, connect("compatible:m"))

    async def both():
        return extractor(TEXT).value, (await extractor.acall(TEXT)).value

    assert [asyncio.run(both()) for _ in range(3)] == [(VALUE, VALUE)] * 3
    assert len({received.port for received in fake.requests}) == 1


def test_threads_get_their_own_replies(fake, connect):
    fake.intercept = lambda body: Say(f'{{"city": "{body["messages"][-1]["content"]}", "temperature": 1}}')
    extractor, cities = Extractor(Weather, connect("compatible:m")), [f"city {n}" for n in range(100)]
    with ThreadPoolExecutor(16) as threads:
        assert [outcome.value.city for outcome in threads.map(extractor, cities)] == cities


PROGRAM = """
import asyncio, gc, os, sys, warnings
import surefit
warnings.filterwarnings("ignore", "This process .* is multi-threaded")
extractor = surefit.Extractor({"city": str, "temperature": float}, "compatible:m", base_url=sys.argv[1])
assert "aiohttp" not in sys.modules
asyncio.run(extractor.acall("text"))
if not (child := os.fork()):
    gc.collect()
    print(extractor("text").status)
    sys.exit()
os.waitpid(child, 0)
print(asyncio.run(extractor.acall("text")).status)
unfinished = extractor.stream("text")
next(unfinished)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_program_forks_and_exits_without_closing_anything_or_a_warning(fake):
    fake.script(GOOD)
    ran = subprocess.run([sys.executable, "-W", "default", "-c", PROGRAM, fake.url], capture_output=True, timeout=60)
    assert (ran.stdout.split(), ran.stderr, ran.returncode) == ([b"first_pass"] * 2, b"", 0)
    parent, child, parent_again, _ = (received.port for received in fake.requests)
    assert parent == parent_again != child
