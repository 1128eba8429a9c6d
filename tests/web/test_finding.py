"""Views, search, filters and addresses."""

from playwright.sync_api import expect

from surefit import Extractor
from surefit.batch import run_batch
from surefit.calibration import calibrate
from surefit.review import Queue
from surefit.testing import Scripted
from tests.calibration.support import SPEC, Guesser, rows
from tests.review.shop import BAD, GOOD, ORDERS, SCHEMA, run
from tests.web.browser import at, decisions, expect_all_done, expect_row, show

ROWS = {"a": ("A1 龙井", BAD), "b": ("A1 普洱", BAD), "c": ("hello", "Hello!"), "d": ("A1 铁观音", GOOD)}


def test_filters_and_paging(visit, ledger):
    run(ledger, {n: (f"A1 number {n}", BAD if n else "Hello!") for n in range(60)})
    page = visit()
    listed = page.locator("#rows li")
    expect(listed).to_have_count(50)
    listed.last.click()
    page.get_by_role("button", name="Skip").click()
    expect_row(page, "50")
    expect(listed).to_have_count(60)
    page.reload()  # at a row past the first page
    expect(listed).to_have_count(60)
    page.get_by_label("Filter by field").select_option(label="Price (59)")
    expect_row(page, "1")
    page.get_by_role("button", name="Show more").click()
    expect(listed).to_have_count(59)
    page.get_by_label("Search by id or text").fill("no such words")
    expect(page.get_by_role("heading", name="Nothing matches")).to_be_visible()


def test_a_decided_row_is_found_again_and_is_back_at_once_when_reopened(visit, ledger):
    run(ledger, ROWS)
    with Queue(ledger) as queue:
        queue.resolve("a", GOOD)
        queue.dismiss("c", "a greeting")
    run(ledger, ROWS)  # which merges the correction
    page = visit()
    expect(page.locator("nav .count")).to_have_text(["1", "1", "1", "1"])
    show(page, "dismissed")
    expect(page.locator("#standing")).to_contain_text("a greeting")
    page.get_by_label("Search by id or text").fill("龙井")
    expect(page.locator("nav .count")).to_have_text(["0", "1", "0", "0"])
    show(page, "resolved")
    expect(page.get_by_label("Price")).to_have_value("3.5")
    expect(page.get_by_label("Price")).to_be_disabled()
    page.get_by_role("button", name="Reopen").click()
    expect(page.locator("nav .count")).to_have_text(["1", "0", "0", "0"])
    expect(page.locator("#rows b")).to_have_text(["a"])
    expect(page.get_by_label("Price")).to_be_editable()


def test_each_row_has_an_address(visit, browser, ledger):
    run(ledger, ROWS)
    page = visit()
    page.locator("#rows a", has_text="普洱").click()
    expect_row(page, "b")
    with browser.new_page() as other:
        other.goto(page.url)
        expect_row(other, "b")
    page.go_back()
    expect_row(page, "a")


def test_a_reload_keeps_row_filters_errors_and_typing_even_after_a_rerun(visit, ledger):
    run(ledger, ROWS)
    page = visit()
    page.get_by_label("Filter by reason").select_option("schema")
    expect(page.locator("#rows li")).to_have_count(2)
    page.get_by_role("button", name="Skip").click()
    expect_row(page, "b")
    page.get_by_label("Price").fill("dear")
    page.keyboard.press("Enter")
    expect(at(page, "price")).to_contain_text("Must be a number")
    run(ledger, dict(reversed(ROWS.items())), instructions="Be exact.")
    page.reload()
    expect_row(page, "b")
    expect(page.get_by_label("Filter by reason")).to_have_value("schema")
    expect(page.get_by_label("Price")).to_have_value("dear")
    expect(at(page, "price")).to_contain_text("Must be a number")


def test_arrow_keys_on_a_filter_stay_there(visit, ledger):
    run(ledger, ROWS)
    page = visit()
    reasons = page.get_by_label("Filter by reason")
    reasons.press("ArrowDown")
    expect(page.locator("#rows li")).to_have_count(2)
    expect(reasons).to_be_focused()
    page.keyboard.press("ArrowDown")
    expect_row(page, "c")
    expect(reasons).to_be_focused()


def test_field_counts_follow_the_chosen_reason(visit, ledger):
    run(ledger, ROWS | {"e": ("no code", GOOD)})
    page = visit()
    expect(page.locator("#field option")).to_have_text(["Any field", "Price (2)", "Code (1)"])
    page.get_by_label("Filter by reason").select_option("ungrounded")
    expect(page.locator("#field option")).to_have_text(["Any field", "Code (1)"])


def test_a_contract_for_one_task_leaves_the_others_open(visit, ledger, tmp_path):
    run(ledger, {1: ("an order", {"total": 0, "day": "2026-01-05"})}, ORDERS)
    (tmp_path / "teas.csv").write_text("id,text\n2,A1 for 3\n")
    run_batch(Extractor(SCHEMA | {"title": "Tea"}, Scripted(BAD), retries=0), tmp_path / "teas.csv", ledger=ledger)
    page = visit(ORDERS)
    expect(page.locator("#rows i")).to_have_text(["Order", "Tea"])
    page.get_by_label("Filter by task").select_option("Tea")
    expect(page.locator("#source")).to_have_text("Tea · teas.csv")
    page.get_by_label("Price").fill("3")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="Nothing matches")).to_be_visible()
    assert decisions(ledger, 2)[0].value["price"] == 3


def test_on_a_phone_the_list_and_the_row_take_turns(visit, ledger):
    run(ledger, {"a": ROWS["a"]})
    page = visit(viewport={"width": 390, "height": 800})
    page.get_by_role("button", name="List").click()
    page.locator("#rows a").click()
    expect(page.locator("#save")).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    page.get_by_label("Price").fill("3")
    page.keyboard.press("Enter")
    expect_all_done(page)


def test_the_least_sure_rows_come_first_with_their_doubtful_fields_marked(visit, ledger):
    calibration = calibrate(Extractor(SPEC, Guesser()), rows(150), max_error=0.1)
    batch = run_batch(Extractor(SPEC, Guesser(), calibration=calibration), rows(20, start=200), ledger=ledger)
    doubts = sorted((min(outcome.confidence.values()), id) for id, outcome in batch.items() if outcome.reason)
    assert doubts != sorted(doubts, key=lambda doubt: doubt[1])
    page = visit(SPEC)
    expect(page.locator("#rows b")).to_have_text([str(id) for _, id in doubts])
    expect(page.locator(".doubtful label")).to_have_text(["Count"])
    expect(page.get_by_label("Count")).to_be_focused()


def test_rows_that_come_while_the_queue_is_empty_are_shown(visit, ledger):
    run(ledger, {"d": ROWS["d"]})
    page = visit()
    expect_all_done(page)
    run(ledger, ROWS)
    show(page, "waiting")
    expect_row(page, "a")


def test_the_field_filter_names_each_tasks_own_field(visit, ledger):
    for task, title in [("orders", "Unit price"), ("rents", "Monthly rent")]:
        schema = {"title": task, "type": "object", "properties": {"price": {"minimum": 0, "title": title}}}
        run(ledger, {task: (task, {"price": -1})}, schema)
    page = visit()
    page.get_by_label("Filter by field").select_option(label="Unit price · orders (1)")
    expect(page.locator("#rows b")).to_have_text(["orders"])
    expect(page.locator("#field option:checked")).to_have_text("Unit price (1)")
