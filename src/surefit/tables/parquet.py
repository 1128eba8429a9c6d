"""Columns of one type each, and Parquet files of them."""

from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

from surefit.base.errors import needs_extra
from surefit.base.jsontext import Json, dumps, encodable
from surefit.tables.layout import Kind

_MAX_DECIMAL_DIGITS = 38
# The types that a kind of column may take, best first. An instant is a date-time with an offset.
_CANDIDATES: dict[Kind | None, list[str]] = {
    None: ["boolean", "integer", "number", "decimal"],
    "date-time": ["date-time", "instant"],
    "string": [],
    "json": [],
}
CONVERT: dict[str, Callable[[Any], Any]] = {
    "integer": int,
    "number": float,
    "boolean": bool,
    "decimal": lambda cell: Decimal(str(cell)),
    "date": date.fromisoformat,
    "date-time": datetime.fromisoformat,
    "instant": lambda cell: datetime.fromisoformat(cell).astimezone(UTC),
    "string": lambda cell: encodable(cell if isinstance(cell, str) else dumps(cell)),
}


class ColumnType:
    """The type for a column: the contract's, unless some cell would lose by it, as an integer past 64 bits would."""

    def __init__(self, kind: Kind | None) -> None:
        self._declared = kind
        self._possible = _CANDIDATES.get(kind, [str(kind)])
        self._is_empty = True
        self._whole_digits, self.scale = 1, 0

    def see(self, cells: Iterable[Json]) -> None:
        filled = [cell for cell in cells if cell is not None]
        self._is_empty &= not filled
        self._possible = [kind for kind in self._possible if all(self._holds(kind, cell) for cell in filled)]

    def _holds(self, kind: str, cell: Json) -> bool:
        if isinstance(cell, bool) != (kind == "boolean") or (isinstance(cell, str) and not self._declared):
            return False
        try:
            match kind:
                case "integer":
                    is_whole = cell == int(cell) if self._declared else isinstance(cell, int)
                    limit = 2**53 if isinstance(cell, float) else 2**63  # past it, int() would make up the last digits
                    return bool(is_whole and -limit <= cell < limit)
                case "number":
                    return bool(cell == float(cell) or cell == Decimal(repr(float(cell))))
                case "decimal":
                    _, digits, exponent = Decimal(str(cell)).as_tuple()
                    self._whole_digits = max(self._whole_digits, len(digits) + int(exponent))
                    self.scale = max(self.scale, -int(exponent))
                    return self.digits <= _MAX_DECIMAL_DIGITS
                case "date-time" | "instant":
                    has_offset = datetime.fromisoformat(cell).tzinfo is not None
                    return has_offset == (kind == "instant") and bool(CONVERT[kind](cell))
            return CONVERT[kind](cell) is not None
        except (ValueError, TypeError, ArithmeticError):
            return False

    @property
    def digits(self) -> int:
        """How many a decimal needs."""
        return self._whole_digits + self.scale

    @property
    def kind(self) -> str:
        return self._possible[0] if self._possible and (self._declared or not self._is_empty) else "string"

    def convert(self, cells: Iterable[Json]) -> list[Any]:
        convert = CONVERT[self.kind]
        return [None if cell is None else convert(cell) for cell in cells]


def write_parquet(path: Path, types: dict[str, ColumnType], batches: Iterable[Sequence[dict[str, Json]]]) -> None:
    with needs_extra("tables"):
        import pyarrow as arrow
        import pyarrow.parquet

    def type_of(typed: ColumnType) -> Any:
        if typed.kind == "decimal":
            return arrow.decimal128(_MAX_DECIMAL_DIGITS, typed.scale)
        if typed.kind in ("date-time", "instant"):
            return arrow.timestamp("us", "UTC" if typed.kind == "instant" else None)
        return {"integer": "int64", "number": "float64", "boolean": "bool", "date": "date32"}.get(typed.kind, "string")

    schema = arrow.schema([(encodable(name), type_of(typed)) for name, typed in types.items()])
    with pyarrow.parquet.ParquetWriter(path, schema) as writer:
        for batch in batches:
            columns = [typed.convert(row.get(name) for row in batch) for name, typed in types.items()]
            writer.write_batch(arrow.record_batch(columns, schema=schema))
