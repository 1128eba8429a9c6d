"""Rates as the report states them."""

from math import hypot

from surefit.base.rates import Rate

DAILY_CALLS = 10_000


def change(before: Rate, after: Rate) -> Rate:
    """Newcombe's interval for the difference of two independent rates."""
    difference = after.share - before.share
    below = hypot(after.share - after.low, before.high - before.share)
    above = hypot(after.high - after.share, before.share - before.low)
    return Rate(difference, difference - below, difference + above)
