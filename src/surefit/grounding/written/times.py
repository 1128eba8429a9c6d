"""Times of day, alone and beside a date."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from datetime import datetime, time

from surefit.grounding.written.chinese import NUMERAL
from surefit.grounding.written.dates import read_dates, whole_number
from surefit.grounding.written.reading import Spelled, before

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
_BESIDE = 24


def read_times(text: str) -> Iterator[Spelled[time]]:
    for found in _TIME.finditer(text):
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
