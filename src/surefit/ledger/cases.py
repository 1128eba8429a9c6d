"""The inputs that ever gave trouble, for the regression set."""

from collections.abc import Collection, Iterator
from functools import cache
from typing import NamedTuple

from surefit.base.jsontext import Json, Schema
from surefit.corrections import Change
from surefit.ledger import codec
from surefit.ledger.records import Entry
from surefit.ledger.store import Ledger

# One row for each input: a settled one if there is any, of the preferred job if there is any, and then the latest.
# A reviewed outcome is no model's, and the fallback before it is among the rows.
_TROUBLED = """WITH chosen AS (SELECT id, task FROM runs WHERE id IN (SELECT value FROM json_each(:runs))),
    own AS (
        SELECT rows.id AS row, call, job, digest FROM rows JOIN calls ON calls.id = call
        WHERE run IN (SELECT id FROM chosen)
    ),
    reviewed AS (
        SELECT digest, max(review) AS review, max(EXISTS (
            SELECT 1 FROM reviews WHERE item = items.id AND action = 'resolved'
        )) AS was_corrected FROM items WHERE review NOTNULL AND task IN (SELECT task FROM chosen) GROUP BY digest
    ),
    troubled AS (
        SELECT digest FROM own JOIN attempts USING (call) WHERE problems IS NOT NULL OR repairs IS NOT NULL
        UNION SELECT digest FROM reviewed
        UNION SELECT digest FROM own JOIN outcomes USING (row) WHERE status != 'first_pass' AND attempts > 0
    ),
    ranked AS (
        SELECT row, digest, row_number() OVER (
            PARTITION BY digest ORDER BY status IS NULL, job != :preferred, row DESC
        ) AS place
        FROM own LEFT JOIN outcomes USING (row)
        WHERE digest IN troubled AND status IS NOT 'reviewed'
    )
    SELECT row, iif(was_corrected, review, NULL) FROM ranked LEFT JOIN reviewed USING (digest) WHERE place = 1"""
_CORRECTION = """SELECT value, schema FROM reviews JOIN jobs ON jobs.id = job
    WHERE reviews.id = ? AND action = 'resolved'"""


class Trouble(NamedTuple):
    entry: Entry
    was_corrected: bool
    correction: tuple[Json] | None
    """The one that stands. None where it was withdrawn, or never made."""


def troubles(ledger: Ledger, runs: Collection[int], preferred: int, schema: Schema) -> Iterator[Trouble]:
    """Each input of these runs that ever failed, needed a retry or a repair, or was reviewed.

    `preferred` is a job. A correction comes without the fields that `schema` no longer has.
    """
    change_since = cache(lambda earlier: Change(codec.decode(earlier), schema))
    for row, review in ledger.query(_TROUBLED, {"runs": codec.encode(list(runs)), "preferred": preferred}):
        (entry,) = ledger.query("SELECT * FROM entries WHERE row = ?", (row,))
        correction = None
        for value, earlier in ledger.query(_CORRECTION, (review,)):
            correction = (change_since(earlier).merged(codec.decode(value), None, as_draft=True),)
        yield Trouble(codec.decode_entry(entry), bool(review), correction)
