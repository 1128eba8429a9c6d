"""Asking again for only the parts of a large answer that fail."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from surefit.base.errors import ContractError
from surefit.base.jsontext import Json, Path, Schema, dumps, sha256, show, show_path
from surefit.base.paths import entries, leaves, part_at
from surefit.base.problems import Code, Problem, Reason
from surefit.contract import Contract
from surefit.decide import prompt
from surefit.decide.conversation import Conversation, Turn
from surefit.decide.inputs import Input, Passage
from surefit.decide.judge import Verdict
from surefit.decide.plan import CallPlan
from surefit.decide.steps import Flow
from surefit.exchange import Message, Mode
from surefit.exchange.outcome import Question
from surefit.schema import Field, resolve, schema_at, with_definitions

LARGE = 1500
"""Characters of JSON. A shorter answer is asked for whole, which costs little and lets the model rethink it."""
MOST_PARTS = 40
"""In one request, since providers limit the size of a schema."""

_ITEM = 1000  # characters; of a longer item, only the inner item that fails is asked for
_PATCHABLE = (Reason.SCHEMA, Reason.CHECK, Reason.UNGROUNDED)
_FINAL = (Reason.REFUSED, Reason.INPUT_TOO_LONG)
_TAKEN_OUT = object()
_IN_THE_INPUT = "- you gave null for it, but its words stand in the input. Give null again only if it is no such item"
_ANOTHER_ITEM = "- you gave a copy of another item for it. Give this item, and change only what is wrong in it"

_Parts = Mapping[Path, Sequence[Problem]]


def patch(verdict: Verdict, turn: Turn) -> Flow[Verdict]:
    """A follow-up. Each round takes one retry, and the merged value is judged whole."""
    round = 0
    objections: dict[str, str] = {}  # to the patches that were not taken, by the JSON of the item
    while parts := failing_parts(verdict, has_whole=turn.narrow is None):
        round += 1
        state = [turn.input.question, turn.rank, round, sha256(verdict.data)]
        groups = {Question.about("patch", [*state, list(group)]): group for group in _groups(parts)}
        if turn.retries <= 0 and not all(map(turn.row.earlier, groups)):
            break
        try:
            flows = [
                _conversation(verdict.data, group, objections, asked, turn).flow(turn.rank)
                for asked, group in groups.items()
            ]
        except ContractError:  # as for a model that was trained for the one contract
            break
        turn.retries -= 1
        if (answers := (yield from turn.together(flows))) is None:
            break
        if final := [problem for each in answers for problem in each.problems if problem.reason in _FINAL]:
            return replace(verdict, problems=(*final[:1], *verdict.problems), draft=verdict.data, attempt=None)
        repairs = (*verdict.repairs, *(repair for each in answers for repair in each.repairs))
        verdict = yield from turn.judge(_patched(verdict, list(groups.values()), answers, objections, turn), repairs)
    return verdict


def failing_parts(verdict: Verdict, has_whole: bool = True) -> dict[Path, list[Problem]]:
    """The parts to ask for again, each with its problems. Empty where the answer is better asked whole.

    One that was merged from the parts of a long input has no whole to ask for.
    """
    if not verdict.problems or any(each.reason not in _PATCHABLE for each in verdict.problems):
        return {}
    if (size := len(dumps(data := verdict.data))) < LARGE and has_whole:
        return {}
    sizes: dict[Path, int] = {}
    found = [(_part_of(problem, data, sizes), problem) for problem in verdict.problems]
    paths, parts = {path for path, _ in found}, defaultdict(list)
    for path, problem in found:
        outermost = next(path[:length] for length in range(len(path) + 1) if path[:length] in paths)
        parts[outermost].append(problem)
    is_few = sum(len(dumps([_key(path), part_at(data, path)])) for path in parts) <= size / 2
    return parts if (is_few if has_whole else () not in parts) and len(set(map(_key, parts))) == len(parts) else {}


def _part_of(problem: Problem, data: Json, sizes: dict[Path, int]) -> Path:
    """The list item that holds a problem, or else its field. The root stands for a place that the answer lacks."""
    path = problem.path.steps[:-1] if problem.code == Code.UNKNOWN_KEY else problem.path.steps
    items = [path[: place + 1] for place, step in enumerate(path) if isinstance(step, int)]
    for item in items:
        if sizes.setdefault(item, sizes.get(item) or len(dumps(part_at(data, item)))) <= _ITEM:
            break
    path = item if items else path
    holder = part_at(data, path[:-1])
    if path and isinstance(path[-1], int):
        return path if isinstance(holder, list) and 0 <= path[-1] < len(holder) else ()
    return path if isinstance(holder, dict) else ()


def _groups(parts: _Parts) -> Iterator[_Parts]:
    waiting = iter(parts.items())
    while group := dict(islice(waiting, MOST_PARTS)):
        yield group


def _key(path: Path) -> str:
    return ".".join(map(str, path))


def _conversation(
    data: Json, parts: _Parts, objections: Mapping[str, str], question: Question, turn: Turn
) -> Conversation:
    whole, model = turn.plan, turn.plan.models[turn.rank]
    outline = whole.contract.outline
    properties = {_key(path): _schema(outline, data, path) for path in parts}
    schema = {"type": "object", "properties": properties, "required": [*properties], "additionalProperties": False}
    contract = whole.contract.for_part(with_definitions(schema, outline))
    words = _request(data, parts, objections, outline)
    limit = 512 + len(words.encode(errors="replace")) + model.thinking_tokens
    if any(part_at(data, path) is None for path in parts):  # nothing tells how long a missing part is
        limit = max([limit, *(each.max_tokens for each in turn.steps[-1:])])
    plan = CallPlan(
        contract,
        [model] * (turn.rank + 1),
        instructions=whole.instructions,
        retries=0,
        max_tokens=min(limit, model.max_output_tokens),
        mode=None if whole.mode == Mode.AGENT else whole.mode,
    )
    shown = (
        turn.narrow(list(parts))
        if turn.narrow
        else replace(turn.input, passages=tuple(map(Passage, turn.sources.texts)))
    )
    messages = (*shown.messages, *prompt.retried(turn.steps, None, Mode.PROMPT), Message("user", words))
    return Conversation(plan, Input(messages, shown.passages, shown.scans, question=question), turn.row)


def _schema(outline: Schema, data: Json, path: Path) -> Schema:
    node = schema_at(outline, data, path)
    return {"anyOf": [node, {"type": "null"}]} if _may_be_taken_out(outline, data, path) else node


def _may_be_taken_out(outline: Schema, data: Json, path: Path) -> bool:
    """Not an item whose place has a meaning, as in a tuple, nor one for which null is a value."""
    if not isinstance(path[-1], int) or "prefixItems" in resolve(schema_at(outline, data, path[:-1]), outline):
        return False
    return not Field(schema_at(outline, data, path), outline).nullable


def _request(data: Json, parts: _Parts, objections: Mapping[str, str], outline: Schema) -> str:
    lines = ["You have answered this already, and only these parts of your answer were not accepted."]
    for path, problems in parts.items():
        given = part_at(data, path)
        lines.append(f"{dumps(_key(path))} was {show(given, 4 * _ITEM)}")
        if isinstance(index := path[-1], int) and index and not (given and isinstance(given, dict)):
            lines[-1] += f", after the item {show(part_at(data, path[:-1])[index - 1], _ITEM)}"
        lines += filter(None, [prompt.list_problems(problems), objections.get(dumps(given))])
    lines.append("Reply with one JSON object that has these keys and no others, each with its whole corrected part.")
    if any(_may_be_taken_out(outline, data, path) for path in parts):
        lines.append("Give null only for an item that is not in the input at all: that takes it out.")
    return "\n".join(lines)


def _patched(
    verdict: Verdict, groups: Sequence[_Parts], answers: Sequence[Verdict], objections: dict[str, str], turn: Turn
) -> Json:
    """A patch that would lose an item of the input is left out, and added to `objections`. A second null is taken."""
    contract, data, changes, told = turn.plan.contract, verdict.data, {}, dict(objections)
    for parts, answer in zip(groups, answers, strict=True):
        if answer.problems and _is_whole(answer.data, data, contract):
            return answer.data
        for path in parts if isinstance(answer.data, dict) else ():
            if _key(path) not in answer.data:
                continue
            part, old = answer.data[_key(path)], dumps(part_at(data, path))
            is_out = part is None and _may_be_taken_out(contract.outline, data, path)
            if is_out and told.get(old) != _IN_THE_INPUT and _stands(verdict, path, parts[path]):
                objections[old] = _IN_THE_INPUT
            elif _is_another_item(part, data, path, parts[path]):
                objections[old] = _ANOTHER_ITEM
            else:
                changes[path] = _TAKEN_OUT if is_out else part
    return _changed(data, changes)


def _stands(verdict: Verdict, path: Path, problems: Sequence[Problem]) -> bool:
    """Whether an item has words of the input, and only its form is at fault."""
    texts = (at for at, leaf in leaves(part_at(verdict.data, path), path) if isinstance(leaf, str))
    return all(each.reason is Reason.SCHEMA for each in problems) and any(
        show_path(at) in verdict.spans for at in texts
    )


def _is_another_item(part: Json, data: Json, path: Path, problems: Sequence[Problem]) -> bool:
    """Whether a patch has changed an item's good fields into those of another item, as by miscounting."""
    old, items = part_at(data, path), part_at(data, path[:-1])
    if not (isinstance(old, dict) and isinstance(part, dict) and isinstance(items, list)):
        return False
    failing = {step for each in problems for step in each.path.steps[len(path) : len(path) + 1]}
    return any(part.get(key) != old[key] for key in old.keys() - failing) and part in items


def _is_whole(given: Json, data: Json, contract: Contract[Any]) -> bool:
    """Whether a model that no decoder holds has given all of its answer again."""
    return contract.fits(given) and len(dumps(given)) >= 0.9 * len(dumps(data))


def _changed(value: Json, changes: Mapping[Path, Json]) -> Json:
    """Each container is copied once, however many of its parts change."""
    if () in changes or not changes:
        return changes.get((), value)
    below: defaultdict[str | int, dict[Path, Json]] = defaultdict(dict)
    for path, part in changes.items():
        below[path[0]][path[1:]] = part
    children = dict(entries(value))
    children |= {step: _changed(children.get(step), inner) for step, inner in below.items()}
    return children if isinstance(value, dict) else [each for each in children.values() if each is not _TAKEN_OUT]
