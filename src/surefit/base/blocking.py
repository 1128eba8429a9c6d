"""Calling the user's functions, sync or async, from either kind of code."""

import asyncio
import inspect
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import cache
from typing import Any

from surefit.base.loop import BackgroundLoop

background = BackgroundLoop("surefit-calls")
"""Sync calls and batches share it, so an async function can keep its client from one use to the next."""

_MOST_THREADS = 4096  # they start only as needed; asyncio's own pool would queue slow look-ups a few at a time


def call(function: Callable[[], Any]) -> Any:
    result = function()
    return background.run(result) if inspect.isawaitable(result) else result


async def acall(function: Callable[[], Any], shielded: bool = False) -> Any:
    """A sync function runs in a thread. `shielded` has it run there even if the caller is cancelled first."""
    if inspect.iscoroutinefunction(function):
        return await function()
    running = in_thread(function)
    result = await (asyncio.shield(running) if shielded else running)
    return await result if inspect.isawaitable(result) else result


def in_thread(function: Callable[[], Any]) -> asyncio.Future[Any]:
    return asyncio.wrap_future(_threads(os.getpid()).submit(copy_context().run, function))


@cache
def _threads(process: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_MOST_THREADS, "surefit")
