import asyncio
import json
import pickle
from datetime import datetime
from decimal import Decimal
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

from surefit import Agent, ConfigError, Extractor, Outcome, Partial, ProviderError, Quoted, Restart, run_batch
from surefit.batch import estimate_batch
from surefit.calibration import calibrate
from surefit.config import JobConfig, overlaid
from surefit.providers import Endpoint
from surefit.replay import export, replay
from surefit.review import Queue, export_sheet
from surefit.review.wording import for_people
from surefit.testing import Scripted
from tests.command import run_surefit
from tests.comparing.support import SPEC, Counting, rows


class Line(BaseModel):
    count: int
    note: str = ""


class Bill(BaseModel):
    shop: Annotated[str, Quoted] = "Bean & Co."
    total: Decimal = Decimal(1)
    grade: Literal["A+", "A-"] = "A+"
    summary: str | None = None
    tags: list[str] = []
    lines: list[Line] = []


def now() -> int:
    return 0


def ended(extractor, text, **options):
    [outcome] = run_batch(extractor, [text], **options)
    return outcome


@pytest.mark.parametrize(
    ("first", "second", "paths"),
    [
        ({"shop": "Bean & Co."}, {"shop": "BEANCO"}, []),
        ({"shop": "Bean & Co."}, {"shop": "Bean"}, ["shop"]),
        ({"total": "12.50"}, {"total": 12.5}, []),
        ({"total": "12.50"}, {"total": "1250"}, ["total"]),
        ({"grade": "A+"}, {"grade": "A-"}, ["grade"]),
        ({"grade": "A+"}, {}, []),
        ({"summary": "Coffee", "tags": ["a"]}, {"summary": "A drink", "tags": ["b", "c"]}, []),
        ({"lines": [{"count": 1, "note": "x"}, {"count": 2}]}, {"lines": [{"count": 2}, {"count": 1}]}, []),
        ({"lines": [{"count": 1}, {"count": 2}]}, {"lines": [{"count": 3}, {"count": 1}]}, ["lines[1].count"]),
        ({"lines": [{"count": 1}]}, {"lines": [{"count": 1}, {"count": 1}]}, ["lines[1]"]),
        ({"lines": [{"count": 1}, {"count": 2}]}, {"lines": [{"count": 2}]}, ["lines[0]"]),
        ({"total": 2}, "Hm.", [""]),
    ],
)
def test_what_counts_as_a_difference(first, second, paths):
    outcome = ended(Extractor(Bill, Scripted(first), second_opinion=Scripted(second), retries=0), "Bean & Co. 12.50")
    assert [(each.reason, each.path) for each in outcome.problems] == [("uncertain", path) for path in paths]


@pytest.mark.parametrize(
    ("pairs", "agree"),
    [
        ("-12.50|12.50; 1.250|12.50; 10 mg|1.0 mg; $5|€5; A+|A-; A-|A; C++|C#; C#|C; <5|5; 1/12/2026|11/2/2026", False),
        (".5|5; 5%|5; -$5|$5; (12.50)|12.50; 1-5|15; 1,250|1.250; 温度-5|温度5; काम|कम", False),
        ("☑ yes ☐ no|☐ yes ☑ no; 10²|102; - 5|5; 5'|5\"; a.b@x.com|ab@x.com", False),
        ("Ann@x.com|<ann@x.com>; 30 m²|30m2", True),
        (
            "NO.2, JALAN 3|No 2 Jalan 3; 555-1234|555 1234; −5|-5; INV-7|inv 7; １２．５|12.5; 3, 40.|3 40",
            True,
        ),
    ],
)
def test_signs_and_marks_that_change_a_text_count(pairs, agree):
    for first, second in (each.split("|") for each in pairs.split("; ")):
        spec = {"type": "object", "properties": {"v": {"type": "string", "pattern": "."}}}
        extractor = Extractor(spec, Scripted({"v": first}), second_opinion=Scripted({"v": second}))
        assert ended(extractor, "x").has_value == agree, (first, second)


@pytest.mark.parametrize(
    ("kind", "first", "second", "agree"),
    [
        (list[list[int]], [[1, 2], [3, 4]], [[3, 4], [1, 2]], True),
        (list[list[int]], [[1, 2], [3, 4]], [[2, 1], [4, 3]], False),
        (int | str, "5", "6", False),
        (datetime, "2026-05-03T10:00:00Z", "2026-05-03T10:00:00+00:00", True),
        (datetime, "2026-05-03T10:00:00Z", "2026-05-03T10:00:00+08:00", False),
    ],
)
def test_rows_of_cells_numbers_as_text_and_moments(kind, first, second, agree):
    extractor = Extractor({"v": kind}, Scripted({"v": first}), second_opinion=Scripted({"v": second}))
    assert ended(extractor, "x").has_value == agree


