"""Random statements and invoices, printed by Chromium. The oracle is the table that was given to it."""

import random
from typing import NamedTuple

import pytest

from surefit.documents import read
from tests.web.browser import chromium

pytestmark = pytest.mark.slow

SEEDS = range(24)
WORDS = {
    "en": [
        "Harbour",
        "Freight",
        "payment",
        "for",
        "March",
        "rent",
        "Mill",
        "Lane",
        "Dairy",
        "transfer",
        "to",
        "savings",
        "card",
        "4471",
        "Bolt",
        "M8",
        "steel",
    ],
    "zh": [
        "云杉物流",
        "有限公司",
        "货款",
        "转账",
        "手续费",
        "办公用品",
        "三月",
        "租金",
        "青禾纸业",
        "复印纸",
        "技术服务",
    ],
}
HEADERS = {
    ("en", "statement"): ["Date", "Details", "Paid out", "Paid in", "Balance"],
    ("zh", "statement"): ["交易日期", "摘要", "支出金额", "收入金额", "余额"],
    ("en", "invoice"): ["Description", "Qty", "Unit price", "Discount", "Amount"],
    ("zh", "invoice"): ["项目名称", "数量", "单价", "折扣", "金额"],
}
RULES = {
    "none": "",
    "grid": "td, th {border: 1px solid}",
    "rows": "td, th {border-bottom: 1px solid #999}",
    "columns": "table, th {border: 1px solid} td {border-left: 1px solid}",
    "header": "th {border-bottom: 2px solid}",
    "stripes": "th {background: #234; color: white} tr:nth-child(even) {background: #eee}",
}


class Printout(NamedTuple):
    html: str
    header: list[str]
    rows: list[list[str]]
    is_separable: bool
    """Whether padding or rules tell a wrapped line from a new row."""


def printout(seed):
    draw = random.Random(seed)
    language, kind = draw.choice(list(HEADERS))
    header, rules = HEADERS[language, kind], list(RULES)[seed % len(RULES)]

    def amount():
        return f"{draw.randrange(1, 10 ** draw.randint(3, 8)) / 100:,.2f}"

    def row():
        words = draw.choices(WORDS[language], k=draw.choice([2, 2, 3, 4, 9, 14]))
        details = (" " if language == "en" else "").join(words).capitalize()
        if kind == "invoice":
            return [details, str(draw.randint(1, 120)), amount(), draw.choice(["", "", amount()]), amount()]
        day = f"2026-{draw.randint(1, 12):02}-{draw.randint(1, 28):02}"
        return [day, details, *draw.choice([(amount(), ""), ("", amount())]), draw.choice(["", amount(), amount()])]

    rows = [row() for _ in range(draw.choice([2, 3, 5, 12, 60]))]
    wide, padding = 1 + (kind == "statement"), draw.choice([0, 2, 3, 6])
    style = f"""
        body {{font: {draw.randint(8, 12)}pt {draw.choice(["sans-serif", "serif", "monospace"])}}}
        table {{border-collapse: collapse; width: {draw.choice([80, 100])}%}}
        td, th {{padding: {padding}px {draw.choice([6, 10])}px; white-space: nowrap}}
        td {{vertical-align: {draw.choice(["top", "top", "middle", "bottom"])}}}
        td:nth-child({wide}) {{white-space: normal; width: 35%}}
        td:nth-child(n + {wide + 1}) {{text-align: {(side := draw.choice(["right", "right", "left", "center"]))}}}
        th {{text-align: {draw.choice([side, "left", "center"])}}}
        tr {{break-inside: avoid}} {RULES[rules]}"""
    head = "<tr>" + "".join(f"<th>{each}" for each in header)
    body = "".join("<tr>" + "".join(f"<td>{each}" for each in cells) for cells in rows)
    table = f"<thead>{head}</thead>{body}" if draw.random() < 0.5 else head + body
    above = draw.choice(
        ["", "<h2>Northern Bank</h2>", "<p>Account: 4711 <span style='float: right'>Date: 3 May</span>"]
    )
    below = draw.choice(["", "<p>Please tell us within thirty days if anything on this page seems wrong to you."])
    html = f"<meta charset=utf-8><style>{style}</style>{above}<table>{table}</table>{below}"
    return Printout(html, header, rows, padding > 0 or rules in ("grid", "rows"))


@pytest.fixture(scope="module")
def tab():
    with chromium() as browser:
        yield browser.new_page()


@pytest.mark.parametrize("seed", SEEDS)
def test_each_amount_is_read_under_its_own_header(tab, tmp_path, seed):
    tab.set_content(printout(seed).html)
    margins = dict.fromkeys(["top", "bottom", "left", "right"], "15mm")
    tab.pdf(path=(path := tmp_path / "a.pdf"), format="A4", margin=margins, print_background=True)
    check(read(path).text, printout(seed))


def check(text, given):
    _, header, rows, is_separable = given
    lines = [line for line in text.split("\n") if line.startswith("|")]
    found = [["".join(cell.split()) for cell in line.split("|")[1:-1]] for line in lines]
    header, *rows = (["".join(cell.split()) for cell in cells] for cells in [header, *rows])
    assert found[:1] == [header]
    found = [cells for cells in found if cells != header]
    if is_separable:
        assert found == rows
    else:
        wide = header.index(next(each for each in header if each in ("Details", "摘要", "Description", "项目名称")))
        assert [cells[wide + 1 :] for cells in found if any(cells[wide + 1 :])] == [each[wide + 1 :] for each in rows]
        assert "".join(cells[wide] for cells in found) == "".join(cells[wide] for cells in rows)


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("Cash <input type=radio name=a> Card <input type=radio name=a checked>", "Cash ☐ Card ☒"),
        ("合计：<s>880.00</s>640.00元, $500<sup>1</sup>.", "合计：~~880.00~~640.00元, $500¹."),
        ("<p style='letter-spacing: 4px'>INVOICE 1234", "INVOICE 1234"),
        ("<p style='text-shadow: 1px 1px gray'>Paid 77<p style='opacity: 0'>Paid 99", "Paid 77"),
        ("<p dir=rtl>סכום של 120 שקלים", "סכום של 120 שקלים"),
        ("<p style='writing-mode: vertical-rl; height: 6.5em'>租金汇入账户每月一日支付", "租金汇入账户 每月一日支付"),
    ],
)
def test_print_is_read_as_it_looks(tab, tmp_path, html, text):
    tab.set_content(f"<meta charset=utf-8>{html}")
    tab.pdf(path=(path := tmp_path / "a.pdf"))
    assert read(path).text.replace("|", " ").split() == text.split()
