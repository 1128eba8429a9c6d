"""Where a schema leaves no value. Some such places go unnoticed, but what is found is certain."""

from collections.abc import Iterator

import jsonschema_rs
from jsonschema_rs import canonical

from surefit.base.jsontext import Schema
from surefit.dialects import words
from surefit.lint.findings import Finding, Level
from surefit.schema import Field, Place, field_tree, places, rewrite, types_of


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
