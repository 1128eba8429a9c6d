"""What a PDF's page draws besides its text: rules, fills, pictures and small marks."""

from collections import defaultdict
from collections.abc import Iterator
from ctypes import byref, c_float, c_uint, c_ulong, create_string_buffer
from itertools import compress, pairwise, repeat
from typing import NamedTuple

import pypdfium2 as pdfium
from pypdfium2 import raw

from surefit.documents.pdf.calls import Bounds, Matrix, address, moved, plain, records, times

Colour = tuple[int, int, int, int]
Point = tuple[float, float]

_THIN = 3.0
"""A rule is no thicker than this, in points."""
_MARK = 20.0
"""A tick and its box are no larger."""
MOST_MARKS = 600
"""More than these on a page are the points of a chart, or letters."""
_MOST_SEGMENTS = 4000
_DEEPEST = 15
_UNPAINTED = (raw.FPDF_TEXTRENDERMODE_INVISIBLE, raw.FPDF_TEXTRENDERMODE_CLIP)
_LAYER = "OC\0".encode("utf-16-le")


class Patch(NamedTuple):
    """A filled shape or a picture, which hides what was drawn before it."""

    bounds: Bounds
    order: int
    colour: Colour | None
    """None for a picture."""


class Mark(NamedTuple):
    """A small shape, such as a tick or its box."""

    bounds: Bounds
    points: list[Point]
    is_outline: bool
    """Stroked, or white within a dark rim."""
    is_curved: bool
    is_pale: bool = True
    """It has no fill, or a light one."""


class Drawing:
    def __init__(self, page: pdfium.PdfPage, matrix: Matrix) -> None:
        self.rules: list[Bounds] = []
        self.patches: list[Patch] = []
        self.marks: list[Mark] = []
        self.outlines: list[Bounds] = []
        """Filled shapes with many curves, which may be letters."""
        self.segments = 0
        self.order: dict[int, int] = {}
        """Of each text object, its place in the order of painting."""
        self.clips: dict[int, Bounds] = {}
        self.layers: defaultdict[int, list[int]] = defaultdict(list)
        """Text objects that are shown or hidden together, if they are optional."""
        self.unpainted: set[int] = set()
        """Text objects that leave no ink, as a scanner lays them over its picture."""
        self._count = 0
        handle = address(page.raw)
        count = plain("FPDFPage_CountObjects")(handle)
        self._walk(list(map(plain("FPDFPage_GetObject"), repeat(handle), range(count))), matrix, 0, 0)

    @property
    def pictures(self) -> list[Bounds]:
        return [patch.bounds for patch in self.patches if patch.colour is None]

    def _walk(self, objects: list[int], matrix: Matrix, form: int, depth: int) -> None:
        texts = []
        for each, kind in zip(objects, map(plain("FPDFPageObj_GetType"), objects), strict=True):
            self._count += 1
            if kind == raw.FPDF_PAGEOBJ_TEXT:
                self.order[each] = self._count
                texts.append(each)
            elif kind == raw.FPDF_PAGEOBJ_PATH:
                self._add_path(each, matrix)
            elif kind in (raw.FPDF_PAGEOBJ_IMAGE, raw.FPDF_PAGEOBJ_SHADING):
                colour = None if kind == raw.FPDF_PAGEOBJ_IMAGE else (128, 128, 128, 254)
                self.patches.append(Patch(_bounds(each, matrix), self._count, colour))
            elif kind == raw.FPDF_PAGEOBJ_FORM and depth < _DEEPEST:
                count = plain("FPDFFormObj_CountObjects")(each)
                inner = list(map(plain("FPDFFormObj_GetObject"), repeat(each), range(count)))
                self._walk(inner, times(_matrix(each), matrix), each, depth + 1)
        modes = map(plain("FPDFTextObj_GetTextRenderMode"), texts)
        self.unpainted.update(compress(texts, map(_UNPAINTED.__contains__, modes)))
        known: dict[tuple[int, ...], Bounds] = {}  # objects share their clip's segments
        clips = list(map(plain("FPDFPageObj_GetClipPath"), texts))
        for each, clip, count in zip(texts, clips, map(plain("FPDFClipPath_CountPaths"), clips), strict=True):
            if count > 0:
                key = tuple(map(plain("FPDFClipPath_GetPathSegment"), repeat(clip), range(count), repeat(0)))
                self.clips[each] = known[key] = known.get(key) or _clip_bounds(clip, count, matrix)
        layered = {each: _layer(each) for each in compress(texts, map(plain("FPDFPageObj_CountMarks"), texts))}
        for each in texts if form else layered:
            if layer := layered.get(each) or form:  # pdfium does not tell whether a form is optional
                self.layers[layer].append(each)

    def _add_path(self, path: int, matrix: Matrix) -> None:
        count = plain("FPDFPath_CountSegments")(path)
        self.segments += count
        left, top, right, bottom = bounds = _bounds(path, matrix)
        short, long = (right - left, bottom - top) if right - left < bottom - top else (bottom - top, right - left)
        if long < 2:
            return
        if short <= _THIN and count <= 6 and long > 2 * short:
            self.rules.append(bounds)
            return
        plain("FPDFPath_GetDrawMode")(path, *_INTEGER_SLOTS[:2])
        is_filled, is_stroked = bool(_INTEGERS[0]), bool(_INTEGERS[1])
        colour = _fill(path) if is_filled else None
        if colour and colour[3] and short > _THIN and count <= 40:
            self.patches.append(Patch(bounds, self._count, colour if count <= 6 else (*colour[:3], 254)))
        if is_filled and count > 40:
            self.outlines.append(bounds)
        if long < _MARK and count < 100 and short > 2 and len(self.marks) <= MOST_MARKS:
            points, kinds = _points(path, count, matrix)
            is_outline = is_stroked or (colour is not None and min(colour[:3]) > 240 and self._take_rim(bounds))
            is_pale = colour is None or sum(colour[:3]) > 500
            self.marks.append(Mark(bounds, points, is_outline, raw.FPDF_SEGMENT_BEZIERTO in kinds, is_pale))
        if (is_stroked or count > 6) and count < _MOST_SEGMENTS and long >= _MARK / 2 and not _is_curvy(path, count):
            self._add_shapes(*_points(path, count, matrix), is_stroked)

    def _take_rim(self, bounds: Bounds) -> bool:
        """Whether the last mark is a dark shape just around this white one. The two are then one outline."""
        if not self.marks or self.marks[-1].is_pale:
            return False
        is_rim = all(0 < abs(outer - inner) < 2 for outer, inner in zip(self.marks[-1].bounds, bounds, strict=True))
        return is_rim and bool(self.marks.pop())

    def _add_shapes(self, points: list[Point], kinds: list[int], is_stroked: bool) -> None:
        """The rules in a path, and the small shapes of a path that draws many."""
        starts = [at for at, kind in enumerate(kinds) if kind == raw.FPDF_SEGMENT_MOVETO]
        for start, end in pairwise([*starts, len(points)]):
            shape = points[start:end]
            left, top, right, bottom = bounds = _around(shape)
            if min(right - left, bottom - top) <= _THIN:
                self.rules.append(bounds)
            elif is_stroked and max(right - left, bottom - top) < _MARK and len(starts) > 1:
                self.marks.append(Mark(bounds, shape, True, raw.FPDF_SEGMENT_BEZIERTO in kinds[start:end]))
            if is_stroked and min(right - left, bottom - top) > _THIN:
                self.rules += _straight(shape, kinds[start + 1 : end])


