"""Holds a list that is marked `EveryRow` to the rows of the input, and asks for those that it lacks or has mixed."""

import re
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, NamedTuple

from surefit.base.errors import ConfigError
from surefit.base.jsontext import Json, Path, dumps, sha256, show, show_path
from surefit.base.paths import FieldPath, part_at, with_part
from surefit.base.problems import Problem, Reason
from surefit.decide.conversation import Conversation, Turn
from surefit.decide.inputs import Input, Passage
from surefit.decide.judge import Verdict
from surefit.decide.plan import CallPlan
from surefit.decide.steps import Flow
from surefit.exchange import Message, Mode
from surefit.exchange.outcome import Question, Status
from surefit.large.continuing import go_on
from surefit.large.patching import patch
from surefit.split import contracts
from surefit.split.cutting import Periods, Tables
from surefit.split.merging import key_of, stated
from surefit.split.rows import Lines

_INSTRUCTIONS = (
    "The input is a few lines of a longer text, with the headers and headings that they stand under. Give one item for "
    "each line that is a row of the wanted table, with the values of that line. Give none for a line that is no such "
    "row, such as a heading, a subtotal or a page's footer. Leave the other fields null."
)
_USUALLY = 0.8
"""A field belongs in its item's own line if that is where this share of the items have it."""
_MENDABLE = (Reason.CHECK, Reason.UNGROUNDED)
_MISSING = "row_missing"
_HEADING_LINES = 3
_LONG_RUN = 10
"""So many plain rows on end, next to one that gave an item, are of its table whatever the model says."""
_WORDS = re.compile(r"[^\W_]+")


@dataclass(eq=False)
class _Item:
    path: Path
    value: Json
    values: dict[Path, Json]
    """Its strings and numbers, by their paths within it."""
    line: int = -1
    """Negative if none of its values stands in the text."""


class _Doubt(NamedTuple):
    """What may be wrong about a line."""

    code: str
    words: str
    path: Path
    is_plain: bool
    """It stands even if the model gives the same answer again."""

    @property
    def is_missing(self) -> bool:
        return self.code == _MISSING

    def problem(self, line: str) -> Problem:
        return Problem(Reason.INCOMPLETE, f"{self.words}: {dumps(line)}", self.path, code=self.code, expected=line)


class EveryRow:
    """A follow-up that takes the place of continuing and patching, and runs them. `size` bounds a question's text."""

    def __init__(self, plan: CallPlan[Any], size: int | None = None) -> None:
        self.size = size
        asked, accepted = contracts.to_ask(plan.asked or plan.contract), contracts.to_accept(plan.contract)
        self.plan = CallPlan(
            accepted,
            plan.models,
            asked=asked,
            instructions=f"{plan.instructions}\n\n{_INSTRUCTIONS}".strip(),
            retries=0,
            max_tokens=plan.max_tokens,
            mode=None if plan.mode == Mode.AGENT else plan.mode,
            accepts_abstaining=True,
        )

    def __call__(self, verdict: Verdict, turn: Turn) -> Flow[Verdict]:
        """Rows come before patches, or a total that fails its check would be patched to suit a list that lacks some."""
        if turn.input.has_images and (turn.input.scans or not turn.input.text.strip()):
            raise ConfigError("EveryRow needs text to find the rows in, so an image needs OCR: ocr=True, or --ocr.")
        rows, verdict = _Rows(self, turn), (yield from go_on(verdict, turn))
        while True:
            if all(problem.reason in _MENDABLE for problem in verdict.problems):
                verdict = yield from rows.completed(verdict)
            if (patched := (yield from patch(verdict, turn))) is verdict or patched.problems:
                return replace(patched, status=Status.RESCUED) if rows.were_mended else patched
            verdict = patched


