"""Client CPU for one successful call, and import time, beside instructor and the bare HTTP client.

    python benchmarks/calls.py [CALLS]  # needs instructor
    python benchmarks/calls.py modules  # what one plain call crosses

Each client runs in a fresh process, in turns, and the median round is shown. Every call has a text of its own.
"""

import asyncio
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from functools import partial

from instant import Weather, server, text

IN_FLIGHT, ROUNDS = 32, 5
MODEL, TEXTS = "gpt-4.1", map(text, itertools.count())


async def bare_aiohttp(url, measure):
    import aiohttp

    async with aiohttp.ClientSession() as session:

        async def call():
            body = {"model": MODEL, "messages": [{"role": "user", "content": next(TEXTS)}]}
            async with session.post(f"{url}/chat/completions", json=body) as response:
                return json.loads((await response.json())["choices"][0]["message"]["content"])["city"]

        await measure(call)


async def with_surefit(url, measure, has_ledger=False):
    from surefit import Extractor

    async def call():
        return (await extractor.acall(next(TEXTS))).value.city

    with tempfile.TemporaryDirectory() as folder:
        ledger = f"{folder}/surefit.db" if has_ledger else None
        extractor = Extractor(Weather, f"openai:{MODEL}", base_url=url, api_key="none", ledger=ledger)
        await measure(call)


async def with_instructor(url, measure):
    import instructor
    import openai

    async with openai.AsyncOpenAI(base_url=url, api_key="none") as sdk:
        client = instructor.from_openai(sdk)

        async def call():
            messages = [{"role": "user", "content": next(TEXTS)}]
            return (await client.chat.completions.create(model=MODEL, response_model=Weather, messages=messages)).city

        await measure(call)


CLIENTS = {
    "aiohttp": bare_aiohttp,
    "surefit": with_surefit,
    "with ledger": partial(with_surefit, has_ledger=True),
    "instructor": with_instructor,
}
IMPORTS = {"surefit": "import surefit", "instructor": "import instructor, openai"}


def run_client(name, url, calls):
    async def wave(call, each):
        async def worker():
            for _ in range(each):
                assert await call() == "杭州"

        await asyncio.gather(*(worker() for _ in range(IN_FLIGHT)))

    async def measure(call):
        await wave(call, 3)
        each, started = max(calls // IN_FLIGHT, 1), time.process_time()  # the CPU of all threads
        await wave(call, each)
        print((time.process_time() - started) / (each * IN_FLIGHT) * 1000)

    asyncio.run(CLIENTS[name](url, measure))


def compare(title, commands):
    rounds = {name: [] for name in commands}
    for _ in range(1 + ROUNDS):
        for name, arguments in commands.items():
            rounds[name].append(float(subprocess.check_output([sys.executable, *arguments])))
    rounds = {name: times[1:] for name, times in rounds.items()}  # the first round fills the bytecode cache
    print(title)
    for name, times in rounds.items():
        median = statistics.median(times)
        peers = [peer for peer in ("instructor", "aiohttp", "surefit") if peer in rounds]
        shares = "".join(f"{median / statistics.median(rounds[peer]):7.2f} of {peer}'s" for peer in peers)
        print(f"  {name:12}{median:9.3f} ms ({min(times):.3f} to {max(times):.3f}){shares}")


def count_modules(url):
    """Those of surefit in which a function runs, on any thread, during a sync call after the first."""
    import surefit

    def note(frame, event, _):
        if event == "call" and (module := frame.f_globals.get("__name__", "")).startswith("surefit"):
            functions.add((module, frame.f_code))

    functions = set()
    threading.setprofile(note)
    extractor = surefit.Extractor(Weather, f"openai:{MODEL}", base_url=url, api_key="none")
    extractor(next(TEXTS))
    functions.clear()
    sys.setprofile(note)
    extractor(next(TEXTS))
    sys.setprofile(None)
    modules = Counter(module for module, _ in functions.copy())
    for module, count in sorted(modules.items()):
        print(f"  {module:36}{count:4}")
    print(f"{modules.total()} functions in {len(modules)} modules")


def main(calls):
    with server() as url:
        commands = {name: [__file__, name, url, str(calls)] for name in CLIENTS}
        compare(f"Client CPU a call, {IN_FLIGHT} in flight", commands)
    timed = "import time; started = time.perf_counter(); {}; print((time.perf_counter() - started) * 1000)"
    compare("Import", {name: ["-c", timed.format(statement)] for name, statement in IMPORTS.items()})


if __name__ == "__main__":
    match sys.argv[1:]:
        case [name, url, calls]:
            run_client(name, url, int(calls))
        case ["modules"]:
            with server() as url:
                count_modules(url)
        case arguments:
            with tempfile.TemporaryDirectory() as cache:  # all get bytecode, however they were installed
                os.environ.update(PYTHONPYCACHEPREFIX=cache, PYTHONDONTWRITEBYTECODE="")
                main(int(arguments[0]) if arguments else 1600)
