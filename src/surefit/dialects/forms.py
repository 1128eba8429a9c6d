"""From a schema and a dialect to a form."""

from collections.abc import Callable

from surefit.base.jsontext import Json, Schema
from surefit.dialects.catalog import Dialect
from surefit.dialects.codec import Codec, MisfitError
from surefit.dialects.layout import lay_out
from surefit.dialects.plan import Plan, Slot, may_be_wrapped, record, unused_key
from surefit.dialects.shapes import InexpressibleError, Shapes
from surefit.exchange import Form, Mode
from surefit.schema import resolve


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
