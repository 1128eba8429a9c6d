import ast
import json
import re
from html.parser import HTMLParser
from importlib.resources import files

import pytest

from surefit import Agent, Contract, ContractError, Extractor, Review
from surefit.base.problems import Reason
from surefit.base.rates import rate
from surefit.batch import parse_batch, run_batch
from surefit.comparing import compare
from surefit.exchange import Usage
from surefit.ledger import Ledger
from surefit.report import report
from surefit.report.chinese import CHINESE
from surefit.report.text import change, percent
from surefit.review import Queue
from surefit.testing import Reply, Scripted, Stop, calls
from tests.command import run_surefit
from tests.report.runs import BAD, GOOD, OUTAGE, SCHEMA, InTurn, paid, run

MARKUP = '<img src=x onerror="alert(1)">\x1b[2J\u202e[bold]'


def surefit(folder, *arguments):
    return run_surefit("report", *arguments, cwd=folder)


MIXED = [
    [paid(GOOD)],
    [paid(f"```json\n{GOOD}\n```")],
    [paid(BAD), Reply(stop=Stop.RATE_LIMITED, wait=0), paid(GOOD)],
    [paid(BAD), paid(BAD)],
    [paid("No.", Stop.REFUSED)],
]


def test_every_figure_of_a_small_run():
    data = report(run(MIXED).ledger).to_json()
    counts = {"total": 5, "first_pass": 2, "repaired": 1, "rescued": 1, "fallback": 2, "reviewed": 0, "pending": 0}
    assert {name: data[name] for name in counts} == counts
    assert data["rates"]["fallback"]["per_10000"] == 4000
    assert data["reasons"] == {"schema": 1, "refused": 1}
    assert [(p["reason"], p["field"], p["rows"], p["unrescued"]) for p in data["problems"]] == [
        ("schema", "degrees", 2, 1),
        ("refused", "", 1, 1),
    ]
    assert data["repairs"] == {"fence": 1}
    assert data["modes"] == [
        {"model": "testing:in-turn", "mode": "prompt", "requests": 8, "faulty": 4, "rejected": 0, "outages": 1}
    ]
    assert data["usage"] == {"requests": 8, "input_tokens": 630, "output_tokens": 70, "cost": pytest.approx(0.07)}
    assert data["retries"]["share"] == pytest.approx(2 / 7)
    assert 0 < data["latency"]["p50"] <= data["latency"]["max"]


def test_a_reply_that_used_no_tokens_leaves_the_cost_known():
    assert report(run([[paid(GOOD)], [GOOD]]).ledger).spend == (2, 90, 10, 0.01)


def test_a_given_reply_is_no_request_and_no_models_answer():
    rows = [{"text": f"row {number}", "reply": reply} for number, reply in enumerate([GOOD, "", "No idea."])]
    model = InTurn([paid(GOOD)] * 2)
    found = run_batch(Extractor(SCHEMA, model), rows, reply_column="reply", concurrency=1).report()
    assert (found.first_pass, found.rescued, found.retries.requests) == (2, 1, 1)
    assert found.models == [(model.name, 2, (2, 180, 20, 0.02))]
    assert (found.modes, found.advice) == ([(model.name, "prompt", 2, 0, 0, 0)], [])


def test_the_rows_that_a_comparison_queues_are_not_blamed_on_the_first_model(ledger):
    models = [InTurn([GOOD, GOOD, GOOD, BAD], "a:first"), InTurn([GOOD, *[{"degrees": 2}] * 3], "a:second")]
    compare(Extractor(SCHEMA, models, retries=0), list("abcd"), ledger=ledger, queue=True, concurrency=1)
    found = report(ledger)
    assert "a comparison queued 2 rows. The model itself fell back in 1 row." in str(found)
    assert "2 rows got answers on which the models differed" in str(found) and "calibrate" not in str(found)


def test_a_cost_that_is_only_partly_known_is_not_stated():
    found = report(run([[paid(GOOD)], [Reply(GOOD, usage=Usage(5, 5))]]).ledger)
    assert (found.spend.cost, found.spend.tokens) == (None, 110)
    assert "the cost is at least $0.0100" in str(found)


def test_an_agents_steps_are_no_retries():
    def look() -> int:
        return 1

    batch = run_batch(Agent(SCHEMA, Scripted(calls(("look", {})), GOOD), tools=[look]), ["x"])
    assert (report(batch.ledger).spend.requests, report(batch.ledger).retries.requests) == (2, 0)


