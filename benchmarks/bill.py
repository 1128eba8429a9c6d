"""What 1,000 short rows with a 5,000-token prefix cost on Claude, with and without caching and the batch API.

    python -m benchmarks.bill

Computed from list prices (the `prices` extra), against the tests' simulations of Anthropic's documented rules.
The first eight requests, which are in flight together, all miss the cache. A batch is shown without hits, as it
promises none.
"""

import logging
import tempfile
from pathlib import Path

from surefit import Extractor, run_batch
from surefit.bulk import BatchEngine
from surefit.exchange import Usage
from surefit.providers import Endpoint
from tests.bulk.provider import Provider
from tests.providers.caching import Cache
from tests.providers.fake import Fake, Raw
from tests.providers.formats import write

MODEL, ANSWER = "anthropic:claude-haiku-4-5", '{"order": 1}'
INSTRUCTIONS = "Mind the units. " * 1225
ROWS = [f"Where is my order {number}? It was due on Monday, and I have heard nothing since." for number in range(1000)]


def bill(url, caching, **options):
    model = Endpoint(MODEL, base_url=url, api_key="sk-secret-key", caching=caching)
    batch = run_batch(Extractor({"order": int}, model, instructions=INSTRUCTIONS), ROWS, **options)
    assert not batch.pending
    return sum((outcome.usage for outcome in batch), Usage())


def at_once(caching):
    cache = Cache(in_flight=8)
    with Fake() as server:
        server.script(lambda body: Raw(write(cache.billed("anthropic", body, ANSWER))))
        return bill(server.url, caching, concurrency=1)


def in_a_batch():
    with Provider(lambda body: ANSWER) as server, tempfile.TemporaryDirectory() as folder:
        server.reply = Cache().billed
        return bill(server.url, None, engine=BatchEngine(), ledger=Path(folder, "runs.db"))


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    bills = {"no caching": at_once(None), "default": at_once("cache_control"), "batch, no caching": in_a_batch()}
    for name, usage in bills.items():
        share = usage.cost / bills["no caching"].cost
        print(
            f"{name:18}{usage.input_tokens:>11,} input tokens{usage.cached_tokens:>11,} cached"
            f"   ${usage.cost:.3f}   saved ${usage.saved:.3f}   {share:.3f} of the first"
        )
