"""The queue as a sheet to correct, and the corrected sheet back."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from decimal import ROUND_DOWN, ROUND_HALF_UP, Context, Decimal
from functools import cache
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from surefit.base.errors import ContractError
from surefit.base.jsontext import Json, dumps, sha256, show
from surefit.grounding import date_readings, number_readings
from surefit.job import JobSpec
from surefit.review.item import Item
from surefit.review.queue import Queue
from surefit.review.wording import for_people
from surefit.schema import Field
from surefit.tables import Column, Layout, Row, check_output, read_rows, write_table
from surefit.tables.header import respell
from surefit.tables.layout import ABSENT
from surefit.tables.secrets import Secrets

_NUMBER = re.compile(r"[+-]?(\d{1,99}\.?\d{0,99}|\.\d{1,99})([eE][+-]?\d{1,3})?")
_PLAIN_NUMBER = re.compile(r"-?\d+(\.\d+)?")
_SHORTENED = re.compile(r"\d[.,]\d{1,5}E\+\d\d")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_MONTHS = "jan|feb|m[aä]r|apr|ma[yi]|jun|jul|aug|sep|o[ck]t|nov|de[cz]"
_SHORT_DATE = re.compile(rf"\d\d?-(?:{_MONTHS})|(?:{_MONTHS})-\d\d|\d\d?月\d\d?日", re.IGNORECASE)  # a typed 3-4
_PART_OF_A_VALUE = re.compile(rf"(?:{_MONTHS})[a-z]*|[ap]m|[上下]午|[etz年月日时時分秒]|[\W\d]+", re.IGNORECASE)
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f]")
_DOTTED_DATE = re.compile(r"(\d\d?)\.(\d\d?)\.(\d{4})")
_TIME = re.compile(r"(.*?)(?:[ T](\d\d?):(\d\d)(?::(\d\d))?)?", re.DOTALL)
_KEPT_DIGITS = 15
_GENERAL_WIDTH = 11  # the characters of a number in the General format, which is what a CSV file gets


def as_text(cell: Json) -> str:
    return "" if cell is None else cell if isinstance(cell, str) else dumps(cell)


def is_convertible(cell: Json) -> bool:
    """Whether a spreadsheet that opens a CSV file may take this text for a number, a date, a time or a truth value."""
    if not isinstance(cell, str):
        return False
    is_figure = any(map(str.isdecimal, cell)) and not _PART_OF_A_VALUE.sub("", cell)
    return is_figure or cell.strip().lower() in ("true", "false")


def is_number(cell: Json) -> bool:
    return type(cell) in (int, float, Decimal)


def is_iso_date(text: str) -> bool:
    return bool(_ISO_DATE.fullmatch(text) and date_readings(text))


def needs_guard(cell: Json) -> bool:
    """Whether a spreadsheet that opens a CSV file may convert this cell, or round it."""
    return len(dumps(cell).lstrip("-")) > _GENERAL_WIDTH if is_number(cell) else is_convertible(cell)


def unguarded(cell: Json) -> Json:
    return cell.removeprefix("'") if is_convertible(cell) else cell


def same_text(written: str, found: str) -> bool:
    """But for a guarding apostrophe, control characters, and `?` or `??` for what the file's encoding lacks."""
    written, found = _bare(written), _bare(found)
    lost = {ord(character) for character in set(written) - set(found) if not character.isascii()}
    spellings = ({code: wide if code > 0xFFFF else "?" for code in lost} for wide in ("?", "??"))
    return any(written.translate(spelling) == found for spelling in spellings)


def could_be_respelt(written: str, found: str) -> bool:
    """Whether opening and saving alone could have turned the one cell into the other."""
    if same_text(written, found):
        return True
    written, found = written.strip(), found.strip()
    if written.lower() in ("", "true", "false"):
        return found.lower() == written.lower()
    if _ISO_DATE.fullmatch(written):
        return not _days(written).isdisjoint(_days(found))
    return _same_number(written, found)


