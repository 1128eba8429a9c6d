"""Blocks written out as a page's text, with the box of each word."""

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from operator import itemgetter
from statistics import median

from surefit.base.richtext import lowered, raised
from surefit.documents.layout.aligned import Block, Padded, Prose
from surefit.documents.layout.lines import CJK, RIGHT_TO_LEFT, Cell, Line, Word, is_spread
from surefit.documents.pages import Page, pack

_HYPHENATED = re.compile(r"\b\w++(?:-\w++)++")
_LETTERS = re.compile(r"[^\W\d_]+")
_AMOUNT = re.compile(r"\D{0,4}\d{1,3}(?:(?:,\d{3})+\.|(?:\.\d{3})+,)\d\d\D{0,3}")
_ADDRESS = re.compile(r"[@/\\_\d]|\w\.\w|\w-\w")
_LABEL = re.compile(r"[^，。]{2,16}[:：]")
_WIDEST = 300  # characters in a padded line

Shown = Callable[[Word], Sequence[float]]


def compounds_in(words: Iterable[Word]) -> list[str]:
    """The words that are written with a hyphen within a line."""
    return _HYPHENATED.findall(" ".join([word.text for word in words if "-" in word.text]).lower())


class Writer:
    def __init__(self, compounds: set[str], has_right_to_left: bool) -> None:
        self._compounds, self._has_right_to_left = compounds, has_right_to_left
        self._pieces: list[tuple[str, str, Word | None]] = []
        """What goes before each word, its text as it is written, and the word."""
        self._is_after_table = False

    def page(self, shown: Shown) -> Page:
        texts, placed, offset = [], [], 0
        for before, text, word in self._pieces:
            start = offset + len(before)
            offset = start + len(text)
            texts.append(before + text)
            if word:
                placed.append((start, offset, *shown(word)))
        return Page("".join(texts), words=pack(placed))

    def write(self, block: Block) -> None:
        is_table = not isinstance(block, Prose)
        before = "" if not self._pieces else "\n\n" if is_table or self._is_after_table else "\n"
        self._is_after_table = is_table
        if isinstance(block, Prose):
            for line in block.lines:
                self._words(self._line_break(line.phrases[0].words[0]) if before == "\n" else before, line.words)
                before = "\n"
        elif isinstance(block, Padded):
            self._padded(before, block.lines)
        else:
            for row in block.rows:
                self._row(before, row)
                before = "\n"

    def _row(self, before: str, row: Sequence[Cell]) -> None:
        start = len(self._pieces)
        before += "| "
        for cell in row:
            for index, words in enumerate(cell):
                self._words(self._cell_break(cell, index) if index else before, words)
            before = (before if not cell else "") + " | "
        self._pieces[start:] = [(a, text.replace("|", r"\|"), word) for a, text, word in self._pieces[start:]]
        self._pieces.append((before.rstrip(" "), "", None))

    def _padded(self, before: str, lines: Sequence[Line]) -> None:
        """Each phrase starts where it does on the page, as in a typewritten copy."""
        phrases = [phrase for line in lines for phrase in line.phrases]
        left, right = min(line.left for line in lines), max(line.right for line in lines)
        pitch = max(
            0.85 * median((each.right - each.left) / _width(each.text) for each in phrases), (right - left) / _WIDEST
        )
        for line in lines:
            column = 0
            for phrase in line.phrases:
                at = (
                    (phrase.right - left) / pitch - len(phrase.text)
                    if phrase.is_figure
                    else (phrase.left - left) / pitch
                )
                padding = max(round(at) - column, 2 if column else 0)
                self._words(before + " " * padding, phrase.words)
                before, column = "", column + padding + _width(phrase.text)
            before = "\n"

    def _words(self, before: str, words: Sequence[Word]) -> None:
        """Words of one line. A wide gap is two spaces, so that the figures on its sides are not read as one."""
        pieces, last, body = self._pieces, None, words[0]
        if self._has_right_to_left and any(RIGHT_TO_LEFT.search(word.text) for word in words):
            pieces += ((" " if at else before, word.text, word) for at, word in enumerate(_as_read(words)))
            return
        if len(words) > 1 and _is_shifted(body, words[1]) and words[1].left - body.right < body.bottom - body.top:
            body = words[1]  # the line starts with a note's mark
        for word in words:
            text = word.text
            if last:
                gap = (word.left - last.right) / (body.bottom - body.top)
                if gap > 0.45 and is_spread(last, word):
                    before = ""
                elif gap > 0.45 and (gap > 1.5 or (text[0].isdigit() and last.text[-1].isdigit() and gap > 0.65)):
                    before = " " if last.text.endswith((":", "：")) else "  "
                else:
                    before = " " if word.is_spaced or gap < -0.5 or (gap > 0.15 and not _are_cjk(last, word)) else ""
            if word.top != body.top:
                if (not last or gap < 0.4) and _is_shifted(word, body):
                    is_raised = word.bottom < body.bottom - 0.2 * (body.bottom - body.top)
                    text = raised(text) if is_raised else lowered(text)
                    before = "" if last and gap < 0.15 else before
                else:
                    body = word
            if word.is_struck:
                if last and last.is_struck:
                    pieces.pop()
                else:
                    before += "~~"
                pieces += (before, text, word), ("~~", "", None)
            else:
                pieces.append((before, text, word))
            last = word

    def _cell_break(self, cell: Cell, index: int) -> str:
        """What goes before a further line of a cell. Chinese that only wrapped, a date or an amount takes no space."""
        last, word = cell[index - 1][-1], cell[index][0]
        if _are_cjk(last, word):
            is_full = last.right > max(each[-1].right for each in cell) - 1.5 * (last.bottom - last.top)
            return "" if is_full and not _LABEL.match(word.text) else " "
        if re.search(r"\d[-/]$", last.text) and word.text[0].isalnum():
            return ""
        # Unless its groups have begun, the line above may be a number of its own, such as a count.
        if (
            re.search(r"\d[.,]", last.text)
            and word.text[0] in "0123456789.,"
            and _AMOUNT.fullmatch(last.text + word.text)
        ):
            return ""
        return "  " if last.text[-1].isdigit() and word.text[0].isdigit() else self._line_break(word) and " "

    def _line_break(self, word: Word) -> str:
        """A broken word is joined. Its hyphen stays in FAA-approved, B-12, an address or a known compound."""
        before, text, last = self._pieces[-1]
        if not (last and text.endswith(("-", "‐")) and text[-2:-1].isalpha() and word.text[0].isalnum()):
            return "\n"
        head = _LETTERS.findall(text)[-1]
        tail = found[0] if (found := _LETTERS.match(word.text)) else ""
        is_one_word = (head[-1].islower() and tail[:1].islower()) or (head.isupper() and tail.isupper())
        is_address = _ADDRESS.search(text) or _ADDRESS.search(word.text)
        if is_one_word and not is_address and f"{head}-{tail}".lower() not in self._compounds:
            self._pieces[-1] = before, text[:-1], last
        return ""


