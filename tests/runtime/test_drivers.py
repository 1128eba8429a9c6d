"""Every way of calling leaves the same attempts in the ledger, however the call ends."""

import asyncio
import tempfile
from concurrent.futures import CancelledError
from contextlib import closing, suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from surefit import Agent, Contract, Extractor, Partial, ProviderError, Restart, Review, ToolError, run_batch
from surefit.ledger import Ledger
from surefit.testing import Reply, Scripted, Stop, calls

REPLIES = [
    {"n": 1},
    {"n": -1},
    {"n": "one"},
    "No idea.",
    {"cannot_answer": True},
    Reply('{"n": 1', Stop.LENGTH),
    Reply(stop=Stop.REFUSED),
    Reply(stop=Stop.UNAVAILABLE, wait=0.001),
    calls(("look", {"n": 1})),
    calls(("look", {"n": -1}), ("look", {"n": "x"})),
]
ERRORS = [ZeroDivisionError, ProviderError, asyncio.CancelledError]


class Fuse:
    """Raises at one of the points where a call runs code that is not surefit's."""

    def __init__(self, length, error):
        self._length, self._error = length, error

    def burn(self):
        self._length -= 1
        if self._length == 0:
            raise self._error("blown")


def agent_for(scripts, fuse, ledger):
    class Model(Scripted):
        def send(self, request):
            fuse.burn()
            return super().send(request)

        async def asend(self, request):
            return self.send(request)

    async def look(n: int) -> str:
        fuse.burn()
        if n < 0:
            raise ToolError("nothing there")
        return "found"

    async def positive(value):
        fuse.burn()
        return value["n"] > 0

    models = [Model(*script, *[{"n": 2}] * 3) for script in scripts]
    return Agent(Contract({"n": int}, checks=[positive]), models, tools=[look], fallback=Review(), ledger=ledger)


async def drain(events):
    return [event async for event in events]


WAYS = {
    "sync": lambda agent: agent("x"),
    "sync with a deadline": lambda agent: agent("x", deadline=600),
    "async": lambda agent: asyncio.run(agent.acall("x")),
    "stream": lambda agent: list(agent.stream("x")),
    "stream with a deadline": lambda agent: list(agent.stream("x", deadline=600)),
    "async stream": lambda agent: asyncio.run(drain(agent.astream("x"))),
    "batch": lambda agent: run_batch(agent, ["x"], concurrency=1),
}


def stored(path):
    """The call's status and attempts."""
    with Ledger(path) as ledger:
        for entry in (entry for run in ledger.runs() for entry in ledger.entries(run.id)):
            return entry.status, [(a.number, a.rank, a.reply, a.problems, a.uses) for a in ledger.attempts_of(entry)]
    return None, []


@settings(max_examples=40, deadline=None)
@given(
    st.lists(st.lists(st.sampled_from(REPLIES), max_size=5), min_size=1, max_size=2),
    st.integers(1, 10),
    st.sampled_from(ERRORS),
)
def test_all_ways_leave_the_same_attempts(scripts, fuse_length, error):
    found = {}
    with tempfile.TemporaryDirectory() as folder:
        for name, way in WAYS.items():
            agent = agent_for(scripts, Fuse(fuse_length, error), Path(folder, name))
            with suppress(*ERRORS, CancelledError):
                way(agent)
            found[name] = stored(agent.ledger)
            assert len(found[name][1]) == sum(len(model.requests) for model in agent.models), name
    assert found == dict.fromkeys(WAYS, found["sync"])


def test_a_timeout_around_a_call_loses_no_reply(ledger):
    async def call():
        async def model(messages):
            if len(messages) > 2:
                limit.reschedule(0)
                await asyncio.Event().wait()
            return "No idea."

        async with asyncio.timeout(None) as limit:
            await Extractor({"n": int}, model, ledger=ledger).acall("x")

    with pytest.raises(TimeoutError):
        asyncio.run(call())
    status, attempts = stored(ledger)
    assert (status, [reply.text for _, _, reply, *_ in attempts]) == (None, ["No idea."])


def test_ctrl_c_loses_no_reply(ledger):
    def model(messages):
        if len(messages) > 2:
            raise KeyboardInterrupt
        return "No idea."

    with pytest.raises(KeyboardInterrupt):
        Extractor({"n": int}, model, ledger=ledger)("x")
    assert len(stored(ledger)[1]) == 1


@pytest.mark.parametrize("deadline", [None, 600])
@pytest.mark.parametrize(("last_seen", "stops"), [(Restart, ["complete"]), (Partial, ["complete", "broken"])])
def test_leaving_a_stream_keeps_what_came(ledger, deadline, last_seen, stops):
    extract = Extractor({"word": str}, Scripted("No idea.", {"word": "late"}), ledger=ledger)
    with closing(extract.stream("x", deadline=deadline)) as events:
        next(event for event in events if isinstance(event, last_seen))
    status, attempts = stored(ledger)
    assert (status, [reply.stop for _, _, reply, *_ in attempts]) == (None, stops)
