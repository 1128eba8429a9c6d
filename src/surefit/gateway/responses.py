"""The Responses API, from the server's side. A request is respelt as Chat Completions, and read as one of those."""

import os
import time
from collections.abc import Iterator, Mapping
from typing import Any, Literal

from surefit.base.jsontext import Json, show
from surefit.exchange import Stop, Thought, Usage
from surefit.gateway import limits, request
from surefit.gateway.limits import Refusal, too_large, unsupported
from surefit.gateway.protocol import Protocol, event
from surefit.gateway.turn import Answer
from surefit.providers.translator import as_bytes
from surefit.providers.wire import Body, loads
from surefit.providers.wires.responses import ENCRYPTED_REASONING

_STATELESS = "It stores no responses, so send the whole conversation as input."
_PARAMS = {
    "response_format": "text.format",
    "max_tokens": "max_output_tokens",
    "reasoning_effort": "reasoning.effort",
    "verbosity": "text.verbosity",
}
_INCOMPLETE = {Stop.LENGTH: "max_output_tokens", Stop.REFUSED: "content_filter"}
_ECHOED: Body = {
    **dict.fromkeys(("instructions", "max_output_tokens", "temperature", "top_p", "reasoning")),
    "tools": [],
    "tool_choice": "auto",
    "parallel_tool_calls": True,
    "metadata": {},
    "text": {"format": {"type": "text"}},
}
"""The fields of a request that its response repeats, with their defaults."""


class _Text(request.Strict):
    format: dict[str, Any] | None = None
    verbosity: str | None = None


class _Reasoning(request.Strict):
    effort: str | None = None
    summary: str | None = None
    generate_summary: str | None = None
    context: str | None = None


class _Own(request.Strict):
    """The fields that Chat Completions lacks, or has in another form."""

    input: str | list[Any]
    instructions: str = ""
    max_output_tokens: Any = None
    text: _Text = _Text()
    reasoning: _Reasoning = _Reasoning()
    include: list[Literal["reasoning.encrypted_content"]] | None = None
    truncation: Literal["disabled"] = "disabled"
    background: Literal[False] = False
    tools: list[Any] | None = None
    tool_choice: Any = "auto"