def may_be_converted(found: str, written: str, input: str) -> bool:
    """Whether a text that is not in the input looks like what a spreadsheet makes of a typed 0042 or 3-4."""
    if not (found.isdecimal() or _SHORT_DATE.fullmatch(found)) or re.search(rf"(?<!\d){found}(?!\d)", input):
        return False
    was_padded = written.isdecimal() and written.startswith("0") and len(written) > len(found)
    return not found.isdecimal() or was_padded or bool(re.search(rf"(?<!\d)0+{found}(?!\d)", input))


def standard(column: Column, cell: Json, has_decimal_commas: bool = False) -> Json:
    """A typed number or date as the column reads it. One with two readings is refused."""
    if not isinstance(bare := unguarded(cell), str):
        return cell
    text = bare.strip()
    if _SHORTENED.fullmatch(text):
        raise ContractError(
            f"The spreadsheet cut {column.name} short to {text}. Type it into a cell formatted as text."
        )
    readings: list[str] = []
    if column.kind in ("date", "date-time"):
        readings = _moments(text, column)
    elif column.kind in ("number", "decimal", "integer"):
        # The sheet's own spelling is 1.125. But a spreadsheet drops a fraction's last 0, so 1.250 may be 1250.
        has_own_point = column.kind != "integer" and not has_decimal_commas and not text.endswith("0")
        if not (_PLAIN_NUMBER.fullmatch(text) and (has_own_point or bare != cell)):
            readings = [f"{number:f}" for number in sorted(number_readings(text))]
    if len(readings) > 1:
        raise ContractError(
            f"{column.name}: {show(text)} may be {' or '.join(readings)}. "
            "Type the one that is meant so, behind an apostrophe."
        )
    return readings[0] if readings else bare


def _bare(text: str) -> str:
    text = _CONTROLS.sub("", re.sub("\r\n?", "\n", text))
    rest = text.lstrip("'")
    return rest if rest.lstrip().startswith(tuple("=＝+-@")) or is_convertible(rest) else text


def _days(text: str) -> set[date]:
    """3/4/2026 has two readings. But wherever a spreadsheet writes 3.4.2026, the day comes first."""
    dotted = _DOTTED_DATE.fullmatch(text)
    return date_readings(f"{dotted[3]}/{dotted[2]}/{dotted[1]}" if dotted else text)


def _moments(text: str, column: Column) -> list[str]:
    day, hour, minute, second = _TIME.fullmatch(text).groups()  # type: ignore[union-attr]
    time = f"T{hour:0>2}:{minute}:{second or '00'}" if hour else ""
    time = time.removesuffix("T00:00:00") if column.kind == "date" else time
    return [f"{each}{time}" for each in sorted(_days(day))]


def _same_number(written: str, found: str) -> bool:
    """007 as 7, 12.50 as 12,5, and a long number rounded or as 1.23457E+17."""
    found = found.replace(",", ".")
    if not (_NUMBER.fullmatch(written) and _NUMBER.fullmatch(found)):
        return False
    exact, shown = Decimal(written), Decimal(found)
    precisions = [_KEPT_DIGITS]
    if "E" in found:
        precisions.append(len(shown.as_tuple().digits))
    elif "." in found and len(found.lstrip("-")) <= _GENERAL_WIDTH:
        precisions.append(max(1, _GENERAL_WIDTH - 1 + min(0, exact.adjusted())))
    roundings = {Context(digits, ROUND_HALF_UP).plus(exact) for digits in precisions}
    return shown in {exact, Context(_KEPT_DIGITS, ROUND_DOWN).plus(exact), *roundings}


_NO_EDIT: Json = object()


class Saved(NamedTuple):
    """How a sheet came back."""

    is_typed: bool
    """In a file that tells text from numbers."""
    has_decimal_commas: bool
    """From a spreadsheet in which 1.234 is a thousand and more."""


