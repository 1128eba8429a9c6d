"""A contract as a form: each field's control, and the name that a reviewer knows it by."""

from collections.abc import Iterator
from itertools import count

from surefit.base.jsontext import Json, Path, dumps, loads
from surefit.base.problems import Problem, Reason
from surefit.grounding import date_readings, number_readings
from surefit.review import InvalidCorrection
from surefit.schema import FORMAT_HINTS, Field

# A browser would round long numbers, so each scalar travels as its own JSON text: `{"price": "12.50"}`. A number or
# date that is written in another way comes back behind its field's kind: `{"price": "number:1.2万"}`.


def to_form(value: Json) -> Json:
    if isinstance(value, dict):
        return {key: to_form(each) for key, each in value.items()}
    return list(map(to_form, value)) if isinstance(value, list) else dumps(value)


def from_form(tree: Json, path: Path = ()) -> Json:
    if isinstance(tree, dict):
        return {key: from_form(each, (*path, key)) for key, each in tree.items()}
    if isinstance(tree, list):
        return [from_form(each, (*path, index)) for index, each in enumerate(tree)]
    return _leaf(tree, path) if isinstance(tree, str) else tree


def readings(leaf: str) -> list[Json] | None:
    """All that a written number or date may mean. None for a leaf that is JSON."""
    kind, _, typed = leaf.partition(":")
    if kind == "date":
        return [day.isoformat() for day in sorted(date_readings(typed))]
    if kind not in ("number", "integer", "decimal"):
        return None
    numbers = sorted(number_readings(typed))
    if kind == "integer":
        return [int(number) for number in numbers if number == int(number)]
    return [f"{number:f}" if kind == "decimal" else loads(f"{number:f}") for number in numbers]


def _leaf(leaf: str, path: Path) -> Json:
    match readings(leaf):
        case None:
            try:
                return loads(leaf)
            except ValueError as error:
                problem = Problem(Reason.SYNTAX, f"this is not valid JSON: {error}", path, code="typed_json")
        case []:
            return leaf.partition(":")[2]  # for the contract to refuse, along with whatever else is wrong
        case [only]:
            return only
        case several:
            problem = Problem(Reason.AMBIGUOUS, "this has several readings", path, code="readings", expected=several)
    raise InvalidCorrection([problem])


MAX_FIELDS = 2000  # past this, and where a contract refers to itself, a part is edited as JSON
_UNSTATED = object()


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
    kinds = {"string": "text", "date-time": "text", "object": "json", "any": "json"}
    return part | {"kind": kinds.get(field.kind, field.kind), "hint": hint_for(field.format)}


def hint_for(format: str) -> str:
    return FORMAT_HINTS[format].placeholder if format in FORMAT_HINTS else ""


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
