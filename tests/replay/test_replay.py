import json
import os
from contextlib import nullcontext
from decimal import Decimal
from pathlib import Path

import pytest
from pydantic import BaseModel

from surefit import Agent, Contract, ContractError, Default, Extractor, ProviderError, Review
from surefit.batch import run_batch
from surefit.cli.replay import _baseline_name
from surefit.exchange import Mode
from surefit.job import ModelId
from surefit.model import Model
from surefit.providers import Endpoint
from surefit.replay import RegressionSet, export, replay
from surefit.review import Queue
from surefit.testing import Reply, Scripted, Stop, calls
from tests.chat_server import error
from tests.command import run_surefit

SCHEMA = {
    "type": "object",
    "properties": {"city": {"type": "string"}, "degrees": {"type": "number"}},
    "required": ["city", "degrees"],
}
GOOD, BAD = '{"city": "杭州", "degrees": 23}', '{"city": "杭州", "degrees": "warm"}'
DOWN = Reply(stop=Stop.UNAVAILABLE, wait=0)
REPLIES = {"clean": [GOOD], "fenced": [f"```json\n{GOOD}\n```"], "retried": [BAD, GOOD], "lost": ["Hm."]}
FILE = Path("regression.jsonl")


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


class Canned(Model):
    """Gives each text's replies in turn, and then repeats the last."""

    def __init__(self, name="canned", **changed):
        self.name, self.replies = name, REPLIES | changed

    def send(self, request):
        own = self.replies[request.sources[0]]
        reply = own[min(sum(turn.role == "assistant" for turn in request.messages), len(own) - 1)]
        return reply if isinstance(reply, Reply) else Reply(reply)


def run(model=None, contract=SCHEMA, texts=None, **options):
    model = model or Canned()
    rows = [{"id": text, "text": text} for text in texts or model.replies]
    return run_batch(Extractor(contract, model, **options), rows, ledger="surefit.db")


def exported(*arguments, **options):
    run(*arguments, **options)
    return export("surefit.db")


def cases():
    return {case.text: case for case in RegressionSet.load().cases.values()}


def live(**changed):
    return replay(FILE, Extractor(SCHEMA, Canned(**changed)), live=True)


def kinds(result):
    return {change.id: change.kind for change in result.changes}


def correct(id, value):
    with Queue() as queue:
        queue.resolve(id, value)


def surefit(*arguments, **variables):
    environment = {name: value for name, value in os.environ.items() if "API_KEY" not in name} | variables
    return run_surefit(*arguments, env=environment)


def test_the_set_holds_what_gave_trouble_and_replays_unchanged():
    run(fallback=Default({"city": "?", "degrees": 0}))
    correct("lost", {"city": "北京", "degrees": 5})
    run()
    export("surefit.db")
    assert {text: case.baseline.status for text, case in cases().items()} == {
        "fenced": "first_pass",
        "retried": "rescued",
        "lost": "fallback",
    }
    assert cases()["lost"].expected == {"city": "北京", "degrees": 5}
    rates = {"parse_rate": 2 / 3, "first_pass_rate": 1 / 3, "validation_rate": 2 / 3, "field_accuracy": 0}
    for result in (replay(), live()):
        assert (result.passed, result.changes, result.differs, result.baseline, result.rates) == (
            *(True, [], {}),
            *(rates, rates),
        )


def test_the_same_replies_give_the_same_bytes():
    exported()
    first = FILE.read_bytes()
    export("surefit.db")
    assert FILE.read_bytes() == first
    live().save()
    assert FILE.read_bytes() == first
    FILE.unlink(), Path("surefit.db").unlink()
    exported(texts=list(reversed(REPLIES)))
    assert FILE.read_bytes() == first


def test_exporting_again_loses_no_case_no_edit_and_no_baseline():
    run()
    correct("lost", {"city": "北京", "degrees": 5})
    export("surefit.db")
    text = FILE.read_text("utf-8").replace("北京", "南京") + '{"text": "by hand", "expected": null, "note": "mine"}\n'
    FILE.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert exported(Canned("worse", retried=[BAD], other=[BAD]), texts=["retried", "other"]).added == 1
    Path("surefit.db").unlink()
    exported(Canned(third=[BAD]), texts=["third"])
    assert cases().keys() == {"fenced", "retried", "lost", "by hand", "other", "third"}
    assert (cases()["lost"].expected["city"], cases()["by hand"].note) == ("南京", "mine")
    assert cases()["retried"].baseline.status == "rescued"
    assert (replay().passed, replay().unjudged) == (True, 1)


