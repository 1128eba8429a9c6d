"""What this process has learnt about each endpoint and model, so that no call repeats another's failed probe."""

import time
from collections import OrderedDict
from collections.abc import Hashable
from dataclasses import replace
from functools import lru_cache
from typing import Generic, TypeVar

from surefit.base.jsontext import dumps
from surefit.exchange import Form, Request
from surefit.providers.failures import Cause
from surefit.providers.tuning import Tuning

V = TypeVar("V")

_CAPACITY = 4096
_LIFETIME = 3600.0  # servers are upgraded and routers change their routes


class _Recent(Generic[V]):
    """A bounded map whose entries expire. Written on the transport's thread only, so it needs no lock."""

    def __init__(self) -> None:
        self._entries: OrderedDict[Hashable, tuple[float, V]] = OrderedDict()

    def __bool__(self) -> bool:
        return bool(self._entries)

    def get(self, key: Hashable) -> V | None:
        expiry, value = self._entries.get(key, (0.0, None))
        return value if expiry > time.monotonic() else None

    def put(self, key: Hashable, value: V) -> None:
        self._entries[key] = time.monotonic() + _LIFETIME, value
        self._entries.move_to_end(key)
        if len(self._entries) > _CAPACITY:
            self._entries.popitem(last=False)


_tunings: _Recent[Tuning] = _Recent()
_rejections: _Recent[bool] = _Recent()
_suspects: _Recent[frozenset[Hashable]] = _Recent()


class Memory:
    """One endpoint's view of it."""

    def __init__(self, endpoint: Hashable, untuned: Tuning) -> None:
        self._endpoint = endpoint, untuned
        self._untuned = untuned

    @property
    def tuning(self) -> Tuning:
        return _tunings.get(self._endpoint) or self._untuned

    @property
    def has_answered(self) -> bool:
        return _tunings.get(self._endpoint) is not None

    def has_rejected(self, form: Form) -> bool:
        return bool(_rejections and (_rejections.get((self._endpoint, form.mode)) or _rejections.get(self._key(form))))

    def rejected(self, request: Request, cause: Cause) -> None:
        key = self._key(request.answer.form)
        if cause is Cause.UNEXPLAINED:
            # The input may be to blame. The form is, once the same input is answered in another.
            case = self._case(request)
            _suspects.put(case, (_suspects.get(case) or frozenset()) | {key})
        else:
            _rejections.put((self._endpoint, request.mode) if cause is Cause.MODE else key, True)

    def answered(self, request: Request, tuning: Tuning) -> None:
        """Keep what got `request` through. A change that did not lead to an answer was a wrong guess."""
        known = _tunings.get(self._endpoint)
        if tuning is not known:
            known = known or tuning  # else another call has learnt something meanwhile
            dropped, context = known.dropped | tuning.dropped, max(known.context, tuning.context)
            merged = replace(tuning, cap=min(known.cap, tuning.cap), dropped=dropped, context=context, room=None)
            _tunings.put(self._endpoint, merged)
        if _suspects and (suspects := _suspects.get(case := self._case(request))):
            _suspects.put(case, frozenset())
            for key in suspects - {self._key(request.answer.form)}:
                _rejections.put(key, True)

    def _key(self, form: Form) -> Hashable:
        return self._endpoint, form.mode, _digest(form)

    def _case(self, request: Request) -> Hashable:
        own = request.messages[request.shared :]
        return self._endpoint, hash(tuple(message.content for message in own if message.role != "system"))


@lru_cache(maxsize=256)
def _digest(form: Form) -> int:
    return hash(dumps(form.schema))
