"""A workbook as one document: each visible sheet is a table of what its cells show."""

import re
from collections import Counter
from collections.abc import Sequence
from io import BytesIO

from python_calamine import CalamineError, CalamineWorkbook, PasswordError

from surefit.base.richtext import Run, paragraph
from surefit.documents.archive import Archive, refuse_encrypted, refusing_damage
from surefit.documents.blocks import MOST_CELLS, Cell, counted, table
from surefit.documents.limits import MOST_MARKUP, Encrypted, spend
from surefit.documents.pages import Document
from surefit.documents.slides import drawn_run
from surefit.tables.header import is_blank
from surefit.tables.number_format import show_cell
from surefit.tables.survey import Place
from surefit.tables.xlsx_read import Book, Sheet

_UNREAD = {
    r"xl/media/|pictures/": "picture",
    r"xl/charts/chart\d|object \d+/content": "chart",
    r"xl/embeddings/": "embedded object",
    r"xl/(comments|threadedcomments/)": "sheet of comments",
}
_XLS_OBJECT = re.compile(rb"(?s)\x5d\0..\x15\0\x12\0(.)\0")  # an Obj record of [MS-XLS], up to its kind
_XLS_UNREAD = {b"\x05": "chart", b"\x06": "text box", b"\x08": "picture", b"\x19": "comment"}


def read(data: bytes, password: str | None) -> Document:
    refuse_encrypted(data)
    with refusing_damage("workbook"):
        archive = Archive(data) if data.startswith(b"PK") else None
        parts = archive.members if archive else {}
        markup = sum(each.file_size for name, each in parts.items() if name.endswith((".xml", ".bin")))
        spend(markup, MOST_MARKUP, "bytes of sheets")
        unread = [kind for name in parts for pattern, kind in _UNREAD.items() if re.match(pattern, name)]
        unread += [_XLS_UNREAD[kind] for kind in _XLS_OBJECT.findall(data) if kind in _XLS_UNREAD and not archive]
        boxes = _text_boxes(archive) if archive and archive.has("xl/workbook.xml") else {}
        blocks = []
        try:
            with CalamineWorkbook.from_filelike(stream := BytesIO(data)) as opened:
                book = Book(opened, stream)
                unread += ["hidden or chart sheet"] * (len(book.titles) - len(book.visible))
                for title in book.visible:
                    sheet = book.sheet(title)
                    unread += sheet.survey.unread + ["uncalculated formula"] * len(sheet.survey.uncalculated)
                    if shown := [*_table(sheet), *boxes.get(title, ())]:
                        blocks += [f"[Sheet: {title}]", *shown]
        except PasswordError:
            raise Encrypted("it is encrypted. Save it with no password") from None
        except CalamineError as error:
            raise ValueError(error) from error
    return Document("\n\n".join(blocks), unread=counted(unread))


def _table(sheet: Sheet) -> list[str]:
    """Without the rows and columns that are hidden or wholly empty."""
    survey, texts = sheet.survey, dict[Place, str]()
    for row, cells in sheet.lines:
        spend(len(cells), 20 * MOST_CELLS, "cells in its sheets")
        codes = survey.formats.get(row, {})
        for column, cell in enumerate(cells, sheet.left):
            if not is_blank(cell):
                whole = Run(show_cell(cell, codes.get(column, "")), (row, column) in survey.struck)
                texts[row, column] = paragraph(survey.runs.get((row, column), [whole]))
    rows = _visible({row for row, _ in texts}, survey.hidden_rows)
    columns = _visible({column for _, column in texts}, survey.hidden_columns)
    spend(len(rows) * len(columns), MOST_CELLS, "cells in its sheets' tables")
    continued: set[Place] = set()
    for (top, left), (bottom, _) in survey.merged:
        spend(max(below := min(bottom, rows[-1] if rows else 0) - top, 0), MOST_CELLS // 5, "merged cells")
        continued.update((top + step + 1, left) for step in range(below))
    return table(
        [
            [
                Cell([text] if (text := texts.get((row, column))) else [], 1, (row, column) in continued)
                for column in columns
            ]
            for row in rows
        ]
    )


def _visible(used: set[int], hidden: Sequence[range]) -> list[int]:
    steps = Counter(each.start for each in hidden)
    steps.subtract(each.stop for each in hidden)
    visible, covers = [], 0
    for at in sorted({*used, *steps}):
        covers += steps[at]
        visible += [at] * (at in used and not covers)
    return visible


def _text_boxes(archive: Archive) -> dict[str, list[str]]:
    """Those of each sheet of an xlsx file, by its title."""
    links, boxes = archive.links(main := "xl/workbook.xml"), {}
    for sheet in archive.xml(main).iter("sheet"):
        drawing = archive.linked(links[sheet.attrib["r:id"]].target, "drawing")
        bodies = archive.xml(drawing).iter("txBody") if drawing else ()
        texts = ("\n".join(paragraph(map(drawn_run, line)) for line in body.iter("p")) for body in bodies)
        boxes[sheet.attrib["name"]] = [each for each in texts if each.strip()]
    return boxes
