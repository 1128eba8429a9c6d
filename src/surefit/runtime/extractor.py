"""The guarded call: a plan, its models and its ledger, behind four ways to call them."""

from __future__ import annotations

import math
from collections.abc import AsyncGenerator, Callable, Generator, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from os import PathLike
from typing import TYPE_CHECKING, Any, Generic, Self, TypeAlias, TypedDict, TypeVar, Unpack, overload

from surefit.base import blocking
from surefit.base.errors import ConfigError, ContractError
from surefit.base.problems import Problem, Reason
from surefit.contract import Context, Contract
from surefit.decide.call import Review
from surefit.decide.inputs import Given, Source, given_reply, given_source, source_of
from surefit.decide.judge import Verdict
from surefit.decide.steps import Expired, Flow, Invoke
from surefit.decide.tools import AgentTool, describe, refuse_filled_context
from surefit.exchange.outcome import ExtractionError, Item, Outcome, Partial, Restart, Status
from surefit.job import JobSpec
from surefit.ledger import Ledger
from surefit.runtime import askers, telemetry
from surefit.runtime.askers import Call, Pipeline
from surefit.runtime.calllog import CallLog, LoggedCall
from surefit.runtime.drivers import AsyncDriver, Driver, Stepper
from surefit.runtime.models import ModelLike, resolve_models, resolve_second
from surefit.runtime.options import Options
from surefit.runtime.senders import Sender, senders_of

if TYPE_CHECKING:
    from surefit.large.items import ItemStream

T = TypeVar("T")
Event: TypeAlias = Partial | Item | Restart | Outcome[T]
Readable: TypeAlias = Given | PathLike[str]
"""A str is always text, and a Path always a file."""

_OUT_OF_TIME = Verdict((Problem(Reason.DEADLINE, "there was no valid answer before the deadline"),))


class CallOptions(TypedDict, total=False):
    context: Context | None
    """For checks, validators, tools and `instructions` that take it. Never quotable."""
    id: object
    """The call's id in the ledger and the review queue: a text, a number, or a thing such as a UUID, as its text."""
    deadline: float | None
    """Seconds for this whole call, in place of the extractor's."""
    reply: object
    """An answer that exists already, as text or as a message. It is the first attempt, and costs nothing."""
    existing: object
    """A value to bring up to date. The model gives only what changes."""


