"""What the readers take and give."""

import re
from typing import Generic, NamedTuple, TypeVar

V = TypeVar("V")

HAN = "\u3400-\u9fff"
WIDE_GROUP = "﹐"
"""Stands for a Chinese comma among full-width digits, which have no other comma to be grouped with."""

_WIDE_COMMA = re.compile("(?<=[０-９])，(?=[０-９])")
_PLAIN = (
    {code: chr(code - 0xFEE0).lower() for code in range(0xFF01, 0xFF5F) if chr(code) != "，"}
    | {code: chr(code).lower() for code in range(ord("A"), ord("Z") + 1)}
    | {
        ord(variant): usual
        for variant, usual in zip(
            "萬億兩倆俩貳參叄陸佰仟點負圓塊個號餘幾國時○⼀⼆⼋⼗⽉⽇‐‑‒–﹣⁄￥\u3000’",
            "万亿两两两贰叁叁陆百千点负圆块个号余几国时〇一二八十月日-----/¥ '",
            strict=True,
        )
    }
)


class Spelled(NamedTuple, Generic[V]):
    start: int
    end: int
    value: V
    scale: int = 1
    """What the words at a number's end multiplied it by."""


def plain(text: str) -> str:
    """The text in lower case, narrow forms and simplified numerals, with every character in its place."""
    return text.lower() if text.isascii() else _WIDE_COMMA.sub(WIDE_GROUP, text).translate(_PLAIN)


def before(pattern: re.Pattern[str], text: str, offset: int) -> re.Match[str] | None:
    """A match in the few characters before `offset`, of a pattern that ends in `\\Z`."""
    return pattern.search(text, max(0, offset - 16), offset)
