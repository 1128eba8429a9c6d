"""Changes to a request's parameters that get it past a model that refused them."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

from surefit.providers.failures import Cause, ErrorResponse

LOGPROBS, CACHING = "logprobs", "caching"

_NAMES_EXTRA = {LOGPROBS: re.compile(r"log_?probs|log.probabilit"), CACHING: re.compile(r"cache_control|prompt_cache")}
_SMALLEST_LIMIT = 64
_OTHER_SPELLING = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}
_NAMES_LIMIT = re.compile(r"max_?(completion_|output_?|new_)?tokens")
_UNKNOWN = re.compile(r"unsupported param|not supported|unrecognized|unknown|not permitted|unexpected|deprecated")
_TOO_HIGH = re.compile(r"too (large|high)|exceed|range|less than|at most|maximum|between|<=|\d > \d")
_NO_SYSTEM = re.compile(r"system (role|messages?) (is |are )?not supported|not support 'system'|developer instruction")
_NUMBER = re.compile(r"(?<![\w.-])(\d{3,9})(?![\w-])( \(exclusive)?")
_ALLOWANCE = re.compile(r"limit (\d+), requested (\d+)")
_WINDOW = re.compile(r"(?:context length (?:is|of)|\d \+ \d+ >) (\d+)")
_INPUT = re.compile(r"(?<!at least )\b(\d+) (?:in the messages|input tokens|of text input|tokens from the input|\+ \d)")


@dataclass(frozen=True, slots=True)
class Tuning:
    limit_field: str
    cap: int
    """The most output tokens that the model takes."""
    dropped: frozenset[str] = frozenset()
    """Parameters that it refuses; `system` stands for the system role."""
    tools_on_responses: bool = False
    """It takes tools only on the Responses API."""
    context: int = 0
    """The context size asked for, where that is ours to set. It only grows, as each change reloads the model."""
    room: int | None = None
    """The output tokens that this one input leaves room for."""
    is_loose: bool = False
    """This one request's tools go out without `strict`."""

    def limit(self, wanted: int) -> int:
        return min(wanted, self.cap, self.room or wanted)

    def mended(
        self, error: ErrorResponse, cause: Cause, limit: int, optional: set[str], extras: set[str]
    ) -> Tuning | None:
        """What to try after `error`, given the limit and the parameters sent. None if nothing would help."""
        if cause is Cause.OVERFLOW:
            room = _room(error.message, limit)
            return replace(self, room=room) if room >= _SMALLEST_LIMIT else None
        # These are refused with all manner of statuses.
        if mended := self._without({name for name in extras if _NAMES_EXTRA[name].search(error.text)}):
            return mended
        if error.no_route:
            return self._without({LOGPROBS} & extras) or self._without({"temperature", "seed"} & optional)
        if _NO_SYSTEM.search(error.text):
            return self._without({"system"})
        if cause is not Cause.UNEXPLAINED:
            return None
        named = {name for name in optional if re.search(rf"\b{re.escape(name.lower())}\b", error.text)}
        mended = self._without(named - {"stream"} or named) or self._with_other_limit(error.text, limit)
        return mended or self._without(extras)

    def _without(self, names: set[str]) -> Tuning | None:
        return replace(self, dropped=self.dropped | names) if names - self.dropped else None

    def _with_other_limit(self, text: str, limit: int) -> Tuning | None:
        if not _NAMES_LIMIT.search(text):
            return None
        if _UNKNOWN.search(text):
            return replace(self, limit_field=_OTHER_SPELLING.get(self.limit_field, self.limit_field))
        if not _TOO_HIGH.search(text):
            return None
        stated = (int(digits) - bool(exclusive) for digits, exclusive in _NUMBER.findall(text))
        cap = max((number for number in stated if number < limit and number not in (400, 422)), default=limit // 2)
        return replace(self, cap=cap) if cap >= _SMALLEST_LIMIT else None


def _room(message: str, limit: int) -> int:
    """The limit to try after an overflow. 0 if the error does not name our limit: the input alone is too long."""
    if allowance := _ALLOWANCE.search(message):  # the limit counts towards a minute's tokens
        return limit - (int(allowance[2]) - int(allowance[1]))
    if not re.search(rf"\b{limit}\b", _WINDOW.sub("", message) + " ".join(re.findall(r"\+ \d+ >", message))):
        return 0
    window, used = _WINDOW.search(message), _INPUT.search(message)
    if window and used and (room := int(window[1]) - int(used[1])) < limit:
        return room
    return limit // 2


def context_for(tokens: int, most: int) -> int:
    """A context size that holds `tokens`, from few enough sizes that the server seldom reloads the model."""
    return min(max(1 << (tokens - 1).bit_length(), 4096), most)
