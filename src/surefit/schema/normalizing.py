"""The one spelling of a JSON Schema that every layer but validation works on."""

import re
from typing import Any
from urllib.parse import unquote, urldefrag, urljoin

from surefit.base.jsontext import Schema
from surefit.schema.walking import DEFS, QUOTED, map_children, rewrite

_REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")
_BOOKKEEPING = frozenset(
    {"$schema", "$id", "id", "$anchor", "$dynamicAnchor", "$recursiveAnchor", "$vocabulary", "$comment"}
    | {"$defs", "definitions", *_REFERENCES}
)
_ANNOTATIONS = ("title", "description", "examples", QUOTED)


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
