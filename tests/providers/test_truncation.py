"""Servers that cut a long input in silence, and servers that only look as if they did."""

import random
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from surefit import Default, Extractor
from surefit.providers import Endpoint
from tests.chat_server import ChatServer, Response, completion, error


@pytest.fixture
def server():
    with ChatServer() as running:
        running.url += f"/{uuid.uuid4().hex}"  # what is learnt is kept by address
        yield running


def extractor(server, **options):
    return Extractor({"n": int}, Endpoint("compatible:m", base_url=server.url, **options), fallback=Default({"n": 0}))


def tokens(messages):
    """A word, or two Chinese characters."""
    texts = [message["content"] for message in messages]
    return sum(len(text.split()) + sum(not char.isascii() for char in text) // 2 for text in texts)


def counting(count, text='{"n": 1}', **fields):
    return Response(completion(text).body | {"usage": {"prompt_tokens": count, "completion_tokens": 5}} | fields)


@pytest.mark.parametrize("seed", range(12))
def test_an_input_is_refused_if_and_only_if_it_was_cut(server, seed):
    chance = random.Random(seed)
    context, unit = chance.choice([2047, 2048, 2050, 4096]), chance.choice(["word ", "杭州"])
    sizes = []
    server.answer = lambda body: sizes.append(tokens(body["messages"])) or counting(min(sizes[-1], context))
    extract = extractor(server)
    for length in [10, *(chance.randrange(1000, 3 * context) for _ in range(5))]:
        sizes.clear()
        outcome = extract(unit * length)
        assert outcome.reason == ("input_too_long" if sizes[0] > context else None)
        assert outcome.usage.input_tokens == sum(min(size, context) for size in sizes)


def test_a_context_of_any_size_shows_in_a_count_that_is_far_too_small(server):
    server.answer = lambda body: counting(min(tokens(body["messages"]), 3000))
    assert extractor(server)("word " * 3500).reason == "input_too_long"


def test_an_input_that_happens_to_have_the_size_of_a_context_is_answered(server):
    server.answer = lambda body: counting(tokens(body["messages"]))
    extract = extractor(server)
    besides = extract("word").usage.input_tokens - 1
    outcome = extract("word " * (4096 - besides))
    assert (outcome.status, len(server.requests)) == ("first_pass", 3)


@pytest.mark.parametrize(
    ("count", "most_requests"),
    [
        (lambda messages: 1000, 7),
        (lambda messages: 0, 5),
        (lambda messages: tokens(messages) // 3, 6),
        (lambda messages: tokens(messages) if messages[1]["content"].startswith("0 ") else 200, 6),
    ],
    ids=["made up", "none", "a thrifty tokenizer", "without the cached tokens"],
)
def test_a_server_whose_counts_are_low_is_not_refused_and_soon_left_alone(server, count, most_requests):
    server.answer = lambda body: counting(count(body["messages"]))
    extract = extractor(server)
    assert [extract("word " * 5000).status for _ in range(5)] == ["first_pass"] * 5
    assert len(server.requests) == most_requests


def as_ollama(server, has_own_route):
    def answer(body):
        if "messages" not in body:
            return Response({"capabilities": ["completion"]}) if has_own_route else error(404, "not found")
        if "options" in body:
            return Response({"message": {"content": '{"n": 2}'}, "done": True, "done_reason": "stop"})
        system, *turns = body["messages"]
        while len(turns) > 1 and tokens([system, *turns]) > 2048:  # it drops the oldest turns whole
            del turns[0]
        is_first = len(body["messages"]) == 2
        text = '{"n": 1}' if has_own_route or not is_first else "no " * 100
        return counting(tokens([system, *turns]), text, system_fingerprint="fp_ollama")

    server.answer = answer


def test_ollama_is_asked_on_its_own_route_and_only_one_reply_is_thrown_away(server):
    as_ollama(server, has_own_route=True)
    parameters = {"temperature": 0.5, "reasoning_effort": "none", "stop": "END"}
    assert [extractor(server, parameters=parameters)("word " * 5000).value for _ in range(2)] == [{"n": 2}] * 2
    _, *native = (body for body in server.requests if "messages" in body)
    asked = [(body["truncate"], body["think"], body["options"]["temperature"]) for body in native]
    assert asked == [(False, False, 0.5)] * 2 and native[0]["options"]["num_ctx"] > 5000
    assert native[0]["options"]["stop"] == ["END"]


def test_a_retry_that_ollama_behind_a_proxy_answers_without_the_input_is_not_taken(server):
    as_ollama(server, has_own_route=False)
    outcome = extractor(server)("word " * 1950)
    assert ([each.reason for each in outcome.attempts], outcome.status) == (["no_json", "input_too_long"], "fallback")


def test_a_proxy_that_counts_only_what_follows_the_cached_examples_is_not_refused(server):
    server.answer = lambda body: counting(len(str(body["messages"][-1]["content"]).split()))
    model, examples = Endpoint("compatible:claude", base_url=server.url), [("word " * 3000, {"n": 3})]
    assert Extractor({"n": int}, model, examples=examples)("word " * 200).value == {"n": 1}


def test_a_server_that_refuses_the_longer_input_has_read_the_shorter_one(server):
    overflow = error(400, "This model's maximum context length is 4096 tokens. Your messages resulted in 4128 tokens.")
    server.answer = lambda body: overflow if body["messages"][1]["content"].startswith("0 ") else counting(4095)
    assert (extractor(server)("word " * 4000).status, len(server.requests)) == ("first_pass", 2)


def test_an_input_is_not_taken_to_be_whole_because_the_second_request_failed(server):
    replies = iter([counting(2048), error(503, "busy", {"Retry-After": "0.01"})])
    server.answer = lambda body: next(replies, counting(min(tokens(body["messages"]), 2048)))
    assert extractor(server)("word " * 4000).reason == "input_too_long"


@pytest.mark.parametrize(("fields", "extra"), [({}, 1), ({"system_fingerprint": "fp_ollama"}, 3)])
def test_an_extractor_that_is_made_for_each_call_does_not_find_out_each_time(server, fields, extra):
    server.answer = lambda body: (
        counting(tokens(body["messages"]) // 3, **fields) if "messages" in body else error(404, "not found")
    )
    assert [extractor(server)("word " * 5000).status for _ in range(5)] == ["first_pass"] * 5
    assert len(server.requests) == 5 + extra


@pytest.mark.parametrize("has_own_route", [True, False])
def test_many_callers_find_ollama_at_once(server, has_own_route):
    as_ollama(server, has_own_route)
    with ThreadPoolExecutor(8) as threads:
        outcomes = list(threads.map(extractor(server), ["word"] * 24))
    assert [each.value["n"] for each in outcomes] == [2 if has_own_route else 1] * 24
