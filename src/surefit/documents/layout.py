"""The pieces of text that OCR found on a page, put in the order in which a person reads them."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from surefit.documents.pages import Box, Page, TextLine

_FULL_LINES = 5
"""A column of prose has at least this many lines that fill it."""
_PROSE = 15  # characters in such a line


class Print(NamedTuple):
    text: str
    corners: Sequence[complex]
    """In pixels, clockwise from the top left."""


class _Upright(NamedTuple):
    print: Print
    box: Box
    """In pixels, once the page is turned so that its lines are level."""


def lay_out(prints: Sequence[Print], size: tuple[int, int], is_upside_down: bool) -> Page:
    """What stands side by side, as a label and its amount do, goes on one line."""
    direction = sum(map(_direction, prints)) * (-1 if is_upside_down else 1) or 1
    upright = [_Upright(each, _around([corner / direction for corner in each.corners])) for each in prints]
    text, lines = "", []
    for row in (row for column in _columns(_rows(upright)) for row in column):
        for place, (each, _) in enumerate(row):
            text += " " if place else "\n" if text else ""
            box = [round(edge / side, 4) for edge, side in zip(_around(each.corners), size * 2, strict=True)]
            lines.append(TextLine(len(text), len(text) + len(each.text.strip()), box))
            text += each.text.strip()
    return Page(text, lines=lines)


def _direction(print: Print) -> complex:
    """Along its text. A tall piece is read from the top down."""
    first, across, _, down = print.corners
    return max(across - first, down - first, key=abs)


def _around(corners: Sequence[complex]) -> Box:
    xs, ys = [each.real for each in corners], [each.imag for each in corners]
    return Box(min(xs), min(ys), max(xs), max(ys))


def _rows(pieces: Sequence[_Upright]) -> list[list[_Upright]]:
    rows: list[list[_Upright]] = []
    for piece in sorted(pieces, key=lambda each: each.box.top + each.box.bottom):
        if rows and _is_beside(piece.box, [each.box for each in rows[-1]]):
            rows[-1].append(piece)
        else:
            rows.append([piece])
    return [sorted(row, key=lambda each: each.box.left) for row in rows]


def _is_beside(box: Box, row: Sequence[Box]) -> bool:
    nearest = min(row, key=lambda each: max(each.left - box.right, box.left - each.right))
    height = min(box.bottom - box.top, nearest.bottom - nearest.top)
    shared_height = min(box.bottom, nearest.bottom) - max(box.top, nearest.top)
    shared_width = min(box.right, nearest.right) - max(box.left, nearest.left)
    return shared_height > height / 2 and shared_width < height


def _columns(rows: list[list[_Upright]]) -> Iterator[list[list[_Upright]]]:
    """Two columns of prose are read one after the other. A heading across both ends them."""
    left, right = min(row[0].box.left for row in rows), max(row[-1].box.right for row in rows)
    middle, full = (left + right) / 2, 0.4 * (right - left)

    def is_prose(side: list[_Upright]) -> bool:
        filling = sum(each.box.right - each.box.left > full and len(each.print.text) >= _PROSE for each in side)
        return filling >= max(_FULL_LINES, len(side) / 2)

    for _, run in groupby(rows, lambda row: any(each.box.left < middle < each.box.right for each in row)):
        stretch = list(run)
        first = [each for row in stretch for each in row if each.box.right <= middle]
        second = [each for row in stretch for each in row if each.box.left >= middle]
        is_parted = len(first) + len(second) == sum(map(len, stretch)) and is_prose(first) and is_prose(second)
        yield from (_rows(first), _rows(second)) if is_parted else [stretch]
