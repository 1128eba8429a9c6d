"""How long calls take while the first model hangs: 200 in flight under a deadline, and then 200 more.

usage: python benchmarks/service.py [DEADLINE]
"""

import asyncio
import json
import logging
import multiprocessing
import socket
import statistics
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from aiohttp import web

from surefit import Extractor, Review
from surefit.providers import Endpoint

IN_FLIGHT = 200


def serve(listener):
    async def answer(request):
        if (await request.json())["model"] == "primary":
            await asyncio.sleep(3600)
        message = {"role": "assistant", "content": json.dumps({"price": 99})}
        return web.json_response({"choices": [{"message": message, "finish_reason": "stop"}]})

    app = web.Application()
    app.router.add_post("/v1/chat/completions", answer)
    web.run_app(app, sock=listener, print=None, backlog=1024, handler_cancellation=True)


async def wave(name, extract, deadline, calls=IN_FLIGHT):
    async def timed(number):
        started = time.perf_counter()
        outcome = await extract.acall(f"Item {number} costs 99.", id=f"{name}-{number}", deadline=deadline)
        return time.perf_counter() - started, str(outcome.reason or outcome.attempts[-1].model)

    seconds, endings = zip(*await asyncio.gather(*map(timed, range(calls))), strict=True)
    shares = [f"{each / deadline:.3f}" for each in (statistics.median(seconds), max(seconds))]
    print(f"{name}: median {shares[0]} and longest {shares[1]} of the deadline; {dict(Counter(endings))}")


async def main(url, deadline):
    primary, backup = (Endpoint(f"compatible:{name}", base_url=url) for name in ("primary", "backup"))
    await Extractor({"price": float}, backup).acall("Wait until the server is up.")
    with tempfile.TemporaryDirectory() as folder:
        extract = Extractor({"price": float}, [primary, backup], fallback=Review(), ledger=Path(folder, "calls.db"))
        await wave("first wave", extract, deadline)
        await wave("one later call", extract, deadline, calls=1)
        await wave("second wave", extract, deadline)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
        multiprocessing.Process(target=serve, args=(listener,), daemon=True).start()
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        asyncio.run(main(address, float(sys.argv[1]) if sys.argv[1:] else 2.0))
