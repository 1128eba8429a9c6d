"""What is wrong with a contract, or will cost retries, found before a token is spent."""

import difflib
import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from surefit.contract import Contract
from surefit.decide.task import Task
from surefit.dialects import words
from surefit.dialects.contradictions import contradiction, possible
from surefit.dialects.plan import safe_pattern
from surefit.dialects.shapes import ANY, InexpressibleError, Node, Shape, Shapes
from surefit.exchange import Form, Mode
from surefit.guard.models import resolve_model
from surefit.model import Model
from surefit.schema import QUOTED, subschemas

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
_KEYWORDS = (
    "type properties required additionalProperties patternProperties propertyNames items prefixItems enum const anyOf "
    "oneOf allOf minimum maximum exclusiveMinimum exclusiveMaximum multipleOf minLength maxLength minItems maxItems "
    f"minProperties maxProperties uniqueItems pattern format description examples default {QUOTED}"
)
_SPELLINGS = {keyword.lower(): keyword for keyword in _KEYWORDS.split()}


class Level(StrEnum):
    ERROR = "error"
    """No value can meet the contract."""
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
class _Place:
    """One subschema, where it is first reached."""

    node: Node
    shapes: list[Shape]
    path: str = ""
    key: str = ""
    owner: Shape | None = None
    parent: "_Place | None" = None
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


def lint(contract: object, model: str | Model | None = None) -> list[Finding]:
    """The findings, the gravest first. A named model needs no key, and nothing is sent to it."""
    checked = Contract.of(contract)
    shapes = Shapes(checked.outline)
    try:
        places = _places(shapes)
        findings = [*_unmeetable(places, shapes), *(found for place in places for found in _advice(place, shapes))]
    except (InexpressibleError, RecursionError):
        message = "The unions and references are too intricate to follow, for a decoder too."
        places, findings = [], [Finding("", "intricate", message, "Split the contract into simpler ones.")]
    if not checked.may_abstain and not checked.has_empty_answer():
        message = "The model cannot say that the answer is absent, so it must invent one."
        findings.append(Finding("", "no-absent", message, "Allow abstaining, or let the fields be null."))
    if model is not None:
        findings += _for_model(checked, model, places)
    return sorted(dict.fromkeys(findings), key=lambda finding: list(Level).index(finding.level))


def _places(shapes: Shapes) -> list[_Place]:
    places, seen = [], set()
    pending = deque([_Place(shapes.root, shapes.bare(shapes.root))])
    while pending:
        places.append(place := pending.popleft())
        for shape in place.shapes:
            if shape not in seen:
                seen.add(shape)
                depth = place.depth + (shape.likely_kind == "object")
                pending += (
                    _Place(node, shapes.bare(node), (place.path + step).removeprefix("."), key, shape, place, depth)
                    for step, key, node in _parts(shape, shapes)
                )
    return places


def _parts(shape: Shape, shapes: Shapes) -> Iterator[tuple[str, str, Node]]:
    if shape.likely_kind == "object":
        keys = [key for key in shape.keys if key in shape.properties or key in shape.required]
        yield from ((f".{key}", key, shapes.constraint(shape, key)) for key in keys)
        yield from ((".*", "", node) for node in shape.others if isinstance(node, dict))
    elif shape.likely_kind == "array":
        yield from ((f"[{index}]", "", node) for index, node in enumerate(shape.prefix))
        yield "[]", "", shape.items


def _unmeetable(places: list[_Place], shapes: Shapes) -> list[Finding]:
    met = possible([shape for place in reversed(places) for shape in place.shapes], shapes)
    findings = []
    fatal: dict[_Place, None] = {}  # in order of depth
    for place in places:
        if met.issuperset(place.shapes) and place.shapes:
            continue
        is_required = place.owner is None or place.key in place.owner.required
        causes = [cause for shape in place.shapes if (cause := contradiction(shape, shapes))]
        if not place.shapes and place.node is not False:
            causes = ["Its type, listed values and other rules have no value in common."]
        elif not place.shapes and is_required:
            causes = ["This key is required, but the object does not allow it."]
        is_needed = is_required or (not place.key and place.node is not False)
        if is_needed and met.isdisjoint(place.shapes) and (place.parent is None or place.parent in fatal):
            fatal[place] = None
        level, remedy = Level.ERROR if place in fatal else Level.WARNING, "Correct or remove one of the rules."
        findings += [Finding(place.path, "unmeetable", cause, remedy, level) for cause in causes]
    if fatal and all(finding.level is not Level.ERROR for finding in findings):
        message, remedy = "It must hold itself, so no value can end.", "Let it be null, left out or an empty list."
        findings.append(Finding([*fatal][-1].path, "unmeetable", message, remedy, Level.ERROR))
    return findings


