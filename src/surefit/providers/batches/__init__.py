"""The providers' half-price batch APIs."""

from surefit.base.errors import ContractError
from surefit.providers.batches.anthropic import AnthropicBatches
from surefit.providers.batches.api import BatchApi, BatchTicket, Ended, Undecided
from surefit.providers.batches.gemini import GeminiBatches
from surefit.providers.batches.openai import OpenAiBatches
from surefit.providers.client import Client

__all__ = ["BatchApi", "BatchTicket", "Ended", "Undecided", "batch_api"]

_APIS: dict[str, type[BatchApi]] = {"openai": OpenAiBatches, "anthropic": AnthropicBatches, "gemini": GeminiBatches}


def batch_api(client: Client) -> BatchApi | None:
    if (name := client.profile.batch_api) and name not in _APIS:
        raise ContractError(f"batch_api must be None or one of: {', '.join(_APIS)}.")
    return _APIS[name](client) if name else None
