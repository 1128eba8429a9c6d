"""Questions about a value that the schema's structure answers: what may be mended, and what must be quoted."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime, time
from decimal import Decimal, InvalidOperation
from typing import NamedTuple

from jsonschema_rs import Validator

from surefit.base.jsontext import Json, Path, Schema, dumps, show, show_path
from surefit.base.paths import FieldPath, entries
from surefit.base.problems import Code, Problem, Reason
from surefit.contract.validation import (
    UNROUNDED,
    compile_schema,
    miss,
    misses,
    missing_key,
    one_of,
    passes,
    unknown_key,
)
from surefit.exchange.outcome import Span
from surefit.grounding import Sources, Value
from surefit.schema import DEFS, EVERY_ROW, QUOTED, children_of, listed_values, resolve, subschemas, types_of

_SHALLOW = 6
_NARROWING = ("enum", "const", "format", "pattern", "anyOf", "oneOf")
_OTHER_KEYS = ("additionalProperties", "unevaluatedProperties")


class _Position(NamedTuple):
    """The subschemas that speak of one place in a value."""

    nodes: list[Schema]
    has_branches: bool
    """Then which others apply depends on the value."""
    is_quoted: bool
    quotes_keys: bool
    places: int
    """How many of a list's first items have subschemas of their own."""
    children: dict[str | int, "_Position"]


