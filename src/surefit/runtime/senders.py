"""What stands between a flow's requests and the models: the seam, the circuit breaker and the rate limiter."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Hashable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from time import monotonic
from typing import Any, TypedDict

from surefit.base.errors import ConfigError, ProviderError
from surefit.decide.steps import Send
from surefit.exchange import Reply, Stop
from surefit.exchange.outcome import Attempt
from surefit.model import guess_input_tokens, guess_tokens
from surefit.runtime.options import check_positive

FAILURES_IN_A_ROW = 3
REST_SECONDS = 30.0

TOO_LATE = Reply(stop=Stop.UNAVAILABLE, detail="no whole reply before the deadline")

_PAUSE = 1.0  # seconds, after a 429 that names none
_LONGEST_PAUSE = 60.0  # past this, a call is better off with the next model or the next run
_POLL = 0.2  # seconds between looks at whether a wait has changed
_SLACK = 0.005  # a sleep runs a little over, and the next request may make that up


class Sender:
    """A driver takes each request through its senders in order, and then to the model. This one lets all pass.

    `endpoint` is equal for the requests that go to one model with one key, whichever extractor makes them.
    """

    def admit(self, send: Send, endpoint: Hashable) -> bool:
        """False passes over the model. Only one that `has_backup` may be passed over."""
        return True

    def send(self, send: Send, endpoint: Hashable) -> Awaitable[Attempt | None] | Attempt | None:
        """Give None once the request may go on, or the attempt that answers it, or raise `WouldSend`."""
        return None

    def record(self, send: Send, endpoint: Hashable, reply: Reply | None) -> None:
        """Hear how a request that this sender let go on has ended, whether or not there was a reply."""

    def store(self, attempt: Attempt) -> Awaitable[None] | None:
        """Keep a judged attempt before its flow goes on."""
        return None


class Stopped(ProviderError):
    """A rate limiter lets no more requests out."""


class CircuitBreaker(Sender):
    """Passes over a model that keeps failing. It takes no lock, as a miscount only moves a rest by one request."""

    def __init__(self) -> None:
        self._failing: dict[Hashable, tuple[int, float]] = {}
        """By endpoint: its failures in a row, and when its rest ends."""
        self._quickest: dict[Hashable, float] = {}
        """By endpoint: the fewest seconds in which it has answered."""
        self._started: dict[int, float] = {}

    def admit(self, send: Send, endpoint: Hashable) -> bool:
        failures, rests_until = self._failing.get(endpoint, (0, 0))
        if not send.has_backup or failures < FAILURES_IN_A_ROW:
            return True
        if is_rested := monotonic() >= rests_until:  # this one request finds out whether the model is back
            self._failing[endpoint] = failures, monotonic() + REST_SECONDS
        return is_rested

    def send(self, send: Send, endpoint: Hashable) -> None:
        self._started[id(send)] = monotonic() + send.wait

    def record(self, send: Send, endpoint: Hashable, reply: Reply | None) -> None:
        seconds = monotonic() - self._started.pop(id(send), 0)
        if reply is TOO_LATE and seconds < self._quickest.get(endpoint, 0):
            return  # one caller's hurry must not take the model from the others
        if reply and not reply.stop.is_outage:
            self._failing.pop(endpoint, None)
            if reply.stop is Stop.COMPLETE:
                self._quickest[endpoint] = min(seconds, self._quickest.get(endpoint, seconds))
        elif reply and (reply.stop is Stop.UNAVAILABLE or send.wait):  # a 429 fails only if it outlasts the wait
            self._failing[endpoint] = self._failing.get(endpoint, (0, 0))[0] + 1, monotonic() + REST_SECONDS

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), ()  # another process has another clock


def senders_of(given: Sequence[Sender] | None) -> Sequence[Sender]:
    """An extractor's senders: by default, a circuit breaker of its own."""
    if given is not None and not (isinstance(given, Sequence) and all(isinstance(each, Sender) for each in given)):
        raise ConfigError(f"senders must be a list such as [CircuitBreaker()], not {given!r}.")
    return given or [CircuitBreaker()]


class Limits(TypedDict, total=False):
    """How fast and how far requests go."""

    concurrency: int | None
    """The most requests that a batch keeps in flight. By default the first model's own number."""
    requests_per_minute: float | None
    """For each model. Retries count."""
    tokens_per_minute: float | None
    """For each model."""
    token_budget: int | None
    """Send nothing more once this many tokens are spent."""


