"""The file itself: opening it, transactions and locks."""

import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any, Self

from surefit.base.errors import ContractError, SurefitError
from surefit.ledger.migrations import upgrade
from surefit.ledger.schema import APPLICATION_ID, VERSION

_BUSY_SECONDS = 600  # another process may be entering millions of rows in one transaction
_LONGEST_NAP = 0.1  # seconds
_NOTHING = nullcontext()


@contextmanager
def opening(path: object) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise ContractError(f"cannot open {path} as a ledger: {error}") from error


def open_ledger(path: Path | None) -> sqlite3.Connection:
    """In today's format: the file is migrated, or a copy of it if it is read-only."""
    if path and not is_writable(path):
        return _open_read_only(path)
    db = _connect(f"{path.as_uri()}?mode=rw" if path else ":memory:")
    try:
        if _version(db, path) < VERSION:
            _use_log(db)
            _upgrade(db, path)
        # With a write-ahead log, a commit survives a killed process without waiting for the disk.
        db.execute("PRAGMA synchronous = NORMAL")
        db.execute("PRAGMA journal_size_limit = 8000000")
        db.execute("PRAGMA cache_size = -16000")  # KB; the index of inputs is written all over
        if path is None:
            db.execute("PRAGMA temp_store = MEMORY")
    except BaseException:
        db.close()
        raise
    return db


def open_copy(path: Path) -> sqlite3.Connection:
    return _copy(_connect_read_only(path), path)


def _open_read_only(path: Path) -> sqlite3.Connection:
    db = _connect_read_only(path)
    if _version(db, path) < VERSION:
        db = _copy(db, path)
    db.execute("PRAGMA query_only = ON")
    return db


def _connect_read_only(path: Path) -> sqlite3.Connection:
    """With no log beside the file nobody is writing it, and SQLite need not make one."""
    return _connect(f"{path.as_uri()}?mode=ro" + ("" if Path(f"{path}-wal").exists() else "&immutable=1"))


def _copy(original: sqlite3.Connection, path: Path) -> sqlite3.Connection:
    """In today's format, in a nameless file that goes when it is closed. Closes the original."""
    copy = _connect("")
    with closing(original):
        original.backup(copy)
    _upgrade(copy, path)
    return copy


def is_writable(path: Path) -> bool:
    return os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)


def _connect(uri: str) -> sqlite3.Connection:
    db = sqlite3.connect(uri, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False, uri=True)
    db.row_factory = sqlite3.Row
    db.execute("PRAGMA trusted_schema = OFF")
    return db


def _version(db: sqlite3.Connection, path: Path | None) -> int:
    application, version, tables = db.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if application != APPLICATION_ID and (tables or version):
        raise ContractError(f"{path} is another program's database, not a ledger")
    if version > VERSION:
        raise ContractError(
            f"{path} was written by a newer surefit (ledger format {version}; "
            f"this one reads up to {VERSION}). Upgrade surefit, or name another ledger"
        )
    return int(version)


def _upgrade(db: sqlite3.Connection, path: Path | None) -> None:
    with db:
        db.execute("BEGIN IMMEDIATE")
        upgrade(db, _version(db, path))  # read again: another process may have been first


def _use_log(db: sqlite3.Connection) -> None:
    """SQLite's busy timeout does not cover this switch, so of two new connections one must try again."""
    while True:
        try:
            db.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise


creating = threading.Lock()
"""Held while a file is created: closing one drops the locks that SQLite holds on it in any of our threads."""
_forking = threading.Lock()


class Link:
    """A connection that is opened when it is needed, and the right to use it."""

    def __init__(self, path: Path | None) -> None:
        self.path, self.mutex = path, threading.RLock()
        self.db: sqlite3.Connection | None = None
        self.timeout: float | None = None
        """How long SQLite waits for a lock on this connection, if that has been set."""
        with _forking:
            _links.add(self)

    def disconnect(self) -> None:
        if self.db:
            self.db.close()
            self.db = self.timeout = None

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


