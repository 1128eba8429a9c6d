"""The one place where a user's bytes become text."""

import codecs
import io
import json
import logging
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import IO, TypeAlias

from surefit.base.errors import InputError

File: TypeAlias = str | PathLike[str]
"""A path, or "-" for standard input."""

log = logging.getLogger("surefit")

_BLOCK = 1 << 15
_BLOCKS_SHOWN = 8  # the detector has no limit of its own, and reads only 5 MB a second
_CODECS = {"gb18030": "gb18030", "Big5": "big5hkscs", "windows-1252": "cp1252"}
"""The guesses that are taken. Other code pages are too easily mistaken for each other, and Chinese for Korean."""
_NOT_WESTERN = re.compile(
    r"[ðýþÐÝÞ¹]|õ(?!e)|ñ(?![aeiouáéíóú])|æ\b|[a-z][³¿º][a-z]|[a-z][ŠŽŸ]|[À-ÿ]{3}|\b[¡-ÿ]{2}\b|[ÂÃâ][\x80-\xbf€]"
)
"""How other code pages look in Windows-1252, which the detector names when a few lines tell it little."""
_REMEDY = "Save it as UTF-8, or name its encoding (encoding= or --encoding)"


def name_of(file: File) -> str:
    return "standard input" if file == "-" else str(file)


def read_text(file: File, encoding: str | None = None) -> str:
    """A whole file, with every line end as \\n."""
    with open_bytes(file) as stream, decoded(stream, name_of(file), encoding, newline=None) as text:
        return text.read()


@contextmanager
def open_bytes(file: File) -> Iterator[IO[bytes]]:
    """A stream that can be rewound: a pipe is first copied to a temporary file."""
    with ExitStack() as stack:
        try:
            stream: IO[bytes] = sys.stdin.buffer if file == "-" else stack.enter_context(Path(file).open("rb"))
            if file == "-" or not stream.seekable():
                pipe, stream = stream, stack.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(pipe, stream)
                stream.seek(0)
        except OSError as error:
            raise InputError(f"cannot read {name_of(file)}: {error.strerror}") from error
        yield stream


@contextmanager
def decoded(stream: IO[bytes], name: str, encoding: str | None, newline: str | None = "") -> Iterator[IO[str]]:
    """The stream as text, without a byte-order mark. Bytes that do not fit the encoding are an error."""
    encoding = encoding or _detect(stream, name)
    stream.seek(0)
    try:
        codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
        text = io.TextIOWrapper(stream, codec, newline=newline)
    except LookupError as error:
        raise InputError(f"unknown encoding {encoding!r}; try utf-8, gbk, big5 or cp1252") from error
    with text:
        try:
            yield text
        except UnicodeError as error:
            line, byte = _where(stream, error)
            raise InputError(f"{name}{line} is not {encoding} text{byte}. {_REMEDY}") from error


def _detect(stream: IO[bytes], name: str) -> str:
    """UTF-8, unless a byte-order mark or Firefox's detector says otherwise. An unsafe guess is refused."""
    if (marked := json.detect_encoding(stream.read(4))) != "utf-8":
        return marked
    stream.seek(0)
    blocks = iter(lambda: stream.read(_BLOCK) + stream.readline(), b"")
    data = b"".join(islice((block for block in blocks if not block.isascii()), _BLOCKS_SHOWN))
    as_ascii, as_utf8 = (len(data.decode(each, errors="ignore").encode()) for each in ("ascii", "utf-8"))
    if (len(data) - as_utf8) * 3 <= len(data) - as_ascii:  # damage is for decoding to refuse, with its place
        return "utf-8"

    import chardetng_py  # type: ignore[import-untyped]

    has_letters = re.search(rb"[\xc0-\xff]|[\x80-\xff][@-\xff]", data)  # it would take a lone £ for Polish
    guess: str = chardetng_py.detect(data) if has_letters else "windows-1252"
    encoding = _CODECS.get(guess, guess)
    text = data.decode(encoding.replace("windows-", "cp"), errors="replace")
    first = re.search(r"[^\x00-\x7f].{0,20}", text)
    reading = f"{encoding}, where it says {first and first[0].strip()!r}"
    if encoding == "cp1252":  # one foreign name in a long file is no sign
        is_unsure = 30 * len(_NOT_WESTERN.findall(text)) > len(data) - as_ascii
    else:  # the ’s of "It’s" is a Chinese character too
        is_unsure = sum(not each.isascii() for each in set(text)) < 2
    if guess not in _CODECS or is_unsure:
        raise InputError(f"{name} is not UTF-8. It may be {reading}, but that is too unsure. {_REMEDY}")
    log.warning("Reading %s as %s. If that is wrong, name its encoding", name, reading)
    return encoding


def _where(stream: IO[bytes], error: UnicodeError) -> tuple[str, str]:
    """The line and the place of the first bad byte. The error counts from the start of the block that was read last."""
    if not isinstance(error, UnicodeDecodeError):
        return "", ""
    offset = stream.tell() - len(error.object) + error.start
    stream.seek(0)
    line = 1 + sum(stream.read(min(_BLOCK, left)).count(10) for left in range(offset, 0, -_BLOCK))
    return f", line {line},", f": see the byte 0x{error.object[error.start]:02X} at offset {offset:,} of the file"
