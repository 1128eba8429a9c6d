"""A workbook as one document: each visible sheet is a table of what its cells show."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from io import BytesIO
from xml.etree.ElementTree import Element

from python_calamine import CalamineError, CalamineWorkbook, PasswordError

from surefit.documents.archive import Archive, refuse_encrypted, refusing_damage
from surefit.documents.blocks import MOST_CELLS, Cell, Run, Shift, counted, paragraph, table
from surefit.documents.limits import MOST_MARKUP, Encrypted, spend
from surefit.documents.pages import Document
from surefit.tables.header import is_blank
from surefit.tables.number_format import show_cell
from surefit.tables.xlsx_read import Book, Sheet
from surefit.tables.xlsx_styles import Place, place_of

_UNREAD = {
    r"xl/media/|pictures/": "picture",
    r"xl/charts/chart\d|object \d+/content": "chart",
    r"xl/embeddings/": "embedded object",
    r"xl/(comments|threadedcomments/)": "sheet of comments",
}
_SHIFTS: dict[str, Shift] = {"superscript": "up", "subscript": "down"}


def read(data: bytes, password: str | None) -> Document:
    refuse_encrypted(data)
    with refusing_damage("workbook"):
        archive = Archive(data) if data.startswith(b"PK") else None
        parts = archive.members if archive else {}
        markup = sum(each.file_size for name, each in parts.items() if name.endswith((".xml", ".bin")))
        spend(markup, MOST_MARKUP, "bytes of sheets")
        unread = [kind for name in parts for pattern, kind in _UNREAD.items() if re.match(pattern, name)]
        marks = _Marks(archive, unread) if archive and archive.has("xl/workbook.xml") else None
        blocks = []
        try:
            with CalamineWorkbook.from_filelike(stream := BytesIO(data)) as opened:
                book = Book(opened, stream)
                for title in book.visible:
                    cells, boxes = marks.of(title) if marks else ({}, [])
                    if shown := [*_table(book.sheet(title), cells), *boxes]:
                        blocks += [f"[Sheet: {title}]", *shown]
        except PasswordError:
            raise Encrypted("it is encrypted. Save it with no password") from None
        except CalamineError as error:
            raise ValueError(error) from error
    return Document("\n\n".join(blocks), unread=counted(unread))


def _table(sheet: Sheet, marked: dict[Place, list[Run]]) -> list[str]:
    """Without the rows and columns that are hidden or wholly empty."""
    survey, texts = sheet.survey, dict[Place, str]()
    for row, cells in sheet.lines:
        spend(len(cells), 20 * MOST_CELLS, "cells in its sheets")
        codes = survey.formats.get(row, {})
        for column, cell in enumerate(cells, sheet.left):
            if not is_blank(cell):
                whole = show_cell(cell, codes.get(column, ""))
                texts[row, column] = paragraph(
                    run._replace(text=run.text or whole) for run in marked.get((row, column), [Run(whole)])
                )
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


class _Marks:
    """What an xlsx sheet shows besides its values: struck and raised text, and text boxes."""

    def __init__(self, archive: Archive, unread: list[str]) -> None:
        self._archive, self._unread = archive, unread
        links = archive.links(main := "xl/workbook.xml")
        self._parts = {each.get("name"): links[each.attrib["r:id"]].target for each in archive.xml(main).iter("sheet")}
        styles, strings = (
            archive.xml(part) if (part := archive.linked(main, kind)) else Element(kind)
            for kind in ("styles", "sharedStrings")
        )
        self._strings = list(strings)
        fonts = [_is_struck(each) for each in styles.iterfind("fonts/font")]
        self._struck = {
            str(at)
            for at, each in enumerate(styles.iterfind("cellXfs/xf"))
            if fonts and fonts[int(each.get("fontId", 0))]
        }

    def of(self, title: str) -> tuple[dict[Place, list[Run]], list[str]]:
        """The runs of the cells that need them, where an empty run stands for the whole value; and the text boxes."""
        marked = {}
        for cell in self._archive.xml(part := self._parts[title]).iter("c"):
            value = cell.findtext("v")
            if not value and cell.find("f") is not None and cell.get("t") != "str":
                self._unread.append("uncalculated formula")
            string = self._strings[int(value)] if value and cell.get("t") == "s" else cell.find("is")
            is_struck = cell.get("s") in self._struck
            runs = [] if string is None else list(_runs(string.iterfind("r"), is_struck))
            if (runs or is_struck) and (address := cell.get("r")):
                marked[place_of(address)] = runs or [Run("", is_struck)]
        drawing = self._archive.linked(part, "drawing")
        bodies = self._archive.xml(drawing).iter("txBody") if drawing else ()
        boxes = (
            "\n".join("".join(each.text or "" for each in line.iter("t")) for line in body.iter("p")) for body in bodies
        )
        return marked, [each for each in boxes if each.strip()]


def _runs(elements: Iterable[Element], is_struck: bool) -> Iterator[Run]:
    for run in elements:
        if text := run.findtext("t"):
            font, lift = run.find("rPr"), run.find("rPr/vertAlign")
            shift = _SHIFTS.get("" if lift is None else lift.get("val", ""), "")
            yield Run(text, is_struck if font is None else _is_struck(font), shift)


def _is_struck(font: Element) -> bool:
    return (strike := font.find("strike")) is not None and strike.get("val") not in ("0", "false")
