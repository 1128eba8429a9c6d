"""What a call needs behind a web handler."""

import asyncio
import json
import runpy
import socket
import subprocess
import sys
import threading
import urllib.request
import uuid
from decimal import Decimal
from pathlib import Path
from typing import Annotated

import pytest
import uvicorn
from openai.types.chat import ChatCompletionMessage

from surefit import Agent, CheckError, Contract, ContractError, Default, Extractor, Quoted, Review, run_batch
from surefit.base import blocking
from surefit.ledger import Ledger, LedgerError
from surefit.providers import Endpoint
from surefit.review import Queue
from surefit.runtime import senders
from surefit.testing import Reply, Scripted, Stop, calls
from tests.batch.project import wait_for

DOWN = Reply(stop=Stop.UNAVAILABLE, wait=0.001)
N = {"n": int}


@pytest.fixture(params=["sync", "async", "stream"])
def call(request):
    def call(extract, input="x", **options):
        if request.param == "async":
            return asyncio.run(extract.acall(input, **options))
        return extract(input, **options) if request.param == "sync" else [*extract.stream(input, **options)][-1]

    return call


async def hang(*_):
    await asyncio.Event().wait()


def test_checks_and_instructions_get_the_context(call):
    async def within(value, context):
        if value["n"] > context["most"]:
            raise CheckError("too many", path="n")

    model = Scripted({"n": 9}, {"n": 2})
    extract = Extractor(Contract(N, checks=[within]), model, instructions=lambda context: f"Say {context['most']}.")
    outcome = call(extract, context={"most": 3})
    assert (outcome.value, outcome.attempts[0].problems[0].path) == ({"n": 2}, "n")
    assert model.requests[0].messages[0].content.startswith("Say 3.") and model.requests[0].shared == 0


def test_the_context_is_never_quotable():
    extract = Extractor({"name": Annotated[str, Quoted]}, lambda _: '{"name": "Ann"}', instructions=str, retries=0)
    assert run_batch(extract, [{"text": "Hello", "customer": "Ann"}]).failures[0].reason == "ungrounded"


def test_a_reply_is_reused_only_for_the_same_instructions(ledger):
    model = Scripted({"n": 1}, {"n": 2}, {"n": 3})
    extract = Extractor(N, model, instructions=lambda row: f"In {row['unit']}.", ledger=ledger)

    def run(*units):
        rows = [{"id": number, "text": "x", "unit": unit, "note": units} for number, unit in enumerate(units)]
        return [outcome.value["n"] for outcome in run_batch(extract, rows, concurrency=1)]

    assert [run("kg", "kg"), run("kg", "lb"), run("kg", "kg")] == [[1, 2], [1, 3], [1, 2]]


def test_threads_are_bounded_and_a_call_inside_a_call_still_gets_one(monkeypatch):
    monkeypatch.setattr(blocking, "MOST_THREADS", 3)
    monkeypatch.setattr(blocking, "_pools", type(blocking._pools)(blocking._Pool))
    together, threads = threading.Barrier(3, timeout=60), set()
    inner = Extractor(N, lambda _: '{"n": 1}', deadline=60)

    def model(messages):
        threads.add(threading.get_ident())
        together.wait()
        return json.dumps(inner("x").value if messages[-1]["content"] == "nested" else {"n": 1})

    async def many(text):
        return [outcome.value for outcome in await asyncio.gather(*(Extractor(N, model).acall(text) for _ in range(9)))]

    assert (asyncio.run(many("plain")), len(threads)) == ([{"n": 1}] * 9, 3)
    assert asyncio.run(many("nested")) == [{"n": 1}] * 9


def test_slow_checks_run_side_by_side():
    together = threading.Barrier(50, timeout=60)
    extract = Extractor(Contract(N, checks=[lambda _: together.wait() >= 0]), lambda _: '{"n": 1}')

    async def many():
        return await asyncio.gather(*(extract.acall("x") for _ in range(50)))

    assert {outcome.status for outcome in asyncio.run(many())} == {"first_pass"}


@pytest.mark.parametrize("slow", ["model", "check", "tool", "instructions"])
def test_past_the_deadline_comes_the_fallback(call, slow):
    async def wait() -> None:
        await hang()

    options = {"fallback": Default({"n": 0}), "deadline": 600}
    extract = {
        "model": Extractor(N, hang, **options),
        "check": Extractor(Contract(N, checks=[lambda value, context: hang()]), Scripted({"n": 1}), **options),
        "tool": Agent(N, Scripted(calls(("wait", {}))), tools=[wait], **options),
        "instructions": Extractor(N, Scripted(), instructions=hang, **options),
    }[slow]
    outcome = call(extract, deadline=0.05)
    assert (outcome.reason, outcome.value) == ("deadline", {"n": 0})


@pytest.mark.parametrize("left", [0, -0.5])
def test_a_call_with_no_time_left_falls_back_and_sends_nothing(call, left, tmp_path):
    for options in {"fallback": Default({"n": 0})}, {"fallback": Review(), "ledger": tmp_path / "calls.db"}:
        extract = Extractor(N, model := Scripted({"n": 1}), deadline=600, **options)
        assert (call(extract, deadline=left).reason, model.requests) == ("deadline", [])
        assert call(extract).value == {"n": 1}


