"""A reply's cost, from the user's own prices or from the table that ships inside genai-prices. Nothing is fetched."""

import math
import re
import time
from collections.abc import Mapping
from functools import lru_cache
from importlib.util import find_spec
from operator import mul

from surefit.base.errors import ContractError
from surefit.exchange import Usage
from surefit.providers.wire import TokenCounts

BATCH_SHARE = 0.5
"""Of the usual price, in the batch guides of OpenAI, Anthropic, Gemini and Qwen."""

_BELOW_ANY_TIER = 16_000
_KINDS = ("input", "output", "cached", "cache_write")
_BEDROCK_ID = re.compile(
    r"(?:(?:global|regional|us|us-gov|eu|apac|au|jp|in)\.)?(.+?)(?:-\d{8})?(?:-v\d+|-\d+(?=:))?(?::\d+)?"
)


def check_prices(prices: Mapping[str, float]) -> None:
    is_whole = isinstance(prices, Mapping) and {"input", "output"} <= prices.keys() <= set(_KINDS)
    if not (is_whole and all(type(price) in (int, float) and 0 <= price < math.inf for price in prices.values())):
        raise ContractError(
            'prices are numbers for a million tokens, such as {"input": 0.8, "output": 2}. '
            '"cached" and "cache_write" may be added.'
        )


class Tariff:
    def __init__(self, model: str, vendor: str | None, own: Mapping[str, float] | None) -> None:
        self._model, self._vendor = model, vendor
        self._own = own and (0.0, *(own.get(kind, own["input"]) / 1e6 for kind in _KINDS))

    def usage(self, counts: TokenCounts, is_batched: bool = False) -> Usage:
        listed = full = self.cost(counts)
        if counts.cache_read or counts.cache_write:
            full = self.cost(TokenCounts(counts.input, counts.output))
        if listed and is_batched:
            cached = TokenCounts(counts.cache_read, 0, counts.cache_read)
            # Gemini's guide to batches: a cache hit costs there what it costs elsewhere.
            undiscounted = (self.cost(cached) or 0) if self._vendor == "google" else 0
            listed = undiscounted + (listed - undiscounted) * BATCH_SHARE
        saved = 0.0 if listed is None or full is None else round(full - listed, 12)
        cost = listed if self._own or counts.cost is None else counts.cost
        return Usage(counts.input, counts.output, cost, counts.cache_read, saved)

    def cost(self, counts: TokenCounts) -> float | None:
        uncached = counts.input - counts.cache_read - counts.cache_write
        rates = self._own or (self._vendor and _rates(self._vendor, self._model, minute=int(time.time() // 60)))
        if not rates or not counts.input or uncached < 0:
            return None
        if counts.input > _BELOW_ANY_TIER and self._vendor and not self._own:
            return _look_up(self._vendor, self._model, counts)
        return round(sum(map(mul, rates, (1, uncached, counts.output, counts.cache_read, counts.cache_write))), 12)


@lru_cache(maxsize=256)
def _rates(vendor: str, model: str, minute: int) -> tuple[float, ...]:
    """The price of a request and of each kind of token. A look-up costs as much CPU as the rest of a call.

    Some prices depend on the time of day, hence `minute`.
    """
    if not find_spec("genai_prices"):
        return ()
    singles = TokenCounts(1, 0), TokenCounts(0, 1), TokenCounts(1, 0, cache_read=1), TokenCounts(1, 0, cache_write=1)
    try:
        request = _look_up(vendor, model, TokenCounts(0, 0))
        return request, *(_look_up(vendor, model, single) - request for single in singles)
    except (LookupError, ValueError):  # not listed, or not priced by the token
        return ()


def _look_up(vendor: str, model: str, counts: TokenCounts) -> float:
    import genai_prices

    usage = genai_prices.Usage(
        input_tokens=counts.input,
        output_tokens=counts.output,
        cache_read_tokens=counts.cache_read,
        cache_write_tokens=counts.cache_write,
    )
    return float(genai_prices.calc_price(usage, _listed_name(vendor, model), provider_id=vendor).total_price)


@lru_cache(maxsize=256)
def _listed_name(vendor: str, model: str) -> str:
    """The price list's name for a model. Bedrock's API keys take short names, where the list has dates and versions."""
    if vendor != "aws":
        return model.rpartition("models/")[2] if vendor == "google" else model
    from genai_prices.data import providers

    listed = next(provider.models for provider in providers if provider.id == vendor)
    if any(each.is_match(model) for each in listed):
        return model
    alike = (each.id for each in listed if _bedrock_model(each.id) == _bedrock_model(model))
    return next(alike, model).removeprefix("regional.")


def _bedrock_model(name: str) -> tuple[str, bool]:
    """Its name with no region, date or version, and whether it has the global price."""
    found = _BEDROCK_ID.fullmatch(name)
    return found[1] if found else name, name.startswith("global.")