def check_limits(limits: Limits) -> None:
    for name, value in limits.items():
        if name not in Limits.__annotations__:
            raise ConfigError(f"There is no limit {name!r}, only {', '.join(Limits.__annotations__)}.")
        check_positive(name, value)


@dataclass(slots=True)
class _Queue:
    """The requests for one endpoint."""

    paused_until: float = 0.0
    requests_paid_until: float = 0.0
    tokens_paid_until: float = 0.0
    last: Future[None] | None = None
    """Done once the latest request to have waited has gone. Any thread or loop can wait for it."""

    def wait(self) -> float:
        return max(self.paused_until, self.requests_paid_until, self.tokens_paid_until) - monotonic()


class RateLimiter(Sender):
    """Spaces each endpoint's requests, pauses them all after a 429, and stops at the budget.

    Its state changes only in methods that take plain values, so that one in another process can serve a cluster.
    """

    def __init__(self, limits: Limits) -> None:
        check_limits(limits)
        self.limits = limits
        self._request_seconds = 60 / (limits.get("requests_per_minute") or float("inf"))
        self._token_seconds = 60 / (limits.get("tokens_per_minute") or float("inf"))
        self._queues: defaultdict[Hashable, _Queue] = defaultdict(_Queue)
        self._spent = self._unanswered = 0
        self._stopped = self._outage = ""

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.limits,)

    async def send(self, send: Send, endpoint: Hashable) -> None:
        if why := await self.turn(endpoint, self._estimate(send), send.wait):
            raise Stopped(why)

    def record(self, send: Send, endpoint: Hashable, reply: Reply | None) -> None:
        if reply and reply.stop is Stop.RATE_LIMITED:
            self.pause(endpoint, min(_PAUSE if reply.wait is None else reply.wait, _LONGEST_PAUSE))
        elif reply and not reply.stop.is_outage:
            tokens = reply.usage.total_tokens or guess_input_tokens(send.request) + guess_tokens(reply.raw)
            self.answered(endpoint, self._estimate(send), tokens)

    async def turn(self, endpoint: Hashable, estimate: int, backoff: float) -> str:
        """Wait out the backoff, and then for the request's turn. Gives why it may not go, if it may not."""
        ready, queue = monotonic() + backoff, self._queues[endpoint]
        while backoff and not self._stopped and (wait := ready - monotonic()) > 0:
            await asyncio.sleep(min(wait, _POLL))
        if queue.wait() > 0 or (queue.last and not queue.last.done()):
            await self._wait_in(queue)
        if (budget := self.limits.get("token_budget")) and self._spent >= budget:
            self.stop(f"the budget of {budget:,} tokens is spent")
        start = monotonic() - _SLACK
        queue.requests_paid_until = max(queue.requests_paid_until, start) + self._request_seconds
        queue.tokens_paid_until = max(queue.tokens_paid_until, start) + self._token_seconds * estimate
        return self._stopped

    def answered(self, endpoint: Hashable, estimate: int, tokens: int) -> None:
        self._spent += tokens
        self._queues[endpoint].tokens_paid_until += self._token_seconds * (tokens - estimate)
        self._unanswered = 0

    def pause(self, endpoint: Hashable, seconds: float) -> None:
        queue = self._queues[endpoint]
        queue.paused_until = max(queue.paused_until, monotonic() + seconds)

    def gave_up(self, message: str, counts: bool = True) -> None:
        """Note a row that met outages to the end. One such may be its own fault; every worker's is the service's.

        It `counts` towards stopping unless another model may yet answer the later rows.
        """
        self._unanswered += counts
        self._outage = message
        if self._unanswered >= max(2, self.limits.get("concurrency") or 0):
            self.stop(message)

    def stop(self, why: str) -> None:
        self._stopped = self._stopped or why

    def why(self) -> str:
        """Why rows were left pending, if any were."""
        return self._stopped or self._outage

    def _estimate(self, send: Send) -> int:
        return guess_input_tokens(send.request) if self._token_seconds else 0

    async def _wait_in(self, queue: _Queue) -> None:
        own: Future[None] = Future()
        own.set_running_or_notify_cancel()  # so that the next in line cannot cancel it
        before, queue.last = queue.last, own
        try:
            if before and not before.done():
                await asyncio.wrap_future(before)
            while not self._stopped and (wait := queue.wait()) > 0:
                await asyncio.sleep(min(wait, _POLL))
        finally:
            own.set_result(None)
