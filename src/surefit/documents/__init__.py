"""PDFs, Word files, scans and photos as inputs, and long inputs in parts."""

from surefit.documents.pages import Document
from surefit.documents.reader import read

__all__ = ["Document", "read"]
