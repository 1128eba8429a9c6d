"""Other libraries' messages in OpenAI's form. They are known by their attributes, so none of them is imported."""

from collections.abc import Iterator, Mapping
from typing import Any

from surefit.base.errors import InputError
from surefit.base.jsontext import Json, dumps, to_data

_LANGCHAIN_ROLES = {
    "human": "user",
    "ai": "assistant",
    "AIMessageChunk": "assistant",
    "system": "system",
    "tool": "tool",
}
_UNSAID = ("thinking", "redacted_thinking", "reasoning", "tool_use", "tool_call", "function_call")
_LANGCHAIN_ECHOES = {
    "Returning structured response": "That was received.",
    "Error: Failed to parse structured output": "That was not accepted.",
    "Error invoking tool": "That was not accepted.",
}
"""Results that repeat what the model wrote, which must not become quotable."""


def as_turns(message: Any) -> Iterator[Json]:
    """Plain data. One of pydantic-ai's messages may hold several turns."""
    if isinstance(message, Mapping):
        yield _plain(message)
    elif getattr(message, "kind", None) == "request" and hasattr(message, "parts"):
        yield from map(_pydantic_ai_part, message.parts)
    elif getattr(message, "kind", None) == "response" and hasattr(message, "parts"):
        text = "\n".join(part.content for part in message.parts if part.part_kind == "text")
        calls = [(p.tool_call_id, p.tool_name, p.args or {}) for p in message.parts if p.part_kind == "tool-call"]
        yield _assistant(text, calls)
    elif hasattr(message, "response_metadata") and (role := _LANGCHAIN_ROLES.get(message.type)):
        yield _langchain(message, role)
    else:
        yield _plain(message)


def final_turn(given: Any) -> tuple[Json, str]:
    """The turn in a message or in a whole response, and why the model stopped, where that is said."""
    turn = said = next(as_turns(given), None)
    match turn:
        case {"choices": [{"message": dict() as turn} as said]} | ({"message": dict() as turn} as said):
            pass
        case {"object": "response", "output": list(items)} if all(isinstance(item, dict) for item in items):
            turn = _output(items)
        case {"role": "assistant", "content": list(blocks), **rest}:
            thinks = ("thinking", "redacted_thinking")
            spoken = [each for each in blocks if not (isinstance(each, dict) and each.get("type") in thinks)]
            turn = {"role": "assistant", "content": spoken, **rest}
    places = [{"finish_reason": getattr(given, "finish_reason", None)}, getattr(given, "response_metadata", {}), said]
    names = ("finish_reason", "stop_reason", "done_reason", "status")
    reasons = (place.get(name) for place in places if isinstance(place, dict) for name in names)
    return turn, str(next(filter(None, reasons), "")).lower()


def _output(items: list[dict[str, Any]]) -> Json:
    """That of OpenAI's Responses. Its last message is the answer, and any before it are commentary."""
    contents = [item.get("content") for item in items if item.get("type") == "message"]
    made = [item for item in items if item.get("type") == "function_call"]
    calls = [(str(item.get("call_id")), str(item.get("name")), item.get("arguments")) for item in made]
    return _assistant(contents[-1] if contents else "", calls)


def _langchain(message: Any, role: str) -> Json:
    content = message.content
    if isinstance(content, list):
        blocks = ({"type": "text", "text": block} if isinstance(block, str) else block for block in content)
        content = [_langchain_block(block) for block in blocks if block.get("type") not in _UNSAID]
    if role == "assistant":
        calls = [(c["id"], c["name"], c["args"] or {}) for c in (*message.tool_calls, *message.invalid_tool_calls)]
        refusal = message.additional_kwargs.get("refusal")
        return _assistant(content, calls) | ({"refusal": refusal} if refusal else {})
    if role != "tool":
        return {"role": role, "content": content}
    content = next((told for echo, told in _LANGCHAIN_ECHOES.items() if str(content).startswith(echo)), content)
    return {"role": role, "content": content, "tool_call_id": message.tool_call_id}


def _langchain_block(block: Mapping[str, Any]) -> Json:
    if block.get("type") != "image":
        return _plain(block)
    inline = f"data:{block.get('mime_type')};base64,{block.get('base64') or block.get('data')}"
    return {"type": "image_url", "image_url": {"url": block.get("url") or inline}}


def _pydantic_ai_part(part: Any) -> Json:
    match part.part_kind:
        case "system-prompt":
            return {"role": "system", "content": part.content}
        case "user-prompt":
            return {
                "role": "user",
                "content": part.content if isinstance(part.content, str) else list(map(_piece, part.content)),
            }
        case "tool-return":
            return {"role": "tool", "tool_call_id": part.tool_call_id, "content": part.model_response_str()}
        case "retry-prompt":  # it repeats what the model wrote, which must not become quotable
            answers = {"role": "tool", "tool_call_id": part.tool_call_id} if part.tool_name else {"role": "user"}
            return answers | {"content": "That was not accepted."}
    raise InputError(f"A message's part of the kind {part.part_kind} cannot be read.")


def _piece(content: Any) -> Json:
    if isinstance(content, str):
        return {"type": "text", "text": content}
    return {
        "type": "image_url",
        "image_url": {"url": getattr(content, "data_uri", None) or getattr(content, "url", "")},
    }


def _assistant(content: Json, calls: list[tuple[str, str, Any]]) -> Json:
    made = [
        {
            "id": id,
            "type": "function",
            "function": {"name": name, "arguments": given if isinstance(given, str) else dumps(to_data(given))},
        }
        for id, name, given in calls
    ]
    return {"role": "assistant", "content": content} | ({"tool_calls": made} if made else {})


def _plain(part: Any) -> Json:
    """With an SDK's objects as dicts."""
    if isinstance(part, Mapping):
        if "role" in part and not isinstance(part.get("tool_calls") or [], list | tuple):
            raise InputError("A message's tool_calls must be a list.")
        return {key: _plain(child) for key, child in part.items()}
    if isinstance(part, list | tuple):
        return [_plain(child) for child in part]
    return part.model_dump(mode="json", exclude_none=True) if hasattr(part, "model_dump") else part
