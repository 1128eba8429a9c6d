"""Words with positions, grouped into phrases and lines. Distances are in font sizes, so any unit serves."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from operator import attrgetter

Rule = tuple[float, float, float, float]
"""A drawn horizontal or vertical line: its left, top, right and bottom."""

CJK = re.compile("[\u2e80-\u9fff\uf900-\ufaff\uff00-\uffef\U00020000-\U0003ffff]")
RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")
DIGITS = re.compile(r"(?<!\d)(?!(?:19|20)\d\d\b)\d")  # but not a year
_FIGURE = re.compile(
    r"[-+−–(<>≤≥~±]{0,2} ?(?:[$€£¥￥₹]|[A-Z]{2,3} )? ?[-−(]?\.?\d[\d,.'’ ]*\)?"
    r" ?(?:%|[A-Z]{2,3}|[CD]r|[€元-])?\)?\**|(?:[$€£¥￥₹] )?[-–—]"
)
_SPREAD = re.compile(
    "[合小总]计|单[价位]|数量|[金税余]额|税率|备注|名称|姓名|日期|地址|电话|摘要|[借贷甲乙]方|账号|户名"
)
_CURRENCIES = frozenset("$€£¥￥₹")

_WORD_GAP = 0.85
"""A wider gap than this parts two phrases."""
_TIGHT_GAP = 0.55
_FIGURE_GAP = 0.45  # wider than the space in 1 000
_NEIGHBOURS = 60  # of a phrase on its line, so that time stays linear
_BOXED_GAP = 1.6  # between characters that are written one to a box

by_left = attrgetter("left")


@dataclass(slots=True, eq=False)
class Word:
    """Its box is one font size high, with the baseline a fifth above the bottom. The page's top is at 0."""

    text: str
    left: float
    top: float
    right: float
    bottom: float
    is_spaced: bool = False
    """A space precedes it, however narrow the gap."""
    is_struck: bool = False
    is_rough: bool = False
    """Its box is only roughly its text's, as from OCR or a form's field, so it is never taken for a raised mark."""


class Phrase:
    """Words that follow each other on a line with no wide gap."""

    __slots__ = ("bottom", "is_figure", "left", "right", "size", "text", "top", "words")

    def __init__(self, words: list[Word]) -> None:
        first, last = words[0], words[-1]
        body = first if first.bottom - first.top >= last.bottom - last.top else last  # not a raised mark
        self.words, self.left, self.right = words, first.left, last.right
        self.top, self.bottom, self.size = body.top, body.bottom, body.bottom - body.top
        self.text = " ".join([word.text for word in words])
        self.is_figure = len(words) < 6 and _FIGURE.fullmatch(self.text) is not None


class Line:
    __slots__ = ("bottom", "left", "phrases", "right", "size", "top")

    def __init__(self, phrases: list[Phrase]) -> None:
        body = phrases[0] if len(phrases) == 1 else max(phrases, key=lambda phrase: phrase.right - phrase.left)
        self.phrases, self.left, self.right = phrases, phrases[0].left, phrases[-1].right
        self.top, self.bottom, self.size = body.top, body.bottom, body.size

    @property
    def words(self) -> list[Word]:
        return [word for phrase in self.phrases for word in phrase.words]

    @property
    def text(self) -> str:
        return " ".join([phrase.text for phrase in self.phrases])


Cell = list[list[Word]]
"""Its lines."""


@dataclass(slots=True)
class Table:
    rows: list[list[Cell]]
    left: float
    top: float
    right: float
    bottom: float


def phrases_of(words: Iterable[Word], verticals: Sequence[Rule] = ()) -> list[Phrase]:
    """The phrases on each baseline. `verticals` are sorted, and part the words on their two sides."""
    rows = [_whole(_once(sorted(row, key=by_left)), verticals) for row in _baselines(words)]
    rows = [_unboxed(row, rows[max(index - 2, 0) : index + 3]) for index, row in enumerate(rows)]
    return [phrase for row in rows for phrase in _split(row, verticals)]


def lines_of(phrases: Iterable[Phrase], verticals: Sequence[Rule] = ()) -> list[Line]:
    """Phrases that stand side by side make a line, though their baselines differ a little."""
    rows: list[list[Phrase]] = []
    for phrase in sorted(phrases, key=lambda each: each.top + each.bottom):
        if rows and _is_beside(phrase, rows[-1]):
            rows[-1].append(phrase)
        else:
            rows.append([phrase])
    for row in rows:
        if len(row) > 1:
            row.sort(key=by_left)
            if any(one.top != other.top and other.left - one.right < one.size for one, other in pairwise(row)):
                row[:] = _split(sorted(chain.from_iterable(each.words for each in row), key=by_left), verticals)
    return [Line(row) for row in rows]


