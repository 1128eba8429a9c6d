"""Walking, rewriting and normalizing JSON Schemas."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple
from urllib.parse import unquote, urldefrag, urljoin

from surefit.base.jsontext import Json, Schema

DEFS = "#/$defs/"
QUOTED = "x-quoted"
EVERY_ROW = "x-every-row"

_HOLDS_SCHEMAS = frozenset(
    {"items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"}
    | {"additionalProperties", "unevaluatedProperties", "propertyNames"}
    | {"allOf", "anyOf", "oneOf", "not", "if", "then", "else"}
)
_HOLDS_NAMED_SCHEMAS = frozenset(
    {"properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions"}
)
_STEPS = {
    "properties": ".{}",
    "prefixItems": "[{}]",
    **dict.fromkeys(("items", "contains", "unevaluatedItems"), "[]"),
    **dict.fromkeys(("additionalProperties", "patternProperties", "unevaluatedProperties"), ".*"),
}
_TYPE_NAMES = {str: "string", bool: "boolean", int: "integer", type(None): "null", list: "array", dict: "object"}


def map_children(schema: Schema, change: Callable[[Schema], Json]) -> Schema:
    """A copy of `schema` with `change` applied to each direct subschema that is an object."""

    def each(value: Json) -> Json:
        if isinstance(value, list):
            return [each(item) for item in value]
        return change(value) if isinstance(value, dict) else value

    copy = dict(schema)
    for keyword, value in schema.items():
        if keyword in _HOLDS_SCHEMAS:
            copy[keyword] = each(value)
        elif keyword in _HOLDS_NAMED_SCHEMAS and isinstance(value, dict):
            copy[keyword] = {name: each(child) for name, child in value.items()}
    return copy


def rewrite(schema: Schema, change: Callable[[Schema], Schema]) -> Schema:
    """Apply `change` to every subschema, the innermost first."""
    return change(map_children(schema, lambda child: rewrite(child, change)))


def subschemas(schema: Schema) -> Iterator[Schema]:
    """The schema and all that it holds, without following references."""
    pending = [schema]
    while pending:
        yield (node := pending.pop())
        map_children(node, pending.append)


class Place(NamedTuple):
    node: Schema
    pointer: str
    """Where it stands in the schema, as a JSON Pointer."""
    path: str
    """The part of a value that it speaks of, such as `items[].price`."""

    def below(self, *tokens: str | int) -> str:
        """The pointer of something that it holds."""
        return self.pointer + "".join("/" + str(token).replace("~", "~0").replace("/", "~1") for token in tokens)


def places(outline: Schema) -> Iterator[Place]:
    """The subschemas that a normalized schema uses, the outermost first, and a definition where first reached."""
    pending, reached = deque([Place(outline, "", "")]), set()
    while pending:
        yield (place := pending.popleft())
        pending += _places_in(place)
        if (reference := place.node.get("$ref")) and reference not in reached:
            reached.add(reference)
            pending.append(Place(outline["$defs"][reference.removeprefix(DEFS)], reference[1:], place.path))


def _places_in(place: Place) -> Iterator[Place]:
    for keyword, held in place.node.items():
        if keyword not in _HOLDS_SCHEMAS | _HOLDS_NAMED_SCHEMAS or keyword == "$defs":
            continue
        children: Iterable[tuple[str | int | None, Json]] = [(None, held)]
        if isinstance(held, list):
            children = enumerate(held)
        elif keyword in _HOLDS_NAMED_SCHEMAS and isinstance(held, dict):
            children = held.items()
        for name, child in children:
            if isinstance(child, dict):
                pointer = place.below(keyword) if name is None else place.below(keyword, name)
                path = place.path + _STEPS.get(keyword, "").format(name)
                yield Place(child, pointer, path.removeprefix("."))


def resolve(node: Schema, root: Schema) -> Schema:
    """A node of a normalized schema with its reference followed. Its own keywords win."""
    seen = set()
    while (reference := node.get("$ref")) and reference not in seen:
        seen.add(reference)
        node = root["$defs"][reference.removeprefix(DEFS)] | {key: node[key] for key in node if key != "$ref"}
    return node


def types_of(node: Schema) -> list[str]:
    """The types that a node names, if any."""
    named = node.get("type", [])
    return [named] if isinstance(named, str) else list(named)


def listed_values(node: Schema) -> list[Json]:
    return [node["const"]] if "const" in node else list(node.get("enum", ()))


def implied_types(node: Schema) -> set[str]:
    """The types that a node names, or that its values or properties imply. Empty where it allows any."""
    if types := types_of(node):
        return set(types)
    if values := listed_values(node):
        return {_TYPE_NAMES.get(type(value), "number") for value in values}
    return {"object"} if "properties" in node else set()


def alternatives(node: Json, root: Schema, depth: int = 0) -> list[Schema]:
    """The shapes that a node allows, with references followed. Good for laying out a value, not for judging it."""
    if not isinstance(node, dict) or depth > 8:
        return [{}]
    node = resolve(node, root)
    if "allOf" in node:
        parts = [alternatives(part, root, depth + 1) for part in node["allOf"]]
        node = _merged([node, *(part[0] for part in parts if len(part) == 1)])
    branches = node.get("anyOf") or node.get("oneOf")
    if not branches or implied_types(node):
        return [node]
    return [shape for branch in branches for shape in alternatives(branch, root, depth + 1)]


def _merged(nodes: list[Schema]) -> Schema:
    merged = {key: value for node in reversed(nodes) for key, value in node.items()}
    if properties := {key: child for node in nodes for key, child in node.get("properties", {}).items()}:
        merged |= {"properties": properties, "required": [key for node in nodes for key in node.get("required", ())]}
    return merged


def in_order(data: Json, node: Json, root: Schema) -> Json:
    """Data with its keys in the schema's order."""
    if isinstance(data, dict):
        shapes = [shape for shape in alternatives(node, root) if set(shape.get("required", ())) <= data.keys()]
        shape = max(shapes, key=lambda shape: len(data.keys() & shape.get("properties", ())), default={})
        fields, others = shape.get("properties", {}), shape.get("additionalProperties")
        return {key: in_order(data[key], fields.get(key, others), root) for key in fields | data if key in data}
    if isinstance(data, list):
        shape = next((shape for shape in alternatives(node, root) if shape.keys() & {"items", "prefixItems"}), {})
        places = dict(enumerate(shape.get("prefixItems", ())))
        return [in_order(each, places.get(index, shape.get("items")), root) for index, each in enumerate(data)]
    return data


_REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")
_BOOKKEEPING = frozenset(
    {"$schema", "$id", "id", "$anchor", "$dynamicAnchor", "$recursiveAnchor", "$vocabulary", "$comment"}
    | {"$defs", "definitions", *_REFERENCES}
)
_ANNOTATIONS = ("title", "description", "examples", QUOTED, EVERY_ROW)


def embed(schema: Schema, definitions: Schema) -> Schema:
    """Make a normalized schema fit inside another, by moving its definitions into `definitions`."""
    own = schema.get("$defs", {})
    names: dict[str, str] = {}
    for name in own:
        names[name] = _unused(name, {*definitions, *names.values()})

    def repoint(node: Schema) -> Schema:
        return node | {"$ref": DEFS + names[node["$ref"].removeprefix(DEFS)]} if "$ref" in node else node

    moved = rewrite(schema, repoint)
    definitions.update({names[name]: node for name, node in moved.pop("$defs", {}).items()})
    return moved


def normalize(schema: Schema | bool) -> Schema:
    """A schema of any draft as self-contained 2020-12, in which every reference is `#/$defs/NAME`."""
    return _Normalizer(_as_object(schema)).result()


def _as_object(schema: Schema | bool) -> Schema:
    return schema if isinstance(schema, dict) else {} if schema else {"not": {}}


def _unused(name: str, taken: set[str]) -> str:
    while name in taken:
        name += "_"
    return name


class _Normalizer:
    def __init__(self, root: Schema) -> None:
        self.root = root
        self.is_old_draft = "/draft-0" in str(root.get("$schema"))
        self.id_keyword = "id" if "/draft-04" in str(root.get("$schema")) else "$id"
        self.by_uri: dict[str, Schema] = {}
        self.bases: dict[int, str] = {}
        self.names: dict[int, str] = {}
        self.targets: list[Schema | bool] = []
        self.index(root, "http://contract.invalid/")

    def result(self) -> Schema:
        converted = self.convert(self.root)
        # Converting one target may find more, so the list grows under the loop.
        definitions = {self.names[id(target)]: self.convert(_as_object(target)) for target in self.targets}
        return converted | {"$defs": definitions} if definitions else converted

    def index(self, node: Schema, base: str) -> None:
        """Note each subschema's base URI, and the URIs that name it."""
        if id(node) in self.bases:
            return
        anchors = [node.get("$anchor"), node.get("$dynamicAnchor")]
        if isinstance(own := node.get(self.id_keyword), str) and not (self.is_old_draft and "$ref" in node):
            address, anchor = urldefrag(own)
            base = urljoin(base, address)
            anchors.append(anchor)
        self.bases[id(node)] = base
        self.by_uri.setdefault(base, node)
        self.by_uri.update({f"{base}#{anchor}": node for anchor in anchors if anchor})
        map_children(node, lambda child: self.index(child, base))

    def target(self, reference: str, base: str) -> Any:
        """What a reference points at. None for a draft's own meta-schema, which only the validator knows."""
        address, fragment = urldefrag(reference)
        base = urljoin(base, address)
        if fragment and not fragment.startswith("/"):
            return self.by_uri.get(f"{base}#{fragment}")
        node: Any = self.by_uri.get(base)
        for token in unquote(fragment).split("/")[1:]:
            if isinstance(node, list):
                node = node[int(token)]
            elif isinstance(node, dict):
                node = node.get(token.replace("~1", "/").replace("~0", "~"))
        if isinstance(node, dict):
            self.index(node, base)  # it may lie under a keyword of no draft
        return node

    def convert(self, node: Schema) -> Schema:
        kept = {key: value for key, value in node.items() if key not in _BOOKKEEPING}
        reference = next((node[key] for key in _REFERENCES if isinstance(node.get(key), str)), None)
        if reference is not None and self.is_old_draft:  # there a reference hides its siblings
            kept = {key: kept[key] for key in _ANNOTATIONS if key in kept}
        converted = _upgrade(map_children(kept, self.convert))
        if reference is None or (target := self.target(reference, self.bases[id(node)])) is None:
            return converted
        if id(target) not in self.names:
            name = re.sub(r"[^A-Za-z0-9_]", "", reference.rpartition("/")[2]) or "Item"
            self.names[id(target)] = _unused(name, set(self.names.values()))
            self.targets.append(target)
        return {"$ref": DEFS + self.names[id(target)]} | converted


def _upgrade(node: Schema) -> Schema:
    """Respell, in place, the keywords that 2020-12 replaced."""
    rest = node.pop("additionalItems", None)
    if isinstance(node.get("items"), list):
        node["prefixItems"] = node.pop("items")
        if rest is not None:
            node["items"] = rest
    for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if isinstance(node.get(exclusive), bool) and node.pop(exclusive) and bound in node:
            node[exclusive] = node.pop(bound)
    for name, needs in node.pop("dependencies", {}).items():
        node.setdefault("dependentRequired" if isinstance(needs, list) else "dependentSchemas", {})[name] = needs
    return node