_INTEGERS, _FLOATS = (c_uint * 4)(), (c_float * 6)()  # shared, since only one thread is in pdfium at a time
_INTEGER_SLOTS = [address(_INTEGERS) + 4 * at for at in range(4)]
_FLOAT_SLOTS = [address(_FLOATS) + 4 * at for at in range(4)]


def _bounds(each: int, matrix: Matrix) -> Bounds:
    plain("FPDFPageObj_GetBounds")(each, *_FLOAT_SLOTS)
    return moved(matrix, *_FLOATS[:4])


def _matrix(each: int) -> Matrix:
    plain("FPDFPageObj_GetMatrix")(each, _FLOAT_SLOTS[0])
    a, b, c, d, e, f = _FLOATS[:]
    return a, b, c, d, e, f


def _fill(each: int) -> Colour:
    if not plain("FPDFPageObj_GetFillColor")(each, *_INTEGER_SLOTS):
        return 128, 128, 128, 254  # a pattern
    red, green, blue, alpha = _INTEGERS[:]
    return red, green, blue, alpha


def _is_curvy(path: int, count: int) -> bool:
    """Whether it is a letter or a map rather than a frame, by a sample of its segments."""
    if count <= 24:
        return False
    sampled = map(plain("FPDFPath_GetPathSegment"), repeat(path), range(1, count, count // 8))
    return list(map(plain("FPDFPathSegment_GetType"), sampled)).count(raw.FPDF_SEGMENT_BEZIERTO) > 2


def _points(path: int, count: int, matrix: Matrix) -> tuple[list[Point], list[int]]:
    segments = list(map(plain("FPDFPath_GetPathSegment"), repeat(path), range(count)))
    a, b, c, d, e, f = times(_matrix(path), matrix)
    xs, ys = records("FPDFPathSegment_GetPoint", "f", 2, count, segments)
    points = [(a * x + c * y + e, b * x + d * y + f) for x, y in zip(xs, ys, strict=True)]
    return points, list(map(plain("FPDFPathSegment_GetType"), segments))


def _around(points: list[Point]) -> Bounds:
    xs, ys = zip(*points, strict=True)
    return min(xs), min(ys), max(xs), max(ys)


def _straight(points: list[Point], kinds: list[int]) -> Iterator[Bounds]:
    for ((x1, y1), (x2, y2)), kind in zip(pairwise(points), kinds, strict=True):
        if kind == raw.FPDF_SEGMENT_LINETO and min(abs(x1 - x2), abs(y1 - y2)) < 0.5:
            yield min(x1, x2), min(y1, y2), max(x1, x2), max(y1, y2)


def _clip_bounds(clip: int, paths: int, matrix: Matrix) -> Bounds:
    boxes = []
    for path in range(paths):
        count = max(plain("FPDFClipPath_CountPathSegments")(clip, path), 0)
        segments = map(plain("FPDFClipPath_GetPathSegment"), repeat(clip), repeat(path), range(count))
        xs, ys = records("FPDFPathSegment_GetPoint", "f", 2, count, segments)
        boxes.append(moved(matrix, min(xs, default=0), min(ys, default=0), max(xs, default=0), max(ys, default=0)))
    lefts, tops, rights, bottoms = zip(*boxes, strict=True)
    return max(lefts), max(tops), min(rights), min(bottoms)


_NAME, _LENGTH = create_string_buffer(len(_LAYER)), c_ulong()


def _layer(each: int) -> int:
    """The innermost mark that makes it optional content, or 0."""
    for index in reversed(range(plain("FPDFPageObj_CountMarks")(each))):
        mark: int = plain("FPDFPageObj_GetMark")(each, index)
        plain("FPDFPageObjMark_GetName")(mark, _NAME, len(_NAME), byref(_LENGTH))
        if _LENGTH.value == len(_LAYER) and _NAME.raw == _LAYER:
            return mark
    return 0
