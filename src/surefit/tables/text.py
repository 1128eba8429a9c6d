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
from os import PathLike
from pathlib import Path
from typing import IO, TypeAlias

from surefit.base.errors import ContractError

File: TypeAlias = str | PathLike[str]
"""A path, or "-" for standard input."""

log = logging.getLogger("surefit")

_BLOCK = 1 << 15
_ENOUGH, _MOST = 20_000, 2_000_000
"""The detector reads 5 MB a second, so it stops at this many bytes outside ASCII, or this many in all."""
_ASCII = bytes(range(128))
_WINDOWS_CODECS = {"Big5": "big5hkscs", "EUC-KR": "cp949", "Shift_JIS": "cp932"}
_NOT_WESTERN = re.compile(rb"[\xc0-\xff]{4}")  # four accented letters in a row
_CHINESE = ("gb18030", "Big5")
_TELLING = 7
"""With fewer different bytes outside ASCII than this, a rarer encoding is as often wrong as right."""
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
            raise ContractError(f"cannot read {name_of(file)}: {error.strerror}") from error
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
        raise ContractError(f"unknown encoding {encoding!r}; try utf-8, gbk, big5 or cp1252") from error
    with text:
        try:
            yield text
        except UnicodeError as error:
            line, byte = _where(stream, error)
            raise ContractError(f"{name}{line} is not {encoding} text{byte}. {_REMEDY}") from error


def _detect(stream: IO[bytes], name: str) -> str:
    """Unicode shows itself. For the older encodings there is Firefox's detector."""
    if (marked := json.detect_encoding(stream.read(4))) != "utf-8":
        return marked
    stream.seek(0)
    data = foreign = b""
    while len(foreign) < _ENOUGH and len(data) < _MOST and (block := stream.read(_BLOCK) + stream.readline()):
        if not block.isascii():  # which reads the same in all of them
            data, foreign = data + block, foreign + block.translate(None, _ASCII)
    stray = len(data) - len(data.decode(errors="ignore").encode())
    if stray * 3 <= len(foreign):  # UTF-8, perhaps with damage, which decoding will refuse
        return "utf-8"

    import chardetng_py  # type: ignore[import-untyped]

    guess: str = chardetng_py.detect(data)
    is_western = guess == "windows-1252"  # which takes any bytes, and so is also its answer where nothing fits
    if is_western and stray < 0.9 * len(foreign):  # Western text is hardly ever UTF-8 in part
        return "utf-8"
    encoding = _WINDOWS_CODECS.get(guess, guess)
    found = re.search(r"[^\x00-\x7f].{0,20}", data.decode(encoding, errors="ignore"))
    reading = f"{encoding}, where it says {found[0].strip()!r}" if found else encoding
    if _NOT_WESTERN.search(data) if is_western else guess not in _CHINESE and len(set(foreign)) < _TELLING:
        raise ContractError(f"{name} is not UTF-8, and too little of it shows whether it is {reading}. {_REMEDY}")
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
