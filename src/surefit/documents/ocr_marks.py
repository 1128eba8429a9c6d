"""Struck text in the picture of a line. OCR gives only its characters."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from surefit.base.richtext import Run, paragraph

_FIGURE = re.compile(r"[^-–—一]*\d[.,]?\d[^-–—一]*")
_BARE = 0.15  # of a line through text lies between its characters. Blotted digits that touch leave no such gaps


def marked(text: str, middles: Sequence[float], crop: Any) -> str:
    """`middles` has about where each character stands, in pixels from the crop's left."""
    import cv2

    grey = cv2.cvtColor(crop, cv2.COLOR_BGR2GRAY)
    ink = cv2.threshold(grey, 0, 1, cv2.THRESH_BINARY_INV | cv2.THRESH_OTSU)[1]
    struck = set(_struck(text, middles, 1 - ink if ink.mean() > 0.5 else ink))  # it may be light on dark
    return paragraph(Run(each, at in struck) for at, each in enumerate(text))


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
        with_neighbours = text[max(under[0] - 1, 0) : under[-1] + 2] if under else ""
        is_figure = _FIGURE.fullmatch(with_neighbours) and len(words) > 1 and set(words) & set("012356789")
        if thickness > height / 4 or not (is_figure or (len(words) > 3 and width > 3 * height)):
            continue
        near = ink[max(top - height // 4, 0) : top + thickness + height // 4, left : left + width]
        above, below = ink[max(top - 3, 0) : top, left : left + width], ink[top + thickness :][:3, left : left + width]
        is_crossing = all(len(side) == 3 and side.mean(axis=1).min() > 0.12 for side in (above, below))
        if is_crossing and (near.sum(axis=0) <= thickness).mean() > _BARE:
            yield from under
