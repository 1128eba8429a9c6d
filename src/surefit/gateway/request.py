"""A client's request, read from the form of Chat Completions. What cannot be honoured is refused by name."""

import base64
import binascii
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from surefit.base.jsontext import Json, Schema, dumps, show, show_path
from surefit.exchange import Controls, Image, Message, ToolCall
from surefit.gateway import limits
from surefit.gateway.limits import Refusal, too_large, unsupported
from surefit.providers.images import data_url

_DATA_URL = re.compile(r"data:(image/[\w.+-]+);base64,")
_TOOL_NAME = re.compile(r"[\w.:/-]{1,128}")
_REASONING = ("reasoning_content", "reasoning", "reasoning_details")
_MESSAGE_FIELDS = {"role", "content", "name", "refusal", "tool_calls", "tool_call_id", *_REASONING}
_MESSAGE_NOTES = {"id", "type", "index", "annotations", "parsed", "cache_control", "provider_specific_fields"}
"""What clients' libraries add to a message for themselves."""
_NO_EFFECT: dict[str, list[Json]] = {
    **{name: [0] for name in ("top_logprobs", "frequency_penalty", "presence_penalty")},
    "n": [1],
    "verbosity": ["medium"],
    "logprobs": [False],
    "stop": [[], ""],
    "logit_bias": [{}],
    "modalities": [["text"]],
    "service_tier": ["auto", "default"],
}
"""Values that ask for what happens anyway. Clients send them by default, to providers that have no such field too."""


class Strict(BaseModel):
    """A part of a request in which a field of another name or type is an error."""

    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False, hide_input_in_errors=True)


class _Fields(Strict):
    """All but the settings. `store`, `metadata` and the cache's options concern only what OpenAI would keep."""

    model: str
    messages: Annotated[list[Any], Field(min_length=1)]
    stream: bool = False
    stream_options: dict[str, Any] | None = None
    tools: list[Any] | None = None
    tool_choice: Any = "auto"
    parallel_tool_calls: bool | None = None
    response_format: Any = None
    max_tokens: Annotated[int, Field(gt=0, lt=2**31)] | None = None
    max_completion_tokens: Annotated[int, Field(gt=0, lt=2**31)] | None = None
    store: bool = False
    metadata: dict[str, Any] | None = None
    prompt_cache_retention: str = ""
    prompt_cache_options: dict[str, Any] | None = None


class _Body(_Fields):
    temperature: Annotated[float, Field(ge=0)] = 1
    top_p: Annotated[float, Field(ge=0, le=1)] = 1
    top_k: int = 0
    min_p: float = 0
    seed: int = 0
    stop: list[str] | None = None
    frequency_penalty: float = 0
    presence_penalty: float = 0
    repetition_penalty: float = 1
    logit_bias: dict[str, float] | None = None
    reasoning_effort: str = ""
    reasoning_summary: str = ""
    verbosity: str = ""
    thinking: dict[str, str | int] | None = None
    enable_thinking: bool = False
    thinking_budget: int = 0
    service_tier: str = ""
    user: str = ""
    safety_identifier: str = ""
    prompt_cache_key: str = ""


_SETTINGS = _Body.model_fields.keys() - _Fields.model_fields.keys()


class Declared(NamedTuple):
    """A tool, or the answer's format, as the client wrote it."""

    name: str
    description: str
    schema: Schema | None
    """None for a format that asks only for a JSON object."""
    strict: bool


@dataclass(slots=True)
class ClientRequest:
    model: str
    messages: list[Message]
    """At most one system message, and that one first."""
    format: Declared | None
    tools: list[Declared]
    controls: Controls
    max_tokens: int | None
    stream: bool
    streams_usage: bool

    def stored(self) -> list[Json]:
        """Its messages as the ledger keeps a chat."""
        return list(map(_stored, self.messages))


def validated(kind: type[Strict], body: Json) -> Any:
    """A body as `kind`. A null is a field left out."""
    if not isinstance(body, dict):
        raise Refusal("The body must be a JSON object.")
    try:
        return kind.model_validate({name: value for name, value in body.items() if value is not None})
    except ValidationError as error:
        first = min(error.errors(include_url=False), key=lambda each: each["type"] != "extra_forbidden")
        name, *steps = first["loc"] or ("",)
        inner = body[name] if isinstance(body.get(name), dict) else {}  # a step may also name a union's branch
        param = show_path((name, *(step for step in steps[:1] if step in inner)))[:100]
        if first["type"] in ("extra_forbidden", "literal_error"):
            raise unsupported(param) from None
        raise Refusal(f"{param}: {first['msg']}.", param) from None


