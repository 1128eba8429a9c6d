"""The fast path: hand clean JSON to a compiled parser, wherever that must agree with the scanner."""

import re

import jiter

from surefit.base.jsontext import Json
from surefit.reader import escapes
from surefit.reader.patterns import pattern

_JITER_DEPTH = 201
_DIGITS_AS_ZERO = bytes.maketrans(b"123456789+-E", b"00000000000e")
_LONG_EXPONENT = re.compile(rb"[eE](?<=[0-9].)[-+]?[0-9]{3,}+[\s,\]}]")
_LONG_NUMBER = re.compile(rb"[0-9][0-9.]{15,}+(?:[eE][-+]?[0-9]++)?+")
_LATEX = re.compile(rb"\\[bf][a-zA-Z]")
_STRING_BODY = pattern(r'"([^"\\]*+(?:\\.[^"\\]*+)*+)"')


def load(text: str, exact: bool, max_depth: int) -> Json | None:
    """The object or array that is the whole of `text`, or None if the scanner must decide."""
    # jiter's depth limit is fixed, so use up the levels that are not allowed.
    padding = max(_JITER_DEPTH - max_depth, 0)
    try:
        raw = text.encode()
        data = jiter.from_json(
            b"".join((b"[" * padding, raw, b"]" * padding)),
            allow_inf_nan=False,
            catch_duplicate_keys=True,
            float_mode="decimal" if exact else "float",
        )
        for _ in range(padding):
            [data] = data
    except ValueError:
        return None
    return None if has_extreme_number(raw) or (b"\\" in raw and _has_lost_backslash(text, raw)) else data


def has_extreme_number(raw: bytes) -> bool:
    """Whether a number may overflow, underflow or be rounded to a whole one: jiter would take it in silence."""
    shape = raw.translate(_DIGITS_AS_ZERO, b".")  # so that substring search, far quicker than a pattern, can look first
    if b"0e000" in shape and _LONG_EXPONENT.search(raw):
        return True
    return b"0" * 16 in shape and any(map(_is_extreme, _LONG_NUMBER.findall(raw)))


def _is_extreme(number: bytes) -> bool:
    return len(number) >= 100 or (not number.isdigit() and number.count(b".") < 2 and float(number).is_integer())


def _has_lost_backslash(text: str, raw: bytes) -> bool:
    if _LATEX.search(raw) and _LATEX.search(raw.replace(b"\\\\", b"__")):
        return True
    bodies = _STRING_BODY.findall(text) if escapes.SUSPECT.search(text) else ()
    return any("\\" in body and escapes.lost_backslash(body) is not None for body in bodies)
