"""One request's way past a provider's errors: what to change and send again, and what to tell the retry rules."""

from __future__ import annotations

import logging
import os
import re
import threading
from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise

from cachetools import TTLCache

from surefit.base.errors import ProviderError
from surefit.base.jsontext import dumps
from surefit.exchange import Form, Mode, Reply, Request, Stop
from surefit.providers import failures, images
from surefit.providers.failures import Cause, ErrorResponse, RejectedRequest
from surefit.providers.profiles import WIRES, Profile
from surefit.providers.wire import HINTS, NO_CONTROLS, offered

LOGPROBS, CACHING, TOOL_CHOICE, PARALLEL_CALLS = "logprobs", "caching", "tool_choice", "parallel_tool_calls"

_NAMES_EXTRA = {LOGPROBS: re.compile(r"log_?probs|log.probabilit"), CACHING: re.compile(r"cache_control|prompt_cache")}
_SMALLEST_LIMIT = 64
_USUAL_ANSWER = 4096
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
    needs_top_p: bool = False
    """It takes a temperature of 0 only with a `top_p` of 1."""
    on_other_route: bool = False
    """It is served under /openai/v1 where we took it to be under /v1, or the other way round."""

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
        if failures.OTHER_ROUTE.search(error.text):
            return replace(self, on_other_route=True)
        if failures.NEEDS_TOP_P.search(error.text) and not self.needs_top_p:
            return replace(self, needs_top_p=True)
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


def _names(error: ErrorResponse, parameter: str) -> bool:
    words = re.split(r"[._]", parameter.lower())
    return bool(re.search(rf"\b{'[._ ]?'.join(words)}\b", error.text))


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


_CAPACITY = 4096
_LIFETIME = 3600.0  # servers are upgraded and routers change their routes
_PROMPT_CACHE_LIFETIME = 300.0
_MORE_THINKING = 3  # with the answer's own room, about the limit of the retry

_tunings: TTLCache[str, Tuning] = TTLCache(_CAPACITY, _LIFETIME)
_rejections: TTLCache[Hashable, bool] = TTLCache(_CAPACITY, _LIFETIME)
_suspects: TTLCache[Hashable, frozenset[Hashable]] = TTLCache(_CAPACITY, _LIFETIME)
_sequels: TTLCache[int, int] = TTLCache(_CAPACITY, _PROMPT_CACHE_LIFETIME)
"""For each run of leading messages, the same run with the message that first followed it. Both as hashes."""
_cuts: TTLCache[Hashable, int] = TTLCache(_CAPACITY, _LIFETIME)
"""For each input whose reply was cut, the token limit that it had."""
_thinking_rooms: TTLCache[str, int] = TTLCache(_CAPACITY, _LIFETIME)
_most_images: TTLCache[str, int] = TTLCache(_CAPACITY, _LIFETIME)
_lock = threading.Lock()
_troubled: set[str] = set()
"""The endpoints that ever rejected a form or cut a reply. For the others, no call spends its time on the caches."""

if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


