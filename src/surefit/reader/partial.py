"""Show a value while it is still arriving. This is a preview: the verdict on a reply comes from `read`."""

import json
import re
from collections.abc import Callable, Generator
from contextlib import suppress
from io import StringIO
from typing import TypeAlias, TypeVar

from surefit.jsontext import Json
from surefit.reader import scalars, tokens
from surefit.reader.faults import Fault
from surefit.reader.limits import Limits

T = TypeVar("T")
_Steps: TypeAlias = Generator[None, str, T]
"""Is sent the reply a character at a time, so each is looked at once, wherever the chunks break."""

_CLOSERS = {"{": "}", "｛": "}", "[": "]", "［": "]"}
_QUOTES = {'"': '"', "'": "'", "“": "”", "‘": "’"}
_PLAIN = {"，": ",", "：": ":", "｝": "}", "］": "]"}
_SPACE = re.compile(tokens.SPACE)
_ENDS_WORD = re.compile(rf"{tokens.SPACE}|[,，:：/#{tokens.BRACKETS}]")
_MAX_DEPTH = Limits().max_depth


class _Lost(Exception):
    """The reply took a turn that a preview cannot follow."""


class PartialReader:
    """Follows the first object or array of a reply, and never shows half a number, literal, escape or key."""

    def __init__(self) -> None:
        self._json = StringIO()  # the value so far as plain JSON; it only grows, so old snapshots stay true
        self._closers = ""  # what would close it
        self._visible: tuple[int, str] | None = None  # those two, when the data last grew
        self._steps = self._reply()
        next(self._steps)

    def feed(self, chunk: str) -> Callable[[], Json] | None:
        """If the visible data grew, a function that builds it as it is now, whenever it is called."""
        before = self._visible
        for char in chunk:
            self._steps.send(char)
        if self._visible is None or self._visible is before:
            return None
        (length, closers), written = self._visible, self._json
        return lambda: json.loads(written.getvalue()[:length] + closers, strict=False)

    def _show(self, piece: str) -> None:
        self._json.write(piece)
        self._visible = self._json.tell(), self._closers

    def _reply(self) -> _Steps[None]:
        while self._visible is None:  # a bracket that showed nothing, such as {name}, was prose
            bracket = yield from _next_bracket()
            self._json, self._closers = StringIO(), _CLOSERS[bracket]
            self._json.write("{" if self._closers == "}" else "[")
            with suppress(_Lost, Fault):
                yield from self._members()
        while True:
            yield

    def _members(self) -> _Steps[None]:
        keys: list[set[str]] = [set()]  # of each open container
        comma = ""
        char = yield from _skip((yield))
        while True:
            if char == self._closers[0]:
                self._closers, comma = self._closers[1:], ","
                keys.pop()
                if not keys:
                    return None if self._visible else self._show(char)
                self._json.write(char)
                char = yield from _separator((yield))
                continue
            lead = comma
            if self._closers[0] == "}":
                key, char = yield from _key(char)
                _expect(key not in keys[-1])
                keys[-1].add(key)
                lead += json.dumps(key) + ":"
            if char in _CLOSERS:
                _expect(len(keys) < _MAX_DEPTH)
                self._closers, comma = _CLOSERS[char] + self._closers, ""
                keys.append(set())
                self._json.write(lead + ("{" if self._closers[0] == "}" else "["))
                if self._visible or lead:  # [[ may yet be prose
                    self._show("")
                char = yield from _skip((yield))
            else:
                char = yield from (self._string if char in _QUOTES else self._scalar)(char, lead)
                comma = ","

    def _string(self, quote: str, lead: str) -> _Steps[str]:
        self._closers = '"' + self._closers
        self._show(lead + '"')
        yield from _text(quote, lambda char: self._show("\\" + char if char in '"\\' else char))
        self._closers = self._closers[1:]
        self._json.write('"')
        return (yield from _separator((yield)))

    def _scalar(self, char: str, lead: str) -> _Steps[str]:
        """Shown only once what follows proves it whole: 12 may go on as 12，500 or 12 kg."""
        word, char = yield from _word(char)
        _expect(char != "#")
        is_number = re.fullmatch(tokens.NUMBER, word)
        _expect(is_number or word in tokens.LITERALS)
        value = scalars.number(word, 0, exact=False) if is_number else tokens.LITERALS[word]
        char = yield from _skip(char)
        if char == ",":
            char = yield from _skip((yield))
            _expect(not (char.isdigit() and self._closers[0] == "}"))
        else:
            _expect(char in _QUOTES or char == self._closers[0])
            _expect(self._visible or char != "]")  # [1] may be a citation
        self._show(lead + json.dumps(value))
        return char


def _expect(condition: object) -> None:
    if not condition:
        raise _Lost


def _next_bracket() -> _Steps[str]:
    tail, closing_tag = "", ""
    while (char := (yield)) not in _CLOSERS or closing_tag:
        tail = tail[-len("</thinking") :] + char.lower()
        if closing_tag:
            closing_tag = "" if tail.endswith(closing_tag) else closing_tag
        elif tail.endswith(("<think>", "<thinking>")):
            closing_tag = "</" + tail.rpartition("<")[2]
    return char


def _skip(char: str) -> _Steps[str]:
    """The first character, from `char` on, that is neither space nor comment."""
    while char in "/#" or _SPACE.match(char):
        opening = char + (yield) if char == "/" else char
        if opening == "/*":
            while (char := char[-1] + (yield)) != "*/":
                pass
        elif opening in ("//", "#"):
            while not tokens.LINE_BREAK.match((yield)):
                pass
        else:
            _expect(char != "/")
        char = yield
    return _PLAIN.get(char, char)


def _separator(char: str) -> _Steps[str]:
    """Pass the comma after a value, which may be missing before a key or a bracket."""
    char = yield from _skip(char)
    if char == ",":
        return (yield from _skip((yield)))
    _expect(char in "}]" or char in _QUOTES or char in _CLOSERS)
    return char


def _word(char: str) -> _Steps[tuple[str, str]]:
    """A bare word, and the character after it."""
    chars = []
    while not _ENDS_WORD.match(char):
        chars.append(char)
        char = yield
    return "".join(chars), char


def _key(char: str) -> _Steps[tuple[str, str]]:
    """A key, and the first character of its value."""
    if char in _QUOTES:
        chars: list[str] = []
        yield from _text(char, chars.append)
        key, char = "".join(chars), (yield)
    else:
        key, char = yield from _word(char)
        _expect(re.fullmatch(tokens.BARE_KEY, key))
    _expect((yield from _skip(char)) == ":")
    return key, (yield from _skip((yield)))


def _text(quote: str, emit: Callable[[str], None]) -> _Steps[None]:
    """Emit each character of a string, up to its closing quote."""
    char = yield
    while char != _QUOTES[quote]:
        if char != "\\":
            _expect(char != quote and not "\ud800" <= char <= "\udfff")
            emit(char)
            char = yield
            continue
        escape = char + (yield)
        while escape[1] == "u" and len(escape) < (12 if "d8" <= escape[2:4].lower() <= "db" else 6):
            escape += yield
        decoded = scalars.unescape(escape, quote, 0)
        if escape[1] in "bf":  # damaged LaTeX, if a letter follows
            char = yield
            _expect(not (char.isascii() and char.isalpha()))
            emit(decoded)
        else:
            emit(decoded)
            char = yield
