"""What the reader's tests and its fuzzer share."""

import json
from functools import reduce
from operator import getitem
from pathlib import Path
from unittest import mock

from surefit.base.errors import ParseError
from surefit.reader import PartialReader, locate, read, same
from surefit.reader import reading as compiled

CASES = [json.loads(line) for line in Path(__file__).with_name("cases.jsonl").read_bytes().splitlines()]
PIECES = [
    *'{}[]{}[],,::"""\'\'\\ \n\t#，：｛｝［］“”‘’\ufeff\u200b\u3000\ud83d\x00…-.e01键a',
    *["<think>", "</think>", "<thinking>", "</thinking>", "```", "```json\n", "//", "/*", "*/", "[1]", "[1, 2]"],
    *["true", "None", "NaN", "1e999", "1e-999", "9007199254740993.0", "0e99999999999999999999", '"a":', '{"a":1}'],
    *["\\f", "\\n", "\\u", "\\ud83d", "\\ude80", '\\"', "\\\\"],
]


def is_object(data):
    return isinstance(data, dict)


def data_of(text, accepts=lambda data: True, **options):
    return read(text, accepts=accepts, **options).data


def verdict(text, **options):
    """The reading or the refusal, in a form that tells 1 from 1.0 and true."""
    try:
        return repr(read(text, accepts=is_object, **options))
    except ParseError as error:
        return str(error)


def snapshots(chunks):
    """Every snapshot, each built only after the stream has ended."""
    reader = PartialReader()
    return [snapshot() for snapshot in list(map(reader.feed, chunks)) if snapshot]


def check_any_text(text):
    """What must hold of every text."""
    for exact in (False, True):
        fast = verdict(text, exact=exact)
        fast.encode()
        with mock.patch.object(compiled, "load", lambda *_: None):
            assert verdict(text, exact=exact) == fast
    by_character = [snapshot for snapshot in map(PartialReader().feed, text) if snapshot]
    assert [snapshot() for snapshot in by_character[-1:]] == snapshots([text])
    try:
        reading = read(text, accepts=lambda data: True)
    except ParseError:
        return
    assert all(0 <= repair.position < len(text) for repair in reading.repairs)
    json.dumps(reading.data, allow_nan=False, ensure_ascii=False).encode()
    for path, (start, end) in locate(text, reading).items():
        assert same(data_of(text[start:end]), reduce(getitem, path, reading.data))
    # A reading reports no repairs only if the text is plain JSON, and then it is the standard library's.
    if not reading.repairs:
        assert same(json.loads(json.dumps(reading.data), parse_int=float), json.loads(text, parse_int=float))
