"""A batch from start to end."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from os import PathLike
from typing import TypeVar, Unpack

from surefit import tables
from surefit.base.errors import ProviderError
from surefit.base.signals import stopping_as_on_ctrl_c
from surefit.base.wording import plural
from surefit.batch.engine import Engine, in_process
from surefit.batch.entering import InputOptions, enter
from surefit.batch.gate import Pace
from surefit.batch.recorder import TICK, Recorder, Tally
from surefit.batch.result import Batch
from surefit.batch.workers import without_requests
from surefit.decide.inputs import is_file
from surefit.exchange.outcome import ExtractionError
from surefit.guard import jobs
from surefit.guard.extractor import Extractor
from surefit.guard.keeping import learn_from
from surefit.ledger import Ending, Ledger, LedgerError, Pending, Run, Scored, lock_name, submissions

T = TypeVar("T")

log = logging.getLogger("surefit")

SUBMITTED = "they wait in a provider's batch, which engine=BatchEngine() or --engine batch collects"


def run_batch(
    extractor: Extractor[T],
    rows: tables.Source,
    *,
    expected: str | None = None,
    limit: int | None = None,
    ledger: str | PathLike[str] | None = None,
    concurrency: int | None = None,
    requests_per_minute: float | None = None,
    tokens_per_minute: float | None = None,
    token_budget: int | None = None,
    stop_on_fallback: bool = False,
    engine: Engine = in_process,
    on_progress: Callable[[Tally], object] | None = None,
    **reading: Unpack[InputOptions],
) -> Batch[T]:
    """Call an extractor or agent on every row of a file, folder, frame or iterable, or on the first `limit`.

    With a ledger, here or on the extractor, the same call again goes on where this one stopped. An outage or a spent
    budget leaves rows pending. Whatever is raised after the input was read carries the results so far as `.batch`.
    """
    concurrency = extractor.models[0].concurrency if concurrency is None else concurrency
    pace = Pace(concurrency, requests_per_minute, tokens_per_minute, token_budget, stop_on_fallback)
    store, job = Ledger(ledger or extractor.ledger), jobs.describe(extractor.task)
    with stopping_as_on_ctrl_c(), _alone(store, lock_name(job)):
        run = enter(store, extractor.task, job, rows, reading, expected, limit)
        learn_from(store, extractor.task, job)
        _tell_of_other_jobs(store, run)
        recorder = Recorder(store, run, on_progress)
        batch = Batch(extractor.contract, store, run, recorder.tally, expected)
        batch.is_sample = run.total == limit
        try:
            batch.stopped = _settle_all(extractor, recorder, pace, engine)
        except BaseException as error:
            batch.stopped = str(error) or "interrupted"
            error.batch = batch  # type: ignore[attr-defined]
            with suppress(LedgerError):  # it may be the very cause
                store.end_run(run.id, Ending(batch.stopped, _may_pass(error)))
            raise
        score = batch.score
        store.end_run(run.id, Ending(batch.stopped), Scored(score.rows, len(score.wrong)) if score else None)
    if batch.pending:
        log.warning("%d of %d rows are pending: %s", batch.pending, len(batch), batch.stopped)
    return batch


def _tell_of_other_jobs(ledger: Ledger, run: Run) -> None:
    for other in submissions.left_behind(ledger, run):
        if calls := submissions.awaited_calls(ledger, other.job_id):
            log.warning(
                "Run %d, with another prompt, contract or model, has %s in a provider's batch, which this run cannot "
                "use. To stop paying for it, cancel it in the provider's console. Once it has ended, a run with "
                "--engine batch on that provider stores its replies and deletes it there.",
                other.id,
                plural(len(calls), "row"),
            )


def _may_pass(error: BaseException) -> bool:
    """Whether the same call may go on from here, with nothing changed."""
    return error.transient if isinstance(error, ProviderError) else isinstance(error, KeyboardInterrupt)


@contextmanager
def _alone(ledger: Ledger, name: str) -> Iterator[None]:
    """Two runs of one job take turns, so that the second finds what the first paid for."""
    has_told = False
    while True:
        with ledger.try_lock(name) as is_ours:
            if is_ours:
                yield
                return
        if not has_told:
            log.warning("Waiting for another run of the same job on %s", ledger.path)
            has_told = True
        time.sleep(TICK)


def _settle_all(extractor: Extractor[T], recorder: Recorder, pace: Pace, engine: Engine) -> str:
    """First the rows that cost nothing, so that no stop leaves one of them pending."""

    def check() -> None:
        recorder.flush()
        if pace.stop_on_fallback and recorder.first_fallback:
            raise ExtractionError(recorder.first_fallback)

    ledger, run, tally = recorder.ledger, recorder.run, recorder.tally
    try:
        recorder.carry_over()
        in_process(
            extractor, filter(_may_need_no_request, ledger.pending_rows(run.id)), recorder, pace, without_requests
        )
        check()
        submitted = submissions.awaited_calls(ledger, run.job_id)
        rows = _unanswered_last(row for row in ledger.pending_rows(run.id) if row.call not in submitted)
        why = engine(extractor, rows, recorder, pace)  # even with no rows: it may have to clean up after a crash
    finally:
        recorder.flush()
    check()
    if not tally.pending:
        return ""
    return SUBMITTED if submitted and not why else why


def _may_need_no_request(row: Pending) -> bool:
    if row.attempts or row.correction:
        return True
    return not (row.input["sha256"] if is_file(row.input) else isinstance(row.input, str) and row.input.strip())


def _unanswered_last(rows: Iterable[Pending]) -> Iterator[Pending]:
    """Rows that the server always fails on must not stop every run before it reaches the rest."""
    later = []
    for row in rows:
        if row.attempts and not row.attempts[-1].reply.stop.is_about_input:
            later.append(row)
        else:
            yield row
    yield from later
