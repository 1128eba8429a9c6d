"""A reply's cost, from the table that ships inside genai-prices. Nothing is fetched."""

import time
from functools import lru_cache
from importlib.util import find_spec

from surefit.providers.wire import Counts

_BELOW_ANY_TIER = 16_000


def cost(vendor: str | None, model: str, tokens: Counts) -> float | None:
    uncached = tokens.input - tokens.cache_read - tokens.cache_write
    if tokens.cost is not None or not vendor or not tokens.input or uncached < 0:
        return tokens.cost
    if not (rates := _rates(vendor, model, minute=int(time.time() // 60))):
        return None
    if tokens.input > _BELOW_ANY_TIER:
        return _look_up(vendor, model, tokens)
    counts = 1, uncached, tokens.output, tokens.cache_read, tokens.cache_write
    return round(sum(rate * count for rate, count in zip(rates, counts, strict=True)), 12)


@lru_cache(maxsize=256)
def _rates(vendor: str, model: str, minute: int) -> tuple[float, ...]:
    """The price of a request and of each kind of token. A look-up costs as much CPU as the rest of a call.

    Some prices depend on the time of day, hence `minute`.
    """
    if not find_spec("genai_prices"):
        return ()
    singles = Counts(1, 0), Counts(0, 1), Counts(1, 0, cache_read=1), Counts(1, 0, cache_write=1)
    try:
        request = _look_up(vendor, model, Counts(0, 0))
        return request, *(_look_up(vendor, model, single) - request for single in singles)
    except (LookupError, ValueError):  # not listed, or not priced by the token
        return ()


def _look_up(vendor: str, model: str, tokens: Counts) -> float:
    import genai_prices

    usage = genai_prices.Usage(
        input_tokens=tokens.input,
        output_tokens=tokens.output,
        cache_read_tokens=tokens.cache_read,
        cache_write_tokens=tokens.cache_write,
    )
    return float(genai_prices.calc_price(usage, model, provider_id=vendor).total_price)
