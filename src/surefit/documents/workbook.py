"""A workbook as one document: each visible sheet is a table of what its cells show."""

import re
from collections import Counter
from collections.abc import Sequence
from io import BytesIO
from xml.etree.ElementTree import Element

from python_calamine import CalamineError, CalamineWorkbook, PasswordError

from surefit.documents.archive import Archive, refuse_encrypted, refusing_damage
from surefit.documents.blocks import MOST_CELLS, Cell, counted, table
from surefit.documents.limits import MOST_MARKUP, Encrypted, spend
from surefit.documents.pages import Document
from surefit.tables.header import is_blank
from surefit.tables.number_format import show_cell
from surefit.tables.xlsx_read import Book, Sheet
from surefit.tables.xlsx_styles import Place, is_struck, marked, place_of

_UNREAD = {
    r"xl/media/|pictures/": "picture",
    r"xl/charts/chart\d|object \d+/content": "chart",
    r"xl/embeddings/": "embedded object",
    r"xl/(comments|threadedcomments/)": "sheet of comments",
}


def read(data: bytes, password: str | None) -> Document:
    refuse_encrypted(data)
    with refusing_damage("workbook"):
        archive = Archive(data) if data.startswith(b"PK") else None
        parts = archive.members if archive else {}
        markup = sum(each.file_size for name, each in parts.items() if name.endswith((".xml", ".bin")))
        spend(markup, MOST_MARKUP, "bytes of sheets")
        unread = [kind for name in parts for pattern, kind in _UNREAD.items() if re.match(pattern, name)]
        marks = _Parts(archive, unread) if archive and archive.has("xl/workbook.xml") else None
        blocks = []
        try:
            with CalamineWorkbook.from_filelike(stream := BytesIO(data)) as opened:
                book = Book(opened, stream)
                unread += ["hidden or chart sheet"] * (len(book.titles) - len(book.visible))
                for title in book.visible:
                    cells, boxes = marks.of(title) if marks else (set(), [])
                    if shown := [*_table(book.sheet(title), cells), *boxes]:
                        blocks += [f"[Sheet: {title}]", *shown]
        except PasswordError:
            raise Encrypted("it is encrypted. Save it with no password") from None
        except CalamineError as error:
            raise ValueError(error) from error
    return Document("\n\n".join(blocks), unread=counted(unread))


def _table(sheet: Sheet, struck: set[Place]) -> list[str]:
    """Without the rows and columns that are hidden or wholly empty."""
    survey, texts = sheet.survey, dict[Place, str]()
    for row, cells in sheet.lines:
        spend(len(cells), 20 * MOST_CELLS, "cells in its sheets")
        codes = survey.formats.get(row, {})
        for column, cell in enumerate(cells, sheet.left):
            if not is_blank(cell):
                runs = survey.runs.get((row, column)) or [(show_cell(cell, codes.get(column, "")), None)]
                texts[row, column] = marked(runs, (row, column) in struck)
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


class _Parts:
    """What an xlsx sheet shows besides its values: cells that are struck whole, and text boxes."""

    def __init__(self, archive: Archive, unread: list[str]) -> None:
        self._archive, self._unread = archive, unread
        links = archive.links(main := "xl/workbook.xml")
        self._parts = {each.get("name"): links[each.attrib["r:id"]].target for each in archive.xml(main).iter("sheet")}
        styles = archive.xml(part) if (part := archive.linked(main, "styles")) else Element("styles")
        fonts = [is_struck(each) for each in styles.iterfind("fonts/font")]
        self._struck = {
            str(at)
            for at, each in enumerate(styles.iterfind("cellXfs/xf"))
            if fonts and fonts[int(each.get("fontId", 0))]
        }

    def of(self, title: str) -> tuple[set[Place], list[str]]:
        struck = set()
        for cell in self._archive.xml(part := self._parts[title]).iter("c"):
            if not cell.findtext("v") and cell.find("f") is not None and cell.get("t") != "str":
                self._unread.append("uncalculated formula")
            if cell.get("s") in self._struck and (address := cell.get("r")):
                struck.add(place_of(address))
        drawing = self._archive.linked(part, "drawing")
        bodies = self._archive.xml(drawing).iter("txBody") if drawing else ()
        boxes = (
            "\n".join("".join(each.text or "" for each in line.iter("t")) for line in body.iter("p")) for body in bodies
        )
        return struck, [each for each in boxes if each.strip()]