def are_aligned(one: Phrase, other: Phrase) -> bool:
    """Whether they share their left edge, their right edge or their middle."""
    left, right = one.left - other.left, one.right - other.right
    return min(abs(left), abs(right), abs(left + right) / 2) < one.size / 2


def _baselines(words: Iterable[Word]) -> Iterator[list[Word]]:
    row: list[Word] = []
    limit = float("-inf")
    for word in sorted(words, key=lambda each: 4 * each.bottom + each.top):
        if (baseline := 0.8 * word.bottom + 0.2 * word.top) > limit:
            if row:
                yield row
            row, limit = [], baseline + 0.15 * (word.bottom - word.top)
        row.append(word)
    if row:
        yield row


def _once(row: list[Word]) -> list[Word]:
    """Drops a word that is printed again on the same spot, to look bold."""
    copies = {
        other
        for one, other in pairwise(row)
        if one.text == other.text and other.left - one.left < 0.3 * min(one.right - one.left, one.bottom - one.top)
    }
    return [word for word in row if word not in copies] if copies else row


def _whole(row: list[Word], verticals: Sequence[Rule]) -> list[Word]:
    """Joins letters that touch. pdfium gives them one by one where it takes a sparse page for vertical writing."""
    if sum([len(word.text) == 1 and not word.is_spaced for word in row]) < 2:
        return row
    words, walls = [row[0]], _walls(row, verticals)
    for one, other in pairwise(row):
        is_alike = (one.top, one.is_struck) == (other.top, other.is_struck) and not (one.is_rough or other.is_rough)
        is_alike = is_alike and not RIGHT_TO_LEFT.match(other.text)
        is_touching = not other.is_spaced and -0.2 < (other.left - one.right) / (one.bottom - one.top) < 0.04
        if is_alike and is_touching and 1 in (len(one.text), len(other.text)) and not _is_walled(one, other, walls):
            words[-1] = replace(words[-1], text=words[-1].text + other.text, right=other.right)
        else:
            words.append(other)
    return words


def _walls(row: list[Word], verticals: Sequence[Rule]) -> list[float]:
    return [rule[0] for rule in verticals if rule[1] < (row[0].top + row[0].bottom) / 2 < rule[3]]


def _unboxed(row: list[Word], around: Sequence[list[Word]]) -> list[Word]:
    """Joins characters that are written one to a box, unless they stand in the columns of a table."""
    if len(row) < 4 or sum([len(word.text) == 1 for word in row]) < 4:
        return row
    runs: list[list[Word]] = []
    for word in row:
        if runs and _is_next_box(runs[-1], word):
            runs[-1].append(word)
        else:
            runs.append([word])
    joined = []
    for run in runs:
        is_boxed = len(run) >= 4 and run[1].left - run[0].right > 0.1 * (run[0].bottom - run[0].top)
        if is_boxed and sum(each.text.isalnum() for each in run) > len(run) / 2 and not _is_tabular(run, around):
            run = [
                Word("".join(each.text for each in run), run[0].left, run[0].top, run[-1].right, run[0].bottom, True)
            ]
        joined += run
    return joined


def _is_next_box(run: list[Word], word: Word) -> bool:
    last, size = run[-1], word.bottom - word.top
    if len(word.text) > 1 or len(last.text) > 1 or word.left - last.right > _BOXED_GAP * size:
        return False
    pitch = (word.left + word.right - last.left - last.right) / 2
    if pitch < 0.95 * size and word.is_spaced:  # typed with spaces, as in "1 2 3 4"
        return False
    return len(run) < 2 or abs(pitch - (last.left + last.right - run[-2].left - run[-2].right) / 2) < 0.25 * size


def _is_tabular(run: list[Word], around: Sequence[list[Word]]) -> bool:
    """Whether two more rows have a word of their own over each of these, or one row has longer words."""
    left, right, size = run[0].left, run[-1].right, run[0].bottom - run[0].top
    near = (row for row in around if abs(row[0].top - run[0].top) < 5 * size)
    stacked = [[word for word in row if word.right > left and word.left < right] for row in near]
    stacked = [row for row in stacked if len(row) == len(run)]
    stacked = [
        row for row in stacked if all(a.left < b.right and b.left < a.right for a, b in zip(row, run, strict=True))
    ]
    return len(stacked) > 2 or any(len(word.text) > 1 for row in stacked for word in row)


