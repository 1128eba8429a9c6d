import json
import pickle
import subprocess
import sys

import pytest

from surefit import Contract, ContractError, ExtractionError, Extractor, ProviderError, Review
from surefit.batch import run_batch
from surefit.calibration import Calibration, CalibrationError, calibrate
from surefit.exchange import Reply, Stop
from surefit.local.trained import Manifest, digest
from surefit.review import Queue
from tests.calibration.support import SPEC, Guesser, is_hard, right, rows
from tests.documents.making import Reads, pdf
from tests.documents.test_batches import FILLER, Bill, total_in

LABELLED, NEW = rows(150), rows(60, start=1000)
EASY, HARD = (next(row["text"] for row in NEW if is_hard(row["text"]) == hard) for hard in (False, True))


@pytest.fixture(scope="module")
def calibration():
    return calibrate(Extractor(SPEC, Guesser()), LABELLED, max_error=0.1)


def delivered(extractor):
    """How many of the new rows are accepted, and how many of those are wrong."""
    pairs = zip(run_batch(extractor, NEW), NEW, strict=True)
    marks = [outcome.value != row["expected"] for outcome, row in pairs if outcome.has_value]
    return len(marks), sum(marks)


def test_a_calibration_holds_back_the_wrong_rows(calibration):
    accepted, wrong = delivered(Extractor(SPEC, Guesser(), calibration=calibration))
    assert (accepted, wrong) == (sum(not is_hard(row["text"]) for row in NEW), 0)
    assert delivered(Extractor(SPEC, Guesser()))[1] > 10
    assert "<- chosen" in str(calibration) and "59 for 5%" in str(calibration)


def test_an_uncertain_row_names_its_doubtful_field_and_keeps_its_draft(calibration, ledger):
    extract = Extractor(SPEC, Guesser(), calibration=calibration, fallback=Review(), ledger=ledger)
    sure, unsure = extract(EASY), extract(HARD)
    assert sure.confidence.keys() == {"city", "count"} and all(0.9 < each <= 1 for each in sure.confidence.values())
    assert (unsure.reason, [problem.path for problem in unsure.problems]) == ("uncertain", ["count"])
    assert unsure.confidence["count"] < 0.5 < unsure.confidence["city"]
    [item] = Queue(ledger).items()
    assert item.draft == unsure.attempts[-1].data


def test_a_field_that_was_left_out_has_a_confidence():
    schema = {"type": "object", "properties": {"city": {}, "note": {"type": "string"}, "count": {}}}
    extractor = Extractor(schema, Guesser())
    extractor = extractor.replace(calibration=calibrate(extractor, LABELLED, max_error=0.1))
    assert list(extractor(EASY).confidence) == ["city", "note", "count"]


def test_documents_that_are_read_in_parts(tmp_path):
    def row(number):
        return {"text": pdf(tmp_path / f"{number}.pdf", FILLER, f"Total {number}"), "expected": {"total": number}}

    extractor = Extractor(Bill, Reads(total_in), split=900)
    calibration = calibrate(extractor, list(map(row, range(20))), max_error=0.2)
    assert 0.5 < extractor.replace(calibration=calibration)(row(500)["text"]).confidence["total"] <= 1
    with pytest.raises(ContractError, match="another prompt"):
        extractor.replace(calibration=calibration, split=500)


def test_a_call_without_a_calibration_asks_for_nothing_more():
    model = Guesser()
    assert Extractor(SPEC, model)(HARD).confidence == {}
    assert [(request.logprobs, request.temperature) for request in model.requests] == [(False, None)]


