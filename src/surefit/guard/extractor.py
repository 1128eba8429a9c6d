"""The guarded call: thin sync and async drivers round the retry rules."""

from __future__ import annotations

import asyncio
import os
import random
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Iterable, Iterator, Sequence
from contextlib import aclosing, closing, contextmanager
from typing import Any, Generic, Self, TypedDict, TypeVar, Unpack, overload

from surefit.base.errors import ContractError
from surefit.contract import Contract
from surefit.decide.call import Call
from surefit.decide.fallbacks import Fallback, check_fallback, fall_back
from surefit.decide.inputs import Input
from surefit.decide.rules import Send
from surefit.decide.steps import run_together
from surefit.decide.task import Example, Task
from surefit.decide.tools import FunctionTool
from surefit.exchange import Mode, Reply, Stop
from surefit.exchange.events import Partial, Restart
from surefit.exchange.outcome import Attempt, ExtractionError, Job, Outcome, Status, ToolUse
from surefit.guard import telemetry
from surefit.guard.models import ModelSpec, resolve_models
from surefit.ledger import Ledger
from surefit.reader import PartialReader

T = TypeVar("T")

_UNFINISHED = Reply(stop=Stop.BROKEN)


class Options(TypedDict, total=False):
    instructions: str | None
    examples: Iterable[Example]
    retries: int
    fallback: Fallback
    base_url: str | None
    api_key: str | None
    max_tokens: int | None
    mode: str | None
    ledger: str | os.PathLike[str] | None


