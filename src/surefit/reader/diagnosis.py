"""Say why the scanner stopped, in words that a model or a person can act on."""

import re

from surefit.base.problems import Reason
from surefit.reader.faults import Fault
from surefit.reader.patterns import pattern
from surefit.reader.tokens import (
    BRACKETS,
    COLON,
    CUT_SCALAR,
    CUT_STRING,
    GAP,
    KEY,
    LINE_BREAK,
    NOT_JSON,
    SEPARATOR,
    SPACE,
    STRING,
    THOUSANDS,
)

_SEPARATOR = pattern(SEPARATOR)
_KEY = pattern(rf"{KEY}{GAP}(?P<colon>{COLON}{GAP})?")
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
    key = _KEY.match(text, position)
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
