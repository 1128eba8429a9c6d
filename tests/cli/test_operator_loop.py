"""The whole loop by the command line: run, review, merge, and gate the next release."""

import json
import re
import subprocess
from contextlib import contextmanager

import openpyxl
from playwright.sync_api import expect

from tests.command import SUREFIT, run_surefit
from tests.web.browser import chromium

SCHEMA = {
    "type": "object",
    "properties": {"city": {"type": "string", "x-quoted": True}, "degrees": {"type": "number", "maximum": 60}},
    "required": ["city", "degrees"],
}
TEXTS = {"001": "杭州今天23度", "002": "北京零下五度", "003": "Leeds, nine degrees", "004": "上海18度"}
RIGHT = {
    "001": {"city": "杭州", "degrees": 23},
    "002": {"city": "北京", "degrees": -5},
    "003": {"city": "Leeds", "degrees": 9},
    "004": {"city": "上海", "degrees": 18},
}
ALWAYS_WRONG = {"002": {"city": "北京", "degrees": "零下五"}, "003": {"city": "Leeds", "degrees": 90}}


def answer(body):
    said = [message["content"] for message in body["messages"] if message["role"] == "user"]
    id = next(id for id, text in TEXTS.items() if text == said[0])
    if id == "004" and (body["model"] == "worse" or len(said) == 1):  # the better model is right when it tries again
        return {"city": "Shanghai", "degrees": 18}
    return (RIGHT | ALWAYS_WRONG)[id]


@contextmanager
def ui(folder):
    with subprocess.Popen([*SUREFIT, "ui"], cwd=folder, stderr=subprocess.PIPE, encoding="utf-8") as process:
        try:
            yield re.search(r"http://\S+", process.stderr.readline())[0]
        finally:
            process.terminate()


def test_the_operators_loop(server, tmp_path):
    def surefit(*arguments, exits=0):
        done = run_surefit(*arguments, cwd=tmp_path)
        assert done.returncode == exits, done.stdout + done.stderr
        return done.stdout

    def lines(name):
        return [json.loads(line) for line in (tmp_path / name).read_text("utf-8").splitlines()]

    def model(name):
        return "--model", f"compatible:{name}", "--base-url", server.url

    server.answer = answer
    (tmp_path / "weather.json").write_text(json.dumps(SCHEMA))
    (tmp_path / "in.csv").write_text("id,text\n" + "".join(f'{id},"{text}"\n' for id, text in TEXTS.items()), "utf-8")
    run = ("run", "in.csv", "--schema", "weather.json", "--out", "out.jsonl", *model("better"))

    surefit(*run)
    assert [row["id"] for row in lines("out.jsonl")] == ["001", "004"]
    assert [row["id"] for row in json.loads(surefit("review", "list", "--json"))] == ["002", "003"]

    with chromium() as browser, ui(tmp_path) as address:
        page = browser.new_page()
        page.goto(address)
        expect(page.locator("mark")).to_have_text(["北京", "零下五"])
        page.get_by_label("Degrees").fill("-5")
        page.keyboard.press("Enter")
        expect(page.locator("#title")).to_have_text("Row 003")

    surefit("review", "export", "queue.xlsx")
    book = openpyxl.load_workbook(tmp_path / "queue.xlsx")
    titles, cells = book.active.iter_rows()
    cells[[title.value for title in titles].index("degrees")].value = 9
    book.save(tmp_path / "queue.xlsx")
    surefit("review", "import", "queue.xlsx")

    asked = len(server.requests)
    surefit(*run)
    assert len(server.requests) == asked
    assert {row["id"]: row["value"] for row in lines("out.jsonl")} == RIGHT
    assert [row["status"] for row in lines("out.jsonl")] == ["first_pass", "reviewed", "reviewed", "rescued"]
    assert json.loads(surefit("report", "--json"))["reviewed"] == 2

    surefit("replay", "--export")
    expected = {case["id"]: case["expected"] for case in lines("regression.jsonl") if "expected" in case}
    assert expected == {id: RIGHT[id] for id in ALWAYS_WRONG}
    surefit("replay")
    surefit("replay", "--live", *model("better"))

    verdict = json.loads(surefit("replay", "--live", "--json", *model("worse"), exits=1))
    assert list(verdict["differs"]) == ["model"]
    (change,) = verdict["changes"]
    assert (change["kind"], change["id"], change["now"]) == ("worse", "004", "fallback (ungrounded)")
