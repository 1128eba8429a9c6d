"""One process's workers, which take calls to their end as the gate allows."""

import asyncio
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from dataclasses import dataclass, replace
from time import monotonic
from typing import Any, Protocol

from surefit.base.errors import ProviderError
from surefit.base.jsontext import Schema
from surefit.batch.gate import Gate, Pace
from surefit.batch.settling import settled
from surefit.exchange import Form, Message, Mode, Reply, Request, Stop
from surefit.exchange.outcome import Attempt, Status
from surefit.guard.extractor import Extractor
from surefit.ledger import Call, Settled
from surefit.model import Model

_NOTICEABLE = 0.001  # seconds
_PAUSE = 1.0  # seconds, after a 429 that names none
_LONGEST_PAUSE = 60.0  # past this, a row is better off with the next model or the next run


class Sink(Protocol):
    def attempt(self, call: int, number: int, attempt: Attempt) -> None: ...
    def secure(self) -> None: ...
    def settle(self, row: Settled) -> None: ...


class _Stopped(Exception):
    pass


@dataclass(slots=True)
class _Worker:
    waited: float = 0.0
    """How long the latest request stood at the gate, which is no part of its latency."""
    is_resting: bool = False
    """It is backing off from an outage, so cancelling it loses nothing."""


_worker: ContextVar[_Worker] = ContextVar("worker")


class _Gated(Model):
    """A model whose requests pass the gate."""

    def __init__(self, model: Model, rank: int, gate: Gate) -> None:
        self._model, self._rank, self._gate = model, rank, gate
        self.name, self.base_url, self.modes = model.name, model.base_url, model.modes
        self.max_output_tokens, self.thinking_tokens = model.max_output_tokens, model.thinking_tokens

    def form(self, mode: Mode, schema: Schema) -> Form | None:
        return self._model.form(mode, schema)

    def trained_opening(self, schema: Schema) -> tuple[Message, ...] | None:
        return self._model.trained_opening(schema)

    def has_rejected(self, form: Form) -> bool:
        return self._model.has_rejected(form)

    def send(self, request: Request) -> Reply:
        raise NotImplementedError("a batch only sends asynchronously")

    async def asend(self, request: Request) -> Reply:
        worker, arrived = _worker.get(), monotonic()
        worker.is_resting = False
        estimate = sum(_tokens(message.content) for message in request.messages)
        if not await self._gate.admit(self._rank, estimate):
            raise _Stopped
        worker.waited = monotonic() - arrived
        reply = await self._model.asend(request)
        self.max_output_tokens = self._model.max_output_tokens  # an endpoint learns its cap from replies
        if reply.stop is Stop.RATE_LIMITED:
            await self._gate.pause(self._rank, min(_PAUSE if reply.wait is None else reply.wait, _LONGEST_PAUSE))
        elif not reply.stop.is_outage:
            await self._gate.answered(self._rank, estimate, reply.usage.total_tokens or estimate + _tokens(reply.raw))
        worker.is_resting = reply.stop.is_outage
        return reply


def _tokens(text: str) -> int:
    """A guess that serves English and Chinese, until the provider gives its count."""
    return len(text.encode(errors="replace")) // 3


class Crew:
    def __init__(self, extractor: Extractor[Any], pace: Pace, gate: Gate) -> None:
        self._extractor = extractor.replace(model=[_Gated(m, rank, gate) for rank, m in enumerate(extractor.models)])
        self._pace, self._gate = pace, gate
        self._error: BaseException | None = None

    async def work(self, calls: Iterator[Call], sink: Sink) -> None:
        """Work until the calls run out or the gate stops. An error is raised once the replies in flight are kept."""
        # A plain function as the model runs on this pool, which by default is only as wide as the machine.
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(self._pace.concurrency))
        workers = [_Worker() for _ in range(self._pace.concurrency)]
        tasks = {asyncio.create_task(self._serve(worker, calls, sink)): worker for worker in workers}
        while busy := (await asyncio.wait(tasks, timeout=0.2))[1]:
            if await self._gate.has_stopped():
                for task in busy:
                    if tasks[task].is_resting:
                        task.cancel()
        if self._error:
            raise self._error

    async def _serve(self, worker: _Worker, calls: Iterator[Call], sink: Sink) -> None:
        _worker.set(worker)
        try:
            for call in calls:
                await self._finish(call, worker, sink)
        except (_Stopped, asyncio.CancelledError):
            pass
        except BaseException as error:
            self._error = self._error or error
            await self._gate.stop(str(error) or type(error).__name__)

    async def _finish(self, call: Call, worker: _Worker, sink: Sink) -> None:
        number = len(call.attempts)

        async def keep(attempt: Attempt) -> None:
            nonlocal number
            if worker.waited > _NOTICEABLE:
                attempt = replace(attempt, seconds=attempt.seconds - worker.waited)
            sink.attempt(call.id, number, attempt)
            number += 1
            await asyncio.sleep(0)  # replies that arrived together share one commit
            sink.secure()

        try:
            outcome = await self._extractor.aresume(call.input, call.attempts, keep)
        except ProviderError as error:
            if not error.transient:
                raise
            await self._gate.gave_up(str(error))
            return
        sink.settle(settled(self._extractor.contract, call, outcome))
        if self._pace.stop_on_fallback and outcome.status is Status.FALLBACK:
            await self._gate.stop("a row fell back")
