"""Saving, dismissing and undoing."""

import pytest
from playwright.sync_api import expect

from surefit import CheckError, Contract
from surefit.review import Queue
from tests.review.shop import BAD, GOOD, ORDERS, SCHEMA, run
from tests.web.browser import at, decisions, expect_all_done, expect_row, show

ROWS = {"007": ("A1 for 3", BAD), "008": ("hello", "Hello!"), "009": ("A1 for 5", BAD)}


def test_correcting_by_keyboard_goes_through_the_queue(visit, ledger):
    run(ledger, ROWS)
    page = visit()
    page.get_by_label("Your name").fill("王芳")
    page.locator("#rows a").first.click()
    price = page.get_by_label("Price")
    expect(price).to_be_focused()
    expect(at(page, "price")).to_contain_text("Must be at least 0.")

    page.get_by_label("Day").fill("2026-02-30")
    price.fill("cheap")
    price.press("Enter")
    expect(at(page, "day")).to_contain_text("Must be a real date")
    expect(at(page, "price")).to_contain_text("Must be a number")
    expect(price).to_have_value("cheap")

    page.get_by_label("Day").clear()
    price.fill("３。５")
    price.press("Enter")
    expect_row(page, "008")
    expect(page.locator("#total")).to_have_text("2")
    (saved,) = decisions(ledger, "007")
    assert (saved.value, saved.reviewer) == (GOOD, "王芳")

    page.get_by_label("Price").fill("1")
    page.keyboard.press("Enter")
    expect(at(page, "code")).to_contain_text("Please fill this in.")
    page.keyboard.press("Alt+ArrowDown")
    expect_row(page, "009")


def test_dismissing_and_undoing(visit, ledger):
    run(ledger, {1: ("hello", "Hello!")})
    page = visit()
    page.get_by_role("button", name="Dismiss…").click()
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_contain_text("Please give a reason.")
    page.keyboard.type("spam")
    page.keyboard.press("Enter")
    expect_all_done(page)
    page.get_by_role("button", name="Undo").click()
    expect_row(page, "1")
    assert [(each.action, each.note) for each in decisions(ledger, 1)] == [("dismissed", "spam"), ("reopened", "")]


def test_what_was_typed_outlives_an_outage(visit, ledger):
    run(ledger, ROWS)
    page = visit()
    page.get_by_label("Price").fill("7")
    page.context.set_offline(True)
    page.keyboard.press("Enter")
    expect(page.locator("#failure")).to_contain_text("Cannot reach surefit")
    page.context.set_offline(False)
    page.keyboard.press("Enter")
    expect_row(page, "008")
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
    expect_all_done(page)
    assert decisions(ledger, markup)[0].value == {markup: markup, "__proto__": None}

    show(page, "report")
    report = page.frame_locator("#report")
    expect(report.locator(".tile.fallback")).to_contain_text("100")
    expect(report.locator("#live")).to_have_count(0)


@pytest.mark.parametrize("way", ["click", "Enter"])
def test_a_double_press_does_not_save_the_next_row(visit, ledger, way):
    run(ledger, {1: ("A1 for 3", BAD), 2: ("A1 for 3.5", GOOD)})
    with Queue(ledger) as queue:
        queue.sample(1)  # a row with nothing marked, which one press would confirm
    page = visit()
    page.clock.install()
    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 60)
    press = page.locator("#save").click if way == "click" else lambda: page.keyboard.press("Enter")
    page.get_by_label("Price").fill("3")
    press()
    expect_row(page, 2)
    press()
    expect(page.locator("#failure")).to_contain_text("This is the next row")
    assert decisions(ledger, 2) == ()

    page.clock.run_for(1500)
    press()
    expect_all_done(page)
    assert decisions(ledger, 2)[0].value == GOOD


