"""One row of a returned sheet beside what was exported: which changes are a person's, and the value they spell."""

from collections.abc import Mapping

from surefit.base.errors import ContractError
from surefit.base.jsontext import Json, show
from surefit.review.spreadsheet import as_text, could_be_respelt, is_convertible, needs_guard, same_text, standard
from surefit.tables import Column, Layout


def guarded(layout: Layout, value: Json) -> dict[str, Json]:
    """A value's cells for a CSV file, with an apostrophe before each text that a spreadsheet would convert."""
    cells = ((column, column.write(part)) for column, part in layout.parts(value))
    return {column.name: f"'{cell}" if needs_guard(column, cell) else cell for column, cell in cells}


class Edits:
    """`is_guarded`: the sheet went out `guarded`. `is_typed`: it came back in a file that tells text from numbers."""

    def __init__(
        self, layout: Layout, draft: Json, found: Mapping[str, Json], is_guarded: bool, is_typed: bool
    ) -> None:
        if missing := [column.name for column in layout.columns if column.name not in found]:
            raise ContractError(f"The sheet has lost the columns {show(missing, 300)}.")
        self._layout, self._draft, self._is_guarded, self._is_typed = layout, draft, is_guarded, is_typed
        self._cells = layout.flatten(draft)
        self.edited = {
            column.name: standard(column, _unguarded(found.get(column.name)))
            for column in (*layout.columns, layout.other)
            if self._is_edit(column, self._cells.get(column.name), found.get(column.name))
        }
        for name, cell in self.edited.items():
            if not is_typed and as_text(cell).count("??") > as_text(self._cells.get(name)).count("??"):
                raise ContractError(f"{name} lost characters as it was saved: {show(cell)}. Save as xlsx or CSV UTF-8.")
        self._cells |= self.edited

    def value(self) -> Json:
        return self._layout.unflatten(self._cells)

    def left_empty(self) -> list[str]:
        """Cells that would pass as an empty text, though they were more likely overlooked."""
        parts = self._layout.parts(self._draft)
        return [each.name for each, part in parts if each.blank == "" != part and not as_text(self._cells[each.name])]

    def _is_edit(self, column: Column, written: Json, found: Json) -> bool:
        stayed_text = self._is_typed and isinstance(written, str) and isinstance(found, str)
        is_exact = stayed_text or (self._is_guarded and needs_guard(column, written))
        return not (same_text if is_exact else could_be_respelt)(as_text(written), as_text(found))


def _unguarded(cell: Json) -> Json:
    return cell.removeprefix("'") if is_convertible(cell) else cell