def test_the_expected_value_follows_the_reviews():
    exported()
    correct("lost", {"city": "北京", "degrees": 5})
    assert export("surefit.db").relabelled == 1
    with Queue() as queue:
        queue.reopen("lost")
    export("surefit.db")
    assert "北京" not in FILE.read_text("utf-8")


def test_an_old_failure_has_todays_result_as_its_baseline():
    run()
    exported(Canned("mended", lost=[GOOD]))
    assert cases()["lost"].baseline.status == "first_pass"


def test_other_contracts_are_left_out_and_earlier_versions_have_no_baseline():
    run(Canned(bill=["?"]), {"total": float}, texts=["bill"])
    run(Canned(old=['```\n{"city": "x"}\n```']), {"city": str}, texts=["old"])
    assert exported().left_out == [1]
    assert (kinds(replay()), replay().passed) == ({"old": "new"}, True)
    export("surefit.db", run=1)
    assert "bill" in cases()


@pytest.mark.parametrize(
    ("changed", "expected"),
    [
        ({"fenced": [BAD, GOOD]}, {"fenced": "worse"}),
        ({"retried": [BAD]}, {"retried": "worse"}),
        ({"retried": [GOOD]}, {"retried": "better"}),
        ({"retried": [BAD], "lost": [GOOD]}, {"retried": "worse", "lost": "better"}),
        ({"fenced": [GOOD.replace("23", "24")]}, {"fenced": "changed"}),
        ({"lost": [GOOD.replace("23", "24")]}, {"lost": "worse"}),
    ],
)
def test_each_case_is_judged_on_its_own(changed, expected):
    run()
    correct("lost", json.loads(GOOD))
    export("surefit.db")
    result = live(**changed)
    assert (kinds(result), result.passed) == (expected, [*expected.values()] != ["worse"])


def test_a_field_that_went_wrong_is_a_regression_though_another_came_right():
    exported()
    found = RegressionSet.load()
    found.cases['"fenced"'].expected = {"city": "杭州", "degrees": 5}
    result = replay(found, Extractor(SCHEMA, Canned(fenced=['{"city": "x", "degrees": 5}'])), live=True)
    assert [change.why.partition(";")[0] for change in result.regressions] == ["wrong in city"]


def test_where_no_answer_is_right_a_fallback_is_better():
    exported()
    found = RegressionSet.load()
    found.cases['"fenced"'].expected = found.cases['"lost"'].expected = None
    model = Canned(fenced=['{"cannot_answer": true}'], lost=[GOOD])
    assert kinds(replay(found, Extractor(SCHEMA, model), live=True)) == {"fenced": "better", "lost": "worse"}


@pytest.mark.parametrize(
    ("part", "options"),
    [
        ("prompt", {"instructions": "Be brief."}),
        ("contract", {"contract": SCHEMA | {"required": ["city"]}}),
        ("model", {"model": Canned("other")}),
        ("settings", {"retries": 1}),
    ],
)
def test_it_names_what_differs(part, options):
    exported()
    assert list(replay(FILE, Extractor(SCHEMA, Canned()).replace(**options), live=True).differs) == [part]


@pytest.mark.parametrize("models", [[Canned(retried=[DOWN])], [Canned(retried=[DOWN]), Canned("weak", retried=[BAD])]])
def test_an_outage_is_neither_a_regression_nor_a_pass(models, quick_backoff):
    exported()
    before = FILE.read_bytes()
    result = replay(FILE, Extractor(SCHEMA, models), live=True)
    assert (result.passed, result.regressions, result.unjudged) == (False, [], 1)
    assert result.rates == result.baseline
    assert "Incomplete" in str(result)
    with pytest.raises(ProviderError):
        result.save()
    assert FILE.read_bytes() == before