class Outline:
    """A normalized schema, walked beside a value."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        nodes = list(subschemas(schema))
        self.has_quoted = any(node.get(QUOTED) for node in nodes)
        self.has_every_row = any(node.get(EVERY_ROW) for node in nodes)
        self.has_decimal = any(node.get("format") == "decimal" for node in nodes)
        self.has_silent_object = any(_is_silent(node) for node in nodes)
        self._has_forks = any(sum(map(_may_nest, _branches(node))) > 1 for node in nodes)
        self._validators: dict[int, Validator] = {}
        self._positions: dict[tuple[int, ...], _Position] = {}
        self._root = self._position([schema])

    def description(self, path: Path) -> str:
        """What the schema says of the innermost described field on `path`."""
        nodes, found = self.possible([self.schema]), ""
        for step in path:
            if not (nodes := self.possible(children_of(nodes, step))):
                return ""
            found = next((node["description"] for node in nodes if "description" in node), found)
        return found

    def explained(self, problem: Problem) -> Problem:
        """A problem with its field's description. A missing tag or label is told its choices."""
        path, message = problem.path.steps, problem.message
        if problem.code == Code.MISSING:
            listed = {dumps(value): value for node in self._at(path) for value in listed_values(node)}
            message += f"; give {one_of(list(listed.values()))}" if listed else ""
        return replace(problem, message=message, description=self.description(path))

    def aliased(self, path: Path, aliases: Mapping[str, list[str]]) -> Path:
        """A path of Python's field names, under the names that the schema shows."""
        shown: Path = ()
        for step in path:
            declared = [key for node in self._at(shown) for key in node.get("properties", ())] if aliases else []
            names = [step, *aliases.get(step, ())] if isinstance(step, str) else []
            shown += (next((name for name in names if name in declared), step),)
        return shown

    def _at(self, path: Path) -> list[Schema]:
        nodes = self.possible([self.schema])
        for step in path:
            nodes = self.possible(children_of(nodes, step))
        return nodes

    def is_costly(self, data: Json) -> bool:
        """Whether data lies deep under nested unions, where a validator lists its misses in exponential time."""
        return self._has_forks and is_deeper(data, _SHALLOW)

    def innermost_misses(self, data: Json) -> Iterator[Problem]:
        """The misses of costly data, found by going down to each part that fails."""
        pending: list[tuple[Path, Json, Schema]] = [((), data, self.schema)]
        while pending:
            path, value, node = pending.pop()
            nodes = self.possible([node]) if self.is_costly(value) else []
            children = (((*path, step), child, children_of(nodes, step)) for step, child in entries(value))
            failing = [(at, child, own[0]) for at, child, own in children if own and not self.fits_any(own, child)]
            if not any(isinstance(child, dict | list) for _, child, _ in failing):
                for problem in misses(self._validator(node), value):
                    yield replace(problem, path=FieldPath.of(path + problem.path.steps))
                continue
            pending += reversed(failing)
            required = [each.get("required", ()) for each in nodes if "properties" in each]
            for key in required[0] if required and isinstance(value, dict) else ():
                if key not in value and all(key in keys for keys in required):
                    yield missing_key((*path, key))

    def undeclared(self, data: Json) -> Iterator[Problem]:
        """Keys that no subschema declares, in objects that list properties and say nothing of others."""
        pending: list[tuple[Path, Json, list[Schema], list[Schema]]] = [((), data, [self.schema], [self.schema])]
        while pending and self.has_silent_object:
            path, value, applying, possible = pending.pop()
            applying, possible = self._applying(applying, value), self.possible(possible)
            is_closed = any(map(_is_silent, applying)) and not any(map(_admits_others, possible))
            for step, child in entries(value):
                declared, judged = children_of(possible, step), children_of(applying, step)
                if is_closed and isinstance(step, str) and not judged:
                    if not declared and not is_required(possible, step):
                        yield unknown_key((*path, step))
                    elif declared and not self.fits_any(declared, child):
                        # Declared only by a branch that the value fails, it would slip through an open one.
                        yield miss((*path, step), f"{show(child)} is not what the schema declares for this key")
                if declared and isinstance(child, dict | list):
                    pending.append(((*path, step), child, judged, declared))

    def quoted(self, data: Json) -> Iterator[tuple[Path, Json, list[Schema]]]:
        """The strings and numbers that must stand in the input, each with the subschemas that apply to it."""
        pending: list[tuple[Path, Json, _Position, bool]] = [((), data, self._root, False)]
        while pending and self.has_quoted:
            path, value, position, is_quoted = pending.pop()
            if value is None or isinstance(value, bool):
                continue
            position = self._narrowed(position, value)
            is_quoted = is_quoted or position.is_quoted
            if isinstance(value, dict | list):
                if position.quotes_keys and isinstance(value, dict):
                    yield from (((*path, key), key, []) for key in value)
                children = [((*path, at), child, self._below(position, at), is_quoted) for at, child in entries(value)]
                pending += reversed(children)
            elif is_quoted:
                yield path, value, position.nodes

    def every_row_lists(self, data: Json) -> Iterator[Path]:
        """The paths of the lists that must have an item for every row of a table. One may be null or left out."""
        pending: list[tuple[Path, Json, _Position]] = [((), data, self._root)]
        while pending and self.has_every_row:
            path, value, position = pending.pop()
            nodes = self.possible(position.nodes) if value is None else self._narrowed(position, value).nodes
            if isinstance(value, list | None) and any(node.get(EVERY_ROW) for node in nodes):
                yield path
            elif isinstance(value, dict | list):
                position = self._narrowed(position, value)
                absent = {key: None for node in nodes for key in node.get("properties", ())}
                children = entries(absent | value if isinstance(value, dict) else value)
                pending += reversed([((*path, at), child, self._below(position, at)) for at, child in children])

    def _position(self, nodes: list[Schema], is_narrowed: bool = False) -> _Position:
        """Made once for each set of subschemas, since the items of a long list all have the same."""
        if (key := (*map(id, nodes), is_narrowed)) not in self._positions:
            own = nodes if is_narrowed else self._expand(nodes, lambda node: [])
            self._positions[key] = _Position(
                own,
                has_branches=not is_narrowed and any(map(_says_more, self.possible(own)[len(own) :])),
                is_quoted=any(node.get(QUOTED) for node in own),
                quotes_keys=any(self._is_marked(node.get("propertyNames")) for node in own),
                places=max((len(node.get("prefixItems", ())) for node in own), default=0),
                children={},
            )
        return self._positions[key]

    def _narrowed(self, position: _Position, value: Json) -> _Position:
        return self._position(self._applying(position.nodes, value), True) if position.has_branches else position

    def _below(self, position: _Position, step: str | int) -> _Position:
        step = min(step, position.places) if isinstance(step, int) else step
        if not (child := position.children.get(step)):
            child = self._position(children_of(position.nodes, step))
            if isinstance(step, int) or any(step in node.get("properties", ()) for node in position.nodes):
                position.children[step] = child  # a map's keys are the data's, and would never stop coming
        return child

    def may_be_empty(self, path: Path) -> bool:
        """Whether the value at `path` may be null or left out."""
        if not path:
            return self._fits(self.schema, None)
        parents, last = self._at(path[:-1]), path[-1]
        if isinstance(last, int):
            return not any(node.get("minItems", 0) > last for node in parents)
        return not is_required(parents, last) or self.fits_any(children_of(parents, last), None)

    def with_floats(self, value: Json, nodes: list[Schema]) -> Json:
        """Data that was read exactly, with a Decimal left only where the schema needs every digit."""
        nodes = self.possible(nodes)
        if isinstance(value, dict):
            return {key: self.with_floats(child, children_of(nodes, key)) for key, child in value.items()}
        if isinstance(value, list):
            return [self.with_floats(child, children_of(nodes, index)) for index, child in enumerate(value)]
        is_exact = any(node.get("format") == "decimal" or node.get("type") == "integer" for node in nodes)
        return float(value) if isinstance(value, Decimal) and not is_exact else value

    def has_empty_answer(self) -> bool:
        """Whether the contract can itself say "nothing here", with nulls and empty lists alone."""
        return any(self._fits(self.schema, answer) for answer in self._empty_answers(self.schema, depth=8))

    def _empty_answers(self, node: Json, depth: int) -> Iterator[Json]:
        yield from (None, [])
        for each in self.possible([node]) if depth else ():
            if "properties" in each or "required" in each or "object" in types_of(each):
                answer = {}
                for key in (*each.get("required", ()), *_defaulted(each)):
                    child = each.get("properties", {}).get(key, {})
                    fitting = (value for value in self._empty_answers(child, depth - 1) if self._fits(child, value))
                    if (value := next(fitting, ...)) is ...:
                        break
                    answer[key] = value
                else:
                    yield answer

    def possible(self, nodes: list[Schema]) -> list[Schema]:
        """`nodes`, and every subschema that could speak of the same value."""

        def branches(node: Schema) -> list[Json]:
            conditional = (node.get(keyword) for keyword in ("if", "then", "else"))
            dependent = node.get("dependentSchemas", {}).values()
            return [*_branches(node), *conditional, *dependent]

        return self._expand(nodes, branches)

    def _applying(self, nodes: list[Schema], value: Json) -> list[Schema]:
        """`nodes`, and the subschemas that do speak of `value`."""

        def branches(node: Schema) -> Iterator[Json]:
            for keyword in ("anyOf", "oneOf"):
                # Of several that fit, take one that knows the value's keys, and then one that asks for no quoting.
                if fitting := [branch for branch in node.get(keyword, ()) if self._fits(branch, value)]:
                    yield min(fitting, key=lambda branch: (self._unknown_keys(branch, value), self._is_marked(branch)))
            if "if" in node:
                yield node.get("then" if self._fits(node["if"], value) else "else")
            if isinstance(value, dict):
                yield from (child for key, child in node.get("dependentSchemas", {}).items() if key in value)

        return self._expand(nodes, lambda node: list(branches(node)))

    def _expand(self, nodes: list[Schema], branches: Callable[[Schema], list[Json]]) -> list[Schema]:
        found: dict[int, Schema] = {}
        for node in (pending := list(nodes)):
            if isinstance(node, dict) and id(node) not in found:
                found[id(node)] = node
                if "$ref" in node:
                    pending.append(self.schema["$defs"][node["$ref"].removeprefix(DEFS)])
                pending += [*node.get("allOf", ()), *branches(node)]
        return list(found.values())

    def _unknown_keys(self, node: Json, value: Json) -> int:
        nodes = self.possible([node]) if isinstance(value, dict) else []
        return sum(not children_of(nodes, key) for key in value) if nodes else 0

    def _is_marked(self, node: Json) -> bool:
        return isinstance(node, dict) and bool(resolve(node, self.schema).get(QUOTED))

    def fits_any(self, nodes: list[Schema], value: Json) -> bool:
        return any(self._fits(node, value) for node in nodes)

    def _fits(self, node: Schema | bool, value: Json) -> bool:
        if isinstance(node, bool) or not node:
            return node is not False
        return passes(self._validator(node), value)

    def _validator(self, node: Schema) -> Validator:
        if id(node) not in self._validators:
            self._validators[id(node)] = compile_schema(node | {"$defs": self.schema.get("$defs", {})})
        return self._validators[id(node)]


