"""The gateway as a service: its key, limits, metrics, ledger and tasks, and how it stops."""

import copy
import json
import os
import random
import re
import signal
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from http.client import HTTPException

import pytest

from surefit import Extractor
from surefit.gateway import limits
from surefit.ledger import Ledger
from surefit.report import report
from surefit.review import Queue
from surefit.testing import Scripted
from tests.command import SUREFIT, run_surefit
from tests.gateway.support import ASKED, CHAT, GOOD_CALL, KEY, RESPONSES, WEATHER, Client, schema_format, tool
from tests.providers.cases import BAD, GOOD
from tests.providers.fake import Raw, openai_error
from tests.providers.formats import Say

FORMAT = {"response_format": schema_format()}


def held(fake, reply=GOOD):
    """The model answers only once `go` is set."""
    asked, go = threading.Semaphore(0), threading.Event()
    fake.script(lambda _: (asked.release(), go.wait(20), reply)[-1])
    return asked, go


@pytest.mark.parametrize("path", [CHAT, RESPONSES, "/v1/models", "/metrics", "/v1/tasks/x/calls/1", "/nowhere"])
def test_every_route_but_health_needs_the_key(serve, path):
    client = serve()
    for header in ("", "Bearer", f"Bearer {KEY}x", f"Basic {KEY}", KEY, "Bearer é"):
        assert client.send(path, headers={"Authorization": header}).status == 401
    assert client.send("/health", headers={"Authorization": ""}).status == 200


def nested(depth, wrap):
    schema = {"type": "string"}
    for _ in range(depth):
        schema = wrap(schema)
    return schema


DOUBLING = {f"d{level}": {"allOf": [{"$ref": f"#/$defs/d{level + 1}"}] * 2} for level in range(40)} | {"d40": {}}


@pytest.mark.parametrize(
    ("schema", "code"),
    [
        ({"type": "text"}, "invalid_schema"),
        ({"pattern": "("}, "invalid_schema"),
        ({"$ref": "#/nowhere"}, "invalid_schema"),
        ({"$ref": "file:///schema.json"}, "invalid_schema"),
        ({"enum": ["x" * 100] * 6000}, "too_large"),
        (nested(120, lambda inner: {"items": inner}), "too_large"),
        ({"$ref": "#/$defs/d0", "$defs": DOUBLING}, "too_large"),
        ({"pattern": "a" * 3000}, "too_large"),
        ({"patternProperties": {"((a{100}){100}){100}": {}}}, "too_large"),
    ],
)
def test_a_schema_that_is_wrong_or_too_large_is_refused_before_any_request(fake, serve, schema, code):
    client = serve()
    for response in (client.chat(response_format=schema_format(schema)), client.chat(tools=[tool("t", schema)])):
        assert (response.status, response.error["code"]) == (400, code)
    assert fake.requests == []


def test_a_remote_reference_is_not_fetched(serve):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        schema = {"$ref": f"http://127.0.0.1:{listener.getsockname()[1]}/schema.json"}
        assert serve().chat(response_format=schema_format(schema)).status == 400
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.mark.parametrize("body", [b"", b"{", b"[]", b"null", b"\xff", b"[" * 5000, b'{"model": NaN}', b'"\\ud800"'])
def test_a_body_that_is_no_request(serve, body):
    client = serve()
    assert [client.send(path, body).status for path in (CHAT, RESPONSES)] == [400, 400]


def test_a_number_that_a_response_could_not_repeat_is_refused(fake, serve):
    body = b'{"model": "m", "input": "a", "metadata": {"n": 1e999}}'
    assert (serve().send(RESPONSES, body).status, fake.requests) == (400, [])


def test_a_body_past_the_limit_is_refused_whether_or_not_it_says_its_size(serve, monkeypatch):
    client = serve()
    assert client.send(CHAT, b"", {"Content-Length": str(limits.BODY_BYTES + 1)}).status == 413
    monkeypatch.setattr(limits, "BODY_BYTES", 1000)
    assert client.send(CHAT, iter([b" " * 600] * 2)).status == 413
    monkeypatch.setattr(limits, "BODY_SECONDS", 0.01)
    assert client.send(CHAT, b"{", {"Content-Length": "9"}).status == 408


