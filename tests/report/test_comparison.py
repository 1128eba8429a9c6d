import pytest

from surefit import Contract, Extractor
from surefit.batch import run_batch
from surefit.report import report
from surefit.review import Queue
from tests.report.runs import BAD, GOOD, SCHEMA, InTurn, paid, run

LONG = "Read the text with care, and give the temperature that it states, in degrees. " * 9


def differs(ledger):
    return report(ledger, compare=1).to_json()["comparison"]["differs"]


def test_two_runs_side_by_side(tmp_path):
    run([[GOOD]] * 30, tmp_path / "a.db")
    run([[BAD, GOOD]] * 30, tmp_path / "a.db", instructions="Be vague.")
    found = report(tmp_path / "a.db", compare=1)
    comparison = found.to_json()["comparison"]
    assert comparison["differs"] == {"prompt": ['instructions: "" → "Be vague."']}
    assert comparison["rates"]["rescued"]["low"] > 0.8
    assert "beyond chance" in str(found)


def test_a_rerun_is_the_same_and_shows_no_saving(ledger):
    for replies in ([paid(GOOD)], []):
        run([replies], ledger)
    lines = [" ".join(line.split()) for line in str(report(ledger, compare=1)).splitlines()]
    assert {"tokens a row 100 100", "requests paid for 1 0", "requests reused 0 1"} <= set(lines)
    assert differs(ledger) == {}


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (
            {"schema": Contract(SCHEMA, checks=[lambda value: value["degrees"] < 50])},
            {"schema": Contract(SCHEMA, checks=[lambda value: value["degrees"] < 60])},
            {"contract": ["the code of a check"]},
        ),
        (
            {"abilities": {"traits": {"temperature": 0}}},
            {"abilities": {"traits": {"temperature": 1}}},
            {"model": ["testing:in-turn: its parameters or code"]},
        ),
        (
            {},
            {"model": [InTurn([GOOD]), InTurn([], "a:large")]},
            {"model": ['added {"name": "a:large", "base_url": null}']},
        ),
        ({}, {"texts": ["another row"]}, {"input": ["1 new or changed, and 1 gone"]}),
        (
            {"instructions": f"Use Celsius. {LONG}Be brief."},
            {"instructions": f"Use Kelvin. {LONG}Be exact."},
            {"prompt": ['instructions: "Use Celsius. " → "Use Kelvin. "', 'instructions: "Be brief." → "Be exact."']},
        ),
    ],
)
def test_each_change_is_named_whole(ledger, before, after, expected):
    for options in (before, after):
        run([[GOOD]], ledger, **options)
    assert differs(ledger) == expected


def test_another_input_file(ledger, tmp_path):
    for name in ("may.csv", "june.csv"):
        (tmp_path / name).write_text("id,text\n1,warm\n")
        run_batch(Extractor(SCHEMA, InTurn([GOOD])), tmp_path / name, ledger=ledger)
    assert differs(ledger) == {"input": ['"may.csv" → "june.csv"']}


def test_correcting_the_hard_rows_is_no_gain_for_the_next_prompt(ledger):
    """The model is wrong on 20 rows and fails on 20, whatever the prompt."""

    def model(messages):
        number = int(messages[1]["content"].split()[-1])
        return GOOD if number < 40 else '{"degrees": 2}' if number < 60 else BAD

    for instructions in ("Read it.", "Be brief."):
        run_batch(Extractor(SCHEMA, model, instructions=instructions), [f"row {n}" for n in range(80)], ledger=ledger)
        with Queue(ledger) as queue:
            queue.sample(80)
            for item in [each for each in queue.items() if instructions == "Be brief." or each.draft != {"degrees": 1}]:
                queue.resolve(item, {"degrees": 1})
        if instructions == "Read it.":
            assert "The queue holds 40 rows" in str(report(ledger))
    found = report(ledger, compare=1)
    assert found.accuracy["audit"][:2] == (40, 0)
    assert "The sample leaves out 40 rows" in str(found)
    for moved in (found.comparison.errors["audit"], found.comparison.rates["fallback"]):
        assert moved.share < 0 < moved.high
