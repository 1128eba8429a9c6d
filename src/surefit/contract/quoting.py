"""Holds the quoted values of a contract's data to the input."""

from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal, InvalidOperation
from typing import NamedTuple

from surefit.base.jsontext import Json, Path, Schema, show, show_path
from surefit.base.problems import Problem, Reason
from surefit.contract.outline import Outline
from surefit.exchange.span import Span
from surefit.grounding import Sources, Value

_CLOCKS: dict[str, type[datetime] | type[time]] = {
    "date-time": datetime,
    "iso-date-time": datetime,
    "time": time,
    "iso-time": time,
}
_EXPLAINED = 10
"""Nearby values cost a pass over the input's numbers, so only the misses that feedback will show get them."""


class Grounding(NamedTuple):
    spans: dict[str, Span]
    """Where each quoted value that was found stands, by its path."""
    problems: list[Problem]
    """One for each that stands nowhere."""


def locate(outline: Outline, data: Json, sources: Sources, may_abstain: bool = False) -> Grounding:
    if not (quoted := list(outline.quoted(data))):
        return Grounding({}, [])
    values = [(path, _meaning(given, nodes)) for path, given, nodes in quoted]
    found = Grounding({}, [])
    for (path, given, _), (_, value), span in zip(quoted, values, sources.locate(values), strict=True):
        if span:
            found.spans[show_path(path)] = span
            continue
        advice = _advice(value, sources if len(found.problems) < _EXPLAINED else None)
        message = f"{show(given)} is not in the input{advice}{_ways_out(outline, path, may_abstain)}"
        found.problems.append(Problem(Reason.UNGROUNDED, message, path, outline.description(path)))
    return found


def _meaning(given: Json, nodes: list[Schema]) -> Value:
    """What to look for: a number or a date however it is written, and anything else by its letters."""
    if not isinstance(given, str):
        return Decimal(repr(given) if isinstance(given, float) else given)
    for name in (node.get("format") for node in nodes):
        with suppress(ValueError, InvalidOperation):
            if name == "decimal" and (number := Decimal(given)).is_finite():
                return number
            if name == "date":
                return date.fromisoformat(given)
            if name in _CLOCKS and not (clock := _CLOCKS[name].fromisoformat(given)).tzinfo and not clock.microsecond:
                return clock
    return given.strip()


def _advice(value: Value, sources: Sources | None) -> str:
    """Never says to copy a number as it is written, which would turn a right 12000 into 1.2."""
    from surefit.grounding.nearby import nearby

    if isinstance(value, str):
        return "; copy the value whole, exactly as it is written there"
    if not (shown := sources and nearby(value, sources.readings(type(value)))):
        return ""
    return f", where {shown}. Give one of the input's values only if it is what this field asks for"


def _ways_out(outline: Outline, path: Path, may_abstain: bool) -> str:
    emptying = (
        "leave the item out" if path and isinstance(path[-1], int) else "leave the field empty (null or left out)"
    )
    ways = [emptying] * outline.may_be_empty(path) + ["abstain with cannot_answer"] * may_abstain
    return f". If the input does not state it, {' or '.join(ways)}" if ways else ""
