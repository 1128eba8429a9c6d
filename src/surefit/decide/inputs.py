"""What a caller may pass as the input, and the typed parts that a call makes of it."""

import base64
import binascii
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, is_dataclass
from typing import Any, NamedTuple, TypeAlias, get_args

from surefit.base.errors import InputError
from surefit.base.jsontext import Json, dumps, loads, show
from surefit.base.problems import Code, Problem, Reason
from surefit.contract import Contract
from surefit.decide import frameworks
from surefit.exchange import Image, Message, Reply, Stop, ToolCall
from surefit.exchange.outcome import ANSWER, TOOL_FAILED, Question
from surefit.grounding import Sources

Given: TypeAlias = str | Sequence[Any]
"""Text, or chat messages in OpenAI's form: dicts, or the SDK's own objects."""

_ROLES = ("system", "developer", "user", "assistant", "tool")
_STOPS = {
    **dict.fromkeys(
        ("length", "max_tokens", "incomplete", "model_length", "model_context_window_exceeded"), Stop.LENGTH
    ),
    **dict.fromkeys(("content_filter", "refusal", "safety", "recitation", "sensitive"), Stop.REFUSED),
    **dict.fromkeys(("error", "failed", "cancelled", "queued", "in_progress", "pause_turn"), Stop.BROKEN),
}
_DATA_URL = re.compile(r"data:(image/(?:png|jpeg|webp|gif));base64,(.*)", re.DOTALL)
_JSON_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"')


class Passage(NamedTuple):
    """A text that quoted values may come from."""

    text: str
    pages: tuple[int, ...] = ()
    """The offset at which each page starts, in a paged document."""


@dataclass(frozen=True, slots=True)
class Input:
    """What a model is shown for one question."""

    messages: tuple[Message, ...]
    passages: tuple[Passage, ...]
    scans: tuple[int, ...] = ()
    """Of a file: the number of the page that each of its images shows."""
    unread: tuple[str, ...] = ()
    """Of a file: what the messages leave out."""
    is_chat: bool = False
    question: Question = ANSWER
    reply: Reply | None = None
    """A first answer that exists already."""

    @property
    def text(self) -> str:
        return "\n".join(passage.text for passage in self.passages)

    @property
    def has_images(self) -> bool:
        return any(message.images for message in self.messages)

    @property
    def problem(self) -> Problem | None:
        """Why no request is worth sending, if so."""
        if self.has_images or any(passage.text and not passage.text.isspace() for passage in self.passages):
            return None
        return Problem(Reason.EMPTY, "the input is empty", code=Code.EMPTY_INPUT)

    def sources(self) -> Sources:
        """A fresh index of the passages, which a call adds its tools' results to."""
        sources = Sources()
        for passage in self.passages:
            sources.add(*passage)
        return sources


class Text(NamedTuple):
    text: str

    def to_json(self) -> Json:
        return self.text

    def shown(self) -> Input:
        return Input((Message("user", self.text),), (Passage(self.text),))


class Chat(NamedTuple):
    turns: list[Json]
    """In OpenAI's form."""

    def to_json(self) -> Json:
        return self.turns

    def shown(self) -> Input:
        messages = tuple(_turns(self.turns))
        passages = tuple(
            Passage(each.content if each.role == "user" else quotable(each.content))
            for each in messages
            if each.role in ("user", "tool")
        )
        return Input(messages, passages, is_chat=True)


class File(NamedTuple):
    """Known by its content. It is not read until a model must be asked."""

    path: str
    sha256: str | None
    unreadable: str = ""
    """Why it has no hash."""

    def to_json(self) -> Json:
        return {"file": self.path, "sha256": self.sha256} | ({"unreadable": self.unreadable} if self.unreadable else {})


Source: TypeAlias = Text | Chat | File
"""A call's input as it was given, and as it is stored."""


def source_of(data: Json) -> Source:
    """The inverse of `to_json`, which also takes what a caller gives."""
    match data:
        case {"file": str(path), "sha256": sha256}:
            return File(path, sha256, data.get("unreadable", ""))
    return given_source(data)


def given_source(given: Given) -> Text | Chat:
    """Never a file, so that data from elsewhere cannot name one."""
    if isinstance(given, str):
        return Text(given)
    if not isinstance(given, list | tuple):
        raise InputError(f"The input must be text, a Path or a list of chat messages, not {type(given).__name__}.")
    return Chat([turn for each in given for turn in frameworks.as_turns(each)])


def input_of(given: Given) -> Input:
    return given_source(given).shown()


