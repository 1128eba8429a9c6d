"""What can be wrong with a reply, and what was mended in it."""

from dataclasses import dataclass, field
from enum import StrEnum, auto

from surefit.base.jsontext import Json, Path
from surefit.base.paths import FieldPath, as_path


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
    INCOMPLETE = "incomplete"
    CHANGED = "changed"


class Code(StrEnum):
    """Which rule was broken, where a reason has several. Most are named for JSON Schema's keywords."""

    MISSING = auto()
    UNKNOWN_KEY = auto()
    TYPE = auto()
    ENUM = auto()
    FORMAT = auto()
    PATTERN = auto()
    MINIMUM = auto()
    MAXIMUM = auto()
    EXCLUSIVE_MINIMUM = auto()
    EXCLUSIVE_MAXIMUM = auto()
    MULTIPLE_OF = auto()
    MIN_LENGTH = auto()
    MAX_LENGTH = auto()
    MIN_ITEMS = auto()
    MAX_ITEMS = auto()
    MIN_PROPERTIES = auto()
    MAX_PROPERTIES = auto()
    UNIQUE_ITEMS = auto()
    ROUNDED = auto()
    """The number would lose digits."""
    EMPTY_INPUT = auto()


@dataclass(frozen=True, slots=True, init=False)
class Problem:
    """One fault, in words that a model or a person can act on."""

    reason: Reason
    message: str
    path: FieldPath
    """Such as `items[0].price`; empty for the reply as a whole."""
    description: str
    """What the contract says of the field."""
    code: str = field(compare=False)
    """A `Code`, or else the reason. Programs go by this, as a message may be reworded."""
    expected: Json = field(compare=False)
    """What the rule asks for: a limit, a format, a pattern, or a list of types or values."""

    def __init__(
        self,
        reason: Reason,
        message: str,
        path: str | Path = "",
        description: str = "",
        code: str = "",
        expected: Json = None,
    ) -> None:
        values = reason, message, as_path(path), description, str(code or reason), expected
        for name, value in zip(self.__match_args__, values, strict=True):
            object.__setattr__(self, name, value)

    def to_json(self) -> dict[str, Json]:
        return {"reason": self.reason.value, "code": self.code, "path": str(self.path), "message": self.message}

    def __str__(self) -> str:
        where = f"{self.path}: " if self.path else ""
        return where + self.message + (f" (field: {self.description})" if self.description else "")


@dataclass(frozen=True, slots=True)
class Repair:
    """A change to punctuation or packaging that had only one reading."""

    kind: str
    position: int
    """The offset in the reply, in characters; 0 for a repair that has a path instead."""
    path: str = ""
    """The field, for a repair that the contract directed."""
