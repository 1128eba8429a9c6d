"""Putting a reviewer's value in place of a model's, even where the contract has changed since."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, NamedTuple

from surefit.base.jsontext import Json, Path, Schema, dumps, loads, show
from surefit.base.matching import match_surely
from surefit.base.paths import FieldPath
from surefit.base.problems import Problem, Reason
from surefit.contract import Context, Contract
from surefit.decide.call import CallState
from surefit.decide.judge import Verdict, checked, judge_data
from surefit.decide.steps import Flow
from surefit.exchange.outcome import ANSWER, Attempt, Status
from surefit.schema import field_tree

_MOST_CHANGES = 64
_CHANGED = Problem(Reason.CHANGED, "an earlier correction may no longer apply, so a person must look again")


class Correction(NamedTuple):
    """A reviewer's value for one caller's input under a task."""

    review: int
    value: Json
    schema: Schema
    """The one that it was made under."""
    is_from_other_prompt: bool
    """Whether the reviewer saw the answer to another schema, prompt, list of models or mode."""
    is_suggested: bool = False
    """Whether it was made for the row as it was before, or for another. Only a person may then apply it."""
    was_asked: bool = False
    """Whether the row has stored replies, which tell what the model itself gave."""
    must_ask: bool = False
    """Whether the model's own answer is wanted even at the cost of a request, as for a score."""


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
            # The reviewer may have added, removed, moved or changed items.
            pairs = match_surely(reviewed, answered) if self.gained and isinstance(answered, list) else {}
            twins = {ours: answered[theirs] for ours, theirs in pairs.items()}
            return [inner(item, twins.get(index), (*path, index)) for index, item in enumerate(reviewed)]
        if not isinstance(reviewed, dict):
            return reviewed
        lost = {key for key in reviewed if _field((*path, key)) in self._lost}
        if self.gained and not as_draft:
            self._refuse_guesses(reviewed, answered, lost, path)
        answered = answered if isinstance(answered, dict) else {}
        supplied = {key: child for key, child in answered.items() if self.is_gained((*path, key))}
        kept = (key for key in reviewed if key not in lost)
        return {key: inner(reviewed[key], answered.get(key), (*path, key)) for key in kept} | supplied

    def draft(self, reviewed: Json, answered: Json) -> Json:
        """For a person to check: `merged`, with the reviewer's values where fields seem to be renamed or moved."""
        return self._refilled(reviewed, self.merged(reviewed, answered, as_draft=True), ())

    def _refuse_guesses(self, reviewed: dict[str, Json], answered: Json, lost: set[str], path: Path) -> None:
        own = [field for field in self.gained.values() if _field((*path, field.key)) == field.path]
        if gone := [key for key in reviewed if key in lost and reviewed[key] is not None]:
            was = f"{show(gone[0])}, which was corrected to {show(reviewed[gone[0]])}"
            if own:
                raise Unmergeable(f"this new field may stand for {was}", (*path, own[0].key))
            raise Unmergeable(f"the new field {show(next(iter(self.gained)))} may stand for {was}", path)
        if own and not isinstance(answered, dict):
            raise Unmergeable("no model gave a value for this new field", (*path, own[0].key))

    def _refilled(self, reviewed: Json, draft: Json, path: Path) -> Json:
        """A lost value goes to the gained field of its name, or to the only one. None moves into or out of a list."""
        if isinstance(reviewed, list) and isinstance(draft, list):
            return [
                self._refilled(*pair, (*path, place)) for place, pair in enumerate(zip(reviewed, draft, strict=True))
            ]
        if not (isinstance(reviewed, dict) and isinstance(draft, dict)):
            return draft
        draft = {key: self._refilled(reviewed.get(key), child, (*path, key)) for key, child in draft.items()}
        lost = {steps: value for steps, value in _values(reviewed) if _field((*path, *steps)) in self._lost}
        gained = [steps for steps, _ in _values(draft) if _field((*path, *steps)) in self.gained]
        for steps in gained:
            sources = [each for each in lost if each[-1] == steps[-1] or len(lost) == len(gained) == 1]
            if len(sources) == 1:
                draft = _with(draft, steps, lost[sources[0]])
        return draft


class Correcting:
    """Puts a reviewer's value in place of asking. A model is asked only if the contract has gained fields since."""

    def __init__(self, contract: Contract[Any]) -> None:
        self._contract = contract
        self._change_since = lru_cache(_MOST_CHANGES)(lambda schema: Change(loads(schema), contract.schema))

    def __call__(
        self,
        correction: Correction,
        ask: Callable[[], Flow[Verdict]],
        recall: Callable[[], Flow[Verdict | None]],
        row: CallState,
    ) -> Flow[Verdict]:
        """`recall` gives the model's own answer from stored replies, if they are enough."""
        change, own = self._change_since(dumps(correction.schema)), None
        if correction.must_ask or (change.gained and not correction.is_suggested):
            own = yield from ask()
        elif correction.was_asked:
            own = yield from recall()
        earlier = [attempt for attempt in reversed(row.attempts) if attempt.question.kind == ANSWER.kind]
        drafts: list[Verdict | Attempt] = [own, *earlier] if own and change.gained else []
        answers = [draft.data for draft in drafts if change.supplies(draft)]
        verdict = yield from corrected(correction, change, answers, self._contract, row.context)
        return replace(verdict, status=Status.REVIEWED, own=own)


def corrected(
    correction: Correction, change: Change, answers: Sequence[Json], contract: Contract[Any], context: Context
) -> Flow[Verdict]:
    """The verdict on a correction, with any gained fields from the first of the model's answers that makes it pass."""
    if correction.is_suggested:
        return Verdict((_CHANGED,))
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


def _values(data: dict[str, Json], path: Path = ()) -> Iterator[tuple[Path, Json]]:
    """An object's values, and those of the objects in it."""
    for key, child in data.items():
        yield from _values(child, (*path, key)) if isinstance(child, dict) else [((*path, key), child)]


def _with(data: Json, path: Path, value: Json) -> Json:
    return data | {path[0]: _with(data[path[0]], path[1:], value)} if path else value