def test_each_other_limit_refuses_before_any_request(fake, serve, monkeypatch):
    client, many = serve(), ASKED * (limits.MESSAGES + 1)
    tools = [tool(f"t{number}", {}) for number in range(limits.TOOLS + 1)]
    refused = client.chat(messages=many), client.respond(input=many), client.chat(tools=tools)
    assert [each.error["code"] for each in refused] == ["too_large"] * 3
    assert client.chat({"Content-Encoding": "gzip"}).status == 415
    monkeypatch.setattr(limits, "BYTES_IN_FLIGHT", 10)
    assert (client.chat().status, fake.requests) == (429, [])


JUNK = [None, True, -1, 0, 1.5, 10**30, "", "x", "#", "\0", [], [None], [[]], {}, {"type": "x"}, {"type": []}, "inf"]
HISTORY = [
    {
        "role": "user",
        "content": [{"type": "text", "text": "a"}, {"type": "image_url", "image_url": {"url": "http://x"}}],
    },
    {
        "role": "assistant",
        "reasoning_content": "hm",
        "reasoning_details": [{"type": "reasoning.text"}],
        "tool_calls": [{"id": "1", "function": {"name": "refund", "arguments": "{}"}, "extra_content": {"a": 1}}],
    },
    {"role": "tool", "tool_call_id": "1", "content": "ok"},
]
ITEMS = [
    {
        "role": "user",
        "content": [{"type": "input_text", "text": "a"}, {"type": "input_image", "image_url": "http://x"}],
    },
    {"type": "reasoning", "summary": [{"text": "hm"}], "encrypted_content": "e"},
    {"type": "function_call", "call_id": "1", "name": "refund", "arguments": "{}"},
    {"type": "function_call_output", "call_id": "1", "output": "ok"},
]
LINKED = WEATHER | {"$defs": {"n": {"type": "number", "minimum": 0}}, "anyOf": [{"$ref": "#/$defs/n"}, {"title": "t"}]}
COMMON = {"model": "auto", "stream": False, "temperature": 1, "parallel_tool_calls": True, "metadata": {"a": "b"}}
WHOLE = {
    CHAT: COMMON | {"messages": HISTORY, "tools": [tool()], "response_format": schema_format(LINKED), "max_tokens": 9}
    | {"tool_choice": {"type": "function", "function": {"name": "refund"}}, "stream_options": {}},
    RESPONSES: COMMON | {"input": ITEMS, "instructions": "i", "reasoning": {"effort": "low"}, "tool_choice": "auto"}
    | {"tools": [{"type": "function", **tool()["function"]}]}
    | {"text": {"format": {"type": "json_schema", "schema": LINKED}}},
}  # fmt: skip


def places(data):
    for key, child in data.items() if isinstance(data, dict) else enumerate(data) if isinstance(data, list) else ():
        yield data, key
        yield from places(child)


def mangled(body, rng):
    """With one of its parts replaced or left out."""
    holder, key = rng.choice(list(places(body := copy.deepcopy(body))))
    holder[key] = rng.choice(JUNK)
    if rng.random() < 0.1:
        del holder[key]
    return json.dumps(body).replace('"inf"', "1e999").encode()


@pytest.mark.slow
@pytest.mark.parametrize("path", WHOLE)
@pytest.mark.parametrize("spec", ["compatible:m", "anthropic:m"])
def test_no_mangled_request_gets_a_500(fake, serve, path, spec, caplog):
    fake.intercept = lambda _: Say(calls=[GOOD_CALL])
    client, rng, statuses = serve(spec, retries=0), random.Random(spec), set()
    for _ in range(150):
        statuses.add(status := client.send(path, body := mangled(WHOLE[path], rng)).status)
        assert status < 500, (body, caplog.text)
    assert {200, 400} <= statuses


