"""What a wire format must say, and the parts that the five of them share. No I/O."""

import re
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any, ClassVar, NamedTuple

from surefit.base.jsontext import Json, decoder, dumps
from surefit.exchange import Controls, Image, Message, Mode, Request, Stop, Token, Tool, ToolCall

UNREADABLE = (ValueError, ArithmeticError, RecursionError)
MALFORMED = (*UNREADABLE, TypeError, LookupError, AttributeError)
"""What comes of reading a body that is not in its format."""


class _AsWritten(Decimal):
    def __init__(self, text: str) -> None:
        self._text = text

    def __str__(self) -> str:
        return self._text


class _RepeatedKeys(dict[str, Json]):
    def __init__(self, pairs: list[tuple[str, Json]]) -> None:
        super().__init__(pairs)
        self._pairs = pairs

    def items(self) -> Any:
        return self._pairs


def _object(pairs: list[tuple[str, Json]]) -> dict[str, Json]:
    members = dict(pairs)
    return members if len(members) == len(pairs) else _RepeatedKeys(pairs)


loads = decoder(_AsWritten, object_pairs_hook=_object).decode
"""Decodes JSON so that `dumps` writes the same digits and the same repeated keys again.

Some providers send a tool call's arguments as an object inside their own JSON. Read in the usual way, a long decimal
would be rounded and a repeated key would lose one of its values before the reader could object.
"""


ALTERNATIVES = 2
"""How many of the likeliest tokens to ask for: one of them is not the chosen one."""

_LOST_BYTE = "\ufffd".encode()  # Ollama writes this for each byte of a token that is part of a character
_NAMED_BYTE = re.compile(rb"<0x([0-9A-F]{2})>")  # and Gemini this
_BEYOND_ASCII = bytes(range(128)) + b"\x80" * 128


class ScoredToken(NamedTuple):
    data: bytes
    logprob: float
    rival: float | None


def scored(chosen: Json, likeliest: Iterable[Json], key: str = "logprob") -> ScoredToken:
    def spelling(entry: Json) -> bytes:
        return bytes(entry.get("bytes") or (entry.get("token") or "").encode(errors="replace"))

    logprob, data = float(chosen.get(key) or 0), spelling(chosen)
    others = [(float(other.get(key) or 0), spelling(other)) for other in likeliest]
    # Parts of characters may be spelt alike, so of the entries spelt as it is, only the nearest is the chosen one.
    if alike := [other for other in others if other[1] == data]:
        others.remove(min(alike, key=lambda other: abs(other[0] - logprob)))
    return ScoredToken(data, logprob, max(others)[0] if others else None)


def in_openai_form(entries: Iterable[Json] | None) -> list[ScoredToken]:
    return [scored(entry, entry.get("top_logprobs") or ()) for entry in entries or ()]


def covering(text: str, tokens: Sequence[ScoredToken]) -> tuple[Token, ...]:
    """The tokens that spell `text`, without the reasoning before it or the end mark after. Empty if none do."""
    wanted = text.encode(errors="surrogatepass").translate(_BEYOND_ASCII)
    for pieces in [token.data for token in tokens], [_with_bytes_restored(token.data) for token in tokens]:
        if (start := b"".join(pieces).translate(_BEYOND_ASCII).rfind(wanted)) >= 0:
            break
    else:
        return ()
    found, at, end = [], 0, start + len(wanted)
    for piece, token in zip(pieces, tokens, strict=True):
        if (size := min(at + len(piece), end) - max(at, start)) > 0:
            found.append(Token(size, token.logprob, token.rival))
        at += len(piece)
    return tuple(found)


def _with_bytes_restored(data: bytes) -> bytes:
    return _NAMED_BYTE.sub(lambda named: bytes.fromhex(named[1].decode()), data.replace(_LOST_BYTE, b"\x80"))


Body = dict[str, Json]

CACHE_MARKS: dict[str, Body] = {
    "cache_control": {"cache_control": {"type": "ephemeral"}},
    "breakpoint": {"prompt_cache_breakpoint": {"mode": "explicit"}},
}


NO_CONTROLS = Controls()
HINTS = ("user", "safety_identifier", "prompt_cache_key", "reasoning_summary")
"""A client's settings that do not change an answer, so that a provider may go without them."""


class Settings(NamedTuple):
    """What a body needs besides the request."""

    model: str
    limit: int
    limit_field: str
    parameters: Mapping[str, Json]
    stream: bool
    context: int
    needs_reasoning: bool
    logprobs: bool
    caching: str | None
    """How to mark the end of the shared prefix, as in `Profile`."""
    controls: Controls = NO_CONTROLS


