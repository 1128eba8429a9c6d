"""A contract's values as the columns of a table, and back."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

from surefit.base.jsontext import Json, Schema
from surefit.schema import alternatives, implied_types, subschemas
from surefit.tables.columns import ABSENT, Column, Kind
from surefit.tables.header import fold

_MAX_COLUMNS = 500
_FORMATS: dict[str, Kind] = {"date": "date", "date-time": "date-time", "iso-date-time": "date-time"}


Around: TypeAlias = tuple[tuple[Schema, bool], ...]
"""The objects around a field: the properties of each, and whether it may be null or absent."""


class _Group(NamedTuple):
    """An object whose fields have columns of their own."""

    fields: dict[str, "Column | _Group"]
    blank: Json
    """What it is when all those cells are empty: None, ABSENT, or {} where it must be there."""


class Layout:
    """The columns for a normalized schema's values, named so that they can stand beside the input's."""

    def __init__(self, schema: Schema, input_columns: Sequence[str] = ()) -> None:
        self._schema = schema
        self._exact = any(node.get("format") == "decimal" for node in subschemas(schema))
        self._taken = {"status", "id", *map(fold, input_columns)}
        self._names = set(input_columns)
        self.input_columns = {
            name: self._unused(f"input.{name}") if name == "status" else name for name in input_columns
        }
        """For each of the input's columns, its name in the table."""
        self.columns: list[Column] = []
        """The value's columns."""
        self._root = self._plan(schema, (), required=True, around=())
        self.other = Column(self._unused("value.*"), "json", blank=ABSENT, exact=self._exact)
        """One more, for the keys that the contract does not list. Few values need it."""

    def flatten(self, value: Json) -> dict[str, Json]:
        """A value's cells, by column name. The value need not be valid."""
        return {column.name: column.write(part) for column, part in self.parts(value)}

    def parts(self, value: Json) -> list[tuple[Column, Json]]:
        """Each column with its part of the value, and last `other` if anything is left."""
        found: list[tuple[Column, Json]] = []
        if (rest := _split(self._root, value, found)) is not ABSENT:
            found.append((self.other, rest))
        return found

    def unflatten(self, cells: Mapping[str, Json]) -> Json:
        """The JSON that a row's cells spell. It is yet to be validated."""
        value = _join(self._root, cells, self.other.read(cells.get(self.other.name)))
        return None if value is ABSENT else value

    def _plan(self, node: Json, path: tuple[str, ...], required: bool, around: Around) -> Column | _Group:
        options = alternatives(node, self._schema)
        nullable = any("null" in implied_types(option) for option in options)
        options = [option for option in options if implied_types(option) != {"null"}]
        blank: Json = None if nullable else ABSENT
        optional = nullable or not required
        if len(options) == 1 and self._is_group(options[0], optional, around):
            listed, needed = options[0]["properties"], options[0].get("required", ())
            around = (*around, (listed, optional))
            fields = {key: self._plan(child, (*path, key), key in needed, around) for key, child in listed.items()}
            return _Group(fields, blank if optional else {})
        kind = _kind(options)
        if kind == "string" and not optional and not any(may_vanish for _, may_vanish in around):
            blank = ""
        name = ".".join(path) if path else "value"
        if fold(name) in self._taken or not name or name != name.strip():
            name = f"value.{name}".strip()
        self.columns.append(Column(self._unused(name), kind, blank, self._exact))
        return self.columns[-1]

    def _is_group(self, node: Schema, optional: bool, around: Around) -> bool:
        """An optional object needs a field that is never empty, or it could not be told from a missing one."""
        if implied_types(node) - {"null"} != {"object"} or not node.get("properties"):
            return False
        if len(self.columns) >= _MAX_COLUMNS or any(listed == node["properties"] for listed, _ in around):
            return False
        needed = (alternatives(node["properties"].get(key, True), self._schema) for key in node.get("required", ()))
        return not optional or any(
            options
            and all(implied_types(option) and not implied_types(option) & {"null", "object"} for option in options)
            for options in needed
        )

    def _unused(self, name: str) -> str:
        while name in self._names:
            name += "_"
        self._names.add(name)
        return name


def _kind(options: list[Schema]) -> Kind:
    types = {name for option in options for name in implied_types(option) or {"any"}} - {"null"}
    formats = {option.get("format", "") for option in options}
    if formats == {"decimal"} and types <= {"number", "string"}:
        return "decimal"
    match sorted(types):
        case ["string"]:
            return _FORMATS.get(formats.pop(), "string") if len(formats) == 1 else "string"
        case ["boolean"]:
            return "boolean"
        case ["integer"]:
            return "integer"
        case ["number"] | ["integer", "number"]:
            return "number"
    return "json"


def _split(plan: Column | _Group, value: Json, found: list[tuple[Column, Json]]) -> Json:
    """Add each column's part to `found`, and return what has no column."""
    if isinstance(plan, Column):
        found.append((plan, value))
        return ABSENT
    fields = value if isinstance(value, dict) else {}
    rest = {key: item for key, item in fields.items() if key not in plan.fields}
    for key, child in plan.fields.items():
        if (left := _split(child, fields.get(key, ABSENT), found)) is not ABSENT:
            rest[key] = left
    return (rest or ABSENT) if fields is value or value is None else value


def _join(plan: Column | _Group, cells: Mapping[str, Json], rest: Json) -> Json:
    if isinstance(plan, Column):
        return plan.read(cells.get(plan.name))
    if not isinstance(rest, dict):
        instead = plan.blank if rest is ABSENT else rest
        if instead != {} and _is_empty(plan, cells):
            return instead
        rest = {}
    fields = {key: _join(child, cells, rest.get(key, ABSENT)) for key, child in plan.fields.items()}
    return {key: item for key, item in (rest | fields).items() if item is not ABSENT}


def _is_empty(plan: Column | _Group, cells: Mapping[str, Json]) -> bool:
    if isinstance(plan, Column):
        return cells.get(plan.name) in (None, "")
    return all(_is_empty(child, cells) for child in plan.fields.values())
