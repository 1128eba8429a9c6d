"""What is drawn on or beside words and changes what they say: strokes through them, and ticks."""

from collections.abc import Sequence

from surefit.documents.layout import Word
from surefit.documents.pdf.calls import Bounds
from surefit.documents.pdf.drawing import MOST_MARKS, Mark
from surefit.documents.pdf.text import PageText, Printed, WordIndex

_EMPTY_BOXES = frozenset("☐□❏❑○◯")
_TICKS = frozenset("Xx✓✔✗✘×√")


def strike(words: list[Printed], rules: Sequence[Bounds], text: PageText) -> tuple[list[Printed], list[Bounds]]:
    """The words, with those marked that a rule runs through, and the other rules."""
    index, others = WordIndex(words if rules else []), []
    parted: dict[Printed, list[Printed]] = {}
    for rule in rules:
        left, top, right, bottom = rule
        y = (top + bottom) / 2
        near = index.within(left, y - 6, right, y + 6) if right - left > bottom - top else ()
        crossed = [
            word for word in near if 0.3 < (y - word.top) / (word.bottom - word.top) < 0.68 and not word.is_rough
        ]
        if not crossed or not _is_stroke(left, right, crossed):
            others.append(rule)
            continue
        for word in crossed:
            slack = 0.25 * (word.bottom - word.top)
            if word not in parted and left < word.left + slack and word.right - slack < right:
                word.is_struck = True
                continue
            for piece in parted.setdefault(word, text.characters(word)):
                piece.is_struck = piece.is_struck or left < (piece.left + piece.right) / 2 < right
    return [piece for word in words for piece in parted.get(word, (word,))] if parted else words, others


def _is_stroke(left: float, right: float, words: Sequence[Word]) -> bool:
    """Unlike a chart's grid line, a stroke ends about where its words do."""
    first, last, size = (
        min(word.left for word in words),
        max(word.right for word in words),
        words[0].bottom - words[0].top,
    )
    covered = sum(min(word.right, right) - max(word.left, left) for word in words)
    return covered > 0.3 * size and (covered > (right - left) / 2 or max(first - left, right - last) < 2 * size)


def with_ticks(words: list[Printed], marks: Sequence[Mark], entries: list[Word]) -> list[Word]:
    """The words and a form's entries, with ☒ or ☐ for each box beside them, and ✓ for a tick that has no box."""
    fields = [(each.left, each.top, each.right, each.bottom) for each in entries if each.text.endswith(("☒]", "☐]"))]
    ticked = [word for word in words if word.text in _EMPTY_BOXES or word.text in _TICKS] if fields else []
    under = {
        word for word in ticked if any(_holds(box, (word.left, word.top, word.right, word.bottom)) for box in fields)
    }
    free = [mark for mark in marks[: MOST_MARKS + 1] if not any(_holds(box, mark.bounds) for box in fields)]
    return (
        _with_drawn_ticks([word for word in words if word not in under], free if len(marks) <= MOST_MARKS else ())
        + entries
    )


