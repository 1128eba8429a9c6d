"""Listening, and stopping without losing a request."""

import asyncio
import logging
import signal
from collections.abc import AsyncIterator, Callable
from concurrent.futures import wait
from contextlib import asynccontextmanager, closing, suppress

from aiohttp import web

from surefit.base.errors import ConfigError
from surefit.gateway.service import Gateway
from surefit.providers import transport

DRAIN_SECONDS = 120.0
_BACKLOG = 4096

_silent = logging.getLogger("surefit.gateway.http")
_silent.disabled = True  # aiohttp would log the bytes of a malformed request


@asynccontextmanager
async def listening(gateway: Gateway, host: str, port: int, hurry: asyncio.Event | None = None) -> AsyncIterator[int]:
    """Serve while the block runs, and give the port. Leaving it waits for the requests in flight, until `hurry`."""
    server = web.Server(
        gateway.handle, handler_cancellation=True, access_log=None, logger=_silent, auto_decompress=False
    )
    runner = web.ServerRunner(server, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            listener = await asyncio.get_running_loop().create_server(server, host, port, backlog=_BACKLOG)
        except OSError as error:
            raise ConfigError(f"Cannot listen on {host}, port {port}: {error.strerror}. Try another --port.") from None
        with closing(listener):
            yield listener.sockets[0].getsockname()[1]
            gateway.is_draining = True
            await _stop_accepting(listener)
        with suppress(TimeoutError):
            async with asyncio.timeout(DRAIN_SECONDS):
                while gateway.in_flight and not (hurry and hurry.is_set()):
                    await asyncio.sleep(0.05)
    finally:
        await runner.cleanup()
        await gateway.close()


async def _stop_accepting(listener: asyncio.Server) -> None:
    """asyncio neither serves nor closes a connection that it has accepted in the moment before its listener closes."""
    with suppress(NotImplementedError):  # on Windows
        for each in listener.sockets:
            listener.get_loop().remove_reader(each.fileno())
    await asyncio.sleep(0)


def run(gateway: Gateway, host: str, port: int, announce: Callable[[int], None]) -> None:
    """Serve until SIGTERM or Ctrl-C, and then drain. A second signal ends the draining."""
    stop, hurry = asyncio.Event(), asyncio.Event()

    async def serve() -> None:
        async with listening(gateway, host, port, hurry) as bound:
            announce(bound)
            await stop.wait()

    async def signalled() -> None:
        (hurry if stop.is_set() else stop).set()

    _allow_many_connections()
    signals = signal.SIGINT, signal.SIGTERM
    handlers = [signal.signal(each, lambda *_: transport.start(signalled())) for each in signals]
    try:
        serving = transport.start(serve())  # on the loop of the providers' connections, so no request changes threads
        while not wait([serving], timeout=0.5).done:  # on Windows, a wait without end would not hear Ctrl-C
            pass
        serving.result()
    finally:
        for each, handler in zip(signals, handlers, strict=True):
            signal.signal(each, handler)


def _allow_many_connections() -> None:
    """Each request in flight takes two sockets, and the usual soft limit is 1,024."""
    with suppress(ImportError, ValueError, OSError):
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = 65_536 if hard == resource.RLIM_INFINITY else min(hard, 65_536)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
