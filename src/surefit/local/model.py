"""The engine as a `Model`. Nothing here imports torch before the first request."""

import asyncio
import os
from collections.abc import AsyncGenerator, Generator
from contextlib import suppress
from dataclasses import replace
from importlib.util import find_spec
from queue import SimpleQueue

from surefit.base.errors import needs_extra
from surefit.base.jsontext import Schema
from surefit.dialects import LLGUIDANCE, PLAIN, adapt
from surefit.exchange import Form, Mode, Reply, Request
from surefit.local.worker import Event, worker_for
from surefit.model import Model

# A mask that leaves an optional key open forces it on a model that only wanted a comma, and then forces a value.
# Asked for every key, with null for "left out", the model can decline each one.
_DIALECT = replace(LLGUIDANCE, optional_keys=False)


def local_form(mode: Mode, schema: Schema) -> Form | None:
    """How a local model is shown a schema. Needs no extra, and so cannot tell whether the grammar compiles."""
    return adapt(schema, _DIALECT if mode is Mode.SCHEMA else PLAIN, mode)


class LocalModel(Model):
    """A causal chat model from the Hugging Face hub or a folder.

    `device` and `dtype` are torch's names, such as "cuda:1" and "float32". Left out, the fastest are chosen.
    """

    modes = (Mode.SCHEMA, Mode.PROMPT)
    concurrency = 64

    def __init__(self, name_or_folder: str | os.PathLike[str], *, device: str | None = None, dtype: str | None = None):
        with needs_extra("local"):
            for package in ("llguidance", "torch", "transformers"):
                if not find_spec(package):
                    raise ModuleNotFoundError(name=package)
        self.name = f"local:{os.fspath(name_or_folder)}"
        self._arguments = (os.fspath(name_or_folder), device, dtype)

    def form(self, mode: Mode, schema: Schema) -> Form | None:
        from surefit.local.grammar import compiles

        form = local_form(mode, schema)
        return form if form and (mode is Mode.PROMPT or compiles(form.schema)) else None

    def send(self, request: Request) -> Reply:
        *_, reply = self.stream(request)
        assert isinstance(reply, Reply)
        return reply

    async def asend(self, request: Request) -> Reply:
        *_, reply = [event async for event in self.astream(request)]
        assert isinstance(reply, Reply)
        return reply

    def stream(self, request: Request) -> Generator[str | Reply]:
        events: SimpleQueue[Event] = SimpleQueue()
        with worker_for(*self._arguments).answering(request, events.put):
            while isinstance(event := events.get(), str):
                yield event
        yield _reply(event)

    async def astream(self, request: Request) -> AsyncGenerator[str | Reply]:
        events: asyncio.Queue[Event] = asyncio.Queue()
        loop = asyncio.get_running_loop()

        def tell(event: Event) -> None:
            with suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(events.put_nowait, event)

        with worker_for(*self._arguments).answering(request, tell):
            while isinstance(event := await events.get(), str):
                yield event
        yield _reply(event)


def _reply(event: Reply | Exception) -> Reply:
    if isinstance(event, Exception):
        raise event
    return event
