"""A text as its words, whatever spaces, commas, stops or colons part them, and IBANs however they are grouped."""

import re
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterator

from surefit.grounding.sources import Place
from surefit.grounding.typesetting import Folded
from surefit.grounding.written.reading import HAN

_MARKS = ",.:;，．：；。、"
_PARTING = rf"\s{_MARKS}"
_DASH = r"(?<=[A-Za-z]{4})\ ?[-–—]\ ?(?=[A-Za-z]{4,}+(?!-?\d))"  # between whole words, not in re-sign or a code
_GAP = re.compile(rf"{_DASH}|(?!(?<=\w) \w)[{_PARTING}]+")
_LAST_GAP = re.compile(rf"(?<![{_PARTING}])[{_PARTING}]+\Z")
_ADDRESS = re.compile(r"(?<![!-~])[!-~]*?(?:@|://)[!-~]*(?<![,.:;])")  # of mail or of the web
_WORD_BEFORE = re.compile(r"(?<![A-Za-z\d])[A-Za-z]{2,}\Z|[^\W\d_A-Za-z]\Z")
_WORD_AFTER = re.compile(r"[A-Za-z]{2,}(?![A-Za-z\d])|[^\W\d_A-Za-z]")
_LEADING_POINT = re.compile(r"(?<![^\W\d])\.\d|(?<!\S)\.\w")  # .5 and .NET
_NUMERAL = re.compile(r"[\d零〇一二两三四五六七八九十百千万亿]{2}")
_JOINT = re.compile(r"([a-z\d]{1,30})([,.:;])(?=([a-z\d]{1,30}))")
_LONE_CHARACTER = re.compile(rf"(?:^|[{_MARKS}])\s*+([{HAN}])(?=\s*+(?:[{_MARKS}]|$))")
_SIGNS = "-‐‑‒–—−+"

_IBAN = re.compile(r"[A-Z]{2}\d\d[A-Z\d]{11,30}", re.ASCII)
_GROUPED_IBAN = re.compile(r"(?<![A-Z\d])(?=([A-Z]{2}\d\d(?:\s{0,3}+[A-Z\d]{1,34}+){1,12}))", re.ASCII)


class Words:
    """A text with one space between its words. A mark inside a number, a code or an address stays."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._addresses = [found.span() for found in _ADDRESS.finditer(text)] if "@" in text or "://" in text else []
        self._ends, self._shifts = array("q"), array("q", [0])

        def edit(found: re.Match[str]) -> str:
            result = self._parting(*found.span())
            if shift := len(found[0]) - len(result):
                self._shifts.append(self._shifts[-1] + shift)
                self._ends.append(found.end() - self._shifts[-1])
            return result

        self.folded = Folded(_GAP.sub(edit, text))

    @classmethod
    def of_value(cls, value: str) -> "Words | None":
        """None for a value that has no word, since in a number every mark counts."""
        return cls(_LAST_GAP.sub("", value)) if any(map(str.isalpha, value)) else None

    def original(self, start: int, value: "Words") -> Place | None:
        """Where the `value` found at `start` stood, unless it differs in a mark that may be a code's."""
        if not (place := self.folded.original(start, value.folded)):
            return None
        start = place[0] + self._shifts[bisect_right(self._ends, place[0])]
        end = place[1] + self._shifts[bisect_left(self._ends, place[1])]
        given, written = value._text.casefold(), self._text[start:end].casefold()
        if given.isascii() and len(given.split()) == 1 and given != "".join(written.split()):
            return None
        if _parts_a_word(given, written) or _parts_a_word(written, given):
            return None
        joints = {(left, right): mark for left, mark, right in _JOINT.findall(written)}
        is_alike = all(joints.get((left, right), mark) == mark for left, mark, right in _JOINT.findall(given))
        return (start, end) if is_alike else None

    def _parting(self, start: int, end: int) -> str:
        """What a gap comes to."""
        text = self._text
        gap, before, after = text[start:end], text[start - 1 : start], text[end : end + 1]
        if not any(map(str.isspace, gap)) and self._is_inside_word(start, end):
            return gap
        if _LEADING_POINT.match(text, end - 1):
            return " ." if before.isalnum() else "."
        if _NUMERAL.fullmatch(before + after) and not (gap.isspace() or (before + after).isascii()):
            return ","  # 三、五 is not 三五
        return " " if all(each.isalnum() or each in _SIGNS for each in before + after) else ""

    def _is_inside_word(self, start: int, end: int) -> bool:
        """As the marks of 1.5, 14:30, A1.B2, report.pdf and a.b@c are, but not those of `No.33` or `Tampoi,81200`."""
        text = self._text
        index = bisect_left(self._addresses, (start + 1,))
        if index and end <= self._addresses[index - 1][1]:
            return True
        before, after = text[start - 1 : start], text[end : end + 1]
        if not (before.isalnum() and after.isalnum()):
            return False
        if text[start:end] == "." and after.islower():
            return True
        is_beside_word = _WORD_BEFORE.search(text, max(0, start - 30), start) or _WORD_AFTER.match(text, end)
        return not (is_beside_word or (before.isalpha() and after.isalpha()))


def _parts_a_word(one: str, other: str) -> bool:
    """Whether a mark sets off a Chinese character that the other text has in a word: 不，同意 is not 不同意."""
    return not set(_LONE_CHARACTER.findall(one)) <= set(re.split(f"[{_PARTING}]", other))


def as_iban(value: str) -> str | None:
    """Without its spaces, if the value has the form of one."""
    compact = "".join(value.upper().split())
    return compact if _IBAN.fullmatch(compact) else None


def ibans(plain: str) -> Iterator[tuple[str, Place]]:
    """Those in a `written.plain` text. One ends where its check digits hold, or where no more digits follow."""
    text = re.sub(r"[^\S ]", " ", plain.translate({code: code - 32 for code in range(ord("a"), ord("z") + 1)}))
    for found in _GROUPED_IBAN.finditer(text):
        groups, compact = list(re.compile(r"\S+").finditer(text, *found.span(1))), ""
        for group, following in zip(groups, [*groups[1:], None], strict=True):
            compact += group[0]
            is_last = not following or following[0].isalpha() or len(group[0]) < 4
            if _IBAN.fullmatch(compact) and (is_last or has_right_check_digits(compact)):
                yield compact, (found.start(), group.end())
                if has_right_check_digits(compact) or not following or following[0].isalpha():
                    break


def has_right_check_digits(iban: str) -> bool:
    return int("".join(str(int(each, 36)) for each in iban[4:] + iban[:4])) % 97 == 1
