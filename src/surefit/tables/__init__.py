"""Users' files in, tables out."""

from surefit.tables.header import Row
from surefit.tables.inputs import InputRow, read_inputs
from surefit.tables.layout import Column, Layout
from surefit.tables.results import (
    FailureRow,
    ResultRow,
    check_output,
    check_target,
    count_results,
    failures_path,
    to_frame,
    write_output,
)
from surefit.tables.rows import TEXT_FILES, WORKBOOKS, Source, read_rows
from surefit.tables.text import read_text
from surefit.tables.writers import Written, replacing, write_table

__all__ = [
    "TEXT_FILES",
    "WORKBOOKS",
    "Column",
    "FailureRow",
    "InputRow",
    "Layout",
    "ResultRow",
    "Row",
    "Source",
    "Written",
    "check_output",
    "check_target",
    "count_results",
    "failures_path",
    "read_inputs",
    "read_rows",
    "read_text",
    "replacing",
    "to_frame",
    "write_output",
    "write_table",
]
