import re
from datetime import datetime, time
from decimal import Decimal
from importlib.resources import files

import pytest
from playwright.sync_api import expect
from pydantic import AwareDatetime, BaseModel, Field

from surefit.review.wording import REASONS, SENTENCES
from surefit.scaffold import from_fields
from tests.review.shop import BAD, run
from tests.web.browser import at, decisions, show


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


class Trip(BaseModel):
    fare: Decimal = Field(max_digits=4)
    plate: str = Field(pattern=r"^[A-Z]\d{3}$")
    leaves: datetime
    opens: time
    lands: AwareDatetime


def test_a_chinese_reviewer_meets_no_english_and_types_times_freely(visit, ledger):
    run(ledger, {1: ("行程", "你好")}, Trip)
    page = visit(Trip, locale="zh-CN", timezone_id="Asia/Shanghai")
    times = {"Leaves": "2026/3/4 14:30", "Opens": "9:30", "Lands": "2026年3月4日 下午４点半"}
    for name, typed in (times | {"Fare": "12345", "Plate": "甲"}).items():
        page.get_by_label(name).fill(typed)
    expect(at(page, "lands")).to_contain_text("将保存为 2026-03-04T16:30:00+08:00")
    page.keyboard.press("Enter")
    expect(page.locator(".invalid > .error")).to_have_text(["总共最多 4 位数字。", "格式不对，应形如 A000。"])
    page.get_by_label("Fare").fill("12")
    page.get_by_label("Plate").fill("B123")
    page.keyboard.press("Enter")
    expect(page.locator("#total")).to_have_text("0")
    saved = decisions(ledger, 1)[0].value
    assert [saved[name.lower()] for name in times] == ["2026-03-04T14:30:00", "09:30:00", "2026-03-04T16:30:00+08:00"]


def test_the_times_of_a_schema_from_init_are_read_too(visit, ledger):
    run(ledger, {1: ("行程", "你好")}, from_fields("opens:time, sent:datetime"))
    page = visit()
    page.get_by_label("Opens").fill("9：30")
    page.get_by_label("Sent").fill("2026/3/4 14:30")
    page.keyboard.press("Enter")
    expect(page.locator("#total")).to_have_text("0")
    assert decisions(ledger, 1)[0].value == {"opens": "09:30", "sent": "2026-03-04T14:30"}


def test_every_reason_has_its_name():
    words = (files("surefit.web") / "static/words.js").read_text("utf-8")
    assert set(re.findall(r"(\w+): t", re.search(r"(?s)const REASONS.*?};", words)[0])) == REASONS.keys()


def test_every_text_has_its_chinese():
    static = files("surefit.web") / "static"
    scripts = "".join(each.read_text("utf-8") for each in static.iterdir() if each.name.endswith(".js"))
    html = re.sub(r'translate="no">.*?</', "></", (static / "index.html").read_text("utf-8"))
    used = {*re.findall(r'\bt\("(.+?)"[,)]', scripts), *re.findall(r'(?:placeholder|aria-label|title)="(.+?)"', html)}
    used |= {text.strip() for text in re.findall(">([^<]+)<", html)} - {""}
    used = (used | {*REASONS.values(), *SENTENCES.values()}) - {"{}"}
    assert used == set(re.findall(r'^  "(.+?)":', (static / "chinese.js").read_text("utf-8"), re.MULTILINE))
