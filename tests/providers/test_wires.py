"""Every provider in every mode, against servers that enforce its rules."""

import json
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal

import pytest
from pydantic import BaseModel

from surefit import Agent, Default, Extractor, ProviderError, ToolError
from surefit.exchange import Form, Message, Mode, Stop, Tool, ToolCall
from surefit.providers import PROFILES
from tests.providers import formats, sdk_types
from tests.providers.cases import BAD, GOOD, TEXT, VALUE, WIRES, Weather, request
from tests.providers.fake import Raw, error, openai_error
from tests.providers.formats import FORMATS, Say

STRONGEST = {
    "openai:gpt-5.5": "schema",
    "openai-responses:gpt-5.5": "schema",
    "openai-responses:gpt-4.1": "schema",
    "azure:deployment": "schema",
    "anthropic:claude-haiku-4-5": "schema",
    "anthropic:claude-opus-5-6": "schema",
    "gemini:gemini-3.5-flash": "schema",
    "deepseek:deepseek-flash": "tool",
    "qwen:qwen-plus": "schema",
    "kimi:kimi-k3": "schema",
    "glm:glm-5.3": "json",
    "openrouter:openai/gpt-5.5": "schema",
    "doubao:doubao-seed-2": "schema",
    "minimax:MiniMax-M2.5": "prompt",
    "siliconflow:Qwen/Qwen3-8B": "json",
    "groq:llama-3.3-70b": "tool",
    "groq:openai/gpt-oss-120b": "schema",
    "mistral:mistral-small": "schema",
    "xai:grok-4": "schema",
    "bedrock:openai.gpt-oss-120b": "schema",
    "bedrock:anthropic.claude-opus-4-8": "schema",
    "vertex:gemini-2.5-flash": "schema",
    "openai:gpt-5.6": "schema",
    "openai-responses:gpt-5.6": "schema",
    "openrouter:anthropic/claude-haiku-4.5": "schema",
    "ollama:smol:135m": "schema",
    "vllm:org/model": "schema",
    "llamacpp:any": "schema",
    "compatible:any": "schema",
}
each_wire = pytest.mark.parametrize("spec", WIRES.values(), ids=WIRES)
NO_VALUE = Default(Weather(city="", temperature=0))


def test_every_prefix_is_covered():
    assert {spec.partition(":")[0] for spec in STRONGEST} == set(PROFILES)


@pytest.mark.parametrize(("spec", "mode"), STRONGEST.items())
def test_the_strongest_mode_comes_first(fake, connect, spec, mode):
    fake.script(GOOD)
    outcome = Extractor(Weather, connect(spec))(TEXT)
    assert (outcome.value, [attempt.mode for attempt in outcome.attempts]) == (VALUE, [mode])
    assert (outcome.usage.input_tokens, outcome.usage.output_tokens) == (100, 20)


@pytest.mark.parametrize("spec", STRONGEST)
def test_examples_and_retries_make_a_history_that_is_accepted_in_every_mode(fake, connect, spec):
    endpoint = connect(spec)
    for mode in set(endpoint.modes) - {Mode.AGENT}:
        fake.script(BAD, Say(" "), Say("I think it is warm."), GOOD)
        outcome = Extractor(Weather, endpoint, mode=mode, retries=3, examples=[(TEXT, VALUE)])(TEXT)
        assert [attempt.reason for attempt in outcome.attempts] == ["schema", "empty", "no_json", None]
        assert outcome.value == VALUE


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("spec", STRONGEST)
def test_an_agent_runs(fake, connect, spec, streamed):
    ran = []

    def thermometer(city: str) -> float:
        """The temperature in a city."""
        ran.append(city)
        if city != "杭州":
            raise ToolError("no station there")
        return 23

    def clock() -> str:
        """The time."""
        ran.append("clock")
        return "noon"

    fake.script(
        Say(
            "Let me look.", [("thermometer", '{"city": "杭州"}'), ("thermometer", '{"city": "火星"}'), ("clock", "{}")]
        ),
        Say(calls=[("thermometer", '{"city": 5}')]),
        GOOD,
    )
    agent = Agent(Weather, connect(spec), tools=[thermometer, clock], examples=[(TEXT, VALUE)])
    outcome = list(agent.stream(TEXT))[-1] if streamed else agent(TEXT)
    assert (outcome.value, sorted(ran)) == (VALUE, ["clock", "杭州", "火星"])
    assert {attempt.mode for attempt in outcome.attempts} == {"agent"}
    assert all(word in fake.requests[-1].data.decode() for word in ("noon", "no station there", "Let me look."))
    assert not {"tool_choice", "toolConfig"} & fake.bodies[0].keys()


