"""Attempts in and out, with each example that they were shown stored once."""

import sqlite3
from collections.abc import Iterable, Iterator

from surefit.exchange.outcome import Attempt, Example
from surefit.ledger import codec

_ADD = f"INSERT OR IGNORE INTO attempts VALUES ({', '.join('?' * 23)})"
_SHOWN = """SELECT text, expected FROM json_each(?) AS shown CROSS JOIN examples ON examples.id = shown.value
    ORDER BY shown.key"""


def add(db: sqlite3.Connection, run: int, attempts: Iterable[tuple[int, Attempt]]) -> None:
    """Each with its call. One whose number the call already has is left as it was."""
    encoded = [
        codec.encode_attempt(run, call, attempt, [_enter_example(db, each) for each in attempt.examples])
        for call, attempt in attempts
    ]
    db.executemany(_ADD, encoded)


def read(db: sqlite3.Connection, sql: str, *parameters: object) -> Iterator[tuple[int, Attempt]]:
    """The attempts that a query selects, each with its call. An example that was forgotten is left out."""
    for row in db.execute(sql, parameters):
        shown = db.execute(_SHOWN, (row["examples"],)) if row["examples"] else ()
        yield row["call"], codec.decode_attempt(row, tuple(Example(*map(codec.decode, each)) for each in shown))


def _enter_example(db: sqlite3.Connection, example: Example) -> int:
    text, expected = codec.encode(example.text), codec.encode(example.expected)
    digest = codec.digest(text + expected)
    if known := db.execute("SELECT id FROM examples WHERE digest = ?", (digest,)).fetchone():
        return int(known["id"])
    return db.execute("INSERT INTO examples VALUES (NULL, ?, ?, ?)", (digest, text, expected)).lastrowid or 0
