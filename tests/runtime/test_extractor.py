"""What follows each reply, over real HTTP."""

import asyncio
import json
import logging
import pickle
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from pydantic import BaseModel, Field, SecretStr

from surefit import (
    Agent,
    Contract,
    ContractError,
    Default,
    ExtractionError,
    Extractor,
    ProviderError,
    Review,
    run_batch,
)
from surefit.ledger import Ledger
from surefit.providers import Endpoint
from surefit.report import report
from surefit.runtime.senders import FAILURES_IN_A_ROW
from surefit.testing import Reply, Scripted, Stop, calls
from tests.chat_server import DROP, completion, error


class Weather(BaseModel):
    city: str | None = None
    temperature: float = Field(gt=-100, lt=100, description="摄氏度")


GOOD = {"city": "杭州", "temperature": 23}
BAD = {"city": "杭州", "temperature": "23度"}
TOO_LONG = error(400, "This model's maximum context length is 8192 tokens.", code="context_length_exceeded")


@pytest.fixture(params=["sync", "async"])
def ask(request, server, quick_backoff):
    def ask(*answers, contract=Weather, models=1, **options):
        server.script(*answers)
        endpoints = [Endpoint(f"compatible:m{rank}", base_url=server.url) for rank in range(models)]
        extract = Extractor(contract, endpoints, **options)
        try:
            return extract("杭州23度") if request.param == "sync" else asyncio.run(extract.acall("杭州23度"))
        except ExtractionError as failure:
            return failure.outcome

    return ask


def limit(body):
    return body.get("max_tokens") or body["max_completion_tokens"]


def test_a_repaired_first_answer_is_a_first_pass(ask):
    outcome = ask('好的：```json\n{"city"："杭州"，"temperature"：23,}\n```')
    assert (outcome.status, outcome.value) == ("first_pass", Weather(**GOOD))
    assert outcome.repairs


def test_a_retry_shows_the_reply_and_each_problem(ask, server):
    outcome = ask(BAD, GOOD)
    assert (outcome.status, outcome.value.temperature, outcome.usage.total_tokens) == ("rescued", 23, 60)
    reply, feedback = (message["content"] for message in server.requests[1]["messages"][-2:])
    assert json.loads(reply) == BAD
    assert 'temperature: expected number, got "23度" (field: 摄氏度)' in feedback


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        ({"temperature": True}, "schema"),
        ({"temperature": "23"}, "schema"),
        (BAD, "schema"),
        ({"cityName": "杭州", "temperature": 23}, "schema"),
        ('{"temperature": 2', "truncated"),
        ('{"temperature": 23, "city": "杭', "truncated"),
        (completion('{"temperature": 23}', None), "truncated"),
        (completion(tool_arguments=['{"temperature": 23}', '{"temperature": 24}']), "ambiguous"),
        (completion('{"temperature": 24}', tool_arguments=['{"temperature": 23}']), "ambiguous"),
        ("about 23 degrees, dear", "no_json"),
        ("  ", "empty"),
    ],
)
def test_three_bad_answers_end_in_a_fallback_and_no_request_repeats(ask, server, answer, reason):
    outcome = ask(answer, answer, answer)
    assert (outcome.status, outcome.reason) == ("fallback", reason)
    assert len({json.dumps(body) for body in server.requests}) == len(server.requests) == 3
    with pytest.raises(ExtractionError, match=reason):
        _ = outcome.value


def test_equal_tool_calls_count_once_and_each_gets_its_feedback(ask, server):
    twice = [completion(tool_arguments=[json.dumps(data)] * 2) for data in (BAD, GOOD)]
    assert ask(*twice).status == "rescued"
    assert [message.get("tool_call_id") for message in server.requests[1]["messages"][-2:]] == ["call_0", "call_1"]


def test_a_cut_reply_is_never_parsed_and_the_limit_rises(ask, server):
    outcome = ask(completion('{"temperature": 2}', "length"), GOOD)
    assert outcome.value.temperature == 23
    assert limit(server.requests[1]) > limit(server.requests[0])


def test_at_the_cap_a_cut_reply_is_not_asked_for_again():
    model = Scripted(*[Reply("{}", Stop.LENGTH)] * 9)
    model.max_output_tokens = 1000
    outcome = Extractor(Weather, model, retries=5, max_tokens=100, fallback=Default(GOOD))("x")
    assert (outcome.reason, [request.max_tokens for request in model.requests]) == ("truncated", [100, 400, 1000])


