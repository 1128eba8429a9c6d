"""Where the requests are sent from. This is the engine for one machine."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from typing import Any, TypeAlias

from surefit.base.blocking import background
from surefit.batch.gate import Gate, Pace
from surefit.batch.recorder import TICK, Recorder
from surefit.batch.workers import Divert, Workers
from surefit.guard.extractor import Extractor
from surefit.ledger import Pending

Engine: TypeAlias = Callable[[Extractor[Any], Iterator[Pending], Recorder, Pace], str]
"""Takes the rows as far as it can, and says why it left any pending."""

_GRACE = 10.0  # seconds; a second Ctrl-C cuts it short


def in_process(
    extractor: Extractor[Any], rows: Iterator[Pending], recorder: Recorder, pace: Pace, divert: Divert | None = None
) -> str:
    """The work runs on another thread: this one may be running a loop already, and must stay free for Ctrl-C."""
    gate = Gate(pace)
    workers = Workers(extractor.task, extractor.models, pace, gate, divert)
    with background.running(workers.work(rows, recorder)) as work:
        attend(work, recorder, lambda why: background.run(gate.stop(why)))
    return background.run(gate.why())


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
