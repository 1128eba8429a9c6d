"""Finding the examples most like an input, by an inverted index of words and word pairs."""

import heapq
import math
import re
import unicodedata
from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property, partial
from itertools import islice, pairwise

from surefit.base.wording import UNSPACED
from surefit.exchange.outcome import Example

__all__ = ["Index", "plain"]


_WORD = re.compile(rf"\d+|[^\W\d{UNSPACED}]+|(?=\w)[{UNSPACED}]")

_CHARACTERS_READ = 2000
"""A long text is known by its start."""
_POSTINGS_READ = 20_000
"""Bounds a search in a large pool. The rarest terms are read first, and they say the most."""
_SHORTLIST = 40
_WORTH_AGAIN = 0.6
"""What a term is still worth once a chosen example has it, so that the examples cover all parts of the input."""
_LENGTH_PENALTY = 0.25


def plain(text: str) -> str:
    """What is left of a text without its case, full-width forms and white space. Equal ones are the same input."""
    return "".join(unicodedata.normalize("NFKC", text).casefold().split())


def _terms(text: str) -> set[str]:
    words = _WORD.findall(unicodedata.normalize("NFKC", text[:_CHARACTERS_READ]).casefold())
    return {*words, *map(" ".join, pairwise(["", *words, ""]))}


class Index:
    """A pool of texts, indexed at the first search. Of texts that are the same input, only the last counts."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._texts = list(texts)

    def nearest(self, text: str, count: int) -> list[int]:
        """The positions of the `count` texts most like `text`, the nearest last. It is never among them itself."""
        weights = {term: self._weight(term) for term in _terms(text) if term in self._postings}
        shared: dict[int, set[str]] = {}
        penalties: dict[int, float] = {}
        for position in self._shortlist(weights, self._positions.get(plain(text)), count + _SHORTLIST):
            terms = _terms(self._texts[position])
            shared[position] = terms & weights.keys()
            penalties[position] = math.fsum(map(self._weight, terms)) ** _LENGTH_PENALTY

        def likeness(position: int) -> float:  # fsum, so that the order of a set cannot decide a tie
            return math.fsum(weights[term] for term in shared[position]) / penalties[position]

        chosen: list[int] = []
        while shared and len(chosen) < count:
            chosen.append(max(shared, key=likeness))
            for term in shared.pop(chosen[-1]):
                weights[term] *= _WORTH_AGAIN
        return chosen[::-1]

    def _shortlist(self, weights: dict[str, float], own: int | None, size: int) -> list[int]:
        scores: dict[int, float] = dict.fromkeys(islice(self._positions.values(), size + 1), 0)
        room = _POSTINGS_READ
        for term in sorted(weights, key=lambda term: (-weights[term], term)):
            postings, weight = self._postings[term][-room:], weights[term]
            for position in postings:
                scores[position] = scores.get(position, 0) + weight
            if not (room := room - len(postings)):
                break
        if own is not None:
            scores.pop(own, None)
        return heapq.nlargest(size, scores, key=scores.__getitem__)

    def _weight(self, term: str) -> float:
        return math.log1p(len(self._positions) / len(self._postings[term]))

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {plain(text): position for position, text in enumerate(self._texts)}

    @cached_property
    def _postings(self) -> "dict[str, array[int]]":
        postings: defaultdict[str, array[int]] = defaultdict(partial(array, "I"))
        for position in self._positions.values():
            for term in _terms(self._texts[position]):
                postings[term].append(position)
        return dict(postings)


class ExamplePool:
    """The examples that were given, and those that were learned since."""

    def __init__(self, given: Sequence[Example]) -> None:
        self._given = given
        self.learn(())

    def learn(self, learned: Iterable[Example]) -> None:
        """Pick from these too, in place of any that were learned before."""
        examples = [*self._given, *learned]
        self._state = examples, Index(example.text for example in examples)  # one store, as calls may be reading

    @property
    def examples(self) -> list[Example]:
        return self._state[0]

    def nearest(self, text: str, count: int) -> tuple[Example, ...]:
        """The nearest last."""
        examples, index = self._state
        return tuple(examples[place] for place in index.nearest(text, count))
