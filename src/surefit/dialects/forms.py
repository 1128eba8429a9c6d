"""From a schema and a dialect to a form."""

from collections.abc import Callable
from contextlib import suppress
from itertools import chain, repeat

import jsonschema_rs

from surefit.base.jsontext import Json, Schema
from surefit.dialects.catalog import Dialect
from surefit.dialects.plan import Option, Plan, Slot, children_by_option, lay_out, may_be_wrapped, record, unused_key
from surefit.dialects.shapes import InexpressibleError, Shapes, kind_of
from surefit.exchange import Form, Mode
from surefit.schema import resolve


class MisfitError(Exception):
    """A value has no faithful translation."""


class Codec:
    def __init__(self, plan: Plan) -> None:
        self.root, self.entries_key = plan.root, plan.entries_key
        graph = children_by_option(plan.root)
        self.changes_values = any(option.absent or option.entry or option.is_reordered for option in graph)
        # Restoring visits only the slots under which something was respelt.
        respelt = _with_ancestors({option for option in graph if option.is_respelt}, graph)
        slots = chain([plan.root], *(option.children for option in graph))
        self._visited = {slot for slot in slots if not respelt.isdisjoint(slot.options)}
        self.changes_replies = bool(respelt)

    def express(self, value: Json) -> Json:
        return self._express(self.root, value) if self.changes_values else value

    def restore(self, data: Json) -> Json:
        return self._restore(self.root, data)

    def _express(self, slot: Slot | None, value: Json) -> Json:
        if slot is None:
            return value
        kind, spellings = kind_of(value), []
        for option in slot.options:
            if option.kind == kind or (option.kind, kind) == ("number", "integer"):
                with suppress(MisfitError):
                    spellings.append(self._express_as(option, value))
        if len(spellings) > 1:  # best is a branch that brings the value back as it was
            return next((sent for sent in spellings if self._restore(slot, sent) == value), spellings[0])
        if not spellings:
            raise MisfitError
        return spellings[0]

    def _express_as(self, option: Option, value: Json) -> Json:
        if option.kind == "object":
            return self._express_object(option, value)
        if option.kind == "array":
            return [*map(self._express, chain(option.prefix, repeat(option.items)), value)]
        if option.keywords and not jsonschema_rs.is_valid(option.keywords, value, validate_formats=True):
            raise MisfitError
        return value

    def _express_object(self, option: Option, value: dict[str, Json]) -> Json:
        listed = {key: slot for key, slot in option.fields.items() if key != self.entries_key}
        unlisted = [key for key in value if key not in listed]
        is_missing = any(key in listed and key not in value and key not in option.absent for key in option.required)
        looks_absent = any(_is_absent(option, key, item) for key, item in value.items())
        if (
            is_missing
            or looks_absent
            or (unlisted and not (option.entry or option.is_open))
            or not _has_tags(option, value)
        ):
            raise MisfitError
        sent = {
            key: self._express(slot, value[key]) if key in value else option.absent[key]
            for key, slot in listed.items()
            if key in value or key in option.absent
        }
        others = {key: self._express(option.entry or option.others, value[key]) for key in unlisted}
        if option.entry:
            sent[self.entries_key] = [{"key": key, "value": other} for key, other in others.items()]
            return {key: sent[key] for key in option.fields if key in sent}
        return sent | others

    def _restore(self, slot: Slot | None, data: Json) -> Json:
        if slot is None or slot not in self._visited:
            return data
        if isinstance(data, list):
            for option in slot.options:
                if option.kind == "array":
                    return [*map(self._restore, chain(option.prefix, repeat(option.items)), data)]
        elif isinstance(data, dict) and (found := _recognise(slot, data)):
            return self._restore_object(found, data)
        return data

    def _restore_object(self, option: Option, data: dict[str, Json]) -> Json:
        fields = option.fields
        restored = {
            key: self._restore(fields.get(key, option.others), value) if isinstance(value, dict | list) else value
            for key, value in data.items()
            if not _is_absent(option, key, value) and not (option.entry and key == self.entries_key)
        }
        for key, value in _pairs(data.get(self.entries_key, []) if option.entry else []):
            if key in restored or (key in fields and key != self.entries_key):
                raise MisfitError
            restored[key] = self._restore(option.entry, value)
        return restored


def _with_ancestors(options: set[Option], graph: dict[Option, list[Option]]) -> set[Option]:
    parents: dict[Option, list[Option]] = {option: [] for option in graph}
    for parent, children in graph.items():
        for child in children:
            parents[child].append(parent)
    pending = list(options)
    while pending:
        found = set(parents[pending.pop()]) - options
        options |= found
        pending += found
    return options


