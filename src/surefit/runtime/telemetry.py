"""Logs and OpenTelemetry spans. Neither ever holds a user's or a model's text."""

import logging
import time
from collections.abc import Collection
from functools import cache
from typing import Any

from surefit.base.paths import FieldPath
from surefit.exchange.outcome import Attempt, Outcome

log = logging.getLogger("surefit")

IS_FALLBACK = "is_fallback"
"""The attribute that marks a log record of a fallback."""

_GENAI_PROVIDERS = {"azure": "azure.ai.openai", "gemini": "gcp.gemini"}


def note_attempt(attempt: Attempt) -> None:
    stop, usage = attempt.reply.stop, attempt.reply.usage
    log.debug("%s, %s mode, %.2f s: %s", attempt.model, attempt.mode, attempt.seconds, attempt.reason or stop)
    if (tracer := _tracer()) is None:
        return
    from opentelemetry.trace import SpanKind, StatusCode

    provider, _, model = attempt.model.partition(":")
    span = tracer.start_span(
        f"chat {model}", kind=SpanKind.CLIENT, start_time=time.time_ns() - int(attempt.seconds * 1e9)
    )
    if span.is_recording():
        span.set_attributes(
            {
                "gen_ai.operation.name": "chat",
                "gen_ai.provider.name": _GENAI_PROVIDERS.get(provider, provider),
                "gen_ai.request.model": model,
                "gen_ai.request.max_tokens": attempt.max_tokens,
                "gen_ai.output.type": "json",
                "gen_ai.response.finish_reasons": [stop.value],
                "gen_ai.usage.input_tokens": usage.input_tokens,
                "gen_ai.usage.output_tokens": usage.output_tokens,
                "surefit.mode": attempt.mode.value,
                "surefit.reason": str(attempt.reason or ""),
            }
        )
        if not stop.is_answer:
            span.set_attribute("error.type", stop.value)
            span.set_status(StatusCode.ERROR)
    span.end()


def note_fallback(outcome: Outcome[Any], field_names: Collection[str]) -> None:
    # A key that the contract does not name was written by the model, perhaps from the user's text.
    def masked(path: FieldPath) -> str:
        return FieldPath.of(step if _is_index(step) or step in field_names else "*" for step in path.steps)

    where = ", ".join(filter(None, dict.fromkeys(masked(problem.path) for problem in outcome.problems[:10])))
    log.warning("fallback: %s%s", outcome.reason, where and f" at {where}", extra={IS_FALLBACK: True})


def _is_index(step: str | int) -> bool:
    return isinstance(step, int) and step < 10_000  # a check may name a path as text, with any number in it


def _tracer() -> Any:
    """None until the program has set up tracing: even a span that goes nowhere is a twentieth of a call's work."""
    if (trace := _trace_api()) is None or isinstance(
        provider := trace.get_tracer_provider(), trace.ProxyTracerProvider
    ):
        return None
    return _tracer_of(provider)


@cache
def _tracer_of(provider: Any) -> Any:
    return provider.get_tracer("surefit")


@cache
def _trace_api() -> Any:
    try:
        from opentelemetry import trace
    except ModuleNotFoundError:
        return None
    return trace
