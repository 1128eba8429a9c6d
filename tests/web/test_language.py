import re
from importlib.resources import files

import pytest
from playwright.sync_api import expect

from tests.review.shop import BAD, run
from tests.web.browser import at, show


@pytest.mark.parametrize("way", [{"locale": "zh-CN"}, {"options": "&language=zh"}], ids=["browser", "option"])
def test_the_page_and_its_report_speak_chinese(visit, ledger, way):
    run(ledger, {"甲": ("A1", BAD)})
    page = visit(**way)
    expect(page.locator("#title")).to_have_text("记录 甲")
    expect(at(page, "price")).to_contain_text("不能小于 0。")
    frame = "".join(page.locator("nav, #reason, #field, h2, #origin, #why, dialog").all_text_contents())
    assert re.findall("[A-Za-z]+", frame) == ["Price"]
    show(page, "report")
    expect(page.frame_locator("#report").locator("main")).to_contain_text("准确率尚未测量")
    page.get_by_role("button", name="English").click()
    expect(page.frame_locator("#report").locator("main")).to_contain_text("Accuracy is not measured")


def test_every_text_has_its_chinese():
    static = files("surefit.web") / "static"
    scripts = "".join(each.read_text("utf-8") for each in static.iterdir() if each.name.endswith(".js"))
    html = re.sub(r'translate="no">.*?</', "></", (static / "index.html").read_text("utf-8"))
    used = {*re.findall(r'\bt\("(.+?)"[,)]', scripts), *re.findall(r'(?:placeholder|aria-label|title)="(.+?)"', html)}
    used |= {text.strip() for text in re.findall(">([^<]+)<", html)} - {""}
    assert used == set(re.findall(r'^  "(.+?)":', (static / "chinese.js").read_text("utf-8"), re.MULTILINE))
