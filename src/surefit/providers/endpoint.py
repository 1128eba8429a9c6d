"""A model behind an HTTP API, and what it can be asked, which its name alone tells."""

from __future__ import annotations

import asyncio
import json
import os
import re
from collections.abc import AsyncGenerator, Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import partial
from typing import Any, Self

from surefit.base.errors import ContractError
from surefit.base.jsontext import Json, Schema, dumps, sha256
from surefit.dialects import PLAIN, Dialect, adapt
from surefit.exchange import Form, Mode, Reply, Request
from surefit.model import Abilities, Relaying, Tell, guess_tokens
from surefit.providers import transport
from surefit.providers.client import Client, FoundOllama
from surefit.providers.images import ImageLimits
from surefit.providers.prices import Tariff
from surefit.providers.profiles import PROFILES, REPLY_NEUTRAL, Profile, profile_for
from surefit.providers.secrets import Secret
from surefit.providers.wire import TokenCounts, offered


class ServedAbilities(Abilities):
    """Takes the arguments of `Endpoint` that bear on what is asked. It needs no key and no address."""

    def __init__(
        self, spec: str, *, base_url: str | None = None, profile: Profile | None = None, **overrides: Any
    ) -> None:
        self.name = spec
        self.profile = profile_for(spec, base_url, profile, overrides)
        usual = profile_for(spec, base_url, None, {}) if spec.partition(":")[0] in PROFILES else Profile()
        self.traits = _departures(self.profile, usual) or None
        self.modes = self.profile.modes
        self.max_output_tokens = self.profile.max_output_tokens
        self.thinking_tokens = self.profile.thinking_tokens
        self.takes_images = self.profile.takes_images
        self.currency = self.profile.currency

    def count_tokens(self, request: Request) -> int:
        """Hosted providers also bill for the schema beside the messages, where others only mask by it."""
        is_billed = request.mode is Mode.SCHEMA and self.profile.needs_key
        tools = (request.answer,) if is_billed else offered(request)
        beside = "".join(tool.description + dumps(tool.form.schema) for tool in tools)
        return super().count_tokens(request) + guess_tokens(beside)

    def price(self, input_tokens: int, output_tokens: int, cached_tokens: int = 0) -> float | None:
        tariff = Tariff(self.name.partition(":")[2].strip(), self.profile.price_list, self.profile.prices)
        return tariff.cost(TokenCounts(input_tokens, output_tokens, cached_tokens))

    def form(self, mode: Mode, schema: Schema) -> Form | None:
        profile = self.profile
        if mode in (Mode.JSON, Mode.PROMPT):
            return adapt(schema, PLAIN, mode, object_root=mode is Mode.JSON)
        if mode is Mode.SCHEMA:
            return adapt(schema, profile.dialect, mode, object_root=profile.object_root)
        form = adapt(schema, profile.dialect, mode, object_root=True) if mode in profile.dialect_tools else None
        return form or adapt(schema, profile.tool_dialect, mode, object_root=True)


def _departures(profile: Profile, usual: Profile) -> dict[str, Json]:
    """Only the user's own choices count, so that a release with better defaults discards no paid reply."""
    return {
        name: _in_order(value)
        for name, value in vars(profile).items()
        if name not in REPLY_NEUTRAL and value != getattr(usual, name)
    }


def _in_order(value: object) -> Json:
    """JSON that is the same in every process, however the value was written."""
    match value:
        case Dialect() | ImageLimits():
            return _in_order(asdict(value))
        case Mapping():
            return {str(key): _in_order(value[key]) for key in sorted(value, key=str)}
        case frozenset() | set():
            return sorted(value)
        case list() | tuple():
            return [_in_order(item) for item in value]
    return value


_ACCESS = ("base_url", "bare_path", "key_variables", "needs_key", "key_header", "headers")
_NAME_OF_SECRET = re.compile(r"(?i)key|token|auth|secret|cookie|password|sig")
_CREDENTIALS = re.compile(r"@|[?&](?!api-version=)")


