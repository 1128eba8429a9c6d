"""Going on with a list that the token limit has cut.

All of it works on replies in the model's own dialect, which is undone only once the answer is whole.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import takewhile
from operator import attrgetter
from typing import NamedTuple

from surefit.base.errors import ParseError
from surefit.base.jsontext import Json, Path, dumps
from surefit.base.paths import FieldPath, entries, part_at
from surefit.base.problems import Problem, Reason, Repair
from surefit.decide import prompt
from surefit.decide.conversation import Turn
from surefit.decide.judge import Verdict, judge, stop_problems
from surefit.decide.rules import LIMIT_GROWTH
from surefit.decide.steps import Flow, Preview
from surefit.exchange import Form, Message, Reply, Stop
from surefit.exchange.outcome import Question
from surefit.reader import read, same

LONGEST, GROWTH = 1_000_000, 10
"""A model that invents items without end is stopped at this many characters, or this many times its input's."""

_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"|["\[\]{},]', re.DOTALL)
_CLOSERS = {"{": "}", "[": "]"}
_FARTHEST_BACK = 100  # items
_WASTE = 0.25  # the share of a reply that may be written again, before an inner list is gone on with


class _OpenList(list[Json]):
    """A list that was cut. Each of its items is whole, but for a last one that is open too."""


class _OpenObject(dict[str, Json]):
    """An object that was cut. Only its last member may be open."""


class _Begun(_OpenObject):
    """An item of which no more is known than the comma before it."""


_OPEN = _OpenList | _OpenObject


class _Seam(NamedTuple):
    """The item from which a list is asked for again."""

    path: Path
    """The list's."""
    anchor: int
    cost: int
    """The characters that are written again."""


class _Mismatch(Exception):
    """A reply does not go on from what was kept."""


def go_on(verdict: Verdict, turn: Turn) -> Flow[Verdict]:
    """A follow-up. A reply that adds items costs no retry, and one that does not fit at the seam costs one."""
    first, model = verdict.attempt, turn.plan.models[turn.rank]
    if (
        not (first and first.reply.stop is Stop.LENGTH)
        or (mode_plan := turn.plan.for_mode(turn.rank, first.mode)).is_trained
    ):
        return verdict
    parse = partial(_parse, form=mode_plan.form, exact=turn.plan.contract.exact)
    kept, limit, misses, size = parse(first.reply)[0], first.max_tokens, 0, len(first.reply.raw)
    longest = max(LONGEST, GROWTH * len(turn.input.text))
    attempt = first
    question, written = Question.about("more", [turn.input.question, turn.rank, first.reply.raw]), size
    while isinstance(kept, _OPEN) and (seam := _find_seam(kept, size)):
        if written > longest or (turn.retries <= 0 and not turn.row.earlier(question)):
            break
        yield Preview(_whole_items(kept), mode_plan.form.restore)
        limit = max(limit, min(limit * LIMIT_GROWTH, model.max_output_tokens))
        request = turn.request(first.mode, limit, Message("user", _request(kept, seam, is_again=misses > 0)))
        if not (answered := (yield from turn.unless_down(turn.ask(question, replace(request, tools=()))))):
            break
        attempt = answered
        if attempt.reply.stop is Stop.REFUSED:
            return Verdict(attempt.problems)
        question = Question.about("more", [question, attempt.reply.raw])
        more, repairs = parse(attempt.reply)
        try:
            joined = _join(kept, more, seam.path, seam.anchor)
            if isinstance(joined, _OPEN) and _extent(joined) <= _extent(kept):
                raise _Mismatch
            kept, size = joined, len(attempt.reply.raw)
            written += size
            turn.row.blame(attempt := replace(attempt, repairs=repairs), attempt.problems)
        except _Mismatch:
            turn.row.blame(attempt, stop_problems(attempt.reply) or (_BAD_SEAM,))
            turn.retries, misses = turn.retries - 1, misses + 1
    if kept is None:
        return verdict
    if isinstance(kept, _OPEN):
        return _unfinished(verdict, kept, mode_plan.form)
    whole = judge(Reply(dumps(kept)), turn.plan.contract, mode_plan.form, None, context=turn.row.context)
    if whole.data is not None:
        whole = yield from turn.judge(whole.data, whole.repairs)
    if whole.problems:
        turn.row.blame(attempt, whole.problems)
    return whole


_BAD_SEAM = Problem(Reason.TRUNCATED, "the reply does not go on from the item at which the list was cut")


def _unfinished(verdict: Verdict, kept: Json, form: Form) -> Verdict:
    """With the whole items as a draft."""
    draft = form.restore(_whole_items(kept))
    lists = [(len(part), path) for path, part in _outer_lists(draft)]
    if not (lists and max(lists)[0]):
        return verdict
    count, path = lists[-1]
    rest = Problem(Reason.TRUNCATED, f"the answer was cut after {count:,} of these items", FieldPath.of(path))
    return replace(verdict, problems=(*verdict.problems, rest), draft=draft)


