"""Read one JSON value from a reply: mend punctuation that has one reading, and refuse everything else."""

from surefit.reader.partial import PartialReader
from surefit.reader.reading import Reading, leaks_call, locate, read
from surefit.reader.tokens import Limits, same

__all__ = ["Limits", "PartialReader", "Reading", "leaks_call", "locate", "read", "same"]
