"""The figures that users trust: each is of the model's own answers, over the rows that they get."""

import json
import random
from decimal import Decimal

import pytest

from surefit import Contract, ContractError, Extractor, run_batch
from surefit.base.rates import rate
from surefit.calibration import CalibrationError, calibrate
from surefit.ledger.audits import Audit
from surefit.report import report
from surefit.report.sections import NO_ADVICE
from surefit.report.text import paired_change
from surefit.review import Queue
from tests.report import simulation
from tests.report.runs import BAD, GOOD, SCHEMA, paid, run

RIGHT, WRONG = {"v": 0}, {"v": 1}


@pytest.fixture(autouse=True)
def seeded():
    random.seed(0)


def zero(messages):
    return json.dumps(RIGHT)


def one(messages):
    return json.dumps(WRONG)


def counter(ledger, model=zero):
    return Extractor(simulation.SCHEMA, model, ledger=ledger, name="t")


def table(texts):
    return [{"id": f"r{number}", "text": text} for number, text in enumerate(texts)]


def truth(item):
    """The model says 0, so it is wrong on the texts that start with x."""
    return WRONG if item.text.startswith("x") else RIGHT


def audited(ledger, count):
    with Queue(ledger) as queue:
        queue.sample(count)
        for item in list(queue.items()):
            queue.resolve(item, truth(item))
    return report(ledger).audit


@pytest.mark.parametrize("rows", [list, table])
def test_a_repeated_text_counts_as_often_as_it_comes(ledger, rows):
    run_batch(counter(ledger), rows(["x"] * 10 + [f"row {n}" for n in range(10)]))
    assert audited(ledger, 99)[:2] == (20, 10)


def test_rows_that_were_corrected_first_are_drawn_like_the_rest(ledger):
    texts = [f"{'xabc'[n % 4]} {n}" for n in range(40)]
    run_batch(counter(ledger), texts)
    with Queue(ledger) as queue:
        for number in range(1, 41, 4):
            queue.resolve(number, WRONG)
    assert report(ledger).audit.checked == 0
    assert audited(ledger, 99)[:2] == (40, 10)
    run_batch(counter(ledger), texts[::-1])
    assert report(ledger).audit[:2] == (40, 10)


def test_what_was_drawn_and_not_checked_widens_the_interval(ledger):
    run_batch(counter(ledger), [f"row {n}" for n in range(30)])
    with Queue(ledger) as queue:
        queue.sample(20)
        *confirmed, wrong, dismissed, _, _ = queue.items()
        for item in confirmed:
            queue.resolve(item, RIGHT)
        queue.resolve(wrong, WRONG)
        queue.dismiss(dismissed, "no answer in it")
    found = report(ledger)
    interval = {"low": rate(1, 20).low, "high": rate(4, 20).high}
    assert found.to_json()["audit"] == {"checked": 17, "wrong": 1, "unchecked": 3, "waiting": 2} | interval
    assert "Dismissed" in str(found) and [each.kind for each in found.advice] == ["errors", "audit", "review"]


def test_a_second_sample_extends_the_first(ledger):
    run_batch(counter(ledger), [f"row {n}" for n in range(50)])
    assert [audited(ledger, 5).checked for _ in range(3)] == [5, 10, 15]


def test_early_calls_are_not_overweighted_by_an_earlier_sample(ledger):
    extract = counter(ledger)
    for number in range(20):
        extract(f"row {number}")
    assert audited(ledger, 20)[:2] == (20, 0)
    for number in range(180):
        extract(f"x {number}")
    assert report(ledger).audit.uncovered == 180 and "says nothing of 180 rows" in str(report(ledger))
    audit = audited(ledger, 20)
    assert audit.low < 0.9 < audit.high