def test_a_run_needs_no_statistics_library(calibration, tmp_path):
    calibration.save(tmp_path / "c.json")
    code = (
        "import sys, surefit; assert 'surefit.calibration' not in sys.modules\n"
        "from surefit.calibration import Calibration; from tests.calibration.support import *\n"
        f"loaded = Calibration.load({str(tmp_path / 'c.json')!r})\n"
        f"assert surefit.Extractor(SPEC, Guesser(), calibration=loaded)({EASY!r}).confidence\n"
        "assert not {'scipy', 'numpy'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_file_gives_the_same_verdicts_and_spells_no_label(calibration, tmp_path):
    calibration.save(path := tmp_path / "new" / "c.json")
    copies = calibration, Calibration.load(path), pickle.loads(pickle.dumps(calibration))
    first, *others = [
        (each.describe(), Extractor(SPEC, Guesser(), calibration=each)(EASY).confidence) for each in copies
    ]
    assert others == [first, first]
    assert "oslo" not in path.read_text().lower()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"format": 2}, "format 2"),
        ({"threshold": "low"}, "not a calibration"),
        ({"scorers": [{}]}, "not a calibration"),
    ],
)
def test_a_file_of_another_kind_is_refused(calibration, tmp_path, change, words):
    (path := tmp_path / "c.json").write_text(json.dumps(calibration.to_json() | change))
    with pytest.raises(ContractError, match=words):
        Calibration.load(path)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"contract": {"city": str}}, "contract"),
        ({"contract": Contract(SPEC, checks=[lambda value: None])}, "contract"),
        ({"instructions": "Be brief."}, "prompt"),
        ({"examples": LABELLED[:1]}, "prompt"),
        ({"model": Guesser("test:other")}, "model"),
        ({"model": [Guesser(), Guesser("test:other")]}, "model"),
        ({"retries": 5}, "number of retries"),
    ],
)
def test_it_is_refused_for_another_job(calibration, change, words):
    with pytest.raises(ContractError, match=f"another {words}"):
        Extractor(SPEC, Guesser(), calibration=calibration).replace(**change)


@pytest.mark.parametrize("has_tokens", [True, False])
def test_another_bound_sends_nothing_and_queues_nothing(ledger, has_tokens):
    model = Guesser(has_tokens=has_tokens)
    extractor = Extractor(Contract(SPEC, checks=[lambda value: None]), model, ledger=ledger, fallback=Review())
    first = calibrate(extractor, LABELLED, max_error=0.1, readings=1)
    assert len(model.requests) == 2 * len(LABELLED)
    assert calibrate(extractor, LABELLED[::-1], max_error=0.1, readings=1) == first
    assert calibrate(extractor, LABELLED, max_error=0.5, readings=1).threshold == 0
    assert len(model.requests) == 2 * len(LABELLED) and not list(Queue(ledger).items())


def test_agreement_serves_a_model_without_log_probabilities(caplog):
    model = Guesser(has_tokens=False)
    with pytest.raises(CalibrationError, match=r"can show \d+% "):
        calibrate(Extractor(SPEC, model), LABELLED, max_error=0.1, logprobs=False)
    assert "readings=2" in caplog.text
    calibration = calibrate(Extractor(SPEC, model), LABELLED, max_error=0.1, readings=2)
    model.requests.clear()
    accepted, wrong = delivered(Extractor(SPEC, model, calibration=calibration))
    assert accepted > 30 and wrong <= 0.1 * accepted
    assert len(model.requests) == 3 * len(NEW) and not any(request.logprobs for request in model.requests)


def test_a_reply_that_lacks_its_log_probabilities_is_not_trusted(calibration):
    with pytest.raises(ExtractionError, match="without the log-probabilities"):
        Extractor(SPEC, Guesser(has_tokens=False), calibration=calibration)(EASY)


def test_a_list_of_models_is_tested_as_it_is_used():
    weak, strong = Guesser(), Guesser("test:strong", share=0.1)
    calibration = calibrate(Extractor(SPEC, [weak, strong]), LABELLED, max_error=0.05)
    strong.requests.clear()
    accepted, wrong = delivered(Extractor(SPEC, [weak, strong], calibration=calibration))
    assert accepted >= 50 and wrong <= 0.05 * accepted
    assert 0 < len(strong.requests) < len(NEW) / 2


