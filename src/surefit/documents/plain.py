"""Text files, and the text of other files' parts."""

import codecs
from contextlib import suppress
from io import BytesIO

from surefit.base.errors import ContractError
from surefit.documents.limits import Unreadable
from surefit.documents.pages import Document
from surefit.tables.text import decoded

_SUPERSETS = {"gb2312": "gb18030", "gbk": "gb18030", "big5": "big5hkscs", "euc_kr": "cp949", "shift_jis": "cp932"}
_SUPERSETS |= {"iso8859-1": "cp1252", "utf-8": "utf-8-sig"}
"""What programs write under each label."""


def read(data: bytes, password: str | None) -> Document:
    if "\0" in (text := text_of(data)):
        raise Unreadable("it is no text file. Give its name the extension of its kind, such as .pdf")
    return Document(text)


def text_of(data: bytes, label: str | None = None) -> str:
    """Bytes as text, in the encoding that their file names if they fit it, and else in the one that is detected."""
    labelled = ""
    with suppress(LookupError, ValueError):
        if label and not (_is_utf8(data) or data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))):
            codec = codecs.lookup(label.lower().removeprefix("x-").replace("windows-", "cp")).name
            labelled = data.decode(_SUPERSETS.get(codec, codec), "replace").replace("\r\n", "\n")
    if labelled and "\ufffd" not in labelled:
        return labelled
    try:
        with decoded(BytesIO(data), "its text", None, newline=None) as stream:
            return stream.read()
    except ContractError as error:
        if labelled.count("\ufffd") * 100 < len(labelled):  # a few damaged bytes, which a viewer marks so too
            return labelled
        raise Unreadable(str(error).partition(", or name its encoding")[0]) from None


def name_of(data: bytes, label: str | None = None) -> str:
    """A subject or a file's name, which is too short to be detected for sure, and not worth refusing a file for."""
    try:
        return text_of(data, label)
    except Unreadable:
        return data.decode(errors="replace")


def _is_utf8(data: bytes) -> bool:
    """A file that was saved again as UTF-8 keeps its old label. A word or two of GBK may pass for UTF-8 by chance."""
    try:
        return len(data) - len(data.decode()) > 8 or data.startswith(codecs.BOM_UTF8)
    except ValueError:
        return False
