"""Random samples of accepted rows, and what they say of the error rate."""

from typing import NamedTuple

from surefit.base.rates import rate
from surefit.ledger.store import Ledger

# A batch's inputs are one population. So are a job's single calls, whichever day's run each is in.
_POPULATION = """SELECT item FROM runs AS own JOIN runs ON runs.id = own.id OR (
        own.kind = 'calls' AND (runs.kind, runs.job, runs.task) = (own.kind, own.job, own.task)
    ) JOIN rows ON run = runs.id WHERE own.id = :run"""

_DRAW = f"""UPDATE items SET sampled = :run WHERE id IN (
    SELECT standings.item FROM standings JOIN rows ON rows.id = row JOIN calls ON calls.id = call
    WHERE state = 'accepted' AND standings.item IN ({_POPULATION}) AND job = (SELECT job FROM runs WHERE id = :run)
    ORDER BY random() LIMIT :count
)"""

# Another calibration accepts other rows, so its samples say nothing of this run's.
_DRAWN = f"""SELECT sampled, action, reason = 'audit' AND state = 'waiting', (
        SELECT confirms FROM reviews WHERE item = items.id AND job = runs.job AND confirms NOTNULL ORDER BY version DESC
    ) FROM runs, items JOIN runs AS origin ON origin.id = sampled JOIN standings ON standings.item = items.id
    LEFT JOIN reviews AS last ON last.id = items.review
    WHERE runs.id = :run AND sampled NOTNULL AND items.id IN ({_POPULATION})
    AND json_extract(runs.settings, '$.calibration') IS json_extract(origin.settings, '$.calibration')"""

# A sample of a few of a batch's inputs, as after a run with a limit, says nothing of the rest.
_COVERS = """SELECT iif(kind = 'calls' OR id = :origin, 1, 0.9 * total <= (
        SELECT count(*) FROM rows WHERE run = :run AND item IN (SELECT item FROM rows WHERE run = :origin)
    )) FROM runs WHERE id = :run"""


class Audit(NamedTuple):
    checked: int
    wrong: int
    low: float
    high: float
    """With `low`, the 95% interval of the share of accepted rows that are wrong."""
    waiting: int
    """Drawn, and not yet checked."""


def sample(ledger: Ledger, run: int, count: int) -> int:
    """Draw from a run's accepted rows that nobody has in hand, and no other job has answered since. Gives how many."""
    with ledger.transaction() as db:
        return db.execute(_DRAW, {"run": run, "count": count}).rowcount


def audit(ledger: Ledger, run: int) -> Audit:
    """What the samples say of a run: those among its inputs, where a reviewer judged the answer of its job."""
    samples = ledger.query(_DRAWN, {"run": run})
    origins = {origin for origin, *_ in samples}
    covering = {origin for origin in origins if ledger.query(_COVERS, {"run": run, "origin": origin})[0][0]}
    drawn = [parts for origin, *parts in samples if origin in covering]
    verdicts = [confirms for action, _, confirms in drawn if action == "resolved" and confirms is not None]
    _, low, high = rate(verdicts.count(False), len(verdicts))
    waiting = sum(bool(is_waiting) for _, is_waiting, _ in drawn)
    return Audit(len(verdicts), verdicts.count(False), float(low), float(high), waiting)
