"""A number as a spreadsheet shows it under a format code such as `0%`, `00000` or `#,##0.00;(#,##0.00)`."""

import operator
import re
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from surefit.base.jsontext import Json, dumps

GENERAL = "General"
_DIGITS = 15  # all that a spreadsheet keeps
_PLACES = ("0", "#", "?")
_BLANKS = {"0": "0", "#": "", "?": ""}
_TOKEN = re.compile(r'"[^"]*"|\[[^\]]*\]|[\\_*].|!\.|General|E[+-]|.', re.IGNORECASE | re.DOTALL)
_CONDITION = re.compile(r"\[(<=|>=|<>|<|>|=)\s*(-?\d*\.?\d+)\]")
_COMPARE = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "=": operator.eq}
_COMPARE["<>"] = operator.ne
_DATE_PART = re.compile(r"[ymdhs]|\[[hms]+\]", re.IGNORECASE)
_ISO_DAY = re.compile(r"\d{4}-\d\d-\d\d(T[\d:.]+)?\Z")
_ROUNDING = Context(prec=1000, rounding=ROUND_HALF_UP)

Tokens = tuple[str, ...]


class _Section(NamedTuple):
    """One of a code's parts between semicolons."""

    tokens: Tokens
    condition: tuple[str, float] | None


def show_number(number: int | float, code: str) -> str:
    """Padding, which only lines up a column, is left out. The separators are those of the code: 1,234.5."""
    sections = _sections(code)
    index = _choose(sections, number)
    tokens, condition = sections[index]
    text = _render(Decimal(f"{abs(number):.{_DIGITS}g}"), tokens).strip()
    # The section for negatives spells its own sign, but one that only turns red must not lose it.
    is_for_negatives = index == 1 and not (condition or sections[0].condition)
    is_signed = is_for_negatives and _count_signs(tokens) > _count_signs(sections[0].tokens)
    return "-" + text if number < 0 and not is_signed and re.search("[1-9]", text) else text


def show_cell(cell: Json, code: str) -> str:
    """A workbook's cell as text. A date stays in ISO's form, since `3/4/26` has two readings."""
    if isinstance(cell, str):
        return cell[: date_length(code)] if date_length(code) and _ISO_DAY.match(cell) else cell
    if isinstance(cell, bool):
        return dumps(cell)
    return show_number(cell, code) if shows_numbers(code) else show_general(cell)


def show_general(number: int | float) -> str:
    """A number with no format. The sum 0.1 + 0.2 is stored as 0.30000000000000004, and shows as 0.3."""
    rounded = float(f"{number:.{_DIGITS}g}")
    is_kept = rounded == number or abs(number) >= 10**_DIGITS
    return repr(number if is_kept else int(rounded) if rounded.is_integer() else rounded)


@lru_cache(256)
def shows_numbers(code: str) -> bool:
    """Whether the code is for numbers, as against dates, texts and the default."""
    tokens = _sections(code)[0].tokens
    return code not in ("", "@", GENERAL) and not any(map(_DATE_PART.fullmatch, tokens))


@lru_cache(256)
def date_length(code: str) -> int:
    """How much of an ISO date it shows, if that is only the year or the month. The stored day would be made up."""
    parts = {token.lower() for token in _sections(code)[0].tokens if _DATE_PART.fullmatch(token)}
    return len("2026-03") if parts == {"y", "m"} else len("2026") if parts == {"y"} else 0


@lru_cache(256)
def is_label(code: str) -> bool:
    """Whether it shows a code such as 00007 or 555-0100, which is no amount."""
    whole, _ = _around(_sections(code)[0].tokens, (".", "/", "E+", "E-"))
    places = [index for index, token in enumerate(whole) if token in _PLACES]
    inner = whole[places[0] : places[-1]] if places else ()
    return "/" not in code and (whole.count("0") > 1 or any(token not in (*_PLACES, ",") for token in inner))


@lru_cache(256)
def _sections(code: str) -> list[_Section]:
    parts: list[list[str]] = [[]]
    for token in _TOKEN.findall(code):
        if token == ";":
            parts.append([])
        else:
            parts[-1].append(token.capitalize() if token.lower() in ("general", "e+", "e-") else token)
    sections: list[_Section] = []
    for tokens in parts[:3]:  # a fourth is for texts
        found = next(filter(None, map(_CONDITION.fullmatch, tokens)), None)
        if "@" not in tokens or not sections:
            sections.append(_Section(tuple(tokens), found and (found[1], float(found[2]))))
    return sections


