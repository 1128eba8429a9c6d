"""A small job whose model answers as each test says."""

import json
from datetime import date
from decimal import Decimal

from pydantic import BaseModel, Field

from surefit import Contract, Extractor
from surefit.batch import run_batch

SCHEMA = {
    "type": "object",
    "properties": {
        "code": {"type": "string", "x-quoted": True},
        "price": {"type": "number", "minimum": 0},
        "day": {"type": ["string", "null"], "format": "date"},
    },
    "required": ["code", "price", "day"],
}
GOOD = {"code": "A1", "price": 3.5, "day": None}
BAD = GOOD | {"price": -1}


class Order(BaseModel):
    total: Decimal = Field(gt=0)
    day: date


def not_sunday(order):
    if order.day.weekday() == 6:
        raise ValueError("the shop is closed on Sundays")


ORDERS = Contract(Order, checks=[not_sunday])


def run(ledger, rows, contract=SCHEMA, **options):
    """`rows` has each id's text and the model's one reply to it."""
    replies = dict(rows.values())

    def model(messages):
        reply = next(replies[each["content"]] for each in messages if each["content"] in replies)
        return reply if isinstance(reply, str) else json.dumps(reply)

    extractor = Extractor(contract, model, **{"retries": 0} | options)
    return run_batch(extractor, [{"id": id, "text": text} for id, (text, _) in rows.items()], ledger=ledger)


def outcomes(batch):
    return {id: (outcome.status, outcome.value if outcome.has_value else None) for id, outcome in batch.items()}
