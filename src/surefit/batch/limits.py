"""When a batch may send: rates, pauses, the token budget, and stopping. One gate serves a whole job."""

import asyncio
from collections import defaultdict
from dataclasses import dataclass, field
from time import monotonic

from surefit.runtime.options import check_positive

_GLANCE = 0.2  # seconds between looks at whether the batch has stopped
_SLACK = 0.005  # a sleep runs a little over, and the next request may make that up


@dataclass(frozen=True, slots=True)
class Pace:
    """How fast and how far a batch goes. The rates hold for each model on its own."""

    concurrency: int
    requests_per_minute: float | None = None
    tokens_per_minute: float | None = None
    token_budget: int | None = None
    stop_on_fallback: bool = False

    def __post_init__(self) -> None:
        for name in ("concurrency", "requests_per_minute", "tokens_per_minute", "token_budget"):
            check_positive(name, getattr(self, name))


@dataclass(slots=True)
class _Lane:
    """The line of requests for one model."""

    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    paused_until: float = 0.0
    requests_paid_until: float = 0.0
    tokens_paid_until: float = 0.0

    def wait(self) -> float:
        return max(self.paused_until, self.requests_paid_until, self.tokens_paid_until) - monotonic()


class Gate:
    """Every method is a coroutine of plain values, so that the gate can live in another process."""

    def __init__(self, pace: Pace) -> None:
        self._pace = pace
        self._request_seconds = 60 / pace.requests_per_minute if pace.requests_per_minute else 0
        self._token_seconds = 60 / pace.tokens_per_minute if pace.tokens_per_minute else 0
        self._lanes: defaultdict[int, _Lane] = defaultdict(_Lane)
        self._spent = 0
        self._unanswered = 0
        self._stopped = self._outage = ""

    async def admit(self, model: int, estimate: int, backoff: float) -> bool:
        """Wait out the backoff, and then for this request's turn. False means that the batch has stopped."""
        ready = monotonic() + backoff
        while backoff and not self._stopped and (wait := ready - monotonic()) > 0:
            await asyncio.sleep(min(wait, _GLANCE))
        lane = self._lanes[model]
        async with lane.turn:
            while not self._stopped and (wait := lane.wait()) > 0:
                await asyncio.sleep(min(wait, _GLANCE))  # a reply may shorten or lengthen the wait
            if self._pace.token_budget and self._spent >= self._pace.token_budget:
                await self.stop(f"the budget of {self._pace.token_budget:,} tokens is spent")
            start = monotonic() - _SLACK
            lane.requests_paid_until = max(lane.requests_paid_until, start) + self._request_seconds
            lane.tokens_paid_until = max(lane.tokens_paid_until, start) + self._token_seconds * estimate
        return not self._stopped

    async def answered(self, model: int, estimate: int, tokens: int) -> None:
        self._spent += tokens
        self._lanes[model].tokens_paid_until += self._token_seconds * (tokens - estimate)
        self._unanswered = 0

    async def pause(self, model: int, seconds: float) -> None:
        lane = self._lanes[model]
        lane.paused_until = max(lane.paused_until, monotonic() + seconds)

    async def gave_up(self, message: str, counts: bool = True) -> None:
        """A row met outages to the end. One such row may be its own fault; every worker's is the service's.

        It `counts` towards stopping unless another model may yet answer the later rows.
        """
        self._unanswered += counts
        self._outage = message
        if self._unanswered >= max(2, self._pace.concurrency):
            await self.stop(message)

    async def stop(self, why: str) -> None:
        self._stopped = self._stopped or why

    async def why(self) -> str:
        """Why rows were left pending, if any were."""
        return self._stopped or self._outage
