"""One request's way past a provider's errors: what to change and send again, and what to tell the retry rules."""

import logging
from dataclasses import replace

from surefit.base.errors import ProviderError
from surefit.base.jsontext import dumps
from surefit.exchange import Mode, Reply, Request, Stop
from surefit.providers import images, wording
from surefit.providers.failures import Cause, ErrorResponse
from surefit.providers.memory import EndpointMemory
from surefit.providers.quirks import Profile
from surefit.providers.tuning import Tuning, context_for
from surefit.providers.wire import offered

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
        if images.count(self.request):
            self._blame_images(error, cause)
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
        if self._profile.has_responses and offered(request) and wording.TOOLS_NEED_RESPONSES.search(error.text):
            self._before_responses = error
            return replace(tuning, tools_on_responses=True)
        return tuning.mended(error, cause, tuning.limit(request.max_tokens), self._optional, self._extras)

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
        tokens = size // bytes_per_token + tuning.limit(request.max_tokens)
        return replace(tuning, context=max(tuning.context, context_for(tokens, self._profile.max_context)))

    def _blame_images(self, error: ErrorResponse, cause: Cause) -> None:
        """No other mode or parameter would help with these."""
        if cause not in (Cause.UNEXPLAINED, Cause.OUTAGE, Cause.FATAL) and not error.no_route:
            return
        if wording.BAD_IMAGE.search(error.text):
            raise ProviderError(f"it refused an image: {error}", transient=True)
        if wording.NO_IMAGES.search(error.text) and not wording.BAD_KEY_OR_MODEL.search(error.text):
            raise ProviderError(f"it takes no images. {USE_OCR} {error}")

    def _settle(self, error: ErrorResponse, cause: Cause) -> Reply:
        if cause in _STOPS:
            return Reply(stop=_STOPS[cause], detail=str(error), wait=error.wait, invalid=cause is Cause.MISFIT)
        if cause is Cause.FATAL:
            raise ProviderError(str(error))
        if self.request.mode is Mode.PROMPT:
            hint = f"it may take no images. {USE_OCR} " if images.count(self.request) else ""
            # Where other inputs are answered, this one's row should stay pending rather than stop its batch.
            raise ProviderError(f"{hint}{error}", transient=self._memory.has_answered)
        self._memory.rejected(self.request, cause)
        return Reply(stop=Stop.MODE_REJECTED, detail=str(error))