def test_the_first_limit_grows_with_the_contract_and_the_input():
    def first_limit(fields, text):
        model = Scripted({f"field_{number}": 1 for number in range(fields)})
        Extractor({f"field_{number}": int for number in range(fields)}, model)(text)
        return model.requests[0].max_tokens

    assert first_limit(300, "x") > 2 * 300 * len('"field_0": ,')
    assert first_limit(1, "字" * 1000) > first_limit(1, "x") + 1000


@pytest.mark.parametrize("answer", [completion(json.dumps(GOOD), "content_filter"), completion(refusal="No.")])
def test_a_refusal_is_never_parsed_or_retried(ask, server, answer):
    assert (ask(answer, GOOD, models=2).reason, len(server.requests)) == ("refused", 1)


def test_abstaining_is_not_retried_but_goes_to_the_next_model(ask, server):
    assert (ask({"cannot_answer": True}, GOOD).reason, len(server.requests)) == ("abstained", 1)
    assert "cannot_answer" in json.dumps(server.requests[0]["response_format"])
    assert ask({"cannot_answer": True}, GOOD, models=2).attempts[-1].model == "compatible:m1"


def test_an_abstention_that_was_not_offered_is_invalid(ask):
    assert ask({"cannot_answer": True}, GOOD, contract=Contract(Weather, may_abstain=False)).status == "rescued"


def test_input_too_long_goes_to_the_next_model_else_falls_back(ask, server):
    assert ask(TOO_LONG, GOOD, models=2).attempts[-1].model == "compatible:m1"
    assert ask(TOO_LONG).reason == "input_too_long"
    assert ask(BAD, TOO_LONG).reason == "schema"


def test_the_next_model_starts_from_the_original_messages(ask, server):
    assert ask(BAD, BAD, GOOD, models=2, retries=1).status == "rescued"
    assert [body["model"] for body in server.requests] == ["m0", "m0", "m1"]
    assert server.requests[2]["messages"] == server.requests[0]["messages"]


def test_a_rejected_mode_costs_no_retry_and_is_remembered(ask, server):
    rejection = error(400, "'response_format' of type 'json_schema' is not supported", param="response_format")
    outcome = ask(rejection, GOOD, retries=0)
    assert (outcome.status, [attempt.mode for attempt in outcome.attempts]) == ("first_pass", ["schema", "tool"])
    assert [attempt.mode for attempt in ask(GOOD).attempts] == ["tool"]


def test_a_pinned_mode_does_not_step_down(ask):
    with pytest.raises(ProviderError, match="not supported"):
        ask(error(400, "response_format is not supported", param="response_format"), GOOD, mode="schema")


def test_outages_have_a_budget_of_their_own(ask):
    assert ask(error(503, "busy"), DROP, error(429, "slow down"), GOOD, retries=0).status == "first_pass"


def test_the_servers_wait_is_honoured(ask):
    started = time.monotonic()
    ask(error(429, "slow down", {"retry-after-ms": "200"}), GOOD)
    assert time.monotonic() - started >= 0.2


def test_an_outage_goes_to_the_next_model_and_is_never_a_fallback(ask):
    down = [error(503, "busy")] * 5
    assert ask(*down[:FAILURES_IN_A_ROW], GOOD, models=2).attempts[-1].model == "compatible:m1"
    with pytest.raises(ProviderError, match="busy") as raised:
        ask(BAD, *down, fallback=Default(GOOD))
    assert raised.value.transient


def test_a_bad_key_stops_at_once(ask, server):
    with pytest.raises(ProviderError) as raised:
        ask(error(401, "Incorrect API key"), GOOD, models=2, fallback=Default(GOOD))
    assert (raised.value.transient, len(server.requests)) == (False, 1)


def test_bounds_never_reach_a_decoder(ask, server):
    assert ask({"temperature": 150}, GOOD).status == "rescued"
    assert "aximum" not in json.dumps(server.requests[0]["response_format"])


def test_a_json_schema_is_closed(ask):
    schema = {"type": "object", "properties": {"city": {"type": "string"}}}
    assert ask({"cityName": "杭州"}, {"city": "杭州"}, contract=schema).value == {"city": "杭州"}


def test_a_failed_check_is_retried_and_a_bug_in_one_is_not(ask, server):
    def warm(weather):
        if weather.temperature < 0:
            raise ValueError("杭州没有这么冷")

    assert ask({"temperature": -50}, GOOD, contract=Contract(Weather, checks=[warm])).status == "rescued"
    assert "杭州没有这么冷" in server.requests[1]["messages"][-1]["content"]
    with pytest.raises(ZeroDivisionError):
        ask(GOOD, GOOD, contract=Contract(Weather, checks=[lambda _: 1 / 0]))