class Extractor(Generic[T]):
    """Asks a model for a value that satisfies a contract. Safe to share between threads and tasks."""

    tools: Sequence[AgentTool] = ()
    max_steps = 1

    @overload
    def __init__(
        self, contract: Contract[T] | type[T], model: ModelLike | Sequence[ModelLike], **options: Unpack[Options]
    ) -> None: ...
    @overload
    def __init__(
        self: Extractor[Any], contract: object, model: ModelLike | Sequence[ModelLike], **options: Unpack[Options]
    ) -> None: ...
    def __init__(self, contract: object, model: ModelLike | Sequence[ModelLike], **options: Unpack[Options]) -> None:
        self.contract: Contract[T] = Contract.of(contract).closed()
        self.models = models = resolve_models(model, options.pop("base_url", None), options.pop("api_key", None))
        if second := options.get("second_opinion"):
            options["second_opinion"] = second = resolve_second(second, models)
            self.models = resolve_models([*models, second])
        askers.prepare(options)
        self.plan = Pipeline(self.contract, models, options, self.tools, self.max_steps)
        ledger = options.get("ledger")
        self.ledger = ledger.path if isinstance(ledger, Ledger) else ledger
        if ledger is None and isinstance(options.get("fallback"), Review):
            raise ContractError('Review() keeps its queue in a ledger: add ledger="surefit.db".')
        if self.plan.assessor:
            self.plan.assessor.admit(self.job)
        self.senders = senders_of(options.get("senders"))
        self.log = None if ledger is None else CallLog(ledger, self.plan, self.job)

    @cached_property
    def job(self) -> JobSpec:
        return self.plan.describe()

    def __call__(self, input: Readable, **options: Unpack[CallOptions]) -> Outcome[T]:
        flow, senders, deadline = self._begin(input, **options)
        if deadline is None:
            return Driver(self.models, senders).run(flow)
        # A thread cannot be interrupted, so only a loop can stop waiting for a slow model, check or tool.
        return blocking.background.run(AsyncDriver(self.models, senders, deadline).run(flow))

    async def acall(self, input: Readable, **options: Unpack[CallOptions]) -> Outcome[T]:
        flow, senders, deadline = self._begin(input, **options)
        return await AsyncDriver(self.models, senders, deadline).run(flow)

    def stream(self, input: Readable, **options: Unpack[CallOptions]) -> Generator[Event[T]]:
        """Unvalidated `Partial`s, each valid `Item` of a list, a `Restart` before a retry, and last the `Outcome`."""
        flow, senders, deadline = self._begin(input, items := self._items(options), **options)
        if deadline is None:
            return items.events(Driver(self.models, senders).events(Stepper(flow)))
        events = AsyncDriver(self.models, senders, deadline).events(Stepper(flow))
        return items.events(blocking.background.iterate(events))

    def astream(self, input: Readable, **options: Unpack[CallOptions]) -> AsyncGenerator[Event[T]]:
        flow, senders, deadline = self._begin(input, items := self._items(options), **options)
        return items.aevents(AsyncDriver(self.models, senders, deadline).events(Stepper(flow)))

    def _items(self, options: CallOptions) -> ItemStream:
        from surefit.large.items import ItemStream

        return ItemStream(self.contract, options.get("context") or {}, is_whole=options.get("existing") is None)

    def replace(self, **options: Any) -> Self:
        """A copy with some options changed."""
        return type(self)(**(self._arguments() | options))

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(type(self), **self._arguments()), ()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(model.name for model in self.models)})"

    def _arguments(self) -> dict[str, Any]:
        return {"contract": self.contract, "model": self.plan.models, **self.plan.options}

    def _begin(
        self,
        input: Readable,
        items: ItemStream | None = None,
        /,
        context: Context | None = None,
        id: object = None,
        deadline: float | None = None,
        reply: object = None,
        existing: object = None,
    ) -> tuple[Flow[Outcome[T]], Sequence[Sender], float | None]:
        if deadline is None:
            deadline = self.plan.options.get("deadline")
        elif not isinstance(deadline, int | float) or math.isnan(deadline):  # the time that is left may be 0 or less
            raise ConfigError(f"deadline must be a number of seconds, not {deadline!r}.")
        if not isinstance(context, Mapping | None):
            raise ContractError(f"context must be a mapping, not {type(context).__name__}.")
        if self.log is None and self.plan.options.get("learn"):
            raise ContractError('learn=True takes reviewed rows from a ledger: add ledger="surefit.db".')
        id = id if isinstance(id, str | int | None) else str(id)
        if context:
            refuse_filled_context(self.tools)
        given = None if reply is None else given_reply(reply, self.contract)
        existing = None if existing is None else self.contract.as_data(existing, "existing")
        logged = LoggedCall(self.log, id) if self.log else None

        def flow(source: Source) -> Flow[Outcome[T]]:
            kept = self.log.ledger if self.log else None
            call = Call(self.plan, source, context or {}, kept=kept, reply=given, existing=existing)
            if items:
                items.input = lambda: call.input
            return self._flow(call, id, logged)

        def file_flow(path: PathLike[str]) -> Flow[Outcome[T]]:
            return (yield from flow(source_of((yield Invoke(partial(askers.identify, path), must_finish=True)))))

        started = file_flow(input) if isinstance(input, PathLike) else flow(given_source(input))
        return started, [logged, *self.senders] if logged else self.senders, deadline

    def _flow(self, call: Call[T], id: str | int | None, logged: LoggedCall[T] | None) -> Flow[Outcome[T]]:
        try:
            try:
                outcome = yield from call.answer((yield from logged.begin(call)) if logged else None)
            except Expired:
                outcome = call.outcome(_OUT_OF_TIME)
            outcome = outcome if id is None else replace(outcome, id=id)
            if outcome.status is Status.FALLBACK:
                telemetry.note_fallback(outcome, self.plan.field_names)
                outcome = yield from call.with_fallback(outcome)
        except BaseException:
            if logged:
                yield from logged.abandon()
            raise
        if logged:
            outcome = yield from logged.end(outcome)
        if outcome.status is Status.FALLBACK and self.plan.options.get("fallback") is None:
            raise ExtractionError(outcome)
        return outcome


class Agent(Extractor[T]):
    """An extractor whose model may call `tools`, which are plain typed functions, before it answers.

    A step is one turn of the model: tool calls, or the final answer. Rejected answers are counted by `retries`.
    """

    @overload
    def __init__(
        self,
        contract: Contract[T] | type[T],
        model: ModelLike | Sequence[ModelLike],
        *,
        tools: Iterable[Callable[..., object]],
        max_steps: int = ...,
        **options: Unpack[Options],
    ) -> None: ...
    @overload
    def __init__(
        self: Agent[Any],
        contract: object,
        model: ModelLike | Sequence[ModelLike],
        *,
        tools: Iterable[Callable[..., object]],
        max_steps: int = ...,
        **options: Unpack[Options],
    ) -> None: ...
    def __init__(
        self,
        contract: Any,
        model: ModelLike | Sequence[ModelLike],
        *,
        tools: Iterable[Callable[..., object]],
        max_steps: int = 10,
        **options: Unpack[Options],
    ) -> None:
        self.tools = [describe(function) for function in tools]
        self.max_steps = max_steps
        if len({tool.name for tool in self.tools}) < len(self.tools):
            raise ContractError("Two tools have the same name.")
        if max_steps < 1:
            raise ContractError("max_steps must be 1 or more.")
        super().__init__(contract, model, **options)

    def _arguments(self) -> dict[str, Any]:
        return super()._arguments() | {"tools": [tool.function for tool in self.tools], "max_steps": self.max_steps}
