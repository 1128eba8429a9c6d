import datetime
import json
import pickle
import re
from decimal import Decimal
from itertools import pairwise
from typing import Annotated, Literal

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, Field

from surefit import Agent, CheckError, Contract, ContractError, Extractor, Quoted
from surefit.batch import run_batch
from surefit.exchange import Reply, Stop
from surefit.split.cutting import cut
from surefit.testing import Scripted
from tests.documents.making import Reads, opened, pdf, picture

FILLER = "Nothing of note is said in this sentence. " * 30


class Item(BaseModel):
    name: Annotated[str, Quoted]
    count: Annotated[int, Quoted]


class Order(BaseModel):
    items: list[Item]


class Invoice(BaseModel):
    customer: str
    total: Annotated[Decimal, Quoted] = Field(description="the final amount")
    currency: Literal["EUR", "USD"] = "EUR"
    notes: list[str] = Field(min_length=1)


PLANTED = re.compile(r"Send (?P<count>\d+) of (?P<name>[a-z ]+)\.|请发(?P<名>\w+?)共(?P<数>\d+)件。")
ENGLISH = [
    "The weather was fine. ",
    "It takes 5 days. ",
    "A nut is small. ",
    "\n",
    "\n\n",
    "and so on, " * 12 + "it ends. ",
]
CHINESE = ["今天天气很好。", "他说：“明天再谈。”", "\n", "\n\n", "双方继续协商，" * 15 + "终于结束。"]


def planted(text):
    """Each item, with the places of its name and its count."""
    for found in PLANTED.finditer(text):
        name, count = ("name", "count") if found["name"] else ("名", "数")
        yield {"name": found[name], "count": int(found[count])}, found.span(name), found.span(count)


def order_in(text):
    return {"items": [item for item, _, _ in planted(text)]}


def invoice_in(text):
    def last(pattern):
        return (re.findall(pattern, text) or [None])[-1]

    total = last(r"[Tt]otal is ([\d.]+\d)")
    notes = re.findall(r"Note: (\w+)\.", text)
    return {"customer": last(r"Bill (\w+)\."), "total": total and Decimal(total), "notes": notes}


def failing(contract, function, text, **options):
    model = Reads(function)
    [outcome] = run_batch(Extractor(contract, model, split=600, **options), [text])
    return outcome, model


def texts_of(fillers, form, names):
    items = st.builds(form.format, name=st.sampled_from(names), count=st.sampled_from([1, 5, 120]))
    return st.lists(st.one_of(st.sampled_from(fillers), items), min_size=20, max_size=120).map("".join)


TEXTS = texts_of(ENGLISH, "Send {count} of {name}. ", ["bolt", "steel bolt", "nut"]) | texts_of(
    CHINESE, "请发{name}共{count}件。", ["螺丝", "螺丝刀", "垫圈"]
)


@settings(max_examples=30, deadline=None)
@given(TEXTS, st.integers(120, 900), st.booleans())
@example("".join(ENGLISH[int(at)] for at in "00000445050004355"), 424, False)  # the next part is itself the bridge
def test_planted_items_come_back_once_each_in_order_with_exact_spans(text, size, is_quoted):
    contract = Order if is_quoted else {"items": [{"name": str, "count": int}]}
    outcome = Extractor(contract, Reads(order_in), split=size)(text + " The end.")
    assert outcome.data == order_in(text)
    for index, (_, name, count) in enumerate(planted(text) if is_quoted else ()):
        assert (outcome.spans[f"items[{index}].name"], outcome.spans[f"items[{index}].count"]) == (name, count)


@given(st.text("ab1 ,.\n|。，字", max_size=600), st.integers(2, 200))
def test_parts_are_no_longer_than_asked_and_leave_nothing_out(text, size):
    parts = cut(text, size)
    assert all(len(part.text(text)) <= size for part in parts)
    assert all(one.start < other.start for one, other in pairwise(parts))
    covered = {offset for part in parts for offset in range(part.start, part.end)}
    assert all(each.isspace() for offset, each in enumerate(text) if offset not in covered)