def test_a_default_is_built_anew_for_each_call():
    extract = Extractor({"tags": [str], "n": int}, lambda _: "no", fallback=Default({"tags": [], "n": 0}))
    extract("x").value["tags"].append("spoiled")
    outcome = extract("x")
    assert (outcome.status, outcome.reason, outcome.value) == ("fallback", "no_json", {"tags": [], "n": 0})


def test_a_fallback_function_is_validated():
    assert Extractor(str, lambda _: "[", fallback=lambda outcome: outcome.reason)("x").value == "truncated"
    with pytest.raises(ContractError, match="fallback's value"):
        Extractor(Weather, lambda _: "no", fallback=lambda _: Weather.model_construct(temperature=500))("x")


def test_a_fallback_logs_its_reason_and_paths_but_no_text(caplog):
    reply = '{"temperature": "secret", "secret": 1, "x[secret]": 2}'
    with caplog.at_level(logging.DEBUG), pytest.raises(ExtractionError):
        Extractor(Weather, lambda _: reply)("secret")
    (warning,) = [record.getMessage() for record in caplog.records if record.levelname == "WARNING"]
    assert "schema" in warning and "temperature" in warning and "secret" not in caplog.text


def test_spans_follow_the_genai_conventions_without_text(monkeypatch):
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr("opentelemetry.trace.get_tracer_provider", lambda: provider)
    Extractor(Weather, Scripted(BAD, GOOD))("杭州")
    spans = exporter.get_finished_spans()
    assert [(span.name, span.attributes["surefit.reason"]) for span in spans] == [
        ("chat scripted", "schema"),
        ("chat scripted", ""),
    ]
    assert "杭州" not in repr([dict(span.attributes) for span in spans])


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ({"fallback": Default({"temperature": 500})}, "default value.*temperature"),
        ({"fallback": Review()}, "ledger"),
        ({"fallback": Review}, "must be Default"),
        ({"examples": [("x", BAD)]}, "Example 1.*temperature"),
        ({"examples": [{"text": "x"}]}, "Example 1"),
        ({"mode": "fast"}, "mode must be"),
        ({"retries": -1}, "retries"),
        ({"api_key": "k"}, "served model"),
    ],
)
def test_wrong_options_fail_when_declared(options, says):
    with pytest.raises(ContractError, match=says):
        Extractor(Weather, Scripted(), **options)


def test_one_key_is_never_shared_by_a_list_of_models():
    with pytest.raises(ContractError, match="belong to one model"):
        Extractor(Weather, ["openai:a", "deepseek:b"], api_key="k")


def test_chat_messages_keep_one_system_message_and_end_on_the_user():
    model = Scripted(GOOD)
    parts = [{"type": "text", "text": "天气？"}]
    chat = [("system", "Be brief."), ("user", parts), ("assistant", "23度")]
    Extractor(Weather, model)([{"role": role, "content": content} for role, content in chat])
    messages = model.requests[0].messages
    assert [message.role for message in messages] == ["system", "user", "assistant", "user"]
    assert messages[0].content.endswith("Be brief.") and messages[1].content == "天气？"


@pytest.mark.parametrize("given", [None, 7, ["text"], [{"role": "user", "content": [{"type": "image_url"}]}]])
def test_other_input_is_refused(given):
    with pytest.raises(ContractError):
        Extractor(Weather, Scripted())(given)


def test_blank_input_is_a_fallback_with_no_request():
    assert Extractor(Weather, Scripted(), fallback=Default(GOOD))(" \n").reason == "empty"


def test_sync_calls_work_inside_a_running_loop(server):
    async def model(messages):
        return json.dumps(GOOD)

    async def notebook():
        served = Extractor(Weather, "compatible:m", base_url=server.url)
        return [served("x").status, Extractor(Weather, model)("x").status]

    server.script(GOOD)
    assert asyncio.run(notebook()) == ["first_pass"] * 2


def test_threads_share_an_extractor(server):
    server.answer = lambda body: {"temperature": int(body["messages"][1]["content"])}
    extract = Extractor(Weather, "compatible:m", base_url=server.url)
    with ThreadPoolExecutor(8) as pool:
        assert [each.value.temperature for each in pool.map(extract, map(str, range(64)))] == list(range(64))


