"""How long the report and the review queue's views take on a large ledger.

python benchmarks/ledger.py [ROWS] [SHARE_THAT_FALLS_BACK]
"""

import json
import logging
import random
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from itertools import islice
from pathlib import Path

from surefit import Extractor
from surefit.batch import run_batch
from surefit.exchange import Reply, Usage
from surefit.ledger import Ledger
from surefit.ledger.reviews import STATES
from surefit.model import Model
from surefit.report import report
from surefit.review import Queue

TEXT = "订单 {0}：杭州市西湖区的王女士买了两箱龙井，每箱 368 元，周五前送到，已经用支付宝付款。" * 3
ITEM = {"name": {"type": "string"}, "count": {"type": "integer"}, "price": {"type": "number"}}
FIELDS = {
    "customer": {"type": "string"},
    "city": {"type": "string"},
    "paid": {"type": "boolean"},
    "coupon": {"type": ["string", "null"]},
    "items": {"type": "array", "items": {"type": "object", "properties": ITEM, "required": [*ITEM]}},
}
SCHEMA = {"type": "object", "properties": FIELDS, "required": [*FIELDS]}
GOOD = {"customer": "王女士", "city": "杭州", "paid": True, "coupon": None}
GOOD["items"] = [{"name": "龙井", "count": 2, "price": 368}]
BAD = GOOD | {"paid": "是", "items": [{"name": "龙井", "count": "两箱", "price": 368}]}


class Erring(Model):
    """Of the rows that do not fall back after three answers, a tenth need a retry and a tenth a repair."""

    name = "benchmark:erring"

    def __init__(self, falling_back):
        self.falling_back = falling_back

    def send(self, request):
        dice = random.Random(request.sources[0])
        is_lost, luck = dice.random() < self.falling_back, dice.random()
        text = json.dumps(BAD if is_lost or (luck < 0.1 and len(request.messages) == 2) else GOOD, ensure_ascii=False)
        return Reply(f"```json\n{text}\n```" if luck > 0.9 else text, usage=Usage(300, 60, 0.0002))

    async def asend(self, request):
        return self.send(request)


def whole_command(path):
    subprocess.run([sys.executable, "-m", "surefit", "report", "--ledger", path], check=True, capture_output=True)


def view(path, by_confidence=False, **filters):
    """What a reviewer waits for: the counts of the states, reasons and fields, and the first fifty rows in full."""
    with Queue(path) as queue:
        queue.states(**filters)
        queue.counts(**filters)
        return list(islice(queue.items(by_confidence=by_confidence, **filters), 50))


def review_some(path):
    with Queue(path) as queue:
        queue.sample(300)
        for number, item in enumerate(list(islice(queue.items(), 1000))):
            if number % 5:
                queue.resolve(item, GOOD)
            else:
                queue.dismiss(item, "spam")


def every_row(path):
    with Ledger(path) as ledger:
        for _ in ledger.entries(ledger.run().id):
            pass


def median_seconds(work, path):
    times = []
    for _ in range(3):
        started = time.perf_counter()
        work(path)
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def main(rows=100_000, falling_back=0.05):
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "surefit.db")
        for instructions in ("", "Be exact."):  # a ledger holds more than its latest run
            texts = (TEXT.format(number) for number in range(int(rows)))
            extractor = Extractor(SCHEMA, Erring(float(falling_back)), instructions=instructions)
            run_batch(extractor, texts, ledger=path).ledger.close()
        review_some(path)
        found = report(path)
        size = path.stat().st_size / 1e6
        print(f"{found.total:,} rows, {found.spend.requests:,} attempts, {found.fallback:,} fallbacks, {size:.0f} MB")
        works = {
            "reading every row once, for scale": every_row,
            "report, as HTML": lambda path: report(path).to_html(),
            "surefit report, the whole command": whole_command,
            **{f"the view of {state} rows": partial(view, state=state) for state in STATES},
            "waiting, by field": partial(view, field="paid"),
            "accepted, least sure first": partial(view, state="accepted", by_confidence=True),
            "search for the last id": partial(view, state="accepted", search=str(rows)),
            "search for a text in no row": partial(view, state="accepted", search="乌龙茶"),
        }
        times = {name: median_seconds(work, path) for name, work in works.items()}
        for name, seconds in times.items():
            print(f"{name:<36}{seconds:6.2f} s {seconds / next(iter(times.values())):6.2f}x")


if __name__ == "__main__":
    main(*sys.argv[1:])
