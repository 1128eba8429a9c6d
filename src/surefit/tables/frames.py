"""Rows as a pandas frame."""

from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

from surefit.base.errors import needs_extra
from surefit.base.jsontext import Json, dumps, encodable
from surefit.schema import Field
from surefit.tables.cells import to_json
from surefit.tables.layout import Column
from surefit.tables.parquet import CONVERT, ColumnType

_DTYPES = {"string": "string", "integer": "Int64", "number": "Float64", "boolean": "boolean", "date": "datetime64[s]"}
_DTYPES |= {"date-time": "datetime64[us]", "instant": "datetime64[us, UTC]"}
_JSON_TYPES: dict[type, str] = {dict: "object", list: "array", str: "string"}


class _Storable:
    """sqlite3 asks this of a value that it cannot store. So `to_sql` works, and no global adapter is needed."""

    def __conform__(self, protocol: object) -> str:
        return dumps(to_json(self))


class List(_Storable, list[Any]):
    pass


class Dict(_Storable, dict[str, Any]):
    pass


class ExactNumber(_Storable, Decimal):
    pass


def build_frame(columns: Sequence[Column], rows: Sequence[dict[str, Json]]) -> Any:
    """Lists, maps, Decimals and whatever fits no one type stay Python objects."""
    with needs_extra("tables"):
        import pandas

    def series(column: Column) -> Any:
        cells = [row.get(column.name) for row in rows]
        typed = ColumnType(column.kind)
        typed.see(cells)
        is_text = column.kind != "json" and all(c is None or (isinstance(c, str) and encodable(c) == c) for c in cells)
        if typed.kind in _DTYPES and (typed.kind != "string" or is_text):
            return pandas.Series(typed.convert(cells), dtype=_DTYPES[typed.kind])
        if typed.kind == "decimal":
            cells = typed.convert(cells)
        elif column.field and _may_be_typed(column.field):
            cells = [_typed(cell, [column.field]) for cell in cells]
        return pandas.Series(list(map(_storable, cells)), dtype=object)

    return pandas.DataFrame({column.name: series(column) for column in columns})


def _may_be_typed(field: Field) -> bool:
    """Spares the walk through each cell of a list of plain texts or numbers."""
    return (field.item or field).kind not in ("string", "integer", "number", "boolean")


def _typed(value: Json, fields: list[Field]) -> Any:
    """Decimals and dates as themselves. `fields` are all that the value may follow, and they must agree."""
    if value is None:
        return None
    fields = [variant for field in fields for variant in field.variants or [field]]
    fields = [field for field in fields if field.types & {_JSON_TYPES.get(type(value), "number"), "any"}]
    if isinstance(value, dict):
        return {key: _typed(item, _children(fields, key)) for key, item in value.items()}
    if isinstance(value, list):
        return [_typed(item, _children(fields, index)) for index, item in enumerate(value)]
    if (kinds := {field.kind for field in fields}) in ({"decimal"}, {"date"}, {"date-time"}):
        with suppress(ValueError, ArithmeticError):
            return CONVERT[kinds.pop()](value)
    return value


def _children(fields: list[Field], step: str | int) -> list[Field]:
    return [child for field in fields if (child := field.at((step,)) or _unlisted(field, step))]


def _unlisted(field: Field, step: str | int) -> Field | None:
    """A map's value, or a place in a tuple."""
    if isinstance(step, str):
        node = field.keyword("additionalProperties")
    else:
        node = dict(enumerate(field.keyword("prefixItems", ()))).get(step)
    return Field(node, field.outline, field) if node else None


def _storable(cell: Any) -> Any:
    if isinstance(cell, list):
        return List(cell)
    if isinstance(cell, dict):
        return Dict(cell)
    is_exact = isinstance(cell, Decimal) or (isinstance(cell, int) and not -(2**63) <= cell < 2**63)
    return ExactNumber(cell) if is_exact else cell
