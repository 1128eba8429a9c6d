"""Say why the scanner stopped, in words that a model or a person can act on."""

import re

from surefit.jsontext import show
from surefit.problems import Reason
from surefit.reader.faults import Fault
from surefit.reader.tokens import (
    BARE_KEY,
    BRACKETS,
    BREAKS,
    COLON,
    CUT_SCALAR,
    CUT_STRING,
    GAP,
    NOT_JSON,
    STOP,
    STRING,
)

_KEY = re.compile(rf"(?:{STRING}|{BARE_KEY}){GAP}(?P<colon>{COLON}{GAP})?")
_STOP = re.compile(f"/?{STOP}")
_CUT_SCALAR = re.compile(CUT_SCALAR + STOP)
_CUT_STRING = re.compile(CUT_STRING)
_STRING = re.compile(STRING)
_WORD = re.compile(rf"[^\s,，:：{BRACKETS}]{{1,30}}|.", re.DOTALL)
_NAMES = {
    ",": "a comma",
    "，": "a full-width comma",
    ":": "a colon",
    "：": "a full-width colon",
    ";": "a semicolon",
    "；": "a full-width semicolon",
    "、": "an enumeration comma (、)",
}
_INNER_QUOTES = 'write each quote inside a string as \\", and close every string'
_VALUE_ADVICE = {
    r"\.\.|…": "write every item in full",
    NOT_JSON + "$": "JSON has no such value",
    r"[-+.]?\d": "write a plain number, with no unit, separator or arithmetic",
    rf"[,，{BRACKETS}]": "a value is missing",
}


def stuck(text: str, position: int, in_object: bool, previous: re.Match[str] | None, separated: bool) -> Fault:
    """No member, item or closing bracket can be read at `position`."""
    if _STOP.match(text, position):
        return _cut(text, position)
    key = _KEY.match(text, position) if in_object else None
    if previous and not separated:
        new_line = in_object and re.search(f"[{BREAKS}]", previous["gap"])
        if not (new_line and (key or _CUT_STRING.match(text, position))):
            return unseparated(text, position, previous)
    if not in_object:
        return _no_value(text, position)
    if key is None:
        what = f"{_name(text, position)} where a key should be"
        return _bad_string(text, position) or Fault(Reason.SYNTAX, what, position)
    if key["colon"]:
        return _no_value(text, key.end())
    if _STOP.match(text, key.end()):
        return _cut(text, key.end())
    if text[position].isdigit():
        return Fault(Reason.SYNTAX, "digits after a comma", position, "write numbers without separators")
    what = f"{_name(text, key.end())} where a colon should follow {_name(text, position)}"
    fault = Fault(Reason.SYNTAX, what, key.end())
    return fault.resuming(position) if _STRING.fullmatch(key[0]) else fault


def unseparated(text: str, position: int, previous: re.Match[str]) -> Fault:
    """Something follows a value with no comma between."""
    what = f"{_name(text, position)} after a value"
    if previous["string"] and text[position] not in _NAMES and not previous["gap"]:
        return Fault(Reason.SYNTAX, what, position, _INNER_QUOTES).resuming(previous.start("string"))
    advice = "a comma or a closing bracket must come next"
    return Fault(Reason.SYNTAX, what, position, advice + (f"; {_INNER_QUOTES}" if previous["string"] else ""))


def mismatched(text: str, position: int, in_object: bool) -> Fault:
    kind, closer = ("an object", "}") if in_object else ("an array", "]")
    return Fault(Reason.SYNTAX, f"{text[position]} closing {kind}", position, f"close it with {closer}")


def cut_string(text: str, position: int) -> Fault:
    what = "the reply ends inside the string that opens"
    return Fault(Reason.TRUNCATED, what + " here", position, "give the whole value").resuming(len(text))


def _no_value(text: str, position: int) -> Fault:
    if _STOP.match(text, position) or _CUT_SCALAR.match(text, position):
        return _cut(text, position)
    advice = next(
        (advice for start, advice in _VALUE_ADVICE.items() if re.match(start, _word(text, position))),
        "put text in double quotes",
    )
    what = f"{_name(text, position)} where a value should be"
    return _bad_string(text, position) or Fault(Reason.SYNTAX, what, position, advice)


def _bad_string(text: str, position: int) -> Fault | None:
    if _CUT_STRING.match(text, position):
        return cut_string(text, position)
    if string := _STRING.match(text, position):
        return Fault(Reason.SYNTAX, "a quote that may or may not end its string", string.end() - 1, _INNER_QUOTES)
    if text[position] in "“”‘’":
        return Fault(Reason.SYNTAX, "curly quotes that do not pair up", position, 'put strings between " and "')
    return None


def _cut(text: str, position: int) -> Fault:
    what = "the fence closes" if "```" in text[position : position + 80] else "the reply ends"
    return Fault(Reason.TRUNCATED, what + " with a bracket still open", position, "give the whole value")


def _word(text: str, position: int) -> str:
    word = _WORD.match(text, position)
    assert word
    return word[0]


def _name(text: str, position: int) -> str:
    return _NAMES.get(text[position]) or ("a string" if text[position] in "\"'“‘" else show(_word(text, position)))
