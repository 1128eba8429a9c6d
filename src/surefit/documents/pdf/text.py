"""The words of a PDF's page, with their boxes on the page turned upright."""

import math
import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Sequence
from ctypes import create_string_buffer
from dataclasses import dataclass, replace
from itertools import chain, pairwise, repeat
from operator import sub
from statistics import mode
from typing import NamedTuple

import pypdfium2 as pdfium

from surefit.documents import symbols
from surefit.documents.layout.lines import RIGHT_TO_LEFT, Word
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


@dataclass(slots=True, eq=False)
class Printed(Word):
    """A word, and where it comes from: its text object, and its range in the page's characters."""

    source: int = 0
    start: int = 0
    end: int = 0
    is_garbled: bool = False
    """Its font does not say which letters or digits it has."""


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
        self.is_turned = bool(self._further)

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


class _Glyphs(NamedTuple):
    """Of some of a page's characters, their boxes on the upright page and their text objects."""

    lefts: list[float]
    tops: list[float]
    rights: list[float]
    bottoms: list[float]
    sources: list[int]


class _Style(NamedTuple):
    """Of a text object: its top and bottom, from its baseline and size."""

    top: float
    bottom: float
    is_turned: bool


class PageText:
    """All of a page's text, shown or not. It can be used until the page is closed."""

    def __init__(self, page: pdfium.PdfPage, turns: int | None = None) -> None:
        self.words: list[Printed] = []
        self.turned: list[Printed] = []
        """Characters that do not run the way the rest do, in the file's order."""
        self._handle, turns = _upright_layer(page, turns)
        self.frame, self._layer = Frame(page, turns), address(self._handle.raw)
        self._text = _characters(self._handle)
        self._styles: dict[int, _Style] = {}
        self._adopted: dict[Printed, PageText] = {}
        spaced = _LEADER.sub(lambda found: " " * len(found[0]), self._text)
        if odd := self._add_words([found.span() for found in _WORD.finditer(spaced)]):
            self._add_odd_words(odd)
        if len(singles := [word for word in self.words if word.end - word.start == 1]) > 3:
            self._join_singles(sorted(singles, key=lambda word: word.start))
        for word in (*self.words, *self.turned) if _ODD.search(self._text) else ():
            if _ODD.search(word.text):
                self._mend(word)

    def adopt(self, word: Printed, other: "PageText") -> Printed:
        """Takes in a word from another reading of the page."""
        self._adopted[word] = other
        return word

    def characters(self, word: Printed) -> list[Printed]:
        """The word in pieces that can be struck or hidden one by one."""
        if word in self._adopted:
            return self._adopted[word].characters(word)
        if len(word.text) != word.end - word.start or word.is_rough or RIGHT_TO_LEFT.match(word.text):
            return [word]
        lefts, _, rights, _, sources = self._glyphs(places := range(word.start, word.end))
        pieces = [
            Printed(each, left, word.top, right, word.bottom, False, word.is_struck, False, source, at, at + 1)
            for each, left, right, source, at in zip(word.text, lefts, rights, sources, places, strict=True)
        ]
        for one, other in pairwise(pieces):
            one.right = max(one.right, other.left)
        pieces[0].is_spaced, pieces[0].is_garbled = word.is_spaced, word.is_garbled
        return pieces

    def sources(self, words: Iterable[Printed]) -> set[int]:
        """The text objects that print these words."""
        places = [at for word in words for at in range(word.start, word.end)]
        return set(map(plain("FPDFText_GetTextObject"), repeat(self._layer), places)) - {None}

    def _glyphs(self, places: Sequence[int]) -> _Glyphs:
        layer, frame = repeat(self._layer), self.frame
        x1, y2, x2, y1 = records("FPDFText_GetLooseCharBox", "f", 4, len(places), layer, places, is_struct=True)
        low, high = (x1, y1), (x2, y2)
        left, right = (low, high) if frame.turns < 2 else (high, low)
        top, bottom = (low, high) if frame.turns in (1, 2) else (high, low)
        sources = list(map(plain("FPDFText_GetTextObject"), layer, places))
        return _Glyphs(frame.xs(*left), frame.ys(*top), frame.xs(*right), frame.ys(*bottom), sources)

    def _measure(self, places: Sequence[int], glyphs: _Glyphs, wanted: Iterable[int]) -> None:
        """Finds the style of the `wanted` glyphs' objects."""
        known, layer, frame = self._styles, repeat(self._layer), self.frame
        new = {source: at for at in wanted if (source := glyphs.sources[at]) and source not in known}
        starts = [places[at] for at in new.values()]
        baselines = frame.ys(*records("FPDFText_GetCharOrigin", "d", 2, len(new), layer, starts))
        matrices = records("FPDFText_GetMatrix", "f", 6, len(new), layer, starts, is_struct=True)
        sizes = map(plain("FPDFText_GetFontSize"), layer, starts)
        along, across = frame.matrix[0], frame.matrix[2]
        for (source, at), baseline, points, a, b, c, d in zip(
            new.items(), baselines, sizes, *matrices[:4], strict=True
        ):
            run = math.hypot(a, b) or 1
            height, drawn = abs(points * (a * d - b * c)) / run, glyphs.bottoms[at] - glyphs.tops[at]
            is_turned = (a * along + b * across) * points < 0.985 * run * abs(points)
            if not is_turned and drawn > 3 * height:  # a bitmap font has a scale of its own
                height = 1.2 * drawn
            known[source] = _Style(baseline - 0.8 * height, baseline + 0.2 * height, is_turned)

    def _add_words(self, spans: list[tuple[int, int]]) -> list[tuple[int, int]]:
        """Adds the words that their first and last characters tell all about, and returns the others."""
        text, styles, odd = self._text, self._styles, []
        first = self._glyphs(starts := [start for start, _ in spans])
        last = self._glyphs([end - 1 for _, end in spans])
        self._measure(starts, first, range(len(spans)))
        for span, left, right, source, other in zip(
            spans, first.lefts, last.rights, first.sources, last.sources, strict=True
        ):
            start, end = span
            if source == other and source:
                top, bottom, is_turned = styles[source]
                if (
                    0.2 < (right - left) / ((end - start) * (bottom - top) or 1) < 0.7 + 0.35 / (end - start)
                    and not is_turned
                ):
                    is_spaced = text[start - 1 : start] not in "\r\n"
                    self.words.append(
                        Printed(text[start:end], left, top, right, bottom, is_spaced, False, False, source, start, end)
                    )
                    continue
            odd.append(span)
        return odd

    def _add_odd_words(self, spans: list[tuple[int, int]]) -> None:
        """Characters with no space between them may yet be on other lines, in other cells, or raised."""
        text = self._text
        glyphs = lefts, _, rights, bottoms, sources = self._glyphs(
            places := [at for span in spans for at in range(*span)]
        )
        gaps, done, uneven = list(map(sub, lefts[1:], rights)), 0, []
        for start, end in spans:
            first, done = done, done + end - start
            top, bottom, is_turned = self._styles.get(sources[first]) or (0, 0, True)
            limit, own, floors = 0.3 * (bottom - top), gaps[first : done - 1], bottoms[first:done]
            is_even = (
                own
                and not is_turned
                and max(own) < limit
                and min(own) > -limit
                and max(floors) - min(floors) < limit / 3
            )
            if is_even and len(set(sources[first:done])) in (1, end - start):
                is_spaced = text[start - 1 : start] not in "\r\n"
                box = lefts[first], top, rights[done - 1], bottom
                self.words.append(Printed(text[start:end], *box, is_spaced, False, False, sources[first], start, end))
            else:
                uneven.append(range(first, done))
        self._measure(places, glyphs, chain.from_iterable(uneven))
        for own_glyphs in uneven:
            self._add_pieces(own_glyphs, places, glyphs)

    def _add_pieces(self, own: range, places: list[int], glyphs: _Glyphs) -> None:
        text, (lefts, tops, rights, bottoms, sources) = self._text, glyphs
        word: Printed | None = None
        for at in own:
            if (style := self._styles.get(source := sources[at])) is None:
                continue
            place, (top, bottom, is_turned) = places[at], style
            is_spaced, origin = at == own.start and text[place - 1 : place] not in "\r\n", (source, place, place + 1)
            if is_turned or (text[place] > "\u2e7f" and _is_stacked(at, own, glyphs)):
                box = lefts[at], tops[at], rights[at], bottoms[at]
                self.turned.append(Printed(text[place], *box, is_spaced, False, True, *origin))
                word = None
            elif word and _goes_on(word, text[place], style, at, own, glyphs):
                word.text, word.end = word.text + text[place], place + 1
                word.left, word.right = min(word.left, lefts[at]), max(word.right, rights[at])
            else:
                # Digits are set edge to edge, so a jolt between two runs of them is the end of a cell.
                if word and word.top == top and text[place - 1 : place + 1].isdigit():
                    is_spaced = abs(lefts[at] - word.right) > 0.04 * (bottom - top)
                word = Printed(text[place], lefts[at], top, rights[at], bottom, is_spaced, False, False, *origin)
                self.words.append(word)

    def _join_singles(self, singles: list[Printed]) -> None:
        """pdfium puts spaces of its own between letters that are set wide, and between those that run down the page."""
        gone: set[Printed] = set()
        for run in _runs(singles, self._is_spread, 3):
            run[0].text, run[0].right, run[0].end = "".join(each.text for each in run), run[-1].right, run[-1].end
            gone.update(run[1:])
        for run in _runs(singles, _is_under, 6):
            self.turned += (replace(each, is_rough=True, is_spaced=False) for each in run)
            gone.update(run)
        if gone:
            self.words = [word for word in self.words if word not in gone]
        self.turned.sort(key=lambda word: word.start)

    def _is_spread(self, one: Printed, other: Printed) -> bool:
        is_near = one.top == other.top and 0 < other.left - one.right < 0.4 * (one.bottom - one.top)
        return is_near and other.start == one.end + 1 and plain("FPDFText_IsGenerated")(self._layer, one.end) == 1

    def _mend(self, word: Printed) -> None:
        """Writes the word in plain characters. A soft hyphen that is on a page was printed."""
        text = word.text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").replace("\xad", "-")
        if text[-1] in "\x02\ufffe" and plain("FPDFText_IsHyphen")(self._layer, word.end - 1):
            text = text[:-1] + "-"
        text = _VARIANTS.sub(lambda variant: unicodedata.normalize("NFKC", variant[0]), text)
        for at in reversed(range(len(text) - 1) if len(text) == word.end - word.start else ()):
            if text[at] in _ACCENTS and sub(*self._glyphs([word.start + at + 1, word.start + at]).lefts) < 0.5:
                text = text[:at] + text[at + 1].replace("ı", "i") + _ACCENTS[text[at]] + text[at + 2 :]
        if _UNMAPPED.search(text):
            name = create_string_buffer(128)
            plain("FPDFText_GetFontInfo")(self._layer, word.start, name, len(name), None)
            font = name.value.decode("latin-1").rpartition("+")[2]
            text = _UNMAPPED.sub(lambda found: _symbol(found[0], font), text)
            is_figure = text.count(UNKNOWN) > 1 or any(map(str.isdigit, text))
            word.is_garbled = UNKNOWN in text and is_figure and not _SYMBOL_FONT.search(font)
        word.text = unicodedata.normalize("NFC", text)


