"""`local:` models, which run in this process."""

from surefit.local.model import LocalAbilities, LocalModel

__all__ = ["LocalAbilities", "LocalModel"]
