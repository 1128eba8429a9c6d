"""A task's corrections as a file of examples."""

from os import PathLike
from pathlib import Path
from typing import NamedTuple

from surefit.base.errors import ContractError
from surefit.base.jsontext import show
from surefit.ledger import labels
from surefit.review.queue import Queue
from surefit.tables import check_output, write_table


class Labelled(NamedTuple):
    rows: int
    left_out: int
    """Corrections that do not fit the task's latest schema, or whose file has no text."""


def export_labelled(queue: Queue, path: str | PathLike[str], *, task: str | None = None) -> Labelled:
    """Write the resolved rows of one task as JSON Lines of `id`, `text` and `expected`."""
    if Path(path).suffix.lower() not in (".jsonl", ".ndjson"):
        raise ContractError(f"Labelled rows are JSON Lines, so the name {path} must end in .jsonl.")
    check_output(path, [queue.ledger.path, *queue.files()])
    resolved = {name: queue.states(task=name)["resolved"] for name in ([task] if task else queue.tasks())}
    names = [name for name, count in resolved.items() if count]
    if not names:
        raise ContractError("No row has been resolved, so there are no labels to write.")
    if len(names) > 1:
        raise ContractError(f"Several tasks have labels: {show(names, 300)}. Name the task to export.")
    found = labels.corrected(queue.ledger, queue.latest_run(task=names[0]).job)
    write_table(path, labels.Label._fields, (label._asdict() for label in found))
    return Labelled(len(found), resolved[names[0]] - len(found))
