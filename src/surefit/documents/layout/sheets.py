"""A document's pages laid out one after another, with running heads and feet kept out of the text between them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, groupby
from statistics import median_low

from surefit.documents.layout.aligned import AlignedTables, Block, Prose
from surefit.documents.layout.lines import (
    CJK,
    RIGHT_TO_LEFT,
    Line,
    Phrase,
    Rule,
    Table,
    Word,
    are_aligned,
    lines_of,
    phrases_of,
)
from surefit.documents.layout.order import regions
from surefit.documents.layout.ruled import joined_rules, ruled_tables
from surefit.documents.layout.writing import Shown, Writer, compounds_in
from surefit.documents.pages import Page

_MARGIN = 0.12
"""The share of a page's height, at its top and at its bottom, in which a running head or foot stands."""
_MARGIN_LINES = 4
_HIGHEST_FIRST_PAGE = 100  # a higher number that goes up with the page may be that of an invoice on each
_AHEAD = 2  # left and right pages may have heads of their own
_PAGE_NUMBER = re.compile(
    r"\b(?:page|seite|página|pagina|blatt|p\.(?= ?\d{1,3}\b)):? ?\d+(?: ?(?:of|von|de|sur|van|di|/) ?\d+)?"
    r"|(?<![^\W\d] )\b\d+ of \d+$"  # but not Carton 2 of 5
    r"|(?:共 ?\d+ ?页\W*)?第 ?\d+ ?页(?:\W*共 ?\d+ ?页)?",
    re.IGNORECASE | re.MULTILINE,
)
_NUMBER = re.compile(r"(?m)(?:^|(?<=\t)|(?<=[-–—|·•] )|(?<=^[-–—]))\d{1,5}(?=$|\t| ?[-–—|·•](?!\d)| ?/ ?\d+$)")
"""One that is set apart from the words of its line, unlike that of an invoice or a day."""
_LABEL = re.compile(r"(?i)(?:[:：#№号]|\b(?:no|nr|number|invoice|receipt|order|account|room)\.?)\W*$")
_TYPED_RULE = re.compile("[-=─━]{6,}")
_AMOUNT = re.compile(r"(?<![\d.])\d[\d,]*[.,]\d\d(?![\d.])")


@dataclass
class Sheet:
    """A page's words and rules, with its text upright."""

    words: Sequence[Word]
    width: float
    height: float
    rules: Sequence[Rule] = ()
    notes: Sequence[Word] = ()
    """Whole lines that are no part of the flow, such as text on its side. They follow the page's text."""
    shown: Shown | None = None
    """Gives a word's `Box`, if the page is not shown as it is given here."""


@dataclass(eq=False)
class _Margin:
    lines: list[Line] = field(default_factory=list)
    keys: frozenset[str] = frozenset()
    """Its text, in forms that stay the same when only the page's number changes."""