@each_wire
def test_reasoning_goes_back_with_its_signature(fake, connect, spec):
    fake.script(BAD, GOOD)
    Extractor(Weather, connect(spec))(TEXT)
    kept = formats.THOUGHT if spec.startswith(("deepseek", "ollama")) else formats.SIGNATURE
    assert kept in fake.requests[1].data.decode()


def test_reasoning_never_reaches_another_model(fake, connect):
    fake.script(BAD, GOOD)
    assert Extractor(Weather, [connect(WIRES["gemini"]), connect(WIRES["anthropic"])], retries=0)(TEXT).value == VALUE
    assert formats.SIGNATURE not in fake.requests[1].data.decode()


def test_gemini_gets_the_placeholder_for_a_call_without_a_signature(fake, connect):
    fake.script(GOOD)
    endpoint, call = connect(WIRES["gemini"]), ToolCall("1", "final_answer", BAD)
    first = request(endpoint, Mode.TOOL)
    history = Message("assistant", "", (call,)), Message("tool", "no", answers=call)
    assert endpoint.send(replace(first, messages=first.messages + history)).stop is Stop.COMPLETE


class Invoice(BaseModel):
    total: Decimal


def add(total: Decimal) -> str:
    """Adds."""
    return "added"


@pytest.mark.parametrize("streamed", [False, True])
@each_wire
def test_arguments_keep_their_digits_and_their_repeated_keys(fake, connect, spec, streamed):
    exact, repeated = '{"total": 0.12345678901234567890123450}', '{"total": 1E2, "total": 2.50}'
    fake.script(Say(calls=[("add", exact)]), repeated, exact)
    agent = Agent(Invoice, connect(spec), tools=[add])
    outcome = list(agent.stream(TEXT))[-1] if streamed else agent(TEXT)
    assert str(outcome.value.total) == "0.12345678901234567890123450"
    assert [attempt.reply.raw for attempt in outcome.attempts] == [exact, repeated, exact]
    assert outcome.attempts[1].reason == "ambiguous"
    replayed = fake.requests[-1].data.decode().replace('\\"', '"')
    assert exact in replayed and repeated in replayed


def test_chat_arguments_may_be_an_object_and_a_call_may_lack_its_id(fake, connect):
    call = {"function": {"name": "final_answer", "arguments": formats.inline('{"total": 1.10}')}}
    fake.script(Raw(formats.write({"choices": [{"message": {"tool_calls": [call]}, "finish_reason": "stop"}]})))
    (call,) = Extractor(Invoice, connect("compatible:m"), mode="tool")(TEXT).attempts[0].reply.tool_calls
    assert (call.arguments, bool(call.id)) == ('{"total": 1.10}', True)


@pytest.mark.parametrize("wire", ["chat", "responses", "anthropic"])
def test_arguments_that_are_not_json_do_not_spoil_the_history(fake, connect, wire):
    fake.script('{"city": 杭州 23', GOOD)
    assert list(Extractor(Weather, connect(WIRES[wire]), mode="tool").stream(TEXT))[-1].value == VALUE
    assert "杭州 23" in fake.requests[1].data.decode()


STOPS = {
    "chat": {
        Stop.LENGTH: "length model_context_window_exceeded",
        Stop.REFUSED: "content_filter sensitive guardrail_intervened SAFETY",
        Stop.UNAVAILABLE: "insufficient_system_resource network_error error abort aborted",
        Stop.BROKEN: "repetition",
    },
    "responses": {
        Stop.LENGTH: "max_output_tokens",
        Stop.REFUSED: "content_filter",
        Stop.BROKEN: "max_messages reasoning_deadline_exceeded steered",
    },
    "anthropic": {
        Stop.LENGTH: "max_tokens model_context_window_exceeded",
        Stop.REFUSED: "refusal",
        Stop.BROKEN: "schema_enforcement_failed stop_sequence pause_turn compaction server_timeout",
    },
    "gemini": {
        Stop.LENGTH: "MAX_TOKENS CONTINUATION",
        Stop.REFUSED: (
            "SAFETY IMAGE_SAFETY RECITATION LANGUAGE BLOCKLIST PROHIBITED_CONTENT SPII ESCALATION MODEL_ARMOR"
        ),
        Stop.BROKEN: "MALFORMED_FUNCTION_CALL MALFORMED_RESPONSE UNEXPECTED_TOOL_CALL MISSING_THOUGHT_SIGNATURE OTHER",
    },
    "ollama": {Stop.LENGTH: "length", Stop.BROKEN: "load unload"},
}