class EndpointMemory:
    """What the process has learnt about one endpoint. Asking `in` changes no cache, and so needs no lock."""

    def __init__(self, endpoint: str, untuned: Tuning) -> None:
        self._endpoint, self._untuned = endpoint, untuned
        self._has_suspects = self._has_cuts = False
        self._working_modes: set[Mode] = set()
        """Those in which a gateway's client was answered, so that another's odd request cannot rule one out."""
        self.latest: Tuning | None = None
        """The learnt tuning as it was last seen. Asking the cache again would cost every call its time."""

    def tuning(self) -> Tuning:
        with _lock:
            self.latest = latest = _tunings.get(self._endpoint)
        return latest or self._untuned

    @property
    def has_answered(self) -> bool:
        return self._endpoint in _tunings

    def has_rejected(self, form: Form) -> bool:
        if self._endpoint not in _troubled:
            return False
        return (self._endpoint, form.mode) in _rejections or self._key(form) in _rejections

    def is_too_complex(self, form: Form) -> bool:
        """Whether its schema was refused in any mode, so that no decoder will be held to it."""
        return (self._endpoint, _digest(form)) in _rejections

    def found_too_complex(self, form: Form) -> None:
        with _lock:
            _rejections[self._endpoint, _digest(form)] = True

    def rejected(self, request: Request, cause: Cause) -> None:
        key = self._key(request.answer.form)
        with _lock:
            _troubled.add(self._endpoint)
            if cause is Cause.UNEXPLAINED:
                # The input may be to blame. The form is, once the same input is answered in another.
                case, self._has_suspects = self._case(request), True
                _suspects[case] = _suspects.get(case, frozenset()) | {key}
            else:
                is_the_modes = cause is Cause.MODE and request.mode not in self._working_modes
                _rejections[(self._endpoint, request.mode) if is_the_modes else key] = True

    def answered(self, request: Request, tuning: Tuning) -> None:
        """Keep what got `request` through. A change that did not lead to an answer was a wrong guess."""
        if request.controls:
            self._working_modes.add(request.mode)
        if tuning is self.latest and not self._has_suspects:
            return
        with _lock:
            known = _tunings.get(self._endpoint)
            if tuning is not known:
                known = known or tuning  # else another call has learnt something meanwhile
                _tunings[self._endpoint] = self.latest = Tuning(
                    tuning.limit_field,
                    min(known.cap, tuning.cap),
                    known.dropped | tuning.dropped,
                    known.tools_on_responses or tuning.tools_on_responses,
                    max(known.context, tuning.context),
                    needs_top_p=known.needs_top_p or tuning.needs_top_p,
                    on_other_route=tuning.on_other_route,
                )
            if (case := self._case(request)) in _suspects:
                _rejections.update(dict.fromkeys(_suspects.pop(case) - {self._key(request.answer.form)}, True))

    @property
    def thinking_room(self) -> int:
        """The output tokens that the model turned out to need, beyond an answer's own."""
        if self._endpoint not in _troubled:
            return 0
        with _lock:
            return _thinking_rooms.get(self._endpoint, 0)

    def note_length(self, request: Request, reply: Reply) -> None:
        """Learn from a limit that reasoning used up, and from a higher limit that got a cut reply through.

        A reply that is cut amid its answer proves nothing by itself: the model may be repeating itself without end.
        """
        if request.controls or not (reply.stop is Stop.LENGTH or (self._has_cuts and reply.stop is Stop.COMPLETE)):
            return  # a gateway's client has limits of its own
        case, limit = self._case(request), request.max_tokens
        with _lock:
            if reply.stop is Stop.LENGTH:
                _cuts[case], self._has_cuts = limit, True
                needed = _MORE_THINKING * limit if _is_only_thought(reply) else 0
            else:
                needed = limit if _cuts.pop(case, limit) < limit else 0
            if needed > _thinking_rooms.get(self._endpoint, 0):
                _thinking_rooms[self._endpoint] = needed
                _troubled.add(self._endpoint)

    def most_images(self, stated: int) -> int:
        with _lock:
            return min(stated, _most_images.get(self._endpoint, stated))

    def found_too_many_images(self, count: int) -> None:
        with _lock:
            _most_images[self._endpoint] = count - 1

    def shared_messages(self, request: Request) -> int:
        """How many leading messages a recent request had too, before something else. 0 if there is none such."""
        prefix = hash((self._endpoint, request.mode, request.messages[0].content))
        with _lock:
            for length, (last, following) in enumerate(pairwise(request.messages), 1):
                if last.native or last.tool_calls or last.images:
                    break
                longer = hash((prefix, following.content, following.images))
                _sequels[prefix] = first = _sequels.get(prefix, longer)
                if first != longer:
                    return length
                prefix = longer
        return 0

    def _key(self, form: Form) -> Hashable:
        return self._endpoint, form.mode, _digest(form)

    def _case(self, request: Request) -> Hashable:
        own = request.messages[request.shared :]
        return self._endpoint, hash(tuple(message.content for message in own if message.role != "system"))


def _is_only_thought(reply: Reply) -> bool:
    text = reply.raw.strip()
    return not text or (text.startswith("<think") and "</think" not in text)


@lru_cache(maxsize=256)
def _digest(form: Form) -> int:
    return hash(dumps(form.schema))


logger = logging.getLogger("surefit.providers")

MOST_POSTS = 12
USE_OCR = "Use a vision model, or have the images read as text with ocr=True (on the command line, --ocr)."

_STOPS = {
    Cause.FILTER: Stop.REFUSED,
    Cause.RATE: Stop.RATE_LIMITED,
    Cause.OUTAGE: Stop.UNAVAILABLE,
    Cause.CUT: Stop.LENGTH,
    Cause.MISFIT: Stop.BROKEN,
    Cause.OVERFLOW: Stop.INPUT_TOO_LONG,
}


