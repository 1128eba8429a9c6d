"""JSON as surefit passes it around: readable in any script, and exact in its numbers."""

import hashlib
import json
from collections.abc import Callable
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
                return "{" + ", ".join(f"{_key(key)}: {dumps(value)}" for key, value in data.items()) + "}"
            case list() | tuple():
                return "[" + ", ".join(map(dumps, data)) + "]"
        raise


def _key(key: object) -> str:
    """As the standard encoder takes it: a number is made text, and a tuple is a `TypeError`."""
    return _encode({key: 0}).removeprefix("{").removesuffix(": 0}")


def encodable(text: str) -> str:
    """Half of a surrogate pair has no UTF-8, so it is spelt out as \\ud83d. Within JSON that reads back as itself."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def same_digits(digits: str) -> float | Decimal:
    """A float where that is written with the same digits again, so 1.50 is a Decimal."""
    number = float(digits)
    return number if repr(number) == digits else Decimal(digits)


def same_value(digits: str) -> float | Decimal:
    """A float, unless that would be another number, so 1.50 is a float."""
    number = float(digits)
    return number if repr(number) == digits or Decimal(repr(number)) == Decimal(digits) else Decimal(digits)


def decoder(fraction: Callable[[str], object] = same_digits, **options: Any) -> json.JSONDecoder:
    """One that rounds no number, lets no value of a repeated key hide another, and refuses NaN.

    `options` are those of `json.JSONDecoder`, and override these.
    """
    careful: dict[str, Any] = {"parse_constant": _refuse_constant, "object_pairs_hook": _unique_keys}
    return json.JSONDecoder(parse_float=fraction, **careful | options)


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")


def _unique_keys(pairs: list[tuple[str, Json]]) -> dict[str, Json]:
    found = dict(pairs)
    if len(found) < len(pairs):
        for key, value in pairs:
            if value != found[key]:
                raise ValueError(f"the key {show(key)} has two values")
    return found


def loads(text: str, fraction: Callable[[str], object] = same_digits) -> Json:
    """Clean JSON text as data, by `decoder`. Whatever is wrong with it is a `ValueError`."""
    try:
        return decoder(fraction).decode(text)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    except ArithmeticError:
        raise ValueError("a number is out of range") from None


def sha256(data: Json) -> str:
    """Of the data's JSON text, in hex."""
    return hashlib.sha256(dumps(data).encode(errors="backslashreplace")).hexdigest()


def to_data(value: object, **options: Any) -> Json:
    """Any Python value as JSON data, the way pydantic writes it. NumPy's numbers and arrays count too."""
    from pydantic_core import to_jsonable_python

    return to_jsonable_python(value, fallback=_from_numpy, **options)


def _from_numpy(value: Any) -> Json:
    if not hasattr(value, "tolist"):
        raise ValueError(f"{type(value).__name__} has no JSON form")
    return value.tolist()


def show(data: Json, width: int = 80) -> str:
    """A value as a message quotes it."""
    text = dumps(data)
    return text if len(text) <= width else text[:width] + "…"


def show_path(path: Path) -> str:
    """`items[0].price`; empty for the root."""
    shown = ""
    for step in path:  # quicker than a join, and called for every quoted value
        shown += f"[{step}]" if isinstance(step, int) else f".{step}"
    return shown.removeprefix(".")
