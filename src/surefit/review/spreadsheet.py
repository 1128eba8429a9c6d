"""What a spreadsheet program does to cells that nobody edited, and how it spells those that somebody did."""

import re
from datetime import date
from decimal import ROUND_DOWN, ROUND_HALF_UP, Context, Decimal

from surefit.base.errors import ContractError
from surefit.base.jsontext import Json, dumps, show
from surefit.grounding import date_readings, number_readings
from surefit.tables import Column

_NUMBER = re.compile(r"[+-]?(\d{1,99}\.?\d{0,99}|\.\d{1,99})([eE][+-]?\d{1,3})?")
_PLAIN_NUMBER = re.compile(r"-?\d+(\.\d+)?")
_SHORTENED = re.compile(r"\d[.,]\d{1,5}E\+\d\d")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_MONTHS = "jan|feb|m[aä]r|apr|ma[yi]|jun|jul|aug|sep|o[ck]t|nov|de[cz]"
_PART_OF_A_VALUE = re.compile(rf"(?:{_MONTHS})[a-z]*|[ap]m|[上下]午|[etz年月日时時分秒]|[\W\d]+", re.IGNORECASE)
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f]")
_DOTTED_DATE = re.compile(r"(\d\d?)\.(\d\d?)\.(\d{4})")
_TIME = re.compile(r"(.*?)(?:[ T](\d\d?):(\d\d)(?::(\d\d))?)?", re.DOTALL)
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


def is_number(cell: Json) -> bool:
    return type(cell) in (int, float, Decimal)


def is_iso_date(text: str) -> bool:
    return bool(_ISO_DATE.fullmatch(text) and date_readings(text))


def needs_guard(cell: Json) -> bool:
    """Whether a spreadsheet that opens a CSV file may convert this cell, or round it."""
    return len(dumps(cell).lstrip("-")) > _GENERAL_WIDTH if is_number(cell) else is_convertible(cell)


def unguarded(cell: Json) -> Json:
    return cell.removeprefix("'") if is_convertible(cell) else cell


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
        return not _days(written).isdisjoint(_days(found))
    return _same_number(written, found)


def standard(column: Column, cell: Json, has_decimal_commas: bool = False) -> Json:
    """A typed number or date as the column reads it. One with two readings is refused."""
    if not isinstance(bare := unguarded(cell), str):
        return cell
    text = bare.strip()
    if _SHORTENED.fullmatch(text):
        raise ContractError(
            f"The spreadsheet cut {column.name} short to {text}. Type it into a cell formatted as text."
        )
    readings: list[str] = []
    if column.kind in ("date", "date-time"):
        readings = _moments(text, column)
    elif column.kind in ("number", "decimal", "integer"):
        # The sheet's own spelling is 1.125. But a spreadsheet drops a fraction's last 0, so 1.250 may be 1250.
        has_own_point = column.kind != "integer" and not has_decimal_commas and not text.endswith("0")
        if not (_PLAIN_NUMBER.fullmatch(text) and (has_own_point or bare != cell)):
            readings = [f"{number:f}" for number in sorted(number_readings(text))]
    if len(readings) > 1:
        raise ContractError(
            f"{column.name}: {show(text)} may be {' or '.join(readings)}. "
            "Type the one that is meant so, behind an apostrophe."
        )
    return readings[0] if readings else bare


def _bare(text: str) -> str:
    text = _CONTROLS.sub("", re.sub("\r\n?", "\n", text))
    rest = text.lstrip("'")
    return rest if rest.lstrip().startswith(tuple("=＝+-@")) or is_convertible(rest) else text


def _days(text: str) -> set[date]:
    """3/4/2026 has two readings. But wherever a spreadsheet writes 3.4.2026, the day comes first."""
    dotted = _DOTTED_DATE.fullmatch(text)
    return date_readings(f"{dotted[3]}/{dotted[2]}/{dotted[1]}" if dotted else text)


def _moments(text: str, column: Column) -> list[str]:
    day, hour, minute, second = _TIME.fullmatch(text).groups()  # type: ignore[union-attr]
    time = f"T{hour:0>2}:{minute}:{second or '00'}" if hour else ""
    time = time.removesuffix("T00:00:00") if column.kind == "date" else time
    return [f"{each}{time}" for each in sorted(_days(day))]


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
