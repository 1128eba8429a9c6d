"""A contract as a form, and values on their way to the page and back.

A browser would round long numbers, so each scalar travels as its own JSON text: `{"price": "12.50"}`.
"""

from surefit.base.jsontext import Json, Path, Schema, dumps, show_path
from surefit.review.queue import read_value
from surefit.schema import alternatives, implied_types

_MAX_FIELDS = 2000  # past this, and where a contract refers to itself, a part is edited as JSON
_HINTS = {
    "date": "YYYY-MM-DD",
    "date-time": "YYYY-MM-DDThh:mm:ss+08:00",
    "iso-date-time": "YYYY-MM-DDThh:mm:ss",
    "iso-time": "hh:mm:ss",
    "email": "name@example.com",
}


def to_form(value: Json) -> Json:
    if isinstance(value, dict):
        return {key: to_form(each) for key, each in value.items()}
    return list(map(to_form, value)) if isinstance(value, list) else dumps(value)


def from_form(tree: Json, path: Path = ()) -> Json:
    if isinstance(tree, dict):
        return {key: from_form(each, (*path, key)) for key, each in tree.items()}
    if isinstance(tree, list):
        return [from_form(each, (*path, index)) for index, each in enumerate(tree)]
    return read_value(tree, show_path(path)) if isinstance(tree, str) else tree


def form_of(schema: Schema) -> Json:
    """Each part's `kind` is text, number, choice, object, list, variants or json."""
    return _Planner(schema).part({key: value for key, value in schema.items() if key != "$defs"}, ())


class _Planner:
    def __init__(self, schema: Schema) -> None:
        self._schema, self._count = schema, 0

    def part(self, node: Json, around: tuple[Schema, ...]) -> Json:
        options = alternatives(node, self._schema)
        own = [node] if isinstance(node, dict) else []
        words = {
            "nullable": any("null" in (implied_types(option) or {"null"}) for option in options),
            "description": next((each["description"] for each in own + options if "description" in each), ""),
        }
        self._count += 1
        options = [option for option in options if implied_types(option) != {"null"}]
        is_endless = self._count > _MAX_FIELDS or any(option in around for option in options)
        return words | ({"kind": "json"} if is_endless else self._control(options, (*around, *options)))

    def _control(self, options: list[Schema], around: tuple[Schema, ...]) -> Json:
        types = {name for option in options for name in implied_types(option) or {"any"}} - {"null"}
        if options and all(map(_choices, options)):
            values = [value for option in options for value in _choices(option) if value is not None]
            is_scalar = not any(isinstance(value, dict | list) for value in values)
            return {"kind": "choice", "choices": list(map(dumps, values))} if is_scalar else {"kind": "json"}
        if types == {"string"} or (types == {"string", "number"} and options[0].get("format") == "decimal"):
            return {"kind": "text", "hint": _HINTS.get(options[0].get("format", ""), "")}
        if types and types <= {"integer", "number"}:
            return {"kind": "number"}
        if len(options) > 1:
            return {"kind": "variants", "variants": [self._variant(option, around) for option in options]}
        if types == {"object"} and options[0].get("properties"):
            required = options[0].get("required", ())
            fields = [
                self.part(child, around) | {"key": key, "required": key in required}
                for key, child in options[0]["properties"].items()
            ]
            return {"kind": "object", "fields": fields}
        if types == {"array"} and "prefixItems" not in options[0]:
            return {"kind": "list", "item": self.part(options[0].get("items", True), around)}
        return {"kind": "json"}

    def _variant(self, option: Schema, around: tuple[Schema, ...]) -> Json:
        return self._control([option], around) | {"title": option.get("title", "")}


def _choices(node: Schema) -> list[Json]:
    if "const" in node:
        return [node["const"]]
    return list(node.get("enum") or ([True, False] if implied_types(node) - {"null"} == {"boolean"} else []))
