"""Users' files in, tables out."""

from surefit.tables.columns import Column
from surefit.tables.header import Row
from surefit.tables.inputs import Input, read_inputs
from surefit.tables.layout import Layout
from surefit.tables.results import Failure, Result, check_output, failures_path, to_frame, write_failures, write_results
from surefit.tables.rows import Source, read_rows
from surefit.tables.text import read_text
from surefit.tables.writers import Written, write_table

__all__ = [
    "Column",
    "Failure",
    "Input",
    "Layout",
    "Result",
    "Row",
    "Source",
    "Written",
    "check_output",
    "failures_path",
    "read_inputs",
    "read_rows",
    "read_text",
    "to_frame",
    "write_failures",
    "write_results",
    "write_table",
]
