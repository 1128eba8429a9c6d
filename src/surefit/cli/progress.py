"""What a command shows on standard error while it works."""

from __future__ import annotations

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import timedelta
from time import monotonic
from typing import TYPE_CHECKING

from surefit.cli.app import say
from surefit.exchange.outcome import Status
from surefit.runtime.telemetry import IS_FALLBACK

if TYPE_CHECKING:
    from surefit.batch import Tally

LINE_SECONDS = 10
_FALLBACKS_SHOWN = 5


@contextmanager
def showing_log() -> Iterator[None]:
    """Say what the library waits for and warns of."""
    log, handler = logging.getLogger("surefit"), _Messages()
    level, propagates = log.level, log.propagate
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False  # a contract's file or a library may have given the root a handler
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
        log.propagate = propagates


def showing_progress() -> AbstractContextManager[Callable[[Tally], None]]:
    """A live bar on a terminal, and otherwise a plain line now and then."""
    return _bar() if sys.stderr.isatty() else _lines()


class _Messages(logging.Handler):
    """Shows the first few fallbacks. The rest are in the counts and the failures file."""

    fallbacks = 0

    def emit(self, record: logging.LogRecord) -> None:
        if hasattr(record, IS_FALLBACK):
            self.fallbacks += 1
            if self.fallbacks == _FALLBACKS_SHOWN + 1:
                say("Further fallbacks are only counted.")
            if self.fallbacks > _FALLBACKS_SHOWN:
                return
        say(record.getMessage())


class _Meter:
    """The rate of the rows that take a request, as the others would make the time left look short."""

    def __init__(self) -> None:
        self._started: float | None = None

    def describe(self, tally: Tally) -> str:
        asked = tally.done - tally.reused
        if self._started is None or (tally.reused and not asked and not tally.tokens):
            self._started = monotonic()
        parts = [f"{status.replace('_', ' ')} {tally.statuses[status]:,}" for status in shown_statuses(tally)]
        parts.append(f"{tally.tokens:,} tokens")
        if asked and (seconds := monotonic() - self._started):
            left = timedelta(seconds=round(tally.pending * seconds / asked))
            parts += [f"{asked / seconds:,.1f} rows/s", f"{left} left"]
        return ", ".join(parts)


@contextmanager
def _lines() -> Iterator[Callable[[Tally], None]]:
    meter, due = _Meter(), monotonic() + LINE_SECONDS

    def show(tally: Tally) -> None:
        nonlocal due
        text = meter.describe(tally)
        if monotonic() >= due:
            say(f"{tally.done:,}/{tally.total:,}: {text}")
            due = monotonic() + LINE_SECONDS

    yield show


@contextmanager
def _bar() -> Iterator[Callable[[Tally], None]]:
    from rich.console import Console, Group
    from rich.live import Live
    from rich.progress_bar import ProgressBar
    from rich.text import Text

    meter = _Meter()
    with Live(Text("Reading the input"), console=Console(stderr=True), transient=True, redirect_stdout=False) as live:

        def show(tally: Tally) -> None:
            text = Text(f"\n{tally.done:,}/{tally.total:,}: {meter.describe(tally)}")
            live.update(Group(ProgressBar(tally.total, tally.done), text))

        yield show


def shown_statuses(tally: Tally) -> list[Status]:
    return [status for status in Status if status is not Status.REVIEWED or tally.statuses[status]]
