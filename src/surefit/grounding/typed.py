"""Every reading of a value that a person typed into a field or a cell. It is safe to take only if it has one."""

import re
from datetime import date
from decimal import Decimal


def number_readings(typed: str) -> set[Decimal]:
    from surefit.grounding.written.numbers import is_endless, read_numbers

    text = _plain(typed).removeprefix("+")
    if re.fullmatch(r"[-−]?[1-9]\d{0,2}[.,]\d{3}", text):  # alone, nothing tells whose convention this is
        return {Decimal(re.sub("[.,]", point, text).replace("−", "-")) for point in ("", ".")}
    whole = (each.value for each in read_numbers(text) if (each.start, each.end) == (0, len(text)))
    return {value for value in whole if not is_endless(value)}


def date_readings(typed: str) -> set[date]:
    from surefit.grounding.written import read_dates

    text = _plain(typed)
    return {each.value for each in read_dates(text) if (each.start, each.end) == (0, len(text))}


def _plain(typed: str) -> str:
    from surefit.grounding.written import plain

    return plain(typed.strip().replace("。", ".").replace("，", ","))
