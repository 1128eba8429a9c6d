"""What a client is given: a valid answer, valid tool calls, plain text, or a 422."""

import json

import openai
import pytest
from pydantic import BaseModel

from surefit.review import Queue
from surefit.testing import Scripted
from tests.gateway.support import ASKED, BAD_CALL, GOOD_CALL, WEATHER, schema_format, tool
from tests.providers.cases import BAD, GOOD, WIRES
from tests.providers.fake import Cut, openai_error
from tests.providers.formats import INPUT_TOKENS, OUTPUT_TOKENS, Say

SPECS = (WIRES | {"compatible": "compatible:m"}).values()
each_wire = pytest.mark.parametrize("spec", SPECS)


class Weather(BaseModel):
    city: str
    temperature: float


def calls_of(message):
    return [(call["function"]["name"], call["function"]["arguments"]) for call in message["tool_calls"]]


@each_wire
def test_a_bad_answer_is_asked_again_with_its_errors(fake, serve, spec):
    fake.script(BAD, GOOD)
    response = serve(spec).chat(response_format=schema_format())
    assert json.loads(response.message["content"]) == json.loads(GOOD)
    assert response.headers["x-surefit-status"] == "rescued"
    assert "expected number" in json.dumps(fake.bodies[1])
    usage = response.json["usage"]
    assert (usage["prompt_tokens"], usage["completion_tokens"]) == (2 * INPUT_TOKENS, 2 * OUTPUT_TOKENS)


def test_a_repaired_answer_is_clean_json_with_the_models_own_digits(fake, serve):
    fake.script("Here:\n```json\n{'city': '杭州', 'temperature': 23.12345678901234567890,}\n```")
    response = serve().chat(response_format=schema_format())
    assert response.message["content"] == '{"city": "杭州", "temperature": 23.12345678901234567890}'
    assert response.headers["x-surefit-status"] == "first_pass"


@pytest.mark.parametrize("spec", ["compatible:m", "openai-responses:gpt-5.5", "gemini:m", "anthropic:m", "kimi:m"])
def test_the_schema_stays_the_clients(fake, serve, spec):
    fake.script('{"cannot_answer": true}', '{"city": "杭州", "temperature": 23, "wind": 3}')
    assert json.loads(serve(spec).chat(response_format=schema_format()).message["content"])["wind"] == 3
    assert len(fake.requests) == 2
    assert b"cannot_answer" not in fake.requests[0].data and b"additionalProperties" not in fake.requests[0].data


def test_the_schema_is_told_in_words_only_once_a_reply_has_missed_it(fake, serve):
    fake.script("This server ignores the format.", GOOD)
    serve().chat(response_format=schema_format())
    assert fake.bodies[0]["messages"] == ASKED and '"temperature"' in fake.bodies[1]["messages"][0]["content"]


def test_json_mode_holds_the_reply_to_being_an_object(fake, serve):
    fake.script("Sunny, I think.", '{"any": ["thing"]}')
    assert serve().chat(response_format={"type": "json_object"}).message["content"] == '{"any": ["thing"]}'
    assert fake.bodies[0]["response_format"] == {"type": "json_object"}


@pytest.mark.parametrize("schema", [{"type": "array", "items": {"type": "integer"}}, {"enum": [[1, 2], "no"]}])
def test_a_root_that_is_no_object(fake, serve, schema):
    fake.script('{"answer": [1, 2]}')
    assert serve().chat(response_format=schema_format(schema)).message["content"] == "[1, 2]"


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("route", ["chat", "responses"])
def test_a_fallback_is_a_422_that_the_sdk_does_not_retry_and_that_waits_for_review(fake, serve, ledger, route, stream):
    fake.script(BAD)
    sdk, format = serve().sdk, schema_format()
    with pytest.raises(openai.UnprocessableEntityError) as raised:
        if route == "chat":
            sdk.chat.completions.create(model="m", messages=ASKED, response_format=format, stream=stream)
        else:
            text = {"format": {"type": "json_schema", **format["json_schema"]}}
            sdk.responses.create(model="m", input=ASKED, text=text, stream=stream)
    assert (raised.value.code, len(fake.requests)) == ("schema", 3)
    with Queue(ledger) as queue:
        (item,) = queue.items()
        assert (item.id, item.draft) == (raised.value.body["id"], json.loads(BAD))


