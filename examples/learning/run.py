"""The learning loop on repair requests: a hosted model teaches an encoder, and then gets only the doubtful rows.

usage: python examples/learning/run.py OUT_FOLDER [HOSTED_MODEL]

The requests are made up from a few sentence patterns, more of them on each day. Their labels stand in for the person
who audits, and for the hosted model if none is named.
"""

import json
import sys
from pathlib import Path
from random import Random

from surefit import Contract, Extractor, Review, run_batch
from surefit.calibration import calibrate
from surefit.training import train

PATTERNS = [
    "The {item} in {place} is broken.",
    "Could someone look at the {item} before {deadline}?",
    "{contact} reports that the {item} in {place} makes a loud noise.",
    "Please repair the {item} in {place} by {deadline}, and call {contact} when done.",
    "Urgent: {item}, {place}, by {deadline} please",
    "Hi, this is {contact}. Our {item} has stopped again.",
    "The {item} keeps cutting out. {contact} is here until {deadline} and needs it by then.",
    "In {place} the lights are fine, but the {item} is dead.",
    "I told Sam about the {item} last week. Please speak to {contact} instead.",
    "It broke on Monday and we need it for {deadline}: the {item} in {place}.",
]
VALUES = {
    "item": "printer,door lock,radiator,coffee machine,projector,ceiling fan,hand dryer,fridge,lift,smoke alarm",
    "place": "room 204,the lobby,Lab 3,the east wing,meeting room B,the kitchen,the basement,the gym,Studio 2",
    "contact": "Priya,Dr Haddad,Tom Becker,Li Wei,Mr Okafor,Yuki,Maria,Anna Novak,Mrs Patel,Ahmed",
    "deadline": "noon,Friday,12 March,tomorrow morning,next Tuesday,3 pm,the weekend,9:30,Thursday evening",
}
LABELS = {}


def requests(day, count, patterns):
    chance, rows = Random(day), []
    for number in range(count):
        pattern = chance.choice(PATTERNS[:patterns])
        values = {key: chance.choice(each.split(",")) if key in pattern else None for key, each in VALUES.items()}
        LABELS[text := pattern.format(**values)] = values
        rows.append({"id": f"{day}-{number}", "text": text, "expected": values})
    return rows


def stand_in(messages):
    return json.dumps(LABELS[messages[-1]["content"]])


def main(out, hosted=stand_in):
    (out := Path(out)).mkdir(parents=True, exist_ok=True)
    for earlier in out.glob("surefit.db*"):
        earlier.unlink()
    monday, tuesday, rows = requests("monday", 100, 8), requests("tuesday", 400, 10), requests("wednesday", 1000, 10)
    contract = Contract(json.loads(Path(__file__).with_name("schema.json").read_text("utf-8")))
    extract = Extractor(contract, hosted, ledger=out / "surefit.db", fallback=Review())
    teacher = extract.models[0].name

    print(f"1. {teacher} answers 100 rows.")
    run_batch(extract, monday)

    print("2. An encoder learns from those answers.", flush=True)
    training = train(contract, None, (), out / "model", ledger=out / "surefit.db", learn_from=teacher, epochs=10)
    print(training)

    print("\n3. Checked rows show which of its answers can be trusted. Some are of kinds that it never saw.")
    extract = extract.replace(model=[training.model, hosted])
    calibration = calibrate(extract, tuesday, max_error=0.05)
    print(calibration)

    print("\n4. The encoder goes first, and only the rows that it doubts cost money.")
    outcomes = list(run_batch(extract.replace(calibration=calibration), rows))
    paid = sum(any(attempt.model == teacher for attempt in outcome.attempts) for outcome in outcomes)
    wrong = sum(each.has_value and each.value != row["expected"] for each, row in zip(outcomes, rows, strict=True))
    print(f"Of {len(rows):,} new rows, {paid:,} went to {teacher}, and {wrong:,} were delivered wrong.")


if __name__ == "__main__":
    main(*sys.argv[1:])
