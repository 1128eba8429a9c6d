"""Chat Completions, as OpenAI and its many imitators speak it."""

from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal

from surefit.base.jsontext import Json
from surefit.exchange import Message, Mode, Request, Stop, Tool
from surefit.providers.verbatim import loads
from surefit.providers.wire import (
    Assembler,
    Body,
    Counts,
    Piece,
    Settings,
    Turn,
    Wire,
    argument_text,
    count,
    join,
    offered,
    replayable,
    said,
    with_parameters,
)

_STOPS = {
    "stop": Stop.COMPLETE,
    "tool_calls": Stop.COMPLETE,
    "function_call": Stop.COMPLETE,
    "length": Stop.LENGTH,
    "model_context_window_exceeded": Stop.LENGTH,
    "content_filter": Stop.REFUSED,
    "sensitive": Stop.REFUSED,
    "insufficient_system_resource": Stop.UNAVAILABLE,
    "network_error": Stop.UNAVAILABLE,
}
_REASONING = ("reasoning_content", "reasoning", "reasoning_details")


class _Assembler(Assembler):
    def __init__(self) -> None:
        self._texts: defaultdict[str, list[str]] = defaultdict(list)
        self._details: list[tuple[Body, defaultdict[str, list[str]]]] = []
        self._calls: list[Body] = []
        self._places: dict[Json, int] = {}
        self._choice: Body = {}
        self._usage: Json = None

    def add(self, event: Body) -> Iterator[Piece]:
        self._usage = event.get("usage") or self._usage
        choice = _choice(event)
        # A gateway may close every stream with a `stop` of its own, which must not hide a `length` before it.
        if choice.get("finish_reason") and _STOPS.get(self._choice.get("finish_reason", "stop")) is Stop.COMPLETE:
            self._choice = choice
        delta = choice.get("delta") or {}
        for key in ("refusal", "reasoning_content", "reasoning"):
            if delta.get(key):
                self._texts[key].append(delta[key])
        for detail in delta.get("reasoning_details") or ():
            self._add_detail(detail)
        if text := _text(delta):
            self._texts["content"].append(text)
            yield Piece(text)
        for fragment in _calls(delta):
            yield self._add_call(fragment)

    def _add_detail(self, fragment: Body) -> None:
        last = self._details[-1][0] if self._details else {}
        if "data" in last or any(last.get(key) != fragment.get(key) for key in ("type", "index")) or not last:
            self._details.append(({}, defaultdict(list)))
        detail, texts = self._details[-1]
        detail |= {key: value for key, value in fragment.items() if value or key not in detail}
        for key in ("text", "summary"):
            if fragment.get(key):
                texts[key].append(fragment[key])

    def _add_call(self, fragment: Body) -> Piece:
        index, call_id = fragment.get("index"), fragment.get("id")
        place = self._places.get(index)
        # Some servers give every call the same index, or none: a new id then starts a new call.
        if place is None or (call_id and self._calls[place].get("id", call_id) != call_id):
            place = self._places[index] = len(self._calls)
            self._calls.append({"name": "", "arguments": []})
        call, function = self._calls[place], fragment.get("function") or {}
        call |= {key: fragment[key] for key in ("id", "extra_content") if fragment.get(key)}
        call["name"] = function.get("name") or call["name"]
        call["arguments"].append(text := argument_text(_arguments(function)))
        return Piece(text, call["name"], place)

    def body(self) -> Body:
        message: Body = {key: join(fragments) for key, fragments in self._texts.items()}
        message["reasoning_details"] = [
            detail | {key: join(fragments) for key, fragments in texts.items()} for detail, texts in self._details
        ]
        message["tool_calls"] = [
            call | {"function": {"name": call["name"], "arguments": join(call["arguments"])}} for call in self._calls
        ]
        return {"choices": [self._choice | {"message": message}], "usage": self._usage}


