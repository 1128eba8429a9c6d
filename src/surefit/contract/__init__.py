"""What a value must satisfy, and how a value falls short of it."""

from surefit.contract.checks import BoundCheck, Context
from surefit.contract.contract import Contract
from surefit.grounding import EveryRow, Quoted

__all__ = ["BoundCheck", "Context", "Contract", "EveryRow", "Quoted"]
