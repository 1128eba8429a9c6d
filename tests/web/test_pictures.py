import base64
import io
from email.message import EmailMessage

from playwright.sync_api import expect

from surefit import Extractor, Review
from surefit.batch import run_batch
from surefit.testing import Scripted
from tests.documents.making import pdf, picture, printed
from tests.review.shop import BAD, SCHEMA


def test_a_field_turns_to_its_page_and_frames_its_value(visit, ledger, tmp_path):
    (folder := tmp_path / "orders").mkdir()
    file = pdf(folder / "order.pdf", "Dear shop,", {"drawn": printed("Please send A1", y=100)})
    run_batch(Extractor(SCHEMA, Scripted(BAD), retries=0), folder, ledger=ledger)
    page = visit()
    expect(page.locator("#pager")).to_contain_text("Page 1 of 2")
    page.get_by_label("Code").focus()
    expect(page.locator("#pager")).to_contain_text("Page 2 of 2")
    expect(page.locator(".box")).to_be_in_viewport()
    box, sheet = (page.locator(name).bounding_box() for name in (".box", "#sheet"))
    assert box["y"] < sheet["y"] + sheet["height"] * (1 - 103 / 792) < box["y"] + box["height"]

    file.unlink()
    page.reload()
    expect(page.locator("#sheet")).to_contain_text("may have been moved")
    expect(page.locator("mark")).to_have_text("A1")


def test_a_chats_image_is_shown(visit, ledger):
    picture("A1").save(saved := io.BytesIO(), "PNG")
    url = f"data:image/png;base64,{base64.b64encode(saved.getvalue()).decode()}"
    model = Scripted(BAD)
    model.takes_images = True
    extract = Extractor({"price": str}, model, retries=0, fallback=Review(), ledger=ledger)
    extract([{"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}])
    expect(visit().locator("#sheet img")).to_have_js_property("naturalWidth", 640)


def test_an_amount_is_framed_at_each_of_its_places_and_after_an_edit(visit, ledger, tmp_path):
    (folder := tmp_path / "orders").mkdir()
    pdf(folder / "order.pdf", "Deposit 1,250.00", "Price 1,250.00", "Due on 4 March 2026: 99")
    run_batch(Extractor(SCHEMA, Scripted(BAD | {"price": 1250}), retries=0), folder, ledger=ledger)
    page = visit()
    for act, number in [
        (page.get_by_label("Price").focus, 2),
        (lambda: page.keyboard.press("Alt+p"), 1),
        (lambda: page.get_by_label("Day").fill("2026/3/4"), 3),
    ]:
        act()
        expect(page.locator("#pager")).to_contain_text(f"Page {number} of 3")
        expect(page.locator(".box")).to_be_in_viewport()
    page.get_by_label("Day").clear()
    expect(page.locator(".box")).to_have_count(0)


def test_an_encrypted_file_says_that_it_is_one(visit, ledger, tmp_path):
    (folder := tmp_path / "orders").mkdir()
    for name, password in [("a", "right"), ("b", "other")]:
        pdf(folder / f"{name}.pdf", "Please send A1", password=password)
    run_batch(Extractor(SCHEMA, Scripted(BAD), retries=0, password="right"), folder, ledger=ledger)
    page = visit(locale="zh-CN")
    expect(page.locator("#sheet")).to_contain_text("已加密")
    page.locator("#skip").click()
    expect(page.locator("#why")).to_contain_text("已加密")


def test_what_was_not_read_is_named(visit, ledger, tmp_path):
    (folder := tmp_path / "mail").mkdir()
    mail = EmailMessage()
    mail["From"], mail["Subject"] = "shop@example.com", "Order"
    mail.set_content("Please send A1")
    mail.add_attachment(b"\0\1", maintype="application", subtype="octet-stream", filename="plan.dwg")
    (folder / "order.eml").write_bytes(mail.as_bytes())
    run_batch(Extractor(SCHEMA, Scripted(BAD), retries=0), folder, ledger=ledger)
    expect(visit(locale="zh-CN").locator("#unread li")).to_contain_text("附件 plan.dwg")
