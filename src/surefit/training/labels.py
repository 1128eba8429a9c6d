"""From the rows that a user gives to labels that the masks will let a model write."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from surefit.base.errors import ContractError, ParseError
from surefit.base.jsontext import Json, Path, show, show_path
from surefit.base.parts import leaves, with_parts
from surefit.contract import Contract
from surefit.exchange.outcome import Example
from surefit.grounding.typesetting import spellings
from surefit.local.trained import digest
from surefit.nearest import plain

FEWEST_ROWS = 20
_HELD_OUT_SHARE, _FEWEST_HELD_OUT, _MOST_HELD_OUT = 0.1, 3, 200
_MOST_LEFT_OUT = 0.2
"""With more labels than this share missing from their texts, it is the contract that is wrong."""


@dataclass(frozen=True)
class Labels:
    taught: list[Example]
    held_out: list[Example]
    left_out: list[str]


def sort_out(sources: Mapping[str, Iterable[Example]], contract: Contract[Any]) -> Labels:
    """`sources` holds valid examples by what to call each. Of those with the same text, the last stands."""
    latest = {
        digest(example.text): (f"{noun} {number}", example)
        for noun, examples in sources.items()
        for number, example in enumerate(examples, 1)
    }
    usable, left_out = {}, []
    for key, (which, (text, expected)) in latest.items():
        if not text.strip():
            left_out.append(f"{which}: the text is empty")
            continue
        try:
            usable[key] = Example(text, None if expected is None else _as_written(expected, text, contract))
        except ParseError as error:
            left_out.append(f"{which}: {error.problems[0].path} is not in the text {show(text, 40)}")
    if len(left_out) > _MOST_LEFT_OUT * len(latest):
        raise ContractError(
            f"{len(left_out):,} of {len(latest):,} examples cannot be learned. Correct them, or quote only fields "
            f"that are copied from the text. {'. '.join(left_out[:3])}."
        )
    if len(usable) < FEWEST_ROWS:
        raise ContractError(
            f"Too few examples: training takes at least {FEWEST_ROWS} with different texts, and there are "
            f"{len(usable)}. So few are better shown to a model as examples."
        )
    rows = [usable[key] for key in sorted(usable)]  # so that the same texts are held out from run to run
    held = min(max(int(_HELD_OUT_SHARE * len(rows)), _FEWEST_HELD_OUT), _MOST_HELD_OUT)
    return Labels(rows[held:], rows[:held], left_out)


def _as_written(data: Json, text: str, contract: Contract[Any]) -> Json:
    """A label with each quoted string as the text spells it, which is all that the mask allows."""
    strings = {show_path(path): (path, value) for path, value in leaves(data) if isinstance(value, str)}
    written: dict[Path, Json] = {}

    def respell(where: str, stretch: str) -> None:
        path, value = strings[where]
        # A date or a Decimal is a string in JSON too, and keeps its own spelling.
        if stretch == value or contract.fits(with_parts(data, {path: stretch})):
            written[path] = stretch

    try:
        contract.ground(data, text)
    except ParseError as error:
        for where in strings.keys() & {problem.path for problem in error.problems}:
            respell(where, _with_other_punctuation(strings[where][1], text))
    data, quotable = with_parts(data, written), spellings(text)
    for where, (start, end) in contract.ground(data, text).items():
        if where in strings and _letters(text[start:end]) == _letters(strings[where][1]):
            choices = strings[where][1], " ".join(text[start:end].split()), text[start:end]
            respell(where, next(each for each in choices if any(each in allowed for allowed in quotable)))
    return with_parts(data, written)


def _with_other_punctuation(value: str, text: str) -> str:
    """People who copy out a name or an address tidy its commas and spaces. In a number, those would matter."""
    if sum(map(str.isalpha, value)) <= sum(map(str.isdigit, value)):
        return value
    found = re.search(r"[\W_]{0,3}".join(filter(str.isalnum, value)), text, re.IGNORECASE)
    return found[0] if found else value


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, plain(text)))
