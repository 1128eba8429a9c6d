import pytest

from surefit import Contract
from surefit.corrections import Change, Unmergeable

BEFORE = Contract({"city": str, "items": [{"name": str, "count": int}]}).schema
NOW = Contract({"city": str, "mood": str, "items": [{"name": str, "count": int, "unit": str}]}).schema
TEA, RICE = {"name": "tea", "count": 1}, {"name": "rice", "count": 2}


@pytest.mark.parametrize(
    ("answered", "units"),
    [
        ([TEA | {"unit": "box"}, RICE | {"unit": "kg"}], ["box", "kg"]),
        ([RICE | {"unit": "kg"}, TEA | {"unit": "box"}], ["box", "kg"]),
        ([{"name": "tea", "count": 9, "unit": "box"}, RICE | {"unit": "kg"}], ["box", "kg"]),
        ([{"name": "tea", "count": 2, "unit": "box"}], [None, None]),
        ([TEA | {"unit": "box"}], ["box", None]),
        ([{"name": "oil", "count": 7, "unit": "l"}, {"name": "salt", "count": 8, "unit": "g"}], [None, None]),
    ],
)
def test_the_reviewers_fields_stand_and_the_model_supplies_the_rest(answered, units):
    change, reviewed = Change(BEFORE, NOW), {"city": "杭州", "items": [TEA, RICE]}
    answer = {"city": "上海", "mood": "glad", "items": answered}
    merged = change.draft(reviewed, answer)
    if None in units:
        with pytest.raises(Unmergeable, match="no model gave"):
            change.merged(reviewed, answer)
    else:
        assert change.merged(reviewed, answer) == merged
    assert [item.pop("unit", None) for item in merged["items"]] == units
    assert merged == {"city": "杭州", "mood": "glad", "items": [TEA, RICE]}


def test_a_lost_field_is_left_out():
    change = Change(Contract({"n": int, "old": bool}).schema, Contract({"n": int}).schema)
    assert change.merged({"n": 1, "old": True}, None) == {"n": 1}


def test_a_renamed_field_does_not_bring_the_overruled_value_back():
    with pytest.raises(Unmergeable):
        Change(Contract({"total": int}).schema, Contract({"amount": int}).schema).merged({"total": 12}, {"amount": 99})


def test_a_default_that_nobody_gave_is_not_delivered_as_reviewed():
    before = {"properties": {"total": {"type": "integer"}}}
    change = Change(before, {"properties": before["properties"] | {"paid": {"type": "boolean", "default": True}}})
    assert change.merged({"total": 12}, {"total": 99, "paid": False}) == {"total": 12, "paid": False}
    with pytest.raises(Unmergeable):
        change.merged({"total": 12}, None)
