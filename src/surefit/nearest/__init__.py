"""Finding the examples that are most like an input."""

from surefit.nearest.index import Index, plain

__all__ = ["Index", "plain"]