class SheetLayout(Layout):
    """The columns of a job's fields in a sheet."""

    def __init__(self, job: JobSpec) -> None:
        super().__init__(job.schema, (*_BEFORE, *_AFTER))
        self.secrets = Secrets.of(job)
        columns = [*self.columns, self.other] if self.secrets.fields else []
        self.hidden = {each.name for each in columns if self.secrets.touches(_keys_to(each.field))}
        """Those that may hold a secret. Where a sheet lacks one, the draft's value stays."""


def _keys_to(field: Field | None) -> tuple[str, ...]:
    return (*_keys_to(field.parent), field.key) if field and field.parent else ()


def guarded(layout: Layout, value: Json) -> dict[str, Json]:
    """A value's cells for a CSV file, with an apostrophe before each one that a spreadsheet would change."""
    return {name: f"'{as_text(cell)}" if needs_guard(cell) else cell for name, cell in layout.flatten(value).items()}


class Edits:
    """Whatever may be an edit is taken or refused. `is_guarded`: the sheet went out `guarded`."""

    def __init__(self, layout: SheetLayout, item: Item, row: Row, is_guarded: bool, saved: Saved) -> None:
        self._layout, self._is_guarded, self._saved = layout, is_guarded, saved
        self._draft, self._input = item.draft, item.text
        columns = [*layout.columns, layout.other]
        names = respell(row.cells, [column.name for column in columns], "The sheet")
        found = dict(zip(names, (_typed(row, name) for name in row.cells), strict=True))
        written = layout.flatten(self._draft)
        found = {name: written.get(name) for name in layout.hidden} | found
        if missing := [column.name for column in layout.columns if column.name not in found]:
            raise ContractError(f"The sheet has lost the columns {show(missing, 300)}.")
        edits = {each.name: self._edit(each, written.get(each.name), found.get(each.name)) for each in columns}
        self.edited = {name: cell for name, cell in edits.items() if cell is not _NO_EDIT}
        self._cells = written | self.edited

    def value(self) -> Json:
        """An optional key that the draft left out stays out, or null would take the place of its default."""
        parts = self._layout.parts(self._draft)
        left_out = {
            each.name: ABSENT for each, part in parts if part is ABSENT and each.field and not each.field.required
        }
        return self._layout.unflatten(self._cells | left_out | self.edited)

    def left_empty(self) -> list[str]:
        """Cells that would pass as an empty text, though they were more likely overlooked."""
        parts = self._layout.parts(self._draft)
        return [each.name for each, part in parts if each.blank == "" != part and not as_text(self._cells[each.name])]

    def _edit(self, column: Column, written: Json, found: Json) -> Json:
        before, after = as_text(written), as_text(found)
        if same_text(before, after) or (is_number(written) and is_number(found) and Decimal(before) == Decimal(after)):
            return _NO_EDIT
        if not self._saved.is_typed and after.count("??") > before.count("??"):
            raise ContractError(
                f"{column.name} lost characters as it was saved: {show(after)}. Save as xlsx or CSV UTF-8."
            )
        cell = standard(column, found, self._saved.has_decimal_commas)
        is_untouchable, is_text = self._is_untouchable(column, written, found), self._saved.is_typed and after == found
        if not is_untouchable and column.read(cell) == column.read(written):
            return _NO_EDIT
        is_respelt = not is_untouchable and unguarded(found) == found and could_be_respelt(before, after)
        if is_respelt or (column.kind == "string" and not is_text and may_be_converted(after, before, self._input)):
            raise ContractError(
                f"{column.name} was {show(before)} and is now {show(after)}, which may be the spreadsheet's doing. "
                "Type the value that is meant behind an apostrophe."
            )
        return cell

    def _is_untouchable(self, column: Column, written: Json, found: Json) -> bool:
        """Whether only a person can have changed the cell. A date may be respelt, but it is the same date."""
        if column.kind == "date" and is_iso_date(as_text(written)):
            return False
        stayed_text = self._saved.is_typed and isinstance(written, str) and isinstance(found, str)
        return stayed_text or (self._is_guarded and is_convertible(written))


