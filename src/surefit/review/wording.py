"""Problems in words for a reviewer. A problem's own message is written for the model."""

import re
import string
from contextlib import suppress
from re import _parser  # type: ignore[attr-defined]
from typing import Any, NamedTuple

from surefit.base.jsontext import Json, show
from surefit.base.problems import Code, Problem, Reason
from surefit.schema import FORMAT_HINTS

REASONS: dict[str, str] = {
    Reason.EMPTY: "The model said nothing, or there was no text to read.",
    Reason.NO_JSON: "The model wrote words, but did not fill in the fields.",
    Reason.TRUNCATED: "The model's reply stopped before its end.",
    Reason.AMBIGUOUS: "The model gave more than one answer.",
    Reason.SYNTAX: "The model's reply was too garbled to read safely.",
    Reason.SCHEMA: "A field is missing, or holds something that it may not.",
    Reason.TOO_LARGE: "The model's reply was too large to read.",
    Reason.CHECK: "The answer goes against one of the rules set for this data.",
    Reason.UNGROUNDED: "The model gave a value that the text does not contain.",
    Reason.INCOMPLETE: "The list lacks some rows of the original, or mixes up their values.",
    Reason.ABSTAINED: "The model said that the text does not hold the answer.",
    Reason.REFUSED: "The model or its provider declined to answer.",
    Reason.INPUT_TOO_LONG: "The text is longer than the model can read.",
    Reason.MAX_STEPS: "The model did not finish within the steps allowed.",
    Reason.DEADLINE: "The model did not answer in the time allowed.",
    Reason.UNCERTAIN: "The answer keeps the rules, but the model was not sure of it.",
    Reason.UNREADABLE: "The file could not be read.",
    "audit": "This row was accepted, and picked at random to measure how many are wrong.",
    "reopened": "Someone asked for this row to be looked at again.",
    Reason.CHANGED: (
        "This row has changed since it was corrected, or had another row's correction. Confirm it or change it."
    ),
}
"""Why a row came to a person."""

FILL_IN = "Please fill this in."
_NUMBER, _WHOLE, _TEXT = "Must be a number, such as 1234.5.", "Must be a whole number.", "Must be text."
_FEWEST, _MOST = "Please add at least {} in all.", "Too many: the limit is {}."
_SHORTEST, _LONGEST = "Needs at least {} characters.", "Too long: the limit is {}."
_PAST, _FUTURE = "Must be in the past.", "Must be in the future."

SENTENCES: dict[str, str] = {
    Code.MISSING: FILL_IN,
    Code.UNKNOWN_KEY: "There is no such field.",
    Code.ENUM: "Must be one of the choices.",
    Code.FORMAT: "Must be written as {}.",
    Code.PATTERN: "Must have a form such as {}.",
    Code.MINIMUM: "Must be at least {}.",
    Code.MAXIMUM: "Must be at most {}.",
    Code.EXCLUSIVE_MINIMUM: "Must be more than {}.",
    Code.EXCLUSIVE_MAXIMUM: "Must be less than {}.",
    Code.MULTIPLE_OF: "Must be a multiple of {}.",
    **dict.fromkeys([Code.MIN_LENGTH, "string_too_short"], _SHORTEST),
    **dict.fromkeys([Code.MAX_LENGTH, "string_too_long"], _LONGEST),
    **dict.fromkeys([Code.MIN_ITEMS, Code.MIN_PROPERTIES, "too_short"], _FEWEST),
    **dict.fromkeys([Code.MAX_ITEMS, Code.MAX_PROPERTIES, "too_long"], _MOST),
    Code.UNIQUE_ITEMS: "Each may be here only once.",
    Code.ROUNDED: "Has more digits than this field can keep.",
    Reason.UNGROUNDED: "The text does not contain this value.",
    Reason.UNCERTAIN: "The model was not sure of this.",
    "opposed": "A second model gives {}.",
    "disputed": "The models differ: {}",
    "unconfirmed": "Another model gave no valid answer to bear this out.",
    "row_missing": "The model gave no item for this line: {}",
    "row_repeated": "This line gave more than one item: {}",
    "row_mixed": "This value is not in its item's line: {}",
    "encrypted": "This file is encrypted, and could not be opened.",
    # Pydantic's own
    "decimal_max_digits": "May have at most {} digits in all.",
    "decimal_max_places": "May have at most {} digits after the point.",
    "decimal_whole_digits": "May have at most {} digits before the point.",
    **dict.fromkeys(["date_past", "datetime_past"], _PAST),
    **dict.fromkeys(["date_future", "datetime_future"], _FUTURE),
    **dict.fromkeys(["decimal_parsing", "finite_number"], _NUMBER),
    "timezone_aware": "Needs a time zone, such as +08:00.",
    "timezone_naive": "May have no time zone.",
    # The page's own
    "readings": "This can be read as {}. Please type the one that you mean.",
    "typed_json": "This is not valid JSON.",
    "filled": "This was left empty, so it gets this default. Please check it, and save again.",
    # By what was expected
    "type integer": _WHOLE,
    "type number": _NUMBER,
    "type string": _TEXT,
    "type boolean": "Must be yes or no.",
    "type array": "Must be a list.",
    "type object": "Must be a group of fields.",
    "format date": "Must be a real date, such as 2026-03-18.",
    "format iso-time": "Must be a time of day, such as 14:30.",
    "format iso-date-time": "Must be a real date and a time, such as 2026-03-18 14:30.",
    "format decimal": _NUMBER,
    "format uri": "Must be a web address, such as https://example.com.",
    "min_length 1": FILL_IN,
    "min_items 1": "Please add at least one.",
    "only": "Must be {}.",
    "misshapen": "This is not in the form that is required.",
    Reason.SCHEMA: "This value is not allowed here.",
}
"""By a problem's code, alone or with what it expected."""

