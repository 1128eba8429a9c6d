"""The most that is read of one file, and the errors for a file that cannot be read."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from surefit.base.errors import InputError

MOST_BYTES = 250_000_000
MOST_MARKUP = 100_000_000
"""Bytes of XML in an Office file, once unpacked."""
MOST_PAGES = 5_000
MOST_PIXELS = 120_000_000
MOST_PICTURES = 500
"""Scanned pages that go to a model as images. OCR takes any number."""

DRAWN_PIXELS = 3_000_000
"""A page is drawn with about this many, which is 175 dpi on A4, and a larger photo is reduced to it."""

_spent: ContextVar[Counter[str]] = ContextVar("spent")


class Unreadable(InputError):
    """A file cannot be read. The message says why."""


class Encrypted(Unreadable):
    """The file needs a password, or another one."""


def refuse_over(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise Unreadable(f"it has {count:,} {what}, and the limit is {limit:,}")


@contextmanager
def one_file() -> Iterator[None]:
    """Within it, `spend` adds up. So a limit is not multiplied by attachments, nor by naming one part many times."""
    token = _spent.set(Counter())
    try:
        yield
    finally:
        _spent.reset(token)


def spend(count: int, limit: int, what: str) -> None:
    """Refuse what would take the whole file past a limit."""
    spent = _spent.get(Counter())
    refuse_over(spent[what] + count, limit, what)
    spent[what] += count
