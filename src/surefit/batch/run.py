"""A batch from start to end, and what one would cost."""

import logging
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, partial
from importlib.metadata import version
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any, Protocol, TypeAlias, TypedDict, TypeVar, Unpack, runtime_checkable

from surefit import tables
from surefit.base import blocking
from surefit.base.errors import InputError, ProviderError
from surefit.base.jsontext import sha256, show
from surefit.base.problems import Reason
from surefit.base.signals import stopping_as_on_ctrl_c
from surefit.base.waiting import waiting
from surefit.base.wording import plural
from surefit.batch.recorder import TICK, Recorder, RowRules, Tally
from surefit.batch.result import Batch
from surefit.batch.workers import SenderFor, Workers, call_for, reply_in, spare_replies
from surefit.contract import Context, Contract
from surefit.decide.inputs import File
from surefit.decide.inputs import source_of as stored_source
from surefit.decide.steps import Send
from surefit.documents import reader
from surefit.documents.files import identify, is_one_document
from surefit.exchange.outcome import ExtractionError
from surefit.job import JobSpec
from surefit.ledger import Ending, Ledger, LedgerError, Pending, Run, Scored, lock_name, submissions
from surefit.ledger.documents import once_asked_as_text
from surefit.model import Model, guess_tokens
from surefit.runtime.askers import Pipeline, as_instructions
from surefit.runtime.calllog import learn_from
from surefit.runtime.drivers import WouldSend, run_offline
from surefit.runtime.extractor import Extractor
from surefit.runtime.models import function_in
from surefit.runtime.options import check_positive
from surefit.runtime.senders import Limits, RateLimiter, check_limits
from surefit.scoring import NO_VALUE, expected_in


class InputOptions(TypedDict, total=False):
    """How rows are read: see `surefit.tables.read_inputs`."""

    column: str | None
    id: str | None
    template: str | None
    file_column: str | None
    allow_outside: bool
    encoding: str | None
    sheet: str | None


class RowOptions(InputOptions, total=False):
    """Which rows a run takes, and what their other columns mean."""

    expected: str | None
    """A column of right values, which the answers are scored against."""
    reply_column: str | None
    """A column of answers that exist already. Each is its row's first attempt, and an empty cell is none."""
    limit: int | None
    """Take only the first rows."""
    exclude: Sequence[str | PathLike[str]]
    """Files to leave out of a folder of inputs, such as the table that the run will write there."""


class BatchOptions(InputOptions, Limits, total=False):
    """How rows are read, and how fast they are sent."""


class RunOptions(RowOptions, Limits, total=False):
    """All of a run's options."""


def split_limits(extractor: Extractor[Any], options: Mapping[str, Any]) -> tuple[Limits, Any]:
    """The limits among `options`, with the concurrency filled in, and the other options."""
    rest = dict(options)
    limits: Any = {name: rest.pop(name, None) for name in Limits.__annotations__}
    check_limits(limits)
    return limits | {"concurrency": limits["concurrency"] or extractor.models[0].concurrency}, rest


def enter(ledger: Ledger, plan: Pipeline[Any], job: JobSpec, rows: tables.Source, options: RowOptions) -> Run:
    """Start a run with all its rows pending. Whatever is wrong with the input is found now, before any request."""
    reading: Any = dict(options)
    expected, replies, limit = (reading.pop(name, None) for name in ("expected", "reply_column", "limit"))
    check_positive("limit", limit)
    excluded = reading.pop("exclude", ())
    inputs: Iterable[tables.InputRow] = tables.read_inputs(
        _as_rows(rows), also=[name for name in (expected, replies) if name], **reading
    )
    if (source := source_of(rows)) and Path(source).is_dir():
        inputs = _without(inputs, Path(source), [*excluded, *([ledger.path] if ledger.path else [])])
    inputs = islice(inputs, limit)
    if expected is not None:
        inputs = _labelled(inputs, expected, plan.contract)
    if replies is not None:
        inputs = _with_replies(inputs, replies, plan)
    function = plan.options.get("instructions")
    with waiting("Reading the input"):
        run = ledger.start_run(
            job,
            map(_identified, inputs),
            source,
            reading.get("id") or "id",
            instructions=partial(_instructions, function) if callable(function) else None,
            judge="" if replies else _judge(job),  # a row's outcome then depends on its cell
            is_scored=expected is not None,
            has_replies=replies is not None,
        )
        submissions.take_over(ledger, run)
    learn_from(ledger, plan, job)
    return run


