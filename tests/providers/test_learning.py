"""Stepping down the ladder and mending parameters, and what is remembered of each."""

import asyncio
import time

import pytest

from surefit import Extractor, ProviderError
from surefit.exchange import Mode, Stop
from surefit.providers import negotiation as memory
from tests.providers.cases import BAD, GOOD, TEXT, VALUE, Weather, request
from tests.providers.fake import error, openai_error
from tests.providers.formats import Say


def modes(outcome):
    return [attempt.mode for attempt in outcome.attempts]


def refuse(fake, when, message, status=400):
    fake.script(GOOD)
    fake.intercept = lambda body: openai_error(status, message) if when(body) else None


@pytest.mark.parametrize("message", ["response_format and tools are not supported", "Nope."])
def test_the_ladder_is_walked_once(fake, connect, message):
    refuse(fake, lambda body: body.keys() & {"response_format", "tools"}, message)
    first, second = (Extractor(Weather, connect("compatible:m"), retries=0)(text) for text in (TEXT, "other"))
    assert (modes(first), first.status, first.value) == (["schema", "tool", "json", "prompt"], "first_pass", VALUE)
    assert modes(second) == ["prompt"]


def test_concurrent_calls_probe_in_the_first_wave_only(fake, connect):
    refuse(fake, lambda body: "response_format" in body, "response_format is not supported")
    extractor = Extractor(Weather, connect("compatible:m"))

    async def worker():
        return [await extractor.acall(TEXT) for _ in range(5)]

    async def main():
        await asyncio.gather(*(worker() for _ in range(8)))

    asyncio.run(main())
    assert sum("tools" in body for body in fake.bodies) == 40
    assert sum("response_format" in body for body in fake.bodies) <= 8


def test_a_server_that_ignores_the_mode_still_gives_a_value(fake, connect):
    fake.script(Say(f"Sure:\n```json\n{GOOD}\n```"))
    for mode in ("schema", "tool", "json"):
        assert Extractor(Weather, connect("compatible:m"), mode=mode)(TEXT).value == VALUE


def test_one_bad_input_downgrades_nobody_and_stops_no_batch(fake, connect):
    refuse(fake, lambda body: "poison" in str(body), "Nope.")
    extractor = Extractor(Weather, connect("compatible:m"))
    for has_answered in (False, True):
        with pytest.raises(ProviderError, match="Nope") as raised:
            extractor("poison")
        assert raised.value.transient is has_answered
        assert modes(extractor(TEXT)) == ["schema"]


def test_a_rejection_is_forgotten_in_time(fake, connect):
    refuse(fake, lambda body: "response_format" in body, "response_format is not supported")
    extractor = Extractor(Weather, connect("compatible:m"))
    assert (modes(extractor(TEXT)), modes(extractor(TEXT))) == (["schema", "tool"], ["tool"])
    memory._rejections.expire(time.monotonic() + 3601)
    assert modes(extractor(TEXT)) == ["schema", "tool"]


@pytest.mark.parametrize(
    ("spec", "name", "message"),
    [
        ("compatible:m", "temperature", "Unsupported value: 'temperature' does not support 0 with this model."),
        ("compatible:m", "seed", "Unrecognized request argument supplied: seed"),
        ("compatible:m", "stream_options", "Unknown parameter: 'stream_options'. Send stream alone."),
        ("openai-responses:m", "stream", "Your organization must be verified to stream this model."),
        ("openai-responses:m", "temperature", "Unsupported parameter: 'temperature' is not supported with this model."),
        ("qwen:m", "enable_thinking", "The value of the enable_thinking parameter is restricted to True."),
        ("openrouter:m", "temperature", "No endpoints found that can handle the requested parameters."),
    ],
)
def test_a_refused_parameter_is_dropped_for_good_and_costs_no_mode(fake, connect, spec, name, message):
    refuse(fake, lambda body: name in body, message, 404 if "router" in spec else 400)
    for _ in range(2):
        *partials, outcome = Extractor(Weather, connect(spec)).stream(TEXT)
        assert (outcome.value, modes(outcome), bool(partials)) == (VALUE, ["schema"], True)
    assert [name in body for body in fake.bodies] == [True, False, False]
    assert fake.bodies[0].keys() - fake.bodies[1].keys() == {name}


def test_a_wrong_guess_at_a_parameter_is_not_kept(fake, connect):
    refuse(fake, lambda body: "response_format" in body, "Cannot compile the property temperature")
    assert modes(Extractor(Weather, connect("compatible:m"))(TEXT)) == ["schema", "tool"]
    assert fake.bodies[-1]["temperature"] == 0


@pytest.mark.parametrize(
    ("prefix", "refused", "taken", "message"),
    [
        ("compatible", "max_tokens", "max_completion_tokens", "Unsupported parameter: 'max_tokens' is not supported"),
        ("azure", "max_completion_tokens", "max_tokens", "Unrecognized request argument: max_completion_tokens"),
    ],
)
def test_the_limit_is_respelt(fake, connect, prefix, refused, taken, message):
    refuse(fake, lambda body: refused in body, message)
    endpoint = connect(f"{prefix}:m")
    assert [endpoint.send(request(endpoint)).stop for _ in range(2)] == [Stop.COMPLETE] * 2
    assert [body.get(taken) for body in fake.bodies] == [None, 1000, 1000]


