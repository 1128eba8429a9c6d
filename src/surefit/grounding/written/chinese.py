"""Chinese numerals, alone or mixed with digits: 三万五, 壹仟贰佰, 1.2万, 二〇二六."""

import re
from decimal import Decimal

from surefit.grounding.written.reading import HAN, RunningTotal, Spelled

_DIGIT = "零〇一二三四五六七八九壹贰叁肆伍陆柒捌玖"
_AS_DIGITS = str.maketrans(_DIGIT + "两", "001234567891234567892")
_UNITS = {"十": 10, "拾": 10, "百": 100, "千": 1000, "万": 10**4, "亿": 10**8, "万万": 10**8, "兆": 10**12}
_UNIT = "十拾百千万亿兆"
_TENS = {"廿": 2, "卅": 3}
NUMERAL = f"[{_DIGIT}两{_UNIT}廿卅]"

# Everyday words that hold a numeral and count nothing.
_IDIOM = (
    "一[起定直样般些切下旦共致律向再]|(?<=[统唯万逐])一|四[川处周]|十分(?![钟之 ])|十字|零[售件食钱部下用]"
    f"|千万[别不要]|(?<!之)[百千万亿兆](?![{_UNIT}]| *分 *之|[零〇])|(?<!之)[拾伍陆肆](?!{NUMERAL}|[元圆角分点 ])"
)
START = f"(?={NUMERAL})(?!{_IDIOM})."

_MEASURE = "个位名人只条张件台辆套间份次本箱包瓶斤吨米里亩股户家年月天日晚周"
_TOKEN = re.compile(
    rf"""(?P<space>[\ \u00a0]*|\r?\n(?=[万亿]))(?:
        (?<![{_UNIT}])(?P<spelt>[{_DIGIT}]{{3,}}|[零〇][{_DIGIT}]|[{_DIGIT}](?:[零〇]|[{_DIGIT}](?=[折年])))(?![{_UNIT}])
      | (?P<zero>[零〇](?=\ *[{_DIGIT}两十拾几\d]))
      | (?P<digit>[{_DIGIT}]|(?<![{_UNIT}])两|两(?=[百千万亿]))
      | (?P<digits>\d++(?:\.\d+)?+(?=\s?[{_UNIT}])|(?<!\ )\d++(?![年月日号%]|[-.,:/]\d))
      | (?P<tens>[廿卅])
      | (?:[多余几]|个多?(?=亿(?!万)))?(?P<unit>万万|(?!百\ *分\ *[点比])[{_UNIT}])
      | 点\ *(?P<fraction>[{_DIGIT}]++)(?![十拾刻])
    )""",
    re.VERBOSE,
)
_NAMES_A_UNIT = re.compile("千[克米瓦卡焦帕赫伏升]|百帕|兆")
_STARTS_A_WORD = re.compile(f"[{_UNIT}](?![{_MEASURE}{_DIGIT}{_UNIT}元圆块美欧港英多余左以的])[{HAN}]")


def read_chinese(text: str, start: int, head: Spelled[Decimal] | None = None) -> list[Spelled[Decimal]]:
    """The number at `start`, which `head` may have begun in digits, and the shorter ones that it could also be."""
    tally, shorter = RunningTotal(start, head), []
    position, follows_zero = tally.end, False
    while token := _TOKEN.match(text, position):
        position, kind = token.end(), token.lastgroup
        has_begun = tally.end > start
        if has_begun and _may_end_before(token, tally):
            shorter.append(tally.reading())
        if kind == "zero" and not tally.last_unit:
            kind = "digit"
        match kind:
            case "zero":
                goes_on = tally.pending is None
            case "unit":
                goes_on = tally.multiply(_UNITS[token["unit"]], position)
            case "tens":
                goes_on = tally.add(Decimal(_TENS[token["tens"]]), position) and tally.multiply(10, position)
            case "fraction":
                if goes_on := (tally.pending or 0) % 1 == 0:
                    tally.add_fraction(as_digits("." + token["fraction"]), position)
            case _:
                value = as_digits(token[0])
                if tally.last_unit > 10 and not follows_zero and _is_clipped(token):
                    value *= tally.last_unit // 10
                goes_on = tally.add(value, position)
        if not goes_on:
            break
        follows_zero = kind == "zero"
    return list(dict.fromkeys([*shorter, tally.reading()])) if tally.end > start else []


def as_digits(numerals: str) -> Decimal:
    return Decimal(numerals.translate(_AS_DIGITS))


def _is_clipped(token: re.Match[str]) -> bool:
    """Whether this is a last digit whose unit goes unsaid, as in 三万五."""
    following = _TOKEN.match(token.string, token.end())
    return len(token[0]) == 1 and not (following and following["unit"])


def _may_end_before(token: re.Match[str], tally: RunningTotal) -> bool:
    text, start = token.string, token.end("space")
    if token["unit"]:  # 5千克, and the 2 of "2 百事可乐"
        return bool(_NAMES_A_UNIT.match(text, start) or (token["space"] and _STARTS_A_WORD.match(text, start)))
    if token["space"]:
        return True
    is_counted = text.startswith(tuple(_MEASURE), token.end())  # 五百一晚 is 510, or 500 a night
    return is_counted and tally.last_unit > 10 and text[start - 1] in _UNIT
