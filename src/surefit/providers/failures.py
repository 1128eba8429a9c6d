"""Reads a provider's error, by its codes and its wording, into what can be done about it."""

import math
import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from enum import Enum, auto

from surefit.base.errors import ProviderError
from surefit.base.jsontext import Json, dumps

# How providers word their errors, in lower case. As of December 2026.
# The sources are the vendors' documents and SDKs, unless a line says "recorded" (responses kept in public projects'
# tests) or "reported" (quoted by users in public issues or in other clients).


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns))


NO_CREDIT = _any_of(
    r"insufficient_quota|billing_hard_limit|credit_balance_exhausted|(spend|usage)_limit_(exceeded|reached)",  # OpenAI
    r"credit balance is too low|you have reached your specified|billing_error",  # Anthropic
    r"exceeded_current_quota_error",  # Kimi
    r'quotaid": "[^"]*perday|failed_precondition',  # Gemini
    r"arrearage|freetieronly|billoverdue|commoditynotpurchased|budgetlimitexceeded|free (allocated )?quota",  # Qwen
    r"code=(1113|1304|130[89]|131[013-9]|132[01])\b",  # GLM
    r"insufficient[ _](balance|credit)|balance is insufficient|accountoverdue",  # MiniMax, Doubao; reported
    r"余额不足|欠费",
)
BAD_KEY_OR_MODEL = _any_of(
    r"api_key_invalid|invalid_api_key|model_not_found|deploymentnotfound|code=1211\b",  # Gemini, OpenAI, Azure, GLM
    r"(incorrect|invalid) ?api[ -]?key|model not exist|not a valid model|(unknown|invalid|no such) model\b",  # recorded
    r"\bmodel( \S+)? (does not exist|(was |is )?not found)|supported api model names are",  # recorded
    r"model identifier is invalid",  # Bedrock; reported
)
FILTER = _any_of(
    r"content_filter|content_policy_violation|invalid_prompt|bio_policy|misalignment_policy_violation",  # OpenAI, Azure
    r"content exists risk|data_?inspection_?failed|considered high risk|code=1301\b",  # DeepSeek, Qwen, Kimi, GLM
    r'"flagged_input"|"reasons"|"error_type": "refusal"',  # OpenRouter
    r"(in|out)put new_sensitive|sensitivecontentdetected",  # MiniMax, Doubao; reported
)
OVERFLOW = _any_of(
    r"context_length_exceeded|exceed_context_size|maximum context length|code=1261\b",  # OpenAI, llama.cpp, vLLM, GLM
    r"prompt (is )?too long|too_many_prompt_tokens",  # Anthropic, Ollama Cloud, Perplexity; recorded
    r"exceeds the maximum number of tokens|range of input length|exceeded model token limit",  # Gemini, Qwen, Kimi
    r"(exceeds?|longer than|greater than) (the )?(model's |available |maximum )*context",  # also LM Studio; reported
    r"maximum prompt length|reduce the length of the messages",  # xAI, Groq; reported
    r"context window exceeds limit|input is too long",  # MiniMax, Bedrock; reported
    r"when context the overflows",  # LM Studio, in these words; reported
)
ABOVE_THE_RATE = _any_of(r"request too large for")
"""One request is more than a minute's allowance, so waiting cannot help. OpenAI and Groq; reported."""
CUT = _any_of(r"could not finish the message because max_tokens")  # OpenAI, Azure; reported
MISFIT = _any_of(
    r"code=(tool_use_failed|json_validate_failed|output_parse_failed)",  # Groq; the first recorded, the others reported
    r"error parsing tool call",  # Ollama; reported
)
SCHEMA = _any_of(
    r"invalid (json[ _])?schema|schema is too complex|grammar is too large|too many states|not a valid moonshot",
    r"not supported by xgrammar|failed to (transform json schema|parse grammar)|schema conversion failed",
    r"(format|input_|custom)\.?schema\b|parameters with union types|too many optional parameters",
    r"custom: for '\w+' type",  # Anthropic; recorded
    r"\b(anyof|oneof|allof|additionalproperties|prefixitems)\b|\$ref|\$defs",
)
_FEATURE = r"(response_format|json_schema|json_object|json mode|output_config|tool_choice|tool choice|\btools\b)"
_UNSUPPORTED = r"(not supported|unsupported|not support|unavailable|unrecognized|unknown|not permitted|not enabled)"
MODE = _any_of(
    rf"{_FEATURE}.{{0,80}}{_UNSUPPORTED}|{_UNSUPPORTED}.{{0,40}}{_FEATURE}",
    r"tool_choice forces tool use|incompatible with thinking enabled|tool choice must be auto|invalid format",
    r"response mime type.{0,40}unsupported|function calling is not enabled|not support (output format|tool use)",
    r"--tool-call-parser|--enable-auto-tool-choice|requires --jinja|cannot be combined with response_format",
)
TOOLS_NEED_RESPONSES = _any_of(r"function tools.{0,60} not supported|tools.{0,120}/v1/responses")  # Azure; reported
OTHER_ROUTE = _any_of(r"(isn't|not) supported on this route")  # Bedrock; reported
NEEDS_TOP_P = _any_of(r"top_p must be 1")  # Mistral; reported
NO_ROUTE = _any_of(r"constraint_filtered|no endpoints found that")  # OpenRouter
BAD_REQUEST = _any_of(r"image input is not supported|cannot make get request|cannot use both json_schema")
"""llama.cpp gives these the status 500; recorded."""
BAD_IMAGE = _any_of(
    r"invalid_image|image_too_large|image_parse_error|failed to load image",  # OpenAI, llama.cpp; recorded
    r"(could not|unable to) process (input )?image|image (dimensions? )?exceeds?",  # Anthropic, Gemini; reported
)
TOO_MANY_IMAGES = _any_of(  # Azure, Mistral, Groq, Claude, vLLM; reported
    r"number of images|too (many (total )?images|much media)|at most [1-9]\d* image",
    r"(up to|maximum of|more than|limit of|only) ([1-9]\d*|one) images?\b|image count|图片数量",
)
NO_IMAGES = _any_of(
    r"image[ _](input|url|content)|mmproj",  # llama.cpp, DeepSeek, recorded; OpenAI, OpenRouter, Ollama, reported
    r"(?<![\w-])(multi-?modal|vision|vlm)(?![\w-])",  # but not in a model's name; reported
    r"not support images?|at most 0 image|content must be a string",  # reported
)
STATUSES = {
    429: _any_of(r"rate[ _]?limit|resource_exhausted|too many requests|throttl|qps|限流|频率"),
    401: _any_of(
        r"authenticat|unauthori|authorized_error|login fail|token (is |has )?(invalid|expired|unusable)|令牌|鉴权"
    ),
    403: _any_of(r"permission_error"),
    404: _any_of(r"not_found_error"),
    400: _any_of(r"invalid_request_error|invalid param"),
}
"""For an error inside a 200 that names no status."""


