"""What in a contract's structure and wording will cost retries or wrong values."""

import re
from collections.abc import Iterator

from surefit.dialects.shapes import ANY, Shape, Shapes
from surefit.lint.findings import Finding
from surefit.lint.spots import Spot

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
