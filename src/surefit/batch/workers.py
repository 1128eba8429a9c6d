"""One process's workers, which take rows to their ends as the gate allows."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from time import monotonic
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, TypeVar

from surefit.base.errors import ProviderError
from surefit.batch.limits import Gate, Pace
from surefit.decide.inputs import source_of
from surefit.decide.steps import Expired, Flow, Send, Together
from surefit.exchange import Reply, Stop
from surefit.exchange.outcome import Attempt, Outcome, Status
from surefit.ledger import Ledger, Pending, Settled, as_stored
from surefit.model import Model, guess_input_tokens, guess_tokens
from surefit.runtime import telemetry
from surefit.runtime.askers import Call, Pipeline
from surefit.runtime.drivers import AsyncDriver, Stepper, WouldSend, jittered
from surefit.runtime.senders import Roster

if TYPE_CHECKING:
    from surefit.documents.reader import Readings

T = TypeVar("T")

_PAUSE = 1.0  # seconds, after a 429 that names none
_LONGEST_PAUSE = 60.0  # past this, a row is better off with the next model or the next run


class Sink(Protocol):
    @property
    def ledger(self) -> "Ledger | Readings":
        """Where files are kept once they are read."""

    def attempt(self, call: int, attempt: Attempt) -> None: ...
    def secure(self) -> None: ...
    def settle(self, row: Settled) -> None: ...


Divert: TypeAlias = Callable[[Pending, Call[Any], Flow[Outcome[Any]]], Flow[Outcome[Any]]]
"""Stands between a row's flow and its driver. Where it raises `WouldSend`, the row stays pending."""


class _Stopped(Exception):
    pass


def call_for(plan: Pipeline[Any], row: Pending, kept: "Ledger | Readings") -> Call[Any]:
    """A row's call, which goes on from its stored attempts. Its cells are the context."""
    return Call(plan, source_of(row.input), row.cells, row.attempts, row.instructions or None, kept)


def without_requests(row: Pending, call: Call[Any], flow: Flow[T]) -> Flow[T]:
    """A `Divert` for the rows that stored attempts or a correction settle."""
    for step in (stepper := Stepper(flow)):
        with stepper:
            if isinstance(step, Send):
                raise WouldSend([step])
            if isinstance(step, Together):
                step = replace(step, flows=[without_requests(row, call, each) for each in step.flows])
            stepper.result = yield step
    return stepper.value


class Workers:
    def __init__(
        self, plan: Pipeline[Any], models: Sequence[Model], pace: Pace, gate: Gate, divert: Divert | None = None
    ) -> None:
        self.plan, self.roster, self.gate, self.divert = plan, Roster(models), gate, divert
        self.slots = asyncio.Semaphore(pace.concurrency)
        """For requests in flight, of which one row may have several."""
        self.pace = pace
        self._error: BaseException | None = None

    async def work(self, rows: Iterator[Pending], sink: Sink) -> None:
        """Work until the rows run out or the gate stops. An error is raised once the replies in flight are kept."""
        await asyncio.gather(*(self._serve(rows, sink) for _ in range(self.pace.concurrency)))
        if self._error:
            raise self._error

    async def _serve(self, rows: Iterator[Pending], sink: Sink) -> None:
        try:
            for row in rows:
                await self._finish(row, sink)
                if self._error:
                    break
        except _Stopped:
            pass
        except BaseException as error:  # a cancellation too, which may have leaked from the user's code
            self._error = self._error or error
            await self.gate.stop(str(error) or type(error).__name__)

    async def _finish(self, row: Pending, sink: Sink) -> None:
        call = call_for(self.plan, row, sink.ledger)
        driver = _RowDriver(self, row, call, sink)
        try:
            flow = call.flow(row.correction)
            outcome = await driver.run(self.divert(row, call, flow) if self.divert else flow)
        except WouldSend:
            pass
        except Expired:
            has_backup = bool(call.row.new) and call.row.new[-1].rank < len(self.roster.models) - 1
            await self.gate.gave_up("rows ran past their deadline", counts=not has_backup)
        except ProviderError as error:
            if not error.transient:
                raise
            await self.gate.gave_up(str(error))
        else:
            if outcome.status is Status.FALLBACK and call.row.new:
                telemetry.note_fallback(outcome, self.plan.field_names)
            sink.settle(Settled(row, as_stored(outcome, self.plan.contract)))
            if self.pace.stop_on_fallback and outcome.status is Status.FALLBACK:
                await self.gate.stop("a row fell back")
        finally:
            if driver.hand_over():
                sink.secure()
        if not call.row.new:
            await asyncio.sleep(0)  # such a row waits for nothing, and the loop has other work


class _RowDriver(AsyncDriver):
    """Its requests pass the gate, and each attempt is stored before the row goes on."""

    def __init__(self, workers: Workers, row: Pending, call: Call[Any], sink: Sink) -> None:
        super().__init__(workers.roster, None if workers.divert else workers.plan.options.get("deadline"))
        self._workers, self._row, self._new, self._sink = workers, row, call.row.new, sink
        self._width, self._handed_over = workers.pace.concurrency, 0

    def hand_over(self) -> bool:
        """Give the sink the attempts that it lacks, and say whether there were any."""
        lacking, self._handed_over = self._new[self._handed_over :], len(self._new)
        for attempt in lacking:
            self._sink.attempt(self._row.call, attempt)
        return bool(lacking)

    def _skips(self, send: Send) -> bool:
        """A model that used up this row's deadline in the last run would do so in every run."""
        last = self._row.attempts[-1] if self._row.attempts else None
        has_hung = last is not None and last.rank == send.rank and last.reply.stop is Stop.UNAVAILABLE
        return (has_hung and send.has_backup and self._due is not None) or super()._skips(send)

    async def _wait(self, send: Send) -> None:
        self._require_time(send.wait)
        ready = monotonic() + send.wait
        await self._workers.slots.acquire()  # until `_send` ends
        if not await self._workers.gate.admit(send.rank, guess_input_tokens(send.request), jittered(send.wait)):
            self._workers.slots.release()
            raise _Stopped
        if self._due:  # waiting for a turn is no part of the call
            self._due += max(monotonic() - ready, 0)

    async def _send(self, send: Send) -> Reply:
        gate = self._workers.gate
        try:
            reply = await super()._send(send)
        finally:
            self._workers.slots.release()
        if reply.stop is Stop.RATE_LIMITED:
            await gate.pause(send.rank, min(_PAUSE if reply.wait is None else reply.wait, _LONGEST_PAUSE))
        elif not reply.stop.is_outage:
            guess = guess_input_tokens(send.request)
            await gate.answered(send.rank, guess, reply.usage.total_tokens or guess + guess_tokens(reply.raw))
        return reply

    async def _record(self, attempt: Attempt) -> None:
        await super()._record(attempt)
        self.hand_over()
        await asyncio.sleep(0)  # replies that arrived together share one commit
        self._sink.secure()
