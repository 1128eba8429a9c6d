"""A picture's text, through RapidOCR. Nothing is fetched, and nothing is reported to anyone."""

import os
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from surefit.base.errors import ContractError, needs_extra
from surefit.base.waiting import waiting
from surefit.documents.pages import Box, Page, pack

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
            lines.append((len(text), len(text) + len(each.text.strip()), *box))
            text += each.text.strip()
    return Page(text, words=pack(lines))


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


_MODELS = ("Det", "Cls", "Rec")
_LONGEST_SIDE = 10_000  # by default a long receipt would be shrunk until it cannot be read


@cache
def engine() -> Any:
    """It loads its models when it first reads."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # it is on by default, and is looked up as the library loads
    with needs_extra("ocr"), waiting("Loading OCR"):
        import onnxruntime
        import rapidocr

    onnxruntime.disable_telemetry_events()
    settings: dict[str, object] = {"Global.log_level": "critical", "Global.max_side_len": _LONGEST_SIDE}
    for name in _MODELS:  # a model that is not named by its path may be downloaded
        if not (found := sorted(Path(rapidocr.__path__[0], "models").glob(f"*_{name.lower()}_*.onnx"))):
            raise ContractError("rapidocr is installed without its models. Install it again.")
        settings[f"{name}.model_path"] = str(found[-1])
    return rapidocr.RapidOCR(params=settings)


def recognize(picture: Any) -> Page:
    """The steps are taken one by one, since only they tell which way up the page is."""
    reader = engine()
    whole = reader.load_img(picture)
    prepared, changes = reader.preprocess_img(whole)
    steps = reader.run_ocr_steps(prepared, changes)
    turns = [label for label, _ in steps[1].cls_res or ()]
    found = reader.build_final_output(whole, *steps, changes)
    if not getattr(found, "txts", None):
        return Page("")
    prints = [Print(text, [complex(*each) for each in box]) for text, box in zip(found.txts, found.boxes, strict=True)]
    return lay_out(prints, picture.size, is_upside_down=2 * turns.count("180") > len(turns))
