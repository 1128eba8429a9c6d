import json
import random
import re
from typing import Annotated

import pytest
from pydantic import BaseModel, Field

from surefit import CheckError, Contract, ContractError, EveryRow, ExtractionError, Extractor, Quoted
from surefit.batch import run_batch
from surefit.exchange import Reply, Stop
from surefit.replay import export, replay
from tests.documents.making import Reads, picture


class Line(BaseModel):
    name: str
    count: int
    price: float


class Invoice(BaseModel):
    items: Annotated[list[Annotated[Line, Quoted]], EveryRow, Field(description="The goods")]


FORMS = ["| {} | {} | {:,.2f} |", "{}    {}    {:,.2f}", "{},{},{:.2f}", "{}\t{}\t¥{:.2f}"]
END = "\n\nThank you."
NAMES = ["bolt", "nut", "steel pin", "washer", "螺丝", "垫圈"]
ROW = re.compile(rf"({'|'.join(NAMES)})\W+(\d+)\W+([\d,]+\.\d\d)")


def table(dice, rows=60, form=FORMS[0], prices=100_000):
    lines = ["Invoice", "", re.sub(r"¥?\{.*?\}", "{}", form).format("Goods", "Count", "Price")]
    for number in range(1, rows + 1):
        lines.append(form.format(dice.choice(NAMES), dice.randint(1, 9), dice.randint(1, prices) + 0.5))
        if number % 25 == 0:
            lines += [form.format("Subtotal", 999, 123456.78), "", f"Page {number // 25} of 9", ""]
    return "\n".join(lines) + END


def read(text):
    found = ROW.findall(text)
    return {"items": [{"name": a, "count": int(b), "price": float(c.replace(",", ""))} for a, b, c in found]}


def first_giving(answer, afterwards=read):
    """A model that gives this answer for the whole invoice, and reads any lines that it is then shown."""
    return Reads(lambda text: answer if text.endswith(END) else afterwards(text))


def failure(contract, model, text, **options):
    with pytest.raises(ExtractionError) as caught:
        Extractor(contract, model, **options)(text)
    return caught.value.outcome


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("seed", range(4))
def test_dropped_doubled_and_mixed_rows_are_mended(form, seed):
    dice = random.Random(seed)
    text = table(dice, form=form, prices=dice.choice([3, 100_000]))
    right = read(text)["items"]
    items = [dict(item) for item in right]
    if len({item["price"] for item in items}) > 3:
        one, other, doubled = dice.sample(items, 3)
        one["price"], other["price"] = other["price"], one["price"]
        items.insert(items.index(doubled), doubled)
    for _ in range(dice.randint(1, 4)):
        items.pop(dice.randrange(len(items)))
    outcome = Extractor(Invoice, first_giving({"items": items[: dice.choice([20, 99])]}))(text)
    assert outcome.data["items"] == right
    assert (outcome.status, outcome.attempts[0].reason) == ("rescued", "incomplete")


@pytest.mark.parametrize("form", FORMS)
def test_a_right_answer_costs_one_short_request_at_most(form):
    text = table(random.Random(0), form=form)
    for afterwards in (read, lambda _: read(text), lambda _: {"cannot_answer": True}):
        model = first_giving(read(text), afterwards)
        assert Extractor(Invoice, model, retries=0)(text).status == "first_pass"
        assert len(model.asked) == 2 and "Subtotal" in model.texts[1] and not ROW.search(model.texts[1])
    model = Reads(read)
    Extractor(Invoice, model)(table(random.Random(0), rows=20, form=form))
    assert len(model.asked) == 1


def test_a_model_that_only_repeats_itself_falls_back_with_the_lines_named():
    text = table(random.Random(0), rows=20)
    answer, lines = read(text), text.splitlines()[3:]
    first, second = answer["items"][:2]
    first["price"], second["price"] = second["price"], first["price"]
    del answer["items"][7]
    outcome = failure(Invoice, Reads(lambda _: answer), text)
    assert outcome.reason == "incomplete"
    assert [(each.code, each.expected) for each in outcome.problems] == [
        *(("row_mixed", lines[0]), ("row_mixed", lines[1]), ("row_missing", lines[7]))
    ]


@pytest.mark.parametrize("denial", [{"items": []}, {"cannot_answer": True}])
def test_the_rest_of_a_table_cannot_be_denied(denial):
    text = table(random.Random(0))
    outcome = failure(Invoice, first_giving({"items": read(text)["items"][:10]}, lambda _: denial), text)
    assert (outcome.reason, len(outcome.problems), len(outcome.data["items"])) == ("incomplete", 50, 10)


def test_a_missing_row_is_shown_the_period_that_dates_it():
    rows = "\n".join(f"| {day} Dec | Shop | {100 + day}.50 |" for day in range(16, 30))
    text = f"From 15 December 2025 to 14 January 2026\n\nYour account\nMoney out\nIn pounds\nBy date\n{rows}{END}"

    def spent(shown):
        year = 2025 if "2025" in shown else 2027
        return [{"on": f"{year}-12-{day}", "sum": float(sum)} for day, sum in re.findall(r"(\d+) Dec \D+(\S+)", shown)]

    contract = {"type": "array", "items": {"type": "object"}, "x-every-row": True}
    assert Extractor(contract, first_giving(spent(text)[:-1], spent))(text).data == spent(text)


