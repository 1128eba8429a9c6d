"""One thing that lint has to say."""

from dataclasses import dataclass
from enum import StrEnum


class Level(StrEnum):
    ERROR = "error"
    """No value can meet the contract, or an extractor refuses it."""
    WARNING = "warning"
    NOTE = "note"
    """How the named model will be asked."""


@dataclass(frozen=True, slots=True)
class Finding:
    path: str
    """Such as `items[].price`; empty for the contract as a whole."""
    rule: str
    message: str
    remedy: str
    level: Level = Level.WARNING