def test_rows_that_came_after_the_draw_widen_a_batchs_interval(ledger):
    run_batch(counter(ledger), [f"row {n}" for n in range(95)])
    audited(ledger, 95)
    run_batch(counter(ledger), [f"row {n}" for n in range(95)] + [f"x {n}" for n in range(5)])
    assert report(ledger).audit.high == pytest.approx(0.95 * rate(0, 95).high + 0.05)


def test_a_sample_of_the_first_rows_says_nothing_of_the_whole_file(ledger):
    run_batch(counter(ledger), [f"row {n}" for n in range(10)])
    audited(ledger, 3)
    runs = [run_batch(counter(ledger), [f"row {n}" for n in range(count)]) for count in (11, 100)]
    assert [batch.report().audit.checked for batch in runs] == [3, 0]


def test_a_sample_ends_where_its_rows_would_have_to_be_asked_again(ledger):
    run([[GOOD]] * 4, ledger)
    with Queue(ledger) as queue:
        queue.sample(2)
        first, _ = queue.items()
        queue.resolve(first, {"degrees": 2})
    stricter = Contract(SCHEMA, checks=[lambda value: value["degrees"] > 1])
    assert run([['{"degrees": 3}']] * 4, ledger, schema=stricter).report().audit == Audit()


def test_confirming_rows_changes_no_rate(ledger):
    run([[GOOD]] * 9 + [[BAD, BAD]], ledger)
    with Queue(ledger) as queue:
        for number in range(1, 10):
            queue.resolve(number, {"degrees": 1})
    run([[]] * 10, ledger)
    assert report(ledger).rates == report(ledger, 1).rates and report(ledger).reviewed == 9


def test_a_new_model_answers_only_for_the_rows_that_it_was_asked(ledger):
    run([[paid(GOOD)], *[[paid(BAD), paid(BAD)]] * 3], ledger)
    with Queue(ledger) as queue:
        for item in list(queue.items()):
            queue.resolve(item, {"degrees": 3})
    run([[paid(GOOD)], [], [], []], ledger, abilities={"name": "testing:flawless"})
    found = report(ledger)
    assert (found.rated, found.rates["fallback"].share, found.per_row) == (1, 0, (100, 0.01))
    assert "$100.00 a day" in str(found) and "corrected earlier, so not asked" in str(found)


def test_a_score_never_sees_a_correction(ledger):
    rows = [row | {"label": RIGHT} for row in table("abc")]
    run_batch(counter(ledger), rows)
    audited(ledger, 3)
    batch = run_batch(counter(ledger, one), rows, expected="label")
    assert [outcome.value for outcome in batch] == [RIGHT] * 3
    assert (batch.score.accuracy, batch.report().to_json()["score"]) == (0, {"checked": 3, "wrong": 3})


def test_a_comparison_shows_the_change_in_accuracy(ledger):
    rows = [{"text": f"row {n}", "label": RIGHT if n < 50 else WRONG} for n in range(100)]

    def better(messages):
        return json.dumps(WRONG if int(messages[-1]["content"].split()[1]) >= 90 else RIGHT)

    for model, given in ((zero, rows), (better, rows[::-1]), (better, rows[10:])):
        run_batch(counter(ledger, model), given, expected="label")
    paired, unpaired = (report(ledger, run, compare=1).to_json()["comparison"]["errors"]["score"] for run in (2, 3))
    assert paired["share"] == -0.1 and paired["high"] < 0 < unpaired["high"]
    [line] = [line for line in str(report(ledger, 2, compare=1)).splitlines() if "wrong by expected" in line]
    assert line.split()[4:6] == ["50.0%", "40.0%"] and line.endswith("beyond chance")


def test_the_paired_interval_covers_the_true_change():
    dice, covered = random.Random(0), []
    for _ in range(1000):
        gains, losses = dice.uniform(0, 0.2), dice.uniform(0, 0.2)
        moves = dice.choices([1, -1, 0], [gains, losses, 1 - gains - losses], k=60)
        _, low, high = paired_change(moves.count(1), moves.count(-1), 60)
        covered.append(low <= gains - losses <= high)
    assert 0.935 < sum(covered) / 1000 < 0.975


