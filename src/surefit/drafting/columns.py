"""Finding the column of texts in a table that was not made for surefit."""

import re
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
_FILE_NAME = re.compile(r"\w\.[A-Za-z]{2,4}\s*$")


def sample_inputs(source: Source, labels: str, **reading: Any) -> tuple[list[InputRow], str | None]:
    """The first rows as a run will read them, and the column of texts if that had to be found."""
    column = None
    if not any(reading.get(name) for name in ("column", "template", "file_column")):
        others = {fold(labels), fold(reading.get("id") or "id")}
        reading["column"] = column = _text_column(source, others, reading.get("encoding"), reading.get("sheet"))
    return list(islice(read_inputs(source, also=[labels], **reading), _MOST_ROWS)), column


def _text_column(source: Source, others: set[str], encoding: str | None, sheet: str | None) -> str | None:
    rows = list(islice(read_rows(source, encoding=encoding, sheet=sheet, wanted=["text"]), _SAMPLE))
    names = list(dict.fromkeys(name for row in rows for name in row.cells))
    if len(names) < 2 or "text" in names:
        return None
    texts = {name: " ".join(row.shown(name) for row in rows) for name in names if fold(name) not in others}
    letters = Counter({name: sum(map(str.isalpha, text)) for name, text in texts.items()})
    (best, most), (_, next_most), *_ = [*letters.most_common(2), ("", 0), ("", 0)]
    if most and most >= _LEAD * next_most and not _FILE_NAME.search(texts[best]):
        return best
    raise ContractError(
        f"Which column holds the texts? There are {show(names, 300)}. Name it (column= or --column), "
        "or a column of paths to documents (file_column= or --file-column), "
        "or join several (template= or --template '{title}: {body}')."
    )