class LedgerError(SurefitError):
    """The ledger could not be read or written, as on a full disk. What it held before is intact."""


class Busy(LedgerError):
    """Another thread or process is using the ledger, and the caller could wait no longer."""


class Closed(LedgerError):
    """The ledger was used after `close`."""


class Database:
    """One connection, safe to share between threads and across a fork. With no path it lives in memory.

    `timeout` is the most seconds that a write waits for another writer.
    """

    def __init__(
        self, path: str | os.PathLike[str] | None = None, *, create: bool = True, timeout: float = _BUSY_SECONDS
    ) -> None:
        self.timeout = timeout
        self.path = None if path is None else Path(path).expanduser().resolve()
        if self.path and create:
            _create_private(self.path)
        elif self.path and not self.path.exists():
            raise ContractError(f"there is no ledger at {path}")
        self._link = Link(self.path)
        self._drop = weakref.finalize(self, self._link.drop)
        self.folder = self.path and self.path.parent
        with opening(path), self._link.mutex:
            self._link.db = open_ledger(self.path)

    @classmethod
    def rehearsal(cls, path: str | os.PathLike[str] | None) -> Self:
        """A throwaway copy of a ledger, or an empty one if there is none. The file is neither created nor migrated."""
        copy = cls()
        if path is not None and (file := Path(path).expanduser().resolve()).exists():
            copy.folder = file.parent
            copy._link.disconnect()
            with opening(path):
                copy._link.db = open_copy(file)
        return copy

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(type(self), timeout=self.timeout), (self.path,)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        with self._link.mutex:
            self._drop()

    def limit_cache(self, kilobytes: int) -> None:
        """Keep fewer pages in memory, for a process that runs for months and mostly appends."""
        with self.connection() as db:
            db.execute(f"PRAGMA cache_size = {-kilobytes:d}")

    @contextmanager
    def connection(self, waits: bool = True) -> Iterator[sqlite3.Connection]:
        """The connection, for this thread alone, with SQLite's errors turned into ours. Run no user's code inside.

        Unless it `waits`, a lock that another thread or process holds is `Busy` at once.
        """
        link, timeout = self._link, self.timeout if waits else 0
        if not link.mutex.acquire(blocking=waits):
            raise Busy("another thread is using the ledger")
        try:
            if link.db is None:
                if not self._drop.alive:
                    raise Closed(f"cannot use the ledger {self.path or 'in memory'}: it was closed")
                link.db = open_ledger(self.path)
            if link.timeout != timeout:
                link.db.execute(f"PRAGMA busy_timeout = {round(timeout * 1000)}")
                link.timeout = timeout
            yield link.db
        except sqlite3.DatabaseError as error:
            kind = Busy if getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY") else LedgerError
            raise kind(f"cannot use the ledger {self.path or 'in memory'}: {error}") from error
        finally:
            link.mutex.release()

    @contextmanager
    def transaction(self, waits: bool = True, is_synced: bool = False) -> Iterator[sqlite3.Connection]:
        """All of the writes inside happen or none, and no other process writes meanwhile.

        It waits for another writer with the connection free, so that reads, forks and Ctrl-C are not held up.
        Any commit survives a killed process. One that `is_synced` survives a power cut too.
        """
        started, has_begun = time.monotonic(), False
        while True:
            try:
                with self._link.mutex if waits else _NOTHING, self.connection(waits=False) as db:
                    with _synced(db) if is_synced else _NOTHING, db:
                        db.execute("BEGIN IMMEDIATE")
                        has_begun = True
                        yield db
                    return
            except Busy:
                if has_begun or not waits or (waited := time.monotonic() - started) > self.timeout:
                    raise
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


@contextmanager
def _synced(db: sqlite3.Connection) -> Iterator[None]:
    db.execute("PRAGMA synchronous = FULL")
    try:
        yield
    finally:
        db.execute("PRAGMA synchronous = NORMAL")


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
