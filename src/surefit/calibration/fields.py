"""An answer's fields, and how sure the model was of the tokens that spell each."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from surefit.base.errors import ParseError
from surefit.base.jsontext import Json, Path
from surefit.base.paths import FieldPath
from surefit.exchange.messages import Reply, Token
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