def test_a_model_is_not_its_own_second_opinion(server):
    first, other = (Endpoint(f"compatible:{name}", base_url=server.url) for name in "ab")
    with pytest.raises(ConfigError, match="its own answers"):
        Extractor(SPEC, [first, other], second_opinion="compatible:b")


def test_a_reviewer_is_told_the_other_value(ledger):
    run_batch(
        Extractor(SPEC, Counting("a"), second_opinion=Counting("b", wrong=[0], silent=[1])), rows(2), ledger=ledger
    )
    told = [for_people(item.problems[0]) for item in Queue(ledger).items()]
    assert told == ["n: A second model gives -1.", "Another model gave no valid answer to bear this out."]


def test_the_other_value_of_a_secret_stays_out_of_tables(ledger, tmp_path):
    class Login(BaseModel):
        pin: int = Field(exclude=True)
        tries: int

    first, second = Scripted({"pin": 1111, "tries": 1}), Scripted({"pin": 987654, "tries": 1})
    run_batch(Extractor(Login, first, second_opinion=second), ["x"], ledger=ledger).write(tmp_path / "out.csv")
    export_sheet(Queue(ledger), tmp_path / "queue.csv")
    for name in ("out.failures.csv", "queue.csv"):
        assert "uncertain" in (text := (tmp_path / name).read_text("utf-8")) and "987654" not in text


def test_the_next_model_is_held_to_the_same_opinion():
    second = Counting("second")
    extractor = Extractor(SPEC, [Counting("a", wrong=[3]), Counting("b")], second_opinion=second)
    outcome = asyncio.run(extractor.acall("3"))
    assert (outcome.status, outcome.value["n"], second.asked) == ("rescued", 3, 1)
    assert [each.model for each in pickle.loads(pickle.dumps(extractor))("3").attempts] == ["a", "second", "b"]


def test_only_the_first_answer_is_streamed():
    *partials, last = Extractor({"n": int}, Scripted({"n": 1}), second_opinion=Scripted("Hm.", {"n": 1})).stream("one")
    assert isinstance(last, Outcome) and last.value == {"n": 1} and len(last.attempts) == 3
    assert not any(isinstance(each, Restart) for each in partials) and isinstance(partials[0], Partial)


def test_a_long_input_is_split_for_both(ledger):
    def reader(messages):
        return json.dumps({"numbers": [int(word) for word in messages[-1]["content"].split() if word.isdigit()]})

    def careless(messages):
        return reader(messages).replace("77", "78")

    text = "\n".join(f"{n} " + "word " * 10 for n in range(70, 90))
    for other, paths in ((reader, []), (careless, ["numbers[7]"])) * 2:
        outcome = ended(Extractor({"numbers": list[int]}, reader, second_opinion=other, split=400), text, ledger=ledger)
        assert [each.path for each in outcome.problems] == paths
        assert sum(each.rank for each in outcome.attempts) == len(outcome.attempts) / 2 > 1


def test_an_outage_accepts_nothing_and_the_run_goes_on(ledger, tmp_path):
    first, second = Counting("a", wrong=[0], price=1), Counting("b", down=[2], price=10)
    extractor = Extractor(SPEC, first, second_opinion=second)
    assert estimate_batch(extractor, rows(4)).cost == 44
    run_batch(extractor.replace(second_opinion=None), rows(4), ledger=ledger)
    assert estimate_batch(extractor, rows(4), ledger=ledger).cost == 40
    batch = run_batch(extractor, rows(4), ledger=ledger)
    assert ({id: each.reason for id, each in batch.items()}, batch.pending) == (
        {"r0": "uncertain", "r1": None, "r3": None},
        1,
    )

    second.down, second.asked = (), 0
    batch = run_batch(extractor.replace(), rows(4), ledger=ledger)
    assert (batch.pending, first.asked, second.asked) == (0, 4, 1)
    assert [(use.model, use.answered) for use in batch.report().models] == [("a", 3), ("b", 0)]
    assert batch.report().per_row[1] == 11

    export(ledger, path := tmp_path / "set.jsonl")
    assert (replay(path, SPEC).changes, replay(path, SPEC).rates["validation_rate"]) == ([], 0)
    assert replay(path, extractor.replace(), live=True).changes == []
    with pytest.raises(ProviderError):
        Extractor(SPEC, first, second_opinion=Counting("b", down=[2]))("2")


