"""What `/metrics` shows. Every label is a fixed word or a name that the operator gave, never a client's text."""

from asyncio import CancelledError
from collections.abc import Callable
from functools import cache
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest

from surefit.exchange.outcome import Attempt, Outcome
from surefit.runtime.senders import Sender

_SECONDS = (0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300)


class Metrics(Sender):
    """As a sender, it hears of every attempt on every route."""

    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def counter(name: str, about: str, *labels: str) -> Callable[..., Counter]:
            return cache(Counter(f"surefit_{name}", about, labels, registry=registry).labels)

        self._responses = counter("responses", "HTTP responses. 499 is a client that left.", "route", "code")
        self._calls = counter("calls", "Calls, by how they ended.", "route", "status")
        self._fallbacks = counter("fallbacks", "Fallbacks.", "route", "reason")
        self._attempts = counter("attempts", "Requests to models, by their problem or stop.", "model", "result")
        self._retries = counter("retries", "Requests to models after a call's first.", "model")
        self._tokens = counter("tokens", "Tokens of all attempts.", "model", "kind")
        self._cost = counter("cost", "Cost of all attempts, in the model's currency.", "model")
        about = "Time to a response's end."
        seconds = Histogram("surefit_request_seconds", about, ["route"], buckets=_SECONDS, registry=registry)
        self._seconds = cache(seconds.labels)
        self.in_flight = Gauge("surefit_requests_in_flight", "Calls under way.", registry=registry)
        self.queue = Gauge("surefit_queue_length", "Rows that wait for a reviewer.", registry=registry)

    def store(self, attempt: Attempt) -> None:
        model, usage = attempt.model, attempt.reply.usage
        self._attempts(model, attempt.reason or attempt.reply.stop).inc()
        self._retries(model).inc(attempt.number > 0)
        self._tokens(model, "input").inc(usage.input_tokens)
        self._tokens(model, "output").inc(usage.output_tokens)
        self._cost(model).inc(max(usage.cost or 0, 0))

    def count(self, route: str, outcome: Outcome[Any]) -> None:
        self._calls(route, outcome.status).inc()
        if outcome.reason:
            self._fallbacks(route, outcome.reason).inc()

    def count_failure(self, route: str, error: BaseException) -> None:
        """A call that has no outcome."""
        self._calls(route, "cancelled" if isinstance(error, CancelledError | ConnectionError) else "error").inc()

    def responded(self, route: str, code: int, seconds: float) -> None:
        self._responses(route, code).inc()
        self._seconds(route).observe(seconds)

    def text(self) -> bytes:
        return generate_latest(self._registry)
