"""Ollama's native API, the only one of its two that can set the context size and forbid cutting the input."""

from collections.abc import Iterator, Mapping
from typing import ClassVar

from surefit.base.jsontext import Json
from surefit.exchange import Message, Mode, Request, Stop
from surefit.providers.images import base64
from surefit.providers.wire import (
    ALTERNATIVES,
    Assembler,
    Body,
    Piece,
    ScoredToken,
    Settings,
    TokenCounts,
    Turn,
    Wire,
    argument_object,
    argument_text,
    count,
    in_openai_form,
    join,
    native,
    offered,
    texts,
)

_STOPS = {"stop": Stop.COMPLETE, "length": Stop.LENGTH}
_NOT_OPTIONS = ("think", "keep_alive")


class _OllamaAssembler(Assembler):
    def __init__(self) -> None:
        self._last: Body = {}
        self._texts: dict[str, list[str]] = {"content": [], "thinking": []}
        self._calls: list[Body] = []
        self._logprobs: list[Body] = []

    def add(self, event: Body) -> Iterator[Piece]:
        self._last, message = event, event.get("message") or {}
        self._logprobs += event.get("logprobs") or ()
        for key, fragments in self._texts.items():
            fragments.append(message.get(key) or "")
        yield Piece(self._texts["thinking"][-1], is_thought=True)
        yield Piece(self._texts["content"][-1])
        for call in message.get("tool_calls") or ():
            self._calls.append(call)
            yield Piece(argument_text(call["function"]["arguments"]), call["function"]["name"], len(self._calls))

    def body(self) -> Body:
        written = {key: join(fragments) for key, fragments in self._texts.items()}
        return self._last | {"message": {**written, "tool_calls": self._calls}, "logprobs": self._logprobs}


class Ollama(Wire):
    assembler = _OllamaAssembler
    streams_lines = True
    takes_image_urls = False
    spellings: ClassVar[Mapping[str, str]] = {
        **{name: name for name in ("temperature", "top_p", "top_k", "min_p", "seed", "stop")},
        **{name: name for name in ("frequency_penalty", "presence_penalty")},
        "repetition_penalty": "repeat_penalty",
        "reasoning_effort": "think",
        "enable_thinking": "think",
    }

    def spelled(self, settings: Mapping[str, Json]) -> Body:
        parameters = super().spelled(settings)
        if isinstance(stop := parameters.get("stop"), str):  # as Chat Completions allows
            parameters["stop"] = [stop]
        return parameters | {"think": False} if parameters.get("think") == "none" else parameters

    def path(self, base: str, model: str, stream: bool) -> str:
        return f"{_root(base)}/api/chat"

    def capabilities_path(self, base: str) -> str:
        return f"{_root(base)}/api/show"

    def encode(self, request: Request, settings: Settings) -> Body:
        options = {"num_ctx": settings.context, "num_predict": settings.limit, **settings.parameters}
        body: Body = {name: options.pop(name) for name in _NOT_OPTIONS if name in options}
        body |= {
            "model": settings.model,
            "messages": [_message(message) for message in request.messages],
            "options": options,
            "stream": settings.stream,
            "truncate": False,  # else a long input loses its start without notice
            "shift": False,  # likewise once the reply fills the context
        }
        if (tools := offered(request)) and settings.controls.tool_choice != "none":
            functions = ({"name": t.name, "description": t.description, "parameters": t.form.schema} for t in tools)
            body["tools"] = [{"type": "function", "function": function} for function in functions]
        if settings.logprobs:
            body |= {"logprobs": True, "top_logprobs": ALTERNATIVES}
        match request.mode:
            case Mode.SCHEMA:
                body["format"] = request.answer.form.schema
            case Mode.JSON:
                body["format"] = "json"
        return body

    def is_own(self, body: Body) -> bool:
        return isinstance(body.get("message"), dict) or "done" in body

    def logprobs(self, body: Body) -> list[ScoredToken]:
        return in_openai_form(body.get("logprobs"))

    def decode(self, body: Body, limit: int) -> Turn:
        message, reason = body.get("message") or {}, body.get("done_reason")
        calls = [
            (call.get("id"), call["function"]["name"], call["function"]["arguments"])
            for call in message.get("tool_calls") or ()
        ]
        stop = _STOPS.get(reason or "", Stop.BROKEN) if body.get("done") else Stop.BROKEN
        text, thought = join([message.get("content") or ""]), message.get("thinking") or ""
        return Turn(text, calls, stop, f"done_reason: {reason}", thought and {"thinking": thought}, thought=thought)

    def counts(self, body: Body) -> TokenCounts:
        return TokenCounts(count(body, "prompt_eval_count"), count(body, "eval_count"))


def _root(base: str) -> str:
    return base.removesuffix("/chat").removesuffix("/api").removesuffix("/v1")


def _message(message: Message) -> Body:
    encoded: Body = {"role": message.role, "content": "".join(texts(message))}
    if message.images:
        encoded["images"] = [base64(image) for image in message.images]
    if message.answers:
        encoded |= {"tool_name": message.answers.name, "tool_call_id": message.answers.id}
    if message.tool_calls:
        encoded["tool_calls"] = [
            {"id": call.id, "function": {"name": call.name, "arguments": argument_object(call.arguments)}}
            for call in message.tool_calls
        ]
    reasoning = native(message, dict)
    thinking = reasoning.get("thinking") or reasoning.get("reasoning_content")
    return encoded | {"thinking": thinking} if thinking else encoded