@pytest.mark.parametrize("deadline", ["5", float("nan")])
def test_a_deadline_is_a_number(deadline):
    with pytest.raises(ContractError, match="number of seconds"):
        Extractor(N, Scripted())("x", deadline=deadline)


def test_a_sync_model_that_hangs_does_not_hold_the_call():
    release = threading.Event()
    assert Extractor(N, lambda _: release.wait(), fallback=Default({"n": 0}), deadline=0.05)("x").reason == "deadline"
    release.set()


def test_a_wait_that_would_outlast_the_deadline_is_not_begun(call):
    busy = Reply(stop=Stop.RATE_LIMITED, wait=100)
    assert call(Extractor(N, Scripted(busy), fallback=Default({"n": 0})), deadline=90).reason == "deadline"
    assert call(Extractor(N, [Scripted(busy), Scripted({"n": 1})]), deadline=90).value == {"n": 1}


def test_a_batch_leaves_a_late_row_pending():
    async def model(messages):
        return await hang() if messages[1]["content"] == "slow" else '{"n": 1}'

    batch = run_batch(Extractor(N, model, deadline=1, fallback=Default({"n": 0})), ["slow", "quick"])
    assert (batch.pending, [id for id, _ in batch.items()], "deadline" in batch.stopped) == (1, [2], True)


def test_a_model_that_keeps_failing_is_skipped_for_a_while(call, monkeypatch):
    primary = Scripted(*[DOWN] * 4, {"n": 1}, {"n": 1})
    extract = Extractor(N, [primary, lambda _: '{"n": 2}'])
    assert ([call(extract).value["n"] for _ in range(3)], len(primary.requests)) == ([2, 2, 2], 3)
    for rests, expected in [(1, [2, 2]), (2, [1, 1])]:
        later = senders.monotonic() + rests * senders.REST_SECONDS
        monkeypatch.setattr(senders, "monotonic", lambda later=later: later)
        assert [call(extract).value["n"] for _ in range(2)] == expected


def test_the_last_model_is_never_skipped():
    assert Extractor(N, Scripted(*[DOWN] * 4, {"n": 1}))("x").value == {"n": 1}


def test_an_id_ties_a_call_to_its_review_and_the_correction_lasts(call, ledger):
    model = Scripted("No idea.", {"n": 1})
    extract = Extractor(N, model, retries=0, fallback=Review(), ledger=ledger)
    assert (call(extract, id="T-1042").id, call(extract, "y").id) == ("T-1042", "call-2")
    with Queue(ledger, N) as queue:
        queue.resolve("T-1042", {"n": 7})
    again = call(extract, id="T-1042")
    assert (again.status, again.value, again.id, len(model.requests)) == ("reviewed", {"n": 7}, "T-1042", 2)


def test_an_error_of_the_ledger_carries_the_outcome(call, ledger, monkeypatch):
    def full(*_, **__):
        raise LedgerError("the disk is full")

    monkeypatch.setattr(Ledger, "add_calls", full)
    with pytest.raises(LedgerError) as raised:
        call(Extractor(N, Scripted({"n": 1}), ledger=ledger))
    assert raised.value.outcome.value == {"n": 1}


def test_to_json_is_plain_and_holds_no_reply():
    spec = {"price": Annotated[Decimal, Quoted]}
    outcome = Extractor(spec, Scripted("My secret thought.", '{"price": 1.50}'))("It is 1.50", id=7)
    assert json.loads(json.dumps(outcome.to_json())) == {
        "id": 7,
        "status": "rescued",
        "value": {"price": "1.50"},
        "reason": None,
        "problems": [],
        "spans": {"price": {"start": 6, "end": 10}},
        "confidence": {},
    }


TOOL_CALL = {"id": "c1", "type": "function", "function": {"name": "track", "arguments": "{}"}}
HISTORY = [
    {"role": "user", "content": "Where is my parcel?"},
    ChatCompletionMessage(role="assistant", tool_calls=[TOOL_CALL]),
    {"role": "tool", "tool_call_id": "c1", "content": '{"city": "\\u676d\\u5dde"}'},
]
CITY = {"city": Annotated[str, Quoted]}


def test_a_history_with_tool_turns_goes_out_and_its_results_are_quotable(server, ledger):
    server.script({"city": "杭州"})
    outcome = Extractor(CITY, "compatible:m", base_url=server.url, ledger=ledger)(HISTORY)
    assert (outcome.value, outcome.spans["city"].source) == ({"city": "杭州"}, 1)
    assert [turn["role"] for turn in server.requests[0]["messages"]] == ["system", "user", "assistant", "tool"]


def test_a_model_that_knows_no_tools_is_told_their_results():
    seen = []
    Extractor(CITY, lambda messages: seen.extend(messages) or '{"city": "杭州"}')(HISTORY)
    assert [turn["role"] for turn in seen] == ["system", "user"] and "Result of track" in seen[1]["content"]


