"""Dates and times of day. A date with no year takes that of a date in its sentence, or of a stated period."""

import re
from bisect import bisect_left
from calendar import monthrange
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime, time
from itertools import chain
from typing import NamedTuple

from surefit.grounding.written.chinese import NUMERAL, read_chinese
from surefit.grounding.written.english import BELOW_HUNDRED, read_english
from surefit.grounding.written.reading import Spelled, before

Stretch = tuple[int, int]

_MONTHS = [  # in English, German, French, Spanish and Dutch
    "january jan januar jänner jän janvier janv enero ene januari",
    "february feb februar febr février fevrier févr fevr fév febrero februari",
    "march mar märz maerz mär mrz mars marzo maart mrt",
    "april apr avril avr abril abr",
    "may mai mayo mei",
    "june jun juni juin junio",
    "july jul juli juillet juil julio",
    "august aug août aout agosto ago augustus",
    "september sept sep septembre septiembre setiembre",
    "october oct oktober okt octobre octubre",
    "november nov novembre noviembre",
    "december dec dezember dez décembre decembre déc diciembre dic",
]
_MONTH_NUMBERS = {name: number for number, names in enumerate(_MONTHS, 1) for name in names.split()}

# A plain text keeps the capitals that have accents.
_NAMES = re.sub("[äéû]", lambda letter: f"[{letter[0]}{letter[0].upper()}]", "|".join(_MONTH_NUMBERS))
_MONTH = rf"(?<![a-zÀ-ÿ])(?P<month>{_NAMES})(?![a-zÀ-ÿ])"
_DAY = (
    rf"(?P<day>(?<!\d)\d\d?(?!\d)|\b{BELOW_HUNDRED})(?: ?(?:st|nd|rd|th)\b|(?:er|ste|de|e|ᵉʳ|ˢᵗ|ⁿᵈ|ʳᵈ|ᵗʰ)\b|\.?[º°])?"
)
_YEAR = (
    r"(?P<year>\d{4}(?!\d|\.\d\d(?![.:\d]))|'?\d\d(?![\d%°℃]|[:.]\d|,\d\d\d|[ap]m\b|(?<=, \d\d)|(?<= \d\d) [a-z])"
    rf"|two thousand(?: (?:and )?{BELOW_HUNDRED})?|(?:nineteen|twenty)[ -](?:oh |zero )?{BELOW_HUNDRED})"
)
_GAP = r"[\s,，./-]{0,4}"
_OF = rf"(?:\.?\s+(?:(?:day\s+)?of|del?)\s+|{_GAP})"
_TO = r"\s?(?:[-~—到至]|to|through|until|and|bis(?: zum)?|au|al|hasta(?: el)?|tot(?: en met)?|t/m)\s?"
_ZH = rf"(?:(?<!\d)\d{{1,4}}|{NUMERAL}{{1,4}})"
_ZH_DAY = rf"(?P<month>{_ZH}|元)\s?月\s?(?P<day>{_ZH})(?!\d|\.\d|{NUMERAL}|[个元%])(?:\s?[日号])?"

