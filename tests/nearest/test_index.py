import pickle

import pytest

from surefit import nearest as index
from surefit.nearest import Index

POOL = [
    "Book a table for two in Lisbon",
    "Will it rain in Oslo tomorrow?",
    "Play some jazz from the sixties",
    "帮我找一家人均消费50-100元的餐馆",
    "从故宫打车去颐和园",
    "我想住一家经济型的酒店",
]


@pytest.mark.parametrize(
    ("text", "nearest"),
    [("will it snow in Bergen tomorrow", 1), ("ＰＬＡＹ ＪＡＺＺ", 2), ("打车去天坛", 4), ("有没有高档型酒店", 5)],
)
def test_the_nearest_comes_last(text, nearest):
    found = Index(POOL).nearest(text, 3)
    assert (len(set(found)), found[-1]) == (3, nearest)


@pytest.mark.parametrize("text", [POOL[1], " will it RAIN in\nOslo tomorrow？"])
def test_an_input_is_never_shown_itself(text):
    assert sorted(Index([*POOL, POOL[1].upper()]).nearest(text, 10)) == [0, 2, 3, 4, 5]


def test_of_equal_texts_the_last_stands():
    assert sorted(Index(["rain in Oslo", "jazz", "Rain in Oslo"]).nearest("rain", 5)) == [1, 2]


@pytest.mark.parametrize("text", ["", "?!", "unheard", "\ud800"])
def test_an_input_like_none_still_gets_examples(text):
    assert len(Index([*POOL, "…"]).nearest(text, 4)) == 4
    assert Index([]).nearest(text, 4) == []


def test_the_examples_cover_each_part_of_the_input():
    pool = [f"red apples {word}" for word in ("one", "two", "six")] + ["ripe pears now", "ripe pears then", "x", "y"]
    found = Index(pool).nearest("red apples or ripe pears", 2)
    assert sorted(pool[position].split()[1] for position in found) == ["apples", "pears"]


def test_a_rare_word_is_found_among_more_common_ones_than_are_read(monkeypatch):
    monkeypatch.setattr(index, "_POSTINGS_READ", 50)
    pool = ["the weather in Tromsø", *(f"the weather in town {number}" for number in range(500))]
    assert Index(pool).nearest("the weather in Tromsø today", 2)[-1] == 0


def test_a_copy_finds_the_same():
    pool = Index(POOL)
    assert pool.nearest("rain in Lisbon", 3) == pickle.loads(pickle.dumps(pool)).nearest("rain in Lisbon", 3)