@pytest.mark.parametrize("unit", ["Mr. Li paid 3.50 for it. ", "他说：“三点五元。”", "One. Two.\nThree.\n\n"])
def test_parts_overlap_and_hold_whole_sentences_or_paragraphs(unit):
    parts = cut(unit * 200, 500)
    assert all(part.start % len(unit) == 0 == part.end % len(unit) for part in parts)
    assert all(other.start < one.end for one, other in pairwise(parts))


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("| Item | 2025 | 2026 |\n|---|---|---|", "| part {0} | {0} | 7 |"),
        ("| 品名 | 备注 |", "| 螺丝 | 无 |"),
        ("Item\tCount", "part\t{0}"),
        ("item,count,price", "part,{0},1.50"),
        ("Description Count Price", "Steel bolt, large {0} $1,200.50"),
    ],
)
def test_a_tables_header_goes_into_each_part_of_it(header, row):
    rows = [row.format(number) for number in range(200)]
    text = "\n".join(["An order follows.", "", header, *rows, "", FILLER])
    *inside, last = (part.text(text) for part in cut(text, 500))
    inside = [each for each in inside[1:] if set(each.split("\n")) & set(rows)]
    assert len(inside) > 2
    assert all(each.startswith(header + "\n") and each.split("\n")[header.count("\n") + 1] in rows for each in inside)
    assert header not in last


def test_a_first_row_that_passes_for_a_header_counts_once():
    names = [a + b + c for a in "abcde" for b in "fghij" for c in "klmno"]
    text = "\n".join(f"| {name} | yes |" for name in names)
    outcome = Extractor(
        list[Annotated[str, Quoted]], Reads(lambda text: re.findall(r"\| (\w+) \| yes", text)), split=300
    )(text)
    assert outcome.value == [text[slice(*span)] for span in outcome.spans.values()] == names


def test_single_values_come_from_wherever_they_stand_with_their_pages(tmp_path):
    filler = FILLER.replace(". ", ".\n")
    path = pdf(tmp_path / "a.pdf", "Bill Acme. Note: urgent.", filler, filler, "Bill ACME. The total is 1200.10 now.")
    outcome = Extractor(Invoice, Reads(invoice_in), split=600)(path)
    assert outcome.value == Invoice(customer="Acme", total="1200.10", notes=["urgent"])
    assert (str(outcome.value.total), outcome.spans["total"].page, outcome.status) == ("1200.10", 4, "first_pass")


@pytest.mark.parametrize("nothing", [{}, {"cannot_answer": True}, {"customer": "", "total": None, "notes": None}])
def test_a_part_may_say_in_any_way_that_it_holds_nothing(nothing):
    text = f"{FILLER}Bill Acme. Note: late. The total is 15. {FILLER}"
    outcome, model = failing(Invoice, lambda text: invoice_in(text) if "Acme" in text else nothing, text)
    assert outcome.value == Invoice(customer="Acme", total=15, notes=["late"])
    assert len(model.asked) == len(cut(text, 600))


def test_where_no_part_holds_anything_the_row_abstains():
    assert failing(Invoice, invoice_in, FILLER)[0].reason == "abstained"
    assert failing(Order, order_in, FILLER)[0].value == Order(items=[])


RIVALS = f"Bill Acme. Note: late. The total is 100. {FILLER * 2}Corrected, the total is 120. {FILLER}"


def test_one_request_that_shows_the_passages_settles_rivals():
    outcome, model = failing(Invoice, invoice_in, RIVALS)
    assert outcome.value.total == 120
    assert outcome.spans["total"] == (RIVALS.index("120"), RIVALS.index("120") + 3)
    assert len(model.asked) == len(cut(RIVALS, 600)) + 1
    assert re.search(r"total is 100\..*Corrected, the total is 120\..*total: 100 or 120", model.texts[-1], re.DOTALL)


@pytest.mark.parametrize("settling", [{"total": None}, {"total": 110}, Reply("No idea.")])
def test_rivals_that_stay_unsettled_are_ambiguous(settling):
    outcome, _ = failing({"total": int}, lambda text: settling if "passages" in text else total_in(text), RIVALS)
    assert (outcome.reason, outcome.problems[0].path) == ("ambiguous", "total")
    assert "100, 120" in outcome.problems[0].message