def test_a_reviewed_row_still_counts_as_having_fallen_back(tmp_path):
    ledger = tmp_path / "surefit.db"
    run([[GOOD], [BAD, BAD]], ledger)
    with Queue(ledger) as queue:
        queue.resolve(2, {"degrees": 3})
    run([[], []], ledger)
    found = report(ledger)
    assert (found.run.id, found.fallback, found.reviewed, found.rates["fallback"].share) == (2, 0, 1, 0.5)
    assert report(ledger, 1).fallback == 1


def test_pending_rows_are_in_no_share(quick_backoff):
    batch = run([[GOOD], OUTAGE])
    found = report(batch.ledger)
    assert (found.pending, found.rates["first_pass"].share) == (1, 1)


@pytest.mark.parametrize("rows", [[], [OUTAGE]])
def test_a_run_with_nothing_settled_still_has_a_report(rows, quick_backoff):
    found = report(run(rows).ledger, compare=1)
    assert found.to_json()["rates"] == {}
    assert "Run 1" in str(found)
    assert "Run 1" in found.to_html()


def test_single_calls_and_parsed_replies_have_reports(tmp_path):
    extract = Extractor(SCHEMA, Scripted(GOOD), fallback=Review(), ledger=tmp_path / "calls.db")
    extract("x"), extract(" ")
    assert [fault.example for fault in report(tmp_path / "calls.db").figures.faults] == ["the input is empty"]
    parsed = report(parse_batch([GOOD, BAD], SCHEMA).ledger)
    assert (parsed.first_pass, parsed.fallback, parsed.modes) == (1, 1, [])


def test_the_intervals_match_known_values():
    assert rate(81, 263)[1:] == pytest.approx((0.2553, 0.3662), abs=1e-4)
    assert rate(0, 20)[1:] == pytest.approx((0, 0.1611), abs=1e-4)
    assert change(rate(48, 80), rate(56, 70))[1:] == pytest.approx((0.0524, 0.3339), abs=1e-4)


def test_a_rare_failure_is_not_rounded_away():
    assert list(map(percent, (0, 0.00001, 0.0004, 0.99999, 1))) == ["0.0%", "<0.01%", "0.04%", ">99.99%", "100.0%"]


def test_null_fields_are_found_in_lists_and_whether_null_or_left_out():
    item = {"type": "object", "properties": {"unit": {}, "count": {}}}
    schema = {"type": "object", "properties": {"note": {}, "items": {"type": "array", "items": item}}}
    rows = [[{"note": None, "items": [{"count": 1}]}]] * 39 + [[{"note": "x", "items": [{"count": None}]}]]
    assert report(run(rows, schema=schema).ledger).null_fields == {"note": 0.975, "items[].unit": 1}


def test_a_large_run_is_sampled_without_sharing_its_period(monkeypatch):
    monkeypatch.setattr("surefit.ledger.statistics.SAMPLED_VALUES", 100)
    found = report(run([[GOOD], [{"degrees": 1, "wind": "N"}]] * 200).ledger)
    assert 90 <= len(found.figures.values) <= 110
    assert found.null_fields == {}


def test_the_models_text_stays_text():
    found = report(run([[{"degrees": MARKUP, MARKUP: 1}, GOOD]]).ledger)
    tags, texts = [], []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = texts.append
    parser.feed(found.to_html())
    assert not {tag for tag, _ in tags} & {"img", "script", "link", "a"}
    assert not any("src" in attributes or "href" in attributes for _, attributes in tags)
    assert any(text.startswith("<img src=x") for text in texts)
    assert "[bold]" in str(found)
    assert not {"\x1b", "\u202e"} & set(str(found) + found.to_html())
    assert MARKUP in [problem["field"] for problem in found.to_json()["problems"]]


def test_the_command(tmp_path):
    missing = surefit(tmp_path)
    assert (missing.returncode, list(tmp_path.iterdir())) == (2, [])
    assert "no ledger" in missing.stderr
    run(MIXED, tmp_path / "surefit.db")
    assert "Advice" in surefit(tmp_path).stdout
    assert json.loads(surefit(tmp_path, "--json", "--html", "out/page.html").stdout)["fallback"] == 2
    assert "<svg" in (tmp_path / "out/page.html").read_text("utf-8")
    assert "testing:in-turn" in surefit(tmp_path, "--runs").stdout
    assert [surefit(tmp_path, *wrong).returncode for wrong in (["--run", "9"], ["--html", "surefit.db"])] == [2, 2]


