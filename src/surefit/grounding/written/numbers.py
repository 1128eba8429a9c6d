"""Numbers, read whole: with their sign, scale, fraction, small change and percent sign."""

import re
import unicodedata
from collections.abc import Iterator
from decimal import MAX_EMAX, Context, Decimal, localcontext

from surefit.grounding.written import chinese, english
from surefit.grounding.written.digits import CURRENCY, DIGITS, follows_currency, read_digits
from surefit.grounding.written.reading import Spelled, before

_SIGN = re.compile(
    rf"(?:(?:(?P<cold>零下:?|(?:(?<!\d)[零0][度℃]|冰点)以下)|(?P<word>负|\(负数\)|\bminus|\bnegative))\s?"
    rf"|(?P<mark>[-−—±(])(?P<space> ?))(?:[a-z]{{0,2}}{CURRENCY} ?)?\Z"
)
_AFTER = re.compile(
    r"(?P<below>(?: ?°[cf]?| degrees?(?: celsius| fahrenheit| [cf])?)? below (?:zero|freezing|0(?![.,]?\d))"
    r"| degrees below(?! ?\w))"
    rf"|(?P<trailing>(?<=[.,]\d\d)-(?!\S))|(?P<bracket> ?(?:{CURRENCY})?\))"
)
# Which of debit and credit is below zero depends on whose books they are, and a column of debits shows no sign.
_SIDE = r"(?:dr(?!\. ?[a-z])|cr|db|od|[借贷](?!\w))"
_SIDE_AFTER = re.compile(
    rf"(?<=[.,]\d\d)(?: ?{CURRENCY})?(?: \| | *+\(?)(?:{_SIDE}(?![a-z])|s(?= *(?:\||$)))"
    rf"|(?: ?{CURRENCY})?(?: \| | ?\(?){_SIDE}\.?\)?(?= *(?:\||$|\d))",
    re.MULTILINE,
)
_SIDE_BEFORE = re.compile(
    rf"(?:(?<!\w){_SIDE}\.?(?: \|)?|[△▲]|(?:红字|红冲|冲红)(?:发票)?(?:金额|合计)?:?) ?(?:{CURRENCY} ?)?\Z"
)
_HINT_BEFORE = re.compile(r"-|−|—|±|\(|下|负|minus|negative|dr|cr|db|od|借|贷|△|▲|红")
"""Each sign and side holds one of these. Most numbers follow none, and a search for plain words is far quicker."""
_MONEY = re.compile(rf"[.,]\d\d+\Z|[壹贰叁肆伍柒捌玖拾]|\d ?元|{CURRENCY}")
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
    after, side_after = _AFTER.match(text, end), _SIDE_AFTER.match(text, end)
    if not (after or side_after or before(_HINT_BEFORE, text, start)):
        return [number]
    sign = before(_SIGN, text, start)
    negative = number._replace(value=value.copy_negate() if value else value)
    if after and after["below"]:
        return [negative._replace(end=after.end())]
    is_bracketed = sign and sign["mark"] == "("
    if after and (after["trailing"] or is_bracketed):  # as accountants write a loss, and others an aside
        return [number, negative]
    if not sign and (side_after or _follows_side(text, start, end)):
        return [number, negative]
    if not sign or is_bracketed:
        return (
            [number, negative] if text[start - 1 : start] in "到至~" and before(_COLD_RANGE, text, start) else [number]
        )
    may_be_positive, may_be_negative = _senses(text, sign, end)
    return [number] * may_be_positive + [negative._replace(start=sign.start())] * may_be_negative


def _follows_side(text: str, start: int, end: int) -> bool:
    found = before(_SIDE_BEFORE, text, start)
    return bool(found and _MONEY.search(text, found.start(), end + text.startswith("元", end)))


def _senses(text: str, sign: re.Match[str], end: int) -> tuple[bool, bool]:
    """Whether the number after a sign may be positive, and whether negative."""
    at = sign.start()
    previous = text[at - 1 : at]
    if sign["cold"]:
        is_cold = "以下" not in sign["cold"] or bool(_DEGREES.match(text, end))  # 零度以下3天 counts days
        return not is_cold, is_cold
    if sign["word"]:
        return sign["word"] != "(负数)" and bool(before(_OTHER_SENSE, text, at)), True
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


Number = Spelled[Decimal]

_PRECISION = 60

_VULGAR = "[¼-¾⅐-⅞]"
_START = re.compile(
    rf"(?=[\d.a-z半{_VULGAR[1:-1]}{chinese.NUMERAL[1:-1]}])"  # one test passes over the characters that start nothing
    rf"(?:(?P<digits>{DIGITS})|(?P<chinese>{chinese.START})|(?P<sign>{_VULGAR}|半)|{english.START})"
)
_POWER = re.compile(r"\^|(?<=\b10)[⁻⁰¹²³⁴-⁹]")
_CURRENCY = re.compile(f" ?{CURRENCY}")
_RAISED = re.compile(r"(?P<top>[⁰¹²³⁴-⁹]{1,3})(?:/(?P<bottom>[₁-₉][₀-₉]{0,2}))?")

