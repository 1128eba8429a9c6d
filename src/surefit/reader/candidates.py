"""Walk a reply from left to right, and collect the values that could be its answer."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from surefit.base.jsontext import Json, Schema
from surefit.base.problems import Reason, Repair
from surefit.reader import compiled, diagnosis, prose, scalars
from surefit.reader.equality import same
from surefit.reader.faults import Fault
from surefit.reader.patterns import pattern
from surefit.reader.repairs import repairs_within
from surefit.reader.scanner import scan
from surefit.reader.tokens import BLANK, CUT_STRING, LITERAL, LITERALS, NOT_JSON, NUMBER, OPEN, SPACE, STRING

_LANDMARK = pattern(rf"(?=[\[{{［｛<])(?:{OPEN}|{prose.TAG})")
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


def is_echo(data: Json, schemas: Sequence[Schema]) -> bool:
    for schema in schemas if isinstance(data, dict) else ():
        if schema and isinstance(schema, dict) and data.keys() == schema.keys() and same(data, schema):
            return True
    return False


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
                end = prose.lone_tag_end(self.text, fault.resume)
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
            end = prose.reasoning_end(text, mark)
            self.found.reasoning.append((start, end))
            return end
        end = (
            self._citation_end(position, start)
            or prose.false_start_end(text, start)
            or self._candidate_end(position, start)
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
            raise diagnosis.cut_string(self.text, start)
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
        if is_echo(candidate.data, self.schemas):
            self.found.echoed = True
        else:
            prose.refuse_fragment(self.text, previous_end, start, candidate.end)
            self.found.answers.append(candidate)
        return candidate.end

    def _compiled(self, start: int) -> Candidate | None:
        """Guess that the value runs to the last bracket of its kind: once only, since a wrong guess costs a pass."""
        if not self.try_compiled:
            return None
        self.try_compiled = False
        end = self.text.rfind("}" if self.text[start] == "{" else "]") + 1
        data = compiled.load(self.text[start:end], self.exact, self.max_depth)
        return None if data is None else Candidate(data, start, end, scanned=False)