class Extractor(Generic[T]):
    """Asks a model for a value that satisfies a contract. Safe to share between threads and tasks.

    `retries=2` allows each model three answers. `max_tokens` is the first token limit, raised if a reply is cut.
    `mode` pins one of schema, tool, json and prompt. With no `fallback`, a failed call raises `ExtractionError`.
    """

    tools: Sequence[FunctionTool] = ()
    max_steps = 1

    @overload
    def __init__(
        self, contract: Contract[T] | type[T], model: ModelSpec | Sequence[ModelSpec], **options: Unpack[Options]
    ) -> None: ...
    @overload
    def __init__(
        self: Extractor[Any], contract: object, model: ModelSpec | Sequence[ModelSpec], **options: Unpack[Options]
    ) -> None: ...
    def __init__(
        self,
        contract: object,
        model: ModelSpec | Sequence[ModelSpec],
        *,
        instructions: str | None = None,
        examples: Iterable[Example] = (),
        retries: int = 2,
        fallback: Fallback = None,
        base_url: str | None = None,
        api_key: str | None = None,
        max_tokens: int | None = None,
        mode: str | None = None,
        ledger: str | os.PathLike[str] | None = None,
    ) -> None:
        if retries < 0 or (max_tokens is not None and max_tokens < 1):
            raise ContractError("retries must be 0 or more, and max_tokens 1 or more.")
        if mode not in (None, *Mode) or (mode == Mode.AGENT and not self.tools):
            raise ContractError(f"mode must be schema, tool, json or prompt, not {mode!r}.")
        self.contract: Contract[T] = Contract.of(contract).closed()
        self.models = resolve_models(model, base_url, api_key)
        self.retries, self.fallback, self.ledger = retries, fallback, ledger
        check_fallback(fallback, self.contract, has_ledger=ledger is not None)
        pinned, examples = Mode(mode) if mode else None, list(examples)
        self._task = Task(self.contract, self.models, instructions or "", examples, pinned, max_tokens, self.tools)
        self._options: dict[str, Any] = {
            "contract": self.contract,
            "model": self.models,
            "instructions": instructions,
            "examples": examples,
            "retries": retries,
            "fallback": fallback,
            "max_tokens": max_tokens,
            "mode": mode,
            "ledger": ledger,
        }
        self.job = self._describe_job()
        self._ledger = None if ledger is None else Ledger(ledger)

    def __call__(self, input: Input) -> Outcome[T]:
        with self._kept_on_error(input, self._begin(input)) as call:
            for _ in self._drive(call, streamed=False):
                pass
        return self._deliver(input, call)

    async def acall(self, input: Input) -> Outcome[T]:
        with self._kept_on_error(input, self._begin(input)) as call:
            async for _ in self._adrive(call, streamed=False):
                pass
        return await self._adeliver(input, call)

    def stream(self, input: Input) -> Generator[Partial | Restart | Outcome[T]]:
        """Unvalidated `Partial`s, a `Restart` before each retry, and last the `Outcome`."""
        with self._kept_on_error(input, self._begin(input)) as call:
            yield from self._drive(call, streamed=True)
        yield self._deliver(input, call)

    async def astream(self, input: Input) -> AsyncGenerator[Partial | Restart | Outcome[T]]:
        with self._kept_on_error(input, self._begin(input)) as call:
            async with aclosing(self._adrive(call, streamed=True)) as events:
                async for event in events:
                    yield event
        yield await self._adeliver(input, call)

    async def aresume(
        self,
        input: Input,
        earlier: Iterable[Attempt] = (),
        on_attempt: Callable[[Attempt], Awaitable[object]] | None = None,
    ) -> Outcome[T]:
        """Go on from stored attempts, judged again by today's contract. Writes no ledger, and returns any failure."""
        call = self._begin(input, earlier)
        known = len(call.attempts)
        async for _ in self._adrive(call, streamed=False, on_attempt=on_attempt):
            pass
        return self._settle(call, is_news=len(call.attempts) > known or not known)

    def rejudge(self, input: Input, earlier: Iterable[Attempt]) -> Outcome[T] | None:
        """The outcome of stored attempts under today's contract, or None if it would take another request."""
        call = self._begin(input, earlier)
        return None if call.next() else self._settle(call, is_news=False)

    def replace(self, **options: Any) -> Self:
        """A copy with some options changed."""
        return _rebuild(type(self), self._options | options)

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, (type(self), self._options)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(model.name for model in self.models)})"

    def _drive(self, call: Call[T], streamed: bool) -> Generator[Partial | Restart]:
        while send := call.next():
            if streamed and call.attempts:
                yield Restart(call.attempts[-1].problems)
            if send.wait:
                time.sleep(_jittered(send.wait))
            model, started = self.models[send.rank], time.perf_counter()
            if streamed:
                with closing(model.stream(send.request)) as pieces:
                    stream = _Stream(send)
                    yield from filter(None, map(stream.take, pieces))
            reply = stream.reply if streamed else model.send(send.request)
            attempt, uses = self._attempt(send, reply, started), list[ToolUse]()
            try:
                attempt, invocations = call.judge(attempt)
                telemetry.note_attempt(attempt)
                uses.extend(each.run() for each in invocations)
            finally:  # a bug in a check or a tool must not lose a paid reply
                call.record(attempt, uses)

    async def _adrive(
        self, call: Call[T], streamed: bool, on_attempt: Callable[[Attempt], Awaitable[object]] | None = None
    ) -> AsyncGenerator[Partial | Restart]:
        while send := call.next():
            if streamed and call.attempts:
                yield Restart(call.attempts[-1].problems)
            if send.wait:
                await asyncio.sleep(_jittered(send.wait))
            model, started = self.models[send.rank], time.perf_counter()
            if streamed:
                async with aclosing(model.astream(send.request)) as pieces:
                    stream = _Stream(send)
                    async for piece in pieces:
                        if partial := stream.take(piece):
                            yield partial
            reply = stream.reply if streamed else await model.asend(send.request)
            attempt = self._attempt(send, reply, started)
            try:
                attempt, invocations = call.judge(attempt)
            except Exception:  # a bug in a check must not lose a paid reply
                call.record(attempt)
                if on_attempt:
                    await on_attempt(attempt)
                raise
            telemetry.note_attempt(attempt)
            uses, error = await run_together(invocations) if invocations else ([], None)
            attempt = call.record(attempt, uses)
            if on_attempt:
                await on_attempt(attempt)
            if error:
                raise error

    def _attempt(self, send: Send, reply: Reply, started: float) -> Attempt:
        name, request = self.models[send.rank].name, send.request
        return Attempt(name, request.mode, request.max_tokens, reply, time.perf_counter() - started, send.rank)

    def _begin(self, input: Input, earlier: Iterable[Attempt] = ()) -> Call[T]:
        call = Call(self._task, input, self.retries, self.max_steps)
        call.restore(earlier)
        return call

    @contextmanager
    def _kept_on_error(self, input: Input, call: Call[T]) -> Iterator[Call[T]]:
        """A single call that ends in an error stays in the ledger as pending, with its attempts."""
        try:
            yield call
        except Exception:
            if self._ledger and call.attempts:
                self._ledger.record_call(self.job, input, call.attempts)
            raise

    def _settle(self, call: Call[T], is_news: bool) -> Outcome[T]:
        outcome = call.outcome()
        if outcome.status is not Status.FALLBACK:
            return outcome
        if is_news:
            telemetry.note_fallback(outcome, self._task.field_names)
        return fall_back(outcome, self.fallback, self.contract)

    def _deliver(self, input: Input, call: Call[T]) -> Outcome[T]:
        with self._kept_on_error(input, call):  # a fallback function may raise
            outcome = self._settle(call, is_news=True)
        if self._ledger:
            self._ledger.record_call(self.job, input, outcome)
        if outcome.status is Status.FALLBACK and self.fallback is None:
            raise ExtractionError(outcome)
        return outcome

    async def _adeliver(self, input: Input, call: Call[T]) -> Outcome[T]:
        # Another process may hold the ledger's lock, and the event loop must not wait for it.
        return await asyncio.to_thread(self._deliver, input, call) if self._ledger else self._deliver(input, call)

    def _describe_job(self) -> Job:
        task = self._task
        examples = [{"text": text, "expected": expected} for text, expected in task.examples]
        prompt = {"instructions": task.instructions, "examples": examples, "may_abstain": self.contract.may_abstain}
        settings = {name: self._options[name] for name in ("retries", "max_tokens", "mode")}
        if self.tools:
            prompt["tools"] = [
                {"name": tool.name, "description": tool.description, "parameters": tool.contract.schema}
                for tool in self.tools
            ]
            settings["max_steps"] = self.max_steps
        models = [{"name": model.name, "base_url": model.base_url} for model in self.models]
        return Job(self.contract.schema, prompt, models, settings, self.contract.code)


class _Stream:
    """Turns a model's pieces into partials, and keeps the reply that ends them."""

    def __init__(self, send: Send) -> None:
        self.reply = _UNFINISHED
        self._reader, self._form = PartialReader(), send.request.answer.form

    def take(self, piece: str | Reply) -> Partial | None:
        if isinstance(piece, Reply):
            self.reply = piece
            return None
        snapshot = self._reader.feed(piece)
        return Partial(snapshot, self._form.restore) if snapshot else None


def _jittered(wait: float) -> float:
    return wait * random.uniform(1, 1.25)  # never less than the server asked for


AnyExtractor = TypeVar("AnyExtractor", bound=Extractor[Any])


def _rebuild(kind: type[AnyExtractor], options: dict[str, Any]) -> AnyExtractor:
    return kind(**options)
