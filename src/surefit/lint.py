"""Faults in a contract, found before any token is spent."""

import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import jsonschema_rs
from jsonschema_rs import canonical

from surefit.base.jsontext import Schema
from surefit.contract import Contract
from surefit.decide.inputs import input_of
from surefit.decide.plan import CallPlan
from surefit.dialects import words
from surefit.dialects.plan import safe_pattern
from surefit.dialects.shapes import ANY, InexpressibleError, Node, Shape, Shapes
from surefit.exchange import Form, Mode
from surefit.model import Model
from surefit.runtime.models import abilities_of
from surefit.schema import QUOTED, Field, Place, field_tree, places, rewrite, subschemas, types_of

__all__ = ["Finding", "Level", "lint"]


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


@dataclass(frozen=True, slots=True, eq=False)
class Spot:
    """One subschema, where it is first reached."""

    node: Node
    shapes: list[Shape]
    path: str = ""
    key: str = ""
    owner: Shape | None = None
    depth: int = 0
    """How many objects hold it."""

    @property
    def notes(self) -> list[words.Note]:
        own = words.annotations(self.node, self.key) if isinstance(self.node, dict) else ()
        return [*own, *(note for shape in self.shapes for note in shape.notes if note.concerns(shape.likely_kind))]

    @property
    def description(self) -> str:
        return words.paragraph(note for note in self.notes if note.keyword in ("description", "title"))

    @property
    def kinds(self) -> set[str]:
        return {shape.likely_kind for shape in self.shapes} - {"null"}


def spots_of(shapes: Shapes) -> list[Spot]:
    spots, seen = [], set()
    pending = deque([Spot(shapes.root, shapes.bare(shapes.root))])
    while pending:
        spots.append(spot := pending.popleft())
        for shape in spot.shapes:
            if shape not in seen:
                seen.add(shape)
                depth = spot.depth + (shape.likely_kind == "object")
                pending += (
                    Spot(node, shapes.bare(node), (spot.path + step).removeprefix("."), key, shape, depth)
                    for step, key, node in _parts(shape, shapes)
                )
    return spots


def _parts(shape: Shape, shapes: Shapes) -> Iterator[tuple[str, str, Node]]:
    if shape.likely_kind == "object":
        keys = [key for key in shape.keys if key in shape.properties or key in shape.required]
        yield from ((f".{key}", key, shapes.constraint(shape, key)) for key in keys)
        yield from ((".*", "", node) for node in shape.others if isinstance(node, dict))
    elif shape.likely_kind == "array":
        yield from ((f"[{index}]", "", node) for index, node in enumerate(shape.prefix))
        yield "[]", "", shape.items


def unmeetable(outline: Schema) -> list[Finding]:
    """An error for each cause that blocks every answer, and a warning for each that blocks only a field."""
    errors = list(_DeadEnds(outline, Level.ERROR).causes(""))
    if not errors and jsonschema_rs.canonicalize(outline, offline=True).satisfiability() is canonical.Satisfiability.NO:
        path = next(
            (field.path for field in field_tree(outline).walk() if field.is_recursive and _is_needed(field)), ""
        )
        message, remedy = "It must hold itself, so no value can end.", "Let it be null, left out or an empty list."
        errors = [Finding(path, "unmeetable", message, remedy, Level.ERROR)]
    apart_from_null = _DeadEnds(rewrite(outline, _without_null), Level.WARNING)
    warnings = [cause for pointer in apart_from_null.places for cause in apart_from_null.causes(pointer)]
    return errors + [warning for warning in warnings if all(warning.path != error.path for error in errors)]