def total_in(text):
    return {"total": invoice_in(text)["total"]}


def test_the_whole_is_validated_and_checked_and_no_part_is():
    seen = []

    def few(order):
        seen.append(len(order.items))
        return len(order.items) < 3

    text = FILLER.join(["Send 1 of nut. "] * 3)
    assert failing(Contract(Order, checks=[few]), order_in, text)[0].reason == "check"
    assert seen == [3]
    outcome, _ = failing(Invoice, invoice_in, f"Bill Acme. {FILLER}The total is 15.")
    assert (outcome.reason, outcome.problems[0].path) == ("schema", "notes")


def test_a_bad_reply_repeats_its_part_alone_and_a_failed_part_fails_the_row():
    text = f"Send 1 of nut. {FILLER}Send 5 of bolt. {FILLER}"
    invented = {"items": [{"name": "screw", "count": 5}]}
    outcome, model = failing(Order, lambda text: invented if "bolt" in text else order_in(text), text, retries=1)
    assert outcome.reason == "ungrounded"
    assert outcome.problems[0].message.startswith("characters ")
    assert not any("cannot_answer" in each for each in model.texts)
    assert len(model.asked) == len(parts := cut(text, 600)) + sum("bolt" in part.text(text) for part in parts)


def test_an_item_that_one_part_saw_only_in_part_is_completed():
    class Person(BaseModel):
        name: Annotated[str, Quoted]
        phone: str | None = None

    def people(text):
        return [
            {"name": name, "phone": phone or None} for name, phone in re.findall(r"Name (\w+)\.(?: Call (\d+))?", text)
        ]

    text = "".join(f"Name P{number}. Call {7000 + number}. " for number in range(60))
    for size in (200, 211, 222):
        assert Extractor(list[Person], Reads(people), split=size)(text).data == people(text)


def test_a_set_holds_each_item_once_and_nested_objects_and_maps_are_joined():
    class Party(BaseModel):
        name: str
        city: str

    class Deal(BaseModel):
        tags: set[str]
        buyer: Party
        seller: Party | None
        fees: dict[str, int]

    def deal(text):
        buyer = {"name": "Acme" if "Acme" in text else None, "city": "Oslo" if "Oslo" in text else None}
        fees = {name: int(fee) for name, fee in re.findall(r"(\w+) costs (\d)", text)}
        return {"tags": re.findall(r"#(\w+)", text), "buyer": buyer, "seller": None, "fees": fees}

    outcome, _ = failing(Deal, deal, f"Acme #new, post costs 2. {FILLER} Oslo #new #big, tax costs 3.")
    assert outcome.value == Deal(
        tags={"new", "big"}, buyer=Party(name="Acme", city="Oslo"), seller=None, fees={"post": 2, "tax": 3}
    )


def test_an_object_whose_fields_hang_on_a_condition_is_one_value():
    schema = {
        "type": "object",
        "properties": {"kind": {"enum": ["card", "cash"]}},
        "if": {"properties": {"kind": {"const": "card"}}},
        "then": {"properties": {"digits": {"type": "integer"}}},
    }
    payment = {"kind": "card", "digits": 4711}
    assert failing(schema, lambda text: payment if "4711" in text else None, f"{FILLER}Card 4711.")[0].data == payment


def test_scanned_pages_are_split_too(tmp_path):
    path = pdf(tmp_path / "a.pdf", picture("one"), "Send 1 of nut.", picture("two"), picture("three"))

    class Sees(Reads):
        def send(self, request):
            self.function = lambda text: ["nut"] * ("nut" in text) + ["scan"] * len(request.messages[-1].images)
            return super().send(request)

    model = Sees(None)
    assert Extractor(list[str], model, split=3000)(path).value == ["scan", "nut", "scan", "scan"]
    assert sorted(len(request.messages[-1].images) for request in model.asked) == [0, 1, 1, 1, 2]


