"""Entering runs, attempts and outcomes, and reading them back."""

import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from surefit.base.errors import ContractError
from surefit.base.jsontext import Json
from surefit.exchange import Stop
from surefit.exchange.outcome import Attempt, Job, Outcome, Status
from surefit.ledger import codec, staging
from surefit.ledger.database import Database
from surefit.ledger.records import Call, Correction, Entry, Run, Settled

_PAGE = 256  # rows read at a time, so that memory does not grow with the run
_UNANSWERED = (Stop.RATE_LIMITED, Stop.UNAVAILABLE, Stop.MODE_REJECTED)
_RUNS = "SELECT runs.*, schema, prompt, models FROM runs JOIN jobs ON jobs.id = job"
_ADD_ATTEMPT = f"INSERT OR REPLACE INTO attempts VALUES ({', '.join('?' * 17)})"
_SET_VERDICT = "UPDATE attempts SET repairs = ?, problems = ?, data = ? WHERE call = ? AND number = ?"
_ADD_OUTCOME = f"INSERT OR REPLACE INTO outcomes VALUES ({', '.join('?' * 9)})"


class Ledger(Database):
    """`Ledger(path)` opens the file, or creates it unless `create=False`. `Ledger()` lives in memory."""

    def record_call(self, job: Job, input: Json, end: Outcome[Any] | Sequence[Attempt]) -> None:
        """Keep one call made outside a batch: its outcome, or its attempts if it has none. Its id is `call-N`."""
        attempts = end.attempts if isinstance(end, Outcome) else end
        text = codec.encode(input)
        with self.transaction() as db:
            job_id = _enter_job(db, job)
            run = _todays_run(db, job_id, job)
            (call,) = db.execute("SELECT coalesce(max(id), 0) + 1 FROM calls").fetchone()
            id = f"call-{call}"
            db.execute("INSERT INTO calls VALUES (?, ?, ?, ?, ?, '{}')", (call, job_id, id, codec.digest(text), text))
            row = _insert(db, "INSERT INTO rows (run, call, given_id) VALUES (?, ?, ?)", run, call, codec.encode(id))
            db.executemany(_ADD_ATTEMPT, (codec.encode_attempt(call, *each) for each in enumerate(attempts)))
            if isinstance(end, Outcome):
                db.execute(_ADD_OUTCOME, codec.encode_outcome(row, end, end.data))
            db.execute("UPDATE runs SET total = total + 1, updated = ? WHERE id = ?", (codec.now(), run))

    def start_run(self, job: Job, inputs: Iterable[staging.Input], source: str = "", id_column: str = "id") -> Run:
        """Enter all of a batch's rows as pending, or none if the input turns out to be wrong."""
        with self.connection() as db:
            columns, total = staging.stage(db, inputs)
            with self.transaction():
                job_id = _enter_job(db, job)
                run = _enter_run(db, job_id, job, "batch", source, columns, total)
                staging.enter(db, job_id, run, are_numbered=id_column not in columns)
        return self.run(run)

    def add_attempts(self, attempts: Iterable[tuple[int, int, Attempt]]) -> None:
        """Each with its call and its number. Once this returns, they survive a killed process."""
        encoded = [codec.encode_attempt(*each) for each in attempts]
        with self.transaction() as db:
            db.executemany(_ADD_ATTEMPT, encoded)

    def add_outcomes(self, run: int, settled: Iterable[Settled]) -> None:
        """Settle rows, and bring the verdicts on their earlier attempts up to date."""
        outcomes, verdicts = [], []
        for call, outcome in settled:
            value = outcome.value if outcome.has_value else None
            outcomes.append(codec.encode_outcome(call.row, outcome, value, call.correction and call.correction.review))
            for number, (old, new) in enumerate(zip(call.attempts, outcome.attempts, strict=False)):
                if (old.problems, old.repairs) != (new.problems, new.repairs):
                    verdicts.append((*codec.encode_verdict(new), call.id, number))
        with self.transaction() as db:
            db.executemany(_ADD_OUTCOME, outcomes)
            db.executemany(_SET_VERDICT, verdicts)
            db.execute("UPDATE runs SET updated = ? WHERE id = ?", (codec.now(), run))

    def run(self, id: int | None = None) -> Run:
        """The run of that number, or the latest."""
        if id is None:
            found = self.query(f"{_RUNS} ORDER BY updated DESC, runs.id DESC LIMIT 1")
        else:
            found = self.query(f"{_RUNS} WHERE runs.id = ?", (id,))
        if not found:
            raise ContractError(f"the ledger {self.path} has no run" + ("s yet" if id is None else f" {id}"))
        return codec.decode_run(found[0])

    def runs(self) -> list[Run]:
        """Oldest first."""
        return [codec.decode_run(row) for row in self.query(f"{_RUNS} ORDER BY runs.id")]

    def counts(self, run: int) -> Counter[str]:
        """How many of a run's rows have each status, or are `pending`."""
        sql = """SELECT coalesce(status, 'pending'), count(*) FROM rows LEFT JOIN outcomes ON row = rows.id
            WHERE run = ? GROUP BY 1"""
        return Counter(dict(map(tuple, self.query(sql, (run,)))))

    def entries(self, run: int, status: Status | None = None) -> Iterator[Entry]:
        """A run's rows in input order: all, or those of one status."""
        for page in self.pages(
            "SELECT * FROM entries WHERE run = ? AND (? IS NULL OR status = ?)", run, status, status
        ):
            yield from map(codec.decode_entry, page)

    def attempts(self, call: int, count: int | None = None) -> tuple[Attempt, ...]:
        """A call's attempts in order: all, or the first `count`, on which an entry's outcome rests."""
        return tuple(self._attempts_of([call])[call][:count])

    def pending(self, run: int) -> Iterator[Call]:
        """A run's rows that have no outcome yet, in input order."""
        sql = """SELECT row, entries.call, input, decisions.id AS review, decisions.value FROM entries
            LEFT JOIN decisions ON decisions.call = entries.call AND action = 'resolved'
            WHERE run = ? AND status IS NULL"""
        for page in self.pages(sql, run):
            attempts = self._attempts_of([row["call"] for row in page])
            for row, call, input, review, value in page:
                correction = None if review is None else Correction(review, codec.decode(value))
                earlier, stored = attempts[call], len(attempts[call])
                while earlier and earlier[-1].reply.stop in _UNANSWERED:
                    earlier.pop()
                yield Call(row, call, codec.decode(input), tuple(earlier), len(earlier) < stored, correction)

    def pages(self, sql: str, *parameters: Any) -> Iterator[list[sqlite3.Row]]:
        """A query that ends in a WHERE clause, in order of its column `row`. Between pages nothing is held."""
        after = 0
        while page := self.query(f"{sql} AND row > ? ORDER BY row LIMIT {_PAGE}", (*parameters, after)):
            yield page
            after = page[-1]["row"]

    def _attempts_of(self, calls: Sequence[int]) -> defaultdict[int, list[Attempt]]:
        attempts = defaultdict(list)
        sql = f"SELECT * FROM attempts WHERE call IN ({', '.join('?' * len(calls))}) ORDER BY call, number"
        for row in self.query(sql, calls):
            attempts[row["call"]].append(codec.decode_attempt(row))
        return attempts


