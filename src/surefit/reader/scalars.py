"""Strings and numbers, decoded exactly or refused."""

import json
import math
import re
from decimal import Decimal

from surefit.base.problems import Reason
from surefit.reader.escapes import lost_backslash
from surefit.reader.faults import Fault

MAX_DIGITS = 4300

_NEEDS_CARE = re.compile(r'[\\"\x00-\x1f\ud800-\udfff]')
_HEX = "[0-9a-fA-F]"
UNICODE_ESCAPE = rf"\\u(?:[dD][89abAB]{_HEX}{{2}}\\u[dD][c-fC-F]{_HEX}{{2}}|(?![dD][89a-fA-F]){_HEX}{{4}})"
_SOUND = rf'[^\\\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff]++|\\["\\/nrt]|\\[bf](?![a-zA-Z])|{UNICODE_ESCAPE}'
_SOUND_TEXT = re.compile(f"(?:{_SOUND})*+")
_SOUND_SINGLE_QUOTED = re.compile(rf"(?:{_SOUND}|\\')*+")
_MIXED_QUOTES = re.compile(r'[^"]*+"\s*+[,，:：}\]][^"]*+"')
_REQUOTED = {'"': '\\"', "\\'": "'"}
_ESCAPED = {
    "b": ("backspace", "0008"),
    "t": ("tab", "0009"),
    "n": ("line break", "000a"),
    "f": ("form feed", "000c"),
    "r": ("carriage return", "000d"),
}
_decode = json.JSONDecoder(strict=False).decode


def string(token: str, position: int) -> str:
    """The text of a quoted token that starts at `position`."""
    body = token[1:-1]
    return unescape(body, token[0], position + 1) if _NEEDS_CARE.search(body) else body


def key(token: str, position: int) -> str:
    return string(token, position) if token[0] in "\"'“‘" else token


def unescape(body: str, quote: str, position: int) -> str:
    sound = (_SOUND_SINGLE_QUOTED if quote == "'" else _SOUND_TEXT).match(body)
    assert sound
    damaged = sound.end() if sound.end() < len(body) else lost_backslash(body)
    if damaged is not None:
        raise _damage(body[damaged : damaged + 6], position + damaged).resuming(position - 1)
    if quote == "“" and _MIXED_QUOTES.match(body):
        raise Fault(Reason.SYNTAX, "a curly quote that a straight one may close", position - 1, 'use " at both ends')
    if quote != '"':
        body = re.sub(r'\\.|"', lambda found: _REQUOTED.get(found[0], found[0]), body)
    text: str = _decode(f'"{body}"')
    return text


def _damage(rest: str, position: int) -> Fault:
    """Name what stops a string from being read. `rest` starts with it."""
    if rest[0] >= "\ud800" or re.match(rf"\\u{_HEX}{{4}}", rest):
        what, advice = "half of a surrogate pair", "write the character itself"
    elif rest[0] != "\\":
        what, advice = "a raw control character", f"write it as \\u{ord(rest[0]):04x}"
    elif rest[1] == "u":
        what, advice = "\\u without four hex digits", "write \\\\u for a backslash and u"
    elif rest[1] in _ESCAPED:
        name, code = _ESCAPED[rest[1]]
        what = f"{rest[:2]} before a letter"
        advice = f"write \\{rest[:2]} for a backslash, as in LaTeX or a path, or \\u{code} for a {name}"
    else:
        what, advice = f"the unknown escape \\{repr(rest[1])[1:-1]}", "write each backslash as \\\\"
    return Fault(Reason.SYNTAX, what + " in a string", position, advice)


def number(token: str, position: int, exact: bool) -> int | float | Decimal:
    digits = token.lstrip("-")
    if len(digits) > MAX_DIGITS and sum(map(str.isdigit, digits[: 2 * MAX_DIGITS])) > MAX_DIGITS:
        raise Fault(Reason.TOO_LARGE, f"a number of more than {MAX_DIGITS:,} digits", position)
    if digits[0] == "0" and digits[1:2].isdigit():
        advice = "write numbers without padding or thousands separators, and codes as strings"
        raise Fault(Reason.SYNTAX, "a number with a leading zero", position, advice)
    if digits.isdigit():
        return int(token)
    value = float(token)
    if not 0 < abs(value) < 2**53:
        mantissa = token.lower().partition("e")[0]
        if math.isinf(value) or (value == 0 and mantissa.strip("-0.")):
            raise Fault(Reason.SYNTAX, "a number too large or too small to hold", position)
        if value == 0:
            token = mantissa if len(token) - len(mantissa) > 9 else token  # Decimal bounds even zero's exponent
        elif not exact:
            return _large(token, value, position)
    return Decimal(token) if exact else value


def _large(token: str, value: float, position: int) -> int | float:
    """A number so large that a float may change digits before its point."""
    written = Decimal(token)
    if written == value or ("e" in token.lower() and written == Decimal(repr(value))):
        return value
    if written != int(written):
        raise Fault(Reason.SYNTAX, "a number with too many digits to hold", position, "write a code as a string")
    return int(written)
