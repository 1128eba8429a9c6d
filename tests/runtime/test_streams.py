import asyncio

import pytest

from surefit import ExtractionError, Extractor, Outcome, Partial, Restart
from surefit.testing import Reply, Scripted, Stop

SPEC = {"city": str, "temperature": int}


def test_partials_then_a_restart_then_the_outcome():
    model = Scripted({"city": "杭州", "temperature": "暖"}, {"city": "杭州", "temperature": 23})
    *events, outcome = Extractor(SPEC, model).stream("x")
    (restart,) = [event for event in events if isinstance(event, Restart)]
    partials = [event.data for event in events[events.index(restart) + 1 :]]
    assert restart.problems[0].path == "temperature"
    assert {"city": "杭"} in partials and {data.get("temperature") for data in partials} == {None, 23}
    assert isinstance(outcome, Outcome) and outcome.status == "rescued"


@pytest.mark.parametrize("stop", [Stop.LENGTH, Stop.BROKEN, Stop.COMPLETE])
def test_a_cut_23_is_never_2(stop):
    seen = []
    with pytest.raises(ExtractionError, match="truncated"):
        seen.extend(Extractor(SPEC, Scripted(Reply('{"city": "a", "temperature": 2', stop)), retries=0).stream("x"))
    assert seen and all(isinstance(event, Partial) and "temperature" not in event.data for event in seen)


def test_leaving_early_closes_the_models_stream():
    closed = []

    class Endless(Scripted):
        async def astream(self, request):
            try:
                while True:
                    yield '["a'
            finally:
                closed.append(True)

    async def peek():
        events = Extractor(list[str], Endless()).astream("x")
        await anext(events)
        await events.aclose()
        return list(closed)

    assert asyncio.run(peek()) == [True]
