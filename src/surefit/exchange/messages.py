"""A request to a model and its reply, in no vendor's words."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal, NamedTuple

from surefit.base.jsontext import Json, Schema, dumps


class Mode(StrEnum):
    """How the answer's shape is asked for. The first four are tried in order, strongest first."""

    SCHEMA = "schema"
    TOOL = "tool"
    JSON = "json"
    PROMPT = "prompt"
    AGENT = "agent"
    """Several tools are offered, the answer's among them, and none is forced."""


def _unchanged(data: Json) -> Json:
    return data


@dataclass(frozen=True, slots=True, eq=False)
class Form:
    """A schema as one model is asked for it in one mode, and the way there and back for values."""

    mode: Mode
    schema: Schema
    """What goes on the wire and into the prompt."""
    strict: bool = False
    express: Callable[[Json], Json] = _unchanged
    """Turns a value of the original schema into one of `schema`."""
    restore: Callable[[Json], Json] = _unchanged
    """The inverse of `express`. What it does not recognise, it leaves for validation."""


@dataclass(frozen=True, slots=True)
class Tool:
    name: str
    description: str
    form: Form


@dataclass(frozen=True, slots=True)
class ToolCall:
    id: str
    name: str
    arguments: str
    """JSON text, with the model's own digits."""


@dataclass(frozen=True, slots=True)
class Image:
    """An upright picture, as the bytes of a PNG, JPEG, WebP or GIF file."""

    data: bytes = field(repr=False)
    media_type: str
    url: str = field(default="", repr=False)
    """An address for the provider to fetch, in place of `data`."""
    detail: str = ""
    """The resolution that a gateway's client asked for, where the provider has such a choice."""
    offset: int = 0
    """How many characters of its message's text stand before it."""


@dataclass(frozen=True, slots=True)
class Message:
    role: Literal["system", "user", "assistant", "tool"]
    content: str
    tool_calls: tuple[ToolCall, ...] = ()
    native: Json = None
    """An assistant turn as the provider gave it, to be sent back untouched."""
    answers: ToolCall | None = None
    """The call that a tool message answers."""
    is_error: bool = False
    images: tuple[Image, ...] = ()
    """Of a user's turn."""
    name: str = ""
    """The speaker's, where a chat has several of one role."""


@dataclass(frozen=True, slots=True)
class Controls:
    """What a gateway's client chose for its request. With these, surefit's own temperature and seed are not sent."""

    settings: Mapping[str, Json] = field(default_factory=dict)
    """Sampling and reasoning, under the names of Chat Completions. Each is sent, or the request is refused."""
    tool_choice: Literal["auto", "none", "required"] = "auto"
    forced_tool: str = ""
    """The one tool that is required."""
    parallel_calls: bool | None = None
    is_unlimited: bool = False
    """The token limit is left to the provider, if it takes a request without one."""


class Thought(str):
    """A streamed piece of reasoning. Only a request with `Controls` gets any."""

    __slots__ = ()


@dataclass(frozen=True, slots=True)
class Request:
    messages: tuple[Message, ...]
    """At most one system message, and that one first."""
    answer: Tool
    """The answer's name and form, in every mode. With no name, the answer is free text and no tool."""
    max_tokens: int
    tools: tuple[Tool, ...] = ()
    """An agent's own tools, offered beside `answer` in the agent mode."""
    sources: tuple[str, ...] = ()
    """The texts that quoted values must stand in."""
    shared: int = 0
    """How many of the leading messages every call of this extractor repeats."""
    logprobs: bool = False
    """Whether to ask for `Reply.tokens`. A model that has none answers without."""
    temperature: float | None = None
    """Only for a further reading, which must be free to differ from the first."""
    controls: Controls | None = None

    @property
    def mode(self) -> Mode:
        return self.answer.form.mode


class Stop(StrEnum):
    """How an exchange ended. Only a complete reply is ever parsed."""

    COMPLETE = "complete"
    LENGTH = "length"
    """Cut by the token limit."""
    BROKEN = "broken"
    """Generation failed, or ended with no known stop reason."""
    REFUSED = "refused"
    INPUT_TOO_LONG = "input_too_long"
    MODE_REJECTED = "mode_rejected"
    RATE_LIMITED = "rate_limited"
    UNAVAILABLE = "unavailable"
    """A server error, a timeout or a dropped connection."""

    @property
    def is_outage(self) -> bool:
        return self in (Stop.RATE_LIMITED, Stop.UNAVAILABLE)

    @property
    def is_answer(self) -> bool:
        """Whether the model spoke, as against the service."""
        return self in (Stop.COMPLETE, Stop.LENGTH, Stop.BROKEN)

    @property
    def is_about_input(self) -> bool:
        """Whether the same request would end so another day: the model's answer, a refusal, or too long an input."""
        return not self.is_outage and self is not Stop.MODE_REJECTED


@dataclass(frozen=True, slots=True)
class Usage:
    input_tokens: int = 0
    """Cached ones included."""
    output_tokens: int = 0
    """Reasoning included."""
    cost: float | None = None
    """Where the price is known: in US dollars, unless the user gave prices of their own."""
    cached_tokens: int = 0
    """Input tokens that were read from the provider's cache."""
    saved: float = 0.0
    """How much less this cost than at full price, through caching or a batch API."""

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: Usage) -> Usage:
        cost = other.cost if self.cost is None else self.cost + (other.cost or 0)
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            cost,
            self.cached_tokens + other.cached_tokens,
            self.saved + other.saved,
        )


class Token(NamedTuple):
    """One token of a reply. It may hold part of a character."""

    size: int
    """In bytes of UTF-8."""
    logprob: float
    """Before any mask, where the model tells that."""
    rival: float | None = None
    """The log-probability of the likeliest other token."""


@dataclass(frozen=True, slots=True)
class Reply:
    text: str = ""
    stop: Stop = Stop.COMPLETE
    tool_calls: tuple[ToolCall, ...] = ()
    usage: Usage = Usage()
    native: Json = None
    """Becomes `Message.native` on a retry; None where the text and the tool calls say it all."""
    detail: str = ""
    """The provider's words on a stop other than complete."""
    wait: float | None = None
    """The seconds that the server asked us to wait."""
    invalid: bool = False
    """Of a broken reply: it was not cut, but the server found that it does not fit the tool or the schema."""
    tokens: tuple[Token, ...] = ()
    """Where they were asked for and given. In order, they cover `raw` exactly."""
    tokens_withheld: bool = False
    """Whether they were asked for and not given."""
    reasoning: str = ""
    """As far as the provider shows it, and only for a request with `Controls`."""
    is_reused: bool = False
    """It was stored for the same request of another job, so it costs nothing now."""
    data: Json = None
    """The answer itself, from a model that writes no text. Such a reply has `scores`."""
    spans: Mapping[str, Sequence[int]] = field(default_factory=dict)
    """By path: the start and the end of the passage that a value of `data` was taken from."""
    scores: Mapping[str, float] = field(default_factory=dict)
    """By path: the probability of each field of `data`. For a list, that no item is missing.

    Zero says that the passage does not settle the value, which is then refused.
    """

    @property
    def is_data(self) -> bool:
        return bool(self.scores)

    @property
    def has_odds(self) -> bool:
        return bool(self.tokens or self.scores)

    @property
    def raw(self) -> str:
        """What the model wrote, whichever channel it used."""
        if self.is_data:
            return dumps(self.data)
        return "\n".join(filter(None, [self.text, *(call.arguments for call in self.tool_calls)]))
