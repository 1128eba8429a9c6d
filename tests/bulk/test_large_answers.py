"""A list that is cut, and then patched, through each provider's batch API."""

import json
import re

from tests.bulk.job import each_api, endpoint, run, values
from tests.providers.formats import Say

ITEMS = [{"name": f"article {number:03}", "count": number} for number in range(90)]


def answer(body):
    """Is cut after 1,500 characters, and spoils one item in all but a patch."""
    if "items.7" in (asked := json.dumps(body)):
        return json.dumps({"items.7": ITEMS[7]})
    start = int(number[1]) - 1 if (number := re.search(r"its number (\d+)", asked)) else 0
    text = json.dumps({"items": [*ITEMS[:7], ITEMS[7] | {"count": "x"}, *ITEMS[8:]][start:]})
    return Say(text[:1500], stop="length") if len(text) > 1500 else text


@each_api
def test_each_continuation_and_patch_is_a_round_and_is_paid_for_once(provider, ledger, spec):
    provider.answer, provider.polls_needed = answer, 1
    for _ in range(6):
        contract = {"items": [{"name": str, "count": int}]}
        batch = run(endpoint(provider, spec), ledger, ["an order"], wait=False, contract=contract)
    assert values(batch) == [{"items": ITEMS}]
    assert [each.question.kind for outcome in batch for each in outcome.attempts] == ["answer", "more", "more", "patch"]
    assert (len(provider.billed), provider.live) == (4, [])
