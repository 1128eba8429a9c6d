"""Asking another model too, and holding back the answers on which the two differ."""

import re
import unicodedata
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import replace
from datetime import datetime, time
from decimal import Decimal, InvalidOperation
from itertools import zip_longest
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from surefit.base.errors import ConfigError
from surefit.base.jsontext import Json, Path, show
from surefit.base.matching import match_items
from surefit.base.paths import part_at
from surefit.base.problems import Problem, Reason
from surefit.contract import Contract
from surefit.contract.outline import is_free_text
from surefit.decide.call import Asker, CallState
from surefit.decide.conversation import Turn
from surefit.decide.judge import Verdict
from surefit.decide.steps import Flow, Preview, Record, Send, Together
from surefit.exchange.outcome import ANSWER, Attempt, Question
from surefit.reader import same
from surefit.schema import Field, field_tree

KIND = "second"
"""Of every question that is put to the second model."""

_DASHES = dict.fromkeys(map(ord, "‐‒–—−"), "-")
_PART_OF_A_VALUE = re.compile(
    r"""(?<![a-z\d])[-.](?=\d) | (?<![a-z\d])-(?=[^\w\s]\d)  # -5, .5, -$5
    | (?<=\d)[.,:/](?=\d) | \((?=\D?\d[\d.,]*\)$)            # 1.5, 1/2, (12.50)
    | (?<=\w)-$ | (?<=[a-z])\#(?!\d) | [%‰]                   # A-, C#, 5%
    | ^-(?=\ \d) | (?<=\d)['"′^] | [☐☑☒✓✔✗✘□■○●]              # - 5, 5', 10^2, a ticked box
    """,
    re.VERBOSE,
)
_BEFORE_A_POWER = re.compile(r"(?<=\d)(?=[⁰¹²³⁴-⁹⁻])")
_EMAIL = re.compile(r"[^\s@]+@\S+")
_MOMENTS: dict[str, Any] = {"date-time": datetime, "time": time}


class SecondOpinion:
    """Follows up each valid answer. `ask` asks the second model alone, and `rank` is its place among the job's."""

    def __init__(self, contract: Contract[Any], ask: Asker, rank: int) -> None:
        self.ask, self._rank, self._fields = ask, rank, field_tree(contract.outline)
        self._verdicts = WeakKeyDictionary[CallState, Verdict]()  # one opinion serves every model of a list
        leaves = [each for each in self._fields.walk() if not (each.fields or each.item or each.variants)]
        if all(map(_is_prose, leaves)):
            raise ConfigError(
                "Free text is compared only where it is quoted, so a second opinion would have nothing to compare. "
                "Mark the fields that stand in the input as Quoted, or add --quoted."
            )

    def follow_up(self, verdict: Verdict, turn: Turn) -> Flow[Verdict]:
        if verdict.problems or not (problems := (yield from self._objections(verdict, turn))):
            return verdict
        return held_back(verdict, turn, problems)

    def opposed(self, verdict: Verdict, turn: Turn) -> Flow[list[Path]]:
        """Where the second model differs, for a calibration to weigh. The empty path is the whole answer."""
        objections = () if verdict.problems else (yield from self._objections(verdict, turn))
        return [_within(verdict.data, each.path.steps) for each in objections]

    def _objections(self, verdict: Verdict, turn: Turn) -> Flow[tuple[Problem, ...]]:
        """An outage raises, as the only model's does."""
        if turn.row not in self._verdicts:
            row = _SecondRow(turn.row, self._rank)
            self._verdicts[turn.row] = yield from row.relay(
                self.ask(replace(turn.input, question=ANSWER, reply=None), row)
            )
        other = self._verdicts[turn.row]
        # A value that is spelt a little unlike the input can still bear out one that stands there.
        if faults := [each for each in other.problems if other.data is None or each.reason is not Reason.UNGROUNDED]:
            message = f"the second model gave no valid answer ({faults[0].reason})"
            return (Problem(Reason.UNCERTAIN, message, code="unconfirmed"),)
        return tuple(
            Problem(Reason.UNCERTAIN, f"the second model gives {show(each.theirs, 200)}", each.path, code="opposed")
            for each in differences(verdict.data, other.data, self._fields, with_prose=False)
        )


def _within(data: Json, path: Path) -> Path:
    """An item that the answer lacks tells against its list."""
    is_beyond = path and isinstance(path[-1], int) and path[-1] >= len(part_at(data, path[:-1]) or ())
    return path[:-1] if is_beyond else path


def held_back(verdict: Verdict, turn: Turn, problems: tuple[Problem, ...]) -> Verdict:
    if verdict.attempt:
        turn.row.blame(verdict.attempt, problems)
    return replace(verdict, problems=problems)


