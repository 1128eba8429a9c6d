"""A stream is judged exactly as the same reply is unstreamed."""

import asyncio
import json
import uuid

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from surefit import Default, Extractor
from surefit.exchange import Mode, Stop, ToolCall
from surefit.providers.client import AnswerFilter, Receiver
from surefit.providers.profiles import WIRES as CODECS
from tests.providers.cases import BAD, GOOD, TEXT, WIRES, Weather, request
from tests.providers.fake import Cut, Raw, stream
from tests.providers.formats import FORMATS, Say, write

each_wire = pytest.mark.parametrize("wire", WIRES)

answers = st.builds(
    lambda city, degrees: json.dumps({"city": city, "temperature": degrees}, ensure_ascii=False),
    st.text('杭州😀é"\\\n\r\u2028 data:', max_size=12),
    st.integers(-50, 50) | st.floats(-50, 50),
) | st.just(BAD)
texts = answers | answers.map("```json\n{}\n```".format) | st.sampled_from(["", "抱歉", GOOD[:-2], f"{GOOD} {BAD}"])
stops = st.sampled_from(["complete"] * 4 + ["length", "refused", None])
steps = st.integers(1, 40)
says = st.builds(Say, texts, stop=stops, step=steps) | st.builds(
    Say, st.sampled_from(["", "好的"]), st.lists(st.tuples(st.just("final_answer"), answers), max_size=2), stops, steps
)


async def last_of(events):
    return [event async for event in events][-1]


def summary(outcome):
    attempts = [(attempt.mode, attempt.reply, attempt.problems, attempt.repairs) for attempt in outcome.attempts]
    return outcome.status, outcome.value, outcome.reason, attempts


@each_wire
@settings(max_examples=30, deadline=None, suppress_health_check=list(HealthCheck))
@given(script=st.lists(says, min_size=1, max_size=2), cuts=st.lists(st.floats(0, 1), max_size=5))
def test_sync_async_and_streamed_calls_agree(fake, connect, wire, script, cuts):
    drivers = (
        lambda: extractor(TEXT),
        lambda: asyncio.run(extractor.acall(TEXT)),
        lambda: list(extractor.stream(TEXT))[-1],
        lambda: asyncio.run(last_of(extractor.astream(TEXT))),
    )
    fake.cuts, seen = cuts, []
    for drive in drivers:
        fake.script(*script)
        fake.requests.clear()
        endpoint = connect(WIRES[wire], base_url=f"{fake.url}/{uuid.uuid4().hex}")  # it has learnt no token limit
        extractor = Extractor(Weather, endpoint, retries=1, fallback=Default({"city": "", "temperature": 0}))
        outcome = drive()
        histories = [body.get("messages") or body.get("input") or body["contents"] for body in fake.bodies]
        seen.append((summary(outcome), histories))
    assert seen == [seen[0]] * 4


@each_wire
def test_a_stream_split_at_any_byte_reads_the_same(connect, wire):
    """The network may join chunks again, so here they are handed over directly."""
    response = stream(FORMATS[wire], FORMATS[wire].events(Say("杭州😀", step=2)), whole=True)
    asked, data = request(connect(WIRES[wire])), response.data

    def read(*chunks):
        pieces = []
        receiver = Receiver(CODECS[wire], AnswerFilter(asked, pieces.append))
        receiver.begin(200, {"content-type": response.headers["Content-Type"]})
        for chunk in chunks:
            receiver.feed(chunk)
        return receiver.body(), pieces

    whole = read(data)
    assert whole[1] == ["杭州", "😀"]
    assert read(*(bytes([byte]) for byte in data)) == whole
    awkward = [at for at, byte in enumerate(data) if byte > 127 or byte in b"\r\n"]
    assert all(read(data[:at], data[at:]) == whole for at in awkward)


@each_wire
@pytest.mark.parametrize(("end", "stop"), [("clean", Stop.BROKEN), ("drop", Stop.UNAVAILABLE)])
def test_a_stream_cut_anywhere_is_never_complete(fake, connect, wire, end, stop):
    endpoint, say = connect(WIRES[wire]), Say(GOOD, step=16)
    events = len(FORMATS[wire].events(say)) - (wire == "chat")  # Chat's last event holds only the usage
    for keep in range(events):
        fake.script(Cut(say, keep, end=end))
        assert list(endpoint.stream(request(endpoint)))[-1].stop is (stop if keep else Stop.UNAVAILABLE)


@each_wire
def test_a_stream_that_ends_inside_its_last_event_is_broken(fake, connect, wire):
    endpoint, events = connect(WIRES[wire]), FORMATS[wire].events(Say(GOOD))
    response = stream(FORMATS[wire], events, whole=False)
    fake.script(Raw(response.data[:-6], headers=response.headers))
    assert list(endpoint.stream(request(endpoint)))[-1].stop is Stop.BROKEN


