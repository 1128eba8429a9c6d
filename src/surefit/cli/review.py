"""`surefit review`."""

from __future__ import annotations

from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from surefit.base.jsontext import Json, dumps, show
from surefit.base.problems import Reason
from surefit.cli.app import DEFAULT_LEDGER, JsonOption, LedgerOption, app, emit, say
from surefit.loading import load_contract
from surefit.tables import read_text

if TYPE_CHECKING:
    from surefit.review import Item, Queue

review = typer.Typer(help="Correct or dismiss the rows that fell back.", no_args_is_help=True)
app.add_typer(review, name="review")

IdArgument = Annotated[str, typer.Argument(metavar="ID", help="The row's id.")]
SheetArgument = Annotated[Path, typer.Argument(metavar="FILE", help="An xlsx or CSV file.")]
CallOption = Annotated[int | None, typer.Option(help="Which row is meant, where several have the id.")]
ReasonOption = Annotated[Reason | None, typer.Option("--reason", metavar="REASON", help="Only rows with this reason.")]
FieldOption = Annotated[str | None, typer.Option(help="Only rows with a problem in this field, such as items[].price.")]
JobOption = Annotated[int | None, typer.Option(help="Only rows of this job.")]
ReviewerOption = Annotated[str | None, typer.Option(metavar="NAME", help="Who decides. By default, your login.")]
ContractOption = Annotated[
    str | None, typer.Option("--schema", metavar="SCHEMA", help="The job's contract again, if it is file.py:Name.")
]

_MERGE_HINT = "Run the same `surefit run` again to merge corrections into its output."


def open_queue(ledger: Path, schema: str | None = None, reviewer: str | None = None) -> Queue:
    from surefit.review import Queue

    return Queue(ledger, load_contract(schema) if schema else None, reviewer=reviewer)


@review.command("list")
def list_rows(
    as_json: JsonOption = False,
    reason: ReasonOption = None,
    field: FieldOption = None,
    job: JobOption = None,
    limit: Annotated[int | None, typer.Option(min=1, help="At most this many rows.")] = None,
    ledger: LedgerOption = DEFAULT_LEDGER,
) -> None:
    """List the rows that wait for a person."""
    with open_queue(ledger) as queue:
        items = islice(queue.items(reason=reason, field=field, job=job), limit)
        if as_json:
            emit("[" + ",\n ".join(dumps(_as_json(item)) for item in items) + "]")
            return
        for item in items:
            emit(f"{show(item.id)}  {item.reason}  (job {item.run.job_id}, call {item.call})  {show(item.text, 60)}")
            for problem in item.problems:
                emit("    " + " ".join(str(problem).split()))
        say(f"Waiting: {queue.counts(reason=reason, field=field, job=job).reasons.total():,}.")


@review.command()
def resolve(
    id: IdArgument,
    value: Annotated[str, typer.Argument(metavar="JSON", help="The right value, or - for standard input.")],
    schema: ContractOption = None,
    call: CallOption = None,
    note: Annotated[str, typer.Option(help="Kept with the correction.")] = "",
    reviewer: ReviewerOption = None,
    ledger: LedgerOption = DEFAULT_LEDGER,
) -> None:
    """Give a row its right value."""
    from surefit.review.queue import read_value

    with open_queue(ledger, schema, reviewer) as queue:
        item = queue.find(id, call=call)
        is_new = queue.resolve(item, read_value(read_text(value) if value == "-" else value), note)
    say(f"Resolved {show(item.id)}. {_MERGE_HINT}" if is_new else f"Row {show(item.id)} already has that value.")


@review.command()
def dismiss(
    id: IdArgument,
    reason: Annotated[str, typer.Option(help="Why the row gets no value.")],
    call: CallOption = None,
    reviewer: ReviewerOption = None,
    ledger: LedgerOption = DEFAULT_LEDGER,
) -> None:
    """Take a row off the queue with no value."""
    with open_queue(ledger, reviewer=reviewer) as queue:
        item = queue.find(id, call=call)
        is_new = queue.dismiss(item, reason)
    say(f"Dismissed {show(item.id)}." if is_new else f"Row {show(item.id)} is already dismissed.")


@review.command()
def reopen(
    id: IdArgument, call: CallOption = None, reviewer: ReviewerOption = None, ledger: LedgerOption = DEFAULT_LEDGER
) -> None:
    """Withdraw the decision on a row."""
    with open_queue(ledger, reviewer=reviewer) as queue:
        item = queue.find(id, call=call)
        is_new = queue.reopen(item)
    say(f"Reopened {show(item.id)}." if is_new else f"Row {show(item.id)} is already waiting.")


@review.command()
def export(
    file: SheetArgument,
    schema: ContractOption = None,
    reason: ReasonOption = None,
    field: FieldOption = None,
    job: JobOption = None,
    ledger: LedgerOption = DEFAULT_LEDGER,
) -> None:
    """Write the queue as a sheet to correct."""
    from surefit.review import export_sheet

    with open_queue(ledger, schema) as queue:
        count = export_sheet(queue, file, queue.items(reason=reason, field=field, job=job))
    say(
        f"Rows written to {file}: {count:,}. Correct a row's fields, or write accept or dismiss under review.decision "
        "(and why under review.note). Then run `surefit review import`."
    )


@review.command("import")
def import_rows(
    file: SheetArgument,
    schema: ContractOption = None,
    encoding: Annotated[str | None, typer.Option(help="A CSV file's encoding, if it is guessed wrong.")] = None,
    reviewer: ReviewerOption = None,
    ledger: LedgerOption = DEFAULT_LEDGER,
) -> None:
    """Record the corrections in an exported sheet."""
    from surefit.review import import_sheet

    with open_queue(ledger, schema, reviewer) as queue:
        done = import_sheet(queue, file, encoding=encoding)
    for line, id, error in done.refused:
        say(f"{file}, line {line}, id {show(id)}: {error}")
    say(
        f"{done.resolved:,} resolved, {done.dismissed:,} dismissed, {len(done.refused):,} refused, "
        f"{done.already_recorded:,} already recorded, {done.untouched:,} untouched."
        + (f" {_MERGE_HINT}" if done.resolved else "")
    )
    raise typer.Exit(2 if done.refused else 0)


def _as_json(item: Item) -> Json:
    return {
        "id": item.id,
        "job": item.run.job_id,
        "call": item.call,
        "reason": item.reason,
        "problems": [{"path": each.path, "reason": each.reason, "message": each.message} for each in item.problems],
        "input": item.input,
        "draft": item.draft,
    }
