"""`run_batch` through Ray. The driver reads the ledger and is its only writer.

As on one machine, a row goes on only once its last attempt is in the ledger. So when Ray does a lost worker's block
again, its rows go on from there: no reply is paid for twice, and no tool that was recorded runs again.
"""

import asyncio
import math
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from typing import Any, NamedTuple, TypeAlias

import pyarrow
import ray
import ray.data

from surefit.base.blocking import background
from surefit.batch.recorder import Recorder
from surefit.batch.run import attend
from surefit.decide.inputs import File, source_of
from surefit.documents.reader import InMemory
from surefit.exchange.outcome import Attempt
from surefit.ledger import Ledger, Pending, Settled
from surefit.ray.cluster import SharedJob, beside_driver, connected, count_workers
from surefit.runtime.extractor import Extractor
from surefit.runtime.senders import Limits

Stored: TypeAlias = dict[int, list[Attempt]]
"""By call."""


class RayEngine:
    """For `run_batch(..., engine=RayEngine())`. `remote` is what each worker needs, such as `num_gpus=1`."""

    def __init__(self, workers: int | None = None, **remote: Any) -> None:
        self._workers, self._remote = workers, remote

    def __call__(self, extractor: Extractor[Any], rows: Iterator[Pending], recorder: Recorder, limits: Limits) -> str:
        if (first := next(rows, None)) is None:
            return ""
        with connected():
            job, pending = SharedJob(extractor, limits, recorder.rules), recorder.tally.pending
            workers, relay = min(count_workers(self._workers, self._remote), pending), beside_driver(_Relay)
            blocks = _blocks(chain([first], rows), recorder.ledger, min(job.block_rows, math.ceil(pending / workers)))
            writer = _Writer(job.map(blocks, _Worker, 1, workers, fn_args=(relay,), **self._remote), relay, recorder)
            try:
                attend(writer.finished, recorder, job.limiter.stop.remote)
                return str(ray.get(job.limiter.why.remote()))
            finally:
                writer.detach()
                ray.kill(job.limiter)
                ray.kill(relay)


def _pack(content: object) -> pyarrow.Table:
    data = ray.cloudpickle.dumps(content)  # type: ignore[no-untyped-call]
    return pyarrow.table({"block": pyarrow.array([data], pyarrow.large_binary())})


def _unpack(table: pyarrow.Table) -> Any:
    return ray.cloudpickle.loads(table["block"][0].as_py())


def _blocks(rows: Iterator[Pending], ledger: Ledger, size: int) -> Any:
    """In Ray's object store, which spills to disk."""
    chunks = iter(lambda: list(islice(rows, size)), [])
    references: list[Any] = [ray.put(_pack((chunk, InMemory.of(ledger, _hashes(chunk))))) for chunk in chunks]
    dataset = ray.data.from_arrow_refs(references)
    dataset.context.enable_progress_bars = False  # the batch has a display of its own
    return dataset


def _hashes(rows: list[Pending]) -> Iterator[str]:
    """A worker opens the files by their paths, unless the block brings what was read of them."""
    return (file.sha256 for row in rows if isinstance(file := source_of(row.input), File) and file.sha256)


class _Errand(NamedTuple):
    """What a worker asks of the driver: to store some attempts, and to give those that some calls have."""

    attempts: list[tuple[int, Attempt]]
    calls: list[int]


class _Relay:
    """An actor that takes errands to the driver, which no worker can call."""

    def __init__(self) -> None:
        self._waiting: asyncio.Queue[tuple[_Errand, asyncio.Future[Stored]]] = asyncio.Queue()
        self._taken: list[tuple[_Errand, asyncio.Future[Stored]]] = []

    async def send(self, errand: _Errand) -> Stored:
        done: asyncio.Future[Stored] = asyncio.get_running_loop().create_future()
        self._waiting.put_nowait((errand, done))
        return await done

    async def take(self, results: list[Stored]) -> list[_Errand]:
        """Hand over the results of the errands that were taken last, and wait for more."""
        for (_, done), result in zip(self._taken, results, strict=True):
            done.set_result(result)
        self._taken = [await self._waiting.get()]
        self._taken += [self._waiting.get_nowait() for _ in range(self._waiting.qsize())]
        return [errand for errand, _ in self._taken]


@dataclass
class _Block:
    """A worker's sink. Attempts go home at once, and the rest when the block is done."""

    relay: Any
    ledger: InMemory
    rows: list[Settled] = field(default_factory=list)
    _attempts: list[tuple[int, Attempt]] = field(default_factory=list)

    def attempt(self, call: int, attempt: Attempt) -> None:
        self._attempts.append((call, attempt))

    def commit(self) -> None:
        attempts, self._attempts = self._attempts, []
        if attempts:
            ray.get(self.relay.send.remote(_Errand(attempts, [])))

    def settle(self, row: Settled) -> None:
        self.rows.append(row)


class _Worker:
    def __init__(self, job: SharedJob) -> None:
        self._job = job

    def __call__(self, table: pyarrow.Table, relay: Any) -> pyarrow.Table:
        rows, readings = _unpack(table)
        block, error = _Block(relay, readings), None
        stored: Stored = ray.get(relay.send.remote(_Errand([], [row.call for row in rows])))
        resumed = (replace(row, attempts=tuple(stored[row.call])) for row in rows)
        try:
            background.run(self._job.workers().work(resumed, block))
        except Exception as failure:  # the rows that are done must still get home
            error = failure
        as_sent = {row.row: row for row in rows}  # what a lost worker paid for counts as this run's, not as reused
        return _pack(([Settled(as_sent[row.row], outcome) for row, outcome in block.rows], readings, error))


class _Writer:
    """Records what the workers send, on threads that Ctrl-C does not reach and that cannot hold up an exit."""

    def __init__(self, dataset: Any, relay: Any, recorder: Recorder) -> None:
        self.finished: Future[None] = Future()
        self._recorder: Recorder | None = recorder
        self._lock = threading.Lock()
        threading.Thread(target=self._run, args=(self._collect, dataset), daemon=True).start()
        threading.Thread(target=self._run, args=(self._serve, relay), daemon=True).start()

    def detach(self) -> None:
        with self._lock:
            self._recorder = None

    def _run(self, work: Callable[[Any], None], source: Any) -> None:
        """The first thread to end ends the job."""
        with suppress(InvalidStateError):
            try:
                work(source)
            except Exception as error:
                self.finished.set_exception(error)
            else:
                self.finished.set_result(None)

    def _serve(self, relay: Any) -> None:
        results: list[Stored] = []
        while True:
            errands: list[_Errand] = ray.get(relay.take.remote(results))
            with self._lock:
                if not (recorder := self._recorder):
                    return
                for call, attempt in chain.from_iterable(errand.attempts for errand in errands):
                    recorder.attempt(call, attempt)
                recorder.commit()
                results = [recorder.ledger.attempts_by_call(each.calls) if each.calls else {} for each in errands]

    def _collect(self, dataset: Any) -> None:
        first_error = None
        # Not iter_batches, which holds a block back until it has prefetched the next.
        for bundle in dataset.iter_internal_ref_bundles():
            for rows, readings, error in map(_unpack, ray.get(list(bundle.block_refs))):
                first_error = first_error or error
                with self._lock:
                    if self._recorder:
                        readings.add_to(self._recorder.ledger)
                        for row in rows:
                            self._recorder.settle(row)
        if first_error:
            raise first_error
