"""A CSV or TSV file as a table. As bare text, the cells 100 and 151.50 would read as one number."""

import csv
from io import StringIO
from itertools import islice

from surefit.documents import plain
from surefit.documents.blocks import Cell, table
from surefit.documents.limits import Unreadable
from surefit.documents.pages import Document
from surefit.tables.delimited import find_reading
from surefit.tables.header import LOOKAHEAD


def read(data: bytes, password: str | None) -> Document:
    text = plain.read(data, password).text
    reading = find_reading(list(islice(StringIO(text), LOOKAHEAD)), ())
    if not reading or reading.width == 1:
        return Document(text)
    try:
        records = csv.reader(StringIO(text), delimiter=reading.separator, strict=True)
        rows = [[Cell([cell] if cell.strip() else []) for cell in record] for record in records]
    except csv.Error as error:
        raise Unreadable(f"a quote seems to be left open, by line {records.line_num}") from error
    return Document("\n".join(table(rows)))
