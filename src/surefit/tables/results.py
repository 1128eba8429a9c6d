"""What a batch hands back: the table of values and the list of failures."""

import os
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from surefit.base.errors import ContractError, needs_extra
from surefit.base.jsontext import Json, dumps
from surefit.base.problems import Problem
from surefit.tables.columns import ABSENT, Column
from surefit.tables.layout import Layout
from surefit.tables.text import File
from surefit.tables.typed import build_frame
from surefit.tables.writers import JSON_FORMATS, Written, format_of, write_table

_FAILURE_COLUMNS = ("id", "reason", "problems", "replies")


class Result(NamedTuple):
    id: Json
    status: str
    value: Json
    cells: Mapping[str, Json]
    """The input's row."""


class Failure(NamedTuple):
    id: Json
    reason: str
    problems: Sequence[Problem]
    replies: Sequence[str]
    cells: Mapping[str, Json]
    """The input's row."""


def write_results(path: File, layout: Layout, results: Iterable[Result]) -> Written:
    """In JSON, `id`, `status` and `value`. In a table, the input's columns, the value's, and the status."""
    suffix = format_of(path)
    if suffix in JSON_FORMATS:
        return write_table(path, (), ({"id": row.id, "status": row.status, "value": row.value} for row in results))
    flatten = _parquet_cells if suffix == ".parquet" else Layout.flatten
    return write_table(path, _columns(layout), (_row(layout, row, flatten(layout, row.value)) for row in results))


def to_frame(layout: Layout, results: Iterable[Result]) -> Any:
    """The table of `write_results` as a pandas frame, with lists and maps as Python's own."""
    rows = [_row(layout, row, _plain_cells(layout, row.value)) for row in results]
    has_other = any(layout.other.name in row for row in rows)
    return build_frame(_columns(layout) + [layout.other] * has_other, rows)


def _columns(layout: Layout) -> list[Column]:
    inputs = list(layout.input_columns.values())
    inputs = inputs if "id" in inputs else ["id", *inputs]
    return [*map(Column, inputs), *layout.columns, Column("status", "string")]


def _row(layout: Layout, result: Result, fields: dict[str, Json]) -> dict[str, Json]:
    inputs = {title: result.cells.get(name) for name, title in layout.input_columns.items()}
    return {"id": result.id, **inputs, **fields, "status": str(result.status)}


def _plain_cells(layout: Layout, value: Json) -> dict[str, Json]:
    return {column.name: None if part is ABSENT else part for column, part in layout.parts(value)}


def _parquet_cells(layout: Layout, value: Json) -> dict[str, Json]:
    """Parquet tells null from empty text, so only a column of JSON needs quotes."""
    return {
        column.name: None if part is None or part is ABSENT else dumps(part) if column.kind == "json" else part
        for column, part in layout.parts(value)
    }


def write_failures(path: File, failures: Iterable[Failure]) -> Written:
    """Each row's `id`, `reason`, `problems` and raw `replies`, and then the input's cells."""
    as_row = _failure_record if format_of(path) in JSON_FORMATS else _failure_cells
    return write_table(path, _FAILURE_COLUMNS, map(as_row, failures))


def _failure_record(failure: Failure) -> dict[str, Json]:
    problems = [{"reason": each.reason, "path": each.path, "message": each.message} for each in failure.problems]
    record = {"id": failure.id, "reason": failure.reason, "problems": problems, "replies": list(failure.replies)}
    return record | {"input": dict(failure.cells)}


def _failure_cells(failure: Failure) -> dict[str, Json]:
    problems = "\n".join(map(str, failure.problems))
    row = {"id": failure.id, "reason": str(failure.reason), "problems": problems, "replies": list(failure.replies)}
    for name, cell in failure.cells.items():
        if name != "id" or str(cell).strip() != str(failure.id):
            while name in row:
                name = f"input.{name}"
            row[name] = cell
    return row


def failures_path(path: File) -> Path:
    """`out.failures.csv` for `out.csv`."""
    return Path(path).with_suffix(".failures" + Path(path).suffix)


def check_output(path: File, inputs: Iterable[object] = ()) -> None:
    """Refuse now what would otherwise fail, or destroy one of the `inputs`, after the requests are paid for."""
    if format_of(path) == ".parquet":
        with needs_extra("tables"):
            import pyarrow.parquet  # noqa: F401
    files = [Path(file) for file in inputs if isinstance(file, str | PathLike) and file != "-"]
    for target in (Path(path), failures_path(path)):
        try:
            _check_target(target, files)
        except OSError as error:
            raise ContractError(f"cannot write {target}: {error.strerror}") from error


def _check_target(target: Path, inputs: list[Path]) -> None:
    for file in inputs:
        if target.resolve() == file.resolve() or (target.exists() and file.exists() and target.samefile(file)):
            raise ContractError(f"writing {target} would overwrite the input {file}. Choose another name")
    if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
        raise ContractError(f"cannot write {target}: it is {'read-only' if target.is_file() else 'not a file'}")
    tempfile.TemporaryFile(dir=next(folder for folder in target.resolve().parents if folder.exists())).close()
