"""Stored inputs as a person reads them, and documents' texts by the hash of their content."""

from typing import NamedTuple

from surefit.base.errors import ContractError
from surefit.base.jsontext import Json, dumps
from surefit.decide.inputs import input_of
from surefit.exchange import Message
from surefit.ledger import codec
from surefit.ledger.database import Database
from surefit.ledger.migrations import ONCE_TEXT


class StoredText(NamedTuple):
    text: str
    pages: tuple[int, ...] = ()
    """The offset at which each page starts."""
    detail: Json = None
    """Whatever else the reader wants back, such as the boxes of lines."""


def keep_reading(ledger: Database, sha256: str, way: str, reading: StoredText) -> None:
    columns = (sha256, way, *map(codec.encode, reading))
    with ledger.transaction() as db:
        db.execute("INSERT OR REPLACE INTO readings VALUES (NULL, ?, ?, ?, ?, ?)", columns)


def reading(ledger: Database, sha256: str, way: str | None = None) -> StoredText | None:
    """The file as it was read in that `way`, or as it was read last."""
    sql = (
        "SELECT text, pages, detail FROM readings WHERE sha256 = ? AND way = coalesce(?, way) ORDER BY id DESC LIMIT 1"
    )
    for row in ledger.query(sql, (sha256, way)):
        text, pages, detail = map(codec.decode, row)
        return StoredText(text, tuple(pages), detail)
    return None


def once_asked_as_text(ledger: Database, run: int) -> set[int]:
    """A run's rows that are files not yet asked, which release 0.2 sent as markup for the same job."""
    sql = f"""SELECT rows.id FROM rows CROSS JOIN calls AS new ON new.id = call
        WHERE run = ? AND kind = 'file' AND {ONCE_TEXT} AND NOT EXISTS (SELECT 1 FROM attempts WHERE call = new.id)
        AND EXISTS (SELECT 1 FROM calls WHERE (row_id, job, kind) = (new.row_id, new.job, 'text'))"""
    return {row for (row,) in ledger.query(sql, (run,))}


def text_of(ledger: Database, input: Json) -> str:
    """A file's text as it was read last, if it was. A chat has each turn under its role."""
    if isinstance(input, str):
        return input
    if isinstance(input, dict):
        found = reading(ledger, input["sha256"])
        return found.text if found else ""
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