def test_stored_attempts_are_judged_by_todays_checks(ledger):
    model = Scripted(GOOD, {"temperature": 5})
    stricter = Contract(Weather, checks=[lambda weather: weather.temperature < 10])
    for contract, status, temperature in [(Weather, "first_pass", 23), (stricter, "rescued", 5)] * 2:
        (outcome,) = run_batch(Extractor(contract, model), ["x"], ledger=ledger)
        assert (outcome.status, outcome.value.temperature) == (status, temperature)
    assert len(model.requests) == 2


def test_a_copy_is_the_same_job(server):
    extract = Extractor(Weather, "compatible:m", base_url=server.url, examples=iter([("x", GOOD)]))
    assert pickle.loads(pickle.dumps(extract)).job == extract.job
    assert extract.replace(retries=0).job.fingerprint == extract.job.fingerprint
    assert extract.replace(instructions="Other.").job.fingerprint != extract.job.fingerprint


def test_a_changed_function_is_another_model():
    def served(name):
        return lambda messages: name

    def job(model):
        return tuple(Extractor(Weather, model).job.traits)

    class Client:
        def __init__(self, name):
            self.name = name

        def __call__(self, messages): ...

    assert job(Client("a")) == job(Client("a")) != job(Client("b"))
    assert job(served("a")) == job(served("a"))
    assert len({job(each) for each in (served("a"), served("b"), lambda _: "1", lambda _: "2")}) == 4


def test_a_bug_in_a_check_loses_no_paid_reply(tmp_path):
    model = Scripted(GOOD)
    with pytest.raises(ZeroDivisionError):
        run_batch(Extractor(Contract(Weather, checks=[lambda _: 1 / 0]), model), ["x"], ledger=tmp_path / "l.db")
    (outcome,) = run_batch(Extractor(Weather, model), ["x"], ledger=tmp_path / "l.db")
    assert (outcome.value, len(model.requests)) == (Weather(**GOOD), 1)


def test_a_default_is_delivered_as_given_or_refused():
    class Login(BaseModel):
        token: SecretStr

    assert Extractor(Weather, lambda _: "", fallback=Default(Weather(temperature=0)))("x").value.temperature == 0
    assert Extractor(Login, lambda _: "", fallback=Default({"token": "a"}))("x").value.token.get_secret_value() == "a"
    assert Extractor(Login, lambda _: "", fallback=Default(Login(token="a")))("x").value == Login(token="a")
    with pytest.raises(ContractError, match="default value"):
        Extractor({"n": int}, Scripted(), fallback=Default({"n": 1, "m": 2}))


@pytest.mark.parametrize(
    ("more", "reason"), [({"why": "no city"}, "abstained"), ({"city": None}, "abstained"), ({"city": "Oslo"}, "schema")]
)
def test_an_abstention_may_say_more_but_give_no_answer(more, reason):
    with pytest.raises(ExtractionError, match=f"no value .{reason}"):
        Extractor({"city": str}, Scripted({"cannot_answer": True} | more), retries=0)("x")


def test_a_contract_may_have_its_own_cannot_answer():
    assert Extractor({"cannot_answer": bool}, Scripted({"cannot_answer": True}))("x").status == "first_pass"


def test_a_call_that_meets_an_outage_keeps_its_attempts(tmp_path):
    model = Scripted(BAD, *[Reply(stop=Stop.UNAVAILABLE, wait=0.001)] * 5)
    with pytest.raises(ProviderError):
        Extractor(Weather, model, instructions="half \ud83d", ledger=tmp_path / "l.db")("x")
    found = report(tmp_path / "l.db")
    assert (found.total, found.pending) == (1, 1)


@pytest.mark.parametrize("way", ["sync", "async", "stream"])
@pytest.mark.parametrize("culprit", ["check", "fallback", "tool"])
def test_a_bug_in_the_callers_code_loses_no_paid_reply(tmp_path, culprit, way):
    def broken(value: int = 0):
        raise ZeroDivisionError

    ledger = tmp_path / "l.db"
    last = {"check": GOOD, "fallback": BAD, "tool": calls(("broken", {}))}[culprit]
    model, options = Scripted(BAD, last), {"retries": 1, "ledger": ledger}
    extract = {
        "check": Extractor(Contract(Weather, checks=[broken]), model, **options),
        "fallback": Extractor(Weather, model, fallback=broken, **options),
        "tool": Agent(Weather, model, tools=[broken], **options),
    }[culprit]
    ways = {"sync": extract, "async": lambda x: asyncio.run(extract.acall(x)), "stream": lambda x: [*extract.stream(x)]}
    with pytest.raises(ZeroDivisionError):
        ways[way]("x")
    assert (report(ledger).pending, len(Ledger(ledger).query("SELECT 1 FROM attempts"))) == (1, 2)
