"""Strings and numbers, decoded exactly or refused."""

import json
import math
import re
from decimal import Decimal

from surefit.base.problems import Reason
from surefit.reader.tokens import Fault, pattern

_DOUBLED = "\0\0"
"""Stands in for an escaped backslash, so that every backslash left starts an escape."""

# Without its first letter, none of these is a word that a line or a column would start with.
_PLAIN_COMMAND = (
    r"(?:(?:theta|times|tilde|tfrac|therefore|triangle(?:left|right|q)?|text(?:bf|it|rm|tt|sf|style|color)"
    r"|nabla|notin|nonumber|noindent|newcommand|newline|nexists|n[lg]eq|nsubseteq"
    r"|rho|right(?:arrow|leftharpoons)?|rangle|rceil|rfloor|rbrace|r[vV]ert|renewcommand)(?![a-zA-Z])"
    r"|(?:text|tag|title|ref|rm)\{)"
)
# These could as well be a tab before "an", or a line that starts with "u", so their place must say that they are maths.
_SHORT_COMMAND = r"(?:tau|tanh?|top?|nu|ne[qg]?|not|nmid|rm)(?![a-zA-Z]|\.[a-zA-Z])"
_LATEX = pattern(rf"\\{_PLAIN_COMMAND}|(?:^|(?<= )(?=\\t|\\neq))\\{_SHORT_COMMAND}")
_SHORT = pattern(rf"\\{_SHORT_COMMAND}")
# Prices have dollar signs too, but before digits. A formula on lines of its own has real line breaks.
_MATHS = pattern(rf"\$[^$]++(?<!\\n)\$(?![0-9a-zA-Z{{(])|{_DOUBLED}\([^\0]*+{_DOUBLED}\)")

_T_OR_R_NAME = r"\\(?:t(?:[aeiouy]|[hrw][aeiouy]|mp|xt)|r[aeiou])"
_N_NAME = r"\\n(?:[aeiou][a-z]|pm|ginx)"
_DRIVE = r"(?:(?<![0-9a-zA-Z_])|(?<=\\n))[a-zA-Z]:"
_SEGMENT = r"[\w.$~-]"
_PATH = pattern(
    # A second sign of a path: more of it, or a file's extension.
    rf"(?:{_DRIVE}|^\.\.?|%\w++%)(?=\\[tnr][a-z][\w-]*+(?:{_T_OR_R_NAME}|{_DOUBLED}|\.[a-z]{{2,4}}\b))"
    # "A:" and "Option C:" are labels, and a line may follow them.
    rf"|(?:(?<![0-9a-zA-Z_])(?<!tion )(?<!lan )(?<!选项)(?<!方案)[C-PR-Z]:|^[c-h]:|^\.\.?|%\w++%)(?={_N_NAME})"
    rf"|(?:(?:{_DRIVE}|^\.\.?|%\w++%)(?:{_DOUBLED}{_SEGMENT}++)*+|^(?:{_DOUBLED}){{1,2}}{_SEGMENT}++)(?={_T_OR_R_NAME})"
)

_AFTER_ROOT = r'(?<=[:.%]\\)(?<![a-mo-zA-Z][a-zA-Z]:\\)(?<![^".]\.\\)[tnr][a-z]'
SUSPECT = pattern(
    rf"\\(?:(?=[tnr][a-zV])(?:{_PLAIN_COMMAND}|{_SHORT_COMMAND}|{_AFTER_ROOT})|\\{_SEGMENT}++\\[tr][a-z])"
)
"""A text in which this finds nothing has lost no backslash. It starts with one, which makes the search quick."""


def lost_backslash(body: str) -> int | None:
    """Where a \\t, \\n or \\r in the body of a string is plainly the start of a command or of a file's name."""
    if not SUSPECT.search(body):
        return None
    body = body.replace("\\\\", _DOUBLED)
    if found := _LATEX.search(body):
        return found.start()
    if found := _PATH.search(body):
        return found.end()
    in_maths = (_SHORT.search(body, *maths.span()) for maths in _MATHS.finditer(body))
    return next((found.start() for found in in_maths if found), None)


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
