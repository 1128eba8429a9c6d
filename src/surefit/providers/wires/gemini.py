"""Gemini's generateContent."""

import re
from collections.abc import Iterator, Mapping
from itertools import zip_longest
from typing import ClassVar
from urllib.parse import quote

from surefit.base.errors import ProviderError
from surefit.base.jsontext import Json, dumps
from surefit.exchange import Image, Message, Mode, Request, Stop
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
    alternating,
    argument_object,
    count,
    in_order,
    join,
    native,
    offered,
    scored,
    texts,
)

_FILTERS = "SAFETY RECITATION LANGUAGE BLOCKLIST PROHIBITED_CONTENT SPII ESCALATION MODEL_ARMOR"
_IMAGE_FILTERS = "IMAGE_SAFETY IMAGE_PROHIBITED_CONTENT IMAGE_RECITATION"
_STOPS = {
    "STOP": Stop.COMPLETE,
    "MAX_TOKENS": Stop.LENGTH,
    "CONTINUATION": Stop.LENGTH,
    **dict.fromkeys(f"{_FILTERS} {_IMAGE_FILTERS}".split(), Stop.REFUSED),
}
_MISFITS = ("MALFORMED_FUNCTION_CALL", "MALFORMED_RESPONSE", "UNEXPECTED_TOOL_CALL", "TOO_MANY_TOOL_CALLS")
_COUNTS = ("promptTokenCount", "candidatesTokenCount", "thoughtsTokenCount", "cachedContentTokenCount")
_NO_SIGNATURE = "skip_thought_signature_validator"


class _GeminiAssembler(Assembler):
    def __init__(self) -> None:
        self._body: Body = {}
        self._candidate: Body = {}
        self._parts: list[tuple[Body, list[str]]] = []
        self._logprobs: list[Body] = []

    def add(self, event: Body) -> Iterator[Piece]:
        self._body |= event
        self._candidate |= _candidate(event)
        self._logprobs.append(_logprobs(event))
        for part in _parts(event):
            last = self._parts[-1][0] if self._parts else {}
            if not (_is_unsigned_text(last) and _is_unsigned_text(part) and last.get("thought") == part.get("thought")):
                self._parts.append((part, []))  # a signature must stay on the part that it came with
            self._parts[-1][1].append(part.get("text", ""))
            if call := part.get("functionCall"):
                yield Piece(dumps(call.get("args", {})), call["name"], len(self._parts))
            else:
                yield Piece(part.get("text", ""), is_thought=bool(part.get("thought")))

    def body(self) -> Body:
        parts = [part | {"text": join(pieces)} if "text" in part else part for part, pieces in self._parts]
        whole = {"content": {"parts": parts}, "logprobsResult": _in_a_row(self._logprobs)}
        return self._body | {"candidates": [self._candidate | whole]}


