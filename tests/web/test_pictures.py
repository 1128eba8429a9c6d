import base64
import io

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