class Cause(Enum):
    FATAL = auto()
    """A bad key, no credit, an unknown model, a wrong address."""
    FILTER = auto()
    RATE = auto()
    OUTAGE = auto()
    CUT = auto()
    MISFIT = auto()
    """The model answered, and the server found that the answer does not fit the tool or the schema."""
    OVERFLOW = auto()
    SCHEMA = auto()
    MODE = auto()
    UNEXPLAINED = auto()


_ECHO = re.compile(r"""['"]input['"]: |input_value=""")  # pydantic quotes the request, whose words prove nothing
_MESSAGE_KEY = re.compile(r"(?i)(err(or)?|status)?_?(message|msg|description)|detail")
_CODE_KEY = re.compile(r"(?i)(err(or)?|status)?_?code|status")


class RejectedRequest(ProviderError):
    """The provider works, but will not take this request. `parameter` is the part to blame, where that is known."""

    def __init__(self, message: str, transient: bool = False, parameter: str | None = None) -> None:
        super().__init__(message, transient)
        self.parameter = parameter


class ErrorResponse(Exception):
    """An error with its own status, or one inside a 200."""

    def __init__(self, status: int, body: Json, headers: Mapping[str, str]) -> None:
        error = _error_in(body)
        message = _message(error)
        labels = " ".join(f"{key}={error[key]}" for key in ("code", "type", "status", "param") if error.get(key))
        more = [error[key] for key in ("details", "metadata", "innererror", "availability") if error.get(key)]
        self.message = message.lower().replace("`", "")
        self.text = f"{labels} {self.message} {dumps(more)[:4000]}".lower()
        """All that the error says, in lower case."""
        self.status = _status_within(error, self.text) if status < 300 else status
        self._is_server_error = status >= 500
        self._advice = headers.get("x-should-retry")
        self.wait = _wait(headers, self.text)
        super().__init__(" ".join(filter(None, [f"HTTP {status}:", message, labels and f"({labels})"])))

    @property
    def no_route(self) -> bool:
        """A router found no upstream that takes all of the request, and does not say which part is to blame."""
        return bool(NO_ROUTE.search(self.text))

    def cause(self, quota_is_a_rate: bool = False) -> Cause:
        status, text = self.status, self.text
        if MISFIT.search(text):  # first, as the rest of it quotes the model
            return Cause.MISFIT
        if NO_CREDIT.search(text.replace("insufficient_quota", "") if quota_is_a_rate else text):
            return Cause.FATAL
        if ABOVE_THE_RATE.search(text):
            return Cause.OVERFLOW
        if status == 429:
            return Cause.FATAL if self._advice == "false" else Cause.RATE
        if FILTER.search(text) and not (self._is_server_error or SCHEMA.search(text)):
            return Cause.FILTER
        if status < 400 or status in (401, 402, 403, 407):
            return Cause.FATAL
        if status <= 501 and (cause := self._fault_of_request()):  # llama.cpp answers some bad requests with a 500
            return cause
        if not self._is_server_error and BAD_KEY_OR_MODEL.search(text):
            return Cause.FATAL
        if status in (408, 409) or self._advice == "true":
            return Cause.OUTAGE
        if status in (400, 422, 501) or BAD_REQUEST.search(text):
            return Cause.UNEXPLAINED
        return Cause.OUTAGE if status >= 500 else Cause.FATAL

    def _fault_of_request(self) -> Cause | None:
        if CUT.search(self.text):
            return Cause.CUT
        if self.status == 413 or OVERFLOW.search(self.text):
            return Cause.OVERFLOW
        if SCHEMA.search(self.text):
            return Cause.SCHEMA
        if MODE.search(self.message) or self.no_route:
            return Cause.MODE
        return None


