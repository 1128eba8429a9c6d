"""What a value must satisfy, and how a value falls short of it."""

from surefit.contract.contract import Contract
from surefit.grounding.source import Quoted

__all__ = ["Contract", "Quoted"]
