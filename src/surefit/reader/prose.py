"""What the text around a value means: where reasoning ends, which brackets start JSON, and which are fragments."""

import re

from surefit.base.problems import Reason
from surefit.reader.faults import Fault
from surefit.reader.patterns import pattern
from surefit.reader.tokens import (
    BARE_KEY,
    BLANK,
    BRACKETS,
    BREAKS,
    CLOSE,
    COLON,
    COMMA,
    CUT_SCALAR,
    CUT_STRING,
    END_QUOTE,
    GAP,
    LITERAL,
    NOT_JSON,
    OPEN,
    QUOTE,
    SPACE,
    STRING,
)

TAG = r"(?P<tag><(?P<closing>/)?(?P<name>(?i:think(?:ing)?))>)"
_CLOSING_TAG = pattern("</(?i:think)")

# Reasoning and broken values have stray quotes, so there a string counts only if it stands where JSON puts one.
_BEFORE_STRING = rf"[\[{{［｛,，:：]{SPACE}*+"
_WHOLE_STRING = rf"{STRING}(?={SPACE}*+[,，:：\]}}］｝`]| *+\r?\n{SPACE}*+{QUOTE}| ++[#/])"
_WHOLE_OR_LAST_STRING = rf"(?:{_WHOLE_STRING}|{STRING}{SPACE}*+\Z|{CUT_STRING})"
_STRING_AT_FAULT = pattern(_WHOLE_OR_LAST_STRING)
_TAG_IN_REASONING = pattern(f"{_BEFORE_STRING}{_WHOLE_STRING}|{TAG}")
_TAG_IN_BROKEN_VALUE = pattern(f"{_BEFORE_STRING}{_WHOLE_OR_LAST_STRING}|{TAG}")

_INSIDE = rf"(?:(?!(?:#|//)[^{BREAKS}{BRACKETS}]*+{CLOSE}){GAP})?+"  # [#12] and {#anchor} hold no comment
# The innermost bracket of a run decides for all of it: [[Wiki]] and {{name}} are prose. A long run is JSON.
_BRACKET_RUN = pattern(f"(?:{OPEN}{_INSIDE}(?={OPEN})){{0,8}}+(?P<last>{OPEN}){_INSIDE}")
_ANY_START = rf"{OPEN}|\\?{QUOTE}|/?\Z|(?<=[{BREAKS}])```"
# The last form of each has a first key or item that cannot be read; what comes after it is nested all the same.
_OBJECT_START = pattern(
    rf"{_ANY_START}|[}}｝”]|{BARE_KEY}{SPACE}*+(?:{COLON}|/[/*]|#(?!\w)|/?\Z)"
    rf"|(?<![{{｛] )[^{BREAKS}{BRACKETS}:：]*+{COLON}{SPACE}*+(?:{OPEN}|{QUOTE})"
)
_ARRAY_START = pattern(
    rf"[\]］]|(?:{COMMA}{SPACE}*+)?(?:{_ANY_START}|[-+]?\.?[0-9]|(?:{LITERAL}|{NOT_JSON})\b|{CUT_SCALAR}\Z)"
    rf"|[^{BREAKS}{BRACKETS}(),，]*+{COMMA}{SPACE}*+{OPEN}"
)

_KEY = rf"{STRING}{SPACE}*+{COLON}"
# Other quotes are common in prose, so they mark a key only where a member could start.
_KEY_BEFORE = pattern(rf'(?:"[^"\n]*+"|(?:^|[\n,{{]){SPACE}*+{STRING}){SPACE}*+{COLON}\Z')
_LOOK_BACK = 200
_CLOSER = pattern(rf"{SPACE}*+({CLOSE})")
_STRAY_CLOSER = f"{CLOSE}(?![\"'”’`])"  # not one that prose quotes
# These stop at the next bracket, so no stretch of prose is read again for each value before it.
_NOTES = rf"(?:{SPACE}++|(?://|#)[^{BREAKS}{BRACKETS}]*+|/\*[^{BRACKETS}]*?\*/)*+"
_REMAINDER = pattern(
    rf"{_NOTES}{COMMA}{_NOTES}{_KEY}"  # , "key":
    rf"|{_NOTES}(?:{COMMA}|{_KEY})[^{BRACKETS}()（）]*+{_STRAY_CLOSER}"  # more members, then a closing bracket
    rf"|[^{BRACKETS}]*{END_QUOTE}{SPACE}*+{_STRAY_CLOSER}"  # the end of a string, then one
)

