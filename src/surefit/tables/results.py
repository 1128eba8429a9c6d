"""What a batch hands back: the table of values and the list of failures."""

import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple, TypeVar

from surefit.base.errors import ConfigError, ContractError, needs_extra
from surefit.base.jsontext import Json, dumps, show_path
from surefit.base.paths import as_path
from surefit.base.problems import Problem
from surefit.exchange.outcome import Span
from surefit.tables.frames import build_frame
from surefit.tables.layout import ABSENT, Column, Layout
from surefit.tables.rows import read_rows
from surefit.tables.secrets import Secrets
from surefit.tables.text import File
from surefit.tables.writers import (
    DATABASES,
    JSON_FORMATS,
    Table,
    Written,
    format_of,
    naming_errors,
    write_table,
    write_tables,
)

T = TypeVar("T")

_FAILURE_COLUMNS = ("id", "reason", "problems", "replies")
_TABLE_NAMES = ("results", "failures")


class ResultRow(NamedTuple):
    id: Json
    status: str
    value: Json
    cells: Mapping[str, Json]
    """The input's row."""
    spans: Mapping[str, Span] = MappingProxyType({})
    confidence: Mapping[str, float] = MappingProxyType({})


class FailureRow(NamedTuple):
    id: Json
    reason: str
    problems: Sequence[Problem]
    replies: Sequence[str]
    cells: Mapping[str, Json]
    """The input's row."""


def write_output(
    path: File, layout: Layout, results: Iterable[ResultRow], failures: Iterable[FailureRow]
) -> tuple[Written, Written]:
    """Write the results to `path` and the failures to `failures_path(path)`, in the extension's format."""
    suffix = format_of(path)
    tables = _results_table(suffix, layout, results), _failures_table(suffix, layout, failures)
    if suffix in DATABASES:
        values, failed = write_tables(path, dict(zip(_TABLE_NAMES, tables, strict=True)))
        return values, failed
    return write_table(path, *tables[0]), write_table(failures_path(path), *tables[1])


def to_frame(layout: Layout, results: Iterable[ResultRow]) -> Any:
    """The table of results as a pandas frame, with lists and maps as Python's own."""
    rows = [_row(layout, row, _plain_cells(layout, row.value)) for row in _exploded(layout, results)]
    extra = [column for column in (layout.other, layout.confidence) if any(column.name in row for row in rows)]
    return build_frame(_columns(layout) + extra, rows)


def _results_table(suffix: str, layout: Layout, results: Iterable[ResultRow]) -> Table:
    rows = _exploded(layout, results)
    if suffix in JSON_FORMATS:
        return Table((), map(_record, rows))
    flatten = _typed_cells if suffix in (".parquet", *DATABASES) else Layout.flatten
    return Table(_columns(layout), (_row(layout, row, flatten(layout, row.value)) for row in rows))


def _exploded(layout: Layout, results: Iterable[ResultRow]) -> Iterable[ResultRow]:
    """The rows of the table, which hold no secrets."""
    if (secrets := layout.secrets).fields:
        secrets.warn()
        results = (_without(secrets, result) for result in results)
    return results if layout.exploded is None else (row for result in results for row in _items(layout, result))


def _without(secrets: Secrets, result: ResultRow) -> ResultRow:
    spans = {path: span for path, span in result.spans.items() if not secrets.touches(as_path(path).steps)}
    return result._replace(value=secrets.remove(result.value), spans=spans)


def _items(layout: Layout, result: ResultRow) -> Iterator[ResultRow]:
    spans, confidence = _by_item(layout, result.spans), _by_item(layout, result.confidence)
    for index, value in layout.explode(result.value):
        yield result._replace(
            value=value,
            spans=spans[None] | spans.get(index, {}),
            confidence=confidence[None] | confidence.get(index, {}),
        )


def _by_item(layout: Layout, by_path: Mapping[str, T]) -> dict[int | None, dict[str, T]]:
    """What belongs to each item of the exploded list, under its path in that item's row. The parent's is under None."""
    found: dict[int | None, dict[str, T]] = {None: {}}
    prefix = show_path(layout.exploded or ()) + "["
    for path, each in by_path.items():
        index, _, rest = path.removeprefix(prefix).partition("]")
        if path.startswith(prefix) and index.isdecimal():
            found.setdefault(int(index), {})[(prefix[:-1] + rest).removeprefix(".")] = each
        else:
            found[None][path] = each
    return found


