"""A table from replies that are already at hand, with no model."""

from collections.abc import Iterator
from dataclasses import replace
from os import PathLike
from typing import Any, Literal, TypeVar

from surefit import tables
from surefit.base.errors import ContractError
from surefit.base.jsontext import dumps, show
from surefit.batch.recorder import Recorder
from surefit.batch.result import Batch
from surefit.batch.run import source_of
from surefit.contract import Contract
from surefit.corrections import Change, corrected
from surefit.exchange import Mode, Reply
from surefit.exchange.outcome import Attempt, Outcome, Status
from surefit.job import JobSpec
from surefit.ledger import Ending, Ledger, Pending, Settled, as_stored
from surefit.runtime.drivers import run_offline
from surefit.runtime.parsing import judge_text, require_source

T = TypeVar("T")


def parse_batch(
    rows: tables.Source,
    contract: Contract[T] | type[T] | dict[str, Any],
    *,
    column: str | None = None,
    source: str | Literal[False] | None = None,
    id: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    ledger: str | PathLike[str] | None = None,
) -> Batch[T]:
    """`parse` each row's reply. One that has no valid reading is a listed failure.

    `source` is the column of the inputs that the model read, which quoted values must stand in.
    """
    held = Contract.of(contract)
    held.refuse_mistakes()
    require_source(held, source)
    store = Ledger(ledger)
    job = JobSpec(held.schema, code=held.code, name=held.name, origin=held.origin)
    marked = held.marked_outline if held.marked_outline != held.outline else None
    job = replace(job, takes_context=held.takes_context, marked=marked)
    inputs = tables.read_inputs(
        rows, column=column, id=id, encoding=encoding, sheet=sheet, also=[source] if source else []
    )
    # Equal replies to different inputs are different rows.
    context = (lambda cells: {source: cells[source]}) if source and not held.takes_context else None
    inputs = _with_sources(inputs, source) if source else inputs
    run = store.start_run(job, inputs, source_of(rows), id or "id", context=context, has_replies=True)
    recorder = Recorder(store, run)
    for row in store.pending_rows(run.id):
        outcome = _outcome(row, held, row.cells[source] if source else source)
        recorder.attempt(row.call, outcome.attempts[0])
        recorder.settle(Settled(row, as_stored(outcome, held)))
        recorder.tick()
    recorder.flush()
    store.end_run(run.id, Ending())
    return Batch(held, store, run, recorder.tally)


def _with_sources(inputs: Iterator[tables.InputRow], column: str) -> Iterator[tables.InputRow]:
    """With each source as the sheet shows it, which is what the model read."""
    for row in inputs:
        if column not in row.cells:
            raise ContractError(f"Row {show(row.id)} has no column {show(column)}, only {show(list(row.cells), 300)}.")
        yield (
            row
            if isinstance(row.cells[column], str | list)
            else row._replace(cells=row.cells | {column: row.shown(column)})
        )


def _outcome(row: Pending, contract: Contract[T], source: Any) -> Outcome[T]:
    text = row.input if isinstance(row.input, str) else dumps(row.input)
    verdict = judge_text(text, contract, source, row.cells)
    attempt = Attempt(
        "", Mode.PROMPT, 0, Reply(text), data=verdict.data, problems=verdict.problems, repairs=verdict.repairs
    )
    if row.correction:
        change = Change(row.correction.schema, contract.schema)
        answers = [verdict.data] if change.supplies(verdict) else []
        verdict = replace(run_offline(corrected(row.correction, change, answers, contract, row.cells)), own=verdict)
        verdict.status = Status.REVIEWED
    return verdict.outcome(Status.FIRST_PASS, (attempt,), row.input)
