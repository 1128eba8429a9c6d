"""The engine as a `Model`. Nothing here imports torch before the first request."""

import copy
import os
from abc import abstractmethod
from contextlib import AbstractContextManager
from functools import cached_property, lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

from surefit.base.errors import ConfigError, ContractError, ProviderError, needs_extra
from surefit.base.jsontext import Json, Schema
from surefit.base.waiting import waiting
from surefit.exchange import Form, Mode, Reply, Request
from surefit.local.forms import full_form, short_form
from surefit.local.trained import FILE, MARK, Manifest
from surefit.local.worker import Serving, Worker
from surefit.model import Abilities, Relaying, Tell

_workers: dict[tuple[object, ...], Worker] = {}


def require_torch(*others: str) -> None:
    """Call before importing it."""
    with needs_extra("local"):
        for package in ("llguidance", "torch", "transformers", *others):
            if not find_spec(package):
                raise ModuleNotFoundError(name=package)
    # torch's threads spin by default, which beside one busy process is many times slower.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")


@lru_cache(4)
def _tokenizer(name: str) -> Any:
    with waiting(f"Loading the tokenizer of {name}"):
        from surefit.local.loading import load_tokenizer

        return load_tokenizer(name)


class LocalAbilities(Abilities):
    """Needs no extra. With the `traits` of a stored job, it reads a trained model's replies without the folder."""

    modes: tuple[Mode, ...] = (Mode.SCHEMA, Mode.PROMPT)
    takes_images = True
    """Only the model's own files can tell otherwise."""

    def __init__(self, name_or_folder: str | os.PathLike[str], traits: Json = None) -> None:
        self.source = os.fspath(name_or_folder)
        self.name = f"local:{self.source}"
        self.trained: Manifest | None = None if traits else Manifest.read(self.source)
        self.traits = {"trained": self.trained.weights} if self.trained else traits

    def trained_as(self, manifest: Manifest) -> Self:
        """A copy that is asked as a model trained on `manifest` is."""
        trained = copy.copy(self)
        trained.trained, trained.traits = manifest, {"trained": manifest.weights}
        return trained

    def form(self, mode: Mode, schema: Schema) -> Form | None:
        return short_form(mode, schema) if self.traits else full_form(mode, schema)


class InProcess(LocalAbilities, Relaying):
    """A model whose weights are loaded once in a process, and answer all its callers on one thread."""

    concurrency = 64

    def __init__(self, name_or_folder: str | os.PathLike[str], *, device: str | None = None, dtype: str | None = None):
        require_torch()
        super().__init__(name_or_folder)
        self.device, self.dtype = device, dtype

    def send(self, request: Request) -> Reply:
        *_, reply = self.stream(request)
        assert isinstance(reply, Reply)
        return reply

    async def asend(self, request: Request) -> Reply:
        *_, reply = [event async for event in self.astream(request)]
        assert isinstance(reply, Reply)
        return reply

    def answering(self, request: Request, tell: Tell) -> AbstractContextManager[object]:
        # A process has one worker for these weights. A forked child gets its own, as threads are not inherited.
        key = (os.getpid(), self.source, self.device, self.dtype, self.trained and self.trained.weights)
        worker = _workers.get(key) or _workers.setdefault(key, Worker(self._load))
        return worker.answering(request, tell)

    def _load(self) -> Serving:
        require_torch()  # a copy in another process has not been through __init__
        if Manifest.read(self.source) != self.trained:
            raise ProviderError(f"{self.source} has been trained anew since it was named. Make the extractor again.")
        download = "" if Path(self.source).is_dir() else " (the first time, it is downloaded)"
        with waiting(f"Loading {self.source}{download}"):  # importing torch is much of the wait
            return self._engine()

    @abstractmethod
    def _engine(self) -> Serving: ...


class LocalModel(InProcess):
    """A causal chat model from the Hugging Face hub or a folder.

    `device` and `dtype` are torch's names, such as "cuda:1" and "float32". Left out, the fastest are chosen.
    """

    def __init__(self, name_or_folder: str | os.PathLike[str], *, device: str | None = None, dtype: str | None = None):
        super().__init__(name_or_folder, device=device, dtype=dtype)
        if self.trained and self.trained.fields:
            raise ConfigError(f"{self.source} holds an encoder. Name it as {self.name}, or with an EncoderModel.")

    def form(self, mode: Mode, schema: Schema) -> Form | None:
        from surefit.local.grammar import compiles

        form = super().form(mode, schema)
        return form if form and (mode is Mode.PROMPT or compiles(form.schema)) else None

    @cached_property
    def takes_images(self) -> bool:  # type: ignore[override]
        with waiting(f"Finding out whether {self.source} takes images"):
            from surefit.local.loading import sees

            return sees(self.source)

    def count_tokens(self, request: Request) -> int:
        if any(message.images for message in request.messages):
            return super().count_tokens(request)
        tokenizer = _tokenizer(self.source)
        from surefit.local.chat import render

        return len(tokenizer.encode(render(tokenizer, request.messages), add_special_tokens=False, verbose=False))

    def _engine(self) -> Serving:
        from surefit.local.loading import load_engine

        engine = load_engine(self.source, self.device, self.dtype)
        if self.trained is None and hasattr(engine.network.model.config, MARK):
            raise ContractError(f"{self.source} was trained by surefit. Name a folder that holds its {FILE} too.")
        return engine
