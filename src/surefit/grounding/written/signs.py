"""Whether a number is below zero, above it, or could be either: a hyphen is also a dash, and joins ranges."""

import re
from decimal import Decimal

from surefit.grounding.written.digits import CURRENCY
from surefit.grounding.written.reading import Spelled, before

_SIGN = re.compile(
    rf"(?:(?:(?P<cold>零下:?|(?:(?<!\d)[零0][度℃]|冰点)以下)|(?P<word>负|\bminus|\bnegative))\s?"
    rf"|(?P<mark>[-−—±(])(?P<space> ?))(?:[a-z]{{0,2}}{CURRENCY} ?)?\Z"
)
_AFTER = re.compile(
    r"(?P<below>(?: ?°[cf]?| degrees?(?: celsius| fahrenheit| [cf])?)? below (?:zero|freezing|0(?![.,]?\d))"
    r"| degrees below(?! ?\w))"
    rf"|(?P<trailing>(?<=\.\d\d)-(?!\S))|(?P<bracket> ?(?:{CURRENCY})?\))"
)
# 3胜2负1平, 正负5, 欺负3个, 10 minus 3
_OTHER_SENSE = re.compile(r"(?:[\d一二三四五六七八九十正欺辜肩担背抱胜]|\d |\bor )\Z")
_JOINS_DIGITS = re.compile(r"\d-\d+\Z")
_GOES_ON = re.compile(r"-\d")
_UNIT_BEFORE = re.compile(r"[\d一二三四五六七八九十百千万](?P<unit> ?[^\d\s:=,，(~]{1,3}|)\Z")
_LABEL = re.compile(rf"(?:[:=]|{CURRENCY}) ?\Z")
_NAMES_AN_ID = re.compile(r"[号码单名#]\Z")
_DEGREES = re.compile(" ?[°℃℉度]")
_COLD_RANGE = re.compile(r"零下[\d.一二两三四五六七八九十]+[度℃]?[到至~-]\Z")


def signed(text: str, number: Spelled[Decimal]) -> list[Spelled[Decimal]]:
    start, end, value, _ = number
    sign, after = before(_SIGN, text, start), _AFTER.match(text, end)
    negative = number._replace(value=value.copy_negate() if value else value)
    if after and after["below"]:
        return [negative._replace(end=after.end())]
    is_bracketed = sign and sign["mark"] == "("
    if after and (after["trailing"] or is_bracketed):  # as accountants write a loss, and others an aside
        return [number, negative]
    if not sign or is_bracketed:
        return (
            [number, negative] if text[start - 1 : start] in "到至~" and before(_COLD_RANGE, text, start) else [number]
        )
    may_be_positive, may_be_negative = _senses(text, sign, end)
    return [number] * may_be_positive + [negative._replace(start=sign.start())] * may_be_negative


def _senses(text: str, sign: re.Match[str], end: int) -> tuple[bool, bool]:
    """Whether the number after a sign may be positive, and whether negative."""
    at = sign.start()
    previous = text[at - 1 : at]
    if sign["cold"]:
        is_cold = "以下" not in sign["cold"] or bool(_DEGREES.match(text, end))  # 零度以下3天 counts days
        return not is_cold, is_cold
    if sign["word"]:
        return bool(before(_OTHER_SENSE, text, at)), True
    if sign["mark"] == "−":
        return previous.isdecimal() or bool(sign["space"] and before(_OTHER_SENSE, text, at)), True
    if sign["space"]:  # a bullet or a dash, unless it follows "Balance:"
        return True, bool(before(_LABEL, text, at))
    if sign["mark"] != "-" or previous == "-" or text.endswith("+/", 0, at):
        return True, True
    if previous.isdecimal():  # 10-20, but not 2026-01-14
        return True, not (before(_JOINS_DIGITS, text, at) or _GOES_ON.match(text, end))
    unit = before(_UNIT_BEFORE, text, at)
    if unit and (len(unit["unit"]) < 2 or unit["unit"] in text[at : end + 4]):  # 1小时-2小时
        return True, True
    if previous.isascii() and previous.isalpha() and not before(_LABEL, text, at):  # COVID-19
        return True, bool(_DEGREES.match(text, end))
    return bool(before(_NAMES_AN_ID, text, at)), True
