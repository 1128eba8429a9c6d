"""Read one JSON value from a reply: mend punctuation that has one reading, and refuse everything else."""

from surefit.reader.equality import same
from surefit.reader.reading import Limits, Reading, read

__all__ = ["Limits", "Reading", "read", "same"]
