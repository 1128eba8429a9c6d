"""One row of a returned sheet beside what was exported: which changes are a person's, and the value they spell."""

from collections.abc import Mapping

from surefit.errors import ContractError
from surefit.jsontext import Json, show
from surefit.review.item import Item
from surefit.review.spreadsheet import as_text, could_be_respelt, standard
from surefit.tables import Column, Layout


class Edits:
    """`keeps_text` says that the file tells text from numbers and dates, so that its text cells are as typed."""

    def __init__(self, item: Item, layout: Layout, found: Mapping[str, Json], keeps_text: bool) -> None:
        if missing := [column.name for column in layout.columns if column.name not in found]:
            raise ContractError(f"The sheet has lost the columns {show(missing, 300)}.")
        self._layout, self._draft, self._keeps_text = layout, item.draft, keeps_text
        self._written, self._found = layout.flatten(self._draft), found
        self._columns = (*layout.columns, layout.other)
        self._faulted = {problem.path for problem in item.draft_problems}
        self.edited = {column.name for column in self._columns if self._is_edit(column)}

    def value(self) -> Json:
        return self._layout.unflatten({column.name: self._cell(column) for column in self._columns})

    def left_empty(self) -> list[str]:
        """Cells that would pass as an empty text, though they were more likely overlooked."""
        parts = self._layout.parts(self._draft)
        return [each.name for each, part in parts if each.blank == "" != part and not as_text(self._cell(each))]

    def _texts(self, column: Column) -> tuple[str, str]:
        return as_text(self._written.get(column.name)), as_text(self._found.get(column.name))

    def _is_edit(self, column: Column) -> bool:
        written, found = self._texts(column)
        if self._keeps_text and all(isinstance(cells.get(column.name), str) for cells in (self._written, self._found)):
            return found.replace("\r", "") != written.replace("\r", "")
        is_mended_date = column.kind in ("date", "date-time") and written != found == standard(column, written)
        return is_mended_date or not could_be_respelt(written, found)

    def _cell(self, column: Column) -> Json:
        if column.name in self.edited:
            return standard(column, self._found.get(column.name))
        written, found = self._texts(column)
        if written != found and column.name.removeprefix("value.") in self._faulted:  # a cell that invites an edit
            if column.kind != "string":
                return standard(column, self._found.get(column.name))
            raise ContractError(
                f"{column.name} went out as {show(written)} and came back as {show(found)}, which may be the "
                "spreadsheet's doing. Correct this row in an xlsx export, or in `surefit ui`."
            )
        return self._written.get(column.name)
