"""Entering runs, attempts and outcomes, and reading them back."""

import io
import sqlite3
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from surefit.base.errors import ContractError
from surefit.base.jsontext import Json, encodable
from surefit.corrections import Correction
from surefit.exchange.outcome import Attempt, Outcome, Status
from surefit.job import JobSpec
from surefit.ledger import codec, staging, tasks
from surefit.ledger import codec as stored_attempts
from surefit.ledger.database import Database
from surefit.ledger.records import Carried, Ending, Entry, Pending, Run, Scored, Settled

_PAGE = 256  # rows read at a time, so that memory does not grow with the run

_RUNS = """SELECT runs.*, fingerprint, schema, prompt, models, traits, name, is_named
    FROM runs JOIN jobs ON jobs.id = job JOIN tasks ON tasks.id = task"""
_CORRECTIONS = """SELECT items.id, reviews.id, value, schema, fingerprint FROM items
    JOIN reviews ON reviews.id = review AND action = 'resolved' JOIN jobs ON jobs.id = job"""
_NEXT_CALL = "SELECT coalesce(max(seq), 0) + 1 FROM sqlite_sequence WHERE name = 'calls'"
_ADD_OUTCOME = f"INSERT OR IGNORE INTO outcomes VALUES ({', '.join('?' * 12)})"
_ADD_VERDICT = """INSERT OR IGNORE INTO verdicts SELECT ?1, number, ?4, ?5, ?6 FROM attempts
    WHERE call = ?2 AND number = ?3 AND (repairs, problems, data) IS NOT (?4, ?5, ?6)"""

_CARRIABLE = f"""CREATE TEMP TABLE carried AS SELECT * FROM (
        SELECT id AS new, (
            SELECT max(old.id) FROM rows AS old JOIN outcomes ON row = old.id JOIN runs ON runs.id = old.run
            WHERE old.call = rows.call AND judge = :judge AND {codec.ACCEPTED} AND review ISNULL
        ) AS old FROM rows WHERE run = :run AND NOT EXISTS (SELECT 1 FROM outcomes WHERE row = rows.id)
        AND item NOT IN (SELECT item FROM decisions WHERE action = 'resolved')
    ) WHERE old NOTNULL"""
_CARRY = (
    """INSERT INTO outcomes SELECT new, status, reason, attempts, numbers, review, least_confidence, problems, value,
        data, spans, confidence FROM carried CROSS JOIN outcomes ON row = old""",
    "INSERT INTO verdicts SELECT new, number, repairs, problems, data FROM carried CROSS JOIN verdicts ON row = old",
)
_CARRIED = """SELECT status, count(*), sum(status = 'first_pass' AND EXISTS (
        SELECT 1 FROM run_attempts WHERE row = new AND repairs NOTNULL AND uses ISNULL
    )) FROM carried CROSS JOIN outcomes ON row = old GROUP BY status"""


class _Day(NamedTuple):
    """The run of a job's single calls on one day."""

    job: JobSpec
    date: str
    task: int
    job_id: int
    run: int