_WHOLE = [
    re.compile(pattern)
    for pattern in (
        rf"(?P<era>民国\s?)?(?P<year>{_ZH})\s?年\s?{_ZH_DAY}",
        rf"{_DAY}{_OF}{_MONTH}{_OF}{_YEAR}",
        rf"{_MONTH}{_GAP}(?:the\s)?{_DAY}(?!-\d\d?,? \d{{4}}){_OF}{_YEAR}",
        rf"(?<!\d)(?P<year>\d{{4}})[ /.-]{_MONTH}[ /.-]{_DAY}(?!,? \d{{4}})",
        rf"{_MONTH} +{_DAY} \d\d:\d\d:\d\d (?:[a-z]{{3,4}} )?(?P<year>\d{{4}})(?!\d)",  # as logs have it
        rf"(?<!\d)(?P<year>\d{{4}})[/-]{_DAY}[/-]{_MONTH}",
    )
]
_COMPACT = re.compile(
    r"(?=[12])(?<![\d.])(?P<year>(?:19|20)\d\d)(?P<gap> ?)(?P<month>\d\d)(?P=gap)(?P<day>\d\d)(?!\.?\d)"
)
_NUMERIC = re.compile(r"(?<!\d)(?<!\d\.)(\d{1,4}) ?(?P<mark>[-/.]) ?(\d\d?) ?(?P=mark) ?(\d{1,4})(?!\d|\.\d)")
_YEARLESS = [re.compile(pattern) for pattern in (_ZH_DAY, _DAY + _OF + _MONTH, rf"{_MONTH}\.?\s{_DAY}")]
_DAYS_OF_A_MONTH = re.compile(rf"{_MONTH}\.?\s(?P<first>\d\d?){_TO}{_DAY},?\s(?P<year>\d{{4}})(?!\d)")
_DAY_BEFORE = re.compile(rf"(?<![\d:./-]){_DAY}\.?{_TO}\Z")
_DAY_AFTER = re.compile(rf"(?:{_TO}|、)(?P<day>{_ZH})[日号]")
_DAY_AND_MONTH_AFTER = re.compile(rf"{_TO}(?P<month>\d\d?)[./](?P<day>\d\d?)(?![./]?\d)")
_AFTER_MONTH = re.compile(rf"{_MONTH}\.? \Z")
_RANGE = re.compile(_TO)
_OTHER_YEAR = re.compile(r"[。!?\n]|\.\s|[明去前后次今]年|(?:next|last) year|\d{4}")
_ANY_MONTH = re.compile(f"(?=[月adefjmnos])(?:月|{_MONTH})")
_SAME_SENTENCE = _LONGEST = 60

_PERIOD_LINK = re.compile(
    rf"[\s|,.]*(?:{_TO}|--|thru|till|(?:end|ending|closing|to) date|period end(?:ing)?"
    r"|(?:终止|结束|截止|截至)(?:日期?)?)[\s|:]*"
)
_WHOLE_MONTH = re.compile(
    r"(?:statement(?: for| of)?|period|month(?: of)?|zeitraum|p[éÉe]riode|per[íÍi]odo|账单|周期|期间|月份|账期"
    r"|(?=\d{4}年\d\d?月[^\W\d]{0,6}(?:账单|明细|流水)))[\s|:]*+"
    rf"(?:{_MONTH}\.?,? (?:de )?(?P<year>\d{{4}})(?!\d)|(?P<zh_year>\d{{4}})年(?P<zh_month>\d\d?)月(?![\d至到~-]))"
)
# In running text such digits are more often an amount, a fraction or a range.
_DAY_AND_MONTH = re.compile(
    r"(?<![\w./-])(?:(?m:^)|(?<=\| )|(?=\d\d/\d\d|\d\d?\.\d\d?\.))"
    r"(\d\d?)(?:[/-]|\.(?=\d\d?\.)|(?m:(?<=^\d\d))\.)(\d\d?)(?![\d/%-]|[.,]\d)"
)
_AFTER_DIGITS = re.compile(r"\d[.,]\Z")
_ORDERS = frozenset({"day", "month"})
_LONGEST_PERIOD = 366
_EARLY = 7  # days; a card statement lists purchases that were made just before its period


def read_dates(text: str) -> list[Spelled[date]]:
    dated = _dated(text, stretches := _around_months(text))
    periods = sorted(_periods(text, dated))
    return [*dated, *_within(periods, text, stretches, dated)] if periods else dated


def stated_periods(text: str) -> list[tuple[int, int]]:
    """Where the periods stand that give a day and month their year. Beside a month's, a shorter one is some row's."""
    periods = sorted(_periods(text, _dated(text, _around_months(text))))
    return [each[:2] for each in [each for each in periods if (each.last - each.first).days >= 27] or periods]


def _dated(text: str, stretches: list[Stretch]) -> list[Spelled[date]]:
    whole = sorted(set(_whole_dates(text, stretches)))
    return sorted({*whole, *_other_ends(text, whole), *_yearless(text, stretches, whole)}) if whole else []


