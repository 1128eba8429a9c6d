"""One SQLite file that keeps every input, attempt, outcome and review. The only package that holds SQL."""

from surefit.ledger.database import LedgerError
from surefit.ledger.records import Call, Correction, Entry, Run, Settled
from surefit.ledger.store import Ledger

__all__ = ["Call", "Correction", "Entry", "Ledger", "LedgerError", "Run", "Settled"]
