"""The words of a PDF's page, with their boxes on the page turned upright."""

import math
import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from contextlib import closing
from ctypes import create_string_buffer
from dataclasses import dataclass, replace
from itertools import compress, pairwise, repeat
from operator import ne, sub
from statistics import mode

import pypdfium2 as pdfium

from surefit.documents import symbols
from surefit.documents.layout import Word
from surefit.documents.pdf.calls import Matrix, address, plain, records

UNKNOWN = "\ufffd"

_SAMPLES = 25
_WORD = re.compile(r"[^ \t\r\n\xa0\u2000-\u200b\u202f\u3000\ufeff]+")
_LEADER = re.compile(r"(?:[._·…] ?){5,}")
_ODD = re.compile(
    "[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\xad\u0300-\u036f\u2e80-\u2fd5\ud800-\uf8ff\ufb00-\ufb06\ufffd-\uffff¨´`ˆ˜¸ˇ]"
)
_VARIANTS = re.compile("[\ufb00-\ufb06\u2e80-\u2fd5]")  # ligatures, and radicals in place of Chinese characters
_UNMAPPED = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\uf8ff\ufffd-\uffff]")
_SYMBOL_FONT = re.compile(
    r"symbol|dings|dingbat|awesome|icon|math|cmex|cmsy|cmmi|msam|msbm|lasy|xy|line10|circle"
    r"|mt-?extra|barcode|code ?(39|128)",
    re.I,
)
_ACCENTS = dict(zip("¨´`ˆ˜¸ˇ", "\u0308\u0301\u0300\u0302\u0303\u0327\u030c", strict=True))
_RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")


@dataclass(slots=True, eq=False)
class Printed(Word):
    """A word, and where it comes from: its text object, and its range in the page's characters."""

    source: int = 0
    start: int = 0
    end: int = 0
    edges: tuple[Sequence[float], Sequence[float]] = ((), ())
    """The left and the right of each of the page's characters."""
    is_garbled: bool = False
    """Its font does not say which letters or digits it has."""

    def characters(self) -> list["Printed"]:
        """The word in pieces that can be struck or hidden one by one."""
        if len(self.text) != self.end - self.start or self.is_rough or _RIGHT_TO_LEFT.match(self.text):
            return [self]
        lefts, rights = self.edges
        pieces = [
            replace(self, text=each, left=lefts[at], right=rights[at], is_spaced=False, start=at, end=at + 1)
            for at, each in enumerate(self.text, self.start)
        ]
        for one, other in pairwise(pieces):
            one.right = max(one.right, other.left)
        pieces[0].is_spaced = self.is_spaced
        return pieces


