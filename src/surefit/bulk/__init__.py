"""A batch at half price, through the providers' own batch APIs."""

from surefit.bulk.engine import BatchEngine

__all__ = ["BatchEngine"]
