"""Read one object or array without recursion, naming each repair, or saying why it stopped."""

import re
from collections.abc import Iterable
from typing import Any

from surefit.base.jsontext import Json, show
from surefit.base.problems import Reason, Repair
from surefit.reader import scalars
from surefit.reader.tokens import (
    BARE_KEY,
    BRACKETS,
    CLOSE,
    COLON,
    COMMA,
    COMMENT,
    CUT_SCALAR,
    CUT_STRING,
    GAP,
    INVISIBLE,
    KEY,
    LINE_BREAK,
    LITERAL,
    LITERALS,
    NOT_JSON,
    NUMBER,
    OPEN,
    SEPARATOR,
    SPACE,
    STRING,
    THOUSANDS,
    Fault,
    pattern,
    same,
)

_PLAIN = (
    r'[ \t\r\n{}\[\]:]++|"[^"\\\n\r\t]*+(?:\\.[^"\\\n\r\t]*+)*+"'
    rf"|,(?!{GAP}{CLOSE})|(?!{BARE_KEY}{GAP}{COLON})(?:{NUMBER}|true|false|null)"
)
_WITHIN = {
    "single_quotes": f"(?='){STRING}",
    "curly_quotes": f"(?=[“‘]){STRING}",
    "raw_control": STRING,
    "trailing_comma": f"{COMMA}(?={GAP}{CLOSE})",
    "full_width": "[，：｛｝［］]",
    "bare_key": f"{BARE_KEY}(?={GAP}{COLON})",
    "python_literal": LITERAL,
    "comment": COMMENT,
    "invisible": f"{SPACE}++",
}
_NEXT = pattern(f"(?:{_PLAIN})*+(?:{'|'.join(f'(?P<{kind}>{form})' for kind, form in _WITHIN.items())})?")
_FENCE = r"```++[\w+-]*+"
_AROUND = {
    "fence": re.compile(f"(?P<at>{_FENCE})").search,
    "prose": re.compile(rf"(?:{SPACE}++|{_FENCE})*+(?P<at>.)").match,
    "invisible": re.compile(rf"[ \t\r\n]*+(?P<at>[\s{INVISIBLE}])").match,
}


def repairs_within(text: str, start: int, end: int) -> list[Repair]:
    """The repairs to a value that is known to be readable."""
    return [Repair(kind, found.start(kind)) for found in _NEXT.finditer(text, start, end) if (kind := found.lastgroup)]


def repairs_around(text: str, skipped: Iterable[tuple[int, int]]) -> list[Repair]:
    """The first fence, prose and invisible character in the spans that were passed over."""
    first: dict[str, Repair] = {}
    for start, end in skipped:
        for kind, find in _AROUND.items():
            if kind not in first and (found := find(text, start, end)):
                first[kind] = Repair(kind, found.start("at"))
    return list(first.values())


_SEPARATOR = pattern(SEPARATOR)
_ANY_KEY = pattern(rf"{KEY}{GAP}(?P<colon>{COLON}{GAP})?")
_END = rf"/?{SPACE}*+(?:(?P<fence>```)|`*+{SPACE}*+\Z)"
_STOP = pattern(_END)
_CUT_SCALAR = pattern(f"{CUT_SCALAR}?{_END}")
_CUT_STRING = pattern(CUT_STRING)
_STRING = pattern(STRING)
_THOUSANDS = pattern(THOUSANDS)
_WORD = pattern(rf"[^\s,，:：\"{BRACKETS}]{{1,30}}|(?s:.)")
_NAMES = {
    ",": "comma",
    "，": "full-width comma",
    ":": "colon",
    "：": "full-width colon",
    ";": "semicolon",
    "；": "full-width semicolon",
    "、": "enumeration comma (、)",
    **dict.fromkeys("\"'“‘", "string"),
}
_INNER_QUOTES = 'close every string, and write a quote inside one as \\"'
_VALUE_ADVICE = {
    r"\.\.|…": "write every item in full",
    NOT_JSON + "$": "JSON has no such value",
    r"[-+]?\.?\d": "write a plain number, with no unit, separator or arithmetic",
    rf"[,，{BRACKETS}]": "a value is missing",
    "": "write the value as JSON, with text in double quotes",
}


