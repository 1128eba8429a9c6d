"""Telling versions of a user's function apart, so that a ledger never answers one from another's replies."""

from surefit.identity.walk import digest

__all__ = ["digest"]