class _SecondRow(CallState):
    """The row as the second model's own flow sees it. Outside, its attempts have a rank and questions of their own."""

    def __init__(self, outer: CallState, rank: int) -> None:
        super().__init__(outer.context, outer.instructions, ())
        self.reading, self._outer, self._rank = outer.reading, outer, rank

    def earlier(self, question: Question) -> list[Attempt]:
        return [replace(each, rank=0, question=question) for each in self._outer.earlier(_second(question))]

    def add(self, attempt: Attempt) -> Attempt:
        return super().restore(replace(attempt, number=self._outer.add(self._outside(attempt)).number))

    def restore(self, attempt: Attempt) -> Attempt:
        self._outer.restore(self._outside(attempt))
        return super().restore(attempt)

    def blame(self, attempt: Attempt, problems: tuple[Problem, ...]) -> None:
        self._outer.blame(self._outside(attempt), problems)

    def relay(self, flow: Flow[Any]) -> Flow[Any]:
        """The flow with its steps as the call's driver must see them. Nothing of it is streamed."""
        with closing(flow):
            try:
                step = next(flow)
                while True:
                    try:
                        result = yield from self._perform(step)
                    except GeneratorExit:
                        raise
                    except BaseException as error:
                        step = flow.throw(error)
                    else:
                        step = flow.send(result)
            except StopIteration as end:
                return end.value

    def _perform(self, step: Any) -> Flow[Any]:
        match step:
            case Send():
                attempt = yield replace(step, rank=self._rank, question=_second(step.question), is_aside=True)
                return attempt and replace(attempt, rank=0, question=step.question)
            case Record():
                return (yield Record(self._outside(step.attempt)))
            case Together():
                return (yield replace(step, flows=[self.relay(each) for each in step.flows]))
            case Preview():
                return None
        return (yield step)

    def _outside(self, attempt: Attempt) -> Attempt:
        return replace(attempt, rank=self._rank, question=_second(attempt.question))


def _second(question: Question) -> Question:
    return Question(KIND, f"{question.kind}:{question.key}".rstrip(":"))


class Difference(NamedTuple):
    path: Path
    """In the first value. Items that it lacks are numbered on from its last."""
    theirs: Json


def differences(ours: Json, theirs: Json, fields: Field, with_prose: bool = True) -> Iterator[Difference]:
    """Where two values of a contract disagree. Prose is free text that is not quoted. A list's order is free."""

    def walk(ours: Json, theirs: Json, path: Path) -> Iterator[Difference]:
        field = fields.at(path)
        if isinstance(ours, dict) and isinstance(theirs, dict):
            for key in ours | theirs:
                default = inner.keyword("default") if (inner := fields.at((*path, key))) else None
                yield from walk(ours.get(key, default), theirs.get(key, default), (*path, key))
        elif field and not with_prose and _is_prose(field, ours, theirs):
            return
        elif isinstance(ours, list) and isinstance(theirs, list):
            is_tuple = field is not None and any("prefixItems" in option for option in field.options)
            is_ordered = is_tuple or (path and isinstance(path[-1], int))  # as are the cells of a table's row
            pairs = zip_longest(range(len(ours)), range(len(theirs))) if is_ordered else _pairs(ours, theirs)
            for place, (mine, other) in enumerate(pairs):
                if mine is None:
                    yield Difference((*path, place), theirs[other])
                elif other is None:
                    yield Difference((*path, mine), None)
                else:
                    yield from walk(ours[mine], theirs[other], (*path, mine))
        elif not _agree(ours, theirs, field):
            yield Difference(path, theirs)

    return walk(ours, theirs, ())


def _pairs(ours: list[Json], theirs: list[Json]) -> list[tuple[Any, Any]]:
    """An item with no match is set beside one of the other list's, if any is left."""
    pairs = match_items(_bare(ours), _bare(theirs))
    spare = (other for mine, other in pairs if mine is None)
    found = [(mine, next(spare, None) if other is None else other) for mine, other in pairs[: len(ours)]]
    return [*found, *((None, other) for other in spare)]


def _is_prose(field: Field, *values: Json) -> bool:
    """A list of prose counts too. Of a field that may be text or else, the `values` tell which it is."""
    if field.item and not field.is_recursive:
        return _is_prose(field.item, *(item for each in values if isinstance(each, list) for item in each))
    is_text = all(isinstance(each, str | None) for each in values) if values else field.types == {"string"}
    may_be_a_number = field.types & {"integer", "number"}
    return not (field.is_quoted or may_be_a_number) and is_text and any(map(is_free_text, field.options))


def _agree(ours: Json, theirs: Json, field: Field | None) -> bool:
    if same(ours, theirs):
        return True
    if field and field.kind == "decimal":
        with suppress(InvalidOperation):
            return Decimal(str(ours)) == Decimal(str(theirs))
    if field and (kind := _MOMENTS.get(str(field.format).removeprefix("iso-"))):
        with suppress(TypeError, ValueError):
            return bool(kind.fromisoformat(ours) == kind.fromisoformat(theirs))
    # In a choice such as A+, or a time with its offset, a sign matters.
    is_text = isinstance(ours, str) and isinstance(theirs, str) and not (field and (field.choices or field.format))
    return is_text and bool(bare := _bare(ours)) and bare == _bare(theirs)


def _bare(value: Json) -> Json:
    """With each text in one case, and without the spaces and punctuation that do not change what it says."""
    if isinstance(value, dict):
        return {key: _bare(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_bare, value))
    if not isinstance(value, str):
        return value
    text = unicodedata.normalize("NFKC", _BEFORE_A_POWER.sub("^", value)).casefold().translate(_DASHES).strip()
    if _EMAIL.fullmatch(text):
        return text.strip("<>.,;")
    marks, kept, last = {each.start() for each in _PART_OF_A_VALUE.finditer(text)}, [""], -1
    for at, character in enumerate(text):
        kind = unicodedata.category(character)
        if kind[0] in "LNM" or kind in ("Sc", "Sm") or at in marks:  # a vowel's mark belongs to its letter
            is_next_number = at > last + 1 and character.isdecimal() and kept[-1][-1:].isdecimal()
            kept.append(" " * is_next_number + character)
            last = at
    return "".join(kept)