@pytest.mark.parametrize("fragment", [[], [{"name": "nut", "count": None}], [{"name": "nu", "count": None}]])
@pytest.mark.parametrize("is_misread", [False, True])
def test_an_item_across_two_scans_is_kept_or_the_call_falls_back(tmp_path, fragment, is_misread):
    path = pdf(tmp_path / "a.pdf", picture("one", ground="red"), picture("two", ground="blue"))
    bolt, nut, cog = ({"name": name, "count": 1} for name in ("bolt", "nut", "cog"))
    pin, again = {"name": "pin", "count": 1}, {"name": "pm" if is_misread else "pin", "count": 1}
    by_redness = {(True,): [bolt, *fragment], (False,): [cog, pin], (True, False): [bolt, nut, cog, again]}

    class Sees(Reads):
        def send(self, request):
            colors = (opened(each).convert("RGB").getcolors(2**24) for each in request.messages[-1].images)
            pages = tuple(max(each, key=lambda pair: pair[0] * (min(pair[1]) < 99))[1][0] > 99 for each in colors)
            return Reply(json.dumps(by_redness[pages]))

    extract = Extractor([{"name": str, "count": int | None}], Sees(None), split=3000, fallback=lambda _: [])
    assert extract(path).value == ([] if "'nu'" in str(fragment) else [bolt, nut, cog, pin])


def test_adding_split_pays_only_for_the_long_rows(ledger):
    model = Reads(lambda text: Reply(stop=Stop.INPUT_TOO_LONG) if len(text) > 700 else order_in(text))
    rows = ["Send 1 of nut.", f"{FILLER}Send 5 of bolt."]
    _, too_long = run_batch(Extractor(Order, model), rows, ledger=ledger)
    assert "split=" in too_long.problems[0].message
    for size, is_new in ((600, True), (600, False), (500, True), (600, False)):
        model.asked.clear()
        batch = run_batch(Extractor(Order, model, split=size), rows, ledger=ledger)
        assert ([each.data for each in batch], bool(model.asked)) == ([order_in(row) for row in rows], is_new)
        assert rows[0] not in model.texts


def test_a_part_is_shown_only_the_examples_that_fit_beside_it():
    examples = [(text, order_in(text)) for text in ("Send 1 of pin.", f"{FILLER}Send 1 of cog.")]
    for options in ({}, {"nearest": 2}):
        _, model = failing(Order, order_in, FILLER, examples=examples, **options)
        assert [each.content for each in model.asked[0].messages[1:-1:2]] == ["Send 1 of pin."]


def test_a_split_task_survives_a_pickle():
    extractor = pickle.loads(pickle.dumps(Extractor(Order, Reads(order_in), split=600)))
    assert pickle.loads(pickle.dumps(extractor.plan)).ask.size
    assert extractor(FILLER + "Send 5 of bolt.").value.items == [Item(name="bolt", count=5)]


def test_a_wrong_use_of_split_is_refused():
    with pytest.raises(ContractError, match="number of characters"):
        Extractor(Order, Scripted(), split=True)

    def look_up(name: str) -> str:
        return name

    with pytest.raises(ContractError, match="agent"):
        Agent(Order, Scripted(), tools=[look_up], split=600)


def test_an_item_that_fails_after_the_merge_is_patched_from_its_own_passage():
    text = "".join(f"Send {1000 + number} of nut. " for number in range(300))

    def is_positive(order):
        if wrong := [f"items[{index}]" for index, item in enumerate(order["items"]) if item["count"] < 0]:
            raise CheckError("a count cannot be negative", path=wrong)

    def answer(text):
        if '"items.150" was' in text:
            return {"items.150": {"name": "nut", "count": 1150}}
        return json.loads(json.dumps(order_in(text)).replace("1150", "-1150"))

    model = Reads(answer)
    contract = Contract({"items": [{"name": str, "count": int}]}, checks=[is_positive])
    assert Extractor(contract, model, split=1000)(text).data == order_in(text)
    assert "Send 1150 of nut." in model.texts[-1] and len(model.texts[-1]) < 1500


def test_a_part_on_a_later_page_is_given_the_tables_header_and_not_the_running_head():
    pages = ["\n".join(f"2026-02-{day:02} Shop {page}{day}.25 90{day}.50" for day in range(1, 29)) for page in range(3)]
    pages[0] = f"Date Details Withdrawn Balance\n{pages[0]}"
    text = "\n\n".join(f"Northern Bank statement of account\n{page}" for page in pages)
    assert all("Withdrawn" in part.text(text) for part in cut(text, 500))


