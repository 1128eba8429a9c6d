import random
from decimal import Decimal

import pytest

from surefit.base import matching
from surefit.base.matching import match_items


@pytest.mark.parametrize(
    ("old", "new", "pairs"),
    [
        ([1, 2, 3], [2, 3], [(0, None), (1, 0), (2, 1)]),
        ([1, True], [True, 1.0], [(0, 1), (1, 0)]),
        (["007", "7"], ["7", "007"], [(0, 1), (1, 0)]),
        (["a", "a"], ["a", "b", "a"], [(0, 0), (1, 2), (None, 1)]),
        ([Decimal("12.5"), "Big Tea"], ["big  tea", "12.50"], [(0, 1), (1, 0)]),
        ([{"a": 1, "b": None}], [{"a": 2}, {"a": 1}], [(0, 1), (None, 0)]),
        ([{"a": 1, "b": None}], [{"a": 2, "b": None}], [(0, None), (None, 0)]),
        ([{"a": 1, "b": 2, "c": 3}], [{"a": 1, "b": 0, "c": 0}, {"a": 0, "b": 2, "c": 3}], [(0, 1), (None, 0)]),
    ],
)
def test_items_are_matched_by_their_values(old, new, pairs):
    assert match_items(old, new) == pairs


def table(size, dice):
    return [{"code": f"c{n}", "name": f"n{n}", "unit": "kg", "count": dice.randrange(3)} for n in range(size)]


@pytest.mark.parametrize("seed", range(20))
def test_changed_items_are_found_in_a_shuffled_list_with_gaps(seed):
    dice = random.Random(seed)
    old = table(200, dice)
    origins = dice.sample(range(200), 180)
    new = [old[n] | {dice.choice(list(old[n])): "changed"} if dice.random() < 0.7 else old[n] for n in origins]
    assert {b: a for a, b in match_items(old, new) if b is not None} == dict(enumerate(origins))


def test_the_pairs_that_are_tried_grow_with_the_items_and_not_their_square(monkeypatch):
    tried, candidates = [], matching._candidates
    monkeypatch.setattr(matching, "_candidates", lambda *sides: tried.append(found := candidates(*sides)) or found)
    old = table(3000, random.Random(0))
    assert match_items(old, [item | {"name": "changed"} for item in old]) == [(n, n) for n in range(3000)]
    assert sum(map(len, tried)) < 12 * len(old)
