"""How far a counted rate can be trusted."""

from math import sqrt
from typing import NamedTuple

_Z = 1.96  # for 95% confidence


class Rate(NamedTuple):
    """A share, or a difference of two, with its 95% confidence interval."""

    share: float
    low: float
    high: float


def rate(count: int, total: int) -> Rate:
    """Wilson's interval, which stays honest at a count of zero."""
    if not total:
        return Rate(0, 0, 1)
    share, weight = count / total, _Z**2 / total
    middle = (share + weight / 2) / (1 + weight)
    reach = _Z * sqrt((share * (1 - share) + weight / 4) / total) / (1 + weight)
    return Rate(share, middle - reach if count else 0, middle + reach if count < total else 1)
