"""Turns one HTTP response, streamed or not, into a body."""

from collections.abc import Callable, Iterable, Mapping

from surefit.base.jsontext import Json
from surefit.exchange import Mode, Request
from surefit.providers.events import Events
from surefit.providers.failures import ErrorResponse
from surefit.providers.transport import ConnectionLost
from surefit.providers.verbatim import UNREADABLE, loads
from surefit.providers.wire import Body, Piece, Wire


class AnswerFilter:
    """Passes on the pieces of the answer: not a tool's arguments, nor the talk before a call."""

    def __init__(self, request: Request, emit: Callable[[str], None]) -> None:
        self._tool = request.answer.name if request.mode in (Mode.TOOL, Mode.AGENT) else None
        self._emit = emit
        self._call: int | None = None

    @property
    def has_passed_any(self) -> bool:
        return self._call is not None

    def __call__(self, piece: Piece) -> None:
        if not isinstance(piece.text, str):
            raise TypeError("the text of an event is no string")
        if piece.text and piece.tool == self._tool and (piece.tool is None or self._call in (None, piece.call)):
            self._call = piece.call
            self._emit(piece.text)


class Receiver:
    def __init__(self, wire: Wire, show: AnswerFilter | None) -> None:
        self._wire, self._show = wire, show
        self._chunks: list[bytes] = []
        self._events: Events | None = None

    def begin(self, status: int, headers: Mapping[str, str]) -> None:
        self._status, self._headers = status, headers
        kind, lines = headers.get("content-type", ""), self._wire.streams_lines
        # Some servers stream unasked, and some ignore the request to.
        is_whole = "html" in kind or not self._show or ("json" in kind and not lines)
        if status < 300 and ("event-stream" in kind or "ndjson" in kind or not is_whole):
            self._events, self._assembler = Events(lines), self._wire.assembler()

    def feed(self, chunk: bytes) -> None:
        if self._events:
            self._add(self._events.feed(chunk))
        else:
            self._chunks.append(chunk)

    def body(self) -> Body:
        """The whole body. Raises `ErrorResponse` for an error, wherever in the response it stands."""
        if self._events:
            self._add(self._events.finish())
            return self._checked(self._assembler.body())
        data = b"".join(self._chunks)
        try:
            body = loads(data.decode("utf-8-sig"))
        except UNREADABLE:
            body = data[:4000].decode(errors="replace").strip()
            if self._status < 300:  # a gateway's page, or a queue that gave up
                raise ConnectionLost(f"the response is not JSON: {body}") from None
        if 300 <= self._status < 400:
            body = "a redirect, which is never followed. Set base_url to the final address."
        if self._status >= 300:
            raise ErrorResponse(self._status, body, self._headers)
        return self._checked(body)

    def _add(self, events: Iterable[str]) -> None:
        for event in events:
            for piece in self._assembler.add(self._checked(loads(event))):
                if self._show:
                    self._show(piece)

    def _checked(self, body: Json) -> Body:
        if not isinstance(body, dict):
            raise TypeError("the body is no object")
        if error := self._wire.error(body):
            raise ErrorResponse(self._status, error, self._headers)
        return body