def _as_read(words: Sequence[Word]) -> list[Word]:
    """A line with Arabic or Hebrew. The runs against the line's own direction are turned round."""
    is_backward = [bool(RIGHT_TO_LEFT.search(word.text)) for word in words]
    runs = [
        (key, [word for _, word in run]) for key, run in groupby(zip(is_backward, words, strict=True), itemgetter(0))
    ]
    ordered = [run[::-1] if key else run for key, run in runs]
    return [word for run in (ordered[::-1] if 2 * sum(is_backward) >= len(words) else ordered) for word in run]


def _is_shifted(word: Word, body: Word) -> bool:
    """Whether it is raised or lowered against the text beside it."""
    size, full = word.bottom - word.top, body.bottom - body.top
    rise = (0.8 * (body.bottom - word.bottom) + 0.2 * (body.top - word.top)) / full
    is_mark = len(word.text) < 3 and abs(word.left - body.right) < 0.1 * full
    if len(word.text) > 12 or size < 0.35 * full or word.is_rough or body.is_rough:
        return False
    return (size < 0.9 * full and (rise > 0.15 or rise < -0.08)) or (size < 1.01 * full and rise > 0.25 and is_mark)


def _are_cjk(one: Word, other: Word) -> bool:
    return bool(CJK.match(one.text[-1]) and CJK.match(other.text))


def _width(text: str) -> int:
    return len(text) + len(CJK.findall(text))