class Responses(Protocol):
    route = "responses"
    _body: Mapping[str, Json] = {}

    def read(self, body: Json) -> request.ClientRequest:
        if not isinstance(body, dict):
            raise Refusal("The body must be a JSON object.")
        self._body = body
        for name in ("previous_response_id", "conversation", "prompt", "messages", "reasoning_summary", *_PARAMS):
            if body.get(name):
                raise unsupported(name, _STATELESS if name in ("previous_response_id", "conversation") else "")
        own: _Own = request.validated(_Own, {name: body[name] for name in body.keys() & _Own.model_fields.keys()})
        items = [{"role": "user", "content": own.input}] if isinstance(own.input, str) else own.input
        if len(items) > limits.MESSAGES:
            raise too_large("a request's input items", limits.MESSAGES, "input")
        format = own.text.format or {}
        chat = {name: value for name, value in body.items() if name not in _Own.model_fields} | {
            "messages": [{"role": "system", "content": own.instructions}] * bool(own.instructions) + self._chat(items),
            "max_tokens": own.max_output_tokens,
            "response_format": {"type": format.get("type", "text"), "json_schema": format},
            "verbosity": own.text.verbosity,
            "reasoning_effort": own.reasoning.effort,
            "reasoning_summary": own.reasoning.summary or own.reasoning.generate_summary,
            "tools": list(map(_nested, own.tools or ())),
            "tool_choice": _tool_choice(own.tool_choice),
        }
        self.request = request.read(chat)
        self._head: Body = {"id": _id("resp"), "object": "response", "created_at": int(time.time())}
        for name, usual in _ECHOED.items():
            self._head[name] = usual if body.get(name) is None else body[name]
        try:
            as_bytes(self._head)
        except ValueError:
            raise Refusal("A number in the request is out of range.") from None
        self._items: list[Body] = []
        self._written: list[str] = []
        self._is_writing, self._sequence = False, 0
        return self.request

    def param(self, name: str) -> str:
        if name in self._body:
            return name
        return "input" if name.startswith("messages") else _PARAMS.get(name, name)

    def _chat(self, items: list[Json]) -> list[Json]:
        """An assistant's reasoning, words and calls are items of their own here, and one message there."""
        messages: list[Body] = []
        size = 0

        def assistant() -> Body:
            if not messages or messages[-1]["role"] != "assistant":
                messages.append({"role": "assistant", "content": [], "tool_calls": []})
            return messages[-1]

        for place, item in enumerate(items):
            param = f"input[{place}]"
            if isinstance(item, dict) and item.get("type", "item_reference") == "item_reference" and "role" not in item:
                data = self._referred(item, param)
                if (size := size + len(data)) > limits.BODY_BYTES:
                    raise too_large("the bytes of the items that a request refers to", limits.BODY_BYTES, param)
                item = loads(data.decode())
            match item:
                case {"role": "assistant", "content": content}:
                    assistant()["content"] += _parts(content, param)
                case {"role": role, "content": content}:
                    messages.append({"role": role, "content": _parts(content, param)})
                case {"type": "function_call", "call_id": id}:
                    assistant()["tool_calls"].append({"id": id, "function": item})
                case {"type": "function_call_output", "call_id": id, "output": output}:
                    messages.append({"role": "tool", "tool_call_id": id, "content": _parts(output, param)})
                case {"type": "reasoning"}:
                    _add_reasoning(item, assistant())
                case {"type": str(kind)} if kind not in ("message", "function_call", "function_call_output"):
                    raise unsupported(param, f"It takes messages, function calls and reasoning, not {show(kind)}.")
                case _:
                    raise Refusal(f"{param} lacks a field that its type needs.", param)
        return messages

    def _referred(self, item: Body, param: str) -> bytes:
        """Vercel's SDK sends only the id of what a model said, unless it is told `store: false`."""
        id = item.get("id")
        if isinstance(id, str) and "_" in id and (data := self.recent.get(id)):
            return data
        raise unsupported(param, "It refers to an item that is not kept. Send items whole, as with store: false.")

    def whole(self, answer: Answer, usage: Usage) -> Json:
        self._items = [_written(text) for text in (Thought(answer.reasoning), answer.text) if text]
        if not (answer.text or answer.calls or answer.refusal):
            self._items.append(_written(""))
        self._items += _besides(answer)
        return self._final(answer, usage)

    def begin(self) -> bytes:
        response = self._response("in_progress")
        return self._event("created", response=response) + self._event("in_progress", response=response)

    def piece(self, text: str) -> bytes:
        is_thought, events = isinstance(text, Thought), b""
        if not (self._is_writing and (self._items[-1]["type"] == "reasoning") == is_thought):
            events = self._close()
            self._items.append(item := _written(Thought() if is_thought else ""))
            self._is_writing, key = True, "summary" if is_thought else "content"
            events += self._item_event("added", item | {key: [], "status": "in_progress"})
            kind = "reasoning_summary_part" if is_thought else "content_part"
            events += self._part_event(f"{kind}.added", part=item[key][0])
        self._written.append(text)
        if is_thought:
            return events + self._part_event("reasoning_summary_text.delta", delta=str(text))
        return events + self._part_event("output_text.delta", delta=text, logprobs=[])

    def end(self, answer: Answer, usage: Usage) -> Iterator[bytes]:
        yield self._close()
        for item in _besides(answer):
            self._items.append(item)
            if item["type"] == "function_call":
                place = {"item_id": item["id"], "output_index": len(self._items) - 1}
                yield self._item_event("added", item | {"arguments": "", "status": "in_progress"})
                yield self._event("function_call_arguments.delta", **place, delta=item["arguments"])
                yield self._event(
                    "function_call_arguments.done", **place, name=item["name"], arguments=item["arguments"]
                )
            else:
                yield self._item_event("added", item)
            yield self._item_event("done", item)
        response = self._final(answer, usage)
        yield self._event(response["status"], response=response)

    def failure(self, refusal: Refusal) -> bytes:
        """SDKs differ in which of the two events they raise on, and in where they look for the error."""
        error = refusal.to_json()
        self._sequence += 1
        first = event(error | {"type": "error", "sequence_number": self._sequence - 1, "error": error}, "error")
        failed = self._response("failed") | {"error": {"code": refusal.code, "message": str(refusal)}}
        return first + self._event("failed", response=failed)

    def _close(self) -> bytes:
        """End the item whose text is being streamed, if any is."""
        if not self._is_writing:
            return b""
        item, text = self._items[-1], "".join(self._written)
        self._is_writing, self._written = False, []
        (part,) = item.get("summary") or item["content"]
        part["text"] = text
        if item["type"] == "reasoning":
            events = self._part_event("reasoning_summary_text.done", text=text)
            events += self._part_event("reasoning_summary_part.done", part=part)
        else:
            events = self._part_event("output_text.done", text=text, logprobs=[])
            events += self._part_event("content_part.done", part=part)
        return events + self._item_event("done", item)

    def _final(self, answer: Answer, usage: Usage) -> Body:
        if self._body.get("store") is not False:
            for item in self._items:
                self.recent.keep(item["id"], as_bytes(item))
        why = _INCOMPLETE.get(answer.stop)
        return self._response("incomplete" if why else "completed") | {
            "incomplete_details": why and {"reason": why},
            "output": self._items,
            "usage": {
                "input_tokens": usage.input_tokens,
                "input_tokens_details": {"cached_tokens": usage.cached_tokens, "cache_write_tokens": 0},
                "output_tokens": usage.output_tokens,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": usage.total_tokens,
            },
        }

    def _response(self, status: str) -> Body:
        own = {"status": status, "model": self.model, "store": False, "error": None, "incomplete_details": None}
        return self._head | own | {"output": []}

    def _event(self, kind: str, **fields: Json) -> bytes:
        self._sequence += 1
        return event({"type": f"response.{kind}", "sequence_number": self._sequence - 1, **fields}, f"response.{kind}")

    def _item_event(self, kind: str, item: Body) -> bytes:
        return self._event(f"output_item.{kind}", output_index=len(self._items) - 1, item=item)

    def _part_event(self, kind: str, **fields: Json) -> bytes:
        item = self._items[-1]
        index = {"summary_index" if item["type"] == "reasoning" else "content_index": 0}
        return self._event(kind, item_id=item["id"], output_index=len(self._items) - 1, **index, **fields)