class Frame:
    """The page as it is read: turned by quarters until its text is upright, with the origin at its top left."""

    def __init__(self, page: pdfium.PdfPage, turns: int) -> None:
        left, bottom, right, top = page.get_bbox()
        matrices: list[Matrix] = [
            (1, 0, 0, -1, -left, top),
            (0, 1, 1, 0, -bottom, -left),
            (-1, 0, 0, 1, right, -bottom),
            (0, -1, -1, 0, top, right),
        ]
        self.turns, self.matrix = turns, matrices[turns]
        size: tuple[float, float] = right - left, top - bottom
        self.width, self.height = size[::-1] if turns % 2 else size
        self._further = (page.get_rotation() // 90 - turns) % 4

    def shown(self, word: Word) -> tuple[float, float, float, float]:
        """The word's `Box` on the page as a viewer turns it."""
        width, height = self.width, self.height
        x1, y1, x2, y2 = word.left / width, word.top / height, word.right / width, word.bottom / height
        for _ in range(self._further):
            x1, y1, x2, y2 = 1 - y2, x1, 1 - y1, x2
        return x1, y1, x2, y2

    def xs(self, x: list[float], y: list[float]) -> list[float]:
        a, _, c, _, e, _ = self.matrix
        return _shifted(x if a else y, a or c, e)

    def ys(self, x: list[float], y: list[float]) -> list[float]:
        _, b, _, d, _, f = self.matrix
        return _shifted(x if b else y, b or d, f)


def _shifted(values: list[float], sign: float, offset: float) -> list[float]:
    return values if (sign, offset) == (1, 0) else [sign * each + offset for each in values]


class PageText:
    """All of a page's text, shown or not."""

    def __init__(self, page: pdfium.PdfPage, turns: int | None = None) -> None:
        self.words: list[Printed] = []
        self.turned: list[Printed] = []
        """Characters that do not run the way the rest do, in the file's order."""
        self.joined: dict[int, set[int]] = {}
        """For the first text object of a word that is printed letter by letter, the others."""
        layer, turns = _upright_layer(page, turns)
        with closing(layer):
            self.frame, self._layer = Frame(page, turns), address(layer.raw)
            self._text = _characters(layer)
            if self._text:
                self._read()

    def _read(self) -> None:
        text, layer, frame, size = self._text, self._layer, self.frame, len(self._text)
        x1, y2, x2, y1 = records("FPDFText_GetLooseCharBox", "f", 4, size, repeat(layer), range(size), is_struct=True)
        first, second = ((x1, y1), (x2, y2)) if frame.turns < 2 else ((x2, y2), (x1, y1))
        lefts, rights = self._lefts, self._rights = frame.xs(*first), frame.xs(*second)
        sources = self._sources = list(map(plain("FPDFText_GetTextObject"), repeat(layer), range(size)))
        changes = [0, *compress(range(1, size), map(ne, sources[1:], sources))]
        starts = [at for at in changes if sources[at]]
        self._styles = dict(zip((sources[at] for at in starts), self._measure(starts, x1, y1, x2, y2), strict=True))
        spans = [found.span() for found in _WORD.finditer(_LEADER.sub(lambda found: " " * len(found[0]), text))]
        gaps = list(map(sub, lefts[1:], rights))
        edges = lefts, rights
        is_odd = bool(_ODD.search(text))
        for start, end in spans:
            is_spaced = start > 0 and text[start - 1] not in "\r\n"
            if (style := self._styles.get(source := sources[start])) is None:
                continue
            top, bottom, is_turned = style
            limit = 0.3 * (bottom - top)
            is_whole = end - start == 1 or (
                sources[end - 1] == source and max(inner := gaps[start : end - 1]) < limit and min(inner) > -limit
            )
            if is_whole and not is_turned:
                word = Printed(
                    text[start:end],
                    lefts[start],
                    top,
                    rights[end - 1],
                    bottom,
                    is_spaced,
                    False,
                    False,
                    source,
                    start,
                    end,
                    edges,
                )
                self.words.append(word)
            else:
                self._add_pieces(start, end, is_spaced, (x1, y1, x2, y2))
        if is_odd:
            for word in (*self.words, *self.turned):
                if _ODD.search(word.text):
                    self._mend(word)

    def _measure(self, starts: list[int], *box: list[float]) -> Iterator[tuple[float, float, bool]]:
        """Each text object's top and bottom, from its baseline and size, and whether it is turned."""
        layer, frame, size = self._layer, self.frame, len(starts)
        baselines = frame.ys(*records("FPDFText_GetCharOrigin", "d", 2, size, repeat(layer), starts))
        matrices = records("FPDFText_GetMatrix", "f", 6, size, repeat(layer), starts, is_struct=True)
        sizes = map(plain("FPDFText_GetFontSize"), repeat(layer), starts)
        low, high = (box[0], box[2]) if frame.turns % 2 else (box[1], box[3])
        along, across = frame.matrix[0], frame.matrix[2]
        for at, baseline, points, a, b, c, d in zip(starts, baselines, sizes, *matrices[:4], strict=True):
            run = math.hypot(a, b) or 1
            height, drawn = abs(points * (a * d - b * c)) / run, high[at] - low[at]
            is_turned = (a * along + b * across) * points < 0.985 * run * abs(points)
            if not is_turned and drawn > 3 * height:  # a bitmap font has a scale of its own
                height = 1.2 * drawn
            yield baseline - 0.8 * height, baseline + 0.2 * height, is_turned

    def _add_pieces(self, start: int, end: int, is_spaced: bool, box: tuple[list[float], ...]) -> None:
        """Characters with no space between them, which may yet be on other lines, in other cells, or raised."""
        text, lefts, rights, sources = self._text, self._lefts, self._rights, self._sources
        word: Printed | None = None
        for at in range(start, end):
            if (style := self._styles.get(source := sources[at])) is None:
                continue
            top, bottom, is_turned = style
            if is_turned or self._is_stacked(at, box):
                sides = [[each[at]] for each in box]
                xs = self.frame.xs(sides[0] + sides[2], sides[1] + sides[3])
                ys = self.frame.ys(sides[0] + sides[2], sides[1] + sides[3])
                piece = Printed(
                    text[at], min(xs), min(ys), max(xs), max(ys), is_spaced, False, True, source, at, at + 1
                )
                self.turned.append(piece)
                word = None
            elif word and self._goes_on(word, at, top, bottom):
                word.text, word.end = word.text + text[at], at + 1
                if source != word.source:
                    self.joined.setdefault(word.source, set()).add(source)
                word.left, word.right = min(word.left, lefts[at]), max(word.right, rights[at])
            else:
                is_spaced = is_spaced or bool(word and word.top == top and self._are_two_numbers(at, bottom - top))
                word = Printed(
                    text[at], lefts[at], top, rights[at], bottom, is_spaced, False, False, source, at, at + 1
                )
                word.edges = lefts, rights
                self.words.append(word)
            is_spaced = False

    def _is_stacked(self, at: int, box: tuple[list[float], ...]) -> bool:
        """Whether the character is in a line of Chinese or Japanese that runs down the page."""
        x1, y1, _, y2 = box
        return self._text[at] > "\u2e7f" and any(
            self._sources[other] == self._sources[at]
            and abs(x1[other] - x1[at]) < 0.2 * (y2[at] - y1[at]) < abs(y1[other] - y1[at]) / 3
            for other in (at - 1, at + 1)
            if 0 <= other < len(x1) and not self.frame.turns
        )

    def _goes_on(self, word: Printed, at: int, top: float, bottom: float) -> bool:
        size, gap = bottom - top, self._lefts[at] - word.right
        if abs(top - word.top) + abs(bottom - word.bottom) > 0.1 * size:
            return False
        if self._sources[at] != self._sources[at - 1]:
            is_letter = self._sources[at] != self._sources[min(at + 1, len(self._text) - 1)] or len(word.text) == 1
            if not is_letter and not _RIGHT_TO_LEFT.match(word.text):
                return False  # a rule may run between them, or one be hidden
        is_ligature = self._lefts[at] == self._lefts[at - 1] and self._sources[at] == self._sources[at - 1]
        if is_ligature or self._text[at] in _ACCENTS or word.text[-1] in _ACCENTS or _RIGHT_TO_LEFT.match(word.text):
            return gap < 0.3 * size and word.left - self._rights[at] < 0.3 * size
        return -0.45 * size < gap < 0.3 * size

    def _are_two_numbers(self, at: int, size: float) -> bool:
        """Digits are set edge to edge, so a jolt between two runs of them is the end of a cell."""
        return self._text[at - 1 : at + 1].isdigit() and abs(self._lefts[at] - self._rights[at - 1]) > 0.04 * size

    def _mend(self, word: Printed) -> None:
        """Writes the word in plain characters. A soft hyphen that is on a page was printed."""
        text = word.text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").replace("\xad", "-")
        if text[-1] in "\x02\ufffe" and plain("FPDFText_IsHyphen")(self._layer, word.end - 1):
            text = text[:-1] + "-"
        text = _VARIANTS.sub(lambda variant: unicodedata.normalize("NFKC", variant[0]), text)
        for at in reversed(range(len(text) - 1) if len(text) == word.end - word.start else ()):
            if text[at] in _ACCENTS and self._lefts[word.start + at + 1] < self._lefts[word.start + at] + 0.5:
                text = text[:at] + text[at + 1].replace("ı", "i") + _ACCENTS[text[at]] + text[at + 2 :]
        if _UNMAPPED.search(text):
            name = create_string_buffer(128)
            plain("FPDFText_GetFontInfo")(self._layer, word.start, name, len(name), None)
            font = name.value.decode("latin-1").rpartition("+")[2]
            text = _UNMAPPED.sub(lambda found: _symbol(found[0], font), text)
            is_figure = text.count(UNKNOWN) > 1 or any(map(str.isdigit, text))
            word.is_garbled = UNKNOWN in text and is_figure and not _SYMBOL_FONT.search(font)
        word.text = unicodedata.normalize("NFC", text)


def _symbol(code: str, font: str) -> str:
    known = symbols.printed(code, font) if "\uf020" <= code <= "\uf0ff" else UNKNOWN
    return UNKNOWN if _UNMAPPED.match(known) else known


def _upright_layer(page: pdfium.PdfPage, turns: int | None) -> tuple[pdfium.PdfTextPage, int]:
    """pdfium spaces text as the page is shown, so a page whose text lies on its side or its head is turned first."""
    layer, shown = page.get_textpage(), page.get_rotation()
    handle, sampled = address(layer.raw), range(0, count := layer.count_chars(), count // _SAMPLES + 1)
    angles = [
        plain("FPDFText_GetCharAngle")(handle, at) for at in sampled if not plain("FPDFText_IsGenerated")(handle, at)
    ]
    if turns is None:
        turns = mode(round(-angle / math.tau * 4) % 4 for angle in angles) if angles else shown // 90
    if turns * 90 != shown:
        layer.close()
        page.set_rotation(turns * 90)
        layer = page.get_textpage()
        page.set_rotation(shown)
    return layer, turns


def _characters(layer: pdfium.PdfTextPage) -> str:
    """One for each of pdfium's indexes. Its own text leaves some out, and joins the halves of others."""
    count = layer.count_chars()
    if len(text := layer.get_text_range(errors="surrogatepass")) == count:
        return str(text)
    codes = map(plain("FPDFText_GetUnicode"), repeat(address(layer.raw)), range(count))
    return "".join([chr(code) if code < 0x110000 else UNKNOWN for code in codes])


def turned_lines(characters: list[Printed]) -> list[Word]:
    """Each line of turned characters as one word."""
    lines: list[Word] = []
    for last, each in zip([None, *characters], characters, strict=False):
        size = max(each.right - each.left, each.bottom - each.top)
        if last and math.hypot(each.left - last.left, each.top - last.top) < 2 * size:
            line = lines[-1]
            line.text += " " * (each.start > last.end) + each.text
            line.left, line.top = min(line.left, each.left), min(line.top, each.top)
            line.right, line.bottom = max(line.right, each.right), max(line.bottom, each.bottom)
        else:
            lines.append(
                Word(each.text, each.left, each.top, each.right, max(each.bottom, each.top + 1), True, False, True)
            )
    return lines


def is_gibberish(words: list[Printed]) -> bool:
    """Whether a font maps its letters to other letters. In every language, a and e are a seventh of them or more."""
    sample = {word.text.lower() for word in words[:: len(words) // 150 + 1]}
    letters = "".join([text for text in sample if len(text) > 3 and text.isascii() and text.isalpha()])
    return len(letters) > 70 and letters.count("a") + letters.count("e") < 0.06 * len(letters)


class WordIndex:
    """A page's words by their height on it."""

    def __init__(self, words: list[Printed]) -> None:
        self._words = sorted(words, key=lambda word: word.top + word.bottom)
        self._middles = [(word.top + word.bottom) / 2 for word in self._words]

    def within(self, left: float, top: float, right: float, bottom: float) -> list[Printed]:
        """Those whose middle line runs through the box."""
        level = self._words[bisect_left(self._middles, top) : bisect_right(self._middles, bottom)]
        return [word for word in level if word.right > left and word.left < right]
