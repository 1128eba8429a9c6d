"""The PDFs, pictures and Word files that the tests read, and a model that reads what they say."""

import hashlib
import io
import re

import PIL.Image
import PIL.ImageDraw
import PIL.ImageFont

from surefit.base.jsontext import dumps
from surefit.exchange import Reply
from surefit.model import Model

_PADDING = bytes.fromhex("28BF4E5E4E758A4164004E56FFFA01082E2E00B6D0683E802F0CA9FE6453697A")


def picture(*lines, size=(640, 200), mode="RGB", ground="white"):
    image = PIL.Image.new(mode, size, ground)
    for number, line in enumerate(lines):
        PIL.ImageDraw.Draw(image).text((30, 30 + 60 * number), line, "black", PIL.ImageFont.load_default(36))
    return image


def opened(image):
    return PIL.Image.open(io.BytesIO(image.data))


def printed(text, y=750, mode=0):
    """A page's drawing commands for lines of text."""
    lines = (re.sub(r"[()\\]", r"\\\g<0>", line) for line in text.split("\n"))
    return f"BT /F 11 Tf {mode} Tr 14 TL 50 {y} Td " + " ".join(f"({line}) Tj T*" for line in lines) + " ET"


def at(x, y, text, size=10, font="F"):
    """The commands for a text whose baseline starts here. The font G is the object numbered 4."""
    return f"BT /{font} {size} Tf {x} {y} Td <{text.encode('cp1252').hex()}> Tj ET\n"


def pdf(path, *pages, password=None, extra=(), catalog=None):
    """A page is a text, a picture, or a dict of `drawn` commands, a `picture`, `fields` and `more` of its entries.

    The `extra` objects are numbered from 4, and each is its entries, or those and a stream. The first is also the font
    G, the layer L and the form X.
    """
    key, trailer = _encryption(password) if password else (None, "")
    objects = ["", "", "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica /Encoding /WinAnsiEncoding >>"]

    def add(entries, stream=None):
        if stream is not None:
            number = (len(objects) + 1).to_bytes(5, "little")
            stream = _rc4(hashlib.md5(key + number).digest()[:10], stream) if key else stream
            entries = f"<< {entries} /Length {len(stream)} >>\nstream\n{stream.decode('latin-1')}\nendstream"
        objects.append(entries)
        return f"{len(objects)} 0 R"

    for each in extra:
        add(*each) if isinstance(each, tuple) else add(each)
    kids, fields = [], []
    for page in pages:
        if not isinstance(page, dict):
            page = {"drawn": printed(page)} if isinstance(page, str) else {"picture": page}
        drawn, images, (width, height) = page.get("drawn", ""), "", (612, 792)
        if image := page.get("picture"):
            image.save(saved := io.BytesIO(), "JPEG", quality=90)
            kind = "/Subtype /Image /ColorSpace /DeviceRGB /BitsPerComponent 8 /Filter /DCTDecode"
            images = "/I " + add(f"{kind} /Width {image.width} /Height {image.height}", saved.getvalue())
            width, height = image.size
            drawn = f"q {width} 0 0 {height} 0 0 cm /I Do Q {drawn}"
        own = [add(f"<< /Type /Annot {field} >>") for field in page.get("fields", ())]
        fields += own
        kids.append(
            add(
                f"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 {width} {height}] {page.get('more', '')} "
                f"/Contents {add('', drawn.encode('cp1252'))} /Annots [{' '.join(own)}] "
                f"/Resources << /Font << /F 3 0 R /G 4 0 R >> /XObject << {images} /X 4 0 R >> "
                "/Properties << /L 4 0 R >> >> >>"
            )
        )
    form = f"/AcroForm << /Fields [{' '.join(fields)}] >>" if fields else ""
    objects[0] = f"<< /Type /Catalog /Pages 2 0 R {form if catalog is None else catalog} >>"
    objects[1] = f"<< /Type /Pages /Kids [{' '.join(kids)}] /Count {len(kids)} >>"
    pieces, table, offset = ["%PDF-1.4\n"], "0000000000 65535 f \n", 9
    for number, each in enumerate(objects, 1):
        table += f"{offset:010} 00000 n \n"
        pieces.append(f"{number} 0 obj\n{each}\nendobj\n")
        offset += len(pieces[-1])
    size = len(objects) + 1
    ending = f"xref\n0 {size}\n{table}trailer\n<< /Size {size} /Root 1 0 R {trailer} >>\nstartxref\n{offset}\n%%EOF"
    path.write_bytes("".join([*pieces, ending]).encode("latin-1"))
    return path


def _encryption(password):
    """The standard handler's second revision."""
    padded, identity = (password.encode() + _PADDING)[:32], bytes(range(16))
    owner = _rc4(hashlib.md5(padded).digest()[:5], padded)
    key = hashlib.md5(padded + owner + (-4).to_bytes(4, "little", signed=True) + identity).digest()[:5]
    handler = f"/Filter /Standard /V 1 /R 2 /P -4 /O <{owner.hex()}> /U <{_rc4(key, _PADDING).hex()}>"
    return key, f"/Encrypt << {handler} >> /ID [<{identity.hex()}> <{identity.hex()}>]"


def _rc4(key, data):
    state, j = list(range(256)), 0
    for i in range(256):
        j = (j + state[i] + key[i % len(key)]) % 256
        state[i], state[j] = state[j], state[i]
    result, j = bytearray(), 0
    for count, byte in enumerate(data, 1):
        i = count % 256
        j = (j + state[i]) % 256
        state[i], state[j] = state[j], state[i]
        result.append(byte ^ state[(state[i] + state[j]) % 256])
    return bytes(result)


class Reads(Model):
    """Answers with `function(text)` for the input's text."""

    name = "testing:reads"
    takes_images = True

    def __init__(self, function):
        self.function, self.asked = function, []

    def send(self, request):
        self.asked.append(request)
        answer = self.function(next(each.content for each in reversed(request.messages) if not _is_ours(each)))
        return answer if isinstance(answer, Reply) else Reply(dumps(answer))

    async def asend(self, request):
        return self.send(request)

    @property
    def texts(self):
        return [request.messages[-1].content for request in self.asked]


def _is_ours(message):
    return message.role != "user" or message.content.startswith("Your reply was not accepted")
