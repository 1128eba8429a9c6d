"""One SQLite file that keeps every input, attempt, outcome and review. The only package that holds SQL."""

from surefit.ledger.calls import CallRecord
from surefit.ledger.database import LedgerError
from surefit.ledger.records import Ending, Entry, Pending, Run, Scored, Settled, as_stored
from surefit.ledger.store import Ledger, lock_name

__all__ = [
    "CallRecord",
    "Ending",
    "Entry",
    "Ledger",
    "LedgerError",
    "Pending",
    "Run",
    "Scored",
    "Settled",
    "as_stored",
    "lock_name",
]