_LETTERS = {"k": 10**3, "w": 10**4, "m": 10**6, "mm": 10**6, "b": 10**9, "t": 10**12, "grand": 10**3}
_LETTERS |= {"mil": 10**6, "mill": 10**6, "tn": 10**12}
_LETTER = re.compile(rf"(?P<space> ?)(?P<letter>{'|'.join(_LETTERS)})(?![a-z²³\d])")
# As forms write a scale: 1.2（万元） and (1,200)万元.
_SCALE_APART = re.compile(r" ?\([万亿][美欧港]?元?\)|\) ?[万亿](?=[美欧港]?元)")
# What follows a number, and the factors that give its readings.
_SUFFIXES = {
    r"[ \u00a0\u202f]?%|\s(?:per ?cent|pct|percentage(?: points?)?)\b| *+个? *+百 *分 *点": ("1", ".01"),
    r" ?‰": ("1", ".001"),
    r" ?(?:cents?|pence)\b|¢": ("1", ".01"),
    r" ?[角毛]": ("1", ".1"),
    r" ?成(?![员本功品为立人年交])": ("10", ".1", "1"),
    r"(?:(?<=\d\d)(?<!\.\d\d)|(?<=[一二三四五六七八九]{2})) ?折": ("1", ".01", ".1"),
    r" ?折": ("1", ".1", "10"),
    r"打(?![开印折算电车包])": ("1", "12"),
}
_SUFFIX = re.compile("|".join(f"({pattern})" for pattern in _SUFFIXES))
_FACTORS = [tuple(map(Decimal, factors)) for factors in _SUFFIXES.values()]

_LINK = re.compile(
    rf"""(?P<parts_of>\ *分\ *之\ *(?P<minus>[负-])?)
       | (?P<mixed>\ *又\ *|\ ?(?={_VULGAR}))
       | (?P<slash>/)
       | (?P<maybe_mixed>[\ -](?=\d/\d))
       | (?P<change>[美欧港]?[元圆块]又?|\ ?{CURRENCY},?\ (?:and\ )?)
       | (?P<tenths>[米成](?!半))
       | (?P<half>[个年天岁斤米倍周点成](?=半))
       | (?P<range>%?\ ?[-~—到至或]\ ?{CURRENCY}?|\ (?:to|and|or)\ {CURRENCY}?
           | (?<=[一二两三四五六七八])(?=[二两三四五六七八九]))
    """,
    re.VERBOSE,
)
_CHANGE = re.compile(r"(?P<tenths>[角毛])|美?分(?![钟之])| ?(?:cents?|pence)\b")
_CENTIMETRES = re.compile(r"\d\d(?![\d.])|[零一二三四五六七八九][一二三四五六七八九](?![十百千万])")
_SLASHED = re.compile(r"(?<![\d/.])[1-9]\d?/[1-9]\d?\d?(?![\d/]|\.\d)")


def read_numbers(text: str) -> list[Number]:
    with localcontext(Context(prec=_PRECISION, Emax=MAX_EMAX, traps=[])):
        return list(_Reader(text).numbers())


def is_endless(value: Decimal) -> bool:
    """Whether a reading is a fraction such as a third, which can only be given rounded."""
    return len(value.as_tuple().digits) == _PRECISION and value != value.to_integral_value()


