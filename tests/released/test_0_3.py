"""The formats that surefit 0.3.0 writes open whole.

To write their files again, run `python -m tests.released.test_0_3` with 0.3.0 installed.
"""

import json
import shutil
import sqlite3
import tempfile
from contextlib import chdir, closing
from itertools import cycle
from pathlib import Path

import pytest

from surefit import Extractor, Review, run_batch
from surefit.calibration import Calibration, calibrate
from surefit.replay import export, replay
from surefit.review import Queue
from tests.calibration.support import SPEC, Guesser, rows
from tests.large.support import ORDER, Clerk, order

STORED = Path(__file__).with_name("0.3.0")
ROWS = [{"id": "ann", "text": "an order"}, {"id": "bob", "text": "an order"}]


def run(model, ledger):
    extractor = Extractor(ORDER, model, name="orders")
    return [(outcome.status, outcome.value) for outcome in run_batch(extractor, ROWS, ledger=ledger, concurrency=1)]


def calibrated():
    extractor = Extractor(SPEC, Guesser(), calibration=Calibration.load(STORED / "calibration.json"))
    return [[outcome.status, outcome.confidence] for outcome in run_batch(extractor, rows(8, 1000))]


def test_a_ledger_gives_its_patched_and_continued_replies_and_one_callers_correction(tmp_path):
    model = Clerk(None)
    assert run(model, shutil.copy(STORED / "ledger.sqlite", tmp_path)) == [
        ("rescued", order(60)),
        ("reviewed", order(1)),
    ]
    assert model.requests == []


def test_a_regression_set_replays_them():
    result = replay(STORED / "regression.jsonl")
    kinds = {reply.get("part", "").partition(" ")[0] for line in stored_lines() for reply in line.get("replies", ())}
    assert (result.passed, stored_lines()[0]["surefit_regression_set"], kinds) == (True, 2, {"", "more", "patch"})


def stored_lines():
    return [json.loads(line) for line in (STORED / "regression.jsonl").read_text("utf-8").splitlines()]


def test_a_calibration_gives_the_same_confidence():
    stored = json.loads((STORED / "outcomes.json").read_text())
    assert calibrated() == [[status, pytest.approx(confidence)] for status, confidence in stored]


def read(folder):
    from tests.encoder.support import Order, orders

    extract = Extractor(Order, f"local:{folder}", fallback=Review(), ledger=Path(tempfile.mkdtemp(), "l.db"))
    return [extract(text).data for text, _ in orders(10, seed=1)]


@pytest.mark.slow
def test_an_encoder_gives_the_same_values():
    stored = json.loads((STORED / "encoded.json").read_text("utf-8"))
    assert any(stored) and read(STORED / "encoder") == stored


if __name__ == "__main__":
    from surefit.training import train
    from tests.encoder.support import Order, orders, save_encoder

    STORED.mkdir(exist_ok=True)
    calibrate(Extractor(SPEC, Guesser()), rows(150), max_error=0.1).save(STORED / "calibration.json")
    (STORED / "outcomes.json").write_text(json.dumps(calibrated()))
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        is_wrong = cycle([True, False])  # in each answer, and not in its patch
        run(Clerk(order(60), lambda index: index == 3 and next(is_wrong), lambda: 1500), "surefit.db")
        export("surefit.db", STORED / "regression.jsonl")
        with Queue("surefit.db", reviewer="tester") as queue:
            queue.resolve("bob", order(1))
        with closing(sqlite3.connect("surefit.db")) as db, closing(sqlite3.connect(STORED / "ledger.sqlite")) as copy:
            db.backup(copy)
        train(Order, save_encoder(Path("base")), list(orders(200)), STORED / "encoder")
    (STORED / "encoded.json").write_text(json.dumps(read(STORED / "encoder"), ensure_ascii=False), "utf-8")
