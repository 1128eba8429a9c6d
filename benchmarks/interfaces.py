"""Each feature through each interface, on some work and on ten times that, against a server that answers at once.

usage: python benchmarks/interfaces.py [WORD...]

With words, only the rows whose names hold one of them are run. Times are wall seconds: the least of two rounds, or
of as many as fit in two seconds.
"""

import asyncio
import json
import logging
import random
import re
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from functools import cache, partial
from itertools import count
from pathlib import Path
from typing import Annotated

sys.path.insert(0, str(Path(__file__).parents[1]))

import gateway
import instant
from instant import WEATHER, Weather
from large import Order, order
from ledger import SCHEMA, TEXT, Erring
from pydantic import BaseModel

from surefit import Agent, EveryRow, Extractor, Item, Partial, Quoted, parse, run_batch
from surefit.calibration import calibrate
from surefit.comparing import compare
from surefit.replay import export, replay
from surefit.review import Queue
from surefit.testing import Scripted, calls
from surefit.web import create_app
from tests.documents import making, office
from tests.large.support import Clerk, once

ROUNDS, PATIENCE = 2, 2.0
CASES = []
CLEANUP = ExitStack()


class Forecast(BaseModel):
    days: list[Weather]


class Row(BaseModel):
    code: str
    name: str
    amount: float


def case(interface, name, size, unit):
    """The function prepares the work of a size, and returns what is to be timed."""
    return lambda prepare: CASES.append((interface, name, size, unit, prepare))


def new_path(suffix, numbers=count()):  # noqa: B008
    return FOLDER / f"{next(numbers)}{suffix}"


def extractor(contract=Weather, items="", **options):
    return Extractor(contract, "compatible:m", base_url=f"{URL}/{items}".rstrip("/"), **options)


def command(*arguments):
    subprocess.run([sys.executable, "-m", "surefit", *map(str, arguments)], check=True, capture_output=True)


def schema_file():
    (path := new_path(".json")).write_text(json.dumps(Weather.model_json_schema()))
    return path


def run_command(source, suffix=".csv"):
    options = ["--schema", schema_file(), "--model", "compatible:m", "--base-url", URL, "--concurrency", 32]
    return partial(command, "run", source, *options, "--out", new_path(suffix))


def table(rows):
    return instant.write_rows(new_path(".csv"), rows)


def statement(count, seed=0):
    """A table's rows, each of its own."""
    dice = random.Random(seed)
    things = ["bolts", "copper wire", "freight", "hinges", "paint", "rubber seals", "timber"]
    return [
        {"code": f"R-{number:05}", "name": dice.choice(things), "amount": dice.randrange(101, 999_999, 2) / 100}
        for number in range(count)
    ]


def page(number):
    rows = [{"code": "Code", "name": "Article", "amount": "Amount"}, *statement(40, number)]
    drawn = making.at(50, 760, f"Invoice {number}", 14)
    for line, row in enumerate(rows):
        for column, cell in enumerate(row.values()):
            drawn += making.at(50 + 170 * column, 720 - 16 * line, str(cell))
    return {"drawn": drawn}


def invoices(count):
    (folder := new_path("")).mkdir()
    for number in range(count):
        making.pdf(folder / f"{number}.pdf", page(number))
    return folder


def labelled(rows):
    return [{"text": instant.text(number), "expected": WEATHER} for number in range(rows)]


def batch(rows, **options):
    source, extract = table(rows), extractor(Weather.model_json_schema(), **options)
    return lambda ledger: run_batch(extract, source, ledger=ledger, concurrency=32)


@cache
def erring_ledger(rows):
    """One row in twenty fell back, and a tenth took a retry."""
    run_batch(Extractor(SCHEMA, Erring(0.05)), map(TEXT.format, range(rows)), ledger=(path := new_path(".db")))
    return path


def again(work):
    work()
    return work


@case("command", "`run`, file to file", 4000, "rows")
def _(rows):
    run = run_command(table(rows))
    return lambda: run("--ledger", new_path(".db"))


