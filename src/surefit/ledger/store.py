"""Entering runs, attempts and outcomes, and reading them back."""

import io
import sqlite3
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

from surefit.base.errors import ContractError
from surefit.base.jsontext import Json
from surefit.exchange.outcome import Attempt, Outcome, Status
from surefit.job import JobSpec
from surefit.ledger import calls, codec, owners, staging, tasks, writing
from surefit.ledger.calls import CallRecord, Stored
from surefit.ledger.database import Database
from surefit.ledger.records import Carried, Ending, Entry, Pending, Run, Scored, Settled
from surefit.ledger.staging import Cells

_PAGE = 256  # rows read at a time, so that memory does not grow with the run
_MOST_DAYS = 64  # jobs remembered; a service may have a new schema for each call

_RUNS = """SELECT runs.*, jobs.id AS job_id, fingerprint, schema, prompt, models, traits, name, is_named
    FROM runs JOIN jobs ON jobs.id = coalesce(:job, job) JOIN tasks ON tasks.id = task"""
_TOUCH = "UPDATE runs SET updated = ? WHERE id = ?"
_TWINS = f"""SELECT own.id, other.job, other.id FROM (
        SELECT calls.id, digest, instructions, {staging.PLACE} AS place
        FROM rows CROSS JOIN calls ON calls.id = call WHERE run = :run
    ) AS own JOIN (
        SELECT max(id) AS id, job, digest, instructions, {staging.PLACE} AS place FROM calls
        WHERE job IN (SELECT value FROM json_each(:jobs)) AND single = 0
        AND EXISTS (SELECT 1 FROM attempts WHERE call = calls.id) GROUP BY job, digest, instructions, place
    ) AS other USING (digest, instructions, place) ORDER BY other.job DESC"""

# A text that starts with a letter or a digit is not blank.
_IS_NEW = """input GLOB '"[0-9A-Za-z一-龥]*' AND NOT EXISTS (SELECT 1 FROM attempts WHERE attempts.call = entries.call)
    AND (SELECT coalesce(review, suggested) FROM items WHERE id = item) ISNULL"""

_CARRIABLE = f"""CREATE TEMP TABLE carried AS SELECT * FROM (
        SELECT id AS new, (
            SELECT max(old.id) FROM rows AS old JOIN outcomes ON row = old.id JOIN runs ON runs.id = old.run
            WHERE old.call = rows.call AND judge = :judge AND {codec.ACCEPTED} AND review ISNULL
        ) AS old FROM rows WHERE run = :run AND NOT EXISTS (SELECT 1 FROM outcomes WHERE row = rows.id)
        AND NOT EXISTS (
            SELECT 1 FROM items JOIN reviews ON reviews.id = coalesce(review, suggested)
            WHERE items.id = rows.item AND action = 'resolved' AND :is_corrected
        )
    ) WHERE old NOTNULL"""
_CARRY = (
    """INSERT INTO outcomes SELECT new, status, reason, attempts, numbers, review, least_confidence, problems, value,
        data, spans, confidence, unread, NULL, NULL, NULL FROM carried CROSS JOIN outcomes ON row = old""",
    "INSERT INTO verdicts SELECT new, number, repairs, problems, data FROM carried CROSS JOIN verdicts ON row = old",
)
_CARRIED = """SELECT status, count(*), sum(status = 'first_pass' AND EXISTS (
        SELECT 1 FROM run_attempts WHERE row = new AND repairs NOTNULL AND uses ISNULL
    )) FROM carried CROSS JOIN outcomes ON row = old GROUP BY status"""


class Revision(NamedTuple):
    """How often a task's corrections may have changed, and how often that was by forgetting."""

    changes: int = 0
    erasures: int = 0


class _Twin(NamedTuple):
    call: int
    ranks: dict[int, int]
    """Its models' ranks in the other call's list."""


