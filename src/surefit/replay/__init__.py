"""The regression set: inputs that once gave trouble, and a gate that keeps them from getting worse."""

from surefit.replay.cases import RegressionSet
from surefit.replay.comparison import CaseChange, Replay
from surefit.replay.exporting import Exported, export
from surefit.replay.run import replay

__all__ = ["CaseChange", "Exported", "RegressionSet", "Replay", "export", "replay"]