def _around_months(text: str) -> list[Stretch]:
    """Most of a long text names no month, and is spared the slow patterns."""
    stretches: list[Stretch] = []
    for found in _ANY_MONTH.finditer(text):
        start = max(0, found.start() - _LONGEST)
        if stretches and start <= stretches[-1][1]:
            start = stretches.pop()[0]
        stretches.append((start, found.end() + _LONGEST))
    return stretches


def _matches(patterns: list[re.Pattern[str]], text: str, stretches: list[Stretch]) -> Iterator[re.Match[str]]:
    return (found for pattern in patterns for stretch in stretches for found in pattern.finditer(text, *stretch))


def _whole_dates(text: str, stretches: list[Stretch]) -> Iterator[Spelled[date]]:
    for found in chain(_matches(_WHOLE, text, stretches), _COMPACT.finditer(text)):
        if (
            len(found["year"]) == 2
            and found.start("day") == found.start()
            and before(_AFTER_MONTH, text, found.start())
        ):
            continue  # Dec 15 - Jan 14 holds no 15 January 2014
        years = [whole_number(found["year"]) + 1911] if found.groupdict().get("era") else _years(found["year"])
        yield from _dates(found.span(), years, found["month"], found["day"])
    for found in _matches([_DAYS_OF_A_MONTH], text, stretches):
        for day in ("first", "day"):
            yield from _dates(found.span(), _years(found["year"]), found["month"], found[day])
    for found in _NUMERIC.finditer(text):
        first, _, second, third = found.groups()
        for year, month, day in ((first, second, third), (third, second, first), (third, first, second)):
            if len(month) <= 2 and len(day) <= 2:
                yield from _dates(found.span(), _years(year), month, day)


def _other_ends(text: str, whole: list[Spelled[date]]) -> Iterator[Spelled[date]]:
    """The bare days of 3-5 July 2026, 2026年9月8日至10日 and 2026.9.8-9.10."""
    for start, end, known, _ in whole:
        starts_with_day = text[start].isdecimal() and not _NUMERIC.match(text, start)
        for found in (starts_with_day and before(_DAY_BEFORE, text, start), _DAY_AFTER.match(text, end)):
            if found and (whole_number(found["day"]) < known.day) == (found.start() < start):
                yield from _dates(found.span("day"), [known.year], str(known.month), found["day"])
        if text.startswith(str(known.year), start) and (found := _DAY_AND_MONTH_AFTER.match(text, end)):
            year = known.year + (int(found["month"]) < known.month)
            yield from _dates((found.start("month"), found.end()), [year], found["month"], found["day"])


def _yearless(text: str, stretches: list[Stretch], whole: list[Spelled[date]]) -> Iterator[Spelled[date]]:
    for found in _matches(_YEARLESS, text, stretches):
        start, end = found.span()
        index = bisect_left(whole, (end,))
        if (index and whole[index - 1].end > start) or text.endswith("年", 0, start):
            continue
        for known in whole[max(0, index - 1) : index + 1]:
            is_later = known.start < start
            gap = (known.end, start) if is_later else (end, known.start)
            if gap[1] - gap[0] > _SAME_SENTENCE or _OTHER_YEAR.search(text, *gap):
                continue
            year, is_range = known.value.year, _RANGE.fullmatch(text, *gap)
            years = [year, year + (1 if is_later else -1)] if is_range else [year]
            for each in _dates(found.span(), years, found["month"], found["day"]):
                days = (each.value - known.value).days
                # A range may cross the new year. Elsewhere, a day half a year off may be of either year.
                if 0 <= (days if is_later else -days) <= 365 if is_range else abs(days) < 183:
                    yield each


class _Period(NamedTuple):
    at: int
    end: int
    first: date
    last: date
    orders: frozenset[str]
    """Which of the day and the month its dates may put first, where both are digits."""


