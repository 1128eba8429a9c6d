"""From a contract to fields, and from logits to values, with no model."""

import math
from datetime import date, datetime, time
from decimal import Decimal
from itertools import combinations
from random import Random
from typing import Annotated, Literal

import pytest
import torch
from pydantic import BaseModel

from surefit import Contract, ContractError, EveryRow, Quoted
from surefit.decide.judge import judge
from surefit.encoder.decoding import Candidate, _best_apart, decode
from surefit.encoder.fields import fields_of
from surefit.encoder.network import BEGIN, END, INSIDE, SINGLE, Logits, passage_scores
from surefit.encoder.words import Words
from surefit.exchange import Form, Mode
from surefit.exchange.outcome import Example
from surefit.training.targets import learned

Text = Annotated[str | None, Quoted]


class Place(BaseModel):
    city: Text


def fields(spec, *examples):
    return learned(fields_of(Contract(spec).outline), [Example(*each) for each in examples], False)


def answer(fields, text, *passages, choices=()):
    """The reply of a model that gives each (field, first word, last word) these log-odds."""
    words = Words(text)
    tags = torch.full((len(words.words), sum(field.is_passage for field in fields), 4), -100.0)
    for field, first, last, score in passages:
        own = [BEGIN, *[INSIDE] * (last - first - 1), END] if last > first else [SINGLE]
        tags[range(first, last + 1), field, own] = score / len(own)
    return decode(Logits(tags, torch.tensor(choices)), words, fields)


@pytest.mark.parametrize(
    ("spec", "why"),
    [
        ({"a": Text, "summary": str}, "summary is not quoted"),
        ({"count": int}, "count is not quoted"),
        ({"places": list[Place]}, "places holds objects"),
        ({"place": Place | None}, "place is an object that may be null"),
        ({"by_name": dict[str, bool]}, "by_name is an object with keys"),
        ({"rows": Annotated[list[Text], EveryRow]}, "rows is a table's rows"),
        ({"either": Annotated[int | str, Quoted]}, "either may be of several types"),
        (str, "The answer is not quoted"),
    ],
)
def test_a_field_that_takes_writing_is_named(spec, why):
    with pytest.raises(ContractError, match=f"^{why}.* needs a language model"):
        fields(spec)


def test_a_passage_scores_the_sum_of_its_tags():
    tags = torch.randn(9, 2, 4, generator=torch.Generator().manual_seed(0))
    scores = passage_scores(tags, 4)
    for field, first, length in (
        (field, first, length) for field in (0, 1) for first in range(9) for length in range(4)
    ):
        if (last := first + length) >= 9:
            assert scores[field, first, length] < -1000
            continue
        own = tags[:, field]
        wanted = (
            own[first, BEGIN] + own[first + 1 : last, INSIDE].sum() + own[last, END] if length else own[first, SINGLE]
        )
        assert scores[field, first, length] == pytest.approx(float(wanted), abs=1e-5)


def test_a_list_takes_the_items_with_the_highest_sum():
    chance = Random(0)
    for _ in range(200):
        starts = [chance.randrange(8) for _ in range(6)]
        every = [Candidate(chance.uniform(0.1, 5), 0, first, first + chance.randrange(4)) for first in starts]
        sets = (some for size in range(7) for some in combinations(every, size))
        apart = (some for some in sets if all(a.last < b.first or b.last < a.first for a, b in combinations(some, 2)))
        assert set(_best_apart(every)) == set(max(apart, key=lambda some: sum(each.score for each in some)))


def test_two_fields_share_no_word_and_each_is_the_others_rival():
    reply = answer(fields({"city": Text, "state": Text}), "in New\n York", (0, 1, 2, 6), (1, 1, 2, 5))
    assert (reply.data, reply.spans) == ({"city": "New York", "state": None}, {"city": [3, 12]})
    total = 1 + math.exp(6) + math.exp(5)
    assert reply.scores == pytest.approx({"city": math.exp(6) / total, "state": 1 / (1 + math.exp(-1))})


def test_fields_share_words_where_the_labels_do():
    taught = fields(
        {"address": Text, "place": Place}, ("1 Elm, Oslo", {"address": "1 Elm, Oslo", "place": {"city": "Oslo"}})
    )
    reply = answer(taught, "2 Oak, Rome", (0, 0, 3, 9), (1, 3, 3, 9))
    assert reply.data == {"address": "2 Oak, Rome", "place": {"city": "Rome"}}


def test_a_value_that_stands_twice_is_no_rival_of_itself():
    assert answer(fields({"total": Text}), "7 of 7", (0, 0, 0, 9), (0, 2, 2, 9)).scores["total"] > 0.999


