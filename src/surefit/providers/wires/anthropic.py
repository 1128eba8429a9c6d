"""Anthropic's Messages API."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import ClassVar

from surefit.base.jsontext import Json
from surefit.exchange import Controls, Image, Message, Mode, Request, Stop, Tool, ToolCall
from surefit.providers.images import base64
from surefit.providers.wire import (
    CACHE_MARKS,
    UNREADABLE,
    Assembler,
    Body,
    Piece,
    Settings,
    TokenCounts,
    Turn,
    Wire,
    alternating,
    argument_object,
    count,
    in_order,
    join,
    loads,
    merged,
    native,
    offered,
    said,
)

_STOPS = {
    "end_turn": Stop.COMPLETE,
    "tool_use": Stop.COMPLETE,
    "max_tokens": Stop.LENGTH,
    "model_context_window_exceeded": Stop.LENGTH,
    "refusal": Stop.REFUSED,
}


class _AnthropicAssembler(Assembler):
    def __init__(self) -> None:
        self._message: Body = {}
        self._usage: Body = {}
        self._blocks: dict[int, tuple[Body, defaultdict[str, list[str]]]] = {}
        self._ending: Body = {}

    def add(self, event: Body) -> Iterator[Piece]:
        match event.get("type"):
            case "message_start":
                self._usage = event["message"].get("usage") or {}
            case "content_block_start":
                self._blocks[event["index"]] = event["content_block"], defaultdict(list)
            case "content_block_delta":
                (block, fragments), delta = self._blocks[event["index"]], event["delta"]
                for key in delta.keys() & {"text", "partial_json", "thinking", "signature"}:
                    fragments[key].append(delta[key])
                if "thinking" in delta:
                    yield Piece(delta["thinking"], is_thought=True)
                if "text" in delta or "partial_json" in delta:
                    yield Piece(delta.get("text") or delta.get("partial_json", ""), block.get("name"), event["index"])
            case "message_delta":
                self._ending |= event["delta"]
                self._usage |= {key: value for key, value in (event.get("usage") or {}).items() if value is not None}
            case "message_stop":
                self._message = self._ending  # the stop reason counts only in a stream that reached its end

    def body(self) -> Body:
        return self._message | {"content": [_whole(*block) for block in self._blocks.values()], "usage": self._usage}


def _whole(start: Body, fragments: Mapping[str, list[str]]) -> Body:
    block = start | {key: join([start.get(key) or "", *pieces]) for key, pieces in fragments.items()}
    if arguments := block.pop("partial_json", ""):
        block["input"] = arguments
        with suppress(*UNREADABLE):
            block["input"] = parsed if isinstance(parsed := loads(arguments), dict) else arguments
    return block


class Anthropic(Wire):
    assembler = _AnthropicAssembler
    headers: ClassVar[Mapping[str, str]] = {"anthropic-version": "2026-10-21"}
    has_logprobs = False
    spellings: ClassVar[Mapping[str, str]] = {
        **{name: name for name in ("temperature", "top_p", "top_k", "thinking")},
        "stop": "stop_sequences",
        "reasoning_effort": "output_config.effort",
    }

    def path(self, base: str, model: str, stream: bool) -> str:
        return base.removesuffix("/messages").removesuffix("/v1") + "/v1/messages"

    def encode(self, request: Request, settings: Settings) -> Body:
        turns = [_turn(message) for message in request.messages]
        if settings.caching and request.shared:
            turns[request.shared - 1][1][-1] |= CACHE_MARKS["cache_control"]
        messages = alternating((turn for turn in turns if turn[0] != "system"), "content")
        body: Body = {"model": settings.model, "max_tokens": settings.limit, "messages": messages}
        if turns[0][0] == "system":
            body["system"] = turns[0][1]
        if settings.caching and request.tools:  # marks the last block, which an agent's next step repeats
            body |= CACHE_MARKS["cache_control"]
        if tools := offered(request):
            body["tools"] = [_declaration(tool) for tool in tools]
        match request.mode:
            case Mode.SCHEMA:
                body["output_config"] = {"format": {"type": "json_schema", "schema": request.answer.form.schema}}
            case Mode.AGENT if choice := _tool_choice(settings.controls):
                body["tool_choice"] = choice
            case Mode.TOOL:
                body["tool_choice"] = {"type": "tool", "name": request.answer.name, "disable_parallel_tool_use": True}
        if settings.stream:
            body["stream"] = True
        return merged(body, settings.parameters)

    def is_own(self, body: Body) -> bool:
        return isinstance(body.get("content"), list) or str(body.get("type")).startswith(("message_", "content_block"))

    def decode(self, body: Body, limit: int) -> Turn:
        blocks, reason = body.get("content") or [], body.get("stop_reason")
        text = "".join(block["text"] for block in blocks if block["type"] == "text")
        calls = [(block["id"], block["name"], block["input"]) for block in blocks if block["type"] == "tool_use"]
        detail = f"stop_reason: {reason}"
        if category := (body.get("stop_details") or {}).get("category"):
            detail += f" ({category})"
        thoughts = [block.get("thinking", "") for block in blocks if "thinking" in block["type"]]
        kept = [_replayable(block) for block in blocks if block["type"] != "text" or block["text"].strip()]
        stop = _STOPS.get(reason or "", Stop.BROKEN)
        needed, invalid = thoughts and (text.strip() or calls), reason == "schema_enforcement_failed"
        at_stop_word = reason == "stop_sequence"
        return Turn(text, calls, stop, detail, kept if needed else None, invalid, "".join(thoughts), at_stop_word)

    def counts(self, body: Body) -> TokenCounts:
        usage = body.get("usage")
        read, written = count(usage, "cache_read_input_tokens"), count(usage, "cache_creation_input_tokens")
        return TokenCounts(count(usage, "input_tokens") + read + written, count(usage, "output_tokens"), read, written)


def _declaration(tool: Tool) -> Body:
    declaration: Body = {"name": tool.name, "description": tool.description, "input_schema": tool.form.schema}
    return declaration | {"strict": True} if tool.form.strict else declaration


def _tool_choice(controls: Controls) -> Body | None:
    if controls.tool_choice == "none":
        return {"type": "none"}
    choice: Body = {"type": "any" if controls.tool_choice == "required" else "auto"}
    if controls.forced_tool:
        choice = {"type": "tool", "name": controls.forced_tool}
    if controls.parallel_calls is False:
        choice["disable_parallel_tool_use"] = True
    return None if choice == {"type": "auto"} else choice


def _part(part: str | Image) -> Body:
    if not isinstance(part, Image):
        return {"type": "text", "text": part}
    inline = {"type": "base64", "media_type": part.media_type, "data": base64(part)}
    return {"type": "image", "source": {"type": "url", "url": part.url} if part.url else inline}


def _replayable(block: Body) -> Body:
    return block | {"input": argument_object(block["input"])} if block["type"] == "tool_use" else block


def _turn(message: Message) -> tuple[str, list[Json]]:
    if blocks := native(message, list):
        return "assistant", blocks
    if call := message.answers:
        result = {"type": "tool_result", "tool_use_id": _id(call), "content": said(message.content)}
        return "user", [result | {"is_error": message.is_error}]
    return message.role, [
        *map(_part, in_order(message)),
        *(
            {"type": "tool_use", "id": _id(call), "name": call.name, "input": argument_object(call.arguments)}
            for call in message.tool_calls
        ),
    ]


def _id(call: ToolCall) -> str:
    """A history may come from a provider whose ids hold other characters."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", call.id)
