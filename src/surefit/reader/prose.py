"""What the text around a value means: where reasoning ends, which brackets start JSON, and which are fragments."""

import re

from surefit.problems import Reason
from surefit.reader.faults import Fault
from surefit.reader.tokens import (
    BARE_KEY,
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
_IN_JSON = rf"[\[{{［｛,，:：]{SPACE}*+"
_WHOLE_STRING = rf"{STRING}(?={SPACE}*+[,，:：\]}}］｝]| *+\r?\n{SPACE}*+{QUOTE}| ++[#/])"
_TAG_IN_REASONING = re.compile(rf"{_IN_JSON}{_WHOLE_STRING}|{TAG}")
_TAG_IN_BROKEN_VALUE = re.compile(rf"{_IN_JSON}(?:{_WHOLE_STRING}|{STRING}{SPACE}*+\Z|{CUT_STRING})|{TAG}")
_WHOLE_STRING_HERE = re.compile(_WHOLE_STRING)

_NOT_A_COMMENT = rf"(?! ?(?:#|//)[^{BREAKS}{BRACKETS}]*+{CLOSE})"  # [#12] and {#anchor} are prose
_BRACKET_RUN = re.compile(rf"(?:(?P<last>{OPEN})(?:{_NOT_A_COMMENT}{GAP})?+)++")
_ENDS = rf"\Z|(?<=[{BREAKS}])```"
_WORDS = rf"[^{BREAKS}{BRACKETS}\"“:：]*+"
_OBJECT_START = re.compile(
    rf"\\?{QUOTE}|[}}｝”]|{_ENDS}|/\Z|{BARE_KEY}{GAP}(?:{COLON}|/?\Z)"
    rf"|{_WORDS}{COLON}{SPACE}*+(?:{QUOTE}|{OPEN})"  # a key that cannot be read still makes its value a nested one
)
_ARRAY_START = re.compile(
    rf"\\?{QUOTE}|[\]］]|{_ENDS}|/\Z|[-+]?\.?[0-9]|(?:{LITERAL}|{NOT_JSON})\b|{CUT_SCALAR}\Z|{COMMA}"
    rf"|[\w .…]++{COMMA}(?:[\w .…]++{COMMA})*+{SPACE}*+(?:{QUOTE}|{OPEN})"  # and so does such a first item
)

_KEY = rf"{STRING}{SPACE}*+{COLON}"
# Other quotes are common in prose, so they mark a key only where a member could start.
_KEY_BEFORE = re.compile(rf'(?:"[^"\n]*+"|(?:^|[,{{]){SPACE}*+{STRING}){SPACE}*+{COLON}\Z', re.MULTILINE)
_LONGEST_KEY = 200
_KEY_AFTER = re.compile(rf"{GAP}{COMMA}{GAP}{_KEY}")
_LOST_MEMBERS = re.compile(rf"{SPACE}*+(?:{COMMA}|{_KEY})[^{BRACKETS}()（）]*+{CLOSE}")
_LOST_STRING = re.compile(rf"[^{BRACKETS}]*{END_QUOTE}{SPACE}*+{CLOSE}(?!{END_QUOTE})")
_CLOSER = re.compile(rf"{SPACE}*+({CLOSE})")


def reasoning_end(text: str, opening: re.Match[str]) -> int:
    """Where the block that starts with the tag `opening` ends."""
    for found in _TAG_IN_REASONING.finditer(text, opening.end()):
        if found["closing"] and found["name"].lower() == opening["name"].lower():
            return found.end()
    what = f"the reply ends inside the {opening['tag']} block that opens here"
    raise Fault(Reason.TRUNCATED, what, opening.start(), "reason briefly, then answer").resuming(len(text))


def lone_tag_end(text: str, position: int) -> int | None:
    """The end of the next closing tag that nothing opened, searching on from inside a broken value."""
    if string := _WHOLE_STRING_HERE.match(text, position):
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
    before = text[previous_end:start].rstrip()[-_LONGEST_KEY:]
    closer = _CLOSER.match(text, end)
    if before.endswith((":", "：")) and _KEY_BEFORE.search(before):
        what, position = "a key outside any object, before the value here", start
    elif closer and before[-1:] + closer[1] in (":}", ",]"):
        what, position = "a closing bracket that nothing opened", closer.start(1)
    elif _KEY_AFTER.match(text, end) or _LOST_MEMBERS.match(text, end) or _LOST_STRING.match(text, end):
        what, position = "more of the value after its closing bracket", end - 1
    else:
        return
    raise Fault(Reason.SYNTAX, what, position, "check that brackets and quotes pair up").resuming(end)
