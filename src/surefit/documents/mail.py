"""Mail in the internet's format, as a mail program shows it, and web pages that were saved as MHTML."""

import re
from base64 import b64decode
from collections.abc import Iterator
from contextlib import suppress
from email import message_from_bytes
from email.errors import CloseBoundaryNotFoundDefect, HeaderParseError
from email.header import decode_header
from email.message import Message
from email.policy import Compat32
from io import BytesIO
from mimetypes import guess_extension
from typing import Any, NamedTuple

import PIL.Image

from surefit.documents import html
from surefit.documents.archive import refusing_damage
from surefit.documents.limits import Encrypted, Unreadable, spend
from surefit.documents.pages import Document
from surefit.documents.plain import name_of, text_of

_HEADERS = ("From", "To", "Cc", "Date", "Subject")
_SEALED = ("multipart/encrypted", "application/pkcs7-mime", "application/x-pkcs7-mime")
_MOST_PARTS = 10_000
_PHOTO_SIDE, _ICON_SIDE = 900, 100
"""A picture with a shorter side is no scan or photo: in the body it is a logo or a banner, and anywhere an icon."""


class _AsBytes(Compat32):
    """Gives a header's bytes as Latin-1. Chinese programs put GBK there, bare or labelled GB2312."""

    def header_fetch_parse(self, name: str, value: str) -> str:
        return value.encode("utf-8", "surrogateescape").decode("latin-1")


POLICY = _AsBytes()


class _Attachment(NamedTuple):
    name: str
    data: bytes
    is_logo: bool


def read(data: bytes, password: str | None) -> Document:
    with refusing_damage("mail"):
        return shown(_parsed(data))


def attachments(data: bytes, password: str | None) -> Iterator[tuple[str, bytes]]:
    return attached(_parsed(data))


def shown(message: Message) -> Document:
    """The headers and the body, with mail that is forwarded whole. Attachments are named as unread."""
    texts, unread = [], []
    for part in _parts(message):
        if isinstance(part, _Attachment):
            unread.append(f"the {'picture' if part.is_logo else 'attachment'} {part.name}")
        else:
            document = _text(part[0]) if part[1] else _heading(part[0])
            texts.append(document.text.rstrip().lstrip("\n"))
            unread += document.unread
    return Document("\n\n".join(filter(None, texts)), unread=tuple(unread))


def attached(message: Message) -> Iterator[tuple[str, bytes]]:
    return (part[:2] for part in _parts(message) if isinstance(part, _Attachment) and not part.is_logo)


def _parsed(data: bytes) -> Message:
    spend(data.count(b"\n--"), 10 * _MOST_PARTS, "parts")
    message = message_from_bytes(data.removeprefix(b"\xef\xbb\xbf").lstrip(), policy=POLICY)
    if not data.endswith(b"\n") and any(isinstance(each, CloseBoundaryNotFoundDefect) for each in message.defects):
        raise Unreadable("it is cut short. Save it again from the mail program")
    if not any(name in message for name in (*_HEADERS, "Content-Type")):  # text that only has a mail's extension
        message = Message(POLICY)
        message.set_payload(data.decode("ascii", "surrogateescape"))
    return message


def _parts(part: Message, is_whole: bool = True) -> Iterator[tuple[Message, bool] | _Attachment]:
    """In the order shown: each message's heading, and each text (which says so by True), and each attachment."""
    kind = part.get_content_type()
    children: Any = part.get_payload() if part.is_multipart() else []
    if is_whole:
        yield part, False
    if part.get_content_maintype() == "multipart" and not part.is_multipart():
        raise ValueError("its parts have no boundary")
    if kind in _SEALED:
        raise Encrypted("it is encrypted, or sealed by a signature. Save it again from the mail program")
    if kind == "message/rfc822" and "base64" in part.get("Content-Transfer-Encoding", "").lower():
        yield _Attachment("message.eml", b64decode(children[0].get_payload()), False)
    elif kind == "multipart/alternative":
        bodies = [each for each in children if (each.is_multipart() or _is_text(each)) and each.get_payload()]
        for each in [*bodies[-1:], *(each for each in children if not (each.is_multipart() or _is_text(each)))]:
            yield from _parts(each, False)
    elif part.is_multipart():
        for child in children[:1] if kind == "multipart/signed" else children:
            yield from _parts(child, kind == "message/rfc822")
    elif _is_text(part):
        yield part, True
    elif _file_name(part) or not (kind == "text/css" or "Content-Location" in part):  # a saved page's own parts
        name = _file_name(part) or "unnamed"
        name += "" if re.search(r"\.\w{1,5}$", name) else guess_extension(kind) or ""
        yield _Attachment(name, _attached_content(part), _is_logo(part))


def _is_text(part: Message) -> bool:
    is_file = part.get_content_disposition() == "attachment" or part.get_filename()
    return not is_file and part.get_content_type() in ("text/plain", "text/html")


def _is_logo(part: Message) -> bool:
    is_in_body = (part.get_content_disposition() or ("inline" if "Content-ID" in part else "")) == "inline"
    with suppress(Exception), PIL.Image.open(BytesIO(_content(part)), formats=("JPEG", "PNG", "GIF", "BMP")) as picture:
        return min(picture.size) < (_PHOTO_SIDE if is_in_body else _ICON_SIDE)
    return False


def _content(part: Message) -> bytes:
    return content if isinstance(content := part.get_payload(decode=True), bytes) else b""


def _attached_content(part: Message) -> bytes:
    """A text goes on as UTF-8, since only the mail tells its encoding."""
    with suppress(Unreadable):
        if part.get_content_maintype() == "text" and (charset := part.get_content_charset()):
            return text_of(_content(part), charset).encode("utf-8-sig")
    return _content(part)


def _heading(message: Message) -> Document:
    charset = next(filter(None, message.get_charsets()), None)
    values = ((name, ", ".join(_decoded(each, charset) for each in message.get_all(name, ()))) for name in _HEADERS)
    return Document("\n".join(f"{name}: {value}" for name, value in values if value))


def _text(part: Message) -> Document:
    if part.get_content_type() == "text/html":
        return html.shown(html.markup_of(_content(part), part.get_content_charset()))
    text = text_of(_content(part), part.get_content_charset())
    if str(part.get_param("format")).lower() == "flowed":  # a line that ends in a space was wrapped in sending
        space = "" if str(part.get_param("delsp")).lower() == "yes" else " "
        text = re.sub(r"(?m)(?<!^--) \n(?:>+ ?| )?(?=.)", space, text)
    return Document(text)


def _file_name(part: Message) -> str:
    name = part.get_param("filename", header="Content-Disposition") or part.get_param("name") or ""
    if isinstance(name, tuple):  # with its charset, as RFC 2231 has it
        return name_of(name[2].encode("latin-1", "replace"), name[0])
    return _decoded(name, None)


def _decoded(header: str, charset: str | None) -> str:
    header = re.sub(r"\r?\n(?=\s)", "", header[:20_000])
    try:
        pieces = decode_header(header)
    except HeaderParseError:
        pieces = [(header, None)]
    texts = (
        name_of(piece if isinstance(piece, bytes) else piece.encode("latin-1"), label or charset)
        for piece, label in pieces
    )
    return " ".join("".join(texts).split())
