"""Turns one HTTP response, streamed or not, into a body."""

from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress

from surefit.base.jsontext import Json
from surefit.exchange import Mode, Request, Thought
from surefit.providers.failures import ErrorResponse, vendor_error
from surefit.providers.transport import ConnectionLost
from surefit.providers.wire import UNREADABLE, Body, Piece, Wire, loads


class Events:
    """Server-sent events, or with `bare_lines` one event a line."""

    def __init__(self, bare_lines: bool) -> None:
        self._bare_lines = bare_lines
        self._line = bytearray()
        self._data: list[str] = []

    def feed(self, chunk: bytes) -> Iterator[str]:
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            line = (self._line + end).decode().removesuffix("\r")
            self._line.clear()
            if self._bare_lines or line.startswith("data:"):
                self._data.append(line.removeprefix("data:"))
            if self._bare_lines or not line:
                data = "\n".join(self._data).strip()
                self._data.clear()
                if data.startswith("{"):  # not `[DONE]`, nor a keep-alive that a gateway wrapped as data
                    yield data
        self._line += rest

    def finish(self) -> Iterator[str]:
        """The last event, where nothing closed it."""
        return self.feed(b"\n\n")


_FIELDS = (b"data:", b"event:", b"id:", b"retry:", b":")
_BLANK = BOM_UTF8 + b" \t\r\n"


class AnswerFilter:
    """Passes on the pieces of the answer: not a tool's arguments, nor the talk before a call."""

    def __init__(self, request: Request, emit: Callable[[str], None]) -> None:
        self._tool = (request.answer.name or None) if request.mode in (Mode.TOOL, Mode.AGENT) else None
        self._shows_thoughts = request.controls is not None
        self._emit = emit
        self._call: int | None = None

    @property
    def has_passed_any(self) -> bool:
        return self._call is not None

    def __call__(self, piece: Piece) -> None:
        if not isinstance(piece.text, str):
            raise TypeError("the text of an event is no string")
        if piece.is_thought:
            if piece.text and self._shows_thoughts:
                self._emit(Thought(piece.text))
        elif piece.text and piece.tool == self._tool and (piece.tool is None or self._call in (None, piece.call)):
            self._call = piece.call
            self._emit(piece.text)


class Collector:
    """Takes a response whole."""

    def __init__(self) -> None:
        self._chunks: list[bytes] = []

    def begin(self, status: int, headers: Mapping[str, str]) -> None:
        self._status, self._headers = status, headers

    def feed(self, chunk: bytes) -> None:
        self._chunks.append(chunk)

    def content(self) -> bytes:
        """Raises `ErrorResponse` for a status other than success."""
        data = b"".join(self._chunks)
        if self._status < 300:
            return data
        body: Json = "a redirect, which is never followed. Set base_url to the final address."
        if self._status >= 400:
            body = _start_of(data)
            with suppress(*UNREADABLE):
                body = loads(data.decode("utf-8-sig"))
        raise ErrorResponse(self._status, body, self._headers)

    def json(self) -> Json:
        data = self.content()
        try:
            return loads(data.removeprefix(BOM_UTF8).decode())
        except UNREADABLE:  # a gateway's page, or a queue that gave up
            raise ConnectionLost(f"the response is not JSON: {_start_of(data)}") from None


class Receiver(Collector):
    """Takes a model's reply, whole or as a stream."""

    def __init__(self, wire: Wire, show: AnswerFilter | None) -> None:
        super().__init__()
        self._wire, self._show = wire, show
        self._events: Events | None = None
        self._is_known = self._has_own_event = False
        self._complaint: Json = None
        """What a vendor said under keys of its own, unless the model went on after it."""

    def feed(self, chunk: bytes) -> None:
        if self._events:
            self._add(self._events.feed(chunk))
            return
        super().feed(chunk)
        if not self._is_known and (start := chunk.lstrip(_BLANK)):
            self._is_known = True
            if self._is_stream(start):
                self._events, self._assembler = Events(self._wire.streams_lines), self._wire.assembler()
                self.feed(start)

    def _is_stream(self, start: bytes) -> bool:
        """By its first bytes: servers stream unasked, ignore the request to, and label either wrongly."""
        if self._status >= 300:
            return False
        if self._wire.streams_lines:
            return start.startswith(b"{") and bool(self._show or "ndjson" in self._headers.get("content-type", ""))
        return not start.startswith(b"{") and any(field.startswith(start[: len(field)]) for field in _FIELDS)

    def body(self) -> Body:
        """The whole body. Raises `ErrorResponse` for an error, wherever in the response it stands."""
        if not self._events:
            return checked(self._wire, self.json(), self._headers)
        self._add(self._events.finish())
        if self._complaint or not self._has_own_event:
            raise ErrorResponse(self._status, self._complaint or "the stream holds no reply", self._headers)
        body = self._assembler.body()
        if error := self._wire.error(body):
            raise ErrorResponse(self._status, error, self._headers)
        return body

    def _add(self, events: Iterable[str]) -> None:
        for event in map(loads, events):
            if (error := self._wire.error(event)) and not self._assembler.is_cut():
                raise ErrorResponse(self._status, error, self._headers)
            if self._wire.is_own(event):
                self._has_own_event = True
            else:
                self._complaint = vendor_error(event) or self._complaint
            for piece in self._assembler.add(event):
                if piece.text:
                    self._complaint = None
                if self._show:
                    self._show(piece)


def checked(wire: Wire, body: Json, headers: Mapping[str, str]) -> Body:
    """A successful response's body, if it holds a model's turn. Whatever else it may be is the service's failure."""
    if not isinstance(body, dict):
        raise ErrorResponse(200, body, headers)
    if (error := wire.error(body)) or not wire.is_own(body):
        raise ErrorResponse(200, error or body, headers)
    return body


def _start_of(data: bytes) -> str:
    return data[:4000].decode(errors="replace").strip()
