"""What is sent for each shape in one dialect: a graph, cyclic where the schema is recursive."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter

from surefit.base.jsontext import Json, Schema, dumps
from surefit.dialects import words
from surefit.dialects.catalog import Dialect
from surefit.dialects.shapes import ANY, InexpressibleError, Node, Shape, Shapes
from surefit.dialects.words import Note
from surefit.schema import DEFS, QUOTED, resolve, subschemas

# A pattern can cut a value short or bend it into a valid one, so only the shapes of dates and times are sent.
_DATE, _CLOCK, _ZONE = "[0-9]{4}-[0-9]{2}-[0-9]{2}", "[0-9]{2}:[0-9]{2}", "[0-9:.Zz+-]*"
_SAFE_PATTERNS = {f"^{_DATE}$", f"^{_CLOCK}$", f"^{_CLOCK}:[0-9]{{2}}$"}
_FORMAT_PATTERNS = {
    "date": f"^{_DATE}$",
    **dict.fromkeys(["time", "iso-time"], f"^{_CLOCK}{_ZONE}$"),
    **dict.fromkeys(["date-time", "iso-date-time"], f"^{_DATE}[Tt ]{_CLOCK}{_ZONE}$"),
}
_EVERY_KIND = [
    *(Shape(kind) for kind in ("string", "number", "boolean", "null")),
    Shape("array", name="AnyList"),
    Shape("object", name="AnyObject"),
]
_JOINED = Note("anyOf", "")  # marks an object in which a key's presence may decide the branch


@dataclass(slots=True, eq=False)
class Slot:
    """A place for one value."""

    options: list[Option]
    notes: list[Note] = field(default_factory=list)


@dataclass(slots=True, eq=False)
class Option:
    """One thing that may stand in a slot."""

    kind: str
    name: str = ""
    notes: list[Note] = field(default_factory=list)
    keywords: Schema = field(default_factory=dict)
    fields: dict[str, Slot] = field(default_factory=dict)
    required: list[str] = field(default_factory=list)
    is_open: bool = False
    others: Slot | None = None
    """What an open object's other keys hold; None for anything, as with `items`."""
    prefix: list[Slot] = field(default_factory=list)
    items: Slot | None = None
    tags: dict[str, frozenset[Json]] = field(default_factory=dict)
    absent: dict[str, Json] = field(default_factory=dict)
    """What is written for each optional key that is left out, where all keys are required."""
    nullable: set[str] = field(default_factory=set)
    """The keys whose null is also the contract's own word for absent, and so stays."""
    entry: Slot | None = None
    """The values of an open map that travels as a list of pairs."""
    is_reordered: bool = False

    @property
    def children(self) -> list[Slot]:
        return [slot for slot in (*self.fields.values(), *self.prefix, self.items, self.others) if slot]

    @property
    def is_respelt(self) -> bool:
        return self.entry is not None or len(self.absent) > len(self.nullable)


def children_by_option(root: Slot) -> dict[Option, list[Option]]:
    graph: dict[Option, list[Option]] = {}
    pending = list(root.options)
    while pending:
        if (option := pending.pop()) not in graph:
            graph[option] = [child for slot in option.children for child in slot.options]
            pending += graph[option]
    return graph


def unused_key(key: str, schema: Schema) -> str:
    taken = {name for node in subschemas(schema) for name in (*node.get("properties", ()), *node.get("required", ()))}
    while key in taken:
        key += "_"
    return key


def record(fields: dict[str, Slot], name: str = "") -> Option:
    return Option("object", name, fields=fields, required=[*fields])


def safe_pattern(pattern: str | None) -> str | None:
    spelled = (pattern or "").replace(r"\d", "[0-9]")
    return spelled if spelled in _SAFE_PATTERNS else None


def _string_keywords(shape: Shape, dialect: Dialect) -> Schema:
    if shape.format in dialect.formats:
        return {"format": shape.format}
    sent = safe_pattern(shape.pattern) or _FORMAT_PATTERNS.get(shape.format or "")
    return {"pattern": sent} if sent and dialect.patterns else {}


