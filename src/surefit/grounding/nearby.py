"""The values in the input that a miss may have been meant for, shown as they were read."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import date, datetime, time
from decimal import Context, Decimal
from heapq import nsmallest

from surefit.base.jsontext import show
from surefit.grounding.values import Value
from surefit.grounding.written.numbers import is_endless

_SHOWN = 3


def nearby(missed: Value, readings: Iterable[tuple[str, Value]]) -> str:
    """Such as `"1.2万" is 12000, "5m" is 5 or 5000000`; empty if there are none."""
    by_spelling: defaultdict[str, dict[Value, None]] = defaultdict(dict)
    for written, value in readings:
        by_spelling[written][value] = None
    digits = _digits(_spell(missed))

    def is_misread(written: str) -> bool:
        """Whether it has the same digits, with another sign or scale."""
        return digits in (_digits(written), *(_digits(_spell(value)) for value in by_spelling[written]))

    def distance(written: str) -> float:
        return min(abs(_position(value) - _position(missed)) for value in by_spelling[written])

    nearest = nsmallest(_SHOWN, list(filter(is_misread, by_spelling)) or by_spelling, key=distance)
    return ", ".join(f"{show(each)} is {' or '.join(map(_spell, by_spelling[each]))}" for each in nearest)


def _spell(value: Value) -> str:
    if not isinstance(value, Decimal):
        return value if isinstance(value, str) else value.isoformat()
    short = value.normalize(Context(prec=8 if is_endless(value) else 40, traps=[]))
    return format(short, "f" if abs(short.adjusted()) < 40 else "e")


def _digits(text: str) -> str:
    return "".join(filter(str.isdecimal, text)).strip("0")


def _position(value: Value) -> float:
    match value:
        case datetime():
            return value.toordinal() + _position(value.time())
        case date():
            return value.toordinal()
        case time():
            return (value.hour * 3600 + value.minute * 60 + value.second) / 86_400
    return float(value)
