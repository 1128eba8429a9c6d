"""The inputs that ever gave trouble, for the regression set."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from surefit.base.jsontext import Json
from surefit.ledger import codec
from surefit.ledger.records import Entry
from surefit.ledger.store import Ledger

# One row for each input: a settled one if there is any, of the preferred job if there is any, and then the latest.
# A reviewed outcome is no model's, and the fallback before it is among the rows.
_TROUBLED = """WITH own AS (SELECT id, job, digest FROM calls WHERE job IN (SELECT value FROM json_each(:jobs))),
    reviewed AS (
        SELECT digest, max(review) AS review, max(EXISTS (
            SELECT 1 FROM reviews WHERE item = items.id AND action = 'resolved'
        )) AS was_corrected FROM items WHERE review NOTNULL
        AND task IN (SELECT task FROM runs WHERE job IN (SELECT value FROM json_each(:jobs))) GROUP BY digest
    ),
    troubled AS (
        SELECT digest FROM own JOIN attempts ON call = own.id WHERE problems IS NOT NULL OR repairs IS NOT NULL
        UNION SELECT digest FROM reviewed
        UNION SELECT digest FROM own JOIN rows ON call = own.id JOIN outcomes ON row = rows.id
            WHERE status != 'first_pass' AND attempts > 0
    ),
    ranked AS (
        SELECT rows.id AS row, digest, row_number() OVER (
            PARTITION BY digest ORDER BY status IS NULL, job != :preferred, rows.id DESC
        ) AS place
        FROM own JOIN rows ON call = own.id LEFT JOIN outcomes ON row = rows.id
        WHERE digest IN troubled AND status IS NOT 'reviewed'
    )
    SELECT row, iif(was_corrected, review, NULL) FROM ranked LEFT JOIN reviewed USING (digest) WHERE place = 1"""


class Trouble(NamedTuple):
    entry: Entry
    was_corrected: bool
    correction: tuple[Json] | None
    """The one that stands. None where it was withdrawn, or never made."""


def troubles(ledger: Ledger, jobs: Collection[int], preferred: int) -> Iterator[Trouble]:
    """Each input of these jobs that ever failed, needed a retry or a repair, or was reviewed."""
    for row, review in ledger.query(_TROUBLED, {"jobs": codec.encode(list(jobs)), "preferred": preferred}):
        (entry,) = ledger.query("SELECT * FROM entries WHERE row = ?", (row,))
        found = ledger.query("SELECT value FROM reviews WHERE id = ? AND action = 'resolved'", (review,))
        yield Trouble(codec.decode_entry(entry), bool(review), (codec.decode(found[0][0]),) if found else None)
