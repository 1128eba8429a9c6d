"""Every reading of a value that a person typed into a field or a cell."""

import re
import unicodedata
from contextlib import suppress
from datetime import date
from decimal import Decimal


def number_readings(typed: str) -> set[Decimal]:
    text = unicodedata.normalize("NFKC", typed).strip().replace("。", ".").replace("−", "-")
    readings = set()
    for group, point in (",.", ".,"):
        if re.fullmatch(rf"[-+]?([1-9]\d{{0,2}}([{group}]\d{{3}})+|\d+)([{point}]\d+)?", text):
            readings.add(Decimal(text.replace(group, "").replace(point, ".")))
    return readings


def date_readings(typed: str) -> set[date]:
    text = unicodedata.normalize("NFKC", typed).strip()
    readings = set()
    if match := re.fullmatch(r"(\d{1,4})[-/.年](\d\d?)[-/.月](\d{1,4})日?", text):
        first, second, third = match.groups()
        for year, month, day in ((first, second, third), (third, second, first), (third, first, second)):
            with suppress(ValueError):
                readings |= {date(int(year), int(month), int(day))} if len(year) == 4 else set()
    return readings