def is_free_text(node: Schema) -> bool:
    return "string" in types_of(node) and node.keys().isdisjoint(_NARROWING)


def is_deeper(data: Json, levels: int) -> bool:
    """Whether more than `levels` lists and objects lie inside each other."""
    level = [data] if isinstance(data, dict | list | tuple) else []
    for _ in range(levels):
        children = (child for each in level for child in (each.values() if isinstance(each, dict) else each))
        level = list({id(child): child for child in children if isinstance(child, dict | list | tuple)}.values())
        if not level:
            break
    return bool(level)


def _branches(node: Schema) -> list[Json]:
    return [*node.get("anyOf", ()), *node.get("oneOf", ())]


def _says_more(branch: Schema) -> bool:
    """Whether it may bear on quoting, unlike a bare type or the branches that keep a long number's digits."""
    return not branch.keys() <= {"type", "if", "else", "exclusiveMinimum", "exclusiveMaximum", UNROUNDED}


def _may_nest(node: Json) -> bool:
    return isinstance(node, dict) and not node.keys().isdisjoint(("$ref", "properties", "items"))


def _defaulted(node: Schema) -> list[str]:
    """The keys that, left out, would be filled with something."""
    fields = node.get("properties", {}).items()
    return [key for key, child in fields if isinstance(child, dict) and child.get("default") not in (None, "", [], {})]


