"""A batch's rows on their way into the ledger."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from importlib.metadata import version
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any, TypedDict

from surefit import tables
from surefit.base import blocking
from surefit.base.errors import ContractError
from surefit.base.jsontext import sha256, show
from surefit.base.waiting import waiting
from surefit.contract import Context, Contract
from surefit.decide.call import as_instructions
from surefit.decide.options import check_positive
from surefit.decide.task import Task
from surefit.documents.files import identify, is_one_document
from surefit.exchange.outcome import Job
from surefit.ledger import Ledger, Run, submissions
from surefit.scoring import NO_VALUE, expected_in


class InputOptions(TypedDict, total=False):
    """How rows are read: see `surefit.tables.read_inputs`."""

    column: str | None
    id: str | None
    template: str | None
    file_column: str | None
    allow_outside: bool
    encoding: str | None
    sheet: str | None


def enter(
    ledger: Ledger,
    task: Task[Any],
    job: Job,
    rows: tables.Source,
    reading: InputOptions,
    expected: str | None,
    limit: int | None,
) -> Run:
    """Start a run with all its rows pending. Whatever is wrong with the input is found now, before any request."""
    check_positive("limit", limit)
    inputs: Iterable[tables.InputRow] = islice(
        tables.read_inputs(_as_rows(rows), also=[expected] if expected else [], **reading), limit
    )
    if expected is not None:
        inputs = _labelled(inputs, expected, task.contract)
    function = task.options.get("instructions")
    instructions = partial(_instructions, function) if callable(function) else None
    id_column = reading.get("id") or "id"
    inputs = map(_identified, inputs)
    with waiting("Reading the input"):
        run = ledger.start_run(job, inputs, source_of(rows), id_column, instructions=instructions, judge=_judge(job))
        submissions.take_over(ledger, run)
    return run


def source_of(rows: tables.Source) -> str:
    return str(Path(rows).resolve()) if isinstance(rows, str | PathLike) and rows != "-" else ""


def _as_rows(rows: tables.Source) -> tables.Source:
    if isinstance(rows, str | PathLike) and is_one_document(path := Path(rows)):
        return [{"id": path.name, "text": path}]
    return rows


def _identified(row: tables.InputRow) -> tables.InputRow:
    """A file is only hashed here. It is read when its row is in flight."""
    return row._replace(text=identify(row.text)) if isinstance(row.text, Path) else row


def _instructions(function: Callable[[Context], object], cells: Context) -> str:
    return as_instructions(blocking.call(partial(function, cells)))


def _labelled(inputs: Iterable[tables.InputRow], column: str, contract: Contract[Any]) -> Iterator[tables.InputRow]:
    """The inputs, refused now if their expected values could not be scored after the requests are paid for."""
    has_any = False
    for item in inputs:
        has_any |= expected_in(item.cells, column, contract, item.id) is not NO_VALUE
        yield item
    if not has_any:
        raise ContractError(f"No row has an expected value in a column {show(column)}.")


def _judge(job: Job) -> str:
    """Equal for runs that accept the same stored replies. Empty where the user's code has a say in that."""
    parts = [_version(), job.fingerprint, job.settings.get("calibration"), job.settings.get("split")]
    return "" if job.code else sha256(parts)


_version = cache(partial(version, "surefit"))
