"""`run_batch` through Ray. The driver reads the ledger and is its only writer."""

import math
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from itertools import chain, islice
from typing import Any

import pyarrow
import ray
import ray.data

from surefit.batch.recorder import Recorder
from surefit.batch.run import attend
from surefit.decide.inputs import File, source_of
from surefit.documents.reader import InMemory
from surefit.ledger import Ledger, Pending
from surefit.ray.cluster import Done, SharedJob, connected, count_workers
from surefit.runtime.extractor import Extractor
from surefit.runtime.senders import Limits


class RayEngine:
    """For `run_batch(..., engine=RayEngine())`. `remote` is what each worker needs, such as `num_gpus=1`."""

    def __init__(self, workers: int | None = None, **remote: Any) -> None:
        self._workers, self._remote = workers, remote

    def __call__(self, extractor: Extractor[Any], rows: Iterator[Pending], recorder: Recorder, limits: Limits) -> str:
        if (first := next(rows, None)) is None:
            return ""
        with connected():
            job, pending = SharedJob(extractor, limits, recorder.rules), recorder.tally.pending
            workers = min(count_workers(self._workers, self._remote), pending)
            blocks = _blocks(chain([first], rows), recorder.ledger, min(job.block_rows, math.ceil(pending / workers)))
            collector = _Collector(job.map(blocks, _Worker, 1, workers, **self._remote), recorder)
            try:
                attend(collector.finished, recorder, job.limiter.stop.remote)
                return str(ray.get(job.limiter.why.remote()))
            finally:
                collector.detach()
                ray.kill(job.limiter)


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


class _Worker:
    def __init__(self, job: SharedJob) -> None:
        self._job = job

    def __call__(self, block: pyarrow.Table) -> pyarrow.Table:
        return _pack(self._job.work(*_unpack(block)))


class _Collector:
    """Records blocks as they come back, on a thread that Ctrl-C does not reach and that cannot hold up an exit."""

    def __init__(self, dataset: Any, recorder: Recorder) -> None:
        self.finished: Future[None] = Future()
        self._recorder: Recorder | None = recorder
        self._lock = threading.Lock()
        threading.Thread(target=self._collect, args=(dataset,), daemon=True).start()

    def detach(self) -> None:
        with self._lock:
            self._recorder = None

    def _collect(self, dataset: Any) -> None:
        error = None
        try:
            # Not iter_batches, which holds a block back until it has prefetched the next.
            for bundle in dataset.iter_internal_ref_bundles():
                for block in ray.get(list(bundle.block_refs)):
                    done = _unpack(block)
                    self._record(done)
                    error = error or done.error
        except Exception as failure:
            error = error or failure
        if error:
            self.finished.set_exception(error)
        else:
            self.finished.set_result(None)

    def _record(self, done: Done) -> None:
        with self._lock:
            if self._recorder:
                done.ledger.add_to(self._recorder.ledger)
                for attempt in done.attempts:
                    self._recorder.attempt(*attempt)
                for row in done.rows:
                    self._recorder.settle(row)
