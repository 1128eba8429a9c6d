"""PDFs, Office files, mail, web pages, scans and photos as inputs."""

from surefit.documents.limits import Encrypted, Unreadable
from surefit.documents.pages import Document
from surefit.documents.reader import read

__all__ = ["Document", "Encrypted", "Unreadable", "read"]
