"""Client CPU for one successful call, and import time, beside instructor and the bare HTTP client.

    python benchmarks/calls.py [CALLS]

Needs instructor. Each client runs in a fresh process, in turns, and the median round is shown.
"""

import asyncio
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time

from instant import Weather, server, text

IN_FLIGHT, ROUNDS = 32, 5
MODEL, TEXT = "gpt-4.1", text(1)


async def bare_aiohttp(url, measure):
    import aiohttp

    async with aiohttp.ClientSession() as session:

        async def call():
            body = {"model": MODEL, "messages": [{"role": "user", "content": TEXT}]}
            async with session.post(f"{url}/chat/completions", json=body) as response:
                return json.loads((await response.json())["choices"][0]["message"]["content"])["city"]

        await measure(call)


async def with_surefit(url, measure):
    from surefit import Extractor

    extractor = Extractor(Weather, f"openai:{MODEL}", base_url=url, api_key="none")

    async def call():
        return (await extractor.acall(TEXT)).value.city

    await measure(call)


async def with_instructor(url, measure):
    import instructor
    import openai

    async with openai.AsyncOpenAI(base_url=url, api_key="none") as sdk:
        client = instructor.from_openai(sdk)

        async def call():
            messages = [{"role": "user", "content": TEXT}]
            return (await client.chat.completions.create(model=MODEL, response_model=Weather, messages=messages)).city

        await measure(call)


CLIENTS = {"aiohttp": bare_aiohttp, "surefit": with_surefit, "instructor": with_instructor}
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
        peers = [peer for peer in ("instructor", "aiohttp") if peer in rounds]
        shares = "".join(f"{median / statistics.median(rounds[peer]):7.2f} of {peer}'s" for peer in peers)
        print(f"  {name:12}{median:9.3f} ms ({min(times):.3f} to {max(times):.3f}){shares}")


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
        case arguments:
            with tempfile.TemporaryDirectory() as cache:  # all get bytecode, however they were installed
                os.environ.update(PYTHONPYCACHEPREFIX=cache, PYTHONDONTWRITEBYTECODE="")
                main(int(arguments[0]) if arguments else 1600)