def test_a_correction_is_never_given_to_another_request(fake, serve, ledger):
    fake.script(BAD)
    client = serve()
    client.chat(response_format=schema_format())
    with Queue(ledger) as queue:
        queue.resolve(next(queue.items()), {"city": "杭州", "temperature": 1})
        assert client.chat(response_format=schema_format()).status == 422
        assert len(list(queue.items())) == 1


@each_wire
def test_no_call_is_delivered_until_all_are_valid(fake, serve, spec):
    other = ("refund", '{"order": "A-2", "amount": 5}')
    fake.script(Say(calls=[GOOD_CALL, BAD_CALL]), Say(calls=[GOOD_CALL, other]))
    response = serve(spec).chat(tools=[tool()])
    assert calls_of(response.message) == [GOOD_CALL, other]
    assert len({call["id"] for call in response.message["tool_calls"]}) == 2
    assert response.json["choices"][0]["finish_reason"] == "tool_calls"
    assert "no call has run" in json.dumps(fake.bodies[1]) and "expected text matching" in json.dumps(fake.bodies[1])


@pytest.mark.parametrize(
    ("fields", "wrong"),
    [
        ({}, Say(calls=[("refnud", GOOD_CALL[1])])),
        ({}, Say(calls=[("refund", '{"order": "A-1", "amount": 1')])),
        ({}, Say(calls=[GOOD_CALL], stop="length")),
        ({}, Say('<tool_call>{"name": "refund", "arguments": {"order": "A-1", "amount": 1}}</tool_call>')),
        ({}, Say('[refund(order="A-1", amount=1)]')),
        ({}, Say('refund(order="A-1", amount=1)\nIt is refunded.')),
        ({}, Say('好的。\n```python\nfunctions.refund(\n  order="A-1", amount=1\n)\n```')),
        ({}, Say("")),
        ({"tool_choice": "required"}, Say("I would rather talk.")),
        ({"tool_choice": {"type": "function", "function": {"name": "refund"}}}, Say(calls=[("other", "{}")])),
        ({"parallel_tool_calls": False}, Say(calls=[GOOD_CALL, ("other", "{}")])),
    ],
)
def test_what_breaks_the_requests_rules_is_asked_again(fake, serve, fields, wrong):
    fake.script(wrong, Say(calls=[GOOD_CALL]))
    response = serve().chat(tools=[tool(), tool("other", {})], **fields)
    assert (calls_of(response.message), response.headers["x-surefit-status"]) == ([GOOD_CALL], "rescued")


@pytest.mark.parametrize(
    "text",
    [
        "Use re.search(pattern, text)",
        'I ran `refund({"order": "A-1"})` and it succeeded.',
        "我调用了 refund(amount=5)，已退款。",
        "```python\ndef refund(amount=0):\n    print(amount)\n```",
    ],
)
def test_plain_text_may_speak_of_a_tool(fake, serve, text):
    fake.script(Say(text))
    assert (serve().chat(tools=[tool(), tool("search")]).message["content"], len(fake.requests)) == (text, 1)


@pytest.mark.parametrize("note", [{"type": "string"}, {"type": "string", "enum": ["a"]}, {"allOf": [WEATHER]}])
@pytest.mark.parametrize("required", [[], ["note"]])
def test_openapis_nullable_is_honoured(fake, serve, note, required):
    call = "edit", '{"note": null}'
    parameters = {"properties": {"note": note | {"nullable": True}}, "required": required}
    fake.script(Say(calls=[("edit", '{"note": []}')]), Say(calls=[call]))
    assert calls_of(serve().chat(tools=[tool("edit", parameters)]).message) == [call]


