"""What the labels have shown: under which fields each value and word stands, and which words stand under none."""

import re
import zlib
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from surefit.base.jsontext import Json
from surefit.base.scripts import UNSPACED
from surefit.calibration.fields import fields_of, kind_of
from surefit.exchange.outcome import Example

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
