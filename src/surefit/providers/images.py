"""Images, brought within a provider's limits."""

from base64 import b64encode
from dataclasses import dataclass, replace
from io import BytesIO
from math import sqrt

from surefit.base.errors import ContractError, needs_extra
from surefit.exchange import Image, Request

WORTH_IN_BYTES = 6000
"""The text that takes about as many tokens as an image of a page."""

_TAKEN_EVERYWHERE = {"PNG": "image/png", "JPEG": "image/jpeg"}  # Gemini takes no GIF, and llama.cpp no WebP
_ORIENTATION = 0x0112


@dataclass(frozen=True, slots=True, kw_only=True)
class ImageLimits:
    """Bytes are counted in base64. The defaults are for a provider that states none."""

    side: int = 4096
    pixels: int = 12_000_000
    size: int = 4_000_000
    total_size: int = 18_000_000
    count: int = 1500
    few: int = 20
    side_of_many: int = 4096
    """Replaces `side` in a request with more than a `few`."""


def count(request: Request) -> int:
    return sum([len(message.images) for message in request.messages])


def fitted(request: Request, limits: ImageLimits) -> Request:
    number = count(request)
    side = limits.side if number <= limits.few else min(limits.side, limits.side_of_many)
    size = min(limits.size, limits.total_size // number) * 3 // 4
    messages = (
        replace(message, images=tuple(_fitted(image, side, limits.pixels, size) for image in message.images))
        for message in request.messages
    )
    return replace(request, messages=tuple(messages))


def _fitted(image: Image, side: int, pixels: int, size: int) -> Image:
    with needs_extra("documents"):
        import PIL.Image
        import PIL.ImageOps

    try:
        opened = PIL.Image.open(BytesIO(image.data), formats=[*_TAKEN_EVERYWHERE, "WEBP", "GIF"])
        scale = min(1, side / max(opened.size), sqrt(pixels / (opened.width * opened.height)))
        is_upright = opened.format != "JPEG" or opened.getexif().get(_ORIENTATION, 1) == 1  # servers may not turn it
        if scale == 1 and len(image.data) <= size and opened.format in _TAKEN_EVERYWHERE and is_upright:
            return Image(image.data, _TAKEN_EVERYWHERE[opened.format])
        upright = PIL.ImageOps.exif_transpose(opened)
        if upright.mode.startswith("I;16"):  # Pillow would clip it to white
            upright = upright.convert("I").point(lambda tone: tone / 257)
        upright = upright.convert("RGBA")
    except (OSError, ValueError, SyntaxError, PIL.Image.DecompressionBombError) as error:
        raise ContractError(f"An image cannot be read: {error}") from None
    picture = PIL.Image.new("RGB", upright.size, "white")  # dark print on a transparent ground must stay readable
    picture.paste(upright, mask=upright)
    while True:
        smaller = picture.resize((max(1, int(picture.width * scale)), max(1, int(picture.height * scale))))
        smaller.save(saved := BytesIO(), "JPEG", quality=90)
        if saved.tell() <= size or smaller.size == (1, 1):
            return Image(saved.getvalue(), "image/jpeg")
        scale *= 0.95 * sqrt(size / saved.tell())


def base64(image: Image) -> str:
    return b64encode(image.data).decode()


def data_url(image: Image) -> str:
    return image.url or f"data:{image.media_type};base64,{base64(image)}"