class Ledger(Database):
    """`Ledger(path)` opens the file, or creates it unless `create=False`. `Ledger()` lives in memory."""

    _today: _Day | None = None
    """Where the last single call went. An extractor's next one goes there too, and need not look it up."""

    def record(
        self,
        job: JobSpec,
        input: Json,
        attempts: Sequence[Attempt],
        outcome: Outcome[Json] | None = None,
        *,
        id: Json = None,
        cells: Mapping[str, Json] | None = None,
        instructions: str = "",
        correction: Correction | None = None,
    ) -> Json:
        """Keep one call made outside a batch; with no outcome it is pending. Gives its id, by default `call-N`."""
        (digest, text), context = codec.encode_input(input), codec.encode(dict(cells or {}))
        own, words = codec.encode_instructions(instructions)
        with self.transaction() as db:
            today = self._known_day(job) or _enter_day(db, job)
            task, job_id, run = today.task, today.job_id, today.run
            (call,) = db.execute(_NEXT_CALL).fetchone()
            id = f"call-{call}" if id is None else id
            if words:
                db.execute("INSERT OR IGNORE INTO instructions VALUES (?, CAST(? AS TEXT))", (own, words))
            db.execute("INSERT OR IGNORE INTO items (task, digest) VALUES (?, ?)", (task, digest))
            columns = (call, job_id, codec.id_text(id), digest, own, call, text, context)
            db.execute("INSERT INTO calls VALUES (?, ?, ?, ?, ?, ?, CAST(? AS TEXT), ?)", columns)
            sql = "INSERT INTO rows SELECT NULL, ?, ?, id, ?, NULL, NULL FROM items WHERE task = ? AND digest = ?"
            row = db.execute(sql, (run, call, codec.encode(id), task, digest)).lastrowid or 0
            stored_attempts.add(db, run, ((call, attempt) for attempt in attempts))
            if outcome:
                pending = Pending(row, call, id, input, attempts=tuple(attempts), correction=correction)
                _settle(db, [Settled(pending, outcome)])
            db.execute("UPDATE runs SET total = total + 1, updated = ? WHERE id = ?", (codec.now(), run))
        self._today = today  # only now is it committed
        return id

    def correction(self, job: JobSpec, input: Json) -> Correction | None:
        """The one that stands for an input under the job's task."""
        digest, _ = codec.encode_input(input)
        with self.connection() as db:
            task = today.task if (today := self._known_day(job)) else tasks.find_task(db, job)
            found = _corrections(db, job, "task = ? AND digest = ?", task, digest)
        return next(iter(found.values()), None)

    def _known_day(self, job: JobSpec) -> _Day | None:
        today = self._today
        return today if today and today.job is job and today.date == codec.now()[:10] else None

    def start_run(
        self,
        job: JobSpec,
        inputs: Iterable[staging.Incoming],
        source: str = "",
        id_column: str = "id",
        *,
        instructions: Callable[[dict[str, Json]], str] | None = None,
        judge: str = "",
    ) -> Run:
        """Enter all of a batch's rows as pending, or none if the input turns out to be wrong.

        `instructions` makes a row's own from its cells. `judge` is all that decides a verdict: see `carry_over`.
        """
        kind = "trial" if job.trial else "batch"
        with tempfile.TemporaryFile() if self.path else io.BytesIO() as scratch:
            spooled = staging.spool(inputs, instructions, scratch)
            with self.connection() as db:
                staging.stage(db, spooled)
                with self.transaction():
                    task, job_id = tasks.enter_task(db, job), tasks.enter_job(db, job)
                    run = _enter_run(db, task, job_id, job, kind, source, spooled.columns, spooled.total, judge)
                    staging.enter(db, task, job_id, run, tasks.shorter_jobs(db, job), id_column not in spooled.columns)
        return self.run(run)

    def carry_over(self, run: int) -> Carried:
        """Settle, without reading them, the uncorrected rows that a run with the same `judge` accepted."""
        with self.transaction() as db:
            (judge,) = db.execute("SELECT nullif(judge, '') FROM runs WHERE id = ?", (run,)).fetchone()
            if not db.execute("SELECT 1 FROM runs WHERE judge = ? AND id != ?", (judge, run)).fetchone():
                return Carried(Counter(), 0)
            db.execute(_CARRIABLE, {"run": run, "judge": judge})
            for statement in _CARRY:
                db.execute(statement)
            counts = db.execute(_CARRIED).fetchall()
            db.execute("DROP TABLE carried")
        return Carried(Counter({Status(status): count for status, count, _ in counts}), sum(row[2] for row in counts))

    def pending_rows(self, run: int) -> Iterator[Pending]:
        """A run's rows that have no outcome yet, in input order."""
        started = self.run(run)
        sql = (
            "SELECT row, call, item, given_id, input, cells, instructions FROM entries WHERE run = ? AND status ISNULL"
        )
        for page in self.pages(sql, run):
            attempts = self.attempts_by_call(row["call"] for row in page)
            items = codec.encode([row["item"] for row in page if started.kind != "trial"])
            with self.connection() as db:
                corrections = _corrections(db, started.job, "items.id IN (SELECT value FROM json_each(?))", items)
            for row, call, item, *texts in page:
                id, input, cells, instructions = map(codec.decode, texts)
                yield Pending(
                    row, call, id, input, cells, instructions or "", tuple(attempts[call]), corrections.get(item)
                )

    def attempts_by_call(self, calls: Iterable[int]) -> defaultdict[int, list[Attempt]]:
        """All that were ever made for each, by number."""
        sql = "SELECT * FROM attempts WHERE call IN (SELECT value FROM json_each(?)) ORDER BY call, number"
        attempts, wanted = defaultdict(list), codec.encode(list(calls))
        with self.connection() as db:
            for call, attempt in stored_attempts.read(db, sql, wanted):
                attempts[call].append(attempt)
        return attempts

    def append_attempts(self, run: int, attempts: Iterable[tuple[int, Attempt]]) -> None:
        """Each with its call, as paid for by `run`. Once this returns, they survive a killed process."""
        with self.transaction() as db:
            stored_attempts.add(db, run, attempts)

    def settle(self, run: int, rows: Iterable[Settled]) -> None:
        """Give rows their outcomes, whose attempts must be stored already."""
        with self.transaction() as db:
            _settle(db, rows)
            db.execute("UPDATE runs SET updated = ? WHERE id = ?", (codec.now(), run))

    def end_run(self, run: int, ending: Ending, score: Scored | None = None) -> None:
        parts = (codec.encode(ending._asdict()), score and codec.encode(score._asdict()))
        self.query("UPDATE runs SET ending = ?, score = ?, updated = ? WHERE id = ?", (*parts, codec.now(), run))

    def run(self, id: int | None = None) -> Run:
        """The run of that number, or the latest."""
        if id is None:
            found = self.query(f"{_RUNS} ORDER BY kind = 'trial', updated DESC, runs.id DESC LIMIT 1")
        else:
            found = self.query(f"{_RUNS} WHERE runs.id = ?", (id,))
        if not found:
            raise ContractError(f"the ledger {self.path} has no run" + ("s yet" if id is None else f" {id}"))
        return codec.decode_run(found[0])

    def runs(self) -> list[Run]:
        """Oldest first."""
        return [codec.decode_run(row) for row in self.query(f"{_RUNS} ORDER BY runs.id")]

    def is_running(self, run: Run) -> bool:
        """Whether some process is still at work on a batch. Runs of one job take turns, under `lock_name`."""
        later = self.query("SELECT 1 FROM runs WHERE job = ? AND kind != 'calls' AND id > ?", (run.job_id, run.id))
        return run.kind != "calls" and not (run.ending or later) and self.is_locked(lock_name(run.job))

    def entries(self, run: int, status: Status | None = None) -> Iterator[Entry]:
        """A run's rows in input order: all, or those of one status."""
        for page in self.pages(
            "SELECT * FROM entries WHERE run = ? AND (? IS NULL OR status = ?)", run, status, status
        ):
            yield from map(codec.decode_entry, page)

    def attempts_of(self, entry: Entry) -> tuple[Attempt, ...]:
        """Those on which an entry's outcome rests, as its run judged them. For a pending entry, all so far."""
        with self.connection() as db:
            found = stored_attempts.read(db, "SELECT * FROM run_attempts WHERE row = ? ORDER BY number", entry.row)
            by_number = {attempt.number: attempt for _, attempt in found}
        return tuple(by_number[number] for number in (entry.numbers if entry.status else by_number))

    def pages(self, sql: str, *parameters: Any) -> Iterator[list[sqlite3.Row]]:
        """A query that ends in a WHERE clause, in order of its column `row`. Between pages nothing is held."""
        after = 0
        while page := self.query(f"{sql} AND row > ? ORDER BY row LIMIT {_PAGE}", (*parameters, after)):
            yield page
            after = page[-1]["row"]