def test_a_live_replay_leaves_the_extractors_ledger_alone():
    exported()
    extractor = Extractor(SCHEMA, Canned(), fallback=Review(), ledger="production.db")
    assert replay(FILE, extractor, live=True).passed
    with Queue("production.db") as queue:
        assert not queue.ledger.runs()


def test_offline_a_tighter_contract_fails_until_it_is_saved():
    exported()
    tight = SCHEMA | {"properties": SCHEMA["properties"] | {"degrees": {"type": "number", "maximum": 20}}}
    result = replay(FILE, tight)
    assert kinds(result) == {"fenced": "worse", "retried": "worse"}
    assert result.differs == {"contract": ["properties.degrees.maximum: added 20"]}
    result.save()
    assert (replay().passed, replay().rates["validation_rate"], replay(FILE, tight).differs) == (True, 0, {})


def test_offline_runs_the_checks_and_needs_them_named():
    exported(contract=Contract(SCHEMA, checks=[lambda value: value["degrees"] < 30]))
    with pytest.raises(ContractError, match="--schema"):
        replay()
    result = replay(FILE, Contract(SCHEMA, checks=[lambda value: value["degrees"] < 20]))
    assert len(result.regressions) == 2
    assert "the code of the checks" in str(result)


def test_decimals_and_half_an_emoji_survive_the_file():
    class Bill(BaseModel):
        total: Decimal

    model = Canned(**{"a\ud83d\u2028": ['{"total": 0.10000000000000000001,}'], "b": ["\ud83d"]})
    run(model, Bill, texts=["a\ud83d\u2028", "b"])
    with Queue(contract=Bill) as queue:
        queue.resolve("b", {"total": Decimal("12.50")})
    export("surefit.db")
    first = FILE.read_bytes()
    export("surefit.db")
    assert FILE.read_bytes() == first
    assert (replay(FILE, Bill).changes, replay(FILE, Bill).rates["validation_rate"]) == ([], 0.5)


class Shaped(Canned):
    """Answers in the shape that a real model's form asks for."""

    modes = (Mode.SCHEMA,)

    def __init__(self, real, value):
        self.name, self.form, self.value = real.name, real.form, value

    def send(self, request):
        return Reply(f"```json\n{json.dumps(request.answer.form.express(self.value))}\n```")


def local_model():
    pytest.importorskip("llguidance")
    from surefit.local import LocalModel

    return LocalModel("never/downloaded")