def _insert(db: sqlite3.Connection, sql: str, *parameters: Any) -> int:
    return db.execute(sql, parameters).lastrowid or 0


def _enter_job(db: sqlite3.Connection, job: Job) -> int:
    if known := db.execute("SELECT id FROM jobs WHERE fingerprint = ?", (job.fingerprint,)).fetchone():
        return int(known["id"])
    parts = map(codec.encode, (job.schema, job.prompt, job.models))
    return _insert(db, "INSERT INTO jobs VALUES (NULL, ?, ?, ?, ?)", job.fingerprint, *parts)


def _enter_run(
    db: sqlite3.Connection, job_id: int, job: Job, kind: str, source: str, columns: list[str], total: int
) -> int:
    return _insert(
        db,
        "INSERT INTO runs VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        *(job_id, kind, codec.encode(job.settings), codec.encode(job.code), codec.storable(source)),
        *(codec.encode(columns), total, codec.now(), codec.now()),
    )


def _todays_run(db: sqlite3.Connection, job_id: int, job: Job) -> int:
    found = db.execute(
        "SELECT id FROM runs WHERE job = ? AND kind = 'calls' AND settings = ? AND code = ? AND started > ?",
        (job_id, codec.encode(job.settings), codec.encode(job.code), codec.now()[:10]),
    ).fetchone()
    return int(found["id"]) if found else _enter_run(db, job_id, job, "calls", "", [], 0)
