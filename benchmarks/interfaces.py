"""Each feature through each interface, on some work and on ten times that, against a server that answers at once.

usage: python benchmarks/interfaces.py [WORD...]

With words, only the rows whose names hold one of them are run. Times are wall seconds, the lesser of two.
"""

import asyncio
import json
import logging
import random
import subprocess
import sys
import tempfile
import time
from functools import cache, partial
from itertools import count
from pathlib import Path
from typing import Annotated

import instant
from instant import WEATHER, Weather
from ledger import SCHEMA, TEXT, Erring
from pydantic import BaseModel

from surefit import Extractor, Partial, Quoted, parse, run_batch
from surefit.calibration import calibrate
from surefit.replay import export, replay
from surefit.review import Queue
from surefit.web import create_app

ROUNDS = 2
CASES = []


class Forecast(BaseModel):
    days: list[Weather]


def case(interface, name, size, unit):
    """The function prepares the work of a size, and returns what is to be timed."""
    return lambda prepare: CASES.append((interface, name, size, unit, prepare))


def new_path(suffix, numbers=count()):  # noqa: B008
    return FOLDER / f"{next(numbers)}{suffix}"


def extractor(contract=Weather, items="", **options):
    return Extractor(contract, "compatible:m", base_url=f"{URL}/{items}".rstrip("/"), **options)


def command(*arguments):
    subprocess.run([sys.executable, "-m", "surefit", *map(str, arguments)], check=True, capture_output=True)


def run_command(rows):
    (schema := new_path(".json")).write_text(json.dumps(Weather.model_json_schema()))
    options = ["--schema", schema, "--model", "compatible:m", "--base-url", URL, "--concurrency", 32]
    return partial(command, "run", instant.write_rows(new_path(".csv"), rows), *options, "--out", new_path(".csv"))


def batch(rows):
    source, extract = instant.write_rows(new_path(".csv"), rows), extractor(Weather.model_json_schema())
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
    run = run_command(rows)
    return lambda: run("--ledger", new_path(".db"))


@case("command", "`run` again, sending nothing", 4000, "rows")
def _(rows):
    return again(partial(run_command(rows), "--ledger", new_path(".db")))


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


@case("batch", "`write` to CSV", 4000, "rows")
def _(rows):
    return partial(batch(rows)(new_path(".db")).write, new_path(".csv"))


@case("batch", "`replay`, offline", 4000, "rows")
def _(rows):
    return partial(replay, export(erring_ledger(rows), new_path(".jsonl")).cases.path)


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


@case("sync", "one long answer", 1000, "items")
def _(items):
    return partial(extractor(Forecast, items), "any")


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


@case("async", "calls, 32 at once", 1000, "calls")
def _(calls):
    extract = extractor()

    async def work():
        texts = map(instant.text, range(calls))

        async def worker():
            for text in texts:
                await extract.acall(text)

        await asyncio.gather(*(worker() for _ in range(32)))

    return lambda: asyncio.run(work())


@case("stream", "reading `.data` at each event", 300, "items")
def _(items):
    extract = extractor(Forecast, items)
    return lambda: sum(bool(event.data) for event in extract.stream("any") if isinstance(event, Partial))


@case("page", "the counts, the list and one row", 4000, "rows")
def _(rows):
    client = create_app(Queue(erring_ledger(rows)), "t").test_client()

    def get(path):
        response = client.get(f"/api/{path}?token=t")
        assert response.status_code == 200
        return response.json

    return lambda: (get("overview"), get(f"rows/{get('rows')['rows'][0]['key']}"))


def seconds(work):
    def once():
        started = time.perf_counter()
        work()
        return time.perf_counter() - started

    return min(once() for _ in range(ROUNDS))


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
