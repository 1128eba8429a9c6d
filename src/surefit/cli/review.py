"""`surefit review`."""

from __future__ import annotations

import os
import shlex
from itertools import islice
from pathlib import Path
from subprocess import list2cmdline
from typing import TYPE_CHECKING, Annotated

import typer

from surefit.base.errors import ContractError
from surefit.base.jsontext import Json, dumps, show
from surefit.base.problems import Reason
from surefit.base.wording import plural
from surefit.cli.app import DEFAULT_LEDGER, JsonOption, LedgerOption, emit, say
from surefit.ledger.reviews import Filters, State
from surefit.loading import load_contract
from surefit.tables import read_text

if TYPE_CHECKING:
    from surefit.review import Item, Queue

review = typer.Typer(help="Correct the rows that fell back, and audit those that did not.", no_args_is_help=True)


def _reason(name: str) -> str:
    if name not in (known := [*Reason, "audit", "reopened"]):
        raise typer.BadParameter(f"{name!r} is not one of {', '.join(known)}.")
    return name


IdArgument = Annotated[str, typer.Argument(metavar="ID", help="The row's id.")]
SheetArgument = Annotated[Path, typer.Argument(metavar="FILE", help="An xlsx or CSV file.")]
CallOption = Annotated[int | None, typer.Option(help="Which row is meant, where several have the id.")]
ReasonOption = Annotated[
    str | None,
    typer.Option("--reason", metavar="REASON", parser=_reason, help="Only rows with this reason, such as audit."),
]
FieldOption = Annotated[str | None, typer.Option(help="Only rows with a problem in this field, such as items[].price.")]
JobOption = Annotated[int | None, typer.Option(help="Only rows of this job.")]
TaskOption = Annotated[str | None, typer.Option("--task", "--name", metavar="NAME", help="Only rows of this task.")]
SourceOption = Annotated[str | None, typer.Option("--file", metavar="FILE", help="Only rows from this input file.")]
SearchOption = Annotated[str | None, typer.Option(metavar="TEXT", help="Only rows with this in their id or text.")]
StateOption = Annotated[State, typer.Option(help="Which rows.")]
ByConfidenceOption = Annotated[bool, typer.Option("--by-confidence", help="The least sure rows first.")]
ReviewerOption = Annotated[str | None, typer.Option(metavar="NAME", help="Who decides. By default, your login.")]
ContractOption = Annotated[
    str | None, typer.Option("--schema", metavar="SCHEMA", help="The task's contract again, if it is file.py:Name.")
]

_MERGE_HINT = " Run the same `surefit run` again to merge corrections into its output."


def open_queue(ledger: Path, schema: str | None = None, reviewer: str | None = None) -> Queue:
    from surefit.review import Queue

    return Queue(ledger, load_contract(schema) if schema else None, reviewer=reviewer)


@review.command("list")
def list_rows(
    as_json: JsonOption = False,
    state: StateOption = "waiting",
    reason: ReasonOption = None,
    field: FieldOption = None,
    task: TaskOption = None,
    job: JobOption = None,
    source: SourceOption = None,
    search: SearchOption = None,
    by_confidence: ByConfidenceOption = False,
    limit: Annotated[int | None, typer.Option(min=1, help="At most this many rows.")] = None,
    ledger: LedgerOption = DEFAULT_LEDGER,
) -> None:
    """List the rows that wait for a person, or those in another state."""
    filters = Filters(state=state, reason=reason, field=field, task=task, job=job, file=source, search=search)
    with open_queue(ledger) as queue:
        items = islice(queue.items(by_confidence=by_confidence, **filters), limit)
        if as_json:
            emit("[" + ",\n ".join(dumps(_as_json(item)) for item in items) + "]")
            return
        for item in items:
            place = f"task {item.task}, job {item.run.job_id}, call {item.call}"
            emit(f"{show(item.id)}  {item.reason or item.status}  ({place})  {show(item.text, 60)}")
            for detail in _details(item):
                emit("    " + " ".join(detail.split()))
        say(f"{state.capitalize()}: {queue.states(**filters)[state]:,}.")


@review.command()
def sample(
    count: Annotated[int, typer.Argument(metavar="N", min=1, help="How many rows.")],
    task: TaskOption = None,
    job: JobOption = None,
    source: SourceOption = None,
    ledger: LedgerOption = DEFAULT_LEDGER,
) -> None:
    """Put random accepted rows of the latest run in the queue, to measure how many are wrong."""
    with open_queue(ledger) as queue:
        run = queue.latest_run(task=task, job=job, file=source)
        drawn = queue.sample(count, run.id)
    if not drawn:
        say(f"Run {run.id} has no accepted row left to draw.")
        return
    say(
        f"Put {plural(drawn, 'accepted row')} of run {run.id} in the queue"
        + (", which is all that were left" if drawn < count else "")
        + f". Resolve each: the same value confirms it. Then `surefit report --run {run.id}` gives the error rate."
    )


