"""Outlook's msg files, which are turned into ordinary mail to be read."""

import re
import struct
from base64 import b64encode
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from email.message import Message
from email.utils import format_datetime
from io import BytesIO
from typing import Any

import compressed_rtf
import olefile

from surefit.documents import html, mail
from surefit.documents.archive import refusing_damage
from surefit.documents.limits import MOST_BYTES, MOST_MARKUP, Encrypted, spend
from surefit.documents.pages import Document
from surefit.documents.plain import text_of

# The ids of properties, from [MS-OXPROPS].
_CLASS, _SUBJECT, _SENT, _RECEIVED, _BODY, _RTF, _HTML = 0x1A, 0x37, 0x39, 0xE06, 0x1000, 0x1009, 0x1013
_SENDER, _SENDER_ADDRESSES, _CODE_PAGE, _INTERNET_CODE_PAGE = 0xC1A, (0x5D01, 0xC1F), 0x3FFD, 0x3FDE
_NAME, _ADDRESSES, _ROLE = 0x3001, (0x39FE, 0x3003), 0xC15
_CONTENT, _FILE_NAMES, _CONTENT_ID = 0x3701, (0x3707, 0x3704, 0x3001), 0x3712
_CODE_PAGES = {65001: "utf-8", 54936: "gb18030", 20936: "gbk", 28591: "latin-1", 20127: "ascii", 50220: "iso2022_jp"}

_RTF_TOKEN = re.compile(rb"\\([a-zA-Z]+)(-?\d{1,9})? ?|\\'([0-9a-fA-F]{2})|\\(.)|([{}])|([^\\{}\r\n]+)", re.DOTALL)
_RTF_CHARACTERS = {b"par": "\n", b"line": "\n", b"tab": "\t", b"lquote": "‘", b"rquote": "’", b"ldblquote": "“"}
_RTF_CHARACTERS |= {b"rdblquote": "”", b"bullet": "•", b"endash": "–", b"emdash": "—"}


def read(data: bytes, password: str | None) -> Document:
    with refusing_damage("Outlook message"):
        return mail.shown(_opened(data))


def attachments(data: bytes, password: str | None) -> Iterator[tuple[str, bytes]]:
    return mail.attached(_opened(data))


def _opened(data: bytes) -> Message:
    with olefile.OleFileIO(BytesIO(data)) as file:
        return _as_mail(_Item(file, file.root, "", 32))


