"""Files as rows: those in a folder, and those that a table names."""

import os
from collections.abc import Iterator
from pathlib import Path

from surefit.base.errors import ContractError
from surefit.base.jsontext import Json, show
from surefit.tables.text import read_text

TEXT_FILES = (".txt", ".text", ".md", ".markdown", ".rst", ".html", ".htm", ".xml", ".eml", ".log", ".srt", "")
_HIDDEN = (".", "~$", "__MACOSX", "Thumbs.db", "desktop.ini")  # how the names start that a file manager does not show


def folder_items(folder: Path, encoding: str | None) -> Iterator[dict[str, Json]]:
    """A row for each file. What cannot be read as text here stays a path, to be read as a document or to fail."""
    for name in sorted(_files_under(folder)):
        text: str | Path = folder / name
        if name.suffix.lower() in TEXT_FILES and (folder / name).is_file():
            try:
                text = read_text(folder / name, encoding)
            except ContractError:
                if encoding:  # more likely the option's fault than the file's
                    raise
        yield {"id": name.as_posix(), "text": text}


def _files_under(folder: Path) -> Iterator[Path]:
    """A link to a folder counts as a file, since following it might never end."""

    def refuse(error: OSError) -> None:
        raise ContractError(f"cannot read {error.filename}: {error.strerror}") from error

    for parent, folders, files in os.walk(folder, onerror=refuse):
        folders[:] = [name for name in folders if not name.startswith(_HIDDEN)]
        links = [name for name in folders if Path(parent, name).is_symlink()]
        inside = Path(parent).relative_to(folder)
        yield from (inside / name for name in files + links if not name.startswith(_HIDDEN))


def named_file(cell: str, folder: Path, allow_outside: bool, where: str) -> Path:
    """The file that a table in `folder` names, with links followed. It need not exist."""
    if "\0" in cell:
        raise ContractError(f"{where}: {show(cell)} is no file's name")
    path = Path(os.path.realpath(folder / cell.strip().replace("\\", "/")))
    if not (allow_outside or path.is_relative_to(folder)):
        raise ContractError(
            f"{where}: {show(cell)} leads to {path}, outside {folder}. "
            "If the table may name any file, allow that (allow_outside=True or --allow-outside)"
        )
    return path
