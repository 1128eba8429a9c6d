"""Performing a flow's steps: on the caller's thread, on an event loop, or with no model at all."""

import asyncio
import random
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Iterator
from contextlib import aclosing, closing
from types import TracebackType
from typing import Any, Generic, Self, TypeVar

from surefit.base import blocking
from surefit.decide.steps import Expired, Flow, Invoke, Record, Send, Step, Together
from surefit.exchange import Reply, Stop
from surefit.exchange.outcome import Attempt, Partial, Restart
from surefit.reader import PartialReader
from surefit.runtime import telemetry
from surefit.runtime.senders import Roster

T = TypeVar("T")

_UNFINISHED = Reply(stop=Stop.BROKEN)
_TOO_LATE = Reply(stop=Stop.UNAVAILABLE, detail="no whole reply before the deadline")


class Stepper(Iterator[Step], Generic[T]):
    """Perform each step inside `with stepper`, and set `result`. Whatever is raised there goes into the flow."""

    value: T
    """What the flow returned."""

    def __init__(self, flow: Flow[T]) -> None:
        self.result: Any = None
        self._flow = flow
        self._error: BaseException | None = None

    def __next__(self) -> Step:
        result, error, self.result, self._error = self.result, self._error, None, None
        try:
            if error is None:
                return self._flow.send(result)
            if result is not None:  # an interrupted request left an attempt, which the flow takes first
                self._flow.send(result)
            return self._flow.throw(error)
        except StopIteration as end:
            self.value = end.value
            raise

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> bool:
        self._error = error
        return True


class Flight:
    """A request on its way. However it ends, what came of it becomes the stepper's result."""

    def __init__(self, send: Send, roster: Roster, stepper: Stepper[Any]) -> None:
        self.model = roster.models[send.rank]
        self.reply: Reply | None = None
        self._send, self._roster, self._stepper = send, roster, stepper
        self._pieces: list[str] = []
        self._reader: PartialReader | None = None

    def __enter__(self) -> Self:
        self._started = time.perf_counter()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        if reply := self.reply or self._remains(error):
            self._roster.note(self._send, reply)
            self._stepper.result = self._send.attempt(reply, time.perf_counter() - self._started)

    def take(self, piece: str | Reply) -> Partial | None:
        """Turns a stream's pieces into partials, and keeps the reply that ends them."""
        if isinstance(piece, Reply):
            self.reply = piece
            return None
        self._pieces.append(piece)
        self._reader = self._reader or PartialReader()
        snapshot = self._reader.feed(piece)
        return Partial(snapshot, self._send.request.answer.form.restore) if snapshot else None

    def _remains(self, error: BaseException | None) -> Reply | None:
        if error is None:
            return _UNFINISHED
        if self._pieces:
            return Reply("".join(self._pieces), Stop.BROKEN, detail="the call ended while it was being streamed")
        return _TOO_LATE if isinstance(error, Expired) else None


def jittered(wait: float) -> float:
    return wait * random.uniform(1, 1.25)  # never less than the server asked for


class Driver:
    """For one sync call with no deadline."""

    def __init__(self, roster: Roster) -> None:
        self._roster = roster

    def run(self, flow: Flow[T]) -> T:
        for _ in self.events(stepper := Stepper(flow), streamed=False):
            pass
        return stepper.value

    def events(self, stepper: Stepper[Any], streamed: bool = True) -> Generator[Any]:
        """A stream's partials and restarts, and last what its flow returns."""
        last = None
        for step in stepper:
            with stepper:
                match step:
                    case Send() if not self._roster.skips(step):
                        if streamed and last:
                            yield Restart(last.problems)
                        if step.wait:
                            time.sleep(jittered(step.wait))
                        with Flight(step, self._roster, stepper) as flight:
                            if streamed:
                                with closing(flight.model.stream(step.request)) as pieces:
                                    yield from filter(None, map(flight.take, pieces))
                            else:
                                flight.reply = flight.model.send(step.request)
                    case Record():
                        telemetry.note_attempt(last := step.attempt)
                    case Invoke():
                        stepper.result = blocking.call(step.function)
                    case Together(are_tools=True):
                        stepper.result = _results([_result_or_error(self.run, flow) for flow in step.flows])
                    case Together():
                        stepper.result = blocking.background.run(AsyncDriver(self._roster).together(step))
        if streamed:
            yield stepper.value