class Endpoint(ServedAbilities, Relaying):
    """`Endpoint("deepseek:deepseek-flash")`: a provider's prefix and its name for the model.

    `timeout` bounds one whole exchange, in seconds. Any further keyword replaces that field of the prefix's `Profile`,
    or of `profile` if one is given.
    """

    def __init__(
        self,
        spec: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        timeout: float = 600,
        profile: Profile | None = None,
        **overrides: Any,
    ) -> None:
        if not timeout > 0:
            raise ContractError(f"timeout must be a positive number of seconds, not {timeout!r}")
        super().__init__(spec, base_url=base_url, profile=profile, **overrides)
        has_own_parameters = "parameters" in overrides or "parameters" in (self.traits or ())
        self.client = Client(spec, self.profile, base_url, api_key, timeout, has_own_parameters)
        self._given = base_url, api_key, timeout
        self.base_url = self.client.address.public
        self.concurrency = self.profile.concurrency
        self.account = sha256(self.client.address.headers)[:16]
        self._recall_limits()

    def __repr__(self) -> str:
        return f"Endpoint({self.name!r}, base_url={self.base_url!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickled by its arguments, so a key from the environment is read again where it is unpickled."""
        base_url, api_key, timeout = self._given
        base_url, headers = base_url or self.profile.base_url or "", dict(self.profile.headers)
        options: dict[str, Any] = {"api_key": api_key, "base_url": base_url, "headers": headers}
        is_secret = {
            "api_key": api_key,
            "base_url": _CREDENTIALS.search(base_url),
            "headers": any(map(_NAME_OF_SECRET.search, headers)),
        }
        hidden = {name: options.pop(name) for name in is_secret if is_secret[name]}
        options |= {"timeout": timeout, "profile": replace(self.profile, base_url=None, headers={})}
        return _rebuild, (type(self), self.name, options, list(hidden), Secret(json.dumps(hidden)))

    def moved(self, base_url: str | None, api_key: str | None) -> Self:
        """The same model at another address, or with another key."""
        if not (base_url or api_key):
            return self
        url, key, timeout = self._given
        return type(self)(
            self.name, base_url=base_url or url, api_key=api_key or key, timeout=timeout, profile=self.profile
        )

    def beside(self, spec: str) -> Endpoint:
        """Another model of the same provider, at this address and with this key."""
        url, key, timeout = self._given
        usual = profile_for(spec, url, None, {}) if spec.partition(":")[0] in PROFILES else self.profile
        profile = replace(usual, **{name: getattr(self.profile, name) for name in _ACCESS})
        return Endpoint(spec, base_url=url, api_key=key, timeout=timeout, profile=profile)

    def has_rejected(self, form: Form) -> bool:
        return self.client.memory.has_rejected(form)

    def send(self, request: Request) -> Reply:
        return transport.wait(self._exchange(request))

    async def asend(self, request: Request) -> Reply:
        return await transport.run(partial(self._exchange, request))

    @contextmanager
    def answering(self, request: Request, tell: Tell) -> Iterator[None]:
        def end(ended: Future[Reply]) -> None:
            if not ended.cancelled():
                tell(ended.exception() or ended.result())

        exchange = transport.start(self._exchange(request, tell))
        exchange.add_done_callback(end)
        try:
            yield
        finally:
            exchange.cancel()

    def astream(self, request: Request) -> AsyncGenerator[str | Reply]:
        return self._unrelayed(request) if transport.is_on_loop() else super().astream(request)

    async def _unrelayed(self, request: Request) -> AsyncGenerator[str | Reply]:
        """The gateway runs on the connections' own loop, where a relay would cost each of its streams 5 KB."""
        pieces: list[str] = []
        news = asyncio.Event()

        def emit(piece: str) -> None:
            pieces.append(piece)
            news.set()

        exchange = asyncio.create_task(self._exchange(request, emit))
        exchange.add_done_callback(lambda _: news.set())
        try:
            while pieces or not exchange.done():
                await news.wait()
                news.clear()
                arrived, pieces = pieces, []
                for piece in arrived:
                    yield piece
            yield exchange.result()
        finally:
            if not exchange.cancel() and not exchange.cancelled():
                exchange.exception()  # seen, in case the caller has left

    async def _exchange(self, request: Request, emit: Callable[[str], None] | None = None) -> Reply:
        try:
            reply = await self.client.exchange(request, emit)
        except FoundOllama:
            self.client = client = await self.client.for_ollama()
            reply = await client.exchange(request, emit)
        self._recall_limits()
        return reply

    def _recall_limits(self) -> None:
        memory = self.client.memory
        self.max_output_tokens = memory.latest.cap if memory.latest else self.profile.max_output_tokens
        self.thinking_tokens = max(self.profile.thinking_tokens, memory.thinking_room)


def _rebuild(kind: type[Endpoint], spec: str, options: dict[str, Any], hidden: list[str], secret: Secret) -> Endpoint:
    if secret.text or not hidden:
        return kind(spec, **options, **json.loads(secret.text or "{}"))
    variables, home = options["profile"].key_variables, PROFILES.get(spec.partition(":")[0], Profile()).base_url
    # The environment's key may stand in for a lost one, but a vendor's own must not go to another address.
    if hidden == ["api_key"] and home in (None, options["base_url"]) and any(map(os.environ.get, variables)):
        return kind(spec, **options)
    raise ContractError(
        f"A pickle holds no secrets, so {spec} has lost its {' and '.join(hidden)}. Make the endpoint anew. "
        "To save one, let it read its key from the environment: see key_variables=."
    )