def test_a_question_that_took_a_retry_replays(ledger, tmp_path):
    text = table(random.Random(0))
    right, replies = read(text)["items"], [{"items": []}]
    model = first_giving({"items": right[:10]}, lambda shown: replies.pop() if replies else read(shown))
    [outcome] = run_batch(Extractor(Invoice, model), [text], ledger=ledger)
    assert (outcome.data["items"], len(model.asked)) == (right, 3)
    export(ledger, tmp_path / "set.jsonl")
    assert replay(tmp_path / "set.jsonl", Invoice).changes == []


def test_a_row_that_one_part_doubles_in_an_overlap_counts_once():
    text = table(random.Random(3), rows=24)
    for row in read(text)["items"][8:18]:
        slips = [row]

        def answer(shown, slips=slips):
            items = read(shown)["items"]
            if slips and slips[0] in items:
                items.insert(items.index(slips[0]), slips.pop())
            return {"items": items}

        assert Extractor(Invoice, Reads(answer), split=400)(text).data == read(text)


def test_an_empty_list_is_held_to_the_table_too():
    text = table(random.Random(1))
    schema = {"properties": {"items": {"type": ["array", "null"], "items": {"type": "object"}, "x-every-row": True}}}
    for empty in ({"items": []}, {"items": None}, {}):
        assert Extractor(schema, first_giving(empty))(text).value == read(text)


def test_a_table_of_words_alone():
    text = "Invoice\n| 品名 | 备注 |\n| 螺丝 | 急 |\n| 垫圈 | 无 |\n| 扳手 | 无 |" + END

    def names(text):
        return re.findall(r"\| (\w+) \| [急无]", text)

    assert Extractor(Annotated[list[str], EveryRow], first_giving(["垫圈"], names))(text).value == names(text)


def test_a_row_goes_to_the_order_that_it_stands_under():
    class Order(BaseModel):
        number: int
        items: Annotated[list[Line], EveryRow]

    def orders(text):
        found = re.findall(r"Order (\d+)\n((?:(?!Order).)*)", text, re.S)
        return [{"number": int(number), **read(body)} for number, body in found]

    text = "Invoice\n" + "".join(f"Order {70 + n}\n" + f"nut 1 {n}1.50\nbolt 2 {n}2.50\n" for n in range(1, 4)) + END
    answer = orders(text)
    del answer[1]["items"][0]
    assert Extractor(list[Order], first_giving(answer, orders))(text).data == orders(text)
    assert failure(list[Order], first_giving(answer[:2], orders), text).reason == "incomplete"


def test_rows_are_added_before_a_total_is_patched_to_suit_the_rest():
    text = table(random.Random(2))
    right = read(text)["items"]

    def adds_up(value):
        if len(value["items"]) != value["rows"]:
            raise CheckError("is not the number of items", path="rows")

    contract = Contract({"items": Annotated[list[Line], EveryRow], "rows": int}, checks=[adds_up])
    model = first_giving({"items": right[1:], "rows": 60})
    assert Extractor(contract, model)(text).data == {"items": right, "rows": 60}
    assert not any('"rows" was' in each for each in model.texts)


def test_it_works_with_split():
    text = table(random.Random(3), rows=200)
    lost = read(text)["items"][100:200:30]

    def answer(shown):
        items = read(shown)["items"]
        return {"items": [item for item in items if len(items) < 9 or item not in lost]}

    outcome = Extractor(Invoice, Reads(answer), split=1500)(text)
    assert (outcome.data, outcome.status) == (read(text), "rescued")
    for index, item in enumerate(outcome.data["items"]):
        span = outcome.spans[f"items[{index}].name"]
        assert read(text[span.start : text.find("|\n", span.end)])["items"][0] == item


def test_it_works_with_continuing_and_patching():
    text = table(random.Random(4))
    right = read(text)["items"]
    given = [*right[:10], *right[11:20], right[20] | {"count": "many"}, *right[21:]]
    whole, replies = json.dumps({"items": given}, ensure_ascii=False), []
    replies += [Reply(whole[: whole.index(str(given[40]["price"]))], stop=Stop.LENGTH), {"items": given[39:]}]
    replies += [{"items.19": right[20]}]
    model = Reads(lambda shown: replies.pop(0) if replies else read(shown))
    assert Extractor(Invoice, model, retries=3)(text).data == {"items": right}


def test_a_run_resumes_from_the_ledger(ledger):
    text = table(random.Random(5))
    model = first_giving({"items": read(text)["items"][5:]})
    for retries, requests in ((1, 2), (2, 0)):
        model.asked.clear()
        [outcome] = run_batch(Extractor(Invoice, model, retries=retries), [text], ledger=ledger)
        assert (outcome.data, outcome.status, len(model.asked)) == (read(text), "rescued", requests)


def test_a_wrong_use_is_refused(tmp_path):
    for spec in ({"name": Annotated[str, EveryRow]}, {"type": "array", "items": {}, "x-everyrow": True}):
        with pytest.raises(ContractError, match=r"no list|x-every-row"):
            Extractor(spec, Reads(read))
    picture("nut").save(path := tmp_path / "a.png")
    with pytest.raises(ContractError, match="OCR"):
        Extractor(Annotated[list[str], EveryRow], Reads(lambda _: []))(path)


@pytest.mark.parametrize("given", [["螺栓"], ["bolt", "nut", "screw"]])
def test_an_item_that_stands_in_no_row_cannot_be_vouched_for(given):
    outcome = failure(Annotated[list[str], EveryRow], Reads(lambda text: given), "bolt\nnut")
    assert (outcome.reason, outcome.problems[0].code) == ("incomplete", "row_unknown")
