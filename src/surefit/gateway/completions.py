"""A request on one of OpenAI's routes, from its body to its response."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace

from aiohttp import web
from cachetools import LRUCache

from surefit.base.errors import ProviderError
from surefit.base.jsontext import Json, show
from surefit.exchange import Stop
from surefit.exchange.outcome import Attempt, Outcome, Status
from surefit.gateway.limits import Refusal, unsupported
from surefit.gateway.metrics import Metrics
from surefit.gateway.plan import Plans
from surefit.gateway.protocol import Protocol, Recent, json_response
from surefit.gateway.recorder import Recorder
from surefit.gateway.request import ClientRequest
from surefit.gateway.streaming import STATUS_HEADER, Stream
from surefit.gateway.turn import Turn
from surefit.job import JobSpec, ModelId
from surefit.ledger import CallRecord, LedgerError
from surefit.model import Model
from surefit.providers import Endpoint
from surefit.providers.failures import RejectedRequest
from surefit.providers.profiles import WIRES
from surefit.providers.wire import HINTS
from surefit.runtime.drivers import AsyncDriver
from surefit.runtime.senders import Sender
from surefit.runtime.telemetry import log

AUTO = "auto"
TASK_HEADER, ID_HEADER = "x-surefit-task", "x-surefit-id"

_HTTP_STATUS = re.compile(r"HTTP \d{3}")


class Completions:
    def __init__(
        self,
        models: Sequence[Model],
        senders: Sequence[Sender],
        recorder: Recorder,
        metrics: Metrics,
        retries: int,
        deadline: float | None,
        keeps_all: bool,
    ) -> None:
        self._senders, self._recorder, self._metrics = senders, recorder, metrics
        self._retries, self._deadline, self._keeps_all = retries, deadline, keeps_all
        self._plans, self._recent = Plans(), Recent()
        self._jobs: LRUCache[tuple[str, tuple[Model, ...]], JobSpec] = LRUCache(256)
        self._served: dict[str, tuple[Model, ...]] = {AUTO: tuple(models)} if models else {}
        for model in models:
            for name in {model.name, model.name.partition(":")[2]} - {AUTO, ""}:
                self._served[name] = (*self._served.get(name, ()), model)
        self.names = [*dict.fromkeys(model.name for model in models), *[AUTO] * bool(models)]

    async def respond(self, kind: type[Protocol], http: web.BaseRequest, body: Json) -> web.StreamResponse:
        protocol = kind(self._recent)
        try:
            return await self._respond(protocol, http, body)
        except Refusal as refusal:
            refusal.param = refusal.param and protocol.param(refusal.param)
            raise

    async def _respond(self, protocol: Protocol, http: web.BaseRequest, body: Json) -> web.StreamResponse:
        request = protocol.read(body)
        models, natives = self._able(request), self._recent.natives(request.messages)
        turn = Turn(request, self._plans.of(request), models, natives, self._retries)
        stream = Stream(http, protocol, turn) if request.stream else None
        try:
            outcome = await self._call(turn, protocol.route, _task_name(http), stream)
        except Refusal as refusal:
            if stream and turn.has_spoken:
                return await stream.fail(refusal)
            raise
        protocol.model = protocol.model or turn.attempts[-1].model
        self._recent.keep_native(request.messages, turn.attempts[-1].model, turn.answer)
        if stream:
            return await stream.end(outcome.usage)
        return json_response(protocol.whole(turn.answer, outcome.usage), headers={STATUS_HEADER: outcome.status})

    async def _call(self, turn: Turn, route: str, task: str, stream: Stream | None) -> Outcome[Json]:
        """An outcome with a value, or a `Refusal`. Either way the call is counted."""
        senders = [*self._senders, stream] if stream else self._senders
        try:
            outcome = await AsyncDriver(turn.models, senders, self._deadline).run(turn.flow())
        except BaseException as error:
            self._recorder.add(self._record(turn, task, None))
            self._metrics.count_failure(route, error)
            if isinstance(error, ProviderError):
                raise provider_refusal(error, turn.models, turn.attempts) from None
            raise
        self._metrics.count(route, outcome)
        if outcome.status is not Status.FALLBACK:
            self._recorder.add(self._record(turn, task, outcome))
            return outcome
        try:
            id = await self._recorder.commit(self._record(turn, task, outcome))
        except LedgerError:  # a client that is told of a fallback may count on a person seeing it
            raise Refusal("The ledger cannot be written.", status=503, code="ledger_unavailable") from None
        raise _fallback(outcome, id)

    def _record(self, turn: Turn, task: str, outcome: Outcome[Json] | None) -> CallRecord:
        key = task or turn.plan.name, tuple(turn.models)
        if (job := self._jobs.get(key)) is None:
            ids = [ModelId(model.name, model.base_url) for model in turn.models]
            currency = next((model.currency for model in turn.models if model.currency != "USD"), "USD")
            job = JobSpec({}, ids, name=key[0], may_abstain=False, retries=self._retries, currency=currency)
            self._jobs[key] = job
        if outcome and (self._keeps_all or outcome.status is not Status.FIRST_PASS):
            job = replace(job, schema=turn.plan.stored_schema)
            return CallRecord(job, turn.request.stored(), turn.row.new, outcome, is_alone=True)
        return CallRecord(job, None, turn.row.new, outcome, keeps_text=False)  # a schema's enum may be private too

    def _able(self, request: ClientRequest) -> list[Model]:
        """The models that the request names and that can honour all of it."""
        if not (named := self._served.get(request.model)):
            message = f"There is no model {show(request.model)}. This gateway has: {', '.join(self.names) or 'none'}."
            raise Refusal(message, "model", 404, "model_not_found")
        objections = [_objection(model, request) for model in named]
        if (first := objections[0]) and all(objections):
            raise first
        return [model for model, objection in zip(named, objections, strict=True) if not objection]


def _objection(model: Model, request: ClientRequest) -> Refusal | None:
    wire = WIRES[model.client.profile.wire] if isinstance(model, Endpoint) else None
    known = wire.spellings if wire else ("temperature",)
    for name, value in request.controls.settings.items():
        if name not in known and name not in HINTS and (name, value) != ("top_p", 1):
            return unsupported(name, f"{model.name} has no such setting.")
    images = [image for message in request.messages for image in message.images]
    if images and not model.takes_images:
        return unsupported("messages", f"{model.name} takes no images.")
    if any(image.url for image in images) and not (wire and wire.takes_image_urls):
        return unsupported("messages", f"{model.name} takes no image's address, so send it as a data: URL.")
    return None


def _task_name(http: web.BaseRequest) -> str:
    name = http.headers.get(TASK_HEADER, "")
    if len(name) > 200 or not name.isprintable():
        raise Refusal(f"{TASK_HEADER} must be at most 200 printable characters, in UTF-8.", TASK_HEADER)
    return name


def _fallback(outcome: Outcome[Json], id: Json) -> Refusal:
    problems, usage = outcome.problems[:10], outcome.usage
    message = f"The model gave no valid reply ({outcome.reason}): {'; '.join(map(str, problems))}"
    refusal = Refusal(message, status=422, code=str(outcome.reason))
    refusal.headers = {STATUS_HEADER: Status.FALLBACK, ID_HEADER: str(id), "x-should-retry": "false"}
    tokens = {"input_tokens": usage.input_tokens, "output_tokens": usage.output_tokens}
    refusal.details = {"id": id, "problems": [each.to_json() for each in problems], "usage": tokens}
    return refusal


def provider_refusal(error: ProviderError, models: Sequence[Model], attempts: Sequence[Attempt] = ()) -> Refusal:
    """A provider's words may quote a part of the key, so a client hears them only where they are about its request."""
    if isinstance(error, RejectedRequest):
        message = str(error)
        for model in models:
            message = message.replace(f" at {model.base_url}:", ":")
        code = "unsupported_parameter" if error.parameter else "rejected_by_provider"
        return Refusal(message, error.parameter, code=code)
    name = next((model.name for model in models if str(error).startswith(f"{model.name} ")), "The model")
    status = f" ({found[0]})" if (found := _HTTP_STATUS.search(str(error))) else ""
    if attempts and (last := attempts[-1]).reply.stop is Stop.MODE_REJECTED and not models[last.rank].base_url:
        return unsupported("response_format", f"{name}: {last.reply.detail}.")  # it was trained for one contract
    if not error.transient:
        log.error(message := f"{name} cannot be used{status}. Check its name, address, key and credit.")
        return Refusal(message, status=502, code="provider_error")
    if f"({Stop.RATE_LIMITED})" not in str(error):
        return Refusal(f"{name} is unavailable{status}.", status=503, code="provider_unavailable")
    refusal = Refusal(f"{name} is over its provider's rate limit.", status=429, code="rate_limit_exceeded")
    refusal.headers = {"Retry-After": str(math.ceil((attempts and attempts[-1].reply.wait) or 1))}
    return refusal
