"""A file as an input: known by the hash of its content, and of a kind that its extension tells."""

import hashlib
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import Any

from surefit.base.errors import needs_extra
from surefit.base.jsontext import Json
from surefit.documents.pages import MOST_BYTES, Unreadable, refuse_over
from surefit.tables import TEXT_FILES

_KINDS = {
    ".pdf": "pdf",
    ".docx": "word",
    **dict.fromkeys((".png", ".jpg", ".jpeg", ".jfif", ".webp", ".tif", ".tiff", ".bmp", ".gif"), "images"),
    **dict.fromkeys(TEXT_FILES, "plain"),
}
_SAVE_AS = {".doc": ".docx", ".rtf": ".docx", ".odt": ".docx", ".wps": ".docx", ".heic": ".jpg", ".ofd": ".pdf"}


def kind_of(name: str) -> Any:
    """The module that has `read` for such a file, and `picture` if it has pages."""
    if (suffix := Path(name).suffix.lower()) not in _KINDS:
        remedy = f". Save it as {_SAVE_AS[suffix]}" if suffix in _SAVE_AS else ""
        raise Unreadable(f"PDF, Word, image and text files are read, but not {suffix}{remedy}")
    with needs_extra("documents"):
        return import_module(f"surefit.documents.{_KINDS[suffix]}")


def is_one_document(path: Path) -> bool:
    """As against a table, which a .txt file is too: it has a text on each line."""
    return path.suffix.lower() in _KINDS.keys() - {".txt", ""} and path.is_file()


def identify(path: str | PathLike[str]) -> Json:
    """The input as the ledger keeps it. A file with no content to go by is known by its path and its fault."""
    file = Path(path).absolute()
    try:
        kind_of(file.name)
        with _reachable(file), file.open("rb") as stream:
            return {"file": str(file), "sha256": hashlib.file_digest(stream, "sha256").hexdigest()}
    except Unreadable as error:
        return {"file": str(file), "sha256": None, "unreadable": str(error)}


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
