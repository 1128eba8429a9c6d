"""A reply's cost, from the table that ships inside genai-prices. Nothing is fetched."""

from functools import lru_cache
from importlib.util import find_spec

from surefit.providers.wire import Tokens


def cost(vendor: str | None, model: str, tokens: Tokens) -> float | None:
    if tokens.cost is not None or not vendor or not tokens.input or not _is_listed(vendor, model):
        return tokens.cost
    try:
        return _calculate(vendor, model, tokens)
    except ValueError:  # counts that contradict each other
        return None


@lru_cache(maxsize=256)
def _is_listed(vendor: str, model: str) -> bool:
    try:
        return bool(find_spec("genai_prices")) and _calculate(vendor, model, Tokens(1, 1)) >= 0
    except LookupError:
        return False


def _calculate(vendor: str, model: str, tokens: Tokens) -> float:
    import genai_prices

    usage = genai_prices.Usage(
        input_tokens=tokens.input,
        output_tokens=tokens.output,
        cache_read_tokens=tokens.cache_read,
        cache_write_tokens=tokens.cache_write,
    )
    return float(genai_prices.calc_price(usage, model, provider_id=vendor).total_price)
