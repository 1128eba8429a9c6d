"""The input beside the form, and the places of the form's values in it."""

import pytest
from playwright.sync_api import expect

from surefit import Extractor, Review
from surefit.batch import run_batch
from surefit.review import Queue
from surefit.testing import Scripted
from surefit.web.evidence import Places
from tests.review.shop import BAD, GOOD, SCHEMA, run
from tests.web.browser import at
from tests.web.test_marks import LINES


def test_an_unquoted_value_is_stepped_through_from_its_label_and_follows_an_edit(visit, ledger):
    text = "😀 Deposit: 1,200.00\nPrice: 1200\nPaid 1.2k, then 35 on 4 March 2026"
    run(ledger, {1: (text, {"code": "A1", "price": 1200, "day": "2026-03-04"})})
    page = visit()
    expect(page.locator("#places")).to_contain_text("Not found")
    page.get_by_label("Day").focus()
    expect(page.locator("mark.current")).to_have_text("4 March 2026")
    page.get_by_label("Price").focus()
    expect(page.locator("#places")).to_contain_text("Place 2 of 3")
    expect(page.locator("mark.current")).to_have_text("1200")
    page.get_by_label("Place before").click()
    expect(page.locator("mark.current")).to_have_text("1,200.00")
    page.get_by_label("Price").fill("35")
    expect(page.locator("mark.current")).to_have_text("35")


@pytest.mark.parametrize(
    ("text", "key", "described", "first"),
    [
        ("Subtotal 80\nSub total 80\nTotal: 80", "total", "", 2),
        ("Net 80 Tax 80 Total 80", "taxAmount", "", 1),
        ("金额 80\n价税合计：¥80\n税额 80", "total", "价税合计，以元计", 1),
        ("| Debit | Credit | Balance |\n| 3 | 4 | 5 |\n| 80 | 80 | 80 |", "credit", "", 1),
        ("Deposit\n80\nAmount due\n80", "amount_due", "", 1),
        ("80 and 80", "total", "", 0),
    ],
)
def test_the_first_place_is_the_one_beside_the_label(ledger, text, key, described, first):
    schema = {"type": "object", "properties": {key: {"type": "number", "maximum": 1, "description": described}}}
    run(ledger, {1: (text, {key: 80})}, schema)
    with Queue(ledger) as queue:
        assert Places(queue.ledger, queue.find(1), {key: 80}).of(key)["first"] == first


def test_frames_follow_a_removed_item(visit, ledger):
    answer = [{"name": "tea", "count": 0}, {"name": "cake", "count": 2}, {"name": "bun", "count": 2}]
    run(ledger, {1: ("tea 2\ncake 2\nbun 2", answer)}, LINES)
    page = visit()
    page.get_by_role("button", name="Remove").first.click()
    expect(page.locator("mark")).to_have_text(["cake", "bun"])
    at(page, "[1].count").get_by_label("Count").focus()
    expect(page.locator("#places")).to_contain_text("Place 3 of 3")
    page.locator("mark", has_text="cake").click()
    expect(at(page, "[0].name").get_by_label("Name")).to_be_focused()


def test_entering_a_field_leaves_a_text_where_the_reviewer_has_scrolled_it(visit, ledger):
    run(ledger, {1: ("A1\n" + "Nothing on this line.\n" * 200, BAD)})
    page = visit()
    page.locator("#input").evaluate("input => input.scrollTop = 3000")
    page.get_by_label("Code").click()
    expect(page.locator("mark.current")).to_be_attached()
    assert page.locator("#input").evaluate("input => input.scrollTop") == 3000
    page.get_by_role("button", name="Go there").click()
    expect(page.locator("mark.current")).to_be_in_viewport()


def test_a_rows_other_cells_and_a_calls_context_are_shown(visit, ledger):
    extract = Extractor(SCHEMA, Scripted(BAD, BAD), retries=0, fallback=Review(), ledger=ledger)
    run_batch(extract, [{"id": "a", "text": "A1", "shop": "<b>North</b>", "floor": 2}], ledger=ledger)
    extract("A1 again", context={"customer": {"tier": "gold"}})
    page = visit()
    expect(page.locator("#cells :is(dt, dd)")).to_have_text(["shop", "<b>North</b>", "floor", "2"])
    page.get_by_role("button", name="Skip").click()
    expect(page.locator("#cells :is(h2, dt, dd)")).to_have_text(["The call's context", "customer", '{"tier": "gold"}'])


def test_a_changed_row_shows_what_it_was_when_it_was_corrected(visit, ledger):
    extract = Extractor(SCHEMA, Scripted(BAD), retries=0, fallback=Review(), ledger=ledger)
    extract("A1", id="a", context={"shop": "North", "floor": 2})
    Queue(ledger).resolve("a", GOOD)
    extract("A1", id="a", context={"shop": "South", "floor": 2})
    expect(visit().locator("#before :is(dt, dd)")).to_have_text(["shop", "North"])
