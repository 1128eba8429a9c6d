"""PDF files. pdfium parses and draws them, and what it finds is held to what a viewer shows."""

from surefit.documents.pdf.file import attachments, picture, read

__all__ = ["attachments", "picture", "read"]
