"""Performing a flow's steps, on the caller's thread or on an event loop."""

import asyncio
import logging
import random
import sys
import time
from collections.abc import AsyncGenerator, Awaitable, Generator, Hashable, Iterator, Sequence
from contextlib import aclosing, closing
from dataclasses import dataclass, field, replace
from functools import partial
from types import TracebackType
from typing import Any, Generic, Self, TypeVar

from surefit.base import blocking
from surefit.decide.steps import Expired, Flow, Invoke, Preview, Record, Send, Step, Together
from surefit.exchange import Reply, Stop
from surefit.exchange.outcome import Attempt, Partial, Restart
from surefit.model import Model
from surefit.reader import PartialReader
from surefit.runtime import telemetry
from surefit.runtime.senders import TOO_LATE, Sender

T = TypeVar("T")

_UNFINISHED = Reply(stop=Stop.BROKEN)


class WouldSend(Exception):
    """The flow cannot end without these requests."""

    def __init__(self, sends: list[Send]) -> None:
        self.sends = sends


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
    """One request on its way through the senders to its model. However it ends, its attempt is the stepper's result."""

    def __init__(self, send: Send, models: Sequence[Model], stepper: Stepper[Any]) -> None:
        # Never less than the server asked for.
        self.send = replace(send, wait=send.wait * random.uniform(1, 1.25)) if send.wait else send
        self.endpoint = _endpoint(models[send.rank], send.rank) if models else None
        self.ready = time.monotonic() + self.send.wait
        self.reply: Reply | None = None
        self._models, self._stepper = models, stepper
        self._passed: list[Sender] = []
        self._started: float | None = None
        self._pieces: list[str] = []
        self._reader: PartialReader | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        reply = self.reply
        if self._started is not None and (reply := reply or self._remains(error)):
            self._stepper.result = self.send.attempt(reply, time.perf_counter() - self._started)
        for sender in self._passed:
            sender.record(self.send, self.endpoint, reply)

    def passes(self, sender: Sender, attempt: Attempt | None) -> bool:
        """Take what a sender gave, and say whether the request goes on."""
        if attempt:
            self._stepper.result, self.reply = attempt, attempt.reply
        else:
            self._passed.append(sender)
        return not attempt

    def backoff(self) -> float:
        """The seconds that are left to wait, once every sender has let the request go on."""
        if not self._models:
            raise WouldSend([self.send])
        return max(self.ready - time.monotonic(), 0)

    def start(self) -> Model:
        self._started = time.perf_counter()
        return self._models[self.send.rank]

    def take(self, piece: str | Reply) -> Partial | None:
        """Turn a stream's pieces into partials, and keep the reply that ends them."""
        if isinstance(piece, Reply):
            self.reply = piece
            return None
        self._pieces.append(piece)
        self._reader = self._reader or PartialReader()
        snapshot = self._reader.feed(piece)
        return Partial(snapshot, self.send.request.answer.form.restore) if snapshot else None

    def _remains(self, error: BaseException | None) -> Reply | None:
        if error is None:
            return _UNFINISHED
        if self._pieces:
            return Reply("".join(self._pieces), Stop.BROKEN, detail="the call ended while it was being streamed")
        return TOO_LATE if isinstance(error, Expired) else None


def _endpoint(model: Model, rank: int) -> Hashable:
    """Models with no address, such as functions, may share a name, so their place in the list tells them apart."""
    return (model.name, model.base_url, model.account) if model.base_url else (model.name, rank)


@dataclass(slots=True)
class Driver:
    """For a sync call with no deadline. With no models, a request that no sender answers raises `WouldSend`."""

    models: Sequence[Model]
    senders: Sequence[Sender] = ()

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
                    case Send():
                        with Flight(step, self.models, stepper) as flight:
                            if not self._clear(flight):
                                continue
                            if not streamed or step.is_aside:
                                flight.reply = flight.start().send(step.request)
                                continue
                            if last:
                                yield Restart(last.problems)
                            with closing(flight.start().stream(step.request)) as pieces:
                                yield from filter(None, map(flight.take, pieces))
                    case Preview() if streamed:
                        yield step.partial()
                    case Record():
                        _note(last := step.attempt)
                        for sender in self.senders:
                            if storing := sender.store(last):
                                blocking.background.run(storing)
                    case Invoke():
                        stepper.result = blocking.call(step.function)
                    case Together() if step.are_tools or not self.models:
                        stepper.result = _results([self._result_or_error(flow) for flow in step.flows])
                    case Together():
                        stepper.result = blocking.background.run(AsyncDriver(self.models, self.senders).together(step))
        if streamed:
            yield stepper.value

    def _clear(self, flight: Flight) -> bool:
        """Take a request through the senders and its backoff. False if it is not to go to its model."""
        for sender in self.senders:
            if not sender.admit(flight.send, flight.endpoint):
                return False
            if not flight.passes(sender, blocking.call(partial(sender.send, flight.send, flight.endpoint))):
                return False
        if wait := flight.backoff():
            time.sleep(wait)
        return True

    def _result_or_error(self, flow: Flow[T]) -> T | Exception:
        try:
            return self.run(flow)
        except Exception as error:
            return error


