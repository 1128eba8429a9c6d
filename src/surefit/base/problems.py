"""What can be wrong with a reply, and what was mended in it."""

from dataclasses import dataclass
from enum import StrEnum


class Reason(StrEnum):
    EMPTY = "empty"
    NO_JSON = "no_json"
    TRUNCATED = "truncated"
    AMBIGUOUS = "ambiguous"
    SYNTAX = "syntax"
    SCHEMA = "schema"
    TOO_LARGE = "too_large"
    CHECK = "check"
    UNGROUNDED = "ungrounded"
    ABSTAINED = "abstained"
    REFUSED = "refused"
    INPUT_TOO_LONG = "input_too_long"
    MAX_STEPS = "max_steps"
    DEADLINE = "deadline"
    UNCERTAIN = "uncertain"
    UNREADABLE = "unreadable"


@dataclass(frozen=True, slots=True)
class Problem:
    """One fault, in words that a model or a person can act on."""

    reason: Reason
    message: str
    path: str = ""
    """Such as `items[0].price`; empty for the reply as a whole."""
    description: str = ""
    """What the contract says of the field."""

    def __str__(self) -> str:
        where = f"{self.path}: " if self.path else ""
        return where + self.message + (f" (field: {self.description})" if self.description else "")


@dataclass(frozen=True, slots=True)
class Repair:
    """A change to punctuation that had only one reading."""

    kind: str
    position: int
    """The offset in the reply, in characters."""
