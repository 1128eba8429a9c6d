"""Reads numbers, dates and times as people write them in Chinese and English.

Each reader takes a `plain` text and gives every reading that a careful person could give, and no other.
"""

from surefit.grounding.written.dates import read_dates, read_moments, read_times
from surefit.grounding.written.numbers import read_numbers
from surefit.grounding.written.reading import Spelled, plain

__all__ = ["Spelled", "plain", "read_dates", "read_moments", "read_numbers", "read_times"]
