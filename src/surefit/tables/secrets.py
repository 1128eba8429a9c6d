"""The fields of a contract that tables leave out: secret, excluded and write-only ones."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

from surefit.base.jsontext import Json, Path, Schema
from surefit.base.paths import entries
from surefit.base.problems import Problem, Reason
from surefit.contract import Contract
from surefit.contract.outline import Outline
from surefit.job import JobSpec
from surefit.schema import children_of, places, rewrite, subschemas
from surefit.tables.text import log

_QUOTING = (Reason.SCHEMA, Reason.CHECK, Reason.UNGROUNDED, Reason.AMBIGUOUS, Reason.SYNTAX, Reason.NO_JSON)
"""The reasons whose messages may show a piece of the reply."""


class Secrets:
    """Finds the `writeOnly` fields and passwords of an outline. A list or a map of secrets is one secret."""

    def __init__(self, outline: Schema) -> None:
        self._outline = Outline(outline)
        self._known: dict[int, bool] = {}
        self.fields: list[str] = []
        """Their paths, such as `accounts[].password`."""
        if any(map(_is_marked, subschemas(outline))):
            inner = (f"{path}.{key}".lstrip(".") for node, _, path in places(outline) for key in self._keys(node))
            self.fields = ["value"] if self._is_secret(outline) else list(dict.fromkeys(inner))

    @classmethod
    def of(cls, job: JobSpec) -> Self:
        """Those of a stored job, whose contract need not be at hand."""
        return cls(dict(job.marked or Contract(job.schema).outline))

    def outline(self) -> Schema:
        """The outline without them."""

        def without(node: Schema) -> Schema:
            if not (keys := self._keys(node)):
                return node
            return node | {"properties": {key: child for key, child in node["properties"].items() if key not in keys}}

        return rewrite(self._outline.schema, without) if self.fields else self._outline.schema

    def remove(self, value: Json) -> Json:
        """The value without them."""
        if not self.fields:
            return value
        return None if self._is_secret(root := self._outline.schema) else self._without(value, [root])

    def touches(self, path: Path) -> bool:
        """Whether the part at `path` is a secret, lies in one, or may hold one."""
        nodes = [self._outline.schema]
        for step in path if self.fields else ():
            if any(map(self._is_secret, nodes)):
                return True
            nodes = children_of(self._outline.possible(nodes), step)
        definitions = {"$defs": self._outline.schema.get("$defs", {})}
        inside = (place.node for node in nodes if isinstance(node, dict) for place in places(node | definitions))
        return bool(self.fields) and any(map(_is_marked, inside))

    def masked(self, problem: Problem) -> Problem:
        """Without its message, where that may show a secret."""
        is_quoting = problem.reason in _QUOTING or problem.code in ("opposed", "disputed")  # another model's value
        if is_quoting and self.touches(problem.path.steps):
            return replace(problem, message=f"{problem.code} (the message may show a secret, and is left out)")
        return problem

    def failure(self, problems: Sequence[Problem], replies: Sequence[str]) -> tuple[Sequence[Problem], Sequence[str]]:
        """What a table may show of a failure. A raw reply may have a secret anywhere, so none is shown."""
        return (list(map(self.masked, problems)), []) if self.fields else (problems, replies)

    def warn(self) -> None:
        if self.fields:
            log.warning(
                "Tables leave out the secret or excluded fields (%s), and raw replies. "
                "To have them, pass include_secrets=True or --include-secrets",
                ", ".join(self.fields),
            )

    def _without(self, value: Json, nodes: list[Schema]) -> Json:
        if not isinstance(value, dict | list):
            return value
        nodes = self._outline.possible(nodes)
        kept = {
            step: self._without(child, declared)
            for step, child in entries(value)
            if not any(map(self._is_secret, declared := children_of(nodes, step)))
        }
        return kept if isinstance(value, dict) else list(kept.values())

    def _keys(self, node: Schema) -> list[str]:
        """Its secret fields, and `*` if the keys that it does not list are secrets."""
        named = [key for key, child in node.get("properties", {}).items() if self._reaches_mark(child)]
        return [*named, "*"] if "properties" in node and any(map(self._reaches_mark, _mapped(node))) else named

    def _is_secret(self, node: Schema) -> bool:
        if id(node) not in self._known:
            self._known[id(node)] = self._reaches_mark(node)
        return self._known[id(node)]

    def _reaches_mark(self, node: Json) -> bool:
        """Whether the node is marked, or any branch, item or map's value of it. Named fields are judged alone."""
        pending, seen = [node], set()
        while found := [each for each in self._outline.possible(pending) if id(each) not in seen]:
            if any(map(_is_marked, found)):
                return True
            seen |= set(map(id, found))
            pending = [child for each in found for child in _unnamed(each)]
        return False


def _is_marked(node: Schema) -> bool:
    return node.get("writeOnly") is True or node.get("format") == "password"


def _unnamed(node: Schema) -> list[Json]:
    """The subschemas for a list's items, or for a map's keys and values."""
    return [node.get("items"), *node.get("prefixItems", ()), *([] if "properties" in node else _mapped(node))]


def _mapped(node: Schema) -> list[Json]:
    return [node.get("additionalProperties"), node.get("propertyNames"), *node.get("patternProperties", {}).values()]