def _recognise(slot: Slot, data: dict[str, Json]) -> Option | None:
    """The branch that an object was written for. A server that enforces nothing may have left keys out."""
    options = [option for option in slot.options if option.kind == "object"]
    if len(options) > 1:
        tagged = [option for option in options if _has_tags(option, data)]
        near = [option for option in tagged if option.is_open or data.keys() <= option.fields.keys()]
        exact = [option for option in near if all(key in data for key in option.required)]
        options = exact or near or [option for option in tagged if option.entry]
    return options[0] if len(options) == 1 else None


def _has_tags(option: Option, data: dict[str, Json]) -> bool:
    return not any(
        isinstance(tag := data.get(key), dict | list) or tag not in tags for key, tags in option.tags.items()
    )


def _is_absent(option: Option, key: str, value: Json) -> bool:
    if key not in option.absent or key in option.nullable or value != option.absent[key]:
        return False
    return value is None or all(flag is True for flag in value.values())  # 1 equals True


def _pairs(entries: Json) -> list[tuple[str, Json]]:
    if not isinstance(entries, list) or not all(
        isinstance(pair, dict) and pair.keys() == {"key", "value"} and isinstance(pair["key"], str) for pair in entries
    ):
        raise MisfitError
    return [(pair["key"], pair["value"]) for pair in entries]


def adapt(schema: Schema, dialect: Dialect, mode: Mode, object_root: bool = False) -> Form | None:
    """A normalized schema as `dialect` takes it, or None where it cannot be expressed.

    A tool's arguments are always an object; `object_root` asks the same in any mode.
    """
    object_root = object_root or dialect.object_root or mode in (Mode.TOOL, Mode.AGENT)
    try:
        if dialect.decodes:
            return _rewritten(schema, dialect, mode, object_root)
        return _as_object(schema, mode) if object_root else Form(mode, schema)
    except (InexpressibleError, RecursionError):
        return None


def _rewritten(schema: Schema, dialect: Dialect, mode: Mode, object_root: bool) -> Form:
    shapes = Shapes(schema)
    if not shapes.bare(schema):
        raise InexpressibleError
    plan = Plan(shapes, dialect)
    root, key, codec = plan.root, None, Codec(plan)
    lacks_object = object_root and [option.kind for option in root.options] != ["object"]
    # A wrapper also makes the reply as sent invalid, so that our spelling can never pass for the value itself.
    if lacks_object or (plan.reads_two_ways and codec.changes_replies):
        key = _wrapper_key(shapes)
        root = Slot([record({key: root})])
    sent = lay_out(root, dialect)
    if key is None and not codec.changes_values:
        return Form(mode, sent, dialect.strict)
    return _form(mode, sent, dialect.strict, key, codec.express, codec.restore)


def _as_object(schema: Schema, mode: Mode) -> Form:
    root = resolve(schema, schema)
    if root.get("type") == "object" and root.keys().isdisjoint({"anyOf", "oneOf", "allOf"}):
        return Form(mode, root)
    key = _wrapper_key(Shapes(schema))
    inner = dict(schema)
    definitions = {"$defs": inner.pop("$defs")} if "$defs" in inner else {}
    sent = {"type": "object", "properties": {key: inner}, "required": [key], "additionalProperties": False}
    return _form(mode, sent | definitions, False, key, lambda value: value, lambda data: data)


def _wrapper_key(shapes: Shapes) -> str:
    if may_be_wrapped(shapes, shapes.root, {shape.likely_kind for shape in shapes.bare(shapes.root)}):
        raise InexpressibleError  # every wrapped answer would have two valid readings
    return unused_key("answer", shapes.root)


def _form(
    mode: Mode,
    sent: Schema,
    strict: bool,
    key: str | None,
    express_inner: Callable[[Json], Json],
    restore_inner: Callable[[Json], Json],
) -> Form:
    def express(value: Json) -> Json:
        try:
            inner = express_inner(value)
        except (MisfitError, RecursionError):
            inner = value
        return inner if key is None else {key: inner}

    def restore(data: Json) -> Json:
        is_wrapped = isinstance(data, dict) and len(data) == 1 and key in data
        try:
            return restore_inner(data[key] if is_wrapped else data)
        except (MisfitError, RecursionError):
            return data

    return Form(mode, sent, strict, express, restore)
