"""Read one JSON value from a reply: mend punctuation that has one reading, and refuse everything else."""

from surefit.reader.equality import same
from surefit.reader.leaks import leaks_call
from surefit.reader.limits import Limits
from surefit.reader.partial import PartialReader
from surefit.reader.places import locate
from surefit.reader.reading import Reading, read

__all__ = ["Limits", "PartialReader", "Reading", "leaks_call", "locate", "read", "same"]
