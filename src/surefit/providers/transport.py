"""One pool of connections for the process, on an event loop of its own.

Every caller hands its exchange to that loop. So a sync call works inside a running loop, connections outlive each
`asyncio.run`, and nobody has anything to close. Requests go straight to aiohttp's connections, as its sessions would
double their cost for redirects and cookies, which are not wanted.
"""

from __future__ import annotations

import asyncio
import atexit
import math
import os
import re
from collections.abc import Callable, Coroutine, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from contextvars import copy_context
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Protocol, TypeVar
from weakref import WeakSet

from surefit.base.blocking import BackgroundLoop
from surefit.base.errors import ProviderError

if TYPE_CHECKING:
    from aiohttp import ClientRequest, ClientTimeout, TCPConnector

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
_pool: tuple[TCPConnector, asyncio.Task[None]] | None = None


def _connector() -> TCPConnector:
    global _pool
    if _pool is None:
        import aiohttp

        connector = aiohttp.TCPConnector(limit=0)
        _pool = connector, asyncio.create_task(_hold(connector))
    return _pool[0]


async def _hold(connector: TCPConnector) -> None:
    """Ties the pool to the loop. So it lives on in a forked child, where closing it would disturb the parent."""
    async with connector:
        await asyncio.sleep(math.inf)


def _forget() -> None:
    global _pool
    _pool = None
    _route.cache_clear()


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


def is_on_loop() -> bool:
    with suppress(RuntimeError):  # no loop is running
        return asyncio.get_running_loop() is _background.loop
    return False


def wait(exchange: Coroutine[Any, Any, T]) -> T:
    return _background.run(exchange)


async def run(exchange: Callable[[], Coroutine[Any, Any, T]]) -> T:
    """Await `exchange` on the pool's loop, for much less CPU than awaiting `start` takes under load."""
    pool, caller, context = _background.loop, asyncio.get_running_loop(), copy_context()
    if caller is pool:
        return await exchange()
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


class _Route:
    """What the requests to one address with the same headers have in common."""

    def __init__(self, method: str, url: str, headers: Sequence[tuple[str, str]], proxy: str | None) -> None:
        import aiohttp
        from yarl import URL

        self.timeout: ClientTimeout = aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS)
        via = URL(proxy) if proxy else None
        self.request: ClientRequest = aiohttp.ClientRequest(method, URL(url), headers=headers, proxy=via)
        self.request.headers.pop("Content-Length", None)
        self._head = b""

    def head(self, length: int) -> bytes:
        """Only once connected, which adds a proxy's credentials."""
        if not self._head:
            request, url = self.request, self.request.url
            target = url if request.proxy and not request.is_ssl() else url.raw_path_qs
            lines = [f"{request.method} {target} HTTP/1.1", *map(": ".join, request.headers.items()), ""]
            if re.search(r"[\x00-\x08\n-\x1f\x7f]", "".join(lines)):
                raise ProviderError("one of its headers holds a line break or another control character")
            self._head = "\r\n".join(lines).encode()
        return b"%bContent-Length: %d\r\n\r\n" % (self._head, length)


_route = lru_cache(maxsize=256)(_Route)
_parsing: WeakSet[Any] = WeakSet()


async def _exchange(protocol: Any, request: bytes, sink: ResponseSink, most_bytes: int) -> None:
    if not protocol.is_connected():
        raise ConnectionResetError("the server closed the connection")
    socket, size = protocol.transport, 0
    if protocol not in _parsing:  # one parser serves all of a connection's responses
        protocol.set_response_params(read_until_eof=True)
        _parsing.add(protocol)
    socket.write(request)
    try:
        head, body = await protocol.read()
        while 100 <= head.code < 200:  # an interim response
            head, body = await protocol.read()
        sink.begin(head.code, head.headers)
        while chunk := await body.readany():
            if (size := size + len(chunk)) > most_bytes:
                raise TooLarge(f"the response is larger than {most_bytes >> 20} MiB")
            sink.feed(chunk)
    finally:
        if not socket.is_closing() and socket.get_write_buffer_size():  # the server did not wait for the whole request
            protocol.abort()


async def send(
    method: str,
    url: str,
    headers: Mapping[str, str],
    data: bytes,
    proxy: str | None,
    sink: ResponseSink,
    most_bytes: int | None = None,
) -> None:
    """Give `sink` the response as it arrives. Only on the pool's loop."""
    import aiohttp

    try:
        route = _route(method, url, tuple(headers.items()), proxy)
        connection = await _connector().connect(route.request, [], route.timeout)
        try:
            await _exchange(connection.protocol, route.head(len(data)) + data, sink, most_bytes or MAX_BYTES)
        except BaseException:
            connection.close()
            raise
        connection.release()
        return
    except aiohttp.ClientConnectorCertificateError as error:
        failure: Exception = ProviderError(f"its certificate was refused: {error.certificate_error}")
    except aiohttp.ClientResponseError as error:  # its own text would show the proxy's password
        failure = ConnectionLost(f"{type(error).__name__}: {error.status} {error.message}")
    except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
        failure = ConnectionLost(f"{type(error).__name__}: {error}")
    raise failure  # outside the handler: aiohttp's exceptions hold the request's headers