def _id(prefix: str) -> str:
    return f"{prefix}_{os.urandom(16).hex()}"


def _written(text: str) -> Body:
    if isinstance(text, Thought):
        return {"id": _id("rs"), "type": "reasoning", "summary": [{"type": "summary_text", "text": str(text)}]}
    return _message({"type": "output_text", "text": text, "annotations": []})


def _message(part: Body) -> Body:
    return {"id": _id("msg"), "type": "message", "role": "assistant", "status": "completed", "content": [part]}


def _besides(answer: Answer) -> Iterator[Body]:
    """The items that are neither text nor reasoning in words."""
    for item in loads(answer.native) if answer.native and answer.native.startswith("[") else ():
        if encrypted := item.get("encrypted_content"):
            yield {"id": _id("rs"), "type": "reasoning", "summary": [], "encrypted_content": encrypted}
    if answer.refusal:
        yield _message({"type": "refusal", "refusal": answer.refusal})
    for call in answer.calls:
        fields = {"call_id": call.id, "name": call.name, "arguments": call.arguments}
        yield {"id": _id("fc"), "type": "function_call", "status": "completed", **fields}


def _nested(tool: Json) -> Json:
    return {"type": tool.get("type"), "function": tool} if isinstance(tool, dict) else tool


def _tool_choice(choice: Json) -> Json:
    match choice:
        case {"type": "allowed_tools", "tools": list(tools)}:
            return {"type": "allowed_tools", "allowed_tools": choice | {"tools": list(map(_nested, tools))}}
    return _nested(choice)


def _parts(content: Json, param: str) -> list[Json]:
    if not isinstance(content, list):
        return [{"type": "text", "text": content}]
    parts = []
    for part in content:
        match part:
            case {"type": "input_text" | "output_text"}:
                parts.append(part | {"type": "text"})
            case {"type": "input_image", "image_url": str(url)}:
                parts.append({"type": "image_url", "image_url": {"url": url, "detail": part.get("detail")}})
            case {"type": "input_image" | "input_file"}:
                raise unsupported(f"{param}.content", "It takes no file_id, and no input_file.")
            case _:
                parts.append(part)
    return parts


def _add_reasoning(item: Body, message: Body) -> None:
    parts = item.get("content") or item.get("summary")
    for part in parts if isinstance(parts, list) else ():
        if isinstance(part, dict) and isinstance(part.get("text"), str):
            message["reasoning_content"] = message.get("reasoning_content", "") + part["text"]
    if isinstance(encrypted := item.get("encrypted_content"), str):
        detail = {"type": "reasoning.encrypted", "format": ENCRYPTED_REASONING, "data": encrypted}
        message.setdefault("reasoning_details", []).append(detail)
