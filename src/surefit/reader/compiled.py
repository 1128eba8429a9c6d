"""The fast path: hand clean JSON to a compiled parser, wherever that must agree with the scanner."""

import re

import jiter

from surefit.base.jsontext import Json

_JITER_DEPTH = 201
_DIGITS_AS_ZERO = bytes.maketrans(b"123456789+-E", b"00000000000e")
_LONG_EXPONENT = re.compile(rb"[eE](?<=[0-9].)[-+]?[0-9]{3,}+[\s,\]}]")
_LATEX = re.compile(rb"\\[bf][a-zA-Z]")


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
    return None if _has_extreme_number(raw) or _has_latex(raw) else data


def _has_extreme_number(raw: bytes) -> bool:
    """Whether a number may overflow, underflow or lose whole digits: jiter would take it in silence."""
    shape = raw.translate(_DIGITS_AS_ZERO)  # so that substring search, far quicker than a pattern, can look first
    return b"0" * 16 + b"." in shape or b"0" * 100 in shape or (b"0e000" in shape and bool(_LONG_EXPONENT.search(raw)))


def _has_latex(raw: bytes) -> bool:
    return b"\\" in raw and bool(_LATEX.search(raw) and _LATEX.search(raw.replace(b"\\\\", b"__")))