class TokenCounts(NamedTuple):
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
    is_thought: bool = False


class Turn(NamedTuple):
    """A body's meaning."""

    text: str
    calls: list[tuple[str | None, str, Json]]
    """Each call's id, name and arguments, the last as text or as an object."""
    stop: Stop
    detail: str
    native: Json = None
    """What a later request must repeat, where the text and the calls do not say it all."""
    invalid: bool = False
    thought: str = ""
    at_stop_word: bool = False
    """A stop sequence ended it, which is a proper end only where a client asked for one."""


class Assembler(ABC):
    """Builds from a stream's events the body that an unstreamed request would have got."""

    @abstractmethod
    def add(self, event: Body) -> Iterator[Piece]: ...

    @abstractmethod
    def body(self) -> Body: ...

    def is_cut(self) -> bool:
        """Whether the limit has ended the reply. An error after that only says so again."""
        return False


class Wire(ABC):
    assembler: ClassVar[type[Assembler]]
    headers: ClassVar[Mapping[str, str]] = {}
    streams_lines: ClassVar[bool] = False
    """A stream is one object a line, not server-sent events."""
    has_logprobs: ClassVar[bool] = True
    takes_image_urls: ClassVar[bool] = True
    spellings: ClassVar[Mapping[str, str]]
    """For each of a client's settings that the format has, its dotted path among the parameters."""

    @abstractmethod
    def path(self, base: str, model: str, stream: bool) -> str:
        """The path to post to, given that of the base URL."""

    @abstractmethod
    def encode(self, request: Request, settings: Settings) -> Body: ...

    @abstractmethod
    def decode(self, body: Body, limit: int) -> Turn: ...

    @abstractmethod
    def counts(self, body: Body) -> TokenCounts: ...

    @abstractmethod
    def is_own(self, body: Body) -> bool:
        """Whether a body or an event is of this format, as against a vendor's or a gateway's own."""

    def spelled(self, settings: Mapping[str, Json]) -> Body:
        """A client's settings as parameters of this format."""
        parameters: Body = {}
        for name, value in settings.items():
            if name in self.spellings:
                for key in reversed(self.spellings[name].split(".")):
                    value = {key: value}
                parameters = merged(parameters, value)
        return parameters

    def logprobs(self, body: Body) -> list[ScoredToken]:
        return []

    def capabilities_path(self, base: str) -> str | None:
        """Where the server tells what a model can do."""
        return None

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
    if request.mode not in (Mode.TOOL, Mode.AGENT):
        return ()
    return (*request.tools, request.answer) if request.answer.name else request.tools


def merged(ours: Mapping[str, Json], theirs: Mapping[str, Json]) -> Body:
    """Their objects add to ours, as do their lists of things with ids. So asking for an effort displaces no schema."""
    if ours.keys().isdisjoint(theirs):
        return {**ours, **theirs}
    both = dict(ours)
    for name, value in theirs.items():
        match both.get(name), value:
            case dict() as own, dict():
                value = merged(own, value)
            case [{"id": _}, *_] as own, [dict(), *_]:
                value = [*(item for item in own if all(item["id"] != other.get("id") for other in value)), *value]
        both[name] = value
    return both


def native(message: Message, shape: type) -> Json:
    """The turn as the provider gave it, unless it came over another wire."""
    return turn if message.native and isinstance(turn := loads(message.native), shape) else shape()


def cache_options(request: Request) -> Body:
    """Left to itself, OpenAI writes each input to the cache at a surcharge. Only an agent will read it again."""
    options: Body = {} if request.tools else {"prompt_cache_options": {"mode": "explicit"}}
    key = zlib.crc32(request.messages[0].content.encode(errors="replace"))
    return options | {"prompt_cache_key": f"surefit-{key:08x}"} if request.shared else options


def said(text: str) -> str:
    """Most providers refuse a blank turn."""
    return text if text.strip() else "(empty)"


def texts(message: Message) -> list[str]:
    """Its text as the one part that it needs, or none where images or calls keep it from being blank."""
    return [said(message.content)] if message.content.strip() or not (message.images or message.tool_calls) else []


def in_order(message: Message) -> Iterator[str | Image]:
    """Its texts and images, in their order."""
    start = 0
    for image in message.images:
        if (before := message.content[start : image.offset]).strip():
            yield before
        start = max(start, image.offset)
        yield image
    if start and (rest := message.content[start:]).strip():
        yield rest
    elif not start:
        yield from texts(message)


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
    return usage if isinstance(usage, int) and usage > 0 else 0
