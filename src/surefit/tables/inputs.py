"""Which cells of a row are its id and its text."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from surefit.errors import ContractError
from surefit.jsontext import Json, dumps, show
from surefit.tables.cells import is_chat
from surefit.tables.header import Row, fold, is_blank
from surefit.tables.rows import Source, name_source, read_rows
from surefit.tables.text import log

_PLACEHOLDER = re.compile(r"\{\{|\}\}|\{([^{}]+)\}")
_NAME_LIKE = re.compile(r"(?=.{1,40}\Z)[\w.-]+(?: [\w.-]+)?(?<!\.)")


class Input(NamedTuple):
    id: str | int | float
    text: str | list[dict[str, Json]]
    """Text, which may be empty, or chat messages."""
    cells: dict[str, Json]
    line: int


def read_inputs(
    source: Source,
    *,
    column: str | None = None,
    id: str | None = None,
    template: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> Iterator[Input]:
    """Each row's id and text.

    The text is `template` with each `{name}` filled in, or the cell in `column`: by default `text`, or the only column.
    The id is the cell in `id`: by default the column `id`, or else the row's number.
    """
    if column and template:
        raise ContractError("give a column or a template, not both")
    needed = [column or "text"] if template is None else _placeholders(template)
    name, id_column = name_source(source), id or "id"
    has_ids = False
    rows = read_rows(source, encoding=encoding, sheet=sheet, wanted=[*needed, id_column])
    for number, row in enumerate(rows, 1):
        if number == 1:
            if not column and template is None:
                needed = [_default_column(row, name)]
            _require(row, [*needed, id] if id else needed, name)
            has_ids = id_column in row.cells
        text = _text(row.cells.get(needed[0])) if template is None else _fill(template, needed, row.cells)
        if not has_ids and id_column in row.cells:
            raise ContractError(f"{name}, line {row.line}: this row has an id, but the first row has none")
        yield Input(_id(row, id_column, name) if has_ids else number, text, row.cells, row.line)


def _placeholders(template: str) -> list[str]:
    if names := [name for name in dict.fromkeys(_PLACEHOLDER.findall(template)) if name]:
        return names
    raise ContractError("the template names no column. Write a column's name in braces, as in {title}")


def _default_column(row: Row, source: str) -> str:
    only = next(iter(row.cells), "text")
    if len(row.cells) > 1 or fold(only) in ("text", "id"):
        return "text"
    if not _NAME_LIKE.fullmatch(only):
        raise ContractError(
            f"{source} starts with {show(only)}, which may be a header or the first text. "
            "Put a line that says text above the texts, or name the column with --column"
        )
    log.warning("%s has no column text, so the texts are taken from its only column, %s", source, show(only))
    return only


def _require(row: Row, columns: list[str], source: str) -> None:
    for column in columns:
        if column not in row.cells:
            raise ContractError(
                f"{source} has no column {show(column)} at line {row.line}, only {show(list(row.cells), 300)}. "
                "Name the columns to use with --column and --id"
            )


def _id(row: Row, column: str, source: str) -> str | int | float:
    cell = row.cells.get(column)
    if is_blank(cell) or isinstance(cell, bool | list | dict):
        found = "empty" if is_blank(cell) else f"{show(cell)}, not a text or a number"
        raise ContractError(f"{source}, line {row.line}: the id in column {show(column)} is {found}")
    return cell if isinstance(cell, int | float) else str(cell).strip()


def _text(cell: Json) -> str | list[dict[str, Json]]:
    return cell if is_chat(cell) else _as_text(cell)


def _as_text(cell: Json) -> str:
    return cell if isinstance(cell, str) else "" if cell is None else dumps(cell)


def _fill(template: str, names: list[str], cells: dict[str, Json]) -> str:
    """Empty where every cell is: the template's own words are nothing to extract from."""
    if all(is_blank(cells.get(name)) for name in names):
        return ""
    return _PLACEHOLDER.sub(lambda match: _as_text(cells.get(match[1])) if match[1] else match[0][0], template)