class _Rows:
    def __init__(self, every_row: EveryRow, turn: Turn) -> None:
        self._plan, self._size, self._turn = every_row.plan, every_row.size, turn
        self._lines = Lines(turn.sources)
        self._declined: set[str] = set()
        """The lines that the model says are no rows."""
        self._confirmed: set[int] = set()
        """Those that it has read again."""
        self._rounds = 0
        self.were_mended = False

    def completed(self, verdict: Verdict) -> Flow[Verdict]:
        """The first question is free, as is one after an answer that added rows. Any other takes a retry."""
        turn, is_free = self._turn, True
        while doubts := self._doubts(items := self._items(verdict.data), verdict):
            problems = tuple(each.problem(self._lines.texts[line].strip()) for line, each in doubts.items())
            shown = self._shown(doubts, items)
            questions = self._questions(shown, verdict.data)
            if not is_free and turn.retries <= 0 and not all(turn.row.earlier(each.question) for each in questions):
                return self._blamed(replace(verdict, draft=verdict.data), problems)
            turn.retries -= not is_free
            answers = yield from self._ask(questions)
            data = self._amended(verdict.data, items, doubts, shown, answers)
            is_free = False
            if data is not verdict.data:
                self._blamed(verdict, problems)
                self.were_mended = True
                verdict = yield from turn.judge(data, verdict.repairs)
                is_free = len({item.line for item in self._items(data)}) > len({item.line for item in items})
                if not all(problem.reason in _MENDABLE for problem in verdict.problems):
                    break
        else:
            # With no line to show, there is nothing to ask. Where they are quoted, a patch will take such items out.
            if not verdict.problems and (strangers := [item for item in items if item.line < 0 and item.values]):
                return self._blamed(replace(verdict, draft=verdict.data), tuple(map(_in_no_row, strangers)))
        return verdict

    def _blamed(self, verdict: Verdict, problems: tuple[Problem, ...]) -> Verdict:
        if verdict.attempt:
            self._turn.row.blame(verdict.attempt, problems + verdict.problems)
        return replace(verdict, problems=problems + verdict.problems)

    def _items(self, data: Json, is_taken: Sequence[int] = ()) -> list[_Item]:
        """Those of every marked list, each with its line."""
        lists = self._turn.plan.contract.every_row_lists(data)
        given = (((*path, index), item) for path in lists for index, item in enumerate(part_at(data, path) or ()))
        items = [_Item(path, item, stated(item)) for path, item in given]
        lines = self._lines.match([list(item.values.values()) for item in items], is_taken)
        for item, line in zip(items, lines, strict=True):
            item.line = line
        return items

    def _doubts(self, items: Sequence[_Item], verdict: Verdict) -> dict[int, _Doubt]:
        """By line, in order."""
        if not (lists := self._turn.plan.contract.every_row_lists(verdict.data)):
            return {}
        placed = [item for item in items if item.line >= 0]
        rows = Counter(item.line for item in placed)
        doubts = {
            item.line: _Doubt("row_repeated", "this line gave more than one item", item.path, False)
            for item in placed
            if rows[item.line] > 1
        }
        beside: set[int] = set()
        doubts |= self._mixed(placed, verdict, beside)
        doubts = {line: each for line, each in doubts.items() if each.is_plain or line not in self._confirmed}
        used = {*rows, *self._outer_lines(verdict.data, lists, rows)}
        for line, is_plain in self._lines.like_rows(rows):
            if line not in used and (is_plain or line not in beside) and self._lines.texts[line] not in self._declined:
                doubts[line] = _Doubt(_MISSING, "this line gave no item", lists[0], is_plain)
        return dict(sorted(doubts.items()))

    def _mixed(self, items: Sequence[_Item], verdict: Verdict, beside: set[int]) -> Iterator[tuple[int, _Doubt]]:
        """The items that have a value of another row. Headings and the ends of wrapped rows are added to `beside`."""
        rows = {item.line for item in items}
        edges = [-1, *sorted(rows), len(self._lines.texts)]
        strays = {item: self._strays(item) for item in items}
        given = Counter(_field(item, path) for item in items for path in item.values)
        astray = Counter(_field(item, path) for item in items for path in strays[item])
        for before, item in zip([None, *items], items, strict=False):
            for path in strays[item]:
                value, at, field = item.values[path], bisect_left(edges, item.line), _field(item, path)
                holding, is_usual = self._lines.holding(value), 1 - astray[field] / given[field] >= _USUALLY
                if near := {line for line in range(edges[at - 1] + 1, edges[at + 1]) if line in holding} - {item.line}:
                    beside |= set() if is_usual else near
                    continue
                if before and before.values.get(path) == value and not is_usual:
                    continue  # as under a cell that spans several rows
                is_quoted = show_path(item.path + path) in verdict.spans and item.line not in holding
                if is_usual or (is_quoted and all(line in rows for line in holding)):
                    words = f"{show(value)} is not in this item's row"
                    yield item.line, _Doubt("row_mixed", words, item.path + path, is_quoted)

    def _strays(self, item: _Item) -> list[Path]:
        """The item's values that stand in the text, but not in its line, or not as often as the item has them."""
        uses: Counter[Json] = Counter()
        strays = []
        for path, value in item.values.items():
            uses[value] += 1
            if (holding := self._lines.holding(value)) and holding[item.line] < uses[value]:
                strays.append(path)
        return strays

    def _outer_lines(self, data: Json, lists: Sequence[Path], rows: Mapping[int, int]) -> Iterator[int]:
        """The lines that gave an item of some other list, such as the order that the rows are under."""
        inside = set(lists)
        others: defaultdict[Path, list[Json]] = defaultdict(list)
        for path, value in stated(data).items():
            steps = [length for length, step in enumerate(path) if isinstance(step, int)]
            if steps and not any(path[:length] in inside for length in steps):
                others[path[: steps[-1] + 1]].append(value)
        for values, line in zip(others.values(), self._lines.match(list(others.values()), rows), strict=True):
            if len(values) > 1 and all(line in self._lines.holding(each) for each in values):
                yield line

    def _shown(self, doubts: Mapping[int, _Doubt], items: Sequence[_Item]) -> list[dict[int, bool]]:
        """For each question its lines, and whether each is asked about or only stands above one that is."""
        lines, tables, periods = self._lines, Tables(self._lines.text), Periods(self._lines.text)
        placed = sorted((item for item in items if item.line >= 0), key=lambda item: item.line)
        numbers = [item.line for item in placed]
        rows, is_nested = set(numbers), any(int in map(type, item.path[:-1]) for item in placed[:1])
        others = [line for line in range(len(lines.texts)) if line not in rows and line not in doubts]
        in_order: dict[Json, list[int]] = {}
        groups: list[dict[int, bool]] = [{}]
        length, seen = 0, set()
        last_header: list[str] = []
        for line, doubt in doubts.items():
            if doubt.is_missing and not doubt.is_plain and lines.texts[line] in seen:
                continue
            seen.add(lines.texts[line])
            above = []
            if self._size and length + len(lines.texts[line]) > self._size:
                groups.append({})
                length, last_header = 0, []
            if header := tables.header_at(lines.starts[line]):
                names = _WORDS.findall(lines.text[header[0] : header[1]])
                above += [bisect_left(lines.starts, header[0])] * (names != last_header)
                last_header = names
            if period := periods.before(lines.starts[line]):
                above += range(bisect_right(lines.starts, period[0]) - 1, bisect_left(lines.starts, period[1]))
            near = placed[max(0, bisect_right(numbers, line) - 1)] if placed else None
            headings = [near.values[path] for path in self._strays(near)] if near else []
            for value in headings:
                holding = in_order.get(value) or in_order.setdefault(value, sorted(lines.holding(value)))
                above += holding[max(0, (at := bisect_left(holding, line)) - 1) : at]
            if headings or is_nested:
                above += others[max(0, (at := bisect_left(others, line)) - _HEADING_LINES) : at]
            for each in (*above, line):
                if each not in groups[-1]:
                    groups[-1][each] = each in doubts
                    length += len(lines.texts[each]) + 1
        return [dict(sorted(group.items())) for group in groups if group]

    def _questions(self, shown: Sequence[Mapping[int, bool]], data: Json) -> list[Input]:
        turn, inputs = self._turn, []
        self._rounds += 1
        state = [turn.input.question, turn.rank, len(turn.steps), self._rounds, sha256(data)]
        passages = tuple(map(Passage, turn.sources.texts))
        for group in shown:
            text = "\n".join(self._lines.texts[line] for line in group)
            quotable = (Passage(text),) if self._size else passages
            inputs.append(Input((Message("user", text),), quotable, question=Question.about("rows", [*state, text])))
        return inputs

    def _ask(self, questions: Sequence[Input]) -> Flow[list[Verdict]]:
        turn = self._turn
        flows = [Conversation(self._plan, each, turn.row, [_go_on]).flow(turn.rank) for each in questions]
        return (yield from turn.together(flows)) or []

    def _amended(
        self,
        data: Json,
        items: Sequence[_Item],
        doubts: Mapping[int, _Doubt],
        shown: Sequence[Mapping[int, bool]],
        answers: Sequence[Verdict],
    ) -> Json:
        """With the items that were given for the lines in doubt. The very same object if nothing changes."""
        homes: defaultdict[Hashable, list[Path]] = defaultdict(list)
        for path in self._turn.plan.contract.every_row_lists(data):
            homes[_identity(data, path)].append(path)
        ours: defaultdict[int, list[_Item]] = defaultdict(list)
        for item in items:
            ours[item.line].append(item)
        changes: dict[int, list[_Item]] = {}
        is_cut_short = _goes_on_past(ours.keys() - {-1}, doubts)
        for group, answer in zip(shown, answers, strict=False):
            abstains = [problem.reason for problem in answer.problems] == [Reason.ABSTAINED]
            if abstains and answer.attempt:  # it says that none of the lines is a row, which is no fault
                self._turn.row.blame(answer.attempt, ())
            elif not all(problem.reason is Reason.UNGROUNDED for problem in answer.problems):
                continue
            asked = {line for line, is_asked in group.items() if is_asked}
            given: defaultdict[int, list[_Item]] = defaultdict(list)
            answered: set[int] = set()
            for item in self._items(answer.data, [line for line in range(len(self._lines.texts)) if line not in asked]):
                if len(home := homes[_identity(answer.data, item.path[:-1])]) == 1:
                    item.path = (*home[0], 0)
                    given[item.line].append(item)
                answered.add(item.line)
            new = {line: given[line] for line in asked if _keys(given[line]) not in ([], _keys(ours[line]))}
            changes |= new
            self._confirmed.update(line for line in asked if given[line])
            # To give other lines' items, or some of these lines' items and not the rest, is not to say "no row".
            is_clear = answered <= group.keys() and not any(doubts[line].is_missing for line in new)
            for line in asked - answered:
                if doubts[line].is_missing and ((is_clear and not is_cut_short) or not doubts[line].is_plain):
                    self._declined.add(self._lines.texts[line])
        return _with_items(data, items, changes) if changes else data


