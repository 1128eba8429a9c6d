"""Holds the quoted values of a contract's data to the input."""

from typing import NamedTuple

from surefit.base.jsontext import Json, show, show_path
from surefit.base.problems import Problem, Reason
from surefit.contract.outline import Outline
from surefit.exchange.span import Span
from surefit.grounding import Sources


class Grounding(NamedTuple):
    spans: dict[str, Span]
    """Where each quoted value that was found stands, by its path."""
    problems: list[Problem]
    """One for each that stands nowhere."""


def locate(outline: Outline, data: Json, sources: Sources, may_abstain: bool = False) -> Grounding:
    found = Grounding({}, [])
    for path, value, *_ in outline.quoted(data):
        if span := sources.find(value):
            found.spans[show_path(path)] = span
        else:
            message = f"{show(value)} is not in the input; copy the value exactly as it is written there"
            found.problems.append(Problem(Reason.UNGROUNDED, message, show_path(path), outline.description(path)))
    return found