def vendor_error(body: Json) -> dict[str, Json] | None:
    """A message with a failing code, under whichever keys a vendor has thought of."""
    for part in _objects(body):
        message, code = (_under(keys, part) for keys in (_MESSAGE_KEY, _CODE_KEY))
        if message and str(code or 0).lower() not in ("0", "200", "ok", "success"):
            return {"message": message, "code": code}
    return None


def _objects(body: Json, depth: int = 3) -> Iterator[dict[str, Json]]:
    if isinstance(body, dict):
        yield body
    if depth and isinstance(body, dict | list):
        for inner in body.values() if isinstance(body, dict) else body:
            yield from _objects(inner, depth - 1)


def _under(keys: re.Pattern[str], part: dict[str, Json]) -> Json:
    return next((value for key, value in part.items() if keys.fullmatch(key) and isinstance(value, str | int)), None)


def _error_in(body: Json) -> dict[str, Json]:
    match body:
        case {"error": dict() as error} | [{"error": dict() as error}]:
            return error
        case {"error": str() as message} if "message" not in body:
            return {"message": message}
        case dict() if body.keys() & {"message", "detail"}:
            return body
        case dict():
            return vendor_error(body) or body | {"message": dumps(body)}
    return {"message": body}


def _message(error: dict[str, Json]) -> str:
    message = str(error.get("message") or error.get("detail") or "")
    match error:
        case {"metadata": {"raw": upstream}}:  # a router's own message says little
            message += f": {upstream}"
    return _ECHO.split(message[:4000])[0]


def _status_within(error: dict[str, Json], text: str) -> int:
    """The status that an error inside a 200 stands for."""
    for code in error.get("code"), error.get("status_code"):
        if re.fullmatch(r"40[0-489]|413|42[29]|5\d\d", str(code)):
            return int(str(code))
    return next((status for status, words in STATUSES.items() if words.search(text)), 500)


def _wait(headers: Mapping[str, str], text: str) -> float | None:
    in_body = re.search(r'"retrydelay": "([\d.]+)s"', text)
    after = headers.get("retry-after", "")
    readings: tuple[Callable[[], float], ...] = (
        lambda: float(headers.get("retry-after-ms", "")) / 1000,
        lambda: float(after),
        lambda: parsedate_to_datetime(after).timestamp() - time.time(),
        lambda: float(in_body[1] if in_body else ""),
    )
    waits = []
    for read in readings:
        with suppress(ValueError, OverflowError):
            if math.isfinite(seconds := read()):
                waits.append(max(seconds, 0.0))
    return next(filter(None, waits), min(waits, default=None))  # Azure says 0 ms beside a real wait
