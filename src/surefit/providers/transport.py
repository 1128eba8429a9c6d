"""One pool of connections for the process, on an event loop of its own.

Every caller hands its exchange to that loop. So a sync call works inside a running loop, connections outlive each
`asyncio.run`, and nobody has anything to close.
"""

from __future__ import annotations

import asyncio
import atexit
import math
import os
from collections.abc import Callable, Coroutine, Mapping
from concurrent.futures import Future
from contextlib import suppress
from contextvars import copy_context
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from surefit.base.blocking import BackgroundLoop
from surefit.base.errors import ProviderError

if TYPE_CHECKING:
    from aiohttp import ClientSession

T = TypeVar("T")
Loop = asyncio.AbstractEventLoop

MAX_BYTES = 64 * 2**20
_CONNECT_SECONDS = 15


class ConnectionLost(Exception):
    """No whole response arrived."""


class TooLarge(Exception):
    """The response went past `MAX_BYTES`."""


class ResponseSink(Protocol):
    def begin(self, status: int, headers: Mapping[str, str]) -> None: ...

    def feed(self, chunk: bytes) -> None: ...


_background = BackgroundLoop("surefit-http")
_pool: tuple[ClientSession, asyncio.Task[None]] | None = None


def _session() -> ClientSession:
    import aiohttp

    global _pool
    if _pool is None:
        session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),  # endpoints with different keys share the pool
            timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS),
        )
        _pool = session, asyncio.create_task(_hold(session))
    return _pool[0]


async def _hold(session: ClientSession) -> None:
    """Ties the session to the loop. So it lives on in a forked child, where closing it would disturb the parent."""
    async with session:
        await asyncio.sleep(math.inf)


def _forget() -> None:
    global _pool
    _pool = None


@atexit.register
def _close() -> None:
    async def wind_down() -> None:
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    if _pool:
        wait(wind_down())
        _forget()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget)


def start(exchange: Coroutine[Any, Any, T]) -> Future[T]:
    """Run `exchange` on the pool's loop. Cancelling the future closes its connection."""
    return _background.start(exchange)


def wait(exchange: Coroutine[Any, Any, T]) -> T:
    return _background.run(exchange)


async def run(exchange: Callable[[], Coroutine[Any, Any, T]]) -> T:
    """Await `exchange` on the pool's loop, for much less CPU than awaiting `start` takes under load."""
    pool, caller, context = _background.loop, asyncio.get_running_loop(), copy_context()
    ended: asyncio.Future[asyncio.Task[T]] = caller.create_future()
    task: asyncio.Task[T] | None = None

    def begin() -> None:
        nonlocal task
        if not ended.cancelled():
            task = pool.create_task(exchange(), context=context)
            task.add_done_callback(end)

    def end(done: asyncio.Task[T]) -> None:
        if not done.cancelled():
            done.exception()  # seen, in case the caller has left
        _relay(pool, caller, lambda: None if ended.done() else ended.set_result(done))

    _relay(caller, pool, begin)
    try:
        return (await ended).result()
    except asyncio.CancelledError:
        pool.call_soon_threadsafe(lambda: task and task.cancel())
        raise


_relayed: dict[tuple[Loop, Loop], list[Callable[[], object]]] = {}


def _relay(source: Loop, target: Loop, callback: Callable[[], object]) -> None:
    """From `source`, have `target` run `callback`. One turn's callbacks go together: waking a thread is dear."""
    if (source, target) not in _relayed:
        source.call_soon(_hand_over, source, target)
    _relayed.setdefault((source, target), []).append(callback)


def _hand_over(source: Loop, target: Loop) -> None:
    callbacks = _relayed.pop((source, target))
    with suppress(RuntimeError):  # the caller's loop has closed
        target.call_soon_threadsafe(lambda: [callback() for callback in callbacks])


async def send(
    method: str,
    url: str,
    headers: Mapping[str, str],
    data: object,
    proxy: str | None,
    sink: ResponseSink,
    most_bytes: int | None = None,
) -> None:
    """Give `sink` the response as it arrives. Only on the pool's loop."""
    import aiohttp

    size, most_bytes = 0, most_bytes or MAX_BYTES
    try:
        request = _session().request(method, url, headers=headers, data=data, proxy=proxy, allow_redirects=False)
        async with request as response:
            sink.begin(response.status, response.headers)
            while chunk := await response.content.readany():
                if (size := size + len(chunk)) > most_bytes:
                    raise TooLarge(f"the response is larger than {most_bytes >> 20} MiB")
                sink.feed(chunk)
        return
    except aiohttp.ClientConnectorCertificateError as error:
        failure: Exception = ProviderError(f"its certificate was refused: {error.certificate_error}")
    except aiohttp.ClientResponseError as error:  # its own text would show the proxy's password
        failure = ConnectionLost(f"{type(error).__name__}: {error.status} {error.message}")
    except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
        failure = ConnectionLost(f"{type(error).__name__}: {error}")
    raise failure  # outside the handler: aiohttp's exceptions hold the request's headers
