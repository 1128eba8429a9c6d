"""One row of a returned sheet beside what was exported: which changes are a person's, and the value they spell."""

from decimal import Decimal
from typing import NamedTuple

from surefit.base.errors import ContractError
from surefit.base.jsontext import Json, show
from surefit.review.spreadsheet import (
    as_text,
    could_be_respelt,
    is_convertible,
    is_iso_date,
    is_number,
    needs_guard,
    same_text,
    standard,
    unguarded,
)
from surefit.tables import Column, Layout, Row
from surefit.tables.columns import ABSENT
from surefit.tables.header import respell

_NO_EDIT: Json = object()


class Saved(NamedTuple):
    """How a sheet came back."""

    is_typed: bool
    """In a file that tells text from numbers."""
    has_decimal_commas: bool
    """From a spreadsheet in which 1.234 is a thousand and more."""


def guarded(layout: Layout, value: Json) -> dict[str, Json]:
    """A value's cells for a CSV file, with an apostrophe before each one that a spreadsheet would change."""
    return {name: f"'{as_text(cell)}" if needs_guard(cell) else cell for name, cell in layout.flatten(value).items()}


class Edits:
    """Whatever may be an edit is taken or refused. `is_guarded`: the sheet went out `guarded`."""

    def __init__(self, layout: Layout, draft: Json, row: Row, is_guarded: bool, saved: Saved) -> None:
        self._layout, self._draft, self._is_guarded, self._saved = layout, draft, is_guarded, saved
        columns = [*layout.columns, layout.other]
        names = respell(row.cells, [column.name for column in columns], "The sheet")
        found = dict(zip(names, (_typed(row, name) for name in row.cells), strict=True))
        if missing := [column.name for column in layout.columns if column.name not in found]:
            raise ContractError(f"The sheet has lost the columns {show(missing, 300)}.")
        written = layout.flatten(draft)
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
        if self._is_untouchable(column, written, found):
            return cell
        if column.read(cell) == column.read(written):
            return _NO_EDIT
        if unguarded(found) == found and could_be_respelt(before, after):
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
