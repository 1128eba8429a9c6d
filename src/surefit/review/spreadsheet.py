"""What a spreadsheet program does to cells that nobody edited, and how it spells those that somebody did."""

import re
from contextlib import suppress
from datetime import datetime
from decimal import ROUND_DOWN, ROUND_HALF_UP, Context, Decimal

from surefit.base.errors import ContractError
from surefit.base.jsontext import Json, dumps
from surefit.tables import Column

_NUMBER = re.compile(r"[+-]?(\d{1,99}\.?\d{0,99}|\.\d{1,99})([eE][+-]?\d{1,3})?")
_DECIMAL_COMMA = re.compile(r"[+-]?(0,\d+|\d+,(\d\d?|\d{4,}))([eE][+-]?\d+)?")  # never 1,234
_SHORTENED = re.compile(r"\d[.,]\d{1,5}E\+\d\d")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_MONTHS = "jan|feb|m[aä]r|apr|ma[yi]|jun|jul|aug|sep|o[ck]t|nov|de[cz]"
_PART_OF_A_VALUE = re.compile(rf"(?:{_MONTHS})[a-z]*|[ap]m|[上下]午|[etz年月日时時分秒]|[\W\d]+", re.IGNORECASE)
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f]")
_DATE = re.compile(r"(\d{4}|\d\d?)([-/.年])(\d\d?)[-/.月](\d{4}|\d\d?)日?(?:[ T](\d\d?):(\d\d)(?::(\d\d))?)?")
_KEPT_DIGITS = 15
_GENERAL_WIDTH = 11  # the characters of a number in the General format, which is what a CSV file gets


def as_text(cell: Json) -> str:
    return "" if cell is None else cell if isinstance(cell, str) else dumps(cell)


def is_convertible(cell: Json) -> bool:
    """Whether a spreadsheet that opens a CSV file may take this text for a number, a date, a time or a truth value."""
    if not isinstance(cell, str):
        return False
    is_figure = any(map(str.isdecimal, cell)) and not _PART_OF_A_VALUE.sub("", cell)
    return is_figure or cell.strip().lower() in ("true", "false")


def needs_guard(column: Column, cell: Json) -> bool:
    """A date can be recognised in any spelling, and so it is left for the spreadsheet to show as one."""
    return is_convertible(cell) and not (column.kind == "date" and _ISO_DATE.fullmatch(cell) and _moments(cell))


def same_text(written: str, found: str) -> bool:
    """But for a guarding apostrophe, control characters, and `?` or `??` for what the file's encoding lacks."""
    written, found = _bare(written), _bare(found)
    lost = {ord(character) for character in set(written) - set(found) if not character.isascii()}
    spellings = ({code: wide if code > 0xFFFF else "?" for code in lost} for wide in ("?", "??"))
    return any(written.translate(spelling) == found for spelling in spellings)


def could_be_respelt(written: str, found: str) -> bool:
    """Whether opening and saving alone could have turned the one cell into the other."""
    if same_text(written, found):
        return True
    written, found = written.strip(), found.strip()
    if written.lower() in ("", "true", "false"):
        return found.lower() == written.lower()
    if _ISO_DATE.fullmatch(written):
        return not _moments(written).isdisjoint(_moments(found))
    return _same_number(written, found)


def standard(column: Column, cell: Json) -> Json:
    """A number or a date in a local spelling as the column reads it, where there is only one reading."""
    text = as_text(cell).strip()
    if _SHORTENED.fullmatch(text):
        raise ContractError(
            f"The spreadsheet cut {column.name} short to {text}. Type it into a cell formatted as text."
        )
    if column.kind in ("number", "decimal", "integer") and _DECIMAL_COMMA.fullmatch(text):
        return text.replace(",", ".")
    moments = _moments(text) if column.kind in ("date", "date-time") else set()
    if len(moments) == 1 and re.search(r"\d{4}", text):
        spelt = moments.pop().isoformat()
        return spelt if column.kind == "date-time" and ":" in text else spelt.removesuffix("T00:00:00")
    return cell


def _bare(text: str) -> str:
    text = _CONTROLS.sub("", re.sub("\r\n?", "\n", text))
    rest = text.lstrip("'")
    return rest if rest.lstrip().startswith(tuple("=＝+-@")) or is_convertible(rest) else text


def _moments(text: str) -> set[datetime]:
    """All that a date may mean: 3/4/2026 has two readings, 25/12/2026 and 3.4.2026 one."""
    if not (match := _DATE.fullmatch(text)):
        return set()
    first, second, third, hour, minute, seconds = (int(part or 0) for part in match.group(1, 3, 4, 5, 6, 7))
    if len(match[1]) == 4:
        days = [(first, second, third)]
    else:
        years = [third] if len(match[4]) == 4 else [1900 + third, 2000 + third]
        orders = [(second, first)] if match[2] == "." else [(second, first), (first, second)]
        days = [(year, month, day) for year in years for month, day in orders]
    found = set()
    for year, month, day in days:
        with suppress(ValueError):
            found.add(datetime(year, month, day, hour, minute, seconds))
    return found


def _same_number(written: str, found: str) -> bool:
    """007 as 7, 12.50 as 12,5, and a long number rounded or as 1.23457E+17."""
    found = found.replace(",", ".")
    if not (_NUMBER.fullmatch(written) and _NUMBER.fullmatch(found)):
        return False
    exact, shown = Decimal(written), Decimal(found)
    precisions = [_KEPT_DIGITS]
    if "E" in found:
        precisions.append(len(shown.as_tuple().digits))
    elif "." in found and len(found.lstrip("-")) <= _GENERAL_WIDTH:
        precisions.append(max(1, _GENERAL_WIDTH - 1 + min(0, exact.adjusted())))
    roundings = {Context(digits, ROUND_HALF_UP).plus(exact) for digits in precisions}
    return shown in {exact, Context(_KEPT_DIGITS, ROUND_DOWN).plus(exact), *roundings}