class _Item:
    """A message, a recipient or an attachment: a folder of properties, after a header of some size."""

    def __init__(self, file: Any, entry: Any, path: str, header: int, charset: str | None = None) -> None:
        self._file, self._path = file, path
        self._entries = {each.name.lower(): each for each in entry.kids}
        if "__properties_version1.0" not in self._entries:
            raise ValueError("it has no properties")
        listed = self._stream("__properties_version1.0")[header:]
        self.numbers = dict(struct.iter_unpack("<2xH4xQ", listed[: len(listed) // 16 * 16]))
        self.charset = self.code_page(_CODE_PAGE) or charset or self.code_page(_INTERNET_CODE_PAGE)

    def code_page(self, id: int) -> str | None:
        return _CODE_PAGES.get(number, f"cp{number}") if (number := self.numbers.get(id, 0) & 0xFFFFFFFF) else None

    def binary(self, id: int) -> bytes:
        return self._stream(f"__substg1.0_{id:04x}0102")

    def text(self, *ids: int) -> str:
        """The first of these properties that is there."""
        for id in ids:
            if wide := self._stream(f"__substg1.0_{id:04x}001f"):
                return wide.decode("utf-16-le", "replace").rstrip("\0")
            if narrow := self._stream(f"__substg1.0_{id:04x}001e").rstrip(b"\0"):
                return text_of(narrow, self.charset)
        return ""

    def items(self, prefix: str, header: int = 8) -> list["_Item"]:
        return [
            _Item(self._file, entry, f"{self._path}{name}/", header, self.charset)
            for name, entry in sorted(self._entries.items())
            if name.startswith(prefix) and any(each.name == "__properties_version1.0" for each in entry.kids)
        ]

    def _stream(self, name: str) -> bytes:
        if name not in self._entries:
            return b""
        spend(self._entries[name].size, 2 * MOST_BYTES, "bytes once unpacked")
        return bytes(self._file.openstream(self._path + name).read())


def _as_mail(item: _Item) -> Message:
    if item.text(_CLASS).lower() in ("ipm.note.smime", "ipm.note.rpmsg.microsoft.voicemail"):
        raise Encrypted("it is encrypted, or sealed by a signature. Save it again from the mail program")
    message = Message(mail.POLICY)
    message["From"] = _person(item.text(_SENDER), item.text(*_SENDER_ADDRESSES))
    for each in item.items("__recip"):
        if role := {1: "To", 2: "Cc"}.get(each.numbers.get(_ROLE, 1) & 3):
            message[role] = _person(each.text(_NAME), each.text(*_ADDRESSES))
    if ticks := item.numbers.get(_SENT) or item.numbers.get(_RECEIVED):
        message["Date"] = format_datetime(datetime(1601, 1, 1, tzinfo=UTC) + timedelta(microseconds=ticks // 10))
    message["Subject"], message["Content-Type"] = item.text(_SUBJECT), "multipart/mixed"
    if markup := _markup(item):
        message.attach(_part("text/html; charset=utf-8", markup.encode(errors="replace")))
    else:
        message.attach(_part("text/plain; charset=utf-8", item.text(_BODY).encode()))
    shown_ids = set(re.findall(r"""cid:([^"'\s>]+)""", markup))
    for each in item.items("__attach"):
        if forwarded := each.items(f"__substg1.0_{_CONTENT:04x}000d", 24):
            part = Message(mail.POLICY)
            part["Content-Type"] = "message/rfc822"
            part.attach(_as_mail(forwarded[0]))
        elif item.text(_CLASS).lower().endswith("multipartsigned"):  # the whole mail lies in its one attachment
            part = _part("application/octet-stream", each.binary(_CONTENT), "signed.eml")
        else:
            name, is_in_body = each.text(*_FILE_NAMES) or "unnamed", each.text(_CONTENT_ID) in shown_ids
            part = _part("application/octet-stream", each.binary(_CONTENT), name, is_in_body)
        message.attach(part)
    return message


def _person(name: str, address: str) -> str:
    """Exchange's own addresses are no use to anyone."""
    return f"{name} <{address}>" if name and "@" in address and name != address else name or address


def _part(kind: str, content: bytes, name: str = "", is_in_body: bool = False) -> Message:
    part = Message(mail.POLICY)
    part["Content-Type"], part["Content-Transfer-Encoding"] = kind, "base64"
    if name:
        part.add_header("Content-Disposition", "inline" if is_in_body else "attachment", filename=("utf-8", "", name))
    part.set_payload(b64encode(content).decode())
    return part


def _markup(item: _Item) -> str:
    """The body as HTML, which keeps its tables. Outlook mostly holds it only inside the RTF."""
    if markup := item.binary(_HTML).rstrip(b"\0"):
        return html.markup_of(markup, item.code_page(_INTERNET_CODE_PAGE))
    if (text := item.text(_HTML)) or not (packed := item.binary(_RTF)):
        return text
    spend(8 * len(packed), MOST_MARKUP, "bytes of RTF")
    try:
        rtf: bytes = compressed_rtf.decompress(packed)
    except Exception as error:  # it raises no kind of its own
        raise ValueError(error) from error
    return "".join(_unwrapped(rtf)) if b"\\fromhtml" in rtf[:200] else ""


def _unwrapped(rtf: bytes) -> Iterator[str]:
    """The HTML that an RTF body was made from, by [MS-OXRTFEX]."""
    page = re.search(rb"\\ansicpg(\d+)", rtf[:200])
    usual = _CODE_PAGES.get(int(page[1]), f"cp{int(page[1])}") if page else "cp1252"
    scripts = {b"134": "gb18030", b"136": "cp950", b"128": "cp932", b"129": "cp949", b"204": "cp1251", b"238": "cp1250"}
    fonts = {
        font: scripts.get(script, usual) for font, script in re.findall(rb"\\f(\d+)[^;{}]{0,40}\\fcharset(\d+)", rtf)
    }
    groups = [{"is_skipped": False, "is_rtf": False, "codec": usual, "stand_ins": 1}]
    pending, to_skip = bytearray(), 0
    for found in _RTF_TOKEN.finditer(rtf):
        word, number, code, symbol, brace, text = found.groups()
        group: dict[str, Any] = groups[-1]
        is_shown = not (group["is_skipped"] or group["is_rtf"])
        if piece := bytes.fromhex(code.decode()) if code else symbol if symbol in (b"\\", b"{", b"}") else text:
            piece, to_skip = piece[to_skip:], max(0, to_skip - len(piece))
            pending += piece * is_shown
            continue
        yield pending.decode(group["codec"], "replace")
        pending.clear()
        if brace:
            groups = [*groups[-1000:], dict(group)] if brace == b"{" else groups[:-1] or groups
        elif word == b"htmlrtf":
            group["is_rtf"] = number != b"0"
        elif word == b"htmltag":
            group |= {"is_skipped": False, "is_rtf": False, "codec": usual}
        elif symbol == b"*" or word in (b"fonttbl", b"colortbl", b"stylesheet", b"pntext"):
            group["is_skipped"] = True
        elif word in (b"f", b"uc") and number:
            group |= {"codec": fonts.get(number, usual)} if word == b"f" else {"stand_ins": int(number)}
        elif word == b"u" and number:
            to_skip = group["stand_ins"]
            yield f"&#{int(number) % 65536};" * is_shown
        else:
            yield _RTF_CHARACTERS.get(word, "") * is_shown