def source_of(rows: tables.Source) -> str:
    return str(Path(rows).resolve()) if isinstance(rows, str | PathLike) and rows != "-" else ""


def _as_rows(rows: tables.Source) -> tables.Source:
    if isinstance(rows, str | PathLike) and is_one_document(path := Path(rows)):
        return [{"id": path.name, "text": path}]
    return rows


def _without(
    inputs: Iterable[tables.InputRow], folder: Path, excluded: Sequence[str | PathLike[str]]
) -> Iterator[tables.InputRow]:
    """A folder's rows, less the `excluded` files and the side files that SQLite and a run's lock keep beside them."""
    names = "|".join(re.escape(str(Path(each).expanduser().resolve())) for each in excluded)
    pattern = re.compile(rf"({names})(-wal|-shm|-journal|-\w+\.lock)?")
    return (row for row in inputs if not pattern.fullmatch(str(folder / str(row.id))))


def _identified(row: tables.InputRow) -> tables.InputRow:
    """A file is only hashed here. It is read when its row is in flight."""
    return row._replace(text=identify(row.text)) if isinstance(row.text, Path) else row


def _instructions(function: Callable[[Context], object], cells: Context) -> str:
    return as_instructions(blocking.call(partial(function, cells)))


def _labelled(inputs: Iterable[tables.InputRow], column: str, contract: Contract[Any]) -> Iterator[tables.InputRow]:
    """The inputs, refused now if their expected values could not be scored after the requests are paid for."""
    has_any = False
    for item in inputs:
        has_any |= expected_in(item.cells, column, contract, item.id) is not NO_VALUE
        yield item
    if not has_any:
        raise InputError(f"No row has an expected value in a column {show(column)}.")


def _with_replies(inputs: Iterable[tables.InputRow], column: str, plan: Pipeline[Any]) -> Iterator[tables.InputRow]:
    """The inputs, refused now if their replies could not be used. A misspelt column would have every row asked."""
    has_column = False
    for item in inputs:
        has_column |= column in item.cells
        try:
            reply_in(item.cells, column, plan)
        except InputError as error:
            raise InputError(f"Row {show(item.id)}: {error}") from None
        yield item
    if not has_column:
        raise InputError(f"The input has no column {show(column)} of replies.")


def _judge(job: JobSpec) -> str:
    """Equal for runs that read files alike and accept the same stored replies."""
    return job.verdict_digest and sha256([_version(), reader.TEXT, job.verdict_digest])


_version = cache(partial(version, "surefit"))


Engine: TypeAlias = Callable[[Extractor[Any], Iterator[Pending], Recorder, Limits], str]
"""Takes the rows as far as it can, and says why it left any pending."""

_GRACE = 10.0  # seconds; a second Ctrl-C cuts it short


def in_process(extractor: Extractor[Any], rows: Iterator[Pending], recorder: Recorder, limits: Limits) -> str:
    """The engine for one machine."""
    return work_on(rows, extractor, recorder, limits, extractor.models, extractor.plan.options.get("deadline"))


def work_on(
    rows: Iterator[Pending],
    extractor: Extractor[Any],
    recorder: Recorder,
    limits: Limits,
    models: Sequence[Model],
    deadline: float | None = None,
    sender_for: SenderFor | None = None,
) -> str:
    """Run workers on another thread: this one may be running a loop already, and must stay free for Ctrl-C."""
    limiter = RateLimiter(limits)
    workers = Workers(extractor.plan, models, extractor.senders, limiter, deadline, recorder.rules)
    with blocking.background.running(workers.work(rows, recorder, sender_for)) as work:
        attend(work, recorder, limiter.stop)
    return limiter.why()


