import json
from html.parser import HTMLParser

import pytest

from surefit import Agent, ContractError, Extractor, Review
from surefit.batch import parse_batch, run_batch
from surefit.exchange import Usage
from surefit.ledger import Ledger
from surefit.report import report
from surefit.report.rates import change, rate
from surefit.report.text import percent
from surefit.review import Queue
from surefit.testing import Reply, Scripted, Stop, calls
from tests.command import run_surefit

SCHEMA = {
    "type": "object",
    "properties": {"degrees": {"type": "number"}, "wind": {"type": ["string", "null"]}},
    "required": ["degrees"],
}
GOOD, BAD = '{"degrees": 1}', '{"degrees": "warm"}'
MARKUP = '<img src=x onerror="alert(1)">\x1b[2J\u202e[bold]'


def paid(text, stop=Stop.COMPLETE):
    return Reply(text, stop, usage=Usage(90, 10, 0.01))


def run(rows, ledger=None, schema=SCHEMA, **options):
    """Each row is the list of its replies."""
    model = Scripted(*(reply for row in rows for reply in row))
    extractor = Extractor(schema, model, **{"retries": 1, **options})
    return run_batch(extractor, [f"row {number}" for number in range(len(rows))], ledger=ledger, concurrency=1)


def advice(batch):
    return {(each.kind, each.field): each.remedy for each in report(batch.ledger).advice}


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
        {"model": "testing:scripted", "mode": "prompt", "requests": 8, "faulty": 4, "rejected": 0, "outages": 1}
    ]
    assert data["usage"] == {"requests": 8, "input_tokens": 630, "output_tokens": 70, "cost": pytest.approx(0.07)}
    assert data["retries"]["share"] == pytest.approx(2 / 7)
    assert 0 < data["latency"]["p50"] <= data["latency"]["max"]


def test_a_cost_that_is_only_partly_known_is_not_stated():
    found = report(run([[paid(GOOD)], [Reply(GOOD, usage=Usage(5, 5))]]).ledger)
    assert (found.spend.cost, found.spend.tokens) == (None, 110)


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


def test_pending_rows_are_in_no_share():
    batch = run([[GOOD], [Reply(stop=Stop.UNAVAILABLE, wait=0)] * 5])
    found = report(batch.ledger)
    assert (found.pending, found.rates["first_pass"].share) == (1, 1)
    assert ("resume", "") in advice(batch)


@pytest.mark.parametrize("rows", [[], [[Reply(stop=Stop.UNAVAILABLE, wait=0)] * 5]])
def test_a_run_with_nothing_settled_still_has_a_report(rows):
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
    monkeypatch.setattr("surefit.ledger.figures.SAMPLED_VALUES", 100)
    found = report(run([[GOOD], [{"degrees": 1, "wind": "N"}]] * 200).ledger)
    assert 90 <= len(found.figures.values) <= 110
    assert found.null_fields == {}


def test_a_clean_run_gets_no_advice():
    assert advice(run([[GOOD]] * 3)) == {}


def test_advice_names_the_token_limit_that_was_enough():
    assert "--max-tokens 400" in advice(run([[Reply("{", Stop.LENGTH), GOOD]], max_tokens=100))["token_limit", ""]


def test_advice_to_describe_a_field_only_where_it_has_no_description():
    assert ("describe", "degrees") in advice(run([[BAD, GOOD]]))
    described = SCHEMA | {"properties": {"degrees": {"type": "number", "description": "Celsius"}}}
    assert advice(run([[BAD, GOOD]], schema=described)).keys() == {("example", "degrees"), ("mode", "")}


def test_advice_to_flatten_and_to_unpin_the_mode():
    schema = SCHEMA
    for name in ("now", "sky"):
        schema = {"type": "object", "properties": {name: schema}}
    found = advice(run([['{"sky": {"now": {}}}', "{}"]], schema=schema, mode="prompt"))
    assert ("flatten", "sky.now") in found
    assert "leave out --mode" in found["mode", ""]


def test_two_runs_side_by_side(tmp_path):
    run([[GOOD]] * 30, tmp_path / "a.db")
    run([[BAD, GOOD]] * 30, tmp_path / "a.db", instructions="Be vague.")
    found = report(tmp_path / "a.db", compare=1)
    comparison = found.to_json()["comparison"]
    assert comparison["differs"] == {"prompt": ['instructions: "" → "Be vague."']}
    assert comparison["rates"]["rescued"]["low"] > 0.8
    assert "beyond chance" in str(found)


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
    assert "testing:scripted" in surefit(tmp_path, "--runs").stdout
    assert [surefit(tmp_path, *wrong).returncode for wrong in (["--run", "9"], ["--html", "surefit.db"])] == [2, 2]


def test_a_ledger_with_no_runs_is_refused():
    with pytest.raises(ContractError, match="no runs yet"):
        report(Ledger())
