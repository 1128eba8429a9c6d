from contextlib import ExitStack
from decimal import Decimal
from typing import Annotated, Literal

import pytest
from playwright.sync_api import expect
from pydantic import BaseModel, Field

from surefit import Extractor, Quoted, Review
from surefit.review import Queue
from surefit.testing import Scripted
from tests.review.shop import BAD, GOOD, ORDERS, run
from tests.web.browser import chromium, serving

ROWS = {"007": ("A1 for 3", BAD), "008": ("hello", "Hello!"), "009": ("A1 for 5", BAD)}


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser, ledger):
    """Opens the page, and afterwards checks that it raised no error, broke no policy and asked no other server."""
    faults = []
    with ExitStack() as stack:

        def visit(contract=None):
            address = stack.enter_context(serving(ledger, contract))
            page = stack.enter_context(browser.new_page())
            page.on("pageerror", lambda error: faults.append(error))
            page.on("console", lambda line: "Failed to load" in line.text or faults.append(line.text))
            page.on(
                "request",
                lambda request: request.url.startswith(address.partition("?")[0]) or faults.append(request.url),
            )
            page.goto(address)
            expect(page.locator("#total")).not_to_be_empty()
            return page

        yield visit
    assert faults == []


def decisions(ledger, id):
    with Queue(ledger) as queue:
        return queue.find(id).decisions


def at(page, path):
    return page.locator(f'[data-path="{path}"]')


def test_correcting_by_keyboard_goes_through_the_queue(visit, ledger):
    run(ledger, ROWS)
    page = visit()
    page.get_by_label("Your name").fill("王芳")
    page.locator("#rows button").first.click()
    price = page.get_by_label("Price")
    expect(price).to_be_focused()
    expect(at(page, "price")).to_contain_text("Must be at least 0, not -1.")

    page.get_by_label("Day").fill("2026-02-30")
    price.fill("1,234")
    price.press("Enter")
    expect(at(page, "day")).to_contain_text("Must be a real date")
    expect(at(page, "price")).to_contain_text("Must be a plain number")
    expect(price).to_have_value("1,234")

    page.get_by_label("Day").clear()
    price.fill("３。５")
    price.press("Enter")
    expect(page.locator("#title")).to_have_text("Row 008")
    expect(page.locator("#total")).to_have_text("2")
    (saved,) = decisions(ledger, "007")
    assert (saved.value, saved.reviewer) == (GOOD, "王芳")

    page.keyboard.press("Enter")  # an empty form is no answer
    expect(at(page, "code")).to_contain_text("Please fill this in.")
    page.keyboard.press("Alt+ArrowDown")
    expect(page.locator("#title")).to_have_text("Row 009")


def test_dismissing_and_undoing(visit, ledger):
    run(ledger, {1: ("hello", "Hello!")})
    page = visit()
    page.get_by_role("button", name="Dismiss…").click()
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_contain_text("Please give a reason.")
    page.keyboard.type("spam")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="All done")).to_be_visible()
    page.get_by_role("button", name="Undo").click()
    expect(page.locator("#title")).to_have_text("Row 1")
    assert [(each.action, each.note) for each in decisions(ledger, 1)] == [("dismissed", "spam"), ("reopened", "")]


def test_filters_and_paging(visit, ledger):
    run(ledger, {n: (f"A1 number {n}", BAD if n else "Hello!") for n in range(60)})
    page = visit()
    rows = page.locator("#rows li")
    expect(rows).to_have_count(50)
    rows.last.click()
    page.get_by_role("button", name="Skip").click()
    expect(page.locator("#title")).to_have_text("Row 50")
    expect(rows).to_have_count(60)
    page.get_by_label("Filter by field").select_option(label="Price (59)")
    expect(page.locator("#title")).to_have_text("Row 1")
    page.get_by_role("button", name="Show more").click()
    expect(rows).to_have_count(59)
    page.get_by_label("Filter by reason").select_option(label="No answer given (1)")
    expect(page.get_by_role("heading", name="Nothing matches")).to_be_visible()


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
    expect(page.get_by_label("Change")).to_have_value("1")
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
    page.get_by_label("Count").last.fill("3")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="All done")).to_be_visible()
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
    expect(page.get_by_role("heading", name="All done")).to_be_visible()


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
    expect(page.get_by_role("heading", name="All done")).to_be_visible()
    assert [each.value["code"] for each in decisions(ledger, 1)] == ["杭州!"]


def test_two_reviewers_cannot_silently_overwrite_each_other(visit, ledger):
    run(ledger, ROWS)
    ann, bob = visit(), visit()
    for page, name, price in ((ann, "Ann", "1"), (bob, "Bob", "2")):
        page.get_by_label("Your name").fill(name)
        page.get_by_label("Price").fill(price)
    ann.keyboard.press("Enter")
    expect(ann.locator("#title")).to_have_text("Row 008")
    bob.keyboard.press("Enter")
    expect(bob.locator("#standing")).to_contain_text("Ann corrected this row")
    expect(bob.get_by_role("button", name="Save")).to_be_disabled()
    assert len(decisions(ledger, "007")) == 1

    bob.get_by_role("button", name="Reopen").click()
    expect(bob.locator("#standing")).to_contain_text("Bob reopened")
    expect(bob.get_by_label("Price")).to_have_value("2")
    bob.get_by_role("button", name="Save").click()
    expect(bob.locator("#title")).to_have_text("Row 008")
    assert decisions(ledger, "007")[-1].value["price"] == 2


def test_what_was_typed_outlives_an_outage(visit, ledger):
    run(ledger, ROWS)
    page = visit()
    page.get_by_label("Price").fill("7")
    page.context.set_offline(True)
    page.keyboard.press("Enter")
    expect(page.locator("#failure")).to_contain_text("Cannot reach surefit")
    page.context.set_offline(False)
    page.keyboard.press("Enter")
    expect(page.locator("#title")).to_have_text("Row 008")
    assert decisions(ledger, "007")[0].value["price"] == 7


def test_checks_speak_in_the_form_and_need_the_contract(visit, ledger):
    run(ledger, {1: ("an order", {"total": 0, "day": "2026-01-04"})}, ORDERS)
    page = visit()
    expect(page.locator("#locked")).to_contain_text("--schema")
    expect(page.get_by_role("button", name="Save")).to_be_disabled()
    page = visit(ORDERS)
    page.get_by_label("Total").fill("5")
    page.keyboard.press("Enter")
    expect(page.locator("#form")).to_contain_text("The shop is closed on Sundays")


def test_markup_stays_text_in_the_queue_and_the_report(visit, ledger):
    markup = '<u id="live">x</u>'
    schema = {"type": "object", "properties": {markup: {"enum": [markup], "description": markup}, "__proto__": {}}}
    run(ledger, {markup: (markup, {markup: f"{markup}!", "__proto__": None})}, schema)
    page = visit()
    for place in ("#title", "#rows", "#input", "#attempts", "#form"):
        expect(page.locator(place)).to_contain_text(markup)
    expect(page.locator("#live")).to_have_count(0)
    page.locator("#form select").select_option(index=1)
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("heading", name="All done")).to_be_visible()
    assert decisions(ledger, markup)[0].value == {markup: markup, "__proto__": None}

    page.get_by_role("button", name="Report").click()
    report = page.frame_locator("#report")
    expect(report.locator(".tile.fallback")).to_contain_text("100")
    expect(report.locator("#live")).to_have_count(0)
