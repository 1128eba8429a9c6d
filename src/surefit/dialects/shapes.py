"""Any schema as a plain union of shapes, with no `allOf`, `oneOf`, condition or reference left.

The union may allow more than the schema does, since validation follows. It allows less only where a schema is
loose by oversight: an object that lists properties holds only declared keys, with their declared values, and a node
that names no type but describes properties or items is an object or an array.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from itertools import combinations, product, zip_longest
from typing import TypeAlias

from surefit.base.jsontext import Json, Schema
from surefit.dialects import words
from surefit.dialects.words import Note
from surefit.schema import DEFS, types_of

Node: TypeAlias = Schema | bool
Lent: TypeAlias = tuple[str | None, Node | None]
ANY = "any"
_LENDS = "x-lends"
_MAX_STEPS = 300_000


class InexpressibleError(Exception):
    """The schema has no faithful form in this dialect, or finding one takes too long."""


@dataclass(frozen=True, slots=True, eq=False)
class Shape:
    """One JSON type, and what is known of values of that type."""

    kind: str = ANY
    name: str = ""
    notes: tuple[Note, ...] = ()
    values: tuple[Json, ...] | None = None
    format: str | None = None
    pattern: str | None = None
    properties: dict[str, Node] = field(default_factory=dict)
    required: tuple[str, ...] = ()
    patterned: tuple[Node, ...] = ()
    """What some unlisted keys may hold."""
    additional: Node | None = None
    """What all other keys must hold, if the schema says."""
    prefix: tuple[Node, ...] = ()
    items: Node = True
    lent: tuple[Lent, ...] = ()
    """Keys (None for the items) that only a condition or a branch declares, each with its schema there, if any."""

    @property
    def keys(self) -> list[str]:
        lent = (key for key, _ in self.lent if key is not None)
        return [*dict.fromkeys([*self.properties, *lent, *self.required])]

    @property
    def declared(self) -> list[Lent]:
        items = [] if self.items is True else [(None, self.items)]
        return [*self.properties.items(), *self.lent, *((key, None) for key in self.required), *items]

    @property
    def is_silent(self) -> bool:
        """Whether it lists properties and says nothing of others."""
        return bool(self.properties) and self.additional is None

    @property
    def others(self) -> tuple[Node, ...]:
        """What keys other than `keys` may hold."""
        if self.additional is not None:
            return (*self.patterned, self.additional)
        return self.patterned if self.properties else (*self.patterned, True)

    @property
    def likely_kind(self) -> str:
        if self.kind == ANY and (self.properties or self.required or self.patterned or self.additional is not None):
            return "object"
        return "array" if self.kind == ANY and (self.prefix or self.items is not True) else self.kind


_ANYTHING = Shape()


def kind_of(value: Json) -> str:
    match value:
        case None:
            return "null"
        case bool():
            return "boolean"
        case str():
            return "string"
        case int() | float() | Decimal():
            return "integer" if isinstance(value, int) or float(value).is_integer() else "number"
    return "object" if isinstance(value, dict) else "array"


class Shapes:
    """The shapes of one normalized schema's nodes. Equal questions get the same objects, so recursion ends."""

    def __init__(self, root: Schema) -> None:
        self.root = root
        self._steps = 0
        self._bare: dict[int, tuple[Node, list[Shape]]] = {}  # holding the node keeps its id taken
        self._noted: dict[int, list[Shape]] = {}
        self._combined: dict[tuple[str, frozenset[int]], Schema] = {}
        self._made_by: dict[int, str] = {}
        self._tags: dict[Shape, dict[str, frozenset[Json]]] = {}

    def spend(self, steps: int = 1) -> None:
        self._steps += steps
        if self._steps > _MAX_STEPS:
            raise InexpressibleError

    def bare(self, node: Node) -> list[Shape]:
        """A node's shapes without its own annotations, which belong to the place where it is used."""
        if isinstance(node, bool):
            return [_ANYTHING] if node else []
        if id(node) not in self._bare:
            self._bare[id(node)] = node, self._flatten(node)
        return self._bare[id(node)][1]

    def noted(self, node: Node, name: str = "") -> list[Shape]:
        shapes = self.bare(node)
        if isinstance(node, dict) and id(node) not in self._noted:
            notes = tuple(words.annotations(node))
            self.spend(len(shapes))
            self._noted[id(node)] = [
                replace(shape, name=name or shape.name, notes=notes + shape.notes) if notes or name else shape
                for shape in shapes
            ]
        return self._noted.get(id(node), shapes)

    def combine(self, keyword: str, nodes: Iterable[Node]) -> Node:
        """The `allOf` or `anyOf` of some nodes."""
        idle = keyword == "allOf"
        parts: dict[int, Node] = {}
        for node in nodes:
            inner = node[keyword] if isinstance(node, dict) and self._made_by.get(id(node)) == keyword else [node]
            parts.update({id(part): part for part in inner if part is not idle})
        self.spend(len(parts))
        if id(not idle) in parts:
            return not idle
        if len(parts) <= 1:
            return next(iter(parts.values()), idle)
        combined = self._combined.setdefault((keyword, frozenset(parts)), {keyword: [*parts.values()]})
        self._made_by[id(combined)] = keyword
        return combined

    def member(self, shape: Shape, key: str | None) -> Node:
        """What a key, or with None an item past the prefix, may hold."""
        self.spend(len(shape.lent) // 20)
        own = shape.items if key is None else self.constraint(shape, key)
        lent = self.combine("anyOf", (node for name, node in shape.lent if name == key and node is not None))
        if lent is False:
            return own
        if own is True and key is not None and key not in shape.properties:
            return lent
        if isinstance(own, bool) or not any(inner.keys or inner.items is not True for inner in self.bare(lent)):
            return own
        return self._combined.setdefault((f"lend {id(lent)}", frozenset([id(own)])), {"allOf": [own], _LENDS: lent})

    def tags(self, shape: Shape) -> dict[str, frozenset[Json]]:
        """The required keys that hold one of a few strings or integers."""
        if shape not in self._tags:
            members = {key: self.bare(shape.properties.get(key, True)) for key in shape.required}
            self._tags[shape] = {
                key: frozenset(value for member in shapes for value in member.values or ())
                for key, shapes in members.items()
                if all(member.values and member.kind in ("string", "integer") for member in shapes)
            }
        return self._tags[shape]

    def differ_by_tag(self, one: Shape, other: Shape) -> bool:
        self.spend()
        theirs = self.tags(other)
        return any(key in theirs and values.isdisjoint(theirs[key]) for key, values in self.tags(one).items())

    def _flatten(self, node: Schema) -> list[Shape]:
        self.spend()
        shapes = [*_own_shapes(node)]
        if "$ref" in node:
            name = node["$ref"].removeprefix(DEFS)
            shapes = self._meet_all(shapes, self.noted(self.root["$defs"][name], name))
        for part in node.get("allOf", ()):
            shapes = self._meet_all(shapes, self.noted(part))
        for keyword in ("anyOf", "oneOf"):
            if keyword in node:
                shapes = self._branch(shapes, node, keyword)
        declaring = [node[keyword] for keyword in ("then", "else", _LENDS) if keyword in node]
        testing = [node[keyword] for keyword in ("if", "not") if keyword in node]
        lent = [
            *self._lend([*declaring, *node.get("dependentSchemas", {}).values()]),
            *((key, None) for key, _ in self._lend(testing)),
            *((key, None) for name, needs in node.get("dependentRequired", {}).items() for key in (name, *needs)),
        ]
        return self._meet_all(shapes, [Shape(lent=tuple(lent))]) if lent else shapes

    def _branch(self, shapes: list[Shape], node: Schema, keyword: str) -> list[Shape]:
        """Spell a union out, unless its branches are only conditions on properties that they all share."""
        branches = node[keyword]
        spelled = self._meet_all(shapes, [shape for branch in branches for shape in self.noted(branch)])
        if not any(shape.properties for shape in shapes):
            may_overlap = keyword == "anyOf" and id(node) not in self._made_by
            return [self._with_peers_keys(shape, spelled) for shape in spelled] if may_overlap else spelled
        if all(self.differ_by_tag(*pair) for pair in combinations(spelled, 2)):
            return spelled
        folded = Shape(notes=(words.union(keyword, branches),), lent=tuple(self._lend(branches)))
        offered = (other for shape in spelled for other in (*shape.patterned, shape.additional) if other is not None)
        return self._meet_all(shapes, [replace(folded, patterned=(self.combine("anyOf", offered),))])

    def _with_peers_keys(self, shape: Shape, branches: list[Shape]) -> Shape:
        """A value may match several branches that do not forbid each other's keys, and hold the keys of all."""
        if not shape.is_silent:
            return shape
        peers = [peer for peer in branches if peer.is_silent and not self.differ_by_tag(shape, peer)]
        lent = tuple(item for peer in peers if peer is not shape for item in peer.declared)
        self.spend(len(lent))
        return replace(shape, lent=shape.lent + lent) if lent else shape

    def _lend(self, nodes: list[Node]) -> list[Lent]:
        lent = [item for node in nodes for shape in self.bare(node) for item in shape.declared]
        self.spend(len(lent))
        return lent

    def _meet_all(self, these: list[Shape], those: list[Shape]) -> list[Shape]:
        self.spend(len(these) * len(those))
        return [*dict.fromkeys(met for pair in product(these, those) if (met := self._meet(*pair)))]

    def _meet(self, a: Shape, b: Shape) -> Shape | None:
        """The shape of the values that have both, if there can be any."""
        if _ANYTHING in (a, b):
            return b if a is _ANYTHING else a
        kinds = {a.kind, b.kind} - {ANY} or {ANY}
        if len(kinds) > 1 and kinds != {"integer", "number"}:
            return None
        values = a.values or b.values
        if a.values and b.values and not (values := tuple(filter(set(b.values).__contains__, a.values))):
            return None
        self.spend(1 + len(a.properties) + len(b.properties) + len(a.lent) + len(b.lent))
        additional = [shape.additional for shape in (a, b) if shape.additional is not None]
        places = zip_longest(a.prefix, b.prefix, fillvalue=True)
        return Shape(
            kind=min(kinds),  # "integer" sorts before "number"
            name=a.name or b.name,
            notes=tuple(dict.fromkeys(a.notes + b.notes)),
            values=values,
            format=a.format or b.format,
            pattern=a.pattern or b.pattern,
            properties={
                key: self.combine("allOf", [self.constraint(a, key), self.constraint(b, key)])
                for key in a.properties | b.properties
            },
            required=tuple(dict.fromkeys(a.required + b.required)),
            patterned=a.patterned + b.patterned,
            additional=self.combine("allOf", additional) if additional else None,
            prefix=tuple(self.combine("allOf", place) for place in places),
            items=self.combine("allOf", [a.items, b.items]),
            lent=a.lent + b.lent,
        )

    def constraint(self, shape: Shape, key: str) -> Node:
        """What a key must hold, whichever conditions apply."""
        if key in shape.properties:
            return shape.properties[key]
        return True if shape.additional is None else self.combine("anyOf", shape.others)


def _own_shapes(node: Schema) -> Iterator[Shape]:
    """The shapes that a node's own keywords describe, its combinators aside."""
    prefix = tuple(node.get("prefixItems", ()))
    names_others = "propertyNames" in node and "additionalProperties" not in node
    unlisted = node.get("unevaluatedProperties", names_others)
    base = Shape(
        notes=tuple(words.rules(node)),
        format=node.get("format"),
        pattern=node.get("pattern"),
        properties=node.get("properties", {}),
        required=tuple(node.get("required", ())),
        patterned=(*node.get("patternProperties", {}).values(), *([] if unlisted is False else [unlisted])),
        additional=node.get("additionalProperties"),
        prefix=prefix,
        items=False if prefix and node.get("maxItems", len(prefix) + 1) <= len(prefix) else node.get("items", True),
    )
    kinds = types_of(node)
    if "const" in node or "enum" in node:
        yield from _enumerated(base, [node["const"]] if "const" in node else node["enum"], kinds)
    elif kinds:
        yield from (replace(base, kind=kind) for kind in dict.fromkeys(kinds))
    elif node.get("not") not in ({}, True):
        yield base if base.notes or base.likely_kind != ANY else _ANYTHING


def _enumerated(base: Shape, values: Sequence[Json], kinds: list[str]) -> Iterator[Shape]:
    by_kind: dict[str, list[Json]] = {}
    for value in values:
        kind = kind_of(value)
        by_kind.setdefault("number" if kind == "integer" and "number" in kinds else kind, []).append(value)
    for kind, members in by_kind.items():
        if kinds and kind not in kinds:
            continue
        if kind in ("object", "array"):  # decoders take scalars only
            yield replace(base, kind=kind, notes=(*base.notes, words.choice(members)))
        else:
            yield replace(base, kind=kind, values=None if kind == "null" else tuple(dict.fromkeys(members)))
