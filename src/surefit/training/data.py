"""From a user's rows to the samples that are trained on, and their order."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from random import Random
from typing import TYPE_CHECKING, Any, NamedTuple

from surefit.base.errors import InputError, ParseError
from surefit.base.jsontext import Json, Path, dumps, show, show_path
from surefit.base.paths import leaves, with_parts
from surefit.base.wording import UNSPACED
from surefit.contract import Contract
from surefit.evaluation import hold_out
from surefit.exchange import Message
from surefit.exchange.outcome import Example
from surefit.grounding.typesetting import spellings
from surefit.local.trained import digest
from surefit.nearest import plain

if TYPE_CHECKING:  # it needs the extra, whose lack `train` reports in words
    from surefit.local.chat import ChatCodec

_SWAP_CHANCE, _SPLICE_CHANCE = 0.5, 0.6
_OPEN_SHARE = 0.7
"""A field is open, as names and titles are, if at least this share of its values differ."""
_WORD = re.compile(rf"[{UNSPACED}]|[^\s{UNSPACED}]+")


class Augmenter:
    """Makes new rows from old: a field's value is swapped for another row's, in the text and in the label alike.

    A model that meets each sentence with other names in it learns to copy from the right place, not to recite.
    """

    def __init__(self, examples: Sequence[Example], chance: Random) -> None:
        self._chance = chance
        self._values: defaultdict[Path, list[str]] = defaultdict(list)
        for text, expected in examples:
            for path, value in leaves(expected):
                if isinstance(value, str) and _stands_in(value, text):
                    self._values[_field(path)].append(value)
        self._open = {field for field, values in self._values.items() if len({*values}) >= _OPEN_SHARE * len(values)}

    def vary(self, example: Example) -> Example:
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


FEWEST_ROWS = 20
_HELD_OUT_SHARE, _FEWEST_HELD_OUT, _MOST_HELD_OUT = 0.1, 3, 200
_MOST_LEFT_OUT = 0.2
"""With more labels than this share missing from their texts, it is the contract that is wrong."""


class Dataset(NamedTuple):
    training: list[Example]
    held_out: list[Example]
    left_out: list[str]
    """For each row that cannot be learned, why."""


def prepare(sources: Mapping[str, Iterable[Example]], contract: Contract[Any]) -> Dataset:
    """`sources` holds valid examples by what to call each. Of those with the same text, the last stands."""
    latest = {
        digest(example.text): (f"{noun} {number}", example)
        for noun, examples in sources.items()
        for number, example in enumerate(examples, 1)
    }
    usable, left_out = [], []
    for which, (text, expected) in latest.values():
        if not text.strip():
            left_out.append(f"{which}: the text is empty")
            continue
        try:
            usable.append(Example(text, None if expected is None else _as_written(expected, text, contract)))
        except ParseError as error:
            left_out.append(f"{which}: {error.problems[0].path} is not in the text {show(text, 40)}")
    if len(left_out) > _MOST_LEFT_OUT * len(latest):
        raise InputError(
            f"{len(left_out):,} of {len(latest):,} examples cannot be learned. Correct them, or quote only fields "
            f"that are copied from the text. {'. '.join(left_out[:3])}."
        )
    if len(usable) < FEWEST_ROWS:
        raise InputError(
            f"Too few examples: training takes at least {FEWEST_ROWS} with different texts, and there are "
            f"{len(usable)}. So few are better shown to a model as examples."
        )
    count = min(max(int(_HELD_OUT_SHARE * len(usable)), _FEWEST_HELD_OUT), _MOST_HELD_OUT)
    held_out, training = hold_out(usable, count, lambda example: plain(example.text))
    return Dataset(training, held_out, left_out)


def _as_written(data: Json, text: str, contract: Contract[Any]) -> Json:
    """A label with each quoted string as the text spells it, which is all that the mask allows."""
    strings = {show_path(path): (path, value) for path, value in leaves(data) if isinstance(value, str)}
    written: dict[Path, Json] = {}

    def respell(where: str, stretch: str) -> None:
        path, value = strings[where]
        # A date or a Decimal is a string in JSON too, and keeps its own spelling.
        if stretch == value or contract.fits(with_parts(data, {path: stretch})):
            written[path] = stretch

    try:
        contract.ground(data, text)
    except ParseError as error:
        for where in strings.keys() & {problem.path for problem in error.problems}:
            respell(where, _with_other_punctuation(strings[where][1], text))
    data, quotable = with_parts(data, written), spellings(text)
    for where, (start, end) in contract.ground(data, text).items():
        if where in strings and _letters(text[start:end]) == _letters(strings[where][1]):
            choices = strings[where][1], " ".join(text[start:end].split()), text[start:end]
            respell(where, next(each for each in choices if any(each in allowed for allowed in quotable)))
    return with_parts(data, written)


def _with_other_punctuation(value: str, text: str) -> str:
    """People who copy out a name or an address tidy its commas and spaces. In a number, those would matter."""
    if sum(map(str.isalpha, value)) <= sum(map(str.isdigit, value)):
        return value
    found = re.search(r"[\W_]{0,3}".join(filter(str.isalnum, value)), text, re.IGNORECASE)
    return found[0] if found else value


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, plain(text)))


_ENOUGH_ROWS, _ENOUGH_ANSWER_TOKENS = 2000, 45_000
"""By default a model goes through the rows until it has had about so many, or written about so much."""
_FEWEST_EPOCHS, _MOST_EPOCHS = 2, 10
_LEAST_STEP_TOKENS, _MOST_STEP_TOKENS, _STEPS_AN_EPOCH = 192, 1024, 200
"""Small steps learn the most from few rows, and large ones run faster on many."""


class Sample(NamedTuple):
    question: list[int]
    """All up to the answer, the shared prefix included."""
    answer: list[int]

    @property
    def size(self) -> int:
        return len(self.question) + len(self.answer)


@dataclass(frozen=True)
class Schedule:
    steps: list[list[Sample]]
    shared: int
    """How many tokens all questions start with."""

    def size_of(self, pack: Sequence[Sample]) -> int:
        """The tokens of one pass."""
        return self.shared + sum(sample.size - self.shared for sample in pack)


class Encoder:
    """Turns examples into the tokens that are trained on."""

    def __init__(
        self, chat: "ChatCodec", opening: Sequence[Message], write: Callable[[Json], str], window: int
    ) -> None:
        self._chat, self._opening, self._write, self._window = chat, opening, write, window
        empty_turn = chat.encode([*opening, Message("user", "")])
        self._end = next((token for token in reversed(empty_turn) if token in chat.stops), min(chat.stops))

    def encode(self, example: Example) -> Sample:
        question = self._chat.encode([*self._opening, Message("user", example.text)])
        return Sample(question, [*self._chat.vocabulary.tokenize_str(self._write(example.expected)), self._end])

    def schedule(self, examples: Sequence[Example], epochs: int | None) -> Schedule:
        """The first epoch has the rows as they are, and each later one has new variants of them."""
        chance = Random(0)
        augmenter, rounds = Augmenter(examples, chance), [[*map(self.encode, examples)]]
        for example, sample in zip(examples, rounds[0], strict=True):
            if sample.size > self._window:
                raise InputError(
                    f"The example {show(example.text, 40)} takes {sample.size:,} tokens, and the model's window holds "
                    f"{self._window:,}. Shorten it or leave it out."
                )
        written = sum(len(sample.answer) for sample in rounds[0])
        enough = round(min(_ENOUGH_ROWS / len(examples), _ENOUGH_ANSWER_TOKENS / written))
        while len(rounds) < (epochs or min(max(enough, _FEWEST_EPOCHS), _MOST_EPOCHS)):
            varied = zip(map(self.encode, map(augmenter.vary, examples)), rounds[0], strict=True)
            rounds.append([variant if variant.size <= self._window else own for variant, own in varied])
        shared = _shared_length([sample.question[:-1] for samples in rounds for sample in samples])
        tokens = sum(sample.size - shared for sample in rounds[0])
        room = min(max(tokens // _STEPS_AN_EPOCH, _LEAST_STEP_TOKENS), _MOST_STEP_TOKENS)
        shuffled = [sample for samples in rounds for sample in chance.sample(samples, len(samples))]
        return Schedule([*_steps(shuffled, shared, room)], shared)


def _shared_length(sequences: list[list[int]]) -> int:
    first, last = min(sequences), max(sequences)
    return next((at for at, pair in enumerate(zip(first, last, strict=False)) if pair[0] != pair[1]), len(first))


def _steps(samples: list[Sample], shared: int, room: int) -> Iterator[list[Sample]]:
    step: list[Sample] = []
    for sample in samples:
        step.append(sample)
        if sum(each.size - shared for each in step) >= room:
            yield step
            step = []
    if step:
        yield step
