"""The formats that surefit 0.2.0 brought open whole.

To write their files again, run `python -m tests.released.test_newer_formats` with 0.2.0 installed.
"""

import json
import shutil
import sqlite3
import tempfile
from contextlib import chdir, closing
from pathlib import Path

import pytest

from surefit import Extractor, Review, run_batch
from surefit.calibration import Calibration, calibrate
from surefit.local import LocalAbilities
from surefit.review import Queue
from tests.calibration.support import SPEC, Guesser, rows

STORED = Path(__file__).with_name("0.2.0")


def run(model, **options):
    extractor = Extractor(SPEC, model, calibration=Calibration.load(STORED / "calibration.json"), **options)
    return [[outcome.status, outcome.data, outcome.confidence] for outcome in run_batch(extractor, rows(8, 1000))]


def test_a_calibration_gives_the_same_confidence():
    stored = json.loads((STORED / "outcomes.json").read_text())
    assert {status for status, _, _ in stored} == {"first_pass", "fallback"}
    assert run(Guesser()) == [[status, data, pytest.approx(confidence)] for status, data, confidence in stored]


def test_a_ledger_gives_its_replies_and_its_correction(tmp_path):
    ledger, model = shutil.copy(STORED / "ledger.sqlite", tmp_path), Guesser()
    outcomes = run(model, ledger=ledger, fallback=Review())
    assert [data for status, data, _ in outcomes if status == "reviewed"] == [{"city": "Lima", "count": 1}]
    assert model.requests == []


def test_a_trained_folder_still_says_what_it_learned():
    trained = LocalAbilities(STORED).trained
    assert (sum(trained.covers(row["text"]) for row in rows(30)), bool(trained.vocabulary)) == (27, True)


if __name__ == "__main__":
    from surefit.training import train
    from tests.local import tiny

    calibrate(Extractor(SPEC, Guesser()), rows(150), max_error=0.1).save(STORED / "calibration.json")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        (STORED / "outcomes.json").write_text(json.dumps(run(Guesser(), ledger="surefit.db", fallback=Review())))
        with Queue("surefit.db", SPEC, reviewer="tester") as queue:
            queue.resolve(next(queue.items()), {"city": "Lima", "count": 1})
        with closing(sqlite3.connect("surefit.db")) as db, closing(sqlite3.connect(STORED / "ledger.sqlite")) as copy:
            db.backup(copy)
        trained = train(SPEC, f"local:{tiny.save_model(Path('base'))}", rows(30), "trained", epochs=1)
        shutil.copy(trained.folder / "surefit.json", STORED)