def _periods(text: str, dated: list[Spelled[date]]) -> Iterator[_Period]:
    """Each range of dates that is a year long at most, and each month that is named as a statement's."""
    for index, first in enumerate(dated):
        for last in dated[index + 1 : index + 7]:
            orders = _orders(text, first) & _orders(text, last)
            is_linked = first.end <= last.start <= first.end + _LONGEST and _PERIOD_LINK.fullmatch(
                text, first.end, last.start
            )
            if is_linked and orders and 0 < (last.value - first.value).days < _LONGEST_PERIOD:
                yield _Period(first.start, last.end, first.value, last.value, orders)
    for found in _WHOLE_MONTH.finditer(text):
        years = _years(found["year"] or found["zh_year"])
        for _, _, start, _ in _dates(found.span(), years, found["month"] or found["zh_month"], "1"):
            yield _Period(*found.span(), start, start.replace(day=monthrange(start.year, start.month)[1]), _ORDERS)


def _orders(text: str, known: Spelled[date]) -> frozenset[str]:
    if not (found := _NUMERIC.match(text, known.start)):
        return _ORDERS
    if len(found[1]) == 4:
        return frozenset(["month"])
    return frozenset(name for name in _ORDERS if getattr(known.value, name) == int(found[1]))


def _within(
    periods: list[_Period], text: str, stretches: list[Stretch], dated: list[Spelled[date]]
) -> Iterator[Spelled[date]]:
    """Each day and month that has no year, in the last period before it that has such a day, or else in the first."""
    days: dict[tuple[int, int], tuple[date, frozenset[str]]] = {}
    waiting, read_to = periods[::-1], 0
    named = (each for each in _matches(_YEARLESS, text, stretches) if "\n" not in each[0])
    for found in sorted([*named, *_DAY_AND_MONTH.finditer(text)], key=re.Match.start):
        start, end = found.span()
        index = bisect_left(dated, (end,))
        is_dated = (index and dated[index - 1].end > start) or text.endswith("年", 0, start)
        if is_dated or start < read_to or before(_AFTER_DIGITS, text, start):
            continue
        read_to = end
        while waiting and waiting[-1].at <= max(start, periods[0].at):
            *_, first, last, orders = waiting.pop()
            for day in map(date.fromordinal, range(first.toordinal() - _EARLY, last.toordinal() + 1)):
                days[day.month, day.day] = day, orders
        if found.re is _DAY_AND_MONTH:
            readings = {"day": (int(found[2]), int(found[1])), "month": (int(found[1]), int(found[2]))}
        else:
            readings = dict.fromkeys(_ORDERS, (_month_number(found["month"]), whole_number(found["day"])))
        for order, key in readings.items():
            if key in days and order in days[key][1]:
                yield Spelled(start, end, days[key][0])


def _month_number(written: str) -> int:
    return _MONTH_NUMBERS.get(written.lower()) or whole_number(written)


def _dates(span: Stretch, years: list[int], month: str, day: str) -> Iterator[Spelled[date]]:
    for year in years:
        with suppress(ValueError):
            yield Spelled(*span, date(year, _month_number(month), whole_number(day)))


def _years(written: str) -> list[int]:
    written = written.lstrip("'")
    if spoken := re.fullmatch(r"(nineteen|twenty)[ -](?:oh |zero )?(.+)", written, re.DOTALL):
        return [whole_number(spoken[1]) * 100 + whole_number(spoken[2])]
    year = whole_number(written)
    if len(written) == 2 and year < 100:
        return [2000 + year] * (year < 70) + [1900 + year] * (year >= 40)
    return [year] * (year >= 1000)


def whole_number(written: str) -> int:
    """A part of a date or a time, in digits or in words."""
    if written[0].isdecimal():
        return int(written)
    if len(written) > 2 and written[1:].startswith(tuple("壹贰叁")):  # a cheque pads the tens: 零壹拾
        written = written.removeprefix("零")
    # The words around it are gone, so "twenty second" needs a hyphen to be 22, and 二六 a 年 to be 26.
    readings = read_english(written.replace("y s", "y-s"), 0) or read_chinese(written.replace("元", "一") + "年", 0)
    return int(readings[-1].value) if readings else 0


