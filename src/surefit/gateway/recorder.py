"""Writes the OpenAI routes' calls to the ledger, many to a transaction, off the event loop."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from surefit.base.jsontext import Json
from surefit.ledger import CallRecord, Ledger
from surefit.runtime.telemetry import log

FLUSH_SECONDS = 0.1
_BACKLOG = 2000
_CACHE_KILOBYTES = 1000


class Recorder:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        ledger.limit_cache(_CACHE_KILOBYTES)
        self._writer = ThreadPoolExecutor(1, "surefit-ledger")
        self._records: list[CallRecord] = []
        self._timer: asyncio.TimerHandle | None = None
        self._unwritten = 0

    @property
    def is_behind(self) -> bool:
        """Whether the ledger has not kept up, as while another program holds its lock."""
        return self._unwritten > _BACKLOG

    def add(self, record: CallRecord) -> None:
        """Keep a call within `FLUSH_SECONDS`."""
        self._records.append(record)
        self._timer = self._timer or asyncio.get_running_loop().call_later(FLUSH_SECONDS, self._flush)

    async def commit(self, record: CallRecord) -> Json:
        """Keep a call now, even if the caller is cancelled meanwhile, and give its id."""
        (id,) = await asyncio.shield(self._write([record]))
        return id

    async def close(self) -> None:
        await asyncio.wait([self._flush()])
        self._writer.shutdown()

    def _flush(self) -> asyncio.Future[list[Json]]:
        if self._timer:
            self._timer.cancel()
        records, self._records, self._timer = self._records, [], None
        return self._write(records)

    def _write(self, records: list[CallRecord]) -> asyncio.Future[list[Json]]:
        def end(written: asyncio.Future[list[Json]]) -> None:
            self._unwritten -= len(records)
            if error := written.exception():
                log.error("%d calls were not kept in the ledger: %s", len(records), type(error).__name__)

        self._unwritten += len(records)
        writing = asyncio.get_running_loop().run_in_executor(self._writer, self._ledger.record_many, records)
        writing.add_done_callback(end)
        return writing
