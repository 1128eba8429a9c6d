"""One pool of connections for the process, on an event loop of its own.

Every caller hands its exchange to that loop. So a sync call works inside a running loop, connections outlive each
`asyncio.run`, and nobody has anything to close.
"""

from __future__ import annotations

import asyncio
import atexit
import os
import threading
from collections.abc import Callable, Coroutine, Mapping
from concurrent.futures import Future
from contextlib import suppress
from contextvars import copy_context
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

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


class Receiver(Protocol):
    def begin(self, status: int, headers: Mapping[str, str]) -> None: ...

    def feed(self, chunk: bytes) -> None: ...


class _Pool:
    def __init__(self) -> None:
        import aiohttp

        async def open_session() -> ClientSession:
            return aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0),
                cookie_jar=aiohttp.DummyCookieJar(),  # endpoints with different keys share the pool
                timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS),
            )

        self.loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._run, name="surefit-http", daemon=True)
        self._thread.start()
        self.session = asyncio.run_coroutine_threadsafe(open_session(), self.loop).result()

    def _run(self) -> None:
        # This frame keeps the pool alive in a forked child, where finalizing it would disturb the parent's sockets.
        self.loop.run_forever()

    def close(self) -> None:
        asyncio.run_coroutine_threadsafe(self._wind_down(), self.loop).result()
        self.loop.call_soon_threadsafe(self.loop.stop)
        self._thread.join()
        self.loop.close()

    async def _wind_down(self) -> None:
        exchanges = asyncio.all_tasks() - {asyncio.current_task()}
        for exchange in exchanges:
            exchange.cancel()
        await asyncio.gather(*exchanges, return_exceptions=True)
        await self.session.close()


_pool: _Pool | None = None
_lock = threading.Lock()


def _current() -> _Pool:
    global _pool
    if _pool is None:
        with _lock:
            _pool = _pool or _Pool()
    return _pool


def _forget() -> None:
    global _pool, _lock
    _pool, _lock = None, threading.Lock()


@atexit.register
def _close() -> None:
    if _pool:
        _pool.close()
        _forget()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget)


def start(exchange: Callable[[], Coroutine[Any, Any, T]]) -> Future[T]:
    """Run `exchange` on the pool's loop. Cancelling the future closes its connection."""
    loop = _current().loop
    return asyncio.run_coroutine_threadsafe(exchange(), loop)


async def run(exchange: Callable[[], Coroutine[Any, Any, T]]) -> T:
    """Await `exchange` on the pool's loop, for much less CPU than awaiting `start` takes under load."""
    pool, caller, context = _current().loop, asyncio.get_running_loop(), copy_context()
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


async def post(url: str, headers: Mapping[str, str], data: bytes, proxy: str | None, receiver: Receiver) -> None:
    """Give `receiver` the response as it arrives. Only for a coroutine that `start` or `run` runs."""
    import aiohttp

    size = 0
    try:
        request = _current().session.post(url, headers=headers, data=data, proxy=proxy, allow_redirects=False)
        async with request as response:
            receiver.begin(response.status, response.headers)
            while chunk := await response.content.readany():
                if (size := size + len(chunk)) > MAX_BYTES:
                    raise TooLarge(f"the response is larger than {MAX_BYTES >> 20} MiB")
                receiver.feed(chunk)
        return
    except aiohttp.ClientConnectorCertificateError as error:
        failure: Exception = ProviderError(f"its certificate was refused: {error.certificate_error}")
    except aiohttp.ClientResponseError as error:  # its own text would show the proxy's password
        failure = ConnectionLost(f"{type(error).__name__}: {error.status} {error.message}")
    except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
        failure = ConnectionLost(f"{type(error).__name__}: {error}")
    raise failure  # outside the handler: aiohttp's exceptions hold the request's headers
