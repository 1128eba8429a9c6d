"""What a client sends reaches the model, or is refused by name."""

import json

import pytest
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from openai.types.responses import Response, ResponseStreamEvent

from tests.gateway.support import ASKED, GOOD_CALL, REFUND, schema_format, tool
from tests.gateway.test_guarding import each_wire
from tests.providers.cases import GOOD
from tests.providers.fake import openai_error
from tests.providers.formats import SIGNATURE, THOUGHT, Say
from tests.providers.sdk_types import adapter

FLAT_TOOL = {"type": "function", "name": "refund", "parameters": REFUND, "strict": False}
PICTURE = "data:image/png;base64,iVBORw0KGgo="


def test_plain_text_goes_out_as_it_came(fake, serve):
    fake.script("Hello")
    messages = [{"role": "system", "content": "Be kind."}, {"role": "user", "content": "Hi", "name": "ann"}, *ASKED]
    settings = {"temperature": 0.7, "top_p": 0.9, "seed": 3, "stop": ["\n"], "presence_penalty": 1, "user": "u"}
    client = serve()
    assert client.chat(messages=messages, **settings).message["content"] == "Hello"
    client.chat(n=1, frequency_penalty=0, logprobs=False, temperature=None)
    assert fake.bodies == [{"model": "m", "messages": messages, **settings}, {"model": "m", "messages": ASKED}]


def test_the_operators_parameters_apply_unless_the_client_gives_its_own(fake, serve, connect):
    fake.script("Hello")
    serve(connect("compatible:m", parameters={"temperature": 0.2, "seed": 1})).chat(seed=2)
    assert (fake.bodies[0]["temperature"], fake.bodies[0]["seed"]) == (0.2, 2)


@pytest.mark.parametrize(
    ("spec", "where", "expected"),
    [
        ("anthropic:m", None, {"top_p": 0.5, "stop_sequences": ["END"], "max_tokens": 50}),
        ("gemini:m", "generationConfig", {"topP": 0.5, "stopSequences": ["END"], "maxOutputTokens": 50}),
        ("ollama:m", "options", {"top_p": 0.5, "stop": ["END"], "num_predict": 50}),
    ],
)
def test_settings_are_spelt_as_each_provider_spells_them(fake, serve, spec, where, expected):
    fake.intercept = lambda _: Say("Hello", stop="stop_sequence" if spec == "anthropic:m" else "complete")
    assert serve(spec).chat(top_p=0.5, stop="END", max_completion_tokens=50).message["content"] == "Hello"
    assert expected.items() <= fake.bodies[0].get(where, fake.bodies[0]).items()


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("compatible:m", {"tool_choice": {"type": "function", "function": {"name": "refund"}}}),
        ("openai-responses:m", {"tool_choice": {"type": "function", "name": "refund"}, "parallel_tool_calls": False}),
        ("anthropic:m", {"tool_choice": {"type": "tool", "name": "refund", "disable_parallel_tool_use": True}}),
        ("gemini:m", {"toolConfig": {"functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": ["refund"]}}}),
    ],
)
def test_a_forced_tool_is_forced(fake, serve, spec, expected):
    fake.script(Say(calls=[GOOD_CALL]))
    choice = {"type": "function", "name": "refund"}
    assert serve(spec).respond(tools=[FLAT_TOOL], tool_choice=choice, parallel_tool_calls=False).status == 200
    assert expected.items() <= fake.bodies[0].items()


def test_a_choice_that_the_provider_refuses_is_enforced_here(fake, serve):
    fake.intercept = lambda body: openai_error(400, "tool_choice is not supported") if "tool_choice" in body else None
    fake.script(Say("No."), Say(calls=[GOOD_CALL]))
    assert serve().chat(tools=[tool()], tool_choice="required").message["tool_calls"]
    assert ["tools" in body for body in fake.bodies] == [True] * 3


