import pytest

from surefit import Contract
from surefit.decide.corrections import Change

BEFORE = Contract({"city": str, "old": int, "items": [{"name": str, "count": int}]}).schema
NOW = Contract({"city": str, "mood": str, "items": [{"name": str, "count": int, "unit": str}]}).schema
TEA, RICE = {"name": "tea", "count": 1}, {"name": "rice", "count": 2}


@pytest.mark.parametrize(
    ("answered", "units"),
    [
        ([TEA | {"unit": "box"}, RICE | {"unit": "kg"}], ["box", "kg"]),
        ([RICE | {"unit": "kg"}, TEA | {"unit": "box"}], ["box", "kg"]),
        ([{"name": "tea", "count": 9, "unit": "box"}], ["box", None]),
        ([{"name": "oil", "count": 7, "unit": "l"}, {"name": "salt", "count": 8, "unit": "g"}], [None, None]),
    ],
)
def test_the_reviewers_fields_stand_and_the_model_supplies_the_rest(answered, units):
    reviewed = {"city": "杭州", "old": 1, "items": [TEA, RICE]}
    merged = Change(BEFORE, NOW).merged(reviewed, {"city": "上海", "mood": "glad", "items": answered})
    assert [item.pop("unit", None) for item in merged["items"]] == units
    assert merged == {"city": "杭州", "mood": "glad", "items": [TEA, RICE]}
