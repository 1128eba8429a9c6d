"""Random samples of a run's rows, and what they say of the error rate.

A sample is drawn from all the rows, whatever has become of them. Were repeats, fallbacks or rows that someone had
already corrected left out, the rest would not stand for the table that the user has.
"""

import random
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from surefit.base.errors import ConfigError
from surefit.base.jsontext import Json
from surefit.base.rates import rate
from surefit.exchange.outcome import NO_VALUE, Status
from surefit.ledger import codec
from surefit.ledger.labels import as_label
from surefit.ledger.statistics import OWN_STATUS
from surefit.ledger.store import Ledger
from surefit.reader import same

_LEAST_COVERED = 0.9
"""A sample of fewer of a batch's rows than this, as after a run with a limit, is no audit of it."""

# Under another job or calibration, other rows are accepted and corrected ones are not asked again.
_ALIKE = """SELECT runs.id FROM runs AS own JOIN jobs AS own_job ON own_job.id = own.job
    JOIN runs ON (runs.task, runs.kind) = (own.task, own.kind) JOIN jobs ON jobs.id = runs.job
    WHERE own.id = :run AND iif(own.kind = 'calls', jobs.family = own_job.family, jobs.id = own_job.id)
    AND json_extract(runs.settings, '$.calibration') IS json_extract(own.settings, '$.calibration')"""

# A batch's rows are one population. So are a job's single calls, whichever day's run each is in.
_POPULATION = f"""SELECT item, row_number() OVER (PARTITION BY item ORDER BY rows.id), rows.id, status, {OWN_STATUS}
    FROM rows LEFT JOIN outcomes ON outcomes.row = rows.id
    WHERE run IN (SELECT id FROM runs WHERE id = :run OR kind = 'calls' AND id IN ({_ALIKE}))"""

_SAMPLES = f"SELECT id, run, last_row FROM samples WHERE run IN ({_ALIKE}) ORDER BY id DESC"

_QUEUE = """UPDATE items SET sampled = :run
    WHERE id = :item AND (SELECT state FROM standings WHERE item = :item) = 'accepted'"""

_VERDICTS = """SELECT state, own_data, (SELECT schema FROM jobs WHERE id = entries.job), reviews.value,
        (SELECT schema FROM jobs WHERE id = reviews.job), iif(confirms, (
            SELECT own_data FROM entries AS seen WHERE call = reviews.call AND row <= latest
            AND own_status IN ('first_pass', 'rescued') ORDER BY row DESC
        ), NULL)
    FROM entries JOIN standings USING (item) JOIN items ON items.id = entries.item
    LEFT JOIN reviews ON reviews.id = items.review
    WHERE entries.row IN (SELECT value FROM json_each(?))"""


class Audit(NamedTuple):
    checked: int = 0
    wrong: int = 0
    low: float = 0.0
    high: float = 1.0
    """With `low`, the 95% interval of the share of accepted rows in which the model was wrong."""
    waiting: int = 0
    unchecked: int = 0
    """Drawn rows that have no verdict, as they wait or were dismissed. Each may be right or wrong."""
    uncovered: int = 0
    """Accepted rows that came after the sample was drawn."""
    answers: Sequence[tuple[Json, Json]] = ()
    """For each checked row, the right value and the model's."""


class _Row(NamedTuple):
    id: int
    own_status: str | None


_Key = tuple[int, int]
"""An item, and which of its rows is meant. It names the same row in every run of a table."""


class _Sample(NamedTuple):
    drawn: set[_Key]
    population: set[_Key]