def lock_name(job: JobSpec) -> str:
    return job.fingerprint[-12:]


def _corrections(db: sqlite3.Connection, job: JobSpec, where: str, *parameters: Any) -> dict[int, Correction]:
    """By item."""
    return {
        item: Correction(review, codec.decode(value), codec.decode(schema), fingerprint != job.fingerprint)
        for item, review, value, schema, fingerprint in db.execute(f"{_CORRECTIONS} WHERE {where}", parameters)
    }


def _settle(db: sqlite3.Connection, rows: Iterable[Settled]) -> None:
    outcomes, verdicts = [], []
    for pending, outcome in rows:
        outcomes.append(codec.encode_outcome(pending.row, outcome, pending.correction and pending.correction.review))
        known = {attempt.number: _verdict(attempt) for attempt in pending.attempts}
        for attempt in outcome.attempts:
            if known.get(attempt.number) != _verdict(attempt):
                verdicts.append((pending.row, pending.call, attempt.number, *codec.encode_verdict(attempt)))
    db.executemany(_ADD_OUTCOME, outcomes)
    db.executemany(_ADD_VERDICT, verdicts)


def _verdict(attempt: Attempt) -> tuple[object, ...]:
    return attempt.repairs, attempt.problems, attempt.data


def _enter_run(
    db: sqlite3.Connection,
    task: int,
    job_id: int,
    job: JobSpec,
    kind: str,
    source: str = "",
    columns: Sequence[str] = (),
    total: int = 0,
    judge: str = "",
) -> int:
    parts = (codec.encode(job.settings), codec.encode(job.code), encodable(source), codec.encode(columns))
    values = (job_id, task, kind, *parts, total, codec.now(), codec.now(), judge)
    return (
        db.execute("INSERT INTO runs VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, NULL, NULL)", values).lastrowid or 0
    )


def _enter_day(db: sqlite3.Connection, job: JobSpec) -> _Day:
    date, task, job_id = codec.now()[:10], tasks.enter_task(db, job), tasks.enter_job(db, job)
    found = db.execute(
        """SELECT id FROM runs WHERE job = ? AND task = ? AND kind = 'calls' AND settings = ? AND code = ?
            AND started > ? ORDER BY id DESC""",
        (job_id, task, codec.encode(job.settings), codec.encode(job.code), date),
    ).fetchone()
    return _Day(job, date, task, job_id, found["id"] if found else _enter_run(db, task, job_id, job, "calls"))
