import json
from datetime import date
from decimal import Decimal
from random import Random
from typing import Annotated

import pytest

from surefit import Contract, ContractError, Quoted
from surefit.exchange.outcome import Example
from surefit.schema import in_order
from surefit.training.data import Augmenter, prepare
from tests.local.test_grammar import permits

SHOP = {"shop": Annotated[str, Quoted]}
FILLERS = [Example(f"shop {number}", {"shop": "shop"}) for number in range(20)]


def usable(examples, spec=SHOP):
    labels = prepare({"Example": examples}, Contract(spec))
    return dict(labels.training + labels.held_out)


@pytest.mark.parametrize(
    ("text", "label", "written"),
    [
        ("at ACME\nLtd today", "Acme Ltd", "ACME Ltd"),
        ("at 7 Mill Lane,Leeds today", "7, Mill Lane, Leeds", "7 Mill Lane,Leeds"),
        ("在全聚德（前门店）吃饭", "全聚德（前门店）", "全聚德（前门店）"),
        ("在ＫＦＣ吃饭", "kfc", "ＫＦＣ"),
    ],
)
def test_a_quoted_label_is_taught_as_the_mask_allows_it(text, label, written):
    assert usable([*FILLERS, Example(text, {"shop": label})])[text] == {"shop": written}
    assert permits(SHOP, {"shop": written}, text)


def test_quoted_dates_and_decimals_keep_their_own_spelling():
    spec = {"day": Annotated[date, Quoted], "sum": Annotated[Decimal, Quoted]}
    label = {"day": "2026-09-18", "sum": "1250.00"}
    examples = [Example(f"2026/09/18: 1,250.00 for order {letter}", label) for letter in "abcdefghijklmnopqrst"]
    assert list(usable(examples, spec).values()) == [label] * 20


@pytest.mark.parametrize(("text", "label"), [("at Acme", "Apex"), ("RM 1.50", "RM 150"), (" ", "Acme")])
def test_a_row_whose_label_is_not_in_its_text_is_left_out_and_named(text, label):
    labels = prepare({"Example": [*FILLERS, Example(text, {"shop": label})]}, Contract(SHOP))
    assert len(labels.training + labels.held_out) == 20
    assert [cause.partition(":")[0] for cause in labels.left_out] == ["Example 21"]


def test_many_such_rows_are_refused():
    with pytest.raises(ContractError, match=r"10 of 30 examples.*Example 21: shop is not in the text"):
        usable([*FILLERS, *(Example(f"text {number}", {"shop": "Acme"}) for number in range(10))])


def test_a_text_counts_once_with_its_last_label():
    assert usable([*FILLERS, Example("Shop  3", {"shop": "3"})]).keys() & {"shop 3", "Shop  3"} == {"Shop  3"}
    with pytest.raises(ContractError, match=r"at least 20 .* there are 19"):
        usable(FILLERS[1:] * 2)


def test_the_same_rows_are_held_out_in_any_order():
    first, second = (prepare({"Example": rows}, Contract(SHOP)) for rows in (FILLERS, FILLERS[::-1]))
    assert first.held_out == second.held_out
    assert (len(first.held_out), dict(first.held_out).keys() & dict(first.training)) == (3, set())


def test_keys_are_put_in_the_order_of_the_schema_at_any_depth():
    schema = Contract({"a": int, "items": [{"x": int, "y": int}]}).outline
    ordered = in_order({"items": [{"y": 1, "x": 2}], "a": 3}, schema, schema)
    assert json.dumps(ordered) == '{"a": 3, "items": [{"x": 2, "y": 1}]}'


def variants_of(example, *others):
    augmenter = Augmenter([example, *others], Random(0))
    return dict(augmenter.vary(example) for _ in range(200))


def test_names_are_spliced_into_new_ones_but_a_closed_set_is_not():
    rows = [Example(f"{who} on Big Radio", {"who": who, "on": "Big Radio"}) for who in ("Ann Lee", "Bo de Wit")]
    found = variants_of(*rows, Example("on Small TV", {"on": "Small TV"}))
    assert {each["who"] for each in found.values()} >= {"Ann Lee", "Bo de Wit", "Ann Wit", "Bo de Lee"}
    assert {each["on"] for each in found.values()} == {"Big Radio", "Small TV"}
    assert all(text == f"{each['who']} on {each['on']}" for text, each in found.items())


def test_a_variant_has_another_value_of_the_same_field_in_text_and_label():
    found = variants_of(
        Example("从故宫去天坛，2人", {"from": "故宫", "to": ["天坛"], "people": 2}),
        Example("Oslo to Rome", {"from": "Oslo", "to": ["Rome"]}),
    )
    assert found == {
        f"从{start}去{end}，2人": {"from": start, "to": [end], "people": 2}
        for start in ("故宫", "Oslo")
        for end in ("天坛", "Rome")
    }


@pytest.mark.parametrize(
    "example",
    [
        Example("rain in Oslo", {"city": "Oslo", "country": "Norway"}),
        Example("Oslo, yes, Oslo", {"city": "Oslo"}),
        Example("at Oslo Airport", {"city": "Oslo", "place": "Oslo Airport"}),
        Example("in Oslofjord", {"city": "Oslo"}),
        Example("no city", None),
    ],
)
def test_no_variant_is_made_that_could_be_wrong(example):
    assert variants_of(example, Example("in Rome", {"city": "Rome"})) == dict([example])
