"""Where a quoted string may start and end: not inside a word or a number."""

import re
import unicodedata
from functools import cached_property

from surefit.base.scripts import UNSPACED
from surefit.grounding.typesetting import POWER, SOFT_HYPHENS
from surefit.grounding.written import plain
from surefit.grounding.written.digits import DIGITS, follows_currency, read_digits

_UNSPACED, _POWER, _DIGITS = re.compile(f"[{UNSPACED}]"), re.compile(POWER), re.compile(DIGITS)
_UNBROKEN = re.compile(r"[A-Za-z]+|\d+|.", re.DOTALL)
_SOFTLY_JOINED = re.compile(rf"(?<=[^\W\d])[{SOFT_HYPHENS}]\s*[^\W\d]|(?<=[^\W\d][{SOFT_HYPHENS}])[^\W\d]")
_POINT = re.compile(r"(?<=\d)\.\d|(?<=\d\.)\d")


class Boundaries:
    """`is_mixed` says that the string has both letters and digits: "5" and "kg" stand in 5kg, "A5" not in A5X."""

    def __init__(self, text: str) -> None:
        self._text = text

    def all(self, is_mixed: bool) -> list[int]:
        starts = (found.start() for found in _UNBROKEN.finditer(self._text))
        return [*(offset for offset in starts if self.has(offset, is_mixed)), len(self._text)]

    def has(self, offset: int, is_mixed: bool) -> bool:
        text = self._text
        if offset in (0, len(text)):
            return True
        before, after = text[offset - 1], text[offset]
        if (before.isdecimal() or after.isdecimal()) and offset in self._inside_numbers:
            return False
        if unicodedata.combining(after) and not before.isspace():
            return False
        if before in SOFT_HYPHENS or after in SOFT_HYPHENS:
            return not _SOFTLY_JOINED.match(text, offset)
        if not _is_word_part(before):
            return True
        if not _is_word_part(after):
            return after.isascii() or not _POWER.match(text, offset)
        if before.isdecimal():
            return after.isalpha() and not is_mixed
        return after.isdecimal() and follows_currency(self._plain, offset)

    @cached_property
    def _plain(self) -> str:
        return plain(self._text)

    @cached_property
    def _inside_numbers(self) -> set[int]:
        """The offsets beside a point or a comma that no reading takes for punctuation."""
        inside = {found.start() for found in _POINT.finditer(self._plain)}
        for found in _DIGITS.finditer(self._plain):
            if not found[0].isdecimal():
                spans = [each[:2] for each in read_digits(self._plain, *found.span())]
                edges = {edge for span in spans for edge in span}
                inside |= {offset for start, end in spans for offset in range(start, end)} - edges
        return inside


def mixes_letters_and_digits(value: str) -> bool:
    return any(map(str.isdecimal, value)) and any(map(str.isalpha, value))


def _is_word_part(character: str) -> bool:
    if character.isascii():
        return character.isalnum()
    is_written = character.isalpha() or character.isdecimal() or unicodedata.category(character) in ("Mn", "Mc")
    return is_written and not _UNSPACED.match(character) and character != "\ufe0f"
