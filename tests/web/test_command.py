import os
import re
import subprocess

from playwright.sync_api import expect

from tests.command import SUREFIT
from tests.review.shop import BAD, run
from tests.web.browser import expect_row, serving


def test_open_leads_to_the_page_with_no_token_on_a_command_line(browser, ledger, tmp_path):
    run(ledger, {1: ("A1", BAD)})
    command = [*SUREFIT, "ui", "--open", "--language", "zh", "--ledger", ledger]
    environment = os.environ | {"BROWSER": "echo", "TMPDIR": str(tmp_path)}  # a browser that prints its argument
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=environment, encoding="utf-8", **pipes) as process, browser.new_page() as page:
        try:
            token, argument = re.search(r"token=(\w+)", process.stderr.readline())[1], process.stdout.readline()
            assert token not in argument
            page.goto(argument.strip())
            expect(page.locator("#title")).to_have_text("记录 1")
        finally:
            process.terminate()


def test_the_key_leads_to_the_page_and_stays_out_of_its_address(browser, ledger, monkeypatch):
    monkeypatch.setenv("SUREFIT_UI_KEY", key := "the-key-of-the-page")
    run(ledger, {1: ("A1", BAD)})
    with serving(ledger) as address, browser.new_page() as page:
        page.goto(address.partition("?")[0])
        for typed, is_refused in [("another", False), (key, True)]:
            expect(page.locator(".error")).to_be_visible(visible=is_refused)
            page.get_by_label("Key").fill(typed)
            page.keyboard.press("Enter")
        expect_row(page, 1)
        assert key not in page.url + address
