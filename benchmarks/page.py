"""How quick the review page is on a long list, in Chromium.

usage: python benchmarks/page.py [ITEMS ...]

One row has that many items of five fields, of which three are wrong. Times are medians, in milliseconds.
"""

import logging
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.review.shop import run
from tests.web.browser import chromium, serving

TEXT = {"type": "string", "x-quoted": True}
FIELDS = {"code": TEXT, "name": TEXT, "day": {"type": "string", "format": "date"}}
FIELDS |= {"count": {"type": "integer", "minimum": 1}, "price": {"type": "number"}}
SCHEMA = {"type": "array", "items": {"type": "object", "properties": FIELDS, "required": list(FIELDS)}}
ROUNDS = 5
KEYSTROKE = """async () => {
    const started = performance.now();
    document.execCommand("insertText", false, "1");
    await new Promise((painted) => requestAnimationFrame(() => setTimeout(painted)));
    return performance.now() - started;
}"""


def ledger_with(size, folder):
    items = [
        {
            "code": f"P-{n}",
            "name": f"part {n * 7}",
            "day": f"2026-03-{n % 28 + 1:02}",
            "count": n % 9 + 1,
            "price": n + 0.5,
        }
        for n in range(size)
    ]
    text = "\n".join(f"| {' | '.join(map(str, each.values()))} |" for each in items)
    for wrong in (size // 10, size // 2, size - 1):
        items[wrong]["count"] = -1
    run(ledger := Path(folder, f"{size}.db"), {1: (text, items)}, SCHEMA)
    return ledger


def measure(browser, address):
    with browser.new_page() as page:
        started = time.perf_counter()
        page.goto(address)
        page.wait_for_selector(".invalid input:focus")
        opened = 1000 * (time.perf_counter() - started)
        keystroke = statistics.median(page.evaluate(KEYSTROKE) for _ in range(ROUNDS))
        return opened, keystroke, page.locator("#form :is(input, textarea)").count()


def main(sizes):
    logging.disable()
    print("| Items | Open, to the first marked field | A keystroke, to its paint | Controls |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        for size in sizes:
            with serving(ledger_with(size, folder)) as address:
                rounds = [measure(browser, address) for _ in range(ROUNDS)]
            print(
                f"| {size:,} | "
                + " | ".join(f"{statistics.median(each):,.0f}" for each in zip(*rounds, strict=True))
                + " |"
            )


if __name__ == "__main__":
    main(list(map(int, sys.argv[1:])) or [10, 800, 2400])
