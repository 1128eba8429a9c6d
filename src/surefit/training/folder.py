"""A trained model's folder, which is written whole or not at all."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from surefit.base.errors import ContractError
from surefit.local.trained import FILE

PRIVACY = "The weights hold the texts and labels that they learned from. Guard the folder as you guard that data."
_MODEL_FILES = ("model*.safetensors*", "*tokenizer*", "*config.json", "chat_template.*")


def check(folder: Path) -> None:
    """Refuse now what would fail, or destroy other files, once the training is done."""
    if folder.exists() and not (folder / FILE).is_file() and (folder.is_file() or any(folder.iterdir())):
        raise ContractError(f"{folder} exists, and is not a model that surefit trained. Name a new folder.")
    parent = next(each for each in folder.resolve().parents if each.exists())
    if not (parent.is_dir() and os.access(parent, os.W_OK)):
        raise ContractError(f"{folder} cannot be written, as {parent} is not a folder that you may write to.")


@contextmanager
def replacing(folder: Path) -> Iterator[Path]:
    """An empty folder that takes the place of `folder` if the block ends well. Files that a user added stay."""
    folder = folder.resolve()
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{folder.name}-", dir=folder.parent) as scratch:
        new, old = Path(scratch, "new"), Path(scratch, "old")
        new.mkdir()
        yield new
        check(folder)
        if folder.exists():
            replaced = shutil.ignore_patterns(FILE, *_MODEL_FILES)(folder, [each.name for each in folder.iterdir()])
            shutil.copytree(folder, new, True, lambda at, _: replaced if Path(at) == folder else (), dirs_exist_ok=True)
            folder.rename(old)
        try:
            new.rename(folder)
        finally:
            if old.exists() and not folder.exists():
                old.rename(folder)


def weights_digest(folder: Path) -> str:
    total = hashlib.sha256()
    for path in sorted(folder.glob("*.safetensors")):
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: total)
    return total.hexdigest()[:16]
