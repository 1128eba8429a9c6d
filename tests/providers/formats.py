"""The five wire formats from the server's side: the documented rules of a request, and the shapes of a reply."""

import json
import re
from dataclasses import dataclass, field
from itertools import pairwise

from tests.providers import sdk_types

THOUGHT, SIGNATURE = "让我想想", "c2lnbmVk"
INPUT_TOKENS, OUTPUT_TOKENS = 100, 20


@dataclass
class Say:
    """A model's turn. It always thinks first. `stop` is "complete", "length", "refused" or the format's own word."""

    text: str = ""
    calls: list = field(default_factory=list)
    """Each call's name and the JSON text of its arguments."""
    stop: str | None = "complete"
    step: int = 3
    """The characters in one event."""

    def pieces(self, text):
        return [text[start : start + self.step] for start in range(0, len(text), self.step)]

    def reason(self, plain, with_calls, length, refused):
        words = {"complete": with_calls if self.calls else plain, "length": length, "refused": refused}
        return words.get(self.stop, self.stop)


class Refusal(Exception):
    pass


def require(condition, message):
    if not condition:
        raise Refusal(message)


def fits(check, body):
    try:
        check(body)
    except (ValueError, KeyError) as error:
        raise Refusal(f"The SDK's types do not allow this: {str(error)[:300]}") from None


def inline(text):
    """JSON text that `write` puts into a body as it is."""
    return f"@inline:{text.encode().hex()}"


def write(body):
    text = json.dumps(body, ensure_ascii=False)
    return re.sub(r'"@inline:(\w*)"', lambda found: bytes.fromhex(found[1]).decode(), text).encode()


def nodes(schema):
    if isinstance(schema, dict):
        yield schema
    for child in schema.values() if isinstance(schema, dict) else schema if isinstance(schema, list) else ():
        yield from nodes(child)


def without(key, data):
    if isinstance(data, dict):
        return {name: without(key, value) for name, value in data.items() if name != key}
    return [without(key, item) for item in data] if isinstance(data, list) else data


def check_strict(schema, all_required):
    require(schema.get("type") == "object" and "anyOf" not in schema, "Invalid schema: the root must be an object")
    for node in (node for node in nodes(schema) if node.get("type") == "object"):
        require(node.get("additionalProperties") is False, "Invalid schema: additionalProperties must be false")
        require(not all_required or set(node["properties"]) == set(node["required"]), "Invalid schema: required")


def is_object(text):
    try:
        return isinstance(json.loads(text), dict)
    except ValueError:
        return False


