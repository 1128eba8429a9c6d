"""A small job, and a model that does it."""

import json
import re
import uuid

import pytest

from surefit import Extractor, run_batch
from surefit.bulk import BatchEngine
from surefit.providers import Endpoint

SPECS = ["openai-responses:gpt-4.1", "qwen:qwen-plus", "anthropic:claude-haiku-4-5", "gemini:gemini-2.5-flash"]
each_api = pytest.mark.parametrize("spec", SPECS)
ROWS = [f"第{number}单\u2028order #{number}" for number in range(5)]
VALUES = [{"order": number} for number in range(5)]
_PLACES = {}


def order(body):
    return int(re.search(r"order #(\d+)", json.dumps(body))[1])


def answer(body):
    """Order 3 takes a retry."""
    is_wrong = order(body) == 3 and "not accepted" not in str(body)
    return json.dumps({"order": "three" if is_wrong else order(body)})


def endpoint(provider, spec, **options):
    provider.vendor = spec.partition(":")[0]
    place = _PLACES.setdefault(
        provider, uuid.uuid4().hex
    )  # what is learnt is kept by address, and ports are used again
    usual = {"base_url": f"{provider.url}/{place}", "api_key": provider.key, "prices": {"input": 1, "output": 5}}
    return Endpoint(spec, **usual | options)


def run(model, ledger, rows=ROWS, wait=True, contract=None, **options):
    return run_batch(
        Extractor(contract or {"order": int}, model), rows, ledger=ledger, engine=BatchEngine(wait), **options
    )


def values(batch):
    return [outcome.value for outcome in batch if outcome]


def paid_for(provider):
    return sorted(map(order, provider.billed))
