"""One exchange with a provider: encode, post, mend the parameters that it refuses, decode. It never sleeps."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from surefit.base.errors import ProviderError
from surefit.exchange import Reply, Request, Stop
from surefit.providers import images, transport
from surefit.providers.address import Address
from surefit.providers.failures import ErrorResponse, RejectedRequest
from surefit.providers.negotiation import MOST_POSTS, USE_OCR, EndpointMemory, Negotiation, Tuning
from surefit.providers.profiles import WIRES, Profile
from surefit.providers.receiver import AnswerFilter, Collector, Receiver
from surefit.providers.translator import Translator, as_bytes
from surefit.providers.wire import MALFORMED, Body, Wire


class _Malformed(Exception):
    """The response is not what its wire format describes."""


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

    async def exchange(self, request: Request, emit: Callable[[str], None] | None) -> Reply:
        """The reply to `request`. With `emit` it is streamed, and `emit` gets the answer's text as it comes."""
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
        if not (count := images.count(request)):
            return request
        if not (self.profile.takes_images and await self._has_vision()):
            raise RejectedRequest(f"it takes no images. {USE_OCR}")
        limits = self.profile.image_limits
        if count > (most := self.memory.most_images(limits.count)):
            return Reply(stop=Stop.INPUT_TOO_LONG, detail=f"{count} images, where a request may hold at most {most}")
        if request.controls:  # a client's images go as they came, and are never decoded here
            return request
        return await asyncio.to_thread(images.fitted, request, limits)

    async def _has_vision(self) -> bool:
        """Asked beforehand of a server that would silently drop the images, and have the model make the answer up."""
        if self._sees_images or not (path := WIRES[self.profile.wire].capabilities_path(self.address.path)):
            return True
        card, question = Collector(), as_bytes({"model": self.model})
        await transport.send("POST", self.address.url(path), self.headers, question, self.address.proxy, card)
        with suppress(ErrorResponse, *MALFORMED):  # it does not say; any real fault will show in the request itself
            self._sees_images = "vision" in card.json()["capabilities"]
            return self._sees_images
        return True

    async def _negotiate(self, request: Request, show: AnswerFilter | None) -> Reply:
        if isinstance(prepared := await self.prepared(self.with_prefix(request)), Reply):
            return prepared
        negotiation = self.negotiation(prepared, bool(show))
        while True:
            try:
                reply = await self._ask(prepared, negotiation.tuning, show)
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
        base = _other_route(self.address.path) if tuning.on_other_route else self.address.path
        url = self.address.url(wire.path(base, self.model, bool(show)))
        try:
            body = await self._post(wire, url, as_bytes(payload), show)
            for _ in range(MOST_POSTS):
                if not (more := wire.continuation(body)) or wire.counts(body).output >= asked.limit:
                    break
                body = wire.joined(body, await self._post(wire, url, as_bytes(payload | more), show))
            return self.translator.decode(body, asked, has_controls=request.controls is not None)
        except MALFORMED as error:
            raise _Malformed(f"the response is not in the {asked.wire} format ({type(error).__name__})") from None

    async def _post(self, wire: Wire, url: str, data: bytes, show: AnswerFilter | None) -> Body:
        receiver = Receiver(wire, show)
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