class Chat:
    EXTENSIONS = frozenset({"thinking", "enable_thinking", "provider", "plugins", "random_seed"})
    REASONS = ("deepseek", "kimi")

    @staticmethod
    def error(message):
        return {"error": {"message": message, "type": "invalid_request_error", "param": None, "code": None}}

    @classmethod
    def check(cls, request, vendor):
        body, messages = request.body, request.body["messages"]
        standard = {key: value for key, value in body.items() if key not in cls.EXTENSIONS or vendor == "openai"}
        plain = without("reasoning_content", without("cache_control", messages) if vendor == "openrouter" else messages)
        if vendor == "llamacpp" and body.get("response_format", {}).get("type") == "json_object":
            require("schema" in standard.pop("response_format"), "(JSON mode would not be enforced)")
        fits(sdk_types.check_chat_request, standard | {"messages": plain})
        require(messages[-1]["role"] != "assistant", "prefill needs partial: true")
        require(all(each["role"] != "system" for each in messages[1:]), "System message must be at the beginning")
        unanswered = []
        for message in messages:
            if message["role"] == "tool":
                require(message["tool_call_id"] in unanswered, "a tool message must answer a preceding call")
                unanswered.remove(message["tool_call_id"])
                continue
            require(not unanswered, "An assistant message with 'tool_calls' must be followed by tool messages")
            calls = message.get("tool_calls", [])
            require(calls or str(message["content"]).strip(), "the message must not be empty")
            require(all(is_object(call["function"]["arguments"]) for call in calls), "arguments must be in JSON format")
            unanswered = [call["id"] for call in calls]
        form = body.get("response_format", {})
        require(form.get("type") != "json_object" or "json" in str(messages).lower(), "must contain the word 'json'")
        for spec in [form.get("json_schema", {}), *(tool["function"] for tool in body.get("tools", ()))]:
            if spec.get("strict"):
                check_strict(spec.get("schema") or spec["parameters"], all_required=vendor not in ("kimi", "qwen"))
        cls.check_vendor(request, vendor, form.get("type"), body.get("tool_choice", "auto") != "auto")

    @classmethod
    def check_vendor(cls, request, vendor, form, forced):
        body = request.body
        if vendor in cls.REASONS and "tools" in body:
            for turn in (each for each in body["messages"] if each["role"] == "assistant"):
                kept = turn.get("reasoning_content") in ((THOUGHT,) if turn.get("tool_calls") else (THOUGHT, ""))
                require(kept, "The `reasoning_content` in the thinking mode must be passed back")
        match vendor:
            case "openai" | "azure" if body["model"].startswith("gpt-5"):
                require("max_tokens" not in body, "Unsupported parameter: 'max_tokens' is not supported")
                require("temperature" not in body, "Unsupported value: 'temperature' does not support 0")
            case "deepseek":
                require(form != "json_schema", "This response_format type is unavailable now")
                thinks = body.get("thinking") != {"type": "disabled"}
                require(not (forced and thinks), "Thinking mode does not support this tool_choice")
            case "qwen" if body.get("enable_thinking", True):
                require(not forced, "The tool_choice parameter does not support being set to required or object")
                require(form != "json_object", "Json mode response is not supported when enable_thinking is true")
            case "kimi":
                require(not forced, "tool_choice 'specified' is incompatible with thinking enabled")
                require(body.get("temperature", 1) == 1, "invalid temperature: only 1 is allowed for this model")
            case "glm":
                require(not forced, "Tool choice must be auto")
                require(form != "json_schema", "Invalid API parameter")
            case "mistral":
                require("seed" not in body, "Extra inputs are not permitted")
                ids = [each["tool_call_id"] for each in body["messages"] if each["role"] == "tool"]
                require(
                    all(each.startswith("call-") for each in ids), "Tool call id must be a-z, A-Z, 0-9, of length 9"
                )
            case "minimax":
                require(not form, "(the format would be silently ignored)")
            case "llamacpp":
                require(isinstance(body.get("tool_choice", ""), str), "(a named tool would silently become auto)")
            case "openrouter" if form or "tools" in body:
                require(body["provider"]["require_parameters"], "(the format could be silently dropped)")
        if vendor in ("deepseek", "glm", "qwen", "llamacpp"):
            require("max_completion_tokens" not in body, "(any other spelling of the limit would be ignored)")

    @staticmethod
    def body(say):
        calls = [
            {"id": f"call-{n}", "type": "function", "function": {"name": name, "arguments": arguments}}
            for n, (name, arguments) in enumerate(say.calls)
        ]
        message = {"role": "assistant", "content": say.text or None, "reasoning_content": THOUGHT}
        reason = say.reason("stop", "tool_calls", "length", "content_filter")
        choice = {"index": 0, "message": message | ({"tool_calls": calls} if calls else {}), "finish_reason": reason}
        usage = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS, "total_tokens": 120}
        return {"id": "c", "object": "chat.completion", "created": 1, "model": "m", "choices": [choice], "usage": usage}

    @classmethod
    def events(cls, say):
        body = cls.body(say)
        deltas = [{"role": "assistant"}, *({"reasoning_content": piece} for piece in say.pieces(THOUGHT))]
        deltas += [{"content": piece} for piece in say.pieces(say.text)]
        for n, (name, arguments) in enumerate(say.calls):
            opening = {"index": n, "id": f"call-{n}", "type": "function", "function": {"name": name, "arguments": ""}}
            deltas.append({"tool_calls": [opening]})
            deltas += [{"tool_calls": [{"index": n, "function": {"arguments": p}}]} for p in say.pieces(arguments)]
        choices = [{"index": 0, "delta": delta} for delta in deltas]
        choices.append({"index": 0, "delta": {}, "finish_reason": body["choices"][0]["finish_reason"]})
        chunk = body | {"object": "chat.completion.chunk"}
        return [*(chunk | {"choices": [choice], "usage": None} for choice in choices), chunk | {"choices": []}]


