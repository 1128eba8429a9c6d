"""What fell back, and samples of what did not, put before a person."""

from surefit.review.item import Item
from surefit.review.queue import Conflict, InvalidCorrection, Queue, export_labelled
from surefit.review.sheets import Imported, export_sheet, import_sheet

__all__ = [
    "Conflict",
    "Imported",
    "InvalidCorrection",
    "Item",
    "Queue",
    "export_labelled",
    "export_sheet",
    "import_sheet",
]
