"""A schema from labelled rows. It admits every label, and closes only what enough of them show to be closed."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from datetime import date
from typing import Any

from surefit.base.errors import ContractError, ParseError
from surefit.base.jsontext import Json, loads, show
from surefit.drafting.parts import Node, described, nullable, record
from surefit.reader import read
from surefit.tables import InputRow

ENOUGH = 30
"""What thirty labels never show is likely to be in under a tenth of the rows."""
_MOST_CHOICES = 20
_LEAST_EACH = 3
_KINDS = {str: "string", bool: "boolean", int: "integer", list: "array", dict: "object"}


def from_labels(rows: Iterable[InputRow], column: str) -> Node:
    """A label is a JSON object, or the plain value of a single field. Blank and null labels say nothing of the form."""
    labels = [label for row in rows if (label := _label(row, column)) is not None]
    if not labels:
        raise ContractError(f"No row has a label in a column {show(column)}.")
    objects = [label for label in labels if isinstance(label, dict)]
    if not objects:
        objects = [{"label" if column == "expected" else column: label} for label in _typed(labels)]
    elif len(objects) < len(labels):
        raise ContractError(f"Some labels in {show(column)} are JSON objects and some are not. Write them in one way.")
    if not any(objects):
        raise ContractError(f"The labels in {show(column)} name no field.")
    return _record(objects)


def _label(row: InputRow, column: str) -> Json:
    cell = row.cells.get(column)
    if not isinstance(cell, str):
        return cell
    if (cell := cell.strip()).startswith(("{", "[")):
        try:
            return read(cell, accepts=lambda data: True).data
        except ParseError as error:
            raise ContractError(f"The label on line {row.line} is not JSON ({error}).") from None
    return None if cell in ("", "null") else cell


def _typed(labels: list[Any]) -> list[Any]:
    """A CSV file's cells are all text, even where every one is a number."""
    with suppress(ValueError):
        return [loads(label, float) if isinstance(label, str) else label for label in labels]
    return labels


def _record(objects: list[dict[str, Any]]) -> Node:
    fields, always = {}, []
    for name in dict.fromkeys(name for each in objects for name in each):
        values = [each[name] for each in objects if name in each]
        filled = [value for value in values if value is not None]
        node, note = _node(filled)
        is_needed = len(filled) == len(objects) >= ENOUGH
        fields[name] = described(name, node if is_needed else nullable(node), note)
        always += [name] * (len(values) == len(objects))
    return record(fields, always) | ({"minProperties": 1} if all(objects) and not always else {})


def _node(values: list[Any]) -> tuple[Node, str]:
    """The values' schema, and what to tell the model of them."""
    kinds = {_KINDS.get(type(value), "number") for value in values} or {"string"}
    if "integer" in kinds and ("number" in kinds or len(values) < ENOUGH):
        kinds = kinds - {"integer"} | {"number"}
    if kinds == {"string"} and values:
        return _text(values)
    node: Node = {}
    note = ""
    if "object" in kinds:
        objects = [value for value in values if isinstance(value, dict)]
        node |= _record(objects) if any(objects) else {}
    if "array" in kinds:
        items = [item for value in values if isinstance(value, list) for item in value]
        inner, note = _node([item for item in items if item is not None])
        node["items"] = nullable(inner) if None in items else inner
    return node | {"type": sorted(kinds) if len(kinds) > 1 else kinds.pop()}, note


def _text(values: list[str]) -> tuple[Node, str]:
    if all(map(_is_date, values)):
        return {"type": "string", "format": "date"}, ""
    counts = Counter(values)
    if len(counts) > min(_MOST_CHOICES, len(values) / 2):
        return {"type": "string"}, ""
    # A value that was seen only once or twice suggests others that were not seen at all.
    if len(values) >= ENOUGH and len(counts) > 1 and min(counts.values()) >= _LEAST_EACH:
        return {"type": "string", "enum": sorted(counts)}, ""
    return {"type": "string"}, "such as " + ", ".join(show(value, 40) for value, _ in counts.most_common())


def _is_date(text: str) -> bool:
    try:
        return date.fromisoformat(text).isoformat() == text
    except ValueError:
        return False
