"""Calling the user's functions, sync or async, from either kind of code."""

import asyncio
import inspect
import os
import sys
import threading
from collections import defaultdict
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Generator, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from contextvars import copy_context
from functools import cached_property, partial
from queue import SimpleQueue
from typing import Any, TypeAlias, TypeVar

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


background = BackgroundLoop("surefit-calls")
"""Sync calls and batches share it, so an async function can keep its client from one use to the next."""


def call(function: Callable[[], Any]) -> Any:
    result = function()
    return background.run(result) if inspect.isawaitable(result) else result


async def acall(function: Callable[[], Any], must_finish: bool = False) -> Any:
    result = function() if inspect.iscoroutinefunction(function) else await in_thread(function, must_finish)
    return await result if inspect.isawaitable(result) else result


def in_thread(function: Callable[[], Any], must_finish: bool = False) -> asyncio.Future[Any]:
    """It runs whether or not anyone still waits for it, but holds up the program's exit only if it `must_finish`.

    The standard pool would queue slow look-ups behind each other, and wait at exit for a model that hangs.
    """
    ending: Future[Any] = Future()
    ending.set_running_or_notify_cancel()
    work = partial(copy_context().run, _attempt, function, ending)
    if must_finish:
        threading.Thread(target=lambda: work()(), daemon=False).start()
    else:
        _idle_thread().put(work)
    return asyncio.wrap_future(ending)


_Work: TypeAlias = Callable[[], Callable[[], None]]
_idle: defaultdict[int, list[SimpleQueue[_Work]]] = defaultdict(list)
"""The inboxes of the threads that have no work, by process, since a fork inherits none of them."""


def _idle_thread() -> SimpleQueue[_Work]:
    with suppress(IndexError):
        return _idle[os.getpid()].pop()
    inbox: SimpleQueue[_Work] = SimpleQueue()
    threading.Thread(target=_serve, args=(inbox,), name="surefit", daemon=True).start()
    return inbox


def _serve(inbox: SimpleQueue[_Work]) -> None:
    while True:
        announce = inbox.get()()
        _idle[os.getpid()].append(inbox)  # first, so that the caller's next function finds this thread
        announce()
        del announce


def _attempt(function: Callable[[], Any], ending: Future[Any]) -> Callable[[], None]:
    """Run the function, and give what announces how it ended."""
    try:
        return partial(ending.set_result, function())
    except StopIteration as error:  # an asyncio future would refuse it, and never end
        failure = RuntimeError(f"{function!r} raised StopIteration").with_traceback(error.__traceback__)
        return partial(ending.set_exception, failure)
    except BaseException as error:
        return partial(ending.set_exception, error)
