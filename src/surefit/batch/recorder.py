"""A run's one writer, and its running counts."""

import threading
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from time import monotonic
from typing import Any, NamedTuple

from surefit.base.problems import Reason
from surefit.exchange.outcome import Attempt, Outcome, Status
from surefit.ledger import Ledger, Run, Settled

TICK = 0.2


@dataclass(slots=True)
class Tally:
    total: int
    statuses: Counter[Status] = field(default_factory=Counter)
    reasons: Counter[Reason] = field(default_factory=Counter)
    repaired: int = 0
    """Of the first pass."""
    reused: int = 0
    """Rows that took no request this time."""
    restored: int = 0
    """Of those, the rows that rest on stored replies."""
    tokens: int = 0
    """Spent this time."""
    cost: float = 0.0
    """Of those tokens whose price is known."""
    unpriced: int = 0
    """The other tokens."""
    valued: int = 0
    """Rows that have a value, a default included."""
    corrected_earlier: int = 0
    """Of the reviewed rows, those that were corrected under another prompt."""

    @property
    def done(self) -> int:
        return self.statuses.total()

    @property
    def answered(self) -> int:
        """Rows with a model's or a reviewer's value."""
        return self.done - self.statuses[Status.FALLBACK]

    @property
    def pending(self) -> int:
        return self.total - self.done


class RowRules(NamedTuple):
    """What a run asks of each row, whichever engine takes it."""

    stop_on_fallback: bool = False
    reply_column: str | None = None


class Recorder:
    """Writes a run. Workers `commit` attempts, which were paid for, before going on. Outcomes can wait."""

    def __init__(
        self,
        ledger: Ledger,
        run: Run,
        on_progress: Callable[[Tally], object] | None = None,
        rules: RowRules = RowRules(),  # noqa: B008
    ) -> None:
        self.tally = Tally(run.total)
        self.rules = rules
        self.first_fallback: Outcome[Any] | None = None
        self.ledger, self.run, self._on_progress = ledger, run, on_progress
        self._attempts: list[tuple[int, Attempt]] = []
        self._lock = threading.Lock()
        self._settled: deque[Settled] = deque()
        self._due = 0.0

    def attempt(self, call: int, attempt: Attempt) -> None:
        with self._lock:
            self._attempts.append((call, attempt))
            if not attempt.reply.is_reused:
                usage = attempt.reply.usage
                self.tally.tokens += usage.total_tokens
                self.tally.cost += usage.cost or 0
                self.tally.unpriced += usage.total_tokens * (usage.cost is None)

    def commit(self) -> None:
        with self._lock:
            if self._attempts:
                self.ledger.append_attempts(self.run.id, self._attempts)
                self._attempts.clear()

    def settle(self, row: Settled) -> None:
        self._settled.append(row)

    def carry_over(self) -> None:
        """Take the accepted rows of an earlier run that judged alike, without reading them."""
        statuses, repaired = self.ledger.carry_over(self.run.id)
        self.tally.statuses += statuses
        self.tally.repaired += repaired
        self.tally.reused += statuses.total()
        self.tally.restored += statuses.total()
        self.tally.valued += statuses.total()

    def tick(self) -> None:
        if monotonic() >= self._due:
            self.flush()

    def flush(self) -> None:
        """Another thread may be settling rows meanwhile."""
        rows = self._settled.copy()
        self.commit()
        if rows:
            self.ledger.settle(self.run.id, rows)
            for _ in rows:
                self._count(self._settled.popleft())
        self._due = monotonic() + TICK
        if self._on_progress:
            self._on_progress(self.tally)

    def _count(self, row: Settled) -> None:
        tally, outcome = self.tally, row.outcome
        tally.statuses[outcome.status] += 1
        tally.repaired += outcome.status is Status.FIRST_PASS and bool(outcome.repairs)
        stored = row.pending.attempts[-1].number if row.pending.attempts else -1
        is_reused = all(each.number <= stored or each.reply.is_reused for each in outcome.attempts)
        tally.reused += is_reused
        tally.restored += is_reused and bool(outcome.attempts)
        tally.valued += outcome.has_value
        if outcome.status is Status.REVIEWED and row.pending.correction:
            tally.corrected_earlier += row.pending.correction.is_from_other_prompt
        if outcome.reason:
            tally.reasons[outcome.reason] += 1
            self.first_fallback = self.first_fallback or outcome
