"""Documents' texts as they were read, by the hash of their content."""

from typing import NamedTuple

from surefit.base.jsontext import Json
from surefit.ledger import codec
from surefit.ledger.database import Database


class StoredText(NamedTuple):
    text: str
    pages: tuple[int, ...] = ()
    """The offset at which each page starts."""
    detail: Json = None
    """Whatever else the reader wants back, such as the boxes of lines."""


def keep_reading(ledger: Database, sha256: str, way: str, reading: StoredText) -> None:
    ledger.query(
        "INSERT OR REPLACE INTO readings VALUES (NULL, ?, ?, ?, ?, ?)", (sha256, way, *map(codec.encode, reading))
    )


def reading(ledger: Database, sha256: str, way: str | None = None) -> StoredText | None:
    """The file as it was read in that `way`, or as it was read last."""
    sql = (
        "SELECT text, pages, detail FROM readings WHERE sha256 = ? AND way = coalesce(?, way) ORDER BY id DESC LIMIT 1"
    )
    for row in ledger.query(sql, (sha256, way)):
        text, pages, detail = map(codec.decode, row)
        return StoredText(text, tuple(pages), detail)
    return None