class Responses:
    error = Chat.error

    @staticmethod
    def check(request, vendor):
        body, items = request.body, request.body["input"]
        fits(sdk_types.check_responses_request, body)
        require(body["store"] is False, "(the response would be stored for 30 days)")
        require(not body["model"].startswith("gpt-5") or "temperature" not in body, "Unsupported: 'temperature'")
        ids = [[i["call_id"] for i in items if i.get("type") == k] for k in ("function_call", "function_call_output")]
        require(ids[0] == ids[1], "No tool output found for function call")
        for before, item in pairwise([{}, *items, {}]):
            require("id" in before or "id" not in item or item["type"] == "reasoning", "required 'reasoning' item")
            if before.get("type") == "reasoning":
                require(before["encrypted_content"] == SIGNATURE, "The encrypted content could not be verified")
                require("id" in item, "Item of type 'reasoning' was provided without its required following item")
            require(item.get("type") != "message" or "phase" in item, "(a message lost its phase)")
        for spec in [body.get("text", {}).get("format", {}), *body.get("tools", ())]:
            if spec.get("strict"):
                check_strict(spec.get("schema") or spec["parameters"], all_required=True)

    @staticmethod
    def body(say):
        def message(text, phase):
            part = {"type": "output_text", "text": text, "annotations": []}
            return {
                "type": "message",
                "id": phase,
                "role": "assistant",
                "status": "completed",
                "phase": phase,
                "content": [part],
            }

        output = [{"type": "reasoning", "id": "rs", "summary": [], "encrypted_content": SIGNATURE}]
        output.append(message('Perhaps {"city": "上海"}', "commentary"))
        output += [message(say.text, "final_answer")] if say.text else []
        output += [
            {"type": "function_call", "id": f"fc{n}", "call_id": f"call-{n}", "name": name, "arguments": arguments}
            for n, (name, arguments) in enumerate(say.calls)
        ]
        reason = say.reason(None, None, "max_output_tokens", "content_filter")
        return {
            "id": "r",
            "object": "response",
            "created_at": 1,
            "model": "m",
            "output": output,
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "status": "completed" if say.stop == "complete" else "incomplete",
            "incomplete_details": reason and {"reason": reason},
            "usage": {
                "input_tokens": INPUT_TOKENS,
                "output_tokens": OUTPUT_TOKENS,
                "total_tokens": 120,
                "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
                "output_tokens_details": {"reasoning_tokens": 5},
            },
        }

    @classmethod
    def events(cls, say):
        body = cls.body(say)
        events = [{"type": "response.created", "response": body | {"status": "in_progress", "output": []}}]
        for index, item in enumerate(body["output"]):
            place = {"output_index": index, "item_id": item["id"]}
            events.append({"type": "response.output_item.added", "output_index": index, "item": item})
            for piece in say.pieces(item["content"][0]["text"] if "content" in item else ""):
                events.append(
                    {"type": "response.output_text.delta", "delta": piece, "content_index": 0, "logprobs": []} | place
                )
            for piece in say.pieces(item.get("arguments", "")):
                events.append({"type": "response.function_call_arguments.delta", "delta": piece} | place)
            events.append({"type": "response.output_item.done", "output_index": index, "item": item})
        events.append({"type": f"response.{body['status']}", "response": body})
        return [event | {"sequence_number": n} for n, event in enumerate(events)]


