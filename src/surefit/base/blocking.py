"""Calling the user's functions, sync or async, from either kind of code."""

import asyncio
import inspect
import os
import threading
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeAlias

from surefit.base.loop import BackgroundLoop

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
