"""Decodes JSON so that `dumps` writes the same digits and the same repeated keys again.

Some providers send a tool call's arguments as an object inside their own JSON. Read in the usual way, a long decimal
would be rounded and a repeated key would lose one of its values before the reader could object.
"""

from decimal import Decimal
from typing import Any

from surefit.base.jsontext import Json, decoder

UNREADABLE = (ValueError, ArithmeticError, RecursionError)
MALFORMED = (*UNREADABLE, TypeError, LookupError, AttributeError)
"""What comes of reading a body that is not in its format."""


class _AsWritten(Decimal):
    def __init__(self, text: str) -> None:
        self._text = text

    def __str__(self) -> str:
        return self._text


class _RepeatedKeys(dict[str, Json]):
    def __init__(self, pairs: list[tuple[str, Json]]) -> None:
        super().__init__(pairs)
        self._pairs = pairs

    def items(self) -> Any:
        return self._pairs


def _object(pairs: list[tuple[str, Json]]) -> dict[str, Json]:
    members = dict(pairs)
    return members if len(members) == len(pairs) else _RepeatedKeys(pairs)


loads = decoder(_AsWritten, object_pairs_hook=_object).decode
