"""The parts' answers as one: objects field by field, lists in order, and single values where they agree."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from decimal import Decimal
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

from surefit.base.jsontext import Json, Path, Schema, show_path
from surefit.base.paths import entries, leaves
from surefit.contract import Contract
from surefit.contract.outline import Grounding
from surefit.exchange.outcome import Span
from surefit.grounding import Sources, Value
from surefit.grounding.sources import Place
from surefit.schema import Field, field_tree, resolve, subschemas
from surefit.split.cutting import Part

_CONDITIONS = {"if", "then", "else", "dependentSchemas", "allOf", "anyOf", "oneOf"}
_COUNTS = {"minItems", "contains", "minContains", "minProperties", "dependentRequired"}
_OF_THE_WHOLE = _CONDITIONS | _COUNTS | {"not", "default", "$defs"}


class _PartContract(Contract[Any]):
    def locate(self, data: Json, sources: Sources, *, may_abstain: bool = False) -> Grounding:
        """To abstain over one value would lose the part's others, so the feedback never suggests it."""
        return super().locate(data, sources)


class _Exact(_PartContract):
    """For a Python type with a Decimal, whose digits must outlast the merging."""

    exact = True


def to_ask(whole: Contract[Any]) -> Contract[Any]:
    """Each field may be null and each list empty. A list's items are as in the whole."""
    schema = _schema(whole, is_lenient=False)
    return whole.without_abstaining() if schema == whole.outline else _contract(whole, schema)


def to_accept(whole: Contract[Any]) -> Contract[Any]:
    """Here a field may be left out too. That is not offered, since a decoder would let a small model leave out all."""
    return _contract(whole, _schema(whole, is_lenient=True))


def is_joined(field: Field) -> bool:
    """Whether several parts may each give some of it. Anything else is a single value."""
    return field.kind == "list" or (field.kind == "object" and not (field.is_recursive or _has_variants(field)))


def _has_variants(field: Field) -> bool:
    """Whether some of an object's fields are declared only under a condition, which no part could be held to."""
    conditions = {keyword: held for keyword, held in field.options[0].items() if keyword in _CONDITIONS}
    branches = (resolve(node, field.outline) for node in subschemas(conditions))
    return any(node.get("properties", {}).keys() - field.fields.keys() for node in branches)


def _contract(whole: Contract[Any], schema: Schema) -> Contract[Any]:
    return (_Exact if whole.exact else _PartContract)(schema, may_abstain=False).closed()


def _schema(whole: Contract[Any], is_lenient: bool) -> Schema:
    definitions = {"$defs": whole.outline["$defs"]} if "$defs" in whole.outline else {}
    return _relaxed(field_tree(whole.outline), is_lenient) | definitions


def _relaxed(field: Field, is_lenient: bool) -> Schema:
    if not is_joined(field):
        node = field.node if isinstance(field.node, dict) else {}
        node = {keyword: value for keyword, value in node.items() if keyword != "default"}
        return _or_null(node) if not field.nullable and (field.required or is_lenient) else node
    beside = {name: value for name, value in field.node.items() if name not in ("$ref", "type")}
    node = {name: value for name, value in (field.options[0] | beside).items() if name not in _OF_THE_WHOLE}
    node["type"] = "array" if field.kind == "list" else "object"
    if field.fields:
        node["properties"] = {key: _relaxed(child, is_lenient) for key, child in field.fields.items()}
    if "required" in node:
        node["required"] = [] if is_lenient else [key for key in node["required"] if key in field.fields]
    return _or_null(node) if field.nullable or (is_lenient and field.parent) else node


def _or_null(node: Schema) -> Schema:
    if isinstance(node.get("type"), str) and node.keys().isdisjoint(("enum", "const", "$ref", *_OF_THE_WHOLE)):
        return node | {"type": [node["type"], "null"]}
    said = {name: node[name] for name in ("title", "description") if name in node}
    return {"anyOf": [{name: node[name] for name in node if name not in said}, {"type": "null"}]} | said


