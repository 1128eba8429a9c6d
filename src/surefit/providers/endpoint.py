"""A model behind an HTTP API."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from surefit.base.errors import ContractError
from surefit.exchange import Form, Reply, Request
from surefit.model import Relaying, Tell
from surefit.providers import transport
from surefit.providers.abilities import ServedAbilities
from surefit.providers.client import Client
from surefit.providers.profiles import Profile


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
        self._client = Client(spec, self.profile, base_url, api_key, timeout)
        self._rebuild = partial(
            type(self), spec, base_url=base_url, api_key=api_key, timeout=timeout, profile=self.profile
        )
        self.base_url = self._client.address.public
        self.concurrency = self.profile.concurrency

    def __repr__(self) -> str:
        return f"Endpoint({self.name!r}, base_url={self.base_url!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickled by its arguments, so a key from the environment is read again where it is unpickled."""
        return self._rebuild, ()

    def has_rejected(self, form: Form) -> bool:
        return self._client.memory.has_rejected(form)

    def send(self, request: Request) -> Reply:
        return transport.wait(self._exchange(request))

    async def asend(self, request: Request) -> Reply:
        return await transport.run(partial(self._exchange, request))

    @contextmanager
    def answering(self, request: Request, tell: Tell) -> Iterator[None]:
        exchange = transport.start(self._exchange(request, tell))
        exchange.add_done_callback(lambda ended: ended.cancelled() or tell(ended.exception() or ended.result()))
        try:
            yield
        finally:
            exchange.cancel()

    async def _exchange(self, request: Request, emit: Callable[[str], None] | None = None) -> Reply:
        reply = await self._client.exchange(request, emit)
        self.max_output_tokens = self._client.memory.tuning.cap
        return reply
