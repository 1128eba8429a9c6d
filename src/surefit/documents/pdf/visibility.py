"""Which of a page's words a viewer shows. Geometry names the suspects, and drawing the page without them decides."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager

import PIL.Image
import PIL.ImageChops
import pypdfium2 as pdfium
from pypdfium2 import raw

from surefit.documents.pdf.calls import Bounds, plain, records
from surefit.documents.pdf.drawing import Colour, Drawing
from surefit.documents.pdf.text import Frame, PageText, Printed, WordIndex

_WHITE = (255, 255, 255, 255)
_CONTRAST = 12
"""Ink that differs from its ground by no more than this, out of 255, cannot be seen."""
_SMALLEST = 1.0  # points
_SCALE = 2
_MOST_PIXELS = 4_000_000
_DEEPEST = 30
"""With more patches than this at an average word, all words are suspects."""
_MOST_LAYERS = 200
_REREADINGS = 3


def shown(page: pdfium.PdfPage, text: PageText, drawing: Drawing, rereadings: int = _REREADINGS) -> list[Printed]:
    """The words that are shown, and those that a scanner laid unseen over its picture."""
    frame, unpainted = text.frame, drawing.unpainted
    words = [
        word
        for word in (*text.words, *text.turned)
        if 0 < word.top + word.bottom < 2 * frame.height
        and 0 < word.left + word.right < 2 * frame.width
        and (_SMALLEST < word.bottom - word.top < 2 * frame.height or word.is_rough)
    ]
    painted = [word for word in words if word.source not in unpainted] if unpainted else words
    hidden = _on_hidden_layers(page, text, drawing, painted)
    if unpainted:
        index = WordIndex(inkless := [word for word in words if word.source in unpainted])
        hidden |= set(inkless).difference(*(index.within(*each) for each in (*drawing.pictures, *drawing.outlines)))
    if suspects := {word: text.characters(word) for word in _suspects(painted, drawing) - hidden}:
        hidden |= _unseen(page, text, [piece for each in suspects.values() for piece in each])
    if not hidden:
        return words
    parted = {word: each for word, each in suspects.items() if not hidden.isdisjoint(each)}
    words = [piece for word in words for piece in parted.get(word, (word,)) if piece not in hidden]
    if not rereadings:
        return words
    # pdfium drops a letter that stands on its like, though the first is hidden. So the others are read again alone.
    sources = text.sources(hidden)
    with _without(sources):
        others = shown(page, again := PageText(page, frame.turns), drawing, rereadings - 1)
    return [word for word in words if word.source in sources] + [text.adopt(word, again) for word in others]


@contextmanager
def _without(objects: Collection[int]) -> Iterator[None]:
    for each in objects:
        plain("FPDFPageObj_SetIsActive")(each, False)
    try:
        yield
    finally:
        for each in objects:
            plain("FPDFPageObj_SetIsActive")(each, True)


def _on_hidden_layers(page: pdfium.PdfPage, text: PageText, drawing: Drawing, words: list[Printed]) -> set[Printed]:
    """A layer is on if one of its words can be seen."""
    layer_of = {source: layer for layer, sources in drawing.layers.items() for source in sources}
    layers: defaultdict[int, list[Printed]] = defaultdict(list)
    for word in words if layer_of else ():
        if word.source in layer_of:
            layers[layer_of[word.source]].append(word)
    hidden: set[Printed] = set()
    for own in list(layers.values())[:_MOST_LAYERS]:
        if _unseen(page, text, [max(own[:20], key=lambda word: len(word.text))]):
            hidden |= _unseen(page, text, own)
    return hidden


def _suspects(words: list[Printed], drawing: Drawing) -> set[Printed]:
    """Words that are under a later patch, outside their clip, or of their ground's colour."""
    sources = list({word.source for word in words})
    colours = zip(*records("FPDFPageObj_GetFillColor", "I", 4, len(sources), sources), strict=True)
    inks: dict[int, Colour] = dict(zip(sources, colours, strict=True))
    suspects: set[Printed] = set()
    grounds: dict[Printed, Colour | None] = {}
    index = WordIndex(words if drawing.patches else [])
    met = 0
    for bounds, order, colour in drawing.patches:
        if (met := met + len(inside := index.within(*bounds))) > _DEEPEST * len(words):
            return set(words)
        for word in inside:
            if order < drawing.order.get(word.source, order):
                if bounds[0] < (word.left + word.right) / 2 < bounds[2]:
                    grounds[word] = colour
            elif (colour is None or colour[3] > 250) and _overlap(word, bounds) > 0.25 * (word.bottom - word.top):
                suspects.add(word)
    pairs = {(ink, ground) for ink in set(inks.values()) for ground in {_WHITE, *grounds.values()}}
    if faint := {pair for pair in pairs if _is_faint(*pair)}:
        suspects.update(word for word in words if (inks[word.source], grounds.get(word, _WHITE)) in faint)
    for word in words if drawing.clips else ():
        if clip := drawing.clips.get(word.source):
            is_level = clip[1] < (word.top + word.bottom) / 2 < clip[3]
            if not is_level or _overlap(word, clip) < word.right - word.left - 0.3 * (word.bottom - word.top):
                suspects.add(word)
    return suspects


