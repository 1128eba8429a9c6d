"""The inputs that ever gave trouble, for the regression set."""

from collections.abc import Collection, Iterator
from functools import cache
from typing import NamedTuple

from surefit.base.jsontext import Json, Schema
from surefit.corrections import Change
from surefit.ledger import codec
from surefit.ledger.records import Entry
from surefit.ledger.store import Ledger

# One row for each item: one that the model answered if there is any, of the preferred job if any, and then the latest.
_TROUBLED = """WITH own AS (
        SELECT row, call, job, item, own_status, attempts FROM entries
        WHERE run IN (SELECT value FROM json_each(:runs)) AND item NOTNULL
    ),
    troubled AS (
        SELECT item FROM own JOIN attempts USING (call) WHERE problems NOTNULL OR repairs NOTNULL
        UNION SELECT item FROM reviews
        UNION SELECT item FROM own WHERE own_status != 'first_pass' AND attempts > 0
    ),
    ranked AS (
        SELECT row, item, row_number() OVER (ORDER BY own_status ISNULL, job != :preferred, row DESC) AS place
        FROM own WHERE item IN troubled
    )
    SELECT ranked.row, iif(EXISTS (SELECT 1 FROM reviews WHERE item = items.id AND action = 'resolved'), review, 0),
        min(place) FROM ranked JOIN items ON items.id = item GROUP BY item ORDER BY 3"""
_CORRECTION = """SELECT value, schema FROM reviews JOIN jobs ON jobs.id = job
    WHERE reviews.id = ? AND action = 'resolved'"""


class Trouble(NamedTuple):
    entry: Entry
    review: int
    """The latest decision on it, if it was ever corrected, and else 0."""
    correction: tuple[Json] | None
    """The one that stands. None where it was withdrawn, or never made."""


def troubles(ledger: Ledger, runs: Collection[int], preferred: int, schema: Schema) -> Iterator[Trouble]:
    """Each item of these runs that ever failed, needed a retry or a repair, or was reviewed, the best baseline first.

    `preferred` is a job. A correction comes without the fields that `schema` no longer has.
    """
    change_since = cache(lambda earlier: Change(codec.decode(earlier), schema))
    for row, review, _ in ledger.query(_TROUBLED, {"runs": codec.encode(list(runs)), "preferred": preferred}):
        (entry,) = ledger.query(f"{codec.ENTRIES} WHERE row = ?", (row,))
        correction = None
        for value, earlier in ledger.query(_CORRECTION, (review,)):
            correction = (change_since(earlier).merged(codec.decode(value), None, as_draft=True),)
        yield Trouble(codec.decode_entry(entry), review, correction)
