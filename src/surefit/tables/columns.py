"""One column of a contract's values: how a value stands in a cell, and how an edited cell is read."""

import math
import re
from dataclasses import dataclass
from decimal import Decimal
from enum import Enum
from typing import Literal, TypeAlias

from surefit.base.jsontext import Json, decoder, dumps, encodable
from surefit.schema import Field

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