class Ledger(Database):
    """`Ledger(path)` opens the file, or creates it unless `create=False`. `Ledger()` lives in memory."""

    @cached_property
    def _days(self) -> dict[int, calls.Day]:
        """By the `id` of a job, where its last single call went. The next goes there too, and need not look it up."""
        return {}

    def record(
        self, job: JobSpec, input: Json, attempts: Sequence[Attempt], outcome: Outcome[Json] | None = None, **more: Any
    ) -> Json:
        """Keep one call made outside a batch, and give its id. The arguments are those of `CallRecord`."""
        return self.record_many([CallRecord(job, input, attempts, outcome, **more)])[0]

    def record_many(self, records: Iterable[CallRecord]) -> list[Json]:
        """Keep single calls in one transaction, and give their ids."""
        return [each.id for each in self.add_calls(records)]

    def add_calls(self, records: Iterable[CallRecord], waits: bool = True) -> list[Stored]:
        now, dated, by_run = codec.now(), [], defaultdict(list)
        entered: dict[int, calls.Day] = {}
        with self.transaction(waits) as db:
            for record in records:
                day = entered.get(key := id(record.job)) or self._days.get(key)
                if not day or day.date != now[:10]:
                    task = tasks.enter_task(db, record.job, self.folder)
                    day = entered[key] = calls.enter_day(db, record.job, now[:10], task)
                dated.append((day, record))
            for place, record in (added := calls.add(db, dated)):
                by_run[place.run].append((place, record))
            for run, own in by_run.items():
                calls.extend(db, run, own)
                db.execute("UPDATE runs SET total = total + ?, updated = ? WHERE id = ?", (len(own), now, run))
        if entered:  # only now are they committed
            self._days = (self._days if len(self._days) < _MOST_DAYS else {}) | dict(list(entered.items())[:_MOST_DAYS])
        return [place for place, _ in added]

    def extend_call(self, stored: Stored, record: CallRecord, waits: bool = True) -> None:
        """Add to a pending single call the attempts that it lacks, and its outcome. One that was forgotten stays so."""
        with self.transaction(waits) as db:
            if db.execute("SELECT 1 FROM rows WHERE id = ?", (stored.row,)).fetchone():
                calls.extend(db, stored.run, [(stored, record)])
                db.execute(_TOUCH, (codec.now(), stored.run))

    def look_up(
        self, job: JobSpec, key: Callable[[], owners.Key | None], waits: bool = True
    ) -> tuple[Revision, owners.Claim | None]:
        """What reviewers have left for a single call. Its `key` is worked out only if the task has any decision."""
        with self.connection(waits) as db:
            task = day.task if (day := self._days.get(id(job))) else tasks.find_task(db, job, self.folder)
            revision = Revision(
                *db.execute("SELECT revision, erasures FROM tasks WHERE id = ?", (task,)).fetchone() or ()
            )
            if task and revision.changes and not job.trial and (found := key()):
                return revision, owners.claim(db, task, job, found)
        return revision, None

    def start_run(
        self,
        job: JobSpec,
        inputs: Iterable[staging.Incoming],
        source: str = "",
        id_column: str = "id",
        *,
        instructions: Callable[[Cells], str] | None = None,
        judge: str = "",
        context: Callable[[Cells], Cells] | None = None,
        is_scored: bool = False,
        has_replies: bool = False,
    ) -> Run:
        """Enter all of a batch's rows as pending, or none if the input turns out to be wrong.

        `instructions` makes a row's own from its cells. `judge` is all that decides a verdict: see `carry_over`.
        `context` picks the cells that a correction depends on, in place of `cells_that_count`. A run that `is_scored`
        asks the model even for the rows that are corrected. One that `has_replies` got them with its rows.
        """
        context = None if job.share_corrections else context or staging.cells_that_count(job, id_column, has_replies)
        with tempfile.TemporaryFile() if self.path else io.BytesIO() as scratch:
            spooled = staging.spool(inputs, job, instructions, context, scratch)
            has_ids, kind = id_column in spooled.columns, "trial" if job.trial else "batch"
            with self.connection() as db:
                staging.stage(db, spooled, has_ids and not job.share_corrections)
                with self.transaction():
                    ids = tasks.enter_task(db, job, self.folder), tasks.enter_job(db, job)
                    table = writing.Table(source, spooled.columns, spooled.total, has_ids)
                    run = self.run(writing.add_run(db, *ids, job, kind, table, judge, is_scored))
                    staging.enter(db, replace(run, job=job), context)
        return run

    def lookalikes(self, run: Run) -> int:
        """How many of a run's rows have the input of a corrected one, and do not get its correction."""
        with self.connection() as db:
            return 0 if run.kind == "trial" else owners.lookalikes(db, run.task_id, run.id)

    def carry_over(self, run: int) -> Carried:
        """Settle, without reading them, the uncorrected rows that a run with the same `judge` accepted."""
        with self.transaction() as db:
            judge, kind = db.execute("SELECT nullif(judge, ''), kind FROM runs WHERE id = ?", (run,)).fetchone()
            if not db.execute("SELECT 1 FROM runs WHERE judge = ? AND id != ?", (judge, run)).fetchone():
                return Carried(Counter(), 0)
            db.execute(_CARRIABLE, {"run": run, "judge": judge, "is_corrected": kind != "trial"})
            for statement in _CARRY:
                db.execute(statement)
            counts = db.execute(_CARRIED).fetchall()
            db.execute("DROP TABLE carried")
        return Carried(Counter({Status(status): count for status, count, _ in counts}), sum(row[2] for row in counts))

    def pending_rows(self, run: int, skips_new: bool = False) -> Iterator[Pending]:
        """A run's rows that have no outcome yet, in input order. With `skips_new`, less those that are plainly new."""
        started = self.run(run)
        twins = {} if started.job.tools else self._twins(started)  # an agent's tools would run again on a spare reply
        sql = (
            "SELECT row, call, item, given_id, input, cells, instructions FROM entries WHERE run = ? AND status ISNULL"
        )
        for page in self.pages(f"{sql} AND NOT ({_IS_NEW})" if skips_new and not twins else sql, run):
            attempts = self.attempts_by_call(row["call"] for row in page)
            spare = self._spare({row["call"]: twins.get(row["call"], []) for row in page}) if twins else {}
            with self.connection() as db:
                corrections = owners.of_items(db, started.job, (row["item"] for row in page if started.kind != "trial"))
            for row, call, item, *texts in page:
                id, input, cells, instructions = map(codec.decode, texts)
                if correction := corrections.get(item):
                    correction = correction._replace(must_ask=started.is_scored, was_asked=bool(attempts[call]))
                stored = tuple(attempts[call]), correction, spare.get(call, ())
                yield Pending(row, call, id, input, cells, instructions or "", *stored)

    def _twins(self, run: Run) -> dict[int, list[_Twin]]:
        """For each of a run's calls, the same call under other lists of models, the latest first."""
        with self.connection() as db:
            if not (ranks := {each.id: each.ranks for each in tasks.siblings(db, run.job, run.job_id)}):
                return {}
            twins = defaultdict(list)
            names = {"run": run.id, "has_ids": run.has_ids, "jobs": codec.encode(list(ranks))}
            for call, job, other in db.execute(_TWINS, names):
                twins[call].append(_Twin(other, ranks[job]))
        return twins

    def _spare(self, twins: dict[int, list[_Twin]]) -> dict[int, tuple[Attempt, ...]]:
        """By call, each model's replies from the latest twin in which that model answered."""
        attempts = self.attempts_by_call(twin.call for each in twins.values() for twin in each)
        spare = dict.fromkeys(twins, tuple[Attempt, ...]())
        for call, others in twins.items():
            for other, ranks in others:
                taken = {(each.rank, each.question, each.reading) for each in spare[call]}
                spare[call] += tuple(
                    replace(each, rank=ranks[each.rank])
                    for each in attempts[other]
                    if each.rank in ranks and each.reply.stop.is_about_input
                    if (ranks[each.rank], each.question, each.reading) not in taken
                )
        return spare

    def attempts_by_call(self, numbers: Iterable[int]) -> defaultdict[int, list[Attempt]]:
        """All that were ever made for each, by number."""
        sql = "SELECT * FROM attempts WHERE call IN (SELECT value FROM json_each(?)) ORDER BY call, number"
        attempts, wanted = defaultdict(list), codec.encode(list(numbers))
        with self.connection() as db:
            for call, attempt in codec.read_attempts(db, sql, wanted):
                attempts[call].append(attempt)
        return attempts

    def append_attempts(self, run: int, attempts: Iterable[tuple[int, Attempt]]) -> None:
        """Each with its call, as paid for by `run`. Once this returns, they survive a killed process."""
        with self.transaction() as db:
            writing.add_attempts(db, run, attempts)

    def settle(self, run: int, rows: Iterable[Settled]) -> None:
        """Give rows their outcomes, whose attempts must be stored already."""
        with self.transaction() as db:
            writing.settle(db, rows)
            db.execute(_TOUCH, (codec.now(), run))

    def end_run(self, run: int, ending: Ending, score: Scored | None = None) -> None:
        parts = (codec.encode(ending._asdict()), score and codec.encode(score._asdict()))
        with self.transaction() as db:
            db.execute("UPDATE runs SET ending = ?, score = ?, updated = ? WHERE id = ?", (*parts, codec.now(), run))

    def run(self, id: int | None = None, job: int | None = None) -> Run:
        """The run of that number, or the latest. Single calls may each have a `job` of their own."""
        where = (
            "WHERE runs.id = :id" if id is not None else "ORDER BY kind = 'trial', updated DESC, runs.id DESC LIMIT 1"
        )
        if not (found := self.query(f"{_RUNS} {where}", {"id": id, "job": job})):
            raise ContractError(f"the ledger {self.path} has no run" + ("s yet" if id is None else f" {id}"))
        return codec.decode_run(found[0])

    def runs(self) -> list[Run]:
        """Oldest first."""
        return [codec.decode_run(row) for row in self.query(f"{_RUNS} ORDER BY runs.id", {"job": None})]

    def is_running(self, run: Run) -> bool:
        """Whether some process is still at work on a batch. Runs of one job take turns, under `lock_name`."""
        later = self.query("SELECT 1 FROM runs WHERE job = ? AND kind != 'calls' AND id > ?", (run.job_id, run.id))
        return run.kind != "calls" and not (run.ending or later) and self.is_locked(lock_name(run.job))

    def entries(self, run: int, status: Status | None = None) -> Iterator[Entry]:
        """A run's rows in input order: all, or those of one status."""
        for page in self.pages(f"{codec.ENTRIES} WHERE run = ? AND (? IS NULL OR status = ?)", run, status, status):
            yield from map(codec.decode_entry, page)

    def attempts_of(self, entry: Entry) -> tuple[Attempt, ...]:
        """Those on which an entry's outcome rests, as its run judged them. For a pending entry, all so far."""
        with self.connection() as db:
            found = codec.read_attempts(db, "SELECT * FROM run_attempts WHERE row = ? ORDER BY number", entry.row)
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
