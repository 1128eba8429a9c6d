"""An event loop on a thread of its own, for sync code that may itself be running inside one, as in Jupyter."""

import asyncio
import os
import sys
import threading
from collections.abc import AsyncGenerator, Awaitable, Coroutine, Generator, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any, TypeVar

T = TypeVar("T")


class BackgroundLoop:
    """It starts at its first use, and again in a forked child, which inherits no threads."""

    _loop: asyncio.AbstractEventLoop | None
    _thread: threading.Thread | None
    _starting: threading.Lock

    def __init__(self, name: str) -> None:
        self._name = name
        self._forget()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forget)

    @property
    def loop(self) -> asyncio.AbstractEventLoop:
        if self._loop is None:
            with self._starting:
                self._loop = self._loop or self._new_loop()
        return self._loop

    def start(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        """Cancelling the future cancels the work."""
        return asyncio.run_coroutine_threadsafe(work, self.loop)

    def run(self, work: Awaitable[T]) -> T:
        with self.running(work) as ending:
            return ending.result()

    @contextmanager
    def running(self, work: Awaitable[T]) -> Iterator[Future[T]]:
        """Leaving the block early, as on Ctrl-C, cancels the work and waits while it cleans up."""
        free = self._nested if threading.current_thread() is self._thread else self  # a loop cannot wait for itself
        task: Future[asyncio.Task[Any] | None] = Future()

        async def watched() -> T:
            task.set_result(asyncio.current_task())
            return await work

        ending = free.start(watched())
        try:
            yield ending
        finally:
            if not ending.done() and (started := task.result()):
                free.loop.call_soon_threadsafe(started.cancel)
                with suppress(Exception):
                    ending.result()

    def iterate(self, items: AsyncGenerator[T]) -> Generator[T]:
        try:
            while (item := self.run(anext(items, None))) is not None:
                yield item
        finally:
            if not sys.is_finalizing():  # by then the loop's thread has stopped
                self.run(items.aclose())

    @cached_property
    def _nested(self) -> "BackgroundLoop":
        return BackgroundLoop(self._name)

    def _new_loop(self) -> asyncio.AbstractEventLoop:
        loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=_run_forever, args=(loop,), name=self._name, daemon=True)
        self._thread.start()
        return loop

    def _forget(self) -> None:
        self._loop, self._thread, self._starting = None, None, threading.Lock()


def _run_forever(loop: asyncio.AbstractEventLoop) -> None:
    # This frame also keeps the loop alive in a forked child, where finalizing it would disturb the parent's sockets.
    while True:
        # If the user's code raises these, asyncio leaves the loop. Going back in lets the task pass them on.
        with suppress(KeyboardInterrupt, SystemExit):
            return loop.run_forever()
