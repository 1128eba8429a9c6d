"""A contract's values as the columns of a table, and back."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from typing import Any, Literal, NamedTuple, Self, TypeAlias, cast, get_args

from surefit.base.errors import ContractError, ParseError
from surefit.base.jsontext import Json, Path, Schema, decoder, dumps, encodable, show
from surefit.base.paths import part_at, with_part
from surefit.contract import Contract
from surefit.exchange.outcome import NO_VALUE
from surefit.reader import read
from surefit.schema import Field, field_tree, subschemas
from surefit.tables.header import fold
from surefit.tables.secrets import Secrets

Kind: TypeAlias = Literal["string", "integer", "number", "decimal", "boolean", "date", "date-time", "json"]


class Absent(Enum):
    ABSENT = "absent"


ABSENT = Absent.ABSENT
"""In place of a value, where its key is left out."""

TEXT_KINDS = ("string", "date", "date-time")
_NUMBER = re.compile(r"[+-]?(?:(?:0|[1-9]\d*)(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d{1,3})?")


# Not strict, so that a line break typed into a cell may stand in a string.
_FLOATS = decoder(float, strict=False)
_DECIMALS = decoder(Decimal, strict=False)


@dataclass(frozen=True, slots=True)
class Column:
    name: str
    kind: Kind | None = None
    """None where the cells decide. `json` is for arrays, maps and unions."""
    blank: Json = None
    """What an empty cell stands for: None, ABSENT or ""."""
    exact: bool = False
    """Whether fractions are read as Decimal."""
    field: Field | None = None
    """Its place in the contract."""

    def write(self, value: Json) -> Json:
        """The cell for a value. Text that `read` would take for something else goes in JSON's quotes."""
        if value is None or value is ABSENT:
            return None
        if not isinstance(value, str):
            return dumps(value) if isinstance(value, list | dict) else value
        if self.kind == "decimal" and _NUMBER.fullmatch(value):
            return Decimal(value)
        return dumps(value) if self._needs_quotes(value) else value

    def read(self, cell: Json) -> Json:
        """The value in a cell. One that could mean two things, such as 1,234, stays text for validation to refuse."""
        if cell is ABSENT:
            return cell
        if cell is None or cell == "":
            return self.blank
        if isinstance(cell, float) and abs(cell) >= 1e15 and self.kind in ("integer", "string"):
            return cell if self.kind == "string" else f"{cell:E}"  # Excel has dropped digits: let neither pass
        if not isinstance(cell, str):
            if isinstance(cell, bool) or self.kind == "json":
                return self._decode(dumps(cell))
            cell = dumps(cell)
        if self.kind in TEXT_KINDS:
            text = self._decode(cell) if cell.startswith('"') and cell.endswith('"') else cell
            return text if self._needs_quotes(text) else cell
        if not (text := cell.strip()):
            return self.blank
        if self.kind == "json":
            return self._decode(cell)
        if self.kind == "boolean":
            return {"true": True, "false": False}.get(text.lower(), cell)
        return self._number(text) if len(text) < 4000 and _NUMBER.fullmatch(text) else cell

    def _number(self, text: str) -> int | float | Decimal | str:
        number = Decimal(text)
        if "e" in text.lower() and self.kind == "integer":
            return text  # 1.23457E+17 is all that Excel leaves of a long number
        if text.lstrip("+-").isdecimal() or (self.kind == "integer" and number == int(number)):
            return int(number)
        return number if self.exact else float(number) if math.isfinite(number) else text

    def _decode(self, text: str) -> Json:
        try:
            return (_DECIMALS if self.exact else _FLOATS).decode(text)
        except (ValueError, RecursionError):
            return text

    def _needs_quotes(self, text: str) -> bool:
        if not text:
            return bool(self.blank != "")
        if encodable(text) != text:
            return True
        if self.kind == "json":
            return not text.strip() or self._decode(text) is not text
        if self.kind in TEXT_KINDS and text.startswith('"') and text.endswith('"'):
            return (inner := self._decode(text)) is not text and self._needs_quotes(inner)
        return False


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

    secrets = Secrets({})
    """What tables of results leave out."""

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

    @classmethod
    def of(
        cls,
        contract: Contract[Any],
        input_columns: Sequence[str] = (),
        explode: str | None = None,
        include_secrets: bool = False,
    ) -> Self:
        """The layout of a contract's results, which has no column for a secret or excluded field unless asked to."""
        if include_secrets or not (secrets := Secrets(contract.marked_outline)).fields:
            return cls(contract.outline, input_columns, explode)
        layout = cls(secrets.outline(), input_columns, explode)
        layout.secrets = secrets
        return layout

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


def read_label(cell: Json, contract: Contract[Any], name: str = "the label") -> Json:
    """The JSON in a cell, which need not be valid. Where the contract has one field, the cell may hold that alone.

    A blank cell gives NO_VALUE. Null is a label: it says that no answer is right. An error calls the cell `name`.
    """
    if isinstance(cell, str) and not (cell := cell.strip()):
        return NO_VALUE
    is_whole = cell in (None, "null") or isinstance(cell, dict) or (isinstance(cell, str) and cell.startswith("{"))
    if not is_whole and (column := _only_column(contract)):
        return _plain(cell, column, contract, name)
    if not isinstance(cell, str):
        return cell
    try:
        data = read_json(cell, contract)
    except ParseError as error:
        if contract.fits(cell):
            return cell
        raise ContractError(f"{name} is not JSON ({error})") from None
    return cell if data is not None and contract.fits(cell) and not contract.fits(data) else data


def read_json(text: str, contract: Contract[Any]) -> Json:
    """The reader also takes a dict as Python prints it, which is how pandas saves one."""
    return read(text, accepts=contract.fits, exact=contract.exact).data


@lru_cache(8)
def _only_column(contract: Contract[Any]) -> Column | None:
    fields = list(field_tree(contract.outline).fields.values())
    return column_for(fields[0], fields[0].key, exact=contract.exact) if len(fields) == 1 else None


def _plain(cell: Json, column: Column, contract: Contract[Any], name: str) -> Json:
    readings = [column.read(cell), cell]
    if isinstance(cell, str):
        choices = column.field.choices if column.field else []
        alike = [each for each in choices if isinstance(each, str) and each.casefold() == cell.casefold()]
        readings += alike if len(alike) == 1 else []
        with suppress(ParseError):
            if cell[0] + cell[-1] in ('""', "[]"):
                readings.insert(0, read(cell, accepts=lambda data: True, exact=contract.exact).data)
    for reading in readings:
        if contract.fits(label := {column.name: reading}):
            return label
    raise ContractError(f"{name} is neither a JSON object nor a valid {column.name}: {show(cell)}")
