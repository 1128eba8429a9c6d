"""What OpenAI's two protocols share: reading one request, and writing its answer whole or as a stream."""

import hashlib
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar

from aiohttp import web
from cachetools import TTLCache

from surefit.base.jsontext import Json
from surefit.exchange import Message, Usage
from surefit.gateway.limits import Refusal
from surefit.gateway.request import ClientRequest
from surefit.gateway.turn import Answer
from surefit.providers.translator import as_bytes

_RECENT_BYTES = 8 * 2**20
_RECENT_SECONDS = 3600
_ENTRY_BYTES = 500  # what the cache itself takes for each
_RANDOM = re.compile(r"(?=[a-z]{0,7}[A-Z0-9])[A-Za-z0-9]{8}")


class Recent:
    """Parts of recent replies that a next request needs and its client does not send: kept in memory, and bounded.

    A key is either a random id that only its client was told, or a digest of the chat up to the reply.
    """

    def __init__(self) -> None:
        self._kept: TTLCache[str, bytes] = TTLCache(
            _RECENT_BYTES, _RECENT_SECONDS, getsizeof=lambda data: len(data) + _ENTRY_BYTES
        )

    def get(self, key: str) -> bytes | None:
        return self._kept.get(key)

    def keep(self, key: str, data: bytes) -> None:
        if len(data) < _RECENT_BYTES // 4:
            self._kept[key] = data

    def keep_native(self, messages: Sequence[Message], model: str, answer: Answer) -> None:
        """Many providers want a tool call's reasoning back, signed, and most clients drop it."""
        if answer.calls and answer.native:
            *_, (_, key) = _keys([*messages, Message("assistant", "", answer.calls)])
            self.keep(key, f"{model}\n{answer.native}".encode(errors="backslashreplace"))

    def natives(self, messages: Sequence[Message]) -> dict[tuple[int, str], str]:
        """The kept turns of a chat, by their place and the model that gave them."""
        if not (self._kept and any(message.tool_calls for message in messages)):
            return {}
        kept = ((place, data.decode().partition("\n")) for place, key in _keys(messages) if (data := self.get(key)))
        return {(place, model): native for place, (model, _, native) in kept}


def _keys(messages: Sequence[Message]) -> Iterator[tuple[int, str]]:
    """Clients reword instructions from step to step, so a key leaves them out where a random id makes it one chat's.

    An id such as `call_0` is every chat's, and two callers may differ in their instructions alone.
    """
    asked, said = hashlib.sha256(), hashlib.sha256()
    for place, message in enumerate(messages):
        if calls := message.tool_calls:
            asked.update(as_bytes({"calls": [[call.id, call.name] for call in calls]}))
            is_unique = any(_RANDOM.search(call.id.replace(call.name, "")) for call in calls)
            yield place, asked.hexdigest() + ("" if is_unique else said.hexdigest())
        digest = asked if message.role in ("user", "tool") else said
        digest.update(as_bytes({message.role: message.content}))
        for image in message.images:
            digest.update(image.data or image.url.encode())


class Protocol(ABC):
    """One request and its response. A stream is `begin`, each `piece`, and then `end` or `failure`."""

    route: ClassVar[str]
    request: ClientRequest
    model = ""
    """The name of the model that answers."""

    def __init__(self, recent: Recent) -> None:
        self.recent = recent

    @abstractmethod
    def read(self, body: Json) -> ClientRequest: ...

    def param(self, name: str) -> str:
        """This protocol's name for a parameter of Chat Completions."""
        return name

    @abstractmethod
    def whole(self, answer: Answer, usage: Usage) -> Json: ...

    @abstractmethod
    def begin(self) -> bytes: ...

    @abstractmethod
    def piece(self, text: str) -> bytes:
        """Of the answer's text, or a `Thought`."""

    @abstractmethod
    def end(self, answer: Answer, usage: Usage) -> Iterator[bytes]:
        """The rest of an answer whose text and reasoning have gone as pieces."""

    @abstractmethod
    def failure(self, refusal: Refusal) -> bytes: ...


def json_response(data: Json, status: int = 200, headers: Mapping[str, str] | None = None) -> web.Response:
    return web.Response(body=as_bytes(data), status=status, headers=headers, content_type="application/json")


def event(data: Json, name: str = "") -> bytes:
    return (b"event: %b\n" % name.encode() if name else b"") + b"data: %b\n\n" % as_bytes(data)
