"""What all the conversations of one call share: the caller's context, and the attempts of this and earlier runs."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from operator import attrgetter

from surefit.contract import Context
from surefit.exchange.outcome import Attempt


class RowState:
    def __init__(self, context: Context, instructions: str | None, earlier: Sequence[Attempt]) -> None:
        self.context = context
        self.instructions = instructions
        """Its own, where the task's are a function of the context. None until that has run."""
        self.new: list[Attempt] = []
        """The attempts that were paid for this time, in order."""
        self._restored: list[Attempt] = []
        self._first_number = earlier[-1].number + 1 if earlier else 0
        self._earlier: defaultdict[str, list[Attempt]] = defaultdict(list)
        for attempt in earlier:
            self._earlier[attempt.part].append(attempt)

    @property
    def attempts(self) -> tuple[Attempt, ...]:
        """Those that the outcome rests on."""
        return (*sorted(self._restored, key=attrgetter("number")), *self.new)

    def add(self, attempt: Attempt) -> Attempt:
        """Number a new attempt."""
        number = self._first_number + len(self.new)
        self.new.append(replace(attempt, number=number) if number else attempt)
        return self.new[-1]

    def restore(self, attempt: Attempt) -> Attempt:
        """Count an earlier attempt, with today's verdict."""
        self._restored.append(attempt)
        return attempt

    def earlier(self, part: str) -> list[Attempt]:
        """The stored attempts to go on from. The service's failures at the end are left out, to be tried afresh."""
        stored = list(self._earlier.get(part, ()))
        while stored and not stored[-1].reply.stop.is_about_input:
            stored.pop()
        return stored
