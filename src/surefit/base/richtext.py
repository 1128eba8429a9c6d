"""Struck, raised and lowered text, written as plain text in which it joins no number."""

import re
from collections.abc import Callable, Iterable
from itertools import groupby
from typing import Literal, NamedTuple, TypeAlias

Shift: TypeAlias = Literal["", "up", "down"]

_SUPERSCRIPTS = str.maketrans("0123456789+-−=(),", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁼⁽⁾˒")
_SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
_FIGURES = re.compile(r"[-−+=(),\s]*[0-9][-−+=(),\s0-9]*")
_ORDINAL = re.compile("st|nd|rd|th|e|er|re|ère|ème|[^0-9A-Za-z]*", re.IGNORECASE)
_BLANK_LINES = re.compile(r"\A\s*\n")


class Run(NamedTuple):
    text: str
    is_struck: bool = False
    shift: Shift = ""


def paragraph(runs: Iterable[Run]) -> str:
    """Runs as text. Neighbours of one style are marked together, since a writer may cut a word anywhere.

    Leading tabs and spaces stay, since they may put an amount under its header.
    """
    pieces = []
    for is_struck, alike in groupby((run for run in runs if run.text), lambda run: run.is_struck):
        text = "".join(
            _SHIFTED[shift]("".join(run.text for run in shifted))
            for shift, shifted in groupby(alike, lambda run: run.shift)
        )
        pieces.append("\n".join(map(struck, text.split("\n"))) if is_struck else text)
    return _BLANK_LINES.sub("", "".join(pieces).rstrip())


def struck(text: str) -> str:
    """Text that is struck through, as `~~30~~`."""
    return text.replace(bare, f"~~{bare}~~", 1) if (bare := text.strip()) else text


def raised(text: str) -> str:
    """Raised text, written so that it joins no number: `500¹`, `10⁻⁶`, `500⁽a⁾`, but `1st` and `Acme®`."""
    if _ORDINAL.fullmatch(bare := text.strip()):
        return text
    marks = bare.translate(_SUPERSCRIPTS)
    return text.replace(bare, marks if _FIGURES.fullmatch(bare) or marks[0] == "⁽" else f"⁽{marks}⁾", 1)


def lowered(text: str) -> str:
    """Lowered text, whose digits join no number: `H₂O`."""
    return text.translate(_SUBSCRIPTS)


_SHIFTED: dict[Shift, Callable[[str], str]] = {"": str, "up": raised, "down": lowered}