def test_a_cut_falls_before_a_heading():
    text = "".join(f"第{number}条\n\n" + "双方继续协商。\n\n" * 9 for number in range(40))
    assert all(text[part.end : part.end + 1] in ("第", "") for part in cut(text, 500))


@pytest.mark.parametrize(
    "period",
    [
        "Statement period: 15 December 2025 to 14 January 2026",
        "Start date: 15 December 2025\nEnd date: 14 January 2026",
        "From 15 December 2025 to 14 January 2026\nStatement issued 20 January 2026\nHotel, 3 to 5 July 2025",
    ],
)
def test_a_part_is_shown_the_period_that_dates_its_rows(period):
    rows = "\n".join(f"{day % 14 + 1:02} Jan Shop {100 + day}.50" for day in range(90))
    text = f"{period}\nDate Details Amount\n{rows}"

    def answer(text):
        return [{"on": f"2026-01-{day}", "sum": float(sum)} for day, sum in re.findall(r"(\d+) Jan Shop (\S+)", text)]

    contract = [{"on": Annotated[datetime.date, Quoted], "sum": float}]
    assert Extractor(contract, Reads(answer), split=600)(text).data == answer(text)


@pytest.mark.parametrize("size", [190, 200])
def test_a_group_that_the_text_has_twice_is_kept_twice(size):
    def answer(text):
        groups = re.findall(r"## Depot (\w+)([^#]*)", text)
        return [
            {"depot": name, "rows": [{"name": "bolt", "count": 10}] * body.count("| 10 |")} for name, body in groups
        ]

    sizes = [(0, 30), (1, 1), (2, 3), (3, 1), (0, 3), (1, 1), (6, 1), (7, 30), (0, 20)]
    text = "".join(f"## Depot D{name}x\n" + "| bolt | 10 |\n" * rows + "\n" for name, rows in sizes)
    word = Annotated[str, Quoted]
    contract = [{"depot": word, "rows": [{"name": word, "count": Annotated[int, Quoted]}]}]
    assert Extractor(contract, Reads(answer), split=size)(text).data == answer(text)


def settling_on_the_first(answer):
    """A model that reads a part with `answer`, and picks the first rival when it is asked to choose."""

    def read(text):
        rival = re.search(r"^- (\S+): (.*?) or ", text, re.MULTILINE)
        return {rival[1]: json.loads(rival[2])} if rival else answer(text)

    return read


PAYMENTS = f"Pay Acme. Pay Bolt. {FILLER}Pay Cog. {FILLER}"


@pytest.mark.parametrize(
    ("field", "kind", "text", "answer"),
    [
        ("number_of_payments", int, PAYMENTS, lambda text: text.count("Pay")),
        ("payment_count", int, PAYMENTS, lambda text: text.count("Pay") or None),
        ("付款次数", int, f"1. Pay Acme. {FILLER}1. Pay Cog.", lambda text: text.count("Pay")),
        ("paymentCount", int, f"2 or 1. Pay Acme. Pay Bolt. {FILLER}1. Pay Cog.", lambda text: text.count("Pay")),
        ("total", int, f"Pay 5. Pay 7. {FILLER}Pay 8. Pay 4.", lambda text: 12 if "Pay" in text else 0),
        ("sum_of_payments", int, f"Pay 500. {FILLER}Pay 500.", lambda text: 500 if "Pay" in text else None),
        ("付款之和", int, f"Pay 500. {FILLER}Pay 700.", lambda text: int(text.partition("Pay")[2][:4] or 0)),
        ("summary", str, PAYMENTS, lambda text: "Two are paid." if "Acme" in text else None),
        ("摘要", str, PAYMENTS, lambda text: f"付款{text.count('Pay')}笔。"),
    ],
)
def test_what_sums_up_one_part_does_not_pass_for_the_whole(field, kind, text, answer):
    outcome, _ = failing({field: kind}, settling_on_the_first(lambda text: {field: answer(text)}), text)
    assert (outcome.reason, outcome.problems[0].path) == ("ambiguous", field)
    assert "sums up one part" in outcome.problems[0].message