class _DeadEnds:
    """The subschemas that no value meets."""

    def __init__(self, outline: Schema, level: Level) -> None:
        found = canonical.find_unsatisfiable(outline, offline=True)
        self.places = {place.pointer: place for place in places(outline) if place.pointer in found}
        self._level = level

    def causes(self, pointer: str, around: tuple[str, ...] = ()) -> Iterator[Finding]:
        """The innermost places that leave this one no value."""
        if (place := self.places.get(pointer)) is None or pointer in around:
            return
        node = place.node
        inner = [cause for needed in _needs(place) for cause in self.causes(needed, (*around, pointer))]
        for key in node.get("required", ()):
            if _is_forbidden(key, node):
                path = f"{place.path}.{key}".removeprefix(".")
                inner.append(self._finding(path, "This key is required, but the object does not allow it."))
        if inner:
            yield from dict.fromkeys(inner)
        elif self._level is Level.ERROR or node.get("not") not in ({}, True):  # that forbids a field on purpose
            limits = words.paragraph(words.rules(node))
            message = f"No {' or '.join(types_of(node)) or 'value'} meets the limits: {limits}"
            yield self._finding(place.path, message if limits else "Its rules have no value in common.")

    def _finding(self, path: str, message: str) -> Finding:
        return Finding(path, "unmeetable", message, "Correct or remove one of the rules.", self._level)


def _needs(place: Place) -> Iterator[str]:
    """The pointers of the subschemas that a value here cannot do without."""
    node = place.node
    if "$ref" in node:
        yield node["$ref"].removeprefix("#")
    for keyword in ("allOf", "anyOf", "oneOf"):
        yield from (place.below(keyword, index) for index in range(len(node.get(keyword, ()))))
    yield from (place.below("properties", key) for key in node.get("required", ()))
    listed, least = len(node.get("prefixItems", ())), int(node.get("minItems", 0))
    yield from (place.below("prefixItems", index) for index in range(min(listed, least)))
    if least > listed:
        yield place.below("items")


def _is_forbidden(key: str, node: Schema) -> bool:
    others = True if "patternProperties" in node else node.get("additionalProperties")
    return node.get("properties", {}).get(key, others) is False


def _is_needed(field: Field) -> bool:
    is_spared = field.nullable or not field.required or (field.kind == "list" and not field.keyword("minItems"))
    return not is_spared and (field.parent is None or _is_needed(field.parent))


def _without_null(node: Schema) -> Schema:
    types = [name for name in types_of(node) if name != "null"]
    return node | {"type": types} if types and "enum" not in node and "const" not in node else node


_DEEPEST = 3
_MEANINGLESS = re.compile(r"(data|info|stuff|thing|misc|foo|tmp|val|obj|数据|信息) ?\d*|(field|col|var|字段) ?\d+")
_VAGUE = re.compile(r"(value|item|result|field|other|details|output|[a-w]|值|结果|内容|其他) ?\d*")
_QUANTITY = re.compile(
    r"\b(temp|temperature|price|amount|cost|fee|salary|budget|revenue|weight|height|width|length|distance|duration"
    r"|timeout|speed|area|volume|dose|pressure)$|(温度|气温|价格|单价|总价|金额|费用|工资|重量|体重|身高|高度|宽度|长度|距离"
    r"|时长|速度|面积|体积|剂量)$"
)
_UNIT = re.compile(
    r"\b(in|per) (?!the\b|an?\b|this\b|item\b)\w|\(.+\)|（.+）|[%°℃℉$€£¥￥]|\b(units?|currency|usd|eur|gbp|cny|rmb|jpy"
    r"|celsius|fahrenheit|kelvin|percent(age)?|count|number of|[kcm]?m|[km]?g|ml|ms|mmhg|kpa|lbs?|mph|px|inch(es)?|feet"
    r"|(degree|dollar|euro|pound|yuan|cent|mile|byte|pixel|minute|hour|day|week|month|year)s?"
    r"|\w*(meter|metre|gram|liter|litre|second)s?)\b|单位|币|摄氏|华氏|[元米克吨斤升秒]|天数|公里|分钟|小时|百分"
)
_UNIT_KEY = re.compile(r"units?$|currency|单位$|币")


def advice_on(spot: Spot, shapes: Shapes) -> Iterator[Finding]:
    for advice in (*_on_structure(spot), *(_on_wording(spot, shapes) if spot.key else ())):
        yield Finding(spot.path, *advice)


