"""Finding a quoted value in the text that it must come from."""

import re
import unicodedata
from array import array
from bisect import bisect_left
from collections.abc import Callable
from decimal import Decimal
from functools import cached_property

from surefit.base.jsontext import Schema
from surefit.exchange.span import Span
from surefit.schema import QUOTED

_NARROW = {
    code: narrow
    for code in range(0xFF01, 0xFFEF)
    if len(narrow := unicodedata.normalize("NFKC", chr(code))) == 1 and not narrow.isspace()
}
# Thai, Lao, Myanmar, Khmer, Chinese, Japanese and Korean: a word may end at any character.
_UNSPACED = re.compile(
    "[\u0e00-\u0eff\u1000-\u11ff\u1780-\u17ff\u2e80-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0003ffff]"
)
_GROUP = "[,'’\u00a0\u2009\u202f]"
_NUMBER = re.compile(
    rf"\d{{1,3}}(?:(?:,\d\d){{1,8}},\d{{3}}|(?:{_GROUP}\d{{3}})+)(?!\d)(?:\.\d+)?|\d+(?:\.\d+)*|(?<![\w.])\.\d+"
)


class Quoted:
    """Marks a field whose value must stand in the input: `Annotated[str, Quoted]`."""

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: object, handler: Callable[[object], Schema]) -> Schema:
        return handler(schema) | {QUOTED: True}


class Source:
    """A text in which to look for values, allowing only for case, white space and full-width forms."""

    def __init__(self, text: str) -> None:
        self._text = text.translate(_NARROW)

    def find(self, value: str | float | Decimal) -> Span | None:
        if not isinstance(value, str):
            return self._numbers.get(Decimal(str(value)).copy_abs())
        wanted, _ = _fold(value.translate(_NARROW))
        folded, origins = self._folded
        is_mixed = any(map(str.isdecimal, wanted)) and any(map(str.isalpha, wanted))
        found = folded.find(wanted) if wanted else -1
        while found >= 0:
            start, end = origins[found], origins[found + len(wanted) - 1] + 1
            if self.is_boundary(start, is_mixed) and self.is_boundary(end, is_mixed):
                return Span(start, end)
            found = folded.find(wanted, found + 1)
        return None

    def is_boundary(self, offset: int, is_mixed: bool) -> bool:
        """Whether a value may start or end here: not inside a word or a number."""
        if offset in (0, len(self._text)):
            return True
        earlier = bisect_left(self._number_spans, (offset,))
        if earlier and offset < self._number_spans[earlier - 1].end:
            return False
        before, after = self._text[offset - 1], self._text[offset]
        if before.isdecimal() and after.isalpha() and not is_mixed:  # "5" and "kg" stand in 5kg; "A5" not in A5X
            return True
        return not (_is_word_part(before) and _is_word_part(after))

    @cached_property
    def _folded(self) -> "tuple[str, array[int]]":
        return _fold(self._text)

    @cached_property
    def _number_spans(self) -> list[Span]:
        return [Span(*match.span()) for match in _NUMBER.finditer(self._text)]

    @cached_property
    def _numbers(self) -> dict[Decimal, Span]:
        written = ((re.sub(_GROUP, "", self._text[span.start : span.end]), span) for span in self._number_spans[::-1])
        return {Decimal(digits): span for digits, span in written if digits.count(".") < 2}


def _is_word_part(character: str) -> bool:
    is_letter = character.isalnum() or unicodedata.category(character) in ("Mn", "Mc")
    return is_letter and not _UNSPACED.match(character) and character != "\ufe0f"


def _fold(text: str) -> "tuple[str, array[int]]":
    """The text in one case with single spaces, and each character's offset in the original."""
    words: list[str] = []
    origins = array("L")
    for match in re.finditer(r"\S+", text):
        word, start = match[0], match.start()
        if words and not (_UNSPACED.match(words[-1][-1]) or _UNSPACED.match(word)):
            words.append(" ")
            origins.append(start - 1)
        words.append(word.casefold())
        if len(words[-1]) == len(word):
            origins.extend(range(start, match.end()))
        else:
            origins.extend(offset for offset, character in enumerate(word, start) for _ in character.casefold())
    return "".join(words), origins
