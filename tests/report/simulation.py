"""Audits and calibrations through a real ledger, on tables whose wrong rows are known.

python -m tests.report.simulation [AUDITS CALIBRATIONS]
"""

import json
import logging
import math
import random
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from surefit import Default, Extractor, run_batch
from surefit.calibration import CalibrationError, calibrate
from surefit.exchange import Reply, Token
from surefit.model import Model
from surefit.report import report
from surefit.review import Queue

BOUND = 0.1
SCHEMA = {"type": "object", "properties": {"v": {"type": "integer"}}, "required": ["v"]}


class Habits(NamedTuple):
    """Each is a share: of the rows for `repeats`, and of the wrong rows for the others."""

    repeats: float = 0
    corrected_first: float = 0
    dismissed: float = 0
    left_waiting: float = 0


HABITS = {
    "careful": Habits(),
    "repeats": Habits(repeats=0.4),
    "early corrections": Habits(corrected_first=0.9),
    "dismissals": Habits(dismissed=0.5),
    "unfinished": Habits(left_waiting=0.5),
    "all of them": Habits(0.3, 0.5, 0.2, 0.2),
}


class World(Model):
    """A model, and the rows that it meets. Its tokens show how hard a row is, and it errs more on the hard ones."""

    name = "testing:world"

    def __init__(self, habits, dice):
        self.habits, self._dice, self._rows = habits, dice, {}
        self._floor, self._slope = dice.uniform(0, 0.15), dice.uniform(0, 0.5)
        self._common = [self._new_row(dice.uniform(0, 0.6)) for _ in range(3)]

    def table(self, size):
        dice, repeats = self._dice, self.habits.repeats
        return [dice.choice(self._common) if dice.random() < repeats else self._new_row() for _ in range(size)]

    def truth(self, text):
        return {"v": int(self._rows[text][1])}

    def risk(self, text):
        """That a row like this one is wrong. To average this gives a true rate with far fewer rows."""
        _, is_wrong, chance = self._rows[text]
        return is_wrong if text in self._common else chance

    def send(self, request):
        doubt, _, _ = self._rows[request.messages[-1].content]
        text = json.dumps({"v": 0})
        return Reply(text, tokens=(Token(len(text), -math.exp(12 * doubt - 12)),) if request.logprobs else ())

    def _new_row(self, chance=None):
        doubt, text = self._dice.random(), f"row {len(self._rows)}"
        chance = self._floor + self._slope * doubt**3 if chance is None else chance
        self._rows[text] = doubt, self._dice.random() < chance, chance
        return text


def audited(habits, seed, folder, size, count):
    """A table that was run and audited by reviewers with these habits."""
    dice, ledger = random.Random(seed), Path(folder, f"{seed}.db")
    random.seed(seed)  # which rows an audit draws
    world = World(habits, dice)
    extractor, texts = Extractor(SCHEMA, world, ledger=ledger, name="t"), world.table(size)
    table = [{"id": f"r{n}", "text": text} for n, text in enumerate(texts)] if dice.random() < 0.5 else texts
    run_batch(extractor, table)
    with Queue(ledger) as queue:
        for item in list(queue.items(state="accepted")) if habits.corrected_first else ():
            if world.truth(item.text)["v"] and dice.random() < habits.corrected_first:
                queue.resolve(item, world.truth(item.text))
        for part in (count // 3, count - count // 3):
            queue.sample(part)
        for item in list(queue.items()):
            luck = dice.random() if world.truth(item.text)["v"] else 1
            if luck < habits.dismissed:
                queue.dismiss(item, "cannot tell")
            elif luck >= habits.dismissed + habits.left_waiting:
                queue.resolve(item, world.truth(item.text))
    if dice.random() < 0.5:
        run_batch(extractor, table)
    return world, extractor, texts


def audit(habits, seed, folder, size=600, count=60):
    """Whether the report's interval holds the table's share of wrong rows, and its width."""
    world, extractor, texts = audited(habits, seed, folder, size, count)
    found = report(extractor.ledger).to_json()["audit"]
    share = sum(world.truth(text)["v"] for text in texts) / size
    return found["low"] <= share <= found["high"], found["high"] - found["low"]


def calibration(habits, seed, folder, size=600, count=250, new=1000):
    """The share of wrong rows among the new ones that a calibration accepts. None if it was refused."""
    world, extractor, _ = audited(habits, seed, folder, size, count)
    try:
        made = calibrate(extractor, max_error=BOUND)
    except CalibrationError:
        return None
    extract = extractor.replace(calibration=made, ledger=None, fallback=Default({"v": 0}))
    errors = [world.risk(text) for text in world.table(new) if extract(text).status != "fallback"]
    return sum(errors) / max(len(errors), 1)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    audits, calibrations = map(int, sys.argv[1:] or (100, 20))
    print("| Reviewers | Audits | Covered | Mean width | Calibrations | Written | Over the bound |")
    print("|---" * 7 + "|")
    for place, (name, habits) in enumerate(HABITS.items()):
        with tempfile.TemporaryDirectory() as folder:
            seeds = iter(range(place * 10_000, (place + 1) * 10_000))
            covered, widths = zip(*(audit(habits, next(seeds), folder) for _ in range(audits)), strict=True)
            errors = [calibration(habits, next(seeds), folder) for _ in range(calibrations)]
        written = [error for error in errors if error is not None]
        cells = audits, f"{sum(covered) / audits:.1%}", f"{sum(widths) / audits:.1%}", calibrations, len(written)
        print(f"| {name} | {' | '.join(map(str, cells))} | {sum(error > BOUND for error in written)} |", flush=True)
