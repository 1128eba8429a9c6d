"""The file itself: transactions and locks."""

import os
import sqlite3
import time
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from surefit.base.errors import ContractError, SurefitError
from surefit.ledger.connecting import is_writable, open_copy, open_ledger, opening, try_to_begin
from surefit.ledger.forks import Link, creating

_LONGEST_NAP = 0.1  # seconds


class LedgerError(SurefitError):
    """The ledger could not be read or written, as on a full disk. What it held before is intact."""


class Database:
    """One connection, safe to share between threads and across a fork. With no path it lives in memory."""

    def __init__(self, path: str | os.PathLike[str] | None = None, *, create: bool = True) -> None:
        self.path = None if path is None else Path(path).expanduser().resolve()
        if self.path and create:
            _create_private(self.path)
        elif self.path and not self.path.exists():
            raise ContractError(f"there is no ledger at {path}")
        self._link = Link(self.path)
        self._drop = weakref.finalize(self, self._link.drop)
        with opening(path), self._link.mutex:
            self._link.db = open_ledger(self.path)

    @classmethod
    def rehearsal(cls, path: str | os.PathLike[str] | None) -> Self:
        """A throwaway copy of a ledger, or an empty one if there is none. The file is neither created nor migrated."""
        copy = cls()
        if path is not None and (file := Path(path).expanduser().resolve()).exists():
            copy._link.disconnect()
            with opening(path):
                copy._link.db = open_copy(file)
        return copy

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        with self._link.mutex:
            self._drop()

    @contextmanager
    def connection(self) -> Iterator[sqlite3.Connection]:
        """The connection, for this thread alone, with SQLite's errors turned into ours. Run no user's code inside."""
        link = self._link
        with link.mutex:
            try:
                if link.db is None:
                    if not self._drop.alive:
                        raise sqlite3.ProgrammingError("it was closed")
                    link.db = open_ledger(self.path)
                yield link.db
            except sqlite3.DatabaseError as error:
                raise LedgerError(f"cannot use the ledger {self.path or 'in memory'}: {error}") from error

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """All of the writes inside happen or none, and no other process writes meanwhile.

        It waits for another writer with the connection free, so that reads, forks and Ctrl-C are not held up.
        """
        started = time.monotonic()
        while True:
            with self.connection() as db, db:
                if try_to_begin(db, waited := time.monotonic() - started):
                    yield db
                    return
            time.sleep(min(max(waited / 2, 0.001), _LONGEST_NAP))

    def query(self, sql: str, parameters: Sequence[Any] | Mapping[str, Any] = ()) -> list[sqlite3.Row]:
        with self.connection() as db:
            return db.execute(sql, parameters).fetchall()

    @contextmanager
    def try_lock(self, name: str) -> Iterator[bool]:
        """Hold a named lock if nobody else does. The system frees it when its holder dies, so it is never stale."""
        if self.path is None:
            yield True
            return
        path = Path(f"{self.path}-{name}.lock")
        with self.transaction():  # so that the file cannot be removed between opening and locking
            lock = _lock_file(path)
        try:
            yield lock is not None
        finally:
            if lock is not None:
                with self.transaction():
                    lock.close()
                    path.unlink(missing_ok=True)

    def is_locked(self, name: str) -> bool:
        if self.path is None or not Path(f"{self.path}-{name}.lock").exists():
            return False
        if not is_writable(self.path):
            return True
        with self.try_lock(name) as is_free:
            return not is_free


def _create_private(path: Path) -> None:
    try:
        with creating:
            if not path.exists():
                path.touch(mode=0o600)  # SQLite gives its side files the same mode
    except OSError as error:
        raise ContractError(f"cannot create the ledger {path}: {error.strerror}") from error


def _lock_file(path: Path) -> sqlite3.Connection | None:
    """SQLite's own file lock works on every system, and between threads as well as processes."""
    _create_private(path)
    lock = sqlite3.connect(path, timeout=0, isolation_level=None, check_same_thread=False)
    try:
        lock.execute("PRAGMA journal_mode = OFF")
        lock.execute("BEGIN EXCLUSIVE")
    except sqlite3.OperationalError as error:
        lock.close()
        if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
            raise
        return None
    return lock
