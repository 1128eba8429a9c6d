"""What a run's ledger says: its rates, their causes, and what to change."""

from surefit.report.result import Report, report

__all__ = ["Report", "report"]
