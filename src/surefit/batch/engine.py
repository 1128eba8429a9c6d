"""Where the requests are sent from. This is the engine for one machine."""

import asyncio
import threading
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from typing import Any, TypeAlias

from surefit.batch.crew import Crew
from surefit.batch.gate import Gate, Pace
from surefit.batch.recorder import TICK, Recorder
from surefit.guard.extractor import Extractor
from surefit.ledger import Call

Engine: TypeAlias = Callable[[Extractor[Any], Iterator[Call], Recorder, Pace], str]
"""Takes the calls as far as it can, and says why it left any pending."""

_GRACE = 10.0  # seconds; a second Ctrl-C cuts it short


def in_process(extractor: Extractor[Any], calls: Iterator[Call], recorder: Recorder, pace: Pace) -> str:
    gate = Gate(pace)
    with _own_loop() as submit:
        work = submit(Crew(extractor, pace, gate).work(calls, recorder))
        attend(work, recorder, lambda why: submit(gate.stop(why)))
        return str(submit(gate.why()).result())


def attend(work: Future[None], recorder: Recorder, stop: Callable[[str], object]) -> None:
    """Write outcomes until the work ends. On Ctrl-C or a failed write, stop it and let the paid replies arrive."""
    try:
        while not wait([work], TICK).done:
            recorder.flush()
    except BaseException:
        stop("interrupted")
        wait([work], _GRACE)
        raise
    work.result()


@contextmanager
def _own_loop() -> Iterator[Callable[[Coroutine[Any, Any, Any]], Future[Any]]]:
    """A loop on another thread: this one may be running a loop already, and must stay free for Ctrl-C."""
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=_run, args=(loop,), name="surefit-batch", daemon=True)
    thread.start()
    try:
        yield lambda coroutine: asyncio.run_coroutine_threadsafe(coroutine, loop)
    finally:
        asyncio.run_coroutine_threadsafe(_cancel_others(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


def _run(loop: asyncio.AbstractEventLoop) -> None:
    while True:
        # If the user's code raises these, asyncio leaves the loop. Going back in lets the task pass them on.
        with suppress(KeyboardInterrupt, SystemExit):
            return loop.run_forever()


async def _cancel_others() -> None:
    tasks = asyncio.all_tasks() - {asyncio.current_task()}
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