def _outer_lists(value: Json, path: Path = ()) -> Iterator[tuple[Path, list[Json]]]:
    if isinstance(value, list):
        yield path, value
    elif isinstance(value, dict):
        for key, child in value.items():
            yield from _outer_lists(child, (*path, key))


def _whole_items(value: Json) -> Json:
    if isinstance(value, _OpenObject):
        return {key: _whole_items(child) for key, child in value.items()}
    if not isinstance(value, _OpenList):
        return value
    whole = _whole(value)
    holds_records = len(whole) < len(value) and any(
        each and isinstance(each[0], dict) for _, each in _outer_lists(value[-1])
    )
    return [*whole, _whole_items(value[-1])] if holds_records else whole


def _parse(reply: Reply, form: Form, exact: bool) -> tuple[Json, tuple[Repair, ...]]:
    """What a reply holds, as far as it is whole, and its repairs. None where that is not plain."""
    calls = reply.tool_calls
    if reply.stop not in (Stop.COMPLETE, Stop.LENGTH) or len(calls) > 1 or any(c.name != prompt.ANSWER for c in calls):
        return None, ()
    text, depth, goes_on = calls[0].arguments if calls else reply.text, 0, False
    if reply.stop is Stop.LENGTH:
        text, depth, goes_on = _closed(text)
    with suppress(ParseError):
        data, repairs, *_ = read(text, accepts=lambda _: False, schemas=[form.schema], exact=exact)
        # A reply that closes its JSON just as it is cut has still not ended by itself.
        return (_opened(data, max(depth, 1), goes_on), ()) if reply.stop is Stop.LENGTH else (data, repairs)
    return None, ()


def _closed(text: str) -> tuple[str, int, bool]:
    """A cut text up to its last whole member, with its brackets closed; their number; and whether a comma followed."""
    start = text.rfind("</think>") + 1
    closers, last = "", (0, "")
    for token in _TOKEN.finditer(text, start):
        mark = token[0]
        if mark == '"' and closers:  # a string that never ends
            break
        if mark in _CLOSERS:
            closers = _CLOSERS[mark] + closers
        elif closers and mark == closers[0]:
            closers = closers[1:]
        elif mark != "," or not closers:
            continue
        last = token.start() if mark == "," else token.end(), closers
    return text[: last[0]] + last[1], len(last[1]), text.startswith(",", last[0])


def _opened(value: Json, depth: int, goes_on: bool) -> Json:
    if not depth or not isinstance(value, dict | list):
        return value
    if depth == 1 and goes_on and isinstance(value, list):
        return _OpenList([*value, _Begun()])
    opened = _OpenObject(value) if isinstance(value, dict) else _OpenList(value)
    if value:
        last: Json = next(reversed(value)) if isinstance(value, dict) else -1
        opened[last] = _opened(value[last], depth - 1, goes_on)
    return opened


def _whole(items: list[Json]) -> list[Json]:
    return items[:-1] if items and isinstance(items[-1], _OPEN) else list(items)


def _find_seam(kept: Json, size: int) -> _Seam | None:
    """In the outermost list in which that repeats little of a reply of this size, or else wherever it repeats least."""
    seams = _seams(kept, (), 0)
    return next(
        (seam for seam in seams if seam.cost <= _WASTE * size), min(seams, key=attrgetter("cost"), default=None)
    )


def _seams(node: Json, path: Path, after: int) -> list[_Seam]:
    """One for each list on the way to the last whole item, outermost first. `after` characters follow `node`."""
    anchor = _anchor(node) if isinstance(node, list) else None
    own = [] if anchor is None else [_Seam(path, anchor, after + len(dumps(node[anchor:])))]
    last = [(at, node[at]) for at in range(len(node))[-2:]] if isinstance(node, list) else list(entries(node))
    for step, child in reversed(last):
        if inner := _seams(child, (*path, step), after):
            return own + inner
        after += len(dumps(child))
    return own


def _anchor(items: list[Json]) -> int | None:
    """The last item that a model cannot take for another: it stands once, and is known to differ from the next."""
    whole = _whole(items)
    places = list(range(max(len(whole) - _FARTHEST_BACK, 0), len(whole)))
    if whole and isinstance(items, _OPEN) and (len(whole) == len(items) or _starts(items[-1], whole[-1])):
        places.pop()
    return next((place for place in reversed(places) if whole.count(whole[place]) == 1), None)


