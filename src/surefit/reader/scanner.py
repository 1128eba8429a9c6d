"""Read one object or array, a member at a time, without recursion."""

import re
from typing import Any

from surefit.jsontext import Json, show
from surefit.problems import Reason, Repair
from surefit.reader import diagnosis, scalars
from surefit.reader.equality import same
from surefit.reader.faults import Fault
from surefit.reader.repairs import repairs_within
from surefit.reader.tokens import BARE_KEY, BREAKS, CLOSE, COLON, COMMA, GAP, LITERAL, LITERALS, NUMBER, OPEN, STRING

# In "the "#1" seller" and 3#楼, what looks like a comment may be the rest of the value.
_QUOTE_IN_COMMENT = "|".join(
    rf"(?<={quote})(?:(?:#|//)[^\n]*{quote}[ \t\r]*+(?:[,，}}\]]|\n)| ++(?:#|//)[^\n{quote}]*+{quote},?[ \r]*+\n)"
    for quote in "\"'"
)
_SCALAR = (
    rf"(?P<string>{STRING})(?!(?= *+[#/])(?:{_QUOTE_IN_COMMENT}))"
    rf"|(?P<number>{NUMBER})(?![\w.]|#\S|//[0-9])"
    rf"|(?P<literal>{LITERAL})\b"
)
_VALUE = rf"(?:{_SCALAR}|(?P<open>{OPEN}))"
_AFTER = rf"(?P<gap>{GAP})(?(open)|(?:(?P<comma>{COMMA}){GAP})?)"
_MEMBER = re.compile(rf"(?:(?P<key>{STRING}|{BARE_KEY}){GAP}{COLON}{GAP}{_VALUE}|(?P<close>{CLOSE})){_AFTER}")
_ITEM = re.compile(rf"(?:(?P<key>(?!))?{_VALUE}|(?P<close>{CLOSE})){_AFTER}")
_LINE_BREAK = re.compile(f"[{BREAKS}]")


def scan(text: str, start: int, exact: bool, max_depth: int) -> tuple[Json, int, list[Repair]]:
    """The value whose bracket is at `start`, where it ends, and its repairs. Raises the leftmost Fault."""
    repairs: list[Repair] = []
    parents: list[tuple[Any, str, int]] = []
    """For each open bracket: the container around it, its key there, and where that member starts."""
    container: Any = []
    value: Json = None
    in_object, separated, position, previous = False, True, start, None
    while True:
        step = (_MEMBER if in_object else _ITEM).match(text, position)
        if step is None:
            raise diagnosis.stuck(text, position, in_object, previous, separated)
        key, string, number, literal, opening, closing, _, comma = step.groups()
        if closing:
            if (closing in "}｝") != in_object:
                raise diagnosis.mismatched(text, position, in_object)
            value = container
            container, key, position = parents.pop()
            if not parents:
                end = step.end("close")
                return value, end, repairs + repairs_within(text, start, end)
            in_object = type(container) is dict
        else:
            if not separated:
                assert previous
                if not (_LINE_BREAK.search(previous["gap"]) if in_object else opening and previous["close"]):
                    raise diagnosis.unseparated(text, position, previous)
                repairs.append(Repair("missing_comma", previous.start("gap")))
            if key and key[0] in "\"'“‘":
                key = scalars.string(key, position)
            if string:
                value = scalars.string(string, step.start("string"))
            elif number:
                value = scalars.number(number, step.start("number"), exact)
            elif literal:
                value = LITERALS[literal]
            else:
                if len(parents) >= max_depth:
                    raise Fault(Reason.TOO_LARGE, f"nesting deeper than {max_depth} levels", step.start("open"))
                parents.append((container, key, position))
                in_object = opening in "{｛"
                container = {} if in_object else []
                separated, position, previous = True, step.end(), step
                continue
        if not in_object:
            container.append(value)
        elif key not in container:
            container[key] = value
        elif same(container[key], value):
            repairs.append(Repair("duplicate_key", position))
        else:
            what = f"the key {show(key)} repeated with a different value"
            raise Fault(Reason.AMBIGUOUS, what, position, "give each key once").resuming(step.end())
        separated, position, previous = bool(comma), step.end(), step
