"""Writing rows in the format that a path names, whole or not at all."""

import os
import pickle
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from itertools import islice
from pathlib import Path
from typing import IO, NamedTuple, TypeAlias

from surefit.base.errors import ConfigError
from surefit.base.jsontext import Json, dumps
from surefit.tables import xlsx_write
from surefit.tables.delimited import write_delimited
from surefit.tables.layout import Column
from surefit.tables.parquet import ColumnType, write_parquet
from surefit.tables.text import File

Batch: TypeAlias = list[dict[str, Json]]

JSON_FORMATS = (".jsonl", ".ndjson", ".json")
DATABASES = (".sqlite", ".sqlite3", ".db")
_FORMATS = (*JSON_FORMATS, ".csv", ".tsv", ".xlsx", ".parquet", *DATABASES)
_BATCH_ROWS = 4096
# Python's line splitter, and many others, would cut a record at these.
_LINE_BREAKS = {"\u2028": "\\u2028", "\u2029": "\\u2029", "\x85": "\\u0085"}


class Written(NamedTuple):
    rows: int
    escaped: int
    """Cells of a CSV or TSV file that got an apostrophe, so that they do not run as formulas."""


class Table(NamedTuple):
    columns: Sequence[str | Column]
    rows: Iterable[Mapping[str, Json]]


def format_of(path: File) -> str:
    if (suffix := Path(path).suffix.lower()) not in _FORMATS:
        raise ConfigError(f"cannot write {path}: its name must end in one of {', '.join(_FORMATS)}")
    return suffix


def write_table(path: File, columns: Sequence[str | Column], rows: Iterable[Mapping[str, Json]]) -> Written:
    """Write rows of named cells. A key that is not among `columns` becomes one more column."""
    if (suffix := format_of(path)) in DATABASES:
        raise ConfigError(f"cannot write {path}: only a batch's results go to SQLite")
    with replacing(path) as draft:
        if suffix in JSON_FORMATS:
            return Written(_write_json(draft, rows, as_array=suffix == ".json"), 0)
        # A table's header, widths and types depend on every row, so the rows wait on disk.
        with tempfile.TemporaryFile(dir=draft.parent) as file:
            spool = _Spool(file, columns, rows)
            return Written(spool.count, _write_spooled(draft, suffix, spool))


def write_tables(path: File, tables: Mapping[str, Table]) -> list[Written]:
    """Write tables by name into a SQLite file, beside whatever else it holds."""
    from surefit.tables.database import TypedTable, write_database

    place = nullcontext(Path(path)) if Path(path).exists() else replacing(path)
    with naming_errors(path), place as target, ExitStack() as files:
        # The rows wait on disk, so that the file is locked only while they go in.
        spools = {
            name: _Spool(files.enter_context(tempfile.TemporaryFile(dir=target.parent)), *table)
            for name, table in tables.items()
        }
        write_database(target, [TypedTable(name, spool.types(), spool) for name, spool in spools.items()])
    return [Written(spool.count, 0) for spool in spools.values()]


@contextmanager
def naming_errors(path: File) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ConfigError(f"cannot write {path}: {error.strerror or error}") from error


@contextmanager
def replacing(path: File) -> Iterator[Path]:
    """A draft in a hidden folder of its own, which takes the place of `path` once it is complete and on disk."""
    target = Path(path).resolve()
    with naming_errors(path):
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".surefit-", dir=target.parent) as folder:
            draft = Path(folder, "draft")
            yield draft
            with draft.open("r+b") as file:
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)


def _write_json(path: Path, rows: Iterable[Mapping[str, Json]], as_array: bool) -> int:
    count = 0
    # The escape of half a surrogate pair happens to be JSON's own.
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        file.write("[" if as_array else "")
        for count, row in enumerate(rows, 1):
            line = dumps(dict(row))
            for character, escape in _LINE_BREAKS.items():
                line = line.replace(character, escape)
            file.write(f"{',' * (count > 1)}\n{line}" if as_array else line + "\n")
        file.write("\n]\n" if as_array else "")
    return count


class _Spool:
    """Rows in a private, nameless file, to be gone through more than once."""

    def __init__(self, file: IO[bytes], columns: Sequence[str | Column], rows: Iterable[Mapping[str, Json]]) -> None:
        self._file, self._batches, self.count = file, 0, 0
        self.kinds = dict(
            (column, None) if isinstance(column, str) else (column.name, column.kind) for column in columns
        )
        remaining = map(dict, rows)
        while batch := list(islice(remaining, _BATCH_ROWS)):
            self.kinds |= {name: None for row in batch for name in row if name not in self.kinds}
            pickle.dump(batch, file)
            self._batches += 1
            self.count += len(batch)

    def __iter__(self) -> Iterator[Batch]:
        self._file.seek(0)
        return (pickle.load(self._file) for _ in range(self._batches))

    def types(self) -> dict[str, ColumnType]:
        types = {name: ColumnType(kind) for name, kind in self.kinds.items()}
        for batch in self:
            for name, typed in types.items():
                typed.see(row.get(name) for row in batch)
        return types


def _write_spooled(path: Path, suffix: str, spool: _Spool) -> int:
    names = list(spool.kinds)

    def lists() -> Iterator[list[Json]]:
        return (list(map(row.get, names)) for batch in spool for row in batch)

    if suffix == ".parquet":
        write_parquet(path, spool.types(), spool)
    elif suffix == ".xlsx":
        spans = dict.fromkeys(names, 1)
        for row in lists():
            for name, cell in zip(names, row, strict=True):
                if isinstance(cell, str | list | dict):
                    spans[name] = max(spans[name], len(xlsx_write.pieces(cell)))
        xlsx_write.write_workbook(path, spool.kinds, spans, lists())
    else:
        return write_delimited(path, names, lists, "\t" if suffix == ".tsv" else ",")
    return 0