_OPENINGS = {"opposed": "the second model gives ", "disputed": "the models differ: "}
_SAMPLES = "A0a" + string.printable + "中"
_CATEGORIES = {"CATEGORY_DIGIT": r"\d", "CATEGORY_WORD": r"\w", "CATEGORY_SPACE": r"\s"}
_LONGEST_EXAMPLE = 60


class Sentence(NamedTuple):
    """Kept apart from its value, so that the page can translate it."""

    template: str
    value: Json = None
    """What stands for its `{}`."""

    def __str__(self) -> str:
        return self.template.replace("{}", self.value if isinstance(self.value, str) else show(self.value))


def for_people(problem: Problem) -> str:
    """A problem with its place, in English."""
    return (f"{problem.path}: " if problem.path else "") + str(sentence(problem))


def sentence(problem: Problem) -> Sentence:
    """A check's message is its author's own."""
    code, expected = problem.code, problem.expected
    if problem.reason is Reason.CHECK:
        return Sentence("{}", problem.message[:1].upper() + problem.message[1:])
    if problem.reason is Reason.UNREADABLE:
        is_encrypted = "cannot be read: it is encrypted" in problem.message
        return Sentence(SENTENCES["encrypted"]) if is_encrypted else Sentence("{}", problem.message)
    if code in _OPENINGS:  # from the message, since a sheet leaves that out where it shows a secret
        _, is_shown, given = problem.message.partition(_OPENINGS[code])
        return Sentence(SENTENCES[code], given if is_shown else "…")
    if code == Code.TYPE and isinstance(expected, list):
        expected = next((name for name in expected if name != "null"), None)
    if particular := SENTENCES.get(f"{code} {expected}"):
        return Sentence(particular)
    if code == Code.ENUM and isinstance(expected, list) and len(expected) == 1:
        code, expected = "only", expected[0]
    elif code in (Code.PATTERN, Code.FORMAT):
        hint = FORMAT_HINTS.get(str(expected))
        expected = example_of(str(expected)) if code == Code.PATTERN else hint and hint.placeholder
        code = code if expected else "misshapen"
    general = SENTENCES.get(problem.reason) if problem.path else None
    template = SENTENCES.get(code) if code != problem.reason else None
    return Sentence(template or general or REASONS[problem.reason], expected)


def example_of(pattern: str) -> str:
    """A short text that fits a regular expression, which few reviewers can read. Empty if none was found."""
    with suppress(re.error, LookupError, OverflowError, RecursionError):
        return _example(_parser.parse(pattern))
    return ""


def _example(parts: Any) -> str:
    """`LookupError` for what it cannot be sure of, such as a look-ahead."""
    text = ""
    for operator, operand in parts:
        match operator.name:
            case "LITERAL":
                text += chr(operand)
            case "IN":
                ranges = [chr(bounds[0]) for kind, bounds in operand if kind.name == "RANGE"]
                listed = [chr(code) for kind, code in operand if kind.name == "LITERAL"]
                text += [each for each in (*ranges, *listed, *_SAMPLES) if _is_in(each, operand)][0]  # noqa: RUF015
            case "ANY" | "NOT_LITERAL":
                text += "B" if operand == ord("A") else "A"
            case "MAX_REPEAT" | "MIN_REPEAT" if operand[0] <= _LONGEST_EXAMPLE:
                text += _example(operand[2]) * operand[0]
            case "SUBPATTERN":
                text += _example(operand[3])
            case "BRANCH":
                text += _example(operand[1][0])
            case name if name != "AT" or "BOUNDARY" in operand.name:
                raise LookupError(name)
    if len(text) > _LONGEST_EXAMPLE:
        raise LookupError(text)
    return text


def _is_in(character: str, members: Any) -> bool:
    def holds(kind: str, operand: Any) -> bool:
        if kind == "CATEGORY":
            return bool(re.match(_CATEGORIES[operand.name.replace("_NOT", "")], character)) != ("_NOT" in operand.name)
        return bool(operand[0] <= ord(character) <= operand[1] if kind == "RANGE" else operand == ord(character))

    return any(holds(kind.name, operand) for kind, operand in members) != bool(members[0][0].name == "NEGATE")
