"""A CSV or TSV file as a table. As bare text, the cells 100 and 151.50 would read as one number."""

import csv
import re
from io import StringIO

from surefit.documents import plain
from surefit.documents.blocks import Cell, table
from surefit.documents.limits import Unreadable
from surefit.documents.pages import Document
from surefit.tables.delimited import MAX_CELL, SEP_LINE
from surefit.tables.header import LOOKAHEAD

_IN_A_CELL = re.compile(r'"[^"]*"|(?<=\d),(?=\d\d?(?![-/\d.,]))')  # in quotes, or the comma of 12,50


def read(data: bytes, password: str | None) -> Document:
    text = plain.read(data, password).text
    start = text.split("\n", LOOKAHEAD)[:LOOKAHEAD]
    declared = SEP_LINE.fullmatch(start[0])
    if not (separator := declared[1] if declared else _separator("\n".join(start))):
        return Document(text)
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL))
    records = csv.reader(StringIO(text), delimiter=separator, skipinitialspace=separator != " ", strict=True)
    try:
        rows = [[Cell([cell] if cell.strip() else []) for cell in record] for record in records]
    except csv.Error as error:
        raise Unreadable(f"a quote seems to be left open, by line {records.line_num}") from error
    return Document("\n".join(table(rows[1:] if declared else rows)))


def _separator(start: str) -> str | None:
    """The one that parts the most lines. A header would not tell: a bank writes lines of other widths above it."""
    bare = _IN_A_CELL.sub("", start)
    lines = bare.split("\n")
    found = [each for each in ";\t,|" if each in bare]
    return max(found, key=lambda each: (sum(each in line for line in lines), bare.count(each)), default=None)