@pytest.mark.parametrize(
    "message",
    [
        "max_tokens is too large: 20000. This model supports at most 8192 completion tokens, whereas you gave 20000.",
        "max_tokens: 20000 > 8192, which is the maximum allowed number of output tokens for claude-x-20241022",
        "<400> InvalidParameter: Range of max_tokens should be [1, 8192]",
        "It has a maxOutputTokens value of 20000 but the supported range is from 1 (inclusive) to 8193 (exclusive).",
    ],
)
def test_a_limit_above_the_cap_is_lowered_for_good(fake, connect, message):
    refuse(fake, lambda body: body["max_tokens"] > 8192, message)
    endpoint = connect("compatible:m")
    for _ in range(2):
        assert endpoint.send(request(endpoint, max_tokens=20000)).stop is Stop.COMPLETE
    assert ([body["max_tokens"] for body in fake.bodies], endpoint.max_output_tokens) == ([20000, 8192, 8192], 8192)


@pytest.mark.parametrize(
    ("message", "lowered"),
    [
        ("maximum context length is 4096 tokens. However, you requested 5096 (1000 in the messages, 4096 in", 3096),
        ("'max_tokens' is too large: 4096. The maximum context length is 4096 and you have 1000 input tokens", 3096),
        ("input length and `max_tokens` exceed context limit: 1000 + 4096 > 4096, decrease one", 3096),
        ("maximum context length is 4096. You asked 4096 output tokens and have at least 1 input tokens", 2048),
        ("Request too large for m on tokens per min (TPM): Limit 6000, Requested 7000.", 3096),
    ],
)
def test_a_limit_above_the_room_left_is_lowered_for_that_input_only(fake, connect, message, lowered):
    refuse(fake, lambda body: body["max_tokens"] > 3096, message)
    endpoint = connect("vllm:m")
    for _ in range(2):
        assert endpoint.send(request(endpoint, max_tokens=4096)).stop is Stop.COMPLETE
    assert [body["max_tokens"] for body in fake.bodies] == [4096, lowered] * 2


def test_a_template_without_a_system_role_gets_it_in_the_first_turn(fake, connect):
    refuse(fake, lambda body: body["messages"][0]["role"] == "system", "System role not supported")
    endpoint = connect("vllm:gemma")
    assert endpoint.send(request(endpoint, Mode.SCHEMA)).stop is Stop.COMPLETE
    assert fake.bodies[1]["messages"] == [{"role": "user", "content": f"Reply in JSON.\n\n{TEXT}"}]


def test_ollamas_context_grows_with_the_input_and_does_not_shrink(fake, connect):
    too_long = error(400, {"error": "the input length exceeds the context length"})
    fake.script(GOOD)
    fake.intercept = lambda body: too_long if len(body["messages"][1]["content"]) > body["options"]["num_ctx"] else None
    endpoint = connect("ollama:m")
    stops = [endpoint.send(request(endpoint, text="7" * size)).stop for size in (10, 20_000, 10, 500_000, 10)]
    assert stops == [*[Stop.COMPLETE] * 3, Stop.INPUT_TOO_LONG, Stop.COMPLETE]
    assert [body["options"]["num_ctx"] for body in fake.bodies] == [4096, 8192, 32768, 32768, 131072, 32768]


def test_after_a_schema_was_too_complex_the_tool_goes_out_without_strict(fake, connect):
    refuse(fake, lambda body: "output_config" in body or "strict" in body["tools"][0], "Schema is too complex")
    extractor = Extractor(Weather, connect("anthropic:m"))
    assert (modes(extractor(TEXT)), modes(extractor(TEXT)), len(fake.requests)) == (["schema", "tool"], ["tool"], 3)
    assert Extractor(Weather, connect("anthropic:other"), mode="tool")(TEXT).status == "first_pass"
    assert ["strict" in body["tools"][0] for body in fake.bodies[3:]] == [True, False]


ONLY_ON_RESPONSES = "Function tools with reasoning_effort are not supported for m in /v1/chat/completions."


def test_tools_that_azure_refuses_on_chat_go_to_responses_for_good(fake, connect):
    refuse(fake, lambda body: "messages" in body and "tools" in body, ONLY_ON_RESPONSES)
    fake.script(BAD, GOOD)
    endpoint = connect("azure:m", parameters={"reasoning_effort": "low"})
    assert modes(Extractor(Weather, endpoint, mode="tool")(TEXT)) == ["tool", "tool"]
    assert modes(Extractor(Weather, endpoint)(TEXT)) == ["schema"]
    routes = [received.path.rpartition("/")[2] for received in fake.requests]
    assert routes == ["completions", "responses", "responses", "completions"]
    assert fake.bodies[1]["reasoning"] == {"effort": "low"}


def test_an_azure_address_without_responses_steps_down_instead(fake, connect):
    fake.script(openai_error(400, ONLY_ON_RESPONSES), openai_error(404, "Resource not found"), GOOD)
    assert modes(Extractor(Weather, connect("azure:m", modes=["tool", "json"]))(TEXT)) == ["tool", "json"]