def _overlap(word: Printed, bounds: Bounds) -> float:
    return min(word.right, bounds[2]) - max(word.left, bounds[0])


def _is_faint(ink: Colour, ground: Colour | None) -> bool:
    if ground is None:
        return ink[3] <= _CONTRAST
    return max(abs(a - b) for a, b in zip(ink[:3], ground[:3], strict=True)) * ink[3] / 255 <= 2 * _CONTRAST


def _unseen(page: pdfium.PdfPage, text: PageText, words: Sequence[Printed]) -> set[Printed]:
    """The words at whose place the page looks the same without their text objects."""
    frame, sources = text.frame, text.sources(words)
    left, top = max(min(word.left for word in words), 0), max(min(word.top for word in words), 0)
    right, bottom = (
        min(max(word.right for word in words), frame.width),
        min(max(word.bottom for word in words), frame.height),
    )
    scale = min(_SCALE, math.sqrt(_MOST_PIXELS / ((right - left + 1) * (bottom - top + 1))))
    before = drawn(page, frame, (left, top, right, bottom), scale)
    after = drawn(page, frame, (left, top, right, bottom), scale, sources)
    change = PIL.ImageChops.difference(before, after).point(([0] * (_CONTRAST + 1) + [255] * (255 - _CONTRAST)) * 3)

    def is_seen(word: Printed) -> bool:
        inset, rim = 0.2 * (word.right - word.left), 0.12 * (word.bottom - word.top)  # a patch is seldom exact
        x1, x2 = (word.left + inset - left) * scale, (word.right - inset - left) * scale
        y1, y2 = (word.top + rim - top) * scale, (word.bottom - rim - top) * scale
        if not word.text.isalnum():
            x1, x2, y1, y2 = x1 - inset * scale / 2, x2 + inset * scale / 2, y1 - rim * scale, y2 + rim * scale
        return (
            change.crop((int(x1), int(y1), max(int(x2), int(x1)) + 1, max(int(y2), int(y1)) + 1)).getbbox() is not None
        )

    return {word for word in words if not is_seen(word)}


def drawn(
    page: pdfium.PdfPage, frame: Frame, bounds: Bounds, scale: float, without: Collection[int] = ()
) -> PIL.Image.Image:
    """A part of the upright page, with some of its objects left out."""
    left, top, right, bottom = bounds
    width, height = (max(math.ceil(side * scale), 0) + 1 for side in (right - left, bottom - top))
    whole = round(frame.width * scale), round(frame.height * scale)
    turns = (frame.turns - page.get_rotation() // 90) % 4
    with closing(pdfium.PdfBitmap.new_native(width, height, raw.FPDFBitmap_BGR)) as bitmap:
        bitmap.fill_rect(_WHITE, 0, 0, width, height)
        with _without(without):
            raw.FPDF_RenderPageBitmap(bitmap, page, -round(left * scale), -round(top * scale), *whole, turns, 0)
        picture: PIL.Image.Image = bitmap.to_pil().convert("RGB")
        return picture