def quotable(result: str) -> str:
    """A tool's result with JSON's escapes undone, since the model quotes the text and not its spelling."""
    if result.startswith(TOOL_FAILED):
        return ""
    if not (result.startswith(("{", "[")) and "\\" in result):
        return result
    try:
        return _JSON_STRING.sub(lambda string: f'"{loads(string[0])}"', result)
    except ValueError:
        return result


def given_reply(given: Any, contract: Contract[Any]) -> Reply:
    """An answer that exists already: text, a message, a whole response, or a value."""
    if isinstance(given, str | Reply):
        return Reply(given) if isinstance(given, str) else given
    turn, reason = frameworks.final_turn(given)
    if not (
        isinstance(turn, dict) and turn.get("role") in _ROLES and turn.keys() & {"content", "tool_calls", "refusal"}
    ):
        kind = type(given)
        if (is_dataclass(kind) or hasattr(kind, "model_dump")) and not any(
            part in kind.__mro__ for part in hint_parts(contract.spec)
        ):
            raise InputError(f"reply= takes text, a message, JSON data or the contract's type, not {kind.__name__}.")
        return Reply(dumps(contract.as_data(given, "reply")))
    calls = tuple(_tool_call(1, each) for each in turn.get("tool_calls") or ())
    if turn["role"] != "assistant" or any(not call.name.startswith(("final_answer", "final_result")) for call in calls):
        raise InputError("reply= takes the model's final message, and this one is another's or calls a tool.")
    text = calls[0].arguments if len(calls) == 1 else _content(1, turn.get("content") or "")[0]
    parts = turn["content"] if isinstance(turn.get("content"), list) else []
    is_refusal = any(each.get("refusal") for each in (turn, *parts) if isinstance(each, dict))
    return Reply(text, Stop.REFUSED if is_refusal else _STOPS.get(reason, Stop.COMPLETE))


def hint_parts(*hints: object) -> list[Any]:
    """Type hints and all that they are written with, through aliases."""
    parts = list(hints)
    for part in parts:  # which grows meanwhile
        named = (getattr(part, name, None) for name in ("__origin__", "__value__", "__supertype__"))
        parts += [each for each in (*get_args(part), *named) if each is not None and not any(each is p for p in parts)]
    return parts


def _turns(chat: Sequence[Json]) -> Iterator[Message]:
    unanswered: dict[str, ToolCall] = {}
    for number, turn in enumerate(chat, 1):
        role = turn.get("role") if isinstance(turn, dict) else None
        if role not in _ROLES:
            raise InputError(f"Message {number} needs a role (system, user, assistant or tool) and its content.")
        calls = tuple(_tool_call(number, each) for each in turn.get("tool_calls") or ())
        text, images = _content(number, turn.get("content") or turn.get("refusal") or "")
        if (images and role != "user") or (calls and role != "assistant"):
            raise InputError(f"Message {number}: only a user's turn holds images, and an assistant's tool calls.")
        if role == "tool":
            if (id := str(turn.get("tool_call_id"))) not in unanswered:
                raise InputError(f"Message {number} answers the tool call {show(id)}, which is not waiting.")
            yield Message("tool", text, answers=unanswered.pop(id))
            continue
        if unanswered:
            break
        unanswered = {call.id: call for call in calls}
        yield Message("system" if role == "developer" else role, text, calls, images=images)
    if unanswered:
        raise InputError(f"The tool call {show(min(unanswered))} needs a tool message with its result after it.")


def _tool_call(number: int, call: Json) -> ToolCall:
    match call:
        case {"id": id, "function": {"name": str(name), "arguments": arguments}}:
            return ToolCall(str(id), name, (arguments or "{}") if isinstance(arguments, str) else dumps(arguments))
    raise InputError(f"In message {number}, a tool call needs an id, and a function with a name and arguments.")


def _content(number: int, content: Json) -> tuple[str, tuple[Image, ...]]:
    texts, images = [], []
    for part in content if isinstance(content, list) else [{"text": content}]:
        match part:
            case {"text": str(text)} | {"refusal": str(text)}:
                texts.append(text)
            case {"image_url": {"url": str(url)} | str(url)}:
                images.append(_image(number, url))
            case _:
                raise InputError(f"Message {number} needs text, or parts of text and images, as its content.")
    return "\n".join(texts), tuple(images)


def _image(number: int, url: str) -> Image:
    if not (found := _DATA_URL.fullmatch(url)):
        raise InputError(
            f"In message {number}, an image must be a data: URL of a PNG, JPEG, WebP or GIF. surefit fetches no URL."
        )
    try:
        return Image(base64.b64decode(found[2]), found[1])
    except binascii.Error as error:
        raise InputError(f"In message {number}, an image is not valid base64: {error}.") from None
