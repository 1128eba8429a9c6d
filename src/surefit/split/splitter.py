"""A long input's flow: ask each part, merge, settle what is disputed, and judge the whole."""

import logging
import re
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from surefit.base.errors import ContractError
from surefit.base.jsontext import Json, Path, show, show_path
from surefit.base.problems import Problem, Reason
from surefit.base.wording import plural
from surefit.decide.call import Asker, RowState
from surefit.decide.conversation import Conversation, FollowUp, Turn, followed_up
from surefit.decide.inputs import Input, Passage
from surefit.decide.judge import Verdict, checked, judge_data
from surefit.decide.plan import CallPlan
from surefit.decide.steps import Flow, Together
from surefit.exchange import Message
from surefit.exchange.outcome import Example, Question, Span
from surefit.schema import field_tree
from surefit.split import merging
from surefit.split.cutting import SCAN_SIZE, Part, cut
from surefit.split.merging import Dispute, Found, is_empty, key_of, merged

_SHORTEST_PASSAGE = 400
_SHOWN = 1000  # characters of a rival value
_TERM = re.compile(r"\d+|[a-z]{4,5}|[\u4e00-\u9fff]{2}")


def passages(disputes: Sequence[Dispute], text: str, size: int) -> list[Part]:
    """One for each rival, in the text's order. Together they are about as long as a part."""
    length = max(size // sum(len(each.rivals) for each in disputes), _SHORTEST_PASSAGE)
    chosen = (_passage(each, rival, text, length) for each in disputes for rival in each.rivals)
    return [part for _, part in sorted({(part.start, part.end): part for part in chosen}.items())]


def question(disputes: Sequence[Dispute]) -> str:
    lines = [f"- {show_path(each.path) or 'the answer'}: {_listed(each, _SHOWN, ' or ')}" for each in disputes]
    return (
        "These passages are from one long text, and gave different values:\n" + "\n".join(lines) + "\n"
        "For each, give the one that holds for the text as a whole, or null if the passages do not decide it. "
        "Leave the other fields empty."
    )


def winner(dispute: Dispute, answer: Json) -> Found | None:
    """The rival that the answer names. A value that no part gave rests on too little to settle anything."""
    for step in dispute.path:
        answer = answer.get(step) if isinstance(answer, dict) else None
    return next((rival for rival in dispute.rivals if rival.key == key_of(answer)), None)


def problem(dispute: Dispute) -> Problem:
    message = f"the parts of the input give different values: {_listed(dispute, 80, ', ')}"
    return Problem(Reason.AMBIGUOUS, message, dispute.path, dispute.field.description)


def _listed(dispute: Dispute, longest: int, separator: str) -> str:
    return separator.join(show(rival.value, longest) for rival in dispute.rivals)


def _passage(dispute: Dispute, rival: Found, text: str, length: int) -> Part:
    """The stretch of the rival's part that holds it, and has the most of the words that describe its field."""
    part, field = rival.part, dispute.field
    if part.scans:
        return part
    said = show(rival.value, _SHOWN).strip('"').casefold()
    terms = set(_TERM.findall(f"{field.key} {field.description} {said}".casefold()))
    written = [text[start:end].casefold() for start, end in rival.places.values()]

    def worth(stretch: Part) -> tuple[int, int]:
        words = stretch.text(text).casefold()
        return sum(each in words for each in written), sum(term in words for term in terms)

    stretches = cut(text[part.start : part.end], length)
    return max((Part(part.start + each.start, part.start + each.end, part.header) for each in stretches), key=worth)


log = logging.getLogger("surefit")

_INSTRUCTIONS = (
    "The input is one part of a longer text. Give only what this part itself states, and null or an empty list for "
    "the rest. Leave out an item that is cut off at its start or end: another part holds that whole."
)
_NOTHING = Problem(Reason.ABSTAINED, "the model says that no part of the input holds the answer")


class Splitter:
    """Wraps an asker, so that a text longer than `size` is asked in parts. `follow_ups` see the merged answer."""

    def __init__(
        self, plan: CallPlan[Any], inner: Asker, size: int, follow_ups: Sequence[FollowUp], pool: Sequence[Example]
    ) -> None:
        if plan.tools:
            raise ContractError("An agent takes its input whole. split= is for an Extractor.")
        self.whole, self._inner, self.size, self.follow_ups = plan, inner, size, follow_ups
        self.parts = CallPlan(
            merging.to_accept(plan.contract),
            plan.models,
            asked=merging.to_ask(plan.asked or plan.contract),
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

    def __call__(self, input: Input, row: RowState) -> Flow[Verdict]:
        """A short input, or a chat, is asked as it would be with no `split`."""
        if input.problem or input.is_chat or len(input.text) + SCAN_SIZE * len(input.scans) <= self.size:
            return self._inner(input, row)
        return _InParts(self, input, row).flow()

    def _fitting(self, examples: Iterable[Example]) -> tuple[Example, ...]:
        return tuple(each for each in examples if len(each.text) <= self.size and each.expected is not None)


class _InParts:
    def __init__(self, splitter: Splitter, input: Input, row: RowState) -> None:
        self._whole, self._parts, self._size = splitter.whole, splitter.parts, splitter.size
        self._follow_ups, self._input, self._row = splitter.follow_ups, input, row
        [(self._text, self._pages)] = input.passages
        self._images = dict(zip(input.scans, input.messages[0].images, strict=True))
        self._root = field_tree(self._whole.contract.outline)

    def flow(self) -> Flow[Verdict]:
        parts = cut(self._text, self._size, self._pages, self._input.scans)
        ended: list[Found | list[Problem]] = yield Together([self._ask(part) for part in parts])
        answers = [each for each in ended if isinstance(each, Found)]
        problems = [problem for each in ended if isinstance(each, list) for problem in each]
        found, disputed = self._merge(answers, {})
        if disputed and not problems:
            winners = yield from self._settle(disputed)
            found, disputed = self._merge(answers, winners)
        problems += map(problem, disputed)
        data = found.value if found else None
        verdict = Verdict(tuple(problems), data) if problems else (yield from self._judge(data, found))
        return replace(verdict, draft=data)

    def _ask(self, part: Part) -> Flow[Found | list[Problem]]:
        """What the part holds, or else its problems."""
        text = part.text(self._text)
        verdict = yield from self._converse(Question.about("part", [part.start, text, part.scans]), [part], text)
        if not verdict.problems:
            return Found.answer(verdict.data, verdict.spans, part, text)
        faults = (each for each in verdict.problems if each.reason is not Reason.ABSTAINED)
        return [Problem(each.reason, f"{self._where(part)}: {each}", code=each.code) for each in faults]

    def _settle(self, disputed: Sequence[Dispute]) -> Flow[dict[Path, Found]]:
        shown = passages(disputed, self._text, self._size)
        texts = [f"[{self._where(part)}]\n{part.text(self._text).strip()}" for part in shown]
        rivals = [[each.path, [[rival.value, rival.part.start] for rival in each.rivals]] for each in disputed]
        content = "\n\n".join([*texts, question(disputed)])
        verdict = yield from self._converse(Question.about("rivals", rivals), shown, content)
        answer = None if verdict.problems else verdict.data
        return {each.path: won for each in disputed if (won := winner(each, answer))}

    def _converse(self, asked: Question, shown: Sequence[Part], content: str) -> Flow[Verdict]:
        scans = tuple(number for part in shown for number in part.scans)
        message = Message("user", content, images=tuple(self._images[number] for number in scans))
        input = Input((message,), tuple(Passage(part.text(self._text)) for part in shown), scans, question=asked)
        return Conversation(self._parts, input, self._row).flow()

    def _merge(self, answers: Sequence[Found], winners: dict[Path, Found]) -> tuple[Found | None, list[Dispute]]:
        """Where a dispute stays open, the first rival stands in the reviewer's draft."""
        disputed = []

        def choose(dispute: Dispute) -> Found:
            if dispute.path not in winners:
                disputed.append(dispute)
            return winners.get(dispute.path, dispute.rivals[0])

        return merged(self._root, answers, choose), disputed

    def _judge(self, data: Json, found: Found | None) -> Flow[Verdict]:
        plan = self._whole
        if plan.may_abstain and is_empty(data) and not plan.contract.fits(data):
            return Verdict((_NOTHING,))
        sources = self._input.sources()
        verdict = judge_data(data, plan.contract, sources)
        # A part knew which of a value's occurrences it meant.
        for path, (start, end) in found.places.items() if found and verdict.spans else ():
            if (name := show_path(path)) in verdict.spans:
                verdict.spans[name] = Span(start, end, 0, bisect_right(self._pages, start) or None)
        verdict = yield from checked(verdict, plan.contract, self._row.context)
        rank = max(attempt.rank for attempt in self._row.attempts)
        turn = Turn(plan, self._input, self._row, sources, rank, plan.retries, stands_in=len(plan.models) > 1)
        return (yield from followed_up(verdict, turn, self._follow_ups))

    def _where(self, part: Part) -> str:
        if not self._pages:
            return f"characters {part.start + 1:,} to {part.end:,}"
        first, last = bisect_right(self._pages, part.start), bisect_right(self._pages, max(part.start, part.end - 1))
        return f"page {first}" if first == last else f"pages {first} to {last}"
