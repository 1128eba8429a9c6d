"""Connections that survive a fork: each is closed before it, and opened again by whichever process next needs it."""

import os
import sqlite3
import threading
from pathlib import Path

creating = threading.Lock()
"""Held while a file is created: closing one drops the locks that SQLite holds on it in any of our threads."""
_forking = threading.Lock()


class Link:
    """A connection that is opened when it is needed, and the right to use it."""

    def __init__(self, path: Path | None) -> None:
        self.path, self.mutex = path, threading.RLock()
        self.db: sqlite3.Connection | None = None
        with _forking:
            _links.add(self)

    def disconnect(self) -> None:
        if self.db:
            self.db.close()
            self.db = None

    def drop(self) -> None:
        """For the garbage collector, which must not wait. Whoever holds the mutex by now is forking, and closes it."""
        if self.mutex.acquire(blocking=False):
            self.disconnect()
            _links.discard(self)
            self.mutex.release()


_links: set[Link] = set()
_held_for_fork: list[Link] = []


def _before_fork() -> None:
    """A child inherits SQLite's belief that it holds the file's locks, but not the locks. So nothing may be open."""
    _forking.acquire()
    for link in _links.copy():
        link.mutex.acquire()
        _held_for_fork.append(link)
        if link.path:
            link.disconnect()
    creating.acquire()


def _after_fork() -> None:
    creating.release()
    while _held_for_fork:
        _held_for_fork.pop().mutex.release()
    _forking.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