def read(given: Json) -> ClientRequest:
    if isinstance(given, dict):
        given = {name: value for name, value in given.items() if value not in _NO_EFFECT.get(name, ())}
        if isinstance(given.get("stop"), str):
            given["stop"] = [given["stop"]]
    body: _Body = validated(_Body, given)
    if len(body.messages) > limits.MESSAGES:
        raise too_large("a request's messages", limits.MESSAGES, "messages")
    tools, choice, forced = _chosen(_tools(body.tools or []), body.tool_choice)
    settings = {name: value for name, value in given.items() if name in _SETTINGS and value is not None}
    return ClientRequest(
        body.model,
        _messages(body.messages),
        _format(body.response_format),
        tools,
        Controls(settings, choice, forced, body.parallel_tool_calls if tools else None),
        min(filter(None, [body.max_completion_tokens, body.max_tokens]), default=None),
        body.stream,
        bool((body.stream_options or {}).get("include_usage")),
    )


def _format(given: Json) -> Declared | None:
    match given:
        case None | {"type": "text"}:
            return None
        case {"type": "json_object"} if given.get("schema") is None:
            return Declared("", "", None, False)
        case {"type": "json_schema", "json_schema": {"schema": dict() as schema} as declared}:
            return _declared(declared, schema, "response_format")
    raise Refusal('The format must be "text", "json_object", or "json_schema" with its schema.', "response_format")


def _declared(given: Mapping[str, Json], schema: Json, param: str) -> Declared:
    name, description = given.get("name") or "", given.get("description") or ""
    if not (isinstance(name, str) and isinstance(description, str) and isinstance(schema, dict)):
        raise Refusal(f"In {param}, a name and a description are text, and a schema is an object.", param)
    return Declared(name, description, schema, given.get("strict") is True)


def _tools(given: list[Json]) -> list[Declared]:
    if len(given) > limits.TOOLS:
        raise too_large("a request's tools", limits.TOOLS, "tools")
    tools: dict[str, Declared] = {}
    for place, tool in enumerate(given):
        param = f"tools[{place}]"
        match tool:
            case {"type": "function", "function": {"name": str(name)} as function} if _TOOL_NAME.fullmatch(name):
                if name in tools:
                    raise Refusal(f"Two tools are named {name}.", param)
                parameters = function.get("parameters")
                tools[name] = _declared(function, {} if parameters is None else parameters, param)
            case {"type": str(kind)} if kind != "function":
                raise unsupported(param, f"It takes only function tools, which run at the client, not {show(kind)}.")
            case _:
                raise Refusal(f"{param} must be a function with a name of letters, digits, _ and -.", param)
    return list(tools.values())


def _chosen(tools: list[Declared], choice: Json) -> tuple[list[Declared], Literal["auto", "none", "required"], str]:
    """The tools that may be called, whether one must be, and which."""
    names = [tool.name for tool in tools]
    match choice:
        case "auto" | "none" if not tools:
            return tools, "auto", ""
        case "auto" | "none" | "required" if tools:
            return tools, choice, ""
        case {"type": "function", "function": {"name": name}} if name in names:
            return tools, "required", name
        case {"type": "allowed_tools", "allowed_tools": {"mode": "auto" | "required" as mode, "tools": list(listed)}}:
            allowed = [each.name for each in _tools(listed)]
            if allowed and set(allowed) <= set(names):
                return _chosen([tool for tool in tools if tool.name in allowed], mode)
    raise Refusal('tool_choice must be "auto", "none" or "required", or name tools of this request.', "tool_choice")


def _messages(given: list[Json]) -> list[Message]:
    messages = list(_turns(given))
    instructions = [each.content for each in messages if each.role == "system"]
    system = [Message("system", "\n\n".join(instructions))] if instructions else []
    return system + [each for each in messages if each.role != "system"]


