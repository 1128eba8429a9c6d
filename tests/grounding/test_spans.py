import datetime
import pickle
import random
import re
from typing import Annotated

import pytest

from surefit import Contract, Quoted
from surefit.grounding import Sources, source


def assert_placed(marked, data, spec=object):
    """`marked` is the text with `<path|words>` wherever a value should be found."""
    text, expected = "", {}
    for before, paths, words in re.findall(r"([^<]*)(?:<(.*?)\|(.*?)>)?", marked):
        text += before + words
        expected |= dict.fromkeys(paths.split(), (len(text) - len(words), len(text)))
    contract = Contract({"x-quoted": True} if spec is object else Annotated[spec, Quoted])
    assert contract.ground(data, text) == expected


@pytest.mark.parametrize(
    ("marked", "data"),
    [
        ("<[0]|Mia> called. Then <[1]|Mia> left.", ["Mia", "Mia"]),
        ("<[0] [1]|Mia> called.", ["Mia", "Mia"]),
        ("<[1]|Mia> called <[0]|Bob>.", ["Bob", "Mia"]),
        ("Mia, <[0]|Bob> and <[1]|Mia>", ["Bob", "Mia"]),
        ("<[0]|三>个，<[1]|3>个", [3, 3]),
        ("30 came. <who|Bob> is <age|30>.", {"age": 30, "who": "Bob"}),
        ("<a|2> at <b|2> each", {"a": 2, "b": 2}),
        ("Mia in Rome. Bob in Oslo. <[0].a|Mia> in <[0].b|Oslo>.", [{"a": "Mia", "b": "Oslo"}]),
        (
            "<[0].n|2> x <[0].name|apples>, <[1].n|2> x <[1].name|pears>",
            [{"name": "apples", "n": 2}, {"name": "pears", "n": 2}],
        ),
        (
            "Qty: <[0].n|2>\nName: <[0].name|Ax>\nQty: <[1].n|2>\nName: <[1].name|Bo>",
            [{"name": "Ax", "n": 2}, {"name": "Bo", "n": 2}],
        ),
        (
            "<[1].name|Ax> has <[1].n|2>.\n<[0].name|Bo> has <[0].n|2>.",
            [{"name": "Bo", "n": 2}, {"name": "Ax", "n": 2}],
        ),
        (
            "<[0].who [1].who|Acme> pays <[0].n|100> and <[1].n|200>.\nSigned, Acme",
            [{"who": "Acme", "n": 100}, {"who": "Acme", "n": 200}],
        ),
        (
            "<[0].who [1].who|Acme> pays <[0].n|100> or <[1].n|200>.\nSee Acme.\n100 100 200 200",
            [{"who": "Acme", "n": 100}, {"who": "Acme", "n": 200}],
        ),
        (
            "Quantity: <[0].n|2>\nId: <[0].id|Ax>\nWho: <[0].who|Mia>\nQuantity: <[1].n|3>\nId: <[1].id|Bo>\n"
            "Who: <[1].who|Bob>\n<[2].n|2>\nThe id: <[2].id|Cy>\n2",
            [{"id": "Ax", "n": 2, "who": "Mia"}, {"id": "Bo", "n": 3, "who": "Bob"}, {"id": "Cy", "n": 2}],
        ),
        (
            "Acme is here.\n<[0].payer.name|Acme> pays <[0].sum.n|100>.",
            [{"payer": {"name": "Acme"}, "sum": {"n": 100}}],
        ),
        (
            "red, big\n<[0].name|Ax>: <[0].tags[1]|red>, <[0].tags[0]|big>\n<[1].name|Bo>: <[1].tags[0]|red>",
            [{"name": "Ax", "tags": ["big", "red"]}, {"name": "Bo", "tags": ["red"]}],
        ),
        ("<all[0]|Mia> came. <all[1]|Mia> left <title|early>", {"title": "early", "all": ["Mia", "Mia"]}),
        ("Age 30.\n<buyer.who|Bob>, <buyer.age|30>", {"buyer": {"who": "Bob", "age": 30}}),
    ],
)
def test_a_value_takes_the_occurrence_that_is_its_own(marked, data):
    assert_placed(marked, data)


def test_a_value_lies_inside_the_sibling_that_quotes_it():
    spans = Contract({"x-quoted": True}).ground({"days": 30, "quote": "pay in 30 days"}, "30 pay in 30 days")
    assert spans == {"days": (10, 12), "quote": (3, 17)}


def test_a_number_is_not_taken_from_its_siblings_date():
    spec = {"day": Annotated[datetime.date, Quoted], "degrees": Annotated[int, Quoted]}
    assert Contract(spec).ground({"day": "2026-01-14", "degrees": 14}, "2026-01-14\n\n14°C")["degrees"] == (12, 14)


@pytest.mark.parametrize("gap", [" ", "\n", "\n\n"])
@pytest.mark.parametrize("is_numbered", [True, False])
def test_each_span_lies_in_its_own_clause(gap, is_numbered):
    chance, clauses, data = random.Random(0), [], []
    for index in range(30):
        item = {
            "payer": chance.choice(["Acme", "Bolt"]),
            "sum": chance.choice([500, 900]),
            "days": chance.choice([45, 60]),
        }
        data.append(item | {"clause": f"Clause {index}"} if is_numbered else item)
        title = f"<[{index}].clause|Clause {index}>" if is_numbered else f"Clause {index}"
        payer, amount, days = (f"<[{index}].{key}|{value}>" for key, value in item.items())
        clauses.append(f"{title}. {payer} shall pay ${amount} within {days} days.")
    assert_placed("Acme and Bolt agree as follows." + gap + gap.join(clauses), data)


def test_a_span_knows_its_source_and_page():
    sources = Sources(["no pages"])
    sources.add("Oslo\nBern", pages=[0, 5])
    spans = sources.locate([(("a",), "pages"), (("b",), "Oslo"), (("c",), "Bern"), (("d",), "pages Oslo")])
    assert [span and pickle.loads(pickle.dumps(span)).to_json() for span in spans] == [
        {"start": 3, "end": 8},
        {"start": 9, "end": 13, "source": 1, "page": 1},
        {"start": 14, "end": 18, "source": 1, "page": 2},
        None,
    ]
    assert sources.within(spans[2]) == (5, 9)


def test_a_text_is_indexed_once_and_only_when_searched(monkeypatch):
    folded, fold = [], source.Folded
    monkeypatch.setattr(source, "Folded", lambda text: folded.append(text) or fold(text))
    sources = Sources(["first step"])
    assert not folded
    for step in ("second step", "third step"):
        sources.add(step)
        assert sources.locate([((), step.split()[0])]) != [None]
    assert [text for text in folded if "step" in text] == list(sources.texts)


def test_a_lone_record_of_a_form_keeps_to_its_own_lines():
    text = "Name: Ann\nCity: Rome\nAge: 30\nName: Bob\nCity: Oslo\nAge: 30"
    _, age = Sources([text]).locate([(("name",), "Bob"), (("age",), "30")])
    assert age.start == text.rindex("30")
