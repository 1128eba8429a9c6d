"""Walk a reply from left to right, and collect the values that could be its answer."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from surefit.base.jsontext import Json, Schema
from surefit.base.problems import Reason, Repair
from surefit.reader import reading, scalars, scanner
from surefit.reader.scanner import repairs_within, scan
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
    LITERALS,
    NOT_JSON,
    NUMBER,
    OPEN,
    QUOTE,
    SPACE,
    STRING,
    Fault,
    pattern,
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
    r"(?i)(?:\b(?:sources?|references?|refs?|citations?|see|also|cf|per|according to)"
    r"|来源|参考|文献|资料|出处|引用|根据|见)\W*+\Z"
)
_DECLINING = pattern(r"(?i)\b(?:no|not|cannot|unable|sorry)\b|n['’]t\b|抱歉|对不起|无法|不能|没有|未能")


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
    if _SOURCES.search(before) or (_DECLINING.search(before) and not _INTRODUCTION.search(before)):
        return True
    if len(numbers) > 1 and (opens_line or _COPULA.search(before) or numbers != sorted(set(numbers))):
        return False
    if opens_line:
        return bool(words_after)  # a footnote
    return not _INTRODUCTION.search(before)


_EXAMPLE = pattern(
    r"(?i)(?:(?:^|[\n.!?,;(。！？，；（])[ \t#*>-]*+"
    r"(?:(?:for |an )?example(?: (?:output|format|response|answer|json))?|for instance|e\.g\.|the format is"
    r"|(?:输出|格式)?(?:示例|样例)(?:输出|格式)?(?:如下)?|举例)|例如|比如"
    # The model asks for details, and shows the form in which it wants them.
    r"|\b(?:please (?:provide|send|give|use)|if you|(?:can|could) you)\b[^.\n]{0,80}"
    r"(?:(?:this|following) format|like this)"
    r"|请[按以用][^。\n]{0,6}格式[^。\n:：]{0,8}"
    r")[\s*:：,，]*+(?:`++\w*+\s*+)?\Z"
)
_OPEN_END = pattern(r"(?:[:：][\s*]*+(?:```++\w*+)?|\n```++[a-zA-Z]++)\s*+\Z")


def is_example(text: str, start: int) -> bool:
    """Whether the words just before the value at `start` call it an example."""
    return bool(_EXAMPLE.search(text, max(start - _LOOK_BACK, 0), start))


def refuse_open_end(text: str, end: int) -> None:
    """Raise if, after the value that stops at `end`, the reply announces something that never comes."""
    found = _OPEN_END.search(text, max(end, len(text) - _LOOK_BACK))
    is_closing = found and found[0].startswith("\n") and text.count("```") % 2 == 0  # with ```json, as it was opened
    if found and not is_closing:
        raise Fault(Reason.TRUNCATED, "the reply ends before what it announces", found.start(), "give the value alone")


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


_LANDMARK = pattern(rf"(?=[\[{{［｛<])(?:{OPEN}|{TAG})")
_LEAD = rf"{SPACE}*+(?:```++(?:[a-zA-Z]\w*+(?=\s++[^`\s]))?+{SPACE}*+)?+"
_LONE_SCALAR = pattern(
    rf"{_LEAD}(?P<token>(?P<cut>(?=\"){CUT_STRING})|(?P<string>{STRING})|(?P<number>{NUMBER})|{LITERAL}|{NOT_JSON})"
    rf"{SPACE}*+`*+{SPACE}*+\Z"
)
_INDEX = "(?:0|[1-9][0-9]{0,3})"
_CITATION = pattern(
    rf"\[\[{_INDEX}\]\]|[\[［]{_INDEX}(?:(?P<list>(?:[,，] ?{_INDEX})*+)|(?:(?:[-–,，]|, ){_INDEX})++)[\]］]"
)
_NO_WORDS_AFTER = pattern(r"[ \t]*+(?:[\r\n`{]|\Z)")
_MAX_RESTARTS = 8
"""After a fault. Each may read the rest of the reply again, so a bound keeps time linear."""


class Candidate(NamedTuple):
    data: Json
    start: int
    end: int
    repairs: Sequence[Repair] = ()
    scanned: bool = True
    """False if the compiled parser vouched for it."""


@dataclass(slots=True)
class Findings:
    """What the reply holds since its last lone closing tag."""

    answers: list[Candidate] = field(default_factory=list)
    citations: list[Candidate] = field(default_factory=list)
    """Those that the contract refuses, and that might yet be a wrong answer rather than prose."""
    echoed: bool = False
    reasoning: list[tuple[int, int]] = field(default_factory=list)


@dataclass(slots=True)
class Search:
    text: str
    accepts: Callable[[Json], bool]
    schemas: Sequence[Schema]
    exact: bool
    max_depth: int
    found: Findings = field(default_factory=Findings)
    only_reasoning: bool = True
    """Nothing but reasoning has been passed, so what is left may be one scalar."""
    try_compiled: bool = True
    citations: dict[str, tuple[Json, bool]] = field(default_factory=dict)

    def run(self) -> Findings:
        """Raises the leftmost Fault that is not in reasoning."""
        position = restarts = 0
        while position < len(self.text):
            try:
                position = self._step(position)
            except Fault as fault:
                end = lone_tag_end(self.text, fault.resume)
                if end is None or restarts == _MAX_RESTARTS:
                    raise
                position, restarts = self._restart(end), restarts + 1
        return self.found

    def _step(self, position: int) -> int:
        """Deal with the next tag or bracket, and return where to go on."""
        text = self.text
        if self.only_reasoning and text[position] != "{" and (scalar := _LONE_SCALAR.match(text, position)):
            self.found.answers.append(self._scalar(scalar))
            return len(text)
        mark = _LANDMARK.search(text, position)
        if mark is None:
            return len(text)
        if mark["closing"]:
            return self._restart(mark.end())
        start = mark.start()
        if mark["tag"]:
            self.only_reasoning &= bool(BLANK.fullmatch(text, position, start))
            end = reasoning_end(text, mark)
            self.found.reasoning.append((start, end))
            return end
        end = (
            self._citation_end(position, start) or false_start_end(text, start) or self._candidate_end(position, start)
        )
        self.only_reasoning = False
        return end

    def _restart(self, end: int) -> int:
        self.found, self.only_reasoning = Findings(reasoning=[(0, end)]), True
        return end

    def _scalar(self, found: re.Match[str]) -> Candidate:
        token, (start, end) = found["token"], found.span("token")
        data: Json
        if found["cut"]:
            raise scanner.cut_string(self.text, start)
        if found["string"]:
            data = scalars.string(token, start)
        elif found["number"]:
            data = scalars.number(token, start, self.exact)
        elif token in LITERALS:
            data = LITERALS[token]
        else:
            raise Fault(Reason.SYNTAX, f"{token} where a value should be", start, "JSON has no such value")
        return Candidate(data, start, end, repairs_within(self.text, start, end))

    def _citation_end(self, previous_end: int, start: int) -> int | None:
        """Pass over `[1]`, or `[1, 2]` and `[1-3]` within a sentence, unless the contract would take it."""
        cited = None if self.text[start] == "{" else _CITATION.match(self.text, start)
        if cited is None:
            return None
        before = self.text[previous_end:start].rstrip(" \t")
        after_answer = self.found.answers and self.found.answers[-1].end == previous_end
        no_words_before = before.endswith("\n") or ((self.only_reasoning or after_answer) and BLANK.fullmatch(before))
        alone = no_words_before and _NO_WORDS_AFTER.match(self.text, cited.end())
        if re.search("[-–]", cited[0]):
            return None if alone else cited.end()
        if cited["list"] and (alone or before.endswith((":", "："))):
            return None
        if cited[0] not in self.citations:
            data = scan(self.text, start, self.exact, self.max_depth)[0]
            self.citations[cited[0]] = data, self.accepts(data)
        data, accepted = self.citations[cited[0]]
        if accepted:
            return None
        if cited["list"] or alone:
            self.found.citations.append(Candidate(data, start, cited.end()))
        return cited.end()

    def _candidate_end(self, previous_end: int, start: int) -> int:
        candidate = self._compiled(start)
        if candidate is None:
            data, end, repairs = scan(self.text, start, self.exact, self.max_depth)
            candidate = Candidate(data, start, end, repairs)
        if reading.is_echo(candidate.data, self.schemas):
            self.found.echoed = True
        else:
            refuse_fragment(self.text, previous_end, start, candidate.end)
            self.found.answers.append(candidate)
        return candidate.end

    def _compiled(self, start: int) -> Candidate | None:
        """Guess that the value runs to the last bracket of its kind: once only, since a wrong guess costs a pass."""
        if not self.try_compiled:
            return None
        self.try_compiled = False
        end = self.text.rfind("}" if self.text[start] == "{" else "]") + 1
        data = reading.load(self.text[start:end], self.exact, self.max_depth)
        return None if data is None else Candidate(data, start, end, scanned=False)
