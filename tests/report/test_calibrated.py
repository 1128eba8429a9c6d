from surefit import Extractor
from surefit.batch import run_batch
from surefit.calibration import calibrate
from surefit.report import report
from surefit.review import Queue
from tests.calibration.support import SPEC, Guesser, rows


def test_the_tradeoff_is_drawn_and_audits_can_contradict_it(ledger):
    calibration = calibrate(Extractor(SPEC, Guesser(), ledger=ledger), rows(150), max_error=0.1)
    assert report(ledger).to_json()["calibration"] is None  # of the run that made it
    run_batch(Extractor(SPEC, Guesser(), calibration=calibration), rows(30, start=200), ledger=ledger)
    found = report(ledger, compare=1)
    assert found.to_html().count("<circle") == len(calibration.tradeoff)
    assert "in force" in str(found)

    def audit(count, error):
        with Queue(ledger, SPEC) as queue:
            queue.sample(count)
            for item in list(queue.items(reason="audit")):
                queue.resolve(item, item.draft | {"count": item.draft["count"] + error})
        found = report(ledger)
        return found.to_json()["calibration"]["is_contradicted"], found.advice[0].kind == "calibration"

    assert audit(7, error=0) == audit(1, error=1) == (False, False)  # one in eight may be chance
    assert audit(4, error=1) == (True, True)
