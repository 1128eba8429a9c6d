"""What a call leaves behind: its attempts and its outcome, and what a stream yields before that."""

from __future__ import annotations

from base64 import b64encode
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, StrEnum
from pathlib import PurePath
from typing import Any, Final, Generic, NamedTuple, Self, TypeVar

from surefit.base.errors import SurefitError
from surefit.base.jsontext import Json, dumps, sha256, to_data
from surefit.base.paths import FieldPath
from surefit.base.problems import Problem, Reason, Repair
from surefit.exchange.messages import Message, Mode, Reply, ToolCall, Usage


class _Offsets(NamedTuple):
    start: int
    end: int


class Span(_Offsets):
    """`text[start:end]`. With several sources, the offsets run through them as if they were joined by newlines."""

    source: int = 0
    """Which of the input's quotable texts holds the value, from 0."""
    page: int | None = None
    """From 1, in a paged document."""

    def __new__(cls, start: int, end: int, source: int = 0, page: int | None = None) -> Self:
        span = super().__new__(cls, start, end)
        span.source, span.page = source, page
        return span

    def to_json(self) -> dict[str, int]:
        """Without a `source` of 0, or a `page` where there are none."""
        where = {"source": self.source, "page": self.page}
        return {"start": self.start, "end": self.end} | {name: number for name, number in where.items() if number}


T = TypeVar("T")


class Status(StrEnum):
    FIRST_PASS = "first_pass"
    RESCUED = "rescued"
    FALLBACK = "fallback"
    REVIEWED = "reviewed"


class Example(NamedTuple):
    """An input with its right answer as JSON data. None stands for abstaining, where that is offered."""

    text: str
    expected: Json


@dataclass(frozen=True, slots=True)
class ToolUse:
    """An agent's tool call and what the model was told of it."""

    call: ToolCall
    result: str
    ran: bool
    """False where the call was refused, or answered from an earlier run of it."""
    failed: bool = False


class Question(NamedTuple):
    """What an attempt answers. A call may ask several: the parts of a long input, a patch, a further sample."""

    kind: str = "answer"
    key: str = ""
    """Tells it from others of its kind. Stored replies serve only the very same question."""

    @classmethod
    def about(cls, kind: str, asked: Json) -> Question:
        return cls(kind, sha256(asked)[:12])

    @classmethod
    def parse(cls, text: str) -> Question:
        """From `Attempt.part`."""
        return cls("sample", text[1:]) if text.startswith("~") else cls(*text.split())

    def __str__(self) -> str:
        return f"~{self.key}" if self.kind == "sample" else "" if self == ANSWER else f"{self.kind} {self.key}"


ANSWER: Final = Question()
"""The whole answer, as the caller asked for it."""


@dataclass(frozen=True, slots=True)
class Attempt:
    """One request, what came back, and our verdict on it."""

    model: str
    mode: Mode
    max_tokens: int
    reply: Reply
    seconds: float = 0.0
    rank: int = 0
    """The model's place in the list of models."""
    data: Json = None
    """What could be read from the reply, valid or not."""
    problems: tuple[Problem, ...] = ()
    repairs: tuple[Repair, ...] = ()
    uses: tuple[ToolUse, ...] = ()
    number: int = 0
    """Its place among all the attempts that were ever made for its row, from 0."""
    question: Question = ANSWER
    examples: tuple[Example, ...] = ()
    """Those that were picked for this input. Only a question's first attempt holds them."""
    reading: str = ""
    """For a file, a digest of the text that the model was shown."""

    @property
    def part(self) -> str:
        """Its question as text; empty for the whole answer."""
        return str(self.question)

    @property
    def reason(self) -> Reason | None:
        return self.problems[0].reason if self.problems else None

    def judged(
        self, data: Json, problems: tuple[Problem, ...], repairs: tuple[Repair, ...], uses: tuple[ToolUse, ...]
    ) -> Attempt:
        """With this verdict. Every call comes here, and `dataclasses.replace` is three times as slow."""
        request = self.model, self.mode, self.max_tokens, self.reply, self.seconds, self.rank
        return Attempt(*request, data, problems, repairs, uses, self.number, self.question, self.examples, self.reading)


class _Missing(Enum):
    MISSING = "missing"


NO_VALUE: Final = _Missing.MISSING
"""Stands where there is no value, since None may be one."""