def _advice(place: _Place, shapes: Shapes) -> Iterator[Finding]:
    for advice in (*_on_keywords(place), *_on_structure(place), *(_on_wording(place, shapes) if place.key else ())):
        yield Finding(place.path, *advice)


def _on_keywords(place: _Place) -> Iterator[tuple[str, str, str]]:
    for keyword in place.node if isinstance(place.node, dict) else ():
        rivals = [known for known in _SPELLINGS if known[0] == keyword[:1].lower()]  # `_format` is off on purpose
        for near in difflib.get_close_matches(keyword.lower(), rivals, n=1, cutoff=0.85):
            if keyword != _SPELLINGS[near]:
                yield "misspelt", f"{keyword} is no keyword, so it is ignored.", f"Write {_SPELLINGS[near]}."


def _on_structure(place: _Place) -> Iterator[tuple[str, str, str]]:
    if ANY in place.kinds and not (place.owner and place.owner.prefix):
        yield "untyped", "Any value passes here.", "Give it a type."
    for shape in (shape for shape in place.shapes if shape.likely_kind == "object"):
        if place.depth == _DEEPEST:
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


def _on_wording(place: _Place, shapes: Shapes) -> Iterator[tuple[str, str, str]]:
    name, description = _spaced(place.key), place.description
    if _MEANINGLESS.fullmatch(name) or (_VAGUE.fullmatch(name) and not description and "object" not in place.kinds):
        yield "vague", f"The name {place.key} does not say what it holds.", "Name it for its meaning."
    elif not description and any(_needs_words(shape, shapes) for shape in place.shapes):
        yield "undescribed", "It has no description.", "Say what goes here, and in what form."
    is_measure = place.kinds & {"number", "integer"} and _QUANTITY.search(name)
    if is_measure and not _UNIT.search(f"{name}; {description.lower()}") and not _has_unit_field(place.owner):
        yield "no-unit", "The quantity has no unit.", "Name the unit or currency in the description, or add a field."


def _has_unit_field(owner: Shape | None) -> bool:
    return owner is not None and any(_UNIT_KEY.search(key.lower()) for key in owner.properties)


def _spaced(key: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[_\-. ]+", " ", key).strip().lower()


def _needs_words(shape: Shape, shapes: Shapes) -> bool:
    """Listed values, formats and objects with fields of their own explain themselves."""
    if shape.likely_kind == "array":
        items = _Place(shape.items, shapes.bare(shape.items))
        return not items.description and any(i.kind != "array" and _needs_words(i, shapes) for i in items.shapes)
    return not (shape.kind == "null" or shape.values or shape.properties or shape.format not in (None, "decimal"))


def _for_model(contract: Contract[Any], spec: str | Model, places: list[_Place]) -> Iterator[Finding]:
    is_served = isinstance(spec, str) and not spec.startswith("local:")
    model = resolve_model(spec, "http://localhost", "unused") if is_served else resolve_model(spec)
    form = Task(contract.closed(), [model], "", (), None, None, ()).ladders(0)[0].rungs[0].answer.form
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
        yield from _unenforced(places, form)


def _unenforced(places: list[_Place], form: Form) -> Iterator[Finding]:
    keywords = ("format", "pattern", QUOTED)
    sent = {(keyword, node.get(keyword)) for node in subschemas(form.schema) for keyword in keywords if keyword in node}
    for place in places:
        held = {QUOTED} if (QUOTED, True) in sent and place.kinds == {"string"} else set()
        for shape in place.shapes:
            held |= {
                k for k, v in (("format", shape.format), ("pattern", safe_pattern(shape.pattern))) if (k, v) in sent
            }
        if left := [n for n in place.notes if (n.is_rule or n.keyword == QUOTED) and n.keyword not in held]:
            remedy = "A miss costs a retry. If misses are common, add an example."
            yield Finding(
                place.path, "unenforced", f"Only validation enforces: {words.paragraph(left)}", remedy, Level.NOTE
            )
