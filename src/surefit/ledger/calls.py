"""Storing single calls, in as few statements and pages as may be: a service pays for this on every call."""

import os
import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from surefit.base.jsontext import Json
from surefit.base.problems import Repair
from surefit.exchange import Reply
from surefit.exchange.outcome import Attempt, Outcome
from surefit.job import JobSpec
from surefit.ledger import codec, owners, tasks, writing
from surefit.ledger.records import Pending, Settled

_NEXT_CALL = "SELECT coalesce(max(seq), 0) + 1 FROM sqlite_sequence WHERE name = 'calls'"
_ADD_CALL = "INSERT INTO calls VALUES (?1, ?2, ?3, ?4, ?5, ?1, ?6, CAST(?7 AS TEXT), ?8)"
_TODAY = """SELECT runs.id FROM runs JOIN jobs ON jobs.id = job WHERE task = ? AND kind = 'calls' AND started > ?
    AND family = ? AND settings = ? AND code = ? ORDER BY runs.id DESC"""
_NO_INPUT = codec.StoredInput(b"", "counted", b'""')


@dataclass(slots=True)
class CallRecord:
    """One call made outside a batch."""

    job: JobSpec
    input: Json
    attempts: Sequence[Attempt]
    outcome: Outcome[Json] | None = None
    """As `as_stored` gives it. With none, the call is pending."""
    id: Json = None
    """By default `call-N`."""
    cells: Mapping[str, Json] = field(default_factory=dict)
    """The JSON data of its context."""
    instructions: str = ""
    keeps_text: bool = True
    """False: it is only counted, with no input, reply or value, and is never reviewed."""
    is_alone: bool = False
    """Whether it is an item of its own, which no other call's correction reaches."""
    claim: owners.Claim | None = None
    """What was looked up for it, if anything was."""
    erasures: int | None = None
    """Its task's, as it began. If rows were forgotten since, its examples may be among them, and are not kept."""


class Stored(NamedTuple):
    """Where a call is kept."""

    id: Json
    run: int
    call: int
    row: int


class Day(NamedTuple):
    """Where a job's single calls go on one day."""

    job: JobSpec
    date: str
    task: int
    job_id: int
    run: int


def enter_day(db: sqlite3.Connection, job: JobSpec, date: str, task: int) -> Day:
    job_id = tasks.enter_job(db, job)
    parts = (task, date, tasks.family(job), codec.encode(job.settings), codec.encode(job.code))
    found = db.execute(_TODAY, parts).fetchone()
    run = found[0] if found else writing.add_run(db, task, job_id, job, "calls", writing.Table())
    return Day(job, date, task, job_id, run)


def key_of(job: JobSpec, digest: bytes, id: Json, context: Mapping[str, Json]) -> owners.Key | None:
    """None where no other call can be taken for this one. Without an id, an agent's call is a new deed."""
    if id is None and job.tools and not job.share_corrections:
        return None
    return owners.Key(digest, "" if id is None else codec.id_text(id), codec.context_digest(context))


def add(db: sqlite3.Connection, records: Iterable[tuple[Day, CallRecord]]) -> list[tuple[Stored, CallRecord]]:
    """Enter the calls, with no attempts yet."""
    (first,) = db.execute(_NEXT_CALL).fetchone()
    return [(_add(db, day, record, call), record) for call, (day, record) in enumerate(records, first)]


def _add(db: sqlite3.Connection, day: Day, record: CallRecord, call: int) -> Stored:
    id = f"call-{call}" if record.id is None else record.id
    row_id, input, item, own, cells = codec.id_text(id), _NO_INPUT, None, b"", "{}"
    if record.keeps_text:
        input = codec.encode_input(record.input)
        item = owners.enter(db, day.task, record.claim or _unclaimed(record, input.digest, row_id))
        own, words = codec.encode_instructions(record.instructions)
        if words:
            db.execute("INSERT OR IGNORE INTO instructions VALUES (?, CAST(? AS TEXT))", (own, words))
        cells = codec.encode(record.cells) if record.cells else cells
    db.execute(_ADD_CALL, (call, day.job_id, row_id, input.digest, own, input.kind, input.text, cells))
    sql = "INSERT INTO rows VALUES (NULL, ?, ?, ?, ?, NULL, NULL)"
    return Stored(id, day.run, call, db.execute(sql, (day.run, call, item, codec.encode(id))).lastrowid or 0)


def extend(db: sqlite3.Connection, run: int, records: Iterable[tuple[Stored, CallRecord]]) -> None:
    """Add to a run's calls their records' attempts, and the outcomes of those that have one."""
    added: list[tuple[int, Attempt]] = []
    settled = []
    for stored, record in records:
        record = record if record.keeps_text else _without_texts(record)
        attempts = record.attempts
        if record.erasures is not None and any(each.examples for each in attempts):
            sql = "SELECT erasures FROM tasks JOIN runs ON task = tasks.id WHERE runs.id = ?"
            if db.execute(sql, (run,)).fetchone()[0] != record.erasures:
                attempts = [replace(each, examples=()) for each in attempts]
        added += [(stored.call, attempt) for attempt in attempts]
        if record.outcome:
            correction = record.claim and record.claim.correction
            row = Pending(stored.row, stored.call, stored.id, None, {}, "", tuple(record.attempts), correction)
            settled.append(Settled(row, record.outcome))
    writing.add_attempts(db, run, added)
    writing.settle(db, settled)


def _unclaimed(record: CallRecord, digest: bytes, row_id: str) -> owners.Claim:
    if record.is_alone:
        return owners.Claim(owners.Key(digest, row_id, os.urandom(16)))
    if key := key_of(record.job, digest, record.id, record.cells):
        return owners.unclaimed(record.job, key)
    return owners.Claim(owners.Key(digest, row_id, codec.context_digest(record.cells)))


def _without_texts(record: CallRecord) -> CallRecord:
    """A problem may quote a value or name a private key, so only its reason and code are left."""
    attempts = [
        Attempt(
            each.model,
            each.mode,
            each.max_tokens,
            Reply(stop=each.reply.stop, usage=each.reply.usage),
            each.seconds,
            each.rank,
            problems=codec.bare(each.problems),
            repairs=tuple(Repair(repair.kind, 0) for repair in each.repairs),
            number=each.number,
            question=each.question,
        )
        for each in record.attempts
    ]
    if outcome := record.outcome:
        problems = codec.bare(outcome.problems)
        outcome = Outcome(outcome.status, reason=outcome.reason, problems=problems, attempts=tuple(attempts))
    return replace(record, attempts=attempts, outcome=outcome)
