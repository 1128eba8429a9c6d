"""Documents by the hash of their content: where each lies, and its text as it was read."""

import hashlib
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from surefit.base.jsontext import Json
from surefit.ledger import codec
from surefit.ledger.database import Database


class Reading(NamedTuple):
    text: str
    pages: tuple[int, ...] = ()
    """The offset at which each page starts."""
    detail: Json = None
    """Whatever else the reader wants back, such as the boxes of lines."""


def keep(
    ledger: Database, sha256: str, *, path: str | PathLike[str] | None = None, content: bytes | None = None
) -> None:
    """Note where a file lies, or keep the bytes of one that has no path."""
    sql = """INSERT INTO files VALUES (?1, ?2, ?3)
        ON CONFLICT (sha256) DO UPDATE SET path = coalesce(?2, path), content = coalesce(content, ?3)"""
    ledger.query(sql, (sha256, path and codec.encode(str(Path(path).resolve())), content))


def content(ledger: Database, sha256: str) -> bytes | None:
    """None if the file has since been moved or changed."""
    for path, kept in ledger.query("SELECT path, content FROM files WHERE sha256 = ?", (sha256,)):
        with suppress(OSError):
            data: bytes = Path(codec.decode(path)).read_bytes() if kept is None else kept
            if hashlib.sha256(data).hexdigest() == sha256:
                return data
    return None


def keep_reading(ledger: Database, sha256: str, way: str, reading: Reading) -> None:
    ledger.query(
        "INSERT OR REPLACE INTO readings VALUES (NULL, ?, ?, ?, ?, ?)", (sha256, way, *map(codec.encode, reading))
    )


def reading(ledger: Database, sha256: str, way: str | None = None) -> Reading | None:
    """The file as it was read in that `way`, or as it was read last."""
    sql = (
        "SELECT text, pages, detail FROM readings WHERE sha256 = ? AND way = coalesce(?, way) ORDER BY id DESC LIMIT 1"
    )
    for row in ledger.query(sql, (sha256, way)):
        text, pages, detail = map(codec.decode, row)
        return Reading(text, tuple(pages), detail)
    return None