@review.command()
def resolve(
    id: IdArgument,
    value: Annotated[str, typer.Argument(metavar="JSON", help="The right value, or - for standard input.")],
    schema: ContractOption = None,
    call: CallOption = None,
    task: TaskOption = None,
    source: SourceOption = None,
    note: Annotated[str, typer.Option(help="Kept with the correction.")] = "",
    reviewer: ReviewerOption = None,
    ledger: LedgerOption = DEFAULT_LEDGER,
) -> None:
    """Give any row its right value. The value that it has confirms it."""
    from surefit.review.queue import read_value

    with open_queue(ledger, schema, reviewer) as queue:
        item = queue.find(id, call=call, task=task, file=source)
        is_new = queue.resolve(item, read_value(read_text(value) if value == "-" else value), note)
    hint = _MERGE_HINT * (item.run.kind != "calls")
    say(f"Resolved {show(item.id)}.{hint}" if is_new else f"Row {show(item.id)} already has that value.")


@review.command()
def dismiss(
    id: IdArgument,
    reason: Annotated[str, typer.Option(help="Why the row gets no value.")],
    call: CallOption = None,
    task: TaskOption = None,
    source: SourceOption = None,
    reviewer: ReviewerOption = None,
    ledger: LedgerOption = DEFAULT_LEDGER,
) -> None:
    """Take a row off the queue with no value."""
    with open_queue(ledger, reviewer=reviewer) as queue:
        item = queue.find(id, call=call, task=task, file=source)
        is_new = queue.dismiss(item, reason)
    say(f"Dismissed {show(item.id)}." if is_new else f"Row {show(item.id)} is already dismissed.")


@review.command()
def reopen(
    id: IdArgument,
    call: CallOption = None,
    task: TaskOption = None,
    source: SourceOption = None,
    reviewer: ReviewerOption = None,
    ledger: LedgerOption = DEFAULT_LEDGER,
) -> None:
    """Withdraw the decision on a row."""
    with open_queue(ledger, reviewer=reviewer) as queue:
        item = queue.find(id, call=call, task=task, file=source)
        is_new = queue.reopen(item)
    say(f"Reopened {show(item.id)}." if is_new else f"Row {show(item.id)} has no decision to withdraw.")


@review.command()
def export(
    file: SheetArgument,
    labelled: Annotated[
        bool, typer.Option("--labelled", help="Write a task's resolved rows instead, as JSON Lines for --examples.")
    ] = False,
    include_secrets: Annotated[
        bool, typer.Option("--include-secrets", help="Write secret and excluded fields too, in the clear.")
    ] = False,
    schema: ContractOption = None,
    reason: ReasonOption = None,
    field: FieldOption = None,
    task: TaskOption = None,
    job: JobOption = None,
    source: SourceOption = None,
    by_confidence: ByConfidenceOption = False,
    ledger: LedgerOption = DEFAULT_LEDGER,
) -> None:
    """Write the queue as a sheet to correct."""
    from surefit.review import export_labelled, export_sheet

    if labelled and (reason or field or job or source or by_confidence):
        raise ContractError("--labelled writes all of a task's resolved rows, so its only filter is --task.")
    with open_queue(ledger, schema) as queue:
        if labelled:
            rows, left_out = export_labelled(queue, file, task=task, include_secrets=include_secrets)
            unfit = f" Left out, as they have no text or do not fit the latest schema: {left_out:,}."
            say(f"Labelled rows written to {file}: {rows:,}." + unfit * bool(left_out))
            return
        filters = Filters(reason=reason, field=field, task=task, job=job, file=source)
        items = list(queue.items(by_confidence=by_confidence, **filters))
        count = export_sheet(queue, file, items, include_secrets=include_secrets)
    words = [str(file)]
    if any(item.run.job.code for item in items):
        words += ["--schema", schema or "file.py:Name"]
    if ledger != DEFAULT_LEDGER:
        words += ["--ledger", str(ledger)]
    typed = list2cmdline(words) if os.name == "nt" else shlex.join(words)
    say(
        f"Rows written to {file}: {count:,}. Correct a row's fields, or write accept or dismiss under review.decision "
        f"(and why under review.note). Then run `surefit review import {typed}`."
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
        has_batches = any(run.kind != "calls" for run in queue.ledger.runs())
    for line, id, error in done.refused:
        say(f"{file}, line {line}, id {show(id)}: {error}")
    say(
        f"{done.resolved:,} resolved, {done.dismissed:,} dismissed, {len(done.refused):,} refused, "
        f"{done.already_recorded:,} already recorded, {done.untouched:,} untouched."
        + _MERGE_HINT
        * bool(done.resolved and has_batches)
    )
    raise typer.Exit(2 if done.refused else 0)


def _details(item: Item) -> list[str]:
    from surefit.review.wording import for_people

    if item.state == "dismissed":
        return [item.decisions[-1].note]
    return list(map(for_people, item.problems)) if item.is_waiting and item.problems else [show(item.draft, 300)]


def _as_json(item: Item) -> Json:
    return {
        "id": item.id,
        "state": item.state,
        "task": item.task,
        "file": item.file,
        "job": item.run.job_id,
        "call": item.call,
        "reason": item.reason,
        "problems": [each.to_json() for each in item.problems],
        "input": item.input,
        "draft": item.draft,
        "confidence": item.confidence,
        "note": item.decisions[-1].note if item.decisions else "",
    }
