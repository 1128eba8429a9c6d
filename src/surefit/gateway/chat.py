"""Chat Completions, from the server's side."""

import os
import time
from collections.abc import Iterator

from surefit.base.jsontext import Json
from surefit.exchange import Stop, Thought, Usage
from surefit.gateway import request
from surefit.gateway.limits import Refusal
from surefit.gateway.protocol import Protocol, event
from surefit.gateway.turn import Answer
from surefit.providers.wire import loads

_FINISH = {Stop.LENGTH: "length", Stop.REFUSED: "content_filter"}


class ChatCompletions(Protocol):
    route = "chat"

    def read(self, body: Json) -> request.ClientRequest:
        self.request = request.read(body)
        self._head = {"id": f"chatcmpl-{os.urandom(12).hex()}", "created": int(time.time())}
        return self.request

    def whole(self, answer: Answer, usage: Usage) -> Json:
        message = {"role": "assistant", "content": answer.text, "refusal": answer.refusal or None, **_besides(answer)}
        if not answer.text and (answer.calls or answer.refusal):
            message["content"] = None
        if answer.reasoning:
            message["reasoning_content"] = answer.reasoning
        choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": _finish(answer)}
        whole = {"object": "chat.completion", "model": self.model, "choices": [choice], "usage": _usage(usage)}
        return self._head | whole

    def begin(self) -> bytes:
        return self._chunk({"role": "assistant", "content": ""})

    def piece(self, text: str) -> bytes:
        return self._chunk({"reasoning_content" if isinstance(text, Thought) else "content": str(text)})

    def end(self, answer: Answer, usage: Usage) -> Iterator[bytes]:
        besides: dict[str, Json] = _besides(answer) | ({"refusal": answer.refusal} if answer.refusal else {})
        calls = besides.pop("tool_calls", ())
        if besides:
            yield self._chunk(besides)
        for index, call in enumerate(calls):
            yield self._chunk({"tool_calls": [{"index": index, **call}]})
        if self.request.streams_usage:
            yield self._chunk({}, _finish(answer))
            yield self._chunk({}, choices=[], usage=_usage(usage))
        else:  # a client that did not ask for that chunk may fail on its empty choices
            yield self._chunk({}, _finish(answer), usage=_usage(usage))
        yield b"data: [DONE]\n\n"

    def failure(self, refusal: Refusal) -> bytes:
        return event({"error": refusal.to_json()})

    def _chunk(self, delta: Json, finish: str | None = None, **more: Json) -> bytes:
        choices = [{"index": 0, "delta": delta, "finish_reason": finish}]
        return event({**self._head, "object": "chat.completion.chunk", "model": self.model, "choices": choices, **more})


def _besides(answer: Answer) -> dict[str, Json]:
    """Its calls, and the signed reasoning that a chat provider wants back."""
    native = loads(answer.native) if answer.native and answer.native.startswith("{") else {}
    fields = {"reasoning_details": native["reasoning_details"]} if "reasoning_details" in native else {}
    if answer.calls:
        fields["tool_calls"] = calls = list(map(request.call_to_json, answer.calls))
        for call, signature in zip(calls, native.get("extra_content", ()), strict=False):
            if signature:
                call["extra_content"] = signature
    return fields


def _finish(answer: Answer) -> str:
    return "tool_calls" if answer.calls else _FINISH.get(answer.stop, "stop")


def _usage(usage: Usage) -> Json:
    return {
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "total_tokens": usage.total_tokens,
        "prompt_tokens_details": {"cached_tokens": usage.cached_tokens},
    }
