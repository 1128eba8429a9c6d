"""The most that is read of one file, and the error for a file that cannot be read."""

from surefit.base.errors import ContractError

MOST_BYTES = 250_000_000
MOST_MARKUP = 100_000_000
"""Bytes of XML in a Word file, once unpacked."""
MOST_PAGES = 5_000
MOST_PIXELS = 120_000_000
MOST_PICTURES = 500
"""Scanned pages that go to a model as images. OCR takes any number."""

DRAWN_PIXELS = 3_000_000
"""A page is drawn with about this many, which is 175 dpi on A4, and a larger photo is reduced to it."""


class Unreadable(ContractError):
    """Says why, without the file's name."""


def refuse_over(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise Unreadable(f"it has {count:,} {what}, and the limit is {limit:,}")
