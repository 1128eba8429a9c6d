"""What the reader's parts share: limits, faults, the pieces of JSON as models write it, and equality."""

import re
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, cast

from surefit.base.errors import ParseError
from surefit.base.jsontext import Json
from surefit.base.problems import Problem, Reason


@dataclass(frozen=True, slots=True)
class Limits:
    """Past these, a reply is refused as `too_large`."""

    max_bytes: int = 16 * 1024 * 1024
    """Of UTF-8."""
    max_depth: int = 200


class Fault(Exception):
    """Cheap to raise: a fault in what proves to be reasoning is dropped, so its line is counted only when shown."""

    def __init__(self, reason: Reason, what: str, position: int, advice: str = "") -> None:
        self.reason, self.what, self.position, self.advice = reason, what, position, advice
        self.resume = position
        """From here on, text may be outside the broken value."""

    def resuming(self, position: int) -> "Fault":
        self.resume = position
        return self

    def error(self, text: str) -> ParseError:
        message = f"{self.what}, {place(text, self.position)}" + (f": {self.advice}" if self.advice else "")
        return ParseError([Problem(self.reason, message.encode(errors="backslashreplace").decode())])


def place(text: str, position: int) -> str:
    line, column = text.count("\n", 0, position) + 1, position - text.rfind("\n", 0, position)
    return f"line {line}, column {column}"


class _Lazy:
    def __init__(self, source: str) -> None:
        self._source = source

    def __getattr__(self, name: str) -> Any:
        method = getattr(re.compile(self._source), name)
        setattr(self, name, method)  # found directly from now on
        return method


def pattern(source: str) -> re.Pattern[str]:
    return cast(re.Pattern[str], _Lazy(source))


# The pieces of JSON as models write it, as regular expressions to build on.
# Repeats are possessive (`*+`), so nothing backtracks and time stays linear.

OPEN = r"[\[{［｛]"
CLOSE = r"[\]}］｝]"
BRACKETS = r"\[\]{}［］｛｝"
COMMA = "[,，]"
COLON = "[:：]"
QUOTE = "[\"'“‘]"
END_QUOTE = "[\"'”’]"

INVISIBLE = r"\u00ad\u061c\u180e\u200b-\u200f\u202a-\u202e\u2060-\u2064\u2066-\u2069\ufe00-\ufe0f\ufeff"
SPACE = rf"[\s{INVISIBLE}]"
BREAKS = r"\n\r\u2028\u2029"
COMMENT = rf"(?:(?://|#)[^{BREAKS}]*+|/\*(?s:.*?)(?:\*/|\Z))"
GAP = rf"{SPACE}*+(?:{COMMENT}{SPACE}*+)*+"
SEPARATOR = f"(?P<gap>{GAP})(?:(?P<comma>{COMMA}){GAP})?+"
BLANK = pattern(f"{SPACE}*+")
LINE_BREAK = pattern(f"[{BREAKS}]")


def _until(quotes: str) -> str:
    return rf"[^{quotes}\\]*+(?:\\[\s\S][^{quotes}\\]*+)*+"


# A second opening quote inside curly quotes may mean nesting or a lost closing quote, so it ends the match.
_DOUBLE, _SINGLE, _CURLY, _CURLY_SINGLE = '"' + _until('"'), "'" + _until("'"), "“" + _until("“”"), "‘" + _until("‘’")
STRING = f"(?:{_DOUBLE}\"|{_SINGLE}'|{_CURLY}”|{_CURLY_SINGLE}’)"
CUT_STRING = rf"(?:{_DOUBLE}|{_SINGLE}|{_CURLY}|{_CURLY_SINGLE})\\?\Z"

# \w lacks the vowel signs of Hindi and Thai, so add all of Unicode but its spaces and punctuation.
_LETTERS = r"\w$@\u00b0\u0300-\u060b\u0610-\u061a\u0620-\u167f\u1681-\u180d\u180f-\u1fff\u20a0-\u214f\u3099\u309a\u30fb"
BARE_KEY = rf"[{_LETTERS}][{_LETTERS}.·（）-]*+(?:[\u200c\u200d][{_LETTERS}]++)*+"
KEY = f"(?:{STRING}|{BARE_KEY})"

NUMBER = r"-?[0-9]++(?:\.[0-9]++)?+(?:[eE][-+]?[0-9]++)?+"
THOUSANDS = "-?[1-9][0-9]{0,2}+，[0-9]{3}(?![0-9])"
"""In an array, 12，500 is one number or two."""
LITERALS = {"true": True, "false": False, "null": None, "True": True, "False": False, "None": None}
LITERAL = f"(?:{'|'.join(LITERALS)})"
NOT_JSON = "(?:undefined|NaN|nan|[-+]?Infinity|-?inf)"

_STEMS = "|".join(word[:length] for word in LITERALS for length in range(1, len(word)))
CUT_SCALAR = rf"(?:{_STEMS}|-|{NUMBER}(?:\.|[eE][-+]?))"


def same(a: Json, b: Json) -> bool:
    """Equality as JSON means it, at any depth: 3 equals 3.0, true is not 1, and key order is free."""
    pairs = [(a, b)]
    while pairs:
        match pairs.pop():
            case dict() as left, dict() as right:
                if left.keys() != right.keys():
                    return False
                pairs.extend((value, right[key]) for key, value in left.items())
            case list() as left, list() as right:
                if len(left) != len(right):
                    return False
                pairs.extend(zip(left, right, strict=True))
            case (Decimal() as digits, float() as binary) | (float() as binary, Decimal() as digits):
                if digits != Decimal(repr(binary)):
                    return False
            case left, right:
                if left != right or isinstance(left, bool) != isinstance(right, bool):
                    return False
    return True
