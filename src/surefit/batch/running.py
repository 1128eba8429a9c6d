"""A batch from start to end."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

from surefit import tables
from surefit.base.errors import ContractError
from surefit.base.jsontext import show
from surefit.batch.engine import Engine, in_process
from surefit.batch.gate import Pace
from surefit.batch.recorder import TICK, Recorder, Tally
from surefit.batch.result import Batch
from surefit.batch.settling import without_request
from surefit.contract import Contract
from surefit.decide.fallbacks import Review
from surefit.exchange.outcome import ExtractionError
from surefit.guard.extractor import Extractor
from surefit.ledger import Call, Ledger
from surefit.scoring import NO_VALUE, expected_in

T = TypeVar("T")

log = logging.getLogger("surefit")


def run_batch(
    extractor: Extractor[T],
    rows: tables.Source,
    *,
    column: str | None = None,
    id: str | None = None,
    template: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    expected: str | None = None,
    ledger: str | PathLike[str] | None = None,
    concurrency: int | None = None,
    requests_per_minute: float | None = None,
    tokens_per_minute: float | None = None,
    token_budget: int | None = None,
    stop_on_fallback: bool = False,
    engine: Engine = in_process,
    on_progress: Callable[[Tally], object] | None = None,
) -> Batch[T]:
    """Call an extractor or agent on every row of a file, folder, frame or iterable.

    With a ledger, here or on the extractor, the same call again goes on where this one stopped. An outage or a spent
    budget leaves rows pending. Whatever is raised after the input was read carries the results so far as `.batch`.
    """
    concurrency = extractor.models[0].concurrency if concurrency is None else concurrency
    pace = Pace(concurrency, requests_per_minute, tokens_per_minute, token_budget, stop_on_fallback)
    inputs = tables.read_inputs(rows, column=column, id=id, template=template, encoding=encoding, sheet=sheet)
    if expected is not None:
        inputs = _labelled(inputs, expected, extractor.contract)
    store = Ledger(ledger or extractor.ledger)
    with _alone(store, extractor.job.fingerprint):
        run = store.start_run(extractor.job, inputs, source_of(rows), id or "id")
        recorder = Recorder(store, run, on_progress)
        batch = Batch(extractor.contract, store, run, recorder.tally, expected)
        try:
            batch.stopped = _settle_all(_without_ledger(extractor), batch, recorder, pace, engine)
        except BaseException as error:
            batch.stopped = str(error) or "interrupted"
            error.batch = batch  # type: ignore[attr-defined]
            raise
    if batch.pending:
        log.warning("%d of %d rows are pending: %s", batch.pending, len(batch), batch.stopped)
    return batch


def source_of(rows: tables.Source) -> str:
    return str(Path(rows).resolve()) if isinstance(rows, str | PathLike) and rows != "-" else ""


def _labelled(inputs: Iterable[tables.Input], column: str, contract: Contract[Any]) -> Iterator[tables.Input]:
    """The inputs, refused now if their expected values could not be scored after the requests are paid for."""
    has_any = False
    for item in inputs:
        has_any |= expected_in(item.cells, column, contract, item.id) is not NO_VALUE
        yield item
    if not has_any:
        raise ContractError(f"No row has an expected value in a column {show(column)}.")


def _without_ledger(extractor: Extractor[T]) -> Extractor[T]:
    """For workers, which write nothing. The run's one writer puts fallbacks in the queue."""
    fallback = None if isinstance(extractor.fallback, Review) else extractor.fallback
    return extractor.replace(ledger=None, fallback=fallback)


@contextmanager
def _alone(ledger: Ledger, fingerprint: str) -> Iterator[None]:
    """Two runs of one job take turns, so that the second finds what the first paid for."""
    has_told = False
    while True:
        with ledger.try_lock(fingerprint[-12:]) as is_ours:
            if is_ours:
                yield
                return
        if not has_told:
            log.warning("Waiting for another run of the same job on %s", ledger.path)
            has_told = True
        time.sleep(TICK)


def _settle_all(extractor: Extractor[T], batch: Batch[T], recorder: Recorder, pace: Pace, engine: Engine) -> str:
    def check() -> None:
        if pace.stop_on_fallback and recorder.first_fallback:
            raise ExtractionError(recorder.first_fallback)

    try:
        _reuse(extractor, batch.ledger.pending(batch.run.id), recorder)
        check()
        calls = _unanswered_last(batch.ledger.pending(batch.run.id))
        why = engine(extractor, calls, recorder, pace) if batch.pending else ""
    finally:
        recorder.flush()
    check()
    return why if batch.pending else ""


def _reuse(extractor: Extractor[Any], calls: Iterable[Call], recorder: Recorder) -> None:
    for call in calls:
        if row := without_request(extractor, call):
            recorder.settle(row)
        recorder.tick()
    recorder.flush()


def _unanswered_last(calls: Iterable[Call]) -> Iterator[Call]:
    """Rows that the server always fails on must not stop every run before it reaches the rest."""
    later = []
    for call in calls:
        if call.was_unanswered:
            later.append(call)
        else:
            yield call
    yield from later
