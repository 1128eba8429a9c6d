"""A list of models, and which of them keep failing."""

from collections.abc import Sequence
from time import monotonic

from surefit.decide.steps import Send
from surefit.exchange import Reply, Stop
from surefit.model import Model

FAILURES_IN_A_ROW = 3
REST_SECONDS = 30.0


class Roster:
    """Shared by all of an extractor's calls. It takes no lock, as a miscount only moves a rest by one request."""

    def __init__(self, models: Sequence[Model]) -> None:
        self.models = models
        self._failures = [0] * len(models)
        self._rests_until = [0.0] * len(models)

    def skips(self, send: Send) -> bool:
        """Whether to pass over this model. After each rest, one request finds out whether it is back."""
        if not send.has_backup or self._failures[send.rank] < FAILURES_IN_A_ROW:
            return False
        if monotonic() < self._rests_until[send.rank]:
            return True
        self._rests_until[send.rank] = monotonic() + REST_SECONDS
        return False

    def note(self, send: Send, reply: Reply) -> None:
        if not reply.stop.is_outage:
            self._failures[send.rank] = 0
        elif reply.stop is Stop.UNAVAILABLE or send.wait:  # a burst of 429s fails only if it outlasts the wait
            self._failures[send.rank] += 1
            self._rests_until[send.rank] = monotonic() + REST_SECONDS
