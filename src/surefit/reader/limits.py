"""How much of a reply is read."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Limits:
    """Past these, a reply is refused as `too_large`."""

    max_bytes: int = 16 * 1024 * 1024
    """Of UTF-8."""
    max_depth: int = 200