@dataclass(frozen=True, slots=True, repr=False)
class Outcome(Generic[T]):
    """How a call ended: with the model's valid value, or in a fallback that says why."""

    status: Status
    _value: T | _Missing = NO_VALUE
    data: Json = None
    """The JSON that the value was built from, for `Contract.build` to build it again.

    With no value, it is what the parts of a long input gave together.
    """
    reason: Reason | None = None
    problems: tuple[Problem, ...] = ()
    attempts: tuple[Attempt, ...] = ()
    spans: dict[str, Span] = field(default_factory=dict)
    """For the path of each quoted value, its offsets in the input."""
    id: Json = None
    """The caller's own, or the one that the ledger gave."""
    confidence: dict[str, float] = field(default_factory=dict)
    """For the path of each field, a number from 0 to 1, where confidence was asked for."""
    input: Json = field(default=None, compare=False)
    """The text, the chat messages as dicts, or a file's path and hash."""
    unread: tuple[str, ...] = ()
    """What of a file the model was not shown, such as a picture or an attachment."""
    own: Outcome[T] | None = field(default=None, compare=False)
    """How it would have ended without a reviewer's correction, where the model was asked."""
    _shown: Message | None = field(default=None, compare=False)
    """A file's text and images."""

    @property
    def has_value(self) -> bool:
        return self._value is not NO_VALUE

    @property
    def value(self) -> T:
        if isinstance(self._value, _Missing):
            raise ExtractionError(self)
        return self._value

    @property
    def repairs(self) -> tuple[Repair, ...]:
        """The repairs made to the accepted reply, and to those that followed it up."""
        answers = [place for place, each in enumerate(self.attempts) if each.question.kind == ANSWER.kind]
        accepted = self.attempts[answers[-1] :] if answers and self.reason is None else ()
        return tuple(repair for each in accepted if each.rank == accepted[0].rank for repair in each.repairs)

    @property
    def usage(self) -> Usage:
        return sum((attempt.reply.usage for attempt in self.attempts), Usage())

    @property
    def messages(self) -> list[dict[str, Json]]:
        """The history for the next turn, in OpenAI's form: the input, the tools that ran, and the model's answer."""
        history = list(self.input) if isinstance(self.input, list) else [{"role": "user", "content": self.input}]
        if isinstance(self.input, dict):
            history = [{"role": "user", "content": self._content()}]
        for attempt in self.attempts:
            if ran := [use for use in attempt.uses if use.ran]:
                history += _tool_turns(ran, len(history))
        if self.status is not Status.FALLBACK:
            history.append({"role": "assistant", "content": dumps(self.data)})
        return history

    def to_json(self) -> dict[str, Json]:
        """Plain data that `json.dumps` takes, with no raw reply. `value` is null where there is none."""
        return {
            "id": self.id,
            "status": self.status.value,
            "value": to_data(self._value, by_alias=True, inf_nan_mode="null") if self.has_value else None,
            "reason": self.reason and self.reason.value,
            "problems": [problem.to_json() for problem in self.problems],
            "spans": {path: span.to_json() for path, span in self.spans.items()},
            "confidence": self.confidence,
        } | ({"unread": list(self.unread)} if self.unread else {})

    def _content(self) -> Json:
        """A file as a user's turn. One that was not read, as where a correction stands, is only named."""
        if self._shown is None:
            return f"[The file {PurePath(self.input['file']).name}]"
        urls = (f"data:{each.media_type};base64,{b64encode(each.data).decode()}" for each in self._shown.images)
        images = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
        return [*images, {"type": "text", "text": self._shown.content}] if images else self._shown.content

    def __repr__(self) -> str:
        value = f", value={self._value!r}" if self.has_value else ""
        reason = f", reason='{self.reason}'" if self.reason else ""
        return f"Outcome(status='{self.status}'{value}{reason})"


TOOL_FAILED = "The call failed: "
"""Starts a tool's error in a history, which has no other way to say that the text is not to be quoted."""


def _tool_turns(uses: list[ToolUse], place: int) -> list[dict[str, Json]]:
    """Ids are made afresh: some models give none, and some give the same ones at every step."""
    ids = [f"call{place:03}{index:02}" for index in range(len(uses))]
    calls = [
        {"id": id, "type": "function", "function": {"name": use.call.name, "arguments": use.call.arguments}}
        for id, use in zip(ids, uses, strict=True)
    ]
    results = [
        {"role": "tool", "tool_call_id": id, "content": TOOL_FAILED * use.failed + use.result}
        for id, use in zip(ids, uses, strict=True)
    ]
    return [{"role": "assistant", "content": None, "tool_calls": calls}, *results]


class ExtractionError(SurefitError):
    """The model gave no acceptable value."""

    def __init__(self, outcome: Outcome[Any]) -> None:
        super().__init__(outcome)
        self.outcome = outcome

    def __str__(self) -> str:
        return f"no value ({self.outcome.reason}): " + "; ".join(map(str, self.outcome.problems[:10]))


class Partial:
    """The answer so far, as plain JSON data. Nothing in it has been validated: show it, never store it."""

    def __init__(self, snapshot: Callable[[], Json], restore: Callable[[Json], Json]) -> None:
        self._snapshot, self._restore = snapshot, restore

    @property
    def data(self) -> Json:
        """Built only when asked for, so that events that nobody looks at cost nothing."""
        return self._restore(self._snapshot())

    def __repr__(self) -> str:
        return f"Partial({self.data!r})"


@dataclass(frozen=True, slots=True)
class Item:
    """An item of a list that is whole, and valid by itself. The answer that holds it may yet fail."""

    path: FieldPath
    """Such as `items[3]`."""
    value: Any


@dataclass(frozen=True, slots=True)
class Restart:
    """The answer starts again: discard the partials and items so far."""

    problems: tuple[Problem, ...]
