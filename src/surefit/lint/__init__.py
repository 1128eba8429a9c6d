"""Faults in a contract, found before any token is spent."""

from surefit.lint.findings import Finding, Level
from surefit.lint.linting import lint

__all__ = ["Finding", "Level", "lint"]
