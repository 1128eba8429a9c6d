"""Batches that are with a provider. Each is written here before it is sent, so that a crash never sends one twice."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from surefit.base.jsontext import Json
from surefit.ledger import codec, tasks
from surefit.ledger.database import Database
from surefit.ledger.records import Run
from surefit.ledger.store import Ledger, lock_name

_DROP_LINES = "DELETE FROM submitted WHERE submission = ?"
_OTHER_RUNS = """SELECT max(id) FROM runs WHERE kind != 'calls' AND job != ? AND job IN (SELECT job FROM submissions)
    GROUP BY job"""
_AWAITED = "SELECT call FROM submitted JOIN submissions ON key = submission WHERE job = :job"
_IN_RUN = "SELECT call FROM rows WHERE run = :run"
# Calls that agree in all of this have the same request to make next.
_STANDING = """SELECT id, digest, instructions, (
        SELECT group_concat(number || attempts.kind || key || reply || coalesce(uses, ''))
        FROM attempts WHERE call = calls.id
    ) FROM calls"""
_LEFT_THE_RUN = f"{_STANDING} WHERE id IN ({_AWAITED}) AND id NOT IN ({_IN_RUN})"
_NOT_AWAITED = f"{_STANDING} WHERE id IN ({_IN_RUN}) AND id NOT IN ({_AWAITED})"


class Submission(NamedTuple):
    key: str
    """Our own."""
    state: Json
    """How far it got, with the provider's batch and file ids."""


class Line(NamedTuple):
    id: str
    call: int
    request: Json
    """Which attempt it is to become, such as its question and number. None of the input's text."""


def add(ledger: Database, job: int, submission: Submission, lines: Iterable[Line]) -> None:
    encoded = [(submission.key, line.id, line.call, codec.encode(line.request)) for line in lines]
    with ledger.transaction(is_synced=True) as db:
        columns = (submission.key, job, codec.now(), codec.encode(submission.state))
        db.execute("INSERT INTO submissions VALUES (?, ?, ?, ?)", columns)
        db.executemany("INSERT INTO submitted VALUES (?, ?, ?, ?)", encoded)


def update(ledger: Database, submission: Submission, is_collected: bool = False) -> None:
    """Once it `is_collected`, no call waits for it."""
    with ledger.transaction(is_synced=True) as db:
        db.execute("UPDATE submissions SET state = ? WHERE key = ?", (codec.encode(submission.state), submission.key))
        if is_collected:
            db.execute(_DROP_LINES, (submission.key,))


def unfinished(ledger: Database, job: int) -> list[Submission]:
    """Oldest first."""
    found = ledger.query("SELECT key, state FROM submissions WHERE job = ? ORDER BY rowid", (job,))
    return [Submission(key, codec.decode(state)) for key, state in found]


def lines(ledger: Database, key: str) -> list[Line]:
    found = ledger.query("SELECT line, call, request FROM submitted WHERE submission = ? ORDER BY rowid", (key,))
    return [Line(line, call, codec.decode(request)) for line, call, request in found]


def awaited_calls(ledger: Database, job: int) -> set[int]:
    """Those that wait in a provider's batch. To send them another way would pay twice."""
    return {call for (call,) in ledger.query(_AWAITED, {"job": job})}


def drop(ledger: Database, key: str) -> None:
    """Once it is collected, and deleted at the provider."""
    with ledger.transaction() as db:
        db.execute(_DROP_LINES, (key,))
        db.execute("DELETE FROM submissions WHERE key = ?", (key,))


def left_behind(ledger: Ledger, run: Run) -> list[Run]:
    """The latest run of each other job of this task that has batches with a provider, and no process to attend them."""
    others = (ledger.run(id) for (id,) in ledger.query(_OTHER_RUNS, (run.job_id,)))
    return [
        other
        for other in others
        if other.task == run.task and (lock_name(other.job) == lock_name(run.job) or not ledger.is_running(other))
    ]


def take_over(ledger: Ledger, run: Run) -> None:
    """Give a run's rows the lines that went out for them under a shorter list of models, or another id or number."""
    idle = {other.job_id for other in left_behind(ledger, run)}
    if not (idle or unfinished(ledger, run.job_id)):
        return
    ids = {"job": run.job_id, "run": run.id}
    with ledger.transaction() as db:
        shorter = (each.id for each in tasks.siblings(db, run.job, run.job_id) if each.shared_start == each.length)
        for job in idle.intersection(shorter):
            db.execute("UPDATE submissions SET job = ? WHERE job = ?", (run.job_id, job))
        gone = defaultdict[tuple[object, ...], list[int]](list)
        for call, *standing in db.execute(_LEFT_THE_RUN, ids):
            gone[tuple(standing)].append(call)
        heirs = {}
        for call, *standing in db.execute(_NOT_AWAITED, ids) if gone else ():
            if alike := gone.get(tuple(standing)):
                heirs[alike.pop()] = call
        lines = db.execute("SELECT rowid, call FROM submitted").fetchall()
        moves = ((heirs[call], line) for line, call in lines if call in heirs)
        db.executemany("UPDATE submitted SET call = ? WHERE rowid = ?", moves)