class AsyncDriver:
    """For one call on an event loop. `deadline` is in seconds from now."""

    def __init__(self, roster: Roster, deadline: float | None = None) -> None:
        self._roster = roster
        self._width = roster.models[0].concurrency
        """How many flows of one step are under way at once."""
        self._due = None if deadline is None else time.monotonic() + deadline

    async def run(self, flow: Flow[T]) -> T:
        async for _ in self.events(stepper := Stepper(flow), streamed=False):
            pass
        return stepper.value

    async def events(self, stepper: Stepper[Any], streamed: bool = True) -> AsyncGenerator[Any]:
        last = None
        for step in stepper:
            with stepper:
                match step:
                    case Send() if not self._skips(step):
                        if streamed and last:
                            yield Restart(last.problems)
                        await self._wait(step)
                        with Flight(step, self._roster, stepper) as flight:
                            if streamed:
                                async with aclosing(flight.model.astream(step.request)) as pieces:
                                    while (piece := await self._in_time(anext(pieces, None))) is not None:
                                        if event := flight.take(piece):
                                            yield event
                            else:
                                flight.reply = await self._send(step)
                    case Record():
                        await self._record(last := step.attempt)
                    case Invoke(must_finish=True):
                        stepper.result = await self._in_time(
                            blocking.acall(step.function, must_finish=True), step.patience
                        )
                    case Invoke():
                        self._require_time()
                        stepper.result = await self._in_time(blocking.acall(step.function))
                    case Together():
                        stepper.result = await self.together(step)
        if streamed:
            yield stepper.value

    async def together(self, step: Together) -> list[Any]:
        if step.are_tools:
            return _results(await asyncio.gather(*map(self.run, step.flows), return_exceptions=True))
        results: list[Any] = [None] * len(step.flows)
        waiting = list(enumerate(step.flows))[::-1]

        async def work() -> None:
            try:
                while waiting:
                    index, flow = waiting.pop()
                    results[index] = await self.run(flow)
            finally:
                waiting.clear()  # after an error, only the requests in flight go on

        width = min(len(waiting), self._width)
        _results(await asyncio.gather(*(work() for _ in range(width)), return_exceptions=True))
        return results

    def _skips(self, send: Send) -> bool:
        return self._roster.skips(send) or (send.has_backup and send.wait > 0 and not self._has_time(send.wait))

    async def _wait(self, send: Send) -> None:
        self._require_time(send.wait)
        if send.wait:
            await self._in_time(asyncio.sleep(jittered(send.wait)))

    async def _send(self, send: Send) -> Reply:
        return await self._in_time(self._roster.models[send.rank].asend(send.request))

    async def _record(self, attempt: Attempt) -> None:
        telemetry.note_attempt(attempt)

    def _has_time(self, seconds: float) -> bool:
        return self._due is None or time.monotonic() + seconds < self._due

    def _require_time(self, seconds: float = 0.0) -> None:
        if not self._has_time(seconds):
            raise Expired

    async def _in_time(self, work: Awaitable[T], patience: float | None = 0.0) -> T:
        if self._due is None or patience is None:
            return await work
        try:
            async with asyncio.timeout(max(self._due - time.monotonic(), 0) + patience) as limit:
                return await work
        except TimeoutError:
            if limit.expired():
                raise Expired from None
            raise


class WouldSend(Exception):
    """The flow cannot end without these requests."""

    def __init__(self, sends: list[Send]) -> None:
        self.sends = sends


def run_offline(flow: Flow[T]) -> T:
    """What a flow ends in from its stored attempts alone, or `WouldSend`."""
    for step in (stepper := Stepper(flow)):
        with stepper:
            match step:
                case Send():
                    raise WouldSend([step])
                case Invoke():
                    stepper.result = blocking.call(step.function)
                case Together():
                    ended = [_result_or_error(run_offline, each) for each in step.flows]
                    if sends := [send for each in ended if isinstance(each, WouldSend) for send in each.sends]:
                        raise WouldSend(sends)
                    stepper.result = _results(ended)
    return stepper.value


def _result_or_error(run: Callable[[Flow[T]], T], flow: Flow[T]) -> T | Exception:
    try:
        return run(flow)
    except Exception as error:
        return error


def _results(ended: list[Any]) -> list[Any]:
    for each in ended:
        if isinstance(each, BaseException):
            raise each
    return ended
