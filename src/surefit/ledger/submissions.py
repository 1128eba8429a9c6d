"""Batches that are with a provider. Each is written here before it is sent, so that a crash never sends one twice."""

from collections.abc import Iterable
from typing import NamedTuple

from surefit.base.jsontext import Json
from surefit.ledger import codec
from surefit.ledger.database import Database


class Submission(NamedTuple):
    key: str
    """Our own."""
    state: Json
    """How far it got, with the provider's batch and file ids."""


class Line(NamedTuple):
    id: str
    call: int
    request: Json
    """Which attempt it is to become, such as its part and number. None of the input's text."""


def add(ledger: Database, job: int, submission: Submission, lines: Iterable[Line]) -> None:
    """Returns once it is on the disk: a power cut must not lose the only trace of what is about to be paid for."""
    encoded = [(submission.key, line.id, line.call, codec.encode(line.request)) for line in lines]
    with ledger.connection() as db:
        db.execute("PRAGMA synchronous = FULL")
        try:
            with ledger.transaction():
                columns = (submission.key, job, codec.now(), codec.encode(submission.state))
                db.execute("INSERT INTO submissions VALUES (?, ?, ?, ?)", columns)
                db.executemany("INSERT INTO submitted VALUES (?, ?, ?, ?)", encoded)
        finally:
            db.execute("PRAGMA synchronous = NORMAL")


def update(ledger: Database, submission: Submission) -> None:
    ledger.query("UPDATE submissions SET state = ? WHERE key = ?", (codec.encode(submission.state), submission.key))


def unfinished(ledger: Database, job: int) -> list[Submission]:
    """Oldest first."""
    found = ledger.query("SELECT key, state FROM submissions WHERE job = ? ORDER BY rowid", (job,))
    return [Submission(key, codec.decode(state)) for key, state in found]


def lines(ledger: Database, key: str) -> list[Line]:
    found = ledger.query("SELECT line, call, request FROM submitted WHERE submission = ? ORDER BY rowid", (key,))
    return [Line(line, call, codec.decode(request)) for line, call, request in found]


def drop(ledger: Database, key: str) -> None:
    """Once its replies are stored as attempts, and its files are deleted."""
    with ledger.transaction() as db:
        db.execute("DELETE FROM submitted WHERE submission = ?", (key,))
        db.execute("DELETE FROM submissions WHERE key = ?", (key,))
