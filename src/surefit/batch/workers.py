"""One process's workers, which take rows to their ends as the rate limiter allows."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, TypeVar

from surefit.base.errors import ProviderError
from surefit.base.jsontext import dumps
from surefit.batch.recorder import RowRules
from surefit.batch.reuse import SpareReplies
from surefit.contract import Context
from surefit.corrections import Correction
from surefit.decide.inputs import given_reply, source_of
from surefit.decide.steps import Expired, Send
from surefit.exchange import Reply, Stop
from surefit.exchange.outcome import Attempt, Outcome, Status
from surefit.ledger import Ledger, Pending, Settled, as_stored
from surefit.model import Model
from surefit.runtime import telemetry
from surefit.runtime.askers import Call, Pipeline
from surefit.runtime.drivers import AsyncDriver, WouldSend
from surefit.runtime.senders import RateLimiter, Sender, Stopped

if TYPE_CHECKING:
    from surefit.documents.reader import Readings

T = TypeVar("T")

SenderFor: TypeAlias = Callable[[Pending, Call[Any]], Sender]
"""Makes the sender that a row's requests meet first."""


class Sink(Protocol):
    """Takes what the workers produce."""

    @property
    def ledger(self) -> "Ledger | Readings":
        """Where files are kept once they are read."""

    def attempt(self, call: int, attempt: Attempt) -> None: ...
    def commit(self) -> None: ...
    def settle(self, row: Settled) -> None: ...


def call_for(plan: Pipeline[Any], row: Pending, kept: "Ledger | Readings", reply_column: str | None) -> Call[Any]:
    """A row's call, which goes on from its stored attempts. Its cells are the context."""
    reply = reply_in(row.cells, reply_column, plan) if reply_column else None
    return Call(plan, source_of(row.input), row.cells, row.attempts, row.instructions or None, kept, reply=reply)


def reply_in(cells: Context, column: str, plan: Pipeline[Any]) -> Reply | None:
    """The answer that a row has already. An empty cell is none, and a cell of data stands for its JSON."""
    cell = cells.get(column)
    if cell is None or (isinstance(cell, str) and not cell.strip()):
        return None
    is_message = isinstance(cell, dict) and not cell.keys().isdisjoint(("role", "choices"))
    return given_reply(cell if is_message or isinstance(cell, str) else dumps(cell), plan.contract)


def spare_replies(row: Pending) -> list[Sender]:
    return [SpareReplies(row.spare, row.attempts)] if row.spare else []


@dataclass
class Workers:
    """With no `models`, they finish only the rows that need no request."""

    plan: Pipeline[Any]
    models: Sequence[Model]
    senders: Sequence[Sender]
    limiter: RateLimiter
    deadline: float | None = None
    rules: RowRules = field(default_factory=RowRules)

    def __post_init__(self) -> None:
        self._width = self.limiter.limits.get("concurrency") or 1
        self._senders = [_Slots(self._width), *self.senders, self.limiter] if self.models else []

    async def work(self, rows: Iterator[Pending], sink: Sink, sender_for: SenderFor | None = None) -> None:
        """Finish a ledger's rows."""
        await self.each(rows, partial(self._finish, sink, sender_for))

    async def each(self, items: Iterator[T], handle: Callable[[T], Awaitable[None]]) -> None:
        """Work until the items run out or the limiter stops. An error is raised once the replies in flight are kept."""
        errors: list[BaseException] = []

        async def serve() -> None:
            try:
                for item in items:
                    await handle(item)
                    if errors:
                        break
            except BaseException as error:  # a cancellation too, which may have leaked from the user's code
                self.limiter.stop(str(error) or type(error).__name__)
                if not isinstance(error, Stopped):
                    errors.append(error)

        await asyncio.gather(*(serve() for _ in range(self._width)))
        if errors:
            raise errors[0]

    async def outcome(
        self, call: Call[Any], correction: Correction | None = None, first: Sequence[Sender] = ()
    ) -> Outcome[Any] | None:
        """As it is stored, or None for a row that stays pending."""
        driver = AsyncDriver(self.models, [*first, *self._senders], self.deadline, self._width, counts_queueing=False)
        try:
            outcome = await driver.run(call.flow(correction))
        except WouldSend:
            pass
        except Expired:
            has_backup = bool(call.row.new) and call.row.new[-1].rank < len(self.models) - 1
            self.limiter.gave_up("rows ran past their deadline", not has_backup)
        except ProviderError as error:
            if not error.transient:
                raise
            self.limiter.gave_up(str(error))
        else:
            if outcome.status is Status.FALLBACK and call.row.new:
                telemetry.note_fallback(outcome, self.plan.field_names)
            if outcome.status is Status.FALLBACK and self.rules.stop_on_fallback:
                self.limiter.stop("a row fell back")
            return as_stored(outcome, self.plan.contract)
        return None

    async def _finish(self, sink: Sink, sender_for: SenderFor | None, row: Pending) -> None:
        call = call_for(self.plan, row, sink.ledger, self.rules.reply_column)
        own = _RowSender(row, call, sink, has_deadline=self.deadline is not None)
        first = [*spare_replies(row), *([sender_for(row, call)] if sender_for else []), own]
        try:
            outcome = await self.outcome(call, row.correction, first)
        finally:
            if own.hand_over():
                sink.commit()
        if outcome is not None:
            sink.settle(Settled(row, outcome))
        if not call.row.new:
            await asyncio.sleep(0)  # such a row waits for nothing, and the loop has other work


class _Slots(Sender):
    """Bounds the requests in flight, of which one row may have several."""

    def __init__(self, count: int) -> None:
        self._free = asyncio.Semaphore(count)

    async def send(self, send: Send, endpoint: Hashable) -> None:
        await self._free.acquire()

    def record(self, send: Send, endpoint: Hashable, reply: Reply | None) -> None:
        self._free.release()


class _RowSender(Sender):
    """Commits each of a row's attempts before the row goes on."""

    def __init__(self, row: Pending, call: Call[Any], sink: Sink, has_deadline: bool) -> None:
        self._row, self._new, self._sink, self._has_deadline = row, call.row.new, sink, has_deadline
        self._handed_over = 0

    def admit(self, send: Send, endpoint: Hashable) -> bool:
        """A model that used up this row's deadline in the last run would do so in every run."""
        last = self._row.attempts[-1] if self._row.attempts else None
        has_hung = last is not None and last.rank == send.rank and last.reply.stop is Stop.UNAVAILABLE
        return not (has_hung and send.has_backup and self._has_deadline)

    async def store(self, attempt: Attempt) -> None:
        self.hand_over()
        await asyncio.sleep(0)  # replies that arrived together share one commit
        self._sink.commit()

    def hand_over(self) -> bool:
        """Give the sink the attempts that it lacks, and say whether there were any."""
        lacking, self._handed_over = self._new[self._handed_over :], len(self._new)
        for attempt in lacking:
            self._sink.attempt(self._row.call, attempt)
        return bool(lacking)