@pytest.mark.parametrize("wire", WIRES)
def test_only_a_known_complete_stop_is_complete(fake, connect, wire):
    endpoint = connect(WIRES[wire])
    cases = {word: stop for stop, words in STOPS[wire].items() for word in words.split()}
    for word, stop in (cases | {"invented_tomorrow": Stop.BROKEN, None: Stop.BROKEN}).items():
        fake.script(Say(GOOD, stop=word))
        replies = endpoint.send(request(endpoint)), list(endpoint.stream(request(endpoint)))[-1]
        assert [(reply.stop, reply.native) for reply in replies] == [(stop, None)] * 2, word


@pytest.mark.parametrize(
    ("wire", "body"),
    [
        ("chat", {"choices": [{"message": {"content": GOOD, "refusal": "No."}, "finish_reason": "stop"}]}),
        ("gemini", {"promptFeedback": {"blockReason": "JAILBREAK"}}),
        (
            "responses",
            {"status": "completed", "output": [{"type": "message", "content": [{"type": "refusal", "refusal": "No"}]}]},
        ),
    ],
)
def test_a_refusal_is_found_whatever_the_stop_reason(fake, connect, wire, body):
    fake.script(error(200, body))
    outcome = Extractor(Weather, connect(WIRES[wire]), fallback=NO_VALUE)(TEXT)
    assert (outcome.reason, len(fake.requests)) == ("refused", 1)


def test_a_call_that_used_the_whole_limit_is_cut_whatever_vllm_says(fake, connect):
    fake.script(GOOD)
    endpoint = connect("vllm:m")
    assert endpoint.send(request(endpoint, Mode.AGENT, max_tokens=formats.OUTPUT_TOKENS)).stop is Stop.LENGTH


def test_gemini_is_asked_to_continue(fake, connect):
    paused = FORMATS["gemini"].body(Say(GOOD[:-2], stop="CONTINUATION"))
    paused["candidates"][0]["continuationToken"] = "bW9yZQ=="
    fake.script(error(200, paused), Say(GOOD[-2:]))
    outcome = Extractor(Weather, connect(WIRES["gemini"]))(TEXT)
    assert (outcome.value, outcome.status, outcome.usage.output_tokens) == (VALUE, "first_pass", 40)
    assert fake.bodies[1] == fake.bodies[0] | {"continuationToken": "bW9yZQ=="}


@pytest.mark.parametrize(
    "body", [[], None, {}, {"choices": 1, "output": 1, "content": 1, "candidates": 1, "message": 1}]
)
@each_wire
def test_a_body_of_another_shape_is_the_services_failure(fake, connect, spec, body):
    fake.script(error(200, body))
    endpoint = connect(spec)
    assert endpoint.send(request(endpoint)).stop is Stop.UNAVAILABLE


@pytest.mark.parametrize("word", ["eos", "eos_token", "end_turn", "STOP"])
def test_other_servers_words_for_a_natural_end_are_complete(fake, connect, word):
    fake.script(Say(GOOD, stop=word))
    assert Extractor(Weather, connect("compatible:m"))(TEXT).status == "first_pass"


@pytest.mark.parametrize(
    ("prefix", "response"),
    [
        ("anthropic", Say(GOOD[:9], stop="schema_enforcement_failed")),
        ("gemini", Say(stop="MALFORMED_FUNCTION_CALL")),
        (
            "openrouter",
            error(200, {"choices": [{"finish_reason": "error", "native_finish_reason": "MALFORMED_FUNCTION_CALL"}]}),
        ),
        ("groq", openai_error(400, "additionalProperties 'x' not allowed", code="tool_use_failed")),
        ("ollama", error(500, {"error": "error parsing tool call: raw='insufficient_quota'"})),
    ],
)
def test_an_answer_that_the_server_found_invalid_costs_a_retry_in_the_same_mode_and_limit(
    fake, connect, prefix, response
):
    fake.script(response, GOOD)
    outcome = Extractor(Weather, connect(f"{prefix}:m"))(TEXT)
    first, second = outcome.attempts
    assert (outcome.status, first.reason, first.reply.stop) == ("rescued", "schema", Stop.BROKEN)
    assert (first.mode, first.max_tokens) == (second.mode, second.max_tokens)


@pytest.mark.parametrize(
    ("mode", "thought", "text"),
    [(Mode.SCHEMA, GOOD, GOOD), (Mode.SCHEMA, f"Perhaps {GOOD}", ""), (Mode.PROMPT, GOOD, "")],
)
@pytest.mark.parametrize("spec", ["vllm:m", "ollama:m"])
def test_masked_output_that_was_filed_as_reasoning_is_the_answer_but_a_draft_is_not(
    fake, connect, monkeypatch, spec, mode, thought, text
):
    monkeypatch.setattr(formats, "THOUGHT", thought)
    fake.script(Say(""))
    endpoint = connect(spec)
    assert (
        endpoint.send(request(endpoint, mode)).text == list(endpoint.stream(request(endpoint, mode)))[-1].text == text
    )