def _choose(sections: list[_Section], number: float) -> int:
    defaults = [(">" if len(sections) == 3 else ">=", 0), ("<", 0)]
    for index, section in enumerate(sections[:-1]):
        sign, bound = section.condition or defaults[index]
        if _COMPARE[sign](number, bound):
            return index
    return len(sections) - 1


def _count_signs(tokens: Tokens) -> int:
    return len(re.findall("[-−(△▲负]|[CD]R", "".join(map(_literal, tokens))))


def _render(number: Decimal, tokens: Tokens) -> str:
    number = number.scaleb(2 * tokens.count("%"))
    if not any(token in _PLACES for token in tokens):
        return "".join(f"{number:f}" if token in (GENERAL, "@") else _literal(token) for token in tokens)
    if "/" in tokens and "".join(tokens).rpartition("/")[2][:1] in tuple("#?123456789"):
        return _fraction(number, tokens)
    mantissa, exponent = _around(tokens, ("E+", "E-"))
    if not exponent:
        return _fixed(number, tokens)
    whole, decimals = (sum(token in _PLACES for token in side) for side in _around(mantissa, (".",)))
    step = max(whole, 1)
    rounded = Context(step + decimals, ROUND_HALF_UP).plus(number)
    power = rounded.adjusted() // step * step if number else 0
    sign = "-" if power < 0 else "+" * (exponent[0] == "E+")
    return _fixed(number.scaleb(-power), mantissa) + "E" + sign + _whole(str(abs(power)), exponent[1:])


def _fixed(number: Decimal, tokens: Tokens) -> str:
    marks = "".join(token for token in tokens if token in (*_PLACES, ".", ","))
    number = number.scaleb(-3 * sum(map(len, re.findall(r"(?<=[0#?]),+(?![,0#?])", marks))))  # a last comma: thousands
    whole, decimals = _around(tokens, (".",))
    places = [token for token in decimals if token in _PLACES]
    rounded = _ROUNDING.quantize(number, Decimal(1).scaleb(-len(places)))
    digits, _, fraction = f"{rounded:f}".partition(".")
    digits, rest = digits.lstrip("0").zfill(whole.count("0")), iter(fraction.rstrip("0"))
    if re.search(r"[0#?],[0#?]", marks):
        digits = re.sub(r"(?<=\d)(?=(\d{3})+$)", ",", digits)
    tail = (next(rest, _BLANKS[token]) if token in _PLACES else _literal(token) for token in decimals)
    return _whole(digits, whole) + "".join(tail)


def _whole(digits: str, tokens: Tokens) -> str:
    """The digits fill the places from the right, and the first place takes all that are left."""
    first = next((index for index, token in enumerate(tokens) if token in _PLACES), None)
    shown = [digits] if first is None else []
    for index, token in reversed(list(enumerate(tokens))):
        if token in _PLACES:
            cut = 0 if index == first else -1
            shown.append(digits[cut:] or _BLANKS[token])
            digits = digits[:cut]
        else:
            shown.append(_literal(token))
    return "".join(reversed(shown))


def _fraction(number: Decimal, tokens: Tokens) -> str:
    above, below = _around(tokens, ("/",))
    places = [index for index, token in enumerate(above) if token in _PLACES]
    size = next((index for index, token in enumerate(below[1:]) if token not in tuple("#?0123456789")), len(below) - 1)
    denominator, exact = "".join(below[1 : size + 1]), Fraction(number)
    bottom = int(denominator) if denominator.isdecimal() else exact.limit_denominator(10**size - 1).denominator
    top = int(exact * bottom + Fraction(1, 2))
    is_mixed = bool(places) and len(places) <= places[-1] - places[0]  # a gap parts the whole number from the top
    whole, top = divmod(top, bottom) if is_mixed else (0, top)
    text = f"{whole or ''} {top}/{bottom}".lstrip() if top else str(whole)
    return "".join([*map(_literal, above[: places[0] if places else None]), text, *map(_literal, below[size + 1 :])])


def _around(tokens: Tokens, marks: Tokens) -> tuple[Tokens, Tokens]:
    """The tokens before the first of the marks, and those from it on."""
    cut = next((index for index, token in enumerate(tokens) if token in marks), len(tokens))
    return tokens[:cut], tokens[cut:]


def _literal(token: str) -> str:
    if token.startswith("[$"):  # a currency, with its locale after a hyphen
        return token[2:-1].partition("-")[0]
    if token[0] in "[_*,":  # a colour, a condition, padding or scaling
        return ""
    return token[1:-1] if token[0] == '"' else token[-1]  # perhaps after a backslash, which Chinese sheets type as !
