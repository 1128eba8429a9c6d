"""Photos and scans, through Pillow."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO

import PIL.Image
import PIL.ImageOps

from surefit.documents.limits import DRAWN_PIXELS, MOST_PAGES, MOST_PIXELS, Unreadable, refuse_over
from surefit.documents.pages import Document, Page
from surefit.exchange import Image

_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF")


def read(data: bytes, password: str | None) -> Document:
    with _opened(data) as file:
        count = getattr(file, "n_frames", 1) if file.format == "TIFF" else 1  # a phone's second frame is no page
    refuse_over(count, MOST_PAGES, "pages")
    return Document.of([Page("", is_scan=True)] * count)


def picture(data: bytes, number: int, password: str | None) -> PIL.Image.Image:
    """Upright, on white, and no larger than a drawn page."""
    with _opened(data) as file:
        file.seek(number - 1)
        refuse_over(file.width * file.height, MOST_PIXELS, "pixels")
        scale = min(1, math.sqrt(DRAWN_PIXELS / (file.width * file.height)))
        file.draft(None, _scaled(file, scale))
        stretch, stored = _stretch(file), file.size
        PIL.ImageOps.exif_transpose(file, in_place=True)
        page = _with_tones(file)
        across, down = stretch if page.size == stored else stretch[::-1]
        scale = min(1, math.sqrt(DRAWN_PIXELS / (page.width * across * page.height * down)))
        page = page.resize((max(1, round(page.width * across * scale)), max(1, round(page.height * down * scale))))
    ground = PIL.Image.new("RGB", page.size, "white")
    ground.paste(page, mask=page if page.mode == "RGBA" else None)
    return ground


def encoded(page: PIL.Image.Image) -> Image:
    page.save(saved := BytesIO(), "JPEG", quality=92, subsampling=0)
    return Image(saved.getvalue(), "image/jpeg")


@contextmanager
def _opened(data: bytes) -> Iterator[PIL.Image.Image]:
    try:
        with warnings.catch_warnings(action="ignore", category=PIL.Image.DecompressionBombWarning):
            file = PIL.Image.open(BytesIO(data), formats=_FORMATS)
        with file:
            yield file
    except PIL.Image.DecompressionBombError:
        raise Unreadable(f"it has more pixels than the limit of {MOST_PIXELS:,}") from None
    except PIL.UnidentifiedImageError:
        raise Unreadable("it is damaged, or is no image") from None
    except (OSError, ValueError, SyntaxError, EOFError, TypeError) as error:  # each decoder has its own
        raise Unreadable(f"it is damaged: {error}") from None


def _scaled(image: PIL.Image.Image, scale: float) -> tuple[int, int]:
    return max(1, round(image.width * scale)), max(1, round(image.height * scale))


def _stretch(image: PIL.Image.Image) -> tuple[float, float]:
    """What makes its pixels square. A fax's are twice as high as wide."""
    across, down = (float(each) for each in image.info.get("dpi", (1, 1)))
    if not (across > 0 and down > 0 and 1.1 < max(across / down, down / across) < 5):
        return 1, 1
    return max(down / across, 1), max(across / down, 1)


def _with_tones(image: PIL.Image.Image) -> PIL.Image.Image:
    """In a mode that can be reduced smoothly."""
    if image.mode.startswith("I;16"):  # Pillow would clip it to white
        return image.convert("I").point(lambda tone: tone / 257).convert("L")
    mode = "RGBA" if image.has_transparency_data else "L" if image.mode in ("1", "L") else "RGB"
    return image if image.mode == mode else image.convert(mode)
