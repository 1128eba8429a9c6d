"""What an encoder is taught of a labelled row: where each value stands, and which choices are right."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from itertools import combinations
from typing import NamedTuple

from surefit.base.jsontext import Json, dumps, loads
from surefit.base.paths import part_at
from surefit.contract.outline import meaning
from surefit.encoder.fields import ABSTAINS, Field
from surefit.encoder.words import COMMA_STYLE, DECIMAL_COMMA, Run, Words
from surefit.exchange.outcome import Example
from surefit.grounding import Sources, Value
from surefit.reader import same

_SHORT = 500  # bytes, which is about one window


class Mentions(NamedTuple):
    """Every place at which one value stands. A label does not say which of them is meant."""

    field: int
    """By its place among the passages."""
    value: Value
    runs: list[Run]


class Target(NamedTuple):
    words: Words
    mentions: list[Mentions]
    choices: list[float]
    """1 for each right answer of each choice, 0 for a wrong one, and -1 where the label does not say."""


def target_of(example: Example, fields: Sequence[Field]) -> Target:
    words, choices = Words(example.text), list[float]()
    abstains = example.expected is None and fields[0].kind == ABSTAINS
    quoted = [
        (number, meaning(value, [{"format": field.kind}]))
        for number, field in enumerate(field for field in fields if field.is_passage)
        for value in _values(example, field)
    ]
    places = Sources([example.text]).offsets(value for _, value in quoted)
    mentions = [Mentions(number, value, [words.run(*each) for each in places[value]]) for number, value in quoted]
    for field in (field for field in fields if not field.is_passage):
        given = [True] * abstains if field.kind == ABSTAINS else _values(example, field)
        for answer in field.answers:
            is_right = any(same(answer[0], each) for each in given) if answer else not given
            choices.append(-1 if abstains and field.kind != ABSTAINS else is_right)
    return Target(words, [each for each in mentions if each.runs], choices)


def _values(example: Example, field: Field) -> list[Json]:
    part = part_at(example.expected, field.path)
    values = part if isinstance(part, list) else [part]
    return [value for value in values if value is not None and (value != "" or not field.is_passage)]


def learned(fields: Sequence[Field], examples: Sequence[Example], may_abstain: bool) -> list[Field]:
    """The fields with the habits that the labels show, after one for abstaining if they teach that."""
    answered = [example for example in examples if example.expected is not None or not may_abstain]
    passages = [field for field in fields if field.is_passage]
    styles, overlaps = [Counter[str]() for _ in passages], [set[int]() for _ in passages]
    longest, restated, cuts = [0] * len(passages), set[int](), [set[str]() for _ in passages]
    for words, mentions, _ in (target_of(example, fields) for example in answered):
        for number, value, runs in mentions:
            longest[number] = max(longest[number], runs[0][1] - runs[0][0] + 1)
            if not isinstance(value, str):
                styles[number][words.meanings(runs[0], passages[number].kind).get(value, "?")] += 1
            if isinstance(value, Decimal) and DECIMAL_COMMA.search(words.passage(runs[0])):
                styles[number][COMMA_STYLE] += 1
            cuts[number] |= min((words.cuts(run, passages[number].kind) for run in runs), key=len)
            if len(runs) > 1:
                restated.add(number)
        for one, other in combinations(mentions, 2):
            if one.field != other.field and all(a <= d and c <= b for a, b in one.runs for c, d in other.runs):
                overlaps[one.field].add(other.field)
                overlaps[other.field].add(one.field)
    found = [Field((), ABSTAINS, options=(True,))] * (len(answered) < len(examples))
    for field in fields:
        blanks = Counter(dumps(_blank(each.expected, field)) for each in answered if not _values(each, field))
        field = replace(field, blank=loads(blanks.most_common(1)[0][0]) if blanks else field.blank)
        if field.is_passage:
            number, lists = passages.index(field), (_values(example, field) for example in answered)
            repeats = any(len(set(values)) < len(values) for values in lists)
            repeats |= bool(styles[number]) and number not in restated  # two equal amounts are two amounts
            field = replace(field, repeats=repeats, overlaps=sorted(overlaps[number]), styles=dict(styles[number]))
            field = replace(field, longest=field.longest + 2 * longest[number], cuts=sorted(cuts[number]))
        found.append(field)
    return found


def most_bytes(examples: Sequence[Example]) -> int:
    """The longest input to answer. A model that never read on past a few sentences finds values in whatever follows."""
    longest = max(len(example.text.encode(errors="replace")) for example in examples)
    return max(4 * longest, _SHORT) if longest <= _SHORT else 0


def _blank(expected: Json, field: Field) -> list[Json]:
    is_there = not field.path or field.path[-1] in (part_at(expected, field.path[:-1]) or ())
    return [part_at(expected, field.path)] * is_there
