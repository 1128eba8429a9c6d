"""The gateway's routes, behind its key and its limits."""

import asyncio
import hmac
import re
import time
import traceback
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Annotated, Any
from urllib.parse import unquote

from aiohttp import web
from aiohttp.http import HttpProcessingError
from pydantic import Field
from pydantic_core import from_json

from surefit.base import blocking
from surefit.base.errors import ContractError, ProviderError
from surefit.base.jsontext import Json, loads, same_value, show
from surefit.decide.call import Review
from surefit.decide.plan import DEFAULT_RETRIES
from surefit.gateway import limits
from surefit.gateway.chat import ChatCompletions
from surefit.gateway.completions import Completions, provider_refusal
from surefit.gateway.limits import Refusal, too_large
from surefit.gateway.metrics import Metrics
from surefit.gateway.protocol import Protocol, json_response
from surefit.gateway.recorder import Recorder
from surefit.gateway.request import Strict, validated
from surefit.gateway.responses import Responses
from surefit.gateway.streaming import STATUS_HEADER
from surefit.ledger import Ledger, LedgerError, reviews
from surefit.model import Model
from surefit.runtime.extractor import Extractor
from surefit.runtime.senders import CircuitBreaker, Limits, RateLimiter
from surefit.runtime.telemetry import log

_PROTOCOLS: dict[str, type[Protocol]] = {"/v1/chat/completions": ChatCompletions, "/v1/responses": Responses}
_CLIENT_LEFT = 499
_HALF_A_PAIR = re.compile(rb"(\\\\|\\ud[89ab]..\\ud[c-f]..)|\\ud[89a-f]..", re.IGNORECASE)

Handler = Callable[[], Awaitable[web.StreamResponse]]


class _TaskCall(Strict):
    input: str | list[Any]
    id: Annotated[str, Field(min_length=1)] | int | None = None
    context: dict[str, Any] | None = None
    reply: str | dict[str, Any] | None = None
    existing: Any = None
    deadline: Annotated[float, Field(allow_inf_nan=False, strict=False)] | None = None


