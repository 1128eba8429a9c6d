"""The numbers that Word prints before clauses and list items. A file holds only the rules for them."""

import re
from collections import defaultdict
from collections.abc import Callable
from xml.etree.ElementTree import Element

from surefit.documents import symbols

_ROMAN = dict(
    zip(
        (1000, 900, 500, 400, 100, 90, 50, 40, 10, 9, 5, 4, 1),
        ["M", "CM", "D", "CD", "C", "XC", "L", "XL", "X", "IX", "V", "IV", "I"],
        strict=True,
    )
)
_CARDINALS = (
    "One Two Three Four Five Six Seven Eight Nine Ten Eleven Twelve Thirteen Fourteen Fifteen Sixteen Seventeen "
    "Eighteen Nineteen Twenty"
)
_ORDINALS = (
    "First Second Third Fourth Fifth Sixth Seventh Eighth Ninth Tenth Eleventh Twelfth Thirteenth Fourteenth Fifteenth "
    "Sixteenth Seventeenth Eighteenth Nineteenth Twentieth"
)
_LISTED = {
    "cardinalText": _CARDINALS.split(),
    "ordinalText": _ORDINALS.split(),
    "chicago": ["*", "†", "‡", "§", "**", "††", "‡‡", "§§"],
    "ideographTraditional": list("甲乙丙丁戊己庚辛壬癸"),
    "ideographZodiac": list("子丑寅卯辰巳午未申酉戌亥"),
    **{
        name: [chr(ord(first) + step) for step in range(count)]
        for name, first, count in [
            ("decimalEnclosedCircle", "①", 20),
            ("decimalEnclosedCircleChinese", "①", 10),
            ("decimalEnclosedParen", "⑴", 20),
            ("decimalEnclosedFullstop", "⒈", 20),
            ("ideographEnclosedCircle", "㈠", 10),
        ]
    },
}


def _roman(number: int) -> str:
    text = ""
    for value, letters in _ROMAN.items():
        count, number = divmod(number, value)
        text += letters * count
    return text


def _chinese(number: int, digits: str = "零一二三四五六七八九", units: str = "十百千") -> str:
    named = (
        digits[int(digit)] + unit * (digit != "0") for digit, unit in zip(str(number)[::-1], ["", *units], strict=False)
    )
    text = re.sub("零+", "零", "".join(reversed(list(named)))).rstrip("零")
    return text[1:] if text.startswith("一十") else text


_SPELT: dict[str, Callable[[int], str]] = {
    "decimalZero": "{:02}".format,
    "ordinal": lambda number: (
        f"{number}{'th' if 10 < number % 100 < 14 else {1: 'st', 2: 'nd', 3: 'rd'}.get(number % 10, 'th')}"
    ),
    "upperLetter": lambda number: chr(65 + (number - 1) % 26) * ((number + 25) // 26),
    "lowerLetter": lambda number: _SPELT["upperLetter"](number).lower(),
    "upperRoman": _roman,
    "lowerRoman": lambda number: _roman(number).lower(),
    "ideographDigital": lambda number: "".join("〇一二三四五六七八九"[int(digit)] for digit in str(number)),
    "chineseLegalSimplified": lambda number: _chinese(number, "零壹贰叁肆伍陆柒捌玖", "拾佰仟"),
    "ideographLegalTraditional": lambda number: _chinese(number, "零壹貳參肆伍陸柒捌玖", "拾佰仟"),
    **dict.fromkeys(("chineseCounting", "taiwaneseCounting", "japaneseCounting"), _chinese),
    **dict.fromkeys(("chineseCountingThousand", "taiwaneseCountingThousand"), _chinese),
}


def spelt(number: int, style: str) -> str:
    """A number in one of Word's styles. In a style that is not known here, it is in digits."""
    if style in ("none", "bullet"):
        return ""
    if 0 < number <= len(listed := _LISTED.get(style, ())):
        return listed[number - 1]
    return _SPELT[style](number) if style in _SPELT and 0 < number < 10_000 else str(number)


def value_of(element: Element | None, path: str, otherwise: str = "") -> str:
    found = None if element is None else element.find(path)
    return otherwise if found is None else found.get("val", otherwise)


class Numbering:
    """Counts a document's lists. Those that share a definition share their counters, as in Word."""

    def __init__(self, root: Element) -> None:
        self._lists = {each.get("numId"): each for each in root.iterfind("num")}
        own = {each.get("abstractNumId"): each for each in root.iterfind("abstractNum")}
        of_style = {value_of(each, "styleLink", "-"): each for each in own.values()}
        self._definitions = {key: of_style.get(value_of(each, "numStyleLink"), each) for key, each in own.items()}
        self._counters: defaultdict[Element, dict[int, int]] = defaultdict(dict)
        self._begun: set[tuple[str, int]] = set()

    def next(self, key: str, depth: int | None, style: str) -> str:
        """The label of a list's next item. With no `depth`, the paragraph's style tells it."""
        own = self._lists.get(key)
        if own is None or (definition := self._definitions.get(value_of(own, "abstractNumId"))) is None:
            return ""
        levels = {int(each.get("ilvl", 0)): each for each in [*definition.iterfind("lvl"), *own.iterfind("*/lvl")]}
        if depth is None:
            depth = next((at for at, each in levels.items() if value_of(each, "pStyle", "-") == style), 0)
        if (level := levels.get(depth)) is None:
            return ""
        anew = {int(each.get("ilvl", 0)): value_of(each, "startOverride") for each in own.iterfind("lvlOverride")}
        starts = {at: int(anew.get(at) or value_of(each, "start", "0")) for at, each in levels.items()}
        counters = self._counters[definition]
        if anew.get(depth) and (key, depth) not in self._begun:
            counters.pop(depth, None)
        self._begun.add((key, depth))
        counters[depth] = counters.get(depth, starts[depth] - 1) + 1
        for at, each in levels.items():
            if at < depth:
                counters.setdefault(at, starts[at])
            elif at > depth and depth < int(value_of(each, "lvlRestart", str(at))):
                counters.pop(at, None)

        def number(found: re.Match[str]) -> str:
            at = int(found[1]) - 1
            style = value_of(levels.get(at), "numFmt")
            is_legal = level.find("isLgl") is not None and style != "decimalZero"
            return spelt(counters.get(at, starts.get(at, 1)), "decimal" if is_legal else style)

        label = re.sub(r"%([1-9])", number, value_of(level, "lvlText")[:200])
        return _bullet(label, level) if value_of(level, "numFmt") == "bullet" else label


def _bullet(label: str, level: Element) -> str:
    """A tick box stays one. Any other bullet is a dot, since a dash would look like a minus."""
    font = level.find("rPr/rFonts")
    label = symbols.printed(label, "" if font is None else font.get("ascii", ""))
    return label if label in "☐☑☒□✓✔✗" else "•"