@dataclass(frozen=True, eq=False)
class Found:
    value: Json
    part: Part
    places: Mapping[Path, Place]

    @classmethod
    def answer(cls, data: Json, spans: Mapping[str, Span], part: Part, text: str) -> Found:
        """Values that need not be quoted are looked for too, since their places tell a doubled item from a repeat."""
        said = [(path, value) for path, value in leaves(data) if not (is_empty(value) or isinstance(value, bool))]
        located = [spans.get(show_path(path)) for path, _ in said]
        if not all(located):
            guessed = Sources([text]).locate([(path, _meaning(value)) for path, value in said])
            located = [span or guess for span, guess in zip(located, guessed, strict=True)]
        pairs = zip(said, located, strict=True)
        return cls(data, part, {path: part.in_whole(*span) for (path, _), span in pairs if span})

    @classmethod
    def object(cls, fields: Mapping[str, Found], part: Part) -> Found:
        places = {(key, *path): place for key, each in fields.items() for path, place in each.places.items()}
        return cls({key: each.value for key, each in fields.items()}, part, places)

    @classmethod
    def array(cls, items: list[Found], part: Part) -> Found:
        places = {(index, *path): place for index, each in enumerate(items) for path, place in each.places.items()}
        return cls([each.value for each in items], part, places)

    @cached_property
    def children(self) -> dict[str | int, Found]:
        places: defaultdict[str | int, dict[Path, Place]] = defaultdict(dict)
        for path, place in self.places.items():
            places[path[0]][path[1:]] = place
        return {step: Found(child, self.part, places[step]) for step, child in entries(self.value)}

    @cached_property
    def key(self) -> Hashable:
        return key_of(self.value)


def key_of(value: Json) -> Hashable:
    """Equal for values that differ only in case, in spacing, or in null against a key left out."""
    if isinstance(value, dict):
        return frozenset((key, key_of(child)) for key, child in value.items() if child is not None)
    if isinstance(value, list):
        return tuple(map(key_of, value))
    if isinstance(value, str):
        return " ".join(value.casefold().split())
    return (str(value),) if value is None or isinstance(value, bool) else Decimal(str(value))


def is_empty(value: Json) -> bool:
    if isinstance(value, dict):
        return all(map(is_empty, value.values()))
    return value is None or value == [] or (isinstance(value, str) and not value.strip())


def _meaning(value: Json) -> Value:
    if not isinstance(value, str):
        return Decimal(str(value))
    with suppress(ValueError):
        if value[4:5] == "-":
            return date.fromisoformat(value)
    return value.strip()


def joined(lists: Sequence[Found], unite: Callable[[Found, Found], Found]) -> list[Found]:
    """`unite` makes one item of two differing accounts of it."""
    done: list[Found] = []
    recent: list[Found] = []  # from the first item of the latest part on
    seen: set[Hashable] = set()
    latest: Part | None = None
    for each in lists:
        part = each.part
        items = [item for item in each.children.values() if not (_is_in_header(item) and item.key in seen)]
        seen.update(item.key for item in items)
        pairs = _doubled(recent, items, part, latest.end) if latest and part.start < latest.end else {}
        for earlier, later in pairs.items():
            one, other = recent[earlier], items[later]
            recent[earlier] = replace(one if one.key == other.key else unite(one, other), part=part)
        doubled = set(pairs.values())
        new = [item for index, item in enumerate(items) if index not in doubled]
        both = [item for _, item in heapq.merge(_by_place(recent), _by_place(new), key=lambda pair: pair[0])]
        first = next((index for index, item in enumerate(both) if item.part is part), len(both))
        done += both[:first]
        recent, latest = both[first:], part
    return done + recent


def _is_in_header(item: Found) -> bool:
    """A table's first row may have been taken for its header, and carried into the part."""
    return bool(item.places) and all(end <= item.part.start for _, end in item.places.values())


def _by_place(items: Iterable[Found]) -> Iterator[tuple[int, Found]]:
    """So that an item which only the later part saw in the overlap goes between its neighbours."""
    for item in items:
        yield max((start for start, _ in item.places.values()), default=item.part.start), item


