"""One exchange with a provider: encode, post, mend the parameters that it refuses, decode. It never sleeps."""

import asyncio
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial

from surefit.base.errors import ProviderError
from surefit.base.jsontext import Json
from surefit.exchange import Mode, Reply, Request, Stop, Thought
from surefit.providers import images, transport
from surefit.providers.address import Address
from surefit.providers.failures import ErrorResponse, RejectedRequest, vendor_error
from surefit.providers.negotiation import MOST_POSTS, USE_OCR, EndpointMemory, Negotiation, Tuning
from surefit.providers.profiles import PROFILES, WIRES, Profile
from surefit.providers.translator import Translator, as_bytes
from surefit.providers.truncation import TruncationCheck
from surefit.providers.wire import MALFORMED, UNREADABLE, Body, Piece, Wire, loads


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
            raise transport.ConnectionLost(f"the response is not JSON: {_start_of(data)}") from None


class FoundOllama(Exception):
    """The server is Ollama, whose Chat Completions route cuts a long input in silence. No piece was passed on."""


class Receiver(Collector):
    """Takes a model's reply, whole or as a stream."""

    def __init__(self, wire: Wire, show: AnswerFilter | None, stops_at_ollama: bool = False) -> None:
        super().__init__()
        self._wire, self._show, self._stops_at_ollama = wire, show, stops_at_ollama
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
        return not start.startswith(b"{") and any(name.startswith(start[: len(name)]) for name in _FIELDS)

    def body(self) -> Body:
        """The whole body. Raises `ErrorResponse` for an error, wherever in the response it stands."""
        if not self._events:
            return self._unless_ollamas(checked(self._wire, self.json(), self._headers))
        self._add(self._events.finish())
        if self._complaint or not self._has_own_event:
            raise ErrorResponse(self._status, self._complaint or "the stream holds no reply", self._headers)
        body = self._assembler.body()
        if error := self._wire.error(body):
            raise ErrorResponse(self._status, error, self._headers)
        return body

    def _unless_ollamas(self, body: Body) -> Body:
        if self._stops_at_ollama and body.get("system_fingerprint") == "fp_ollama":
            raise FoundOllama
        return body

    def _add(self, events: Iterable[str]) -> None:
        for event in map(self._unless_ollamas, map(loads, events)):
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


class _Malformed(Exception):
    """The response is not what its wire format describes."""


@dataclass
class _Server:
    """What it took extra requests to learn. Clients share it, as a program may make one for each call."""

    truncation: TruncationCheck = field(default_factory=TruncationCheck)
    has_ollamas_route: bool | None = None
    """None until the server turns out to be Ollama. A proxy may not pass that route on."""


@lru_cache(maxsize=4096)
def _server(address: str, model: str) -> _Server:
    return _Server()


_VENDORS = {None, *(profile.base_url for profile in PROFILES.values() if profile.needs_key)}