def test_requests_past_the_limit_in_flight_are_refused_at_once(fake, serve):
    client, (asked, go) = serve(most_in_flight=2), held(fake)
    waiting = [client.begin(CHAT, {"model": "m", "messages": ASKED}) for _ in range(2)]
    assert asked.acquire(timeout=10) and asked.acquire(timeout=10)
    refused = client.chat()
    assert (refused.status, refused.headers["Retry-After"], client.send("/health").status) == (429, "1", 200)
    go.set()
    assert [client.finish(each).status for each in waiting] + [client.chat().status] == [200] * 3


def test_a_client_that_leaves_cancels_its_request(fake, serve):
    asked = threading.Event()
    fake.script(lambda _: asked.set() or Raw(b"", end="hang"))
    connection = serve().begin(CHAT, {"model": "m", "messages": ASKED, **FORMAT})
    assert asked.wait(10)
    connection.close()
    assert fake.left.wait(10)


def test_the_deadline_is_a_fallback(fake, serve):
    fake.script(Raw(b"", end="hang"))
    assert serve(deadline=0.05).chat(**FORMAT).error["code"] == "deadline"


def test_a_failing_model_is_skipped_for_all_requests(fake, serve):
    fake.script(openai_error(503, "down"))
    client = serve("compatible:m", Scripted(GOOD, GOOD, "Hello"))
    client.chat(**FORMAT)
    asked = len(fake.requests)
    assert [client.chat(response_format=schema_format(name="other")).status, client.respond().status] == [200, 200]
    assert len(fake.requests) == asked


@pytest.mark.parametrize(("status", "given"), [(401, 502), (404, 502), (503, 503), (429, 429), (400, 400)])
def test_a_providers_failure_is_no_fallback_and_tells_no_secret(
    fake, serve, ledger, caplog, status, given, monkeypatch
):
    monkeypatch.setattr("surefit.runtime.senders._PAUSE", 0.001)
    caplog.set_level("DEBUG", "surefit")
    fake.script(openai_error(status, "No good: sk-secret-key, 杭州"))
    client = serve()
    response = client.chat()
    assert response.status == given
    told = caplog.text + client.send("/metrics").data.decode()
    assert (
        "secret" not in told + response.data.decode() and "杭州" not in told and fake.url not in response.data.decode()
    )
    client.stop()
    with Queue(ledger) as queue:
        assert not list(queue.items())


