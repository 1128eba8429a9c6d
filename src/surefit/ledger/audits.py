"""Random samples of accepted rows, and what they say of the error rate."""

from typing import NamedTuple

from surefit.base.rates import rate
from surefit.ledger.reviews import Filters, selection
from surefit.ledger.store import Ledger

# Single calls are one population, whichever day's run each is in. Another calibration accepts another population.
_SAMPLED = """SELECT action, reason = 'audit' AND state = 'waiting', (
        SELECT confirms FROM reviews WHERE item = items.id AND job = runs.job AND confirms NOTNULL ORDER BY version DESC
    ) FROM runs JOIN items ON items.task = runs.task JOIN standings ON standings.item = items.id
    LEFT JOIN reviews AS last ON last.id = items.review
    WHERE runs.id = ?1 AND sampled NOTNULL AND (kind = 'calls' OR items.id IN (SELECT item FROM rows WHERE run = ?1))
    AND json_extract(settings, '$.calibration') IS (
        SELECT json_extract(settings, '$.calibration') FROM runs WHERE id = sampled
    )"""


class Audit(NamedTuple):
    checked: int
    wrong: int
    low: float
    high: float
    """With `low`, the 95% interval of the share of accepted rows that are wrong."""
    waiting: int
    """Drawn, and not yet checked."""


def sample(ledger: Ledger, count: int, filters: Filters) -> int:
    """Draw from the accepted rows on which nobody has decided. Gives how many there were to draw."""
    where, parameters = selection(ledger, {**filters, "state": "accepted"})
    sql = f"""UPDATE items SET sampled = (SELECT run FROM rows WHERE id = items.row)
        WHERE id IN (SELECT item FROM standings WHERE {where} ORDER BY random() LIMIT :count)"""
    with ledger.transaction() as db:
        return db.execute(sql, parameters | {"count": count}).rowcount


def audit(ledger: Ledger, run: int) -> Audit:
    """What the samples say of a run: those among its inputs, where a reviewer judged the answer of its job."""
    sampled = ledger.query(_SAMPLED, (run,))
    verdicts = [confirms for action, _, confirms in sampled if action == "resolved" and confirms is not None]
    _, low, high = rate(verdicts.count(False), len(verdicts))
    waiting = sum(is_waiting for _, is_waiting, _ in sampled)
    return Audit(len(verdicts), verdicts.count(False), float(low), float(high), waiting)