@pytest.mark.parametrize(
    ("field", "kind", "said", "value", "times", "otherwise"),
    [
        ("payment_count", int, "Pay Acme. Pay Bolt.", 2, 1, 0),
        ("number_of_days", int, "Give 30 days of notice.", 30, 2, None),
        ("payment_count", int, "Pay Acme. Pay Bolt.", 2, 1, None),
        ("number_of_days", int, "Pay within a fortnight.", 14, 1, None),
        ("number_of_nights", int, "Stay 3 nights.", 3, 2, None),
        ("数量", int, "购买打印机5台。", 5, 2, None),
        ("guest_count", Annotated[int, Quoted], "We are 3.", 3, 2, None),
        ("months", int, "It runs for two years.", 24, 2, None),
        ("total", int, "It comes to 1.2万.", 12000, 2, None),
        ("total_cents", int, "It comes to $1,200.10.", 120010, 1, None),
        ("摘要", str, "摘要：差旅费。", "差旅费", 1, None),
        ("penalty", str, "Late? Pay double.", "The buyer pays twice as much if it is late", 1, None),
    ],
)
def test_a_fact_that_a_part_states_holds_for_the_whole(field, kind, said, value, times, otherwise):
    text = f"{said} {FILLER}" * times
    outcome, _ = failing({field: kind}, lambda text: {field: value if said in text else otherwise}, text)
    assert outcome.data == {field: value}


@pytest.mark.parametrize(
    ("field", "values"),
    [
        ("number_of_days", {"Give 30 days of notice.": 30, "Goods are kept for 60 days.": 60}),
        ("sum_of_payments", {"In all, 1,200 is due.": 1200, "The first payment is 500.": 500}),
        ("term_months", {"It runs for two years.": 24, "A trial may last half a year.": 6}),
        (
            "buyer",
            {
                "买方：杭州远山贸易有限公司。": "Hangzhou Yuanshan Trading Co., Ltd.",
                "远山贸易盖章。": "Yuanshan Trading Company Limited",
            },
        ),
    ],
)
def test_a_fact_that_the_model_settled_is_no_sum(field, values):
    def answer(text):
        return {field: next((value for said, value in values.items() if said in text), None)}

    first = next(iter(values.values()))
    outcome, _ = failing({field: type(first)}, settling_on_the_first(answer), f" {FILLER}".join(values))
    assert outcome.value == {field: first}


@pytest.mark.parametrize("at", range(0, 30, 4))
def test_a_yes_is_settled_on_the_whole_part_that_gave_it(at):
    text = FILLER[: 42 * at] + "争议提交仲裁。" + FILLER[42 * at :]
    outcome, _ = failing({"has_arbitration": bool}, lambda text: {"has_arbitration": "仲裁" in text}, text)
    assert outcome.value == {"has_arbitration": True}


def test_every_part_is_shown_a_title_that_states_the_period():
    def answer(text):
        return [f"2026-03-{day}" for day in re.findall(r"03-(\d\d) \|", text)]

    text = "2026年3月对账单\n\n| 日期 | 金额 |\n" + "".join(f"| 03-{10 + n // 5} | {100 + n}.00 |\n" for n in range(90))
    outcome, _ = failing(list[Annotated[datetime.date, Quoted]], answer, text)
    assert outcome.data == answer(text)


@pytest.mark.parametrize(
    "titles",
    [
        "| Northern Bank |  |  |  |\n",
        "| 2026年3月对账单 |  |  |  |\n| 户名 | 王小文 |  |  |\n| 账号 | 4471 |  |  |\n",
    ],
)
def test_each_part_of_a_sheet_is_shown_the_header_under_its_titles(titles):
    header, shown = "| Ref | Details | Paid out | Paid in |", []
    rows = [f"| {number} | Rent | 410.00 |  |" for number in range(60)]
    rows[20] = "| none | Waived | nil | nil |"

    def model(messages):
        shown.append(messages[-1]["content"])
        return '{"items": []}'

    Extractor({"items": [str]}, model, split=500)(titles + "\n".join([header, *rows]))
    assert len(shown) > 3
    assert all(header in text for text in shown)