class Client:
    def __init__(
        self,
        spec: str,
        profile: Profile,
        base_url: str | None,
        api_key: str | None,
        timeout: float,
        has_own_parameters: bool = False,
    ) -> None:
        self.spec, self.model = spec, spec.partition(":")[2].strip()
        self.profile, self.timeout = profile, timeout
        self.translator = Translator(self.model, profile, has_own_parameters)
        self.address = Address(spec, profile, base_url, api_key)
        self.headers = {**WIRES[profile.wire].headers, **self.address.headers}
        untuned = Tuning(profile.limit_field, profile.max_output_tokens)
        endpoint = self.address.url(self.address.path), spec, profile.wire, profile.parameters, untuned
        self.memory = EndpointMemory(repr(endpoint), untuned)
        self._optional = {*profile.parameters, *profile.switches}
        self._sees_images = False
        self._given = base_url, api_key, timeout, has_own_parameters
        self._server = _server(self.address.public, self.model)
        self._may_cut = not (profile.needs_key and base_url in _VENDORS)  # vendors refuse what does not fit
        self._urls: dict[tuple[str, bool, bool], str] = {}

    async def exchange(self, request: Request, emit: Callable[[str], None] | None) -> Reply:
        """The reply to `request`. With `emit` it is streamed, and `emit` gets the answer's text as it comes."""
        if self._server.has_ollamas_route and self.profile.wire == "chat":
            raise FoundOllama
        show = AnswerFilter(request, emit) if emit else None
        try:
            with self.signed():
                async with asyncio.timeout(self.timeout):
                    reply = await self._negotiate(request, show)
        except TimeoutError:
            reply = Reply(stop=Stop.UNAVAILABLE, detail=f"no whole reply within {self.timeout:g} s")
        except transport.ConnectionLost as error:
            reply = Reply(stop=Stop.UNAVAILABLE, detail=str(error))
        except (transport.TooLarge, _Malformed) as error:
            reply = Reply(stop=Stop.BROKEN, detail=str(error))
        if emit and show and not show.has_passed_any and (answer := _answer(request, reply)):
            emit(answer)
        self.memory.note_length(request, reply)
        return self.redacted(reply)

    async def for_ollama(self) -> "Client":
        """After `FoundOllama`: a client on Ollama's own route, or this one if a proxy does not pass that route on."""
        profile, usual, server = self.profile, PROFILES["ollama"], self._server
        if profile.wire == usual.wire:  # another caller has changed over meanwhile
            return self
        profile = replace(
            profile,
            wire=usual.wire,
            parameters=WIRES[usual.wire].spelled(profile.parameters),
            switches={},
            mode_parameters={},
            max_context=profile.max_context or usual.max_context,
            takes_foreign_calls=usual.takes_foreign_calls,
        )
        native = Client(self.spec, profile, *self._given)
        native.memory = self.memory  # what the model refuses on one route, it refuses on the other
        with suppress(TimeoutError, transport.ConnectionLost, transport.TooLarge):
            async with asyncio.timeout(self.timeout):
                if server.has_ollamas_route is None and await native._capabilities() is not None:
                    server.has_ollamas_route = True
        if server.has_ollamas_route is None:
            server.has_ollamas_route, server.truncation = False, TruncationCheck(is_known_to_cut=True)
        return native if server.has_ollamas_route else self

    @contextmanager
    def signed(self) -> Iterator[None]:
        """An error from within names the endpoint, and no secret."""
        try:
            yield
        except ProviderError as error:
            error.args = (f"{self.spec} at {self.address.public}: {self.address.redact(str(error))}",)
            raise

    def redacted(self, reply: Reply) -> Reply:
        return replace(reply, detail=self.address.redact(reply.detail)) if reply.detail else reply

    def with_prefix(self, request: Request) -> Request:
        """Instructions that are made for each call are worth a cache's surcharge only once they have repeated."""
        if request.shared or not self.profile.caching:
            return request
        return replace(request, shared=self.memory.shared_messages(request))

    def negotiation(self, request: Request, streamed: bool = False) -> Negotiation:
        optional = self._optional | {"stream", "stream_options"} if streamed else self._optional
        return Negotiation(request, self.profile, self.memory, optional, self.translator.extras(request))

    async def prepared(self, request: Request) -> Request | Reply:
        """The request with images that the provider takes, or the reply if there can be none."""
        if not any(message.images for message in request.messages):
            return request
        count = images.count(request)
        if not (self.profile.takes_images and await self._has_vision()):
            raise RejectedRequest(f"it takes no images. {USE_OCR}")
        has_address = any(image.url for message in request.messages for image in message.images)
        if has_address and not WIRES[self.profile.wire].takes_image_urls:
            raise RejectedRequest("it takes no image's address, so send it as a data: URL.")
        limits = self.profile.image_limits
        if count > (most := self.memory.most_images(limits.count)):
            return Reply(stop=Stop.INPUT_TOO_LONG, detail=f"{count} images, where a request may hold at most {most}")
        if request.controls:  # a client's images go as they came, and are never decoded here
            return request
        return await asyncio.to_thread(images.fitted, request, limits)

    async def _has_vision(self) -> bool:
        """Asked beforehand of a server that would silently drop the images, and have the model make the answer up."""
        if not self._sees_images:
            if (capabilities := await self._capabilities()) is None:  # any real fault will show in the request itself
                return True
            self._sees_images = "vision" in capabilities
        return self._sees_images

    async def _capabilities(self) -> list[str] | None:
        """What the server says that the model can do, if it says."""
        if not (path := WIRES[self.profile.wire].capabilities_path(self.address.path)):
            return None
        card, question = Collector(), as_bytes({"model": self.model})
        await transport.send("POST", self.address.url(path), self.headers, question, self.address.proxy, card)
        with suppress(ErrorResponse, *MALFORMED):
            return list(card.json()["capabilities"])
        return None

    async def _negotiate(self, request: Request, show: AnswerFilter | None) -> Reply:
        if isinstance(prepared := await self.prepared(self.with_prefix(request)), Reply):
            return prepared
        negotiation = self.negotiation(prepared, bool(show))
        while True:
            try:
                reply = await self._ask(prepared, negotiation.tuning, show)
                if self._may_cut:
                    again = partial(self._ask, tuning=negotiation.tuning, show=None)
                    reply = await self._server.truncation.checked(prepared, reply, again)
            except ErrorResponse as caught:
                error = caught
            else:
                negotiation.answered()
                return reply
            # Outside the handler, or a traceback would show the server's words with the secrets still in them.
            if ending := negotiation.refused(error, may_repeat=not (show and show.has_passed_any)):
                return ending

    async def _ask(self, request: Request, tuning: Tuning, show: AnswerFilter | None) -> Reply:
        show = None if "stream" in tuning.dropped else show
        payload, asked = self.translator.encode(request, tuning, stream=bool(show))
        wire = WIRES[asked.wire]
        url = self._url(asked.wire, tuning.on_other_route, bool(show))
        try:
            body = await self._post(wire, url, self.translator.written(payload, request), show)
            for _ in range(MOST_POSTS):
                if not (more := wire.continuation(body)) or wire.counts(body).output >= asked.limit:
                    break
                body = wire.joined(body, await self._post(wire, url, as_bytes(payload | more), show))
            return self.translator.decode(body, asked, has_controls=request.controls is not None)
        except MALFORMED as error:
            raise _Malformed(f"the response is not in the {asked.wire} format ({type(error).__name__})") from None

    def _url(self, wire: str, on_other_route: bool, streamed: bool) -> str:
        if (key := (wire, on_other_route, streamed)) not in self._urls:
            base = _other_route(self.address.path) if on_other_route else self.address.path
            self._urls[key] = self.address.url(WIRES[wire].path(base, self.model, streamed))
        return self._urls[key]

    async def _post(self, wire: Wire, url: str, data: bytes, show: AnswerFilter | None) -> Body:
        receiver = Receiver(
            wire, show, stops_at_ollama=self._server.has_ollamas_route is None and wire is WIRES["chat"]
        )
        # llama.cpp hangs up after a stream without saying so. Only TLS makes a connection worth that risk.
        headers = self.headers | {"Connection": "close"} if show and url.startswith("http:") else self.headers
        await transport.send("POST", url, headers, data, self.address.proxy, receiver)
        return receiver.body()


def _other_route(path: str) -> str:
    root = path.removesuffix("/v1")
    return root.removesuffix("/openai") + "/v1" if root.endswith("/openai") else root + "/openai/v1"


def _answer(request: Request, reply: Reply) -> str:
    """The answer's text, where it did not come in pieces."""
    if not reply.tool_calls:
        return reply.text
    return next((call.arguments for call in reply.tool_calls if call.name == request.answer.name), "")