@pytest.mark.parametrize(
    ("wire", "event"),
    [
        ("chat", {"error": {"message": "engine died", "code": 500}}),
        ("chat", {"choices": [{"delta": {}, "finish_reason": "error", "error": {"code": 502, "message": "died"}}]}),
        ("responses", {"type": "error", "code": "server_error", "message": "died"}),
        ("responses", {"type": "response.failed", "response": {"status": "failed", "error": {"message": "died"}}}),
        ("anthropic", {"type": "error", "error": {"type": "overloaded_error", "message": "died"}}),
        ("gemini", {"error": {"code": 503, "status": "UNAVAILABLE", "message": "died"}}),
        ("ollama", {"error": "the runner died"}),
    ],
)
@pytest.mark.parametrize("keep", [4, 1000])
def test_an_error_in_a_stream_counts_even_after_a_whole_answer(fake, connect, wire, event, keep):
    fake.script(Cut(Say(GOOD), keep, then=(event,)))
    endpoint = connect(WIRES[wire])
    reply = list(endpoint.stream(request(endpoint)))[-1]
    assert (reply.stop, "died" in reply.detail) == (Stop.UNAVAILABLE, True)


@each_wire
def test_the_pieces_are_the_answer_and_nothing_else(fake, connect, wire):
    endpoint = connect(WIRES[wire])
    calls = [("search", '{"query": "x"}'), ("final_answer", GOOD), ("final_answer", BAD)]
    for mode, say in (Mode.PROMPT, Say(GOOD)), (Mode.AGENT, Say("Let me see.", calls)), (Mode.AGENT, Say(GOOD)):
        fake.script(say)
        *pieces, _ = endpoint.stream(request(endpoint, mode))
        assert "".join(pieces) == GOOD


def chat_stream(*deltas):
    events = [{"choices": [{"delta": delta}]} for delta in deltas] + [{"choices": [{"finish_reason": "stop"}]}]
    data = "".join(f"data:{json.dumps(event)}\n\n" for event in events)
    return Raw(data.encode(), headers={"Content-Type": "text/event-stream"})


@each_wire
@pytest.mark.parametrize("label", ["application/json", "text/plain"])
def test_a_stream_is_read_whatever_its_label_and_its_keep_alives(fake, connect, wire, label):
    data = stream(FORMATS[wire], FORMATS[wire].events(Say(GOOD)), whole=True).data
    noise = (
        b"\n"
        if wire == "ollama"
        else b'\xef\xbb\xbf\ndata: : keepalive\n\ndata: ping\n\ndata: {"status": "queued", "msg": "wait"}\n\n'
    )
    fake.script(Raw(noise + data, headers={"Content-Type": label}))
    endpoint = connect(WIRES[wire])
    *pieces, reply = endpoint.stream(request(endpoint))
    assert ("".join(pieces), reply.text, reply.stop) == (GOOD, GOOD, Stop.COMPLETE)


@each_wire
def test_a_whole_reply_is_read_where_a_stream_was_asked_for(fake, connect, wire):
    fake.script(Raw(write(FORMATS[wire].body(Say(GOOD))), headers={"Content-Type": "text/event-stream"}))
    endpoint = connect(WIRES[wire])
    assert list(endpoint.stream(request(endpoint)))[-1].text == GOOD


@pytest.mark.parametrize("place", [{"index": 0, "id": "b"}, {"index": 1}, {"index": 7, "id": "b"}, {}])
def test_a_nameless_fragment_goes_on_with_the_open_call(fake, connect, place):
    first = {"index": 0, "id": "a", "function": {"name": "final_answer", "arguments": GOOD[:9]}}
    fake.script(chat_stream({"tool_calls": [first]}, {"tool_calls": [place | {"function": {"arguments": GOOD[9:]}}]}))
    endpoint = connect("compatible:m")
    *pieces, reply = endpoint.stream(request(endpoint, Mode.TOOL))
    assert ("".join(pieces), reply.tool_calls) == (GOOD, (ToolCall("a", "final_answer", GOOD),))


def test_a_gateways_own_stop_does_not_hide_a_cut(fake, connect):
    fake.script(Cut(Say(GOOD, stop="length"), 1000, then=({"choices": [{"delta": {}, "finish_reason": "stop"}]},)))
    endpoint = connect("compatible:m")
    assert list(endpoint.stream(request(endpoint)))[-1].stop is Stop.LENGTH


def test_a_surrogate_pair_split_between_events_is_joined_even_in_a_stream_not_asked_for(fake, connect):
    fake.script(chat_stream({"content": "\ud83d"}, {"content": "\ude00"}))
    endpoint = connect("compatible:m")
    assert endpoint.send(request(endpoint)).text == "😀"


def test_calls_without_an_index_stay_apart_and_signed_reasoning_is_put_together(fake, connect):
    thought = {"type": "reasoning.text", "index": 0}
    fake.script(
        chat_stream(
            {"reasoning_details": [thought | {"text": "a"}]},
            {"reasoning_details": [thought | {"text": "b"}, thought | {"signature": "s"}]},
            *({"tool_calls": [{"id": name, "function": {"name": name, "arguments": ""}}]} for name in "xy"),
        )
    )
    endpoint = connect("openrouter:m")
    reply = list(endpoint.stream(request(endpoint, Mode.AGENT)))[-1]
    assert [(call.name, call.arguments) for call in reply.tool_calls] == [("x", "{}"), ("y", "{}")]
    assert json.loads(reply.native) == {"reasoning_details": [thought | {"text": "ab", "signature": "s"}]}


@each_wire
def test_leaving_early_closes_the_connection(fake, connect, wire):
    fake.script(Cut(Say(GOOD), -3, end="hang"))
    extractor = Extractor(Weather, connect(WIRES[wire]), mode="prompt")

    async def first():
        return await anext(extractor.astream(TEXT))

    for leave in (lambda: next(extractor.stream(TEXT)), lambda: asyncio.run(first())):
        fake.left.clear()
        leave()
        assert fake.left.wait(10)
