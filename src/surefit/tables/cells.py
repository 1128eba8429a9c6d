"""Values from files and frames as plain JSON, and back."""

import math
from collections.abc import Mapping
from datetime import date, time
from decimal import Decimal
from typing import Any

from surefit.base.jsontext import Json


def to_json(value: Any) -> Json:
    """A Python, NumPy or pandas value as JSON: missing ones are None, and dates are ISO text."""
    if value is None or type(value) in (str, int, bool):
        return value
    match value:
        case _ if type(value).__name__ in ("NAType", "NaTType"):
            return None
        case float() | Decimal() if value != value:
            return None
        case float():
            return float(value) if math.isfinite(value) else str(value)
        case Decimal() if value.is_finite():
            return value
        case date() | time():
            return value.isoformat()
        case bytes():
            return value.decode(errors="backslashreplace")
        case Mapping():
            return {str(key): to_json(item) for key, item in value.items()}
        case list() | tuple():
            return [to_json(item) for item in value]
        case _ if hasattr(value, "tolist"):
            return to_json(value.tolist())
    return str(value)


def is_chat(item: Json) -> bool:
    return isinstance(item, list) and bool(item) and all(isinstance(turn, dict) and "role" in turn for turn in item)
