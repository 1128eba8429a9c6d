from decimal import Decimal
from typing import Literal

import pytest
from pydantic import BaseModel

from surefit import Contract, ContractError, Default, Extractor
from surefit.batch import run_batch
from surefit.scoring import NO_VALUE, Score, expected_in, score_run, wrong_fields


class Line(BaseModel):
    code: str
    price: Decimal


class Order(BaseModel):
    city: str
    note: str | None = None
    count: int = 1
    lines: list[Line] = []


ORDER = Contract(Order)
MOOD = {"mood": Literal["good", "bad"]}
OPTIONAL = Contract({"type": "object", "properties": {"a": {"type": "integer"}, "b": {}}, "required": ["a"]})


def order(**fields):
    return ORDER.dump(Order(**{"city": "杭州", **fields}))


@pytest.mark.parametrize(
    ("expected", "value", "missed"),
    [
        ({"city": "杭州"}, order(), []),
        ({"city": "杭州市"}, order(), ["city"]),
        ({"city": "杭州"}, order(note="invented", count=2), ["note", "count"]),
        ({"count": 2}, order(note="unlabelled", count=2), []),
        ({"city": "杭州"}, NO_VALUE, ["city", "note", "count", "lines"]),
        (None, NO_VALUE, []),
        (None, order(), ["(whole value)"]),
        ({"city": "杭州"}, order(lines=[{"code": "7", "price": 1}]), ["lines[0]"]),
        ({"lines": [{"code": "7", "price": 12.5}]}, order(lines=[{"code": "7", "price": "12.50"}]), []),
        ({"lines": [{"code": "007", "price": 1}]}, order(lines=[{"code": "7", "price": 1}]), ["lines[0].code"]),
        ({"lines": [{"code": "7", "price": 1}]}, order(), ["lines[0].code", "lines[0].price"]),
    ],
)
def test_the_fields_that_a_value_misses(expected, value, missed):
    assert Score(ORDER).add(expected, value) == wrong_fields(expected, value, ORDER) == missed


@pytest.mark.parametrize(
    ("expected", "value", "missed"),
    [
        ({"a": 1, "b": None}, {"a": 1.0}, []),
        ({"a": 1}, {"a": 1, "b": None}, []),
        ({"a": 1}, {"a": 1, "b": 0}, ["b"]),
        ({"a": 1, "b": 1}, {"a": 1, "b": True}, ["b"]),
        ({"a": 1, "b": 1}, {"a": 1, "b": "1"}, ["b"]),
        ({"a": 1, "b": {"c": None}}, {"a": 1, "b": 5}, ["b.c"]),
    ],
)
def test_left_out_is_null_and_types_count(expected, value, missed):
    assert Score(OPTIONAL).add(expected, value) == missed


def test_where_the_contract_has_a_null_a_fallback_is_not_one():
    score = Score(Contract(int | None))
    assert (score.add(None, None), score.add(None, NO_VALUE)) == ([], ["(whole value)"])


def test_items_of_a_list_count_as_one_field():
    score = Score(Contract(list[int]))
    score.add([1, 2, 3], [1, 5, 3])
    assert score.to_json()["fields"] == {"[]": {"right": 2, "total": 3}}


LINES = [{"code": f"c{n}", "price": n} for n in range(10)]


@pytest.mark.parametrize(
    ("given", "missed", "items"),
    [
        (LINES[::-1], [], (10, 10)),
        (LINES[1:], ["lines[0].code", "lines[0].price"], (10, 9)),
        ([LINES[4], *LINES], ["lines[10]"], (11, 10)),
        ([*LINES[2:], {"code": "c1", "price": 77}], ["lines[0].code", "lines[0].price", "lines[1].price"], (10, 8)),
        ([{"code": "x", "price": 77}, *LINES[:9]], ["lines[9].code", "lines[9].price"], (10, 9)),
    ],
)
def test_a_list_is_scored_by_matching_its_items(given, missed, items):
    score = Score(ORDER)
    assert score.add({"city": "杭州", "lines": LINES}, order(lines=given)) == missed
    assert (score.items, score.perfect_items) == items
    assert f"{items[1]} of {items[0]} list items" in str(score)