class Gemini(Wire):
    assembler = _GeminiAssembler
    takes_image_urls = False
    spellings: ClassVar[Mapping[str, str]] = {
        "temperature": "temperature",
        "top_p": "topP",
        "top_k": "topK",
        "seed": "seed",
        "stop": "stopSequences",
        "frequency_penalty": "frequencyPenalty",
        "presence_penalty": "presencePenalty",
        "reasoning_effort": "thinkingConfig.thinkingLevel",
    }

    def path(self, base: str, model: str, stream: bool) -> str:
        version = "" if re.search(r"/v1\w*(/|$)", base) else "/v1beta"
        model = quote(model.removeprefix("models/"), safe="")
        method = "streamGenerateContent?alt=sse" if stream else "generateContent"
        return f"{base}{version}/models/{model}:{method}"

    def encode(self, request: Request, settings: Settings) -> Body:
        controls = settings.controls
        config: Body = {} if controls.is_unlimited else {"maxOutputTokens": settings.limit}
        config |= settings.parameters
        body: Body = {"contents": alternating(_turns(request.messages), "parts"), "generationConfig": config}
        if request.messages[0].role == "system":
            body["systemInstruction"] = {"parts": [{"text": request.messages[0].content}]}
        if tools := offered(request):
            declarations = [
                {"name": tool.name, "description": tool.description, "parametersJsonSchema": tool.form.schema}
                for tool in tools
            ]
            body["tools"] = [{"functionDeclarations": declarations}]
        if settings.logprobs:
            config |= {"responseLogprobs": True, "logprobs": ALTERNATIVES}
        match request.mode:
            case Mode.SCHEMA:
                config |= {"responseMimeType": "application/json", "responseJsonSchema": request.answer.form.schema}
            case Mode.AGENT if controls.tool_choice != "auto":
                choice: Body = {"mode": "NONE" if controls.tool_choice == "none" else "ANY"}
                if controls.forced_tool:
                    choice["allowedFunctionNames"] = [controls.forced_tool]
                body["toolConfig"] = {"functionCallingConfig": choice}
            case Mode.TOOL:
                forced = {"mode": "ANY", "allowedFunctionNames": [request.answer.name]}
                body["toolConfig"] = {"functionCallingConfig": forced}
            case Mode.JSON:
                config["responseMimeType"] = "application/json"
        return body

    def is_own(self, body: Body) -> bool:
        return isinstance(body.get("candidates"), list) or "promptFeedback" in body or "usageMetadata" in body

    def logprobs(self, body: Body) -> list[ScoredToken]:
        result = _logprobs(body)
        steps = zip_longest(result.get("chosenCandidates", ()), result.get("topCandidates", ()), fillvalue=Body())
        return [scored(chosen, top.get("candidates", ()), "logProbability") for chosen, top in steps]

    def decode(self, body: Body, limit: int) -> Turn:
        if blocked := (body.get("promptFeedback") or {}).get("blockReason"):
            return Turn("", [], Stop.REFUSED, f"blockReason: {blocked}")
        parts, reason = _parts(body), _candidate(body).get("finishReason")
        if reason == "PUP_LIMITED_DISABLED":
            raise ProviderError(f"Google has restricted this account ({reason})")
        text = join(part.get("text", "") for part in parts if not part.get("thought"))
        calls = [(call.get("id"), call["name"], call.get("args", {})) for call in _calls(parts)]
        kept = [part for part in parts if part != {"text": ""}]
        needed = calls or (text.strip() and any("thoughtSignature" in part for part in parts))
        stop = _STOPS.get(reason or "", Stop.BROKEN)
        thought = join(part.get("text", "") for part in parts if part.get("thought"))
        detail = f"finishReason: {reason}"
        return Turn(text, calls, stop, detail, kept if needed else None, reason in _MISFITS, thought)

    def counts(self, body: Body) -> TokenCounts:
        prompt, answer, thoughts, cached = (count(body, "usageMetadata", name) for name in _COUNTS)
        return TokenCounts(prompt, answer + thoughts, cached)

    def continuation(self, body: Body) -> Body | None:
        candidate = _candidate(body)
        paused = candidate.get("finishReason") == "CONTINUATION" and candidate.get("continuationToken")
        return {"continuationToken": paused} if paused else None

    def joined(self, earlier: Body, later: Body) -> Body:
        usage = {name: sum(count(body, "usageMetadata", name) for body in (earlier, later)) for name in _COUNTS}
        candidate = _candidate(later) | {"content": {"parts": _parts(earlier) + _parts(later)}}
        candidate["logprobsResult"] = _in_a_row([_logprobs(earlier), _logprobs(later)])
        return later | {"candidates": [candidate], "usageMetadata": usage}


def _candidate(body: Body) -> Body:
    return (body.get("candidates") or [{}])[0] or {}


def _parts(body: Body) -> list[Body]:
    return (_candidate(body).get("content") or {}).get("parts") or []


def _logprobs(body: Body) -> Body:
    return _candidate(body).get("logprobsResult") or {}


def _in_a_row(results: list[Body]) -> Body:
    keys = "chosenCandidates", "topCandidates"
    return {key: [step for result in results for step in result.get(key, ())] for key in keys}


def _calls(parts: list[Body]) -> list[Body]:
    return [part["functionCall"] for part in parts if "functionCall" in part]


def _is_unsigned_text(part: Body) -> bool:
    return "text" in part and "thoughtSignature" not in part


def _turns(messages: tuple[Message, ...]) -> Iterator[tuple[str, list[Json]]]:
    given_ids: set[str | None] = set()
    for message in messages:
        if message.role == "assistant":
            parts = native(message, list) or _model_parts(message)
            given_ids = {call.get("id") for call in _calls(parts)}
            yield "model", parts
        elif call := message.answers:
            result = {"name": call.name, "response": {"error" if message.is_error else "output": message.content}}
            yield "user", [{"functionResponse": result | {"id": call.id} if call.id in given_ids else result}]
        elif message.role == "user":
            yield "user", [_user_part(part) for part in in_order(message)]


def _user_part(part: str | Image) -> Body:
    if isinstance(part, Image):
        return {"inlineData": {"mimeType": part.media_type, "data": base64(part)}}
    return {"text": part}


def _model_parts(message: Message) -> list[Body]:
    parts: list[Body] = [
        {"functionCall": {"name": call.name, "args": argument_object(call.arguments)}} for call in message.tool_calls
    ]
    if parts:
        parts[0]["thoughtSignature"] = _NO_SIGNATURE
    return [*({"text": text} for text in texts(message)), *parts]