class _Parts:
    """A page's body, and the margins that may turn out to be on every page."""

    def __init__(self, sheet: Sheet, index: int) -> None:
        words = _on_page(sheet.words, sheet)
        typed = {word for word in words if word.text[0] in "-=─━" and _TYPED_RULE.fullmatch(word.text)}
        words = [word for word in words if word not in typed] if typed else words
        rules = [(word.left, (y := (word.top + word.bottom) / 2), word.right, y) for word in typed]
        slack = 0.3 * median_low([word.bottom - word.top for word in words[:: len(words) // 20 + 1]] or [1])
        self.is_rough = bool(words) and words[0].is_rough
        self.sheet, self.compounds = sheet, compounds_in(words)
        self.horizontals, self.verticals = joined_rules([*sheet.rules, *rules], slack)
        phrases = phrases_of(words, self.verticals)
        notes = [Phrase([note]) for note in _on_page(sheet.notes, sheet)]
        self.tables, rest = ruled_tables(phrases + notes, self.horizontals, self.verticals, slack)
        aside = set(notes).intersection(rest)
        self.phrases = [phrase for phrase in rest if phrase not in aside] if aside else rest
        self.head = _margin(self._edge(is_top=True), index)
        self.foot = _margin(self._edge(is_top=False), index)
        self.notes = _margin([Line([note]) for note in notes if note in aside], index)

    def _edge(self, is_top: bool) -> list[Line]:
        """The lines at the page's top or bottom that a gap parts from the rest, and that are no row of a table."""
        height = self.sheet.height

        def depth(each: Phrase | Line | Table) -> float:
            return each.top if is_top else height - each.bottom

        lines = sorted(lines_of(each for each in self.phrases if depth(each) < 2 * _MARGIN * height), key=depth)
        inner = [each for each in self.phrases if depth(each) >= 2 * _MARGIN * height]
        limit = min(chain(map(depth, self.tables), map(depth, inner)), default=None)
        for count, line in enumerate(lines[:_MARGIN_LINES], 1):
            beyond = [depth(each) for each in lines[count : count + 1]] + ([] if limit is None else [limit])
            if not beyond or depth(line) > _MARGIN * height or len(line.phrases) > 4 or _AMOUNT.search(line.text):
                break
            gap = (min(beyond) - depth(line)) / line.size - 1
            split = [each for each in lines[count:] if len(each.phrases) > 1]
            if gap > 0.9 and not (gap < 3 and split and _are_rows(line, split[0])):
                return sorted(lines[:count], key=lambda each: each.top)
        return []

    def _has_title(self) -> bool:
        """Whether the head, though it does not recur, is unlike the first rows of a table."""
        sizes = [phrase.size for line in self.head.lines for phrase in line.phrases]
        return len(self.head.lines) > 1 and max(sizes) > 1.25 * min(sizes) and not self.is_rough

    def body(self, margins: Sequence[_Margin], aligned: AlignedTables) -> Iterator[Block]:
        """All but these margins."""
        title = [self.head] if self._has_title() and self.head not in margins else []
        yield from (Prose(each.lines) for each in title)
        apart = {word for margin in (*margins, *title) for line in margin.lines for word in line.words}
        for region in regions([*(phrase for phrase in self.phrases if phrase.words[0] not in apart), *self.tables]):
            items: list[Line | Table] = [each for each in region if isinstance(each, Table)]
            items += lines_of((each for each in region if isinstance(each, Phrase)), self.verticals)
            if len(self.tables):
                items.sort(key=lambda each: each.top)
            for is_table, group in groupby(items, lambda each: isinstance(each, Table)):
                same = list(group)
                if is_table:
                    yield from (each for each in same if isinstance(each, Table))
                else:
                    yield from aligned.blocks([each for each in same if isinstance(each, Line)], self.horizontals)


def lay_out(sheets: Iterable[Sheet]) -> list[Page]:
    """A running head is written once, on its first page, and a running foot on its last. Page numbers are left out."""
    pages: list[Page] = []
    aligned, compounds = AlignedTables(), set[str]()
    heads: list[frozenset[str]] = []  # of the pages so far, where they have been written
    for parts, before, after in _windows(_Parts(sheet, index) for index, sheet in enumerate(sheets)):
        compounds.update(parts.compounds)
        head, foot, notes = parts.head, parts.foot, parts.notes
        others = [*before, *after]
        apart = [head] * _is_running(head, [each.head for each in others], bool(others))
        apart += [foot] * _is_running(foot, [each.foot for each in others], bool(others))
        blocks = list(parts.body(apart, aligned))
        is_written = bool(heads) and _is_repeated(head.keys, heads[::-1], [each.head.keys for each in after])
        if head in apart and not is_written and not _is_page_number(head):
            goes_on = any(head.keys & each.head.keys for each in after)
            if not (pages and _is_mid_sentence(pages[-1].text, blocks)):
                blocks.insert(0, Prose(head.lines))
                is_written = True
            elif not goes_on:
                blocks.append(Prose(head.lines))
        heads = [*heads[-_AHEAD + 1 :], head.keys if is_written else frozenset()]
        earlier = [each.foot.keys for each in reversed(before)]
        is_later = _is_repeated(foot.keys, [each.foot.keys for each in after], earlier)
        if foot in apart and not is_later and not _is_page_number(foot):
            blocks.append(Prose(foot.lines))
        if notes.lines and not (after and notes.keys & after[0].notes.keys):
            blocks.append(Prose(notes.lines))
        writer = Writer(compounds, bool(RIGHT_TO_LEFT.search("".join([word.text for word in parts.sheet.words]))))
        for block in blocks:
            writer.write(block)
        pages.append(writer.page(parts.sheet.shown or _in_fractions(parts.sheet)))
    return pages


def _on_page(words: Iterable[Word], sheet: Sheet) -> list[Word]:
    width, height = sheet.width, sheet.height
    return [
        word
        for word in words
        if word.text
        and -width < word.left < width
        and 0 < word.right < 100 * width
        and -height < word.top < height
        and word.top < word.bottom < 3 * height
        and word.bottom > 0
    ]


def _windows(pages: Iterable[_Parts]) -> Iterator[tuple[_Parts, list[_Parts], list[_Parts]]]:
    """Each page with the few before and after it. No more are in memory."""
    window: list[_Parts] = []
    at = 0
    for page in pages:
        window.append(page)
        if len(window) > at + _AHEAD:
            yield window[at], window[:at], window[at + 1 :]
            window, at = (window[1:], at) if at == _AHEAD else (window, at + 1)
    for index in range(at, len(window)):
        yield window[index], window[max(index - _AHEAD, 0) : index], window[index + 1 :]


def _margin(lines: list[Line], index: int) -> _Margin:
    if not lines:
        return _Margin()
    text = _PAGE_NUMBER.sub("#", "\n".join("\t".join(each.text for each in line.phrases) for line in lines))
    keys = {text}
    for found in _NUMBER.finditer(text):  # it may go up with the page
        is_labelled = _LABEL.search(text[: found.start()].rpartition("\n")[2][-20:])
        if not is_labelled and int(found[0]) - index <= _HIGHEST_FIRST_PAGE:
            keys.add(f"{text[: found.start()]}#{int(found[0]) - index}#{text[found.end() :]}")
    return _Margin(lines, frozenset(key.replace("\t", " ") for key in keys))


def _are_rows(one: Line, other: Line) -> bool:
    if min(len(one.phrases), len(other.phrases)) < 2:
        return False
    aligned = sum(any(are_aligned(a, b) for b in other.phrases) for a in one.phrases)
    return len(one.phrases) > 3 or aligned >= min(len(one.phrases), len(other.phrases))


def _is_running(margin: _Margin, others: Sequence[_Margin], has_others: bool) -> bool:
    return any(margin.keys & other.keys for other in others) or (has_others and "#" in margin.keys)


def _is_repeated(keys: frozenset[str], toward: Sequence[frozenset[str]], away: Sequence[frozenset[str]]) -> bool:
    """Whether the next page in one direction has it too, or every other page has it."""
    same = [bool(keys & each) for each in toward]
    return any(same[:1]) or (any(same[1:2]) and any(keys & each for each in away[1:2]))


def _is_page_number(margin: _Margin) -> bool:
    return any(not re.search(r"[^\W\d]", key) and "#" in key for key in margin.keys)


def _is_mid_sentence(text: str, blocks: Sequence[Block]) -> bool:
    if not (text and blocks and isinstance(blocks[0], Prose)):
        return False
    first = blocks[0].lines[0].phrases[0].text[0]
    return (text[-1].isalnum() or text[-1] in ",，-") and (
        first.islower() or bool(CJK.match(first) and CJK.match(text[-1]))
    )


def _in_fractions(sheet: Sheet) -> Shown:
    x, y = 1 / sheet.width, 1 / sheet.height
    return lambda word: (word.left * x, word.top * y, word.right * x, word.bottom * y)