def test_metrics_add_up(fake, serve, connect):
    fake.script(GOOD, BAD, GOOD, BAD)
    client = serve(connect("compatible:m", prices={"input": 1, "output": 5}))
    assert [client.chat(**FORMAT).status for _ in range(3)] == [200, 200, 422]
    model = 'model="compatible:m"'
    expected = {
        **{f'calls_total{{route="chat",status="{each}"}}': 1 for each in ("first_pass", "rescued", "fallback")},
        'fallbacks_total{reason="schema",route="chat"}': 1,
        'responses_total{code="422",route="chat"}': 1,
        f"retries_total{{{model}}}": 3,
        f'tokens_total{{kind="output",{model}}}': 6 * 20,
        f"cost_total{{{model}}}": 6 * 200e-6,
        'request_seconds_count{route="chat"}': 3,
        "queue_length": 1,
    }
    metrics = client.metrics()
    assert {name: metrics[f"surefit_{name}"] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize("keeps_all", [False, True])
def test_every_call_is_counted_in_one_task_and_only_trouble_is_kept(fake, serve, ledger, keeps_all):
    fake.script('"city-0"', "?", '"city-1"', "?")
    client = serve(keeps_all=keeps_all)
    for number in range(3):
        format = schema_format({"enum": [f"city-{number}", f"enum-{number}"]})
        client.chat(messages=[{"role": "user", "content": f"text-{number}"}], response_format=format)
    client.stop()
    stored = b"".join(file.read_bytes() for file in ledger.parent.iterdir())
    assert [f"text-{number}".encode() in stored for number in range(3)] == [keeps_all, True, True]
    assert (b"enum-0" in stored) is keeps_all
    with Ledger(ledger) as opened:
        (run,) = opened.runs()
        assert sorted(entry.status for entry in opened.entries(run.id)) == ["fallback", "first_pass", "rescued"]
    with Queue(ledger) as queue:
        queue.resolve(next(queue.items()), "enum-2")


def test_the_report_names_the_other_tasks_and_has_no_command_to_run_again(fake, serve, ledger):
    fake.script(GOOD, GOOD, openai_error(401, "No"))
    client = serve()
    assert [client.chat(**FORMAT).status, client.chat(**FORMAT).status, client.chat().status] == [200, 200, 502]
    client.stop()
    found = report(ledger)
    for text in (found.to_text(), found.to_html()):
        assert "2 rows of that day in other runs, such as --run 1 (weather)" in " ".join(text.split())
    assert [each.remedy for each in found.advice] == ["See the caller's log."]


def test_a_header_names_the_task(fake, serve, ledger):
    fake.script(BAD)
    client = serve(retries=0)
    client.chat(**FORMAT)
    client.chat({"x-surefit-task": "天气".encode()}, **FORMAT)
    with Queue(ledger) as queue:
        assert [item.task for item in queue.items()] == ["weather", "天气"]


@pytest.fixture
def task(fake, serve, connect):
    client = serve()
    client.gateway.tasks["天气"] = client.gateway.extractor(partial(Extractor, WEATHER, connect("compatible:m")))
    return lambda path="", body=None: client.send(f"/v1/tasks/%E5%A4%A9%E6%B0%94{path}", body)


def test_a_task_gives_the_outcome_and_later_its_correction(fake, task, ledger):
    fake.script(BAD)
    outcome = task(body={"input": "杭州", "id": "a/1"}).json
    assert (outcome["id"], outcome["status"], outcome["reason"]) == ("a/1", "fallback", "schema")
    assert task("/calls/a%2F1").json == outcome
    with Queue(ledger) as queue:
        queue.resolve(next(queue.items()), json.loads(GOOD))
    corrected = task("/calls/a%2F1").json
    assert (corrected["status"], corrected["value"]) == ("reviewed", json.loads(GOOD))
    assert task("/calls/another").status == 404
    assert task(body={"input": "上海", "id": 17}).json == task("/calls/17").json


def test_a_task_takes_its_callers_deadline(fake, task):
    fake.script(Raw(b"", end="hang"))
    assert task(body={"input": "杭州", "deadline": 0.05}).json["reason"] == "deadline"
    assert task(body={"input": "杭州", "deadline": 0}).json["reason"] == "deadline"


def test_half_an_emoji_does_not_cost_a_request(fake, serve, task):
    fake.script(GOOD, GOOD)
    text = "😀 \\ud83d \ud83d"
    assert serve().chat(messages=[{"role": "user", "content": text}]).status == task(body={"input": text}).status == 200
    sent = [json.loads(each.data)["messages"][-1]["content"] for each in fake.requests]
    assert sent == ["😀 \\ud83d \ufffd"] * 2


def test_a_task_takes_a_reply_or_an_existing_value(fake, task):
    assert task(body={"input": "杭州", "reply": GOOD}).json["value"] == json.loads(GOOD)
    assert fake.requests == []
    fake.script('{"temperature": 5}')
    assert task(body={"input": "Now 5", "existing": json.loads(GOOD)}).json["value"] == {
        "city": "杭州",
        "temperature": 5,
    }


@pytest.mark.parametrize(
    "body",
    [
        {},
        {"input": {"file": "notes.txt", "sha256": "0"}},
        {"input": "a", "model": "openai:x"},
        {"input": [1]},
        {"input": "a", "id": ""},
        {"input": [{"role": "assistant", "tool_calls": 3}]},
        {"input": "a", "context": []},
        {"input": "a", "reply": {"role": "assistant", "tool_calls": 1}},
        {"input": "a", "existing": 3, "reply": "b"},
    ],
)
def test_a_task_refuses_what_is_no_call(fake, task, body):
    assert (task(body=body).status, fake.requests) == (400, [])


def test_a_tasks_refusal_names_the_field(task):
    assert task(body={"input": "a", "reply": 5}).error["param"] == "reply"


def test_no_mangled_call_of_a_task_gets_a_500(fake, task, caplog):
    fake.intercept, rng = lambda _: GOOD, random.Random(0)
    common = {"input": [*ASKED, *HISTORY[1:]], "id": 1, "context": {"a": 1}}
    reply = {
        "choices": [{"message": {"role": "assistant", "content": GOOD, "tool_calls": []}, "finish_reason": "stop"}]
    }
    for _ in range(150):
        body = mangled(common | rng.choice([{"reply": reply}, {"existing": json.loads(GOOD)}]), rng)
        assert task(body=body).status < 500, (body, caplog.text)


@contextmanager
def command(folder, *arguments, key=None):
    """`surefit serve` in a process of its own."""
    environment = {name: value for name, value in os.environ.items() if name != "SUREFIT_SERVE_KEY"}
    environment |= {"SUREFIT_SERVE_KEY": key} if key else {}
    options = {"cwd": folder, "env": environment, "stderr": subprocess.PIPE, "encoding": "utf-8"}
    with subprocess.Popen([*SUREFIT, "serve", "--port", "0", *arguments], **options) as process:
        try:
            key = key or process.stderr.readline().strip().removeprefix("SUREFIT_SERVE_KEY=")
            yield process, Client(int(re.search(r":(\d+)/v1", process.stderr.readline())[1]), key)
        finally:
            process.kill()


@pytest.fixture
def arguments(fake, tmp_path):
    (tmp_path / "schema.json").write_text(json.dumps(WEATHER))
    (tmp_path / "weather.toml").write_text(f'schema = "schema.json"\nmodel = "compatible:m"\nbase_url = "{fake.url}"')
    return "--model", "compatible:m", "--base-url", fake.url, "--task", "weather.toml"


@pytest.mark.slow
def test_the_command_prints_a_key_serves_job_files_and_drains_on_sigterm(fake, tmp_path, arguments):
    asked, go = held(fake)
    with command(tmp_path, *arguments) as (process, client):
        waiting = [
            client.begin(CHAT, {"model": "m", "messages": ASKED}),
            client.begin("/v1/tasks/weather", {"input": "a"}),
        ]
        assert asked.acquire(timeout=10) and asked.acquire(timeout=10)
        process.send_signal(signal.SIGTERM)
        with pytest.raises(ConnectionError):
            for _ in range(10_000):
                client.send("/health")
        go.set()
        assert [client.finish(each).status for each in waiting] == [200, 200]
        assert process.wait(10) == 0
    with Ledger(tmp_path / "surefit.db") as ledger:
        assert sum(len(list(ledger.entries(run.id))) for run in ledger.runs()) == 2


@pytest.mark.slow
def test_every_fallback_that_a_client_was_told_of_survives_kill_9(fake, tmp_path, arguments):
    fake.script(BAD)
    told = []
    with command(tmp_path, *arguments, key=KEY) as (process, client):

        def ask(number):
            with suppress(OSError, ValueError, HTTPException):
                task = partial(client.send, "/v1/tasks/weather", {"input": f"text {number}"})
                told.append((task().json if number % 2 else client.chat(**FORMAT).error)["id"])
                if len(told) >= 40:
                    process.kill()

        with ThreadPoolExecutor(8) as pool:
            list(pool.map(ask, range(80)))
    with Queue(tmp_path / "surefit.db") as queue:
        assert 40 <= len(set(told)) < 80 and set(told) <= {item.id for item in queue.items()}


def test_off_loopback_the_key_must_be_the_users_own(tmp_path, monkeypatch):
    monkeypatch.delenv("SUREFIT_SERVE_KEY", raising=False)
    refused = run_surefit("serve", "--model", "ollama:m", "--host", "0.0.0.0", cwd=tmp_path)
    assert refused.returncode == 2 and "SUREFIT_SERVE_KEY" in refused.stderr
