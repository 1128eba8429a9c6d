"""Labels as tokens, and the order in which they are taught."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from random import Random
from typing import NamedTuple

from surefit.base.errors import ContractError
from surefit.base.jsontext import Json, show
from surefit.exchange import Message
from surefit.exchange.outcome import Example
from surefit.local.chat import ChatCodec
from surefit.training.variants import Variants

_ENOUGH_ROWS, _ENOUGH_ANSWER_TOKENS = 2000, 45_000
"""By default a model goes through the rows until it has had about so many, or written about so much."""
_FEWEST_EPOCHS, _MOST_EPOCHS = 2, 10
_LEAST_STEP_TOKENS, _MOST_STEP_TOKENS, _STEPS_AN_EPOCH = 192, 1024, 200
"""Small steps learn the most from few rows, and large ones run faster on many."""


class Lesson(NamedTuple):
    question: list[int]
    """All up to the answer, the shared prefix included."""
    answer: list[int]

    @property
    def size(self) -> int:
        return len(self.question) + len(self.answer)


@dataclass(frozen=True)
class Course:
    steps: list[list[Lesson]]
    shared: int
    """How many tokens all questions start with."""

    def size_of(self, pack: Sequence[Lesson]) -> int:
        """The tokens of one pass."""
        return self.shared + sum(lesson.size - self.shared for lesson in pack)


class Teacher:
    def __init__(self, chat: ChatCodec, opening: Sequence[Message], write: Callable[[Json], str], window: int) -> None:
        self._chat, self._opening, self._write, self._window = chat, opening, write, window
        empty_turn = chat.encode([*opening, Message("user", "")])
        self._end = next((token for token in reversed(empty_turn) if token in chat.stops), min(chat.stops))

    def lesson(self, example: Example) -> Lesson:
        question = self._chat.encode([*self._opening, Message("user", example.text)])
        return Lesson(question, [*self._chat.vocabulary.tokenize_str(self._write(example.expected)), self._end])

    def course(self, examples: Sequence[Example], epochs: int | None) -> Course:
        """The first epoch has the rows as they are, and each later one has new variants of them."""
        chance = Random(0)
        variants, rounds = Variants(examples, chance), [[*map(self.lesson, examples)]]
        for example, lesson in zip(examples, rounds[0], strict=True):
            if lesson.size > self._window:
                raise ContractError(
                    f"The example {show(example.text, 40)} takes {lesson.size:,} tokens, and the model's window holds "
                    f"{self._window:,}. Shorten it or leave it out."
                )
        written = sum(len(lesson.answer) for lesson in rounds[0])
        enough = round(min(_ENOUGH_ROWS / len(examples), _ENOUGH_ANSWER_TOKENS / written))
        while len(rounds) < (epochs or min(max(enough, _FEWEST_EPOCHS), _MOST_EPOCHS)):
            varied = zip(map(self.lesson, map(variants.of, examples)), rounds[0], strict=True)
            rounds.append([variant if variant.size <= self._window else own for variant, own in varied])
        shared = _shared_length([lesson.question[:-1] for lessons in rounds for lesson in lessons])
        tokens = sum(lesson.size - shared for lesson in rounds[0])
        room = min(max(tokens // _STEPS_AN_EPOCH, _LEAST_STEP_TOKENS), _MOST_STEP_TOKENS)
        shuffled = [lesson for lessons in rounds for lesson in chance.sample(lessons, len(lessons))]
        return Course([*_steps(shuffled, shared, room)], shared)


def _shared_length(sequences: list[list[int]]) -> int:
    first, last = min(sequences), max(sequences)
    return next((at for at, pair in enumerate(zip(first, last, strict=False)) if pair[0] != pair[1]), len(first))


def _steps(lessons: list[Lesson], shared: int, room: int) -> Iterator[list[Lesson]]:
    step: list[Lesson] = []
    for lesson in lessons:
        step.append(lesson)
        if sum(each.size - shared for each in step) >= room:
            yield step
            step = []
    if step:
        yield step
