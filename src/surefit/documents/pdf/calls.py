"""Calls into pdfium that are made for every character or object of a page, where ctypes' usual checks cost too much."""

import ctypes
from array import array
from collections import deque
from collections.abc import Callable, Iterable
from functools import cache
from itertools import count
from typing import Any

from pypdfium2 import raw

Matrix = tuple[float, float, float, float, float, float]
Bounds = tuple[float, float, float, float]
"""Left, top, right and bottom, in points, on the page turned so that its text is upright."""


@cache
def plain(name: str) -> Any:
    """pdfium's function of this name, which takes and gives handles and pointers as plain addresses."""
    function = getattr(raw, name)
    kinds = [ctypes.c_void_p if hasattr(kind, "contents") else kind for kind in (function.restype, *function.argtypes)]
    return ctypes.PYFUNCTYPE(*kinds)(address(function))


def address(handle: Any) -> int:
    return ctypes.cast(handle, ctypes.c_void_p).value or 0


def records(
    name: str, code: str, width: int, size: int, *arguments: Iterable[int], is_struct: bool = False
) -> list[Any]:
    """The `width` numbers that a function writes, for `size` calls: a list of each call's first, and so on."""
    numbers = array(code, bytes(array(code).itemsize * width * size))
    start, step = numbers.buffer_info()[0], numbers.itemsize
    ends = range(start, start + step * width * size, step * width)
    others = [] if is_struct else [count(start + step * at, step * width) for at in range(1, width)]
    deque(map(plain(name), *arguments, ends, *others), maxlen=0)
    return [numbers[at::width].tolist() for at in range(width)]


def string(function: Callable[..., int], *arguments: object) -> str:
    """pdfium first tells the size of a string in UTF-16, and then fills a buffer with it."""
    buffer = ctypes.create_string_buffer(size := function(*arguments, None, 0))
    function(*arguments, ctypes.cast(buffer, ctypes.POINTER(raw.FPDF_WCHAR)), size)
    return buffer.raw.decode("utf-16-le", "ignore").rstrip("\0").strip()


def times(first: Matrix, then: Matrix) -> Matrix:
    a, b, c, d, e, f = first
    g, h, i, j, k, m = then
    return a * g + b * i, a * h + b * j, c * g + d * i, c * h + d * j, e * g + f * i + k, e * h + f * j + m


def moved(matrix: Matrix, x1: float, y1: float, x2: float, y2: float) -> Bounds:
    """The box around a rectangle, once the matrix is applied."""
    a, b, c, d, e, f = matrix
    left, right = (a * x1, a * x2) if a * x1 < a * x2 else (a * x2, a * x1)
    top, bottom = (d * y1, d * y2) if d * y1 < d * y2 else (d * y2, d * y1)
    if b or c:
        left, right = left + min(c * y1, c * y2), right + max(c * y1, c * y2)
        top, bottom = top + min(b * x1, b * x2), bottom + max(b * x1, b * x2)
    return left + e, top + f, right + e, bottom + f