def test_tool_choice_none_allows_no_call(fake, serve):
    fake.script(Say(calls=[GOOD_CALL]), Say("Done."))
    assert serve().chat(tools=[tool()], tool_choice="none").message["content"] == "Done."


def test_a_failed_call_can_be_corrected(fake, serve, ledger):
    fake.script(Say(calls=[BAD_CALL]))
    assert serve().chat(tools=[tool()]).error["problems"][0]["path"] == "tool_calls[0].arguments.order"
    with Queue(ledger) as queue:
        (item,) = queue.items()
        item.draft["tool_calls"][0]["arguments"]["order"] = "A-1"
        queue.resolve(item, item.draft)
        assert not list(queue.items())


@pytest.mark.parametrize("name", ["refund", "final_answer"])
def test_tools_and_a_schema_together(fake, serve, name):
    client, answer = serve(), "final_answer_" if name == "final_answer" else "final_answer"
    fake.script(Say("One moment.", [(name, GOOD_CALL[1])]), Say("It is warm."), Say(calls=[(answer, GOOD)]))
    first = client.chat(tools=[tool(name)], response_format=schema_format()).message
    assert (first["content"], calls_of(first)) == (None, [(name, GOOD_CALL[1])])
    result = {"role": "tool", "tool_call_id": first["tool_calls"][0]["id"], "content": "ok"}
    last = client.chat(messages=[*ASKED, first, result], tools=[tool(name)], response_format=schema_format()).message
    assert (last["content"], "tool_calls" in last) == (GOOD, False)


def test_a_model_that_knows_no_tools_is_asked_for_its_calls_as_json(fake, serve):
    fake.intercept = lambda body: openai_error(400, "m does not support tools") if "tools" in body else None
    fake.script(f'{{"use_tool": "refund", "arguments": {GOOD_CALL[1]}}}', '{"final_answer": "Refunded."}')
    client = serve()
    first = client.chat(tools=[tool()]).message
    assert calls_of(first) == [GOOD_CALL]
    result = {"role": "tool", "tool_call_id": first["tool_calls"][0]["id"], "content": "receipt 77"}
    assert client.chat(messages=[*ASKED, first, result], tools=[tool()]).message["content"] == "Refunded."
    assert len(fake.requests) == 3 and "receipt 77" in fake.bodies[-1]["messages"][-1]["content"]


def test_ids_that_a_model_repeats_are_made_unique(fake, serve):
    fake.script(Say(calls=[GOOD_CALL]))
    client = serve()
    first = client.chat(tools=[tool()]).message
    result = {"role": "tool", "tool_call_id": first["tool_calls"][0]["id"], "content": "ok"}
    second = client.chat(messages=[*ASKED, first, result], tools=[tool()]).message
    assert second["tool_calls"][0]["id"] != result["tool_call_id"]


@each_wire
@pytest.mark.parametrize("stream", [False, True])
def test_cut_plain_text_passes_through(fake, serve, spec, stream):
    fake.script(Say("Pong! How", stop="length"))
    response = serve(spec).chat(max_tokens=5, stream=stream)
    choice = (response.events[-1] if stream else response.json)["choices"][0]
    assert (response.streamed_text if stream else choice["message"]["content"]) == "Pong! How"
    assert (choice["finish_reason"], len(fake.requests)) == ("length", 1)


def test_a_clients_limit_is_never_raised(fake, serve):
    fake.script(Say(GOOD[:9], stop="length"))
    assert (
        serve().chat(response_format=schema_format(), max_tokens=5, max_completion_tokens=9).error["code"]
        == "truncated"
    )
    assert [body["max_tokens"] for body in fake.bodies] == [5]


def test_a_refusal_passes_through_only_as_plain_text(fake, serve):
    fake.script(Say(stop="content_filter"))
    client = serve()
    assert client.chat().json["choices"][0]["finish_reason"] == "content_filter"
    assert client.chat(response_format=schema_format()).error["code"] == "refused"


