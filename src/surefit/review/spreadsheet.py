"""What a spreadsheet program does to cells that nobody edited, and how it spells those that somebody did."""

import re
from decimal import Decimal

from surefit.jsontext import Json, dumps
from surefit.tables import Column

_NUMBER = re.compile(r"[+-]?(\d{1,99}\.?\d{0,99}|\.\d{1,99})([eE][+-]?\d{1,3})?")
_DECIMAL_COMMA = re.compile(r"[+-]?(0,\d+|\d+,(\d\d?|\d{4,}))([eE][+-]?\d+)?")  # never 1,234
_MOMENT = re.compile(r"\d{1,4}([-/.:T年月日 ]{1,2}\d{1,9}){1,6}日?( ?[AP]M)?")
_MONTH_AND_DAY = re.compile(r"\d{1,4}[-/]\d{1,4}")
_NAMED_MONTH = re.compile(r"\d\d?[-. ]+[^\W\d]{3,4}\.?|[^\W\d]{3,4}[-. ]+\d\d|\d\d?月\d\d?日|\d{4}年\d\d?月")
_DATE = re.compile(r"(\d{4}|\d\d?)([-/.年])(\d\d?)[-/.月](\d{4}|\d\d?)日?(?:[ T](\d\d?):(\d\d)(?::(\d\d))?)?")
_SHOWN_DIGITS = 9  # a number in the General format is saved with about this many, or more


def as_text(cell: Json) -> str:
    return "" if cell is None else cell if isinstance(cell, str) else dumps(cell)


def could_be_respelt(written: str, found: str) -> bool:
    """Whether opening and saving alone could have turned the one cell into the other."""
    written, found = written.strip(), found.strip()
    if written.lower() in ("true", "false"):
        return found.lower() == written.lower()
    return any(test(written, found) for test in (_same_number, _same_moment, _same_but_for_encoding))


def standard(column: Column, cell: Json) -> Json:
    """A number or a date in a local spelling as the column reads it, where there is only one reading."""
    text = as_text(cell).strip()
    if column.kind in ("number", "decimal", "integer") and _DECIMAL_COMMA.fullmatch(text):
        return text.replace(",", ".")
    if column.kind in ("date", "date-time") and (match := _DATE.fullmatch(text)):
        first, second, third, *clock = (int(part or 0) for part in match.group(1, 3, 4, 5, 6, 7))
        if first > 999:
            year, month, day = first, second, third
        elif third > 999 and (match[2] == "." or first > 12 or first == second):
            day, month, year = first, second, third
        elif third > 999 and second > 12:
            month, day, year = first, second, third
        else:
            return cell
        has_clock = any(clock) or (column.kind == "date-time" and match[5])
        return f"{year}-{month:02}-{day:02}" + ("T{:02}:{:02}:{:02}".format(*clock) if has_clock else "")
    return cell


def _same_number(written: str, found: str) -> bool:
    """007 as 7, 12.50 as 12,5, and a long number rounded or as 1.23457E+17."""
    written, found = written.replace(",", ""), found.replace(",", ".")
    if not (_NUMBER.fullmatch(written) and _NUMBER.fullmatch(found)):
        return False
    exact, shown = Decimal(written), Decimal(found)
    _, digits, exponent = shown.as_tuple()
    if len(digits) > 15 and not any(digits[15:]):
        exponent = int(exponent) + len(digits) - 15
    elif "e" not in found.lower() and (exponent == 0 or len(found) < _SHOWN_DIGITS + 1):
        return exact == shown
    return abs(exact - shown) < Decimal(10) ** int(exponent)


def _same_moment(written: str, found: str) -> bool:
    """2026-01-05 as 1/5/26 or 2026/1/5 0:00, 09:30 as 9:30, and 1-2 as 2-Jan."""
    if _MONTH_AND_DAY.fullmatch(written) and _NAMED_MONTH.fullmatch(found):
        return True
    if _NUMBER.fullmatch(written) or not (_MOMENT.fullmatch(written) and _MOMENT.fullmatch(found)):
        return False
    before, after = ([int(part) for part in re.findall(r"\d+", text)] for text in (written, found))
    if before[0] > 999 >= after[0] and len(after) >= 3 <= len(before):
        if sorted(before[1:3]) != sorted(after[:2]) or after[2] not in (before[0], before[0] % 100):
            return False
        after[:3] = before[:3]
    if len(before) > len(after) == 5:  # seconds are not shown
        before = before[:5]
    return before + [0] * (len(after) - len(before)) == after + [0] * (len(before) - len(after))


def _same_but_for_encoding(written: str, found: str) -> bool:
    """Line ends change, and a character that the file's encoding lacks is saved as one or two question marks."""
    written, found = (text.replace("\r\n", "\n").replace("\r", "\n") for text in (written, found))
    kept = set(found)
    written = "".join(character if character.isascii() or character in kept else "?" for character in written)
    return re.sub(r"\?+", "?", written) == re.sub(r"\?+", "?", found)
