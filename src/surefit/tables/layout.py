"""A contract's values as the columns of a table, and back."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, cast, get_args

from surefit.base.errors import ContractError
from surefit.base.jsontext import Json, Path, Schema, show
from surefit.base.parts import part_at, with_part
from surefit.schema import Field, field_tree, subschemas
from surefit.tables.columns import ABSENT, Column, Kind
from surefit.tables.header import fold

_MAX_COLUMNS = 500


class _Group(NamedTuple):
    """An object whose fields have columns of their own."""

    fields: dict[str, "Column | _Group"]
    blank: Json
    """What it is when all those cells are empty: None, ABSENT, or {} where it must be there."""


class Layout:
    """The columns for a schema's values, named so that they can stand beside the input's.

    `explode` names a list whose items get a row each. In its place are then the columns of one item.
    """

    def __init__(self, schema: Schema, input_columns: Sequence[str] = (), explode: str | None = None) -> None:
        root = field_tree(schema)
        self.exploded = None if explode is None else _list_named(explode, root)
        """The path of that list."""
        self._exact = any(node.get("format") == "decimal" for node in subschemas(schema))
        self._taken = {"status", "id", *map(fold, input_columns)}
        self._names = set(input_columns)
        self.input_columns = {
            name: self._unused(f"input.{name}") if name == "status" else name for name in input_columns
        }
        """For each of the input's columns, its name in the table."""
        self.columns: list[Column] = []
        """The value's columns."""
        self._root = self._plan(root, (), may_vanish=False)
        self.other = Column(self._unused("value.*"), "json", blank=ABSENT, exact=self._exact)
        """One more, for the keys that the contract does not list. Few values need it."""
        self.confidence = Column(self._unused("confidence"), "number")

    def explode(self, value: Json) -> Iterator[tuple[int | None, Json]]:
        """The value for each of its rows, with the index of the one item that stands in place of the list.

        A value with no items still has a row.
        """
        items = None if self.exploded is None else part_at(value, self.exploded)
        if self.exploded is None or not isinstance(items, list):
            yield None, value
        else:
            for index, item in enumerate(items) if items else [(None, None)]:
                yield index, with_part(value, self.exploded, item)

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

    def _plan(self, field: Field, path: Path, may_vanish: bool) -> Column | _Group:
        """`may_vanish`: an object around the field may be null or absent."""
        is_exploded = self.exploded is not None and path == self.exploded[: len(path)]
        if field.item and path == self.exploded:
            field, may_vanish = field.item, True
        blank: Json = None if field.nullable else ABSENT
        optional = field.nullable or not field.required
        if field.fields and (is_exploded or self._is_group(field, optional)):
            may_vanish |= optional
            fields = {key: self._plan(child, (*path, key), may_vanish) for key, child in field.fields.items()}
            return _Group(fields, blank if optional else {})
        if field.kind == "string" and not optional and not may_vanish:
            blank = ""
        name = ".".join(map(str, path)) if path else "value"
        if fold(name) in self._taken or not name or name != name.strip():
            name = f"value.{name}".strip()
        self.columns.append(column_for(field, self._unused(name), blank, self._exact))
        return self.columns[-1]

    def _is_group(self, field: Field, optional: bool) -> bool:
        """An optional object needs a field that is never empty, or it could not be told from a missing one."""
        if len(self.columns) >= _MAX_COLUMNS or field.is_recursive:
            return False
        return not optional or any(
            child.required and child.types and not (child.nullable or child.types & {"any", "object"})
            for child in field.fields.values()
        )

    def _unused(self, name: str) -> str:
        while name in self._names:
            name += "_"
        self._names.add(name)
        return name


def column_for(field: Field, name: str, blank: Json = None, exact: bool = False) -> Column:
    return Column(name, cast(Kind, field.kind) if field.kind in get_args(Kind) else "json", blank, exact, field)


def _list_named(name: str, root: Field) -> Path:
    lists = {".".join(map(str, path)) or "value": path for path in _lists(root, ())}
    if name not in lists:
        choices = f"Its lists are {show(list(lists), 300)}" if lists else "It has none"
        raise ContractError(f"cannot explode {show(name)}: that is no list in the contract. {choices}")
    return lists[name]


def _lists(field: Field, path: Path) -> Iterator[Path]:
    """The lists that lie in no other list."""
    if field.item:
        yield path
    elif not field.is_recursive:
        for key, child in field.fields.items():
            yield from _lists(child, (*path, key))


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
        return cells.get(plan.name) in (None, "", ABSENT)
    return all(_is_empty(child, cells) for child in plan.fields.values())
