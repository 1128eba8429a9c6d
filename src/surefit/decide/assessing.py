"""The seam through which a call learns how far to trust a valid answer."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from surefit.base.jsontext import Json
from surefit.base.problems import Problem
from surefit.exchange.outcome import Attempt, Job


class Assessment(NamedTuple):
    confidence: dict[str, float]
    problems: tuple[Problem, ...] = ()
    """One with the reason `uncertain` for each doubtful field, if the answer is not to be accepted."""


class Assessor(Protocol):
    """Pure, and fit to be pickled. A `rank` is a model's place in the list."""

    @property
    def is_trial(self) -> bool:
        """Whether it only measures the models. Such a run merges no correction, and queues nothing."""

    def admit(self, job: Job) -> None:
        """Raise `ContractError` for a job that it was not made for."""

    def describe(self) -> Json:
        """What a run keeps of it among its settings. Equal only for assessors that give the same verdicts."""

    def wants_logprobs(self, rank: int) -> bool: ...

    def temperatures(self, rank: int) -> Sequence[float]:
        """One for each further reading that it needs of an accepted answer."""

    def can_assess(self, stored: Attempt) -> bool:
        """False for an earlier run's reply that lacks what it needs, which is then asked for again."""

    def assess(self, attempt: Attempt, texts: Sequence[str], readings: Sequence[Json], stands_in: bool) -> Assessment:
        """`attempt` holds the valid answer as its `data`. A further reading that gave no answer is None.

        A model `stands_in` where one before it in the list was down or passed over.
        """