def _runs(words: list[Printed], follows: Callable[[Printed, Printed], bool], least: int) -> list[list[Printed]]:
    runs = [[words[0]]]
    for one, other in pairwise(words):
        if not follows(one, other):
            runs.append([])
        runs[-1].append(other)
    return [run for run in runs if len(run) >= least]


def _is_under(one: Printed, other: Printed) -> bool:
    """Whether it is the next character of a line that runs down the page, or the first of the next such line."""
    size = one.bottom - one.top
    if other.text < "\u2e80" or one.text < "\u2e80" or other.start > one.end + 2:
        return False
    is_next_line = other.top < one.top - 4 * size and size < one.left - other.left < 2.5 * size
    return is_next_line or (abs(other.left - one.left) < 0.7 * size and 0.3 * size < other.top - one.top < 1.25 * size)


def _is_stacked(at: int, own: range, glyphs: _Glyphs) -> bool:
    """Whether the character is in a line of Chinese or Japanese that runs down the page."""
    lefts, tops, _, bottoms, sources = glyphs
    return any(
        abs(lefts[other] - lefts[at]) < 0.2 * (bottoms[at] - tops[at]) < abs(tops[other] - tops[at]) / 3
        for other in (at - 1, at + 1)
        if other in own and sources[other] == sources[at]
    )


def _goes_on(word: Printed, character: str, style: _Style, at: int, own: range, glyphs: _Glyphs) -> bool:
    lefts, _, rights, _, sources = glyphs
    size, gap, is_backward = style.bottom - style.top, lefts[at] - word.right, RIGHT_TO_LEFT.match(word.text)
    if abs(style.top - word.top) + abs(style.bottom - word.bottom) > 0.1 * size:
        return False
    if sources[at] != sources[at - 1] and at + 1 in own and sources[at] == sources[at + 1]:
        if len(word.text) > 1 and not is_backward:
            return False  # a rule may run between two texts, or one be hidden
    elif lefts[at] == lefts[at - 1]:  # the letters of a ligature share its box
        return sources[at] == sources[at - 1]
    if is_backward or character in _ACCENTS or word.text[-1] in _ACCENTS:
        return gap < 0.3 * size and word.left - rights[at] < 0.3 * size
    return -0.45 * size < gap < 0.3 * size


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
            line.text += " " * each.is_spaced + each.text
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
