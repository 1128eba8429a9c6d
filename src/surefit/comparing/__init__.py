"""Choosing a model or a prompt by measurement."""

from surefit.comparing.result import Comparison, Standing
from surefit.comparing.run import compare

__all__ = ["Comparison", "Standing", "compare"]
