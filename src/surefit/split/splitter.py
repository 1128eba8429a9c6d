"""A long input's flow: ask each part, merge, settle what is disputed, and judge the whole."""

import logging
import re
from bisect import bisect_right
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from surefit.base.errors import ContractError
from surefit.base.jsontext import Json, Path, show, show_path
from surefit.base.paths import part_at
from surefit.base.problems import Code, Problem, Reason
from surefit.base.wording import plural
from surefit.decide.call import Asker, CallState
from surefit.decide.conversation import Conversation, FollowUp, Turn, followed_up
from surefit.decide.inputs import Input, Passage
from surefit.decide.judge import Verdict
from surefit.decide.plan import CallPlan
from surefit.decide.steps import Flow, Together
from surefit.exchange import Message
from surefit.exchange.outcome import Example, Question, Span
from surefit.grounding import Sources, Value
from surefit.grounding.sources import Place
from surefit.large import continuing, patching
from surefit.schema import Field, field_tree, subschemas
from surefit.split import contracts
from surefit.split.cutting import SCAN_SIZE, Cutter, Part, cut
from surefit.split.lists import Lists, Unjoined
from surefit.split.merging import Dispute, Found, is_empty, key_of, merged
from surefit.split.summing import of_one_part

_SHORTEST_PASSAGE = 400
_SHOWN = 1000  # characters of a rival value
_TERM = re.compile(r"\d+|[a-z]{4,5}|[\u4e00-\u9fff]{2}")
log = logging.getLogger("surefit")

_INSTRUCTIONS = (
    "The input is one part of a longer text. Give only what this part itself states, and null or an empty list for "
    "the rest. Leave out an item that is cut off at its start or end: another part holds that whole."
)
_MENDING = continuing.go_on, patching.patch
_NOTHING = Problem(Reason.ABSTAINED, "the model says that no part of the input holds the answer")


class Splitter:
    """Wraps an asker, so that a text longer than `size` is asked in parts. `follow_ups` see the merged answer."""

    def __init__(
        self, plan: CallPlan[Any], inner: Asker, size: int, follow_ups: Sequence[FollowUp], pool: Sequence[Example]
    ) -> None:
        if plan.tools:
            raise ContractError("An agent takes its input whole. split= is for an Extractor.")
        self.whole, self._inner, self.size, self.follow_ups = plan, inner, size, follow_ups
        self.has_dates = any("date" in str(node.get("format")) for node in subschemas(plan.contract.outline))
        self.parts = CallPlan(
            contracts.to_accept(plan.contract),
            plan.models,
            asked=contracts.to_ask(plan.asked or plan.contract),
            instructions=f"{plan.instructions}\n\n{_INSTRUCTIONS}".strip(),
            shown_examples=self._fitting(plan.shown_examples),
            pick_examples=lambda input: self._fitting(plan.pick_examples(input)),
            retries=plan.retries,
            max_tokens=plan.max_tokens,
            mode=plan.mode,
            accepts_abstaining=True,  # it says what an empty answer says
        )
        if longer := sum(len(example.text) > size for example in (*plan.shown_examples, *pool)):
            log.warning("The parts of a long input are not shown %s longer than a part.", plural(longer, "example"))

    def __call__(self, input: Input, row: CallState) -> Flow[Verdict]:
        """A short input, or a chat, is asked as it would be with no `split`."""
        if input.problem or input.is_chat or len(input.text) + SCAN_SIZE * len(input.scans) <= self.size:
            return self._inner(input, row)
        return _InParts(self, input, row).flow()

    def _fitting(self, examples: Iterable[Example]) -> tuple[Example, ...]:
        return tuple(each for each in examples if len(each.text) <= self.size and each.expected is not None)


class _Placed(Sources):
    """The whole text, in which a value keeps the place that its part found. A part knew which occurrence it meant."""

    def __init__(self, text: str, pages: Sequence[int], places: Mapping[Path, Place]) -> None:
        super().__init__()
        self.add(text, pages)
        self._places = places
        self._merged: dict[Path, Value] | None = None

    def locate(self, values: Sequence[tuple[Path, Value]]) -> list[Span | None]:
        """The first values that it is asked for are the merged answer's. Later ones may have been patched."""
        given = dict(values)
        first = self._merged = given if self._merged is None else self._merged
        if first.keys() != given.keys():  # items have come or gone, so a path is no longer the same item's
            return super().locate(values)
        known = [self._places.get(path) if first[path] == value else None for path, value in values]
        if all(isinstance(place, Span) for place in known):
            return [place and self.span(*place) for place in known]
        pairs = zip(known, super().locate(values), strict=True)
        return [self.span(*place) if isinstance(place, Span) else span for place, span in pairs]


