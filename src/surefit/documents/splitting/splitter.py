"""A long input's flow: ask each part, merge, settle what is disputed, and judge the whole."""

import copy
import logging
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, Self

from surefit.base.errors import ContractError
from surefit.base.jsontext import Json, Path, dumps, sha256, show_path
from surefit.base.problems import Problem, Reason
from surefit.base.wording import plural
from surefit.decide.conversation import Conversation
from surefit.decide.inputs import Input, Passage
from surefit.decide.judge import Verdict, checked, judge_data
from surefit.decide.options import Options
from surefit.decide.row import RowState
from surefit.decide.steps import Flow, Together
from surefit.decide.task import Task
from surefit.documents.splitting import contracts, disputes
from surefit.documents.splitting.cutting import SCAN_SIZE, Part, cut
from surefit.documents.splitting.found import Found, is_empty
from surefit.documents.splitting.merging import Dispute, merged
from surefit.exchange import Message, Reply
from surefit.exchange.outcome import Example
from surefit.exchange.span import Span
from surefit.schema import field_tree

log = logging.getLogger("surefit")

_INSTRUCTIONS = (
    "The input is one part of a longer text. Give only what this part itself states, and null or an empty list for "
    "the rest. Leave out an item that is cut off at its start or end: another part holds that whole."
)
_NOTHING = Problem(Reason.ABSTAINED, "the model says that no part of the input holds the answer")


class _PartTask(Task[Any]):
    """The whole's task, for a part. It is shown the whole's examples, as far as they are no longer than a part."""

    def __init__(self, whole: Task[Any], size: int) -> None:
        self._whole, self._size = whole, size
        options: Options = {
            "instructions": f"{whole.brief.instructions}\n\n{_INSTRUCTIONS}".strip(),
            "examples": self._fitting(whole.brief.examples),
            "retries": whole.retries,
            "mode": whole.options.get("mode"),
            "max_tokens": whole.options.get("max_tokens"),
        }
        super().__init__(contracts.to_ask(whole.contract), whole.models, options)

    def pick_examples(self, input: Input) -> tuple[Example, ...]:
        return self._fitting(self._whole.pick_examples(input))

    def _fitting(self, examples: Iterable[Example]) -> tuple[Example, ...]:
        return tuple(each for each in examples if len(each.text) <= self._size and each.expected is not None)


class Splitter:
    """The core's `Splitter`, for a task with the option `split`."""

    def __init__(self, task: Task[Any]) -> None:
        if task.tools:
            raise ContractError("An agent takes its input whole. split= is for an Extractor.")
        self._size: int = task.options["split"] or 0
        self._asking = _PartTask(task, self._size)
        self._serve(task)
        if longer := sum(len(example.text) > self._size for example in task.examples):
            log.warning("The parts of a long input are not shown %s longer than a part.", plural(longer, "example"))

    def judged_by(self, task: Task[Any]) -> Self:
        other = copy.copy(self)
        other._serve(task)
        return other

    def flow(self, input: Input, row: RowState) -> Flow[Verdict]:
        """A short input, or a chat, is asked as it would be with no `split`."""
        size = len(input.text) + SCAN_SIZE * len(input.scans)
        if input.problem or isinstance(input.data, list) or size <= self._size:
            return Conversation(self._whole, input, row).flow()
        return _InParts(self._whole, self._parts, self._size, input, row).flow()

    def _serve(self, task: Task[Any]) -> None:
        self._whole, self._parts = task, self._asking.judged_by(contracts.to_accept(task.contract))
        self._parts.may_abstain = True  # it is not offered, but says what an empty answer says


