"""The weather example under each safeguard: the three counts, field accuracy, and invented records.

usage: python benchmarks/weather.py MODEL [SETUP ...]
"""

import json
import logging
import sys
import time
from collections import Counter
from pathlib import Path

from surefit import Contract, Extractor, run_batch
from surefit.loading import load_contract, load_examples
from surefit.schema import QUOTED, rewrite

EXAMPLE = Path(__file__).parents[1] / "examples" / "weather"
SETUPS = {  # mode, quoted, may abstain
    "constrained": ("schema", True, True),
    "prompt-only": ("prompt", True, True),
    "no-abstain": ("schema", True, False),
    "no-quoted": ("schema", False, True),
    "neither": ("schema", False, False),
}


def measure(model, mode, quoted, may_abstain):
    schema = load_contract(f"{EXAMPLE / 'contract.py'}:Weather").schema
    if not quoted:
        schema = rewrite(schema, lambda node: {key: value for key, value in node.items() if key != QUOTED})
    examples = [each for each in load_examples(EXAMPLE / "examples.jsonl") if may_abstain or each["expected"]]
    extractor = Extractor(Contract(schema, may_abstain=may_abstain), model, examples=examples, mode=mode)
    rows = [json.loads(line) for line in (EXAMPLE / "rows.jsonl").read_text("utf-8").splitlines()]
    started = time.perf_counter()
    outcomes = list(run_batch(extractor, [row["text"] for row in rows]))
    with_weather = [(row["expected"], each) for row, each in zip(rows, outcomes, strict=True) if row["expected"]]
    without = [each for row, each in zip(rows, outcomes, strict=True) if not row["expected"]]
    right = [
        each.has_value and each.value[field] == value
        for expected, each in with_weather
        for field, value in expected.items()
    ]
    return {
        "seconds": round(time.perf_counter() - started),
        "statuses": Counter(each.status for each in outcomes),
        "fallbacks": Counter(each.reason for each in outcomes if each.reason),
        "field accuracy": round(sum(right) / len(right), 3),
        "wrong fields delivered": right.count(False) - 4 * sum(not each.has_value for _, each in with_weather),
        "wrong abstentions": f"{sum(each.reason == 'abstained' for _, each in with_weather)} of {len(with_weather)}",
        "invented records": f"{sum(each.has_value for each in without)} of {len(without)}",
    }


if __name__ == "__main__":
    logging.getLogger("surefit").setLevel(logging.ERROR)
    for setup in sys.argv[2:] or SETUPS:
        print(setup, json.dumps(measure(sys.argv[1], *SETUPS[setup])), flush=True)
