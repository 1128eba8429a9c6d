"""A real Chromium, and the page served to it."""

import os
import shutil
import threading
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from surefit.review import Queue
from surefit.web import listen

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@contextmanager
def chromium():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if not path:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=[*FLAGS, "--disable-sync", "--no-first-run"])
        yield browser
        browser.close()


@contextmanager
def serving(ledger, *contracts):
    """The page's address."""
    with Queue(ledger, *contracts) as queue:
        server, address = listen(queue)
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield address
        finally:
            server.shutdown()
            thread.join()


def at(page, path):
    return page.locator(f'[data-path="{path}"]')


def expect_row(page, id):
    expect(page.locator("#title:visible")).to_have_text(f"Row {id}")


def expect_all_done(page):
    expect(page.get_by_role("heading", name="All done")).to_be_visible()


def show(page, view):
    page.locator(f"[data-view={view}]").click()
    expect(page.locator(f"[data-view={view}]")).to_have_attribute("aria-current", "true")


def decisions(ledger, id):
    with Queue(ledger) as queue:
        return queue.find(id).decisions
