"""What hints that a field is wrong: the model's odds, the labels' vocabulary, and further samples."""

import math
import re
import zlib
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple, Self

from surefit.base.errors import ParseError
from surefit.base.jsontext import Json, Path, show_path
from surefit.base.paths import FieldPath
from surefit.base.wording import UNSPACED
from surefit.exchange.messages import Reply, Token
from surefit.exchange.outcome import Example
from surefit.reader import locate, read, same

Fields = dict[Path, Json]


def fields_of(data: Json, path: Path = ()) -> Fields:
    """Each leaf, and each list after its items: a list is wrong when it lacks one."""
    if isinstance(data, dict) and data:
        return {at: leaf for key, child in data.items() for at, leaf in fields_of(child, (*path, key)).items()}
    items = enumerate(data) if isinstance(data, list) else ()
    return {at: leaf for index, item in items for at, leaf in fields_of(item, (*path, index)).items()} | {path: data}


def kind_of(path: Path) -> str:
    """`items[].price`: what the fields of all items and all rows have in common."""
    return FieldPath.of(path).field or "(value)"


class Odds(NamedTuple):
    """Of a run of tokens, as log-probabilities."""

    alone: float = 0.0
    against_rivals: float = 0.0
    """If each token had only its likeliest rival to beat."""


class FieldOdds(NamedTuple):
    value: Odds | None
    """None for a field that the reply leaves out."""
    lead: Odds
    """The tokens since the value before: the key, or for a field that is left out, what stands in its place."""


def spellings(reply: Reply, data: Json) -> dict[Path, FieldOdds]:
    """For each field of `data`, which was read from a reply that has tokens."""
    places, (start, end) = _places(reply, data)
    tokens = _Tokens(reply.raw, reply.tokens)
    fields = fields_of(data)
    found: dict[Path, FieldOdds] = {}
    leads: dict[Path, Odds] = {}
    passed = tokens.at(start)
    runs = {path: _run(tokens, places[path], value) for path, value in fields.items() if path in places}
    for path, (first, last) in sorted(runs.items(), key=lambda item: item[1]):
        leads[path] = tokens.odds(passed, first)
        passed = max(passed, last)
    following = tokens.odds(passed, tokens.at(end - 1) + 1)
    for path in reversed(fields):
        following = leads.get(path, following)
        found[path] = FieldOdds(tokens.odds(*runs[path]) if path in runs else None, following)
    return found


class _Tokens:
    """A reply's tokens, by offsets in characters. In Chinese, a character may take several."""

    def __init__(self, text: str, tokens: Sequence[Token]) -> None:
        self._bytes = [0, *accumulate(len(char.encode(errors="surrogatepass")) for char in text)]
        self._ends = list(accumulate(token.size for token in tokens))
        self._alone = [0.0, *accumulate(max(token.logprob, -50.0) for token in tokens)]
        self._against = [0.0, *accumulate(map(_against_rival, tokens))]

    def at(self, offset: int, shift: int = 0) -> int:
        """The index of the token in which a character starts, or the byte that lies `shift` from there."""
        return min(bisect_right(self._ends, self._bytes[offset] + shift), len(self._ends) - 1)

    def odds(self, first: int, last: int) -> Odds:
        last = max(first, last)
        return Odds(self._alone[last] - self._alone[first], self._against[last] - self._against[first])


def _against_rival(token: Token) -> float:
    return token.logprob if token.rival is None else -math.log1p(math.exp(min(token.rival - token.logprob, 50.0)))


def _run(tokens: _Tokens, place: tuple[int, int], value: Json) -> tuple[int, int]:
    """The tokens that decide a value. For a list, that is its closing; a number ends only with what follows it."""
    start, end = place
    last = tokens.at(end, 0 if type(value) not in (str, list, dict, bool, type(None)) else -1)
    return last if isinstance(value, list) and value else tokens.at(start), last + 1


def _places(reply: Reply, data: Json) -> tuple[dict[Path, tuple[int, int]], tuple[int, int]]:
    """Where in `reply.raw` each field of `data` stands, and where the whole answer does."""
    text = reply.tool_calls[0].arguments if reply.tool_calls else reply.text
    shift = reply.raw.index(text, len(reply.text)) if reply.tool_calls else 0
    try:
        reading = read(text, accepts=lambda written: same(written, data), exact=True)
    except ParseError:  # it took the contract to tell the answer from the rest, so each field answers for all
        return dict.fromkeys(fields_of(data), (0, len(reply.raw))), (0, len(reply.raw))
    located = locate(text, reading)
    places = {}
    for path, written in _aligned(data, (), reading.data, ()):
        start, end = located.get(written, located[()])
        places[path] = start + shift, end + shift
    return places, (reading.start + shift, reading.end + shift)