def _on_structure(spot: Spot) -> Iterator[tuple[str, str, str]]:
    if ANY in spot.kinds and not (spot.owner and spot.owner.prefix):
        yield "untyped", "Any value passes here.", "Give it a type."
    for shape in (shape for shape in spot.shapes if shape.likely_kind == "object"):
        if spot.depth == _DEEPEST:
            remedy = "Move these fields up, or extract them in a call of their own."
            yield "deep", f"Objects nest more than {_DEEPEST} deep, where models misplace fields.", remedy
        if any(other is True or other == {} for other in shape.others):
            yield "open", "Any key passes here, a misspelt one too.", "List the keys, and forbid others."
        elif shape.is_silent and not shape.properties.keys() <= set(shape.required):
            message = "In parse and validate, a misspelt key passes and leaves an optional field empty."
            yield "open", message, 'Add "additionalProperties": false.'
        if shape.properties and not shape.required and not any(note.is_rule for note in shape.notes):
            remedy = "Require the fields, and allow null in those that may be absent."
            yield "nothing-required", "No field is required, so {} passes as an answer.", remedy


def _on_wording(spot: Spot, shapes: Shapes) -> Iterator[tuple[str, str, str]]:
    name, description = _spaced(spot.key), spot.description
    if _MEANINGLESS.fullmatch(name) or (_VAGUE.fullmatch(name) and not description and "object" not in spot.kinds):
        yield "vague", f"The name {spot.key} does not say what it holds.", "Name it for its meaning."
    elif not description and any(_needs_words(shape, shapes) for shape in spot.shapes):
        yield "undescribed", "It has no description.", "Say what goes here, and in what form."
    is_measure = spot.kinds & {"number", "integer"} and _QUANTITY.search(name)
    if is_measure and not _UNIT.search(f"{name}; {description.lower()}") and not _has_unit_field(spot.owner):
        yield "no-unit", "The quantity has no unit.", "Name the unit or currency in the description, or add a field."


def _has_unit_field(owner: Shape | None) -> bool:
    return owner is not None and any(_UNIT_KEY.search(key.lower()) for key in owner.properties)


def _spaced(key: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[_\-. ]+", " ", key).strip().lower()


def _needs_words(shape: Shape, shapes: Shapes) -> bool:
    """Listed values, formats and objects with fields of their own explain themselves."""
    if shape.likely_kind == "array":
        items = Spot(shape.items, shapes.bare(shape.items))
        return not items.description and any(i.kind != "array" and _needs_words(i, shapes) for i in items.shapes)
    return not (shape.kind == "null" or shape.values or shape.properties or shape.format not in (None, "decimal"))


def for_model(contract: Contract[Any], spec: str | Model, spots: list[Spot]) -> Iterator[Finding]:
    model = abilities_of(spec)
    plan = CallPlan(contract.closed(), [model])
    form = plan.for_mode(0, plan.policies(input_of(""))[0].modes[0]).form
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


def lint(contract: object, model: str | Model | None = None) -> list[Finding]:
    """The findings, the gravest first. A named model needs no key, and nothing is sent to it."""
    checked = Contract.of(contract)
    mistakes = [Finding(*mistake, Level.ERROR) for mistake in checked.mistakes()]
    findings = mistakes + unmeetable(checked.outline)
    shapes = Shapes(checked.outline)
    try:
        spots = spots_of(shapes)
        findings += [finding for spot in spots for finding in advice_on(spot, shapes)]
    except (InexpressibleError, RecursionError):
        spots, message = [], "The unions and references are too intricate to follow, for a decoder too."
        findings.append(Finding("", "intricate", message, "Split the contract into simpler ones."))
    if not checked.may_abstain and not checked.has_empty_answer():
        message = "The model cannot say that the answer is absent, so it must invent one."
        findings.append(Finding("", "no-absent", message, "Allow abstaining, or let the fields be null."))
    if model is not None and not mistakes:  # with one, no model is asked at all
        findings += for_model(checked, model, spots)
    return sorted(dict.fromkeys(findings), key=lambda finding: list(Level).index(finding.level))
