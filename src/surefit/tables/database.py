"""Tables in a SQLite file, which may hold the user's own tables too."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from surefit.base.errors import ConfigError
from surefit.base.jsontext import Json, encodable
from surefit.tables.parquet import ColumnType

_MARK = " /* written by surefit */)"
"""Ends the definition of a table that is ours to replace. Adding a column to it moves the mark, and so keeps it."""
_TYPES = {"integer": "INTEGER", "number": "REAL", "boolean": "BOOLEAN", "decimal": "DECIMAL", "date": "DATE"}
_TYPES |= {"date-time": "DATETIME", "instant": "DATETIME", "string": "TEXT"}
_EXACT_DIGITS = 15  # SQLite keeps a DECIMAL as a float
_WAIT_SECONDS = 30


class TypedTable(NamedTuple):
    name: str
    types: Mapping[str, ColumnType]
    batches: Iterable[Sequence[dict[str, Json]]]


def write_database(path: Path, tables: Iterable[TypedTable]) -> None:
    """Replace the tables in one transaction. Indexes and triggers that the user gave them are made again."""
    with _opened(path) as db, db:
        db.execute("BEGIN IMMEDIATE")
        for table in tables:
            _check_is_ours(db, path, table.name)
            attached = (
                "SELECT sql FROM sqlite_master WHERE tbl_name = ? COLLATE NOCASE AND type IN ('index', 'trigger')"
            )
            kept = db.execute(attached, (table.name,)).fetchall()
            db.execute(f"DROP TABLE IF EXISTS {table.name}")
            _create(db, table)
            for (definition,) in kept:
                db.execute(definition)


def check_database(path: Path, names: Iterable[str]) -> None:
    if path.exists():
        with _opened(path) as db:
            for name in names:
                _check_is_ours(db, path, name)


def count_ids(path: Path, name: str) -> int:
    if not path.exists():
        return 0
    with _opened(path) as db:
        return int(db.execute(f"SELECT count(DISTINCT id) FROM {name}").fetchone()[0])


@contextmanager
def _opened(path: Path) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(path, _WAIT_SECONDS, isolation_level=None)) as db:
            yield db
    except sqlite3.Error as error:
        raise OSError(error) from error


def _check_is_ours(db: sqlite3.Connection, path: Path, name: str) -> None:
    query = "SELECT type, sql FROM sqlite_master WHERE name = ? COLLATE NOCASE AND type != 'trigger'"
    for kind, definition in db.execute(query, (name,)):
        if not definition.endswith(_MARK):
            raise ConfigError(
                f"{path} has a {kind} {name} that surefit did not write, or that was altered since. "
                "Rename it, or choose another file"
            )


def _create(db: sqlite3.Connection, table: TypedTable) -> None:
    declared = [_type(typed) for typed in table.types.values()]
    columns = ", ".join(f"{name} {type}" for name, type in zip(_quoted(table.types), declared, strict=True))
    db.execute(f"CREATE TABLE {table.name} ({columns}{_MARK}")
    insert = f"INSERT INTO {table.name} VALUES ({', '.join('?' * len(declared))})"
    for batch in table.batches:
        cells = (_bound(typed, [row.get(name) for row in batch]) for name, typed in table.types.items())
        db.executemany(insert, zip(*cells, strict=True))


def _type(typed: ColumnType) -> str:
    return "TEXT" if typed.kind == "decimal" and typed.digits > _EXACT_DIGITS else _TYPES[typed.kind]


def _bound(typed: ColumnType, cells: list[Json]) -> list[Any]:
    """Dates and Decimals go as text, which the column's type turns into a number where it should."""
    values = typed.convert(cells)
    if typed.kind in ("decimal", "date", "date-time", "instant"):
        return [None if value is None else str(value) for value in values]
    return values


def _quoted(names: Iterable[str]) -> Iterator[str]:
    """SQLite takes `Note` and `note` for one name."""
    taken = set()
    for name in names:
        while name.lower() in taken:
            name += "_"
        taken.add(name.lower())
        yield '"' + encodable(name).replace('"', '""').replace("\0", " ") + '"'