@pytest.mark.parametrize("chat", [HISTORY[:2], HISTORY[::2], [*HISTORY[:2], HISTORY[0]]])
def test_a_tool_call_and_its_result_come_together(chat):
    with pytest.raises(ContractError, match="c1"):
        Extractor(CITY, Scripted())(chat)


def test_messages_are_the_history_for_the_next_turn():
    def track() -> str:
        return "杭州"

    agent = Agent(CITY, Scripted(calls(("track", {})), "Oops.", {"city": "杭州"}, {"city": "杭州"}), tools=[track])
    history = agent("Where is it?").messages
    assert [turn["role"] for turn in history] == ["user", "assistant", "tool", "assistant"]
    later = agent([*history, {"role": "user", "content": "Where, again?"}])
    assert (later.status, later.messages[:4], len(later.messages)) == ("first_pass", history, 6)


def test_sync_calls_and_batches_share_one_loop():
    loops = set()

    async def model(messages):
        loops.add(asyncio.get_running_loop())
        return '{"n": 1}'

    extract = Extractor(N, model)
    extract("x"), extract("x", deadline=600), run_batch(extract, ["x"]), run_batch(extract, ["x"])
    assert len(loops) == 1


def test_an_async_tool_may_make_a_sync_call():
    async def inner(messages):
        return '{"n": 1}'

    async def ask() -> int:
        return Extractor(N, inner)("x").value["n"] + len(run_batch(Extractor(N, inner), ["x"]))

    assert Agent(N, Scripted(calls(("ask", {})), {"n": 2}), tools=[ask])("x").attempts[0].uses[0].result == "2"


@pytest.fixture
def desk(server, ledger):
    """examples/service on loopback. Gives a function that posts a ticket."""
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "service" / "app.py"))
    models = [Endpoint(f"compatible:{name}", base_url=server.url) for name in ("primary", "backup")]
    service = uvicorn.Server(uvicorn.Config(example["create_app"](models, ledger, deadline=2), log_level="error"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/refunds"
        thread = threading.Thread(target=service.run, args=([listener],))
        thread.start()
        wait_for(lambda: service.started)

        def post(id, customer, text):
            body = json.dumps({"id": id, "customer": customer, "text": text}).encode()
            with urllib.request.urlopen(urllib.request.Request(url, body, {"Content-Type": "application/json"})) as got:
                return json.load(got)

        yield post
        service.should_exit = True
        thread.join()


def test_the_example_service(desk, server, ledger):
    text, answer, is_up = "订单B2210请退1.2万元", {"order": "B2210", "amount": 12000}, threading.Event()
    server.answer = lambda body: (body["model"] == "backup" or is_up.wait(60)) and answer
    is_up.set()
    assert desk("T-1", 8, text)["value"] == {"order": "B2210", "amount": "12000"}
    stranger = desk("T-2", 7, f"{text}。")
    assert (stranger["reason"], stranger["problems"][0]["path"]) == ("check", "order")

    is_up.clear()
    late = [desk(f"T-{number}", 8, f"{text} ({number})") for number in (3, 4, 5, 6)]
    is_up.set()
    assert [each["reason"] for each in late] == ["deadline", "deadline", "deadline", None]
    assert server.requests[-1]["model"] == "backup"
    with Queue(ledger) as queue:
        assert [item.id for item in queue.items()] == ["T-2", "T-3", "T-4", "T-5"]


def test_a_look_up_that_finds_nothing_raises_rather_than_hangs():
    extract = Extractor(Contract(N, checks=[lambda _: next(iter(()))]), Scripted({"n": 1}))
    with pytest.raises(RuntimeError, match="StopIteration"):
        asyncio.run(extract.acall("x"))


def test_an_id_may_be_a_uuid(ledger):
    id = uuid.uuid4()
    assert Extractor(N, Scripted({"n": 1}), ledger=ledger)("x", id=id).id == str(id)


def test_a_locked_ledger_does_not_hold_a_call_with_a_deadline(ledger):
    extract = Extractor(N, Scripted({"n": 1}), ledger=ledger, fallback=Review())
    with Ledger(ledger) as other:
        with other.transaction():
            assert extract("x", id="T-1", deadline=0.2).id == "T-1"
        wait_for(other.runs)


def test_a_late_row_reaches_the_backup_in_the_next_run(ledger):
    extract = Extractor(N, [hang, lambda _: '{"n": 2}'], deadline=1, ledger=ledger)
    first, second = (run_batch(extract, list("abcdefghijklmnop"), concurrency=4).pending for _ in range(2))
    assert (4 <= first < 8, second) == (True, 0)


def test_a_program_exits_with_a_hanging_model_and_an_open_stream():
    program = """
import threading, surefit, surefit.testing
hanging = surefit.Extractor(int, lambda _: threading.Event().wait(), fallback=surefit.Default(0), deadline=0.1)
events = surefit.Extractor(list[str], surefit.testing.Scripted(["a"])).stream("x", deadline=600)
print(hanging("x").reason, next(events).data)
"""
    assert subprocess.check_output([sys.executable, "-c", program], timeout=120, text=True) == "deadline ['a']\n"
