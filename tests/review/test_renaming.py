import json
import random

import pytest
from pydantic import BaseModel

from surefit import Contract, Extractor, Review
from surefit.corrections import Change
from surefit.ledger import labels
from surefit.replay import export
from surefit.review import Queue


def test_a_correction_of_a_renamed_field_waits_with_the_rest_filled_in(ledger, tmp_path):
    def extractor(field):
        schema = {"type": "object", "properties": {"n": {"type": "integer"}, field: {"type": "integer"}}}
        return Extractor(schema, lambda _: f'{{"n": 9, "{field}": 99}}', name="t", ledger=ledger, fallback=Review())

    extractor("total")("text", id=1)
    Queue(ledger).resolve(1, {"n": 1, "total": 12})
    renamed = extractor("amount")
    assert renamed("text", id=1).reason == "schema"

    (item,) = (queue := Queue(ledger)).items()
    assert item.draft == {"n": 1, "amount": 12}
    assert [(each.path, "12" in each.message) for each in item.draft_problems] == [("amount", True)]
    assert labels.reviewed(queue.ledger, renamed.job) == []
    assert [case.expected for case in export(ledger, tmp_path / "set.jsonl").cases.cases.values()] == [{"n": 1}]


def after_change(ledger, old, reviewed, new, reply):
    """How a corrected call ends under a new contract, and the drafts that wait."""
    Extractor(old, lambda _: "No idea.", name="t", ledger=ledger, retries=0, fallback=Review())("text")
    Queue(ledger, old).resolve("call-1", reviewed)
    outcome = Extractor(new, lambda _: json.dumps(reply), name="t", ledger=ledger, fallback=Review())("text")
    return outcome.data, [item.draft for item in Queue(ledger).items()]


@pytest.mark.parametrize(
    ("new", "reply", "draft"),
    [
        ({"city": str, "amount": str}, {"amount": "1"}, {"amount": 5}),
        ({"city": str, "cost": {"price": float}}, {"cost": {"price": 1}}, {"cost": {"price": 5}}),
        ({"city": str, "prices": [float]}, {"prices": [1]}, {"prices": 5}),
    ],
)
def test_a_corrected_field_that_moves_or_changes_its_type_waits(ledger, new, reply, draft):
    city, old = {"city": "Oslo"}, {"city": str, "price": float}
    assert after_change(ledger, old, city | {"price": 5}, new, city | reply) == (None, [city | draft])


def test_a_field_that_moves_out_of_an_object_waits(ledger):
    old, new = {"cost": {"price": float, "unit": str}}, {"cost": {"unit": str}, "price": float}
    found = after_change(ledger, old, {"cost": {"price": 5, "unit": "kr"}}, new, {"cost": {"unit": "kr"}, "price": 1})
    assert found == (None, [{"cost": {"unit": "kr"}, "price": 5}])


class Priced(BaseModel):
    city: str
    price: float | None = None


def test_a_new_field_that_no_model_answered_is_not_made_null(ledger):
    city = {"city": "Oslo"}
    reply = city | {"price": "5 kroner"}
    assert after_change(ledger, {"city": str}, city, Priced, reply) == (None, [reply])


@pytest.mark.parametrize(
    ("answered", "prices"),
    [
        ([("tea", 2, 9), ("cup", 1, 3)], [3, 9]),
        ([("cup", 1, 3), ("tea", 7, 9)], [3, 9]),
        ([("tea", 1, 9), ("cup", 2, 3)], None),
        ([("cup", 1, 3)], None),
        ([("cup", 1, 3), ("cup", 1, 4), ("tea", 2, 9)], None),
    ],
)
def test_a_field_that_items_gain_never_comes_from_another_item(ledger, answered, prices):
    fields, reviewed = {"name": str, "qty": int}, {"items": [{"name": "cup", "qty": 1}, {"name": "tea", "qty": 2}]}
    reply = {"items": [dict(zip(("name", "qty", "price"), each, strict=True)) for each in answered]}
    data, drafts = after_change(ledger, {"items": [fields]}, reviewed, {"items": [fields | {"price": int}]}, reply)
    assert (data and [each["price"] for each in data["items"]], len(drafts)) == (prices, prices is None)


def test_each_item_of_a_shuffled_and_edited_list_gains_its_own_value():
    rng, fields = random.Random(0), {"name": str, "qty": int, "unit": str}
    change = Change(Contract.of([fields]).schema, Contract.of([fields | {"price": int}]).schema)
    for size in (1, 5, 3000):
        answered = [{"name": f"part {n}", "qty": rng.randrange(9), "unit": "kg", "price": n} for n in range(size)]
        right = [each | {"qty": rng.choice([each["qty"], 99])} for each in rng.sample(answered, size)]
        assert change.merged([{key: each[key] for key in fields} for each in right], answered) == right
