"""Shapes that no value can have. Some go unnoticed, but what is found is certain."""

from collections.abc import Iterable
from fractions import Fraction

import jsonschema_rs

from surefit.dialects.shapes import Node, Shape, Shapes
from surefit.dialects.words import paragraph

_SIZES = {
    "string": ("minLength", "maxLength"),
    "array": ("minItems", "maxItems"),
    "object": ("minProperties", "maxProperties"),
}


def contradiction(shape: Shape, shapes: Shapes) -> str | None:
    """Why a shape's own rules leave no value, if they do not."""
    kind = shape.likely_kind
    notes = [note for note in shape.notes if note.limit is not None and note.concerns(kind)]
    limits = [{note.keyword: note.limit} for note in notes]
    if shape.values:
        is_met = not limits or any(jsonschema_rs.is_valid({"allOf": limits}, value) for value in shape.values)
        return None if is_met else f"None of the listed values meets the limits: {paragraph(notes)}"
    if kind in ("integer", "number") and not _holds_number(shape):
        return f"No {kind} meets the limits: {paragraph(notes)}"
    if kind in _SIZES and not _holds_size(shape, shapes):
        return f"No {kind} of this shape meets the limits: {paragraph(notes)}"
    return None


def possible(found: Iterable[Shape], shapes: Shapes) -> set[Shape]:
    """Those of `found` that a finite value can have. `found` holds all that they lead to, best the innermost first."""
    waiting = {shape: _needs(shape, shapes) for shape in dict.fromkeys(found) if not contradiction(shape, shapes)}
    met: set[Shape] = set()
    while True:
        for shape, needs in waiting.items():
            if all(_is_met(need, met, shapes) for need in needs):
                met.add(shape)
        if met.isdisjoint(waiting):
            return met
        waiting = {shape: needs for shape, needs in waiting.items() if shape not in met}


def _is_met(node: Node, met: set[Shape], shapes: Shapes) -> bool:
    return node is True or not met.isdisjoint(shapes.bare(node))


def _needs(shape: Shape, shapes: Shapes) -> list[Node]:
    if shape.likely_kind == "object":
        return [shapes.constraint(shape, key) for key in shape.required]
    if shape.likely_kind == "array":
        return [*shape.prefix, shape.items][: int(max(_limits(shape, "minItems"), default=0))]
    return []


def _limits(shape: Shape, keyword: str) -> list[Fraction]:
    return [Fraction(str(note.limit)) for note in shape.notes if note.keyword == keyword]


def _holds_number(shape: Shape) -> bool:
    above, below = _limits(shape, "exclusiveMinimum"), _limits(shape, "exclusiveMaximum")
    lows, highs = above + _limits(shape, "minimum"), below + _limits(shape, "maximum")
    if not lows or not highs:
        return True
    low, high = max(lows), min(highs)
    steps = _limits(shape, "multipleOf") + [Fraction(1)] * (shape.kind == "integer")
    for step in steps:
        first = (low // step + (low % step > 0 or low in above)) * step
        if first > high or (first == high and high in below):
            return False
    return low < high or (low == high and low not in above and high not in below)


def _holds_size(shape: Shape, shapes: Shapes) -> bool:
    lows, highs = (_limits(shape, keyword) for keyword in _SIZES[shape.likely_kind])
    if shape.likely_kind == "object":
        lows.append(Fraction(len(shape.required)))
        highs += [Fraction(len(shape.keys))] if all(other is False for other in shape.others) else []
    elif shape.likely_kind == "array" and shape.items is False:
        highs.append(Fraction(len(shape.prefix)))
    return not lows or not highs or max(lows) <= min(highs)
