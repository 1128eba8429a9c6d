"""The thread on which one model is loaded and run, and the calls that wait for it."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Protocol

from surefit.exchange import Request
from surefit.model import Tell


@dataclass(eq=False)
class Ticket:
    request: Request
    tell: Tell
    abandoned: bool = False


class Serving(Protocol):
    def serve(self, waiting: deque[Ticket]) -> None:
        """Answer calls until none is left. More may be added meanwhile."""


class Worker:
    def __init__(self, load: Callable[[], Serving]) -> None:
        self.load = load
        self.engine: Serving | None = None
        self.waiting: deque[Ticket] = deque()
        self.thread = ThreadPoolExecutor(1, "surefit-local")

    @contextmanager
    def answering(self, request: Request, tell: Tell) -> Iterator[None]:
        """Answer `request` alongside all others. Leaving the block abandons it."""
        ticket = Ticket(request, tell)
        try:
            self.waiting.append(ticket)
            self.thread.submit(self._work)
            yield
        finally:
            ticket.abandoned = True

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