@pytest.mark.parametrize("price", ["3.5", "4"], ids=["unchanged", "another field changed"])
def test_saving_a_marked_value_takes_a_deliberate_act(visit, ledger, price):
    run(ledger, {1: ("no code here", GOOD)})
    page = visit()
    page.get_by_label("Price").fill(price)
    for _ in range(2):
        page.keyboard.press("Enter")
        expect(page.locator("#confirm")).to_be_focused()
    expect(at(page, "code")).to_contain_text("The text does not contain this value.")
    assert decisions(ledger, 1) == ()
    page.keyboard.press("Space")
    page.keyboard.press("Enter")
    expect_all_done(page)
    assert decisions(ledger, 1)[0].value == GOOD | {"price": float(price)}


def test_an_empty_form_is_not_saved_by_one_press_where_all_is_optional(visit, ledger):
    run(ledger, {1: ("hello", "Hello!")}, SCHEMA | {"required": []})
    page = visit()
    page.keyboard.press("Enter")
    expect(page.locator("#confirm")).to_be_visible()
    assert decisions(ledger, 1) == ()


def test_a_mark_follows_its_item_when_the_list_changes(visit, ledger):
    schema = {"type": "array", "items": {"type": "string", "x-quoted": True}}
    run(ledger, {1: ("tea and cake", ["tea", "coffee", "cake"])}, schema)
    page = visit()
    page.get_by_role("button", name="Remove").first.click()
    expect(page.locator(".invalid textarea")).to_have_value("coffee")
    page.get_by_role("button", name="Remove").first.click()
    expect(page.locator(".invalid")).to_have_count(0)
    page.locator("#save").click()
    expect_all_done(page)
    assert decisions(ledger, 1)[0].value == ["cake"]


def test_dismissing_takes_one_key_and_starts_with_no_reason(visit, ledger):
    run(ledger, ROWS)
    page = visit()
    page.keyboard.press("Alt+x")
    page.keyboard.type("spam")
    page.keyboard.press("Enter")
    expect_row(page, "008")
    page.keyboard.press("Alt+x")
    expect(page.locator("#note")).to_be_focused()
    expect(page.locator("#note")).to_have_value("")


def divides(value):
    if 10 / value["price"] < 1:
        raise CheckError("too dear for this shop", path="price")


def test_a_checks_refusal_is_at_its_field_and_its_crash_is_named(visit, ledger):
    contract = Contract(SCHEMA, checks=[divides])
    run(ledger, {1: ("A1", BAD)}, contract)
    page = visit(contract)
    page.get_by_label("Price").fill("20")
    page.get_by_label("Code").press("Enter")
    expect(at(page, "price")).to_contain_text("Too dear for this shop")
    expect(page.get_by_label("Price")).to_be_focused()
    page.get_by_label("Price").fill("0")
    page.keyboard.press("Enter")
    expect(page.locator("#failure")).to_contain_text("a check crashed")
    expect(page.locator("#failure")).to_contain_text("ZeroDivisionError")
    assert decisions(ledger, 1) == ()


def test_an_accepted_row_can_be_corrected(visit, ledger):
    run(ledger, {1: ("A1 for 35", GOOD)})
    page = visit()
    show(page, "accepted")
    expect(page.get_by_label("Price")).to_have_value("3.5")
    page.get_by_label("Price").fill("35")
    page.keyboard.press("Enter")
    expect(page.locator("[data-view=resolved] .count")).to_have_text("1")
    assert decisions(ledger, 1)[0].value == GOOD | {"price": 35}


def test_a_row_that_changed_since_its_correction_waits_filled_in(visit, ledger):
    run(ledger, {"a": ("A1 for 3", BAD)})
    with Queue(ledger) as queue:
        queue.resolve("a", GOOD)
    run(ledger, {"a": ("A1 for 4", BAD)})
    page = visit()
    expect(page.locator("#badge")).to_have_text("Changed since")
    expect(page.get_by_label("Price")).to_have_value("3.5")
    page.keyboard.press("Enter")
    page.locator("#confirm").check()
    page.keyboard.press("Enter")
    expect_all_done(page)
