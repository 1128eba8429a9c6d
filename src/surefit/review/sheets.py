"""The queue as a sheet to correct, and the corrected sheet back."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from surefit.base.errors import ContractError
from surefit.base.jsontext import Json, sha256, show
from surefit.review.edits import Edits, Saved, guarded
from surefit.review.item import Item
from surefit.review.queue import Queue
from surefit.review.spreadsheet import as_text, could_be_respelt
from surefit.tables import Layout, Row, check_output, read_rows, write_table

ID, INPUT, REASON, PROBLEMS = "id", "input", "review.reason", "review.problems"
DECISION, NOTE, KEY = "review.decision", "review.note", "review.key"
_BEFORE, _AFTER = (ID, INPUT, REASON, PROBLEMS), (DECISION, NOTE, KEY)
_KEY = re.compile(r"[gr](\d{1,15})v(\d{1,9}).([0-9a-f]{8})")
_SEMICOLONS = re.compile(rb';"?review\.(?:decision|note|key)', re.IGNORECASE)


class Refusal(NamedTuple):
    line: int
    id: Json
    error: ContractError


@dataclass
class Imported:
    """How many of a sheet's rows ended in each way."""

    resolved: int = 0
    dismissed: int = 0
    untouched: int = 0
    already_recorded: int = 0
    refused: list[Refusal] = field(default_factory=list)


def export_sheet(queue: Queue, path: str | PathLike[str], items: Iterable[Item] | None = None) -> int:
    """Write `items`, or the whole queue, each filled in from its draft. Gives the number of rows."""
    check_output(path, [queue.ledger.path, *(run.source or None for run in queue.ledger.runs())])
    _check_holds_no_work(queue, path)
    items = list(queue.items() if items is None else items)
    layout_of = _layouts(queue)
    names = dict.fromkeys(column.name for item in items for column in layout_of(item.run.id).columns)
    is_guarded = Path(path).suffix.lower() in (".csv", ".tsv")
    rows = (
        {ID: item.id, INPUT: item.text, REASON: str(item.reason or ""), PROBLEMS: _problems(item)}
        | (guarded if is_guarded else Layout.flatten)(layout_of(item.run.id), item.draft)
        | {KEY: _key(item, is_guarded)}
        for item in items
    )
    return write_table(path, [*_BEFORE, *names, *_AFTER], rows).rows


def import_sheet(queue: Queue, path: str | PathLike[str], *, encoding: str | None = None) -> Imported:
    """Record each row that was edited, accepted or dismissed. A bad row is refused, and the others are kept."""
    imported, layout_of = Imported(), _layouts(queue)
    rows, saved = _read(path, encoding)
    for row in rows:
        id = row.cells.get(ID)
        try:
            item = _item_of(queue, row)
            id, verdict = item.id, _verdict(item, layout_of(item.run.id), row, saved)
            if verdict is None:
                imported.untouched += 1
            elif not verdict.record(queue, item):
                imported.already_recorded += 1
            elif verdict.is_dismissal:
                imported.dismissed += 1
            else:
                imported.resolved += 1
        except ContractError as error:
            imported.refused.append(Refusal(row.line, id, error))
    return imported


class _Verdict(NamedTuple):
    is_dismissal: bool
    value: Json
    note: str

    def record(self, queue: Queue, item: Item) -> bool:
        return queue.dismiss(item, self.note) if self.is_dismissal else queue.resolve(item, self.value, self.note)


def _layouts(queue: Queue) -> Callable[[int], Layout]:
    return cache(lambda run: Layout(queue.ledger.run(run).job.schema, (*_BEFORE, *_AFTER)))


def _problems(item: Item) -> str:
    return "\n".join(map(str, item.draft_problems or item.problems))


def _key(item: Item, is_guarded: bool) -> str:
    """Names the row and the version that the reviewer saw, in a form that no spreadsheet takes for a number."""
    return f"{'g' if is_guarded else 'r'}{item.row}v{len(item.decisions)}-{_digest(item)}"


def _digest(item: Item) -> str:
    return sha256([item.run.job.fingerprint, item.id, item.input, item.draft])[:8]


def _read(path: str | PathLike[str], encoding: str | None) -> tuple[list[Row], Saved]:
    """All at once, so that a file that is broken halfway changes nothing."""
    rows = list(read_rows(path, encoding=encoding, wanted=(KEY, DECISION, NOTE, ID, INPUT), escaped=True))
    if rows and KEY not in rows[0].cells:
        raise ContractError(f"{path} has no column {KEY}. Start from `surefit review export`, and keep that column.")
    is_workbook = bool(rows) and rows[0].formats is not None
    # Spreadsheets part cells with semicolons where the comma is taken for fractions.
    return rows, Saved(is_workbook, not is_workbook and bool(_SEMICOLONS.search(Path(path).read_bytes())))


def _item_of(queue: Queue, row: Row) -> Item:
    key = as_text(row.cells.get(KEY)).strip()
    match = _KEY.fullmatch(key)
    if not (match and (item := queue.at(int(match[1]), int(match[2]))) and _digest(item) == match[3]):
        raise ContractError(f"Its {KEY}, {show(key)}, was edited or comes from another ledger.")
    shown = {ID: as_text(item.id), INPUT: item.text}
    if all(name in row.cells and not could_be_respelt(shown[name], as_text(row.cells[name])) for name in shown):
        raise ContractError(f"Its {KEY} is that of row {show(item.id)}. Were only some of the columns sorted?")
    return item


def _verdict(item: Item, layout: Layout, row: Row, saved: Saved) -> _Verdict | None:
    """What the reviewer made of a row. None if they left it alone."""
    decision, note = as_text(row.cells.get(DECISION)).strip().lower(), as_text(row.cells.get(NOTE)).strip()
    if decision == "dismiss":
        return _Verdict(True, None, note)
    if decision not in ("", "accept"):
        raise ContractError(f"{DECISION} must be accept, dismiss or empty, not {show(decision)}.")
    edits = Edits(layout, item.draft, row, row.cells[KEY].strip().startswith("g"), saved)
    if decision == "accept":
        return _Verdict(False, edits.value(), note)
    if not edits.edited:
        if note:
            raise ContractError(f"It has a note but no change. Write accept or dismiss under {DECISION}.")
        return None
    if empty := edits.left_empty():
        raise ContractError(f"{show(empty, 300)} is left empty. If that is right, write accept under {DECISION}.")
    return _Verdict(False, edits.value(), note)


def _check_holds_no_work(queue: Queue, path: str | PathLike[str]) -> None:
    """Exporting again must not wipe out what was typed into the last sheet and is not yet in the ledger."""
    if not Path(path).exists():
        return
    layout_of = _layouts(queue)
    with suppress(ContractError):
        rows, saved = _read(path, None)
        for row in rows:
            item = _item_of(queue, row)
            current = queue.at(item.row)
            if current and current.is_waiting and _verdict(item, layout_of(item.run.id), row, saved):
                break
        else:
            return
    raise ContractError(f"{path} may hold work that is not in this ledger. Import it first, or name another file.")