def _in_no_row(item: _Item) -> Problem:
    message = "no line of the input has any of this item's values. Give at least one as it is written there"
    return Problem(Reason.INCOMPLETE, message, item.path, code="row_unknown")


def _go_on(verdict: Verdict, turn: Turn) -> Flow[Verdict]:
    """The question has no retry of its own, which a list that is cut needs in order to go on."""
    return go_on(verdict, replace(turn, retries=1))


def _goes_on_past(rows: Collection[int], doubts: Mapping[int, _Doubt]) -> bool:
    """Whether the table of the lines that gave items plainly goes on, before or after them."""
    missing = [line for line, each in doubts.items() if each.is_missing and each.is_plain]
    runs = ([line for _, line in run] for _, run in groupby(enumerate(missing), lambda pair: pair[1] - pair[0]))
    return any(len(run) >= _LONG_RUN and (run[0] - 1 in rows or run[-1] + 1 in rows) for run in runs)


def _field(item: _Item, path: Path) -> tuple[str | int, ...]:
    return tuple(step for step in item.path + path if isinstance(step, str))


def _keys(items: Sequence[_Item]) -> list[Hashable]:
    return [key_of(item.value) for item in items]


def _identity(data: Json, path: Path) -> Hashable:
    """Of a list: its field, and the single values of the items that hold it, such as an order's number."""
    holders = (part_at(data, path[: length + 1]) for length, step in enumerate(path) if isinstance(step, int))
    fields = (each.items() if isinstance(each, dict) else () for each in holders)
    own = (key_of({key: value for key, value in each if not isinstance(value, list)}) for each in fields)
    return FieldPath.of(path).field, *own


def _with_items(data: Json, items: Sequence[_Item], changes: Mapping[int, Sequence[_Item]]) -> Json:
    """A line's new items take the place of its old ones, or else go before the first item from a later line."""
    lists: defaultdict[Path, list[_Item]] = defaultdict(list)
    for item in items:
        if item.line not in changes:
            lists[item.path[:-1]].append(item)
    waiting: defaultdict[Path, list[_Item]] = defaultdict(list)
    for line in sorted(changes, reverse=True):
        for item in reversed(changes[line]):
            waiting[item.path[:-1]].append(item)
    for path in {*waiting, *(item.path[:-1] for item in items if item.line in changes)}:
        new, merged = waiting[path], []
        for item in lists[path]:
            while new and new[-1].line < item.line:
                merged.append(new.pop().value)
            merged.append(item.value)
        merged += [item.value for item in reversed(new)]
        if path and isinstance(holder := part_at(data, path[:-1]), dict):  # which may have left the list out
            data = with_part(data, path[:-1], holder | {path[-1]: merged})
        else:
            data = with_part(data, path, merged)
    return data