def attend(work: Future[None], recorder: Recorder, stop: Callable[[str], object]) -> None:
    """Write outcomes until the work ends. On Ctrl-C or a failed write, stop it and let the paid replies arrive."""
    try:
        while not wait([work], TICK).done:
            recorder.flush()
    except BaseException:
        stop("interrupted")
        wait([work], _GRACE)
        raise
    work.result()


T = TypeVar("T")

log = logging.getLogger("surefit")

SUBMITTED = "they wait in a provider's batch, which engine=BatchEngine() or --engine batch collects"


def run_batch(
    extractor: Extractor[T],
    rows: tables.Source,
    *,
    ledger: str | PathLike[str] | None = None,
    stop_on_fallback: bool = False,
    engine: Engine = in_process,
    on_progress: Callable[[Tally], object] | None = None,
    **options: Unpack[RunOptions],
) -> Batch[T]:
    """Call an extractor or agent on every row of a file, folder, frame or iterable.

    With a ledger, here or on the extractor, the same call again goes on where this one stopped. An outage or a spent
    budget leaves rows pending. Whatever is raised after the input was read carries the results so far as `.batch`.
    """
    limits, reading = split_limits(extractor, options)
    kept, job = ledger or extractor.ledger, extractor.plan.describe()
    store = kept if isinstance(kept, Ledger) else Ledger(kept)
    with stopping_as_on_ctrl_c(), _alone(store, lock_name(job)):
        run = enter(store, extractor.plan, job, rows, reading)
        _tell_of_other_jobs(store, run)
        _tell_of_lookalikes(store, run)
        recorder = Recorder(store, run, on_progress, RowRules(stop_on_fallback, options.get("reply_column")))
        batch = Batch(extractor.contract, store, run, recorder.tally, options.get("expected"))
        batch.is_sample, batch.reply_column = run.total == options.get("limit"), options.get("reply_column")
        try:
            batch.stopped = _settle_all(extractor, recorder, limits, engine)
        except BaseException as error:
            batch.stopped = str(error) or "interrupted"
            error.batch = batch  # type: ignore[attr-defined]
            with suppress(LedgerError):  # it may be the very cause
                store.end_run(run.id, Ending(batch.stopped, _may_pass(error)))
            raise
        score = batch.score
        store.end_run(run.id, Ending(batch.stopped), Scored(score.rows, len(score.wrong)) if score else None)
    if changed := batch.tally.reasons[Reason.CHANGED]:
        log.warning("%s changed since being corrected, and now in the review queue, filled in.", plural(changed, "row"))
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


def _tell_of_lookalikes(ledger: Ledger, run: Run) -> None:
    if count := ledger.lookalikes(run):
        log.warning(
            "%s the same text as a corrected row, but another id or other cells, and so not its correction. "
            "If the text alone decides, add --share-corrections or share_corrections=True.",
            plural(count, "row") + (" has" if count == 1 else " have"),
        )


