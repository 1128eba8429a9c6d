"""OpenAI's Responses API, with nothing stored on the server."""

from collections.abc import Iterator

from surefit.base.jsontext import Json
from surefit.exchange import Message, Mode, Request, Stop
from surefit.providers.chat import declaration
from surefit.providers.verbatim import loads
from surefit.providers.wire import (
    Assembler,
    Body,
    Counts,
    Piece,
    Settings,
    Turn,
    Wire,
    count,
    offered,
    said,
    with_parameters,
)

_INCOMPLETE = {"max_output_tokens": Stop.LENGTH, "content_filter": Stop.REFUSED}


class _Assembler(Assembler):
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
            case "response.function_call_arguments.delta":
                yield Piece(event["delta"], self._begun.get(index, {}).get("name", ""), index)
            case "response.completed" | "response.incomplete" | "response.failed":
                self._response = event["response"]

    def body(self) -> Body:
        return self._response | {"output": self._response.get("output") or self._done}


class Responses(Wire):
    assembler = _Assembler

    def path(self, base: str, model: str, stream: bool) -> str:
        return base.removesuffix("/responses") + "/responses"

    def encode(self, request: Request, settings: Settings) -> Body:
        answer = request.answer
        body: Body = {
            "model": settings.model,
            "input": [item for message in request.messages for item in _items(message)],
            "max_output_tokens": max(settings.limit, 16),  # the API's minimum
            "store": False,
        }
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
        return with_parameters(body, {name: value for name, value in settings.parameters.items() if name != "seed"})

    def error(self, body: Body) -> Json:
        return body.get("error") or (body if body.get("type") == "error" else None)

    def decode(self, body: Body, limit: int) -> Turn:
        items = body.get("output") or []
        parts = [part for item in items if item["type"] == "message" and _is_answer(item) for part in item["content"]]
        calls = [
            (item["call_id"], item["name"], item["arguments"]) for item in items if item["type"] == "function_call"
        ]
        status, reason = body.get("status"), (body.get("incomplete_details") or {}).get("reason", "")
        stop = Stop.COMPLETE if status == "completed" else _INCOMPLETE.get(reason, Stop.BROKEN)
        detail = f"status: {status} {reason or ''}".strip()
        if refusals := [part["refusal"] for part in parts if part["type"] == "refusal"]:
            stop, detail = Stop.REFUSED, " ".join(refusals)
        elif stop is Stop.COMPLETE and any(item.get("status") == "incomplete" for item in items):
            stop = Stop.BROKEN
        text = "".join(part["text"] for part in parts if part["type"] == "output_text")
        # Nothing is stored, so reasoning without its encrypted content, or with no item after it, cannot be sent back.
        native = [item for item in items if item["type"] != "reasoning" or item.get("encrypted_content")]
        if len(native) < len(items):
            native = [{key: value for key, value in item.items() if key != "id"} for item in native]
        return Turn(text, calls, stop, detail, native if text or calls else None)

    def counts(self, body: Body) -> Counts:
        usage = body.get("usage")
        return Counts(
            count(usage, "input_tokens"),
            count(usage, "output_tokens"),
            count(usage, "input_tokens_details", "cached_tokens"),
            count(usage, "input_tokens_details", "cache_write_tokens"),
        )


def _is_answer(item: Body) -> bool:
    return item.get("phase") != "commentary"


def _items(message: Message) -> Iterator[Body]:
    if message.native:
        yield from loads(message.native)
    elif message.answers:
        yield {"type": "function_call_output", "call_id": message.answers.id, "output": said(message.content)}
    else:
        if message.content or not message.tool_calls:
            yield {"role": message.role, "content": said(message.content)}
        for call in message.tool_calls:
            yield {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments}
