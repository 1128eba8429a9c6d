"""Opening a file as a ledger."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from surefit.base.errors import ContractError
from surefit.ledger.migrations import upgrade
from surefit.ledger.schema import APPLICATION_ID, VERSION

_BUSY_SECONDS = 600  # another process may be entering millions of rows in one transaction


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


def try_to_begin(db: sqlite3.Connection, waited: float) -> bool:
    """Begin to write, unless another connection is writing. After too long a wait, that is an error."""
    db.execute("PRAGMA busy_timeout = 0")
    try:
        db.execute("BEGIN IMMEDIATE")
    except sqlite3.OperationalError as error:
        if not error.sqlite_errorname.startswith("SQLITE_BUSY") or waited > _BUSY_SECONDS:
            raise
        return False
    finally:
        db.execute(f"PRAGMA busy_timeout = {_BUSY_SECONDS * 1000}")
    return True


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
