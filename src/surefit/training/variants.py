"""New rows from old: a field's value is swapped for another row's, in the text and in the label alike.

A model that meets each sentence with other names in it learns to copy from the right place, not to recite.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from random import Random

from surefit.base.jsontext import Path, dumps
from surefit.base.parts import leaves, with_parts
from surefit.base.scripts import UNSPACED
from surefit.exchange.outcome import Example

_SWAP_CHANCE, _SPLICE_CHANCE = 0.5, 0.6
_OPEN_SHARE = 0.7
"""A field is open, as names and titles are, if at least this share of its values differ."""
_WORD = re.compile(rf"[{UNSPACED}]|[^\s{UNSPACED}]+")


class Variants:
    def __init__(self, examples: Sequence[Example], chance: Random) -> None:
        self._chance = chance
        self._values: defaultdict[Path, list[str]] = defaultdict(list)
        for text, expected in examples:
            for path, value in leaves(expected):
                if isinstance(value, str) and _stands_in(value, text):
                    self._values[_field(path)].append(value)
        self._open = {field for field, values in self._values.items() if len({*values}) >= _OPEN_SHARE * len(values)}

    def of(self, example: Example) -> Example:
        text = example.text
        values = {path: value for path, value in leaves(example.expected) if value not in (None, [], {})}
        if not all(_stands_in(value, text) for value in values.values()):
            return example  # a value that is worked out, such as a city's country, may hang on any other
        swapped: dict[Path, str] = {}
        for path, value in values.items():
            if isinstance(value, str) and text.count(value) == 1 and self._chance.random() < _SWAP_CHANCE:
                other = self._other_value(_field(path))
                varied, rest = text.replace(value, other), (each for at, each in values.items() if at != path)
                if other not in text and all(_stands_in(each, text.replace(value, "\0")) for each in rest):
                    text, swapped[path], values[path] = varied, other, other
        return Example(text, with_parts(example.expected, swapped))

    def _other_value(self, field: Path) -> str:
        """In an open field it may be one that no row has: the first words of one value and the last of another."""
        head, tail = self._chance.choices(self._values[field], k=2)
        ends, starts = ([word.end() for word in _WORD.finditer(each)][:-1] for each in (head, tail))
        if field in self._open and ends and starts and self._chance.random() < _SPLICE_CHANCE:
            return head[: self._chance.choice(ends)] + tail[self._chance.choice(starts) :]
        return head


def _field(path: Path) -> Path:
    return tuple(step for step in path if isinstance(step, str))


def _stands_in(value: object, text: str) -> bool:
    """Whether the text spells the value, and not as a part of a word or a number."""
    written = value if isinstance(value, str) else dumps(value)
    return bool(written) and any(
        not _joins(text[: found.start()][-1:], written[0]) and not _joins(written[-1], text[found.end() :][:1])
        for found in re.finditer(re.escape(written), text)
    )


def _joins(left: str, right: str) -> bool:
    """Two digits do, and two letters of a script that has case, and so has spaces between its words."""
    return (left.isdigit() and right.isdigit()) or (left.lower() != left.upper() and right.lower() != right.upper())