class _Reader:
    def __init__(self, text: str) -> None:
        self._text = text
        self._cardinals = list(_cardinals(text))
        self._starting_at = {each.start: each for each in self._cardinals}

    def numbers(self) -> Iterator[Number]:
        read_to = 0
        for cardinal in self._cardinals:
            raised = _with_raised(self._text, cardinal)
            if cardinal.start < read_to or (not raised and _POWER.match(self._text, cardinal.end)):
                continue
            compounds, is_certain = (raised, True) if raised else self._compounds(cardinal)
            if is_certain:
                read_to = compounds[0].end
            for number in compounds if is_certain else [cardinal, *compounds]:
                for each in self._with_suffix(number):
                    yield from signed(self._text, each)

    def _compounds(self, first: Number) -> tuple[list[Number], bool]:
        """What a number makes with the one after it, and whether that is the only way to read the two."""
        text = self._text
        link = _LINK.match(text, first.end)
        if not link or not (second := self._starting_at.get(link.end())):
            return [], False

        def joined(*values: Decimal, end: int = second.end) -> list[Number]:
            return [Spelled(first.start, end, value) for value in values]

        match link.lastgroup:
            case "parts_of" if first.value:
                count = -second.value if link["minus"] else second.value
                share = count / first.value
                is_a_rate = first.value in (100, 1000, 10_000)
                return joined(*dict.fromkeys([count, share, share * 100] if is_a_rate else [share])), True
            case "slash" if _SLASHED.match(text, first.start) and first.value < second.value:
                return joined(first.value / second.value), False  # or a score, or a day
            case "mixed" | "maybe_mixed":
                fraction = self._fraction(second)
                if 0 < fraction.value < 1:
                    return joined(first.value + fraction.value, end=fraction.end), link.lastgroup == "mixed"
            case "change" if second.value < 100 and (change := self._small_change(second)):
                return joined(first.value + change.value, end=change.end), True
            case "tenths" if link[0] == "米" and first.value < 3 and (found := _CENTIMETRES.match(text, link.end())):
                centimetres = chinese.as_digits(found[0])
                return joined(first.value + centimetres / 100, first.value * 100 + centimetres, end=found.end()), False
            case "change" | "tenths" | "half" if second.end - second.start == 1 and not link[0].endswith(" "):
                value = first.value + (second.value if link["half"] else second.value / 10)  # 三块五, 两年半, 七成六
                return joined(*([value * 10, value / 10] if link[0] == "成" else [value])), False
            case "range":
                shared = self._sharing(first, second)
                return shared, bool(shared) and second.scale > 1 and link[0] not in (" and ", " or ")
        return [], False

    def _fraction(self, number: Number) -> Number:
        link = _LINK.match(self._text, number.end)
        compounds = self._compounds(number)[0] if link and link.lastgroup in ("parts_of", "slash") else []
        return min(compounds, key=lambda each: each.value, default=number)

    def _small_change(self, number: Number) -> Number | None:
        """5角3分 or 53 cents, in the main unit."""
        if not (unit := _CHANGE.match(self._text, number.end)):
            return None
        if not unit["tenths"]:
            return Spelled(number.start, unit.end(), number.value / 100)
        value, end = number.value / 10, unit.end()
        if (cents := self._starting_at.get(end)) and cents.end == end + 1:
            value, end = value + cents.value / 100, cents.end + self._text.startswith("分", cents.end)
        return Spelled(number.start, end, value)

    def _sharing(self, first: Number, second: Number) -> list[Number]:
        """The 3 of 3-5万 and of 3-5%, with what is said once for both ends."""
        ends = self._with_suffix(second) if first.scale == 1 and 0 < first.value < second.value else []
        shared = (first._replace(value=first.value * second.scale * end.value / second.value) for end in ends)
        return [each for each, end in zip(shared, ends, strict=True) if first.value != each.value < end.value]

    def _with_suffix(self, number: Number) -> list[Number]:
        text, (start, end, value, _) = self._text, number
        if suffix := _SUFFIX.match(text, end):
            return [Spelled(start, suffix.end(), value * factor) for factor in _FACTORS[(suffix.lastindex or 1) - 1]]
        if apart := _SCALE_APART.match(text, end):
            return [number._replace(value=value * (10**4 if "万" in apart[0] else 10**8))]
        if text[end - 1].isdecimal() and (letter := _LETTER.match(text, end)):
            scaled = Spelled(start, letter.end(), value * _LETTERS[letter["letter"]])
            if follows_currency(text, start) and not letter["space"]:
                return [scaled]
            if letter[0] in ("k", " k", "w", "m", "b", " grand", " mil") or follows_currency(text, start):
                return [scaled._replace(value=value), scaled]  # 5m may be metres
        return [number]


def _with_raised(text: str, number: Number) -> list[Number]:
    """The readings of 3¹/₂ and of $19⁹⁹. Empty where the raised digits are a footnote's or a power."""
    if not (found := _RAISED.match(text, number.end)) or number.value % 1:
        return []
    top, bottom = (int(unicodedata.normalize("NFKC", each or "100")) for each in found.groups())
    whole = number._replace(end=found.end(), value=number.value + Decimal(top) / bottom)
    if found["bottom"]:
        return [whole]
    is_price = len(found["top"]) == 2 and (follows_currency(text, number.start) or _CURRENCY.match(text, found.end()))
    return [whole, *[number] * (10 <= top < 30)] if is_price else []  # a low number may be a footnote's


def _cardinals(text: str) -> Iterator[Number]:
    """Numbers with no sign or suffix. Of those that start at one place, the longest comes last."""
    position = 0
    while found := _START.search(text, position):
        start, end = found.span()
        match found.lastgroup:
            case "digits":
                heads = sorted(read_digits(text, start, end))
                yield from (head for head in heads if head.end < end)
                readings = [each for head in heads if head.end == end for each in _with_words(text, head)]
            case "chinese":
                readings = chinese.read_chinese(text, start)
            case "sign":
                top, _, bottom = unicodedata.normalize("NFKC", found[0].replace("半", "½")).partition("⁄")
                readings = _with_words(text, Spelled(start, end, Decimal(top) / Decimal(bottom)))
            case _:
                readings = english.read_english(text, start)
        yield from readings
        position = min((each.end for each in readings), default=end)


def _with_words(text: str, head: Number) -> list[Number]:
    for read in (chinese.read_chinese, english.read_english):
        if (readings := read(text, head.start, head))[-1].end > head.end:
            return readings
    return [head]