def _with_drawn_ticks(words: list[Printed], marks: Sequence[Mark]) -> list[Word]:
    if not marks:
        return list(words)
    index, boxes = WordIndex(words), list[Bounds]()
    added: list[Word] = []
    gone: set[Word] = set()
    inks = [mark for mark in marks if not (_is_box(mark) and mark.is_pale)]
    for mark in sorted(filter(_is_box, marks), key=lambda each: each.bounds[0] - each.bounds[2]):
        left, top, right, bottom = box = mark.bounds
        side = right - left
        inside = [word for word in index.within(*box) if left < (word.left + word.right) / 2 < right]
        is_labelled = index.within(left - 3 * side, top, right + 3 * side, bottom)
        is_comb = any(abs(other.bounds[0] - right) < 2.5 and abs(other.bounds[1] - top) < 1 for other in marks) or any(
            abs(other.bounds[2] - left) < 2.5 and abs(other.bounds[1] - top) < 1 for other in marks
        )
        if any(_holds(other, box) for other in boxes) or is_comb or not is_labelled:
            continue
        if all(word.text in _TICKS for word in inside):
            is_ticked = bool(inside) or not mark.is_pale or any(_ticks(box, each) for each in inks)
            added.append(Word("☒" if is_ticked else "☐", *_beside(box, is_labelled[0]), True, False, True))
            gone.update(inside)
        boxes.append(box)
    for word in words:
        if word.text[0] in _EMPTY_BOXES:
            box = word.left, word.top, min(word.right, word.left + word.bottom - word.top), word.bottom
            boxes.append(box)
            word.text = "☒" + word.text[1:] if any(_ticks(box, each) for each in inks) else word.text
    for mark, following in zip(inks, [*inks[1:], None], strict=False):
        sign = "✓" if _is_tick(mark) else "✗" if _is_cross(mark, following) else ""
        level = index.within(0, mark.bounds[1], float("inf"), mark.bounds[3]) if sign else ()
        if level and not any(_holds(box, mark.bounds) for box in boxes):
            boxes.append(mark.bounds)
            added.append(Word(sign, *_beside(mark.bounds, level[0]), True, False, True))
    return [*(word for word in words if word not in gone), *added]


def _beside(box: Bounds, word: Word) -> Bounds:
    return box[0], word.top, box[2], word.bottom


def _is_box(mark: Mark) -> bool:
    """An outlined square or circle."""
    left, top, right, bottom = mark.bounds
    (x1, y1), (x2, y2) = mark.points[0], mark.points[-1]
    is_square = right - left > 5 and 0.8 < (right - left) / (bottom - top) < 1.25
    is_closed = len(mark.points) > 4 and abs(x1 - x2) + abs(y1 - y2) < 0.5
    return mark.is_outline and is_square and is_closed and (mark.is_curved or _is_rectangle(mark))


def _is_rectangle(mark: Mark) -> bool:
    return (
        len({round(x) for x, _ in mark.points}) == len({round(y) for _, y in mark.points}) == 2
        and len(mark.points) in (4, 5)
        and mark.points[0] == mark.points[-1]
    )


def _holds(box: Bounds, other: Bounds) -> bool:
    return box[0] < (other[0] + other[2]) / 2 < box[2] and box[1] < (other[1] + other[3]) / 2 < box[3]


def _ticks(box: Bounds, mark: Mark) -> bool:
    """Whether the mark is in the box. A fill of the box's own size is its background."""
    is_background = (mark.is_curved or _is_rectangle(mark)) and mark.bounds[2] - mark.bounds[0] > 0.85 * (
        box[2] - box[0]
    )
    return _holds(box, mark.bounds) and not (is_background and not mark.is_outline and mark.is_pale)


def _is_cross(mark: Mark, following: Mark | None) -> bool:
    """Both diagonals of a square, in one path or two. Its box may be drawn as four rules."""
    points = mark.points + (following.points if following and len(mark.points) == 2 else [])
    if len(points) != 4 or not mark.is_outline:
        return False
    slopes = [(y2 - y1) / (x2 - x1 or 1e-3) for (x1, y1), (x2, y2) in (points[:2], points[2:])]
    middles = [complex(x1 + x2, y1 + y2) / 2 for (x1, y1), (x2, y2) in (points[:2], points[2:])]
    return -2 < min(slopes) < -0.5 and 0.5 < max(slopes) < 2 and abs(middles[0] - middles[1]) < 2


def _is_tick(mark: Mark) -> bool:
    """A short stroke down, and a longer one up."""
    if len(mark.points) != 3 or not mark.is_outline:
        return False
    (x1, y1), (x2, y2), (x3, y3) = sorted(mark.points)
    return x1 < x2 < x3 and y3 < y1 - 1 < y2 - 2