@pytest.mark.parametrize("real", [lambda: Endpoint("openai:gpt-4o", api_key="sk-secret-key"), local_model])
def test_offline_reads_a_reply_in_the_shape_that_it_was_asked_in(real, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    schema = SCHEMA | {"properties": SCHEMA["properties"] | {"wind": {"type": "string"}}}
    exported(Shaped(real(), json.loads(GOOD)), schema, texts=["x"])
    assert '"wind": null' in cases()["x"].replies[0].text
    assert "sk-secret" not in FILE.read_text("utf-8")
    for contract in (None, Contract(schema, may_abstain=False)):  # which would be asked for in another shape
        assert (replay(FILE, contract).changes, replay(FILE, contract).rates["validation_rate"]) == ([], 1)


def test_offline_follows_a_call_from_one_model_to_the_next():
    exported([Canned(), Canned("second", lost=[GOOD])], texts=["lost", "retried"])
    assert replay().changes == []
    assert kinds(replay(FILE, SCHEMA | {"maxProperties": 1})) == {"lost": "worse", "retried": "worse"}


def test_an_agents_answer_is_judged_by_its_tools_stored_results():
    ran = []

    def find(id: int) -> str:
        ran.append(id)
        return "It is in 杭州."

    def script():
        return Scripted(calls(("find", {"id": "one"})), calls(("find", {"id": 1})), GOOD)

    agent = Agent(Contract(SCHEMA).quoting(), script(), tools=[find], fallback=Review(), ledger="surefit.db")
    chat = [{"role": "user", "content": "Where is it 23 degrees?"}]
    assert agent(chat).status == "rescued"
    export("surefit.db")
    assert (replay().changes, replay().rates["validation_rate"], ran) == ([], 1, [1])
    assert replay(FILE, agent.replace(model=script()), live=True).passed
    assert ran == [1, 1]


def test_a_file_of_the_first_format_opens():
    FILE.write_text(
        '{"surefit_regression_set": 1, "baseline": "a"}\n'
        '{"key": "a", "schema": {"type": "integer"}, "prompt": {"instructions": "", "examples": [], "may_abstain":'
        ' true}, "models": [{"name": "openai:gpt-4o", "base_url": "https://api.openai.com/v1"}], "settings":'
        ' {"retries": 2, "max_tokens": null, "mode": null}, "code": []}\n'
        '{"id": 1, "text": "seven", "expected": 7, "baseline": {"status": "rescued", "parsed": false, "value": 7},'
        ' "job": "a", "replies": [{"mode": "schema", "stop": "length"}, {"mode": "prompt", "text": "7"}]}\n'
    )
    assert (replay().changes, replay().rates["field_accuracy"]) == ([], 1)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: text.replace('set": 1', 'set": 3'), "format 3.*Upgrade"),
        (lambda text: text + "<<<<<<< HEAD\n", "line 6: not valid JSON"),
        (lambda text: text + '{"expected": 1}\n', "line 6: text"),
        (lambda text: text + '{"text": 1}\n', "line 6: The input must be text"),
        (lambda text: text + '{"text": "lost"}\n', "line 6: an earlier case has the same text"),
        (lambda text: text.replace('"retries": 2', '"retries": []'), "line 2: settings.retries"),
        (lambda text: '{"id": 1, "text": "my data"}\n', "not a regression set"),
    ],
)
def test_a_spoilt_file_is_refused_and_never_overwritten(spoil, message):
    exported()
    FILE.write_text(text := spoil(FILE.read_text("utf-8")), "utf-8")
    with pytest.raises(ContractError, match=message):
        export("surefit.db")
    assert FILE.read_text("utf-8") == text


@pytest.mark.parametrize(
    ("name", "url", "is_taken"),
    [
        ("openai:gpt-4o", "https://api.openai.com/v1", True),
        ("openai:gpt-4o", "https://api.openai.com.example/v1", False),
        ("compatible:m", None, False),
        ("local:some/weights", None, False),
    ],
)
def test_a_file_names_a_model_only_at_its_providers_own_address(name, url, is_taken):
    with nullcontext() if is_taken else pytest.raises(ContractError, match="--model"):
        assert _baseline_name(ModelId(name, url), "--model", "--base-url") == name


def test_the_command_from_no_set_to_a_failed_gate(server):
    Path("schema.json").write_text(json.dumps(SCHEMA))
    nothing = surefit("replay")
    assert (nothing.returncode, "--export" in nothing.stderr) == (2, True)
    server.answer = lambda body: f"Here: {GOOD}"
    run(Endpoint("compatible:good", base_url=server.url), texts=["a", "b"], instructions="Be exact.")
    assert ("Passed" in surefit("replay").stdout, FILE.exists()) == (True, False)
    assert surefit("replay", "--export").returncode == 0
    server.requests.clear()

    unnamed = surefit("replay", "--live", SUREFIT_API_KEY="secret-key")
    assert (unnamed.returncode, server.requests, "--base-url" in unnamed.stderr) == (2, [], True)

    options = ["replay", "--live", "--base-url", server.url, "--model"]
    assert surefit(*options, "compatible:good").returncode == 0
    assert "Be exact." in server.requests[0]["messages"][0]["content"]

    server.answer = lambda body: error(503, "down", {"Retry-After": "0.01"})
    down = surefit(*options, "compatible:good", "--json")
    assert (down.returncode, json.loads(down.stdout)["changes"]) == (1, [])

    server.answer = lambda body: BAD
    worse = surefit(*options, "compatible:bad")
    assert worse.returncode == 1
    assert "Differs from the baseline: model\n" in worse.stdout
    assert "Failed: 2 cases got worse" in worse.stdout
    assert surefit(*options, "compatible:bad", "--save").returncode == 0
    assert surefit("replay", "--schema", "schema.json").returncode == 0
