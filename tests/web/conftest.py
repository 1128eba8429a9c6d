from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from tests.web.browser import chromium, serving


@pytest.fixture(scope="package")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser, ledger):
    """Opens the page, and afterwards checks that it raised no error, broke no policy and asked no other server."""
    faults = []
    with ExitStack() as stack:

        def visit(*contracts, options="", **context):
            address = stack.enter_context(serving(ledger, *contracts))
            page = stack.enter_context(browser.new_page(**context))
            page.on("pageerror", lambda error: faults.append(error))
            page.on("console", lambda line: "Failed to load" in line.text or faults.append(line.text))
            page.on("request", lambda sent: sent.url.startswith(address.partition("?")[0]) or faults.append(sent.url))
            page.goto(address + options)
            expect(page.locator("#total")).not_to_be_empty()
            return page

        yield visit
    assert faults == []
