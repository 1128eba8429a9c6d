from decimal import Decimal
from typing import Any, Literal

import pytest
from pydantic import BaseModel

from surefit import Contract


class Search(BaseModel):
    query: str
    limit: int = 5
    town: str | None = "Leeds"


class Cat(BaseModel):
    kind: Literal["cat"]
    toys: list[str]


class Dog(BaseModel):
    kind: Literal["dog"]


@pytest.mark.parametrize(
    ("spec", "data", "mended", "repairs"),
    [
        ({"tags": [str]}, {"tags": '["茶", "[1]"]'}, {"tags": ["茶", "[1]"]}, [("stringified", "tags")]),
        ({"tags": list[str] | None}, {"tags": "['a']"}, {"tags": ["a"]}, [("stringified", "tags")]),
        ({"all": [Decimal]}, {"all": "[1.10]"}, {"all": [Decimal("1.10")]}, [("stringified", "all")]),
        (
            list[Search],
            ['{"query": "a", "limit": null, "town": null}'],
            [{"query": "a", "town": None}],
            [("stringified", "[0]"), ("null_for_absent", "[0].limit")],
        ),
        (
            Cat | Dog,
            {"kind": "Cat", "toys": "[]"},
            {"kind": "cat", "toys": []},
            [("letter_case", "kind"), ("stringified", "toys")],
        ),
    ],
)
def test_what_has_one_reading_is_mended_and_reported(spec, data, mended, repairs):
    contract, before = Contract(spec).closed(), repr(data)
    result, made = contract.mend(data)
    assert repr(result) == repr(mended) and [(repair.kind, repair.path) for repair in made] == repairs
    assert contract.fits_mended(data) and not contract.fits(data) and repr(data) == before


@pytest.mark.parametrize(
    ("spec", "value"),
    [
        (list[str] | str, '["a"]'),
        (list[str] | Literal["none"], '["a"]'),
        (Any, '["a"]'),
        (int, "3"),
        (list[int] | None, "null"),
        (list[int], "[1] or so"),
        (list[int], "[1, 2"),
        (list[int], '{"a": 1}'),
        (list[str], "tea, rice"),
        (Search, {"query": None}),
        (Search, {"query": "a", "other": None}),
        (dict[str, int], {"a": None}),
        (list[int], [None]),
        (Literal["mW", "MW"], "mw"),
        (Literal["yes"] | str, "Yes"),
    ],
)
def test_anything_else_is_left_alone(spec, value):
    data = {"it": value, "wrong": "x"}
    assert Contract({"it": spec, "wrong": int}).mend(data) == (data, ())


def test_a_number_in_a_string_is_read_with_a_replys_care():
    assert not Contract({"counts": [int]}).fits_mended({"counts": "[2.0000000000000000001]"})
