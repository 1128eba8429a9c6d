"""Questions about a value that only the schema's structure can answer: what is declared, described and quoted."""

from collections.abc import Callable, Iterator
from functools import lru_cache

from jsonschema_rs import Validator

from surefit.contract.validation import compile_schema
from surefit.jsontext import Json, Path, Schema
from surefit.schemas import DEFS, QUOTED, resolve, subschemas, types_of

_OTHER_KEYS = ("additionalProperties", "unevaluatedProperties")


class Outline:
    """A normalized schema, walked beside a value."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        nodes = list(subschemas(schema))
        self.has_quoted = any(node.get(QUOTED) for node in nodes)
        self.has_decimal = any(node.get("format") == "decimal" for node in nodes)
        self._has_silent_object = any(_is_silent(node) for node in nodes)
        self._validators: dict[int, Validator] = {}

    def description(self, path: Path) -> str:
        """What the schema says of the innermost described field on `path`."""
        nodes, found = self._possible([self.schema]), ""
        for step in path:
            if not (nodes := self._possible(_children(nodes, step))):
                return ""
            found = next((node["description"] for node in nodes if "description" in node), found)
        return found

    def undeclared(self, data: Json) -> Iterator[Path]:
        """Keys that no subschema declares, in objects that list properties and say nothing of others."""
        pending: list[tuple[Path, Json, list[Schema], list[Schema]]] = [((), data, [self.schema], [self.schema])]
        while pending and self._has_silent_object:
            path, value, applying, possible = pending.pop()
            applying, possible = self._applying(applying, value), self._possible(possible)
            is_closed = any(map(_is_silent, applying)) and not any(map(_admits_others, possible))
            for step, child in _entries(value):
                declared = _children(possible, step)
                if declared and isinstance(child, dict | list):
                    pending.append(((*path, step), child, _children(applying, step), declared))
                elif is_closed and isinstance(step, str) and not declared and not _is_required(possible, step):
                    yield (*path, step)

    def quoted(self, data: Json) -> Iterator[tuple[Path, Json]]:
        """The strings and numbers that must stand in the input."""
        pending: list[tuple[Path, Json, list[Schema], bool]] = [((), data, [self.schema], False)]
        while pending and self.has_quoted:
            path, value, nodes, is_quoted = pending.pop()
            if value is None or isinstance(value, bool):
                continue
            nodes = self._applying(nodes, value)
            is_quoted = is_quoted or any(node.get(QUOTED) for node in nodes)
            if isinstance(value, dict | list):
                children = [
                    ((*path, step), child, _children(nodes, step), is_quoted) for step, child in _entries(value)
                ]
                pending += reversed(children)
            elif is_quoted:
                yield path, value

    def has_empty_answer(self) -> bool:
        """Whether the contract can itself say "nothing here", with nulls and empty lists alone."""
        return any(self._fits(self.schema, answer) for answer in self._empty_answers(self.schema, depth=8))

    def _empty_answers(self, node: Json, depth: int) -> Iterator[Json]:
        yield from (None, [], {})
        for each in self._possible([node]) if depth else ():
            if required := each.get("required"):
                answer = {}
                for key in required:
                    child = each.get("properties", {}).get(key, {})
                    fitting = (value for value in self._empty_answers(child, depth - 1) if self._fits(child, value))
                    if (value := next(fitting, ...)) is ...:
                        break
                    answer[key] = value
                else:
                    yield answer

    def _possible(self, nodes: list[Schema]) -> list[Schema]:
        """`nodes`, and every subschema that could speak of the same value."""

        def branches(node: Schema) -> list[Json]:
            conditional = (node.get(keyword) for keyword in ("if", "then", "else"))
            dependent = node.get("dependentSchemas", {}).values()
            return [*node.get("anyOf", ()), *node.get("oneOf", ()), *conditional, *dependent]

        return self._expand(nodes, branches)

    def _applying(self, nodes: list[Schema], value: Json) -> list[Schema]:
        """`nodes`, and the subschemas that do speak of `value`."""

        def branches(node: Schema) -> Iterator[Json]:
            for keyword in ("anyOf", "oneOf"):
                # Where several fit, the value needs no quoting unless they all ask for it.
                if fitting := [branch for branch in node.get(keyword, ()) if self._fits(branch, value)]:
                    yield min(fitting, key=self._is_marked)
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

    def _is_marked(self, node: Json) -> bool:
        return isinstance(node, dict) and bool(resolve(node, self.schema).get(QUOTED))

    def _fits(self, node: Schema | bool, value: Json) -> bool:
        if isinstance(node, bool) or not node:
            return node is not False
        if id(node) not in self._validators:
            self._validators[id(node)] = compile_schema(node | {"$defs": self.schema.get("$defs", {})})
        return self._validators[id(node)].is_valid(value)


def is_free_text(node: Schema) -> bool:
    return "string" in types_of(node) and node.keys().isdisjoint(("enum", "const", "format", "pattern"))


def _is_silent(node: Schema) -> bool:
    return bool(node.get("properties")) and node.keys().isdisjoint(_OTHER_KEYS)


def _admits_others(node: Schema) -> bool:
    return any(node.get(keyword, False) is not False for keyword in (*_OTHER_KEYS, "propertyNames"))


def _is_required(nodes: list[Schema], key: str) -> bool:
    return any(key in node.get("required", ()) for node in nodes)


def _entries(value: Json) -> Iterator[tuple[str | int, Json]]:
    return iter(value.items()) if isinstance(value, dict) else enumerate(value if isinstance(value, list) else ())


def _children(nodes: list[Schema], step: str | int) -> list[Schema]:
    """The subschemas for one key or index."""
    found: list[Json] = []
    for node in nodes:
        if isinstance(step, int):
            found += node.get("prefixItems", [])[step : step + 1] or [node.get("items", False)]
            continue
        named = [child for pattern, child in node.get("patternProperties", {}).items() if _matcher(pattern)(step)]
        if step in node.get("properties", ()):
            named.append(node["properties"][step])
        found += named or [node.get("additionalProperties", False)]
    return [child for child in found if child is not False]


@lru_cache(maxsize=256)
def _matcher(pattern: str) -> Callable[[str], bool]:
    return compile_schema({"pattern": pattern}).is_valid