class Negotiation:
    """`optional` names the parameters that the request can do without, and `extras` those that may go on suspicion."""

    def __init__(
        self, request: Request, profile: Profile, memory: EndpointMemory, optional: set[str], extras: set[str]
    ) -> None:
        self.request, self._profile, self._memory = request, profile, memory
        self._controls = request.controls or NO_CONTROLS
        self._optional, self._extras = optional, extras
        self._tried: list[Tuning] = []
        self._before_responses: ErrorResponse | None = None
        self.tuning = self._with_context(memory.tuning(), bytes_per_token=3)
        if self._has_strict_tools() and memory.is_too_complex(request.answer.form):
            self.tuning = replace(self.tuning, is_loose=True)

    def answered(self) -> None:
        self._memory.answered(self.request, self.tuning)

    def refused(self, error: ErrorResponse, may_repeat: bool = True) -> Reply | None:
        """What the error comes to, or None if the request should go again with the new `tuning`."""
        if self._before_responses and error.status == 404:  # this address has no such route
            return self._settle(self._before_responses, Cause.MODE)
        cause = error.cause(self._profile.quota_is_a_rate)
        if count := images.count(self.request):
            if count > 1 and cause is not Cause.RATE and failures.TOO_MANY_IMAGES.search(error.text):
                self._memory.found_too_many_images(count)
                return Reply(stop=Stop.INPUT_TOO_LONG, detail=str(error))
            self._blame_images(error, cause)
        if cause in (Cause.UNEXPLAINED, Cause.MODE):
            self._blame_settings(error)
        if cause is Cause.SCHEMA:
            self._memory.found_too_complex(self.request.answer.form)
        self._tried.append(self.tuning)
        mended = self._mended(error, cause) if may_repeat and len(self._tried) < MOST_POSTS else None
        if mended is None or mended in self._tried:
            return self._settle(error, cause)
        logger.debug("A parameter was refused; sending again with %s", mended)
        self.tuning = mended
        return None

    def _mended(self, error: ErrorResponse, cause: Cause) -> Tuning | None:
        tuning, request = self.tuning, self.request
        if cause is Cause.OVERFLOW and self._profile.max_context:
            return self._with_context(tuning, bytes_per_token=1)
        if cause is Cause.SCHEMA and self._has_strict_tools():
            return replace(tuning, is_loose=True)
        if self._profile.has_responses and offered(request) and failures.TOOLS_NEED_RESPONSES.search(error.text):
            self._before_responses = error
            return replace(tuning, tools_on_responses=True)
        if cause in (Cause.UNEXPLAINED, Cause.MODE) and (spared := self._spared(error) - tuning.dropped):
            return replace(tuning, dropped=tuning.dropped | spared)
        return tuning.mended(error, cause, tuning.limit(request.max_tokens), self._optional, self._extras)

    def _spared(self, error: ErrorResponse) -> set[str]:
        """What the error names of a client's choices and can go: hints, and rules that the reply is held to anyway."""
        controls = self._controls
        sent = {name for name in HINTS if name in controls.settings}
        if controls.tool_choice != "auto":
            sent.add(TOOL_CHOICE)
        if controls.parallel_calls is not None:
            sent.add(PARALLEL_CALLS)
        return {name for name in sent if _names(error, name)}

    def _blame_settings(self, error: ErrorResponse) -> None:
        """A client's setting is never dropped to get its request through."""
        spellings = WIRES[self._profile.wire].spellings
        for name in self._controls.settings:
            if name not in HINTS and (_names(error, name) or _names(error, spellings.get(name, name))):
                raise RejectedRequest(f"it refused {name}: {error}", parameter=name)

    def _has_strict_tools(self) -> bool:
        tools = offered(self.request)
        return bool(tools) and any(tool.form.strict for tool in tools)

    def _with_context(self, tuning: Tuning, bytes_per_token: int) -> Tuning:
        if not self._profile.max_context:
            return tuning
        request = self.request
        texts = [message.content for message in request.messages]
        texts += [call.arguments for message in request.messages for call in message.tool_calls]
        texts += [tool.description + dumps(tool.form.schema) for tool in request.tools]
        size = len("".join(texts).encode(errors="replace")) + images.count(request) * images.WORTH_IN_BYTES
        written = _USUAL_ANSWER if self._controls.is_unlimited else request.max_tokens
        tokens = size // bytes_per_token + tuning.limit(written)
        return replace(tuning, context=max(tuning.context, context_for(tokens, self._profile.max_context)))

    def _blame_images(self, error: ErrorResponse, cause: Cause) -> None:
        """No other mode or parameter would help with these."""
        if cause not in (Cause.UNEXPLAINED, Cause.OUTAGE, Cause.FATAL) and not error.no_route:
            return
        if failures.BAD_IMAGE.search(error.text):
            raise RejectedRequest(f"it refused an image: {error}", transient=True)
        if failures.NO_IMAGES.search(error.text) and not failures.BAD_KEY_OR_MODEL.search(error.text):
            raise RejectedRequest(f"it takes no images. {USE_OCR} {error}")

    def _settle(self, error: ErrorResponse, cause: Cause) -> Reply:
        if cause in _STOPS:
            return Reply(stop=_STOPS[cause], detail=str(error), wait=error.wait, invalid=cause is Cause.MISFIT)
        if cause is Cause.FATAL:
            raise ProviderError(str(error))
        if self.request.mode is Mode.PROMPT:
            hint = f"it may take no images. {USE_OCR} " if images.count(self.request) else ""
            # Where other inputs are answered, this one's row should stay pending rather than stop its batch.
            raise RejectedRequest(f"{hint}{error}", transient=self._memory.has_answered)
        self._memory.rejected(self.request, cause)
        return Reply(stop=Stop.MODE_REJECTED, detail=str(error))