def _turns(given: list[Json]) -> Iterator[Message]:
    waiting: dict[str, ToolCall] = {}
    for place, turn in enumerate(given):
        param = f"messages[{place}]"
        role = turn.get("role") if isinstance(turn, dict) else None
        if role not in ("system", "developer", "user", "assistant", "tool"):
            raise Refusal(f"{param} needs a role: system, developer, user, assistant or tool.", param)
        for name in sorted(turn.keys() - _MESSAGE_FIELDS - _MESSAGE_NOTES):
            if turn[name]:
                raise unsupported(f"{param}.{name[:100]}")
        content = turn.get("content")
        text, images = _content(turn.get("refusal") or "" if content is None else content, param)
        calls = tuple(_calls(turn.get("tool_calls") or [], param))
        if (images and role != "user") or (calls and role != "assistant"):
            raise unsupported(param, "Only a user's message may hold images, and only an assistant's tool calls.")
        if role == "tool":
            if (id := str(turn.get("tool_call_id"))) not in waiting:
                raise Refusal(f"{param} answers the tool call {show(id)}, which is not waiting.", param)
            yield Message("tool", text, answers=waiting.pop(id))
        elif role in ("system", "developer"):
            yield Message("system", text)
        elif waiting:
            break
        else:
            waiting = {call.id: call for call in calls}
            native = _native(turn, param) if role == "assistant" else None
            yield Message(role, text, calls, native, images=images, name=str(turn.get("name") or ""))
    if waiting:
        raise Refusal(f"The tool call {show(min(waiting))} needs its result after it.", "messages")


def _calls(given: Json, param: str) -> Iterator[ToolCall]:
    for call in given if isinstance(given, list) else [None]:
        match call:
            case {"id": str(id), "function": {"name": str(name), "arguments": str(arguments)}}:
                yield ToolCall(id, name, arguments or "{}")
            case _:
                raise Refusal(f"In {param}, a tool call needs an id, a name, and arguments as text.", param)


def _native(turn: Mapping[str, Json], param: str) -> str | None:
    """The reasoning that a client sends back, in the form that the chat wire keeps it in."""
    kept = {name: turn[name] for name in _REASONING if turn.get(name)}
    if any(signatures := [call.get("extra_content") for call in turn.get("tool_calls") or ()]):
        kept["extra_content"] = signatures
    details = kept.get("reasoning_details", [])
    if not (isinstance(details, list) and all(isinstance(each, dict) for each in details)):
        raise Refusal(f"In {param}, reasoning_details must be a list of objects.", param)
    try:
        return dumps(kept) if kept else None
    except ValueError:
        raise Refusal(f"In {param}, a number is out of range.", param) from None


def _content(given: Json, param: str) -> tuple[str, tuple[Image, ...]]:
    if isinstance(given, str):
        return given, ()
    texts: list[str] = []
    images, length = [], 0
    for part in given if isinstance(given, list) else [None]:
        match part:
            case {"type": "text", "text": str(text)} | {"type": "refusal", "refusal": str(text)}:
                texts.append("\n" + text if texts else text)
                length += len(texts[-1])
            case {"type": "image_url", "image_url": {"url": str(url)} | str(url) as image}:
                detail = image.get("detail") if isinstance(image, dict) else None
                images.append(_image(url, str(detail or ""), length, param))
            case {"type": str(kind)} if kind not in ("text", "image_url"):
                raise unsupported(f"{param}.content", f"It takes text and images, not {show(kind)}.")
            case _:
                raise Refusal(f"The content of {param} must be text, or a list of texts and images.", param)
    return "".join(texts), tuple(images)


def _image(url: str, detail: str, offset: int, param: str) -> Image:
    if url.startswith(("https://", "http://")):
        return Image(b"", "", url, detail, offset)
    try:
        if found := _DATA_URL.match(url):
            return Image(base64.b64decode(url[found.end() :]), found[1], "", detail, offset)
    except (binascii.Error, ValueError):
        pass
    raise Refusal(f"In {param}, an image must be a data: URL in base64, or an HTTP address.", param)


def _stored(message: Message) -> dict[str, Json]:
    stored: dict[str, Json] = {"role": message.role, "content": message.content}
    if message.images:
        stored["content"] = [{"type": "text", "text": message.content}, *map(_stored_image, message.images)]
    if message.tool_calls:
        stored["tool_calls"] = list(map(call_to_json, message.tool_calls))
    return stored | {"tool_call_id": message.answers.id} if message.answers else stored


def _stored_image(image: Image) -> dict[str, Json]:
    """The review page shows only the pictures that it holds, in the formats that it knows."""
    if image.media_type in ("image/png", "image/jpeg", "image/webp", "image/gif"):
        return {"type": "image_url", "image_url": {"url": data_url(image)}}
    return {"type": "text", "text": f"[image: {image.url or image.media_type}]"}


def call_to_json(call: ToolCall) -> dict[str, Json]:
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