class Plan:
    def __init__(self, shapes: Shapes, dialect: Dialect) -> None:
        self.shapes, self.dialect = shapes, dialect
        self.entries_key = unused_key("_entries", shapes.root)
        self.reads_two_ways = False
        """Whether the contract might take one of our own spellings for a value."""
        absent_key = unused_key("_absent", shapes.root)
        self._absent_value = {absent_key: True}
        self._absent = record({absent_key: Slot([Option("boolean", keywords={"enum": [True]})])}, "Absent")
        self._absent.notes.append(Note("description", "Leaves the field out, which is not the same as null."))
        self._options: dict[Shape, Option] = {}
        self._joined: dict[frozenset[Shape], Shape] = {}
        self._pending: list[Shape] = []
        self.root = self._slot(shapes.root)
        while self._pending:  # not by recursion: a chain of references may be thousands long
            shape = self._pending.pop()
            (self._fill_object if shape.likely_kind == "object" else self._fill_array)(self._options[shape], shape)

    def _slot(self, node: Node, key: str = "") -> Slot:
        shapes = self.shapes.bare(node)
        self.shapes.spend(1 + len(shapes))
        notes = [*words.annotations(node, key)] if isinstance(node, dict) else []
        if free := [shape for shape in shapes if shape.likely_kind == ANY]:
            notes += free[0].notes if len(shapes) == 1 else ()
            shapes = _EVERY_KIND
        elif not (self.dialect.optional_keys and self.dialect.open_maps):
            shapes = self._distinct(shapes)
        # Where nothing is valid, anything may be sent.
        return Slot([*map(self._option, shapes)] or [Option("null")], notes)

    def _option(self, shape: Shape) -> Option:
        if shape not in self._options:
            kind = shape.likely_kind
            option = self._options[shape] = Option(kind, shape.name)
            option.notes = [note for note in shape.notes if note.concerns(kind)]
            if kind in ("object", "array"):
                self._pending.append(shape)
            elif shape.values and kind == "boolean" and not self.dialect.boolean_enums:
                option.notes.append(words.choice(shape.values))
            elif shape.values:
                option.keywords = {"enum": list(shape.values)}
            elif kind == "string":
                option.keywords = _string_keywords(shape, self.dialect)
        return self._options[shape]

    def _fill_array(self, option: Option, shape: Shape) -> None:
        rest = self.shapes.member(shape, None)
        if shape.prefix and self.dialect.tuples:
            option.prefix = [self._slot(node) for node in shape.prefix]
            option.notes = [note for note in option.notes if note.keyword != "prefixItems"]
        # Items past a tuple's end stay open, so that one too many is seen and not cut.
        if rest is False or not self.dialect.tuples:
            rest = self.shapes.combine("anyOf", [*shape.prefix, rest])
        if not (self.dialect.open_maps and rest is True):
            option.items = self._slot(rest)

    def _fill_object(self, option: Option, shape: Shape) -> None:
        required = set(shape.required)
        option.tags = self.shapes.tags(shape)
        for key, node in self._members(shape).items():
            if key in self.dialect.reserved_keys:
                raise InexpressibleError
            option.fields[key] = self._slot(node, key)
            if key not in required and not self.dialect.optional_keys:
                self._spell_absence(option, shape, key, node)
        option.required = [key for key in option.fields if key in required or key in option.absent]
        others = self._others(shape)
        if others is not False and self.dialect.open_maps:
            option.is_open, option.others = True, None if others is True else self._slot(others)
        elif others is not False:
            self._add_entries(option, others)
        if self.dialect.required_first:
            order = [*dict.fromkeys([*option.required, *option.fields])]
            option.is_reordered = order != [*option.fields]
            option.fields = {key: option.fields[key] for key in order}

    def _spell_absence(self, option: Option, shape: Shape, key: str, node: Node) -> None:
        sees_absence = any(note.is_rule for note in shape.notes)
        slot = option.fields[key]
        option.absent[key] = None
        if all(choice.kind != "null" for choice in slot.options):
            slot.options.append(Option("null"))
            self.reads_two_ways |= key not in shape.properties or any(s.kind == ANY for s in self.shapes.bare(node))
        elif not sees_absence and isinstance(node, dict) and resolve(node, self.shapes.root).get("default", 0) is None:
            option.nullable.add(key)
        else:
            slot.options.append(self._absent)
            option.absent[key] = self._absent_value
            self.reads_two_ways |= may_be_wrapped(self.shapes, node, {"boolean"})

    def _add_entries(self, option: Option, node: Node) -> None:
        option.entry = self._slot(node)
        pair = record({"key": Slot([Option("string")]), "value": option.entry})
        told = "Any other keys, each once." if option.fields else "Each key once."
        option.fields[self.entries_key] = Slot([Option("array", items=Slot([pair]))], [Note("description", told)])
        option.required.append(self.entries_key)
        self.reads_two_ways |= any(choice.kind == "array" for choice in option.entry.options)

    def _members(self, shape: Shape) -> dict[str, Node]:
        members = {key: self.shapes.member(shape, key) for key in shape.keys}
        return {key: node for key, node in members.items() if self.shapes.bare(node) or key in shape.required}

    def _others(self, shape: Shape) -> Node:
        node = self.shapes.combine("anyOf", shape.others)
        shapes = self.shapes.bare(node)
        is_free = all(inner.likely_kind == ANY and not inner.notes for inner in shapes)
        return bool(shapes) and (is_free or node)

    def _distinct(self, shapes: list[Shape]) -> list[Shape]:
        """Join the branches of a union that a reply's outermost level could not tell apart."""
        kept: list[Shape] = []
        for shape in (shape for shape in shapes if shape.likely_kind in ("object", "array")):
            while twin := next((other for other in kept if self._look_alike(shape, other)), None):
                kept.remove(twin)
                shape = self._join(twin, shape)
            kept.append(shape)
        return kept + [shape for shape in shapes if shape.likely_kind not in ("object", "array")]

    def _look_alike(self, a: Shape, b: Shape) -> bool:
        if a.likely_kind != b.likely_kind or a.likely_kind != "object":
            return a.likely_kind == b.likely_kind == "array"
        if self.shapes.differ_by_tag(a, b):
            return False
        self.reads_two_ways = True  # one branch's spelling may be a plain value of the other
        return self._holds_required(a, b) and self._holds_required(b, a)

    def _holds_required(self, shape: Shape, other: Shape) -> bool:
        """Whether `shape`, as it is sent, has room for every key that `other` must be sent with."""
        keys, _ = self._sent_keys(shape)
        _, required = self._sent_keys(other)
        return required <= keys or (self.dialect.open_maps and self._others(shape) is not False)

    def _sent_keys(self, shape: Shape) -> tuple[set[str], set[str]]:
        self.shapes.spend(len(shape.properties) // 10)
        entries = set() if self.dialect.open_maps or self._others(shape) is False else {self.entries_key}
        keys = {*self._members(shape), *entries}
        return keys, {*shape.required, *entries} if self.dialect.optional_keys else keys

    def _join(self, a: Shape, b: Shape) -> Shape:
        if (pair := frozenset([a, b])) not in self._joined:
            ours, theirs = self._members(a), self._members(b)
            a_others, b_others = self._others(a), self._others(b)
            joined = Shape(
                kind=a.likely_kind,
                notes=(*(note for note in a.notes if note in b.notes), _JOINED),
                properties={k: self._either([ours.get(k, a_others), theirs.get(k, b_others)]) for k in ours | theirs},
                required=tuple(key for key in a.required if key in b.required),
                additional=self._either([a_others, b_others]),
                items=self._either(node for side in (a, b) for node in (*side.prefix, self.shapes.member(side, None))),
            )
            self._joined[pair] = joined
        return self._joined[pair]

    def _either(self, nodes: Iterable[Node]) -> Node:
        return self.shapes.combine("anyOf", nodes)


def may_be_wrapped(shapes: Shapes, node: Node, kinds: set[str]) -> bool:
    """Whether `node` might accept an object with one key of our own, holding a value of one of `kinds`."""
    for shape in shapes.bare(node):
        if shape.kind in (ANY, "object") and not shape.required:
            held = {inner.likely_kind for other in shape.others for inner in shapes.bare(other)}
            if held & (kinds | {ANY}) or (held and ANY in kinds):
                return True
    return False


_SHORT_ENUM = 8
_LONG_ENUM = 250
_MAX_NODES = 30_000


def lay_out(root: Slot, dialect: Dialect) -> Schema:
    graph = children_by_option(root)
    if not dialect.recursion:
        try:
            TopologicalSorter(graph).prepare()
        except CycleError:
            raise InexpressibleError from None
    uses = Counter([*root.options, *(child for children in graph.values() for child in children)])
    schema = _Writer(dialect, uses).document(root)
    if not _is_within_limits(schema, dialect):
        raise InexpressibleError
    return schema


class _Writer:
    def __init__(self, dialect: Dialect, uses: Counter[Option]) -> None:
        self.dialect, self.uses = dialect, uses
        self.names: dict[Option, str] = {}
        self.numbers: Counter[str] = Counter()
        self.hoisted: list[Option] = []
        self.nodes = 0

    def document(self, root: Slot) -> Schema:
        schema = self.slot(root, 0)
        # Writing one definition may hoist more, so the list grows under the loop.
        definitions = {self.names[option]: self.definition(option) for option in self.hoisted}
        return schema | {"$defs": definitions} if definitions else schema

    def definition(self, option: Option) -> Schema:
        return self.noted(self.body(option, 0), [note for note in option.notes if note.text != option.name])

    def slot(self, slot: Slot, depth: int) -> Schema:
        is_root = depth == 0 and len(slot.options) == 1
        inline = [option for option in slot.options if is_root or not self.should_hoist(option, depth)]
        bodies = {option: self.body(option, depth) for option in inline}
        # What holds for every branch but null is said once, for the whole.
        said = [option.notes if option in bodies else [] for option in slot.options if option.kind != "null"] or [[]]
        common = [note for note in said[0] if all(note in notes for notes in said)]
        branches = [
            self.noted(bodies[option], [note for note in option.notes if note not in common])
            if option in bodies
            else self.reference(option)
            for option in slot.options
        ]
        notes = slot.notes + [note for note in common if note.keyword != "title" or not depth]
        return self.noted(self.union(branches, bool(notes)), notes)

    def union(self, branches: list[Schema], has_notes: bool) -> Schema:
        if len(branches) > 1:
            branches = list({repr(branch): branch for branch in branches}.values())
        bare = [branch for branch in branches if branch.keys() == {"type"}]
        if len(bare) > 1 and self.dialect.type_lists:
            branches = [{"type": [b["type"] for b in bare]}, *(branch for branch in branches if branch not in bare)]
        needs_holder = has_notes and self.dialect.strict and "$ref" in branches[0]
        return {"anyOf": branches} if len(branches) > 1 or needs_holder else branches[0]

    def body(self, option: Option, depth: int) -> Schema:
        self.nodes += 1 + len(option.keywords.get("enum", ())) // 10
        if self.nodes > _MAX_NODES:
            raise InexpressibleError
        body: Schema = {"type": option.kind} | option.keywords
        if option.fields or (option.kind == "object" and not option.is_open):
            body["properties"] = {key: self.slot(slot, depth + 1) for key, slot in option.fields.items()}
            if option.required or not self.dialect.optional_keys:
                body["required"] = list(option.required)
        if option.kind == "object" and (option.fields or option.others or not option.is_open):
            body["additionalProperties"] = self.slot(option.others, depth + 1) if option.others else option.is_open
        if option.prefix:
            body["prefixItems"] = [self.slot(slot, depth + 1) for slot in option.prefix]
        if option.items:
            body["items"] = self.slot(option.items, depth + 1)
        return body

    def noted(self, schema: Schema, notes: list[Note]) -> Schema:
        if self.dialect.quoted and any(note.keyword == QUOTED for note in notes):
            schema = schema | {QUOTED: True}
        text = words.paragraph(notes)
        return {"description": text} | schema if text else schema

    def should_hoist(self, option: Option, depth: int) -> bool:
        if not self.dialect.references:
            return False
        if option.kind in ("object", "array") and depth >= self.dialect.max_depth:
            return True
        is_large = option.fields or option.children or len(option.keywords.get("enum", ())) > _SHORT_ENUM
        return self.uses[option] > 1 and bool(is_large)

    def reference(self, option: Option) -> Schema:
        if option not in self.names:
            name = stem = option.name or option.kind.title()
            while name in self.numbers:
                self.numbers[stem] += 1
                name = f"{stem}{self.numbers[stem]}"
            self.numbers[name] = 1
            self.names[option] = name
            self.hoisted.append(option)
        return {"$ref": DEFS + self.names[option]}


def _is_within_limits(schema: Schema, dialect: Dialect) -> bool:
    if not dialect.strict:
        return True
    nodes = list(subschemas(schema))
    keys = [key for node in nodes for key in node.get("properties", ())]
    enums = [[str(value) for value in node["enum"]] for node in nodes if "enum" in node]
    unions = [node["anyOf"] for node in nodes if "anyOf" in node]
    names = [*keys, *schema.get("$defs", ()), *(value for enum in enums for value in enum)]
    return (
        len(keys) <= dialect.max_properties
        and len(keys) - sum(len(node.get("required", ())) for node in nodes) <= dialect.max_optional
        and len(unions) <= dialect.max_unions
        and sum(map(len, unions)) <= dialect.max_branches
        and sum(map(len, enums)) <= dialect.max_enum_values
        and all(sum(map(len, enum)) <= dialect.max_long_enum_characters for enum in enums if len(enum) > _LONG_ENUM)
        and sum(map(len, names)) <= dialect.max_name_characters
        and len(dumps(schema).encode(errors="replace")) <= dialect.max_bytes
    )