class _InParts:
    def __init__(self, splitter: Splitter, input: Input, row: CallState) -> None:
        self._whole, self._parts, self._size = splitter.whole, splitter.parts, splitter.size
        self._follow_ups, self._input, self._row = splitter.follow_ups, input, row
        [(self._text, self._pages)] = input.passages
        self._images = dict(zip(input.scans, input.messages[0].images, strict=True))
        self._root = field_tree(self._whole.contract.outline)
        self._cutter = Cutter(self._text, self._size, self._pages, splitter.has_dates)
        self._answers: dict[tuple[Part, ...], Found] = {}
        self._lists: dict[Path, list[Found]] = {}

    def flow(self) -> Flow[Verdict]:
        parts = self._cutter.cut(self._input.scans)
        problems = yield from self._ask_all([(part,) for part in parts])
        answers = [self._answers[part,] for part in parts if (part,) in self._answers]
        lists = Lists(self._cutter, answers, self._read)
        for path, field in self._list_fields(answers).items():
            try:
                self._lists[path] = lists.rough(path) if problems else (yield from lists.joined(path, field))
            except Unjoined as error:
                self._lists[path] = lists.rough(path)
                problems += error.problems or [self._unjoined(error, path, field)]
        found, disputed = self._merge(answers, {})
        if disputed and not problems:
            winners = yield from self._settle(disputed)
            found, disputed = self._merge(answers, winners)
        problems += map(_problem, disputed)
        if found and not problems:
            problems += of_one_part(self._text, self._root, found, answers)
        data = found.value if found else None
        verdict = Verdict(tuple(problems), data) if problems else (yield from self._judge(data, found))
        return replace(verdict, draft=data if verdict.data is None else verdict.data)

    def _read(self, questions: Sequence[tuple[Part, ...]]) -> Flow[list[Found]]:
        """The answer for each group of parts, which is asked only once."""
        if problems := (yield from self._ask_all(questions)):
            raise Unjoined(questions[0][0], "", problems)
        return [self._answers[each] for each in questions]

    def _ask_all(self, questions: Sequence[tuple[Part, ...]]) -> Flow[list[Problem]]:
        flows = [self._ask(each) for each in dict.fromkeys(questions) if each not in self._answers]
        ended: list[list[Problem]] = (yield Together(flows)) if flows else []
        return [problem for problems in ended for problem in problems]

    def _ask(self, shown: tuple[Part, ...]) -> Flow[list[Problem]]:
        """Keep what some parts hold, or else give their problems. Of several parts, no places are kept."""
        text, part = "\n\n".join(each.text(self._text) for each in shown), shown[-1]
        asked = Question.about("part", [part.start, text, [number for each in shown for number in each.scans]])
        verdict = yield from self._converse(asked, shown, text)
        if faults := [each for each in verdict.problems if each.code not in (Code.EMPTY_INPUT, Reason.ABSTAINED)]:
            return [Problem(each.reason, f"{self._where(part)}: {each}", code=each.code) for each in faults]
        if verdict.problems or len(shown) > 1:
            self._answers[shown] = Found(None if verdict.problems else verdict.data, part, {})
        else:
            self._answers[shown] = Found.answer(verdict.data, verdict.spans, part, text)
        return []

    def _list_fields(self, answers: Sequence[Found]) -> dict[Path, Field]:
        fields: dict[Path, Field] = {}

        def note(path: Path, field: Field) -> list[Found]:
            fields[path] = field
            return []

        merged(self._root, answers, lambda dispute: dispute.rivals[0], note)
        return fields

    def _unjoined(self, error: Unjoined, path: Path, field: Field) -> Problem:
        return Problem(Reason.AMBIGUOUS, f"{self._where(error.part)}: {error.why}", path, field.description)

    def _settle(self, disputed: Sequence[Dispute]) -> Flow[dict[Path, Found]]:
        shown = _passages(disputed, self._text, self._size)
        rivals = [[each.path, [[rival.value, rival.part.start] for rival in each.rivals]] for each in disputed]
        content = f"{self._labelled(shown)}\n\n{_question(disputed)}"
        verdict = yield from self._converse(Question.about("rivals", rivals), shown, content)
        answer = None if verdict.problems else verdict.data
        return {each.path: won for each in disputed if (won := _winner(each, answer))}

    def _converse(self, asked: Question, shown: Sequence[Part], content: str) -> Flow[Verdict]:
        return Conversation(self._parts, self._shown(shown, content, asked), self._row, _MENDING).flow()

    def _shown(self, parts: Sequence[Part], content: str, asked: Question) -> Input:
        scans = tuple(number for part in parts for number in part.scans)
        message = Message("user", content, images=tuple(self._images[number] for number in scans))
        return Input((message,), tuple(Passage(part.text(self._text)) for part in parts), scans, question=asked)

    def _merge(self, answers: Sequence[Found], winners: dict[Path, Found]) -> tuple[Found | None, list[Dispute]]:
        """Where a dispute stays open, the first rival stands in the reviewer's draft."""
        disputed = []

        def choose(dispute: Dispute) -> Found:
            if dispute.path not in winners:
                disputed.append(dispute)
            return winners.get(dispute.path, dispute.rivals[0])

        return merged(self._root, answers, choose, lambda path, _: self._lists[path]), disputed

    def _judge(self, data: Json, found: Found | None) -> Flow[Verdict]:
        plan = self._whole
        if plan.may_abstain and is_empty(data) and not plan.contract.fits(data):
            return Verdict((_NOTHING,))
        sources = _Placed(self._text, self._pages, found.places if found else {})
        rank = max(attempt.rank for attempt in self._row.attempts)
        turn = Turn(plan, self._input, self._row, sources, rank, plan.retries, stands_in=len(plan.models) > 1)
        verdict = yield from turn.judge(data)
        # For what no part gave there is no passage to show, and to ask all the same would invite a guess.
        if any(each.reason is Reason.SCHEMA and is_empty(part_at(data, each.path.steps)) for each in verdict.problems):
            return verdict
        turn.narrow = lambda paths: self._narrowed(found, paths) if found else self._input
        return (yield from followed_up(verdict, turn, self._follow_ups))

    def _narrowed(self, found: Found, paths: Sequence[Path]) -> Input:
        """The passages in which some parts of the merged answer stand. Together they are about as long as a part."""
        shown: list[Part] = []
        wanted = [part for path in paths for part in self._passages_of(found, path, self._size // len(paths))]
        for part in sorted(set(wanted), key=lambda part: part.start):
            if shown and part.start <= shown[-1].end and not (part.scans or shown[-1].scans):
                shown[-1] = replace(shown[-1], end=max(part.end, shown[-1].end))
            else:
                shown.append(part)
        return self._shown(shown, self._labelled(shown), self._input.question)

    def _passages_of(self, found: Found, path: Path, length: int) -> list[Part]:
        """Those around a value's places, or else the part that gave it."""
        for step in path:
            found = found.children.get(step, found)
        if places := sorted(found.places.values()):
            length = max(length // len(places), _SHORTEST_PASSAGE // 2)
            return [self._cutter.around(place, length) for place in places]
        givers = (each.part for each in self._answers.values() if found.key in _keys_near(each, path))
        return [next(givers, next(iter(self._answers.values())).part)]

    def _labelled(self, shown: Sequence[Part]) -> str:
        return "\n\n".join(f"[{self._where(part)}]\n{part.text(self._text).strip()}" for part in shown)

    def _where(self, part: Part) -> str:
        if not self._pages:
            return f"characters {part.start + 1:,} to {part.end:,}"
        first, last = bisect_right(self._pages, part.start), bisect_right(self._pages, max(part.start, part.end - 1))
        return f"page {first}" if first == last else f"pages {first} to {last}"


def _keys_near(answer: Found, path: Path) -> list[Hashable]:
    """Of what an answer has at a path; for an item, of the items in its list."""
    if path and isinstance(path[-1], int):
        return [item.key for item in answer.items_at(path[:-1])]
    return [key_of(part_at(answer.value, path))]


def _passages(disputes: Sequence[Dispute], text: str, size: int) -> list[Part]:
    """One for each rival, in the text's order. Those that can be narrowed add up to about one part."""
    length = max(size // sum(len(each.rivals) for each in disputes), _SHORTEST_PASSAGE)
    chosen = (_passage(each, rival, text, length) for each in disputes for rival in each.rivals)
    return [part for _, part in sorted({(part.start, part.end): part for part in chosen}.items())]


def _question(disputes: Sequence[Dispute]) -> str:
    lines = [f"- {show_path(each.path) or 'the answer'}: {_listed(each, _SHOWN, ' or ')}" for each in disputes]
    return (
        "These passages are from one long text, and gave different values:\n" + "\n".join(lines) + "\n"
        "For each, give the one that holds for the text as a whole, or null if the passages do not decide it. "
        "Give null too if the field summarises, counts or adds up the whole text, and each value covers only a part. "
        "Leave the other fields empty."
    )


def _winner(dispute: Dispute, answer: Json) -> Found | None:
    """The rival that the answer names. A value that no part gave rests on too little to settle anything."""
    return next((rival for rival in dispute.rivals if rival.key == key_of(part_at(answer, dispute.path))), None)


def _problem(dispute: Dispute) -> Problem:
    message = f"the parts of the input give different values: {_listed(dispute, 80, ', ')}"
    return Problem(Reason.AMBIGUOUS, message, dispute.path, dispute.field.description)


def _listed(dispute: Dispute, longest: int, separator: str) -> str:
    return separator.join(show(rival.value, longest) for rival in dispute.rivals)


def _passage(dispute: Dispute, rival: Found, text: str, length: int) -> Part:
    """The stretch of the rival's part that holds it, and has the most of the words that describe its field."""
    part, field = rival.part, dispute.field
    if part.scans or not rival.places:  # nothing tells what a yes, or a choice, rests on
        return part
    said = show(rival.value, _SHOWN).strip('"').casefold()
    terms = set(_TERM.findall(f"{field.key} {field.description} {said}".casefold()))
    written = [text[start:end].casefold() for start, end in rival.places.values()]

    def worth(stretch: Part) -> tuple[int, int]:
        words = stretch.text(text).casefold()
        return sum(each in words for each in written), sum(term in words for term in terms)

    stretches = cut(text[part.start : part.end], length)
    return max((Part(part.start + each.start, part.start + each.end, part.head) for each in stretches), key=worth)
