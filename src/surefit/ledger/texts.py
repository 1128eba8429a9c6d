"""A stored input as a person reads it."""

from surefit.base.errors import ContractError
from surefit.base.jsontext import Json, dumps
from surefit.decide.inputs import input_of, is_file
from surefit.exchange import Message
from surefit.ledger import files
from surefit.ledger.database import Database


def text_of(ledger: Database, input: Json) -> str:
    """A file's text as it was read last, if it was. A chat has each turn under its role."""
    if isinstance(input, str):
        return input
    if is_file(input):
        reading = files.reading(ledger, input["sha256"])
        return reading.text if reading else ""
    return "\n".join(f"{message.role}: {message.content}" for message in turns_of(input))


def example_text(ledger: Database, input: Json) -> str:
    """As a model is shown it in an example, which is a user's turn. So a chat of one such turn is just its text."""
    match [turn for turn in turns_of(input) if turn.role != "system"] if isinstance(input, list) else []:
        case [Message(role="user", content=text)]:
            return text
    return text_of(ledger, input)


def turns_of(chat: Json) -> tuple[Message, ...]:
    try:
        return input_of(chat).messages
    except ContractError:  # a reply given to `surefit parse` may only look like a chat
        return (Message("user", dumps(chat)),)