class ChatCompletions(Wire):
    assembler = _Assembler

    def path(self, base: str, model: str, stream: bool) -> str:
        return base.removesuffix("/chat/completions") + "/chat/completions"

    def encode(self, request: Request, settings: Settings) -> Body:
        answer, tools = request.answer, offered(request)
        body: Body = {
            "model": settings.model,
            "messages": [_message(message, bool(tools) and settings.needs_reasoning) for message in request.messages],
            settings.limit_field: settings.limit,
        }
        if tools:
            body["tools"] = [{"type": "function", "function": declaration(tool)} for tool in tools]
        match request.mode:
            case Mode.SCHEMA:
                schema = {"name": answer.name, "schema": answer.form.schema, "strict": answer.form.strict}
                body["response_format"] = {"type": "json_schema", "json_schema": schema}
            case Mode.TOOL:
                body["tool_choice"] = {"type": "function", "function": {"name": answer.name}}
            case Mode.JSON:
                body["response_format"] = {"type": "json_object"}
        if settings.stream:
            body |= {"stream": True, "stream_options": {"include_usage": True}}
        return with_parameters(body, settings.parameters)

    def error(self, body: Body) -> Json:
        return body if body.get("object") == "error" else body.get("error") or _choice(body).get("error")

    def decode(self, body: Body, limit: int) -> Turn:
        choice = _choice(body)
        message, reason = choice.get("message") or {}, choice.get("finish_reason")
        calls = _calls(message)
        stop, detail = _STOPS.get(reason or "", Stop.BROKEN), f"finish_reason: {reason}"
        if upstream := choice.get("native_finish_reason"):
            detail += f" ({upstream})"
        if message.get("refusal"):
            stop, detail = Stop.REFUSED, str(message["refusal"])
        elif calls and stop is Stop.COMPLETE and self.counts(body).output == limit:
            stop = Stop.LENGTH  # vLLM reports a parsed call as complete even where the limit cut it
        native = {key: message[key] for key in _REASONING if message.get(key)}
        if any(signatures := [call.get("extra_content") for call in calls]):
            native["extra_content"] = signatures  # Gemini's, through its compatible route
        found = [(call.get("id"), call["function"]["name"], _arguments(call["function"])) for call in calls]
        return Turn(_text(message), found, stop, detail, native)

    def counts(self, body: Body) -> Counts:
        usage = body.get("usage") or {}
        cost = usage.get("cost")
        return Counts(
            count(usage, "prompt_tokens"),
            count(usage, "completion_tokens"),
            count(usage, "prompt_tokens_details", "cached_tokens") or count(usage, "prompt_cache_hit_tokens"),
            count(usage, "prompt_tokens_details", "cache_write_tokens"),
            float(cost) if isinstance(cost, int | Decimal) else None,
        )


def declaration(tool: Tool) -> Body:
    # `strict` is always spelt out, because Kimi and the Responses API take its absence for true.
    form = tool.form
    return {"name": tool.name, "description": tool.description, "parameters": form.schema, "strict": form.strict}


def _message(message: Message, needs_reasoning: bool) -> Body:
    encoded: Body = {"role": message.role, "content": said(message.content)}
    if message.answers:
        encoded["tool_call_id"] = message.answers.id
    if message.role != "assistant":
        return encoded
    native = loads(message.native) if message.native else {}
    if message.tool_calls:
        encoded["content"] = message.content or None
        encoded["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": replayable(call)}}
            for call in message.tool_calls
        ]
    for call, signature in zip(encoded.get("tool_calls", ()), native.pop("extra_content", ()), strict=False):
        if signature:
            call["extra_content"] = signature
    if needs_reasoning:
        encoded["reasoning_content"] = ""
    return encoded | native


def _choice(body: Body) -> Body:
    return (body.get("choices") or [{}])[0] or {}


def _text(message: Body) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(part["text"] for part in content if part["type"] == "text")


def _calls(message: Body) -> list[Body]:
    legacy = message.get("function_call")
    return message.get("tool_calls") or ([{"function": legacy}] if legacy else [])


def _arguments(function: Body) -> Json:
    return "" if function.get("arguments") is None else function["arguments"]
