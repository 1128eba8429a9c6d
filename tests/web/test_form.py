"""The form: what it shows, and what it stores."""

from datetime import date
from decimal import Decimal
from typing import Annotated, Literal
from uuid import uuid4

from playwright.sync_api import expect
from pydantic import BaseModel, Field

from surefit import Extractor, Quoted, Review
from surefit.ledger.audits import audit
from surefit.review import Queue
from surefit.testing import Scripted
from tests.review.shop import BAD, GOOD, run
from tests.web.browser import at, decisions, expect_all_done, expect_row


class Line(BaseModel):
    name: Annotated[str, Quoted]
    count: int = Field(gt=0)


class Address(BaseModel):
    street: str


class Card(BaseModel):
    kind: Literal["card"]
    digits: str


class Cash(BaseModel):
    kind: Literal["cash"]
    change: float


class Basket(BaseModel):
    serial: int
    total: Decimal
    size: Literal["S", "L"]
    gift: bool
    note: str
    coupon: str | None
    lines: list[Line]
    address: Address | None
    payment: Card | Cash
    tags: dict[str, int]
    inner: "Basket | None" = None


BASKET = {
    "serial": 12345678901234567891,
    "total": "0.10",
    "size": "M",
    "gift": False,
    "note": "one\r\ntwo",
    "coupon": "X",
    "lines": [{"name": "龙井", "count": 0}, {"name": "盖碗", "count": 2}],
    "address": None,
    "payment": {"kind": "cash", "change": 1},
    "tags": {},
    "colour": "red",
}


def test_the_form_follows_the_contract_and_keeps_digits(visit, ledger):
    run(ledger, {1: ("👨‍👩‍👧 𠮷野家要龙井😀和盖碗", BASKET)}, Basket)
    page = visit(Basket)
    expect(page.locator("mark")).to_have_text(["龙井", "盖碗"])
    expect(at(page, "lines[0].count")).to_contain_text("Must be more than 0")
    expect(page.get_by_label("Change", exact=True)).to_have_value("1")
    page.locator("mark").last.click()
    expect(page.get_by_label("Name", exact=True).last).to_be_focused()

    page.get_by_label("Total").fill("98765432109876543210.50")
    page.get_by_label("Size").select_option("L")
    page.get_by_label("Gift").select_option("Yes")
    page.get_by_label("Coupon").clear()
    page.get_by_role("button", name="Remove").first.click()
    page.get_by_role("button", name="Add").click()
    page.keyboard.type("茶巾")
    page.get_by_label("Address").check()
    page.get_by_label("Street").fill("文三路")
    page.get_by_label("Kind").first.select_option("Card")
    page.get_by_label("Digits").fill("0042")
    page.get_by_label("Tags").fill('{"a": ')
    page.keyboard.press("Control+Enter")
    expect(at(page, "tags")).to_contain_text("not valid JSON")
    page.get_by_label("Tags").fill('{"a": 1}')
    page.keyboard.press("Control+Enter")
    expect(at(page, "lines[1].count")).to_contain_text("Please fill this in.")
    page.reload()  # nothing typed is lost
    expect(at(page, "lines[1].count")).to_contain_text("Please fill this in.")
    page.get_by_label("Count").last.fill("3")
    page.keyboard.press("Enter")
    expect_all_done(page)
    assert decisions(ledger, 1)[0].value == {
        "serial": 12345678901234567891,
        "total": "98765432109876543210.50",
        "size": "L",
        "gift": True,
        "note": "one\r\ntwo",
        "coupon": None,
        "lines": [{"name": "盖碗", "count": 2}, {"name": "茶巾", "count": 3}],
        "address": {"street": "文三路"},
        "payment": {"kind": "card", "digits": "0042"},
        "tags": {"a": 1},
        "inner": None,
    }


def test_spans_in_a_chat_and_a_list_as_the_contract(visit, ledger):
    chat = [("system", "龙井"), ("user", "😀 你好"), ("assistant", "要龙井吗"), ("user", "😀 要龙井")]
    model = Scripted([{"name": "龙井", "count": 0}])
    extract = Extractor(list[Line], model, retries=0, fallback=Review(), ledger=ledger)
    extract([{"role": role, "content": content} for role, content in chat])
    page = visit(list[Line])
    expect(page.locator("mark")).to_have_count(1)
    expect(page.locator(".turn").last.locator("mark")).to_have_text("龙井")
    page.get_by_label("Count").fill("1")
    page.keyboard.press("Enter")
    expect_all_done(page)


def test_enter_that_picks_a_chinese_candidate_does_not_save(visit, ledger):
    run(ledger, {1: ("no code", GOOD)})  # the draft is valid, so any Enter that counted would save it
    page = visit()
    page.get_by_label("Code").clear()
    session = page.context.new_cdp_session(page)
    session.send("Input.imeSetComposition", {"text": "hang", "selectionStart": 4, "selectionEnd": 4})
    session.send("Input.dispatchKeyEvent", {"type": "rawKeyDown", "key": "Enter", "windowsVirtualKeyCode": 13})
    session.send("Input.insertText", {"text": "杭州"})
    session.send("Input.dispatchKeyEvent", {"type": "rawKeyDown", "key": "Enter", "windowsVirtualKeyCode": 229})
    page.keyboard.type("!")
    page.keyboard.press("Enter")
    expect_all_done(page)
    assert [each.value["code"] for each in decisions(ledger, 1)] == ["杭州!"]


class Booking(BaseModel):
    guest: str = Field(title="Name on the passport")
    invoice: bool = True
    currency: str = "CNY"
    floor: int | None = 3
    home: Address | None = None
    rooms: list[int] = Field(min_length=1)