class _InParts:
    def __init__(self, whole: Task[Any], parts: Task[Any], size: int, input: Input, row: RowState) -> None:
        self._whole, self._parts, self._size, self._input, self._row = whole, parts, size, input, row
        [(self._text, self._pages)] = input.passages
        self._images = dict(zip(input.scans, input.messages[0].images, strict=True))
        self._root = field_tree(whole.contract.outline)

    def flow(self) -> Flow[Verdict]:
        parts = cut(self._text, self._size, self._pages, self._input.scans)
        ended: list[Found | list[Problem]] = yield Together([self._ask(part) for part in parts])
        answers = [each for each in ended if isinstance(each, Found)]
        problems = [problem for each in ended if isinstance(each, list) for problem in each]
        found, disputed = self._merge(answers, {})
        if disputed and not problems:
            winners = yield from self._settle(disputed)
            found, disputed = self._merge(answers, winners)
        problems += map(disputes.problem, disputed)
        data = found.value if found else None
        verdict = Verdict(tuple(problems), data) if problems else (yield from self._judge(data, found))
        return replace(verdict, draft=data)

    def _ask(self, part: Part) -> Flow[Found | list[Problem]]:
        """What the part holds, or else its problems."""
        text = part.text(self._text)
        verdict = yield from self._converse(_name("part", [part.start, text, part.scans]), [part], text)
        if not verdict.problems:
            return Found.answer(verdict.data, verdict.spans, part, text)
        faults = (each for each in verdict.problems if each.reason is not Reason.ABSTAINED)
        return [Problem(each.reason, f"{self._where(part)}: {each}", code=each.code) for each in faults]

    def _settle(self, disputed: Sequence[Dispute]) -> Flow[dict[Path, Found]]:
        shown = disputes.passages(disputed, self._text, self._size)
        texts = [f"[{self._where(part)}]\n{part.text(self._text).strip()}" for part in shown]
        rivals = [[each.path, [[rival.value, rival.part.start] for rival in each.rivals]] for each in disputed]
        content = "\n\n".join([*texts, disputes.question(disputed)])
        verdict = yield from self._converse(_name("rivals", rivals), shown, content)
        answer = None if verdict.problems else verdict.data
        return {each.path: won for each in disputed if (won := disputes.winner(each, answer))}

    def _converse(self, name: str, shown: Sequence[Part], content: str) -> Flow[Verdict]:
        scans = tuple(number for part in shown for number in part.scans)
        message = Message("user", content, images=tuple(self._images[number] for number in scans))
        input = Input(content, (message,), tuple(Passage(part.text(self._text)) for part in shown), scans)
        return Conversation(self._parts, input, self._row, name).flow()

    def _merge(self, answers: Sequence[Found], winners: dict[Path, Found]) -> tuple[Found | None, list[Dispute]]:
        """Where a dispute stays open, the first rival stands in the reviewer's draft."""
        disputed = []

        def choose(dispute: Dispute) -> Found:
            if dispute.path not in winners:
                disputed.append(dispute)
            return winners.get(dispute.path, dispute.rivals[0])

        return merged(self._root, answers, choose), disputed

    def _judge(self, data: Json, found: Found | None) -> Flow[Verdict]:
        task = self._whole
        if task.may_abstain and is_empty(data) and not task.contract.fits(data):
            return Verdict((_NOTHING,))
        verdict = judge_data(data, task.contract, self._input.sources())
        # A part knew which of a value's occurrences it meant.
        for path, (start, end) in found.places.items() if found and verdict.spans else ():
            if (name := show_path(path)) in verdict.spans:
                verdict.spans[name] = Span(start, end, 0, bisect_right(self._pages, start) or None)
        verdict = yield from checked(verdict, task.contract, self._row.context)
        if task.assessor and not verdict.problems:
            last = max(self._row.attempts, key=lambda attempt: attempt.rank)
            as_one = replace(last, data=data, reply=Reply(dumps(data), tokens_withheld=True))
            assessed = task.assessor.assess(as_one, [self._text], [], stands_in=len(task.models) > 1)
            return replace(verdict, problems=assessed.problems, confidence=assessed.confidence)
        return verdict

    def _where(self, part: Part) -> str:
        if not self._pages:
            return f"characters {part.start + 1:,} to {part.end:,}"
        first, last = bisect_right(self._pages, part.start), bisect_right(self._pages, max(part.start, part.end - 1))
        return f"page {first}" if first == last else f"pages {first} to {last}"


def _name(kind: str, asked: Json) -> str:
    """What a question's attempts are stored under. After a change of `split`, only the same question finds them."""
    return f"{kind} {sha256(asked)[:12]}"
