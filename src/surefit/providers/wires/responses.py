"""OpenAI's Responses API, with nothing stored on the server."""

from collections.abc import Iterator, Mapping
from typing import ClassVar

from surefit.base.jsontext import Json
from surefit.exchange import Image, Message, Mode, Request, Stop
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
    cache_options,
    count,
    in_openai_form,
    in_order,
    merged,
    native,
    offered,
    said,
    texts,
)
from surefit.providers.wires.chat import declaration, tool_choice

ENCRYPTED_REASONING = "openai-responses-v1"
"""The format that marks this API's encrypted reasoning among a chat message's `reasoning_details`."""

_INCOMPLETE = {"max_output_tokens": Stop.LENGTH, "content_filter": Stop.REFUSED}


class _ResponsesAssembler(Assembler):
    def __init__(self) -> None:
        self._begun: dict[int, Body] = {}
        self._done: list[Body] = []
        self._response: Body = {}

    def add(self, event: Body) -> Iterator[Piece]:
        index = event.get("output_index", 0)
        match event.get("type"):
            case "response.output_item.added":
                self._begun[index] = event["item"]
            case "response.output_item.done":
                self._done.append(event["item"])
            case "response.output_text.delta" if _is_answer(self._begun.get(index, {})):
                yield Piece(event["delta"])
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                yield Piece(event["delta"], is_thought=True)
            case "response.function_call_arguments.delta":
                yield Piece(event["delta"], self._begun.get(index, {}).get("name", ""), index)
            case "response.completed" | "response.incomplete" | "response.failed":
                self._response = event["response"]

    def body(self) -> Body:
        return self._response | {"output": self._response.get("output") or self._done}


class Responses(Wire):
    assembler = _ResponsesAssembler
    spellings: ClassVar[Mapping[str, str]] = {
        **{
            name: name
            for name in ["temperature", "top_p", "service_tier", "user", "safety_identifier", "prompt_cache_key"]
        },
        "reasoning_effort": "reasoning.effort",
        "reasoning_summary": "reasoning.summary",
        "verbosity": "text.verbosity",
    }

    def path(self, base: str, model: str, stream: bool) -> str:
        return base.removesuffix("/responses") + "/responses"

    def encode(self, request: Request, settings: Settings) -> Body:
        answer, marked = request.answer, None
        if settings.caching == "breakpoint":  # an assistant's part takes no mark
            marked = max((at for at in range(request.shared) if request.messages[at].role != "assistant"), default=None)
        body: Body = {
            "model": settings.model,
            "input": [item for at, turn in enumerate(request.messages) for item in _items(turn, at == marked)],
            "store": False,
        }
        if not settings.controls.is_unlimited:
            body["max_output_tokens"] = max(settings.limit, 16)  # the API's minimum
        if tools := offered(request):
            body["tools"] = [{"type": "function", **declaration(tool)} for tool in tools]
        match request.mode:
            case Mode.SCHEMA:
                schema = {"name": answer.name, "schema": answer.form.schema, "strict": answer.form.strict}
                body["text"] = {"format": {"type": "json_schema", **schema}}
            case Mode.TOOL:
                body["tool_choice"] = {"type": "function", "name": answer.name}
            case Mode.JSON:
                body["text"] = {"format": {"type": "json_object"}}
        if settings.stream:
            body["stream"] = True
        if settings.caching == "breakpoint":
            body |= cache_options(request)
        if settings.logprobs:
            body |= {"include": ["message.output_text.logprobs"], "top_logprobs": ALTERNATIVES}
        parameters = {name: value for name, value in settings.parameters.items() if name != "seed"}
        if effort := parameters.pop("reasoning_effort", None):  # as Chat spells it
            body["reasoning"] = {"effort": effort}
        return merged(body, parameters) | tool_choice(settings.controls, {"name": settings.controls.forced_tool})

    def is_own(self, body: Body) -> bool:
        return isinstance(body.get("output"), list) or str(body.get("type")).startswith("response.")

    def logprobs(self, body: Body) -> list[ScoredToken]:
        return [token for part in _parts(body) for token in in_openai_form(part.get("logprobs"))]

    def error(self, body: Body) -> Json:
        return body.get("error") or (body if body.get("type") == "error" else None)

    def decode(self, body: Body, limit: int) -> Turn:
        items, written = body.get("output") or [], _parts(body)
        calls = [
            (item["call_id"], item["name"], item["arguments"]) for item in items if item["type"] == "function_call"
        ]
        status, reason = body.get("status"), (body.get("incomplete_details") or {}).get("reason", "")
        stop = Stop.COMPLETE if status == "completed" else _INCOMPLETE.get(reason, Stop.BROKEN)
        detail = f"status: {status} {reason or ''}".strip()
        if refusals := [part["refusal"] for part in written if part["type"] == "refusal"]:
            stop, detail = Stop.REFUSED, " ".join(refusals)
        elif stop is Stop.COMPLETE and any(item.get("status") == "incomplete" for item in items):
            stop = Stop.BROKEN
        text = "".join(part["text"] for part in written if part["type"] == "output_text")
        # Nothing is stored, so reasoning without its encrypted content, or with no item after it, cannot be sent back.
        kept = [item for item in items if item["type"] != "reasoning" or item.get("encrypted_content")]
        if len(kept) < len(items):
            kept = [{key: value for key, value in item.items() if key != "id"} for item in kept]
        thoughts = (item.get("summary") or item.get("content") or () for item in items if item["type"] == "reasoning")
        thought = "\n\n".join(part.get("text") or "" for each in thoughts for part in each)
        return Turn(text, calls, stop, detail, kept if text or calls else None, thought=thought)

    def counts(self, body: Body) -> TokenCounts:
        usage = body.get("usage")
        return TokenCounts(
            count(usage, "input_tokens"),
            count(usage, "output_tokens"),
            count(usage, "input_tokens_details", "cached_tokens"),
            count(usage, "input_tokens_details", "cache_write_tokens"),
        )


def _is_answer(item: Body) -> bool:
    return item.get("phase") != "commentary"


def _parts(body: Body) -> list[Body]:
    messages = (item for item in body.get("output") or () if item["type"] == "message" and _is_answer(item))
    return [part for message in messages for part in message["content"]]


def _part(part: str | Image) -> Body:
    if isinstance(part, Image):
        return {"type": "input_image", "image_url": data_url(part), "detail": part.detail or "auto"}
    return {"type": "input_text", "text": part}


def _items(message: Message, ends_prefix: bool) -> Iterator[Body]:
    if items := native(message, list):
        yield from items
    elif message.answers:
        yield {"type": "function_call_output", "call_id": message.answers.id, "output": said(message.content)}
    elif message.images or ends_prefix:
        content = [_part(part) for part in in_order(message)]
        if ends_prefix:
            content[-1] |= CACHE_MARKS["breakpoint"]
        yield {"role": message.role, "content": content}
    else:
        for detail in native(message, dict).get("reasoning_details") or ():  # from a gateway's client, with no ids
            if detail.get("format") == ENCRYPTED_REASONING:
                yield {"type": "reasoning", "summary": [], "encrypted_content": detail.get("data")}
        yield from ({"role": message.role, "content": text} for text in texts(message))
        for call in message.tool_calls:
            yield {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments}
