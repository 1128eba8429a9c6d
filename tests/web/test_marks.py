"""Where a problem shows, and for how long."""

from decimal import Decimal

from playwright.sync_api import expect
from pydantic import BaseModel, Field

from surefit import CheckError, Contract, Extractor, Review
from surefit.testing import Scripted
from tests.review.shop import run
from tests.web.browser import at, decisions, expect_all_done

LINE = {"name": {"type": "string", "x-quoted": True}, "count": {"type": "integer", "minimum": 1}}
LINES = {"type": "array", "items": {"type": "object", "properties": LINE, "required": list(LINE)}}


class Stay(BaseModel):
    nights: int = Field(alias="nightCount")
    total: Decimal = Field(decimal_places=2)
    guests: int = Field(gt=0)
    extras: dict[str, int]


def is_paid(stay):
    if stay.total < 10 * stay.nights:
        raise CheckError("too many nights for this total", path="nights")


def test_a_mark_stays_with_its_item_when_another_has_the_same_value(visit, ledger):
    def has_no_second(names):
        if len(names) > 2:
            raise CheckError("the second is too much", path="[1]")

    contract = Contract({"type": "array", "items": {"type": "string"}}, checks=[has_no_second])
    run(ledger, {1: ("tea, tea, tea", ["tea", "tea", "tea"])}, contract)
    page = visit()  # with no contract, so that the check does not run again
    page.get_by_role("button", name="Remove").first.click()
    for _ in range(2):
        expect(page.locator(".invalid")).to_have_attribute("data-path", "[0]")
        page.reload()
    at(page, "[0]").get_by_label("Value").fill("cake")
    expect(page.locator(".invalid")).to_have_count(0)


def test_all_kinds_come_in_one_save_and_a_checks_message_goes_with_its_cause(visit, ledger):
    contract = Contract(Stay, checks=[is_paid])
    run(ledger, {1: ("a stay", "Hello!")}, contract)
    page = visit(contract)
    for name, typed in {"Extras": "{", "Total": "1.2345", "Guests": "0", "NightCount": "1,000"}.items():
        page.get_by_label(name).fill(typed)
    page.keyboard.press("Enter")
    said = ["can be read as 1 or 1000", "at most 2 digits after the point", "more than 0", "not valid JSON"]
    expect(page.locator(".invalid > .error")).to_contain_text(said)

    for name, typed in {"Extras": "{}", "Total": "5", "Guests": "1", "NightCount": "3"}.items():
        page.get_by_label(name).fill(typed)
    page.keyboard.press("Enter")
    expect(at(page, "nightCount")).to_contain_text("Too many nights")
    with page.expect_response(lambda response: response.status == 422):
        page.get_by_label("Guests").fill("2")
    expect(at(page, "nightCount")).to_contain_text("Too many nights")
    page.get_by_label("Total").fill("30")
    expect(page.locator(".invalid")).to_have_count(0)


def test_of_800_items_the_three_that_need_a_reviewer_are_shown(visit, ledger):
    right = [{"name": f"part-{number}", "count": number % 7 + 1} for number in range(800)]
    text = "\n".join(f"| {each['name']} | {each['count']} |" for each in right)
    answer = [each | {"count": -5} if number in (17, 400, 799) else each for number, each in enumerate(right)]
    run(ledger, {1: (text, answer)}, LINES)
    page = visit()
    expect(page.get_by_label("Count", exact=True)).to_have_count(2 + 3)
    for number in (17, 400, 799):
        field = at(page, f"[{number}].count").get_by_label("Count")
        expect(field).to_be_focused()
        expect(field).to_be_in_viewport()
        expect(page.locator("mark.near")).to_have_text(f"part-{number}")
        expect(page.locator("mark.near")).to_be_in_viewport()
        field.fill(str(right[number]["count"]))
        page.keyboard.press("Alt+n")
    page.get_by_role("link", name="Show items 3 to 17").click()
    expect(at(page, "[2].name").get_by_label("Name")).to_be_focused()
    page.locator("mark", has_text="part-600").click()
    expect(at(page, "[600].name").get_by_label("Name")).to_be_focused()
    page.keyboard.press("Enter")
    expect_all_done(page)
    assert decisions(ledger, 1)[0].value == right


def test_the_lines_that_gave_no_item_stay_named_while_they_are_added(visit, ledger):
    right = [
        {"name": name, "count": count} for count, name in enumerate(["tea", "cake", "bun", "pie", "jam", "egg"], 1)
    ]
    text = "\n".join(f"| {each['name']} | {each['count']} |" for each in right)
    model = Scripted(right[:1] + right[2:4] + right[5:], *["I cannot say."] * 3)
    Extractor(LINES | {"x-every-row": True}, model, retries=0, fallback=Review(), ledger=ledger)(text)
    page = visit()
    expect(page.locator("#badge")).to_have_text("Rows missing")
    page.get_by_role("button", name="Add").click()
    page.keyboard.type("cake")
    expect(page.locator("#form .error span")).to_contain_text(["this line: | cake | 2 |", "this line: | jam | 5 |"])
