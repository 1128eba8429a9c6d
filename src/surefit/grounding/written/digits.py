"""Digits with commas, points and spaces among them: one number, several, or either."""

import re
from collections.abc import Iterator
from decimal import Decimal

from surefit.grounding.written.reading import WIDE_GROUP, Spelled, before

CURRENCY = (
    r"(?:[$¢-¥₠-₿]|(?<![a-z])(?:usd|eur|gbp|cny|rmb|jpy|hkd|twd|sgd|aud|cad|chf|inr|sek|nok|dkk|pln|czk|rub|brl|myr"
    r"|rm|rs|kr|zł|euros?|dollars?|pounds?|yuan|yen)(?![a-z]))"
)
_TIGHT = "'\u00a0\u2009\u202f"
_RADICALS = "\u2e80-\u2fdf"  # PDFs give them for whole characters
DIGITS = (
    rf"(?:\d+|(?<![\w.{_RADICALS}])(?=\.\d))(?:[.,，{WIDE_GROUP}{_TIGHT}]\d+| \d{{3}}(?!\d))*"
    r"(?:e[-+]?\d\d?(?![\w.]\w|\w))?"
)

_SIMPLE = re.compile(r"\d*\.?\d+(?:e[-+]?\d+)?")
_GROUPED = re.compile(
    r"(?P<whole>[1-9]\d{0,2}(?P<group>\D)\d{3}(?:(?P=group)\d{3})*|[1-9]\d?(?:,\d\d)+,\d{3})"
    r"(?:(?!(?P=group))[.,](?P<fraction>\d+))?"
)
_DECIMAL_COMMA = re.compile(r"\d+,\d\d?|0,\d+")
_LEADING_ZERO = re.compile(r"[^\d.]0\d")
_MONEY_BEFORE = re.compile(rf"{CURRENCY} ?\Z")
_MONEY_AFTER = re.compile(rf"\s?{CURRENCY}(?! ?\d)")
_UNIT_AFTER = re.compile(r"\s?(?:[%°℃]|(?:[kcm]?[gml]|[mb]illions?|mio)\b)")
_EURO_AFTER = re.compile(r"\s?(?:€|eur)")
_EURO_BEFORE = re.compile(r"(?:€|\b(?:eur|r\$|rp\.?)) ?\Z")  # and others who group with a point
_YUAN_AFTER = re.compile(" ?[万亿]?[美欧日港]?[元圆块]")
_CSV_CELL = re.compile(r"[a-z],\Z")
_JSON_LIST = re.compile(r'(?:": ?|\], ?)\[+-?\Z')  # as a tool's result has it
_SEPARATORS = [re.compile(f"[^{marks}]+") for marks in (" ", "，" + WIDE_GROUP, _TIGHT, ",")]


def read_digits(text: str, start: int, end: int) -> Iterator[Spelled[Decimal]]:
    """The readings of a match of `DIGITS`."""
    values, may_be_several = _as_one(text, start, end)
    yield from (Spelled(start, end, value) for value in values)
    for separator in _SEPARATORS if may_be_several else ():
        if len(parts := list(separator.finditer(text, start, end))) > 1:
            for part in parts:
                yield from read_digits(text, *part.span())
            return


def follows_currency(text: str, offset: int) -> bool:
    return before(_MONEY_BEFORE, text, offset) is not None


def _as_one(text: str, start: int, end: int) -> tuple[list[Decimal], bool]:
    """What the digits are worth as one number, and whether they may be a list instead."""
    written = text[start:end]
    if _SIMPLE.fullmatch(written):
        in_euros = "." in written and (_EURO_AFTER.match(text, end) or before(_EURO_BEFORE, text, start))
        is_continental = in_euros and _GROUPED.fullmatch(written)
        return [Decimal(written), *([Decimal(written.replace(".", ""))] if is_continental else [])], False
    has_leading_zero = bool(_LEADING_ZERO.search(written))  # nobody lists 12 and 000
    if not has_leading_zero and before(_JSON_LIST, text, start):
        return [], True
    precedes_currency = bool(_MONEY_AFTER.match(text, end))
    is_money = precedes_currency or follows_currency(text, start)
    if _DECIMAL_COMMA.fullmatch(written):
        return [Decimal(written.replace(",", "."))], not (is_money or has_leading_zero or _UNIT_AFTER.match(text, end))
    if not (grouped := _GROUPED.fullmatch(written)):
        return [], True
    value = Decimal(re.sub(r"\D", "", grouped["whole"]) + "." + (grouped["fraction"] or ""))
    if has_leading_zero:
        return [value], False
    if grouped["group"] == "，":  # punctuation, unless someone typed an amount without switching the keyboard
        return [value] if is_money or _YUAN_AFTER.match(text, end) else [], True
    if grouped["group"] == ",":
        return [value], bool(before(_CSV_CELL, text, start))
    return [value], grouped["group"] == WIDE_GROUP or (grouped["group"] == " " and not precedes_currency)
