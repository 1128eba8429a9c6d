"""A table from replies that are already at hand, with no model."""

from dataclasses import replace
from os import PathLike
from typing import Any, TypeVar

from surefit import tables
from surefit.base.errors import ParseError
from surefit.base.jsontext import dumps
from surefit.batch.recorder import Recorder
from surefit.batch.result import Batch
from surefit.batch.running import source_of
from surefit.batch.settling import corrected, settled
from surefit.contract import Contract
from surefit.decide.parsing import parse
from surefit.exchange import Mode, Reply
from surefit.exchange.outcome import Attempt, Job, Outcome, Status
from surefit.ledger import Ledger

T = TypeVar("T")


def parse_batch(
    rows: tables.Source,
    contract: Contract[T] | type[T] | dict[str, Any],
    *,
    column: str | None = None,
    id: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    ledger: str | PathLike[str] | None = None,
) -> Batch[T]:
    """`parse` each row's reply. One that has no valid reading is a listed failure."""
    held, store = Contract.of(contract), Ledger(ledger)
    job = Job(held.schema, prompt={}, models=[], settings={"mode": None}, code=held.code)
    inputs = tables.read_inputs(rows, column=column, id=id, encoding=encoding, sheet=sheet)
    run = store.start_run(job, inputs, source_of(rows))
    recorder = Recorder(store, run)
    for call in store.pending(run.id):
        outcome = _judge(call.input if isinstance(call.input, str) else dumps(call.input), held)
        recorder.attempt(call.id, 0, outcome.attempts[0])
        recorder.settle(corrected(held, call) or settled(held, call, outcome))
        recorder.tick()
    recorder.flush()
    return Batch(held, store, run, recorder.tally)


def _judge(text: str, contract: Contract[T]) -> Outcome[T]:
    attempt = Attempt("", Mode.PROMPT, 0, Reply(text))
    try:
        parsed = parse(text, contract)
    except ParseError as error:
        problems = tuple(error.problems)
        attempts = (replace(attempt, problems=problems),)
        return Outcome(Status.FALLBACK, reason=error.reason, problems=problems, attempts=attempts)
    attempts = (replace(attempt, data=parsed.data, repairs=parsed.repairs),)
    return Outcome(Status.FIRST_PASS, parsed.value, parsed.data, attempts=attempts)