def diagnose(text: str, position: int, in_object: bool, previous: re.Match[str] | None) -> Fault:
    """Why no step can be taken at `position`. `previous` ended the container's latest value, if it has one."""
    separator = _SEPARATOR.match(text, position)
    assert separator
    if separator["comma"] and previous is None:
        return _unexpected(text, separator.start("comma"), "before the first value", "a value is missing")
    position = separator.end()
    if stop := _STOP.match(text, position):
        return _cut(stop)
    if text[position] in ("]］" if in_object else "}｝"):
        kind, closer = ("an object", "}") if in_object else ("an array", "]")
        return _unexpected(text, position, f"closing {kind}", f"close it with {closer}")
    if previous and not separator["comma"] and not (in_object and LINE_BREAK.search(separator["gap"])):
        return _after_value(text, position, previous)
    return _bad_member(text, position) if in_object else _bad_value(text, position)


def cut_string(text: str, position: int) -> Fault:
    what = "the reply ends inside the string that opens here"
    return Fault(Reason.TRUNCATED, what, position, "give the whole value").resuming(len(text))


def _after_value(text: str, position: int, previous: re.Match[str]) -> Fault:
    inner_quote = previous["string"] and text[position] not in ":：;；、"
    advice = _INNER_QUOTES + ", or add a comma" if inner_quote else "a comma or a closing bracket must come next"
    fault = _unexpected(text, position, "after a value", advice)
    # A string that runs straight into a word may never have closed, so what it holds may not be data.
    runs_on = previous["string"] and previous.end() == position and text[position].isalnum()
    return fault.resuming(previous.start("string")) if runs_on else fault


def _bad_member(text: str, position: int) -> Fault:
    key = _ANY_KEY.match(text, position)
    if key is None:
        advice = 'write each member in full, as "key": value'
        return _bad_string(text, position) or _unexpected(text, position, "where a key should be", advice)
    if key["colon"]:
        return _bad_value(text, key.end())
    if stop := _STOP.match(text, key.end()):
        return _cut(stop)
    if text[position - 1] in ",，" and text[position].isdigit():
        return Fault(Reason.SYNTAX, "digits after a comma", position, "write numbers without thousands separators")
    fault = _unexpected(text, key.end(), "where a colon should follow a key", _INNER_QUOTES)
    return fault.resuming(position) if _STRING.fullmatch(key[0]) else fault


def _bad_value(text: str, position: int) -> Fault:
    if stop := _CUT_SCALAR.match(text, position):
        return _cut(stop)
    if _THOUSANDS.match(text, position):
        advice = 'write numbers without thousands separators, and ", " between items'
        return Fault(Reason.SYNTAX, "a full-width comma that may be part of a number", position, advice)
    advice = next(advice for start, advice in _VALUE_ADVICE.items() if re.match(start, _word(text, position)))
    return _bad_string(text, position) or _unexpected(text, position, "where a value should be", advice)


def _bad_string(text: str, position: int) -> Fault | None:
    if _CUT_STRING.match(text, position):
        return cut_string(text, position)
    if string := _STRING.match(text, position):
        return Fault(Reason.SYNTAX, "a quote that may or may not end its string", string.end() - 1, _INNER_QUOTES)
    if text[position] in "“”‘’":
        return Fault(Reason.SYNTAX, "curly quotes that do not pair up", position, 'put strings between " and "')
    return None


def _cut(stop: re.Match[str]) -> Fault:
    what = "the fence closes" if stop["fence"] else "the reply ends"
    return Fault(Reason.TRUNCATED, what + " with a bracket still open", stop.start(), "give the whole value")


def _unexpected(text: str, position: int, where: str, advice: str) -> Fault:
    name = _NAMES.get(text[position]) or repr(_word(text, position))
    return Fault(Reason.SYNTAX, f"{name} {where}", position, advice)


def _word(text: str, position: int) -> str:
    word = _WORD.match(text, position)
    assert word
    return word[0]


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
