"""Rows from any source: which reader a source needs, and the readers that are short."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import IO, Any, TypeAlias

from surefit.base.errors import InputError, needs_extra
from surefit.base.jsontext import Json, decoder, same_value, show
from surefit.tables.cells import is_chat, to_json
from surefit.tables.delimited import Candidate, find_reading, read_delimited
from surefit.tables.header import LOOKAHEAD, Row, count_wanted, respell
from surefit.tables.text import File, decoded, name_of, open_bytes, read_text

Items: TypeAlias = Iterable[tuple[int, Json]]
"""Each item with its line."""

_JSON = decoder(same_value, parse_constant=lambda name: to_json(float(name)))
_BETWEEN_VALUES = re.compile(r"[\s,]*")


def json_items(text: IO[str], start: list[str], name: str, wanted: Sequence[str]) -> Items:
    """JSON Lines are streamed. An array, or objects that span lines, are read whole."""
    lines = [line for line in start if line.strip()]
    if len(lines) > 1 and _is_json(lines[0]):
        for number, line in enumerate(text, 1):
            if line.strip():
                with _json_errors(name, number):
                    item = _JSON.decode(line.rstrip())
                yield number, item
        return
    with _json_errors(name, 1):
        yield from _document_items(text.read(), wanted)


def _is_json(line: str) -> bool:
    try:
        _JSON.decode(line)
    except (ValueError, RecursionError):
        return False
    return True


def _document_items(document: str, wanted: Sequence[str]) -> Items:
    values = list(_values(document, 0))
    match values:
        case [(_, list() as items)] if not is_chat(items):
            return islice(_values(document, document.index("[") + 1), len(items))
        case [(_, dict() as wrapper)] if not count_wanted(wrapper, wanted[:1]):  # {"data": [...]}
            lists = [value for value in wrapper.values() if isinstance(value, list) and value and not is_chat(value)]
            if len(lists) == 1 and all(isinstance(item, dict) for item in lists[0]):
                return enumerate(lists[0], 1)
        case [(_, dict() as table)] if columns := _as_columns(table):
            return enumerate((dict(zip(table, cells, strict=True)) for cells in zip(*columns, strict=True)), 1)
    return values


def _as_columns(table: dict[str, Json]) -> list[list[Json]] | None:
    """`{"text": ["a", "b"]}`, or `{"text": {"0": "a", "1": "b"}}` as pandas writes by default."""
    columns = list(table.values())
    if all(isinstance(column, dict) and all(map(str.isdecimal, column)) for column in columns):
        same_rows = all(column.keys() == columns[0].keys() for column in columns)
        return [[column[key] for key in columns[0]] for column in columns] if same_rows else None
    if all(isinstance(column, list) and not is_chat(column) and len(column) == len(columns[0]) for column in columns):
        return columns
    return None


def _values(document: str, offset: int) -> Iterator[tuple[int, Json]]:
    """One JSON value after another, each with its line."""
    line, counted = 1, 0
    while (offset := _BETWEEN_VALUES.match(document, offset).end()) < len(document):  # type: ignore[union-attr]
        line, counted = line + document.count("\n", counted, offset), offset
        value, offset = _JSON.raw_decode(document, offset)
        yield line, value


@contextmanager
def _json_errors(name: str, line: int) -> Iterator[None]:
    try:
        yield
    except json.JSONDecodeError as error:
        where = f"line {line + error.lineno - 1}, column {error.colno}"
        raise InputError(f"{name}, {where}: not valid JSON: {error.msg.removesuffix(' at')}") from error
    except UnicodeError:
        raise
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name}, from line {line}: {error}") from error


TEXT_FILES = (".txt", ".text", ".md", ".markdown", ".rst", ".xml", ".log", ".srt", "")
_HIDDEN = (".", "~$", "__MACOSX", "Thumbs.db", "desktop.ini")  # how the names start that a file manager does not show


def folder_items(folder: Path, encoding: str | None, allow_outside: bool) -> Iterator[dict[str, Json]]:
    """A row for each file. What cannot be read as text here stays a path, to be read as a document or to fail."""
    root = folder.resolve()
    for name in sorted(_files_under(folder)):
        text: str | Path = folder / name
        if (folder / name).is_symlink() and (folder / name).is_file():
            _refuse_outside(folder / name, root, allow_outside, f"the link {folder / name}")
        if name.suffix.lower() in TEXT_FILES and (folder / name).is_file():
            try:
                text = read_text(folder / name, encoding)
            except InputError:
                if encoding:  # more likely the option's fault than the file's
                    raise
        yield {"id": name.as_posix(), "text": text}


def _files_under(folder: Path) -> Iterator[Path]:
    """A link to a folder counts as a file, since following it might never end."""

    def refuse(error: OSError) -> None:
        raise InputError(f"cannot read {error.filename}: {error.strerror}") from error

    for parent, folders, files in os.walk(folder, onerror=refuse):
        folders[:] = [name for name in folders if not name.startswith(_HIDDEN)]
        links = [name for name in folders if Path(parent, name).is_symlink()]
        inside = Path(parent).relative_to(folder)
        yield from (inside / name for name in files + links if not name.startswith(_HIDDEN))


def named_file(cell: str, folder: Path, allow_outside: bool, where: str) -> Path:
    """The file that a table in `folder` names, with links followed. It need not exist."""
    if "\0" in cell:
        raise InputError(f"{where}: {show(cell)} is no file's name")
    return _refuse_outside(folder / cell.strip().replace("\\", "/"), folder, allow_outside, f"{where}: {show(cell)}")


def _refuse_outside(path: Path, folder: Path, allow_outside: bool, name: str) -> Path:
    """The path with links followed. A table or a folder may come from a stranger, and its files go to the model."""
    path = Path(os.path.realpath(path))
    if not (allow_outside or path.is_relative_to(folder)):
        raise InputError(
            f"{name} leads to {path}, outside {folder}. "
            "If the input may name any file, allow that (allow_outside=True or --allow-outside)"
        )
    return path


Source: TypeAlias = File | Iterable[Any]
"""A file, a folder, "-", a pandas or polars frame, or strings, paths, mappings or lists of chat messages."""

_JSON_FILES = (".json", ".jsonl", ".ndjson")
_TEXT_TABLES = (".csv", ".tsv", ".txt", ".tab", *_JSON_FILES)
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_SIGNATURES = {b"PK\x03\x04": ".xlsx", b"\xd0\xcf\x11\xe0": ".xls", b"PAR1": ".parquet"}
_JSON_START = re.compile(r'\s*(\{\s*["}]|\[\s*(["{\]]|\[\s*\{))')


def name_source(source: Source) -> str:
    return name_of(source) if isinstance(source, str | PathLike) else "the input"


def read_rows(
    source: Source,
    *,
    encoding: str | None = None,
    sheet: str | None = None,
    wanted: Sequence[str] = (),
    escaped: bool = False,
    allow_outside: bool = False,
) -> Iterator[Row]:
    """Each row that has data. A bare text or chat is the cell `text`.

    `wanted` names show where the header is, and columns that match them come back in that spelling. The first of them
    shows which sheet is meant. `escaped` says that a CSV file began as ours, though Excel may have saved it since.
    """
    name = name_source(source)
    if not isinstance(source, str | PathLike):
        yield from _rows(enumerate(map(_python_item, _python_items(source)), 1), name, wanted)
    elif source != "-" and Path(source).is_dir():
        yield from _rows(enumerate(folder_items(Path(source), encoding, allow_outside), 1), name, wanted)
    else:
        with open_bytes(source) as stream:
            signed = _SIGNATURES.get(stream.read(4), "")
            stream.seek(0)
            suffix = Path(source).suffix.lower() or signed
            if suffix in WORKBOOKS:
                from surefit.tables.xlsx_read import read_workbook

                yield from read_workbook(stream, name, sheet, wanted)
            elif sheet:
                raise InputError(f"{name} is no workbook, so it has no sheet {show(sheet)}")
            elif suffix == ".parquet":
                yield from _rows(enumerate(map(to_json, _parquet_items(stream, name)), 1), name, wanted)
            elif suffix and suffix not in _TEXT_TABLES:
                raise InputError(
                    f"cannot read {name} as rows: give CSV, TSV, JSON Lines, JSON, xlsx, Parquet, .txt or a folder"
                )
            elif signed in WORKBOOKS:
                raise InputError(f"{name} is not text. If it is a workbook, end its name in {signed}")
            else:
                with decoded(stream, name, encoding) as text:
                    yield from _read_text_file(text, name, suffix, wanted, escaped)


def _rows(items: Items, name: str, wanted: Sequence[str]) -> Iterator[Row]:
    spelling = lru_cache(256)(lambda keys: respell(keys, wanted, name))
    for line, item in items:
        if isinstance(item, dict):
            yield Row(line, dict(zip(spelling(tuple(item)), item.values(), strict=True)))
        elif item is None or isinstance(item, str | Path) or is_chat(item):
            yield Row(line, {spelling(("text",))[0]: item})
        else:
            raise InputError(
                f"{name}, line {line}: expected a text, named cells or a list of chat messages, got {show(item)}"
            )


def _python_items(source: Any) -> Iterable[Any]:
    if hasattr(source, "iter_rows"):  # polars
        return source.iter_rows(named=True)  # type: ignore[no-any-return]
    if hasattr(source, "itertuples"):  # pandas
        named_index = [name for name in source.index.names if name is not None and name not in source.columns]
        frame = source.reset_index(named_index) if named_index else source
        if not frame.columns.is_unique:
            raise InputError(f"the frame has two columns of one name: {list(frame.columns)}. Rename one")
        return (dict(zip(frame.columns, row, strict=True)) for row in frame.itertuples(index=False, name=None))
    if isinstance(source, Mapping | bytes) or not isinstance(source, Iterable):
        raise InputError(f"expected a path, a frame, or a list of texts or rows, got {type(source).__name__}")
    return source


def _python_item(item: Any) -> Json:
    """A path stands for its file. Any other object's repr is no text to send to a model."""
    if isinstance(item, Mapping):
        return {str(name): cell if isinstance(cell, Path) else to_json(cell) for name, cell in item.items()}
    plain = item if isinstance(item, Path) else to_json(item)
    if isinstance(plain, str) and not isinstance(item, str):
        raise InputError(f"expected a text, a mapping or a list of chat messages, got {type(item).__name__}")
    return plain