def _typed(row: Row, name: str) -> Json:
    """A workbook stores a typed 15% as 0.15, but the field may count in percent."""
    return row.shown(name) if "%" in (row.formats or {}).get(name, "") else row.cells[name]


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


def export_sheet(
    queue: Queue, path: str | PathLike[str], items: Iterable[Item] | None = None, *, include_secrets: bool = False
) -> int:
    """Write `items`, or the whole queue, each filled in from its draft. Gives the number of rows.

    Columns that may hold a secret or excluded field are left out unless `include_secrets`.
    """
    check_output(path, [queue.ledger.path, *(run.source or None for run in queue.ledger.runs())])
    _check_holds_no_work(queue, path)
    items = list(queue.items() if items is None else items)
    layout_of = _layouts(queue)
    layouts = list(dict.fromkeys(map(layout_of, items)))
    hidden = set() if include_secrets else {name for layout in layouts for name in layout.hidden}
    names = dict.fromkeys(column.name for layout in layouts for column in layout.columns if column.name not in hidden)
    if any(column.name in hidden - layout.hidden for layout in layouts for column in layout.columns):
        raise ContractError("A field is secret in only some of these rows. Export one task or job at a time.")
    for secrets in {tuple(each.secrets.fields): each.secrets for each in layouts if hidden}.values():
        secrets.warn()
    is_guarded = Path(path).suffix.lower() in (".csv", ".tsv")

    def row(item: Item) -> dict[str, Json]:
        layout, problems = layout_of(item), item.draft_problems or item.problems
        words = "\n".join(map(for_people, map(layout.secrets.masked, problems) if hidden else problems))
        cells = guarded(layout, item.draft) if is_guarded else layout.flatten(item.draft)
        about = {ID: item.id, INPUT: item.text, REASON: str(item.reason or ""), PROBLEMS: words}
        return about | {name: cells[name] for name in cells if name not in hidden} | {KEY: _key(item, is_guarded)}

    return write_table(path, [*_BEFORE, *names, *_AFTER], map(row, items)).rows


def import_sheet(queue: Queue, path: str | PathLike[str], *, encoding: str | None = None) -> Imported:
    """Record each row that was edited, accepted or dismissed. A bad row is refused, and the others are kept."""
    imported, layout_of = Imported(), _layouts(queue)
    rows, saved = _read(path, encoding)
    for row in rows:
        id = row.cells.get(ID)
        try:
            item = _item_of(queue, row)
            id, verdict = item.id, _verdict(item, layout_of(item), row, saved)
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


def _layouts(queue: Queue) -> Callable[[Item], SheetLayout]:
    """By run and job, as one day's single calls may each have a schema of their own."""
    known = cache(lambda run, job: SheetLayout(queue.ledger.run(run, job).job))
    return lambda item: known(item.run.id, item.run.job_id)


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
        raise ContractError(f"Its {KEY}, {show(key)}, was edited, or its row was forgotten or is in another ledger.")
    shown = {ID: as_text(item.id), INPUT: item.text}
    if all(name in row.cells and not could_be_respelt(shown[name], as_text(row.cells[name])) for name in shown):
        raise ContractError(f"Its {KEY} is that of row {show(item.id)}. Were only some of the columns sorted?")
    return item


def _verdict(item: Item, layout: SheetLayout, row: Row, saved: Saved) -> _Verdict | None:
    """What the reviewer made of a row. None if they left it alone."""
    decision, note = as_text(row.cells.get(DECISION)).strip().lower(), as_text(row.cells.get(NOTE)).strip()
    if decision == "dismiss":
        return _Verdict(True, None, note)
    if decision not in ("", "accept"):
        raise ContractError(f"{DECISION} must be accept, dismiss or empty, not {show(decision)}.")
    edits = Edits(layout, item, row, row.cells[KEY].strip().startswith("g"), saved)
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
            if current and current.is_waiting and _verdict(item, layout_of(item), row, saved):
                break
        else:
            return
    raise ContractError(f"{path} may hold work that is not in this ledger. Import it first, or name another file.")
