"""A long input in overlapping parts, and the parts' answers as one value. Nothing here does any I/O."""

from surefit.split.splitter import Splitter

__all__ = ["Splitter"]
