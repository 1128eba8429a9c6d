"""The seam between the retry rules and whatever answers."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Callable, Generator, Mapping
from contextlib import AbstractContextManager, suppress
from functools import partial
from queue import SimpleQueue
from typing import Protocol, TypeAlias

from surefit.base import blocking
from surefit.base.errors import ConfigError
from surefit.base.jsontext import Json, Schema
from surefit.exchange import Form, Message, Mode, Reply, Request

NOT_SERVED = "base_url and api_key go with a served model's name, such as compatible:NAME."
_TOKENS_IN_AN_IMAGE = 1500


def guess_tokens(text: str) -> int:
    """Three bytes to a token serves both Chinese and English with JSON in it."""
    return len(text.encode(errors="replace")) // 3


def guess_input_tokens(request: Request) -> int:
    return sum(guess_tokens(each.content) + _TOKENS_IN_AN_IMAGE * len(each.images) for each in request.messages)


class Trained(Protocol):
    """What a model that was trained for one contract remembers of that."""

    @property
    def vocabulary(self) -> Mapping[str, Mapping[str, int]]:
        """That of its labels, as a calibration counts it."""

    def covers(self, text: str) -> bool:
        """Whether it learned this input."""

    def opening(self, schema: Schema) -> tuple[Message, ...]:
        """What precedes each input, in place of our prompt and examples. Another contract is a `ContractError`."""


class Abilities:
    """All that deciding needs to know of a model. It takes no key and no weights, and sends nothing."""

    name: str
    base_url: str | None = None
    account: str = ""
    """Tells apart the keys of one address, which have rates of their own."""
    traits: Json = None
    """What shapes the replies besides the name and address. A ledger reuses no reply once this has changed."""
    modes: tuple[Mode, ...] = (Mode.PROMPT,)
    """The modes worth trying, strongest first, and `AGENT` if the model calls tools."""
    max_output_tokens: int = 32_768
    thinking_tokens: int = 0
    """Room to add to the token limit for reasoning that is spent from it."""
    takes_images: bool = False
    currency: str = "USD"
    trained: Trained | None = None

    def form(self, mode: Mode, schema: Schema) -> Form | None:
        """How to ask for `schema` in `mode`, or None where that cannot be done."""
        return Form(mode, schema)

    def has_rejected(self, form: Form) -> bool:
        """Whether an earlier reply showed that `form` will be rejected."""
        return False

    def price(self, input_tokens: int, output_tokens: int, cached_tokens: int = 0) -> float | None:
        """What a request of this size costs, where that is known."""
        return None

    def count_tokens(self, request: Request) -> int:
        """Of a request's input. Only a guess, unless the model knows its tokenizer."""
        return guess_input_tokens(request)


class Model(Abilities, ABC):
    """Answers requests. Safe to share between threads and tasks.

    Whatever the retry rules can act on comes back as a `Reply` with its `Stop`. Only what no retry can
    mend, such as a bad key, raises `ProviderError`.
    """

    concurrency: int = 8
    """How many calls a batch keeps in flight unless told otherwise."""

    def moved(self, base_url: str | None, api_key: str | None) -> "Model":
        """The same model at another address, or with another key."""
        raise ConfigError(NOT_SERVED)

    @abstractmethod
    def send(self, request: Request) -> Reply: ...

    async def asend(self, request: Request) -> Reply:
        reply: Reply = await blocking.in_thread(partial(self.send, request))
        return reply

    def stream(self, request: Request) -> Generator[str | Reply]:
        """The answer's text in pieces, then the whole reply. Closing the generator abandons the request."""
        reply = self.send(request)
        yield from (reply.raw, reply)

    async def astream(self, request: Request) -> AsyncGenerator[str | Reply]:
        reply = await self.asend(request)
        yield reply.raw
        yield reply


Tell: TypeAlias = Callable[[str | Reply | BaseException], None]
"""Takes the answer's text in pieces, and then the reply or what went wrong. Any thread may call it."""


class Relaying(Model):
    """A model that streams from another thread."""

    @abstractmethod
    def answering(self, request: Request, tell: Tell) -> AbstractContextManager[object]:
        """Start on the answer. Leaving the block abandons it."""

    def stream(self, request: Request) -> Generator[str | Reply]:
        events: SimpleQueue[str | Reply | BaseException] = SimpleQueue()
        with self.answering(request, events.put):
            while isinstance(event := events.get(), str):
                yield event
        yield _ending(event)

    async def astream(self, request: Request) -> AsyncGenerator[str | Reply]:
        events: asyncio.Queue[str | Reply | BaseException] = asyncio.Queue()
        loop = asyncio.get_running_loop()

        def tell(event: str | Reply | BaseException) -> None:
            with suppress(RuntimeError):  # the caller's loop has closed
                loop.call_soon_threadsafe(events.put_nowait, event)

        with self.answering(request, tell):
            while isinstance(event := await events.get(), str):
                yield event
        yield _ending(event)


def _ending(event: Reply | BaseException) -> Reply:
    if isinstance(event, BaseException):
        raise event
    return event
