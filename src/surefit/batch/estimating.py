"""What a batch would send and cost, found without sending anything."""

from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from typing import Any, Protocol, Unpack, runtime_checkable

from surefit import tables
from surefit.batch.engine import Engine, in_process
from surefit.batch.entering import InputOptions, enter
from surefit.batch.workers import call_for
from surefit.decide.steps import Send
from surefit.documents.readings import Guessed
from surefit.guard import jobs
from surefit.guard.drivers import WouldSend, run_offline
from surefit.guard.extractor import Extractor
from surefit.guard.keeping import learn_from
from surefit.ledger import Ledger, submissions
from surefit.model import Model, guess_tokens

_TOKENS_IN_A_VALUE = 10


@runtime_checkable
class Discounting(Protocol):
    """An engine that pays less than the usual price."""

    def price_shares(self, extractor: Extractor[Any]) -> Mapping[int, float]:
        """By the place in the list of each model that it pays less for."""


@dataclass(slots=True)
class Estimate:
    """It counts each row's next request alone: no retry, no later model and no saving from a cache."""

    rows: int
    to_send: int = 0
    """The rows that the ledger does not settle."""
    input_tokens: int = 0
    output_tokens: int = 0
    """A rough guess from the contract's fields, with no reasoning."""
    cost: float | None = 0.0
    """None where a model's prices are not known."""
    currency: str = "USD"

    def add(self, send: Send, model: Model, output_tokens: int, share: float) -> None:
        input_tokens = model.count_tokens(send.request)
        price = model.price(input_tokens, output_tokens)
        self.input_tokens += input_tokens
        self.output_tokens += output_tokens
        self.cost = None if self.cost is None or price is None else round(self.cost + price * share, 12)


def estimate_batch(
    extractor: Extractor[Any],
    rows: tables.Source,
    *,
    expected: str | None = None,
    limit: int | None = None,
    ledger: str | PathLike[str] | None = None,
    engine: Engine = in_process,
    **reading: Unpack[InputOptions],
) -> Estimate:
    """What `run_batch` would send for the same arguments. The ledger is read, and not changed."""
    task, job = extractor.task, jobs.describe(extractor.task)
    shares: Mapping[int, float] = engine.price_shares(extractor) if isinstance(engine, Discounting) else {}
    answer = sum(guess_tokens(name) + _TOKENS_IN_A_VALUE for name in task.field_names) or _TOKENS_IN_A_VALUE
    with Ledger.rehearsal(ledger or extractor.ledger) as store:
        run = enter(store, task, job, rows, reading, expected, limit)
        learn_from(store, task, job)
        store.carry_over(run.id)
        estimate = Estimate(run.total, currency=job.settings.get("currency", Model.currency))
        readings = Guessed(store)
        submitted = submissions.awaited_calls(store, run.job_id)
        for row in (row for row in store.pending_rows(run.id) if row.call not in submitted):
            try:
                run_offline(call_for(task, row, readings).answer(row.correction))
            except WouldSend as needed:
                estimate.to_send += 1
                for send in needed.sends:
                    estimate.add(send, extractor.models[send.rank], answer, shares.get(send.rank, 1))
    return estimate