@case("command", "`run` again, sending nothing", 4000, "rows")
def _(rows):
    return again(partial(run_command(table(rows)), "--ledger", new_path(".db")))


@case("command", "`run` again, to Excel", 4000, "rows")
def _(rows):
    return again(partial(run_command(table(rows), ".xlsx"), "--ledger", new_path(".db")))


@case("command", "`run` on a folder of PDFs", 100, "files")
def _(files):
    run = run_command(invoices(files))
    return lambda: run("--ledger", new_path(".db"))


@case("command", "`run` again on that folder", 100, "files")
def _(files):
    return again(partial(run_command(invoices(files)), "--ledger", new_path(".db")))


@case("command", "`parse`, file to file", 2000, "rows")
def _(rows):
    replies = ({"text": f"Here: {WEATHER | {'city': f'第{number}区'}}"} for number in range(rows))
    (path := new_path(".jsonl")).write_text("\n".join(map(json.dumps, replies)))
    return partial(command, "parse", path, "--schema", schema_file(), "--out", new_path(".csv"))


@case("command", "`compare`, two models", 500, "rows")
def _(rows):
    (path := new_path(".jsonl")).write_text("\n".join(map(json.dumps, labelled(rows))))
    models = [each for name in "ab" for each in ("--model", f"compatible:{name}", "--base-url", URL)]
    return lambda: command("compare", path, "--schema", schema_file(), *models, "--ledger", new_path(".db"))


@case("command", "`report`", 4000, "rows")
def _(rows):
    return partial(command, "report", "--ledger", erring_ledger(rows))


@case("command", "`review export`", 4000, "rows")
def _(rows):
    path = erring_ledger(rows)
    return lambda: command("review", "export", new_path(".xlsx"), "--ledger", path)


@case("batch", "`run_batch` with a ledger", 4000, "rows")
def _(rows):
    run = batch(rows)
    return lambda: run(new_path(".db"))


@case("batch", "`run_batch` again, sending nothing", 4000, "rows")
def _(rows):
    return again(partial(batch(rows), new_path(".db")))


@case("batch", "`second_opinion=`", 500, "rows")
def _(rows):
    run = batch(rows, second_opinion="compatible:other")
    return lambda: run(new_path(".db"))


@case("batch", "`reply_column=`, sending nothing", 1000, "rows")
def _(rows):
    answered = [{"text": instant.text(number), "reply": json.dumps(WEATHER)} for number in range(rows)]
    return lambda: run_batch(extractor(), answered, reply_column="reply", ledger=new_path(".db"))


@case("batch", "`compare` again, sending nothing", 500, "rows")
def _(rows):
    models = [Extractor(Weather, f"compatible:{name}", base_url=URL) for name in "ab"]
    return again(partial(compare, models, labelled(rows), ledger=new_path(".db")))


@case("batch", "`write` to CSV", 4000, "rows")
def _(rows):
    return partial(batch(rows)(new_path(".db")).write, new_path(".csv"))


@case("batch", "`replay`, offline", 4000, "rows")
def _(rows):
    return partial(replay, export(erring_ledger(rows), new_path(".jsonl")).cases.path)


@case("batch", "`replay`, live", 2000, "rows")
def _(rows):
    cases = export(erring_ledger(rows), new_path(".jsonl")).cases.path
    return partial(replay, cases, Extractor(SCHEMA, Erring(0.05)), live=True)


@case("batch", "`calibrate`", 300, "labels")
def _(labels):
    rows = [(instant.text(number), WEATHER) for number in range(labels)]
    return partial(calibrate, extractor(), rows, max_error=0.1, logprobs=False)


@case("sync", "calls", 300, "calls")
def _(calls):
    extract = extractor()
    return lambda: [extract(instant.text(number)) for number in range(calls)]


@case("sync", "calls with a ledger", 300, "calls")
def _(calls):
    extract = extractor(ledger=new_path(".db"))
    return lambda: [extract(instant.text(number)) for number in range(calls)]