class Anthropic:
    THINKING = (("type", "thinking"), ("thinking", THOUGHT), ("signature", SIGNATURE))

    @staticmethod
    def error(message):
        return {"type": "error", "error": {"type": "invalid_request_error", "message": message}}

    @classmethod
    def check(cls, request, vendor):
        body, messages = request.body, request.body["messages"]
        require(request.headers["anthropic-version"] == "2026-10-21", "anthropic-version: header is required")
        fits(sdk_types.check_anthropic_request, body)
        require(messages[-1]["role"] == "user", "This model does not support assistant message prefill")
        forced = body.get("tool_choice", {}).get("type") in ("tool", "any")
        require(not (forced and "-5-6" in body["model"]), 'tool_choice: type "tool" and "any" are not supported')
        for message, following in pairwise([*messages, {"content": []}]):
            blocks = message["content"]
            require(blocks and all(b["text"].strip() for b in blocks if "text" in b), "text blocks must be non-empty")
            ids = [block["id"] for block in blocks if block["type"] == "tool_use"]
            require(not ids or "tools" in body, "Requests with `tool_use` or `tool_result` blocks must define `tools`")
            results = [block.get("tool_use_id") for block in following["content"][: len(ids)]]
            require(ids == results, "`tool_use` ids were found without `tool_result` blocks immediately after")
            if ids or any(block["type"] == "thinking" for block in blocks):
                require(blocks[0] == dict(cls.THINKING), "Invalid `signature` in `thinking` block")
        schemas = [tool["input_schema"] for tool in body.get("tools", ()) if tool.get("strict")]
        for schema in schemas + ([body["output_config"]["format"]["schema"]] if "output_config" in body else []):
            check_strict(schema, all_required=False)

    @classmethod
    def body(cls, say):
        content = [dict(cls.THINKING), *([{"type": "text", "text": say.text}] if say.text else [])]
        content += [
            {"type": "tool_use", "id": f"toolu_{n}", "name": name, "input": inline(arguments)}
            for n, (name, arguments) in enumerate(say.calls)
        ]
        return {
            "id": "m",
            "type": "message",
            "role": "assistant",
            "model": "m",
            "content": content,
            "stop_reason": say.reason("end_turn", "tool_use", "max_tokens", "refusal"),
            "usage": {"input_tokens": INPUT_TOKENS - 30, "cache_read_input_tokens": 30, "output_tokens": OUTPUT_TOKENS},
        }

    @classmethod
    def events(cls, say):
        def deltas(kind, key, text):
            return [{"type": f"{kind}_delta", key: piece} for piece in say.pieces(text)]

        body, arguments = cls.body(say), iter(text for _, text in say.calls)
        start = body | {"content": [], "stop_reason": None, "usage": body["usage"] | {"output_tokens": 1}}
        events = [{"type": "message_start", "message": start}]
        for index, block in enumerate(body["content"]):
            match block["type"]:
                case "thinking":
                    empty, parts = {"thinking": "", "signature": ""}, deltas("thinking", "thinking", THOUGHT)
                    parts.append({"type": "signature_delta", "signature": SIGNATURE})
                case "text":
                    empty, parts = {"text": ""}, deltas("text", "text", say.text)
                case _:
                    empty, parts = {"input": {}}, deltas("input_json", "partial_json", next(arguments))
            events.append({"type": "content_block_start", "index": index, "content_block": block | empty})
            events += [{"type": "content_block_delta", "index": index, "delta": part} for part in parts]
            events.append({"type": "content_block_stop", "index": index})
        usage = {"output_tokens": OUTPUT_TOKENS, "input_tokens": None}
        events.append({"type": "message_delta", "delta": {"stop_reason": body["stop_reason"]}, "usage": usage})
        return [*events, {"type": "message_stop"}]


