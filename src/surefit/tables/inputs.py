"""Which cells of a row are its id and its text."""

import re
from collections.abc import Iterator
from itertools import chain, islice
from os import PathLike
from typing import NamedTuple

from surefit.base.errors import ContractError
from surefit.base.jsontext import Json, dumps, show
from surefit.tables.cells import is_chat
from surefit.tables.header import LOOKAHEAD, Row, is_blank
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
    rows = read_rows(source, encoding=encoding, sheet=sheet, wanted=[*needed, id_column])
    if not (start := list(islice(rows, LOOKAHEAD))):
        if isinstance(source, str | PathLike):  # a failed export must not replace the last table with an empty one
            raise ContractError(f"{name} has no rows")
        return
    columns = list(dict.fromkeys(key for row in start for key in row.cells))  # a JSON row may leave keys out
    if not column and template is None:
        needed = [_default_column(columns, name)]
    for wanted in [*needed, id] if id else needed:
        if wanted not in columns:
            option = "--id" if wanted == id else "--column" if template is None else "the template"
            raise ContractError(
                f"{name} has no column {show(wanted)}, only {show(columns, 300)}. Name one of them in {option}"
            )
    has_ids = id_column in columns
    for number, row in enumerate(chain(start, rows), 1):
        text = _text(row.cells.get(needed[0])) if template is None else _fill(template, needed, row.cells)
        if not has_ids and id_column in row.cells:
            raise ContractError(f"{name}, line {row.line}: this row has an id, but the rows before it have none")
        yield Input(_id(row, id_column, name) if has_ids else number, text, row.cells, row.line)


def _placeholders(template: str) -> list[str]:
    if names := [name for name in dict.fromkeys(_PLACEHOLDER.findall(template)) if name]:
        return names
    raise ContractError("the template names no column. Write a column's name in braces, as in {title}")


def _default_column(columns: list[str], source: str) -> str:
    if len(columns) != 1 or columns[0] in ("text", "id"):
        return "text"
    [only] = columns
    if not _NAME_LIKE.fullmatch(only):
        raise ContractError(
            f"{source} starts with {show(only)}, which may be a header or the first text. "
            "Put a line that says text above the texts, or name the column with --column"
        )
    log.warning("%s has no column text, so the texts are taken from its only column, %s", source, show(only))
    return only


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