def _aligned(data: Json, path: Path, written: Json, at: Path) -> Iterator[tuple[Path, Path]]:
    """The path of each part of `data` beside the path under which it was written, in whatever dialect."""
    if isinstance(written, dict) and not at and len(written) == 1 and not _shares_keys(data, written):
        [(wrapper, inner)] = written.items()
        yield from _aligned(data, path, inner, (wrapper,))
        return
    yield path, at
    if isinstance(data, dict) and isinstance(written, dict):
        members = _entries(written, data) | {key: ((key,), value) for key, value in written.items()}
        for key in data.keys() & members.keys():
            steps, value = members[key]
            yield from _aligned(data[key], (*path, key), value, (*at, *steps))
    elif isinstance(data, list) and isinstance(written, list):
        for index, (item, value) in enumerate(zip(data, written, strict=False)):
            yield from _aligned(item, (*path, index), value, (*at, index))
    else:  # a leaf, or a container that was written inside a string
        yield from ((inner, at) for inner in fields_of(data, path))


def _shares_keys(data: Json, written: dict[str, Json]) -> bool:
    return isinstance(data, dict) and not data.keys().isdisjoint(written.keys() | _entries(written, data).keys())


def _entries(written: dict[str, Json], data: dict[str, Json]) -> dict[str, tuple[Path, Json]]:
    """The members that a dialect without open objects spells as a list of keys and values."""
    return {
        pair["key"]: ((name, index, "value"), pair["value"])
        for name, pairs in written.items()
        if name not in data and isinstance(pairs, list)
        for index, pair in enumerate(pairs)
        if isinstance(pair, dict) and pair.keys() == {"key", "value"} and isinstance(pair["key"], str)
    }


OUTSIDE = ""
"""In place of a field's kind, for a word of an input that is in no value."""

_WORD = re.compile(rf"(?=\w)[{UNSPACED}]|[^\W_{UNSPACED}]+")


def words_of(value: Json) -> list[str]:
    """In a script without spaces, each character is a word."""
    return [] if value is None or isinstance(value, dict | list | bool) else _WORD.findall(str(value).casefold())


@dataclass(frozen=True)
class Vocabulary:
    counts: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    """By checksum, so that a calibration's file does not spell out users' data: the rows that have it in each field."""
    ignored: "Vocabulary | None" = None

    @classmethod
    def of(cls, rows: Iterable[Example]) -> "Vocabulary":
        counts: dict[str, Counter[str]] = {}
        for row in rows:
            values = [(kind_of(path), words_of(value)) for path, value in fields_of(row.expected).items()]
            inside = {word for _, words in values for word in words}
            seen = {(_key(word), OUTSIDE) for word in words_of(row.text) if word not in inside}
            seen |= {(_key(word), kind) for kind, words in values for word in words}
            seen |= {(_key(*words, "="), kind) for kind, words in values if words}
            for key, kind in sorted(seen):
                counts.setdefault(key, Counter())[kind] += 1
        return cls({key: dict(kinds) for key, kinds in counts.items()})

    def __add__(self, other: "Vocabulary") -> "Vocabulary":
        ours, theirs = self.counts, other.counts
        return Vocabulary({key: dict(Counter(ours.get(key)) + Counter(theirs.get(key))) for key in {**ours, **theirs}})

    def without(self, row: Example) -> "Vocabulary":
        """As a new input will find it: a row must not vouch for itself."""
        return Vocabulary(self.counts, Vocabulary.of([row]))

    def of_word(self, word: str) -> dict[str, int]:
        return self._kinds(_key(word))

    def of_value(self, words: list[str]) -> dict[str, int]:
        return self._kinds(_key(*words, "="))

    def _kinds(self, key: str) -> dict[str, int]:
        own = self.ignored.counts.get(key, {}) if self.ignored else {}
        return {kind: left for kind, count in self.counts.get(key, {}).items() if (left := count - own.get(kind, 0))}


def _key(*words: str) -> str:
    return f"{zlib.crc32(' '.join(words).encode(errors='replace')):08x}"


@dataclass(frozen=True)
class Evidence:
    """A valid answer, with all that its confidence may depend on."""

    data: Json
    reply: Reply
    text: str
    """The input."""
    readings: Sequence[Json] = ()
    """The data of each further reading; None for one that failed."""
    opposed: Sequence[Path] | None = None
    """Where a second model differs, with () for the whole answer. None if none was asked."""

    @classmethod
    def of(cls, data: Json, reply: Reply, texts: Sequence[str], readings: Sequence[Json], keys: Sequence[str]) -> Self:
        """With null for each of the contract's `keys` that was left out, since that too can be wrong."""

        def whole(data: Json) -> Json:
            return dict.fromkeys(keys) | data if isinstance(data, dict) else data

        return cls(whole(data), reply, "\n".join(texts), [whole(reading) for reading in readings])

    @cached_property
    def fields(self) -> Fields:
        return fields_of(self.data)


class MarkedAnswer(NamedTuple):
    answer: Evidence
    wrong: Sequence[Path]
    """Where it differs from its label."""


class MarkedRow(NamedTuple):
    """A labelled row. Models go by their place in the list."""

    label: Example
    answers: dict[int, MarkedAnswer]
    """The valid ones."""
    ended_by: set[int]
    """The models that refused, after which a call goes no further."""


