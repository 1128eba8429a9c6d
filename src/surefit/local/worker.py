"""The thread on which one model is loaded and run, and the calls that wait for it."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from surefit.exchange import Reply, Request

if TYPE_CHECKING:
    from surefit.local.engine import Engine

Event = str | Reply | Exception
"""A call is told its text in pieces, and then its reply or what went wrong."""


@dataclass(eq=False)
class Call:
    request: Request
    tell: Callable[[Event], None]
    abandoned: bool = False


class Worker:
    def __init__(self, name: str, device: str | None, dtype: str | None) -> None:
        self.load = partial(_load, name, device, dtype)
        self.engine: Engine | None = None
        self.waiting: deque[Call] = deque()
        self.thread = ThreadPoolExecutor(1, "surefit-local")

    @contextmanager
    def answering(self, request: Request, tell: Callable[[Event], None]) -> Iterator[None]:
        """Answer `request` alongside all others. Leaving the block abandons it."""
        call = Call(request, tell)
        try:
            self.waiting.append(call)
            self.thread.submit(self._work)
            yield
        finally:
            call.abandoned = True

    def _work(self) -> None:
        if not self.waiting:
            return
        try:
            self.engine = self.engine or self.load()
        except Exception as error:
            while self.waiting:
                self.waiting.popleft().tell(error)
        else:
            self.engine.serve(self.waiting)


def _load(name: str, device: str | None, dtype: str | None) -> "Engine":
    # Read when torch is imported. Its threads spin by default, which beside one busy process is many times slower.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    from surefit.local.loading import load

    return load(name, device, dtype)


_workers: dict[tuple[object, ...], Worker] = {}


def worker_for(name: str, device: str | None, dtype: str | None) -> Worker:
    """This process's one worker for these weights. A forked child gets its own, as threads are not inherited."""
    return _workers.setdefault((os.getpid(), name, device, dtype), Worker(name, device, dtype))
