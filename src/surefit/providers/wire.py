"""What a wire format must say, and the parts that the five of them share. No I/O."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from surefit.base.jsontext import Json, dumps
from surefit.exchange import Mode, Request, Stop, Tool, ToolCall
from surefit.providers.verbatim import UNREADABLE, loads

Body = dict[str, Json]


@dataclass(frozen=True, slots=True)
class Settings:
    """What a body needs besides the request."""

    model: str
    limit: int
    limit_field: str
    parameters: Mapping[str, Json]
    stream: bool
    context: int
    needs_reasoning: bool


class Counts(NamedTuple):
    input: int
    output: int
    cache_read: int = 0
    cache_write: int = 0
    cost: float | None = None


class Piece(NamedTuple):
    """Streamed text: of the reply itself, or of the arguments of its `call`-th call, which is to `tool`."""

    text: str
    tool: str | None = None
    call: int = 0


class Turn(NamedTuple):
    """A body's meaning."""

    text: str
    calls: list[tuple[str | None, str, Json]]
    """Each call's id, name and arguments, the last as text or as an object."""
    stop: Stop
    detail: str
    native: Json = None
    """What a later request must repeat, where the text and the calls do not say it all."""


class Assembler(ABC):
    """Builds from a stream's events the body that an unstreamed request would have got."""

    @abstractmethod
    def add(self, event: Body) -> Iterator[Piece]: ...

    @abstractmethod
    def body(self) -> Body: ...


class Wire(ABC):
    assembler: ClassVar[type[Assembler]]
    headers: ClassVar[Mapping[str, str]] = {}
    streams_lines: ClassVar[bool] = False
    """A stream is one object a line, not server-sent events."""

    @abstractmethod
    def path(self, base: str, model: str, stream: bool) -> str:
        """The path to post to, given that of the base URL."""

    @abstractmethod
    def encode(self, request: Request, settings: Settings) -> Body: ...

    @abstractmethod
    def decode(self, body: Body, limit: int) -> Turn: ...

    @abstractmethod
    def counts(self, body: Body) -> Counts: ...

    def error(self, body: Body) -> Json:
        """The error inside a body that came with status 200."""
        return body.get("error")

    def continuation(self, body: Body) -> Body | None:
        """The fields to add to the same request where the provider paused and will go on."""
        return None

    def joined(self, earlier: Body, later: Body) -> Body:
        """One body from a paused one and its continuation."""
        return later


def offered(request: Request) -> tuple[Tool, ...]:
    return (*request.tools, request.answer) if request.mode in (Mode.TOOL, Mode.AGENT) else ()


def with_parameters(body: Body, parameters: Mapping[str, Json]) -> Body:
    """An object among the parameters adds to ours, so that asking for an effort does not displace the schema."""
    for name, value in parameters.items():
        body[name] = body[name] | value if isinstance(body.get(name), dict) and isinstance(value, dict) else value
    return body


def said(text: str) -> str:
    """Most providers refuse a blank turn."""
    return text if text.strip() else "(empty)"


def argument_object(arguments: Json) -> Body:
    """Arguments for a history. Servers parse them, and refuse the request unless they are an object."""
    with suppress(*UNREADABLE):
        if isinstance(parsed := loads(arguments) if isinstance(arguments, str) else arguments, dict):
            return parsed
    return {"invalid_json": arguments}


def argument_text(arguments: Json) -> str:
    return arguments if isinstance(arguments, str) else dumps(arguments)


def replayable(call: ToolCall) -> str:
    """The arguments as the model wrote them, if a server can parse that."""
    parsed = argument_object(call.arguments)
    return dumps(parsed) if parsed.get("invalid_json") is call.arguments else call.arguments


def alternating(turns: Iterable[tuple[str, list[Json]]], key: str) -> list[Body]:
    """One message for each run of turns with the same role, its parts under `key`."""
    messages: list[Body] = []
    for role, parts in turns:
        if not messages or messages[-1]["role"] != role:
            messages.append({"role": role, key: []})
        messages[-1][key] += parts
    return messages


def join(fragments: Iterable[str]) -> str:
    """Streamed text as one string, whole again where two events split a surrogate pair."""
    return "".join(fragments).encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")


def count(usage: Json, *path: str) -> int:
    """A token count, 0 where the server gave none."""
    for key in path:
        usage = usage.get(key) if isinstance(usage, dict) else None
    return max(usage, 0) if isinstance(usage, int) else 0