_COUNT = rf"(?:\d\d?|{NUMERAL}{{1,3}})"
_MORNING = ("凌晨", "清晨", "早上", "早晨", "上午", "morning")
_NIGHT = ("晚上", "晚间", "晚", "夜里", "夜间", "深夜", "半夜", "午夜", "night")
_PERIOD = "|".join([*_MORNING, *_NIGHT, "中午", "下午", "午后", "傍晚", "afternoon", "evening"])
_TIME = re.compile(
    rf"""(?:(?P<period>{_PERIOD})(?<![a-z])\ ?)?(?<![\d:])(?P<hour>{_COUNT})(?:
        :(?P<minute>\d\d)(?::(?P<second>\d\d))?(?!\d)
      | [点时](?:(?P<half>半)|(?P<quarters>[一三])刻|(?P<minutes>{_COUNT})分?(?:(?P<seconds>{_COUNT})秒)?)?
      | (?:\.(?P<dotted>\d\d))?(?=\ ?[ap]\.?m\b)
      | \ o'clock
    )(?:\ ?(?P<meridiem>[ap])\.?m\b|\ (?:in\ the|at|this)\ (?P<period_after>{_PERIOD}))?""",
    re.VERBOSE,
)
# The half of the day may be named once for both ends of a range.
_STARTS_A_RANGE = re.compile(r" ?(?:[-~—]|to) ?\d\d?(?:[:.]\d\d)? ?p\.?m\b")
_ENDS_A_RANGE = re.compile(rf"(?:{_PERIOD}) ?[\d:点半]+ ?[-~—到至] ?\Z")
_OFFSET = re.compile(r"(?:0?\d|1[0-4]):(?:00|30|45)")
# 15:30+08:00, GMT-5:00 and T15:30:00-08:00, but not the range 22:00-08:00.
_STARTS_AN_OFFSET = re.compile(r"(?:[\dm] ?\+|(?:utc|gmt) ?[-+−] ?|\dt[\d:.]{5,12}-)\Z")
_BESIDE = 24


def read_times(text: str) -> Iterator[Spelled[time]]:
    for found in _TIME.finditer(text):
        if _is_offset(found):
            continue
        minute = whole_number(found["minute"] or found["minutes"] or found["dotted"] or "0")
        minute += 30 * bool(found["half"]) + 15 * whole_number(found["quarters"] or "0")
        second = whole_number(found["second"] or found["seconds"] or "0")
        for hour in _hours(found):
            if hour < 24 and minute < 60 and second < 60:
                yield Spelled(*found.span(), time(hour, minute, second))


def read_moments(text: str) -> Iterator[Spelled[datetime]]:
    """Each date at the times that stand beside it, or at midnight if none does."""
    times = list(read_times(text))
    for start, end, day, _ in read_dates(text):
        index = bisect_left(times, (start,))
        near = times[max(0, index - 2) : index + 2]
        following = [each for each in near if 0 <= each.start - end <= _BESIDE]
        beside = following or [each for each in near if 0 <= start - each.end <= _BESIDE]
        for each in beside or [Spelled(start, end, time())]:
            yield Spelled(min(start, each.start), max(end, each.end), datetime.combine(day, each.value))


def _is_offset(found: re.Match[str]) -> bool:
    return bool(_OFFSET.fullmatch(found[0]) and before(_STARTS_AN_OFFSET, found.string, found.start()))


def _hours(found: re.Match[str]) -> list[int]:
    hour, period = whole_number(found["hour"]), found["period"] or found["period_after"] or ""
    if found["meridiem"] and hour <= 12:
        return [hour % 12 + 12 * (found["meridiem"] == "p")]
    if period in _NIGHT and (hour == 12 or hour < 5):  # past midnight
        return [hour % 12]
    if hour == 12 and period == "凌晨":
        return [0]
    if not 0 < hour < 12:
        return [hour]
    if period:
        return [hour + 12 * (hour < 3 if period == "中午" else period not in _MORNING)]
    text = found.string
    is_in_a_range = _STARTS_A_RANGE.match(text, found.end()) or before(_ENDS_A_RANGE, text, found.start())
    return [hour] if found["minute"] and not is_in_a_range else [hour, hour + 12]
