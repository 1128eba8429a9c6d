"""Saying what a long wait is for."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

PATIENCE = 2.0
"""The seconds that may pass with no word."""


@contextmanager
def waiting(what: str) -> Iterator[None]:
    """Log `what` if the block turns out to be slow. The command shows such records."""
    timer = threading.Timer(PATIENCE, logging.getLogger("surefit").info, ["%s ...", what])
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
