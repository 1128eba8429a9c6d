"""A picture's text, through RapidOCR. Nothing is fetched, and nothing is reported to anyone."""

import os
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import chain
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from surefit.base.errors import ContractError, needs_extra
from surefit.base.waiting import waiting
from surefit.documents.layout import Rule, Sheet, Word, lay_out
from surefit.documents.ocr_marks import marked
from surefit.documents.pages import Page

_MODELS = ("Det", "Cls", "Rec")
_LONGEST_SIDE = 10_000  # by default a long receipt would be shrunk until it cannot be read
_TRIED = 3
"""So many lines are read both ways up, to tell which way up the page is."""
_LEGIBLE = 0.5
_FONT_SIZE = 0.8  # of the height of a box, which has a margin
_TALL = 1.5  # RapidOCR takes a box that is this much higher than wide for text that runs down


class Print(NamedTuple):
    text: str
    corners: Sequence[complex]
    """In pixels, clockwise from the text's top left."""


@cache
def engine() -> Any:
    """It loads its models when it first reads."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # it is on by default, and is looked up as the library loads
    with needs_extra("ocr"), waiting("Loading OCR"):
        import onnxruntime
        import rapidocr

    onnxruntime.disable_telemetry_events()
    settings: dict[str, object] = {"Global.log_level": "critical", "Global.max_side_len": _LONGEST_SIDE}
    settings["Global.return_word_box"] = True
    for name in _MODELS:  # a model that is not named by its path may be downloaded
        if not (found := sorted(Path(rapidocr.__path__[0], "models").glob(f"*_{name.lower()}_*.onnx"))):
            raise ContractError("rapidocr is installed without its models. Install it again.")
        settings[f"{name}.model_path"] = str(found[-1])
    return rapidocr.RapidOCR(params=settings)


def recognize(picture: Any) -> Page:
    """The page is turned as a whole. Left to itself, RapidOCR turns each line over, and garbles some."""
    pixels = engine().load_img(picture)
    if not (boxes := _detect(pixels)):
        return Page("")
    if sum(abs(box[3] - box[0]) - abs(box[1] - box[0]) for box in boxes) > 0 and len(boxes) > 1:
        boxes = [box[1:] + box[:1] for box in boxes]
    tried = sorted(boxes, key=lambda box: abs(abs(box[1] - box[0]) / (abs(box[3] - box[0]) or 1) - 10))[:_TRIED]
    scores = [score for _, score in _read(pixels, tried + [box[2:] + box[:2] for box in tried])]
    if sum(scores[len(tried) :]) > sum(scores[: len(tried)]) + 0.03 * len(tried):
        boxes = [box[2:] + box[:2] for box in boxes]
    read = zip(_read(pixels, boxes), boxes, strict=True)
    prints = [Print(text.strip(), box) for (text, score), box in read if text.strip() and score >= _LEGIBLE]
    return lay_out([sheet_of(prints, picture.size, pixels)])[0] if prints else Page("")


def _detect(pixels: Any) -> list[list[complex]]:
    from rapidocr.main import RapidOCRError
    from rapidocr.utils.process_img import map_boxes_to_original

    prepared, changes = engine().preprocess_img(pixels)
    try:
        _, found = engine().detect_and_crop(prepared, changes)
    except RapidOCRError:  # there is no text
        return []
    boxes = map_boxes_to_original(found.boxes, changes, *pixels.shape[:2])
    return [[complex(x, y) for x, y in box.tolist()] for box in boxes]


def _read(pixels: Any, boxes: Sequence[Sequence[complex]]) -> list[tuple[str, float]]:
    """Each box's text and its score. A tall box holds either a narrow figure or text that runs down."""
    import numpy
    from rapidocr.utils.process_img import get_rotate_crop_image

    corners = (numpy.array([(each.real, each.imag) for each in box], numpy.float32) for box in boxes)
    crops = [get_rotate_crop_image(pixels, each) for each in corners]
    tall = [at for at, box in enumerate(boxes) if int(abs(box[3] - box[0])) >= _TALL * int(abs(box[1] - box[0]))]
    found = engine().recognize_txt(crops + [numpy.rot90(crops[at], -1) for at in tall])
    read = list(zip(found.txts, found.scores, strict=True))
    for at, (crop, words) in enumerate(zip(crops, found.word_results, strict=False)):
        if words.words and at not in tall:
            read[at] = marked(read[at][0], _middles(read[at][0], words, crop.shape[1]), crop), read[at][1]
    for at, other in zip(tall, read[len(boxes) :], strict=True):
        read[at] = max(other, read[at], key=lambda each: each[1] + 0.1 * (len(each[0]) > 1))
    return read[: len(boxes)]