def test_it_is_not_taken_for_a_list_of_the_same_models(ledger):
    first, second = Counting("a", silent=[1]), Counting("b")
    assert ended(Extractor(SPEC, [first, second]), "1", ledger=ledger).has_value
    assert ended(Extractor(SPEC, first, second_opinion=second), "1", ledger=ledger).reason == "no_json"


@pytest.mark.slow
def test_under_a_calibration_it_is_a_signal():
    extractor = Extractor(SPEC, Counting("a", wrong=range(0, 999, 5)), second_opinion=Counting("b"))
    calibration = calibrate(extractor, rows(300), max_error=0.05, logprobs=False)
    assert calibration.scorers[0].weights["opposed"] > 0
    calibrated = extractor.replace(calibration=calibration)
    assert ended(calibrated, "500").reason == "uncertain" and ended(calibrated, "501").confidence
    with pytest.raises(ConfigError, match="another model"):
        calibrated.replace(second_opinion=None)


def test_a_calibration_hears_of_a_further_item_at_its_list():
    class Listener:
        admit = describe = wants_logprobs = lambda *_: False

        def follow_up(self, verdict, turn, opposed):
            yield from ()
            self.opposed = opposed
            return verdict

    Extractor(list[int], Scripted([1]), second_opinion=Scripted([1, 2]), calibration=(listener := Listener()))("x")
    assert listener.opposed == [()]


def test_what_cannot_have_a_second_opinion_is_refused():
    with pytest.raises(ConfigError, match="nothing to compare"):
        Extractor({"summary": str, "tags": list[str]}, Scripted(), second_opinion=Scripted())
    with pytest.raises(ConfigError, match="tools"):
        Agent(SPEC, Scripted(), tools=[now], second_opinion=Scripted())
    with pytest.raises(ConfigError, match="whole answer"):
        Extractor(SPEC, Scripted(), second_opinion=Scripted())("1", existing={"n": 1, "odd": True})


def test_a_job_file_and_the_command(server, tmp_path):
    server.answer = lambda body: {
        "n": int(body["model"] == "b" and body["messages"][-1]["content"] == "1"),
        "odd": True,
    }
    (tmp_path / "schema.json").write_text(json.dumps(Extractor(SPEC, Counting("a")).contract.schema))
    (tmp_path / "rows.csv").write_text("text\n0\n1\n")
    job = (
        f'schema = "schema.json"\nmodel = "compatible:a"\nbase_url = "{server.url}"\nsecond_opinion = "compatible:b"\n'
    )
    (tmp_path / "job.toml").write_text(job + "second_prices = { input = 1, output = 2 }")
    assert JobConfig.load(tmp_path / "job.toml").extractor().models[1].price(10**6, 10**6) == 3
    for flags, count in (([], 1), (["--second-opinion", ""], 2)):
        done = run_surefit("run", "rows.csv", "--config", "job.toml", "--out", "out.jsonl", *flags, cwd=tmp_path)
        assert len((tmp_path / "out.jsonl").read_text().splitlines()) == count, done.stderr
        assert ("and 60 of them have no price" in done.stderr) == (not flags)
    assert len(server.requests) == 4


def test_a_name_at_the_first_models_provider_takes_its_address_and_key(server):
    server.answer = lambda body: {"n": 1, "odd": True}
    access = {"base_url": server.url, "api_key": "the-key"}
    for extract in (
        Extractor(SPEC, "compatible:a", second_opinion="compatible:b", **access),
        Extractor(SPEC, "compatible:a", **access).replace(second_opinion="compatible:b"),
        Extractor(SPEC, [Endpoint("compatible:a", **access)], second_opinion="compatible:b"),
    ):
        assert [each.model for each in extract("1").attempts] == ["compatible:a", "compatible:b"]
    assert len(server.keys) == 1


def test_a_key_does_not_pass_to_another_model_or_address():
    written = {"second_opinion": "a", "second_base_url": "here", "second_key_variable": "KEY"}
    assert overlaid(written, {"second_opinion": "b"}) == {"second_opinion": "b"}
    assert overlaid(written, {"second_base_url": "there"}) == {"second_opinion": "a", "second_base_url": "there"}
