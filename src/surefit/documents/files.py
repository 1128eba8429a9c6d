"""A file as an input: known by the hash of its content, and of a kind that its extension tells."""

import hashlib
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import Any

from surefit.base.errors import needs_extra
from surefit.base.jsontext import Json
from surefit.documents.limits import MOST_BYTES, Unreadable, refuse_over
from surefit.tables import TEXT_FILES, WORKBOOKS

_DELIMITED = (".csv", ".tsv")
_EXTENSIONS = {
    "pdf": (".pdf",),
    "word": (".docx", ".docm", ".dotx", ".doc"),
    "images": (".png", ".jpg", ".jpeg", ".jfif", ".webp", ".tif", ".tiff", ".bmp", ".gif"),
    "mail": (".eml", ".mht", ".mhtml"),
    "outlook": (".msg",),
    "html": (".html", ".htm", ".xhtml"),
    "ofd": (".ofd",),
    "slides": (".pptx", ".pptm", ".ppsx"),
    "workbook": WORKBOOKS,
    "delimited": _DELIMITED,
    "plain": TEXT_FILES,
}
_KINDS = {suffix: kind for kind, suffixes in _EXTENSIONS.items() for suffix in suffixes}
_INNER_KINDS = {".zip": "archive"} | dict.fromkeys((".json", ".ics", ".vcf"), "plain")
"""What is read only as an attachment. Alone, a zip file or JSON is many inputs."""
_SAVE_AS = dict.fromkeys((".rtf", ".odt", ".wps"), ".docx") | dict.fromkeys((".ppt", ".odp", ".dps"), ".pptx")
_SAVE_AS |= {".et": ".xlsx", ".heic": ".jpg"}
_EXPORTS = {
    "mail": re.compile(rb"(?i)\s*(mime-version|from|content-type):"),
    "html": re.compile(rb"(?is)(?!.*<(w:worddocument|(ss:)?workbook|pkg:package)\b).{0,4}\s*<.*?(html|table)\b"),
}
"""Many programs export a web page, and call it .doc or .xls."""


def kind_of(name: str, data: bytes = b"", is_inner: bool = False) -> Any:
    """The module that has `read` for such a file, `picture` if it draws pages, and `attachments` if it holds files."""
    suffix = Path(name).suffix.lower()
    kind = (_KINDS | _INNER_KINDS if is_inner else _KINDS).get(suffix)
    if is_inner and data.startswith(b"%PDF-"):
        kind = "pdf"
    elif suffix in (".doc", ".xls"):
        kind = next((other for other, start in _EXPORTS.items() if start.match(data[:2000])), kind)
    if kind is None:
        remedy = f". Save it as {_SAVE_AS[suffix]}" if suffix in _SAVE_AS else ""
        raise Unreadable(f"{suffix} is no kind of document that is read{remedy}")
    with needs_extra("documents"):
        return import_module(f"surefit.documents.{kind}")


def named_kind(name: str) -> str:
    return _KINDS.get(Path(name).suffix.lower(), "")


def is_one_document(path: Path) -> bool:
    """As against a table. A workbook is one, and so is a .txt file: it has a text on each line."""
    return path.suffix.lower() in _KINDS.keys() - {".txt", "", *WORKBOOKS, *_DELIMITED} and path.is_file()


def identify(path: str | PathLike[str]) -> Json:
    """The input as the ledger keeps it. A file with no content to go by is known by its path and its fault."""
    file = Path(path).absolute()
    sha256 = None
    try:
        # Of a kind that is not read, the suffix counts too, so that the file is read once it has the right one.
        salt = b"" if named_kind(file.name) else file.suffix.lower().encode(errors="replace")
        with _reachable(file), file.open("rb") as stream:
            sha256 = hashlib.file_digest(stream, lambda: hashlib.sha256(salt)).hexdigest()
        kind_of(file.name)
    except Unreadable as error:
        return {"file": str(file), "sha256": sha256, "unreadable": str(error)}
    return {"file": str(file), "sha256": sha256}


def content(file: Json) -> bytes:
    """Of an identified file. No other content may pass under its hash."""
    with _reachable(path := Path(file["file"])):
        data = path.read_bytes()
    if hashlib.sha256(data).hexdigest() != file["sha256"]:
        raise Unreadable("it changed while it waited to be read")
    return data


@contextmanager
def _reachable(path: Path) -> Iterator[None]:
    try:
        if not stat.S_ISREG((status := path.stat()).st_mode):
            raise Unreadable("it is a folder" if path.is_dir() else "it is no ordinary file")
        if not status.st_size:
            raise Unreadable("it is empty")
        refuse_over(status.st_size, MOST_BYTES, "bytes")
        yield
    except FileNotFoundError:
        raise Unreadable("there is no such file") from None
    except OSError as error:
        raise Unreadable(str(error.strerror).lower()) from None
