"""Reads a provider's error, by its codes and its wording, into what can be done about it."""

import math
import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from enum import Enum, auto

from surefit.base.jsontext import Json, dumps


class Cause(Enum):
    FATAL = auto()
    """A bad key, no credit, an unknown model, a wrong address."""
    FILTER = auto()
    RATE = auto()
    OUTAGE = auto()
    CUT = auto()
    OVERFLOW = auto()
    SCHEMA = auto()
    MODE = auto()
    UNEXPLAINED = auto()


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns))


_NO_CREDIT = _any_of(
    r"insufficient_quota|billing_hard_limit|credit_balance_exhausted|(spend|usage)_limit_(exceeded|reached)",
    r"credit balance is too low|you have reached your specified|exceeded_current_quota_error|billing_error",
    r'quotaid": "[^"]*perday|failed_precondition',
    r"arrearage|freetieronly|billoverdue|commoditynotpurchased|budgetlimitexceeded|free (allocated )?quota",
    r"code=(1113|1304|130[89]|131[013-9]|132[01])\b",
)
_BAD_KEY_OR_MODEL = _any_of(
    r"api_key_invalid|invalid_api_key|model_not_found|deploymentnotfound|code=1211\b",
    r"model not exist|not a valid model|(unknown|invalid|no such) model\b",
    r"\bmodel( \S+)? (does not exist|(was |is )?not found)",
)
_FILTER = _any_of(
    r"content_filter|content_policy_violation|invalid_prompt|bio_policy|misalignment_policy_violation",
    r"content exists risk|data_?inspection_?failed|considered high risk|code=1301\b",
    r'"flagged_input"|"reasons"|"error_type": "refusal"',
)
_OVERFLOW = _any_of(
    r"context_length_exceeded|exceed_context_size|maximum context length|prompt is too long|code=1261\b",
    r"exceeds the maximum number of tokens|range of input length|exceeded model token limit",
    r"(exceeds?|longer than) (the )?(model's |available |maximum )*context",
)
_SCHEMA = _any_of(
    r"invalid (json[ _])?schema|schema is too complex|grammar is too large|too many states|not a valid moonshot",
    r"not supported by xgrammar|failed to (transform json schema|parse grammar)|schema conversion failed",
    r"(format|input_|custom)\.?schema\b|parameters with union types|too many optional parameters",
    r"\b(anyof|oneof|allof|additionalproperties|prefixitems)\b|\$ref|\$defs",
)
_FEATURE = r"(response_format|json_schema|json_object|json mode|output_config|tool_choice|tool choice|\btools\b)"
_UNSUPPORTED = r"(not supported|unsupported|not support|unavailable|unrecognized|unknown|not permitted|not enabled)"
_MODE = _any_of(
    rf"{_FEATURE}.{{0,80}}{_UNSUPPORTED}|{_UNSUPPORTED}.{{0,40}}{_FEATURE}",
    r"tool_choice forces tool use|incompatible with thinking enabled|tool choice must be auto|invalid format",
    r"response mime type.{0,40}unsupported|function calling is not enabled|not support (output format|tool use)",
    r"--tool-call-parser|--enable-auto-tool-choice|requires --jinja|cannot be combined with response_format",
)
_ECHO = re.compile(r"""['"]input['"]: |input_value=""")  # pydantic quotes the request, whose words prove nothing
_NO_ROUTE = _any_of(r"constraint_filtered|no endpoints found that")
_STATUS_OF_TYPE = {
    "rate_limit": 429,
    "resource_exhausted": 429,
    "authentication_error": 401,
    "permission_error": 403,
    "not_found_error": 404,
    "invalid_request_error": 400,
}


class ErrorResponse(Exception):
    """An error response, or an error inside a 200."""

    def __init__(self, status: int, body: Json, headers: Mapping[str, str]) -> None:
        error = _error_in(body)
        message = _message(error)
        labels = " ".join(f"{key}={error[key]}" for key in ("code", "type", "status", "param") if error.get(key))
        more = [error[key] for key in ("details", "metadata", "innererror", "availability") if error.get(key)]
        self.message = message.lower().replace("`", "")
        self.text = f"{labels} {self.message} {dumps(more)[:4000]}".lower()
        """All that the error says, in lower case."""
        self.status = _status_within(error.get("code"), self.text) if status < 300 else status
        self._is_server_error = status >= 500
        self._advice = headers.get("x-should-retry")
        self.wait = _wait(headers, self.text)
        super().__init__(" ".join(filter(None, [f"HTTP {status}:", message, labels and f"({labels})"])))

    @property
    def no_route(self) -> bool:
        """A router found no upstream that takes all of the request, and does not say which part is to blame."""
        return bool(_NO_ROUTE.search(self.text))

    def cause(self, quota_is_a_rate: bool) -> Cause:
        status, text = self.status, self.text
        if _NO_CREDIT.search(text.replace("insufficient_quota", "") if quota_is_a_rate else text):
            return Cause.FATAL
        if status == 429:
            return Cause.FATAL if self._advice == "false" else Cause.RATE
        if _FILTER.search(text) and not (self._is_server_error or _SCHEMA.search(text)):
            return Cause.FILTER
        if status < 400 or status in (401, 402, 403, 407):
            return Cause.FATAL
        if status <= 501 and (cause := self._fault_of_request()):  # llama.cpp answers some bad requests with a 500
            return cause
        if status in (408, 409) or self._advice == "true" or (status >= 500 and status != 501):
            return Cause.OUTAGE
        return Cause.UNEXPLAINED if status in (400, 422, 501) and not _BAD_KEY_OR_MODEL.search(text) else Cause.FATAL

    def _fault_of_request(self) -> Cause | None:
        if "could not finish the message because max_tokens" in self.text:
            return Cause.CUT
        if self.status == 413 or _OVERFLOW.search(self.text):
            return Cause.OVERFLOW
        if _SCHEMA.search(self.text):
            return Cause.SCHEMA
        if _MODE.search(self.message) or self.no_route:
            return Cause.MODE
        return None


def _error_in(body: Json) -> dict[str, Json]:
    match body:
        case {"error": dict() as error} | [{"error": dict() as error}]:
            return error
        case {"error": str() as message} if "message" not in body:
            return {"message": message}
        case dict():
            return body
    return {"message": body}


def _message(error: dict[str, Json]) -> str:
    message = str(error.get("message") or error.get("detail") or "")
    match error:
        case {"metadata": {"raw": upstream}}:  # a router's own message says little
            message += f": {upstream}"
    return _ECHO.split(message[:4000])[0]


def _status_within(code: Json, text: str) -> int:
    """The status that an error inside a 200 stands for."""
    if isinstance(code, int) and 400 <= code < 600:
        return code
    return next((status for label, status in _STATUS_OF_TYPE.items() if label in text), 500)


def _wait(headers: Mapping[str, str], text: str) -> float | None:
    in_body = re.search(r'"retrydelay": "([\d.]+)s"', text)
    after = headers.get("retry-after", "")
    readings: tuple[Callable[[], float], ...] = (
        lambda: float(headers.get("retry-after-ms", "")) / 1000,
        lambda: float(after),
        lambda: parsedate_to_datetime(after).timestamp() - time.time(),
        lambda: float(in_body[1] if in_body else ""),
    )
    for read in readings:
        with suppress(ValueError, OverflowError):
            if math.isfinite(seconds := read()):
                return max(seconds, 0.0)
    return None
