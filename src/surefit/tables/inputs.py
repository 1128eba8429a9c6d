"""Which cells of a row are its id and its text."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from surefit.base.errors import InputError
from surefit.base.jsontext import Json, show
from surefit.base.richtext import Run, paragraph
from surefit.tables.cells import is_chat
from surefit.tables.header import LOOKAHEAD, Row, fold, is_blank
from surefit.tables.rows import Source, name_source, named_file, read_rows
from surefit.tables.text import log

_PLACEHOLDER = re.compile(r"\{\{|\}\}|\{([^{}]+)\}")
_IDENTIFIER = re.compile(r"[A-Za-z][A-Za-z\d]*(_[A-Za-z\d]+)+")
_TITLE = re.compile(
    "(customer|user|product|ticket|raw|full|用户|用戶|客户|客戶|商品|工单|原始)?"
    "((text|review|comment|body|content|message|description|note|input|sentence|question|query|prompt|feedback|title"
    "|summary|abstract|tweet|post|email|address|document|transcript|request|response|reply|answer|output|data)s?"
    "|文本|文字|[内內]容|正文|原文|评[论价]|評[論價]|描述|备注|備註|留言|消息|反馈|问题|問題|句子|标题|標題|摘要|地址|输入|回复){1,2}"
)
"""What people call a column of texts. Any other first line may as well be a short text."""


class InputRow(NamedTuple):
    id: str | int | float
    text: str | list[dict[str, Json]] | Path
    """Text, which may be empty; chat messages; or a file, which may be missing."""
    cells: dict[str, Json]
    line: int
    formats: dict[str, str] | None = None

    def shown(self, name: str) -> str:
        """Another of its cells as text."""
        return Row(self.line, self.cells, self.formats).shown(name)


def read_inputs(
    source: Source,
    *,
    column: str | None = None,
    id: str | None = None,
    template: str | None = None,
    file_column: str | None = None,
    allow_outside: bool = False,
    encoding: str | None = None,
    sheet: str | None = None,
    also: Sequence[str] = (),
) -> Iterator[InputRow]:
    """Each row's id and text.

    The text is `template` with each `{name}` filled in, or the cell in `column`: by default `text`, or the only column.
    In its place may stand the file that `file_column` names, which lies in the table's folder unless `allow_outside`.
    So does what a link in a folder of inputs leads to.
    The id is the cell in `id`: by default the column `id`, or else the row's number.
    Columns that match a name in `also` come back in that spelling.
    """
    options = {"column": column, "template": template, "file_column": file_column}
    option, *others = [name for name, value in options.items() if value is not None] or ["column"]
    if others:
        raise InputError(f"give a {option} or a {others[0]}, not both")
    needed = [column or file_column or "text"] if template is None else _placeholders(template)
    name, id_column = name_source(source), id or "id"
    names = list(dict.fromkeys([*needed, id_column, *also]))
    rows = read_rows(source, encoding=encoding, sheet=sheet, wanted=names, allow_outside=allow_outside)
    if not (start := list(islice(rows, LOOKAHEAD))):
        if isinstance(source, str | PathLike):  # a failed export must not replace the last table with an empty one
            raise InputError(f"{name} has no rows")
        return
    columns = list(dict.fromkeys(key for row in start for key in row.cells))  # a JSON row may leave keys out
    if not any(options.values()):
        needed = [_default_column(columns, name)]
    for wanted in [*needed, id] if id else needed:
        if wanted not in columns:
            raise InputError(
                f"{name} has no column {show(wanted)}, only {show(columns, 300)}. "
                f"Name one of them ({_both_ways('id' if wanted == id else option)})"
            )
    has_ids, folder = id_column in columns, _folder_of(source)
    may_hold_paths = not isinstance(source, str | PathLike) or Path(source).is_dir()
    for number, row in enumerate(chain(start, rows), 1):
        text = row.cells.get(needed[0])
        if template is not None:
            text = _fill(template, needed, row, name)
        elif file_column and not is_blank(text):
            file = str(text) if isinstance(text, Path) else row.shown(file_column)
            text = named_file(file, folder, allow_outside, f"{name}, line {row.line}")
        elif row.struck or not (isinstance(text, str) or is_chat(text)):
            text = text.absolute() if isinstance(text, Path) else _seen(row, needed[0])
        for key, cell in row.cells.items() if may_hold_paths else ():
            if isinstance(cell, Path):
                row.cells[key] = str(cell)
        if not has_ids and id_column in row.cells:
            raise InputError(f"{name}, line {row.line}: this row has an id, but the rows before it have none")
        yield InputRow(_id(row, id_column, name) if has_ids else number, text or "", row.cells, row.line, row.formats)


def _seen(row: Row, name: str) -> str:
    """A cell as the model reads it. Only here is a struck one marked, so that ids and copied cells stay as they are."""
    return paragraph([Run(row.shown(name), True)]) if name in row.struck else row.shown(name)


def _both_ways(option: str) -> str:
    return f"{option}= or --{option.replace('_', '-')}"


def _folder_of(source: Source) -> Path:
    """What a table's paths are relative to. For a table that is no file, that is the working folder."""
    return Path(source).absolute().parent.resolve() if isinstance(source, str | PathLike) else Path.cwd().resolve()


def _placeholders(template: str) -> list[str]:
    if names := [name for name in dict.fromkeys(_PLACEHOLDER.findall(template)) if name]:
        return names
    raise InputError("the template names no column. Write a column's name in braces, as in {title}")


def _default_column(columns: list[str], source: str) -> str:
    if len(columns) != 1 or columns[0] in ("text", "id"):
        return "text"
    [only] = columns
    if not (_TITLE.fullmatch(fold(only)) or _IDENTIFIER.fullmatch(only)):
        raise InputError(
            f"{source} starts with {show(only)}, which may be a header or the first text. "
            f"Put a line that says text above the texts, or name the column ({_both_ways('column')})"
        )
    log.warning("%s has no column text, so the texts are taken from its only column, %s", source, show(only))
    return only


def _id(row: Row, column: str, source: str) -> str | int | float:
    cell = row.cells.get(column)
    if type(cell) is int:
        return cell
    if is_blank(cell) or isinstance(cell, bool | list | dict):
        found = "empty" if is_blank(cell) else f"{show(cell)}, not a text or a number"
        raise InputError(f"{source}, line {row.line}: the id in column {show(column)} is {found}")
    return cell if isinstance(cell, float) else str(cell).strip()


def _fill(template: str, names: list[str], row: Row, source: str) -> str:
    """Empty where every cell is: the template's own words are nothing to extract from."""
    cells = [row.cells.get(name) for name in names]
    if all(map(is_blank, cells)):
        return ""
    for cell in cells:
        if isinstance(cell, Path):
            raise InputError(f"{source}: a template takes texts, but {cell} is a document")
    return _PLACEHOLDER.sub(lambda match: _seen(row, match[1]) if match[1] else match[0][0], template)