@case("sync", "calls with quoted values", 300, "calls")
def _(calls):
    extract = extractor(Annotated[Weather, Quoted])
    return lambda: [extract(instant.text(number)) for number in range(calls)]


@case("sync", "`reply=`, sending nothing", 1000, "calls")
def _(calls):
    extract, reply = extractor(), json.dumps(WEATHER)
    return lambda: [extract(instant.text(number), reply=reply) for number in range(calls)]


@case("sync", "an agent's one step", 100, "tool calls")
def _(size):
    def look_up(city: str) -> str:
        """The weather in a city."""
        return f"{city}多云"

    step = calls(*(("look_up", {"city": f"第{number}区"}) for number in range(size)))
    return lambda: Agent(Weather, Scripted(step, WEATHER), tools=[look_up])("any")


@case("sync", "one long answer", 1000, "items")
def _(items):
    return partial(extractor(Forecast, items), "any")


@case("sync", "one long answer, 1% of it patched", 1000, "items")
def _(items):
    right = order(items)
    return lambda: Extractor(Order, Clerk(right, once(*range(0, items, 100))))("any")


@case("sync", "one long answer, cut every 4,000 tokens", 1000, "items")
def _(items):
    right = order(items)

    class Cut(Clerk):
        """It makes few items past the cut, so that its own time is not what grows."""

        def send(self, request):
            number = re.search(r"its number (\d+)", request.messages[-1].content)
            start = int(number[1]) - 1 if number else 0
            return self.reply(request, right | {"items": right["items"][start : start + 400]})

    return lambda: Extractor(Order, Cut(right, cut=lambda: 16_000))("any")


@case("sync", "`existing=`, a tenth changed", 1000, "items")
def _(items):
    old = order(items)
    change = {"items": {"change": [{"old": each, "new": {"count": 9}} for each in old["items"][::10]]}}
    return lambda: Extractor(Order, Scripted(change))("any", existing=old)


@case("sync", "`EveryRow`, quoted", 300, "rows")
def _(size):
    rows = statement(size)
    text = "\n".join(f"| {' | '.join(map(str, row.values()))} |" for row in rows)
    contract = {"rows": Annotated[list[Row], Quoted, EveryRow]}
    return lambda: Extractor(contract, Scripted({"rows": rows}))(text)


@case("sync", "a PDF of tables", 20, "pages")
def _(pages):
    making.pdf(path := new_path(".pdf"), *map(page, range(pages)))
    return lambda: extractor()(path)


@case("sync", "a Word file's table", 1000, "rows")
def _(size):
    rows = ("".join(f"<w:tc>{office.p(str(cell))}</w:tc>" for cell in row.values()) for row in statement(size))
    body = "".join(f"<w:tr>{cells}</w:tr>" for cells in rows)
    (path := new_path(".docx")).write_bytes(office.word(f"<w:tbl>{body}</w:tbl>"))
    return lambda: extractor()(path)


@case("sync", "`parse`, with repairs", 1000, "items")
def _(items):
    return partial(parse, f"Here: { ({'days': [WEATHER] * items}) }", Forecast)


@case("sync", "`nearest=8`, indexing and 100 calls", 10_000, "examples")
def _(size):
    dice = random.Random(0)
    pool = [("".join(chr(0x4E00 + int(dice.expovariate(0.003))) for _ in range(30)), WEATHER) for _ in range(size)]
    return lambda: [*map(extractor(examples=pool, nearest=8), (text[::-1] for text, _ in pool[:100]))]