def _middles(text: str, words: Any, width: int) -> list[float]:
    """Where each character stands. The model reads a line in narrow columns, and tells those of all but spaces."""
    columns, middles = chain.from_iterable(words.word_cols), [0.0]
    for character in text:
        middles.append(middles[-1] if character.isspace() else (next(columns) + 0.5) * width / words.line_txt_len)
    return middles[1:]


def sheet_of(prints: Sequence[Print], size: tuple[int, int], pixels: Any = None) -> Sheet:
    """What was read, on the page turned so that its lines are level."""
    direction = sum(each.corners[1] - each.corners[0] + each.corners[2] - each.corners[3] for each in prints) or 1
    turn = abs(direction) / direction
    left, top, right, bottom = _around([complex(x, y) * turn for x in (0, size[0]) for y in (0, size[1])])
    origin = complex(left, top)
    height = median(abs(each.corners[3] - each.corners[0]) for each in prints)
    boxes: dict[Word, list[float]] = {}
    for text, corners in prints:
        level = [corner * turn - origin for corner in corners]
        x1, _, x2, _ = _around(level)
        own = (abs(level[3] - level[0]) + abs(level[2] - level[1])) / 2
        y, font = sum(level).imag / 4, _FONT_SIZE * (own if own < _TALL * (x2 - x1) or len(text) == 1 else height)
        margin = min(0.1 * font, (x2 - x1) / 4)
        word = Word(text, x1 + margin, y - font / 2, x2 - margin, y + font / 2, is_spaced=True, is_rough=True)
        boxes[word] = [edge / side for edge, side in zip(_around(corners), size * 2, strict=True)]
    width, length = right - left, bottom - top
    rules = [] if pixels is None else list(_rules(pixels, turn, origin, (round(width), round(length)), height))

    def shown(word: Word) -> Sequence[float]:
        if word in boxes:
            return boxes[word]
        corners = [(complex(x, y) + origin) / turn for x in (word.left, word.right) for y in (word.top, word.bottom)]
        return [edge / side for edge, side in zip(_around(corners), size * 2, strict=True)]

    return Sheet(list(boxes), width, length, rules, shown=shown)


def _rules(pixels: Any, turn: complex, origin: complex, size: tuple[int, int], height: float) -> Iterator[Rule]:
    """The thin dark lines that are longer than any letter's stroke."""
    import cv2
    import numpy

    matrix = numpy.array([[turn.real, -turn.imag, -origin.real], [turn.imag, turn.real, -origin.imag]])
    grey = cv2.warpAffine(cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY), matrix, size, borderMode=cv2.BORDER_REPLICATE)
    ink = cv2.adaptiveThreshold(grey, 255, cv2.ADAPTIVE_THRESH_MEAN_C, cv2.THRESH_BINARY_INV, 15, 15)
    for shape in (1, round(3 * height) + 1), (round(1.6 * height) + 1, 1):
        lines = cv2.morphologyEx(ink, cv2.MORPH_OPEN, numpy.ones(shape, numpy.uint8))
        for contour in cv2.findContours(lines, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
            x, y, across, down = cv2.boundingRect(contour)
            if min(across, down) < height / 2:
                yield x, y, x + across, y + down


def _around(corners: Sequence[complex]) -> Rule:
    xs, ys = [each.real for each in corners], [each.imag for each in corners]
    return min(xs), min(ys), max(xs), max(ys)