@pytest.mark.parametrize(("label", "found"), [(["a"], ["x", "y"]), (["a", "a"], ["x", "y", "x"])])
def test_a_list_repeats_an_item_only_if_the_labels_do(label, found):
    taught = fields(list[Text], ("a a", label))
    assert answer(taught, "x y x", *((0, word, word, 9) for word in range(3))).data == found


@pytest.mark.parametrize(
    ("kind", "example", "text", "value"),
    [
        (date, ("24/12/2025", "2025-12-24"), "03/04/2026", "2026-04-03"),
        (date, ("12/25/2025", "2025-12-25"), "03/04/2026", "2026-03-04"),
        (date, ("2025-12-25", "2025-12-25"), "03/04/2026", None),
        (date, ("2025-12-25", "2025-12-25"), "2026年4月3日", "2026-04-03"),
        (int, ("5", 5), "一万二千", 12000),
        (datetime, ("2025-12-25T10:00:00Z",) * 2, "2026-04-03T15:30:00Z", "2026-04-03T15:30:00Z"),
        pytest.param(int, ("5", 5), "9" * 5000, None, id="huge"),
        (int, ("5", 5), "1.5", None),
        (float, ("5", 5), "1,234.50", 1234.5),
        (float, ("20%", 0.2), "15%", 0.15),
        (float, ("20%", 20), "15%", 15),
        (float, ("7.60", 7.6), "2.5k", None),
        (float, ("1.25k", 1250), "2.5k", 2500),
        (date, ("24/12/2025", "2025-12-24"), "31/02/2026", None),
        (datetime, ("25 Dec 2025 10:00", "2025-12-25T10:00:00"), "3 May 2026 15:30", "2026-05-03T15:30:00"),
        (time, ("3 pm", "15:00:00"), "4 pm", "16:00:00"),
        (date, ("March 14, 2026", "2026-03-14"), "03/04/2026", None),
        (date, ("2025-12-24", "2025-12-24"), "13/04/26", None),
        (float, ("12,50", 12.5), "1,250", None),
        (float, ("1.234,50", 1234.5), "1.234", None),
        (float, ("12,50", 12.5), "1.234,50", 1234.5),
        (float, ("12.50", 12.5), "1,250", 1250),
        (Decimal, ("5", "5"), "19.90", "19.90"),
    ],
)
def test_a_passage_is_read_as_the_labels_were_or_else_fails(kind, example, text, value):
    spec = Annotated[kind, Quoted]
    found = pointing(spec, text, text, labels=[example])
    assert found == value if value else found is None or Contract(spec).validate(found)


@pytest.mark.parametrize(
    ("text", "run", "example", "value"),
    [
        ("1 234.50", (1, 3), ("2 100.00", 100), 234.5),
        ("(12.50)", (1, 3), ("(7)", -7), -12.5),
        ("12.50-", (0, 2), ("7.60-", -7.6), -12.5),
    ],
)
def test_a_number_whose_neighbours_may_change_it_fails_unless_labels_had_the_like(text, run, example, value):
    spec = Annotated[float | None, Quoted]
    assert answer(fields(spec, ("7.60", 7.6)), text, (0, *run, 9)).scores == {"": 0}
    assert answer(fields(spec, example), text, (0, *run, 9)).data == value


def pointing(spec, text, *parts, labels=()):
    """The value, or None if it is marked as unclear, where the model points at these parts, the first most surely."""
    runs = [Words(text).run(text.index(part), text.index(part) + len(part)) for part in parts]
    reply = answer(fields(spec, *labels), text, *((0, *run, score) for run, score in zip(runs, (9, 5), strict=False)))
    return reply.data if all(reply.scores.values()) else None


@pytest.mark.parametrize(
    ("text", "parts", "label", "value"),
    [
        ("to Jean-Paul now", ["Jean", "Jean-Paul"], None, "Jean-Paul"),
        ("to Jean-Paul now", ["Jean"], None, None),
        ("to Jean-Paul now", ["-Paul"], None, None),
        ("to Jean-Paul now", ["Jean-"], None, None),
        ("to Ann O'Brien's desk", ["Ann O"], None, "Ann O'Brien"),
        ("to O’Brien", ["Brien"], None, "O’Brien"),
        ("to Ann's desk", ["Ann"], None, "Ann"),
        ("see INV-2026-7", ["INV-2026"], None, None),
        ("part A5X", ["A5"], None, None),
        ("ann.lee@x.org", ["lee@x.org"], None, None),
        ("RM7.60.", ["7.60"], None, "7.60"),
        ("北京-上海", ["上海"], None, "上海"),
        ("Ann - Bo", ["Bo"], None, "Bo"),
        ("Oslo-based", ["Oslo"], ("Rome-based", "Rome"), "Oslo"),
        ("Winston-Salem", ["Winston"], ("Rome-based", "Rome"), None),
        ("London-Paris", ["Paris"], ("Oslo-Rome", "Rome"), "Paris"),
    ],
)
def test_a_word_is_cut_only_as_labels_cut_one(text, parts, label, value):
    assert pointing(Text, text, *parts, labels=[label] if label else []) == value


