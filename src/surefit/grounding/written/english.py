"""English number words, alone or after digits: twenty-three, 2.5 million, half a dozen, two thirds."""

import re
from decimal import Decimal

from surefit.grounding.written.reading import RunningTotal, Spelled

_ONES = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
_TEENS = ["ten", "eleven", "twelve", "thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen"]
_TENS = ["twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"]
_CARDINALS = dict(zip(_ONES + _TEENS + _TENS, [*range(20), *range(20, 100, 10)], strict=True))
_IRREGULAR = {1: "first", 2: "second", 3: "third", 5: "fifth", 8: "eighth", 9: "ninth", 12: "twelfth"}
_ORDINALS = {
    _IRREGULAR.get(value, re.sub("y$", "ie", word) + "th"): value for word, value in _CARDINALS.items() if value
}
_VALUES = _CARDINALS | _ORDINALS | {"nought": 0, "naught": 0, "oh": 0, "a": 1, "an": 1}
_PARTS = {word: value for word, value in _ORDINALS.items() if value > 2}
_PARTS |= {"half": 2, "quarter": 4, "hundredth": 100, "thousandth": 1000}
_UNITS = {"dozen": 12, "hundred": 100, "thousand": 1000, "lakh": 10**5, "lakhs": 10**5, "crore": 10**7, "crores": 10**7}
_UNITS |= dict.fromkeys(("million", "millions", "mn", "mln", "mio"), 10**6)
_UNITS |= dict.fromkeys(("billion", "billions", "bn", "bln", "bil"), 10**9)
_UNITS |= dict.fromkeys(("trillion", "trillions", "trn"), 10**12)

_ONE, _TEN, _UNIT, _PART = ("|".join(words) for words in (_ONES[1:], _TENS, _UNITS, _PARTS))
_NTH = "|".join(word for word, value in _ORDINALS.items() if value < 10)
_CARDINAL = rf"(?:(?:{_TEN})(?:-\s*|\s+)?(?:{_ONE})|{'|'.join(_CARDINALS)}|nought|naught)\b"
# A "thirty second delay" counts no 32.
_ORDINAL = rf"(?:(?:{_TEN})(?:-|\s(?!second(?! of)))(?:{_NTH})|{'|'.join(_ORDINALS)})\b"
BELOW_HUNDRED = f"(?:{_ORDINAL}|{_CARDINAL})"
START = (
    rf"\b(?=[a-z])(?!(?<=below )zero)"
    rf"(?:{BELOW_HUNDRED}|(?:half|hundred|dozen)\b|(?:an?|quarter)(?=[\s-](?:of a )?(?:{_UNIT}|{_PART})\b))"
)

_WORD = re.compile("|".join(sorted(_VALUES, key=len, reverse=True)))
_TOKEN = re.compile(
    rf"""(?:\s{{0,3}}|-)(?:
        (?P<unit>{_UNIT})\b
      | point(?P<decimals>(?:\s(?:{_ONE}|zero|nought|oh)\b)+)
      | (?P<and>and[\s-])?(?:
            (?:(?P<count>an?|one|{_CARDINAL}(?=[\s-]\w+s\b))[\s-](?P<part>{_PART})s?|(?P<lone>half|quarter))\b
            (?:\s(?:of\s)?a(?=\s(?:{_UNIT})\b))?
          | (?P<ordinal>{_ORDINAL})
          | (?P<cardinal>{_CARDINAL}|a(?=\s(?:{_UNIT})\b))
          | (?P<digits>\d++(?:\.\d+)?+(?=\s(?:{_UNIT})\b)|(?<=hundred\ and\ )\d\d?\b)
        )
    )""",
    re.VERBOSE,
)


def read_english(text: str, start: int, head: Spelled[Decimal] | None = None) -> list[Spelled[Decimal]]:
    """The number at `start`, which `head` may have begun in digits, and any other that it could be."""
    tally, others = RunningTotal(start, head), []
    while token := _TOKEN.match(text, tally.end):
        if token["part"] == "quarter" and token[0].endswith("s") and tally.end == start:  # of a year, perhaps
            others.append(Spelled(start, token.end(), _value(token["count"])))
        if not _take(token, tally, is_in_digits=head is not None) or token["ordinal"]:
            break
    return [*others, tally.reading()] if tally.end > start else []


def _take(token: re.Match[str], tally: RunningTotal, is_in_digits: bool) -> bool:
    end, has_begun = token.end(), tally.end > tally.start
    if token["unit"]:
        return tally.multiply(_UNITS[token["unit"]], end)
    is_whole = (tally.pending or 0) % 1 == 0
    if token["decimals"]:
        if is_whole:
            tally.add_fraction(Decimal("." + "".join(str(_VALUES[word]) for word in token["decimals"].split())), end)
        return is_whole
    following = _TOKEN.match(token.string, end)
    is_multiplied = bool(following and following["unit"])
    if part := token["part"] or token["lone"]:
        if has_begun and not (token["and"] and is_whole):
            return False
        fraction = _value(token["count"] or "a") / _PARTS[part]
        is_of_the_unit = tally.last_unit and tally.pending is None and not is_multiplied  # a million and a half
        tally.add_fraction(fraction * tally.last_unit if is_of_the_unit else fraction, end)
        return True
    if token["digits"]:
        return tally.add(Decimal(token["digits"]), end)
    if is_in_digits and not is_multiplied:  # $5 million two years ago
        return False
    return tally.add(_value(token["ordinal"] or token["cardinal"]), end)


def _value(words: str) -> Decimal:
    return Decimal(sum(_VALUES[word] for word in _WORD.findall(words)))
