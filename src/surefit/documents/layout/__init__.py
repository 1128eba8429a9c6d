"""Words with positions, read as a person reads the page. PDF, OFD and OCR all come through here."""

from surefit.documents.layout.lines import Rule, Word
from surefit.documents.layout.sheets import Sheet, lay_out

__all__ = ["Rule", "Sheet", "Word", "lay_out"]