def test_a_model_that_is_only_safe_behind_another_does_not_stand_in_for_it():
    class Careless(Guesser):
        def send(self, request):  # right only where the first model is wrong, and always sure
            text = request.messages[-1].content
            city, count = right(text).values()
            return Reply(json.dumps({"city": city, "count": count + (not is_hard(text))}))

    first, second = Guesser(), Careless("test:careless")
    calibration = calibrate(Extractor(SPEC, [first, second]), LABELLED, max_error=0.1)
    assert calibration.stand_in_thresholds[1] is None
    first.stop, first.share = Stop.UNAVAILABLE, 1
    with pytest.raises(ExtractionError, match="an earlier model is down"):
        Extractor(SPEC, [first, second], calibration=calibration)(EASY)


def test_a_refusal_ends_a_row_as_it_does_in_a_run():
    models = [Guesser(stop=Stop.REFUSED), Guesser("test:strong", share=0)]
    calibration = calibrate(Extractor(SPEC, models), LABELLED, max_error=0.1)
    assert calibration.tradeoff[-1].accepted < 0.85 * calibration.rows


def test_an_outage_is_not_taken_for_a_result(ledger):
    model = Guesser(stop=Stop.UNAVAILABLE, share=0.02)
    with pytest.raises(ProviderError, match="Try again"):
        calibrate(Extractor(SPEC, [model, Guesser("test:other")]), LABELLED, max_error=0.1, ledger=ledger)


def test_rows_that_the_model_has_seen_are_left_out(caplog):
    model = Guesser(share=0)
    model.trained = Manifest("", Contract(SPEC).schema, "", [digest(row["text"]) for row in LABELLED[10:20]])
    shouted = [{**row, "text": row["text"].upper() + " "} for row in LABELLED[:10]]
    extractor = Extractor(SPEC, model, examples=shouted, nearest=2)
    with pytest.raises(CalibrationError, match=r"at least 59 .* 50 rows can show only 5\.8%"):
        calibrate(extractor, LABELLED[:70], max_error=0.05)
    assert "Left out 20 rows" in caplog.text and not model.requests


def test_a_repeated_text_counts_as_often_as_it_comes():
    easy = [row for row in LABELLED if not is_hard(row["text"])]
    model = Guesser(has_tokens=False)
    calibration = calibrate(Extractor(SPEC, model), easy + [(HARD, right(HARD))] * 100, max_error=0.9)
    assert 0.4 < calibration.tradeoff[-1].wrong / calibration.rows < 0.6


def test_the_fewest_rows_that_can_show_a_bound_do():
    pairs = [(row["text"], row["expected"]) for row in LABELLED[:59]]
    assert calibrate(Extractor(SPEC, Guesser(share=0)), pairs, max_error=0.05).threshold == 0


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ({"text": "Oslo 7"}, "no expected value"),
        ({"text": "Oslo 7", "expected": {"city": "Oslo"}}, "does not satisfy the contract"),
        ({**LABELLED[0], "expected": {"city": "Oslo", "count": 1}}, "different labels"),
    ],
)
def test_a_bad_label_is_refused_before_any_request(row, words):
    model = Guesser()
    with pytest.raises(ContractError, match=words):
        calibrate(Extractor(SPEC, model), [*LABELLED, row], max_error=0.1)
    assert not model.requests


def test_audited_rows_are_judged_by_the_models_answer_and_not_the_correction(ledger):
    extractor = Extractor(SPEC, Guesser(), ledger=ledger)
    with pytest.raises(CalibrationError, match="no audited rows"):
        calibrate(extractor, max_error=0.1)
    run_batch(extractor, [{"text": row["text"]} for row in LABELLED])
    queue = Queue(ledger, SPEC)
    queue.sample(len(LABELLED))
    for item in list(queue.items()):
        queue.resolve(item.id, right(item.text))
    calibration = calibrate(extractor, max_error=0.1)
    assert calibration.threshold > 0 and calibration.tradeoff[-1].wrong > 20
