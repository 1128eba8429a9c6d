"""What typesetting does to a text without changing what it says, and how to undo it."""

import re
import unicodedata
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Callable

from surefit.base.wording import UNSPACED

SOFT_HYPHENS = "\u00ad\ufffe"  # PDF libraries write the second
_SUPERSCRIPTS = "⁰¹²³⁴-⁹"
# The ² of m², x² and 10² is part of what is said. Anywhere else it points to a footnote.
POWER = (
    r"(?i:(?<=\b[a-zａ-ｚ])|(?<=[\d\u3400-\u9fff][ms])|(?<=(?<![a-z])(?:[kcdm]m|ft|in|yd|mi))|(?<=\b10))"
    f"[{_SUPERSCRIPTS}]"
)

_FOOTNOTE = rf"(?<=[^\s{_SUPERSCRIPTS}])(?:(?!{POWER})[{_SUPERSCRIPTS}]+(?:,[{_SUPERSCRIPTS}]+)*|[†‡™®]+)"
_ZERO_WIDTH = "\u200b\u200e\u200f\u2060\ufeff"
_INVISIBLE = f"[{_ZERO_WIDTH}]+"
_ACCENT = "[\u0300-\u036f\u1160-\u11ff\u3099\u309a]"
_LETTER = r"[^\W\d]"
_EXPANDS = "\uffff"
_LOOKALIKES = {
    **dict.fromkeys("‘’‚‛ʼ′´`", "'"),
    **dict.fromkeys("“”„‟″«»", '"'),
    **dict.fromkeys("‐‑‒–—―−﹘", "-"),
    **dict.fromkeys("・‧•∙", "·"),
    "㎡": "m²",
    "㎥": "m³",
    # Radicals that PDFs give for whole characters, and that Unicode does not normalize.
    **dict(
        zip(
            "⺠⻄⻅⻆⻉⻋⻑⻓⻔⻘⻙⻚⻛⻜⻝⻢⻣⻤⻥⻦⻧⻨⻩⻬⻮⻰⻳⼾",
            "民西见角贝车長长门青韦页风飞食马骨鬼鱼鸟卤麦黄齐齿龙龟户",
            strict=True,
        )
    ),
}

_EDIT = re.compile(
    rf"""(?=[-\ †‡™®{SOFT_HYPHENS}{_ZERO_WIDTH}{_SUPERSCRIPTS}{_EXPANDS}]|[^\ ]{_ACCENT})  # only for speed
    (?:  (?P<hyphen>(?<=\w)[-{SOFT_HYPHENS}]\ *(?=\w))
       | (?P<nothing>(?<=[{UNSPACED}])\ +|\ ++(?=[{UNSPACED}])|[{SOFT_HYPHENS}]|{_INVISIBLE}|{_FOOTNOTE})
       | (?P<space>\ {{2,}})
       | [^\ ]{_ACCENT}+ | {_EXPANDS})""",
    re.VERBOSE,
)
_MAY_BE_A_BREAK = re.compile(rf"[{SOFT_HYPHENS}]|(?<={_LETTER})- +{_LETTER}")
_LINE_END_HYPHEN = re.compile(rf"(?<={_LETTER})[-‐][ \r]*\n\s*(?={_LETTER})")
_STRUCK = re.compile(
    r"""(?<!~)(?!(?<=\d)~~\d+[^\d~.,])   # not the range 3~~5天
        (?!(?<=[好的了啦哦噢呀哈吧呢啊嘛喔哟谢亲嗯])~~\D)   # nor the drawl of a chat, 好的~~
        ~~[^\s~](?:[^~\n]|~(?!~))*+(?<!\s)~~(?!~)""",
    re.VERBOSE,
)
_UNSAID = re.compile(rf"[{SOFT_HYPHENS}]\s*|{_INVISIBLE}|{_FOOTNOTE}|(?<=[{UNSPACED}])[ \r]*\n\s*(?=[{UNSPACED}])")


def _standard(character: str) -> str:
    if character == "™" or unicodedata.category(character) == "No":  # x² is not x2, nor ① 1
        return character
    return _LOOKALIKES.get(character) or unicodedata.normalize("NFKC", character)


def _folded(characters: str) -> str:
    return unicodedata.normalize("NFC", "".join(map(_standard, characters)).casefold())


class _Table(dict[int, str]):
    """For `str.translate`, filled as characters are met."""

    def __init__(self, translate: Callable[[str], str]) -> None:
        self._translate = translate

    def __missing__(self, code: int) -> str:
        return self.setdefault(code, self._translate(chr(code)))


_IN_PLACE = _Table(lambda each: " " if each.isspace() else folded if len(folded := _folded(each)) == 1 else _EXPANDS)
# Full-width punctuation is how Chinese is written, so no writer would undo it.
_RETYPED = _Table(lambda each: each if each in "，：；！？（）～…℃" else _standard(each))


class Folded:
    """A text in one case, with single spaces, standard characters and no hyphens inside words."""

    def __init__(self, text: str) -> None:
        # For each edit, where its result starts and ends, and how far the original has got ahead by then.
        self._starts, self._ends, self._shifts = array("q"), array("q"), array("q", [0])
        self._hyphens = array("q")
        self._breaks: set[int] = set()

        def edit(found: re.Match[str]) -> str:
            start, end = found.span()
            result = " " if found["space"] else "" if found.lastgroup else _folded(text[start:end])
            at = start - self._shifts[-1]
            if found["hyphen"]:
                self._hyphens.append(at)
                if _MAY_BE_A_BREAK.match(found.string, start):
                    self._breaks.add(at)
            self._starts.append(at)
            self._ends.append(at + len(result))
            self._shifts.append(end - at - len(result))
            return result

        self.text = _EDIT.sub(edit, text.translate(_IN_PLACE))

    def original(self, start: int, value: "Folded") -> tuple[int, int] | None:
        """Where the `value` found at `start` stood, unless it differs in a hyphen or takes half of a character."""
        end = start + len(value.text)
        if value._hyphens or self._hyphens:
            inside = self._hyphens[bisect_right(self._hyphens, start) : bisect_left(self._hyphens, end)]
            differing = set(inside) ^ {start + at for at in value._hyphens}
            if any(at not in self._breaks and at - start not in value._breaks for at in differing):
                return None
        done, begun = bisect_right(self._ends, start), bisect_left(self._starts, end)
        if (done < len(self._starts) and self._starts[done] < start) or (begun and self._ends[begun - 1] > end):
            return None
        return start + self._shifts[done], end + self._shifts[begun]


def superscripts(text: str) -> set[str]:
    return set() if text.isascii() else set(re.findall(f"[{_SUPERSCRIPTS}]", text.translate(_RETYPED)))


def unstruck(text: str) -> str:
    """With spaces in the place of what is struck through, as `~~30~~` is, since the text no longer says it."""
    return _STRUCK.sub(lambda found: " " * len(found[0]), text) if "~~" in text else text


def spellings(text: str) -> list[str]:
    """The text as it is, and as writers would copy it: on one line, with broken words mended, in plain characters."""
    said = _UNSAID.sub("", unstruck(text))
    hyphenated, mended = (" ".join(_LINE_END_HYPHEN.sub(hyphen, said).split()) for hyphen in ("-", ""))
    retyped = unicodedata.normalize("NFC", mended.translate(_RETYPED))
    return list(dict.fromkeys([text, hyphenated, mended, retyped]))
