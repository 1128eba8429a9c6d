"""From an encoder's logits to an answer, with each value's place and each field's probability."""

import math
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

from torch import Tensor

from surefit.base.jsontext import Json, Path, show_path
from surefit.decide.prompt import ABSTENTION
from surefit.encoder.fields import ABSTAINS, TEXT, Field
from surefit.encoder.network import Logits, passage_scores
from surefit.encoder.words import Run, Words
from surefit.exchange import Reply

_FLOOR = -12.0
"""Log-odds under which a passage counts for nothing."""
_IN_A_NAME = {"'A", "A'", "’A", "A’"}
"""The cuts of O'Brien, which is never two values."""
_ENDS, _MOST_RIVALS, _CHUNK = 3, 12, 2048


class Candidate(NamedTuple):
    score: float
    field: int
    first: int
    last: int

    @property
    def run(self) -> Run:
        return self.first, self.last


class _Value(NamedTuple):
    pointed: Candidate
    run: Run
    value: Json
    is_clear: bool
    """If not, its score is 0, which fails the row."""


class _Answer(NamedTuple):
    """For one field."""

    values: list[Json]
    scores: list[float]
    """For each value."""
    score: float
    """That no value is missing."""
    runs: Sequence[Run] = ()


def decode(logits: Logits, words: Words, fields: Sequence[Field]) -> Reply:
    passages = _Passages(logits.tags, words, [field for field in fields if field.is_passage]).answers()
    choices = iter(logits.choices.tolist())
    parts: dict[Path, Json] = {}
    spans, scores, answerable = dict[str, list[int]](), dict[str, float](), 1.0
    for field in fields:
        answer = next(passages) if field.is_passage else _choice(field, [next(choices) for _ in field.answers])
        if field.kind == ABSTAINS:
            if answer.values:
                return Reply(data=dict(ABSTENTION), scores={show_path(()): answer.scores[0]})
            answerable = answer.score
            continue
        paths = [show_path((*field.path, at) if field.is_list else field.path) for at in range(len(answer.values))]
        scores |= {show_path(field.path): answer.score} | dict(zip(paths, answer.scores, strict=True))
        spans |= {path: [words.starts[run[0]], words.ends[run[1]]] for path, run in zip(paths, answer.runs)}  # noqa: B905
        for value in [answer.values] if field.is_list and answer.values else answer.values or field.blank:
            parts[field.path] = [] if value == [] else value  # no two answers share one list
    scores = {path: float(f"{score * answerable ** (1 / len(scores)):.7g}") for path, score in scores.items()}
    return Reply(data=_nested(parts, fields), spans=spans, scores=scores)


def _nested(parts: dict[Path, Json], fields: Sequence[Field]) -> Json:
    if not fields[-1].path:
        return parts.get(())
    data: Json = {}
    for path in (field.path for field in fields if field.path):
        holder = data
        for key in path[:-1]:
            holder = holder.setdefault(key, {})
        if path in parts:
            holder[path[-1]] = parts[path]
    return data


def _choice(field: Field, logits: list[float]) -> _Answer:
    if field.is_list:
        picked = [(option, logit) for option, logit in zip(field.options, logits, strict=True) if logit > 0]
        rest = math.prod(_share([0], [logit]) for logit in logits if logit <= 0)
        return _Answer([option for option, _ in picked], [_share([logit], [0]) for _, logit in picked], rest)
    best = logits.index(max(logits))
    score, values = _share([logits.pop(best)], logits), list(field.answers[best])
    return _Answer(values, [score] * len(values), score)


def _share(ours: Sequence[float], others: Sequence[float]) -> float:
    """The softmax's share for some of the logits."""
    top = max(*ours, *others, -math.inf)
    own = sum(math.exp(logit - top) for logit in ours)
    return own / (own + sum(math.exp(logit - top) for logit in others))


