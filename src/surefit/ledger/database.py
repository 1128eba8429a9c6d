"""The file itself: opening, migrating, transactions and locks."""

import os
import sqlite3
import threading
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from surefit.base.errors import ContractError, SurefitError
from surefit.ledger.migrations import APPLICATION_ID, MIGRATIONS

_BUSY_SECONDS = 600  # another process may be entering millions of rows in one transaction
_creating = threading.Lock()


class LedgerError(SurefitError):
    """The ledger could not be read or written, as on a full disk. What it held before is intact."""


class Database:
    """One connection, safe to share between threads. With no path it lives in memory and touches no disk."""

    def __init__(self, path: str | os.PathLike[str] | None = None, *, create: bool = True) -> None:
        self.path = None if path is None else Path(path).expanduser().resolve()
        if self.path and create:
            _create_private(self.path)
        elif self.path and not self.path.exists():
            raise ContractError(f"there is no ledger at {path}")
        self._mutex = threading.RLock()
        try:
            self._db = sqlite3.connect(
                self.path or ":memory:", timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
            )
            self.close = weakref.finalize(self, self._db.close)
            self._prepare()
        except sqlite3.Error as error:
            raise ContractError(f"cannot open {path} as a ledger: {error}") from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _prepare(self) -> None:
        self._db.row_factory = sqlite3.Row
        self._db.execute("PRAGMA trusted_schema = OFF")
        if self._version() < len(MIGRATIONS):
            self._migrate()
        # With a write-ahead log, a commit survives a killed process without waiting for the disk.
        self._db.execute("PRAGMA synchronous = NORMAL")
        self._db.execute("PRAGMA journal_size_limit = 8000000")
        if self.path is None:
            self._db.execute("PRAGMA temp_store = MEMORY")

    def _version(self) -> int:
        application, version, tables = self._db.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if application != APPLICATION_ID and (tables or version):
            raise ContractError(f"{self.path} is another program's database, not a ledger")
        if version > len(MIGRATIONS):
            raise ContractError(
                f"{self.path} was written by a newer surefit (ledger format {version}; "
                f"this one reads up to {len(MIGRATIONS)}). Upgrade surefit, or name another ledger"
            )
        return int(version)

    def _migrate(self) -> None:
        self._use_log()
        with self.transaction() as db:
            for migration in MIGRATIONS[self._version() :]:  # read again: another process may have been first
                for statement in migration:
                    db.execute(statement)
            db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            db.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")

    def _use_log(self) -> None:
        """SQLite's busy timeout does not cover this switch, so of two new connections one must try again."""
        while True:
            try:
                self._db.execute("PRAGMA journal_mode = WAL")
                return
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                    raise

    @contextmanager
    def connection(self) -> Iterator[sqlite3.Connection]:
        """The connection, for this thread alone, with SQLite's errors turned into ours."""
        with self._mutex:
            try:
                yield self._db
            except sqlite3.DatabaseError as error:
                raise LedgerError(f"cannot use the ledger {self.path or 'in memory'}: {error}") from error

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """All of the writes inside happen or none, and no other process writes meanwhile."""
        with self.connection() as db, db:
            db.execute("BEGIN IMMEDIATE")
            yield db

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


def _create_private(path: Path) -> None:
    try:
        with _creating:  # closing a file drops the locks that SQLite holds on it in any of our threads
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
