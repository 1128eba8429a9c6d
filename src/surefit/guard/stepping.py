"""What the two drivers share: taking a flow from step to step, and one request in flight."""

import random
import time
from collections.abc import Iterator
from types import TracebackType
from typing import Any, Generic, Self, TypeVar

from surefit.decide.steps import Expired, Flow, Send, Step
from surefit.exchange import Reply, Stop
from surefit.exchange.events import Partial
from surefit.guard.roster import Roster
from surefit.reader import PartialReader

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
