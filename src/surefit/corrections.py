"""Carrying a reviewer's value over to a contract that has changed since."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from surefit.base.jsontext import Json, Path, Schema, dumps, show
from surefit.base.paths import FieldPath
from surefit.base.problems import Problem, Reason
from surefit.contract import Context, Contract
from surefit.decide.call import RowState
from surefit.decide.judge import Verdict, checked, judge_data
from surefit.decide.steps import Flow
from surefit.exchange.outcome import ANSWER, Attempt, Status
from surefit.schema import field_tree


class Correction(NamedTuple):
    """A reviewer's value for an input under a task."""

    review: int
    value: Json
    schema: Schema
    """The one that it was made under."""
    is_from_other_prompt: bool
    """Whether the reviewer saw the answer to another schema, prompt, list of models or mode."""


class Unmergeable(Exception):
    """The correction cannot be carried over without a guess, so a person must look again."""

    def __init__(self, message: str, path: Path) -> None:
        self.problem = Problem(Reason.SCHEMA, message, path)


class Change:
    """The fields that a contract has gained and lost, by paths such as `items[].price`."""

    def __init__(self, then: Schema, now: Schema) -> None:
        old, new = ({field.path: field for field in field_tree(each).walk() if field.key} for each in (then, now))
        self.gained = {path: field for path, field in new.items() if path not in old}
        self._lost = {path: field for path, field in old.items() if path not in new}

    def is_gained(self, path: Path) -> bool:
        return any(_field(path[:length]) in self.gained for length in range(1, len(path) + 1))

    def supplies(self, draft: Verdict | Attempt) -> bool:
        """An answer that failed only in the reviewer's fields still supplies the rest."""
        return draft.data is not None and not any(self.is_gained(each.path.steps) for each in draft.problems)

    def merged(self, reviewed: Json, answered: Json, path: Path = (), *, as_draft: bool = False) -> Json:
        """The reviewer's value, less the lost fields and with the gained ones from the model's answer.

        Where that takes a guess it is `Unmergeable`, but a draft is made all the same.
        """
        inner = partial(self.merged, as_draft=as_draft)
        if isinstance(reviewed, list):
            twins = _twins(reviewed, answered if isinstance(answered, list) else [])
            return [inner(item, twins.get(index), (*path, index)) for index, item in enumerate(reviewed)]
        if not isinstance(reviewed, dict):
            return reviewed
        lost = {key: self._lost[_field((*path, key))] for key in reviewed if _field((*path, key)) in self._lost}
        for field in () if as_draft else self.gained.values():
            if _field((*path, field.key)) != field.path:
                continue
            if renamed := [key for key, old in lost.items() if reviewed[key] is not None and old.types & field.types]:
                was = f"{show(renamed[0])}, which was corrected to {show(reviewed[renamed[0]])}"
                raise Unmergeable(f"this new field may stand for {was}", (*path, field.key))
            if not isinstance(answered, dict) and field.keyword("default") not in (None, "", [], {}):
                raise Unmergeable("no model gave a value for this new field", (*path, field.key))
        answered = answered if isinstance(answered, dict) else {}
        supplied = {key: child for key, child in answered.items() if self.is_gained((*path, key))}
        kept = (key for key in reviewed if key not in lost)
        return {key: inner(reviewed[key], answered.get(key), (*path, key)) for key in kept} | supplied


class Correcting:
    """Puts a reviewer's value in place of asking. A model is asked only if the contract has gained fields since."""

    def __init__(self, contract: Contract[Any]) -> None:
        self._contract = contract
        self._changes: dict[str, Change] = {}

    def __call__(self, correction: Correction, ask: Callable[[], Flow[Verdict]], row: RowState) -> Flow[Verdict]:
        if (key := dumps(correction.schema)) not in self._changes:
            self._changes[key] = Change(correction.schema, self._contract.schema)
        change, answers = self._changes[key], []
        if change.gained:
            asked = yield from ask()
            earlier = [attempt for attempt in reversed(row.attempts) if attempt.question.kind == ANSWER.kind]
            drafts: list[Verdict | Attempt] = [asked, *earlier]
            answers = [draft.data for draft in drafts if change.supplies(draft)]
        else:
            for stored in row.earlier(ANSWER):
                row.restore(stored)
        verdict = yield from corrected(correction, change, answers, self._contract, row.context)
        return replace(verdict, status=Status.REVIEWED)


def corrected(
    correction: Correction, change: Change, answers: Sequence[Json], contract: Contract[Any], context: Context
) -> Flow[Verdict]:
    """The verdict on a correction, with any gained fields from the first of the model's answers that makes it pass."""
    failures = []
    for answer in [*answers, None]:
        try:
            data = contract.reread(change.merged(correction.value, answer))
        except Unmergeable as error:
            failures.append(Verdict((error.problem,)))
            continue
        verdict = yield from checked(judge_data(data, contract, None, context=context), contract, context)
        if not verdict.problems:
            return verdict
        failures.append(verdict)
    return min(failures, key=lambda verdict: len(verdict.problems))


def _field(path: Path) -> str:
    return FieldPath.of(path).field


def _twins(reviewed: list[Json], answered: list[Json]) -> dict[int, Json]:
    """The model's item for each of the reviewer's, who may have added, removed, moved or changed some.

    Two items are one if most of their values agree, or half where the lists are as long and they share a place.
    """
    pairs = []
    for mine, item in enumerate(reviewed):
        values = {key: child for key, child in item.items() if child is not None} if isinstance(item, dict) else {}
        for theirs, other in enumerate(answered if values else ()):
            share = sum(other.get(key) == values[key] for key in values) / len(values) if isinstance(other, dict) else 0
            if share > 0.5 or (share == 0.5 and mine == theirs and len(reviewed) == len(answered)):
                pairs.append((-share, abs(mine - theirs), mine, theirs))
    places: dict[int, int] = {}
    for *_, mine, theirs in sorted(pairs):
        if mine not in places and theirs not in places.values():
            places[mine] = theirs
    return {mine: answered[theirs] for mine, theirs in places.items()}