def _split(row: list[Word], verticals: Sequence[Rule]) -> list[Phrase]:
    phrases, start, narrow = [], 0, False
    walls, signs = _walls(row, verticals), _leading_signs(row)
    for index, (one, other) in enumerate(pairwise(row), 1):
        gap = (other.left - one.right) / (one.bottom - one.top)
        is_apart = gap > _FIGURE_GAP and _is_apart(one, other, gap)
        if signs:
            is_apart = one not in signs and (is_apart or (other in signs and bool(_FIGURE.fullmatch(one.text))))
        if is_apart or (walls and _is_walled(one, other, walls)):
            phrases.append(Phrase(row[start:index]))
            start = index
        elif gap > _TIGHT_GAP:
            narrow = True
    phrases.append(Phrase(row[start:]))
    if narrow and (len(phrases) > 1 or _FIGURE.fullmatch(row[-1].text)):
        return [part for phrase in phrases for part in _tight_cells(phrase)]
    return phrases


def _leading_signs(row: list[Word]) -> set[Word]:
    """The currency signs that belong to the next figure. Accountants set them at the cell's left edge, however far."""
    signs: set[Word] = set()
    for at in [at for at, word in enumerate(row[:-1]) if word.text in _CURRENCIES]:
        last, sign, figure = row[at - 1], row[at], row[at + 1].text
        is_near = at > 0 and sign.left - last.right < _WORD_GAP * (sign.bottom - sign.top)
        is_trailing = is_near and last.text[-1].isdigit() and not signs
        if not is_trailing and _FIGURE.fullmatch(figure) and not figure.endswith("%"):
            signs.add(sign)
    return signs


def _tight_cells(phrase: Phrase) -> list[Phrase]:
    """Parts a phrase in a table's row where a gap is narrow, but much wider than its spaces."""
    words = phrase.words
    gaps = [(other.left - one.right) / phrase.size for one, other in pairwise(words)]
    spaces = [gap for gap in gaps if gap > 0.15]
    limit = max(_TIGHT_GAP, 1.8 * min(spaces) if len(spaces) > 1 and not CJK.search(phrase.text) else 0)
    cuts = [
        at
        for at, gap in enumerate(gaps, 1)
        if gap > limit and words[at - 1].text[-1] not in ".,:;?!”" and not belong_together(words[at - 1], words[at])
    ]
    return [Phrase(words[start:end]) for start, end in pairwise([0, *cuts, len(words)])] if cuts else [phrase]


def is_spread(one: Word, other: Word) -> bool:
    """Whether they are a Chinese label whose two characters are set wide apart, as forms do."""
    return len(one.text) == 1 and _SPREAD.fullmatch(one.text + other.text.rstrip(":：")) is not None


def _is_apart(one: Word, other: Word, gap: float) -> bool:
    if is_spread(one, other):
        return False
    if gap < 1.3 and one.text[-1] in ".?!" and one.text[-2:-1].islower() and other.text[0].isupper():
        return False  # two spaces after a sentence
    if gap > _WORD_GAP:
        return other.left - one.right > _WORD_GAP * (other.bottom - other.top)
    is_figure = one.text[-1].isdigit() or one.text[-1] in _CURRENCIES
    return is_figure and other.text[0].isdigit() and not _is_typewritten(one, other)


def belong_together(one: Word, other: Word) -> bool:
    """Whether a gap that is wider than most spaces is yet no end of a cell."""
    return is_spread(one, other) or one.text in _CURRENCIES or _is_typewritten(one, other) or len(one.text) == 1


def _is_typewritten(one: Word, other: Word) -> bool:
    """Whether the gap is one space of a font whose characters are all as wide."""
    return abs((one.right - one.left) / len(one.text) / (other.left - one.right) - 1) < 0.03


def _is_walled(one: Word, other: Word, walls: list[float]) -> bool:
    slack = 0.2 * (one.bottom - one.top)
    at = bisect_left(walls, min(one.right, other.left) - slack)
    return at < len(walls) and walls[at] < other.left + slack


def _is_beside(phrase: Phrase, row: list[Phrase]) -> bool:
    if phrase.top == row[-1].top and phrase.bottom == row[-1].bottom:
        return True
    if phrase.top > row[-1].bottom:
        return False
    nearest = min(row[-_NEIGHBOURS:], key=lambda each: max(each.left - phrase.right, phrase.left - each.right))
    small, large = sorted((phrase.size, nearest.size))
    shared_height = min(phrase.bottom, nearest.bottom) - max(phrase.top, nearest.top)
    shared_width = min(phrase.right, nearest.right) - max(phrase.left, nearest.left)
    return shared_height > 0.5 * small and (shared_width < small or _fits_between(phrase, nearest, large))


def _fits_between(one: Phrase, other: Phrase, size: float) -> bool:
    """Whether the words of one stand in the gaps of the other, as raised marks and filled blanks do."""
    words = sorted(one.words + other.words, key=by_left)
    return all(first.right - second.left < size / 2 for first, second in pairwise(words))