def _tell_of_functions(extractor: Extractor[Any], restored: int) -> None:
    """A function may depend on what its identity cannot show, so the reuse of its replies is never silent."""
    if restored and (extractor.tools or any(map(function_in, extractor.models))):
        log.log(
            logging.WARNING if extractor.plan.options.get("version") is None else logging.INFO,
            "Reusing the stored replies of %s, as no change was found in your functions. If something out of sight has "
            "changed, such as a file, a service or a helper since surefit 0.2.0 stored them, pass a new version=.",
            plural(restored, "row"),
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


def _settle_all(extractor: Extractor[T], recorder: Recorder, limits: Limits, engine: Engine) -> str:
    """First the rows that cost nothing, so that no stop leaves one of them pending."""

    def check() -> None:
        recorder.flush()
        if recorder.rules.stop_on_fallback and recorder.first_fallback:
            raise ExtractionError(recorder.first_fallback)

    def may_need_no_request() -> Iterator[Pending]:
        for row in ledger.pending_rows(run.id, skips_new=not recorder.rules.reply_column):
            source = stored_source(row.input)
            if isinstance(source, File) and row.attempts and reader.InLedger(ledger).is_outdated(source.sha256 or ""):
                outdated.add(row.row)
            has_input = source.sha256 if isinstance(source, File) else isinstance(row.input, str) and row.input.strip()
            if row.attempts or row.correction or row.spare or recorder.rules.reply_column or not has_input:
                yield row

    ledger, run, tally = recorder.ledger, recorder.run, recorder.tally
    outdated = once_asked_as_text(ledger, run.id)
    try:
        recorder.carry_over()
        work_on(may_need_no_request(), extractor, recorder, limits, models=())
        check()
        _tell_of_functions(extractor, tally.restored)
        if outdated and (count := sum(row.row in outdated for row in ledger.pending_rows(run.id))):
            log.warning("Sending %s again, from files that this version reads differently.", plural(count, "row"))
        submitted = submissions.awaited_calls(ledger, run.job_id)
        rows = _unanswered_last(row for row in ledger.pending_rows(run.id) if row.call not in submitted)
        why = engine(extractor, rows, recorder, limits)  # even with no rows: it may have to clean up after a crash
    finally:
        recorder.flush()
    check()
    if not tally.pending:
        return ""
    return SUBMITTED if submitted and not why else why


def _unanswered_last(rows: Iterable[Pending]) -> Iterator[Pending]:
    """Rows that the server always fails on must not stop every run before it reaches the rest."""
    later = []
    for row in rows:
        if row.attempts and not row.attempts[-1].reply.stop.is_about_input:
            later.append(row)
        else:
            yield row
    yield from later


_TOKENS_IN_A_VALUE = 10


@runtime_checkable
class Discounting(Protocol):
    """An engine that pays less than the usual price."""

    def price_shares(self, extractor: Extractor[Any]) -> Mapping[int, float]:
        """By the place in the list of each model that it pays less for."""


@dataclass(slots=True)
class Estimate:
    """It counts each row's next request and second opinion: no retry, no later model and no saving from a cache."""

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
    ledger: str | PathLike[str] | None = None,
    engine: Engine = in_process,
    **options: Unpack[RowOptions],
) -> Estimate:
    """What `run_batch` would send for the same arguments. The ledger is read, and not changed."""
    plan, job = extractor.plan, extractor.plan.describe()
    shares: Mapping[int, float] = engine.price_shares(extractor) if isinstance(engine, Discounting) else {}
    answer = sum(guess_tokens(name) + _TOKENS_IN_A_VALUE for name in plan.field_names) or _TOKENS_IN_A_VALUE
    kept = ledger or extractor.ledger
    file = kept.path if isinstance(kept, Ledger) else kept
    options["exclude"] = [*options.get("exclude", ()), *([file] if file else [])]
    with Ledger.rehearsal(file) as store:
        run = enter(store, plan, job, rows, options)
        store.carry_over(run.id)
        estimate = Estimate(run.total, currency=job.currency)
        readings = reader.Guessed(store)
        submitted = submissions.awaited_calls(store, run.job_id)
        for row in (row for row in store.pending_rows(run.id) if row.call not in submitted):
            try:
                call = call_for(plan, row, readings, options.get("reply_column"))
                run_offline(call.answer(row.correction), *spare_replies(row))
            except WouldSend as needed:
                estimate.to_send += 1
                for send in needed.sends:
                    estimate.add(send, extractor.models[send.rank], answer, shares.get(send.rank, 1))
                    if job.second_opinion and send.rank < (last := len(plan.models)):
                        estimate.add(send, extractor.models[last], answer, shares.get(last, 1))
    return estimate
