from playwright.sync_api import expect

from surefit.ledger import Ledger
from tests.review.shop import BAD, GOOD, run
from tests.web.browser import show


def test_the_tab_follows_the_latest_run_and_compares(visit, ledger):
    Ledger(ledger).close()
    page = visit()
    report = page.frame_locator("#report")
    show(page, "report")
    expect(page.get_by_role("heading", name="No runs yet")).to_be_visible()
    expect(page.locator("#report")).to_be_hidden()
    for number, instructions in enumerate(["", "Be exact."], 1):
        run(ledger, {1: ("A1", BAD)}, instructions=instructions)
        page.evaluate("dispatchEvent(new Event('focus'))")  # as on coming back from the terminal
        expect(report.locator("h1")).to_contain_text(f"Run {number}")
    page.get_by_label("Compare with").select_option("1")
    expect(report.locator("main")).to_contain_text("Differs in the prompt")
    page.reload()
    expect(report.get_by_role("heading", name="Beside run 1")).to_be_visible()


def test_on_a_phone_no_column_is_out_of_sight(visit, ledger):
    run(ledger, {1: ("A1", BAD), 2: ("A1 too", GOOD)})
    page = visit(options="#view=report&compare=1", viewport={"width": 390, "height": 800})
    report = page.frame_locator("#report")
    expect(report.get_by_role("heading", name="Beside run 1")).to_be_visible()
    rights = [cell.bounding_box() for cell in report.locator("td:visible").all()]
    assert max(box["x"] + box["width"] for box in rights) <= 390
