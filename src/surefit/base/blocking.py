"""Calling the user's functions, sync or async, from either kind of code."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import Any


def call(function: Callable[[], Any]) -> Any:
    result = function()
    if not inspect.isawaitable(result):
        return result
    with ThreadPoolExecutor(1) as pool:  # this thread may be running a loop already, as in Jupyter
        return pool.submit(copy_context().run, asyncio.run, _awaited(result)).result()


async def acall(function: Callable[[], Any]) -> Any:
    result = function() if inspect.iscoroutinefunction(function) else await asyncio.to_thread(function)
    return await result if inspect.isawaitable(result) else result


async def _awaited(result: Awaitable[Any]) -> Any:
    return await result