@pytest.mark.parametrize("fields", [{}, {"tools": [tool()]}])
def test_plain_text_streams_at_once_and_leaving_cancels_the_request(fake, serve, fields):
    fake.script(Cut(Say("Hello there, this is a long story"), keep=-3, end="hang"))
    with serve().sdk.chat.completions.create(model="m", messages=ASKED, stream=True, **fields) as chunks:
        assert next(chunk for chunk in chunks if chunk.choices[0].delta.content).choices[0].delta.content == "Hel"
    assert fake.left.wait(10)


def test_a_stream_that_breaks_is_an_error_and_not_a_second_text(fake, serve):
    fake.script(Cut(Say("Hello there"), keep=-3, end="drop"), "Again")
    client = serve()
    assert (client.chat(stream=True).events[-1]["error"]["code"], len(fake.requests)) == ("provider_unavailable", 1)
    assert client.metrics()['surefit_calls_total{route="chat",status="error"}'] == 1


@pytest.mark.parametrize("words", ["Let me refund that amount.", "I refund order 1.", "正在退款，需要15秒。"])
def test_words_that_were_streamed_serve_the_mended_call(fake, serve, words):
    fake.script(Say(words, [BAD_CALL]), Say("Sorry, here it is again.", [GOOD_CALL]))
    response = serve().chat(tools=[tool()], stream=True)
    assert (response.streamed_text, response.events[-1]["choices"][0]["finish_reason"]) == (words, "tool_calls")


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (Say("I refund 5.", [BAD_CALL]), Say("I refund 19.90.", [GOOD_CALL])),
        (Say("退款5元。", [BAD_CALL]), Say("退款5元。", [GOOD_CALL])),
        (Say('I refund 5. <tool_call>{"name": "refund", "arguments": {"amount": 5}}'), Say(calls=[GOOD_CALL])),
        (Say("It is refunded.", [BAD_CALL]), Say("Which order do you mean?")),
    ],
)
def test_a_stream_whose_words_no_longer_hold_falls_back(fake, serve, first, second):
    fake.script(first, second)
    *_, last = events = serve().chat(tools=[tool()], stream=True).events
    assert (last["error"]["type"], "no longer hold" in last["error"]["message"]) == ("surefit_fallback", True)
    assert not any("tool_calls" in each["choices"][0]["delta"] for each in events[:-1])


BOOKING = {
    "type": "object",
    "properties": {"day": {"type": "string", "format": "date"}, "city": {"type": "string"}, "fee": {"type": "number"}},
    "additionalProperties": False,
}


@pytest.mark.parametrize(
    ("words", "before", "after", "holds"),
    [
        ("I will book it for tomorrow.", '"day": "tomorrow"', '"day": "2027-01-03"', True),
        ("我来订明天的。", '"day": "明天"', '"day": "2027-01-03"', True),
        ("That is 19.90.", '"day": "?", "fee": 19.90', '"fee": 19.9', True),
        ("That is 1,200.", '"fee": "1,200 yuan"', '"fee": 1200', True),
        ("That is $49.90.", '"fee": "$49.90"', '"fee": 49.9', True),
        ("Sorry that it came damaged.", '"fee": 5, "why": "damaged"', '"fee": 5', True),
        ("One moment.", '"day": "?", "fee": 1', '"fee": 2', True),
        ("That is $59.90.", '"fee": "$59.90"', '"fee": 49.9', False),
        ("一共五十元。", '"day": "?", "fee": 50', '"fee": 40', False),
        ("That is 5.", '"day": "?", "fee": 5', '"fee": 5.99', False),
        ("That is 1,200.", '"day": "?", "fee": 1200', '"fee": 120', False),
        ("我来订北京的。", '"day": "?", "city": "\\u5317\\u4eac"', '"city": "南京"', False),
    ],
)
def test_streamed_words_hold_if_a_value_is_respelt_but_not_if_it_is_changed(fake, serve, words, before, after, holds):
    fake.script(Say(words, [("book", f"{{{before}}}")]), Say(calls=[("book", f"{{{after}}}")]))
    events = serve().chat(tools=[tool("book", BOOKING)], stream=True).events
    assert (len(fake.requests), "error" not in events[-1]) == (2, holds)