def run_offline(flow: Flow[T], *senders: Sender) -> T:
    """What a flow ends in with no request to a model, or `WouldSend`."""
    return Driver((), senders).run(flow)


@dataclass(slots=True)
class AsyncDriver:
    """For one call on an event loop."""

    models: Sequence[Model]
    senders: Sequence[Sender] = ()
    deadline: float | None = None
    """In seconds from now."""
    width: int | None = None
    """How many flows of one step are under way at once. By default, as many as the first model takes."""
    counts_queueing: bool = True
    """Whether the time that senders hold a request back counts towards the deadline."""
    _due: float | None = field(init=False)

    def __post_init__(self) -> None:
        self._due = None if self.deadline is None else time.monotonic() + self.deadline

    async def run(self, flow: Flow[T]) -> T:
        async for _ in self.events(stepper := Stepper(flow), streamed=False):
            pass
        return stepper.value

    async def events(self, stepper: Stepper[Any], streamed: bool = True) -> AsyncGenerator[Any]:
        last = None
        for step in stepper:
            with stepper:
                match step:
                    case Send() if not (step.has_backup and step.wait and not self._has_time(step.wait)):
                        self._require_time(step.wait)
                        with Flight(step, self.models, stepper) as flight:
                            if not await self._clear(flight):
                                continue
                            if not streamed or step.is_aside:
                                sending = flight.start().asend(step.request)
                                flight.reply = await (self._in_time(sending) if self._due else sending)
                                continue
                            if last:
                                yield Restart(last.problems)
                            async with aclosing(flight.start().astream(step.request)) as pieces:
                                while (piece := await self._in_time(anext(pieces, None))) is not None:
                                    if event := flight.take(piece):
                                        yield event
                    case Preview() if streamed:
                        yield step.partial()
                    case Record():
                        _note(last := step.attempt)
                        for sender in self.senders:
                            if storing := sender.store(last):
                                await storing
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
                    try:
                        results[index] = await self.run(flow)
                    except WouldSend as needed:  # the other flows have their requests to name too
                        results[index] = needed
            finally:
                waiting.clear()  # after an error, only the requests in flight go on

        width = min(len(waiting), self.width or self.models[0].concurrency)
        _results(await asyncio.gather(*(work() for _ in range(width)), return_exceptions=True))
        return _results(results)

    async def _clear(self, flight: Flight) -> bool:
        for sender in self.senders:
            if not sender.admit(flight.send, flight.endpoint):
                return False
            given = sender.send(flight.send, flight.endpoint)
            if not (given is None or isinstance(given, Attempt)):
                given = await self._in_time(given, 0.0 if self.counts_queueing else None)
            if not flight.passes(sender, given):
                return False
        if self._due and not self.counts_queueing:
            self._due += max(time.monotonic() - flight.ready, 0)
        if wait := flight.backoff():
            await self._in_time(asyncio.sleep(wait))
        return True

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


def _note(attempt: Attempt) -> None:
    """Nobody listens until the program has turned on the debug log, or imported OpenTelemetry."""
    if telemetry.log.isEnabledFor(logging.DEBUG) or "opentelemetry.trace" in sys.modules:
        telemetry.note_attempt(attempt)


def _results(ended: list[Any]) -> list[Any]:
    """Raise the first error, or else one `WouldSend` for all the flows that need requests."""
    for each in ended:
        if isinstance(each, BaseException) and not isinstance(each, WouldSend):
            raise each
    if needs := [each for each in ended if isinstance(each, WouldSend)]:
        raise WouldSend([send for each in needs for send in each.sends])
    return ended