@pytest.mark.parametrize(
    ("spec", "fields", "param"),
    [
        ("compatible:m", {"n": 2}, "n"),
        ("compatible:m", {"logprobs": True}, "logprobs"),
        ("compatible:m", {"api_base": "http://127.0.0.1:9"}, "api_base"),
        ("compatible:m", {"functions": [{"name": "f"}]}, "functions"),
        ("compatible:m", {"tools": [{"type": "web_search"}]}, "tools[0]"),
        ("compatible:m", {"messages": [{"role": "user", "content": [{"type": "file"}]}]}, "messages[0].content"),
        ("anthropic:m", {"seed": 1}, "seed"),
        ("openai-responses:m", {"stop": "."}, "stop"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(fake, serve, spec, fields, param):
    response = serve(spec).chat(**fields)
    assert (response.status, response.error["param"], fake.requests) == (400, param, [])
    assert param in response.error["message"]


@pytest.mark.parametrize(
    "fields",
    [
        {"previous_response_id": "resp_1"},
        {"conversation": "conv_1"},
        {"background": True},
        {"truncation": "auto"},
        {"max_tool_calls": 1},
        {"max_tokens": 5},
    ],
)
def test_and_so_on_the_responses_route(serve, fields):
    response = serve().respond(**fields)
    assert (response.status, response.error["code"], response.error["param"]) == (400, "unsupported_parameter", *fields)


def test_and_so_within_a_message(fake, serve):
    fake.script("Hello")
    client, said = serve(), {"role": "assistant", "content": "Hi", "parsed": {"a": 1}, "audio": None}
    assert client.chat(messages=[ASKED[0] | {"images": [PICTURE]}]).error["param"] == "messages[0].images"
    assert client.chat(messages=[*ASKED, said, *ASKED]).status == 200


def test_a_setting_that_the_provider_refuses_is_not_dropped_for_anyone(fake, serve):
    refusal = openai_error(400, "Unsupported value: 'temperature' does not support 0.3")
    fake.intercept = lambda body: refusal if body.get("temperature") == 0.3 else None
    fake.script(GOOD)
    client = serve()
    response = client.chat(temperature=0.3, response_format=schema_format())
    assert (response.status, response.error["param"], len(fake.requests)) == (400, "temperature", 1)
    client.chat(temperature=1, response_format=schema_format())
    assert (fake.bodies[1]["temperature"], fake.bodies[1]["response_format"]["type"]) == (1, "json_schema")


def test_one_clients_odd_tool_downgrades_no_other(fake, serve):
    refusal = openai_error(400, "tools of this name are not supported")
    fake.intercept = lambda body: refusal if "odd" in json.dumps(body.get("tools")) else None
    fake.script(Say("Hello"))
    client = serve()
    for tools in ([tool()], [tool("odd", {})], [tool()]):
        client.chat(tools=tools)
    assert ["tools" in body for body in fake.bodies[-2:]] == [False, True]


def test_images_keep_their_place_and_an_address_is_only_passed_on(fake, serve):
    fake.script("Two pictures")
    address = f"{fake.url}/picture.png"
    content = [
        {"type": "text", "text": "This:"},
        {"type": "image_url", "image_url": {"url": PICTURE, "detail": "low"}},
        {"type": "text", "text": "\nor this?"},
        {"type": "image_url", "image_url": {"url": address}},
    ]
    serve().chat(messages=[{"role": "user", "content": content}])
    sent = fake.bodies[0]["messages"][0]["content"]
    assert (sent[:2], sent[2]["text"].strip(), sent[3]) == (content[:2], "or this?", content[3])


@pytest.mark.parametrize(
    ("spec", "url"),
    [("ollama:m", "https://example.com/a.png"), ("compatible:m", "file:///a.png"), ("minimax:m", PICTURE)],
)
def test_an_image_that_the_model_would_not_see_is_refused(fake, serve, spec, url):
    response = serve(spec).respond(input=[{"role": "user", "content": [{"type": "input_image", "image_url": url}]}])
    assert (response.status, response.error["param"], fake.requests) == (400, "input", [])


@each_wire
@pytest.mark.parametrize("stream", [False, True])
def test_reasoning_is_shown_and_goes_back_although_the_client_drops_it(fake, serve, spec, stream):
    """The stand-in refuses a tool's result that comes without the signed reasoning of its call."""
    fake.script(Say(calls=[GOOD_CALL]), Say("Done."))
    client = serve(spec)
    response = client.chat(tools=[tool()], stream=stream)
    deltas = [event["choices"][0]["delta"] for event in response.events] if stream else [response.message]
    (call,) = (call for delta in deltas for call in delta.get("tool_calls", ()))
    said = {"role": "assistant", "tool_calls": [{key: call[key] for key in ("id", "type", "function")}]}
    result = {"role": "tool", "tool_call_id": call["id"], "content": "ok"}
    assert client.chat(messages=[*ASKED, said, result], tools=[tool()]).message["content"] == "Done."
    if not spec.startswith(("compatible", "openai-responses", "gemini")):
        assert "".join(delta.get("reasoning_content", "") for delta in deltas) == THOUGHT
    if not spec.startswith("compatible"):
        assert any(kept in json.dumps(fake.bodies[1], ensure_ascii=False) for kept in (THOUGHT, SIGNATURE))


def test_kept_reasoning_reaches_no_other_chat(fake, serve):
    fake.intercept = lambda _: Say(calls=[GOOD_CALL])
    client = serve("ollama:m")
    calls = client.chat(tools=[tool()]).message["tool_calls"]
    other = [{"role": "user", "content": "Someone else"}, {"role": "assistant", "tool_calls": calls}]
    client.chat(messages=[*other, {"role": "tool", "tool_call_id": calls[0]["id"], "content": "ok"}], tools=[tool()])
    assert THOUGHT.encode() not in fake.requests[1].data


@pytest.mark.parametrize("spec", ["anthropic:m", "gemini:m", "openai-responses:gpt-5.5"])
def test_callers_that_differ_only_in_their_instructions_keep_their_own_turns(fake, serve, spec):
    """The stand-in gives every chat the same ids, as some servers do."""
    fake.script(Say(calls=[GOOD_CALL]), Say(calls=[("refund", '{"order": "A-777", "amount": 1}')]), Say("Done."))
    client = serve(spec)
    mine, theirs = ([{"role": "system", "content": f"The customer is {name}."}, *ASKED] for name in ("Li", "Wang"))
    (call,) = client.chat(messages=mine, tools=[tool()]).message["tool_calls"]
    client.chat(messages=theirs, tools=[tool()])
    since = [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": call["id"], "content": "ok"}]
    assert client.chat(messages=mine + since, tools=[tool()]).message["content"] == "Done."
    assert b"A-777" not in fake.requests[2].data and SIGNATURE.encode() in fake.requests[2].data


@pytest.mark.parametrize("spec", ["deepseek:deepseek-flash", "openai-responses:gpt-5.5"])
def test_reasoning_that_a_client_sends_back_survives_a_restart(fake, serve, spec):
    fake.intercept = lambda _: Say(calls=[GOOD_CALL])  # the stand-in would want the provider's ids for the items
    output = serve(spec).respond(tools=[FLAT_TOOL], store=False).json["output"]
    result = {"type": "function_call_output", "call_id": output[-1]["call_id"], "output": "ok"}
    assert serve(spec).respond(input=[*ASKED, *output, result], tools=[FLAT_TOOL]).status == 200
    assert any(kept in json.dumps(fake.bodies[1], ensure_ascii=False) for kept in (THOUGHT, SIGNATURE))


@pytest.mark.parametrize("store", [True, False])
def test_an_item_may_be_sent_by_its_id_unless_it_was_not_to_be_stored(fake, serve, store):
    fake.script("First words", "Second")
    client = serve()
    reference = {"type": "item_reference", "id": client.respond(store=store).json["output"][-1]["id"]}
    assert client.respond(input=[*ASKED, reference, *ASKED]).status == (200 if store else 400)
    assert (b"First words" in fake.requests[-1].data) is store


@pytest.mark.parametrize(
    "say", [Say("你好😀"), Say("Look:", [GOOD_CALL, GOOD_CALL]), Say("Cut", stop="length"), Say(stop="refused")]
)
def test_both_protocols_fit_the_sdks_types_streamed_or_not(fake, serve, say):
    fake.script(say)
    client = serve("anthropic:m")
    flat, nested = ({"tools": [each]} if say.calls else {} for each in (FLAT_TOOL, tool()))
    whole = ChatCompletion.model_validate(client.chat(**nested).json).choices[0]
    streamed = client.chat(**nested, stream=True, stream_options={"include_usage": True})
    *_, last, usage = map(ChatCompletionChunk.model_validate, streamed.events)
    assert streamed.streamed_text == (whole.message.content or "") == say.text
    assert (last.choices[0].finish_reason, usage.choices, usage.usage.total_tokens) == (whole.finish_reason, [], 120)

    response = Response.model_validate(client.respond(**flat).json)
    events = list(map(adapter(ResponseStreamEvent).validate_python, client.respond(**flat, stream=True).events))
    assert [event.sequence_number for event in events] == list(range(len(events)))
    assert [event.item for event in events if event.type == "response.output_item.done"] == events[-1].response.output
    assert [item.type for item in events[-1].response.output] == [item.type for item in response.output]
    assert response.output_text == events[-1].response.output_text == say.text
