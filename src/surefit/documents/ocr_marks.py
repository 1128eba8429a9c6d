"""Struck text and raised digits in the picture of a line. OCR gives their bare characters: 10² as 102."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from surefit.base.richtext import Run, paragraph

_NUMBER = re.compile(r"[0-9][-0-9.,]*[0-9]")
_FIGURE = re.compile(r"[^-–—一]*\d[.,]?\d[^-–—一]*")
_BARE = 0.15  # of a line through text lies between its characters. Blotted digits that touch leave no such gaps
_SPECK = 7  # pixels high. Faded print falls into such pieces
_RAISED = 0.35  # of a digit's height. Old-style figures differ by a quarter


class _Glyph(NamedTuple):
    left: int
    top: int
    width: int
    height: int


def marked(text: str, middles: Sequence[float], crop: Any) -> str:
    """`middles` has about where each character stands, in pixels from the crop's left."""
    import cv2
    import numpy

    grey = cv2.cvtColor(crop, cv2.COLOR_BGR2GRAY)
    ink = cv2.threshold(grey, 0, 1, cv2.THRESH_BINARY_INV | cv2.THRESH_OTSU)[1]
    if ink.mean() > 0.5:  # light on dark
        ink, grey = 1 - ink, 255 - grey
    paper = int(numpy.median(grey))
    trace = grey < paper - 0.15 * (paper - int(grey.min()))  # with what has faded
    struck = set(_struck(text, middles, ink))
    raised = set(_raised(text, middles, ink, trace)) - struck
    return paragraph(Run(each, at in struck, "up" if at in raised else "") for at, each in enumerate(text))


def _struck(text: str, middles: Sequence[float], ink: Any) -> Iterator[int]:
    """The characters under a thin line that is longer than any of their own strokes, with ink on both its sides."""
    import cv2
    import numpy

    height = len(ink)
    level = cv2.dilate(ink, numpy.ones((2, 1), numpy.uint8))  # a line may step by a pixel
    lines = cv2.morphologyEx(level, cv2.MORPH_OPEN, numpy.ones((1, round(0.7 * height) | 1), numpy.uint8))
    for left, top, width, thickness, _ in cv2.connectedComponentsWithStats(lines)[2][1:].tolist():
        under = [at for at, middle in enumerate(middles) if left <= middle <= left + width]
        words = "".join(text[at] for at in under)
        # Chinese characters have long strokes, the bars of 44 touch, and so may a dash and its neighbours.
        is_figure = _FIGURE.fullmatch(words) and set(words) & set("012356789")
        if thickness > height / 4 or not (is_figure or (len(words) > 3 and width > 3 * height)):
            continue
        near = ink[max(top - height // 4, 0) : top + thickness + height // 4, left : left + width]
        above, below = ink[max(top - 3, 0) : top, left : left + width], ink[top + thickness :][:3, left : left + width]
        is_crossing = all(len(side) == 3 and side.mean(axis=1).min() > 0.12 for side in (above, below))
        if is_crossing and (near.sum(axis=0) <= thickness).mean() > _BARE:
            yield from under


def _raised(text: str, middles: Sequence[float], ink: Any, trace: Any) -> Iterator[int]:
    """A number's last digits, if they reach above its others and have bare paper beneath, unlike a faded digit."""
    import cv2

    boxes = cv2.connectedComponentsWithStats(ink)[2][1:, :4].tolist()
    glyphs = [_Glyph(*box) for box in boxes if box[3] > len(ink) / 5]
    for number in _NUMBER.finditer(text) if glyphs else ():
        places = [at for at in range(*number.span()) if text[at].isdecimal()]
        own = {at: min(glyphs, key=lambda each: abs(each.left + each.width / 2 - middles[at])) for at in places}
        for at in places[1:][-3:]:
            body = max((own[each] for each in places if each < at), key=lambda each: each.height)
            if all(_is_raised(own[each], body, trace) for each in places if each >= at):
                yield from range(at - (text[at - 1] == "-"), number.end())
                break


def _is_raised(glyph: _Glyph, body: _Glyph, trace: Any) -> bool:
    foot, own_foot = body.top + body.height, glyph.top + glyph.height
    is_small = max(0.45 * body.height, _SPECK) < glyph.height < 0.85 * body.height
    is_high = glyph.top < body.top and foot - own_foot > _RAISED * body.height
    return is_small and is_high and not trace[own_foot + 2 : foot, glyph.left + 2 : glyph.left + glyph.width].any()
