"""The writes that batches and single calls share: runs, attempts and outcomes."""

import sqlite3
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from surefit.base.jsontext import encodable
from surefit.exchange.outcome import Attempt, Example
from surefit.job import JobSpec
from surefit.ledger import codec
from surefit.ledger.records import Settled

_ADD_RUN = "INSERT INTO runs VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, NULL, NULL, ?, ?)"
_ADD_ATTEMPT = f"INSERT OR IGNORE INTO attempts VALUES ({', '.join('?' * 25)})"
_ADD_OUTCOME = f"INSERT OR IGNORE INTO outcomes VALUES ({', '.join('?' * 16)})"
_ADD_VERDICT = """INSERT OR IGNORE INTO verdicts SELECT ?1, number, ?4, ?5, ?6 FROM attempts
    WHERE call = ?2 AND number = ?3 AND (repairs, problems, data) IS NOT (?4, ?5, ?6)"""


class Table(NamedTuple):
    """What a run knows of its input."""

    source: str = ""
    columns: Sequence[str] = ()
    total: int = 0
    has_ids: bool = True


def add_run(
    db: sqlite3.Connection,
    task: int,
    job_id: int,
    job: JobSpec,
    kind: str,
    table: Table,
    judge: str = "",
    is_scored: bool = False,
) -> int:
    parts = (codec.encode(job.settings), codec.encode(job.code), encodable(table.source), codec.encode(table.columns))
    values = (job_id, task, kind, *parts, table.total, codec.now(), codec.now(), judge, table.has_ids, is_scored)
    return db.execute(_ADD_RUN, values).lastrowid or 0


def add_attempts(db: sqlite3.Connection, run: int, attempts: Iterable[tuple[int, Attempt]]) -> None:
    """Each with its call. One whose number the call already has is left as it was."""
    now = codec.now()
    encoded = [
        codec.encode_attempt(run, call, now, attempt, [_enter_example(db, each) for each in attempt.examples])
        for call, attempt in attempts
    ]
    db.executemany(_ADD_ATTEMPT, encoded)


def settle(db: sqlite3.Connection, rows: Iterable[Settled]) -> None:
    outcomes, verdicts = [], []
    for pending, outcome in rows:
        outcomes.append(codec.encode_outcome(pending.row, outcome, pending.correction and pending.correction.review))
        known = {attempt.number: attempt for attempt in pending.attempts}
        for attempt in outcome.attempts:
            if not (first := known.get(attempt.number)) or _verdict(first) != _verdict(attempt):
                verdicts.append((pending.row, pending.call, attempt.number, *codec.encode_verdict(attempt)))
    db.executemany(_ADD_OUTCOME, outcomes)
    if verdicts:
        db.executemany(_ADD_VERDICT, verdicts)


def _verdict(attempt: Attempt) -> tuple[object, ...]:
    return attempt.repairs, attempt.problems, attempt.data


def _enter_example(db: sqlite3.Connection, example: Example) -> int:
    """Each example is stored once, however many attempts were shown it."""
    text, expected = codec.encode(example.text), codec.encode(example.expected)
    digest = codec.digest(text + expected)
    if known := db.execute("SELECT id FROM examples WHERE digest = ?", (digest,)).fetchone():
        return int(known["id"])
    return db.execute("INSERT INTO examples VALUES (NULL, ?, ?, ?)", (digest, text, expected)).lastrowid or 0
