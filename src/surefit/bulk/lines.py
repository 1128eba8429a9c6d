"""One request in a provider's batch, as the ledger keeps it and as it comes back."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import NamedTuple, Self

from surefit.base.jsontext import Json
from surefit.exchange import Mode, Reply
from surefit.exchange.outcome import Attempt
from surefit.ledger import Ledger
from surefit.providers.failures import ErrorResponse
from surefit.providers.translator import Asked
from surefit.providers.tuning import Tuning


class Question(NamedTuple):
    """What a row asks one request at a time."""

    call: int
    part: str


@dataclass(frozen=True, slots=True)
class Sent:
    """How a question went out. A later process may no longer ask it in the same way."""

    question: Question
    model: str
    rank: int
    max_tokens: int
    since: int
    """The number that the row's next attempt would have had."""
    asked: Asked
    tuning: Tuning
    refusals: int
    """How often its parameters were refused and mended."""
    wants_logprobs: bool

    @property
    def mode(self) -> Mode:
        return Mode(self.asked.mode)

    def attempt(self, reply: Reply) -> Attempt:
        reply = replace(reply, tokens_withheld=self.wants_logprobs and not reply.tokens)
        return Attempt(self.model, self.mode, self.max_tokens, reply, rank=self.rank, part=self.question.part)

    def is_answered_in(self, attempts: Iterable[Attempt]) -> bool:
        later = (each for each in attempts if each.number >= self.since and each.part == self.question.part)
        return any(each.reply.stop.is_about_input for each in later)

    def to_json(self) -> Json:
        """Without its call, which the ledger keeps beside it, and changes if the row moves."""
        tuning = asdict(self.tuning) | {"dropped": sorted(self.tuning.dropped)}
        return asdict(self) | {"question": self.question.part, "tuning": tuning}

    @classmethod
    def from_json(cls, call: int, data: Json) -> Self:
        tuning = Tuning(**data["tuning"] | {"dropped": frozenset(data["tuning"]["dropped"])})
        question, asked = Question(call, data["question"]), Asked(*data["asked"])
        return cls(**data | {"question": question, "asked": asked, "tuning": tuning})


class Returned(NamedTuple):
    sent: Sent
    result: Reply | ErrorResponse | str
    """A text says why there is none."""


def unclaimed(ledger: Ledger, returned: Iterable[Returned]) -> Iterator[tuple[int, Attempt]]:
    """The replies that no row has taken, each with its call. They were paid for, and a later run will judge them."""
    paid = [(sent, result) for sent, result in returned if isinstance(result, Reply)]
    stored = ledger.attempts_by_call(sent.question.call for sent, _ in paid)
    for sent, reply in paid:
        if not sent.is_answered_in(attempts := stored[sent.question.call]):
            attempts.append(replace(sent.attempt(reply), number=next_number(attempts)))
            yield sent.question.call, attempts[-1]


def next_number(attempts: Sequence[Attempt]) -> int:
    return attempts[-1].number + 1 if attempts else 0
