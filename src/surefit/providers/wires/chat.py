"""Chat Completions, as OpenAI and its many imitators speak it."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import ClassVar

from surefit.base.jsontext import Json
from surefit.exchange import Controls, Image, Message, Mode, Request, Stop, Tool
from surefit.providers.failures import vendor_error
from surefit.providers.images import data_url
from surefit.providers.wire import (
    ALTERNATIVES,
    CACHE_MARKS,
    Assembler,
    Body,
    Piece,
    ScoredToken,
    Settings,
    TokenCounts,
    Turn,
    Wire,
    argument_text,
    cache_options,
    count,
    in_openai_form,
    in_order,
    join,
    merged,
    native,
    offered,
    replayable,
    said,
)

_STOP_WORDS = {
    # Beyond OpenAI's own, these are Together's, TGI's, Mistral's, GLM's, DeepSeek's, vLLM's and Bedrock's, and the
    # words of upstreams that gateways pass on.
    Stop.COMPLETE: "stop tool_calls function_call eos eos_token end_turn tool_use complete completed",
    Stop.LENGTH: "length model_length max_tokens max_output_tokens model_context_window_exceeded",
    Stop.REFUSED: "content_filter content_filtered sensitive guardrail_intervened refusal safety recitation",
    Stop.UNAVAILABLE: "error insufficient_system_resource network_error abort aborted",
}
_STOPS = {word: stop for stop, words in _STOP_WORDS.items() for word in words.split()}
_MISFIT = re.compile(r"MALFORMED_FUNCTION_CALL|UNEXPECTED_TOOL_CALL|schema_enforcement_failed")
_VENDORS_KEYS = frozenset({"base_resp", "msg", "message", "error_msg"})
"""Under which an error may stand even beside a choice."""
_REASONING = ("reasoning_content", "reasoning", "reasoning_details")
_SETTINGS = (
    "temperature top_p top_k min_p seed stop frequency_penalty presence_penalty repetition_penalty logit_bias "
    "reasoning_effort verbosity thinking enable_thinking thinking_budget service_tier "
    "user safety_identifier prompt_cache_key"
)


class _ChatAssembler(Assembler):
    def __init__(self) -> None:
        self._texts: defaultdict[str, list[str]] = defaultdict(list)
        self._details: list[tuple[Body, defaultdict[str, list[str]]]] = []
        self._calls: list[Body] = []
        self._places: dict[Json, int] = {}
        self._choice: Body = {}
        self._usage: Json = None
        self._logprobs: list[Body] = []

    def add(self, event: Body) -> Iterator[Piece]:
        self._usage = event.get("usage") or (event.get("x_groq") or {}).get("usage") or self._usage
        choice = _choice(event)
        # A gateway may close every stream with a `stop` of its own, which must not hide a `length` before it.
        if choice.get("finish_reason") and (not self._choice or _stop(self._choice) is Stop.COMPLETE):
            self._choice = choice
        self._logprobs += _logprobs(choice)
        delta = choice.get("delta") or {}
        for key in ("refusal", "reasoning_content", "reasoning"):
            if delta.get(key):
                self._texts[key].append(delta[key])
        if isinstance(thought := delta.get("reasoning_content") or delta.get("reasoning"), str):
            yield Piece(thought, is_thought=True)
        for detail in delta.get("reasoning_details") or ():
            self._add_detail(detail)
        if text := _text(delta):
            self._texts["content"].append(text)
            yield Piece(text)
        for fragment in _calls(delta):
            yield self._add_call(fragment)

    def is_cut(self) -> bool:
        return _stop(self._choice) is Stop.LENGTH

    def _add_detail(self, fragment: Body) -> None:
        last = self._details[-1][0] if self._details else {}
        if "data" in last or any(last.get(key) != fragment.get(key) for key in ("type", "index")) or not last:
            self._details.append(({}, defaultdict(list)))
        detail, written = self._details[-1]
        detail |= {key: value for key, value in fragment.items() if value or key not in detail}
        for key in ("text", "summary"):
            if fragment.get(key):
                written[key].append(fragment[key])

    def _add_call(self, fragment: Body) -> Piece:
        function = fragment.get("function") or {}
        index, call_id = fragment.get("index"), fragment.get("id")
        place = self._places.get(index)
        if self._calls and not function.get("name"):  # it goes on with a call, whatever id a gateway has made up
            known = (at for at, call in enumerate(self._calls) if call_id and call.get("id") == call_id)
            place = next(known, len(self._calls) - 1 if place is None else place)
        # Some servers give every call the same index, or none: a new id then starts a new call.
        elif place is None or (call_id and self._calls[place].get("id", call_id) != call_id):
            place = self._places[index] = len(self._calls)
            self._calls.append({"name": "", "arguments": []})
        call = self._calls[place]
        call |= {key: fragment[key] for key in ("id", "extra_content") if fragment.get(key) and key not in call}
        call["name"] = function.get("name") or call["name"]
        call["arguments"].append(text := argument_text(_arguments(function)))
        return Piece(text, call["name"], place)

    def body(self) -> Body:
        message: Body = {key: join(fragments) for key, fragments in self._texts.items()}
        message["reasoning_details"] = [
            detail | {key: join(fragments) for key, fragments in written.items()} for detail, written in self._details
        ]
        message["tool_calls"] = [
            call | {"function": {"name": call["name"], "arguments": join(call["arguments"])}} for call in self._calls
        ]
        choice = self._choice | {"message": message, "logprobs": {"content": self._logprobs}, "error": None}
        return {"choices": [choice], "usage": self._usage}


class ChatCompletions(Wire):
    assembler = _ChatAssembler
    spellings: ClassVar[Mapping[str, str]] = {name: name for name in _SETTINGS.split()}

    def path(self, base: str, model: str, stream: bool) -> str:
        return base.removesuffix("/chat/completions") + "/chat/completions"

    def encode(self, request: Request, settings: Settings) -> Body:
        answer, tools = request.answer, offered(request)
        body: Body = {
            "model": settings.model,
            "messages": [_message(message, bool(tools) and settings.needs_reasoning) for message in request.messages],
        }
        if not settings.controls.is_unlimited:
            body[settings.limit_field] = settings.limit
        if settings.caching and request.shared:
            last = body["messages"][request.shared - 1]
            last["content"] = _parts(request.messages[request.shared - 1])
            last["content"][-1] |= CACHE_MARKS[settings.caching]
        if settings.caching == "breakpoint":
            body |= cache_options(request)
        if settings.logprobs:
            body |= {"logprobs": True, "top_logprobs": ALTERNATIVES}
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
        forced = {"function": {"name": settings.controls.forced_tool}}
        return merged(body, settings.parameters) | tool_choice(settings.controls, forced)

    def is_own(self, body: Body) -> bool:
        return bool(_choice(body))

    def error(self, body: Body) -> Json:
        if not _VENDORS_KEYS.isdisjoint(body) and _choice(body) and (error := vendor_error(body | {"choices": None})):
            return error
        return body if body.get("object") == "error" else body.get("error") or _choice(body).get("error")

    def logprobs(self, body: Body) -> list[ScoredToken]:
        return in_openai_form(_logprobs(_choice(body)))

    def decode(self, body: Body, limit: int) -> Turn:
        choice = _choice(body)
        message, calls = choice.get("message") or {}, _calls(choice.get("message") or {})
        stop, detail = _stop(choice), f"finish_reason: {choice.get('finish_reason')}"
        if upstream := choice.get("native_finish_reason"):
            detail += f" ({upstream})"
        if invalid := bool(_MISFIT.search(detail)):
            stop = Stop.BROKEN
        elif upstream and _STOPS.get(str(upstream).lower()) is Stop.LENGTH:  # OpenRouter calls a cut tool call complete
            stop = Stop.LENGTH
        elif message.get("refusal"):
            stop, detail = Stop.REFUSED, str(message["refusal"])
        elif calls and stop is Stop.COMPLETE and count(body, "usage", "completion_tokens") == limit:
            stop = Stop.LENGTH  # vLLM reports a parsed call as complete even where the limit cut it
        reasoning = {key: message[key] for key in _REASONING if message.get(key)}
        thought = str(message.get("reasoning_content") or message.get("reasoning") or "")
        if calls and any(signatures := [call.get("extra_content") for call in calls]):
            reasoning["extra_content"] = signatures  # Gemini's, through its compatible route
        found = [(call.get("id"), call["function"]["name"], _arguments(call["function"])) for call in calls]
        return Turn(_text(message), found, stop, detail, reasoning, invalid, thought)

    def counts(self, body: Body) -> TokenCounts:
        usage = body.get("usage") or {}
        prompt, completion = count(usage, "prompt_tokens"), count(usage, "completion_tokens")
        # xAI and Gemini leave reasoning out of the completion, but not out of the total.
        output = max(completion, count(usage, "total_tokens") - prompt) if prompt else completion
        details = usage.get("prompt_tokens_details")
        cached = (
            count(details, "cached_tokens") or count(usage, "prompt_cache_hit_tokens") or count(usage, "cached_tokens")
        )
        return TokenCounts(prompt, output, cached, count(details, "cache_write_tokens"), _cost(usage))


def _cost(usage: Body) -> float | None:
    """With the user's own key, OpenRouter's figure is only its fee."""
    if "cost" not in usage:
        return None
    parts = [usage["cost"]]
    if usage.get("is_byok"):
        parts.append((usage.get("cost_details") or {}).get("upstream_inference_cost"))
    known = [part for part in parts if isinstance(part, int | Decimal)]
    return float(sum(known)) if known else None


def declaration(tool: Tool) -> Body:
    # `strict` is always spelt out, because Kimi and the Responses API take its absence for true.
    form = tool.form
    return {"name": tool.name, "description": tool.description, "parameters": form.schema, "strict": form.strict}


def tool_choice(controls: Controls, forced: Body) -> Body:
    """A client's choice among its tools, in either of OpenAI's formats. `forced` names a tool in that format."""
    fields: Body = {} if controls.parallel_calls is None else {"parallel_tool_calls": controls.parallel_calls}
    if controls.tool_choice != "auto":
        fields["tool_choice"] = {"type": "function", **forced} if controls.forced_tool else controls.tool_choice
    return fields


def _message(message: Message, needs_reasoning: bool) -> Body:
    encoded: Body = {"role": message.role, "content": _parts(message) if message.images else said(message.content)}
    if message.answers:
        encoded["tool_call_id"] = message.answers.id
    if message.name:
        encoded["name"] = message.name
    if message.role != "assistant":
        return encoded
    reasoning: Body = native(message, dict)
    if message.tool_calls:
        encoded["content"] = message.content or None
        encoded["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": replayable(call)}}
            for call in message.tool_calls
        ]
    for call, signature in zip(encoded.get("tool_calls", ()), reasoning.pop("extra_content", ()), strict=False):
        if signature:
            call["extra_content"] = signature
    if needs_reasoning:
        encoded["reasoning_content"] = ""
    return encoded | reasoning


def _parts(message: Message) -> list[Body]:
    return [_image(part) if isinstance(part, Image) else {"type": "text", "text": part} for part in in_order(message)]


def _image(image: Image) -> Body:
    detail = {"detail": image.detail} if image.detail else {}
    return {"type": "image_url", "image_url": {"url": data_url(image), **detail}}


def _stop(choice: Body) -> Stop:
    return _STOPS.get(str(choice.get("finish_reason")).lower(), Stop.BROKEN)


def _logprobs(choice: Body) -> list[Body]:
    return (choice.get("logprobs") or {}).get("content") or []


def _choice(body: Body) -> Body:
    match body.get("choices"):
        case [dict() as choice, *_]:
            return choice
    return {}


def _text(message: Body) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(part["text"] for part in content if part["type"] == "text")


def _calls(message: Body) -> list[Body]:
    legacy = message.get("function_call")
    return message.get("tool_calls") or ([{"function": legacy}] if legacy and any(legacy.values()) else [])


def _arguments(function: Body) -> Json:
    return "" if function.get("arguments") is None else function["arguments"]
