"""A few months of use. surefit 0.1.0 lived through them, and left the ledger, table and regression set beside this.

To write those again, run `python -m tests.released.history` with 0.1.0 installed.
"""

import json
import shutil
import sqlite3
import tempfile
from contextlib import chdir, suppress
from decimal import Decimal
from pathlib import Path

from pydantic import BaseModel

from surefit import Agent, Contract, Extractor, ProviderError, Review
from surefit.batch import run_batch
from surefit.review import Queue
from surefit.testing import Scripted, calls
from tests.chat_server import ChatServer, error
from tests.command import run_surefit

HERE = Path(__file__).parent
PORT = 28417  # a model's address is part of its job

TICKETS = {
    "plain": ("杭州 2 箱", '{"city": "杭州", "count": 2}'),
    "repaired": ("北京 3 箱", '```json\n{"city": "北京", "count": 3,}\n```'),
    "rescued": ("上海 4 箱", '{"city": "上海", "count": "four"}', '{"city": "上海", "count": 4}'),
    "resolved": ("广州 a dozen", '{"city": "广州", "count": 0}'),
    "dismissed": ("Buy watches", "This is spam."),
    "reopened": ("深圳 some", '{"city": "深圳"}'),
    "waiting": ("成都 5 箱, red", '{"city": "成都", "count": 5, "colour": "red"}'),
    "empty": ("",),
    "resolved earlier": ("武汉 a pair", '{"city": "武汉", "count": -2}'),
}


class Server(ChatServer):
    def __init__(self):
        super().__init__()
        self.answer = answer

    def server_bind(self):
        self.server_address = ("127.0.0.1", PORT)
        super().server_bind()


def answer(body):
    contents = [message["content"] for message in body["messages"]]
    if "mood" in json.dumps(body):
        return {"mood": "unsure" if "Buy watches" in contents else "good"}
    replies = next(replies for text, *replies in TICKETS.values() if text and text in contents)
    turn = sum(message["role"] == "assistant" for message in body["messages"])
    return replies[min(turn, len(replies) - 1)]


def run(schema, *options):
    """The rows come on standard input, so that the ledger holds no path."""
    rows = "".join(json.dumps({"id": id, "text": text}) + "\n" for id, (text, *_) in TICKETS.items())
    model = ("--model", "compatible:m", "--base-url", f"http://127.0.0.1:{PORT}/v1")
    return run_surefit("run", "-", "--schema", HERE / schema, *model, "--out", "out.jsonl", *options, input=rows)


def review(*arguments):
    done = run_surefit("review", *arguments, "--reviewer", "tester")
    assert done.returncode == 0, done.stderr


class Order(BaseModel):
    total: Decimal
    paid: bool = False


def is_positive(order):
    return order.total > 0


ORDERS = Contract(Order, checks=[is_positive])


def track(order_id: str) -> str:
    """Where an order is."""
    return "In 杭州"


def run_agent():
    model = Scripted(calls(("track", {"order_id": "A1"})), {"place": "杭州"})
    return run_batch(Agent({"place": str}, model, tools=[track]), ["Where is A1?"], ledger="surefit.db")


def live(server):
    def model(*replies):
        return Extractor(ORDERS, Scripted(*replies), retries=0, fallback=Review(), ledger="surefit.db")

    model('{"total": 1.10}')("Total 1.10")
    model({"total": -1})([{"role": "system", "content": "A shop."}, {"role": "user", "content": "A refund of 1"}])
    with Queue("surefit.db", ORDERS, reviewer="tester") as queue:
        queue.resolve("call-2", {"total": 1, "paid": True})
    server.script({"total": -1}, error(401, "bad key"))
    with suppress(ProviderError):
        Extractor(ORDERS, "compatible:m", base_url=server.url, ledger="surefit.db")("Total 3")
    server.answer = answer
    run_agent()

    run("tickets.json", "--instructions", "Be brief.")
    review("resolve", "resolved earlier", '{"city": "武汉", "count": 2}')
    run("tickets.json")
    with Queue("surefit.db", reviewer="tester") as queue:
        waiting = {item.id: item for item in queue.items()}  # of the two prompts' rows, the later
        queue.resolve(waiting["resolved"], {"city": "广州", "count": 12}, "a dozen is 12")
        queue.dismiss(waiting["dismissed"], "spam")
        queue.resolve(waiting["reopened"], {"city": "深圳", "count": 1})
        queue.reopen(queue.find("reopened", call=waiting["reopened"].call))
    run("mood.json")
    run("tickets.json")
    run_surefit("replay", "--export")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder), Server() as server:
        live(server)
        (HERE / "ledger.sqlite").unlink(missing_ok=True)
        sqlite3.connect("surefit.db").backup(copy := sqlite3.connect(HERE / "ledger.sqlite"))
        copy.close()
        for name in ("out.jsonl", "regression.jsonl"):
            shutil.copy(name, HERE)