@pytest.mark.parametrize("step", [1, 4, 100])
@pytest.mark.parametrize(
    "wrong",
    [
        {"calls": [("refund", '{"order": "WRONG"}')]},
        {"text": 'Let me see. <tool_call>{"name": "refund", "arguments": {"order": "WRONG"}}</tool_call>'},
        {"text": '```json\n{"name": "refund", "arguments": {"order": "WRONG"}}\n```'},
    ],
)
def test_no_unvalidated_call_is_streamed(fake, serve, wrong, step):
    fake.script(Say(**wrong, step=step), Say(calls=[GOOD_CALL]))
    response = serve().chat(tools=[tool()], stream=True)
    assert b"WRONG" not in response.data and b"tool_call>" not in response.data and b"```" not in response.data
    deltas = [choice["delta"] for event in response.events for choice in event["choices"]]
    assert [calls_of(delta) for delta in deltas if "tool_calls" in delta] == [[GOOD_CALL]]


@pytest.mark.parametrize("step", [1, 7])
@pytest.mark.parametrize("text", ["a < b and [c] `d`", 'Use {"a": 1} as it is, and then {more}.', " \n hi"])
def test_text_that_was_held_back_arrives_whole(fake, serve, text, step):
    fake.script(Say(text, step=step))
    assert serve().chat(tools=[tool()], stream=True).streamed_text == text


def test_a_streamed_answer_holds_only_the_valid_reply(fake, serve):
    fake.script(BAD, GOOD)
    sdk = serve().sdk
    with sdk.chat.completions.stream(model="m", messages=ASKED, response_format=Weather) as stream:
        assert stream.get_final_completion().choices[0].message.content == GOOD
    fake.script(BAD, GOOD)
    with sdk.responses.stream(model="m", input=ASKED, text_format=Weather) as stream:
        assert stream.get_final_response().output_parsed == Weather.model_validate_json(GOOD)


DAYS = [{"city": f"city {number}", "temperature": number} for number in range(100)]
LIST = schema_format({"type": "object", "properties": {"days": {"type": "array", "items": WEATHER}}})


def test_only_the_wrong_part_of_a_large_answer_is_asked_again(fake, serve):
    wrong = [*DAYS[:7], {"city": "city 7"}, *DAYS[8:]]
    fake.script(json.dumps({"days": wrong}), json.dumps({"days.7": DAYS[7]}))
    response = serve().chat(response_format=LIST, temperature=0.5)
    assert (json.loads(response.message["content"]), response.headers["x-surefit-status"]) == (
        {"days": DAYS},
        "rescued",
    )
    assert (response.json["usage"]["completion_tokens"], fake.bodies[1]["temperature"]) == (2 * OUTPUT_TOKENS, 0.5)


def test_a_cut_list_is_continued(fake, serve):
    cut = json.dumps({"days": DAYS[:61]})[:-6]
    fake.script(Say(cut, stop="length"), json.dumps({"days": DAYS[59:]}))
    assert json.loads(serve().chat(response_format=LIST).message["content"]) == {"days": DAYS}


def test_auto_asks_the_next_model_and_a_name_asks_only_its_own(fake, serve):
    fake.script(BAD)
    client = serve("compatible:m", Scripted(GOOD))
    assert client.chat(response_format=schema_format()).json["model"] == "testing:scripted"
    assert [client.chat(model=name, response_format=schema_format()).status for name in ("m", "compatible:m")] == [
        422
    ] * 2
    assert [model.id for model in client.sdk.models.list()] == ["compatible:m", "testing:scripted", "auto"]
    assert client.chat(model="openai:gpt-5.5").error["code"] == "model_not_found"
