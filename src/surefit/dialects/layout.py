"""A plan written out as JSON Schema: inline where that reads best, and within the dialect's limits."""

from collections import Counter
from graphlib import CycleError, TopologicalSorter

from surefit.base.jsontext import Schema, dumps
from surefit.dialects import words
from surefit.dialects.catalog import Dialect
from surefit.dialects.plan import Option, Slot, children_by_option
from surefit.dialects.shapes import InexpressibleError
from surefit.dialects.words import Note
from surefit.schema import DEFS, QUOTED, subschemas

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