class Gemini:
    @staticmethod
    def error(message):
        return {"error": {"code": 400, "message": message, "status": "INVALID_ARGUMENT"}}

    @staticmethod
    def check(request, vendor):
        body, contents = request.body, request.body["contents"]
        fits(sdk_types.check_gemini_request, body)
        require(contents[-1]["role"] == "user", "Requests ending with a model turn are not supported")
        mixed = "tools" in body and "responseMimeType" in body["generationConfig"]
        require(not mixed, "Function calling with a response mime type: 'application/json' is unsupported")
        for turn, following in pairwise([*contents, {"parts": []}]):
            require(turn["parts"] and {"text": ""} not in turn["parts"], "contents.parts must not be empty")
            calls = [part for part in turn["parts"] if "functionCall" in part]
            results = [part["functionResponse"] for part in following["parts"] if "functionResponse" in part]
            asked = [(call["functionCall"]["name"], call["functionCall"].get("id")) for call in calls]
            require(asked == [(each["name"], each.get("id")) for each in results], "function response parts differ")
            signatures = (SIGNATURE, "skip_thought_signature_validator")
            require(not calls or calls[0].get("thoughtSignature") in signatures, "missing a thought_signature")

    @staticmethod
    def _response(parts, say=None):
        candidate = {"content": {"role": "model", "parts": parts}}
        usage = {"promptTokenCount": INPUT_TOKENS}
        if say:
            candidate["finishReason"] = say.reason("STOP", "STOP", "MAX_TOKENS", "SAFETY")
            usage |= {"candidatesTokenCount": OUTPUT_TOKENS - 5, "thoughtsTokenCount": 5}
        return {"candidates": [candidate], "usageMetadata": usage}

    @staticmethod
    def _ending(say):
        parts = [{"functionCall": {"name": name, "args": inline(text)}} for name, text in say.calls] or [{"text": ""}]
        return [parts[0] | {"thoughtSignature": SIGNATURE}, *parts[1:]]

    @classmethod
    def body(cls, say):
        text = [{"text": say.text}] if say.text else []
        return cls._response([{"text": THOUGHT, "thought": True}, *text, *cls._ending(say)], say)

    @classmethod
    def events(cls, say):
        parts = [{"text": piece, "thought": True} for piece in say.pieces(THOUGHT)]
        parts += [{"text": piece} for piece in say.pieces(say.text)]
        return [*(cls._response([part]) for part in parts + cls._ending(say)), cls._response([{"text": ""}], say)]


class Ollama:
    @staticmethod
    def error(message):
        return {"error": message}

    @staticmethod
    def check(request, vendor):
        body = request.body
        require(body["truncate"] is body["shift"] is False, "(the input could be silently cut)")
        require(body["options"]["num_ctx"] >= 4096 and "stream" in body, "(a default would apply)")
        require("tool_choice" not in body, "(tool_choice would be silently dropped)")
        for message in body["messages"]:
            calls = message.get("tool_calls", ())
            require(all(isinstance(call["function"]["arguments"], dict) for call in calls), "cannot unmarshal string")
            require(message["role"] != "tool" or message["tool_name"], "(a result would lose its tool)")
            require(not calls or message["thinking"] == THOUGHT, "(the thinking was dropped)")

    @staticmethod
    def body(say):
        calls = [{"function": {"name": name, "arguments": inline(text)}} for name, text in say.calls]
        return {
            "message": {"role": "assistant", "content": say.text, "thinking": THOUGHT, "tool_calls": calls},
            "done": True,
            "done_reason": say.reason("stop", "stop", "length", None),
            "prompt_eval_count": INPUT_TOKENS,
            "eval_count": OUTPUT_TOKENS,
        }

    @classmethod
    def events(cls, say):
        body = cls.body(say)
        messages = [{"thinking": piece} for piece in say.pieces(THOUGHT)]
        messages += [{"content": piece} for piece in say.pieces(say.text)]
        messages += [{"tool_calls": [call]} for call in body["message"]["tool_calls"]]
        return [*({"message": message, "done": False} for message in messages), body | {"message": {"content": ""}}]


FORMATS = {"chat": Chat, "responses": Responses, "anthropic": Anthropic, "gemini": Gemini, "ollama": Ollama}
_PATHS = {
    r"/chat/completions": Chat,
    r"/responses": Responses,
    r"/v1/messages": Anthropic,
    r"(/v1beta|/publishers/google)/models/[^/]+:(generateContent|streamGenerateContent\?alt=sse)": Gemini,
    r"/api/chat": Ollama,
}


def by_path(path):
    return next(wire for pattern, wire in _PATHS.items() if re.search(pattern + r"($|[?&])", path))