def _starts(part: Json, other: Json) -> bool:
    """Whether two values agree as far as both were written."""
    if _Begun in (type(part), type(other)):
        return True
    if isinstance(part, dict) and isinstance(other, dict) and _OpenObject in (type(part), type(other)):
        lacking = (
            each.keys() - rest.keys() for each, rest in ((part, other), (other, part)) if not isinstance(rest, _OPEN)
        )
        return not any(lacking) and all(_starts(part[key], other[key]) for key in part.keys() & other.keys())
    if isinstance(part, list) and isinstance(other, list) and _OpenList in (type(part), type(other)):
        may_be_as_long = len(part) == len(other) or isinstance(min(part, other, key=len), _OPEN)
        return may_be_as_long and all(map(_starts, part, other))
    return bool(same(part, other))


def _request(kept: Json, seam: _Seam, is_again: bool) -> str:
    name = f"the list {FieldPath.of(seam.path).field}" if seam.path else "the list"
    lines = [
        f"The token limit cut your answer. It is kept up to this item of {name}, its number {seam.anchor + 1}:",
        dumps(part_at(kept, seam.path)[seam.anchor]),
        f"Reply again in the same format, but start {name} with exactly this item and go on from there to the end. "
        "Leave out the items before it.",
    ]
    for place, step in enumerate(seam.path):
        if isinstance(step, str):
            for path, _ in _outer_lists(_before(part_at(kept, seam.path[:place]), step), seam.path[:place]):
                holder = " of that item" * (int in map(type, path))
                lines.append(f"The list {FieldPath.of(path).field}{holder} is kept whole: leave it empty.")
        else:
            known = _heading(part_at(kept, seam.path[: place + 1]))
            outer = FieldPath.of(seam.path[:place]).field or "the outer list"
            lines.append(f"Start {outer} with the item that holds it, which has {dumps(known)}.")
    if is_again:
        lines.append("Your last reply did not start with this item, or left out or changed the one after it.")
    return "\n".join(lines)


def _extent(value: Json) -> list[int]:
    """How far a value has got: the size of each container on the way to its last part."""
    if not (value and isinstance(value, dict | list)):
        return []
    return [len(value), *_extent(value[-1] if isinstance(value, list) else next(reversed(value.values())))]


def _join(kept: Json, more: Json, path: Path, anchor: int) -> Json:
    """What was kept up to the seam, and the new reply from there on."""
    if isinstance(more, dict) != isinstance(kept, dict) or isinstance(more, list) != isinstance(kept, list):
        raise _Mismatch
    if not path:
        return _join_items(kept, more, anchor)
    step, rest = path[0], path[1:]
    if isinstance(step, int):
        return _join_holder(kept, more, step, rest, anchor)
    if step not in more:
        raise _Mismatch
    before = _before(kept, step)
    after = {key: child for key, child in more.items() if key not in before and key != step}
    if isinstance(more, _OPEN) and (last := next(reversed(more))) != step and last not in after:
        raise _Mismatch
    inner = {step: _join(kept[step], more[step], rest, anchor)}
    return type(more)(before | (after | inner if isinstance(inner[step], _OPEN) else inner | after))


def _before(members: dict[str, Json], key: str) -> dict[str, Json]:
    return dict(takewhile(lambda member: member[0] != key, members.items()))


def _join_holder(kept: list[Json], more: list[Json], index: int, path: Path, anchor: int) -> Json:
    """For a list whose item at `index` holds the seam. Its heading must come again, and so must what followed it."""
    whole, cut, following = kept[:index], kept[index], _OpenList(kept[index + 1 :])
    known, found = _heading(cut), []
    for again, item in enumerate(more[: index + 1]):
        is_it = all(same(part_at(item, (key,)), child) for key, child in known.items())
        if is_it and same(whole[index - again :], more[:again]) and _starts(following, type(more)(more[again + 1 :])):
            with suppress(_Mismatch):
                found.append(type(more)([*whole, _join(cut, item, path, anchor), *more[again + 1 :]]))
    if len(found) != 1:
        raise _Mismatch
    return found[0]


def _heading(item: Json) -> dict[str, Json]:
    """The plain fields that an item starts with."""
    members = item.items() if isinstance(item, dict) else ()
    return dict(takewhile(lambda member: not isinstance(member[1], dict | list), members))


def _join_items(kept: list[Json], more: list[Json], anchor: int) -> Json:
    """The reply may start before the anchor, but from its start it must repeat all that was kept, the cut item too."""
    whole = _whole(kept)
    # In a list with no repeats, the item after the anchor is as good as it.
    is_next = len(whole) == anchor + 2 and more[:1] == whole[-1:]
    has_no_repeats = is_next and len(set(map(dumps, whole + more[1:]))) == len(whole) + len(more[1:])
    given = len(_whole(more))
    for start in range(anchor + has_no_repeats, max(len(whole) - given, 0) - 1, -1):
        overlap = len(whole) - start
        is_long_enough = len(more) + isinstance(more, _OPEN) >= len(kept) - start
        if is_long_enough and all(
            _starts(kept[start + at], more[at]) for at in range(min(len(kept) - start, len(more)))
        ):
            return type(more)([*whole, *more[overlap:]])
    raise _Mismatch