def _record(result: ResultRow) -> dict[str, Json]:
    record = {"id": result.id, "status": result.status, "value": result.value}
    if result.spans:
        record["spans"] = {path: span.to_json() for path, span in result.spans.items()}
    if result.confidence:
        record["confidence"] = dict(result.confidence)
    return record


def _columns(layout: Layout) -> list[Column]:
    inputs = list(layout.input_columns.values())
    inputs = inputs if "id" in inputs else ["id", *inputs]
    return [*map(Column, inputs), *layout.columns, Column("status", "string")]


def _row(layout: Layout, result: ResultRow, fields: dict[str, Json]) -> dict[str, Json]:
    inputs = {title: result.cells.get(name) for name, title in layout.input_columns.items()}
    row = {"id": result.id, **inputs, **fields, "status": str(result.status)}
    if result.confidence:
        row[layout.confidence.name] = float(min(result.confidence.values()))
    return row


def _plain_cells(layout: Layout, value: Json) -> dict[str, Json]:
    return {column.name: None if part is ABSENT else part for column, part in layout.parts(value)}


def _typed_cells(layout: Layout, value: Json) -> dict[str, Json]:
    """Parquet and SQLite tell null from empty text, so only a column of JSON needs quotes."""
    return {
        column.name: None if part is None or part is ABSENT else dumps(part) if column.kind == "json" else part
        for column, part in layout.parts(value)
    }


def _failures_table(suffix: str, layout: Layout, failures: Iterable[FailureRow]) -> Table:
    shown = (
        FailureRow(each.id, each.reason, *layout.secrets.failure(each.problems, each.replies), each.cells)
        for each in failures
    )
    return Table(_FAILURE_COLUMNS, map(_failure_record if suffix in JSON_FORMATS else _failure_cells, shown))


def _failure_record(failure: FailureRow) -> dict[str, Json]:
    problems = [each.to_json() for each in failure.problems]
    record = {"id": failure.id, "reason": failure.reason, "problems": problems, "replies": list(failure.replies)}
    return record | {"input": dict(failure.cells)}


def _failure_cells(failure: FailureRow) -> dict[str, Json]:
    problems = "\n".join(map(str, failure.problems))
    row = {"id": failure.id, "reason": str(failure.reason), "problems": problems, "replies": list(failure.replies)}
    for name, cell in failure.cells.items():
        if name != "id" or str(cell).strip() != str(failure.id):
            while name in row:
                name = f"input.{name}"
            row[name] = cell
    return row


def failures_path(path: File) -> Path:
    """`out.failures.csv` for `out.csv`. A SQLite file holds both tables."""
    path = Path(path)
    return path if path.suffix.lower() in DATABASES else path.with_suffix(".failures" + path.suffix)


def count_results(path: File) -> int:
    """How many of its input's rows an earlier output holds. 0 if there is none, or it cannot be read."""
    try:
        if format_of(path) in DATABASES:
            from surefit.tables.database import count_ids

            return count_ids(Path(path), _TABLE_NAMES[0])
        return len({dumps(row.cells.get("id")) for row in read_rows(path, wanted=["id", "status"])})
    except (ContractError, OSError):
        return 0


def check_output(path: File, inputs: Iterable[object] = ()) -> None:
    """Refuse now what would otherwise fail, or destroy one of the `inputs`, after the requests are paid for."""
    if (suffix := format_of(path)) == ".parquet":
        with needs_extra("tables"):
            import pyarrow.parquet  # noqa: F401
    inputs = list(inputs)
    for target in (path, failures_path(path)):
        check_target(target, inputs)
    if suffix in DATABASES:
        from surefit.tables.database import check_database

        with naming_errors(path):
            check_database(Path(path), _TABLE_NAMES)


def check_target(path: File, inputs: Iterable[object] = ()) -> None:
    """Refuse a file of any format that cannot be written, or is one of the `inputs`."""
    target = Path(path)
    with naming_errors(path):
        for file in (Path(each) for each in inputs if isinstance(each, str | PathLike) and each != "-"):
            if target.resolve() == file.resolve() or (target.exists() and file.exists() and target.samefile(file)):
                raise ConfigError(f"writing {target} would overwrite the input {file}. Choose another name")
        if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
            raise ConfigError(f"cannot write {target}: it is {'read-only' if target.is_file() else 'not a file'}")
        tempfile.TemporaryFile(dir=next(folder for folder in target.resolve().parents if folder.exists())).close()
