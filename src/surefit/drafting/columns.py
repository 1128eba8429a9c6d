"""Finding the column of texts in a table that was not made for surefit."""

from collections import Counter
from itertools import islice
from typing import Any

from surefit.base.errors import ContractError
from surefit.base.jsontext import show
from surefit.tables import InputRow, Source, read_inputs, read_rows
from surefit.tables.header import fold

_SAMPLE = 100
_MOST_ROWS = 10_000
_LEAD = 3
"""How many times the letters of any other column the texts must have."""


def sample_inputs(source: Source, labels: str, **reading: Any) -> tuple[list[InputRow], str | None]:
    """The first rows as a run will read them, and the column of texts if that had to be found."""
    column = None
    if not any(reading.get(name) for name in ("column", "template", "file_column")):
        others = {fold(labels), fold(reading.get("id") or "id")}
        reading["column"] = column = _text_column(source, others, reading.get("encoding"), reading.get("sheet"))
    return list(islice(read_inputs(source, also=[labels], **reading), _MOST_ROWS)), column


def _text_column(source: Source, others: set[str], encoding: str | None, sheet: str | None) -> str | None:
    letters = Counter[str]()
    for row in islice(read_rows(source, encoding=encoding, sheet=sheet, wanted=["text"]), _SAMPLE):
        letters.update({name: sum(map(str.isalpha, row.shown(name))) for name in row.cells})
    if len(letters) < 2 or "text" in letters:
        return None
    ranked = [(name, count) for name, count in letters.most_common() if fold(name) not in others and count]
    if ranked and all(ranked[0][1] >= _LEAD * count for _, count in ranked[1:]):
        return ranked[0][0]
    raise ContractError(
        f"Which column holds the texts? There are {show(list(letters), 300)}. "
        "Name it (column= or --column), or join several (template= or --template '{title}: {body}')."
    )