class Gateway:
    """Answers HTTP requests. `keeps_all` keeps the texts of the OpenAI routes' calls that gave no trouble too."""

    def __init__(
        self,
        models: Sequence[Model],
        ledger: Ledger,
        key: str,
        *,
        retries: int = DEFAULT_RETRIES,
        deadline: float | None = None,
        rates: Limits | None = None,
        keeps_all: bool = False,
        most_in_flight: int = limits.REQUESTS_IN_FLIGHT,
    ) -> None:
        self._authorization = key.encode()
        self._ledger, self._deadline, self._most_in_flight = ledger, deadline, most_in_flight
        self._ledgers = [ledger]
        self._metrics, self._recorder = Metrics(), Recorder(ledger)
        self._senders = [CircuitBreaker(), RateLimiter(rates or {}), self._metrics]
        self._completions = Completions(
            models, self._senders, self._recorder, self._metrics, retries, deadline, keeps_all
        )
        self.tasks: dict[str, Extractor[Any]] = {}
        self._started = int(time.time())
        self._bytes_in_flight = self.in_flight = 0
        self.is_draining = False

    def extractor(self, make: Callable[..., Extractor[Any]], ledger: Ledger | None = None) -> Extractor[Any]:
        """One to put in `tasks`: what `make` gives for the ledger and the senders that all routes share."""
        self._ledgers += [ledger] if ledger and ledger not in self._ledgers else []
        extractor = make(ledger=ledger or self._ledger, senders=self._senders)
        has_fallback = extractor.plan.options.get("fallback") is not None
        return extractor if has_fallback else extractor.replace(fallback=Review())

    async def close(self) -> None:
        await self._recorder.close()

    async def handle(self, http: web.BaseRequest) -> web.StreamResponse:
        started, route, code = time.perf_counter(), "other", _CLIENT_LEFT
        try:
            try:
                route, handler = self._route(http)
                response = await handler()
            except Refusal as refusal:
                response = json_response({"error": refusal.to_json()}, refusal.status, refusal.headers)
            except ConnectionError:
                response = web.Response(status=_CLIENT_LEFT)
            except Exception as error:
                # An error's own words may quote a caller's text, so the log gets only its kind and place.
                log.error("%s at\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))
                failure = Refusal("The gateway failed. Its log says where.", status=500, code="internal_error")
                response = json_response({"error": failure.to_json()}, 500)
                if http.writer.output_size and http.transport:  # a stream has begun, and must not seem to end well
                    http.transport.abort()
            code = response.status
            return response
        finally:
            self._metrics.responded(route, code, time.perf_counter() - started)

    def _route(self, http: web.BaseRequest) -> tuple[str, Handler]:
        path = http.rel_url.raw_path.rstrip("/")
        if path != "/health":
            self._authorize(http)
        handler: Handler
        match ["protocol"] if path in _PROTOCOLS else [unquote(each) for each in path.split("/")]:
            case ["protocol"]:
                respond = partial(self._completions.respond, _PROTOCOLS[path], http)
                method, route, handler = "POST", _PROTOCOLS[path].route, partial(self._admit, http, respond, _json)
            case ["", "v1", "tasks", name] if name in self.tasks:
                call = partial(self._call_task, name)
                method, route, handler = "POST", f"tasks/{name}", partial(self._admit, http, call, _exact_json)
            case ["", "v1", "tasks", name, "calls", *id] if name in self.tasks:
                method, route, handler = "GET", "calls", partial(self._find_call, name, "/".join(id))
            case ["", "v1", "models", *name]:
                method, route, handler = "GET", "models", partial(self._models, "/".join(name))
            case ["", "metrics"]:
                method, route, handler = "GET", "metrics", self._show_metrics
            case ["", "health"]:
                method, route, handler = "GET", "health", self._health
            case _:
                raise Refusal(f"There is nothing at {show(path)}.", status=404, code="not_found")
        if http.method != method and (http.method, method) != ("HEAD", "GET"):
            refusal = Refusal(f"This route takes {method}.", status=405, code="method_not_allowed")
            refusal.headers = {"Allow": method}
            raise refusal
        return route, handler

    def _authorize(self, http: web.BaseRequest) -> None:
        scheme, _, key = http.headers.get("Authorization", "").partition(" ")
        is_right = hmac.compare_digest(key.strip().encode(errors="replace"), self._authorization)
        if not (is_right and scheme.lower() == "bearer"):
            refusal = Refusal("Send the gateway's key as a bearer token.", status=401, code="invalid_api_key")
            refusal.headers = {"WWW-Authenticate": "Bearer"}
            raise refusal

    async def _admit(
        self,
        http: web.BaseRequest,
        respond: Callable[[Json], Awaitable[web.StreamResponse]],
        parse: Callable[[bytes], Json],
    ) -> web.StreamResponse:
        """Read a call's body and answer it, if there is room."""
        if (size := http.content_length) is None:
            size = limits.BODY_BYTES if http.body_exists else 0  # until it is known
        if size > limits.BODY_BYTES:
            raise too_large("the bytes of a body", limits.BODY_BYTES, status=413)
        if self.is_draining or self._recorder.is_behind:
            why = "is stopping" if self.is_draining else "cannot write to its ledger"
            raise _try_later(f"The gateway {why}.", 503, "unavailable")
        if self.in_flight >= self._most_in_flight or self._bytes_in_flight + size > limits.BYTES_IN_FLIGHT:
            raise _try_later("The gateway has too many requests in flight.", 429, "too_many_requests")
        self.in_flight += 1
        self._bytes_in_flight += size
        try:
            data = await _read(http)
            self._bytes_in_flight, size = self._bytes_in_flight - size + len(data), len(data)
            try:
                body = _parsed(data, parse)
            except ValueError as error:
                raise Refusal(f"The body is not JSON: {error}.", code="invalid_json") from None
            del data
            return await respond(body)
        finally:
            self.in_flight -= 1
            self._bytes_in_flight -= size

    async def _call_task(self, name: str, body: Json) -> web.StreamResponse:
        extractor, options = self.tasks[name], dict(validated(_TaskCall, body))
        input = options.pop("input")
        limits = [limit for limit in (options["deadline"], self._deadline) if limit is not None]
        options["deadline"] = min(limits, default=None)
        options = {name: value for name, value in options.items() if value is not None}
        try:
            outcome = await extractor.acall(input, **options)
        except LedgerError:
            raise _try_later("The ledger cannot be written.", 503, "ledger_unavailable") from None
        except ContractError as error:
            raise Refusal(str(error)) from None
        except BaseException as error:
            self._metrics.count_failure(f"tasks/{name}", error)
            if isinstance(error, ProviderError):
                raise provider_refusal(error, extractor.models) from None
            raise
        self._metrics.count(f"tasks/{name}", outcome)
        return json_response(outcome.to_json(), headers={STATUS_HEADER: outcome.status})

    async def _find_call(self, name: str, id: str) -> web.StreamResponse:
        calls = self.tasks[name].log
        outcome = await blocking.in_thread(partial(calls.find, id)) if calls else None
        if outcome is None:
            raise Refusal(f"The task {name} has no call {show(id)}.", status=404, code="not_found")
        return json_response(outcome.to_json(), headers={STATUS_HEADER: outcome.status})

    async def _models(self, wanted: str) -> web.StreamResponse:
        models = [
            {"id": name, "object": "model", "created": self._started, "owned_by": "surefit"}
            for name in self._completions.names
            if wanted in ("", name, name.partition(":")[2])
        ]
        if wanted and not models:
            raise Refusal(f"There is no model {show(wanted)}.", "model", 404, "model_not_found")
        return json_response(models[0] if wanted else {"object": "list", "data": models})

    async def _show_metrics(self) -> web.StreamResponse:
        self._metrics.queue.set(await blocking.in_thread(lambda: sum(map(reviews.waiting, self._ledgers))))
        self._metrics.in_flight.set(self.in_flight)
        headers = {"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}
        return web.Response(body=self._metrics.text(), headers=headers)

    async def _health(self) -> web.StreamResponse:
        is_well = not (self.is_draining or self._recorder.is_behind)
        return json_response({"status": "ok" if is_well else "unavailable"}, 200 if is_well else 503)


def _try_later(message: str, status: int, code: str) -> Refusal:
    refusal = Refusal(message, status=status, code=code)
    refusal.headers = {"Retry-After": "1"}
    return refusal


async def _read(http: web.BaseRequest) -> bytes:
    if http.headers.get("Content-Encoding", "identity") != "identity":
        raise Refusal("A body must not be compressed.", status=415, code="unsupported_encoding")
    if http.headers.get("Expect", "").lower() == "100-continue":
        await http.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        http.writer.output_size = 0
    chunks, size = [], 0
    try:
        async with asyncio.timeout(None if http.content.is_eof() else limits.BODY_SECONDS):
            while chunk := await http.content.readany():
                if (size := size + len(chunk)) > limits.BODY_BYTES:
                    raise too_large("the bytes of a body", limits.BODY_BYTES, status=413)
                chunks.append(chunk)
    except TimeoutError:
        raise Refusal(f"The body took over {limits.BODY_SECONDS:g} s.", status=408, code="timeout") from None
    except (web.RequestPayloadError, HttpProcessingError):
        raise Refusal("The body's framing is broken.") from None
    return b"".join(chunks)


def _parsed(data: bytes, parse: Callable[[bytes], Json]) -> Json:
    try:
        return parse(data)
    except ValueError:  # JavaScript leaves half of an emoji where it slices a text
        return parse(_HALF_A_PAIR.sub(lambda escape: escape[1] or rb"\ufffd", data))


def _json(data: bytes) -> Json:
    return from_json(data, allow_inf_nan=False, cache_strings="keys")


def _exact_json(data: bytes) -> Json:
    """A task's `existing` and `context` keep every digit. The first reading bounds their depth."""
    _json(data)
    return loads(data.decode(), same_value)
