"""What a batch shows on standard error: its progress, and its closing summary."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from time import monotonic
from typing import Any

from surefit.batch import Batch, Tally
from surefit.cli.app import say
from surefit.exchange.outcome import Status
from surefit.tables import failures_path

_LINE_SECONDS = 10
_FALLBACKS_SHOWN = 5


@contextmanager
def showing_progress() -> Iterator[Callable[[Tally], None]]:
    """A live bar on a terminal, and otherwise a plain line now and then."""
    log, handler = logging.getLogger("surefit"), _Warnings(logging.WARNING)
    log.addHandler(handler)
    try:
        with _bar() if sys.stderr.isatty() else _lines() as show:
            yield show
    finally:
        log.removeHandler(handler)


class _Warnings(logging.Handler):
    """Shows the first few fallbacks. The rest are in the counts and the failures file."""

    fallbacks = 0

    def emit(self, record: logging.LogRecord) -> None:
        if record.getMessage().startswith("fallback:"):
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
        parts = [f"{status.replace('_', ' ')} {tally.statuses[status]:,}" for status in _statuses(tally)]
        parts.append(f"{tally.tokens:,} tokens")
        if asked and (seconds := monotonic() - self._started):
            left = timedelta(seconds=round(tally.pending * seconds / asked))
            parts += [f"{asked / seconds:,.1f} rows/s", f"{left} left"]
        return ", ".join(parts)


@contextmanager
def _lines() -> Iterator[Callable[[Tally], None]]:
    meter, due = _Meter(), monotonic() + _LINE_SECONDS

    def show(tally: Tally) -> None:
        nonlocal due
        text = meter.describe(tally)
        if monotonic() >= due:
            say(f"{tally.done:,}/{tally.total:,}: {text}")
            due = monotonic() + _LINE_SECONDS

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


def _statuses(tally: Tally) -> list[Status]:
    return [status for status in Status if status is not Status.REVIEWED or tally.statuses[status]]


def deliver(batch: Batch[Any], out: Path) -> None:
    """Print the closing summary, and write both files."""
    tally = batch.tally
    reasons = ", ".join(f"{reason} {count:,}" for reason, count in tally.reasons.most_common())
    notes = {Status.FIRST_PASS: tally.repaired and f"{tally.repaired:,} repaired", Status.FALLBACK: reasons}
    counts = [(status.replace("_", " "), tally.statuses[status], notes.get(status)) for status in _statuses(tally)]
    counts += [("pending", tally.pending, None)] if tally.pending else []
    say(_count(tally.total, "row") + (f", {tally.tokens:,} tokens spent" if tally.tokens else ""))
    for name, count, note in counts:
        line = f"  {name:<10} {count:>{len(f'{tally.total:,}')},} {count / (tally.total or 1):>7.1%}"
        say(line + (f"  ({note})" if note else ""))
    if tally.pending and not tally.done:
        return  # an empty table must not replace an earlier run's
    results, failures = batch.write(out)
    say(f"Wrote {_count(results.rows, 'row')} to {out} and {_count(failures.rows, 'failure')} to {failures_path(out)}.")
    if escaped := results.escaped + failures.escaped:
        say(f"Put an apostrophe before {_count(escaped, 'cell')} that a spreadsheet would run as a formula.")


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + "s" * (number != 1)