@case("sync", "`split=2000`, quoted", 100_000, "characters")
def _(length):
    text = "".join(map(instant.text, range(length // 30)))[:length]

    def model(messages):
        return json.dumps({"days": [WEATHER] * messages[-1]["content"].count("多云，23.5度")}, ensure_ascii=False)

    return partial(Extractor({"days": [Annotated[Weather, Quoted]]}, model, split=2000), text)


def side_by_side(calls, extract):
    async def work():
        texts = map(instant.text, range(calls))

        async def worker():
            for text in texts:
                await extract.acall(text)

        await asyncio.gather(*(worker() for _ in range(32)))

    return lambda: asyncio.run(work())


@case("async", "calls, 32 at once", 1000, "calls")
def _(calls):
    return side_by_side(calls, extractor())


@case("async", "the same, with a ledger", 1000, "calls")
def _(calls):
    return side_by_side(calls, extractor(ledger=new_path(".db")))


@case("stream", "reading `.data` at each event", 300, "items")
def _(items):
    extract = extractor(Forecast, items)
    return lambda: sum(bool(event.data) for event in extract.stream("any") if isinstance(event, Partial))


@case("stream", "async, taking each `Item`", 300, "items")
def _(items):
    extract = extractor(Forecast, items)

    async def work():
        assert len([event async for event in extract.astream("any") if isinstance(event, Item)]) == items

    return lambda: asyncio.run(work())


def served(send, items="", *options):
    """`send` is an async function of a session with a gateway of its own."""
    runner = CLEANUP.enter_context(asyncio.Runner())
    server = gateway.started(lambda *place: [*gateway.surefit(*place), *options], f"{URL}/{items}".rstrip("/"))
    _, session = runner.run(server.__aenter__())
    CLEANUP.callback(lambda: runner.run(server.__aexit__(None, None, None)))
    return lambda: runner.run(send(session))


async def post(session, body, path=gateway.PATH):
    async with session.post(path, json=body, raise_for_status=True) as response:
        await response.read()


@case("gateway", "requests with a schema, 32 at once", 500, "requests")
def _(requests):
    return served(lambda session: gateway.load(session, range(requests)))


@case("gateway", "a task's calls, one at a time", 200, "requests")
def _(requests):
    settings = {"schema": str(schema_file()), "model": "compatible:m", "base_url": URL}
    (job := new_path(".toml")).write_text("".join(f"{key} = {json.dumps(value)}\n" for key, value in settings.items()))

    async def send(session):
        for number in range(requests):
            await post(session, {"input": instant.text(number)}, f"/v1/tasks/{job.stem}")

    return served(send, "", "--task", job)


@case("gateway", "a long history", 900, "messages")
def _(size):
    messages = [{"role": ("user", "assistant")[at % 2], "content": instant.text(at)} for at in range(size + 1)]
    return served(lambda session: post(session, gateway.body(0) | {"messages": messages}))


@case("gateway", "one long answer", 1000, "items")
def _(items):
    format = {"type": "json_schema", "json_schema": {"name": "forecast", "schema": Forecast.model_json_schema()}}
    return served(lambda session: post(session, gateway.body(0) | {"response_format": format}), items)


@case("gateway", "plain text, streamed", 300, "items")
def _(items):
    body = {"model": "m", "messages": gateway.body(0)["messages"], "stream": True}
    return served(lambda session: post(session, body), items)


@case("page", "the counts, the list and one row", 4000, "rows")
def _(rows):
    client = create_app(Queue(erring_ledger(rows)), "t").test_client()

    def get(path):
        response = client.get(f"/api/{path}?token=t")
        assert response.status_code == 200
        return response.json

    return lambda: (get("overview"), get(f"rows/{get('rows')['rows'][0]['key']}"))


def seconds(work):
    times = []
    with CLEANUP:
        while len(times) < ROUNDS or sum(times) < PATIENCE:
            started = time.perf_counter()
            work()
            times.append(time.perf_counter() - started)
    return min(times)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    print("| Interface | Work | Size | Seconds | Ten times the size | Growth |\n" + "|---" * 6 + "|")
    with instant.server() as URL, tempfile.TemporaryDirectory() as scratch:
        FOLDER = Path(scratch)
        for interface, name, size, unit, prepare in CASES:
            if any(word in f"{interface} {name}" for word in sys.argv[1:] or [""]):
                small, large = (seconds(prepare(each)) for each in (size, 10 * size))
                cells = interface, name, f"{size:,} {unit}", f"{small:.3f}", f"{large:.3f}", f"{large / small:.1f}"
                print(f"| {' | '.join(cells)} |", flush=True)
