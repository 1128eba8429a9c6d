"""Show a value while it is still arriving. This is a preview: the verdict on a reply comes from `read`."""

import json
import re
import time
from collections.abc import Callable, Generator
from contextlib import suppress
from io import StringIO
from typing import TypeAlias, TypeVar

from surefit.base.jsontext import Json, same_value
from surefit.reader import scalars, tokens
from surefit.reader.tokens import Fault, Limits

T = TypeVar("T")
_Steps: TypeAlias = Generator[None, str, T]
"""Is sent the reply a character at a time, so each is looked at once, wherever the chunks break."""

_BRACKETS = {"{": ("{", "}"), "｛": ("{", "}"), "[": ("[", "]"), "［": ("[", "]")}
_QUOTES = {'"': '"', "'": "'", "“": "”", "‘": "’"}
_PLAIN = {"，": ",", "：": ":", "｝": "}", "］": "]"}
_SPACE = re.compile(tokens.SPACE)
_ENDS_WORD = re.compile(rf"{tokens.SPACE}|[,，:：/#{tokens.BRACKETS}]")
_MAX_DEPTH = Limits().max_depth

# A snapshot costs as much as the value is long, so a long value must earn each one, by growing or by taking its time.
_SHORT = 1024
_GROWTH = 1 / 64
_SECONDS_A_CHARACTER = 1e-6


class _Lost(Exception):
    """The reply took a turn that a preview cannot follow."""


class PartialReader:
    """Follows the first object or array of a reply, and never shows half a number, literal, escape or key."""

    def __init__(self) -> None:
        self._json = StringIO()  # the value so far as plain JSON; it only grows, so old snapshots stay true
        self._closers = ""  # what would close it
        self._visible: tuple[int, str] | None = None  # those two, when the data last grew
        self._offered, self._offered_at = 0, 0.0  # the length of the latest snapshot, and its time
        self._has_ended = False
        self._steps = self._reply()
        next(self._steps)

    def feed(self, chunk: str) -> Callable[[], Json] | None:
        """If the visible data grew enough, a function that builds it as it is now, whenever it is called."""
        for char in chunk:
            self._steps.send(char)
        if self._visible is None or not self._is_due(self._visible[0]):
            return None
        (length, closers), written = self._visible, self._json
        self._offered, self._offered_at = length, time.monotonic()
        return lambda: json.loads(written.getvalue()[:length] + closers, strict=False, parse_float=same_value)

    def _is_due(self, length: int) -> bool:
        return length > self._offered and (
            length <= _SHORT
            or self._has_ended
            or length - self._offered >= length * _GROWTH
            or time.monotonic() - self._offered_at >= length * _SECONDS_A_CHARACTER
        )

    def _show(self, piece: str) -> None:
        self._json.write(piece)
        self._visible = self._json.tell(), self._closers

    def _reply(self) -> _Steps[None]:
        while not self._json.getvalue().strip("[{"):  # brackets that held no JSON, as in {name}, were prose
            bracket = yield from _next_bracket()
            self._json, self._closers = StringIO(), ""
            with suppress(_Lost, Fault):
                yield from self._container(bracket)
        self._has_ended = True
        while True:
            yield

    def _container(self, char: str) -> _Steps[None]:
        keys: list[set[str]] = []  # of each open container
        while True:
            comma = ","
            if char in _BRACKETS:
                _expect(len(keys) < _MAX_DEPTH)
                opener, closer = _BRACKETS[char]
                self._closers, comma = closer + self._closers, ""
                keys.append(set())
                (self._show if self._visible or any(keys) else self._json.write)(opener)  # [[ may yet be prose
                char = yield from _skip((yield))
            else:
                char = yield from (self._string if char in _QUOTES else self._scalar)(char)
            while char == self._closers[0]:
                self._closers, comma = self._closers[1:], ","
                keys.pop()
                (self._json.write if self._visible else self._show)(char)
                if not keys:
                    return
                char = yield from _separator((yield))
            self._json.write(comma)
            if self._closers[0] == "}":
                key, char = yield from _key(char)
                _expect(key not in keys[-1])
                keys[-1].add(key)
                self._json.write(json.dumps(key) + ":")

    def _string(self, quote: str) -> _Steps[str]:
        self._closers = '"' + self._closers
        self._show('"')
        yield from _text(quote, lambda char: self._show("\\" + char if char in '"\\' else char))
        self._closers = self._closers[1:]
        self._json.write('"')
        return (yield from _separator((yield)))

    def _scalar(self, char: str) -> _Steps[str]:
        """Shown only once what follows proves it whole: 12 may go on as 12，500 or 12 kg."""
        word, char = yield from _word(char)
        is_number = re.fullmatch(tokens.NUMBER, word)
        _expect(is_number or word in tokens.LITERALS)
        _expect(char != "#" and (self._visible or self._closers + char != "]]"))  # 3#楼, or a citation
        plain = json.dumps(scalars.number(word, 0, exact=False) if is_number else tokens.LITERALS[word])
        char = yield from _skip(char)
        whole = char in (",", self._closers[0])
        if char == ",":
            char = yield from _skip((yield))
        if self._closers[0] == "]":
            _expect(whole)
        elif not whole or char.isdigit():
            self._json.write(plain)  # it will show with the next member, if that is what follows
            return char
        self._show(plain)
        return char


def _expect(condition: object) -> None:
    if not condition:
        raise _Lost


def _next_bracket() -> _Steps[str]:
    tail, closing_tag = "", ""
    while (char := (yield)) not in _BRACKETS or closing_tag:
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
    """Pass the comma after a value, if there is one."""
    char = yield from _skip(char)
    return (yield from _skip((yield))) if char == "," else char


def _word(char: str) -> _Steps[tuple[str, str]]:
    """A bare word, and the character after it."""
    chars = []
    while not _ENDS_WORD.match(char):
        chars.append(char)
        char = yield
    return "".join(chars), char


def _key(char: str) -> _Steps[tuple[str, str]]:
    """A key, and the first character of its value."""
    while char == "{":  # doubled, as in a template
        char = yield from _skip((yield))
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
