"""The one place where a user's bytes become text."""

import codecs
import io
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

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "gb18030", "big5hkscs", "cp1252")
_SAMPLE_BYTES = 4_000_000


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
    try:
        codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
        text = io.TextIOWrapper(stream, codec, newline=newline)
    except LookupError as error:
        raise ContractError(f"unknown encoding {encoding!r}; try utf-8, gbk, big5 or cp1252") from error
    with text:
        try:
            yield text
        except UnicodeError as error:
            raise ContractError(
                f"{name}{_where(stream, error)} is not {encoding} text. Name its encoding with --encoding, "
                "or save it as UTF-8"
            ) from error


def _detect(stream: IO[bytes], name: str) -> str:
    import chardet

    may_be_wide = stream.read(4096).count(0) > 1  # UTF-16 shows in its share of NULs, and in where they fall
    stream.seek(0)
    sample = bytearray()
    while len(sample) <= _SAMPLE_BYTES and (line := stream.readline(_SAMPLE_BYTES + 1)):
        if may_be_wide or not line.isascii():  # plain English lines would outvote a few Chinese ones
            sample += line
    stream.seek(0)
    verdict = chardet.detect(
        sample, max_bytes=_SAMPLE_BYTES, include_encodings=_ENCODINGS, no_match_encoding=None, compat_names=False
    )
    encoding = (sample and verdict["encoding"]) or "utf-8"
    if not encoding.startswith("utf-8"):
        # The guess can be wrong where little of the text is outside ASCII, and a glance at that little shows it.
        found = re.search(r"[^\x00-\x7f].{0,20}", sample.decode(encoding, errors="ignore"))
        example = f", where it says {found[0].strip()!r}" if found else ""
        log.warning("Reading %s as %s%s. If that is wrong, name its encoding with --encoding", name, encoding, example)
    return encoding


def _where(stream: IO[bytes], error: UnicodeError) -> str:
    """The line of the first bad byte. The error counts from the start of the block that was read last."""
    if not isinstance(error, UnicodeDecodeError):
        return ""
    offset = stream.tell() - len(error.object) + error.start
    stream.seek(0)
    return f", line {1 + sum(stream.read(min(1 << 20, left)).count(10) for left in range(offset, 0, -(1 << 20)))},"
