"""A schema as a tree of fields: what tables, forms and reports lay a value out by. It judges nothing."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias

from surefit.base.jsontext import Json, Path, Schema
from surefit.schema.walking import QUOTED, alternatives, implied_types, listed_values, normalize


class FormatHint(NamedTuple):
    placeholder: str
    phrase: str

    @property
    def sentence(self) -> str:
        return f"{self.phrase[0].upper()}{self.phrase[1:]}."


FORMAT_HINTS = {
    "date": FormatHint("YYYY-MM-DD", "a date, YYYY-MM-DD"),
    "time": FormatHint("hh:mm:ss+08:00", "a time with its offset, HH:MM:SS+HH:MM"),
    "date-time": FormatHint("YYYY-MM-DDThh:mm:ss+08:00", "a date and time with its offset, YYYY-MM-DDTHH:MM:SS+HH:MM"),
    "iso-time": FormatHint("hh:mm:ss", "a time, HH:MM:SS; an offset only if known"),
    "iso-date-time": FormatHint("YYYY-MM-DDThh:mm:ss", "a date and time, YYYY-MM-DDTHH:MM:SS; an offset only if known"),
    "duration": FormatHint("PT1H30M", "an ISO 8601 duration, such as PT1H30M"),
    "decimal": FormatHint("", "a decimal number"),
    "email": FormatHint("name@example.com", "an email address"),
}


FieldKind: TypeAlias = Literal[
    "string", "date", "date-time", "decimal", "boolean", "integer", "number", "object", "list", "union", "any"
]

_BY_FORMAT: dict[str, FieldKind] = {"date": "date", "date-time": "date-time", "iso-date-time": "date-time"}


def field_tree(schema: Schema | bool) -> Field:
    """The root field of a schema of any draft."""
    outline = normalize(schema)
    return Field({key: value for key, value in outline.items() if key != "$defs"}, outline)


@dataclass(frozen=True, eq=False, repr=False)
class Field:
    """One place in a value. Its children are worked out when asked for, so a schema may refer to itself."""

    node: Json
    outline: Schema
    parent: Field | None = None
    key: str = ""
    """Its key in its object; empty for the root, a list's item and a union's variant."""
    path: str = ""
    """Such as `items[].price`."""
    required: bool = True

    def __repr__(self) -> str:
        return f"Field({self.path!r}, {self.kind})"

    @cached_property
    def options(self) -> list[Schema]:
        """The subschemas that it may follow, with references resolved and null left out."""
        return [option for option in self._alternatives if implied_types(option) != {"null"}]

    @cached_property
    def types(self) -> set[str]:
        """JSON's names for its types, less null; "any" where an option names none."""
        return {name for option in self.options for name in implied_types(option) or {"any"}} - {"null"}

    @cached_property
    def nullable(self) -> bool:
        """Whether the schema names null. A field of the kind `any` may take it unnamed."""
        return any("null" in implied_types(option) for option in self._alternatives)

    @cached_property
    def kind(self) -> FieldKind:
        if self.format == "decimal" and self.types <= {"number", "string"}:
            return "decimal"
        match sorted(self.types):
            case ["string"]:
                return _BY_FORMAT.get(self.format, "string")
            case ["boolean"]:
                return "boolean"
            case ["integer"]:
                return "integer"
            case ["number"] | ["integer", "number"]:
                return "number"
            case _ if len(self.options) > 1:
                return "union"
            case ["object"]:
                return "object"
            case ["array"] if "prefixItems" not in self.options[0]:
                return "list"
        return "any"

    @property
    def format(self) -> str:
        """The format that all its options share, if any."""
        formats = {option.get("format", "") for option in self.options}
        return str(formats.pop()) if len(formats) == 1 else ""

    @property
    def description(self) -> str:
        return str(self.keyword("description", ""))

    @property
    def title(self) -> str:
        return str(self.keyword("title", ""))

    @property
    def is_quoted(self) -> bool:
        """Whether it, or a field around it, is marked as quoted."""
        return bool(self.keyword(QUOTED)) or (self.parent is not None and self.parent.is_quoted)

    def keyword(self, name: str, otherwise: Json = None) -> Json:
        """What the field, or else the first of its options, gives for a keyword such as `default`."""
        own = [self.node] if isinstance(self.node, dict) else []
        return next((node[name] for node in own + self.options if name in node), otherwise)

    @cached_property
    def choices(self) -> list[Json]:
        """All the values that it can have, less null, if they are listed or it is a boolean."""
        listed = [_listed(option) for option in self.options]
        return [value for values in listed for value in values if value is not None] if all(listed) else []

    @cached_property
    def fields(self) -> dict[str, Field]:
        """An object's listed fields."""
        if self.kind != "object":
            return {}
        listed, needed = self.options[0].get("properties", {}), self.options[0].get("required", ())
        prefix = f"{self.path}." if self.path else ""
        return {key: Field(node, self.outline, self, key, prefix + key, key in needed) for key, node in listed.items()}

    @cached_property
    def item(self) -> Field | None:
        """A list's item."""
        if self.kind != "list":
            return None
        return Field(self.options[0].get("items", True), self.outline, self, path=f"{self.path}[]")

    @cached_property
    def variants(self) -> list[Field]:
        """A union's branches."""
        options = self.options if self.kind == "union" else []
        return [Field(option, self.outline, self, path=self.path) for option in options]

    @cached_property
    def is_recursive(self) -> bool:
        """Whether it repeats a field around it, so that following its children would never end."""
        outer = self.parent
        while outer and not (outer.kind == self.kind and list(map(_inside, outer.options)) == self._insides):
            outer = outer.parent
        return outer is not None

    def walk(self) -> Iterator[Field]:
        """This field and all inside it, the outermost first. A recursive field is not entered."""
        pending = deque([self])
        while pending:
            yield (field := pending.popleft())
            if not field.is_recursive:
                pending += [*field.fields.values(), *field.variants, *filter(None, [field.item])]

    def at(self, path: Path) -> Field | None:
        """The field for a path into a value. In a union, that of the first variant which has one."""
        if not path:
            return self
        if self.variants:
            return next(filter(None, (variant.at(path) for variant in self.variants)), None)
        child = self.item if isinstance(path[0], int) else self.fields.get(path[0])
        return child and child.at(path[1:])

    @cached_property
    def _alternatives(self) -> list[Schema]:
        return alternatives(self.node, self.outline)

    @cached_property
    def _insides(self) -> list[tuple[Json, Json]]:
        return list(map(_inside, self.options))


def _inside(node: Schema) -> tuple[Json, Json]:
    return node.get("properties"), node.get("items")


def _listed(node: Schema) -> list[Json]:
    return listed_values(node) or ([True, False] if implied_types(node) - {"null"} == {"boolean"} else [])
