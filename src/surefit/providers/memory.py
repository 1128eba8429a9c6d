"""What this process has learnt about each endpoint and model, so that no call repeats another's failed probe."""

import os
import threading
from collections.abc import Hashable
from functools import lru_cache
from itertools import pairwise

from cachetools import TTLCache

from surefit.base.jsontext import dumps
from surefit.exchange import Form, Request
from surefit.providers.failures import Cause
from surefit.providers.tuning import Tuning

_CAPACITY = 4096
_LIFETIME = 3600.0  # servers are upgraded and routers change their routes
_PROMPT_CACHE_LIFETIME = 300.0

_tunings: TTLCache[str, Tuning] = TTLCache(_CAPACITY, _LIFETIME)
_rejections: TTLCache[Hashable, bool] = TTLCache(_CAPACITY, _LIFETIME)
_suspects: TTLCache[Hashable, frozenset[Hashable]] = TTLCache(_CAPACITY, _LIFETIME)
_sequels: TTLCache[int, int] = TTLCache(_CAPACITY, _PROMPT_CACHE_LIFETIME)
"""For each run of leading messages, the same run with the message that first followed it. Both as hashes."""
_lock = threading.Lock()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


class EndpointMemory:
    """One endpoint's view of it. Asking `in` changes no cache, and so needs no lock."""

    def __init__(self, endpoint: str, untuned: Tuning) -> None:
        self._endpoint, self._untuned = endpoint, untuned
        self._has_suspects = False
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
            if cause is Cause.UNEXPLAINED:
                # The input may be to blame. The form is, once the same input is answered in another.
                case, self._has_suspects = self._case(request), True
                _suspects[case] = _suspects.get(case, frozenset()) | {key}
            else:
                _rejections[(self._endpoint, request.mode) if cause is Cause.MODE else key] = True

    def answered(self, request: Request, tuning: Tuning) -> None:
        """Keep what got `request` through. A change that did not lead to an answer was a wrong guess."""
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
                )
            if (case := self._case(request)) in _suspects:
                _rejections.update(dict.fromkeys(_suspects.pop(case) - {self._key(request.answer.form)}, True))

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


@lru_cache(maxsize=256)
def _digest(form: Form) -> int:
    return hash(dumps(form.schema))
