"""Read one object or array, a member at a time, without recursion."""

import re
from typing import Any

from surefit.base.jsontext import Json, show
from surefit.base.problems import Reason, Repair
from surefit.reader import scalars
from surefit.reader.diagnosis import diagnose
from surefit.reader.equality import same
from surefit.reader.faults import Fault
from surefit.reader.patterns import pattern
from surefit.reader.repairs import repairs_within
from surefit.reader.tokens import (
    COLON,
    GAP,
    KEY,
    LINE_BREAK,
    LITERAL,
    LITERALS,
    NUMBER,
    OPEN,
    SEPARATOR,
    STRING,
    THOUSANDS,
)

# In "the "#1" seller" and in 3#楼, what looks like a comment may be the rest of the value.
_QUOTE_IN_COMMENT = "|".join(
    rf"(?<={quote})(?:(?:#|//)[^\n]*{quote}[ \t\r]*+[,，}}\]\n]| ++(?:#|//)[^\n{quote}]*+{quote},?[ \r]*+\n)"
    for quote in "\"'"
)
# In 10 // 2, it is a division.
_DIVISION = r"[ \t]*+//(?:[0-9]|[ \t(+-]*+\.?[0-9][0-9. \t()+*/%=×-]*?(?:[,，\]}#\r\n]|//))"
# Most strings and numbers need no decoding, and have groups of their own to save a call.
_AS_IS = r'[^"\\\x00-\x1f\ud800-\udfff]*+'
_VALUE = (
    rf'(?:(?P<string>"(?P<as_is>{_AS_IS})"|{STRING})(?!(?=[ #/])(?:{_QUOTE_IN_COMMENT}))'
    rf"|(?:(?P<integer>[1-9][0-9]{{0,18}}+|0)|(?P<number>{NUMBER}))(?![\w.]|#\S|{_DIVISION})"
    rf"|(?P<literal>{LITERAL})\b"
    rf"|(?P<open>{OPEN}))"
)
_KEY = f'(?P<key>"(?P<name>{_AS_IS})"|{KEY})'
# One step is a member or a closing bracket, with the separator before it. Both patterns have the same groups.
_IN_OBJECT = pattern(rf"{SEPARATOR}(?:{_KEY}{GAP}{COLON}{GAP}{_VALUE}|(?P<close>[}}｝]))")
_IN_ARRAY = pattern(rf"{SEPARATOR}(?:(?P<key>)(?P<name>)(?!{THOUSANDS}){_VALUE}|(?P<close>[\]］]))")


def scan(text: str, start: int, exact: bool, max_depth: int) -> tuple[Json, int, list[Repair]]:
    """The value whose bracket is at `start`, where it ends, and its repairs. Raises the leftmost Fault."""
    repairs: list[Repair] = []
    # For each open bracket: the container around it, its key there, and the step that opened it.
    parents: list[tuple[Any, str, re.Match[str]]] = []
    container: Any = []
    value: Json
    in_object, position = False, start
    previous = None  # the step that ended the container's latest value
    while True:
        step = (_IN_OBJECT if in_object else _IN_ARRAY).match(text, position)
        if step is None or (step["comma"] and previous is None):
            raise diagnose(text, position, in_object, previous)
        gap, comma, key, name, string, as_is, integer, number, literal, opening, closing = step.groups()
        if previous and not (comma or closing):
            if not (LINE_BREAK.search(gap) if in_object else opening and previous["close"]):
                raise diagnose(text, position, in_object, previous)
            repairs.append(Repair("missing_comma", position))
        if name:
            key = name
        elif key:
            key = scalars.key(key, step.start("key"))
        member, previous, position = step, step, step.end()

        if as_is is not None:
            value = as_is
        elif integer:
            value = int(integer)
        elif string:
            value = scalars.string(string, position - len(string))
        elif number:
            value = scalars.number(number, position - len(number), exact)
        elif literal:
            value = LITERALS[literal]
        elif opening:
            if len(parents) >= max_depth:
                raise Fault(Reason.TOO_LARGE, f"nesting deeper than {max_depth} levels", position - 1)
            parents.append((container, key, step))
            in_object, previous = opening in "{｛", None
            container = {} if in_object else []
            continue
        else:
            value = container
            container, key, member = parents.pop()
            if not parents:
                return value, position, repairs + repairs_within(text, start, position)
            in_object = type(container) is dict

        if not in_object:
            container.append(value)
        elif key not in container:
            container[key] = value
        elif same(container[key], value):
            repairs.append(Repair("duplicate_key", member.start("key")))
        else:
            what = f"the key {show(key)} repeated with a different value"
            raise Fault(Reason.AMBIGUOUS, what, member.start("key"), "give each key once").resuming(position)
