"""Calling the user's functions, sync or async, from either kind of code."""

import asyncio
import inspect
import os
import sys
import threading
from collections import defaultdict, deque
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Generator, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from functools import cached_property, partial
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
    """Run a function on a worker thread. Only one that `must_finish` holds up the program's exit.

    The standard pool would queue slow look-ups behind a few threads, and wait at exit for a model that hangs.
    """
    ending: Future[Any] = Future()
    if must_finish:
        ending.set_running_or_notify_cancel()  # so that it runs even if nobody waits for it any more
    _pools[os.getpid(), must_finish].submit(partial(copy_context().run, _attempt, function, ending), must_finish)
    return asyncio.wrap_future(ending)


MOST_THREADS = 512
"""Further functions wait for one of these to be free."""
_IDLE_SECONDS = 60.0
_Work: TypeAlias = Callable[[], Callable[[], None]]
_is_on_a_worker = ContextVar("is_on_a_worker", default=False)


class _Pool:
    """Threads that start as they are needed, and end when they are not."""

    def __init__(self) -> None:
        self._waiting: deque[_Work] = deque()
        self._changed = threading.Condition()
        self._threads = self._free = 0

    def submit(self, work: _Work, must_finish: bool) -> None:
        with self._changed:
            # A worker may be waiting for this, so that behind the others it would wait for ever.
            is_nested = _is_on_a_worker.get()
            if len(self._waiting) >= self._free and (self._threads < MOST_THREADS or is_nested):
                threading.Thread(
                    target=self._serve, args=(must_finish,), name="surefit", daemon=not must_finish
                ).start()
                self._threads, self._free = self._threads + 1, self._free + 1
            (self._waiting.appendleft if is_nested else self._waiting.append)(work)
            self._changed.notify()

    def _serve(self, must_finish: bool) -> None:
        while True:
            with self._changed:
                has_work = self._changed.wait_for(lambda: self._waiting, 0 if must_finish else _IDLE_SECONDS)
                self._free -= 1
                if not has_work:
                    self._threads -= 1
                    return
                work = self._waiting.popleft()
            announce = work()
            with self._changed:  # first, so that the caller's next function finds this thread
                self._free += 1
            announce()
            del work, announce


_pools: defaultdict[tuple[int, bool], _Pool] = defaultdict(_Pool)
"""By process, since a fork inherits no threads."""


def _attempt(function: Callable[[], Any], ending: Future[Any]) -> Callable[[], None]:
    """Run the function, and give what announces how it ended."""
    if not (ending.running() or ending.set_running_or_notify_cancel()):  # its caller left while it waited
        return lambda: None
    _is_on_a_worker.set(True)
    try:
        return partial(ending.set_result, function())
    except StopIteration as error:  # an asyncio future would refuse it, and never end
        failure = RuntimeError(f"{function!r} raised StopIteration").with_traceback(error.__traceback__)
        return partial(ending.set_exception, failure)
    except BaseException as error:
        return partial(ending.set_exception, error)