class _Passages:
    """Takes the likeliest passages that share no word, and weighs each against what could have stood instead."""

    def __init__(self, tags: Tensor, words: Words, fields: Sequence[Field]) -> None:
        self._words, self._fields = words, fields
        self._candidates: list[list[Candidate]] = [[] for _ in fields]
        for each in sorted(_candidates(tags, fields), reverse=True) if fields else ():
            field, own = fields[each.field], self._candidates[each.field]
            if field.is_list or len(own) < _MOST_RIVALS:
                own.append(each)
        self._taken: defaultdict[int, list[Candidate]] = defaultdict(list)
        self._chosen: list[list[Candidate]] = [[] for _ in fields]
        likely = [[each for each in own if each.score > 0] for own in self._candidates]
        wanted = (_best_apart(own) if field.is_list else own for field, own in zip(fields, likely, strict=True))
        for each in sorted((each for own in wanted for each in own), reverse=True):
            if (fields[each.field].is_list or not self._chosen[each.field]) and not self._displaced(each):
                self._chosen[each.field].append(each)
                for word in range(each.first, each.last + 1):
                    self._taken[word].append(each)

    def answers(self) -> Iterator[_Answer]:
        """A rival's log-odds are its own, less those of the other passages that it would displace."""
        rivals: defaultdict[Candidate, list[float]] = defaultdict(lambda: [0.0])
        twins: defaultdict[Candidate, list[float]] = defaultdict(list)
        missing: list[list[float]] = [[] for _ in self._fields]
        for field, chosen, candidates in zip(self._fields, self._chosen, self._candidates, strict=True):
            for each in candidates:
                displaced = self._displaced(each) | set(() if field.is_list else chosen)
                gain = each.score - sum(other.score for other in displaced)
                if all(other.field != each.field for other in displaced):
                    missing[each.field].append(gain)
                for other in displaced:
                    is_same = other.field == each.field and self._is_same(each, other)
                    (twins if is_same else rivals)[other].append(gain + other.score)
        for field, chosen, gains in zip(self._fields, self._chosen, missing, strict=True):
            likely = {each.run for each in self._candidates[chosen[0].field] if each.score > 0} if chosen else set()
            found = [self._settled(each, field, likely) for each in sorted(chosen, key=lambda each: each.first)]
            if not field.repeats:
                firsts = {each.value: each for each in reversed(found)}
                found = [each for each in found if not each.is_clear or firsts[each.value] is each]
            scores = [_share(twins[each.pointed], rivals[each.pointed]) * each.is_clear for each in found]
            yield _Answer([each.value for each in found], scores, _share([0], gains), [each.run for each in found])

    def _settled(self, pointed: Candidate, field: Field, likely: Container[Run]) -> _Value:
        """Paris may be a part of London-Paris, so a text is widened only if the model finds the whole likely too."""
        run = self._words.whole(pointed.run, field)
        is_apart = self._displaced(Candidate(0, pointed.field, *run)) <= {pointed}
        is_whole = field.kind != TEXT or run in likely or self._words.cuts(pointed.run, TEXT) <= _IN_A_NAME
        value = self._words.value(run, field) if is_apart and is_whole else None
        if value is None:
            return _Value(pointed, pointed.run, self._words.passage(pointed.run), False)
        return _Value(pointed, run, value, True)

    def _displaced(self, candidate: Candidate) -> set[Candidate]:
        shared, words = self._fields[candidate.field].overlaps, range(candidate.first, candidate.last + 1)
        return {other for word in words for other in self._taken.get(word, ()) if other.field not in shared}

    def _is_same(self, one: Candidate, other: Candidate) -> bool:
        return one == other or self._words.passage(one.run) == self._words.passage(other.run)


def _candidates(tags: Tensor, fields: Sequence[Field]) -> Iterator[Candidate]:
    """For each field and first word, the few best ends. In chunks, so that memory stays small."""
    longest = max(field.longest for field in fields)
    for start in range(0, len(tags), _CHUNK):
        part = tags[start : start + _CHUNK + longest]
        scores, lengths = passage_scores(part, max(min(len(part), longest), _ENDS))[:, :_CHUNK].topk(_ENDS)
        kept = scores > _FLOOR
        found = zip(scores[kept].tolist(), kept.nonzero().tolist(), lengths[kept].tolist(), strict=True)
        for score, (field, first, _), length in found:
            yield Candidate(score, field, start + first, start + first + length)


def _best_apart(candidates: list[Candidate]) -> list[Candidate]:
    """Those that share no word and have the highest sum. The best one first would join two items into one."""
    ending: defaultdict[int, list[Candidate]] = defaultdict(list)
    for each in candidates:
        ending[each.last].append(each)
    best: list[tuple[float, Candidate | None]] = [(0.0, None)]  # for each count of words: the sum, and its last passage
    for word in range(max(ending, default=-1) + 1):
        options = ((best[each.first][0] + each.score, each) for each in ending.get(word, ()))
        best.append(max([best[-1], *options], key=lambda option: option[0]))
    chosen, last = [], best[-1][1]
    while last:
        chosen.append(last)
        last = best[last.first][1]
    return chosen
