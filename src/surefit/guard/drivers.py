"""Performing a flow's steps: on the caller's thread, on an event loop, or with no model at all."""

import asyncio
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from contextlib import aclosing, closing
from typing import Any, TypeVar

from surefit.base import blocking
from surefit.decide.steps import Expired, Flow, Invoke, Record, Send, Together
from surefit.exchange import Reply
from surefit.exchange.events import Restart
from surefit.exchange.outcome import Attempt
from surefit.guard import telemetry
from surefit.guard.roster import Roster
from surefit.guard.stepping import Flight, Stepper, jittered

T = TypeVar("T")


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
