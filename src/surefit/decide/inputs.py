"""What a caller may pass as the input: text, or a list of chat messages."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from surefit.base.errors import ContractError
from surefit.decide import prompt
from surefit.exchange import Message

Input: TypeAlias = str | Sequence[Mapping[str, Any]]


def to_messages(given: Input) -> tuple[Message, ...]:
    if isinstance(given, str):
        return (Message("user", given),)
    if not isinstance(given, list | tuple):
        raise ContractError(f"The input must be text or a list of chat messages, not {type(given).__name__}.")
    messages = tuple(_message(number, each) for number, each in enumerate(given, 1))
    turns = [message.role for message in messages if message.role != "system"]
    # Many models refuse a conversation that ends on their own turn.
    return (*messages, Message("user", prompt.ANSWER_NOW)) if turns[-1:] == ["assistant"] else messages


def user_texts(given: Input) -> list[str]:
    """The texts that quoted values must stand in."""
    return [
        each.content for each in to_messages(given) if each.role == "user" and each.content is not prompt.ANSWER_NOW
    ]


def _message(number: int, given: object) -> Message:
    match given:
        case {"role": "user" | "assistant" | "system" as role, "content": str(content)}:
            return Message(role, content)
        case {"role": "developer", "content": content}:
            return _message(number, {"role": "system", "content": content})
        case {"role": role, "content": [*parts]} if all(isinstance(part, dict) and "text" in part for part in parts):
            return _message(number, {"role": role, "content": "\n".join(part["text"] for part in parts)})
    raise ContractError(f"Message {number} needs a role (system, user or assistant) and text as its content.")