def test_a_field_shows_what_will_be_stored(visit, ledger):
    run(ledger, {1: ("a booking", {"rooms": [4]})}, Booking)
    page = visit(Booking)
    expect(page.get_by_label("Invoice")).to_have_value("true")
    expect(page.get_by_label("Invoice").locator("option")).to_have_text(["Default: Yes", "Yes", "No"])
    expect(page.get_by_label("Floor")).to_have_value("3")
    page.get_by_label("Floor").clear()
    page.get_by_label("Currency").clear()
    expect(page.get_by_label("Currency")).to_have_attribute("placeholder", "Default: CNY")
    page.get_by_label("Name on the passport").fill("Ann")
    page.get_by_label("Invoice").press("Enter")  # Enter saves on a choice too
    expect_all_done(page)
    assert Booking(**decisions(ledger, 1)[0].value) == Booking(guest="Ann", floor=None, rooms=[4])


def test_titles_name_fields_everywhere_and_messages_are_plain(visit, ledger):
    run(ledger, {1: ("a booking", {"rooms": []})}, Booking)
    page = visit(Booking)
    expect(page.get_by_label("Home")).to_be_visible()  # not the name of its class
    expect(page.locator("#attempts li")).to_contain_text(["Name on the passport: Please fill this in."])
    expect(page.locator("#field")).to_contain_text("Name on the passport (1)")
    expect(at(page, "rooms").locator(".error")).to_have_text("Please add at least one.")


def test_a_text_of_spaces_is_empty(visit, ledger):
    run(ledger, {1: ("A1", BAD)})
    page = visit()
    page.get_by_label("Price").fill("3")
    page.get_by_label("Code").fill(" \u3000 ")
    page.keyboard.press("Enter")
    expect(at(page, "code")).to_contain_text("Please fill this in.")


def test_confirming_a_text_of_one_space_changes_nothing(visit, ledger):
    schema = {"type": "object", "properties": {"note": {"type": ["string", "null"]}, "size": {"type": "integer"}}}
    run(ledger, {1: ("one", {"note": " ", "size": 1}), 2: ("two", {"note": "\n", "size": 2})}, schema)
    page = visit(options="#view=accepted")
    page.keyboard.press("Enter")
    expect_row(page, 2)
    page.get_by_label("Size").fill("3")
    page.keyboard.press("Enter")
    expect(page.locator("[data-view=resolved] .count")).to_have_text("2")
    assert [decisions(ledger, id)[0].value for id in (1, 2)] == [{"note": " ", "size": 1}, {"note": "\n", "size": 3}]


class Ticket(BaseModel):
    seats: int = Field(gt=0)
    serial: str = Field(default_factory=lambda: uuid4().hex)
    tags: list[str] = Field(default_factory=list)


def test_a_default_factorys_value_is_seen_before_it_is_stored(visit, ledger):
    batch = run(ledger, {1: ("none", {"seats": 0}), 2: ("two", {"seats": 2})}, Ticket)
    with Queue(ledger) as queue:
        delivered = queue.find(2).value["serial"]
        queue.sample(1)
    page = visit(Ticket)
    page.get_by_label("Seats").fill("1")
    page.keyboard.press("Enter")
    expect(at(page, "serial")).to_contain_text("gets this default")
    shown = page.get_by_label("Serial").input_value()
    page.keyboard.press("Enter")
    expect_row(page, 2)
    assert decisions(ledger, 1)[0].value == {"seats": 1, "serial": shown} and len(shown) == 32

    page.reload()
    expect(page.get_by_label("Serial")).to_have_value(delivered)
    page.keyboard.press("Enter")
    expect_all_done(page)
    with Queue(ledger) as queue:
        assert audit(queue.ledger, batch.run.id).wrong == 0


class Payment(BaseModel):
    amount: Decimal
    rate: float
    count: int
    day: date


def test_numbers_and_dates_are_read_as_people_type_them(visit, ledger):
    run(ledger, {1: ("a payment", "Hello!")}, Payment)
    page = visit(Payment)
    for name, typed in {"Amount": "12。50", "Rate": "1,250", "Count": "1.000", "Day": "3/4/2026"}.items():
        page.get_by_label(name).fill(typed)
    expect(at(page, "amount")).to_contain_text("Stored as 12.5")
    for name, readings, meant in [
        ("Rate", "1.25", "０．５"),
        ("Count", "1 or 1000", "１２"),
        ("Day", "2026-03-04 or 2026-04-03", "2026/3/4"),
    ]:
        page.keyboard.press("Enter")
        expect(at(page, name.lower())).to_contain_text(f"This can be read as {readings}")
        page.get_by_label(name).fill(meant)
    page.keyboard.press("Enter")
    expect_all_done(page)
    assert Payment(**decisions(ledger, 1)[0].value) == Payment(amount="12.50", rate=0.5, count=12, day="2026-03-04")


def test_a_field_scrolls_to_its_mark_and_the_next_row_opens_at_its_top(visit, ledger):
    filler = "Nothing on this line.\n" * 200
    run(ledger, {1: (f"{filler}A1", BAD), 2: (f"{filler}A1 again", BAD)})
    page = visit()
    expect(page.locator("mark")).not_to_be_in_viewport()
    page.get_by_label("Code").focus()
    expect(page.locator("mark")).to_be_in_viewport()
    page.keyboard.press("Alt+ArrowDown")
    expect_row(page, 2)
    assert page.locator("#input").evaluate("input => input.scrollTop") == 0