def _doubled(earlier: list[Found], later: list[Found], part: Part, overlap_end: int) -> dict[int, int]:
    """The indexes of the items that both lists have from the overlap."""
    leading = next((index for index, item in enumerate(later) if _reaches_past(item, overlap_end)), len(later))
    ours, theirs = [item.key for item in earlier], [item.key for item in later[:leading]]
    count = next((n for n in range(min(len(ours), leading), 0, -1) if ours[-n:] == theirs[:n]), 0)
    pairs = {len(ours) - count + index: index for index in range(count)}
    # Where the one list does not simply end as the other starts, the places decide.
    open_earlier = [index for index in range(len(ours) - count) if _reaches_past(earlier[index], part.start)]
    open_later = [index for index in range(count, len(later)) if _starts_before(later[index], overlap_end)]
    for is_same in (_is_equal_and_there, _is_same_mention):
        for index in list(open_later):
            if (match := next((at for at in open_earlier if is_same(earlier[at], later[index])), None)) is not None:
                pairs[match] = index
                open_earlier.remove(match)
                open_later.remove(index)
    return pairs


def _reaches_past(item: Found, offset: int) -> bool:
    return any(end > offset for _, end in item.places.values())


def _starts_before(item: Found, offset: int) -> bool:
    return any(item.part.start <= start < offset for start, _ in item.places.values())


def _is_equal_and_there(one: Found, other: Found) -> bool:
    longest = (max(each.places.values(), key=lambda place: place[1] - place[0]) for each in (one, other))
    return one.key == other.key and _overlap(*longest)


def _is_same_mention(one: Found, other: Found) -> bool:
    """Whether they share a place and differ in none, as when a cut hid some of an item from one part."""
    shared = [path for path in one.places if path in other.places and not any(isinstance(step, int) for step in path)]
    if not shared:
        return not set(one.places.values()).isdisjoint(other.places.values())
    return all(_overlap(one.places[path], other.places[path]) for path in shared)


def _overlap(one: Place, other: Place) -> bool:
    return one[0] < other[1] and other[0] < one[1]


_NO_PART = Part(0, 0)


class Dispute(NamedTuple):
    path: Path
    field: Field
    rivals: Sequence[Found]


Choose: TypeAlias = Callable[[Dispute], Found]


def merged(field: Field, answers: Sequence[Found], choose: Choose, path: Path = ()) -> Found | None:
    """None where the field is to be left out."""
    given = [each for each in answers if each.value is not None]
    filled = [each for each in given if not is_empty(each.value)]
    if not filled and field.nullable and (len(given) < len(answers) or (field.required and not given)):
        return Found(None, _NO_PART, {})
    if not (given or field.required):
        return None
    if not is_joined(field):
        rivals = _distinct(filled)
        return choose(Dispute(path, field, rivals)) if len(rivals) > 1 else next(iter(rivals or given), None)
    part = given[-1].part if given else _NO_PART
    if item := field.item:
        items = joined(filled, lambda one, other: _united(item, one, other))
        return Found.array(_distinct(items) if field.keyword("uniqueItems") else items, part)
    other = Field(field.keyword("additionalProperties", True), field.outline, field, required=False)
    fields = {}
    for key in dict.fromkeys([*field.fields, *(key for each in given for key in each.value)]):
        children = [each.children[key] for each in given if key in each.value]
        if child := merged(field.fields.get(key) or _untyped(other, children), children, choose, (*path, key)):
            fields[key] = child
    return Found.object(fields, part)


def _untyped(field: Field, answers: Sequence[Found]) -> Field:
    """Under a pattern of keys, a value may have another shape than the other keys take."""
    shape = list if field.kind == "list" else dict
    return field if all(isinstance(each.value, shape) for each in answers) else replace(field, node=True)


def _distinct(values: Iterable[Found]) -> list[Found]:
    first: dict[Hashable, Found] = {}
    for each in values:
        first.setdefault(each.key, each)
    return list(first.values())


def _united(item: Field, one: Found, other: Found) -> Found:
    """Each fills the other's gaps. Where they differ, the part that saw more of the text around the item is right."""
    places = [*one.places.values(), *other.places.values()]
    before, after = min(places)[0] - other.part.start, one.part.end - max(end for _, end in places)
    better = one.part if after >= before else other.part

    def choose(dispute: Dispute) -> Found:
        return max(dispute.rivals, key=lambda rival: rival.part is better)

    return merged(item, [one, other], choose) or one
