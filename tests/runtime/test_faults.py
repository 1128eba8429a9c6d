"""Injected faults never become wrong values."""

import json
from collections import Counter

import pytest

from surefit import Default, Extractor
from surefit.testing import FAULTS, REPAIRABLE, Faulty

SPEC = {"id": int, "price": float, "paid": bool, "note": str | None, "tags": [str]}


def truth(number):
    tags = ["杭州，多云：{23}", 'it\'s "quoted" // text', "True"][: number % 4]
    return {"id": number, "price": number / 8, "paid": number % 2 == 0, "note": None, "tags": tags}


def honest(messages):
    return json.dumps(truth(int(messages[1]["content"].split()[0])), ensure_ascii=False)


def run(model, calls):
    extract = Extractor(SPEC, model, fallback=Default(truth(-1)))
    return [extract(str(number)) for number in range(calls)]


@pytest.mark.parametrize("fault", REPAIRABLE)
def test_each_repairable_fault_is_repaired(fault):
    for number, outcome in enumerate(run(Faulty(honest, 1, faults=[fault]), 4)):
        assert (outcome.status, outcome.value, bool(outcome.repairs)) == ("first_pass", truth(number), True)


def test_a_seed_gives_the_same_faults():
    first, second, other = ([o.attempts[0].reply for o in run(Faulty(honest, 0.5, seed), 20)] for seed in (1, 1, 2))
    assert first == second != other


@pytest.mark.parametrize("rate", [0.003, 0.3])
def test_ten_thousand_calls_deliver_no_wrong_value(rate, caplog):
    caplog.set_level("ERROR", "surefit")
    model = Faulty(honest, rate, seed=1)
    outcomes = run(model, 10_000)
    for number, outcome in enumerate(outcomes):
        assert outcome.value == truth(-1 if outcome.status == "fallback" else number)
    attempts = [attempt for outcome in outcomes for attempt in outcome.attempts]
    reasons, injected = Counter(attempt.reason for attempt in attempts), model.injected
    assert injected.total() == pytest.approx(rate * len(attempts), rel=0.4) and set(injected) <= set(FAULTS)
    assert sum(bool(outcome.repairs) for outcome in outcomes) == sum(injected[fault] for fault in REPAIRABLE)
    assert (reasons["schema"], reasons["truncated"]) == (injected["type_drift"], injected["truncation"])
    assert sum(outcome.reason == "refused" for outcome in outcomes) == injected["refusal"]
    assert sum(attempt.reply.stop == "rate_limited" for attempt in attempts) == injected["rate_limit"]
    assert len(attempts) - 10_000 == injected["rate_limit"] + reasons["schema"] + reasons["truncated"] - sum(
        outcome.reason in ("schema", "truncated") for outcome in outcomes
    )
    print(rate, injected.total(), dict(injected), Counter((o.status.value, str(o.reason)) for o in outcomes))
