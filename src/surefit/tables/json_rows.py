"""The items of a JSON or JSON Lines file, whichever its name says."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import IO, TypeAlias

from surefit.base.errors import ContractError
from surefit.base.jsontext import Json, decoder, same_value
from surefit.tables.cells import is_chat, to_json
from surefit.tables.header import count_wanted

Items: TypeAlias = Iterable[tuple[int, Json]]
"""Each item with its line."""

_JSON = decoder(same_value, parse_constant=lambda name: to_json(float(name)))
_BETWEEN_VALUES = re.compile(r"[\s,]*")


def json_items(text: IO[str], start: list[str], name: str, wanted: Sequence[str]) -> Items:
    """JSON Lines are streamed. An array, or objects that span lines, are read whole."""
    lines = [line for line in start if line.strip()]
    if len(lines) > 1 and _is_json(lines[0]):
        for number, line in enumerate(text, 1):
            if line.strip():
                with _json_errors(name, number):
                    item = _JSON.decode(line.rstrip())
                yield number, item
        return
    with _json_errors(name, 1):
        yield from _document_items(text.read(), wanted)


def _is_json(line: str) -> bool:
    try:
        _JSON.decode(line)
    except (ValueError, RecursionError):
        return False
    return True


def _document_items(document: str, wanted: Sequence[str]) -> Items:
    values = list(_values(document, 0))
    match values:
        case [(_, list() as items)] if not is_chat(items):
            return islice(_values(document, document.index("[") + 1), len(items))
        case [(_, dict() as wrapper)] if not count_wanted(wrapper, wanted[:1]):  # {"data": [...]}
            lists = [value for value in wrapper.values() if isinstance(value, list) and value and not is_chat(value)]
            if len(lists) == 1 and all(isinstance(item, dict) for item in lists[0]):
                return enumerate(lists[0], 1)
        case [(_, dict() as table)] if columns := _as_columns(table):
            return enumerate((dict(zip(table, cells, strict=True)) for cells in zip(*columns, strict=True)), 1)
    return values


def _as_columns(table: dict[str, Json]) -> list[list[Json]] | None:
    """`{"text": ["a", "b"]}`, or `{"text": {"0": "a", "1": "b"}}` as pandas writes by default."""
    columns = list(table.values())
    if all(isinstance(column, dict) and all(map(str.isdecimal, column)) for column in columns):
        same_rows = all(column.keys() == columns[0].keys() for column in columns)
        return [[column[key] for key in columns[0]] for column in columns] if same_rows else None
    if all(isinstance(column, list) and not is_chat(column) and len(column) == len(columns[0]) for column in columns):
        return columns
    return None


def _values(document: str, offset: int) -> Iterator[tuple[int, Json]]:
    """One JSON value after another, each with its line."""
    line, counted = 1, 0
    while (offset := _BETWEEN_VALUES.match(document, offset).end()) < len(document):  # type: ignore[union-attr]
        line, counted = line + document.count("\n", counted, offset), offset
        value, offset = _JSON.raw_decode(document, offset)
        yield line, value


@contextmanager
def _json_errors(name: str, line: int) -> Iterator[None]:
    try:
        yield
    except json.JSONDecodeError as error:
        where = f"line {line + error.lineno - 1}, column {error.colno}"
        raise ContractError(f"{name}, {where}: not valid JSON: {error.msg.removesuffix(' at')}") from error
    except UnicodeError:
        raise
    except (ValueError, RecursionError) as error:
        raise ContractError(f"{name}, from line {line}: {error}") from error
