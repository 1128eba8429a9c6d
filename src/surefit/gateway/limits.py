"""What the gateway takes at most, and how it says no."""

import re
from collections.abc import Iterator

from surefit.base.jsontext import Json, Schema
from surefit.schema import DEFS, map_children

BODY_BYTES = 20 * 2**20
BODY_SECONDS = 60.0
BYTES_IN_FLIGHT = 256 * 2**20
REQUESTS_IN_FLIGHT = 2048
MESSAGES = 10_000
TOOLS = 256
SCHEMA_BYTES = 512 * 2**10
"""Of a request's schemas and tools together."""
SCHEMA_DEPTH = 100
SCHEMA_NODES = 10_000
"""With each `$ref` written out, as a few references can stand for billions of nodes."""
PATTERN_CHARACTERS = 2_000
PATTERN_SIZE = 20_000
"""Of a request's patterns together, with each counted repetition written out, as compiling them does."""

_PATTERN_PART = re.compile(r"\\[pP]\{[^}]*\}|\\.|\[(?:\\.|[^\]\\])*+\]|\{(\d+)(?:,(\d*))?\}|.", re.DOTALL)
_UNICODE_CLASS = 50  # it compiles to about as much as this many letters


class Refusal(Exception):
    """An error response, in OpenAI's form. `param` is the part of the request that is to blame."""

    def __init__(self, message: str, param: str | None = None, status: int = 400, code: str = "invalid_value") -> None:
        super().__init__(message)
        self.param, self.status, self.code = param, status, code
        self.headers: dict[str, str] = {}
        self.details: dict[str, Json] = {}

    def to_json(self) -> dict[str, Json]:
        kinds = {401: "authentication_error", 422: "surefit_fallback", 429: "rate_limit_error"}
        kind = kinds.get(self.status, "server_error" if self.status >= 500 else "invalid_request_error")
        return {"message": str(self), "type": kind, "param": self.param, "code": self.code, **self.details}


def unsupported(param: str, advice: str = "") -> Refusal:
    return Refusal(f"This gateway cannot honour {param}. {advice}".strip(), param, code="unsupported_parameter")


def too_large(what: str, limit: int, param: str | None = None, status: int = 400) -> Refusal:
    return Refusal(f"The limit on {what} is {limit:,}.", param, status, "too_large")


class SchemaBudget:
    """Adds up what one request's schemas would cost to compile, before any of that is spent."""

    def __init__(self) -> None:
        self.nodes = self.pattern_size = 0

    def add_patterns(self, schema: Json, param: str) -> None:
        for pattern in _patterns(schema, SCHEMA_DEPTH, param):
            if len(pattern) > PATTERN_CHARACTERS:
                raise too_large("the characters of a pattern", PATTERN_CHARACTERS, param)
            self.pattern_size += _pattern_size(pattern)
            if self.pattern_size > PATTERN_SIZE:
                raise too_large("the size of a request's patterns, with repetitions written out", PATTERN_SIZE, param)

    def add_nodes(self, outline: Schema, param: str) -> None:
        """Count a normalized schema. A reference to a definition that is being written out counts as one node."""
        definitions = outline.get("$defs", {})
        pending: list[tuple[Schema, tuple[str, ...]]] = [(outline, ())]
        while pending:
            node, within = pending.pop()
            self.nodes += 1
            if self.nodes > SCHEMA_NODES:
                raise too_large("the nodes of a request's schemas, with each $ref written out", SCHEMA_NODES, param)
            if len(within) > SCHEMA_DEPTH:
                raise too_large("a schema's chain of references", SCHEMA_DEPTH, param)
            if (name := node.get("$ref", "").removeprefix(DEFS)) in definitions and name not in within:
                pending.append((definitions[name], (*within, name)))
            children: list[Schema] = []
            map_children({key: value for key, value in node.items() if key != "$defs"}, children.append)
            pending += [(child, within) for child in children]


def _patterns(data: Json, depth: int, param: str) -> Iterator[str]:
    """Wherever they stand, since a `$ref` can make a schema of anything."""
    if not depth:
        raise too_large("a schema's levels of nesting", SCHEMA_DEPTH, param)
    if isinstance(data, dict):
        if isinstance(data.get("pattern"), str):
            yield data["pattern"]
        if isinstance(data.get("patternProperties"), dict):
            yield from data["patternProperties"]
    for child in data.values() if isinstance(data, dict) else data if isinstance(data, list) else ():
        if isinstance(child, dict | list):
            yield from _patterns(child, depth - 1, param)


def _pattern_size(pattern: str) -> int:
    groups, last = [0], 0
    for part in _PATTERN_PART.finditer(pattern):
        if part[0] == "(":
            groups.append(0)
            continue
        if part[0] == ")" and len(groups) > 1:
            added = last = groups.pop()
        elif part[1]:
            added = last * max(int(part[2] or part[1]) - 1, 0)
            last += added
        else:
            added = last = _UNICODE_CLASS if "\\p" in part[0].lower() else 1
        groups[-1] += added
    return sum(groups)