_SMALL_NUMBERS = pattern(r"[\[［]{1,2}[0-9]{1,4}[\]］]{1,2}|[\[［][0-9]{1,3}(?:[,，] ?[0-9]{1,3})++[\]］]")
_BOX = pattern(r"[\[［][ \u3000]?[\]］]")
_BULLET = pattern(r"[\s>]*+(?:[-*+•]|[0-9]++[.)、])\s*+")
_WORDS_AFTER = pattern(r"[ \t*_:：]*+(?:\w|\(http|[\"“])")
_INTRODUCTION = pattern(
    r"(?i)(?:[:：=→>`]|```\w++|\b(?:answer|result|output|list|array|json)(?: is| would be)?|\b(?:are|returns?)"
    r"|(?:答案|结果|列表|数组)[是为]?|返回|输出)[\s*$]*+\Z"
)
_COPULA = pattern(r"(?i)(?:\b(?:is|was|were|be)|[是为])[\s*$]*+\Z")
_SOURCES = pattern(
    r"(?i)(?:\b(?:sources?|references?|refs?|citations?|see|also)|来源|参考|文献|资料|出处|引用|见)\W*+\Z"
)


def is_aside(text: str, start: int, end: int) -> bool:
    """Whether the array from `start` to `end` reads as a citation, an index or a to-do box, more than as an answer."""
    before = text[max(start - _LOOK_BACK, 0) : start].rpartition("\n")[2]
    opens_line, words_after = BLANK.fullmatch(before), _WORDS_AFTER.match(text, end)
    if _BOX.fullmatch(text, start, end):
        is_type = re.search(r"(?<![`\w])[a-zA-Z]\w*+\Z", before, re.ASCII)  # string[]
        return bool(is_type or _BULLET.fullmatch(before) or (words_after and (opens_line or end - start > 2)))
    if not _SMALL_NUMBERS.fullmatch(text, start, end):
        return False
    numbers = [int(number) for number in re.findall("[0-9]+", text[start:end])]
    if len(numbers) > 1 and (opens_line or _COPULA.search(before) or numbers != sorted(set(numbers))):
        return False
    if opens_line:
        return bool(words_after)  # a footnote
    return bool(_SOURCES.search(before) or not _INTRODUCTION.search(before))


def reasoning_end(text: str, opening: re.Match[str]) -> int:
    """Where the block that starts with the tag `opening` ends."""
    for found in _TAG_IN_REASONING.finditer(text, opening.end()):
        if found["closing"] and found["name"].lower() == opening["name"].lower():
            return found.end()
    what = f"the reply ends inside the {opening['tag']} block that opens here"
    raise Fault(Reason.TRUNCATED, what, opening.start(), "reason briefly, then answer").resuming(len(text))


def lone_tag_end(text: str, position: int) -> int | None:
    """The end of the next closing tag that nothing opened, searching on from inside a broken value."""
    if not _CLOSING_TAG.search(text, position):  # far quicker than the walk below
        return None
    if string := _STRING_AT_FAULT.match(text, position):
        position = string.end()
    while found := _TAG_IN_BROKEN_VALUE.search(text, position):
        if found["closing"]:
            return found.end()
        try:
            position = reasoning_end(text, found) if found["tag"] else found.end()
        except Fault:
            break
    return None


def false_start_end(text: str, position: int) -> int | None:
    """None if the bracket at `position` starts like JSON; otherwise where to look next."""
    run = _BRACKET_RUN.match(text, position)
    assert run
    return None if (_OBJECT_START if run["last"] in "{｛" else _ARRAY_START).match(text, run.end()) else run.end()


def refuse_fragment(text: str, previous_end: int, start: int, end: int) -> None:
    """Raise if the value from `start` to `end` is a piece of a larger one whose brackets went wrong."""
    if end - start == len(text):
        return
    before = text[previous_end:start].rstrip()[-_LOOK_BACK:]
    closer = _CLOSER.match(text, end)
    if before.endswith((":", "：")) and _KEY_BEFORE.search(before):
        what, position = "a key outside any object, before the value here", start
    elif closer and not _ends_aside(text[max(previous_end - _LOOK_BACK, 0) : start], closer[1]):
        what, position = "a closing bracket that nothing opened", closer.start(1)
    elif _REMAINDER.match(text, end):
        what, position = "more of the value after its closing bracket", end - 1
    else:
        return
    raise Fault(Reason.SYNTAX, what, position, "check that brackets and quotes pair up").resuming(end)


def _ends_aside(before: str, closer: str) -> bool:
    """Whether `closer` ends a bracket of prose that holds the value, but not as a member: [Answer: VALUE]."""
    opener, lead = ("{", ":") if closer in "}｝" else ("[", ",")
    return before.rfind(opener) > before.rfind(closer) and not before.rstrip().endswith(lead)
