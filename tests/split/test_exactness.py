"""A split list is the list that the model gives for the whole text, or the call falls back.

Each kind of text has a reader of its own, a regular expression, which is both the model and the oracle.
"""

import random
import re

import pytest

from surefit import ExtractionError, Extractor
from tests.documents.making import Reads

FILLER = ["The goods shall be kept dry. ", "It takes 5 days. ", "A fee may be due. ", "\n", "\n\n", "双方另行协商。"]


def filler(dice, most):
    return "".join(dice.choices(FILLER, k=dice.randint(0, most)))


def statement(dice):
    """Rows of few values, with runs of equal ones, and with digits and signs that the items leave out."""
    kinds = dice.sample(["coffee", "metro", "lunch", "fee"], dice.randint(1, 4))
    amounts = dice.sample(["2.50", "4.00", "12.00"], dice.randint(1, 3))
    rows = (f"{dice.choice(kinds)} -{dice.choice(amounts)} balance {dice.randint(1, 999)}.00" for _ in range(150))

    def read(text):
        return [{"what": what, "sum": float(sum)} for what, sum in re.findall(r"(\w+) -([\d.]+) balance", text)]

    return [{"what": str, "sum": float}], "What Sum Balance\n" + "\n".join(rows), read


def clauses(dice):
    """Items of any length up to a part's and beyond, with other text between them."""
    longest = dice.choice([3, 10, 30, 80])
    text = "".join(
        f"Clause {n}.\n{filler(dice, dice.choice([2, longest]))}Its price is {100 + n} dollars.\n{filler(dice, 3)}"
        for n in range(11, 41)
    )

    def read(text):
        return [{"n": int(n), "fee": int(fee)} for n, fee in re.findall(r"Clause (\d+)\..*?is (\d+) dol", text, re.S)]

    return [{"n": int, "fee": int}], text, read


def orders(dice):
    """Lists in a list, some of them longer than a part, with lines that repeat."""
    longest, kinds = dice.choice([5, 40, 150]), dice.choice([3, 1000])
    lines = ("".join(f"sku{dice.randrange(kinds)} ok\n" for _ in range(dice.randint(1, longest))) for _ in range(8))
    text = "".join(f"Order {n}\n{body}\n" for n, body in enumerate(lines, 2001))

    def read(text):
        found = re.findall(r"Order (\d+)\n((?:sku\w+ ok\n?)+)", text)
        return [{"n": int(n), "skus": re.findall(r"sku\w+", body)} for n, body in found]

    return [{"n": int, "skus": [str]}], text, read


def sections(dice):
    """Rows that take a field from the heading above them."""
    numbers = iter(dice.sample(range(1000, 9999), 999))
    bodies = ("".join(f"paid {next(numbers)}\n" for _ in range(dice.randint(2, 90))) for _ in range(5))
    branches = zip(["Oslo", "Bern", "Rome", "Riga", "Lima"], bodies, strict=True)
    text = "".join(f"Branch {name}.\n{filler(dice, dice.choice([0, 0, 20]))}\n{body}" for name, body in branches)

    def read(text):
        branch, items = None, []
        for name, paid in re.findall(r"Branch (\w+)|paid (\d+)", text):
            branch = name or branch
            items += [{"branch": branch, "paid": int(paid)}] if paid else []
        return items

    return [{"branch": str | None, "paid": int}], text, read


def people(dice):
    """Items whose end a cut may take without making them invalid."""
    text = "".join(
        f"Name P{n}. {filler(dice, dice.choice([0, 8]))}{f'Call {7000 + n}. ' * dice.randint(0, 1)}" for n in range(50)
    )

    def read(text):
        found = re.findall(r"Name (\w+)\.(?:(?:(?!Name).)*?Call (\d+))?", text, re.S)
        return [{"name": name, "phone": phone or None} for name, phone in found]

    return [{"name": str, "phone": str | None}], text, read


def labels(dice):
    """Items that stand nowhere in the text."""
    text = "".join(dice.choice(["I love it. ", "I hate it. "]) + filler(dice, 2) for _ in range(80))
    return [str], text, lambda text: ["good" if each == "love" else "bad" for each in re.findall("love|hate", text)]


def names(dice):
    """Single values, which a model gives each time that they stand there, or once."""
    known, is_once = ["Acme Ltd", "Bolt Inc", "西湖公司", *(f"Firm {n}x" for n in range(9))], dice.random() < 0.5
    most = dice.choice([2, 60])
    text = "".join(f"We paid {dice.choice(known)}. {filler(dice, most)}" for _ in range(dice.choice([6, 40])))

    def read(text):
        found = re.findall("|".join(known), text)
        return list(dict.fromkeys(found)) if is_once else found

    return [str], text, read


def slipping(read, whole, dice):
    """A model that may skip or repeat the item next to a cut."""

    def answer(text):
        items = read(text)
        for edge, is_cut in ((0, not whole.startswith(text)), (-1, not whole.rstrip().endswith(text.rstrip()[-80:]))):
            if len(items) > 8 and is_cut and (slip := dice.random()) < 0.3:
                items.pop(edge) if slip < 0.15 else items.insert(edge, items[edge])
        return items

    return answer


def is_delivered(kind, seed, slips=False):
    dice = random.Random(seed)
    contract, text, read = kind(dice)
    model = slipping(read, text, dice) if slips else read
    try:
        outcome = Extractor(contract, Reads(model), split=dice.randint(300, 1200))(text)
    except ExtractionError as error:
        assert error.outcome.reason == "ambiguous"
        return False
    assert outcome.value == read(text), seed
    return True


@pytest.mark.parametrize("kind", [statement, clauses, orders, sections, people, labels, names])
def test_a_list_is_exact_or_falls_back(kind):
    delivered = sum(is_delivered(kind, seed) for seed in range(12))
    assert delivered >= (9 if kind is clauses else 12)  # only an item that is longer than a part is an excuse


@pytest.mark.parametrize("kind", [statement, sections, people, names])
def test_a_model_that_slips_at_the_cuts_makes_no_wrong_list(kind):
    assert sum(is_delivered(kind, seed, slips=True) for seed in range(12)) >= (1 if kind is statement else 9)
