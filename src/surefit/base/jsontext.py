"""JSON as surefit passes it around: readable in any script, and exact in its numbers."""

import json
from decimal import Decimal
from typing import Any, TypeAlias

Json: TypeAlias = Any
"""Decoded JSON. A number with a fraction is a float, or a Decimal where the contract needs its digits."""

Schema: TypeAlias = dict[str, Any]
Path: TypeAlias = tuple[str | int, ...]

_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode


def dumps(data: Json) -> str:
    """One line of JSON, with no \\u escapes and each Decimal written as its own digits."""
    try:
        return _encode(data)
    except TypeError:  # the standard encoder cannot write a Decimal as a number
        match data:
            case Decimal() if data.is_finite():
                return str(data)
            case dict():
                return "{" + ", ".join(f"{_encode(key)}: {dumps(value)}" for key, value in data.items()) + "}"
            case list() | tuple():
                return "[" + ", ".join(map(dumps, data)) + "]"
        raise


def to_data(value: object, **options: Any) -> Json:
    """Any Python value as JSON data, the way pydantic writes it."""
    from pydantic_core import to_jsonable_python

    return to_jsonable_python(value, **options)


def show(data: Json, width: int = 80) -> str:
    """A value as a message quotes it."""
    text = dumps(data)
    return text if len(text) <= width else text[:width] + "…"


def show_path(path: Path) -> str:
    """`items[0].price`; empty for the root."""
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).removeprefix(".")
