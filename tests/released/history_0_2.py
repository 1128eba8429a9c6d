"""What surefit 0.2.0 did that format 3 changes. It lived through this, and left `0.2.0/callers.sqlite`.

To write that again, run `python -m tests.released.history_0_2` with 0.2.0 installed.
"""

import json
import sqlite3
import tempfile
from contextlib import chdir, closing
from pathlib import Path

from surefit import Extractor, Review, run_batch
from surefit.exchange import Reply
from surefit.model import Model
from surefit.review import Queue

STORED = Path(__file__).with_name("0.2.0") / "callers.sqlite"
CHAT = [{"role": "user", "content": "refund my chat order"}]
TICKETS = [{"id": name, "text": "refund my last order"} for name in ("ann", "bob", "cy")]
NUMBERED = [{"text": text, "count": 1} for text in ("no comment", "fine", "no comment")]
LONG = " ".join(f"Sentence {number} is here." for number in range(20))


class Constant(Model):
    name = "test:constant"

    def __init__(self):
        self.requests = []

    def send(self, request):
        self.requests.append(request)
        return Reply(json.dumps({"order": "?"}))


def extractor(name, model, **options):
    return Extractor({"order": str}, model, name=name, fallback=Review(), ledger="surefit.db", **options)


def run_all(model):
    """Each batch's statuses and values, by its task."""
    Path("note.txt").write_text("a note about an order")
    batches = {
        "tickets": run_batch(extractor("tickets", model), TICKETS),
        "numbered": run_batch(extractor("numbered", model), NUMBERED),
        "cells": run_batch(extractor("cells", model, instructions=lambda cells: "Be brief."), NUMBERED[:1]),
        "split": run_batch(extractor("split", model, split=200), [LONG]),
        "file": run_batch(extractor("file", model, ocr=True), [{"id": "note", "text": Path("note.txt")}]),
    }
    return {task: [(each.status, each.data) for each in batch] for task, batch in batches.items()}


def live():
    run_all(model := Constant())
    service = extractor("service", model)
    service("my usual account", id="T-1", context={"user": "ann"})
    service(CHAT)
    with Queue("surefit.db", {"order": str}, reviewer="tester") as queue:
        queue.resolve(queue.find("bob"), {"order": "bob's"})
        queue.resolve(queue.find(3, task="numbered"), {"order": "none"})
        queue.resolve(queue.find(1, task="cells"), {"order": "none"})
        queue.resolve("T-1", {"order": "ann's"})
        queue.resolve(next(queue.items(state="accepted", search="chat order")), {"order": "the chat's"})
        queue.sample(5, queue.latest_run(task="numbered").id)
    service("my usual account", id="T-2", context={"user": "bob"})
    run_all(model)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        live()
        STORED.unlink(missing_ok=True)
        with closing(sqlite3.connect("surefit.db")) as db:
            db.execute("VACUUM INTO ?", (str(STORED),))
