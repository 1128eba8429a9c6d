"""A refund desk: each request ends within its deadline, in a checked value or in the review queue.

usage: PRIMARY=openai:NAME BACKUP=anthropic:NAME uvicorn --app-dir examples/service --factory app:from_environment
"""

import asyncio
import os
from decimal import Decimal
from typing import Annotated

from fastapi import FastAPI
from pydantic import BaseModel, Field

from surefit import CheckError, Contract, Extractor, Quoted, Review

PAID = {(7, "A1023"): Decimal("199.00"), (7, "A1187"): Decimal("45.50"), (8, "B2210"): Decimal("12000.00")}


class Refund(BaseModel):
    order: Annotated[str, Quoted] = Field(description="The order's number")
    amount: Annotated[Decimal, Quoted] = Field(gt=0, description="The amount that is asked for, in yuan")


class Ticket(BaseModel):
    id: str
    customer: int
    text: str


async def amount_paid(customer: int, order: str) -> Decimal | None:
    await asyncio.sleep(0.01)  # in your service, a database query
    return PAID.get((customer, order))


async def within_what_was_paid(refund: Refund, context: dict) -> None:
    paid = await amount_paid(context["customer"], refund.order)
    if paid is None:
        raise CheckError("this customer has no such order", path="order")
    if refund.amount > paid:
        raise CheckError("this is more than was paid for the order", path="amount")


REFUND = Contract(Refund, checks=[within_what_was_paid])


def create_app(models: list, ledger: str = "surefit.db", deadline: float = 5.0) -> FastAPI:
    extract = Extractor(REFUND, models, deadline=deadline, fallback=Review(), ledger=ledger)
    app = FastAPI(docs_url=None, redoc_url=None)

    @app.post("/refunds")
    async def read_refund(ticket: Ticket) -> dict:
        outcome = await extract.acall(ticket.text, id=ticket.id, context={"customer": ticket.customer})
        return outcome.to_json()

    return app


def from_environment() -> FastAPI:
    return create_app([os.environ["PRIMARY"], os.environ["BACKUP"]])
