"""An extractor as a stage of a Ray Dataset."""

import warnings
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow
import ray

from surefit.base.blocking import background
from surefit.base.errors import ContractError
from surefit.base.jsontext import Json, Schema, dumps
from surefit.batch.recorder import RowRules
from surefit.batch.run import split_limits
from surefit.decide.inputs import source_of
from surefit.documents.files import identify
from surefit.documents.reader import InMemory
from surefit.exchange.outcome import Outcome
from surefit.ray.cluster import SharedJob, count_workers
from surefit.runtime.askers import Call
from surefit.runtime.extractor import Extractor
from surefit.schema import subschemas
from surefit.tables import Column, Layout
from surefit.tables.layout import ABSENT, Kind
from surefit.tables.parquet import ColumnType
from surefit.tables.rows import named_file

# A decimal's scale and a time's zone could differ from block to block, so those stay text, like lists and maps.
_TYPES = {"integer": "int64", "number": "float64", "boolean": "bool", "date": "date32"}
_OURS: dict[str, Kind] = {
    "status": "string",
    "reason": "string",
    "attempts": "integer",
    "problems": "string",
    "replies": "string",
}


def extract(
    dataset: "ray.data.Dataset",
    extractor: Extractor[Any],
    *,
    column: str = "text",
    file_column: str | None = None,
    allow_outside: bool = False,
    include_secrets: bool = False,
    workers: int | None = None,
    **options: Any,
) -> "ray.data.Dataset":
    """Each row with the contract's fields, `status`, `reason`, `attempts`, and a fallback's `problems` and `replies`.

    `options` are `Limits`, and what each worker needs, such as `num_gpus=1`. `concurrency` is each worker's; the rates
    and the budget are the whole job's.
    In place of texts, `file_column` has paths, which lie in the working folder unless `allow_outside`.
    """
    if extractor.ledger:
        raise ContractError("A stage writes no ledger. To keep one, use run_batch(..., engine=RayEngine()).")
    limits, remote = split_limits(extractor, options)
    job = SharedJob(extractor, limits, RowRules())
    Layout.of(extractor.contract, include_secrets=include_secrets).secrets.warn()
    # Workers that held every CPU would wait for ever for the tasks that read their input.
    workers, remote = count_workers(workers, remote, spare_cpus=1), {"num_cpus": 0} | remote
    if extractor.plan.tools:  # with no ledger to go on from, a block that is done again would run its tools again
        remote |= {"max_restarts": 0, "max_task_retries": 0}
    files = _Files(Path.cwd().resolve(), allow_outside) if file_column else None
    arguments = file_column or column, files, include_secrets
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "`ray_remote_args` is deprecated")  # restarts have no named parameter yet
        mapped: ray.data.Dataset = job.map(dataset, _Stage, job.block_rows, workers, fn_args=arguments, **remote)
    return mapped


class _Files(NamedTuple):
    folder: Path
    allow_outside: bool


def _input(cell: Json, files: _Files | None) -> Json:
    if files and cell:
        return identify(named_file(str(cell), *files, "the dataset"))
    return "" if cell is None else cell


class _Stage:
    def __init__(self, job: SharedJob) -> None:
        self._job = job

    def __call__(self, block: pyarrow.Table, column: str, files: _Files | None, include_secrets: bool) -> pyarrow.Table:
        if column not in block.column_names:
            raise ContractError(f"The dataset has no column {column!r}, only {block.column_names}.")
        plan = self._job.plan
        rows = (block if plan.takes_context else block.select([column])).to_pylist()
        outcomes: list[Outcome[Any] | None] = [None] * len(rows)
        workers, readings = self._job.workers(), InMemory()

        async def finish(place: int) -> None:
            source = source_of(_input(rows[place][column], files))
            outcomes[place] = await workers.outcome(Call(plan, source, rows[place], kept=readings))

        background.run(workers.each(iter(range(len(rows))), finish))
        block = block.rename_columns([_moved_aside(name, block.column_names) for name in block.column_names])
        layout = Layout.of(plan.contract, [*block.column_names, *_OURS], include_secrets=include_secrets)
        for name, cells in (
            _fields(layout, outcomes, _is_open(plan.contract.outline)) | _endings(layout, outcomes)
        ).items():
            block = block.append_column(name, cells)
        return block


def _moved_aside(name: str, names: list[str]) -> str:
    """A free name for an input's column that has one of ours, as after another stage."""
    if name in _OURS:
        while name in names:
            name = f"input.{name}"
    return name


def _is_open(schema: Schema) -> bool:
    """Whether a value may have keys that are not listed. Then every block needs their column, or a reader drops it."""
    objects = (node for node in subschemas(schema) if "properties" in node)
    return any(node.get("additionalProperties") is not False or "patternProperties" in node for node in objects)


def _fields(layout: Layout, outcomes: list[Outcome[Any] | None], is_open: bool) -> dict[str, pyarrow.Array]:
    rows = [_cells(layout, layout.secrets.remove(each.value)) if each and each.has_value else {} for each in outcomes]
    columns = layout.columns + [layout.other] * (is_open or any(layout.other.name in row for row in rows))
    return {column.name: _array(column, [row.get(column.name) for row in rows]) for column in columns}


def _cells(layout: Layout, value: Json) -> dict[str, Json]:
    parts = ((column, part) for column, part in layout.parts(value) if part is not None and part is not ABSENT)
    return {column.name: dumps(part) if column.kind == "json" else part for column, part in parts}


def _array(column: Column, cells: list[Json]) -> pyarrow.Array:
    fit = ColumnType(column.kind if column.kind in _TYPES else "string")
    fit.see(cells)
    return pyarrow.array(fit.convert(cells), _TYPES.get(fit.kind, "string"))


def _endings(layout: Layout, outcomes: list[Outcome[Any] | None]) -> dict[str, pyarrow.Array]:
    rows = [_ending(layout, outcome) if outcome else {"status": "pending"} for outcome in outcomes]
    return {name: _array(Column(name, kind), [row.get(name) for row in rows]) for name, kind in _OURS.items()}


def _ending(layout: Layout, outcome: Outcome[Any]) -> dict[str, Json]:
    ending = {"status": outcome.status.value, "attempts": len(outcome.attempts)}
    if outcome.reason is None:
        return ending
    raw = [attempt.reply.raw for attempt in outcome.attempts if attempt.problems]
    problems, replies = layout.secrets.failure(outcome.problems, raw)
    shown = {"problems": "\n".join(map(str, problems)), "replies": dumps(list(replies))}
    return ending | {"reason": outcome.reason.value} | shown