def _is_silent(node: Schema) -> bool:
    return bool(node.get("properties")) and node.keys().isdisjoint(_OTHER_KEYS)


def _admits_others(node: Schema) -> bool:
    return any(node.get(keyword, False) is not False for keyword in (*_OTHER_KEYS, "propertyNames"))


def is_required(nodes: list[Schema], key: str) -> bool:
    return any(key in node.get("required", ()) for node in nodes)


_CLOCKS: dict[str, type[datetime] | type[time]] = {
    "date-time": datetime,
    "iso-date-time": datetime,
    "time": time,
    "iso-time": time,
}


class Grounding(NamedTuple):
    spans: dict[str, Span]
    """Where each quoted value that was found stands, by its path."""
    problems: list[Problem]
    """One for each that stands nowhere."""


def locate(outline: Outline, data: Json, sources: Sources, may_abstain: bool = False) -> Grounding:
    if not (quoted := list(outline.quoted(data))):
        return Grounding({}, [])
    values = [(path, meaning(given, nodes)) for path, given, nodes in quoted]
    found = Grounding({}, [])
    for (path, given, _), (_, value), span in zip(quoted, values, sources.locate(values), strict=True):
        if span:
            found.spans[show_path(path)] = span
            continue
        advice = _advice(value, sources.nearest(value))
        message = f"{show(given)} is not in the input{advice}{_ways_out(outline, path, may_abstain)}"
        found.problems.append(Problem(Reason.UNGROUNDED, message, path, outline.description(path)))
    return found


def meaning(given: Json, nodes: list[Schema]) -> Value:
    """What to look for: a number or a date however it is written, and anything else by its letters."""
    if not isinstance(given, str):
        return Decimal(repr(given) if isinstance(given, float) else given)
    for name in [node["format"] for node in nodes if "format" in node]:
        with suppress(ValueError, InvalidOperation):
            if name == "decimal" and (number := Decimal(given)).is_finite():
                return number
            if name == "date":
                return date.fromisoformat(given)
            if name in _CLOCKS and not (clock := _CLOCKS[name].fromisoformat(given)).tzinfo and not clock.microsecond:
                return clock
    return given.strip()


def _advice(value: Value, nearest: str) -> str:
    """Never says to copy a number as it is written, which would turn a right 12000 into 1.2."""
    if not isinstance(value, str):
        return nearest and f", where {nearest}. Give one of the input's values only if it is what this field asks for"
    if nearest:
        return f", whose nearest passage is {dumps(nearest)}. If that is what this field asks for, copy it exactly"
    return "; copy the value whole, exactly as it is written there"


def _ways_out(outline: Outline, path: Path, may_abstain: bool) -> str:
    emptying = (
        "leave the item out" if path and isinstance(path[-1], int) else "leave the field empty (null or left out)"
    )
    ways = [emptying] * outline.may_be_empty(path) + ["abstain with cannot_answer"] * may_abstain
    return f". If the input does not state it, {' or '.join(ways)}" if ways else ""
