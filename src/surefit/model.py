"""The seam between the retry rules and whatever answers."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Generator

from surefit.base.jsontext import Json, Schema
from surefit.exchange import Form, Message, Mode, Reply, Request


class Abilities:
    """All that deciding needs to know of a model. It takes no key and no weights, and sends nothing."""

    name: str
    base_url: str | None = None
    traits: Json = None
    """What shapes the replies besides the name and address. A ledger reuses no reply once this has changed."""
    modes: tuple[Mode, ...] = (Mode.PROMPT,)
    """The modes worth trying, strongest first, and `AGENT` if the model calls tools."""
    max_output_tokens: int = 32_768
    thinking_tokens: int = 0
    """Room to add to the token limit for reasoning that is spent from it."""
    takes_images: bool = False

    def form(self, mode: Mode, schema: Schema) -> Form | None:
        """How to ask for `schema` in `mode`, or None where that cannot be done."""
        return Form(mode, schema)

    def has_rejected(self, form: Form) -> bool:
        """Whether an earlier reply showed that `form` will be rejected."""
        return False

    def trained_opening(self, schema: Schema) -> tuple[Message, ...] | None:
        """What precedes each input, in place of our prompt and examples, if the model was trained for one contract.

        Such a model raises `ContractError` for the schema of any other.
        """
        return None


class Model(Abilities, ABC):
    """Answers requests. Safe to share between threads and tasks.

    Whatever the retry rules can act on comes back as a `Reply` with its `Stop`. Only what no retry can
    mend, such as a bad key, raises `ProviderError`.
    """

    concurrency: int = 8
    """How many calls a batch keeps in flight unless told otherwise."""

    @abstractmethod
    def send(self, request: Request) -> Reply: ...

    async def asend(self, request: Request) -> Reply:
        return await asyncio.to_thread(self.send, request)

    def stream(self, request: Request) -> Generator[str | Reply]:
        """The answer's text in pieces, then the whole reply. Closing the generator abandons the request."""
        reply = self.send(request)
        yield from (reply.raw, reply)

    async def astream(self, request: Request) -> AsyncGenerator[str | Reply]:
        reply = await self.asend(request)
        yield reply.raw
        yield reply
