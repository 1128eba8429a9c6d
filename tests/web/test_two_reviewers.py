"""What one reviewer sees of another's work, and what becomes of typing that was not saved."""

from playwright.sync_api import expect

from surefit.ledger import Ledger
from surefit.ledger.erase import forget
from tests.review.shop import BAD, run
from tests.web.browser import decisions, expect_all_done, expect_row, serving, show

ROWS = {"007": ("A1 for 3", BAD), "008": ("A1 for 5", BAD)}


def correct(page, price):
    page.get_by_label("Price").fill(price)
    page.keyboard.press("Enter")


def test_a_save_that_comes_second_is_refused_and_offered_again(visit, ledger):
    run(ledger, ROWS)
    ann, bob = visit(), visit()
    bob.route("**/api/revision*", lambda route: route.abort())  # so that he learns of it only by saving
    ann.get_by_label("Your name").fill("Ann")
    bob.get_by_label("Price").fill("2")
    correct(ann, "1")
    expect_row(ann, "008")
    bob.keyboard.press("Enter")
    expect(bob.locator("#standing")).to_contain_text("Ann corrected this row")
    expect(bob.get_by_label("Price")).to_have_value("1")
    expect(bob.locator("#save")).to_be_disabled()
    assert len(decisions(ledger, "007")) == 1

    bob.get_by_role("button", name="Reopen").click()
    bob.get_by_role("button", name="Use mine").click()
    expect(bob.get_by_label("Price")).to_have_value("2")
    bob.locator("#save").click()
    expect_row(bob, "008")
    assert decisions(ledger, "007")[-1].value["price"] == 2


def test_old_typing_does_not_fill_a_row_that_another_has_corrected_and_reopened(visit, ledger):
    run(ledger, ROWS)
    ann, bob = visit(), visit()
    bob.get_by_label("Price").fill("2")
    correct(ann, "1")
    ann.get_by_role("button", name="Undo").click()
    expect(bob.locator("#standing")).to_contain_text("reopened this row")
    bob.keyboard.press("Enter")
    bob.reload()
    expect(bob.get_by_label("Price")).to_have_value("1")
    expect(bob.locator("#earlier :is(dt, dd)")).to_have_text(["Price", "2"])
    assert [each.action for each in decisions(ledger, "007")] == ["resolved", "reopened"]

    bob.get_by_role("button", name="Discard mine").click()
    bob.get_by_label("Price").fill("9")
    bob.get_by_role("button", name="Discard changes").click()
    bob.reload()
    expect(bob.get_by_label("Price")).to_have_value("1")
    expect(bob.locator("#earlier")).to_be_hidden()


def test_lists_counts_and_the_report_follow_anothers_saves(visit, ledger):
    run(ledger, ROWS)
    ann, bob, cleo = visit(), visit(), visit()
    show(cleo, "report")
    report = cleo.frame_locator("#report").locator("main")
    before = report.inner_text()
    bob.get_by_role("button", name="Skip").click()
    expect_row(bob, "008")
    bob.get_by_label("Price").fill("5")
    correct(ann, "3")
    expect(bob.locator("#rows b")).to_have_text(["008"])
    expect(bob.locator("nav .count")).to_have_text(["1", "1", "0", "0"])
    expect(report).not_to_have_text(before, use_inner_text=True)
    bob.keyboard.press("Enter")  # he was not disturbed
    expect_all_done(bob)


def test_typing_and_a_dismissals_reason_outlive_a_restart(browser, ledger):
    run(ledger, ROWS)
    with browser.new_context() as context:
        with serving(ledger) as address:
            (page := context.new_page()).goto(address)
            page.get_by_label("Price").fill("7")
            page.keyboard.press("Alt+x")
            page.keyboard.type("not ours")
        page.keyboard.press("Enter")
        expect(page.locator("#failure")).to_contain_text("What you typed is kept")
        page.close()
        with serving(ledger) as address:
            (page := context.new_page()).goto(address)
            expect(page.get_by_label("Price")).to_have_value("7")
            page.keyboard.press("Alt+x")
            expect(page.locator("#note")).to_have_value("not ours")


def test_typing_on_a_forgotten_row_leaves_the_browser(visit, ledger):
    run(ledger, ROWS)
    page = visit()
    page.get_by_label("Price").fill("7777")
    page.keyboard.press("Alt+ArrowDown")
    expect(page.locator("#title")).not_to_have_text("Row 007")
    page.get_by_label("Price").fill("8888")
    assert "7777" in page.evaluate("JSON.stringify(localStorage)")
    with page.expect_response("**/api/forgotten*"):
        forget(Ledger(ledger), ["007"])
    page.reload()
    expect(page.get_by_label("Price")).to_have_value("8888")
    assert "7777" not in page.evaluate("JSON.stringify(localStorage)")
