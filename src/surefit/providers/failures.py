"""Reads a provider's error, by its codes and its wording, into what can be done about it."""

import math
import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from enum import Enum, auto

from surefit.base.jsontext import Json, dumps
from surefit.providers import wording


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
        return bool(wording.NO_ROUTE.search(self.text))

    def cause(self, quota_is_a_rate: bool = False) -> Cause:
        status, text = self.status, self.text
        if wording.MISFIT.search(text):  # first, as the rest of it quotes the model
            return Cause.MISFIT
        if wording.NO_CREDIT.search(text.replace("insufficient_quota", "") if quota_is_a_rate else text):
            return Cause.FATAL
        if wording.ABOVE_THE_RATE.search(text):
            return Cause.OVERFLOW
        if status == 429:
            return Cause.FATAL if self._advice == "false" else Cause.RATE
        if wording.FILTER.search(text) and not (self._is_server_error or wording.SCHEMA.search(text)):
            return Cause.FILTER
        if status < 400 or status in (401, 402, 403, 407):
            return Cause.FATAL
        if status <= 501 and (cause := self._fault_of_request()):  # llama.cpp answers some bad requests with a 500
            return cause
        if not self._is_server_error and wording.BAD_KEY_OR_MODEL.search(text):
            return Cause.FATAL
        if status in (408, 409) or self._advice == "true":
            return Cause.OUTAGE
        if status in (400, 422, 501) or wording.BAD_REQUEST.search(text):
            return Cause.UNEXPLAINED
        return Cause.OUTAGE if status >= 500 else Cause.FATAL

    def _fault_of_request(self) -> Cause | None:
        if wording.CUT.search(self.text):
            return Cause.CUT
        if self.status == 413 or wording.OVERFLOW.search(self.text):
            return Cause.OVERFLOW
        if wording.SCHEMA.search(self.text):
            return Cause.SCHEMA
        if wording.MODE.search(self.message) or self.no_route:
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
    return next((status for status, words in wording.STATUSES.items() if words.search(text)), 500)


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