Signals = dict[str, float]


def signals_of(answer: Evidence, vocabulary: Vocabulary, logprobs: bool) -> dict[Path, Signals]:
    """For each field. A signal that is left out is zero."""
    sources = [_from_words(answer, vocabulary)]
    if logprobs and answer.reply.tokens:
        sources.append(_from_tokens(spellings(answer.reply, answer.data)))
    elif logprobs and answer.reply.scores:
        sources.append(_from_scores(answer))
    if answer.readings:
        sources.append(_from_readings(answer))
    if answer.opposed is not None:
        sources.append(_from_opinion(answer.fields, answer.opposed))
    found: dict[Path, Signals] = {}
    for path, value in answer.fields.items():
        is_empty = _is_empty(value)
        found[path] = {"empty": float(is_empty), f"{'empty' if is_empty else 'given'}:{kind_of(path)}": 1.0}
        for source in sources:
            found[path] |= source[path]
    return found


def _is_empty(value: Json) -> bool:
    return value is None or (isinstance(value, str | list | dict) and not value)


def _from_tokens(spelt: dict[Path, FieldOdds]) -> dict[Path, Signals]:
    written = [each for each in spelt.values() if each.value]
    row = _doubt(sum(each.value.alone + each.lead.alone for each in written if each.value))
    return {
        path: {"row_doubt": row}
        | (
            {"doubt": _doubt(value.alone), "rivalry": _doubt(value.against_rivals), "key_doubt": _doubt(lead.alone)}
            if value
            else {"left_out": 1.0, "gap_doubt": _doubt(lead.alone)}
        )
        for path, (value, lead) in spelt.items()
    }


def _from_scores(answer: Evidence) -> dict[Path, Signals]:
    scores = answer.reply.scores
    logs = {path: math.log(max(scores.get(show_path(path), 1.0), 1e-9)) for path in answer.fields}
    return {path: {"odds_against": _doubt(log)} for path, log in logs.items()}


def _doubt(logprob: float) -> float:
    """The odds against, on a scale from 0 for certain to about 1 for even. Models are sure to many digits."""
    surprise = min(max(-logprob, 1e-6), 10.0)
    return 1 + math.log(math.expm1(surprise)) / math.log(1e6)


def _from_readings(answer: Evidence) -> dict[Path, Signals]:
    others = [fields_of(reading) for reading in answer.readings]

    def differs(path: Path, other: Fields) -> bool:
        ours, theirs = answer.fields[path], other.get(path)
        if isinstance(ours, list) and isinstance(theirs, list):
            return len(ours) != len(theirs)
        return not same(ours, theirs)

    row = sum(not same(reading, answer.data) for reading in answer.readings) / len(others)
    return {
        path: {"disputed": sum(differs(path, other) for other in others) / len(others), "row_disputed": row}
        for path in answer.fields
    }


def _from_opinion(fields: Fields, opposed: Sequence[Path]) -> dict[Path, Signals]:
    touched = {path: any(path[: len(at)] == at[: len(path)] for at in opposed) for path in fields}
    return {
        path: {"opposed": float(is_touched), "row_opposed": float(bool(opposed))}
        for path, is_touched in touched.items()
    }


def _from_words(answer: Evidence, vocabulary: Vocabulary) -> dict[Path, Signals]:
    text = words_of(answer.text)
    values = {path: words_of(value) for path, value in answer.fields.items()}
    uncovered = {word: vocabulary.of_word(word) for word in set(text).difference(*values.values())}
    stray = {word for word, kinds in uncovered.items() if OUTSIDE not in kinds}
    missed = {kind for word in stray for kind in uncovered[word]}
    repeats = Counter(map(tuple, values.values()))
    starts: dict[str, list[int]] = {}
    for index, word in enumerate(text):
        starts.setdefault(word, []).append(index)

    found: dict[Path, Signals] = {}
    for path, words in values.items():
        kind = kind_of(path)
        found[path] = signals = {"stray_words": min(len(stray), 3) / 3, "missed_word": float(kind in missed)}
        if not words:
            continue
        seen, kinds = vocabulary.of_value(words), [vocabulary.of_word(word) for word in words]
        tried = starts.get(words[0], [])[:100]  # keeps a long document with many values linear
        start = next((index for index in tried if text[index : index + len(words)] == words), None)
        neighbours = [] if start is None else text[max(start - 1, 0) : start + len(words) + 1]
        signals |= {
            "known_value": float(kind in seen),
            "value_of_other": float(bool(seen) and kind not in seen),
            "known_words": sum(kind in each for each in kinds) / len(words),
            "foreign_edge": float(any(each and kind not in each for each in (kinds[0], kinds[-1]))),
            "stray_neighbour": float(not stray.isdisjoint(neighbours)),
            "not_in_input": float(start is None),
            "repeated": float(repeats[tuple(words)] > 1),
            "length": math.log(len(words)) / 2,
        }
    return found
