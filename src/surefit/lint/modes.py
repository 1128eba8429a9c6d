"""How a given model will be asked for a contract, and what its decoder leaves to validation."""

from collections.abc import Iterator
from typing import Any

from surefit.contract import Contract
from surefit.decide.inputs import input_of
from surefit.decide.task import Task
from surefit.dialects import words
from surefit.dialects.plan import safe_pattern
from surefit.exchange import Form, Mode
from surefit.guard.models import abilities_of
from surefit.lint.findings import Finding, Level
from surefit.lint.spots import Spot
from surefit.model import Model
from surefit.schema import QUOTED, subschemas


def for_model(contract: Contract[Any], spec: str | Model, spots: list[Spot]) -> Iterator[Finding]:
    model = abilities_of(spec)
    task = Task(contract.closed(), [model], {})
    form = task.rung(0, task.ladders(input_of(""))[0].modes[0]).form
    is_held = form.strict or form.mode is Mode.SCHEMA
    message = f"{model.name} gets the {form.mode} mode{', strict' if form.strict else ''}."
    message += "" if is_held else " No decoder holds it to the schema: only validation enforces the contract."
    best = model.form(model.modes[0], {"type": "object", "properties": {"name": {"type": "string"}}})
    if best and (best.mode, best.strict) != (form.mode, form.strict):
        remedy = f"For the {best.mode} mode: no recursion or untyped values, and fewer fields, unions and enum values."
        yield Finding("", "mode", f"{message} The contract does not fit its strongest mode.", remedy)
    else:
        yield Finding("", "mode", message, "Nothing to change: this is its strongest mode.", Level.NOTE)
    if is_held:
        yield from _unenforced(spots, form)


def _unenforced(spots: list[Spot], form: Form) -> Iterator[Finding]:
    keywords = ("format", "pattern", QUOTED)
    sent = {(keyword, node.get(keyword)) for node in subschemas(form.schema) for keyword in keywords if keyword in node}
    for spot in spots:
        held = {QUOTED} if (QUOTED, True) in sent and spot.kinds == {"string"} else set()
        for shape in spot.shapes:
            own = {("format", shape.format), ("pattern", safe_pattern(shape.pattern))}
            held |= {keyword for keyword, _ in own & sent}
        rules = (note for note in spot.notes if note.is_rule or note.keyword == QUOTED)
        if left := [note for note in rules if note.keyword not in held]:
            message = f"Only validation enforces: {words.paragraph(left)}"
            remedy = "A miss costs a retry. If misses are common, add an example."
            yield Finding(spot.path, "unenforced", message, remedy, Level.NOTE)