def test_a_ledger_with_no_runs_is_refused():
    with pytest.raises(ContractError, match="no runs yet"):
        report(Ledger())


def test_a_later_run_changes_no_figure_of_an_earlier_one(ledger, quick_backoff):
    run([[paid(GOOD)], [paid(BAD), paid(BAD)], OUTAGE], ledger)
    before = report(ledger, 1).to_json()
    run([[], [], [paid(GOOD)]], ledger)
    run([[], [], []], ledger, schema=Contract(SCHEMA, checks=[lambda value: False]), retries=0)
    assert report(ledger, 1).to_json() == before


def test_paid_is_apart_from_reused_with_what_caching_saved(ledger):
    run([[paid(GOOD)]], ledger)
    run([[], [Reply(GOOD, usage=Usage(90, 10, 0.004, cached_tokens=80, saved=0.006))]], ledger)
    data = report(ledger).to_json()
    assert [data[name]["cost"] for name in ("paid", "reused", "usage")] == pytest.approx([0.004, 0.01, 0.014])
    assert data["saved"] == {"cached_tokens": 80, "cost": 0.006}
    assert "saved this run $0.0060" in str(report(ledger))


def test_what_each_model_answered_and_cost():
    small, large = InTurn([paid(GOOD), paid(BAD), paid(GOOD)], "a:small"), InTurn([paid(GOOD)], "a:large")
    found = report(run([[]] * 3, model=[small, large], retries=0).ledger).to_json()["by_model"]
    assert [(each["model"], each["answered"], each["requests"]) for each in found] == [
        ("a:small", 2, 3),
        ("a:large", 1, 1),
    ]
    assert [each["cost"] for each in found] == pytest.approx([0.03, 0.01])


def test_accuracy_is_not_measured_until_rows_are_audited(ledger):
    run([[GOOD]] * 10, ledger)
    assert report(ledger).to_json()["audit"] == {"checked": 0, "wrong": 0, "low": 0, "high": 1}
    assert all("Accuracy is not measured" in text for text in (str(report(ledger)), report(ledger).to_html()))
    with Queue(ledger) as queue:
        queue.sample(4)
        for item, degrees in zip(list(queue.items()), (1, 1, 1, 2), strict=True):
            queue.resolve(item, {"degrees": degrees})
    run([[]] * 10, ledger)
    found = report(ledger)
    assert found.to_json()["audit"] == pytest.approx(
        {"checked": 4, "wrong": 1, "low": 0.0456, "high": 0.6994}, abs=1e-4
    )
    assert "not measured" not in str(found)
    assert (found.reviewed, found.rates["fallback"].share, found.rates["first_pass"].share) == (4, 0, 1)


def test_expected_values_measure_accuracy_too(ledger):
    rows = [{"text": "one", "label": GOOD}, {"text": "two", "label": '{"degrees": 2}'}]
    run_batch(Extractor(SCHEMA, Scripted(GOOD, GOOD)), rows, expected="label", ledger=ledger)
    assert report(ledger).to_json()["score"] == {"checked": 2, "wrong": 1}
    assert "not measured" not in str(report(ledger))


def test_the_report_in_chinese_leaves_users_words_alone():
    found = report(run([[{"rows": 1}, GOOD], *MIXED]).ledger, compare=1)
    assert '<html lang="zh-CN">' in found.to_html("zh")
    assert "模型在 1 行中多写了字段 rows。" in found.to_text("zh")
    assert ">rows</td>" in found.to_html("zh")
    with pytest.raises(ContractError, match="language"):
        found.to_html("fr")


def test_every_phrase_has_its_chinese():
    sources = (each.read_text("utf-8") for each in files("surefit.report").iterdir() if each.name.endswith(".py"))
    calls = (node for source in sources for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Call))
    said = {getattr(call.args[0], "value", "") for call in calls if getattr(call.func, "id", "") == "say"}
    worded = {template for template in said if isinstance(template, str) and re.search("[a-z]", template)}
    assert worded | set(Reason) <= CHINESE.keys() <= said | {*Reason, "changed"}
    assert all(english.count("{") == chinese.count("{") for english, chinese in CHINESE.items())