def sample(ledger: Ledger, run: int, count: int) -> int:
    """Draw a run's rows at random until `count` more have joined the queue. Gives how many did.

    A drawn row that is decided, or waits already, is in the sample without being queued again.
    """
    if ledger.is_running(found := ledger.run(run)):
        raise ConfigError(f"Run {run} is still going. Draw the sample once it has ended.")
    with ledger.transaction() as db:
        rows = _population(ledger, run)
        if found.kind == "trial" or any(item is None for item, _ in rows):
            raise ConfigError(f"Run {run} cannot be audited, as its rows were only measured or counted.")
        drawn, queued = [], 0
        for key in _shuffled(rows, next(_samples(ledger, run, rows), None)):
            if queued == count:
                break
            drawn.append(key)
            queued += db.execute(_QUEUE, {"run": run, "item": key[0]}).rowcount
        if drawn:
            last = max(row.id for row in rows.values())
            id = db.execute("INSERT INTO samples VALUES (NULL, ?, ?)", (run, last)).lastrowid
            db.executemany("INSERT INTO draws VALUES (?, ?, ?)", ((id, *key) for key in drawn))
    return queued


def audit(ledger: Ledger, run: int) -> Audit:
    """What the latest sample that covers a run says of the model's own answers in it."""
    if not ledger.query(_SAMPLES, {"run": run}):
        return Audit()
    rows, is_batch = _population(ledger, run), ledger.run(run).kind != "calls"
    accepted = {key: row.id for key, row in rows.items() if row.own_status in (Status.FIRST_PASS, Status.RESCUED)}
    for drawn, population in _samples(ledger, run, rows):
        covered = len(accepted.keys() & population) / max(len(accepted), 1)
        if covered >= _LEAST_COVERED or not is_batch:
            found = _judged(ledger, [accepted[key] for key in drawn & accepted.keys()])
            if is_batch:  # single calls never end, so their interval is of those up to the draw
                found = found._replace(low=found.low * covered, high=found.high * covered + (1 - covered))
            return found._replace(uncovered=len(accepted.keys() - population))
    return Audit()


def _population(ledger: Ledger, run: int) -> dict[_Key, _Row]:
    found = ledger.query(_POPULATION, {"run": run})
    return {(item, nth): _Row(row, own_status) for item, nth, row, status, own_status in found if status}


def _samples(ledger: Ledger, run: int, rows: dict[_Key, _Row]) -> Iterator[_Sample]:
    """Those that hold any of a run's rows, the latest first."""
    for id, origin, last_row in ledger.query(_SAMPLES, {"run": run}):
        drawn = set(map(tuple, ledger.query("SELECT item, nth FROM draws WHERE sample = ?", (id,))))
        if drawn.isdisjoint(rows):
            continue
        then = rows if origin == run else _population(ledger, origin)
        # Where stored replies no longer serve, corrected rows are not asked again, and the rest are not random.
        if all(rows[key].own_status or not then[key].own_status for key in drawn & rows.keys() & then.keys()):
            yield _Sample(drawn, {key for key, row in then.items() if row.id <= last_row})


def _shuffled(rows: dict[_Key, _Row], earlier: _Sample | None) -> list[_Key]:
    """In a random order that an earlier sample is consistent with, so that its reviews count again.

    Each row gets a random number, and a sample is the rows with the lowest. Those drawn before had the lowest then.
    """
    drawn, population = earlier or _Sample(set(), set())
    share = len(drawn) / max(len(population), 1)
    ranges = {key: (0.0, share) if key in drawn else (share, 1.0) for key in population}
    return sorted(rows, key=lambda key: random.uniform(*ranges.get(key, (0.0, 1.0))))


def _judged(ledger: Ledger, rows: list[int]) -> Audit:
    """The low end takes every unchecked row as right, and the high end as wrong."""
    answers, waiting = [], 0
    for state, data, schema, value, reviewed_under, confirmed in ledger.query(_VERDICTS, (codec.encode(rows),)):
        waiting += state == "waiting"
        if state == "resolved" and (label := as_label(value, reviewed_under, schema)) is not NO_VALUE:
            answer = codec.decode(data)
            # A Python type makes one value of several spellings, which only the queue could tell.
            is_confirmed = confirmed is not None and same(answer, codec.decode(confirmed))
            answers.append((answer if is_confirmed else label, answer))
    wrong, unchecked = sum(not same(*pair) for pair in answers), len(rows) - len(answers)
    low, high = rate(wrong, len(rows)).low, rate(wrong + unchecked, len(rows)).high
    return Audit(len(answers), wrong, float(low), float(high), waiting, unchecked, answers=answers)
