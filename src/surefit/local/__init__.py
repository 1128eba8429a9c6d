"""`local:` models, which run in this process."""

from surefit.local.model import LocalModel

__all__ = ["LocalModel"]