def test_a_tuple_is_scored_by_position():
    score = Score(Contract({"at": tuple[int, int]}))
    assert (score.add({"at": [1, 2]}, {"at": [2, 1]}), score.items) == (["at[0]", "at[1]"], 0)


def test_items_are_counted_in_their_innermost_list():
    score = Score(Contract([{"name": str, "rows": list[int]}]))
    wanted = [{"name": "a", "rows": [1, 2]}, {"name": "b", "rows": [3]}]
    assert score.add(wanted, [{"name": "b", "rows": [3]}, {"name": "a", "rows": [2]}]) == ["[0].rows[0]"]
    assert (score.items, score.perfect_items) == (5, 4)


@pytest.mark.parametrize(
    ("spec", "cell", "expected"),
    [
        (Order, '{"city": "杭州"}', {"city": "杭州"}),
        (Order, "{'city': '杭州', 'note': None}", {"city": "杭州", "note": None}),
        (Order, {"city": "杭州"}, {"city": "杭州"}),
        (Order, "null", None),
        (Order, None, None),
        (Order, " ", NO_VALUE),
        (int, "7", 7),
        (str, "7", "7"),
        (str, "positive", "positive"),
        (str, '"positive"', "positive"),
        (str, 'she said "no" twice', 'she said "no" twice'),
        (str, 'see {"a": 1}', 'see {"a": 1}'),
        (MOOD, "good", {"mood": "good"}),
        (MOOD, " Good ", {"mood": "good"}),
        (MOOD, '"good"', {"mood": "good"}),
        (MOOD, '{"mood": "bad"}', {"mood": "bad"}),
        (MOOD, "null", None),
        ({"code": str}, "007", {"code": "007"}),
        ({"code": str}, 7, {"code": "7"}),
        ({"code": str}, "[sic] None", {"code": "[sic] None"}),
        ({"n": int}, "7", {"n": 7}),
        ({"n": int}, 0, {"n": 0}),
        ({"ok": bool}, "FALSE", {"ok": False}),
        ({"ok": bool}, True, {"ok": True}),
        ({"tags": list[str]}, "['a', 'b']", {"tags": ["a", "b"]}),
    ],
)
def test_an_expected_value_as_a_cell_holds_it(spec, cell, expected):
    assert expected_in({"label": cell}, "label", Contract(spec), 1) == expected


def test_a_cell_that_is_not_json_is_refused_by_its_row():
    with pytest.raises(ContractError, match=r'row "w7".*"label" is not JSON'):
        expected_in({"label": '{"city": '}, "label", ORDER, "w7")


def test_a_plain_label_that_no_answer_could_match_is_refused():
    with pytest.raises(ContractError, match=r'row 3: .* nor a valid mood: "god"'):
        expected_in({"label": "god"}, "label", Contract(MOOD), 3)


def test_a_run_is_scored_and_a_default_is_no_answer(tmp_path):
    source = tmp_path / "rows.csv"
    source.write_text('text,label\n1,"{""a"": 1}"\n2,"{""a"": 3}"\nx,"{""a"": 0}"\ny,null\n4,\n')
    extractor = Extractor(OPTIONAL, lambda turns: f'{{"a": {turns[1]["content"]}}}', fallback=Default({"a": 0}))
    batch = run_batch(extractor, source)
    score = score_run(batch.ledger, batch.run.id, "label", batch.contract)
    assert (score.rows, score.perfect_rows, score.accuracy) == (4, 2, 0.5)
    assert "50.0% (2 of 4 fields)" in str(score)
    assert str(score).endswith("Wrong rows:\n  2: a has 2, expected 3\n  3: no value")
    assert score.to_json()["wrong"] == [{"id": 2, "paths": ["a"]}, {"id": 3, "paths": ["a"]}]
