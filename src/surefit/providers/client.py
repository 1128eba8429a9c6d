"""One exchange with a provider: encode, post, mend the parameters that it refuses, decode. It never sleeps."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import replace

from surefit.base.errors import ProviderError
from surefit.base.jsontext import dumps
from surefit.exchange import Mode, Reply, Request, Stop
from surefit.providers import transport
from surefit.providers.address import Address
from surefit.providers.failures import Cause, ErrorResponse
from surefit.providers.memory import Memory
from surefit.providers.profiles import WIRES, Profile
from surefit.providers.receiver import AnswerFilter, Receiver
from surefit.providers.translator import Translator, as_bytes
from surefit.providers.tuning import Tuning, context_for
from surefit.providers.verbatim import UNREADABLE
from surefit.providers.wire import Body

logger = logging.getLogger("surefit.providers")

_MOST_POSTS = 12
_MALFORMED = (*UNREADABLE, TypeError, LookupError, AttributeError)
_STOPS = {
    Cause.FILTER: Stop.REFUSED,
    Cause.RATE: Stop.RATE_LIMITED,
    Cause.OUTAGE: Stop.UNAVAILABLE,
    Cause.CUT: Stop.LENGTH,
    Cause.OVERFLOW: Stop.INPUT_TOO_LONG,
}


class _Malformed(Exception):
    """The response is not what its wire format describes."""


class Client:
    def __init__(self, spec: str, profile: Profile, base_url: str | None, api_key: str | None, timeout: float) -> None:
        self._spec, self._model = spec, spec.partition(":")[2].strip()
        self._profile, self._wire, self._timeout = profile, WIRES[profile.wire], timeout
        self._translator = Translator(self._model, profile)
        self.address = Address(spec, profile, base_url, api_key)
        self._headers = {**self._wire.headers, **self.address.headers}
        untuned = Tuning(profile.limit_field, profile.max_output_tokens)
        endpoint = self.address.url(self.address.path), spec, profile.wire, profile.parameters, untuned
        self.memory = Memory(repr(endpoint), untuned)

    async def exchange(self, request: Request, emit: Callable[[str], None] | None) -> Reply:
        """The reply to `request`. With `emit` it is streamed, and `emit` gets the answer's text as it comes."""
        show = AnswerFilter(request, emit) if emit else None
        try:
            async with asyncio.timeout(self._timeout):
                reply = await self._negotiate(request, show)
        except TimeoutError:
            reply = Reply(stop=Stop.UNAVAILABLE, detail=f"no whole reply within {self._timeout:g} s")
        except transport.ConnectionLost as error:
            reply = Reply(stop=Stop.UNAVAILABLE, detail=str(error))
        except (transport.TooLarge, _Malformed) as error:
            reply = Reply(stop=Stop.BROKEN, detail=str(error))
        except ProviderError as error:
            error.args = (f"{self._spec} at {self.address.public}: {self.address.redact(str(error))}",)
            raise
        if emit and show and not show.has_passed_any and (answer := _answer(request, reply)):
            emit(answer)
        return replace(reply, detail=self.address.redact(reply.detail)) if reply.detail else reply

    async def _negotiate(self, request: Request, show: AnswerFilter | None) -> Reply:
        tuning: Tuning | None = self._with_context(request, self.memory.tuning, bytes_per_token=3)
        tried: list[Tuning] = []
        while tuning and tuning not in tried and len(tried) < _MOST_POSTS:
            tried.append(tuning)
            try:
                reply = await self._ask(request, tuning, show)
            except ErrorResponse as caught:
                failure, cause = caught, caught.cause(self._profile.quota_is_a_rate)
                tuning = None if show and show.has_passed_any else self._mend(request, tuning, failure, cause, show)
            else:
                self.memory.answered(request, tuning)
                return reply
        return self._settle(request, failure, cause)

    def _mend(
        self, request: Request, tuning: Tuning, failure: ErrorResponse, cause: Cause, show: AnswerFilter | None
    ) -> Tuning | None:
        if cause is Cause.OVERFLOW and self._profile.max_context:
            return self._with_context(request, tuning, bytes_per_token=1)
        optional = [*self._profile.parameters, *(("stream", "stream_options") if show else ())]
        mended = tuning.mended(failure, cause, tuning.limit(request.max_tokens), optional)
        if mended:
            logger.debug("%s refused a parameter; sending again with %s", self._spec, mended)
        return mended

    def _with_context(self, request: Request, tuning: Tuning, bytes_per_token: int) -> Tuning:
        if not self._profile.max_context:
            return tuning
        texts = [message.content for message in request.messages]
        texts += [call.arguments for message in request.messages for call in message.tool_calls]
        texts += [tool.description + dumps(tool.form.schema) for tool in request.tools]
        tokens = len("".join(texts).encode(errors="replace")) // bytes_per_token + tuning.limit(request.max_tokens)
        return replace(tuning, context=max(tuning.context, context_for(tokens, self._profile.max_context)))

    def _settle(self, request: Request, failure: ErrorResponse, cause: Cause) -> Reply:
        """What a failure that no parameter could mend means to the retry rules."""
        if cause in _STOPS:
            return Reply(stop=_STOPS[cause], detail=str(failure), wait=failure.wait)
        if cause is Cause.FATAL or request.mode is Mode.PROMPT:
            # Where other inputs are answered, this one's row should stay pending rather than stop its batch.
            raise ProviderError(str(failure), transient=cause is not Cause.FATAL and self.memory.has_answered)
        self.memory.rejected(request, cause)
        return Reply(stop=Stop.MODE_REJECTED, detail=str(failure))

    async def _ask(self, request: Request, tuning: Tuning, show: AnswerFilter | None) -> Reply:
        wire, show = self._wire, None if "stream" in tuning.dropped else show
        payload, asked = self._translator.encode(request, tuning, stream=bool(show))
        url, data = self.address.url(wire.path(self.address.path, self._model, bool(show))), as_bytes(payload)
        try:
            body = await self._post(url, data, show)
            for _ in range(_MOST_POSTS):
                if not (more := wire.continuation(body)) or wire.counts(body).output >= asked.limit:
                    break
                body = wire.joined(body, await self._post(url, as_bytes(payload | more), show))
            return self._translator.decode(body, asked)
        except _MALFORMED as error:
            raise _Malformed(f"the response is not in the {asked.wire} format ({type(error).__name__})") from None

    async def _post(self, url: str, data: bytes, show: AnswerFilter | None) -> Body:
        receiver = Receiver(self._wire, show)
        # llama.cpp hangs up after a stream without saying so. Only TLS makes a connection worth that risk.
        headers = self._headers | {"Connection": "close"} if show and url.startswith("http:") else self._headers
        await transport.post(url, headers, data, self.address.proxy, receiver)
        return receiver.body()


def _answer(request: Request, reply: Reply) -> str:
    """The answer's text, where it did not come in pieces."""
    if not reply.tool_calls:
        return reply.text
    return next((call.arguments for call in reply.tool_calls if call.name == request.answer.name), "")