def test_lists_are_counted_by_item_too(ledger):
    extractor = Extractor({"v": list[int]}, lambda messages: '{"v": [2, 3, 4]}', ledger=ledger)
    run_batch(extractor, [{"text": "one", "label": {"v": [1, 2, 3, 4]}}], expected="label")
    with Queue(ledger, extractor.contract) as queue:
        queue.sample(1)
        queue.resolve(1, {"v": [2, 3, 5]})
    data = report(ledger).to_json()
    assert [(data[way]["items"], data[way]["wrong_items"]) for way in ("score", "audit")] == [(4, 1), (3, 1)]
    assert "their list items" in str(report(ledger, compare=1))


def test_a_decimal_that_the_reviewer_wrote_as_a_number_is_no_wrong_item(ledger):
    extractor = Extractor({"v": list[Decimal]}, lambda messages: '{"v": ["155", "1100.5", "3"]}', ledger=ledger)
    run_batch(extractor, ["one"])
    with Queue(ledger, extractor.contract) as queue:
        queue.sample(1)
        queue.resolve(1, {"v": [155, 1100.5, 4]})
    audit = report(ledger).to_json()["audit"]
    assert (audit["items"], audit["wrong_items"]) == (3, 1)


def test_rows_that_two_models_dispute_call_for_review_and_not_for_calibration(ledger):
    run_batch(counter(ledger).replace(second_opinion=one), ["a", "b"])
    assert "2 rows got answers on which the models differed" in (text := str(report(ledger)))
    assert "calibrate" not in text


def test_the_reasons_say_that_they_leave_out_corrected_rows(ledger):
    run_batch(extractor := counter(ledger, lambda messages: "no"), table("ab"))
    with Queue(ledger) as queue:
        queue.resolve("r0", RIGHT)
    run_batch(extractor, table("ab"))
    assert "Not counted here: 1 row that fell back" in str(report(ledger))


def test_errors_and_empty_runs_call_for_a_change():
    rows = [{"text": f"row {n}", "label": WRONG if n < 2 else RIGHT} for n in range(15)]
    for batch, kind in ((run_batch(counter(None), rows, expected="label"), "errors"), (run([]), "no_rows")):
        assert [each.kind for each in batch.report().advice] == [kind] and NO_ADVICE not in str(batch.report())


@pytest.mark.parametrize("how", ["corrected first", "dismissed", "left waiting"])
def test_no_bound_is_granted_on_an_audit_that_lost_its_wrong_rows(ledger, how):
    extractor = counter(ledger)
    run_batch(extractor, [{"text": f"row {n}", "is_wrong": n % 5 == 0} for n in range(100)])
    with Queue(ledger) as queue:
        for item in list(queue.items(state="accepted")):
            if how == "corrected first" and item.cells["is_wrong"]:
                queue.resolve(item, WRONG)
        queue.sample(60)
        for item in list(queue.items()):
            if not item.cells["is_wrong"]:
                queue.resolve(item, RIGHT)
            elif how == "dismissed":
                queue.dismiss(item, "no answer in it")
    with pytest.raises(CalibrationError, match="cannot show"):
        calibrate(extractor, max_error=0.1)


def test_a_trial_cannot_be_audited(ledger):
    batch = run_batch(counter(ledger).replace(trial=True), ["a"])
    with Queue(ledger) as queue, pytest.raises(ContractError, match="cannot be audited"):
        queue.sample(1, batch.run.id)


@pytest.mark.slow
def test_intervals_cover_the_truth_whatever_reviewers_do(tmp_path):
    habits = list(simulation.HABITS.values()) * 4
    covered = [simulation.audit(each, seed, tmp_path, 150, 24)[0] for seed, each in enumerate(habits)]
    assert sum(covered) >= 22