def test_a_passage_is_not_widened_into_another():
    reply = answer(fields({"first": Text, "last": Text}), "O'Brien", (0, 0, 0, 9), (1, 2, 2, 9))
    assert reply.scores == {"first": 0, "last": 0}


@pytest.mark.parametrize(
    ("kind", "text", "part", "value"),
    [
        (float, "for $8.10.", "$8.10.", 8.1),
        (float, "for 8.10", "8", 8.1),
        (float, "共1.2万元", "1.2", 12000),
        (float, "raised $2.5M", "2.5", 2_500_000),
        (float, "at -7.60", "7.60", -7.6),
        (float, "2 x 7.60", "2 x 7.60", None),
        (float, "1 234.50", "50", None),
        (date, "Monday, 4 May 2026", "Monday, 4 May 2026", "2026-05-04"),
        (date, "31/02/2026 or 4 May 2026", "31/02/2026 or 4 May 2026", None),
        (time, "at 3:30 pm", "3:30", "15:30:00"),
        (datetime, "3 May 2026 15:30", "3 May 2026", "2026-05-03T15:30:00"),
        (datetime, "3 May 2026 15:30 +08:00", "3 May 2026 15:30 +08:00", None),
        (datetime, "3 May 2026 15:30 UTC", "3 May 2026 15:30", None),
        (datetime, "2026-05-03T15:30:00-05:00", "2026-05-03T15:30:00", None),
        (datetime, "2026-05-03 15:30:00+08:00", "2026-05-03 15:30:00+08:00", "2026-05-03T15:30:00+08:00"),
        (datetime, "2026-05-03T15:30:00-05:00", "2026-05-03T15:30:00-05:00", "2026-05-03T15:30:00-05:00"),
    ],
)
def test_a_number_or_a_date_is_read_whole_wherever_the_model_points(kind, text, part, value):
    assert pointing(Annotated[kind, Quoted], text, part) == value


def test_a_time_zone_is_left_out_if_the_labels_leave_it_out():
    labels = [("1 May 2026 10:00 UTC", "2026-05-01T10:00:00")]
    found = pointing(Annotated[datetime, Quoted], "3 May 2026 15:30 UTC", "3 May 2026 15:30", labels=labels)
    assert found == "2026-05-03T15:30:00"


def test_equal_amounts_are_kept():
    taught = fields(list[Annotated[int, Quoted]], ("1 and 2", [1, 2]))
    assert answer(taught, "5 and 5", (0, 0, 0, 9), (0, 2, 2, 9)).data == [5, 5]


def test_a_date_that_cannot_be_read_is_not_taken_for_none():
    spec = Annotated[date | None, Quoted]
    assert answer(fields(spec, ("24/12/2025", "2025-12-24")), "on 14/13/2026", (0, 1, 5, 9)).data == "14/13/2026"


def test_an_unclear_passage_fails_even_where_nothing_is_quoted():
    contract = Contract({"name": str})
    reply = answer(fields({"name": Text}), "Jean-Paul", (0, 0, 0, 9))
    [problem] = judge(reply, contract, Form(Mode.SCHEMA, contract.outline), None).problems
    assert (problem.reason, problem.path) == ("ambiguous", "name")


def test_nothing_is_said_as_the_labels_say_it():
    spec = {"type": "object", "properties": {"a": {"type": ["string", "null"]}, "b": {"type": ["array", "null"]}}}
    spec["properties"]["b"]["items"], spec["x-quoted"] = {"type": "string"}, True
    assert answer(fields(spec), "x").data == {"a": None, "b": []}
    assert answer(fields(spec, ("x", {"b": None})), "x").data == {"b": None}


def test_choices():
    taught = fields({"size": Literal["s", "m"] | None, "is_new": bool, "tags": list[Literal[1, 2]]})
    reply = answer(taught, "x", choices=[0, 0, math.log(8), 5, 0, -99, -1, 2])
    assert reply.data == {"size": None, "is_new": False, "tags": [2]}
    assert [reply.scores[path] for path in ("size", "tags", "tags[0]")] == pytest.approx([0.8, 0.731, 0.881], abs=1e-3)
