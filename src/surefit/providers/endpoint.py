"""A model behind an HTTP API."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from surefit.base.errors import ContractError
from surefit.exchange import Form, Reply, Request
from surefit.model import Relaying, Tell
from surefit.providers import transport
from surefit.providers.abilities import ServedAbilities
from surefit.providers.client import Client
from surefit.providers.profiles import PROFILES, Profile
from surefit.providers.secrets import Secret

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
        self.client = Client(spec, self.profile, base_url, api_key, timeout)
        self._given = base_url, api_key, timeout
        self.base_url = self.client.address.public
        self.concurrency = self.profile.concurrency

    def __repr__(self) -> str:
        return f"Endpoint({self.name!r}, base_url={self.base_url!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickled by its arguments, so a key from the environment is read again where it is unpickled."""
        base_url, api_key, timeout = self._given
        parts = {"base_url": base_url or self.profile.base_url, "api_key": api_key}
        headers = {name: _hidden(name, value) for name, value in self.profile.headers.items()}
        bare = replace(self.profile, base_url=None, headers={})
        return _rebuild, (type(self), self.name, timeout, bare, headers, {k: _hidden(k, v) for k, v in parts.items()})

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

    async def _exchange(self, request: Request, emit: Callable[[str], None] | None = None) -> Reply:
        reply = await self.client.exchange(request, emit)
        self.max_output_tokens = self.client.memory.tuning.cap
        return reply


def _hidden(name: str, value: str | None) -> Secret | str | None:
    is_secret = _CREDENTIALS.search(value or "") if name == "base_url" else _NAME_OF_SECRET.search(name)
    return Secret(value) if value and is_secret else value


def _rebuild(
    kind: type[Endpoint], spec: str, timeout: float, bare: Profile, headers: dict[str, Any], parts: dict[str, Any]
) -> Endpoint:
    usual = PROFILES.get(spec.partition(":")[0], bare).base_url
    # The environment's key may stand in for a lost one, but the vendor's own must not go to another address.
    if parts["api_key"] == Secret(None) and usual in (None, parts["base_url"]):
        parts["api_key"] = None if any(map(os.environ.get, bare.key_variables)) else parts["api_key"]
    if lost := [name for name, value in (parts | headers).items() if value == Secret(None)]:
        raise ContractError(
            f"A pickle holds no secrets, so {spec} has lost its {' and '.join(lost)}. Make the endpoint anew, "
            f"or give it its key through {' or '.join(bare.key_variables) or 'key_variables='}."
        )
    headers, parts = ({k: v.text if isinstance(v, Secret) else v for k, v in each.items()} for each in (headers, parts))
    return kind(spec, timeout=timeout, profile=replace(bare, headers=headers), **parts)