def _parquet_items(stream: IO[bytes], name: str) -> Iterator[Any]:
    with needs_extra("tables"):
        import pyarrow.parquet

    try:
        for batch in pyarrow.parquet.ParquetFile(stream).iter_batches(4096):
            yield from batch.to_pylist()
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"{name} cannot be read as Parquet: {error}") from error


def _read_text_file(text: IO[str], name: str, suffix: str, wanted: Sequence[str], escaped: bool) -> Iterator[Row]:
    """Where the extension leaves the format open, as for standard input, the first lines settle it."""
    start = list(islice(text, LOOKAHEAD))
    text.seek(0)
    is_open = suffix in ("", ".txt")
    if suffix in _JSON_FILES or (is_open and _JSON_START.match("".join(start))):
        return _rows(json_items(text, start, name, wanted), name, wanted)
    if is_open and (reading := find_reading(start, wanted)) and not _is_table(reading, start, suffix, wanted):
        lines = ((number, line.rstrip("\r\n")) for number, line in enumerate(text, 1) if line.strip())
        return _rows(lines, name, wanted)
    return read_delimited(text, name, wanted, escaped)


def _is_table(reading: Candidate, lines: list[str], suffix: str, wanted: Sequence[str]) -> bool:
    """Prose has commas too, and may say "text". So that word alone makes no header."""
    if not reading.wanted:
        return reading.separator == "\t" or (not suffix and reading.agreement == 1)
    if reading.wanted > 1 or wanted[0] != "text":
        return True
    is_first = not "".join(lines[: reading.header]).strip()
    titles = lines[reading.header].split(reading.separator)
    if not any(title.startswith(" ") for title in titles):
        return is_first or reading.agreement == 1
    return is_first and reading.agreement == 1 and all(" " not in title.strip() for title in titles)