@pytest.mark.parametrize("spec", STRONGEST)
def test_a_history_with_calls_to_tools_that_are_not_on_offer_is_accepted(fake, connect, spec):
    fake.script(GOOD)
    endpoint, call = connect(spec), ToolCall("functions.look_up:0", "look_up", '{"city": "杭州"}')
    history = Message("assistant", "", (call,)), Message("tool", "23度", answers=call), Message("user", "So?")
    for mode in endpoint.modes:
        first = request(endpoint, mode, text="The weather?")
        assert endpoint.send(replace(first, messages=first.messages + history)).stop is Stop.COMPLETE
        assert all(word in fake.requests[-1].data.decode() for word in ("look_up", "杭州", "23度", "So?"))


def test_a_users_parameters_leave_the_switches_that_surefit_depends_on(fake, connect):
    fake.script(GOOD)
    Extractor(Weather, connect("qwen:m", parameters={"top_p": 0.5}))(TEXT)
    Extractor(Weather, connect("openrouter:m", parameters={"plugins": [{"id": "web"}], "provider": {"sort": "price"}}))(
        TEXT
    )
    qwen, router = fake.bodies
    assert (qwen["enable_thinking"], qwen["response_format"]["json_schema"]["strict"]) == (False, True)
    assert router["plugins"] == [{"id": "context-compression", "enabled": False}, {"id": "web"}]
    assert router["provider"] == {"require_parameters": True, "sort": "price"}


@pytest.mark.parametrize(
    ("spec", "usual", "further"),
    [
        ("gemini:gemini-2.5-flash", 0, 0.7),
        ("ollama:m", 0, 0.7),
        ("compatible:m", 0, 0.7),
        *((spec, None, None) for spec in ("vertex:gemini-3.5-flash", "openrouter:google/gemini-3-pro", "anthropic:m")),
    ],
)
def test_a_temperature_goes_only_to_a_model_that_should_get_one(fake, connect, spec, usual, further):
    fake.script(GOOD)
    endpoint = connect(spec)
    for temperature in None, 0.7:
        endpoint.send(replace(request(endpoint), temperature=temperature))
    first, second = (body.get("generationConfig") or body.get("options") or body for body in fake.bodies)
    assert (first.get("temperature"), second.get("temperature"), "seed" in second) == (usual, further, False)


def test_a_parameter_does_not_displace_the_schema(fake, connect):
    fake.script(GOOD)
    Extractor(Weather, connect(WIRES["anthropic"], parameters={"output_config": {"effort": "low"}}))(TEXT)
    assert fake.bodies[0]["output_config"].keys() == {"format", "effort"}


def test_a_decimal_in_a_schema_or_a_parameter_is_sent_as_a_number(fake, connect):
    fake.script(GOOD)
    plain, exact = connect("vllm:m"), connect("vllm:m", parameters={"top_p": Decimal("0.50")})
    form = Form(Mode.SCHEMA, {"enum": [Decimal("0.50")]})
    plain.send(replace(request(plain), answer=Tool("final_answer", "", form)))
    exact.send(request(exact))
    assert [b"0.50" in each.data and b'"0.50"' not in each.data for each in fake.requests] == [True, True]


def test_a_lone_surrogate_is_sent_as_its_escape(fake, connect):
    fake.script(GOOD)
    endpoint = connect("ollama:m")
    endpoint.send(request(endpoint, text="杭\ud83d"))
    assert fake.bodies[0]["messages"][1]["content"] == "杭\ud83d"


@pytest.mark.parametrize("wire", sdk_types.REPLIES)
@pytest.mark.parametrize("stop", ["complete", "length", "refused"])
def test_the_fakes_reply_in_the_sdks_types(wire, stop):
    say, (whole, event) = Say("Looking.", [("final_answer", GOOD)], stop), sdk_types.REPLIES[wire]
    sdk_types.adapter(whole).validate_python(json.loads(formats.write(FORMATS[wire].body(say))))
    for each in FORMATS[wire].events(say):
        sdk_types.adapter(event).validate_python(json.loads(formats.write(each)))


@pytest.mark.parametrize("wire", sdk_types.REPLIES)
def test_the_check_against_the_sdks_types_can_fail(fake, connect, wire):
    fake.script(GOOD)
    with suppress(ProviderError):
        Extractor(Weather, connect(WIRES[wire], parameters={"misspelt": 1}))(TEXT)
    assert "SDK's types" in fake.refusals[0]
    fake.refusals.clear()
