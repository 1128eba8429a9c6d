"""How errors are traded against accepted rows, as the test rows showed it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

RISK = 0.05
"""The chance that a bound does not hold."""


class OperatingPoint(NamedTuple):
    threshold: float
    accepted: int
    wrong: int
    bound: float
    """With 95% confidence, the error rate at this one threshold is no higher."""


def flawless_rows_needed(max_error: float) -> int:
    """How many accepted rows show a bound, if none of them is wrong."""
    return math.ceil(math.log(RISK) / math.log1p(-max_error))


def percent(share: float) -> str:
    return f"{share * 100:.3g}%"


def table(points: Sequence[OperatingPoint], rows: int, chosen: float | None = None) -> str:
    lines = [f"Of {rows:,} test rows:", "threshold        accepted         wrong   at most"]
    for threshold, accepted, wrong, bound in points:
        lines.append(
            f"{threshold:9.4f} {accepted:>8,} {accepted / rows:6.0%} {wrong:>6,} {wrong / accepted:6.1%} {bound:9.1%}"
            + "  <- chosen" * (threshold == chosen)
        )
    return "\n".join(lines)
