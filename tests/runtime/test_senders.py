"""Senders that extractors share. Only lower bounds on time are asserted, which a slow machine cannot break."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from surefit import Extractor, ProviderError, run_batch
from surefit.base.errors import ConfigError
from surefit.providers import Endpoint
from surefit.runtime.senders import FAILURES_IN_A_ROW, CircuitBreaker, RateLimiter, Sender
from surefit.testing import Reply, Scripted
from tests.chat_server import error

N = {"n": int}


def test_one_breaker_spares_every_extractor_a_failing_endpoint(server, quick_backoff):
    server.answer = lambda body: error(503, "down") if body["model"] == "primary" else {"n": 2}
    senders = [CircuitBreaker()]

    def extractor(*names):
        return Extractor(N, [Endpoint(f"compatible:{name}", base_url=server.url) for name in names], senders=senders)

    assert extractor("primary", "backup")("x").value == {"n": 2}
    assert extractor("primary", "other")("x").value == {"n": 2}
    assert run_batch(extractor("primary", "backup"), ["x"]).pending == 0
    assert [body["model"] for body in server.requests].count("primary") == FAILURES_IN_A_ROW


def test_callers_in_a_hurry_do_not_take_a_model_from_the_others():
    async def primary(messages):
        await asyncio.sleep(0.4)
        return '{"n": 1}'

    extract = Extractor(N, [primary, lambda _: '{"n": 2}'], fallback=lambda _: {"n": 0})
    deadlines = [30, *[0.01] * FAILURES_IN_A_ROW, 30]
    assert [extract("x", deadline=each).value["n"] for each in deadlines] == [1, 0, 0, 0, 1]


def test_one_limiter_spaces_the_calls_of_all_threads_and_loops(server):
    server.answer = lambda body: {"n": 1}
    senders = [RateLimiter({"requests_per_minute": 3000})]

    def call(number):
        extract = Extractor(N, "compatible:m", base_url=server.url, senders=senders)
        return (asyncio.run(extract.acall("x")) if number % 2 else extract("x")).value

    started = time.monotonic()
    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(call, range(16))) == [{"n": 1}] * 16
    assert time.monotonic() - started > 14 * 60 / 3000


def test_a_call_that_leaves_the_queue_does_not_hold_up_the_next():
    senders = [RateLimiter({"requests_per_minute": 200})]
    extract = Extractor(N, lambda _: '{"n": 1}', senders=senders, fallback=lambda _: {"n": 0})

    async def calls():
        return await asyncio.gather(*(extract.acall("x", deadline=seconds) for seconds in (60, 0.01, 0.02, 60)))

    assert [outcome.reason for outcome in asyncio.run(calls())] == [None, "deadline", "deadline", None]


def test_a_spent_budget_is_an_error_and_no_fallback():
    extract = Extractor(N, lambda _: '{"n": 1}', senders=[RateLimiter({"token_budget": 1})])
    assert extract("x").value == {"n": 1}
    with pytest.raises(ProviderError, match="budget"):
        extract("x")


@pytest.mark.parametrize("is_async", [False, True])
def test_a_sender_may_answer_and_those_before_it_hear_the_reply(is_async):
    heard = []

    class Listening(Sender):
        def record(self, send, endpoint, reply):
            heard.append(reply.text)

    class Answering(Sender):
        async def send(self, send, endpoint):
            return send.attempt(Reply('{"n": 7}'), 0.0)

    model = Scripted()
    extract = Extractor(N, model, senders=[Listening(), Answering(), Listening()])
    outcome = asyncio.run(extract.acall("x")) if is_async else extract("x")
    assert (outcome.value, heard, model.requests) == ({"n": 7}, ['{"n": 7}'], [])


def test_a_misspelt_limit_and_what_is_no_list_of_senders_are_refused():
    with pytest.raises(ConfigError, match="no limit 'request_per_minute'"):
        RateLimiter({"request_per_minute": 1})
    for senders in (CircuitBreaker(), [CircuitBreaker]):
        with pytest.raises(ConfigError, match="senders must be a list"):
            Extractor({"n": int}, Scripted(), senders=senders)
