"""A contract as a form: each field's control, and the name that a reviewer knows it by."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import count

from surefit.base.jsontext import Json, Path, dumps
from surefit.schema import FORMAT_HINTS, Field
from surefit.web.values import to_form

MAX_FIELDS = 2000  # past this, and where a contract refers to itself, a part is edited as JSON
_UNSTATED = object()
_KINDS = {"string": "text", "object": "json", "any": "json"}
_CLOCKS = {"time": "time", "iso-time": "time", "date-time": "datetime", "iso-date-time": "datetime"}
_PROBES = {
    "date": ("2026-12-28", "YYYY-MM-DD"),
    "time-short": ("23:59", "hh:mm"),
    "time": ("23:59:58", "hh:mm:ss"),
    "datetime-short": ("2026-12-28T23:59", "YYYY-MM-DD hh:mm"),
    "datetime": ("2026-12-28T23:59:58", "YYYY-MM-DD hh:mm:ss"),
}
"""For each kind, a text that tells a pattern for it, and what its empty field shows."""


def form_of(root: Field, has_defaults: bool) -> Json:
    """`has_defaults`: whether a field that is left out gets its default, as in a Python type."""
    return _part(root, has_defaults, count())


def _part(field: Field, has_defaults: bool, numbers: Iterator[int]) -> Json:
    part = {
        "key": field.key,
        "title": title_of(field),
        "description": field.description,
        "required": field.required,
        "nullable": field.nullable or "any" in field.types,
    }
    # A schema does not state what a default factory gives, so an empty field must be saved as null.
    default = field.keyword("default", None if field.nullable else _UNSTATED)
    if has_defaults and not field.required and default is not _UNSTATED:
        part["default"] = to_form(default)
    if next(numbers) > MAX_FIELDS or field.is_recursive:
        return part | {"kind": "json"}
    if field.choices and not any(isinstance(value, dict | list) for value in field.choices):
        return part | {"kind": "choice", "choices": list(map(dumps, field.choices))}
    if field.fields:
        return part | {"kind": "object", "fields": [_part(f, has_defaults, numbers) for f in field.fields.values()]}
    if field.item:
        return part | {"kind": "list", "item": _part(field.item, has_defaults, numbers)}
    if field.variants:
        variants = [_part(each, has_defaults, numbers) | {"title": _variant_title(each)} for each in field.variants]
        return part | {"kind": "variants", "variants": variants}
    kind = _CLOCKS.get(field.format) or _by_pattern(field) or _KINDS.get(field.kind, field.kind)
    hint = (
        _PROBES[kind][1] if kind in _PROBES else field.format in FORMAT_HINTS and FORMAT_HINTS[field.format].placeholder
    )
    return part | {"kind": kind, "hint": hint or "", "needsOffset": field.format in ("time", "date-time")}


def _by_pattern(field: Field) -> str | None:
    """A schema says with a pattern that a text is a time with no offset. Such a one takes no other punctuation."""
    if field.kind == "string" and isinstance(pattern := field.keyword("pattern"), str):
        for kind, (probe, _) in _PROBES.items():
            others = [
                re.sub("[-:]", "/", probe),
                re.sub(r"\D", "", probe),
                re.sub(r"\d\d", "9", probe, count=2) + "999",
            ]
            with suppress(re.error):
                if re.search(pattern, probe) and not any(re.search(pattern, each) for each in others):
                    return kind
    return None


def title_of(field: Field) -> str:
    """A class's name is no title for a field, as two fields may be of one class."""
    own = field.node.get("title") if isinstance(field.node, dict) else ""
    is_class = field.fields or field.choices or field.variants
    return str(own or (not is_class and field.title) or _label(field.key))


def place_of(root: Field, path: Path) -> str:
    """`Items › 2 › Unit price` for `items[1].unit_price`."""
    names = []
    for depth, step in enumerate(path, 1):
        field = root.at(path[:depth])
        names.append(str(step + 1) if isinstance(step, int) else title_of(field) if field else step)
    return " › ".join(names)


def full_title(field: Field) -> str:
    """`Items › Unit price`."""
    outer = full_title(field.parent) if field.parent else ""
    return " › ".join(filter(None, [outer, title_of(field) if field.key else ""]))


def _variant_title(variant: Field) -> str:
    tags = (each.choices[0] for each in variant.fields.values() if len(each.choices) == 1)
    return _label(str(next(tags, variant.title)))


def _label(key: str) -> str:
    words = key.replace("_", " ").strip()
    return words[:1].upper() + words[1:] or key
