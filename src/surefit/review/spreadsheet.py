"""What a spreadsheet program does to cells that nobody edited, and how it spells those that somebody did."""

import re
from contextlib import suppress
from datetime import datetime
from decimal import ROUND_DOWN, ROUND_HALF_UP, Context, Decimal

from surefit.jsontext import Json, dumps
from surefit.tables import Column

_NUMBER = re.compile(r"[+-]?(\d{1,99}\.?\d{0,99}|\.\d{1,99})([eE][+-]?\d{1,3})?")
_DECIMAL_COMMA = re.compile(r"[+-]?(0,\d+|\d+,(\d\d?|\d{4,}))([eE][+-]?\d+)?")  # never 1,234
_CLOCK = re.compile(r"(\d\d?):(\d\d)(?::00)?(?: AM)?")
_MONTH_AND_DAY = re.compile(r"\d{1,4}[-/]\d{1,4}")
_NAMED_MONTH = re.compile(r"\d\d?[-. ]+[^\W\d]{3,4}\.?|[^\W\d]{3,4}[-. ]+\d\d|\d\d?月\d\d?日|\d{4}年\d\d?月")
_DATE = re.compile(r"(\d{4}|\d\d?)([-/.年])(\d\d?)[-/.月](\d{4}|\d\d?)日?(?:[ T](\d\d?):(\d\d)(?::(\d\d))?)?")
_KEPT_DIGITS = 15
_GENERAL_WIDTH = 11  # the characters of a number in the General format, which is what a CSV file gets


def as_text(cell: Json) -> str:
    return "" if cell is None else cell if isinstance(cell, str) else dumps(cell)


def could_be_respelt(written: str, found: str) -> bool:
    """Whether opening and saving alone could have turned the one cell into the other."""
    if _same_but_for_encoding(written, found):
        return True
    written, found = written.strip(), found.strip()
    if written.lower() in ("", "true", "false"):
        return found.lower() == written.lower()
    return any(test(written, found) for test in (_same_number, _same_date, _same_time))


def standard(column: Column, cell: Json) -> Json:
    """A number or a date in a local spelling as the column reads it, where there is only one reading."""
    text = as_text(cell).strip()
    if column.kind in ("number", "decimal", "integer") and _DECIMAL_COMMA.fullmatch(text):
        return text.replace(",", ".")
    moments = _moments(text) if column.kind in ("date", "date-time") else set()
    if len(moments) == 1 and re.search(r"\d{4}", text):
        spelt = moments.pop().isoformat()
        return spelt if column.kind == "date-time" and ":" in text else spelt.removesuffix("T00:00:00")
    return cell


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
    elif "." in found:
        precisions.append(max(1, _GENERAL_WIDTH - 1 + min(0, exact.adjusted())))
    roundings = {Context(digits, ROUND_HALF_UP).plus(exact) for digits in precisions}
    return shown in {exact, Context(_KEPT_DIGITS, ROUND_DOWN).plus(exact), *roundings}


def _same_date(written: str, found: str) -> bool:
    """2026-01-05 as 1/5/26 or 2026/1/5 0:00, and 1-2 as 2-Jan."""
    if _MONTH_AND_DAY.fullmatch(written):
        return bool(_NAMED_MONTH.fullmatch(found))
    before = _moments(written)
    if "T" not in found:  # seconds are not shown
        before |= {moment.replace(second=0) for moment in before}
    # A date that is written with its year last may have had its day and month swapped on purpose.
    return not before.isdisjoint(_moments(found)) and (
        written[:4].isdecimal() or _first_two(written) == _first_two(found)
    )


def _first_two(text: str) -> list[int]:
    return [int(part) for part in re.findall(r"\d+", text)[:2]]


def _same_time(written: str, found: str) -> bool:
    """09:30 as 9:30."""
    return bool(_CLOCK.fullmatch(written) and _CLOCK.fullmatch(found)) and _first_two(written) == _first_two(found)


def _same_but_for_encoding(written: str, found: str) -> bool:
    """Line ends change, and a character that the file's encoding lacks is saved as a question mark, or as two."""
    written, found = (text.replace("\r\n", "\n").replace("\r", "\n") for text in (written, found))
    lost = {ord(character) for character in set(written) - set(found) if not character.isascii()}
    spellings = ({code: wide if code > 0xFFFF else "?" for code in lost} for wide in ("?", "??"))
    return any(written.translate(spelling) == found for spelling in spellings)
